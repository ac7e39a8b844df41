import json

import pytest
from click.testing import CliRunner

from evalrun.cli import cli
from tests.support.evalfiles import counts, model, outcomes, questions
from tests.support.server import Reply


@pytest.mark.parametrize(
    ("results", "limit", "code"),
    [
        ((95, 3, 2), 0.9, 0),
        ((80, 18, 2), 0.9, 1),
        ((89, 9, 2), 0.9, 3),
        ((55, 45, 0), 0.55, 0),
        ((0, 3, 0), None, 1),
        ((0, 3, 0), 0, 0),
    ],
)
def test_a_verdict_stands_only_if_no_error_could_flip_it(project, results, limit, code):
    thresholds = [] if limit is None else [{"min_pass_rate": limit}]
    project.evalfile(outcomes(*results, thresholds=thresholds))
    ran = project.run("check", "--format", "json")
    assert (ran.code, counts(ran.json)) == (code, results)


@pytest.mark.parametrize(
    "flags", [[], ["-q"], *(["--format", f] for f in ("json", "csv", "markdown"))]
)
def test_a_failed_gate_exits_1_in_every_form_and_reports_are_still_written(project, flags):
    project.evalfile(outcomes(1, 1, 0))
    files = ["--junit", "out/j.xml", "--markdown", "out/m.md"]
    assert project.run("check", *flags, *files).code == 1
    assert "<failure" in (project.folder / "out/j.xml").read_text()
    assert "c1" in (project.folder / "out/m.md").read_text()


@pytest.mark.parametrize(("results", "code"), [((0, 2, 0), 0), ((1, 0, 1), 3)])
def test_run_exits_0_when_every_result_has_a_grade(project, results, code):
    project.evalfile(outcomes(*results))
    assert project.run("run").code == code


def test_an_outage_gives_errors_that_no_check_sees(project, serve):
    evalfile = questions(3, model(serve(lambda call: Reply("upstream down", 503))), check="down")
    project.evalfile(evalfile)
    ran = project.run("check", "--format", "json")
    assert (ran.code, ran.json["verdict"], counts(ran.json)) == (3, "undecided", (0, 0, 3))


@pytest.mark.parametrize(
    "arguments",
    [["nope"], ["--tag", "nope"], ["--case", "nope"], ["--target", "nope"], ["--baseline", "nope"]],
)
def test_a_selector_that_selects_nothing_is_exit_2_before_any_call(project, serve, arguments):
    server = serve()
    project.evalfile(questions(2, model(server)))
    ran = project.run("check", *arguments)
    assert (ran.code, server.calls, project.json("list")) == (2, [], [])
    assert "nope" in ran.err


def test_an_unset_key_is_exit_2_but_a_dry_run_needs_none(project, serve):
    server = serve()
    price = {"input": 1, "output": 2}
    project.evalfile(questions(3, model(server, api_key_env="SHOP_KEY", price=price)))
    ran = project.run("check")
    assert (ran.code, "SHOP_KEY" in ran.err) == (2, True)
    forecast = project.json("check", "--dry-run", "--repeats", 2)
    assert (forecast["results"], forecast["calls"], server.calls) == (6, 6, [])
    assert 0 < forecast["cost"] < 0.01


@pytest.mark.parametrize(
    "flags", ["--junit evalfile.yaml/j.xml", "--html evalfile.yaml", "--junit a --markdown ./a"]
)
def test_a_report_that_cannot_be_written_is_exit_2_before_any_call(project, serve, flags):
    server = serve()
    project.evalfile(questions(2, model(server)))
    assert (project.run("check", *flags.split()).code, server.calls) == (2, [])


def test_a_bug_is_exit_4_and_finished_results_stay_stored(project, monkeypatch):
    from evalrun.engine.examiner import Examiner

    examine = Examiner.examine

    def broken(self, ask, target):
        assert ask.case.id != "c2", "a bug"
        return examine(self, ask, target)

    monkeypatch.setattr(Examiner, "examine", broken)
    monkeypatch.setattr("tempfile.tempdir", str(project.folder))
    project.evalfile(outcomes(3, 0, 0))
    ran = CliRunner().invoke(cli, ["check", "-f", str(project.folder)])
    assert ran.exit_code == 4
    assert "a bug in evalrun" in ran.stderr
    assert [(run["status"], run["passed"]) for run in project.json("list")] == [("failed", 2)]


def test_what_user_code_prints_stays_out_of_the_json(project):
    project.write("bot.py", "print('loading')\ndef answer(q):\n    print('asked')\n    return q")
    project.evalfile(questions(2, {"provider": "python", "function": "bot.py:answer"}))
    ran = project.run("check", "--format", "json")
    assert counts(ran.json) == (2, 0, 0)
    assert "asked" in ran.err


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_odd_text_changes_nothing_on_a_narrow_console(project, serve, encoding):
    text = "雪 😀 \x1b[2J \0 \ud800"
    server = serve(lambda call: Reply(json.dumps({"choices": [{"message": {"content": text}}]})))
    project.evalfile(questions(1, model(server)))
    narrow = {"PYTHONIOENCODING": encoding, "LC_ALL": "C", "PYTHONUTF8": "0"}
    ran = project.run("check", env=narrow)
    assert (ran.code, "\x1b" in ran.out, "雪" in ran.out) == (1, False, True)
    assert project.json("results", env=narrow)[0]["output"] == text.replace("\ud800", "\ufffd")


def test_a_key_that_the_server_echoes_reaches_no_file_or_output(project, serve):
    key = "made-up-key-0123456789"
    server = serve(
        lambda call: f"q {key}" if call.prompt == "q0" else Reply({"error": f"bad {key}"}, 400)
    )
    project.evalfile(questions(2, model(server, headers={"x-token": "${SHOP_THING}"})))
    env = {"SHOP_THING": key}
    runs = [
        project.run("check", "--cache", "--junit", "j.xml", "--markdown", "m.md", env=env),
        project.run("check", "--resume", "latest", env=env),
        project.run("results", "--detail"),
        project.run("export", "-o", "run.jsonl"),
    ]
    assert server.calls[-1].headers["x-token"] == key
    assert "[secret]" in runs[2].out
    written = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    assert not any(key.encode() in data for data in written)
    assert not any(key in ran.out + ran.err for ran in runs)


def test_validate_counts_the_checks_that_are_still_to_be_written(project):
    evalfile = questions(3, "echo")
    evalfile["suites"]["s"]["cases"][0]["expect"] = [{"any": [{"todo": "port this"}]}]
    project.evalfile(evalfile)
    assert "`todo` check is left in 1 case" in project.run("validate").out


def test_init_writes_a_project_that_passes_and_overwrites_nothing(project):
    assert [project.run(command).code for command in ("init", "check", "init")] == [0, 0, 2]


def test_gsm8k_gives_its_published_values(project, gsm8k):
    report = project.json("check", "-f", gsm8k, "--db", "runs.db")
    assert report["verdict"] == "pass"
    assert [score["passed"] for score in report["scores"]] == [286, 515, 458, 742]
    assert report["scores"][3]["interval"] == pytest.approx([0.5356, 0.5891], abs=5e-5)

    with (gsm8k / "solutions.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    labels = [row[score["target"]]["is_correct"] for row in rows for score in report["scores"]]
    results = project.json("results", "latest", "--db", "runs.db")
    assert [result["status"] == "pass" for result in results] == labels

    def pair(a, b):
        return project.json("diff", f"latest@{a}", f"latest@{b}", "--db", "runs.db")["pairs"][0]

    worse = pair("6b_verification", "175b_finetuning")
    assert (worse["regressed"], worse["fixed"]) == (209, 152)
    assert worse["delta"] == pytest.approx(-0.0432, abs=5e-5)
    assert worse["standard_error"] == pytest.approx(0.01436, abs=5e-6)
    assert worse["p_value"] == pytest.approx(0.00315, abs=5e-6)
    better = pair("175b_finetuning", "175b_verification")
    assert (better["regressed"], better["fixed"]) == (76, 360)


def test_a_declared_combo_skips_the_gates_of_other_targets(project):
    evalfile = questions(1, "echo", thresholds=[{"target": "t", "min_pass_rate": 1}])
    evalfile["targets"]["both"] = {"combo": "priority", "of": ["t", "echo"]}
    project.evalfile(evalfile)
    gates = project.json("check", "--combo", "both")["gates"]
    assert {gate["target"]: gate["status"] for gate in gates} == {"both": "pass", "t": "skipped"}


def test_the_evalfile_and_store_may_be_named_before_the_command(project):
    project.write("app/evalfile.yaml", questions(1, "echo"))
    assert project.run("-f", "app", "--db=mine.db", "check").code == 0
    assert len(project.json("--db", "mine.db", "list")) == 1


def test_quiet_still_says_why_a_run_stopped(project, serve):
    target = model(serve(lambda call: "q"), price={"input": 1, "output": 1})
    project.evalfile(questions(3, target))
    ran = project.run("run", "--quiet", "--budget", "0")
    assert (ran.code, "Stopped: the budget of $0" in ran.out) == (3, True)


def test_a_cause_that_several_checks_share_is_said_once(project):
    project.write("app.py", "def answer(question):\n    return 'ok'\n")
    expect = [{"tool_called": "a"}, {"not": {"tool_called": "b"}}]
    target = {"provider": "python", "function": "app.py:answer"}
    cases = [{"input": "q", "expect": expect}]
    project.evalfile({"targets": {"app": target}, "suites": {"s": {"cases": cases}}})
    out = project.run("check").out
    assert "error: tool_called, not: tool_called: the target did not report" in out
    assert out.count("did not report") == 1
