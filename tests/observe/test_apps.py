"""Unchanged apps on real SDKs and frameworks. Each run serves many targets, as imports are slow."""

import json
import re
import shutil
import sys
import threading

import pytest
import yaml

from tests.observe.model import respond
from tests.observe.support import KEY, PRICE, observed, set_up, story, told, variables
from tests.support.project import REPOSITORY
from tests.test_examples import edit, failures, follow_readme

IN_FLIGHT = 64
CROWDED = ("plain", "asynchronous", "pooled", "threaded", "queued")
OTHERS = ("streamed", "azure", "with_claude", "claude_streamed", "with_gemini", "gemini_streamed")


def results_of(project, env):
    ran = project.run("run", env=env)
    assert ran.code == 0, ran.out + ran.err
    return project.json("results")


def test_the_sdks_calls_land_on_their_own_cases_with_64_in_flight(project, serve):
    # No first call of a crowded target is answered until all 64 are there.
    together = {name: threading.Barrier(IN_FLIGHT) for name in CROWDED}

    def when_all_are_there(call):
        messages = call.json.get("messages", ())
        if len(messages) == 1 and (name := messages[0]["content"].partition(" ")[0]) in together:
            together[name].wait(90)
        return respond(call)

    server = serve(when_all_are_there)
    names = (*CROWDED, *OTHERS)
    targets = {name: observed(f"sdks.py:{name}", concurrency=IN_FLIGHT) for name in names}
    suites = {
        name: {
            "targets": [name],
            "cases": [{"input": f"{name} {n}"} for n in range(IN_FLIGHT if name in CROWDED else 2)],
            "expect": [{"steps": 2}, {"tool_errors": 0}],
        }
        for name in names
    }
    set_up(project, targets, suites=suites)
    results = results_of(project, variables(server) | {"THREADS": str(IN_FLIGHT)})
    assert len(results) == IN_FLIGHT * len(CROWDED) + 2 * len(OTHERS) == len(server.calls) / 2
    for result in results:
        assert (result["status"], told(result)) == ("pass", story(result["input"]))
        assert (result["usage"]["input"], result["cost"]) == (200, pytest.approx(0.004))
    stored = b"".join(f.read_bytes() for f in (project.folder / ".evalrun").glob("runs.db*"))
    assert KEY.encode() not in stored and all(KEY in str(c.headers) for c in server.calls)


def test_frameworks_show_the_same_steps_by_their_results_and_by_the_relay(project, serve):
    functions = ("pydantic_agent.run", "with_langgraph", "with_agents_sdk", "agents_sdk_streamed")
    targets = {
        f"{name}-{observe}".replace(".", "-"): observed(f"frameworks.py:{name}", observe=observe)
        for name in (*functions, "shaped_agent.run")
        for observe in (True, False)
    }
    page = (REPOSITORY / "docs/agents.md").read_text("utf-8")
    shown = re.findall(r"```python\n# (\w+)\.py\n(.*?)```\s*```yaml\n(.*?)```", page, re.DOTALL)
    for name, source, evalfile in shown:
        project.write(f"{name}.py", source)
        targets[name] = yaml.safe_load(evalfile)["targets"]["agent"] | {"price": PRICE}
    project.write("shop.py", "from frameworks import lookup as look_up_order\ndef refund(): 'Pay.'")
    set_up(project, targets, cases=4, expect=[{"steps": 2}, {"tool_errors": 0}])
    strict = {"PYTHONWARNINGS": "error:`usage` is a property"}  # evalrun's use must not warn.
    results = results_of(project, variables(serve(respond)) | strict)
    assert len(results) == 4 * (10 + 3)
    for result in results:
        steps, expected = told(result), story(result["input"])
        if result["target"].startswith("shaped"):
            expected[-1] = {"said": f"{result['input']} shipped"}
            steps[-1], result["output"] = json.loads(steps[-1]), json.loads(result["output"])
        assert (result["status"], steps, result["output"]) == ("pass", expected, expected[-1])
        assert (result["usage"]["input"], result["cost"]) == (200, pytest.approx(0.004))


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_node_is_observed_as_a_function_and_as_a_command(project, serve):
    together = threading.Barrier(IN_FLIGHT)

    def when_all_are_there(call):
        if call.prompt.startswith("f") and len(call.json["messages"]) == 1:
            together.wait(90)
        return respond(call)

    targets = {
        "f": observed("agent.mjs:answer", concurrency=IN_FLIGHT),
        "c": {"provider": "exec", "command": ["node", "agent.mjs", "--stdin"], "observe": True},
    }
    suites = {
        name: {
            "targets": [name],
            "cases": [{"input": f"{name}{n}"} for n in range(count)],
            "expect": [{"steps": 2}],
        }
        for name, count in (("f", IN_FLIGHT), ("c", 3))
    }
    set_up(project, targets, suites=suites)
    results = results_of(project, variables(serve(when_all_are_there)))
    assert len(results) == IN_FLIGHT + 3
    assert [told(result) for result in results] == [story(result["input"]) for result in results]


def test_an_address_in_the_apps_own_dotenv_file_is_where_its_calls_go(project, serve):
    own, outer = serve(respond), serve(respond)
    loads = "import dotenv; dotenv.load_dotenv('app/.env', override={})\n"
    app = (project.folder / "app").name
    command = {"provider": "exec", "command": [sys.executable, f"{app}/bare.py"], "observe": True}
    for override, env in ((False, {}), (True, {"OPENAI_BASE_URL": outer.url})):
        targets = {"f": observed("app/bare.py:answer")} | ({} if override else {"c": command})
        set_up(project, targets)
        source = (project.folder / "bare.py").read_text()
        project.write("app/bare.py", loads.format(override) + source)
        project.write("app/.env", f"OPENAI_BASE_URL={own.url}\nOPENAI_API_KEY={KEY}\n")
        assert [told(result) for result in results_of(project, env)] == [story("o0")] * len(targets)
    assert (len(own.calls), outer.calls) == (6, [])


@pytest.mark.live
def test_an_agent_on_a_real_model_is_seen_and_replayed(project, live_url):
    project.write(
        "app.py",
        '''
        from pydantic_ai import Agent, RunContext

        settings = {"temperature": 0, "max_tokens": 60}
        agent = Agent("openai-chat:local", model_settings=settings)

        @agent.instructions
        def hint(context: RunContext):  # A very small model needs it.
            return "Always answer with a <tool_call>." if context.run_step < 2 else "Be brief."

        @agent.tool_plain
        def get_weather(city: str) -> str:
            """Get the current weather in a city."""
            return "sunny"

        async def answer(question):
            return (await agent.run(question)).output
        ''',
    )
    case = {
        "input": "What is the weather in Paris?",
        "expect": [{"tool_called": "get_weather", "result": "sunny"}],
    }
    project.evalfile(
        {"targets": {"a": observed("app.py:answer")}, "suites": {"s": {"cases": [case]}}}
    )
    env = {"OPENAI_BASE_URL": live_url, "OPENAI_API_KEY": "none"}
    [first] = results_of(project, env)
    assert first["status"] == "pass" and first["usage"]["output"] > 0, first
    assert project.run("run", "--offline", env=env).code == 0
    assert told(project.json("results")[0]) == told(first)


def test_the_example_needs_no_key_and_fails_once_its_policy_is_gone(project):
    printed = follow_readme("observed", project)
    assert "7 calls" in printed["evalrun check"] and "7 cached" in printed["evalrun check --cache"]
    edit(project, "agent.py", " Refund only delivered orders.", "")
    assert project.run("check").code == 1
    assert failures(project) == {"no-refund-before-delivery"}


_CARELESS = {
    # Each job starts when the last one ends, in that one's context.
    "chained.mjs": """
        import { answer as ask } from "./agent.mjs";
        const jobs = [];
        const next = () => jobs[0]?.().then(() => (jobs.shift(), next()));
        export const answer = (question) =>
          new Promise((done) => jobs.push(() => ask(question).then(done)) === 1 && next());
        """,
    # The first case starts the consumer, which outlives it.
    "lazy.mjs": """
        import { answer as ask } from "./agent.mjs";
        const jobs = [];
        let consumer;
        export function answer(question) {
          consumer ??= setInterval(() => jobs.shift()?.(), 2);
          return new Promise((done) => jobs.push(() => ask(question).then(done)));
        }
        """,
    "lazy.py": """
        import collections, concurrent.futures, threading, time, bare
        jobs, first = collections.deque(), threading.Lock()
        def consume():
            while not time.sleep(0.002):
                if jobs:
                    threading.Thread(target=work, args=jobs.popleft()).start()
        def work(question, done):
            done.set_result(bare.answer(question))
        def answer(question):
            jobs.append((question, done := concurrent.futures.Future()))
            if first.acquire(blocking=False):
                threading.Thread(target=consume, daemon=True).start()
            return done.result()
        """,
}


@pytest.mark.parametrize("name", _CARELESS)
def test_a_job_run_in_another_cases_context_is_right_or_unknown(project, serve, name):
    if name.endswith("js") and not shutil.which("node"):
        pytest.skip("Node is not installed")
    cases = [{"input": f"order-{n:03}"} for n in range(12)]
    suites = {"orders": {"cases": cases, "expect": [{"steps": 2}]}}
    set_up(project, {"app": observed(f"{name}:answer", concurrency=4)}, suites=suites)
    project.write(name, _CARELESS[name])
    ran = project.run("run", env=variables(serve(respond)))
    known = [result for result in project.json("results") if result["status"] != "error"]
    assert [told(result) for result in known] == [story(result["input"]) for result in known]
    assert len(known) >= 7, ran.out + ran.err
