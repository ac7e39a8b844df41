"""Sheets to label, the labels file, and `calibrate` on a run and on pairs."""

import json
import re
import shutil
import subprocess

import openpyxl
import pytest

import evalrun
from evalrun import UsageError
from tests.support.labelling import answered, kept, mixed, read_sheet, save_sheet, truth
from tests.support.project import SHARED

AWKWARD = [
    '=HYPERLINK("http://example.com","this is where the answer is")',
    "+1+cmd|' /C calc'!A0",
    "@SUM(1+1)",
    '- a list of things that are long enough\r\n- to be sealed; with "quotes"\tand a tab',
    "1e5",
    "March 5",
    "",
    "bell\x07 and \uffff, crème brûlée for everyone, _x0041_ 日本語",
    "long words " * 7000 + "the end",
    "😀" * 20_000,
]


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def sheet(project, sample=30, ref="latest", **options):
    (path := project.folder / "sheet.csv").unlink(missing_ok=True)
    evalrun.write_label_sheet(ref, path, check="good", sample=sample, **options)
    return read_sheet(path)


def give(project, rows, label=truth, by="ann"):
    path = save_sheet(project.folder / "filled.csv", [r | {"label": label(r)} for r in rows])
    return evalrun.import_labels(path, by=by)


def measured(ref="latest"):
    return evalrun.calibrate(run=ref, check="good")


def test_the_commands_take_a_lenient_check_to_the_true_rate(project):
    answered(project, mixed(300))
    wrote = project.run("label", "latest", "--check", "good", "--sample", 80, "-o", "s.csv")
    assert "Wrote 80 of 300 answers" in wrote.out
    rows = read_sheet(project.folder / "s.csv")
    assert [*rows[0]][:5] == ["case", "input", "output", "context", "label"]
    assert {row[name] for row in rows for name in ("label", "note", "expected")} == {""}
    assert max(int(row["case"][1:]) for row in rows[:20]) > 200
    save_sheet(project.folder / "s.csv", [row | {"label": truth(row)} for row in rows])
    assert "80 new" in project.run("label", "--import", "s.csv").out
    found = project.json("calibrate", "--run", "latest", "--check", "good")
    low, high = found["corrected"]["interval"]
    assert low < 0.6 < high < found["targets"][0]["judged"]["rate"] == 0.8
    assert found["false_passes"]["count"] == sum("wrong" in row["output"] for row in rows)
    assert found["false_fails"]["count"] == 0


def test_labels_follow_the_answer_through_reruns_and_pruning(project):
    answered(project, answers := mixed(100))
    rows = sheet(project)
    assert project.run("prune", "--keep", 0).code == 0
    assert give(project, rows).new == 30
    assert (give(project, rows).unchanged, len(kept(project))) == (30, 30)
    answered(project, answers)
    before = measured().corrected
    assert before.labels == 30

    changed = [row["case"] for row in rows[3:24:7]]
    answered(project, [a + "!" * (f"c{n}" in changed) for n, a in enumerate(answers)])
    found = measured()
    assert (found.total, found.corrected.unlabelled) == (27, 3)
    assert [row["case"] for row in sheet(project, 3)] == changed
    give(project, sheet(project, 3))
    assert measured().corrected == before

    answered(project, mixed(100, "?"))
    with pytest.raises(UsageError, match="33 that have one are other answers"):
        measured()


def test_labels_left_from_an_older_run_are_no_sample_of_this_one(project):
    answered(project, answers := mixed(100))
    give(project, sheet(project, 60))
    answered(project, [a if "right" in a else a + "!" for a in answers])
    found = measured()
    assert found.total > 25 and found.corrected is None


def test_answers_picked_by_hand_feed_no_corrected_rate(project):
    answered(project, mixed(40))
    project.write("mine.csv", "case,label\n" + "".join(f"c{n},fail\n" for n in range(40)))
    assert evalrun.import_labels("mine.csv", run="latest", check="good").random == 0
    found = measured()
    assert (found.total, found.corrected) == (40, None)
    project.write("mine.csv", "case,output,label\nc1,another answer,fail\n")
    with pytest.raises(UsageError, match="no such answer"):
        evalrun.import_labels("mine.csv", check="good")


def test_each_target_has_a_rate_of_its_own(project):
    outputs = {"bot": "{{ said }}", "best": "right {{ said }}"}
    targets = {name: {"provider": "recorded", "output": text} for name, text in outputs.items()}
    answered(project, mixed(20), targets=targets)
    give(project, sheet(project, 40))
    found = measured()
    assert [one.corrected.pass_rate for one in found.targets] == pytest.approx([0.6, 1])
    assert found.corrected.pass_rate == pytest.approx(0.8)
    assert measured("latest@bot").corrected == found.targets[0].corrected


def test_people_who_differ_are_both_kept_and_a_person_may_change_their_mind(project):
    answered(project, mixed(40))
    rows = sheet(project)
    give(project, rows)
    first = sheet(project, 1, again=True)
    assert first == rows[:1]
    other = {"pass": "fail", "fail": "pass"}[truth(rows[0])]
    assert len(give(project, first, lambda _: other, by="bo").disputes) == 1
    shown = project.run("calibrate", "--run", "latest", "--check", "good").out
    assert f"PEOPLE DISAGREE {rows[0]['case']}" in shown and f"bo says {other}" in shown
    assert (measured().total, measured().corrected.unlabelled) == (29, 1)
    assert give(project, first, lambda _: other).changed == 1
    assert (measured().total, measured().disputed, len(evalrun.list_labels())) == (30, 0, 31)


@pytest.mark.parametrize("union", [True, False], ids=["union", "conflict-marks-left-in"])
def test_two_branches_that_add_labels_merge(project, union):
    answered(project, mixed(40))
    rows = sheet(project)
    project.write(".gitignore", "*.csv\n.evalrun\n" + ".gitattributes\n" * (not union))
    project.commit()
    for branch, own in (("one", rows[:20]), ("two", rows[10:])):
        project.git("checkout", "-q", "-b", branch, "main")
        give(project, own, by=branch)
        project.commit()
    if union:
        project.git("merge", "-q", "--no-edit", "one")
    else:
        (project.folder / ".gitattributes").unlink()
        with pytest.raises(subprocess.CalledProcessError):
            project.git("merge", "-q", "--no-edit", "one")
    assert (len(evalrun.list_labels("good")), measured().corrected.labels) == (40, 30)


def test_a_damaged_line_is_named_and_a_missing_line_end_is_not_damage(project):
    answered(project, mixed(10))
    rows = sheet(project)
    give(project, rows[:2])
    path = project.folder / "evalrun.labels.jsonl"
    path.write_bytes(path.read_bytes().rstrip())
    give(project, rows[2:4])
    assert len(evalrun.list_labels()) == 4
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UsageError, match=r"labels.jsonl:4: .*not a label"):
        measured()


@pytest.mark.parametrize(
    ("encoding", "separator"), [("utf-8", ","), ("cp1252", ";"), ("utf-16", "\t"), ("cp932", ",")]
)
def test_a_sheet_is_read_as_spreadsheets_save_it(project, encoding, separator):
    answered(project, AWKWARD)
    marks = [" Pass", "FALSE", "yes", "0", "TRUE", "fail. ", "1", "No", "", "y"]
    rows = [row | {"label": mark} for row, mark in zip(sheet(project), marks, strict=True)]
    saved = [{name.title(): row[name] for name in sorted(row)} for row in rows[::-1]]
    found = evalrun.import_labels(
        save_sheet(project.folder / "s.csv", saved, encoding, delimiter=separator)
    )
    assert (found.new, found.blank, measured().total) == (9, 1, 9)
    by_case = {label.case: label.label[0] for label in evalrun.list_labels()}
    assert "".join(by_case.get(row["case"], " ") for row in rows) == "pfpfpfpf p"


def test_no_cell_is_a_formula_or_too_long_and_nothing_is_cut(project):
    answered(project, AWKWARD)
    rows = sheet(project)
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row.values())
    evalrun.write_label_sheet("latest", "s.xlsx", check="good")
    cells = [cell for row in openpyxl.load_workbook("s.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert AWKWARD[0] in [cell.value for cell in cells]
    assert max(len(cell.value.encode("utf-16-le")) // 2 for cell in cells) <= 32_767
    (long,) = (row for row in rows if row["case"] == "c8")
    whole = long["output"] + long["output 2"] + long["output 3"]
    assert re.sub(r"\n\[continued .*?\]", "", whole) == AWKWARD[8]


@pytest.mark.parametrize(("written", "saved"), [("xlsx", "xlsx"), ("csv", "xlsx"), ("xlsx", "csv")])
def test_a_sheet_comes_back_from_libreoffice(project, written, saved):
    if not shutil.which("soffice"):
        pytest.skip("there is no LibreOffice on PATH")
    answered(project, AWKWARD)
    if written == "csv":
        save_sheet(project.folder / "s.csv", [row | {"label": "TRUE"} for row in sheet(project)])
    else:
        evalrun.write_label_sheet("latest", "s.xlsx", check="good")
        book = openpyxl.load_workbook("s.xlsx")
        for cell in book.active["E"][1:]:
            cell.value = "pass"
        book.save("s.xlsx")
    profile = f"-env:UserInstallation={(project.folder.parent / 'office').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", saved, "--outdir", "out"]
    subprocess.run([*command, f"s.{written}"], check=True, capture_output=True)
    assert evalrun.import_labels(f"out/s.{saved}").new == measured().total == len(AWKWARD)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "maybe"}, "s.csv:3: .*'maybe' is not a label"),
        ({"key": "k12"}, "'key' was changed"),
        ({"key": ""}, "has no 'key'"),
        ({"output": "I have put this answer right"}, "'output' is not the answer"),
    ],
)
def test_one_bad_row_keeps_all_of_them_out(project, change, message):
    answered(project, mixed(10))
    rows = [row | {"label": "pass"} for row in sheet(project)]
    rows[1] |= change
    with pytest.raises(UsageError, match=message):
        evalrun.import_labels(save_sheet(project.folder / "s.csv", rows))
    assert evalrun.list_labels() == []


def test_a_new_sheet_never_replaces_work(project):
    answered(project, mixed(40))
    save_sheet(project.folder / "s.csv", [row | {"label": "pass"} for row in sheet(project)])
    project.write("other.csv", "a,b\n1,2\n")
    for name, message in (("s.csv", "not imported"), ("other.csv", "exists")):
        with pytest.raises(UsageError, match=message):
            evalrun.write_label_sheet("latest", name, check="good")
    evalrun.import_labels("s.csv")
    assert evalrun.write_label_sheet("latest", "s.csv", check="good").rows == 10


def judged_by(project, server):
    judge = {"provider": "openai", "model": "m", "base_url": server.url, "retries": 0}
    suites = {"s": {"cases": [{"input": "hi", "expect": [{"exact": "hi"}]}]}}
    project.evalfile({"targets": {"t": "echo"}, "judge": judge, "suites": suites})
    return judge


def test_a_sheet_shows_the_rubric_and_context_but_not_what_the_judge_said(project, serve):
    judge = judged_by(project, serve(lambda _: '{"reason": "telltale", "pass": false}'))
    target = {"provider": "recorded", "output": "Hi", "context": "The handbook"}
    suite = {"cases": [{"input": "Hello"}], "expect": [{"name": "good", "judge": "Is kind."}]}
    project.evalfile({"targets": {"t": target}, "judge": judge, "suites": {"s": suite}})
    evalrun.run()
    (row,) = sheet(project)
    assert (row["input"], row["output"], row["context"]) == ("Hello", "Hi", "The handbook")
    assert "Is kind." in row["expected"] and not re.search("telltale|fail", str(row))
    give(project, [row], lambda _: "pass")
    assert measured().disagreements[0].reason == "telltale"


def test_a_judge_never_lacks_the_question_or_context_in_silence(project, serve):
    judged_by(project, server := serve(lambda _: '{"reason": "", "pass": true}'))
    project.write("l.csv", "Question,passages,output,label\nWhy?,Because.,So.,pass\n")
    for options, column in (({}, "Question"), ({"input": "Question"}, "passages")):
        with pytest.raises(UsageError, match=f"would not see the column '{column}'"):
            evalrun.calibrate("l.csv", rubric="Kind", **options)
    assert server.calls == []
    assert evalrun.calibrate("l.csv", rubric="K", input="Question", context="passages").unseen == ()
    assert "Why?" in server.calls[0].prompt and "Because." in server.calls[0].prompt
    project.write("l.csv", "frage,Context,output,label\nWhy?,Because.,So.,pass\nHow?,,So.,no\n")
    said = project.run("calibrate", "l.csv", "--rubric", "Kind").err
    for words in ("no question for any row", "no context for 1 row", "does not see: frage"):
        assert words in said


@pytest.mark.parametrize(("judge", "right"), [("GPT-4", [95, 96, 93]), ("ChatGPT", [80, 83, 67])])
def test_pairs_give_llmbars_published_figures(project, serve, judge, right):
    if not (path := SHARED / "data/llmbar/pairs.jsonl").exists():
        pytest.skip("LLMBar is not in ../shared/data")
    picked = {}
    for row in map(json.loads, path.read_text("utf-8").splitlines()):
        one, two, picks = row["output_1"].strip(), row["output_2"].strip(), row[judge]
        picked[one, two], picked[two, one] = picks[0] == 1, picks[1] == 2

    def replay(call):
        shown = re.findall(r"<((?:first|second)-\w+)>\n(.*?)\n</\1>", call.prompt, re.S)
        first = picked[shown[0][1], shown[1][1]]
        return json.dumps({"reason": "", "winner": "first" if first else "second"})

    judged_by(project, serve(replay))
    for options in ({"picks": judge}, {"rubric": "Follows the instruction."}):
        found = evalrun.calibrate(path, **options)
        assert [found.as_given.count, found.swapped.count, found.agreement.count] == right


def test_a_judge_that_likes_the_first_answer_is_never_right_in_both_orders(project, serve):
    judged_by(project, server := serve(lambda _: '{"reason": "", "winner": "first"}'))
    project.write("p.csv", "input,context,x,y,label\nq,Page 9,a,b,A\nq,Page 9,c,d,2\n")
    found = project.json("calibrate", "p.csv", "--pair", "x", "y", "--rubric", "Is right.")
    counts = [found[name]["count"] for name in ("as_given", "swapped", "agreement", "consistent")]
    assert counts == [1, 1, 0, 0]
    assert all("Page 9" in call.prompt for call in server.calls)
