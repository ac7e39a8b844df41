"""Model APIs: a vendor's address and sign-in, joined to a wire protocol."""

import re
from collections.abc import Coroutine
from typing import Any

from evalrun.core.calls import Answer, Request
from evalrun.core.plan import TargetSpec
from evalrun.providers import access, urls
from evalrun.providers.base import Description, Problems, Provider
from evalrun.providers.vendors import VENDORS

_VENDOR_SETTINGS = ("api_version", "region", "project")
_OWN_PARAMS = {"stream": "'stream' beside 'params'", "model": "'model' beside 'params'"}


class ModelApi(Provider):
    takes = ("base_url", "api", "api_key_env", "headers", "stream", *_VENDOR_SETTINGS)

    def __init__(self, spec: TargetSpec) -> None:
        from evalrun.providers.exchange import Exchange

        super().__init__(spec)
        self._exchange = Exchange(spec, access.resolve(spec))

    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        found = access.resolve(spec)
        return Description(
            kind="api",
            endpoint=found.root,
            vendor=VENDORS[spec.provider].price_id if found.own_host else None,
            secrets=found.secrets,
            missing_key=found.problem,
        )

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        vendor, settings = VENDORS[spec.provider], spec.settings
        for key in _VENDOR_SETTINGS:
            if key in settings and key not in vendor.settings:
                yield key, f"'{key}' does not apply to the {spec.provider} provider"
        if settings.get("api", vendor.apis[0]) not in vendor.apis:
            choice = f"choose from: {', '.join(vendor.apis)}" if vendor.apis[1:] else "remove it"
            yield "api", f"the {spec.provider} provider has no api '{settings['api']}'; {choice}"
        is_versioned = spec.provider != "bedrock" or settings.get("api") == "messages"
        if "api_version" in settings and not is_versioned:
            yield "api_version", "on bedrock, 'api_version' applies only with api: messages"
        if settings.get("base_url") and not urls.parse(settings["base_url"]):
            yield "base_url", urls.bad_url("'base_url'")
        if spec.provider == "vertex":
            if not access.is_location(settings.get("region") or "global"):
                yield "region", "'region' must be a location, such as global or us-central1"
            if not access.is_project(settings.get("project") or "id"):
                yield "project", "'project' must be the id or number of a Google Cloud project"
        elif settings.get("region") and not access.is_region(settings["region"]):
            yield "region", "'region' must be the name of an AWS region, such as us-east-1"
        if not re.fullmatch(r"[\w.-]+", settings.get("api_version", "v1"), re.ASCII):
            yield "api_version", "'api_version' may hold only letters, digits, '.' and '-'"
        if not re.fullmatch(r"[A-Za-z_]\w*", settings.get("api_key_env", "KEY")):
            yield "api_key_env", "'api_key_env' takes the name of a variable, not the key itself"
        for key, advice in _OWN_PARAMS.items():
            if key in spec.params:
                yield "params", f"'{key}' is not a parameter here: write {advice}"
        yield from urls.header_problems(settings.get("headers", {}))

    def ask(self, request: Request) -> Coroutine[Any, Any, Answer]:
        return self._exchange.ask(request)

    async def aclose(self) -> None:
        await self._exchange.connection.aclose()
