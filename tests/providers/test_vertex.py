"""Vertex AI, beside what Google's and Anthropic's own clients send."""

import json

import pytest
from msgspec.structs import replace

from evalrun import providers
from tests.providers.asking import ask, failure, target
from tests.providers.samples import replying
from tests.support.server import Reply

TOKEN = "made-up-token"
HI = [{"role": "user", "content": "hi"}]


@pytest.fixture(autouse=True)
def no_google_account(monkeypatch, tmp_path):
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("CLOUDSDK_AUTH_ACCESS_TOKEN", "CLOUD_ML_REGION", "GCE_METADATA_HOST"):
        monkeypatch.delenv(name, raising=False)


def vertex(model="m", **settings):
    return replace(
        target("vertex", **{"project": "p", "region": "us-east5", **settings}), model=model
    )


@pytest.fixture
def served(serve, monkeypatch):
    def start(respond):
        server = serve(respond)
        monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", server.origin)
        monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)
        return server

    return start


def googles(region="us-east5"):
    from google import genai
    from google.oauth2.credentials import Credentials

    return genai.Client(
        vertexai=True,
        project="p",
        location=region,
        credentials=Credentials(TOKEN),
        http_options={"api_version": "v1"},
    )


def assert_alike(server):
    theirs, ours = server.calls
    assert ours.path == theirs.path
    assert ours.headers["authorization"] == theirs.headers["authorization"]
    return theirs.json, ours.json


@pytest.mark.parametrize("region", ["global", "eu", "us-east5"])
def test_a_location_has_the_host_of_the_sdk(monkeypatch, region):
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)
    host = googles(region)._api_client._http_options.base_url
    found = providers.describe(vertex(region=region))
    assert found.endpoint == f"{host}v1/projects/p/locations/{region}/publishers/google"
    assert (found.vendor, found.missing_key) == ("google", "") and TOKEN in found.secrets


@pytest.mark.parametrize("stream", [False, True])
def test_gemini_is_asked_as_by_the_sdk(served, stream):
    server, client = served(replying("gemini", stream)), googles()
    models = client.models
    list(
        (models.generate_content_stream if stream else models.generate_content)(
            model="m", contents="hi"
        )
    )
    assert ask(vertex(stream=stream)).usage.input == 80
    theirs, ours = assert_alike(server)
    assert ours["contents"] == theirs["contents"]


@pytest.mark.parametrize("stream", [False, True])
def test_claude_is_asked_as_by_the_sdk(served, stream):
    from anthropic import AnthropicVertex

    server, model = served(replying("messages", stream)), "claude-x@1"
    client = AnthropicVertex(
        region="us-east5", project_id="p", access_token=TOKEN, base_url=server.url
    )
    list(
        client.messages.create(
            model=model, max_tokens=9, messages=HI, **({"stream": True} if stream else {})
        )
    )
    assert (
        ask(vertex(model, stream=stream), model=model, params={"max_tokens": 9}).usage.input == 80
    )
    theirs, ours = assert_alike(server)
    assert ours == theirs | {"anthropic_version": "vertex-2023-10-16"}


def test_open_models_are_asked_by_chat(served):
    server = served(None)
    assert ask(vertex(api="chat")).text == "hi"
    assert (
        server.calls[0].path
        == "/v1/projects/p/locations/us-east5/endpoints/openapi/chat/completions"
    )


@pytest.mark.parametrize("model", ["text-embedding-005", "gemini-embedding-001"])
def test_embeddings_are_asked_as_by_the_sdk(served, model):
    vectors = [{"values": [1.0], "statistics": {"token_count": 2}}, {"values": [2.0]}]
    predicted = {"predictions": [{"embeddings": vector} for vector in vectors]}
    server = served(
        lambda call: Reply(predicted if "predict" in call.path else {"embeddings": vectors})
    )
    client = googles()
    client.models.embed_content(
        model=model, contents=["a", "b"], config={"output_dimensionality": 1}
    )
    answer = ask(vertex(), model=model, embed=("a", "b"), params={"dimensions": 1})
    assert answer.vectors == ((1.0,), (2.0,))
    theirs, ours = assert_alike(server)
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True).replace(
        ', "role": "user"', ""
    )


def test_a_service_account_buys_one_token_which_is_never_shown(served, monkeypatch, tmp_path):
    import trustme

    def respond(call):
        if call.path == "/token":
            return Reply({"access_token": "bought-t0ken-123456", "expires_in": 3600})
        if b"echo" in call.body:
            return Reply({"error": {"message": f"bad {call.headers['authorization']}"}}, 401)
        return replying("gemini")(call)

    server, file = served(respond), tmp_path / "account.json"
    key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
    account = {"type": "service_account", "client_email": "a@example.test", "project_id": "p"}
    file.write_text(
        json.dumps({**account, "private_key": key, "token_uri": f"{server.origin}/token"})
    )
    monkeypatch.delenv("CLOUDSDK_AUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    ask(vertex(), times=2)
    signed = [call.headers.get("authorization") for call in server.calls]
    assert signed == [None, *["Bearer bought-t0ken-123456"] * 2]
    assert "t0ken" not in str(failure(vertex(), "echo"))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [(vertex(), "there are no Google credentials"), (vertex(project=""), "GOOGLE_CLOUD_PROJECT")],
)
def test_what_is_missing_is_known_without_a_call(monkeypatch, spec, cause):
    monkeypatch.delattr("google.auth.default")
    assert cause in providers.describe(spec).missing_key


@pytest.mark.parametrize("key", ["region", "project"])
def test_a_place_that_would_change_the_address_is_refused(key):
    assert [found for found, _ in providers.validate(vertex(**{key: "example.test/"}))] == [key]


def test_the_token_goes_to_no_other_address(serve, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", TOKEN)
    server = serve(replying("gemini"))
    ask(vertex(base_url=server.origin))
    assert "authorization" not in server.calls[0].headers
