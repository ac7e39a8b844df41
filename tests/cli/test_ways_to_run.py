"""Each way of naming what is asked, and of whom, through the installed command."""

import json
import signal
import socket
import sys

import pytest

from tests.support.evalfiles import counts, model, questions
from tests.support.project import REPOSITORY, finish, wait_until
from tests.support.server import Reply

VERDICT = '{"reason": "It does not.", "pass": true}'
OMNIROUTE_SUITE = {
    "name": "Theirs",
    "cases": [
        {
            "id": "c",
            "name": "Days",
            "model": "the-cases-own",
            "input": {"messages": [{"role": "user", "content": "30 days"}]},
            "expected": {"strategy": "contains", "value": "30"},
        }
    ],
}


def test_one_evalfile_may_hold_every_kind_of_suite_and_target(project, serve):
    vendor, local = serve(lambda call: "30 days"), serve(lambda call: "30 days")
    judge = serve(lambda call: Reply({"content": [{"type": "text", "text": VERDICT}]}))
    project.write("bot.py", "def answer(question):\n    return '30 days'\n")
    project.write("intents.csv", "text,label\nHow long?,30 days\n")
    project.write("theirs.json", OMNIROUTE_SUITE)
    project.write(".env", f"OPENAI_BASE_URL={vendor.url}\nANTHROPIC_BASE_URL={judge.origin}\n")
    project.evalfile("""
        targets:
          mini: openai:gpt-4o-mini
          local:
            provider: openai
            model: smollm2
            base_url: ${LOCAL_URL}
            params: {temperature: 0}
          app: {provider: python, function: "bot.py:answer"}
          cheap-first: {combo: priority, of: [local, mini]}
        judge: anthropic:claude-sonnet-4-5
        baseline: evalrun.baseline.json
        suites:
          refunds:
            system: You answer for a shoe shop.
            prompt: "{{ question }}"
            expect: [{not: {contains: as an AI}}]
            cases:
              - vars: {question: "How long may I return shoes?"}
                expect: [{contains: 30 days}, {judge: Does not promise free shipping.}]
                tags: [policy]
          intents: {cases: intents.csv, prompt: "Sort: {{ text }}", expect: [exact: "{{ label }}"]}
          golden: builtin:golden-set
          legacy: theirs.json
        thresholds:
          - min_pass_rate: 90%
          - {tag: policy, min_pass_rate: 100%}
          - {target: app, max_p95_latency: 1m, max_drop: 2%}
    """)
    env = {"LOCAL_URL": local.url}
    passing = ("refunds", "intents", "legacy")
    assert project.run("baseline", "save", *passing, "--asks", "4", env=env).code == 0
    report = project.json("check", env=env)
    failing = {gate["suite"] for gate in report["gates"] if gate["status"] != "pass"}
    assert (report["verdict"], len(report["scores"]), failing) == ("fail", 16, {"golden"})
    assert {call.json["model"] for call in vendor.calls} == {"gpt-4o-mini"}
    assert {call.json["temperature"] for call in local.calls} == {0}


@pytest.mark.parametrize(
    ("flags", "variable", "asked"),
    [
        ((), "OPENAI_BASE_URL", "the-cases-own"),
        (("--model", "llama3:8b"), "OPENAI_BASE_URL", "llama3:8b"),
        (("--model", "vllm:org/model"), "VLLM_BASE_URL", "org/model"),
        (("--combo", "the-gateways"), "OMNIROUTE_BASE_URL", "the-gateways"),
    ],
)
def test_a_suite_file_needs_no_evalfile(project, serve, flags, variable, asked):
    server, elsewhere = serve(), serve()
    project.write("theirs.json", OMNIROUTE_SUITE)
    env = {"OPENAI_BASE_URL": elsewhere.url, variable: server.url}
    assert project.run("check", "theirs.json", *flags, env=env).code == 0
    assert [call.json["model"] for call in server.calls] == [asked]
    assert (project.folder / ".evalrun" / "runs.db").is_file()


def test_a_stored_suite_keeps_its_short_forms_working(project):
    project.write("want.txt", "second\n")
    project.write(
        "talk.yaml",
        """
        tools: [{type: function, function: {name: weather}, result: cold}]
        cases: [turns: [first, {input: second, expect: [exact: {file: want.txt}]}]]
        """,
    )
    assert project.run("suites", "create", "--file", "talk.yaml").code == 0
    (project.folder / "want.txt").unlink()
    assert project.run("check", "talk", "--model", "echo").code == 0
    assert "first" in project.run("suites", "get", "talk").out


def test_outputs_are_graded_in_place_of_calls(project, serve):
    server = serve()
    project.evalfile(questions(3, model(server)))
    project.write("answers.json", {"q0": "q", "q1": "no"})
    assert counts(project.json("run", "--outputs", "answers.json")) == (1, 1, 1)
    assert server.calls == []


def test_only_the_judge_of_the_command_line_is_called(project, serve):
    declared, named = serve(), serve(lambda call: VERDICT)
    suite = {"cases": [{"input": "a", "expect": [{"judge": "Is rude."}]}]}
    project.evalfile({"targets": {"t": "echo"}, "judge": model(declared), "suites": {"s": suite}})
    assert project.run("check", "--judge", "j", env={"OPENAI_BASE_URL": named.url}).code == 0
    assert (declared.calls, [call.json["model"] for call in named.calls]) == ([], ["j"])


def test_prompts_are_compared_as_targets_however_they_are_made(project):
    project.write("v2.txt", "File {{ q }}\n")
    project.write("app.py", "def build(variables):\n    return 'Code ' + variables['q']\n")
    project.evalfile("""
        targets:
          suites-own: echo
          file: {provider: echo, prompt: {file: v2.txt}}
          code: {provider: echo, prompt: {python: "app.py:build"}}
        suites:
          s: {prompt: "Suite {{ q }}", cases: [{vars: {q: x}, expect: [ends_with: x]}]}
    """)
    assert project.run("check").code == 0
    assert [row["output"] for row in project.json("results")] == ["Suite x", "File x", "Code x"]


def test_the_store_may_be_named_by_its_variable(project):
    project.evalfile(questions(1, "echo"))
    env = {"EVALRUN_DB": str(project.folder / "elsewhere" / "mine.db")}
    project.run("run", env=env)
    assert (len(project.json("list", env=env)), project.json("list")) == (1, [])


def test_schema_prints_the_schema(project):
    shipped = json.loads((REPOSITORY / "evalfile.schema.json").read_text("utf-8"))
    assert project.run("schema").json == shipped


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
def test_ctrl_c_ends_a_wait_to_retry_and_a_second_one_does_no_harm(project, serve):
    busy = Reply("busy", 429, {"retry-after": "50"})
    server = serve(lambda call: busy if call.prompt == "q4" else call.prompt)
    project.evalfile(questions(5, model(server, retries=4, concurrency=1)))
    process = project.start("check")
    assert any("retrying in" in line for line in process.stderr)
    wait_until(lambda: len(project.json("results")) == 4)
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGINT)
    assert finish(process).code in (130, -signal.SIGINT)
    assert (len(server.calls), project.json("list")[0]["status"]) == (5, "interrupted")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
def test_a_command_that_overruns_leaves_no_child(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        project.write(
            "bot.py",
            f"""
            import os, socket, time
            held = socket.create_connection({listener.getsockname()})
            os.fork()
            time.sleep(120)
            """,
        )
        command = {"provider": "exec", "command": [sys.executable, "-S", "bot.py"]}
        project.evalfile(questions(1, command | {"timeout": "1s", "retries": 0}))
        assert project.run("check").code == 3
        listener.settimeout(30)
        with listener.accept()[0] as held:
            held.settimeout(30)
            assert held.recv(1) == b""  # It closes only once both processes are gone.
