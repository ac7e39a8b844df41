"""Where each model API lives, how it signs in, and how it differs."""

import re

from msgspec import Struct


class Vendor(Struct, frozen=True, kw_only=True):
    url: str = ""
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    # Matches the hosts that the vendor itself runs. Only they, and the address in
    # `url_variables`, get the key in `key_variables`; only they demand one and have list prices.
    hosts: str = ""
    price_id: str | None = None  # In genai-prices.
    apis: tuple[str, ...] = ("chat", "responses")  # The first is the default.
    wires: dict[str, str] = {}  # Its own variant of an API, as module:class.
    settings: tuple[str, ...] = ()  # Beyond those that all take.
    headers: dict[str, str] = {}
    header_variables: dict[str, str] = {}  # Sent wherever the default key may go.
    ca_variables: tuple[str, ...] = ()  # Each names a file of CAs to trust for this vendor.
    renames: dict[str, str] = {}  # Of Chat Completions parameters, on the vendor's own hosts.
    reasoning_is_extra: bool = False  # `completion_tokens` leaves the reasoning tokens out.
    refuses_stream_options: bool = False  # Its streams end with their usage all the same.
    streams_unasked: bool = False  # Unless it is sent `stream: false`.
    refuses_empty_turns: bool = False
    demands_reasoning: bool = False  # On every earlier turn, once there are tools.
    tools_need_responses: str = ""  # Matches the models that take no tools in Chat Completions.
    tier_header: str = ""
    served_by_header: str = ""
    cost_header: str = ""


# Reasoning models refuse `max_tokens`, which is the name that other servers know best.
_COMPLETION_LIMIT = {"max_tokens": "max_completion_tokens"}

VENDORS = {
    "openai": Vendor(
        url="https://api.openai.com/v1",
        url_variables=("OPENAI_BASE_URL",),
        key_variables=("OPENAI_API_KEY",),
        hosts=r"(\w+\.)?api\.openai\.com",
        price_id="openai",
        header_variables={
            "openai-organization": "OPENAI_ORG_ID",
            "openai-project": "OPENAI_PROJECT_ID",
        },
        renames=_COMPLETION_LIMIT,
        tools_need_responses=r"(ft:)?gpt-(5\.[6-9]|[6-9])",
    ),
    "anthropic": Vendor(
        url="https://api.anthropic.com",
        url_variables=("ANTHROPIC_BASE_URL",),
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        hosts=r"api\.anthropic\.com",
        price_id="anthropic",
        apis=("messages",),
        settings=("api_version",),
    ),
    "gemini": Vendor(
        url="https://generativelanguage.googleapis.com",
        url_variables=("GOOGLE_GEMINI_BASE_URL",),
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        hosts=r"generativelanguage\.googleapis\.com",
        price_id="google",
        apis=("gemini",),
        settings=("api_version",),
        tier_header="x-gemini-service-tier",
    ),
    "vertex": Vendor(
        url_variables=("GOOGLE_VERTEX_BASE_URL",),
        key_variables=("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        hosts=r"([a-z\d-]+-aiplatform|aiplatform(\.(us|eu)\.rep)?)\.googleapis\.com",
        price_id="google",
        apis=("gemini", "messages", "chat"),
        wires={"gemini": "vertex:VertexGemini", "messages": "vertex:VertexMessages"},
        settings=("project", "region", "api_version"),
    ),
    "azure": Vendor(
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        hosts=r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
        price_id="azure",
        settings=("api_version",),
        renames=_COMPLETION_LIMIT,
    ),
    "bedrock": Vendor(
        url_variables=("AWS_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        hosts=r"(vpce-[\w-]+\.)?bedrock-(runtime|mantle)(-fips)?\.(?P<region>[a-z]+(-[a-z]+)+-\d+)"
        r"\.((vpce\.)?amazonaws\.com(\.cn)?|api\.aws)",
        price_id="aws",
        ca_variables=("AWS_CA_BUNDLE",),
        apis=("converse", "chat", "responses", "messages"),
        settings=("region", "api_version"),
    ),
    "ollama": Vendor(
        url="http://localhost:11434/v1", key_variables=("OLLAMA_API_KEY",), hosts=r"ollama\.com"
    ),
    "openrouter": Vendor(
        url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        hosts=r"openrouter\.ai",
        price_id="openrouter",
    ),
    "groq": Vendor(
        url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        hosts=r"api\.groq\.com",
        price_id="groq",
    ),
    "deepseek": Vendor(
        url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        hosts=r"api\.deepseek\.com",
        price_id="deepseek",
        demands_reasoning=True,
    ),
    "mistral": Vendor(
        url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        hosts=r"api\.mistral\.ai",
        price_id="mistral",
        renames={"seed": "random_seed"},
        refuses_stream_options=True,
        refuses_empty_turns=True,
    ),
    "together": Vendor(
        url="https://api.together.ai/v1",
        key_variables=("TOGETHER_API_KEY",),
        hosts=r"api\.together\.(ai|xyz)",
        price_id="together",
    ),
    "xai": Vendor(
        url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        hosts=r"api\.x\.ai",
        price_id="x-ai",
        reasoning_is_extra=True,
    ),
    "vllm": Vendor(
        url="http://localhost:8000/v1",
        url_variables=("VLLM_BASE_URL",),
        key_variables=("VLLM_API_KEY",),
    ),
    "litellm": Vendor(
        url="http://localhost:4000",
        url_variables=("LITELLM_PROXY_API_BASE",),
        key_variables=("LITELLM_PROXY_API_KEY",),
        cost_header="x-litellm-response-cost",
    ),
    "omniroute": Vendor(
        url="http://localhost:20128/v1",
        url_variables=("OMNIROUTE_BASE_URL",),
        key_variables=("OMNIROUTE_API_KEY",),
        # Else the gateway may answer from its cache, or add prompts and memories of its own.
        headers={
            "x-omniroute-no-cache": "true",
            "x-omniroute-compression": "off",
            "x-omniroute-no-memory": "true",
        },
        streams_unasked=True,
        served_by_header="x-omniroute-model",
        cost_header="x-omniroute-response-cost",
    ),
}


def vendor_at(host: str) -> Vendor | None:
    """The vendor that runs this host itself."""
    return next((v for v in VENDORS.values() if v.hosts and re.fullmatch(v.hosts, host)), None)
