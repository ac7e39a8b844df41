"""How many failures in a row tell a broken case from a flaky one."""

STABLE_ASKS = 5
FEWEST_FAILURES = 6
_RATES = [step / 1000 for step in range(1, 1000)]


def failures_needed(unstable: int, alpha: float) -> int:
    """The failures, re-asks included, that keep a run's false confirmations under `alpha`.

    A case that passes at rate p looks stable and then fails m times with chance
    p^5 (1-p)^m, and looks unstable with chance 1 - p^5. So the `unstable` cases of a baseline
    bound the lucky ones that it hides, whatever their rates: it is enough that the ratio of
    those chances is at most alpha / (unstable + 1) for every p.
    """
    failures = FEWEST_FAILURES
    while _worst_ratio(failures) * (unstable + 1) > alpha:
        failures += 1
    return failures


def _worst_ratio(failures: int) -> float:
    return max(p**STABLE_ASKS * (1 - p) ** failures / (1 - p**STABLE_ASKS) for p in _RATES)
