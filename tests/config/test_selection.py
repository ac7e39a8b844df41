from pathlib import Path

import pytest

import evalrun
from evalrun import config
from evalrun.core.errors import UsageError

EVALFILE = """
targets: {a: echo, b: {provider: python, function: "bot.py:answer"}}
suites:
  first:
    targets: [a]
    prompt: {file: prompt.txt}
    paths: ["docs/**/*.md"]
    expect: [{contains: x, name: has-x}]
    cases: rows/*.csv
  second:
    paths: [bot.py]
    cases: [{id: only, name: The one, input: x, tags: rare, expect: [exact: x]}]
"""


def write_rows(project, numbers):
    rows = "".join(f"c{n},{n},{'odd' if n % 2 else 'even'}\n" for n in numbers)
    project.write("rows/one.csv", "id,q,tags\n" + rows)


@pytest.fixture(autouse=True)
def files(project):
    project.evalfile(EVALFILE)
    project.write("bot.py", "def answer(text): return text")
    project.write("prompt.txt", "{{ q }}")
    write_rows(project, range(20))


def ran(plan):
    return {s.name: (len(s.cases), s.targets) for s in plan.suites if not s.skipped}


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, {"first": (20, ("a",)), "second": (1, ("a", "b"))}),
        ({"suites": ("second",)}, {"second": (1, ("a", "b"))}),
        ({"targets": ("b",)}, {"second": (1, ("b",))}),
        ({"tags": ("odd",)}, {"first": (10, ("a",))}),
        ({"exclude_tags": ("odd", "rare")}, {"first": (10, ("a",))}),
        ({"cases": ("c3", "The one")}, {"first": (1, ("a",)), "second": (1, ("a", "b"))}),
        ({"models": ("echo",), "tags": ("rare",)}, {"second": (1, ("echo",))}),
        (
            {"models": ("echo",), "targets": ("b",), "tags": ("rare",)},
            {"second": (1, ("b", "echo"))},
        ),
    ],
)
def test_filters_narrow_the_plan_and_keep_skipped_suites(load, selection, expected):
    plan = load(**selection)
    assert ran(plan) == expected
    assert [suite.name for suite in plan.suites] == ["first", "second"]
    assert set(plan.targets) == {name for _, names in expected.values() for name in names}


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ({"suites": ("frist",)}, "did you mean 'first'?"),
        ({"targets": ("c",)}, "unknown target 'c'"),
        ({"suites": ("first",), "targets": ("b",)}, "no selected suite runs on b"),
        ({"tags": ("odd", "evn")}, "did you mean 'even'?"),
        ({"cases": ("c1", "c99")}, "no case has the id or name 'c99'"),
        ({"cases": ("c1",), "tags": ("even",)}, "no case is left"),
        ({"exclude_tags": ("od",)}, "--exclude-tag: no case has the tag"),
        ({"exclude_tags": ("odd", "even", "rare")}, "no case is left"),
        ({"outputs": {}}, "there are no answers"),
    ],
)
def test_selecting_nothing_is_refused(refused, selection, said):
    assert said in refused(**selection)


@pytest.mark.parametrize("flag", ["--sample", "--repeats"])
def test_a_count_of_none_is_refused(project, flag):
    ran = project.run("check", "--model", "echo", flag, 0)
    assert (ran.code, f"{flag} must be a number" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("shard", value) for value in ("1/2", 2, (1,), (1, 2, 3), (1.0, 2.0))),
        *((name, 2.0) for name in ("sample", "repeats", "concurrency", "asks")),
        *((name, 5) for name in ("label", "resume", "judge", "changed", "dask", "outputs")),
        *(("sample", True), ("budget", "5"), ("tags", 5), ("cases", [1]), ("models", [None])),
    ],
)
def test_an_option_of_another_type_is_refused_by_name(project, name, value):
    start = evalrun.save_baseline if name == "asks" else evalrun.run
    evalfile = project.folder / "evalfile.yaml"
    with pytest.raises(UsageError, match=f"{name}=.* will not do: Expected"):
        start(evalfile, **{name: value})
    assert evalrun.list_runs(evalfile=evalfile) == []


def test_names_may_be_any_iterable_and_a_suite_file_a_path(project):
    class Dollars(float): ...

    suite = Path(project.write("own.yaml", "cases: [{id: x, input: x, expect: [exact: x]}]"))
    options = {
        "suites": suite,
        "targets": {"a": 1}.keys(),
        "cases": iter("x"),
        "budget": Dollars(1),
    }
    (score,) = evalrun.run(project.folder / "evalfile.yaml", **options).scores
    assert (score.suite, score.target, score.passed) == ("own", "a", 1)


def test_command_line_models(load):
    plan = load(models=("ollama:llama3:8b", "llama3:8b", "b"), combos=("cheap",))
    assert {name: (spec.provider, spec.model) for name, spec in plan.targets.items()} == {
        "b": ("python", ""),
        "ollama:llama3:8b": ("ollama", "llama3:8b"),
        "llama3:8b": ("openai", "llama3:8b"),
        "cheap": ("omniroute", "cheap"),
    }


def test_a_sample_depends_on_ids_alone_and_keeps_positions(project, load):
    suite = load(sample=5).suites[0]
    assert [case.id for case in suite.cases] == [f"c{case.position}" for case in suite.cases]
    assert (len(suite.cases), suite.total) == (5, 20)
    assert suite.fingerprint != load(sample=6).suites[0].fingerprint
    write_rows(project, reversed(range(20)))
    assert {case.id for case in load(sample=5).suites[0].cases} == {c.id for c in suite.cases}


def test_thresholds_become_numbers_and_are_held_against_the_unfiltered_file(load):
    rules = "{tag: odd, check: has-x, min_pass_rate: 55%, max_p95_latency: 1.5m, max_cost: $0.50}"
    plan = load(EVALFILE + f"thresholds: [{rules}, min_score: 0]", suites=("second",))
    assert [(each.rule, each.limit) for each in plan.thresholds] == [
        ("min_pass_rate", 0.55),
        ("max_p95_latency", 90),
        ("max_cost", 0.5),
        ("min_score", 0),
    ]


@pytest.mark.parametrize(
    ("selectors", "said"),
    [
        ("suite: secnd", "did you mean 'second'?"),
        ("target: c", "unknown target 'c'"),
        ("suite: first, target: b", "selects nothing"),
        ("suite: first, tag: rare", "no case has the tag 'rare'"),
        ("tag: [odd, evn]", "did you mean 'even'?"),
        ("check: hasx", "did you mean 'has-x'?"),
        ("check: has-x, tag: rare", "selects nothing"),
    ],
)
def test_a_threshold_that_selects_nothing_is_refused(refused, selectors, said):
    evalfile = EVALFILE + f"thresholds: [{{{selectors}, min_score: 1}}]"
    assert said in refused(evalfile, suites=("second",))


def test_a_threshold_needs_a_rule(refused):
    assert "has no rule" in refused(EVALFILE + "thresholds: [suite: first]")


def test_a_gate_cannot_vanish_with_the_target_that_model_replaced(load, refused):
    evalfile = EVALFILE + "thresholds: [{target: b, min_score: 1}]"
    assert "the command line replaced" in refused(evalfile, models=("echo",))
    assert list(load(models=("echo",), gating=False).targets) == ["echo"]
    assert list(load(targets=("a",)).targets) == ["a"]


def test_built_in_and_stored_suites_use_the_evalfiles_targets(load):
    stored = {"mine": {"cases": [{"input": "a", "expect": [{"exact": "a"}]}]}}
    plan = load(suites=("golden-set", "mine"), stored=stored)
    assert {name: targets for name, (_, targets) in ran(plan).items()} == {
        "golden-set": ("a", "b"),
        "mine": ("a", "b"),
    }


def test_the_evalfile_is_found_upward_or_where_it_is_said_to_be(project, monkeypatch):
    monkeypatch.chdir(project.folder / "rows")
    expected = project.folder / "evalfile.yaml"
    assert config.find_evalfile(None) == config.find_evalfile("..") == expected
    for given in (".", "none.yaml"):
        with pytest.raises(UsageError, match="there is no"):
            config.find_evalfile(given)


@pytest.fixture
def git(project):
    project.write("rows/two.csv", "id,q\nlast,1\n")
    project.write("docs/guide.md", "Guide")
    project.commit()
    project.git("checkout", "-qb", "work")
    return project.git


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("README.md", []),
        ("prompt.txt", ["first"]),
        ("docs/a/b.md", ["first"]),
        ("docs/b.txt", []),
        ("bot.py", ["second"]),
        ("evalfile.yaml", ["first", "second"]),
    ],
)
def test_changed_runs_the_suites_that_a_change_touches(project, git, load, file, expected):
    path = project.folder / file
    project.write(file, (path.read_bytes() if path.exists() else b"") + b"\n# More.\n")
    assert list(ran(load(changed="main"))) == expected


def test_changed_goes_by_the_merge_base_and_sees_deleted_files(project, git, load, refused):
    git("checkout", "-q", "main")
    project.write("bot.py", "def answer(text): return ''")
    git("commit", "-qam", "elsewhere")
    git("checkout", "-q", "work")
    git("rm", "-q", "rows/two.csv")
    git("commit", "-qm", "here")
    assert list(ran(load(changed="main"))) == ["first"]
    assert "no-such-branch" in refused(changed="no-such-branch")
    assert "needs a git revision" in refused(changed="--output=x")


def test_changed_refuses_paths_that_no_change_could_match(project, git, load, refused):
    git("rm", "-q", "docs/guide.md")
    assert list(ran(load(changed="main"))) == ["first"]
    mistyped = EVALFILE.replace("docs/", "doc/")
    assert "matches no file that git knows" in refused(mistyped, changed="main")
    assert load(mistyped).suites  # Without --changed, the files may well be elsewhere.


def test_a_tag_in_another_letter_case_cannot_slip_past_a_gate(project, load, refused):
    project.write("rows/two.csv", "id,q,tags\nlast,1,Odd\n")
    assert "the tag 'odd' is spelt 'Odd'" in refused(tags=("odd",))
    assert "is spelt 'Odd'" in refused(EVALFILE + "thresholds: [{tag: odd, min_score: 1}]")
    assert load(EVALFILE + "thresholds: [{tag: [odd, Odd], min_score: 1}]").thresholds


def test_a_threshold_selects_a_check_by_its_name_at_any_depth_and_never_by_its_kind(load, refused):
    evalfile = EVALFILE.replace("exact: x", "not: {exact: x, name: inner}")
    assert load(evalfile + "thresholds: [{check: inner, min_score: 1}]").thresholds
    assert "selects nothing" in refused(evalfile + "thresholds: [{check: not, min_score: 1}]")
