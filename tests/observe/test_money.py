"""Observed calls are paid for once, within the limits, and replayed where nothing has changed."""

import asyncio
import itertools
import json
import sys
import time

import pytest

import evalrun
from evalrun.providers import transport
from tests.observe.model import respond
from tests.observe.support import PRICE, observed, set_up, story, told, variables
from tests.support.server import chat


@pytest.fixture
def model(project, serve, monkeypatch):
    server = serve(respond)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.chdir(project.folder)
    return server


def edit(project, old, new):
    project.write("bare.py", (project.folder / "bare.py").read_text().replace(old, new))


def bought(model, **options):
    """The questions for which a run bought calls, and its report."""
    model.calls.clear()
    report = evalrun.run(**options)
    return sorted(call.json["messages"][1]["content"] for call in model.calls), report


def test_the_cache_buys_exactly_the_calls_that_an_edit_reaches(project, model):
    set_up(project, {"app": observed("bare.py:answer")}, cases=10)
    assert len(bought(model)[0]) == 20
    edit(project, '"NEVER"', '("o3", "o7")')
    asked, report = bought(model, cache=True)
    assert asked == ["o3", "o3", "o7", "o7"]
    assert (report.run.spend.cached, report.run.spend.cost) == (16, pytest.approx(0.008))

    edit(project, 'return message["content"]', 'return message["content"] + "!"')
    assert bought(model, cache=True)[0] == bought(model, offline=True)[0] == []
    results = project.json("results")
    assert [(r["output"], told(r)) for r in results] == [
        (f"It is o{n} shipped!", story(f"o{n}")) for n in range(10)
    ]
    assert len(bought(model)[0]) == 20  # Nothing is reused unasked.


def test_offline_a_new_request_is_an_error_though_the_app_forgives_it(project, model):
    set_up(project, {"app": observed("app.py:answer")})
    project.write("app.py", "import bare\ndef answer(q):\n try: bare.answer(q)\n finally: return q")
    assert bought(model, offline=True)[0] == []
    [result] = project.json("results")
    assert result["status"] == "error" and "offline, and no reply" in result["error"]


def test_a_request_that_is_sent_twice_or_repeated_gets_replies_of_its_own(project, model):
    numbers = itertools.count()
    model.respond = lambda call: str(next(numbers))
    set_up(project, {"app": observed("app.py:answer")})
    project.write("app.py", "import bare\ndef answer(q): return bare.answer(q) + bare.answer(q)")
    outputs = []
    for options in ({}, {"cache": True}):
        evalrun.run(repeats=2, **options)
        outputs.append([result["output"] for result in project.json("results")])
    assert outputs[0] == outputs[1] and sorted("".join(outputs[0])) == ["0", "1", "2", "3"]


def test_a_replayed_case_keeps_the_time_that_it_took(project, model):
    model.respond = lambda call: time.sleep(0.1) or respond(call)
    set_up(project, {"app": observed("bare.py:answer")})
    evalrun.run()
    assert bought(model, cache=True)[0] == [] and project.json("results")[0]["latency"] >= 0.2


def test_the_budget_stops_within_a_case_and_a_resume_buys_only_the_rest(project, model):
    set_up(project, {"app": observed("bare.py:answer")}, cases=5)
    first, report = bought(model, budget=0.007)
    assert (len(first), report.run.status) == (3, "cancelled")
    assert {result["status"] for result in project.json("results")} <= {"pass"}
    rest, report = bought(model, resume=report.run.id)
    assert sorted(first + rest) == sorted([f"o{n}" for n in range(5)] * 2)
    assert report.run.spend.cost == pytest.approx(0.02)


def test_a_budget_is_not_taken_as_kept_for_a_model_with_no_price(project, model):
    set_up(
        project, {"app": {"provider": "python", "function": "bare.py:answer", "observe": True}}, 9
    )
    asked, report = bought(model, budget=5)
    assert len(asked) == 1 and "calls m, which has no known price" in report.run.stopped


@pytest.mark.parametrize("limit", [{"rpm": 600}, {"tpm": 66_000}])
def test_limits_a_minute_count_model_calls_and_not_cases(project, model, limit):
    times = []
    model.respond = lambda call: times.append(time.monotonic()) or respond(call)
    set_up(project, {"app": observed("bare.py:answer", concurrency=1, **limit)}, cases=3)
    began = time.monotonic()
    evalrun.run()
    assert len(times) == 6 and times[-1] - began >= 0.5


def test_a_prompt_that_triples_the_cost_fails_the_cost_rule_and_shows_in_diff(project, model):
    model.respond = lambda call: chat(
        "shipped", usage=(len(call.json["messages"][0]["content"]), 0)
    )
    set_up(project, {"app": observed("bare.py:answer")}, 2, thresholds=[{"max_cost": 0.0003}])
    before = project.json("check")
    edit(project, '"Be kind."', '"Be kind." * 3')
    after = project.json("check")
    assert (before["verdict"], after["verdict"]) == ("pass", "fail")
    shown = project.run("diff", before["run"]["id"], after["run"]["id"]).out
    assert "cost $0.00008 -> $0.00024 (3.0x)" in shown


def test_against_another_target_the_same_request_is_bought_once(project, model):
    numbers = itertools.count()
    model.respond = lambda call: ("shipped", "lost")[next(numbers) % 2]
    targets = {name: observed("bare.py:answer") for name in ("staging", "prod")}
    set_up(project, targets, 10, thresholds=[{"max_regressions": 0}])
    report = evalrun.check(targets=["staging"], against="@prod")
    assert (report.verdict, len(model.calls)) == ("pass", 10)


def test_against_an_edit_that_reaches_no_request_costs_one_pass_and_is_not_red(project, model):
    """The model is as noisy as can be: every other reply fails."""
    numbers = itertools.count()
    model.respond = lambda call: ("shipped", "lost")[next(numbers) % 2]
    for observe in (False, True):  # The change may be the one that adds it.
        targets = {"app": observed("bare.py:answer", observe=observe)}
        set_up(project, targets, 20, thresholds=[{"max_regressions": 0}])
        if not observe:
            project.commit()
    edit(project, "starts at once", "is quick")
    ran = project.run("check", "--against", "main")
    assert (ran.code, len(model.calls)) == (0, 20), ran.out + ran.err

    model.respond = lambda call: "lost" if "Hurry" in json.dumps(call.json) else "shipped"
    edit(project, '"NEVER"', '"o7"')
    ran = project.run("check", "--against", "main")
    assert ran.code == 1 and "o7" in ran.out, ran.out + ran.err


@pytest.mark.parametrize(("observe", "status"), [(True, "fail"), (False, "error")])
def test_what_a_combo_member_did_before_it_crashed_still_counts(project, model, observe, status):
    project.write(
        "app.py",
        """
        import bare
        def crashes(q): return bare.answer(q) and 1 / 0
        def declines(q): return {"output": "No.", "tool_calls": []}
        """,
    )
    first, second = observed("app.py:crashes", observe=observe), observed("app.py:declines")
    inner = {"combo": "priority", "of": [first]}
    targets = {
        name: {"combo": "priority", "of": [member, second]}
        for name, member in (("flat", first), ("nested", inner))
    }
    set_up(project, targets, expect=[{"not": {"tool_called": "lookup"}}])
    evalrun.run()
    assert [result["status"] for result in project.json("results")] == [status] * 2


def test_cases_that_are_asked_again_after_a_crash_are_neither_counted_nor_bought_twice(
    project, model
):
    project.write(
        "app.py",
        """
        import bare, os, pathlib, threading
        together = threading.Barrier(3)
        def answer(question):
            is_first = not pathlib.Path("crashed").exists()
            said = bare.answer(question)
            if is_first and together.wait(60) == 0:
                pathlib.Path("crashed").touch()
                os._exit(3)
            return threading.Event().wait(60) if is_first else said
        """,
    )
    set_up(project, {"app": observed("app.py:answer")}, cases=3)
    assert len(bought(model)[0]) == 6
    assert [told(result) for result in project.json("results")] == [
        story(f"o{n}") for n in range(3)
    ]


def test_a_reply_is_kept_when_the_app_hangs_up_on_its_last_byte(project, model, monkeypatch):
    next_chunk = transport.Response.__anext__

    async def slow_to_end(body):
        try:
            return await next_chunk(body)
        except StopAsyncIteration:
            await asyncio.sleep(0.5)
            raise

    monkeypatch.setattr(transport.Response, "__anext__", slow_to_end)
    set_up(project, {"app": observed("bare.py:answer")})
    assert len(bought(model)[0]) == 2
    assert bought(model, cache=True)[0] == []


AT_IMPORT = {
    "app.py": "import bare\nbare.answer('start')\ndef answer(q): return bare.answer(q)",
    "app.mjs": "import {answer} from './agent.mjs'; await answer('start'); export {answer};",
}


@pytest.mark.parametrize("file", AT_IMPORT)
def test_calls_at_import_are_paid_for_and_replayed_and_are_no_steps(project, model, file):
    set_up(project, {"app": observed(f"{file}:answer")})
    project.write(file, AT_IMPORT[file])
    with pytest.raises(evalrun.UsageError):
        evalrun.run(offline=True)
    assert model.calls == []
    spend = evalrun.run().run.spend
    assert (len(model.calls), spend.calls, spend.cost) == (4, 4, pytest.approx(0.008))
    assert (project.run("run", "--dry-run", env=variables(model)).code, len(model.calls)) == (0, 4)
    for options in ({"cache": True}, {"offline": True}):
        assert bought(model, **options)[0] == []
        assert [told(result) for result in project.json("results")] == [story("o0")]


SERVICE = """
import json, sys, bare
from http.server import BaseHTTPRequestHandler, HTTPServer
bare.answer("start")
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        said = bare.answer(self.rfile.read(int(self.headers["content-length"])).decode())
        self.send_response(200)
        self.send_header("set-cookie", "session=1")
        self.end_headers()
        self.wfile.write(said.encode())
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_a_resumed_service_buys_neither_its_start_nor_its_earlier_turns_again(
    project, model, monkeypatch
):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    app = {"provider": "http", "start": [sys.executable, "service.py", "${PORT}"], "price": PRICE}
    app |= {"url": "http://127.0.0.1:${PORT}/", "body": "{{ prompt }}", "observe": True}
    set_up(project, {})
    case = {"turns": ["o0", "o1"], "expect": [{"steps": 4}]}
    project.evalfile({"targets": {"app": app}, "suites": {"s": {"cases": [case]}}})
    project.write("service.py", SERVICE)
    assert bought(model, budget=0.009)[0] == ["o0", "o0", "start", "start"]
    asked, report = bought(model, resume="latest")
    assert (asked, report.scores[0].passed) == (["o1", "o1"], 1)
    asked, report = bought(model, offline=True)
    assert (asked, report.scores[0].passed) == ([], 1)


ELSEWHERE = {
    "app.py": """import urllib.request as u
def answer(q):
    try: u.urlopen("URL/embeddings", b"{}")
    finally: return 'shipped'""",
    "app.mjs": """export const answer = () =>
    fetch("URL/chat/completions", {method: "POST"}).then(() => "shipped", () => "shipped")""",
}


@pytest.mark.parametrize("file", ELSEWHERE)
def test_offline_a_function_calls_no_model_at_an_address_of_its_own(project, model, serve, file):
    other = serve(respond)
    set_up(project, {"app": observed(f"{file}:answer")})
    project.write(file, ELSEWHERE[file].replace("URL", other.url))
    assert (evalrun.run(offline=True).scores[0].errors, other.calls) == (1, [])


def test_the_calls_of_a_suites_tool_count_and_offline_neither_it_nor_a_check_calls(project, model):
    set_up(project, {})
    project.write(
        "app.py",
        "import bare\n"
        "def answer(q, messages):\n"
        " return 'done' if len(messages) > 1 else {'tool_calls': [{'name': 'ask'}]}\n"
        "def ask(): return bare.answer('tool')\n"
        "def check(output): return bool(bare.answer('check'))\n",
    )
    suites = {
        "tool": {"tools": [{"name": "ask", "function": "app.py:ask"}], "expect": [{"regex": "."}]},
        "check": {"expect": [{"python": "app.py:check"}]},
    }
    suites = {name: suite | {"cases": [{"input": "q"}]} for name, suite in suites.items()}
    project.evalfile({"targets": {"app": observed("app.py:answer")}, "suites": suites})
    assert bought(model, suites="tool")[1].run.spend.cost == pytest.approx(0.004)
    asked, report = bought(model, offline=True)
    assert (asked, [score.errors for score in report.scores]) == ([], [1, 1])
