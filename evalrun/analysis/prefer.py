"""Which side of a diff a judge prefers."""

from collections.abc import Mapping

from evalrun.analysis.records import Cases
from evalrun.core.calls import Record
from evalrun.core.results import Spend
from evalrun.stats.binomial import mcnemar
from evalrun.stats.intervals import wilson

_CHANCE = 0.05


class Example(Record, frozen=True, kw_only=True):
    case: str
    side: str  # a, b or error.
    reason: str  # From the order with A first.
    output_a: str
    output_b: str


class Preference(Record, frozen=True, kw_only=True):
    """One suite under two targets or runs. A side wins a case only in both orders."""

    suite: str
    target_a: str
    target_b: str
    compared: int
    wins_a: Cases
    wins_b: Cases
    ties: int  # With the splits,
    splits: int  # where the two orders disagreed.
    errored: Cases  # No answer on one side, or no verdict; not among the compared.
    win_rate: float | None  # Of B, a tie counting half.
    interval: tuple[float, float] | None
    p_value: float | None  # Two-sided, of wins against losses.
    winner: str  # "A" or "B" when that is beyond chance, else "".
    examples: tuple[Example, ...] = ()


class Preferences(Record, frozen=True, kw_only=True):
    rubric: str
    judge: str
    pairs: tuple[Preference, ...]
    spend: Spend


def preference(
    suite: str,
    target_a: str,
    target_b: str,
    sides: Mapping[str, Cases],
    examples: tuple[Example, ...],
) -> Preference:
    """`sides` has the cases of each of a, b, tie, split and error."""
    lost, won, splits = sides["a"].count, sides["b"].count, sides["split"].count
    ties = sides["tie"].count + splits
    compared = lost + won + ties
    p_value = mcnemar(lost, won)
    return Preference(
        suite=suite,
        target_a=target_a,
        target_b=target_b,
        compared=compared,
        wins_a=sides["a"],
        wins_b=sides["b"],
        ties=ties,
        splits=splits,
        errored=sides["error"],
        win_rate=(won + ties / 2) / compared if compared else None,
        # Halves vary less than wins and losses do, so with ties this errs on the wide side.
        interval=wilson(won + ties / 2, compared) if compared else None,
        p_value=p_value if compared else None,
        winner="" if p_value >= _CHANCE else "B" if won > lost else "A",
        examples=examples,
    )
