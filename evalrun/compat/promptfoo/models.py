"""Model APIs, with the parameters that promptfoo sends unasked written out."""

import re
from typing import Any

from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.findings import NotCarried, quoted
from evalrun.compat.promptfoo.names import ENV, Keys, without_keys
from evalrun.providers.vendors import VENDORS

TOOLS_GAP = "promptfoo grades tool calls as the answer; use a suite's `tools` and `tool_called`"

_USUAL = {"temperature": 0, "max_tokens": 1024}
# promptfoo's name: ours, and what promptfoo sends by default.
_VENDORS: dict[str, tuple[str, dict[str, Any]]] = {
    "openai": ("openai", _USUAL),
    "anthropic": ("anthropic", _USUAL),
    "azure": ("azure", _USUAL),
    "azureopenai": ("azure", _USUAL),
    "bedrock": ("bedrock", _USUAL),
    "deepseek": ("deepseek", {"temperature": 0}),
    "google": ("gemini", {}),
    "groq": ("groq", _USUAL),
    "litellm": ("litellm", {}),
    "mistral": ("mistral", {"max_tokens": 1024}),
    "ollama": ("ollama", {}),
    "openrouter": ("openrouter", _USUAL),
    "togetherai": ("together", _USUAL),
    "xai": ("xai", _USUAL),
    "palm": ("gemini", {}),
    "vertex": ("vertex", {}),
}
# Vendors that speak OpenAI's API: where, and the variable with their key.
_LIKE_OPENAI = {
    "ai21": ("https://api.ai21.com/studio/v1", "AI21_API_KEY"),
    "aimlapi": ("https://api.aimlapi.com/v1", "AIML_API_KEY"),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "cohere": ("https://api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    "fireworks": ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "hyperbolic": ("https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "llamaapi": ("https://api.llama.com/compat/v1", "LLAMA_API_KEY"),
    "localai": ("http://localhost:8080/v1", ""),
    "minimax": ("https://api.minimax.io/v1", "MINIMAX_API_KEY"),
    "moonshot": ("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "nscale": ("https://inference.api.nscale.com/v1", "NSCALE_SERVICE_TOKEN"),
    "nvidia": ("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "perplexity": ("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    **dict.fromkeys(("huggingface", "hf"), ("https://router.huggingface.co/v1", "HF_TOKEN")),
    **dict.fromkeys(
        ("alibaba", "alicloud", "aliyun", "dashscope"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    ),
}
_VENDORS |= dict.fromkeys(_LIKE_OPENAI, ("openai", _USUAL))
_CARRIED_APIS = {"chat", "messages", "responses", "converse", "embedding", "embeddings"}
_OTHER_APIS = {"completion", "assistant", "image", "video", "realtime", "moderation", "live"}
_OTHER_APIS |= {"agents", "transcription", "tts", "kb", "codex-sdk", "claude-agent-sdk"}
_OTHER_APIS |= {"claude-code", "codex", "text-generation", "text-classification", "chatkit"}
_OTHER_APIS |= {"token-classification", "feature-extraction", "sentence-similarity"}
_PARAMS = {
    *("temperature", "max_tokens", "max_completion_tokens", "top_p", "top_k", "seed", "stop"),
    *("presence_penalty", "frequency_penalty", "response_format", "reasoning_effort", "reasoning"),
    *("verbosity", "thinking", "stop_sequences", "service_tier", "instructions", "user"),
    *("dimensions", "random_seed", "safetySettings", "generationConfig"),
}
_RENAMED = {"max_output_tokens": "max_tokens", "maxOutputTokens": "max_tokens", "topP": "top_p"}
_RENAMED |= {"num_predict": "max_tokens", "maxTokens": "max_tokens", "topK": "top_k"}
_RENAMED |= {"stopSequences": "stop"}
_SETTINGS = {"apiKey", "apiKeyEnvar", "apiKeyRequired", "apiBaseUrl", "apiHost", "apiVersion"}
_SETTINGS |= {
    "headers",
    "organization",
    "region",
    "projectId",
    "omitDefaults",
    "passthrough",
    "extra_body",
}
_SETTINGS |= {"maxRetries", "inputCost", "outputCost", "cost"}
_TOOLS = {"tools", "functions", "mcp", "tool_choice", "function_call", "functionToolCallbacks"}

_REASONING = re.compile(r"(^|/)(ft:)?(o[134]|gpt-[5-9])")
_RESPONSES_BY_DEFAULT = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_CLAUDE_WITHOUT_SAMPLING = re.compile(r"claude-(opus-4-[7-9]|[a-z]+-[5-9])")
_CLAUDE_THAT_THINKS = re.compile(r"claude-[a-z]+-[5-9]")
_VARIABLE = re.compile(r"\{\{\s*(?!env\b)[A-Za-z_]")
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1)\b")


def split(identifier: str) -> tuple[str, str, str]:
    """The vendor, API and model in `vendor[:api]:model`."""
    vendor, _, rest = identifier.partition(":")
    api, _, model = rest.partition(":")
    return (vendor, api, model) if api in _CARRIED_APIS | _OTHER_APIS else (vendor, "", rest)


def model_target(
    identifier: str, config: dict[str, Any], env: dict[str, Any], keys: Keys
) -> tuple[dict[str, Any], str, list[str]]:
    """The target, what it lacks, and the settings that it does without. Raises NotCarried."""
    vendor, api, model = split(identifier)
    model = model or js.text(config.get("model"))
    other_api = api in _OTHER_APIS and (vendor, api) != ("ollama", "completion")
    if vendor not in _VENDORS or other_api or not model.strip():
        raise NotCarried(f"evalrun has no provider like {quoted(without_keys(identifier))}")
    provider, _ = _VENDORS[vendor]
    if vendor in _LIKE_OPENAI:
        url, variable = _LIKE_OPENAI[vendor]
        key = {"apiKeyEnvar": variable} if variable else {}
        config = {"apiBaseUrl": env.get(f"{vendor.upper()}_BASE_URL", url), **key, **config}
    target: dict[str, Any] = {"provider": provider, "model": keys.settings(model, "model")}
    by_default = vendor == "openai" and not api and _RESPONSES_BY_DEFAULT.match(model)
    if api == "responses" or by_default:
        target["api"] = "responses"
    target |= _connection(vendor, config, env, keys)
    if variable := _key_variable(provider, config, target.get("base_url", ""), keys):
        target["api_key_env"] = variable
    params = params_of(config)
    if not api.startswith("embedding"):
        defaults = {} if config.get("omitDefaults") else _defaults(vendor, model)
        params = defaults | params
        if _REASONING.search(model) and provider in ("openai", "azure"):
            # promptfoo holds these back, as such a model would refuse them.
            params.pop("temperature", None)
            params.pop("max_tokens" if "api" not in target else "", None)
        if "max_completion_tokens" in params:
            params.pop("max_tokens", None)
    for extra in ("passthrough", "extra_body"):
        params |= config[extra] if isinstance(config.get(extra), dict) else {}
    tools = {key: config[key] for key in _TOOLS & config.keys()}
    shows_calls = provider not in ("gemini", "vertex", "bedrock") and "api" not in target
    is_plain = tools.keys() <= {"tools", "tool_choice"} and isinstance(tools.get("tools"), list)
    params |= tools if shows_calls and is_plain else {}
    if varying := [key for key, value in params.items() if _VARIABLE.search(repr(value))]:
        raise NotCarried(f"`{varying[0]}` reads a test's variables, which `params` cannot")
    if params:
        target["params"] = keys.settings(params)
    prices: list[Any] = [
        config.get(f"{side}Cost", config.get("cost")) for side in ("input", "output")
    ]
    if all(js.is_number(price) and price >= 0 for price in prices):
        target["price"] = {"input": round(prices[0] * 1e6, 9), "output": round(prices[1] * 1e6, 9)}
    gap = "" if tools.keys() <= params.keys() else TOOLS_GAP
    return target, gap, not_params(config, *_SETTINGS, "model")


def params_of(config: dict[str, Any]) -> dict[str, Any]:
    """The request parameters among a provider's, prompt's or test's settings."""
    named = {_RENAMED.get(key, key): value for key, value in config.items()}
    return {key: value for key, value in named.items() if key in _PARAMS and value is not None}


def not_params(config: dict[str, Any], *known: str) -> list[str]:
    """The keys that are no request parameter, no tool setting and none of `known`."""
    carried = {*_PARAMS, *_RENAMED, *_TOOLS, *known}
    return [str(key) for key in config if key not in carried]


def wants_tools(config: dict[str, Any]) -> bool:
    return not _TOOLS.isdisjoint(config)


def _defaults(vendor: str, model: str) -> dict[str, Any]:
    if _CLAUDE_WITHOUT_SAMPLING.search(model) and vendor in ("anthropic", "bedrock"):
        return {"max_tokens": 2048 if _CLAUDE_THAT_THINKS.search(model) else 1024}
    return {} if _REASONING.search(model) else _VENDORS[vendor][1]


def _key_variable(provider: str, config: dict[str, Any], url: str, keys: Keys) -> str:
    """What `api_key_env` should be. evalrun sends a vendor's usual key only to that vendor."""
    key, named = js.text(config.get("apiKey")), js.text(config.get("apiKeyEnvar"))
    usual = VENDORS[provider].key_variables[0]
    if found := ENV.fullmatch(key):
        return found[1] or found[2]
    if _LOOPBACK.match(url) and not named:  # A local server seldom checks the key.
        if key:
            keys.left_out("a variable that `api_key_env` names, if the server needs it")
        return ""
    if key:
        named = named or (keys.variable("api_key") if url else "")
        keys.left_out(named or usual)
    needs_usual = url and provider in ("openai", "anthropic") and "${" not in url
    return named or (usual if needs_usual and config.get("apiKeyRequired") is not False else "")


def _connection(
    vendor: str, config: dict[str, Any], env: dict[str, Any], keys: Keys
) -> dict[str, Any]:
    prefix = vendor.upper().removesuffix("OPENAI") or "OPENAI"
    host = js.text(config.get("apiHost") or env.get(f"{prefix}_API_HOST"))
    url = config.get("apiBaseUrl") or env.get(f"{prefix}_API_BASE_URL")
    url = js.text(url or env.get(f"{prefix}_BASE_URL"))
    if host:
        url = host if "://" in host else f"https://{host}"
        if "://" not in host and vendor in ("openai", "mistral"):
            url = url.rstrip("/").removesuffix("/v1") + "/v1"
    if url and vendor == "ollama":
        url = re.sub(r"/(v1|api)$", "", url.rstrip("/")) + "/v1"
    headers = dict(config["headers"]) if isinstance(config.get("headers"), dict) else {}
    if config.get("organization"):
        headers["OpenAI-Organization"] = config["organization"]
    settings = {
        "base_url": url,
        "api_version": js.text(config.get("apiVersion")) if prefix in ("AZURE", "GOOGLE") else "",
        "region": js.text(config.get("region")) if vendor in ("bedrock", "vertex") else "",
        "project": js.text(config.get("projectId")) if vendor == "vertex" else "",
        "headers": {name: js.text(value) for name, value in headers.items()},
    }
    kept: dict[str, Any] = keys.settings({key: value for key, value in settings.items() if value})
    if type(retries := config.get("maxRetries")) is int and retries >= 0:
        kept["retries"] = retries
    return kept
