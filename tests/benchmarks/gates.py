"""How often the gates cry wolf, and how often they miss: a seeded simulation of the real code.

Run it as `python -m tests.benchmarks.gates [TRIALS [TABLE...]]`. Every trial draws a new suite.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import mean, median

from evalrun.gates.early_stop import EarlyStop
from evalrun.gates.verdict import evaluate
from tests.analysis.rows import Rows, case, many, rule
from tests.gates.simulation import Check, agent, best, saved, steady, thin, unchanged
from tests.support.project import SHARED
from tests.support.server import Server

SIZES = (20, 200, 1000)
WORLDS = (steady, agent)
SIDES = ("`--against`", "baseline file")
CHANGES = {
    "nothing changed": unchanged,
    "one case breaks": best(0, 0),
    "10% halved": best(0.1, 0.5),
    "25% halved": best(0.25, 0.5),
    "10 points thin": thin,
}


def trial(rng, world, side, change, size=50, suites=1, drift=unchanged):
    """The change hits the first suite. The drift comes after the baseline, and hits both sides."""
    before = [world(rng, size) for _ in range(suites)]
    today = [drift(rates) for rates in before]
    now = [change(today[0]), *today[1:]]
    if side == "`--against`":
        return Check(rng, now, old=today)
    return Check(rng, now, baseline=saved(rng, before, format=1 if side == "format 1" else 2))


def show(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*names):
    show(*names)
    show(*["---"] * len(names))


def red(checks):
    return f"{mean(each.verdict != 'pass' for each in checks):.1%}"


def figures(trials, world, side, changes=CHANGES, size=50, suites=1, **more):
    cells, calls = [], ""
    for name, change in changes.items():
        rng = random.Random(f"{world.__name__} {side} {name} {size} {suites}")
        checks = (trial(rng, world, side, change, size, suites, **more) for _ in range(trials))
        verdicts, asked = zip(*((each.verdict, each.calls) for each in checks), strict=True)
        cells.append(f"{mean(verdict != 'pass' for verdict in verdicts):.1%}")
        calls = calls or f"{mean(asked) / size / suites:.2f}"
    return [*cells, calls]


def main_table(trials):
    heading("50 cases", "compared with", *CHANGES, "calls a case, unchanged")
    for world in WORLDS:
        for side in (*SIDES, "format 1"):
            show(world.__name__, side, *figures(trials, world, side))


def sizes_table(trials):
    heading("cases", "world", "compared with", *CHANGES, "calls a case, unchanged")
    for name, size, suites, fewer in (
        ("5", 5, 1, 5),
        ("20", 20, 1, 5),
        ("200", 200, 1, 10),
        ("1,000", 1000, 1, 25),
        ("ten suites of 50", 50, 10, 20),
    ):
        for world in WORLDS:
            for side in SIDES:
                found = figures(trials // fewer, world, side, size=size, suites=suites)
                show(name, world.__name__, side, *found)


def alarms_table(trials):
    """False alarms alone: in large suites, in worlds that the model does not expect, with drift."""

    def flat(rate):
        return lambda rng, size: [rate] * size

    def drifting(rates):
        return thin(rates, 0.1)

    heading("nothing changed", *(f"{side}: red, calls" for side in (*SIDES, "format 1")))
    for name, world, fewer, more in (
        ("50 cases at 50%", flat(0.5), 4, {}),
        ("50 cases at 90%", flat(0.9), 4, {}),
        ("50 cases at 97%", flat(0.97), 4, {}),
        ("5,000 steady cases", steady, 25, {"size": 5000}),
        ("50 steady cases, the provider 10 points worse", steady, 4, {"drift": drifting}),
    ):
        one = {"": unchanged}
        cells = [figures(trials // fewer, world, side, one, **more) for side in SIDES]
        # It is quick, and the nearest to its limit.
        cells.append(figures(trials // fewer if more else trials, world, "format 1", one, **more))
        show(name, *(", ".join(each) for each in cells))


def missed_table(trials):
    """Whether a fall of the size that a green verdict names is indeed caught."""
    heading("cases", "world", "compared with", "the fall that it names", "red after that fall")
    for size, fewer in ((20, 10), (50, 10), (200, 20)):
        for world in WORLDS:
            for side in SIDES:
                rng = random.Random(size)
                green = [trial(rng, world, side, unchanged, size).report for _ in range(10)]
                fall = mean(report.changes[0].could_miss for report in green)
                checks = (
                    trial(rng, world, side, lambda rates, fall=fall: thin(rates, fall), size)
                    for _ in range(trials // fewer)
                )
                show(size, world.__name__, side, f"{fall:.1%}", red(checks))


def rates_table(trials):
    heading("50 cases", "rule", "red", "calls a case")
    rng = random.Random(0)
    for rate in (0.93, 0.9, 0.85, 0.8):
        limit = [rule("min_pass_rate", 0.9)]
        checks = [Check(rng, [[rate] * 50], thresholds=limit) for _ in range(trials)]
        calls = f"{mean(each.calls for each in checks) / 50:.2f}"
        show(f"an app at {rate:.0%}", "`min_pass_rate: 90%`", red(checks), calls)
    for name, points in (
        ("other cases, no worse", 0),
        ("5 points worse", 0.05),
        ("10 points worse", 0.1),
    ):
        checks = []
        for _ in range(trials // 4):
            old = agent(rng, 50)
            now = thin(rng.sample(old, len(old)), points)
            checks.append(Check(rng, [now], old=[old], thresholds=[rule("max_net_drop", 0.01)]))
        calls = f"{mean(each.calls for each in checks) / 50:.2f}"
        show(f"another model: {name}", "`max_net_drop: 1%`", red(checks), calls)


def _command_runs(trials, delay, change, *commands):
    """The installed command against a model on loopback: the exit codes, rounds and calls.

    Rounds are the longest chain of calls that each began after the one before had ended. That is
    the time in answers, which a busy machine can only make longer.
    """
    rng, rates, ended = random.Random(1), {}, [0]

    def respond(call):
        depth = max(ended) + 1
        time.sleep(delay)
        ended.append(depth)
        return "right" if rng.random() < rates[call.json["model"]][int(call.prompt)] else "wrong"

    with tempfile.TemporaryDirectory() as folder, closing(Server(respond)) as server:
        targets = {
            n: {"provider": "openai", "model": n, "base_url": server.url} for n in ("old", "new")
        }
        suite = {"cases": [{"input": str(n)} for n in range(50)], "expect": [{"exact": "right"}]}
        Path(folder, "evalfile.yaml").write_text(
            json.dumps({"targets": targets, "suites": {"s": suite}})
        )
        for _ in range(trials):
            rates["old"] = steady(rng, 50)
            rates["new"] = change(rates["old"])
            for command in commands:
                server.calls.clear()
                ended[:] = [0]
                words = [sys.executable, "-m", "evalrun", *command.split(), "--target", "new"]
                code = subprocess.run(
                    words, cwd=folder, capture_output=True, check=False
                ).returncode
                yield code, max(ended), len(server.calls) / 50


def command_table(trials):
    """A cross-check of the simulation, and the time that extra asks take."""
    heading("steady, 50 cases, `--against`", "runs", "red", "calls a case")
    for name in ("nothing changed", "10% halved"):
        runs = list(_command_runs(trials // 25, 0, CHANGES[name], "check --against @old"))
        reds = sum(code != 0 for code, _, _ in runs)
        show(name, len(runs), reds, f"{mean(calls for _, _, calls in runs):.2f}")
    for flags in ("", " --concurrency 50"):
        commands = (f"run{flags}", f"check --against @old{flags}")
        rounds = [each for _, each, _ in _command_runs(trials // 40, 1, unchanged, *commands)]
        once, compared = mean(rounds[::2]), rounds[1::2]
        print(
            f"One-second model{flags}: a pass takes {once:.1f} rounds; "
            f"compared, {mean(compared):.1f} and at most {max(compared)}"
        )


def stop_early(rng, rows, thresholds):
    """The verdict of a run with --early-stop, and how many cases it asked."""
    order = [drawn for suite in rows.run.suites for drawn in _by_case(rows, suite)]
    rng.shuffle(order)
    watcher = EarlyStop(rows, thresholds, None)
    for asked, drawn in enumerate(order, 1):
        if watcher.observe(drawn):
            failed = any(gate.status == "fail" for gate in watcher.settled)
            return "fail" if failed else "pass", asked
    return evaluate(rows, thresholds, None).verdict, len(order)


def _by_case(rows, suite):
    return zip(*(rows.rows(suite.name, target) for target in suite.targets), strict=True)


def early_stop_row(name, rows, limit, trials):
    rng, thresholds = random.Random(name), [rule("min_pass_rate", limit)]
    whole = evaluate(rows, thresholds, None)
    verdicts, asked = zip(*(stop_early(rng, rows, thresholds) for _ in range(trials)), strict=True)
    wrong = mean(verdict != whole.verdict for verdict in verdicts)
    share = median(asked) / rows.run.expected
    rate = whole.scores[0].pass_rate
    print(
        f"| {name} | {rate:.1%} | {limit:.1%} | {wrong:.1%} | {median(asked):,.0f} ({share:.0%}) |"
    )


def early_stop_table(trials):
    trials *= 2
    print("| suite | pass rate | limit | disagrees | median calls |")
    print("| --- | --- | --- | --- | --- |")
    # The hardest limits: the one that just holds, and the one that just fails.
    for size in SIZES:
        passing = size * 4 // 5
        rows = Rows(many(passing, "P") + many(size - passing, "F"), recorded=True)
        for limit in (passing / size, (passing + 1) / size):
            early_stop_row(f"{size:,} cases", rows, limit, trials)
    ten = [case(ask, suite=f"s{n}") for n in range(10) for ask in "PPPPF" * 40]
    early_stop_row("ten of 200 cases", Rows(ten, recorded=True), 0.8, trials // 2)
    solutions = SHARED / "data" / "gsm8k" / "solutions.jsonl"
    if not solutions.exists():
        print("\nGSM8K is skipped: its data is not in ../shared/data/gsm8k")
        return
    with solutions.open(encoding="utf-8") as lines:
        right = [json.loads(line)["175b_verification"]["is_correct"] for line in lines]
    rows = Rows(("P" if each else "F" for each in right), recorded=True)
    for limit in (0.2, 0.4525, 0.5, 0.56, 0.6726, 0.9):
        early_stop_row("GSM8K", rows, limit, trials // 2)


TABLES = {
    "main": main_table,
    "sizes": sizes_table,
    "alarms": alarms_table,
    "missed": missed_table,
    "rates": rates_table,
    "command": command_table,
    "early": early_stop_table,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or TABLES:
        TABLES[name](int(sys.argv[1]) if len(sys.argv) > 1 else 500)
        print()
