import shutil

import pytest
import yaml

import evalrun
from tests.support.project import REPOSITORY, Project

ACCEPT = ("--accept", "{regex: '[0-9]'}")


def points(project, *options):
    [found] = project.json("frontier", *options)["frontiers"]
    return found, {point["name"]: point for point in found["points"]}


def recorded(project, rows, **suite):
    """A run of targets a, b and c, each row of which holds their answers; 1 is right."""
    project.write("cases.json", [{"id": f"n{n}", **row} for n, row in enumerate(rows)])
    targets = {name: {"provider": "recorded", "output": f"{{{{ {name} }}}}"} for name in rows[0]}
    suite = {"cases": "cases.json", "expect": [{"number": 1}], **suite}
    project.evalfile({"targets": targets, "suites": {"s": suite}})
    assert project.run("run").code == 0


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("combos")
    ignored = shutil.ignore_patterns(".evalrun")
    shutil.copytree(REPOSITORY / "examples" / "combos", folder, dirs_exist_ok=True, ignore=ignored)
    project = Project(folder)
    ran = project.run("check", "--label", "first")
    assert ran.code == 0 and "360 calls" in ran.out
    return project


def test_the_example_forecasts_the_calls_of_three_models(example):
    forecast = example.json("check", "--dry-run")
    assert (forecast["results"], forecast["calls"]) == (960, 360)


def test_every_simulated_combo_equals_its_yaml_run_as_a_target(example):
    _, simulated = points(example, "first", *ACCEPT)
    combos = {name: point for name, point in simulated.items() if point["target"]}
    assert {point["kind"] for point in combos.values()} == {"vote", "agree", "cascade"}
    evalfile = yaml.safe_load((example.folder / "evalfile.yaml").read_text())
    names = {f"combo{n}": point for n, point in enumerate(combos.values())}
    evalfile["targets"] |= {name: point["target"] for name, point in names.items()}
    example.write("more.yaml", evalfile)
    scores = example.json("run", "-f", "more.yaml", "--concurrency", 32)["scores"]
    real = {score["target"]: score for score in scores}
    for name, point in names.items():
        assert point["overall"]["passed"] == real[name]["passed"]
        assert point["overall"]["cost"] * 120 == pytest.approx(real[name]["cost"])


def test_the_cheapest_that_is_good_enough_is_chosen_and_printed_as_yaml(example):
    options = ("first", *ACCEPT, "--min-pass-rate", "85%")
    found, by_name = points(example, *options)
    enough = [p for p in by_name.values() if p["choosing"]["pass_rate"] >= 0.85]
    chosen = by_name[found["chosen"]]
    assert chosen["choosing"]["cost"] == min(point["choosing"]["cost"] for point in enough)
    assert by_name["large"]["dominated"] and not by_name["small"]["dominated"]
    assert [by_name[name]["overall"]["calls"] for name in ("majority", "second-opinion")] == [
        3,
        None,
    ]
    printed = example.run("frontier", *options).out
    assert chosen["held_out"]["interval"][0] < 0.85
    assert "These cases cannot rule out a pass rate as low as" in printed
    assert yaml.safe_load(printed[printed.index("targets:") :]) == {
        "targets": {"chosen": chosen["target"]}
    }


def test_python_gets_the_choice_that_the_command_makes(example):
    [found] = evalrun.frontier("first", within=0.05, of="large", evalfile=example.folder)
    printed, _ = points(example, "first", "--within", "5%", "--of", "large")
    assert (found.choice.name, found.choice.saving) == (
        printed["chosen"],
        printed["choice"]["saving"],
    )
    assert found.choice.saving > 0.4


def test_a_saving_needs_prices(project):
    recorded(project, [{"a": "1", "b": "1"}] * 2)
    ran = project.run("frontier", "--within", "2%")
    assert ran.code == 2 and "give it a price" in ran.err


def test_the_shortlist_never_sees_the_held_out_half(project):
    recorded(project, [{"a": "1", "b": "0"}, {"a": "0", "b": "1"}])
    found, by_name = points(project)
    chosen = by_name[found["chosen"]]
    assert (chosen["choosing"]["pass_rate"], chosen["held_out"]["pass_rate"]) == (1, 0)
    assert found["ceiling"]["overall"]["pass_rate"] == 1


def test_votes_compare_what_extract_takes_in_every_repeat(project):
    recorded(project, [{"a": "It is 2", "b": "So 1", "c": "1.0"}] * 4, repeats=2)
    found, by_name = points(project, "--extract", "last_number", "--pick", "vote(a, b, c)")
    assert by_name["vote(a, b, c)"]["overall"]["passed"] == 8
    assert "extract: last_number" in found["yaml"]


def test_cases_with_an_error_are_left_out_and_counted(project):
    project.write("bot.py", "def answer(text): return str(1 // int(text))")
    targets = {"bot": {"provider": "python", "function": "bot.py:answer"}, "echo": "echo"}
    suite = {"cases": [{"input": n} for n in "012"], "expect": [{"number": 1}]}
    project.evalfile({"targets": targets, "suites": {"s": suite}})
    assert project.run("run").code == 3
    found, by_name = points(project)
    assert (found["cases"], found["left_out"]) == (2, 1)
    assert by_name["bot"]["overall"]["cost"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--target", "small"), "at least two targets"),
        (("--target", "smal"), "did you mean 'small'"),
        (("--accept", "{contians: x}"), "--accept: unknown check 'contians'"),
        (("--accept", "{judge: It is right.}"), "would call a model"),
        (("--accept", "{contains: '{{ a }}'}"), "templates"),
        (("--accept", "{regex: ["), "not valid YAML"),
        (("--extract", "first_word"), "--extract"),
        (("--min-pass-rate", "90"), "such as 90%"),
        (("--within", "1"), "such as 2%"),
        (("--within", "2%", "--pick", "small"), "cannot go with"),
        (("--of", "larg"), "did you mean 'large'"),
        (("--pick", "nothing"), "no target or combo 'nothing'"),
    ],
)
def test_a_wrong_option_is_explained(example, options, message):
    ran = example.run("frontier", "first", *options)
    assert ran.code == 2 and message in ran.err


def test_on_gsm8k_a_simulated_vote_equals_the_vote_run_as_a_target(project, gsm8k):
    evalfile = yaml.safe_load((gsm8k / "evalfile.yaml").read_text())
    evalfile["suites"]["gsm8k"]["cases"] = str(gsm8k / "solutions.jsonl")
    project.evalfile(evalfile)
    project.run("run")
    found, by_name = points(project)
    assert found["chosen"] == "175b_verification"  # One combo passes a few more, for 2.8 calls.
    assert by_name["175b_verification"]["overall"]["passed"] == 742
    votes = [point for point in by_name.values() if point["kind"] == "vote"]
    evalfile["targets"] |= {f"vote{n}": vote["target"] for n, vote in enumerate(votes)}
    project.evalfile(evalfile)
    real = [score["passed"] for score in project.json("run")["scores"][4:]]
    assert real == [vote["overall"]["passed"] for vote in votes]
    assert len(set(real)) > 3


@pytest.mark.parametrize(
    ("written", "answers"),
    [
        ({"choice": "B"}, ["The answer is (A).", "Answer: B", "So, (b)."]),
        ({"choice": "no", "options": ["yes", "no"]}, ["Yes.", "I'd say no", "No, sadly."]),
        ({"all": [{"number": 1200}]}, ["It is 7.", "That makes $1,200.", r"\boxed{1200} in 3"]),
        ({"math": "x+1"}, ["x", r"\boxed{1 + x}", "The answer is $x+1$."]),
        ({"class": "fraud"}, ["ok", "**Fraud**", "Label: fraud."]),
        ({"choice": "B"}, ["No idea", "No idea", "B"]),
    ],
)
def test_real_and_simulated_votes_compare_what_the_check_reads(project, written, answers):
    members = {
        n: {"provider": "recorded", "output": a} for n, a in zip("abc", answers, strict=True)
    }
    targets = members | {"v": {"combo": "vote", "of": [*members]}}
    suite = {"cases": [{"input": f"q{n}"} for n in range(20)], "expect": [written]}
    project.evalfile({"targets": targets, "suites": {"s": suite}})
    project.run("run")
    found = points(project, "--all")[1]
    assert [found[name]["overall"]["passed"] for name in ("a", "v")] == [0, 20]
    assert {p["overall"]["passed"] for p in found.values() if p["kind"] == "vote"} == {20}
