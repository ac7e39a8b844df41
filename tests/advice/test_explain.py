import json
import random

import pytest
from scipy.stats import hypergeom

import evalrun
from evalrun.analysis.causes import Causes
from evalrun.analysis.patterns import Patterns
from evalrun.core.calls import Answer, Message, ToolCall
from evalrun.core.results import CaseInfo, CaseInput, CheckResult, Result
from evalrun.stats.association import excess_p_value
from tests.support.evalfiles import model
from tests.support.project import SHARED

WORDS = [f"word{n}" for n in range(300)]


def result(position, status, **fields):
    return Result(suite="s", target="t", case="", position=position, status=status, **fields)


def grouped(status, texts):
    causes = Causes("s", "t")
    for n, text in enumerate(texts):
        check = CheckResult(name="c", kind="c", status="fail", reason=text)
        fields = {"error": text} if status == "error" else {"checks": (check,)}
        causes.add(CaseInfo(f"c{n}", n), result(n, status, **fields))
    return [(cause.count, cause.cause) for cause in causes.largest_first()]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            ["HTTP 401: no", "HTTP 503: id req_8fA2k1x9", "HTTP 503: id req_QwErTyUi (3 attempts)"],
            [(2, "HTTP 503: id …"), (1, "HTTP 401: no")],
        ),
        (
            ["Error code: 429", "Error code: 500"],
            [(1, "Error code: 429"), (1, "Error code: 500")],
        ),
        (
            ["order 404 is gone (app.py:12)", "order 17 is gone (app.py:12)"],
            [(2, "order … is gone (app.py:12)")],
        ),
        (
            ["trace 550e8400-e29b-41d4-a716-446655440000 at 1.5s", "trace ab12-ff at 20s"],
            [(2, "trace … at …")],
        ),
        (["KeyError: 'a'", "KeyError: 'b'"], [(1, "KeyError: 'a'"), (1, "KeyError: 'b'")]),
        (["down"] * 6000, [(6000, "down")]),
    ],
)
def test_errors_that_differ_only_in_an_id_or_a_number_are_one(texts, expected):
    assert grouped("error", texts) == expected


def test_failures_are_one_whatever_their_cases_wanted():
    texts = ["wanted 'Oslo', not B", 'wanted "l\'eau", not C', "it isn't there", "it isn't there"]
    assert grouped("fail", texts) == [(2, "wanted …, not …"), (2, "it isn't there")]
    assert grouped("fail", ["too " + "very " * n + "long" for n in range(9)]) == [
        (9, "various reasons")
    ]


def test_the_p_value_is_fishers():
    draw = random.Random(1)
    for _ in range(300):
        total = draw.choice([10, 200, 100_000])
        all_failed, size = draw.randint(1, total - 1), draw.randint(1, min(total, 500))
        failed = draw.randint(max(0, size + all_failed - total), min(size, all_failed))
        exact = hypergeom.sf(failed - 1, total, all_failed, size)
        expected = exact if failed * total > size * all_failed else 1
        assert excess_p_value(failed, size, all_failed, total) == pytest.approx(expected, rel=1e-6)


def patterns_of(seed, chance, *, count=300, copies=1):
    """`chance` gives a question's chance to fail. Its `copies` are cases that all fail alike."""
    draw, cases, patterns = random.Random(seed), [], Patterns("s", "t")
    for question in range(count):
        text, tag = " ".join(draw.sample(WORDS, 12)), draw.choice("abcd")
        traits = {"plan": draw.choice(["free", "paid"]), "price": draw.randrange(1000)}
        calls = (ToolCall(name=draw.choice(["find", "refund", "ship"])),)
        status = "fail" if draw.random() < chance(text, tag, traits, calls[0].name) else "pass"
        for copy in range(copies):
            info = CaseInfo(f"c{len(cases)}", len(cases), str(question), tags=(tag,))
            said = (Message(role="user", content=text),)
            cases.append((info, CaseInput(messages=said, traits=traits | {"trial": copy})))
            patterns.add(result(info.position, status, answer=Answer(tool_calls=calls)))
    return [(each.kind, each.value) for each in patterns.find(lambda: cases, 0.05)]


@pytest.mark.parametrize(
    ("is_planted", "kind", "value"),
    [
        (lambda text, tag, traits, tool: "word7" in text.split(), "word", "word7"),
        (lambda text, tag, traits, tool: tag == "c", "tag", "c"),
        (lambda text, tag, traits, tool: traits["plan"] == "free", "variable", "plan = free"),
        (lambda text, tag, traits, tool: traits["price"] > 750, "variable", "price > 7"),
        (lambda text, tag, traits, tool: tool == "refund", "tool", "refund"),
    ],
)
def test_a_planted_cause_is_found_and_nothing_else(is_planted, kind, value):
    [found] = patterns_of(1, lambda *case: 0.9 if is_planted(*case) else 0.15, count=400)
    assert (found[0], found[1][: len(value)]) == (kind, value)


@pytest.mark.parametrize("copies", [1, 4])
def test_random_failures_seldom_show_a_pattern(copies):
    runs = [patterns_of(seed, lambda *_: 0.3, count=80, copies=copies) for seed in range(200)]
    assert sum(map(bool, runs)) <= 10


def test_a_variable_is_found_although_every_value_asks_the_same(project):
    rows = [
        {"q": f"question {n}", "locale": locale, "a": "no" if locale == "fr" and n % 8 else "yes"}
        for n in range(16)
        for locale in ("en", "fr", "de")
    ]
    project.write("rows.json", rows)
    suite = {"cases": "rows.json", "prompt": "{{ q }}", "expect": [{"exact": "yes"}]}
    target = {"provider": "recorded", "output": "{{ a }}"}
    project.evalfile({"targets": {"t": target}, "suites": {"s": suite}})
    assert "evalrun explain " in project.run("check").out
    found = project.json("explain")
    assert [(g["check"], g["count"]) for g in found["groups"]] == [("exact", 14)]
    [pattern] = found["patterns"]
    assert [pattern[key] for key in ("kind", "value", "failed", "total")] == [
        *("variable", "locale = fr", 14, 16)
    ]
    assert "variable locale = fr" in project.run("explain").out
    assert evalrun.explain(evalfile=project.folder).patterns[0].others_failed == 0


def test_a_judge_names_themes_only_when_asked(project, serve):
    replies = ['{"themes": [{"name": "sums", "cases": [1, 2]}]}', '{"themes": [{"name": 1}]}']
    server = serve(lambda call: replies[0])
    cases = [{"id": name, "input": name, "expect": [{"exact": "a"}]} for name in "abc"]
    project.evalfile(
        {"targets": {"t": "echo"}, "judge": model(server), "suites": {"s": {"cases": cases}}}
    )
    project.run("run")
    assert "No tag, variable" in project.run("explain").out
    assert not server.calls
    [theme] = project.json("explain", "--judge")["themes"]
    assert (theme["name"], sorted(theme["cases"])) == ("sums", ["b", "c"])
    replies.pop(0)
    ran = project.run("explain", "--judge")
    assert (ran.code, "No themes: the judge's reply is unusable" in ran.out) == (3, True)


def test_on_mmlu_pro_it_tells_the_subjects_that_fail(project):
    file = SHARED / "data" / "mmlu-pro" / "answers.jsonl"
    if not file.exists():
        pytest.skip("the MMLU-Pro answers are not in ../shared/data/mmlu-pro")
    suite = {"cases": str(file), "prompt": "{{ question }}", "expect": [{"exact": "{{ answer }}"}]}
    target = {"provider": "recorded", "output": "{{ pro.pred or '' }}"}
    project.evalfile({"targets": {"t": target}, "suites": {"s": suite}})
    project.run("run")
    rows = [json.loads(line) for line in file.read_text("utf-8").split("\n") if line]
    tags = [p for p in project.json("explain")["patterns"] if p["kind"] == "tag"]
    assert tags
    for pattern in tags:
        own = [
            row["pro"]["pred"] != row["answer"] for row in rows if pattern["value"] in row["tags"]
        ]
        assert (pattern["failed"], pattern["total"]) == (sum(own), len(own))


def test_on_tau_bench_it_tells_the_tasks_that_always_fail_from_those_that_sometimes_do(project):
    if not (file := SHARED / "data/tau-airline/trials.jsonl").is_file():
        pytest.skip("the τ-bench trials are not in ../shared")
    suite = {"prompt": "{{ instruction }}", "expect": [{"number": 1}]}
    suites = {
        "repeats": suite | {"cases": {"file": str(file), "repeats_of": "task_id"}},
        "rows": suite | {"cases": str(file)},
    }
    target = {"provider": "recorded", "output": "{{ reward }}", "messages": "{{ messages }}"}
    project.evalfile({"targets": {"t": target}, "suites": suites})
    project.run("run")
    counts = [part["repeated"] for part in project.json("explain")["parts"]]
    assert [(c["always"], c["sometimes"], c["never"]) for c in counts] == [(14, 26, 10)] * 2
    shown = project.run("explain", "--suite", "repeats").out
    assert "14 failed every time: 0, 3, 4 and 11 more" in shown and "steps:" not in shown
