"""How often the gates cry wolf, and how often they miss: a seeded simulation of the real code.

Run it as `python -m tests.benchmarks.gates [TRIALS]`. Every trial draws a new suite, saves a
baseline of it and checks a new run against that, under the default gates.
"""

import json
import random
import sys
from statistics import mean, median

from msgspec.structs import replace

from evalrun.gates.baselines import from_run, wants_another
from evalrun.gates.early_stop import EarlyStop
from evalrun.gates.pairing import Reasks
from evalrun.gates.verdict import evaluate
from tests.analysis.rows import FAIL, PASS, Rows, case, many, rule
from tests.support.project import SHARED

SIZES = (20, 200, 1000)


def draw_rates(rng, size, flaky=None):
    """Each case's chance to pass: 70% stable, 20% flaky at uniform rates, 10% hard."""
    rates = [1.0] * (size * 7 // 10) + [flaky or rng.random() for _ in range(size // 5)]
    return rates + [0.0] * (size - len(rates))


def play(rng, blank, suites, wanted):
    """Asks every case once, then again for as long as `wanted` says."""

    def ask(rate):
        return (PASS if rng.random() < rate else FAIL,)

    for rows, rates in zip(blank.cases.values(), suites, strict=True):
        for position, rate in enumerate(rates):
            row = replace(rows[position], outcomes=ask(rate), extras=())
            while wanted(row):
                row = replace(row, extras=row.extras + ask(rate))
            rows[position] = row
    return blank


def checks(rng, suites, *changes):
    """Saves a baseline, then gives the report of a run after each change to the rates."""
    rows = Rows([c for n, rates in enumerate(suites) for c in many(len(rates), "-", suite=f"s{n}")])
    play(rng, rows, suites, lambda row: wants_another(row, False))
    baseline = from_run(rows, settled=True)
    wanted = Reasks(rows.run, (), baseline).wanted
    return [
        evaluate(play(rng, rows, [change(rates) for rates in suites], wanted), (), baseline)
        for change in changes
    ]


def unchanged(rates):
    return rates


def broken(rates):
    count = max(1, len(rates) // 50)
    return [0.0] * count + rates[count:]


def thinly_worse(rates):
    """Ten points off the pass rate, taken evenly from every case."""
    kept = 1 - 0.1 / mean(rates)
    return [rate * kept for rate in rates]


def red(reports):
    return f"{mean(report.verdict != 'pass' for report in reports):.1%}"


def regression_table(trials):
    print(f"{trials:,} trials a figure; half as many with ten suites and on GSM8K\n")
    print("| cases | false alarms | with ten suites | re-asks add | 2% broken | 10 points thin |")
    print("| --- | --- | --- | --- | --- | --- |")
    for size in SIZES:
        rng = random.Random(size)
        changes = (unchanged, broken, thinly_worse)
        runs = [checks(rng, [draw_rates(rng, size)], *changes) for _ in range(trials)]
        same, broke, thin = zip(*runs, strict=True)
        ten = [
            checks(rng, [draw_rates(rng, size) for _ in range(10)], unchanged)[0]
            for _ in range(trials // 2)
        ]
        reasks = mean(report.changes[0].reasks for report in same) / size
        print(
            f"| {size:,} | {red(same)} | {red(ten)} | {reasks:.1%} | {red(broke)} | {red(thin)} |"
        )
    # Rates near one third are the likeliest to look stable and then broken.
    rng = random.Random(0)
    worst = [checks(rng, [draw_rates(rng, 200, 0.3)], unchanged)[0] for _ in range(trials)]
    print(f"\nFalse alarms on 200 cases with every flaky case at 30%: {red(worst)}\n")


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
    print("| suite | pass rate | limit | disagrees | median calls |")
    print("| --- | --- | --- | --- | --- |")
    # The hardest limits: the one that just holds, and the one that just fails.
    for size in SIZES:
        passing = size * 4 // 5
        rows = Rows(many(passing, "P") + many(size - passing, "F"))
        for limit in (passing / size, (passing + 1) / size):
            early_stop_row(f"{size:,} cases", rows, limit, trials)
    ten = [case(ask, suite=f"s{n}") for n in range(10) for ask in "PPPPF" * 40]
    early_stop_row("ten of 200 cases", Rows(ten), 0.8, trials // 2)
    solutions = SHARED / "data" / "gsm8k" / "solutions.jsonl"
    if not solutions.exists():
        print("\nGSM8K is skipped: its data is not in ../shared/data/gsm8k")
        return
    with solutions.open(encoding="utf-8") as lines:
        right = [json.loads(line)["175b_verification"]["is_correct"] for line in lines]
    rows = Rows("P" if each else "F" for each in right)
    for limit in (0.2, 0.4525, 0.5, 0.56, 0.6726, 0.9):
        early_stop_row("GSM8K", rows, limit, trials // 2)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    regression_table(count)
    early_stop_table(count)
