"""Gzipped case files, and hf:// addresses against a loopback stand-in for the Hub."""

import gzip
import hashlib
import json

import pytest

from tests.support.server import Reply, Server, _Handler

ROWS = [{"q": "雪", "want": "1"}, {"q": "b", "want": "2"}]
COMMIT = "1234abcd" * 5


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv.gz", "\ufeffq,want\r\n雪,1\r\nb,2\r\n"),
        ("a.TSV.GZ", "q\twant\n雪\t1\nb\t2\n"),
        ("a.jsonl.gz", "\n".join(map(json.dumps, ROWS))),
        ("a.json.gz", json.dumps({"rows": ROWS})),
    ],
)
def test_a_gzipped_file_gives_its_rows(read, name, text):
    assert read.rows(name, gzip.compress(text.encode())) == ROWS


WHOLE = gzip.compress(b"".join(b'{"q": "%d"}\n' % n for n in range(3000)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        pytest.param("a.jsonl.gz", WHOLE[:-200], "not a whole gzip file", id="cut-off"),
        pytest.param("a.jsonl.gz", WHOLE[:-8] + bytes(8), "not a whole gzip", id="checksum"),
        pytest.param("a.jsonl.gz", b'{"q": 1}', "drop the .gz", id="unpacked-by-a-browser"),
        pytest.param("a.jsonl", WHOLE, "add .gz to its name", id="misnamed"),
        pytest.param("a.parquet.gz", WHOLE, "only a text file", id="parquet"),
        pytest.param("a.gz", WHOLE, "this kind of file", id="no-format"),
        pytest.param("a.csv.gz", gzip.compress(b"q\n\xe9"), "gz:2:1: error", id="encoding"),
    ],
)
def test_a_wrong_gzip_file_says_why(read, name, content, message):
    assert message in read.refusal(name, content)


def test_a_json_file_is_held_to_its_limit_unpacked(read, monkeypatch):
    monkeypatch.setattr("evalrun.datasets.json.MAX_JSON_FILE", 1000)
    assert "larger than the limit" in read.refusal("a.json.gz", gzip.compress(b" " * 2000 + b"[]"))


class _HubHandler(_Handler):
    def do_HEAD(self):
        reply = _hub_reply(self.path)
        self.send_response(reply.status)
        for name, value in {**reply.headers, "content-length": len(reply.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()


FILES = {
    "data/a.jsonl.gz": gzip.compress(b'{"input": "one"}\n'),
    "data/b.jsonl.gz": gzip.compress(b'{"input": "two"}\n'),
    "code.yaml": b"- {input: one, expect: [{exec: [touch, ran]}]}\n",
}


def _hub_reply(path):
    if path.startswith(f"/api/datasets/acme/qa/tree/{COMMIT}"):
        listed = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in FILES]
        return Reply(json.dumps(listed).encode())
    content = FILES.get(path.removeprefix(f"/datasets/acme/qa/resolve/{COMMIT}/"))
    if content is None:
        return Reply(b"", 404, {"x-error-code": "EntryNotFound", "x-repo-commit": COMMIT})
    return Reply(content, 200, {"x-repo-commit": COMMIT, "etag": hashlib.sha1(content).hexdigest()})


@pytest.fixture
def hub(project):
    server = Server(lambda call: _hub_reply(call.path))
    server.RequestHandlerClass = _HubHandler
    home = str(project.folder / "hf")
    env = {"HF_ENDPOINT": server.origin, "HF_HOME": home, "HF_HUB_CACHE": home, "HF_TOKEN": ""}

    def run(*paths, flags=(), **more):
        cases = [f"hf://datasets/acme/qa@{COMMIT}/{path}" for path in paths]
        suite = {"cases": cases, "expect": [{"contains": "one"}]}
        project.evalfile({"targets": {"t": "echo"}, "suites": {"s": suite}})
        return project.run("check", *flags, env=env | {"HF_HUB_DISABLE_TELEMETRY": "1"} | more)

    yield run
    server.close()


def test_files_of_the_hub_are_fetched_once(hub):
    pytest.importorskip("huggingface_hub")
    early = hub("data/a.jsonl.gz", "data/*.gz", flags=["--offline"])
    assert "is not cached" in early.err and "--offline cannot list" in early.err
    both = hub("data/*.gz")
    assert (both.code, "(50%)" in both.out) == (1, True), both
    assert hub("data/a.jsonl.gz", flags=["--offline"]).code == 0


def test_a_file_of_the_hub_must_exist_and_can_run_no_code(hub, project):
    pytest.importorskip("huggingface_hub")
    ran = hub("code.yaml", "gone.csv", "../other/a.csv")
    assert ran.code == 2
    assert "a row of a data set cannot run code" in ran.err
    assert f"cannot fetch hf://datasets/acme/qa@{COMMIT}/gone.csv" in ran.err
    assert "write hf://datasets/OWNER/NAME@REVISION/PATH" in ran.err
    assert not (project.folder / "ran").exists()
