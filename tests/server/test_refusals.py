import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import pytest

from tests.support.evalfiles import model, questions
from tests.support.project import Project, finish, wait_until
from tests.support.serving import serving


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("served"))
    project.evalfile(questions(2, "echo"))
    project.write("code.py", "open('ran', 'w')\ndef f(text): return True")
    project.write("suite.json", {"cases": [{"input": "a", "expect": [{"exact": "a"}]}]})
    with serving(project) as client:
        yield client
    assert not (project.folder / "ran").exists()
    assert project.json("list") == []
    assert {suite["source"] for suite in project.json("suites", "list")} == {"declared", "built-in"}


STARTS = {"provider": "http", "start": ["touch", "ran"], "url": "http://127.0.0.1:${PORT}/"}


def fields(reply):
    assert reply.status_code == 400, reply.text
    return [detail["field"] for detail in reply.json()["error"]["details"]]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "suiteId"),
        ([], "body"),
        ({"suiteId": 7}, "suiteId"),
        ({"suiteId": "s", "modle": "x"}, "modle"),
        ({"suiteId": "s", "concurrency": 0}, "concurrency"),
        ({"suiteId": "s", "outputs": {}}, "outputs"),
        ({"suiteId": "s", "outputs": {"nope": "x"}}, "outputs.nope"),
        ({"suiteId": "s", "tag": "nope"}, "body"),
        ({"suiteId": "s", "target": {"type": "model"}}, "target.id"),
        ({"suiteId": "s", "target": {"type": "nope"}}, "target.type"),
        ({"suiteId": "s", "compareTarget": {"type": "suite-default"}}, "compareTarget"),
        ({"suiteId": "s", "model": "python:code.py:f"}, "model"),
        ({"suiteId": "s", "model": "exec:touch"}, "model"),
        ({"suiteId": "s", "model": "http://127.0.0.1:9"}, "model"),
        ({"suiteId": "s", "combo": "${HOME}"}, "combo"),
    ],
)
def test_a_bad_run_request_names_its_field(client, body, field):
    assert fields(client.post("/api/evals", json=body)) == [field]


@pytest.mark.parametrize("body", [b"{", b"\xff", b"", b"[" * 100_000])
def test_a_body_that_is_not_json_is_refused(client, body):
    assert fields(client.post("/api/evals/suites", content=body)) == ["body"]


@pytest.mark.parametrize(
    ("suite", "case"),
    [
        ({}, {"expect": [{"python": "code.py:f"}]}),
        ({}, {"expect": [{"javascript": {"code": "true"}}]}),
        ({}, {"expect": [{"exact": "a", "transform": "code.py:f"}]}),
        ({"prompt": {"javascript": "code.js:f"}}, {}),
        ({}, {"expect": [{"not": {"exec": ["touch", "ran"]}}]}),
        ({"targets": [STARTS]}, {}),
        ({}, {"expect": [{"judge": "Kind?", "by": STARTS}]}),
        (
            {},
            {
                "expect": [
                    {"judge": "Fine.", "by": {"provider": "http", "url": "http://127.0.0.1:9"}}
                ]
            },
        ),
        ({}, {"expect": [{"json_schema": {"file": "suite.json"}}]}),
        ({}, {"vars": {"a": {"file": "suite.json"}}}),
        ({}, {"expect": [], "expected": {"strategy": "custom", "value": "x"}}),
        ({"cases": "suite.json"}, {}),
        ({"prompt": {"python": "code.py:f"}}, {}),
        ({"system": "{{ range(9) }}"}, {}),
        ({"tools": [{"name": "t", "function": "code.py:f"}]}, {}),
        ({"id": "golden-set"}, {}),
        ({"id": "suites"}, {}),
    ],
)
def test_a_posted_suite_reaches_no_code_file_or_address(client, suite, case):
    posted = {"name": "n", "cases": [{"input": "a", "expect": [{"exact": "a"}], **case}], **suite}
    assert fields(client.post("/api/evals/suites", json=posted))


def test_omniroutes_form_needs_its_names(client):
    case = {"input": {"messages": [{"role": "user", "content": "a"}]}}
    case["expected"] = {"strategy": "exact", "value": "a"}
    assert fields(client.post("/api/evals/suites", json={"cases": [case]})) == [
        "name",
        "cases.0.name",
    ]


def test_a_file_is_neither_a_suite_nor_a_run(client):
    assert client.post("/api/evals", json={"suiteId": "suite.json"}).status_code == 404
    assert client.get("/api/evals/suite.json").status_code == 404


@pytest.mark.parametrize("query", ["status=nope", "limit=0", "limit=x", "since=soon"])
def test_a_bad_query_names_its_field(client, query):
    assert fields(client.get(f"/api/evals?{query}")) == [query.partition("=")[0]]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(client, headers):
    assert client.post("/api/evals", json={"suiteId": "s"}, headers=headers).status_code == 403


def test_too_large_a_body_is_refused(client):
    endless = (b" " * 2**20 for _ in range(17))
    assert client.post("/api/evals", content=endless).status_code == 413


def test_replies_fit_the_openapi_description(client):
    described = client.get("/openapi.json").json()
    for path, address in [
        ("/api/evals",) * 2,
        ("/api/evals/suites",) * 2,
        ("/api/evals/{id}", "/api/evals/s"),
    ]:
        reply = described["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]
        schema = {**reply["schema"], "components": described["components"]}
        jsonschema.validate(client.get(address).json(), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({}, schema)


def test_any_address_but_loopback_needs_a_token(project):
    ran = project.run("serve", "--host", "0.0.0.0", "--port", 0)
    assert (ran.code, "EVALRUN_TOKEN" in ran.err) == (2, True)


def test_a_token_is_required_once_set(project):
    with serving(project, env={"EVALRUN_TOKEN": "made-up"}) as client:
        tried = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer made-up"}]
        assert [client.get("/api/evals/suites", headers=h).status_code for h in tried] == [
            401,
            403,
            200,
        ]
        assert client.get("/?token=made-up").status_code == 303
        assert client.get("/api/evals/suites").status_code == 200


def test_a_restart_loses_no_run_and_the_queue_has_a_limit(project, serve):
    release = threading.Event()
    gateway = serve(lambda call: release.wait(60) and call.prompt)
    project.evalfile(questions(1, model(gateway)))
    with serving(project) as client:
        replies = [
            client.post("/api/evals", json={"suiteId": "s", "model": "t"}) for _ in range(105)
        ]
        assert [reply.status_code for reply in replies] == [200] * 104 + [429]
        ids = [reply.json()["id"] for reply in replies[:-1]]
        with ThreadPoolExecutor(50) as pool:
            cancels = pool.map(
                lambda run: httpx.post(f"{client.base_url}/api/evals/{run}/cancel", timeout=60),
                ids[:4:-1],
            )
            assert {reply.json()["status"] for reply in cancels} == {"cancelled"}
        wait_until(lambda: len(gateway.calls) == 4)
        client.process.terminate()
        finish(client.process)
    assert len(project.json("list", "--status", "interrupted")) == 5
    release.set()
    with serving(project) as client:
        wait_until(lambda: len(client.get("/api/evals?status=completed").json()["items"]) == 5)
