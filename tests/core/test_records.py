import json

import pytest

from evalrun.core.codec import digest, encode
from evalrun.core.errors import Mistake, Place, UsageError
from evalrun.core.files import write_file


def test_hashes_never_change_since_baselines_store_them():
    assert digest("a", {"y": 1, "x": [2.5, None]}) == "66c0f4704a8493a6"
    assert digest({"x": 1, "y": 2}) == digest({"y": 2, "x": 1})


def test_any_value_from_user_code_can_be_stored():
    value = {"text": "a\ud800b\0", 1: float("nan"), "set": {1}, "object": range(2)}
    assert json.loads(encode(value)) == {
        "text": "a\ufffdb\0",
        "1": None,
        "set": [1],
        "object": "range(0, 2)",
    }


def test_a_mistake_shows_its_line_and_keeps_escapes_from_the_terminal(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    path = project.write("f.yaml", "a:\n  contians: \x1b[2J\n")
    assert str(Mistake("unknown check", Place(str(path), 2, 3, 8), "try again")).splitlines() == [
        "f.yaml:2:3: error: unknown check",
        "  2 |   contians: \\x1b[2J",
        "    |   ^^^^^^^^ try again",
    ]


def test_a_failed_write_leaves_the_old_file(project):
    def chunks():
        yield "new"
        raise OSError(28, "No space left on device")

    path = project.write("out.txt", "old")
    with pytest.raises(UsageError, match="No space left"):
        write_file(path, chunks())
    assert [(p.name, p.read_text()) for p in project.folder.iterdir()] == [("out.txt", "old")]
