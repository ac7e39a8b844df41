import json

import pytest

from evalrun.core.errors import UsageError
from evalrun.core.results import CheckOutcome, Outcome
from evalrun.gates.baselines import from_run, merged, unfinished, wants_another
from evalrun.gates.verdict import evaluate
from evalrun.store import baseline_file
from tests.analysis.rows import Rows, case, saved, stable

TONED = Outcome("fail", served_by="small", checks=(CheckOutcome("tone", "pass", 1.0),))
BASELINE = saved(
    [
        *stable(id="window", input_hash="1a", grading_hash="2b"),
        case([TONED], [TONED] * 4, id='雪 "x"\n', check_names=("tone",)),
        case("F", suite="intents", target="u"),
        case("P", "F", suite="intents"),
    ]
)
# Format 1 as first written. Later versions must go on reading it.
TEXT = """\
{
  "evalrun_baseline": 1,
  "suites": {
    "intents": {
      "t": {
        "c0": {"input":"","grading":"","passed":1,"asked":1,"stable":false}
      },
      "u": {
        "c0": {"input":"","grading":"","passed":0,"asked":1,"stable":false}
      }
    },
    "s": {
      "t": {
        "window": {"input":"1a","grading":"2b","passed":1,"asked":1,"stable":true},
        "雪 \\"x\\"\\n": {"input":"","grading":"","passed":0,"asked":1,"stable":false,\
"served_by":["small"],"checks":[["tone",1,1,true]]}
      }
    }
  }
}
"""


def test_a_baseline_is_known_whatever_the_order_of_its_keys(project):
    path = project.write("base.json", json.loads(TEXT, object_pairs_hook=lambda p: dict(p[::-1])))
    assert baseline_file.is_baseline(path)
    assert baseline_file.read(path).cases == BASELINE.cases


@pytest.mark.parametrize(
    ("row", "again", "finished", "is_stable"),
    [
        (case("P"), True, False, False),
        (case("P", "PPP"), True, False, False),
        (case("P", "PPPP"), False, True, True),
        (case("PPP", "PP"), False, True, True),
        (case("P", "F"), False, True, False),
        (case("PPPPPF"), False, True, False),
        (case("F"), False, True, False),
        (case("E"), False, False, False),
        (case("P", "PPPE"), False, False, False),
        (case([TONED], check_names=("tone",)), True, False, False),
        (case([TONED], "E", check_names=("tone",)), False, False, False),
    ],
)
def test_a_case_is_asked_until_it_fails_or_passes_five_times(row, again, finished, is_stable):
    assert wants_another(row, False) is again
    assert unfinished(Rows([row])) == (not finished)
    assert saved([row]).cases["s", "t"]["c0"].stable is is_stable


def test_a_recorded_answer_is_stable_at_once():
    assert not wants_another(case("P"), True)
    assert unfinished(Rows("P", recorded=True)) == 0
    assert saved("P", recorded=True).cases["s", "t"]["c0"].stable


@pytest.mark.parametrize("settled", [True, False])
def test_a_partial_run_is_never_a_baseline(settled):
    rows = Rows(["FF", "F-"])
    assert not wants_another(case("P-"), False)
    assert unfinished(rows) == 1
    with pytest.raises(UsageError, match=r"(?s)lacks some of its results.*--resume r1"):
        from_run(rows, settled=settled)


def test_saving_keeps_other_suites_and_targets_and_filtered_cases():
    old = saved([*"FF", case("F", suite="other"), case("F", target="u")])
    whole = merged(old, saved(stable())).cases
    assert set(whole) == {("s", "t"), ("other", "t"), ("s", "u")}
    assert list(whole["s", "t"]) == ["c0"]
    some = merged(old, saved(stable(), filtered=1)).cases["s", "t"]
    assert [each.stable for each in some.values()] == [True, False]
    assert merged(None, old) == old


def test_the_file_is_sorted_json_with_one_case_a_line(tmp_path):
    path = tmp_path / "new" / "base.json"
    baseline_file.write(path, BASELINE)
    assert path.read_bytes() == TEXT.encode()


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        json.dumps(json.loads(TEXT), indent=4, sort_keys=True),
    ],
    ids=["as written", "saved on Windows", "reformatted"],
)
def test_the_file_reads_back(project, content):
    path = project.write("base.json", content.encode())
    assert baseline_file.is_baseline(path)
    assert baseline_file.read(path).cases == BASELINE.cases


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[:150], "damaged"),
        (TEXT.replace('"u": {', '"u" {'), r"json:8: .*damaged"),
        (TEXT.replace('    "s"', '<<<<<<< HEAD\n    "s"'), r"json:12: .*merge conflict"),
        (TEXT.replace('": 1,', '": 2, "new": 1,'), r"(?s)format 2.*upgrade"),
        (TEXT.replace('"stable":true', '"stabel":true'), "damaged.*stabel"),
        (TEXT.replace('"passed":0', '"passed":-1'), "damaged"),
        (TEXT.replace('"passed":0', '"passed":2'), "'c0' of 'intents' has impossible counts"),
        (TEXT.replace("1,1,true", "0,1,true"), "impossible counts"),
        (TEXT.encode().replace(b"window", b"\xff"), "damaged"),
        (TEXT.encode("utf-16"), "UTF-8"),
        ("", "not a baseline"),
        ('{"name": "package"}', "not a baseline"),
        ("[" * 100_000, "not a baseline"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_a_bad_file_gets_a_clear_error(project, content, message):
    with pytest.raises(UsageError, match=message):
        baseline_file.read(project.write("base.json", content))


@pytest.mark.parametrize("newline", ["\n", "\r\n", ""])
def test_a_baseline_too_large_for_memory_is_like_any_other(tmp_path, monkeypatch, newline):
    def outcome(path):
        old = saved([case("P", "PPPP", id=f'雪{n}}},\n"') for n in range(40)])
        new = saved([case("F", id='雪7},\n"'), case("F", id="a")], filtered=1)
        baseline_file.write(path, merged(old, new))
        text = path.read_bytes()
        path.write_bytes(text.replace(b"\n", newline.encode()))
        now = Rows([case("F", "F" * 20, id=f'雪{n}}},\n"') for n in range(45, 2, -1)])
        return text, evaluate(now, (), baseline_file.read(path))

    text, report = outcome(tmp_path / "base.json")
    (changes,) = report.changes
    assert (changes.confirmed.count, changes.added.count) == (36, 6)
    assert changes.removed.ids == ("a", *(f'雪{n}}},\n"' for n in range(3)))
    monkeypatch.setattr(baseline_file, "MOST_IN_MEMORY", 1)
    monkeypatch.setattr(baseline_file, "_BYTES_AT_ONCE", 150)
    assert outcome(tmp_path / "base.json") == (text, report)


def test_a_missing_file_says_how_to_make_one(tmp_path):
    assert not baseline_file.is_baseline(tmp_path / "none.json")
    with pytest.raises(UsageError, match=r"(?s)does not exist.*baseline save"):
        baseline_file.read(tmp_path / "none.json")
    with pytest.raises(UsageError, match="cannot read"):
        baseline_file.read(tmp_path)
