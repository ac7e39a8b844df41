"""A decided gate must come out the same for every outcome of the errored and missing results."""

import random
from collections import Counter

from msgspec.structs import replace

from evalrun.core.results import CheckOutcome, Outcome
from evalrun.gates.baselines import from_run
from evalrun.gates.verdict import evaluate
from tests.analysis.rows import ERROR, Rows, case, rule

LIMITS = {
    "min_pass_rate": (0, 0.3, 0.5, 0.8),
    "min_score": (0.2, 0.5, 0.7),
    "min_case_pass_rate": (0.3, 0.5, 1),
    "max_p95_latency": (0.5, 1, 2),
    "max_cost": (0.5, 2, 20),
    "max_regressions": (0, 1, 3),
    "max_drop": (0, 0.1, 0.4),
}
SELECTORS = ({}, {"tags": ("x",)}, {"check": "tone"})


def graded(rng, rate, extreme=False):
    status, tone = ("pass" if rng.random() < rate else "fail" for _ in range(2))
    score, size = (rate, 99 * (1 - rate)) if extreme else (rng.random(), rng.random())
    checks = (CheckOutcome("tone", tone, score),)
    return Outcome(status, score, latency=size, target_cost=size, checks=checks)


def suite(rng, size, repeats, rate, unknown):
    def ask():
        return rng.choice([ERROR, None]) if rng.random() < unknown else graded(rng, rate)

    return [
        case([ask() for _ in range(repeats)], tags=("x",) * (n % 2 == 0), check_names=("tone",))
        for n in range(size)
    ]


def filled(rng, row, rate, extreme):
    known = [outcome for outcome in row.outcomes if outcome.status != "error"]
    fresh = [graded(rng, rate, extreme) for _ in range(row.repeats - len(known))]
    return replace(row, outcomes=(*known, *fresh))


def trial(rng):
    """The status of each gate with unknown results, and in three worlds where they are known."""
    size, rate = rng.choice([3, 12, 25]), rng.choice([0.05, 0.5, 0.9])
    baseline = from_run(Rows(suite(rng, size, 1, 0.9, 0), recorded=True), settled=True)
    thresholds = [rule(name, rng.choice(LIMITS[name]), **rng.choice(SELECTORS)) for name in LIMITS]
    now = suite(rng, size, rng.randint(1, 3), rate, rng.choice([0.05, 0.3]))
    worlds = [now]
    for luck, extreme in ((0, True), (1, True), (0.5, False)):
        worlds.append([filled(rng, row, luck, extreme) for row in now])
    gates = (evaluate(Rows(each, recorded=True), thresholds, baseline).gates for each in worlds)
    return zip(*gates, strict=True)


def test_no_outcome_of_the_errors_flips_a_decided_gate():
    tried = Counter()
    for seed in range(150):
        for gate, *known in trial(random.Random(seed)):
            tried[gate.rule, gate.status] += 1
            statuses = {each.status for each in known}
            if gate.status != "undecided":
                assert statuses == {gate.status}, (seed, gate)
            elif not gate.reason.startswith("No result"):
                assert statuses == {"pass", "fail"}, (seed, gate)
    assert len(tried) == 3 * len(LIMITS)
