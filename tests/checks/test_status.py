import asyncio
import itertools
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun import checks, workers
from evalrun.checks import deadline
from evalrun.core.calls import Answer
from tests.checks.support import check, grade, refusal, spec, subject

PASS, FAIL, ERROR = {"exact": "a"}, {"exact": "b"}, {"latency": 1}
MISSING = {"contains": "1", "extract": "last_number"}


@pytest.mark.parametrize(
    ("written", "pass_score", "status", "score"),
    [
        ([PASS, FAIL], None, "fail", 0.5),
        ([PASS, ERROR], None, "error", None),
        ([FAIL, ERROR], None, "fail", None),
        ([PASS, {**FAIL, "gate": False}, {**ERROR, "gate": False}], None, "pass", 1),
        ([{**PASS, "weight": 3}, FAIL], 0.75, "pass", 0.75),
        ([{**PASS, "weight": 3}, ERROR], 0.75, "pass", None),
        ([{**FAIL, "weight": 3}, ERROR], 0.5, "fail", None),
        ([FAIL, ERROR], 0.5, "error", None),
        ([FAIL], 0, "pass", 0),
        ([{**PASS, "weight": 0}, {**FAIL, "weight": 0}], None, "fail", 0.5),
        ([{"any": [ERROR, PASS]}], None, "pass", 1),
        ([{"any": [ERROR, FAIL]}], None, "error", None),
        ([{"not": ERROR}], None, "error", None),
        ([{"not": FAIL}], None, "pass", 1),
        ([{"all": [PASS, FAIL], "pass_score": 0.5}], None, "pass", 0.5),
        ([{"not": MISSING}], None, "fail", 0),
        ([{"not": {"any": [MISSING, FAIL]}}], None, "fail", 0),
        ([{"not": {"all": [MISSING, FAIL]}}], None, "pass", 1),
        ([{"not": {"contains": "x", "field": "context"}}], None, "error", None),
        ([FAIL, {"any": [PASS, {"todo": "port it"}]}], 0, "error", None),
        ([{"any": [ERROR, FAIL]}, PASS], 0.75, "error", None),
        ([{"any": [{"all": [FAIL, ERROR]}, FAIL]}], None, "fail", None),
        ([{"any": [{"all": [PASS, FAIL]}, ERROR]}], 0.5, "pass", None),
        ([{"all": [FAIL, ERROR]}], 0.75, "fail", None),
        ([{"all": [FAIL, ERROR, {**PASS, "gate": False}]}], 0.6, "fail", None),
        ([PASS, {**FAIL, "weight": 0}], 1, "pass", 1),
        ([{"all": [PASS, {**FAIL, "gate": False}]}], None, "pass", 1),
        ([{"any": [FAIL, {**PASS, "gate": False}]}], None, "fail", 0),
        ([{"all": [PASS, {"todo": "port it", "gate": False}]}], None, "pass", 1),
        ([{"contains": "x", "field": "context"}], None, "error", None),
        ([{"not": {"contains": "x", "field": "metadata"}}], None, "error", None),
        ([{"not": {"exact": "x", "extract": {"json": "id"}}}], None, "fail", 0),
        ([{"not": {"all": [MISSING, PASS]}}], None, "fail", 0),
        ([{"not": {"all": [MISSING, {**FAIL, "gate": False}]}}], None, "fail", 0),
        ([{"not": {"any": [FAIL, {**MISSING, "gate": False}]}}], None, "pass", 1),
        ([], None, "error", None),
    ],
)
def test_status_and_score(written, pass_score, status, score):
    graded = grade(written, "a", pass_score=pass_score)
    assert (graded.status, graded.score) == (status, score)
    assert bool(graded.error) is (status == "error")


def test_a_lone_unwritten_check_is_an_error_though_its_extract_finds_nothing():
    assert grade([{"todo": "port it", "extract": "last_number"}], "a").status == "error"


trees = st.recursive(
    st.sampled_from([PASS, FAIL, ERROR]),
    lambda inner: (
        st.builds(lambda child: {"not": child}, inner)
        | st.builds(
            lambda k, c: {k: c}, st.sampled_from(["any", "all"]), st.lists(inner, min_size=1)
        )
    ),
    max_leaves=5,
)


def settled(tree, outcomes):
    if isinstance(tree, list):
        return [settled(item, outcomes) for item in tree]
    if tree in (PASS, FAIL, ERROR):
        return next(outcomes) if tree == ERROR else tree
    return {key: settled(value, outcomes) for key, value in tree.items()}


@given(trees)
def test_a_case_is_an_error_exactly_when_its_errors_could_change_it(tree):
    ways = itertools.product([PASS, FAIL], repeat=str(tree).count("latency"))
    possible = {grade([settled(tree, iter(way))], "a").status for way in ways}
    assert grade([tree], "a").status == (possible.pop() if len(possible) == 1 else "error")


def test_the_cases_extract_reaches_only_checks_on_the_answers_text():
    answer = Answer(text="So 7.", context=("p", "q"), metadata={"route": "faq"})
    written = [
        {"exact": "7"},
        {"exact": "So 7.", "extract": "none"},
        {"all": [{"exact": "So"}], "extract": {"regex": "S."}},
        {"exact": "p\n\nq", "field": "context"},
        {"any": [{"exact": "faq", "extract": {"json": "route"}}], "field": "metadata"},
    ]
    graded = grade(written, answer, extract="last_number")
    assert [result.status for result in graded.checks] == ["pass"] * 5
    assert [result.actual for result in graded.checks[:4]] == ["7", None, None, "p\n\nq"]


def test_a_groups_extract_does_not_reach_a_check_on_facts():
    written = {"all": [{"latency": 1}], "extract": "last_number"}
    assert check(written, Answer(text="none", latency=1)).status == "pass"


def test_a_result_keeps_the_checks_name_and_value_and_a_bounded_part_of_the_text():
    answer = Answer(text="a", context=("p" * 9000,))
    written = [{**PASS, "name": "own"}, {"length": 9}, MISSING, {**MISSING, "field": "context"}]
    assert [(c.name, c.value, c.actual) for c in grade(written, answer).checks] == [
        ("own", "a", None),
        ("length", "", None),
        ("contains", "1", None),
        ("contains", "1", "p" * 1997 + "..."),
    ]


def test_any_has_the_best_score_of_its_checks():
    assert check({"any": [{"all": [PASS, FAIL]}, FAIL]}, "a").score == 0.5


def test_a_named_function_runs_once():
    seen = []
    own = {"python": workers.reference_to(lambda answer: not seen.append(answer)), "name": "own"}
    assert (check(own, "a").status, seen) == ("pass", ["a"])


def test_an_error_names_only_the_checks_that_broke():
    graded = grade([PASS, {"any": [FAIL, {**ERROR, "name": "quick"}]}], "a")
    assert graded.error == f"any: quick: {check(ERROR, 'a').reason}"


@pytest.mark.parametrize(
    ("written", "text"),
    [({"contains": "a"}, "a" * 60_000), ({"json_subset": [0] * 2000}, str([0] * 2000))],
    ids=["long answer", "long lists"],
)
def test_heavy_work_lets_other_cases_go_first(written, text):
    order = []

    async def graded(name, one, answer):
        order.append((name, (await checks.grade([spec(one)], subject(answer), {})).status))

    async def race():
        await asyncio.gather(graded("heavy", written, text), graded("light", PASS, "a"))

    asyncio.run(race())
    assert order == [("light", "pass"), ("heavy", "pass")]


@pytest.mark.parametrize(
    "runaway",
    [
        {"regex": "(a|aa)+$"},
        {"exact": "a", "extract": {"regex": "(a|aa)+$"}},
        {"json_schema": {"additionalProperties": {"pattern": "(a|aa)+$"}}},
        {"json_schema": {"patternProperties": {"(a|aa)+$": True}}},
        {"json_schema": {"unevaluatedProperties": False, "patternProperties": {"(a|aa)+$": True}}},
        {"json_schema": {"additionalProperties": False, "patternProperties": {"(a|aa)+$": True}}},
    ],
)
def test_a_runaway_pattern_is_an_error_while_other_cases_go_on(runaway, monkeypatch):
    monkeypatch.setattr(deadline, "PATTERN_SECONDS", 0.2)

    answer = subject(f'{{"{"a" * 80}!": "{"a" * 80}!"}}')

    async def race():
        slow = asyncio.create_task(checks.grade([spec(runaway)], answer, {}))
        await asyncio.sleep(0)
        quick = await checks.grade([spec(PASS)], subject("a"), {})
        return slow.done(), quick, await slow

    was_done, quick, slow = asyncio.run(race())
    assert (was_done, quick.status, slow.status) == (False, "pass", "error")
    assert "stopped after 0.2s" in slow.error


def test_a_slow_pattern_has_its_whole_time_however_many_cases_run_beside_it(monkeypatch):
    slow, answer = [spec({"not": {"regex": "^(a|aa)+$"}})], subject("a" * 25 + "!")

    async def statuses(count):
        grades = await asyncio.gather(*(checks.grade(slow, answer, {}) for _ in range(count)))
        return {each.status for each in grades}

    began = time.process_time()
    assert asyncio.run(statuses(1)) == {"pass"}
    monkeypatch.setattr(deadline, "PATTERN_SECONDS", 6 * (time.process_time() - began))
    assert asyncio.run(statuses(64)) == {"pass"}


@pytest.mark.parametrize(
    ("returned", "options", "status", "score"),
    [
        (True, {}, "pass", 1),
        (False, {}, "fail", 0),
        (0.5, {}, "pass", 0.5),
        (0.7, {"min": 0.8}, "fail", 0.7),
        ({"pass": True, "score": 0}, {}, "pass", 0),
        ({"pass": True, "score": 0.1}, {"min": 0.5}, "fail", 0.1),
        *[(odd, {}, "error", None) for odd in (None, float("nan"), 7, "false", {}, {"pass": "no"})],
    ],
)
def test_what_a_function_returns(returned, options, status, score):
    result = check({"python": workers.reference_to(lambda answer: returned), **options}, "a")
    assert (result.status, result.score) == (status, score)


def test_a_function_gets_what_it_names_and_its_faults_are_errors(project):
    file = project.write(
        "own.py",
        """
        async def fits(answer, vars, options):
            return {"pass": answer == vars.pop("want"), "reason": options["why"]}
        def breaks(answer): return 1 / 0
        def loops(answer):
            while True: pass
        def greedy(answer, unknown): ...
        """,
    )
    fits = {"python": f"{file}:fits", "with": {"why": "so"}}
    twice = grade([fits, fits], "a", vars={"want": "a"})
    assert (twice.status, twice.checks[1].reason) == ("pass", "so")
    assert "ZeroDivisionError" in grade([{"python": f"{file}:breaks"}], "a").error
    assert "timed out" in grade([{"python": f"{file}:loops", "timeout": 0.05}], "a").error
    assert "cannot be called" in refusal({"python": f"{file}:greedy"})
    assert "did you mean 'fits'" in refusal({"python": f"{file}:fit"})


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("d = json.load(sys.stdin); print(json.dumps(d['output'] == d['vars']['want']))", "pass"),
        ("print(json.dumps({'score': 0.2}))", "fail"),
        ("print('true'); sys.exit(1)", "error"),
        ("print('fine')", "error"),
    ],
)
def test_a_command_prints_its_verdict(code, status):
    answer = 'it\'s "$HOME" 雪'
    command = [sys.executable, "-S", "-X", "utf8", "-c", f"import json, sys; {code}"]
    assert check({"exec": command}, answer, vars={"want": answer}).status == status
