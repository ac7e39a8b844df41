import ssl

import pytest
import trustme

from evalrun import providers
from tests.providers.asking import ask, failure, target
from tests.support.server import DROP, Reply

KEY = "made-up-key-123"


def test_the_default_key_goes_only_where_the_environment_points(serve, monkeypatch):
    paired, other = serve(), serve()
    monkeypatch.setenv("OPENAI_API_KEY", f" {KEY}\n")
    monkeypatch.setenv("OPENAI_BASE_URL", paired.url)
    ask(target())
    ask(target(base_url=other.url))
    ask(target(base_url=other.url, api_key_env="OPENAI_API_KEY"))
    sent = [call.headers.get("authorization") for call in paired.calls + other.calls]
    assert sent == [f"Bearer {KEY}", None, f"Bearer {KEY}"]


@pytest.mark.parametrize(
    ("url", "own"),
    [
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
    ],
)
def test_only_the_vendors_own_host_has_its_key_and_prices(monkeypatch, url, own):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    described = providers.describe(target(base_url=url))
    assert (KEY in described.secrets, described.vendor == "openai") == (own, own)


@pytest.mark.parametrize(("value", "cause"), [(" ", "is not set"), ("a\nb: c", "line break")])
def test_an_unusable_key_names_its_variable(monkeypatch, value, cause):
    monkeypatch.setenv("OPENAI_API_KEY", value)
    problem = providers.describe(target()).missing_key
    assert "OPENAI_API_KEY" in problem and cause in problem


def test_a_redirect_is_not_followed(serve):
    elsewhere = serve()
    server = serve(lambda call: Reply("", 307, {"location": elsewhere.url}))
    assert elsewhere.url in str(failure(target(base_url=server.url)))
    assert elsewhere.calls == []


@pytest.mark.parametrize("drop", [False, True])
def test_errors_hold_no_key_password_or_query(serve, monkeypatch, drop):
    monkeypatch.setenv("KEY", KEY)
    server = serve(lambda call: DROP if drop else Reply(f"{call.path} {call.headers} {KEY}", 401))
    url = server.url.replace("//", "//me:pass-word@") + "?tenant=acme"
    message = str(failure(target(base_url=url, api_key_env="KEY")))
    assert server.origin in message
    assert [word for word in (KEY, "pass-word", "acme") if word in message] == []
    assert server.calls[0].path == "/v1/chat/completions?tenant=acme"


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        (target(headers={"x": "a\r\ny: b"}), "headers"),
        (target(base_url="localhost:8080"), "base_url"),
        (target(api="converse"), "api"),
        (target(region="us-east-1"), "region"),
        (target(api_key_env="sk-made-up"), "api_key_env"),
        (target("bedrock", region="a.example/"), "region"),
        (target("echo", stream=True), "stream"),
        (target("python"), "function"),
        (target("recorded"), "output"),
        (target("exec", command=["no such program"]), "command"),
        (target("http", url="http://127.0.0.1/", body={}, answer="a[["), "answer"),
        (target("http", url="http://127.0.0.1/", body='{"q": "{{ prompt }}"}'), "body"),
    ],
)
def test_a_bad_setting_is_named(spec, key):
    assert [found for found, _ in providers.validate(spec)] == [key]


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
def test_proxies_follow_the_usual_variables(serve, monkeypatch, variable):
    proxy, server = serve(lambda call: "proxied"), serve(lambda call: "direct")
    monkeypatch.setenv(variable, proxy.origin)
    assert ask(target(base_url=server.url)).text == "proxied"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert ask(target(base_url=server.url)).text == "direct"


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
@pytest.mark.parametrize(
    ("listed", "route"),
    [
        ("*", "direct"),
        ("example.test, *", "direct"),
        ("example.test,127.0.0.1:PORT", "direct"),
        ("127.0.0.0/8", "direct"),
        ("127.0.0.1:1", "proxied"),
        ("example.test", "proxied"),
    ],
)
def test_no_proxy_takes_a_star_and_ports(serve, monkeypatch, variable, listed, route):
    proxy, server = serve(lambda call: "proxied"), serve(lambda call: "direct")
    monkeypatch.setenv("HTTP_PROXY", proxy.origin)
    monkeypatch.setenv(variable, listed.replace("PORT", str(server.server_port)))
    assert ask(target(base_url=server.url)).text == route


@pytest.fixture
def secure(serve, tmp_path, monkeypatch):
    """An https server whose CA is in ca.pem, and is not yet trusted."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    server = serve()
    accept = server.get_request

    def accept_securely():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = accept_securely
    return target(base_url=server.url.replace("http:", "https:"))


@pytest.mark.parametrize(
    ("variable", "name"),
    [
        ("SSL_CERT_FILE", "ca.pem"),
        ("SSL_CERT_DIR", ""),
        ("REQUESTS_CA_BUNDLE", "ca.pem"),
        ("REQUESTS_CA_BUNDLE", ""),
        ("CURL_CA_BUNDLE", "ca.pem"),
    ],
)
def test_a_private_ca_is_trusted_only_when_named(secure, tmp_path, monkeypatch, variable, name):
    raised = failure(secure)
    assert raised.fatal and "cannot trust" in str(raised)
    monkeypatch.setenv(variable, str(tmp_path / name))
    assert ask(secure).text == "hi"


def test_the_aws_bundle_is_trusted_for_bedrock_alone(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    assert ask(target("bedrock", api="chat", **secure.settings)).text == "hi"
    assert "cannot trust" in str(failure(secure))


def test_a_missing_bundle_is_named(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    assert "cannot read REQUESTS_CA_BUNDLE" in str(failure(secure))


def test_https_is_tunnelled_through_its_proxy(secure, tmp_path, monkeypatch):
    import select
    import socket
    import threading

    def tunnel():
        client, _ = listener.accept()
        asked.append(client.recv(4096).split()[:2])
        port = int(asked[0][1].rpartition(b":")[2])
        with client, socket.create_connection(("127.0.0.1", port)) as upstream:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {client: upstream, upstream: client}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    asked = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert ask(secure).text == "hi"
    assert asked[0][0] == b"CONNECT"
