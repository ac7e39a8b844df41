"""The four promises, held against random mixes of features.

Never green by accident; never red by noise or an outage; no paid answer lost or bought twice; no
secret in any file or output. EVALRUN_SEEDS=100-600 tries other seeds.
"""

import base64
import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import evalrun
from evalrun.cli import cli
from evalrun.engine import evidence
from tests.support import oracle
from tests.support.app_world import AppWorld
from tests.support.evalfiles import model, questions
from tests.support.project import COMMAND, Project, finish, wait_until
from tests.support.server import Reply
from tests.support.serving import serving
from tests.support.world import DOLLARS_A_CALL, KEY, World

SEEDS = range(*map(int, os.environ.get("EVALRUN_SEEDS", "0-16").split("-")))
APP_SEEDS = SEEDS if "EVALRUN_SEEDS" in os.environ else range(5)
CODES = {"pass": 0, "fail": 1, "undecided": 3}
WORDS = {"pass": "PASSED", "fail": "FAILED", "undecided": "UNDECIDED"}
FILES = ["--junit", "junit.xml", "--markdown", "report.md", "--html", "page.html"]
COUNTS = ("total", "passed", "failed", "errors")


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """One server, over the store that every seed uses."""
    home = Project(tmp_path_factory.mktemp("served"))
    with serving(home, "--db", "runs.db") as client:
        client.db = home.folder / "runs.db"
        yield client


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(seed, project, serve, http, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(evidence, "PAUSE", 0)
    os.environ.update(WORLD_KEY=KEY, EVALRUN_DB=str(http.db))
    rng = random.Random(seed)
    world = World(seed, rng, serve)
    user = User(world, project, http)
    project.evalfile(world.evalfile())
    if world.has_baseline:
        user.save_baseline()
    if rng.random() < 0.3:
        world.suites["s"]["new"] = []
    for number in range(3):
        if number == 0 or rng.random() < 0.5:
            world.change(rng.choice([0, 0.1, 0.1, 0.3, 0.8]))
            project.evalfile(world.evalfile())
        if rng.random() < 0.5:
            world.break_down()
        user.check_somehow()

    files = [*project.folder.rglob("*.*"), *http.db.parent.glob("runs.db*")]
    kept = b"".join(file.read_bytes() for file in files if file.is_file())
    assert KEY.encode() not in kept
    stored = set(re.findall(rb"\w{5} \w{4} #\w+-%d-\d+#" % seed, kept))
    # A few may lie across two pages of the file.
    assert len({sale.text.encode() for sale in world.sales} - stored) <= len(world.sales) // 50


@pytest.mark.parametrize("seed", APP_SEEDS)
def test_the_promises_hold_for_an_app_against_its_last_commit(
    seed, project, serve, tmp_path_factory
):
    rng = random.Random(seed)
    world = AppWorld(seed, rng, serve, project)
    os.environ.update(world.environment, CRASH_MARK=str(tmp_path_factory.mktemp("crash") / "mark"))
    command, right = ["check", "--against", "HEAD"], int(world.change == "harmful")
    calls = rng.randint(5, 30) if right else rng.randint(1, 4)
    print({name: value for name, value in vars(world).items() if isinstance(value, bool | str)})

    def kept():
        files = (file for file in project.folder.rglob("*") if ".git" not in file.parts)
        return b"".join(file.read_bytes() for file in files if file.is_file())

    if world.mishap in ("kill", "terminate"):
        world.sells = calls
        process = project.start(*command)
        assert world.hanging.wait(60)
        if world.mishap == "kill":  # That may cost the answers of its last few milliseconds.
            wait_until(lambda: all(sale.encode() in kept() for sale in world.sales))
            process.kill()
        else:
            process.terminate()
            assert next(line for line in process.stderr if line.startswith("Stopping"))
        world.release.set()
        ran = finish(process)
        world.sells = float("inf")
        assert ran.code in (-signal.SIGKILL, 143)
    elif world.mishap == "budget":
        ran = project.run(*command, "--budget", calls * DOLLARS_A_CALL)
        assert ran.code in (right, 3)
        assert world.paid <= calls + 3  # What a model's first call will cost is not known.
    else:
        world.is_down = world.mishap == "outage"
        ran = project.run(*command)
        assert ran.code in ((3,) if world.is_down else (right, 3))
        world.is_down = False
    resumed = project.run("check", "--resume", "latest", *FILES)
    assert resumed.code == right, resumed.out + resumed.err

    results = project.run("results", "--reasks", "--detail", "--format", "json").out
    lost = [sale for sale in world.sales if sale not in results]
    # What an app had in hand when it died is known only if it was observed.
    assert len(lost) <= (4 if world.mishap == "crash" else 0), lost
    paid = world.paid
    assert (project.run("check", "--resume", "latest").code, world.paid) == (right, paid)
    assert KEY.encode() not in kept() and KEY not in ran.out + ran.err + results
    assert project.git("status", "--short", "-uno") == "M rules.txt" * (world.change != "same")


def test_no_key_is_kept_or_shown_however_it_travels(project, serve):
    keys = {name: f"Hq{number}Zn/T4+vB0xLp03Mm=" for number, name in enumerate("ABCDEF")}

    def echoed(call):
        key = call.headers["authorization"].removeprefix("Bearer ")
        spelt = [quote(key), json.dumps(key).replace("/", "\\/"), _base64(f"me:{key}")]
        return Reply("." * 570 + " ".join(spelt), 400) if call.prompt == "q0" else " ".join(spelt)

    server = serve(echoed)
    project.write(".env", f"DB=sql://app:{quote(keys['C'], '')}@db\nDB_PASSWORD=Hq9Zn7\n")
    project.write(".env.local", f"ONLY_THE_APP={keys['D']}\n")
    project.write(
        "app.py",
        """
        import logging, os
        def answer(question):
            known = os.environ["DB"] + " " + os.environ["DB_PASSWORD"] + open(".env.local").read()
            logging.warning(known)
            if question == "q0":
                raise OSError(known)
            return {"output": "." * 150 + known, "metadata": {known: 1}}
        """,
    )
    fails = [sys.executable, "-c", "import sys; sys.exit(sys.argv[2] + '.' * 1990)"]
    hook = {"provider": "http", "url": "${HOOK}", "body": "{{ prompt }}", "retries": 0}
    targets = {
        "model": model(server, api_key_env="A"),
        "app": {"provider": "python", "function": "app.py:answer"},
        "given": {"provider": "exec", "command": [*fails, "--as", "${B}"]},
        "written": {"provider": "exec", "command": [*fails, "--api-key", keys["E"]]},
        "hook": hook,
    }
    project.evalfile(questions(2, None, check="never") | {"targets": targets})
    address = f"{serve(lambda call: Reply(call.path, 404)).url}/{quote(keys['F'], '')}"
    env = {"A": keys["A"], "B": keys["B"], "HOOK": address}
    commands = [["check", *FILES], ["export", "-o", "run.jsonl"], ["results"]]
    ran = [project.run(*command, env=env) for command in commands]
    assert [each.code for each in ran] == [1, 0, 0]

    files = [*project.folder.glob(".evalrun/*"), *map(project.folder.joinpath, FILES[1::2])]
    kept = [file.read_bytes().decode("latin-1") for file in [*files, project.folder / "run.jsonl"]]
    kept += [*_documents(kept[-2]).values(), *(each.out + each.err for each in ran)]
    assert "[secret]" in ran[0].err and "[secret]" in ran[2].out
    for text in kept:
        assert not re.search(r"Hq\dZn|Lp03Mm|" + _base64(f"me:{keys['A']}")[6:18], text)


def _base64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("variable", ["APP_ENV", "DB_PASSWORD"])
def test_a_word_from_the_environment_costs_no_gate_and_no_call(project, serve, variable):
    os.environ[variable] = "production"
    server = serve(lambda call: f"{call.prompt} is in production")
    cases = [{"input": "good"}, {"id": "production-1", "input": "bad", "tags": ["production"]}]
    evalfile = project.evalfile(
        {
            "targets": {"production": model(server, headers={"X-Env": f"${{{variable}}}"})},
            "suites": {"s": {"expect": [{"contains": "good"}], "cases": cases}},
            "thresholds": [
                {"min_pass_rate": 0.5},
                {"target": "production", "tag": "production", "min_pass_rate": 1},
            ],
        }
    )
    assert evalrun.check(evalfile).verdict == "fail"
    paid = len(server.calls)
    evalrun.run(evalfile, cache=True)
    last = list(evalrun.results("latest", evalfile=evalfile))[-1]
    assert (last.case, last.answer.text) == ("production-1", "bad is in production")
    assert len(server.calls) == paid


_IN_THE_BACKGROUND = ["sh", "-c", 'trap "" INT; exec "$0" "$@"', COMMAND]
_FROM_PYTHON = [sys.executable, "-c", "import evalrun; evalrun.check(concurrency=3)"]


@pytest.mark.parametrize(
    ("command", "sent", "code"),
    [
        ([COMMAND, "check", "-q", "--concurrency=3"], signal.SIGINT, 130),
        ([*_IN_THE_BACKGROUND, "check", "--concurrency=3"], signal.SIGTERM, 143),
        ([COMMAND, "check", "--concurrency=3"], None, 3),
        (_FROM_PYTHON, signal.SIGINT, -signal.SIGINT),
        (_FROM_PYTHON, signal.SIGTERM, -signal.SIGTERM),
    ],
    ids=["ctrl-c", "terminated", "cancel", "python-ctrl-c", "python-terminated"],
)
def test_a_stop_loses_no_call_in_flight_and_starts_none(project, serve, command, sent, code):
    release = threading.Event()
    server = serve(lambda call: release.wait(60) and call.prompt)
    evalfile = project.evalfile(questions(8, model(server)))
    with subprocess.Popen(
        command, cwd=project.folder, stderr=subprocess.PIPE, text=True
    ) as process:
        wait_until(lambda: len(server.calls) == 3)
        stop = (
            process.send_signal if sent else lambda _: evalrun.cancel("latest", evalfile=evalfile)
        )
        (stopping := threading.Thread(target=stop, args=[sent])).start()
        said = next(line for line in process.stderr if line.startswith("Stopping"))
        release.set()
        stopping.join()
        process.communicate(timeout=60)
    assert "3 calls in flight" in said
    assert (process.returncode, len(server.calls)) == (code, 3)
    assert (evalrun.check(evalfile, resume="latest").verdict, len(server.calls)) == ("pass", 8)


def test_stopping_the_server_loses_no_call_in_flight(project, serve):
    release = threading.Event()
    server = serve(lambda call: release.wait(60) and call.prompt)
    evalfile = project.evalfile(questions(8, model(server)))
    with serving(project) as client:
        client.post("/api/evals", json={"suiteId": "s", "model": "t", "concurrency": 3})
        wait_until(lambda: len(server.calls) == 3)
        client.process.terminate()
        assert next(line for line in client.process.stderr if line.startswith("Stopping"))
        release.set()
        client.process.wait(60)
    evalrun.run(evalfile, resume="latest")
    assert len(server.calls) == 8


@pytest.mark.parametrize("judged_by", ["max_p95_latency", "max_p95_first_token", "check"])
def test_latency_is_never_red_by_our_own_queue(project, serve, judged_by):
    under_way, crowded = threading.Lock(), []

    def respond(call):
        crowded.append(under_way.locked())
        with under_way:
            time.sleep(0.03)
        return call.prompt

    evalfile = questions(10, model(serve(respond)))
    if judged_by != "check":
        evalfile["thresholds"] = [{judged_by: "55ms"}]
    else:
        evalfile["suites"]["s"]["expect"] = [{"latency": "55ms"}]
    evalrun.run(project.evalfile(evalfile))
    assert crowded == [False] * 10


class User:
    def __init__(self, world, project, http):
        self.world, self.rng, self.project, self.http = world, world.rng, project, http
        self.baseline = {}
        self.cached_version = None  # Of the models, when every answer of theirs is stored.

    def run(self, *arguments):
        arguments = [str(each) for each in arguments]
        ran = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        print("$ evalrun", *arguments, f"\n{ran.output[-1500:]}[exit {ran.exit_code}]")
        assert KEY not in ran.output
        return ran

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json").stdout)

    def save_baseline(self):
        world = self.world
        assert (self.run("check").exit_code, world.server.calls) == (2, [])
        self.begin({})
        resume = []
        if self.rng.random() < 0.3:
            world.down = {("a", "s0")}
            assert self.run("baseline", "save", "--asks", oracle.ASKS).exit_code == 3
            assert not Path("baseline.json").exists()
            world.down, resume = set(), ["--resume", "latest"]
        assert self.run("baseline", "save", "--asks", oracle.ASKS, *resume).exit_code == 0
        sheets = self.sheets("latest", stopped=False)
        self.baseline = {(key[1], case): row for key in sheets for case, row in sheets[key].items()}
        for row in self.baseline.values():
            assert len(row.grades) == oracle.ASKS
        self.assert_nothing_was_bought_twice()

    def begin(self, options):
        self.options = options
        self.sold, self.judged = len(self.world.sales), len(self.world.judged)
        self.reasks = defaultdict(set)

    def check_somehow(self):
        world, rng = self.world, self.rng
        filters = [{"tags": ["x"]}, {"cases": ["s0", "s2"]}, {"suites": ["s"]}, {"sample": 2}]
        filters += [{"targets": rng.sample(world.targets, 1)}]
        options = rng.choice(filters) if rng.random() < 0.35 else {}
        way = rng.choice(["plain", "python", "budget", "early", "shards", "stored", "regraded"])
        if "sample" in options and way in ("budget", "early", "shards"):
            way = "plain"  # Only the results tell which cases were drawn.
        whole = not options and not world.down and way in ("plain", "python", "stored")
        self.begin(options | {"cache": rng.random() < 0.4})
        run_id = getattr(self, f"check_{way}")(_flags(self.options))
        if self.options["cache"] and self.cached_version == world.version and not self.baseline:
            assert len(world.sales) == self.sold
            assert world.judge_leaks or len(world.judged) == self.judged
        self.cached_version = world.version if whole else None

        world.down = set()
        if self.options["cache"] or way not in ("shards", "regraded"):
            self.gate("--resume", run_id, whole=True)
        if way not in ("shards", "regraded"):
            self.assert_nothing_was_bought_twice(slack=way in ("budget", "early"))

    def check_plain(self, flags):
        return self.gate(*flags)

    def check_python(self, flags):
        report = evalrun.check(**self.options)
        assert KEY not in repr(report)
        self.run("get", report.run.id, *FILES)
        self.hold(report.run.id, report.exit_code, stopped=False)
        return report.run.id

    def check_budget(self, flags):
        calls = self.rng.randint(3, 40)
        run_id = self.gate(*flags, "--budget", calls * DOLLARS_A_CALL, stopped=True)
        paid = len(self.world.sales) - self.sold + len(self.world.judged) - self.judged
        assert paid <= calls + 2  # What a model's first call will cost is not known.
        return run_id

    def check_early(self, flags):
        return self.gate(*flags, "--early-stop", stopped=True)

    def check_shards(self, flags):
        count = self.rng.randint(2, 3)
        files = [f"shard{number}.jsonl" for number in range(1, count + 1)]
        for number, file in enumerate(files, 1):
            self.run("run", *flags, "--shard", f"{number}/{count}")
            self.run("export", "-o", file)
        self.gate("--run", "latest", stopped=True)
        assert self.run("merge", *files[1:]).exit_code == 2
        assert self.run("merge", *files).exit_code == 0
        return self.gate("--run", "latest")

    def check_stored(self, flags):
        ran = self.run("run", *flags)
        errors = any(each["status"] == "error" for each in self.json("results"))
        assert ran.exit_code == (3 if errors else 0)
        return self.gate("--run", "latest")

    def check_regraded(self, flags):
        self.run("run", *flags)
        sold = len(self.world.sales)
        self.run("regrade", "latest", *["--cache"] * self.options["cache"])
        assert len(self.world.sales) == sold
        return self.gate("--run", "latest")

    def gate(self, *flags, stopped=False, whole=False):
        form = self.rng.choice(["table", "json"])
        ran = self.run("check", *flags, *FILES, "--format", form)
        assert ran.exit_code in ((0, 1) if whole else (0, 1, 3))
        run_id = flags[1] if whole else self.json("list", "--limit", 1)[0]["id"]
        self.hold(
            run_id,
            ran.exit_code,
            stopped=stopped,
            **{"table" if form == "table" else "as_json": ran.stdout},
        )
        return run_id

    def hold(self, run_id, code, *, stopped, table=None, as_json=None):
        """The exit code is the oracle's, and every report tells the same."""
        sheets = self.sheets(run_id, stopped=stopped)
        report = json.loads(as_json) if as_json else self.json("get", run_id)
        verdict = report["verdict"]
        assert code == CODES[verdict]
        if not any("Settled early" in gate["reason"] for gate in report["gates"]):
            rows = {key: list(sheet.values()) for key, sheet in sheets.items()}
            assert verdict in oracle.verdicts(
                rows, self.world.thresholds, compared=bool(self.baseline)
            )

        assert {(score["suite"], score["target"]) for score in report["scores"]} == set(sheets)
        for score in report["scores"]:
            rows = sheets[score["suite"], score["target"]].values()
            counts = Counter(status for row in rows for status in row.statuses)
            assert (score["passed"], score["failed"]) == (counts["pass"], counts["fail"])
            assert counts["error"] <= score["errors"] <= counts["error"] + counts["missing"]
        self.assert_reports_agree(run_id, report, table or self.run("get", run_id).stdout)

    def assert_reports_agree(self, run_id, report, table):
        verdict, word = report["verdict"], WORDS[report["verdict"]]
        assert table.splitlines()[-1].startswith(f"{word}:")
        assert Path("report.md").read_text("utf-8").startswith(f"## evalrun {word.lower()}")
        junit = ElementTree.parse("junit.xml").getroot()
        failures, errors = (len(junit.findall(f".//{tag}")) for tag in ("failure", "error"))
        assert ("fail" if failures else "undecided" if errors else "pass") == verdict
        assert (junit.get("failures"), junit.get("errors")) == (str(failures), str(errors))

        scores = [[score[name] for name in COUNTS] for score in report["scores"]]
        python = evalrun.get_run(run_id)
        assert python.verdict == verdict
        assert [[getattr(score, name) for name in COUNTS] for score in python.scores] == scores
        passed = sum(score["passed"] for score in report["scores"])
        served = self.http.get(f"/api/evals/{run_id}")
        assert (served.json()["verdict"], served.json()["summary"]["passed"]) == (verdict, passed)

        page = _documents(Path("page.html").read_text("utf-8"))
        assert KEY not in served.text + "".join(page.values())
        viewed = self.http.get(f"/api/viewer/runs/{run_id}").json()
        for overview in (viewed, json.loads(page[f"runs/{run_id}"])):
            assert overview["verdict"]["word"] == word
        cells = [cell for row in json.loads(page[f"runs/{run_id}/grid"]) for cell in row[5] if cell]
        assert sum(cell[1] for cell in cells) == passed

    def sheets(self, run_id, *, stopped):
        """The stored results as the oracle's rows, each held against what the models said."""
        world, options = self.world, self.options
        results = self.json("results", run_id, "--reasks")
        drawn = {each["case"] for each in results}
        sheets = {}
        for suite in options.get("suites", world.suites):
            cases = {
                case: tags
                for case, tags in world.suites[suite].items()
                if case in options.get("cases", [case])
                if tags or "tags" not in options
                if case in drawn or "sample" not in options
            }
            assert len(cases) == options.get("sample", len(cases))
            for target in options.get("targets", world.targets) if cases else ():
                sheets[suite, target] = {
                    case: oracle.Row(
                        tags, ["missing"] * world.repeats, before=self.baseline.get((target, case))
                    )
                    for case, tags in cases.items()
                }
        used = Counter((each["target"], each["output"]) for each in results if each["output"])
        assert max(used.values(), default=1) == 1
        for each in results:
            self.assert_true(each)
            row = sheets[each["suite"], each["target"]][each["case"]]
            if each["repeat"] < world.repeats:
                row.statuses[each["repeat"]] = each["status"]
            else:
                row.extras.append(each["status"])
                self.reasks[each["case"]].add(each["repeat"])
        rows = [row for sheet in sheets.values() for row in sheet.values()]
        assert stopped or not any("missing" in row.statuses for row in rows)
        return sheets

    def assert_true(self, result):
        world = self.world
        if result["status"] == "error" and result["repeat"] >= world.repeats:
            return  # It stays in the run, though what was down may be up by now.
        if result["status"] == "error":
            assert any((part, result["case"]) in world.down for part in ("a", "b", "judge"))
            return
        number = int(result["output"].rstrip("#").rpartition("-")[2])
        served_by = result["served_by"] or result["target"]
        assert world.sales[number] == (served_by, world.version, result["case"], result["output"])
        assert result["status"] == world.status_of(result["output"])
        may_be_cached = self.options.get("cache") and result["repeat"] < world.repeats
        assert may_be_cached or number >= self.sold

    def assert_nothing_was_bought_twice(self, slack=False):
        """`slack`: a stop may have cut short the extra asks of one round, which are not redone."""
        world = self.world
        bought = Counter((sale.model, sale.case) for sale in world.sales[self.sold :])
        for (_, case), count in bought.items():
            assert count <= world.repeats + len(self.reasks[case]) + 8 * slack
        judged = world.judged[self.judged :]
        assert world.judge_leaks or len(judged) == len(set(judged))


def _flags(options):
    flags = [*options.get("suites", ()), *["--cache"] * options["cache"]]
    for name in ("tags", "cases", "targets"):
        flags += [f"--{name[:-1]}={value}" for value in options.get(name, ())]
    return flags + ([f"--sample={options['sample']}"] if "sample" in options else [])


def _documents(page):
    packed = re.findall(r'data-name="([^"]+)">([^<]*)<', page)
    return {name: zlib.decompress(base64.b64decode(text)).decode() for name, text in packed}
