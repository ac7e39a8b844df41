"""What sets Bedrock's APIs and the presets apart from the protocols that they speak."""

import pytest

from evalrun import providers
from evalrun.core.calls import Message, Request
from evalrun.providers.vendors import VENDORS
from evalrun.providers.wires.chat import Chat
from tests.providers.asking import ask, target
from tests.providers.samples import replying
from tests.support.server import Reply, chat

KEY = "made-up-key"
HI = [{"role": "user", "content": "hi"}]
BEDROCK_PATHS = {"chat": "/openai/v1", "responses": "/openai/v1", "messages": "/anthropic"}


@pytest.fixture(autouse=True)
def aws_config(monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    return tmp_path / "AWS_CONFIG_FILE"


def bedrock_sdk(api, **settings):
    """The vendor's client for one of Bedrock's APIs, and a way to say hi with it."""
    if api == "messages":
        from anthropic import AnthropicBedrockMantle

        client = AnthropicBedrockMantle(aws_region="eu-west-1", api_key=KEY, **settings)
        return client, lambda: client.messages.create(model="m", max_tokens=9, messages=HI)
    from openai import OpenAI
    from openai.providers import bedrock

    client = OpenAI(provider=bedrock(region="eu-west-1", api_key=KEY, **settings))
    if api == "chat":
        return client, lambda: client.chat.completions.create(model="m", messages=HI)
    return client, lambda: client.responses.create(model="m", input="hi")


@pytest.mark.parametrize("api", BEDROCK_PATHS)
def test_bedrock_has_the_address_route_and_token_of_the_sdk(serve, monkeypatch, api):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    spec = target("bedrock", api=api, region="eu-west-1")
    their_address = str(bedrock_sdk(api)[0].base_url).rstrip("/").removesuffix("/v1")
    assert providers.describe(spec).endpoint == f"{their_address}/v1"

    server = serve(replying(api))
    url = server.origin + BEDROCK_PATHS[api]
    bedrock_sdk(api, base_url=url)[1]()
    monkeypatch.setenv("AWS_BEDROCK_BASE_URL", url)
    assert ask(spec).usage.input == 80
    monkeypatch.setenv("AWS_BEDROCK_BASE_URL", server.origin)
    ask(spec)
    theirs, ours, from_the_host_alone = server.calls
    assert (ours.path, ours.json["model"]) == (theirs.path, "m")
    assert from_the_host_alone.path == theirs.path
    assert ours.headers["authorization"] == theirs.headers["authorization"]


@pytest.mark.parametrize("api", BEDROCK_PATHS)
def test_bedrock_signs_each_api_with_a_profiles_credentials(serve, monkeypatch, aws_config, api):
    aws_config.write_text("[default]\naws_access_key_id = MADEUP\naws_secret_access_key = s\n")
    server = serve(replying(api))
    monkeypatch.setenv("AWS_BEDROCK_BASE_URL", server.origin + BEDROCK_PATHS[api])
    ask(target("bedrock", api=api, region="eu-west-1"))
    assert "HMAC-SHA256 Credential=MADEUP/" in server.calls[0].headers["authorization"]


@pytest.mark.parametrize(
    ("environment", "profile", "cause"),
    [
        ({}, "region = eu-west-1", "nor the AWS profile gives credentials"),
        ({"AWS_PROFILE": "absent"}, "", "(absent) could not be found"),
        ({"AWS_ACCESS_KEY_ID": "MADEUP"}, "", "AWS_SECRET_ACCESS_KEY is not"),
        ({"AWS_ACCESS_KEY_ID": "MADEUP", "AWS_SECRET_ACCESS_KEY": "s"}, "", ""),
        ({"AWS_BEARER_TOKEN_BEDROCK": KEY}, "", ""),
        ({"AWS_EC2_METADATA_DISABLED": "false"}, "", ""),
        ({}, "credential_process = never-run", ""),
        ({}, "sso_role_name = reader", ""),
    ],
)
def test_missing_aws_credentials_are_known_without_a_call(
    monkeypatch, aws_config, environment, profile, cause
):
    aws_config.write_text(f"[default]\n{profile}\n")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    # Looking credentials up can reach the network, so it must not even be tried.
    monkeypatch.delattr("botocore.session.Session.get_credentials")
    problem = providers.describe(target("bedrock", region="eu-west-1")).missing_key
    assert cause in problem and bool(problem) == bool(cause)


@pytest.mark.parametrize(
    ("preset", "endpoint", "variable", "hosted"),
    [
        ("ollama", "http://localhost:11434/v1", "OLLAMA_API_KEY", False),
        ("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", True),
        ("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", True),
        ("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", True),
        ("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", True),
        ("together", "https://api.together.ai/v1", "TOGETHER_API_KEY", True),
        ("xai", "https://api.x.ai/v1", "XAI_API_KEY", True),
        ("vllm", "http://localhost:8000/v1", "VLLM_API_KEY", False),
        ("litellm", "http://localhost:4000", "LITELLM_PROXY_API_KEY", False),
        ("omniroute", "http://localhost:20128/v1", "OMNIROUTE_API_KEY", False),
    ],
)
def test_a_preset_has_its_own_address_key_and_prices(
    monkeypatch, preset, endpoint, variable, hosted
):
    from genai_prices.data import providers as priced

    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-preset")
    keyless = providers.describe(target(preset))
    assert (keyless.endpoint, keyless.secrets) == (endpoint, ())
    assert keyless.missing_key == (f"{variable} is not set" if hosted else "")
    assert (keyless.vendor in {provider.id for provider in priced}) == hosted
    monkeypatch.setenv(variable, KEY)
    assert providers.describe(target(preset)).secrets == (KEY,)


@pytest.mark.parametrize(
    ("vendor", "own_host", "sent"),
    [
        ("openai", True, {"max_completion_tokens", "seed"}),
        ("azure", True, {"max_completion_tokens", "seed"}),
        ("openai", False, {"max_tokens", "seed"}),
        ("mistral", True, {"max_tokens", "random_seed"}),
        ("groq", True, {"max_tokens", "seed"}),
    ],
)
def test_parameters_take_the_names_of_the_vendors_own_host(vendor, own_host, sent):
    request = Request(model="m", messages=(), params={"max_tokens": 9, "seed": 1})
    _, body = Chat(VENDORS[vendor], own_host).request(request, stream=False)
    assert body.keys() - {"model", "messages"} == sent


def counting(**usage):
    return {"usage": {"prompt_tokens": 80, "completion_tokens": 40, **usage}}


REASONED = counting(completion_tokens_details={"reasoning_tokens": 25})


@pytest.mark.parametrize(
    ("preset", "fields", "headers", "read"),
    [
        ("groq", REASONED, {}, (40, 0, None)),
        ("xai", REASONED, {}, (65, 0, None)),
        ("deepseek", counting(prompt_cache_hit_tokens=30), {}, (40, 30, None)),
        ("openrouter", counting(cost=0.25), {}, (40, 0, 0.25)),
        ("litellm", counting(), {"x-litellm-response-cost": "0.25"}, (40, 0, 0.25)),
        ("litellm", counting(), {"x-litellm-response-cost": "0.0"}, (40, 0, None)),
    ],
)
def test_presets_count_and_charge_in_their_own_ways(serve, preset, fields, headers, read):
    server = serve(lambda call: Reply(chat("a").body | fields, headers=headers))
    answer = ask(target(preset, base_url=server.url))
    assert (answer.usage.output, answer.usage.cached, answer.cost) == read


def test_deepseek_gets_its_reasoning_back_with_a_tools_result(serve):
    calls = [{"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    server = serve(lambda call: chat(None, tool_calls=calls, reasoning_content="Hm."))
    spec = target("deepseek", base_url=server.url)
    answer = ask(spec)
    ask(spec, messages=(Message(role="assistant", tool_calls=answer.tool_calls, echo=answer.echo),))
    assert server.calls[1].json["messages"][0]["reasoning_content"] == "Hm."


@pytest.mark.parametrize(
    ("preset", "stream", "sent"),
    [
        ("groq", False, {}),
        ("groq", True, {"stream": True, "stream_options": {"include_usage": True}}),
        ("mistral", True, {"stream": True}),
        ("omniroute", False, {"stream": False}),
    ],
)
def test_a_preset_is_asked_for_a_stream_as_it_takes_it(serve, preset, stream, sent):
    server = serve(replying("chat", stream))
    ask(target(preset, base_url=server.url, stream=stream))
    assert server.calls[0].json == {"model": "m", "messages": HI, **sent}
    assert (server.calls[0].headers["accept"] == "application/json") != stream


@pytest.mark.parametrize(
    ("api", "route"), [("chat", "chat/completions"), ("responses", "responses")]
)
@pytest.mark.parametrize(
    ("model", "written", "root"),
    [
        ("openai.gpt-5.6-sol", "", "/openai/v1"),
        ("google.gemma-4-31b", "", "/openai/v1"),
        ("xai.grok-4.6", "", "/openai/v1"),
        ("openai.gpt-oss-120b", "", "/v1"),
        ("google.gemma-3-27b-it", "", "/v1"),
        ("qwen.qwen3-32b", "", "/v1"),
        ("qwen.qwen3-32b", "/openai/v1", "/openai/v1"),
    ],
)
def test_bedrock_is_asked_where_it_serves_the_model(serve, api, route, model, written, root):
    server = serve(replying(api))
    ask(target("bedrock", api=api, base_url=server.origin + written), model=model)
    assert server.calls[0].path == f"{root}/{route}"


def test_geminis_own_fields_are_not_put_in_its_generation_config(serve):
    server = serve(replying("gemini"))
    url = f"{server.url}/publishers/google"  # As for a Vertex AI key.
    ask(target("gemini", base_url=url), params={"store": False, "seed": 1})
    body = server.calls[0].json
    assert (body["store"], body["generationConfig"]) == (False, {"seed": 1})
    assert server.calls[0].path == "/v1/publishers/google/models/m:generateContent"
