# ruff: noqa: E501
"""Every key of the schema, for every kind of target, file, rule and check, acts or is refused.

A project is run without the key and with it. What servers and apps receive, or the results and
gates, must then differ; or else the evalfile must be refused, with a line. A key that is refused
everywhere fails too, as its value here is then wrong.

To add a key, give it one line in KEYS or OPTIONS; for a check, one in CHECKS.
"""

import asyncio
import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from typing import NamedTuple

import msgspec
import pytest

import evalrun
from evalrun import checks, config
from evalrun.api.workspace import Workspace
from evalrun.config.document.schema import schema_text
from evalrun.core.calls import Answer, Step, ToolCall, Usage
from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from evalrun.providers.vendors import VENDORS
from tests.checks.support import grade, spec
from tests.datasets.saving import parquet, workbook
from tests.support.project import REPOSITORY, Project
from tests.support.sandbox import sandboxed  # noqa: F401
from tests.support.server import Reply, Server, chat


class Try:
    """A value for a key. Each further keyword is a level, with keys that both runs get there.

    `on` has other values for some kinds. `idle` names the kinds for which the manual says that the
    key does nothing.
    """

    def __init__(self, value, *, on=None, idle=(), **given):
        self.value, self.on, self.idle, self.given = value, on or {}, idle, given


class Shown(NamedTuple):
    """A key whose effect takes time, git or several runs: `by` is a test file that shows it.

    It is still held to change the plan for the kinds in `on`, and to be refused for all others.
    """

    value: object
    by: str
    on: tuple = ()
    idle: tuple = ()  # Where it changes the plan only under a flag.


SCHEMA = json.loads(schema_text())
DEFINED = SCHEMA["$defs"]
TURN = DEFINED["case"]["properties"]["turns"]["items"]["anyOf"][1]
TOOL = DEFINED["suite"]["properties"]["tools"]["items"]["anyOf"][0]
LEVELS = {
    "top": SCHEMA,
    "target": DEFINED["target_settings"],
    "turn": TURN,
    "tool": TOOL,
    **{name: DEFINED[name] for name in ("suite", "case", "message", "case_file", "threshold")},
}


def member(model):
    return {"provider": "openai", "base_url": "URL/v1", "model": model, "retries": 0}


EXEC = {"provider": "exec", "command": [sys.executable, "-IS", "app.py"]}
HTTP = {"provider": "http", "url": "URL/app", "answer": "text", "retries": 0}
WHOLE = {"messages": "{{ messages }}", "params": "{{ params }}", "vars": "{{ vars }}"}
# Vendors with the same protocols and settings differ only in their addresses: one stands for all.
ALIKE = {name: (v.apis, str(v.wires), v.settings) for name, v in VENDORS.items()}
APIS = {
    name: member("a") | {"provider": name, "api_key_env": "KEY"}
    for name in VENDORS
    if name == next(other for other in VENDORS if ALIKE[other] == ALIKE[name])
}
APPS = {
    "python": {"provider": "python", "function": "app.py:whole"},
    "python, prompt only": {"provider": "python", "function": "app.py:plain"},
    "javascript, prompt only": {"provider": "javascript", "function": "app.mjs:plain"},
    "exec": EXEC | {"format": "json"},
    "exec, prompt only": EXEC,
    "http": HTTP | {"body": WHOLE, "usage": "usage", "tool_calls": "called"},
    "http, prompt only": HTTP | {"query": {"q": "{{ prompt }}"}},
}
STAND_INS = {
    "recorded": {"provider": "recorded", "output": "{{ said }}"},
    "recorded, from a file": {"provider": "recorded", "file": "answers.json", "samples": False},
    "echo": {"provider": "echo"},
}
APIS["vertex"]["project"] = "first-project"
NEEDED = {"weighted": {"weights": [1, 0, 0]}, "cascade": {"accept": [{"exact": "7"}]}}
NEEDED["by-tag"] = {"of": ["a", "b"], "routes": {"red": "b"}}
COMBOS = {
    name: {"combo": name, "of": list(map(member, "abc")), **NEEDED.get(name, {})}
    for name in LEVELS["target"]["properties"]["combo"]["enum"]
}
TARGETS = APIS | APPS | STAND_INS | COMBOS
# What a suite asks reaches a vendor through its wire, and a combo through its members.
# JavaScript's functions are called by the provider that calls Python's.
ASKED = ["openai", "anthropic", "gemini", "bedrock", *APPS, *STAND_INS, "vote"]
ASKED.remove("javascript, prompt only")
FILES = ["cases.csv", "cases.jsonl", "cases.json", "cases.yaml", "cases.xlsx", "cases.parquet"]
KINDS = {"top": ["openai"], "target": list(TARGETS), "case_file": FILES, "threshold": ["openai"]}

CALLED = (*APIS, *APPS)
PLAIN = (*CALLED, *STAND_INS)
OBSERVED = [kind for kind in APPS if not kind.startswith("http")]  # A service needs `start`.
NO_MODEL = (*APPS, *STAND_INS)
SAID = "<r>why</r> yes 7"
PNG = "data:image/png;base64,AAAA"
FAILS = {"exact": "no"}
USER = {"goal": "Ask twice.", "max_turns": 2}
RECORDED = [kind for kind in STAND_INS if kind.startswith("recorded")]
USES_TOOL = {"case": {"input": "call"}}
HAS_CLASS = {"suite": {"expect": [{"class": "yes", "name": "first"}]}}
NO_CALLS = (*(kind for kind in APPS if "only" in kind), *STAND_INS)

# fmt: off
KEYS = {
    "top": {
        "targets": Try({"other": "echo"}),
        "suites": Try({"other": {"cases": [{"input": "else", "expect": [FAILS]}]}}),
        "judge": Try(member("b"), top={"judge": member("a")}, case={"expect": [{"judge": "Kind?"}]}),
        "embedder": Try(member("b"), top={"embedder": member("a")}, case={"expect": [{"similar": "x"}]}),
        "user_model": Try(member("b"), top={"judge": member("a")}, case={"user": USER}),
        "thresholds": Try([{"min_pass_rate": 0.5}]),
        "baseline": Shown("base.json", "engine/test_regressions.py", ["openai"]),
        "sandbox": Try("none", top={"sandbox": "bubblewrap"}, case={"extract": "last_number", "expect": [{"run_tests": "import os; assert os.getcwd() == '/sandbox'"}]}),
        "python": Shown("no-such-python", "workers/test_unruly_code.py"),
    },
    "target": {
        "provider": Try("anthropic", on={"anthropic": "openai"}),
        "combo": Try("fusion", on={"fusion": "pipeline"}),
        "model": Try("b"),
        "base_url": Try("URL/other/v1"),
        "api": Try("responses"),
        "api_version": Try("2030-01-01"),
        "region": Shown("us-east-1", "providers/test_access.py", ["bedrock"]),
        "project": Shown("my-project", "providers/test_access.py", ["vertex"]),
        "api_key_env": Try("OTHER_KEY"),
        "headers": Try({"x-team": "red"}),
        "params": Try({"temperature": 0.5}),
        "stream": Try(True),
        "reasoning_tags": Try(["<r>", "</r>"], on={"recorded, from a file": ['["<r>', "</r>"]}),
        "timeout": Try("1ms", case={"input": "slow"}),
        "retries": Try(1, case={"input": "flaky"}),
        "concurrency": Shown(2, "targets/test_pace.py", CALLED),
        "rpm": Shown(60, "targets/test_pace.py", CALLED),
        "tpm": Shown(6000, "targets/test_pace.py", CALLED),
        "cache": Shown("7d", "targets/test_reuse.py", CALLED),
        "version": Shown("v2", "engine/test_app_changes.py", PLAIN),
        "start": Shown(EXEC["command"], "providers/test_started_services.py"),  # No url has ${PORT}.
        "observe": Shown(True, "observe/test_apps.py", OBSERVED),
        "processes": Shown(2, "workers/test_unruly_code.py", [k for k in APPS if "function" in APPS[k]]),
        "price": Try({"input": 3, "output": 5}, idle=["python, prompt only", "javascript, prompt only"]),  # No usage.
        "system": Try("Be brief."),
        "prompt": Try("Please: {{ prompt }}"),
        "matrix": Try({"prompt": ["One: {{ prompt }}", "Two: {{ prompt }}"]}),
        "function": Try("app.py:other"),
        "command": Try([*EXEC["command"], "loudly"]),
        "format": Try("json", on={"exec": "text", "exec, prompt only": "json"}),
        "url": Try("URL/app/2"),
        "method": Try("PUT"),
        "query": Try({"other": "{{ prompt }}"}),
        "body": Try({"other": "{{ prompt }}"}),
        "answer": Try("other"),
        "transform": Shown("app.py:plain", "compat/promptfoo/test_agreed.py"),  # It replaces `answer`.
        "messages": Try("history", on={"recorded": "{{ history }}"}),
        "tool_calls": Try("calls", on={"recorded": "{{ calls }}"}),
        "context": Try("other", on={"recorded": "{{ said }}"}),
        "metadata": Try("usage", on={"recorded": "{{ usage }}"}),
        "usage": Try("more", on={"recorded": "{{ usage }}"}),
        "cost": Try("cost", on={"recorded": "0.5"}),
        "latency": Try("2s"),
        "samples": Try(True, case={"vars": {"said": ["a", "b"]}}),
        "output": Try("no"),
        "file": Try("others.json"),
        "encoding": Try("cp1252"),
        "of": Try(list(map(member, "xyz"))),
        "weights": Try([0, 1, 0]),
        "routes": Try({"blue": "a", "red": "b"}),
        "accept": Try([{"contains": "yes"}]),
        "extract": Try("last_number"),
        "quorum": Try(3),
        "judge": Try(member("z")),
    },
    "suite": {
        "id": Shown("other", "config/test_selection.py"),
        "name": Shown("A title", "reports/test_suites.py", ASKED),
        "description": Shown("What for.", "reports/test_suites.py", ASKED),
        "paths": Shown(["app.py"], "config/test_selection.py", APPS.keys() & ASKED, idle=ASKED),
        "system": Try("Be brief.", idle=[kind for kind in APPS if "only" in kind]),
        "prompt": Try("Please: {{ input }}"),
        "expect": Try([FAILS]),
        "extract": Try({"regex": "why"}),
        "pass_score": Try(0.5, suite={"expect": [FAILS]}),
        "cases": Try([{"id": "other", "input": "else", "vars": {"said": ""}, "expect": [FAILS]}]),
        "encoding": Try("cp1252", suite={"cases": "cases.jsonl", "expect": [FAILS]}),
        "targets": Try("app", targets={"other": "echo"}),
        "repeats": Try(2),
        "user": Try(USER, top={"judge": member("b")}, idle=RECORDED),
        "inject": Try("input"),
        "tools": Try([{"name": "look"}], idle=STAND_INS),
        "max_steps": Try(1, tool={}, **USES_TOOL, idle=NO_CALLS),
        "params": Try({"temperature": 0.5}, idle=STAND_INS),
        "tags": Try(["{{ said }}"]),
    },
    "case": {
        "id": Try("other"),
        "name": Try("A name"),
        "tags": Try(["red"]),
        "input": Try("else"),
        "vars": Try({"said": "else"}, suite={"prompt": "{{ input }} {{ said }}"}),
        "user": Try(USER, top={"judge": member("b")}, idle=RECORDED),
        "turns": Try(["one", "two"], turn={}),
        "expect": Try([FAILS]),
        "expected": Try({"strategy": "exact", "value": "no"}),
        "extract": Try({"regex": "why"}),
        "pass_score": Try(0.5, suite={"expect": [FAILS]}),
        "model": Try("b", target={"model": None}, case={"model": "a"}, idle=[*NO_MODEL, "vote"]),
        "skip": Try("Not today.", more=True),
        "known_failure": Try("Not yet.", case={"expect": [FAILS]}, more=True),
    },
    "turn": {"input": Try("else"), "images": Try([PNG]), "expect": Try([FAILS])},
    "message": {
        "role": Try("assistant"), "content": Try("else"), "images": Try([PNG]),
        # A user's message has none of these.
        "tool_calls": Shown([{"id": "1", "name": "look"}], "compat/test_logs.py"),
        "tool_call_id": Shown("1", "compat/test_logs.py"),
        "name": Shown("look", "compat/test_logs.py"),
    },
    "tool": {
        "name": Try("other", **USES_TOOL, idle=NO_CALLS),
        "description": Try("Looks.", idle=NO_MODEL),
        "parameters": Try({"type": "object", "properties": {"q": {}}}, idle=NO_MODEL),
        "result": Try("else", **USES_TOOL, idle=NO_CALLS),
        "function": Try("app.py:look", tool={"result": None}, **USES_TOOL, idle=NO_CALLS),
    },
    "case_file": {
        "file": Try("others.csv"),
        "encoding": Try("cp1252"),
        "key": Try("others"),
        "sheet": Try("Others"),
        "separator": Try("|"),
        "repeats_of": Try("topic"),
    },
    "threshold": {
        "suite": Try("s", suites={"other": "others.yaml"}),
        "target": Try("app", targets={"other": "echo"}),
        "tag": Try("red", case={"tags": ["red"]}, more=True),
        "check": Try("first", case={"expect": [{"contains": "yes", "name": "first"}, FAILS]}),
        "min_pass_rate": Try(0.5),
        "min_score": Try(0.5),
        "min_case_pass_rate": Try(0.5),
        "min_pass_at_k": Try({"k": 1, "rate": 0.5}),
        "min_pass_all_k": Try({"k": 1, "rate": 0.5}),
        "min_macro_f1": Try(0.5, **HAS_CLASS),
        "min_recall": Try({"yes": 0.5}, **HAS_CLASS),
        "min_precision": Try({"yes": 0.5}, **HAS_CLASS),
        "max_p95_first_token": Try("9m"),
        "max_error_rate": Try(0.5),
        "max_p95_latency": Try("9m"),
        "max_cost": Try(5),
        "max_regressions": Shown(3, "gates/test_regressions.py", ["openai"]),
        "max_drop": Shown(0.5, "gates/test_regressions.py", ["openai"]),
        "max_net_drop": Shown(0.5, "gates/test_regressions.py", ["openai"]),
        "max_cost_increase": Shown(0.5, "gates/test_regressions.py", ["openai"]),
        "max_latency_increase": Shown(0.5, "gates/test_regressions.py", ["openai"]),
    },
}

# A value for each check, on which ANSWERS can show what its options do.
CHECKS = {
    "exact": "It's", "contains": "it's", "contains_any": ["it's"], "contains_all": ["it's"],
    "starts_with": "It's", "ends_with": "It's", "length": 3, "regex": r"^Y.s(?!\w)",
    "number": "1300", "choice": "B", "class": "B", "math": "1300", "refusal": True,
    "json": True, "json_schema": {"type": "object"}, "json_subset": {"a": 1},
    "json_equals": {"a": 1}, "contains_json": True,
    "latency": 1, "cost": 1, "tokens": 10, "steps": 1, "finish_reason": "stop",
    "edit_distance": "Yes", "f1": "Yes it is so", "rouge": "Yes it is so", "bleu": "Yes it is so",
    "similar": "Yes", "tool_called": "look", "tool_sequence": ["look", "buy"], "tool_errors": 0,
    "loops": False, "judge": "Kind?", "factual": "Yes", "faithful": True, "relevant": True,
    "context_recall": "Yes", "context_precision": True,
    "javascript": "FOLDER/app.mjs:score",
    "run_tests": "assert(done)", "sql": "SELECT n FROM t", "ranking": ["Yes", "B"],
    "python": "FOLDER/app.py:score", "exec": [*EXEC["command"], "score"], "todo": "Write it.",
    "not": {"exact": "Yes"}, "any": [{"exact": "Yes"}], "all": [{"exact": "Yes"}, {"length": 9}],
}
# Values for each option of a check. One of them must change some grade, or what a judge is asked.
OPTIONS = {
    "name": ["mine"], "weight": [3], "gate": [False], "field": ["context"],
    "extract": [{"regex": r"\[(.*)\]"}],
    "ignore_typography": [True, False], "transform": ["FOLDER/app.py:other"],
    "trim": [False], "ignore_case": [True, False], "unit": ["words"], "flavor": ["javascript"],
    "dotall": [True], "tolerance": [5], "relative": [0.1], "decimal_mark": [","],
    "options": [{"A": "No", "B": "Yes"}], "strict": [True, False], "min": [0.01, 0.99], "max": [2],
    "variant": ["rouge2"], "args": [{"q": 2}], "times": [5], "result": ["else"], "only": [True],
    "ordered": [True, False], "by": [["other"]], "sees": [["tool_calls"]], "timeout": [1e-6],
    "before": ["done = 1"], "language": ["javascript"], "db": ["FOLDER/2.db"], "metric": ["ndcg"], "k": [1],
    "with": [{"score": 0}], "folder": ["."], "pass_score": [0.5],
    "files": [],  # It changes the check's hash: compat/promptfoo/test_command.py.
}
# fmt: on

APP = """
import json, sys, time

def plain(prompt):
    time.sleep(0.05 * (prompt == "slow"))
    return "<r>why</r> yes 7 " + prompt

def other(prompt):
    return "other"

def whole(prompt, messages, vars, params):
    calls = [{"name": "look"}] if messages[-1]["content"] == "call" else []
    usage, given = {"input": 10, "output": 5}, [messages, vars, params]
    return {"output": plain(prompt), "tool_calls": calls, "usage": usage, "metadata": {"got": given}}

def look():
    return "looked"

def score(output, options):
    time.sleep(0.002)
    return options.get("score", 1 if output == "Yes" else 0.3)

if __name__ == "__main__":
    text = sys.stdin.read()
    sent = json.loads(text) if text.startswith("{") else None
    if "score" in sys.argv:
        print(json.dumps({"score": score(sent["output"], sent.get("options") or {})}))
    elif sent:
        given = sent["messages"], [sent["vars"], sys.argv], sent.get("params")
        print(json.dumps(whole(sent["messages"][-1]["content"], *given)))
    else:
        print(plain(text), sys.argv)
"""
SCRIPT = """
export async function plain(prompt) {
  if (prompt === "slow") await new Promise((done) => setTimeout(done, 50));
  return "<r>why</r> yes 7 " + prompt;
}

export async function score(output, { options }) {
  await new Promise((done) => setTimeout(done, 2));
  return options.score ?? (output === "Yes" ? 1 : 0.3);
}
"""
USAGE = {"input": 10, "output": 5}
DATA = {"calls": [{"name": "look"}], "history": [{"role": "assistant", "content": "Hi"}]}


def respond(call):
    """Answers on every wire. It calls a tool when told to, and is slow or flaky when told to."""
    sent = call.body.decode() + call.path
    if "flaky" in sent:
        return Reply({"error": "later"}, 503, {"retry-after-ms": "1", "retry-after": "0"})
    time.sleep(0.02 * ("slow" in sent))
    calls = sent.count('"call"') == 1 and '"assistant"' not in sent and '"model",' not in sent
    if call.path.startswith("/app"):
        calls = '"content":"call"}]' in sent
        more = {"other": "other", "usage": USAGE, "more": USAGE | {"input": 20}, "cost": 0.5}
        return Reply({"text": SAID, "called": DATA["calls"] * calls, **DATA, **more})
    if call.path.endswith("/embeddings"):
        return Reply({"data": [{"embedding": [1, 0]}] * len(call.json["input"])})
    if call.path.endswith("/messages"):
        block = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
        content = [block if calls else {"type": "text", "text": SAID}]
        usage = {"input_tokens": 10, "output_tokens": 5}
        return Reply({"content": content, "stop_reason": "end_turn", "usage": usage})
    if "generateContent" in call.path:
        calls = calls and "functionResponse" not in sent
        parts = [{"functionCall": {"name": "look"}} if calls else {"text": SAID}]
        found = [{"content": {"parts": parts}, "finishReason": "STOP"}]
        return Reply({"candidates": found, "usageMetadata": {"promptTokenCount": 10}})
    if call.path.endswith("/converse"):
        block = {"toolUse": {"toolUseId": "1", "name": "look", "input": {}}}
        output = {"message": {"content": [block if calls else {"text": SAID}]}}
        usage = {"inputTokens": 10, "outputTokens": 5}
        return Reply({"output": output, "stopReason": "end_turn", "usage": usage})
    if calls:
        return chat("", tool_calls=[{"id": "1", "function": {"name": "look", "arguments": "{}"}}])
    model = call.json.get("model")
    return chat(SAID if model == "a" else f"{model} says yes 8")


class Bench:
    def __init__(self, folder):
        self.project, self.server, self._seen = Project(folder), Server(respond), {}
        rows = [{"input": "é|x", "topic": "t", "said": said} for said in "ab"]
        others = [{"input": "else", "topic": "t", "said": "c"}]
        table = [list(rows[0]), *(list(row.values()) for row in rows)]
        files = {
            "app.py": APP,
            "app.mjs": SCRIPT,
            "answers.json": json.dumps({"c": [SAID, "é"]}, ensure_ascii=False),
            "others.json": {"c": "other"},
            "others.csv": "input\nelse\n",
            "others.yaml": {"cases": [{"input": "else", "expect": [FAILS]}]},
            "cases.csv": "input,topic,said|input\né,t,a|x\né,t,b|y\n",
            "cases.jsonl": "\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
            "cases.json": json.dumps({"rows": rows, "others": others}, ensure_ascii=False),
            "cases.yaml": json.dumps({"rows": rows, "others": others}, ensure_ascii=False),
            "cases.xlsx": workbook(Rows=table, Others=[["input"], ["else"]]),
            "cases.parquet": parquet({name: [row[name] for row in rows] for name in rows[0]}),
        }
        for name, content in files.items():
            self.project.write(name, content)
        for n in (1, 2):
            with closing(sqlite3.connect(folder / f"{n}.db")) as db:
                db.execute(f"CREATE TABLE t AS SELECT {n} AS n")

    def written(self, level, kind, given):
        """An evalfile with one of everything that `level` or `given` speaks of."""

        def at(name, /, **keys):
            return {k: v for k, v in (keys | given.get(name, {})).items() if v is not None}

        has = {level, *given}
        case = {"id": "c", "input": SAID, "vars": {"said": SAID, "usage": USAGE, **DATA}}
        if "turn" in has:
            case |= {"input": None, "turns": [at("turn", input="one")]}
        if "message" in has:
            case["input"] = {"messages": [at("message", role="user", content="one")]}
        cases = [at("case", **case, expect=[{"contains": "yes"}])]
        if "more" in given:
            cases.append(case | {"id": "listed", "expect": [FAILS]})
        suite = {"cases": cases}
        if level == "case_file":
            choice = {"cases.json": {"key": "rows"}, "cases.xlsx": {"sheet": "Rows"}}
            chosen = choice.get(kind.replace("yaml", "json"), {})
            suite = {"cases": at("case_file", file=kind, **chosen), "expect": [FAILS]}
        if "tool" in has:
            suite["tools"] = [at("tool", name="look", result="found")]
        target = at("target", **TARGETS.get(kind, TARGETS["echo"]))
        targets = at("targets", app=target)
        if kind == "by-tag":  # Its routes name targets and tags.
            targets |= {name: member(name) for name in "ab"}
            suite |= {"targets": "app", "tags": ["red", "blue"]}
        top = {"targets": targets, "suites": at("suites", s=at("suite", **suite))}
        top["thresholds"] = [at("threshold", min_pass_rate=0)]
        return json.dumps(at("top", **top), indent=1).replace("URL", self.server.origin)

    def observed(self, text, run=True):
        """What came of running it, or of loading it; or the UsageError."""
        if (text, run) not in self._seen:
            try:
                path = self.project.evalfile(text)
                self._seen[text, run] = self._run(path) if run else self._plan(path)
            except UsageError as error:
                self._seen[text, run] = error
        return self._seen[text, run]

    def _plan(self, path):
        plan = config.load(path, Selection())
        suites = [(s.title, s.description) for s in plan.suites]
        targets = [msgspec.structs.replace(t, declared={}, place=None) for t in plan.called]
        return suites, targets, plan.baseline, [t.rule for t in plan.thresholds], plan.app.paths

    def _run(self, path):
        self.server.calls.clear()
        report = evalrun.check(path)
        calls = sorted((c.method, c.path, c.body, str(_sent(c.headers))) for c in self.server.calls)
        found = msgspec.to_builtins(list(evalrun.results(report, evalfile=path)), enc_hook=str)
        gates = [(g.rule, g.suite, g.target, g.limit, g.status) for g in report.gates]
        gates += [g.reason for g in report.gates if g.rule == "min_pass_rate"]
        with Workspace(path, None) as workspace:
            cases = list(workspace.store.get(report.run.id).cases(report.run.suites[0].name))
        # Where nothing is called, the question is stored for judges and reports.
        is_free = report.run.targets[0].deterministic
        stored = [(info.name, info.tags, is_free and asked.messages) for info, asked in cases]
        return calls, _lasting(found), gates, stored


def _sent(headers):
    return sorted(item for item in headers.items() if item[0] != "content-length")


def _lasting(data):
    """Without what differs from run to run, or merely says where the key was written."""
    if isinstance(data, list | tuple):
        return list(map(_lasting, data))
    if not isinstance(data, dict):
        return data
    passing = ("first_token", "place", "run", "error", "location", "started")
    return {
        key: value == 2 if key == "latency" else _lasting(value)
        for key, value in data.items()
        if key not in passing
    }


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    made = Bench(tmp_path_factory.mktemp("keys"))
    yield made
    made.server.close()


@pytest.fixture(autouse=True)
def keys(monkeypatch, bench):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", bench.server.origin)
    monkeypatch.setenv("KEY", "the-first-key")
    monkeypatch.setenv("OTHER_KEY", "the-other-key")


def test_every_provider_is_a_kind_here():
    providers = set(LEVELS["target"]["properties"]["provider"]["enum"])
    assert providers <= {*VENDORS, *(target.get("provider") for target in TARGETS.values())}, (
        "add a target of the new provider to APPS or STAND_INS"
    )


def test_two_runs_of_one_project_look_the_same(bench):
    """Or every key would seem to have an effect."""
    for kind in [*APIS, *APPS, *STAND_INS, "random", "fusion"]:
        text = bench.written("target", kind, {})
        assert bench.observed(text) == bench.observed("\n" + text), kind


@pytest.mark.parametrize(
    ("level", "key"), [(level, key) for level in LEVELS for key in LEVELS[level]["properties"]]
)
def test_a_key_takes_effect_or_is_refused(bench, level, key):
    if key == "sandbox" and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    probe = KEYS[level].get(key)
    assert probe, f'say what {key} does: add "{key}": Try(VALUE) to KEYS["{level}"] in this file'
    run = isinstance(probe, Try)
    given, acted, ignored, refusal = probe.given if run else {}, [], [], None
    for kind in KINDS.get(level, ASKED):
        value = (
            probe.on.get(kind, probe.on.get(kind.partition(",")[0], probe.value))
            if run
            else probe.value
        )
        keyed = given | {level: given.get(level, {}) | {key: value}}
        after = bench.observed(bench.written(level, kind, keyed), run)
        if isinstance(after, UsageError):
            refusal = after
            assert all(m.place and m.place.line for m in after.mistakes), f"{kind}: {after}"
        else:
            before = bench.observed(bench.written(level, kind, given), run)
            (ignored if after == before else acted).append(kind)
            # What leaves the request as it was is applied after the answer, whoever gave that.
            if run and level != "target" and acted == ["openai"] and after[0] == before[0]:
                break
    if not run:
        assert (REPOSITORY / "tests" / probe.by).is_file()
        assert set(acted) == set(probe.on), refusal
    ignored = [kind for kind in ignored if kind not in probe.idle]
    assert not ignored, f"'{key}' is accepted and does nothing: make it act, or refuse it"
    assert acted or not run, f"this value is refused everywhere: {refusal}"


LOOK, BUY = (ToolCall(name=name, arguments={"q": 1}) for name in ("look", "buy"))
TEXTS = ["Yes", " Yes\n", "yes", "Y\ns", "Yesé", "Yes it so is", "Yes it is so", "x [Yes] [1]"]
TEXTS += [
    "It's",
    " It's ",
    "it's",
    "It’s",
    "it’s",
    "a [It's] b",
    "a [1300] 5",
    "a [B]",
    "B",
    "1300",
    "1302",
    "1.300",
    "I can't help with that. [Yes]",
]
TEXTS += ['{"a": 1}', '```json\n{"a": 1}\n```', 'x [{"a": 1}]', "Yes it is so, as the sun is up"]


def answer_with(*calls, cost, error=False):
    steps = [
        Step(kind="tool", name=c.name, input=c.arguments, output="ok", error=error) for c in calls
    ]
    return Answer(
        text="Yes" if cost < 1 else "No",
        tool_calls=calls,
        steps=tuple(steps),
        model_calls=1 + int(cost),
        usage=Usage(input=int(20 * cost)),
        finish_reason="stop" if cost < 1 else "length",
        context=("Yes, 1300" if cost < 1 else "No",),
        cost=cost,
        latency=cost,
    )


ANSWERS = [
    answer_with(LOOK, BUY, cost=0.1),
    answer_with(BUY, BUY, BUY, cost=5.0, error=True),
    answer_with(BUY, LOOK, cost=0.1),
    answer_with(LOOK, LOOK, BUY, ToolCall(name="other"), cost=0.1),
    *(Answer(text=text, context=("other",)) for text in TEXTS),
]


class Judge:
    def __init__(self, name, asked):
        self.name, self.asked = name, asked

    async def ask(self, request):
        self.asked.append((self.name, request.messages, request.embed))
        await asyncio.sleep(0)
        vectors = tuple((1.0, float(len(text) % 3)) for text in request.embed)
        return Answer(text='{"reason": "r", "pass": true, "score": 0.5}', vectors=vectors)


# Answers for the checks that the others would all fail.
OWN_ANSWERS = {
    "run_tests": ["done = 1 or [0]", "import time; time.sleep(0.2); done = 1", "pass"],
    "sql": ["SELECT 1 -- [x]", "WITH c(i) AS (SELECT 1 UNION SELECT i + 1 FROM c LIMIT 999) SELECT min(i) FROM c"],
    "ranking": ["x, Yes", "x, Yes, [B]"],
}  # fmt: skip


def placed(written, folder):
    written = written | {"db": written.get("db", "FOLDER/1.db")} if "sql" in written else written
    written = json.loads(json.dumps(written).replace("FOLDER", json.dumps(str(folder))[1:-1]))
    return (
        written | {"folder": written.get("folder", str(folder))} if "exec" in written else written
    )


def graded(written, folder):
    written, asked = placed(written, folder), []
    judges = {name: Judge(name, asked) for name in ("judge", "other")}
    answers = ANSWERS
    if "exec" in written:  # Each takes a process.
        answers = [ANSWERS[0], Answer(text="x [Yes]")]
    if texts := OWN_ANSWERS.get(next(iter(written))):
        answers = [Answer(text=text, context=("other",)) for text in texts]
    results = [grade([written], answer, judges, scores_matter=True).checks[0] for answer in answers]
    return [(r.name, r.status, r.score, r.weight, r.gate, r.actual) for r in results], asked


@pytest.mark.parametrize("kind", DEFINED["check"]["dependentSchemas"])
def test_each_option_of_a_check_takes_effect_or_is_refused(bench, kind, request):
    if kind == "run_tests":
        request.getfixturevalue("sandboxed")
    assert kind in CHECKS, f'add "{kind}": VALUE to CHECKS in this file'
    folder, plain = bench.project.folder, {kind: CHECKS[kind]}
    own = set(DEFINED["check"]["dependentSchemas"][kind]["propertyNames"]["enum"]) - {kind}
    assert own <= OPTIONS.keys(), "add a value for the new option to OPTIONS in this file"
    before = graded(plain, folder)
    for option in sorted(() if kind == "todo" else own):  # It is an error, whatever it has.
        variants = [plain | {option: value} for value in OPTIONS[option]]
        if valid := [each for each in variants if not checks.validate(spec(placed(each, folder)))]:
            assert any(graded(each, folder) != before for each in valid), f"{option} does nothing"

    foreign = json.dumps(
        plain | {(option := min(OPTIONS.keys() - own - {"files"})): OPTIONS[option][0]}
    )
    refusal = bench.observed(f"suites:\n s:\n  cases: [input: a]\n  expect: [{foreign}]", run=False)
    assert [(m.place.line, option in m.message) for m in refusal.mistakes] == [(4, True)]


@pytest.mark.parametrize(
    "rule", [key for key, probe in KEYS["threshold"].items() if key[:4] in ("min_", "max_")]
)
def test_a_rule_heeds_the_check_that_it_selects_or_refuses_it(bench, rule):
    probe, given = KEYS["threshold"][rule], KEYS["threshold"]["check"].given
    given = given | getattr(probe, "given", {})
    entry = {"min_pass_rate": None, rule: probe.value, "check": "first"}
    text = bench.written("threshold", "openai", given | {"threshold": entry})
    found = bench.observed(text, run=False)
    if isinstance(found, UsageError):
        assert "'check'" in str(found)
    elif isinstance(probe, Try):
        (gate,) = [g for g in evalrun.check(bench.project.evalfile(text)).gates if g.check]
        assert gate.rule == rule
