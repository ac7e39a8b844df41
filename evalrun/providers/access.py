"""The address of a model API and the key that may go there, from settings and environment."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult

from msgspec import Struct

from evalrun.core.plan import TargetSpec
from evalrun.providers import urls
from evalrun.providers.urls import first_set, key_problem
from evalrun.providers.vendors import VENDORS, Vendor

# Later versions refuse `temperature` and `top_p` for every model.
ANTHROPIC_VERSION = "2023-06-01"
SIGN_IN_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_BEDROCK_PATHS = {
    "converse": "",
    "chat": "/openai/v1",
    "responses": "/openai/v1",
    "messages": "/anthropic",
}
_VERTEX_PATHS = {
    "gemini": "/publishers/google",
    "messages": "/publishers/anthropic",
    "chat": "/endpoints/openapi",
}
# Bedrock's mantle hosts serve these under /openai/v1, and the makers' other models under /v1.
_UNDER_OPENAI = re.compile(r"openai\.(?!gpt-oss)|xai\.|google\.gemma-[4-9]|[^.]*$")
_BEARER_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN")


class Access(Struct, frozen=True, kw_only=True):
    api: str
    root: str = ""  # Routes are appended to it. It has no credentials or query.
    query: str = ""
    headers: dict[str, str] = {}
    root_by_model: bool = False
    own_host: bool = False  # The vendor itself runs it.
    region: str = ""
    signed: bool = False  # With the cloud's credentials, in place of a key.
    secrets: tuple[str, ...] = ()
    problem: str = ""  # Why no call can be made.
    keyless_hint: str = ""  # For when the server turns out to want a key.

    def root_for(self, model: str) -> str:
        if self.root_by_model and not _UNDER_OPENAI.match(model):
            return self.root.removesuffix("/openai/v1") + "/v1"
        return self.root


def resolve(spec: TargetSpec) -> Access:
    vendor, settings = VENDORS[spec.provider], spec.settings
    vertex = spec.provider == "vertex"
    usual_api = "messages" if vertex and spec.model.startswith("claude") else vendor.apis[0]
    api = settings.get("api", usual_api)
    url_variable, paired_url = first_set(vendor.url_variables)
    region = settings.get("region") or first_set(("AWS_REGION", "AWS_DEFAULT_REGION"))[1]
    url = settings.get("base_url") or paired_url or vendor.url
    if vertex:
        region, project = _vertex_place(settings)
        if not is_location(region):
            return Access(api=api, problem="GOOGLE_CLOUD_LOCATION is not the name of a location")
        url = url or _vertex_url(region)
        if "/projects/" not in url and not is_project(project):
            return Access(api=api, problem="set 'project' or GOOGLE_CLOUD_PROJECT to a project id")
    if not url and spec.provider == "bedrock":
        if not is_region(region):
            return Access(api=api, problem="set 'region' or AWS_REGION to a region's name")
        url = _bedrock_url(api, region)
    if not url:
        return Access(api=api, problem=f"set 'base_url' or {vendor.url_variables[0]}")
    if not (parts := urls.parse(url)):
        source = "'base_url'" if settings.get("base_url") else url_variable
        return Access(api=api, problem=urls.bad_url(source))

    own = re.fullmatch(vendor.hosts, parts.hostname or "") if parts.scheme == "https" else None
    usual = (urls.origin(known) for known in map(urls.parse, (paired_url, vendor.url)) if known)
    trusted = bool(own) or urls.origin(parts) in usual
    written = urls.basic_auth(parts) | urls.tidy(settings.get("headers", {}))
    signs_in_itself = any(name in written for name in SIGN_IN_HEADERS)
    named = settings.get("api_key_env")
    defaults = vendor.key_variables if trusted and not signs_in_itself else ()
    variables = (named,) if named else defaults
    key_variable, key = first_set(variables)
    region = (own and own.groupdict().get("region")) or region
    signed = (
        (vertex or spec.provider == "bedrock") and bool(defaults and region) and not (key or named)
    )

    headers = dict(vendor.headers)
    if trusted:
        headers |= _headers_from_environment(vendor)
    if api == "messages" and not vertex:
        headers["anthropic-version"] = settings.get("api_version", ANTHROPIC_VERSION)
    if key:
        headers |= _sign_in(spec, key_variable, key)
    problem = key_problem(variables, required=bool(named or own) and not signed)
    if signed:
        from evalrun.providers.clouds import signing_problem

        if own:
            problem = signing_problem(spec.provider)
        else:
            signed = not signing_problem(spec.provider)
    return Access(
        api=api,
        root=urls.origin(parts) + _root_path(spec, api, parts),
        root_by_model=spec.provider == "bedrock"
        and api in ("chat", "responses")
        and not parts.path.strip("/")
        and "bedrock-runtime" not in parts.netloc,
        query=parts.query,
        headers=headers | written,
        own_host=bool(own),
        region=region,
        signed=signed,
        secrets=urls.secrets_in(parts, {**written, "key": key})
        + (_aws_secrets() if signed else ()),
        problem=problem,
        keyless_hint="" if key or signed or signs_in_itself else _keyless_hint(vendor, trusted),
    )


def is_region(text: str) -> bool:
    return re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", text) is not None


def is_location(text: str) -> bool:
    return re.fullmatch(r"[a-z]+(-[a-z]+\d+)?", text) is not None


def is_project(text: str) -> bool:
    return re.fullmatch(r"[a-z\d][a-z\d:.-]*", text) is not None


def _headers_from_environment(vendor: Vendor) -> dict[str, str]:
    values = {name: first_set([variable])[1] for name, variable in vendor.header_variables.items()}
    return {name: value for name, value in values.items() if value}


def _sign_in(spec: TargetSpec, variable: str, key: str) -> dict[str, str]:
    if variable not in _BEARER_VARIABLES:
        version = spec.settings.get("api_version", ANTHROPIC_VERSION)
        if spec.provider == "anthropic" and version == ANTHROPIC_VERSION:
            return {"x-api-key": key}
        if spec.provider == "gemini":
            return {"x-goog-api-key": key}
        if spec.provider == "azure":
            return {"api-key": key}
    return {"authorization": f"Bearer {key}"}


def _keyless_hint(vendor: Vendor, trusted: bool) -> str:
    if trusted:
        return f"no key was sent: set {vendor.key_variables[0]}"
    return "no key was sent: a custom base_url gets one only through 'api_key_env'"


def _root_path(spec: TargetSpec, api: str, parts: SplitResult) -> str:
    """The path up to the routes. Users write it with or without the version, or with a route."""
    path = re.sub(r"/(chat/completions|responses|messages)$", "", parts.path.rstrip("/"))
    version = spec.settings.get("api_version")
    if spec.provider == "vertex":
        if "/projects/" not in path:
            region, project = _vertex_place(spec.settings)
            path = f"{_versioned(path, version)}/projects/{project}/locations/{region}"
        return path if re.search("/(publishers|endpoints)/", path) else path + _VERTEX_PATHS[api]
    if spec.provider == "bedrock" and not path:
        path = _BEDROCK_PATHS[api]
    if api == "messages":
        return path.removesuffix("/v1") + "/v1"
    if api == "gemini":
        return path if "/publishers/" in path else _versioned(path, version)
    if spec.provider == "azure" and "/deployments/" not in path:
        return re.sub(r"/openai(/v1)?$", "", path) + ("/openai" if version else "/openai/v1")
    return path


def _versioned(path: str, version: str | None) -> str:
    written = re.search(r"/(v\d\w*)$", path)
    stem, usual = (path[: written.start()], written[1]) if written else (path, "v1")
    return f"{stem}/{version or usual}"


def _vertex_place(settings: Mapping[str, Any]) -> tuple[str, str]:
    """The location and the project, by the variables of Google's SDK and of Anthropic's."""
    region = settings.get("region") or first_set(("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"))[1]
    projects = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
    return region or "global", settings.get("project") or first_set(projects)[1]


def _vertex_url(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


def _bedrock_url(api: str, region: str) -> str:
    if api == "converse":
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    return f"https://bedrock-mantle.{region}.api.aws"


def _aws_secrets() -> tuple[str, ...]:
    variables = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    return tuple(filter(None, map(os.environ.get, variables)))
