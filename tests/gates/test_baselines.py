import json

import pytest
from msgspec.structs import replace

from evalrun.core.baselines import Baseline, BaselineCase
from evalrun.core.errors import UsageError
from evalrun.core.results import CheckOutcome, Outcome
from evalrun.gates.baselines import Depth, from_run, merged, worse
from evalrun.gates.verdict import evaluate
from evalrun.store import baseline_file
from tests.analysis.rows import Rows, case, many, saved, stable

TONED = Outcome("fail", checks=(CheckOutcome("tone", "pass", 1.0),))
IN_A_ROUND = Outcome("pass", full_round=True)
BASELINE = saved(
    [
        *stable(id="window", input_hash="1a", grading_hash="2b"),
        case([TONED] * 5, id='雪 "x"\n', check_names=("tone",)),
        case("F", suite="intents", target="u"),
    ]
)
FORMAT_2 = """\
{"evalrun_baseline": 2, "cases": [

{"suite":"intents","target":"u","id":"c0","input":"","grading":"","passed":0,"asked":1},

{"suite":"s","target":"t","id":"雪 \\"x\\"\\n","input":"","grading":"","passed":0,"asked":5,\
"checks":[["tone",5,5]]},

{"suite":"s","target":"t","id":"window","input":"1a","grading":"2b","passed":16,"asked":16},

{}]}
"""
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


@pytest.mark.parametrize("text", [TEXT, FORMAT_2], ids=["format 1", "format 2"])
@pytest.mark.parametrize(
    "saving",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True),
        lambda text: json.dumps(json.loads(text, object_pairs_hook=lambda p: dict(p[::-1]))),
    ],
    ids=["saved on Windows", "reformatted", "keys reordered"],
)
def test_the_file_reads_back_however_it_was_saved(project, text, saving):
    path = project.write("other.json", saving(text).encode())
    assert baseline_file.is_baseline(path)
    assert baseline_file.read(path).cases == baseline_file.read(project.write("a.json", text)).cases


def test_the_file_is_json_with_one_case_a_line(tmp_path):
    path = tmp_path / "new" / "base.json"
    baseline_file.write(path, BASELINE)
    assert path.read_text("utf-8") == FORMAT_2
    assert baseline_file.read(path).cases == BASELINE.cases


def test_format_1_keeps_its_meaning_also_when_its_lines_are_written_again(project):
    old = baseline_file.read(project.write("base.json", TEXT))
    counts = {key: [case.counts for case in cases.values()] for key, cases in old.cases.items()}
    assert counts == {
        ("intents", "t"): [(1, 2)],
        ("intents", "u"): [(0, 1)],
        ("s", "t"): [(5, 5), (0, 1)],
    }
    baseline_file.write(project.folder / "base.json", old)
    assert baseline_file.read(project.folder / "base.json").cases == old.cases


def test_lines_that_a_merge_doubled_are_noticed_only_if_they_differ(project):
    line = FORMAT_2.splitlines(keepends=True)[6]
    for second, doubled in ((line, set()), (line.replace(":16,", ":0,"), {("s", "t", "window")})):
        path = project.write("base.json", FORMAT_2.replace("{}]}", second + "{}]}"))
        assert baseline_file.read(path).doubled == doubled


@pytest.mark.parametrize(
    ("row", "recorded", "wanted", "unfinished"),
    [
        (case("P"), False, 3, 1),
        (case("FF", [IN_A_ROUND]), False, 1, 1),
        (case("P", [IN_A_ROUND] * 3), False, 0, 0),
        (case("P", "PPP"), False, 3, 1),
        (case("P", [IN_A_ROUND, IN_A_ROUND, replace(IN_A_ROUND, status="error")]), False, 1, 1),
        (case("PPPP"), False, 0, 0),
        (case("P"), True, 0, 0),
        (case("P", judged=True), True, 3, 1),
        (case("E"), True, 0, 1),
    ],
)
def test_each_random_case_is_asked_to_the_depth(row, recorded, wanted, unfinished):
    rows = Rows([row], recorded=recorded)
    depth = Depth(rows.run, 4)
    assert sum(want.asks.times for want in depth.wanted(rows)) == wanted
    assert depth.unfinished(rows) == unfinished


def test_a_larger_suite_is_asked_less_deeply():
    def depth(size):
        rows = Rows(many(size, "P"))
        return 1 + next(Depth(rows.run).wanted(rows)).asks.times

    assert [depth(size) for size in (200, 201, 1001)] == [16, 10, 6]


def test_a_partial_run_is_never_a_baseline():
    with pytest.raises(UsageError, match=r"(?s)lacks some of its results.*--resume r1"):
        from_run(Rows(["FF", "F-"]), settled=True)


@pytest.mark.parametrize(
    ("before", "now", "listed"),
    [
        ((16, 16), (9, 16), True),
        ((16, 16), (14, 16), False),
        ((1, 1), (0, 1), True),
        ((0, 9), (9, 9), False),
    ],
)
@pytest.mark.parametrize("suite", ["s", "renamed"])
def test_cases_that_are_clearly_worse_are_listed(before, now, listed, suite):
    old = Baseline(cases={("s", "t"): {"c": BaselineCase("1a", "", *before)}})
    new = Baseline(cases={(suite, "t"): {"c": BaselineCase("1a", "", *now)}})
    assert bool(list(worse(old, new, new))) is listed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[:150], "damaged"),
        (TEXT.replace('"u": {', '"u" {'), r"json:8: .*damaged"),
        (TEXT.replace('    "s"', '<<<<<<< HEAD\n    "s"'), r"json:12: .*merge conflict"),
        (TEXT.replace('": 1,', '": 3, "new": 1,'), r"(?s)format 3.*upgrade"),
        (FORMAT_2.replace('"id":"c0",', ""), "damaged"),
        (FORMAT_2.replace('"passed":16', '"passed":17'), "'window' of 's' has impossible counts"),
        (FORMAT_2[:-5], "damaged"),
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
        old = saved([case("P" * 16, id=f'雪{n}}},\n"') for n in range(40)])
        new = saved([case("F", id='雪7},\n"'), case("F", id="a")], filtered=1)
        baseline_file.write(path, merged(old, new, lambda *_: True))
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
