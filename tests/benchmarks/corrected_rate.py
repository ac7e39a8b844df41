"""How often a corrected rate holds the truth: python -m tests.benchmarks.corrected_rate

Each trial draws a run's answers and a judge's verdicts, labels the first of them, and asks the code
behind `calibrate --run`.
"""

import random
from statistics import fmean, median
from typing import NamedTuple

from evalrun.advice.agreement import target_rate
from evalrun.api.labelling import Graded

# The chance that it passes a good answer, and a bad one.
JUDGES = {
    "90% right": (0.9, 0.1),
    "lenient": (0.98, 0.5),
    "harsh": (0.6, 0.02),
    "a coin": (0.5, 0.5),
    "passes nearly all": (0.97, 0.95),
}
RATES = (0.02, 0.1, 0.3, 0.5, 0.8, 0.9, 0.98)


class Measured(NamedTuple):
    covers_chance: float  # The rate that the answers were drawn at,
    covers_run: float  # and the share of them that is good.
    narrowing: float  # Its width over that of the labels alone.
    saved: float


def simulate(judge, rate, labels, trials, answers=1000, skips_bad=0.0):
    """`skips_bad`: the chance that a bad answer is left without a label."""
    draw = random.Random(f"{judge} {rate} {labels} {answers}").random
    if_good, if_bad = JUDGES[judge]
    both = [[Graded("", str(n), v, "", "", n, 0) for v in (False, True)] for n in range(answers)]
    found = []
    for _ in range(trials):
        good = [draw() < rate for _ in range(answers)]
        order = [both[n][draw() < (if_good if g else if_bad)] for n, g in enumerate(good)]
        marks = enumerate(good[:labels])
        drawn = {str(n): "pass" if g else "fail" for n, g in marks if g or draw() >= skips_bad}
        if corrected := target_rate("", order, drawn).corrected:
            (low, high), (alone_low, alone_high) = corrected.interval, corrected.labels_alone
            covers = low <= rate <= high, low <= fmean(good) <= high
            found.append((*covers, (high - low) / (alone_high - alone_low), corrected.labels_saved))
    *means, saved = zip(*found, strict=True)
    return Measured(*map(fmean, means), median(saved))


if __name__ == "__main__":
    print("judge, labels: least coverage over all rates; width and labels saved at a rate of 80%")
    for judge in JUDGES:
        for labels in (30, 100):
            cells = {rate: simulate(judge, rate, labels, 2000) for rate in RATES}
            least = min(min(cell[:2]) for cell in cells.values())
            usual = cells[0.8]
            print(f"{judge}, {labels}: {least:.1%}; {usual.narrowing:.2f}, {usual.saved:.0f}")
