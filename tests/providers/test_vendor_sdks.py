"""The vendors' own SDKs send what we send, and read the sample replies as we do."""

import base64
import json

import pytest

from evalrun.core.calls import Message, Tool, ToolCall
from tests.providers.asking import ask, target
from tests.providers.samples import ARGUMENTS, replying, speaking
from tests.support.server import Reply

IMAGE = "data:image/png;base64,cG5n"
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
SCHEMA = {**PARAMETERS, "required": ["city"], "additionalProperties": False}
TOOL = {"name": "weather", "description": "Now"}
FORMAT = {"name": "reply", "schema": SCHEMA, "strict": True}
QUESTION = {
    "messages": (
        Message(role="system", content="Be brief"),
        Message(role="user", content="Look", images=(IMAGE,)),
        Message(
            role="assistant", tool_calls=(ToolCall(name="weather", arguments=ARGUMENTS, id="c1"),)
        ),
        Message(role="tool", content="cold", tool_call_id="c1", tool_name="weather"),
    ),
    "tools": (Tool(**TOOL, parameters=PARAMETERS),),
    "schema": SCHEMA,
}
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def assert_we_send_the_same(server, api, stream, params, header, monkeypatch, spelling=bytes):
    monkeypatch.setenv("KEY", "made-up-key")
    spec = speaking(api, server, stream=stream, api_key_env="KEY")
    ask(spec, **QUESTION, params=params)
    theirs, ours = server.calls
    assert (ours.path, ours.json) == (theirs.path, json.loads(spelling(theirs.body)))
    if header:
        assert ours.headers[header] == theirs.headers[header]


@whole_and_streamed
def test_chat(serve, stream, monkeypatch):
    import openai

    server = serve(replying("chat", stream))
    params = {"temperature": 0, "max_tokens": 9, "stop": "x", "seed": 1}
    function = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
    reply = openai.OpenAI(base_url=server.url, api_key="made-up-key").chat.completions.create(
        model="m",
        messages=[
            {"role": "system", "content": "Be brief"},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Look"},
                    {"type": "image_url", "image_url": {"url": IMAGE}},
                ],
            },
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "c1", "type": "function", "function": function}],
            },
            {"role": "tool", "content": "cold", "tool_call_id": "c1"},
        ],
        tools=[{"type": "function", "function": {**TOOL, "parameters": PARAMETERS}}],
        response_format={"type": "json_schema", "json_schema": FORMAT},
        **params,
        **({"stream": True, "stream_options": {"include_usage": True}} if stream else {}),
    )
    chunks = list(reply) if stream else [reply]
    choice = chunks[0].choices[0]
    assert (choice.delta if stream else choice.message).content == "Snø"
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens == 30
    assert_we_send_the_same(server, "chat", stream, params, "authorization", monkeypatch)


@whole_and_streamed
def test_responses(serve, stream, monkeypatch):
    import openai

    server = serve(replying("responses", stream))
    parts = [
        {"type": "input_text", "text": "Look"},
        {"type": "input_image", "image_url": IMAGE, "detail": "auto"},
    ]
    reply = openai.OpenAI(base_url=server.url, api_key="made-up-key").responses.create(
        model="m",
        instructions="Be brief",
        input=[
            {"type": "message", "role": "user", "content": parts},
            {
                "type": "function_call",
                "call_id": "c1",
                "name": "weather",
                "arguments": json.dumps(ARGUMENTS),
            },
            {"type": "function_call_output", "call_id": "c1", "output": "cold"},
        ],
        tools=[{"type": "function", **TOOL, "parameters": PARAMETERS, "strict": False}],
        text={"format": {"type": "json_schema", **FORMAT}},
        max_output_tokens=9,
        **({"stream": True} if stream else {}),
    )
    assert (list(reply)[-1].response if stream else reply).output_text == "Snø"
    assert_we_send_the_same(
        server, "responses", stream, {"max_tokens": 9}, "authorization", monkeypatch
    )


@whole_and_streamed
def test_messages(serve, stream, monkeypatch):
    import anthropic

    server = serve(replying("messages", stream))
    client = anthropic.Anthropic(base_url=server.origin, api_key="made-up-key")
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"},
    }
    question = {
        "model": "m",
        "system": "Be brief",
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Look"}, image]},
            {
                "role": "assistant",
                "content": [
                    {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS}
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "cold"}],
            },
        ],
        "tools": [{**TOOL, "input_schema": PARAMETERS}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "max_tokens": 9,
        "stop_sequences": ["x"],
    }
    if stream:
        with client.messages.stream(**question) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**question)
    thinking, text, call = reply.content
    assert (thinking.thinking, text.text, call.input) == ("Hm", "Snø", ARGUMENTS)
    assert_we_send_the_same(
        server, "messages", stream, {"max_tokens": 9, "stop": "x"}, None, monkeypatch
    )


def gemini_client(server):
    from google import genai

    return genai.Client(api_key="made-up-key", http_options={"base_url": server.origin})


def camel_case(body):
    """The SDK mixes two spellings, both of which the API takes."""
    for snake, camel in [
        (b"mime_type", b"mimeType"),
        (b"parameters_json_schema", b"parametersJsonSchema"),
    ]:
        body = body.replace(snake, camel)
    return body.replace(b'"Be brief"}], "role": "user"', b'"Be brief"}]')


@whole_and_streamed
def test_gemini(serve, stream, monkeypatch):
    server = serve(replying("gemini", stream))
    client = gemini_client(server)
    generate = client.models.generate_content_stream if stream else client.models.generate_content
    call = {"name": "weather", "id": "c1"}
    reply = generate(
        model="m",
        contents=[
            {
                "role": "user",
                "parts": [
                    {"text": "Look"},
                    {"inline_data": {"mime_type": "image/png", "data": b"png"}},
                ],
            },
            {"role": "model", "parts": [{"function_call": {**call, "args": ARGUMENTS}}]},
            {
                "role": "user",
                "parts": [{"function_response": {**call, "response": {"output": "cold"}}}],
            },
        ],
        config={
            "system_instruction": "Be brief",
            "tools": [{"function_declarations": [{**TOOL, "parameters_json_schema": PARAMETERS}]}],
            "response_mime_type": "application/json",
            "response_json_schema": SCHEMA,
            "max_output_tokens": 9,
            "top_p": 0.5,
            "seed": 1,
            "stop_sequences": ["x"],
        },
    )
    last = list(reply)[-1] if stream else reply
    assert (last.function_calls[0].args, last.usage_metadata.thoughts_token_count) == (
        ARGUMENTS,
        25,
    )
    params = {"max_tokens": 9, "top_p": 0.5, "seed": 1, "stop": "x"}
    assert_we_send_the_same(
        server, "gemini", stream, params, "x-goog-api-key", monkeypatch, camel_case
    )


def test_gemini_embeddings(serve):
    server = serve(lambda call: Reply({"embeddings": [{"values": [0.5]}]}))
    client = gemini_client(server)
    assert client.models.embed_content(model="m", contents=["a"]).embeddings[0].values == [0.5]
    assert ask(speaking("gemini", server), embed=("a",)).vectors == ((0.5,),)
    theirs, ours = server.calls
    sent = theirs.json
    del sent["requests"][0]["content"]["role"]
    assert (ours.path, ours.json) == (theirs.path, sent)


@pytest.fixture
def bedrock(monkeypatch, tmp_path):
    from botocore.session import Session

    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    return lambda server: Session().create_client(
        "bedrock-runtime", "eu-west-1", endpoint_url=server.origin
    )


@whole_and_streamed
def test_converse(serve, stream, bedrock, monkeypatch):
    server = serve(replying("converse", stream))
    client = bedrock(server)
    image = {"image": {"format": "png", "source": {"bytes": base64.b64decode("cG5n")}}}
    structure = {"jsonSchema": {"name": "reply", "schema": json.dumps(SCHEMA)}}
    reply = (client.converse_stream if stream else client.converse)(
        modelId="m",
        system=[{"text": "Be brief"}],
        messages=[
            {"role": "user", "content": [{"text": "Look"}, image]},
            {
                "role": "assistant",
                "content": [
                    {"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGUMENTS}}
                ],
            },
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "cold"}]}}],
            },
        ],
        toolConfig={"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": PARAMETERS}}}]},
        outputConfig={"textFormat": {"type": "json_schema", "structure": structure}},
        inferenceConfig={"maxTokens": 9, "temperature": 0, "stopSequences": ["x"]},
        additionalModelRequestFields={"top_k": 3},
    )
    usage = (list(reply["stream"])[-1]["metadata"] if stream else reply)["usage"]
    assert usage["cacheReadInputTokens"] == 30
    params = {"max_tokens": 9, "temperature": 0, "stop": "x", "top_k": 3}
    assert_we_send_the_same(server, "converse", stream, params, None, monkeypatch)


def test_the_aws_signature_holds_for_the_request_as_it_arrives(serve, bedrock, monkeypatch):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    server = serve(replying("converse"))
    model = "arn:aws:bedrock:eu-west-1:1:profile/x.y:0"
    bedrock(server).converse(modelId=model)
    monkeypatch.setenv("AWS_BEDROCK_BASE_URL", server.origin)
    ask(target("bedrock", region="eu-west-1"), model=model)
    theirs, ours = server.calls
    assert ours.path == theirs.path
    headers = {name: ours.headers[name] for name in ("host", "x-amz-date")}
    request = AWSRequest("POST", server.origin + ours.path, headers, ours.body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials("MADEUP", "made-up-secret"), "bedrock", "eu-west-1")
    signature = auth.signature(
        auth.string_to_sign(request, auth.canonical_request(request)), request
    )
    assert ours.headers["authorization"].endswith(f"Signature={signature}")


def test_azure_dated_and_current_routes(serve, monkeypatch):
    import openai

    server = serve()
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.origin)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up-key")
    client = openai.AzureOpenAI(api_version="2024-10-21")
    client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    ask(target("azure", api_version="2024-10-21"))
    ask(target("azure"))
    theirs, dated, current = server.calls
    assert (dated.path, dated.json) == (theirs.path, theirs.json)
    assert dated.headers["api-key"] == theirs.headers["api-key"]
    assert current.path == "/openai/v1/chat/completions"
