"""Provider names, built in or from other packages, and the class behind each, imported on use."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from msgspec.structs import replace

from evalrun.core import plugins
from evalrun.core.calls import Answer, Request
from evalrun.core.errors import TargetError, UsageError
from evalrun.core.plan import TargetSpec
from evalrun.providers.base import Description, Problems, Provider
from evalrun.providers.outputs import answer_from
from evalrun.providers.replies import finished
from evalrun.providers.urls import is_secret_name
from evalrun.providers.vendors import VENDORS

_CLASSES = {
    **dict.fromkeys(VENDORS, "model_api:ModelApi"),
    "python": "code:Function",
    "javascript": "code:Function",
    "http": "service:Service",
    "exec": "code:Command",
    "recorded": "recorded:Recorded",
    "echo": "recorded:Echo",
}
NAMES = tuple(_CLASSES)


def describe(spec: TargetSpec) -> Description:
    return _class_of(spec.provider).describe(spec)


def validate(spec: TargetSpec) -> Problems:
    """The settings that are missing, do not apply or are wrong. It needs no key or network."""
    provider = _class_of(spec.provider)
    for key in spec.settings:
        if key not in provider.takes and (key != "reasoning_tags" or spec.provider == "echo"):
            written = "file" if key == "answers" else key
            yield written, f"'{written}' does not apply to the {spec.provider} provider"
    missing = [key for key in provider.requires if key not in spec.settings]
    for key in missing:
        yield key, f"the {spec.provider} provider needs '{key}'"
    if not missing:
        yield from provider.validate(spec)


def templates(spec: TargetSpec) -> Iterator[str]:
    """The templates in the settings, each of which must render for every case."""
    return _class_of(spec.provider).templates(spec)


def create(spec: TargetSpec) -> Provider:
    return _class_of(spec.provider)(spec)


@cache
def _class_of(name: str) -> type[Provider]:
    if name not in _CLASSES:
        return _plug_in(name)
    module, _, attribute = _CLASSES[name].partition(":")
    found: type[Provider] = getattr(import_module(f"evalrun.providers.{module}"), attribute)
    return found


def _plug_in(name: str) -> type[Provider]:
    theirs = plugins.load("evalrun.providers", name)
    schema = getattr(theirs, "schema", {})

    class Plugin(Provider):
        takes = tuple(schema.get("properties", ()))
        requires = tuple(schema.get("required", ()))

        def __init__(self, spec: TargetSpec) -> None:
            super().__init__(spec)
            try:
                self._inner = theirs(spec)
            except Exception as error:
                raise UsageError(
                    f"the plug-in '{name}' cannot start: {error!r}", spec.place
                ) from None

        @classmethod
        def describe(cls, spec: TargetSpec) -> Description:
            secrets = (
                value
                for key, value in spec.settings.items()
                if isinstance(value, str) and is_secret_name(key)
            )
            return Description(kind=getattr(theirs, "kind", "code"), secrets=tuple(secrets))

        async def ask(self, request: Request) -> Answer:
            try:
                returned = await self._inner.ask(request)
            except TargetError:
                raise
            except Exception as error:
                raise TargetError(f"the plug-in '{name}' raised {error!r}") from None
            if isinstance(returned, Answer):
                # A model calls only the tools that it is offered, but an app may have its own.
                if not (
                    returned.tool_calls or request.tools or getattr(theirs, "kind", "") == "api"
                ):
                    returned = replace(returned, unreported=(*returned.unreported, "tool_calls"))
                return finished(returned, request.token_limit, self.reasoning_tags)
            return answer_from(returned, f"the plug-in '{name}'", request, self.reasoning_tags)

        async def aclose(self) -> None:
            if hasattr(self._inner, "aclose"):
                await self._inner.aclose()

    return Plugin
