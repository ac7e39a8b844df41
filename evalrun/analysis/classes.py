"""Precision, recall and F1 of `class` checks, from the count of each expected and given label."""

from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from evalrun.analysis.records import Classes, ClassScore
from evalrun.core.results import CaseRow

OTHER = "(other)"  # An answer that is none of the expected classes.
NO_GRADE = "(error)"


class ClassCounts(NamedTuple):
    """One class. A result with no grade is a miss of its own class, and claims no other."""

    name: str
    support: int  # Results that should be of it,
    right: int
    unknown: int  # and those of them that have no grade.
    claimed: int  # Results that say so, rightly or not.

    @property
    def precision(self) -> Fraction:
        return Fraction(self.right, self.claimed or 1)

    @property
    def recall(self) -> Fraction:
        return Fraction(self.right, self.support)

    @property
    def f1(self) -> Fraction:
        return Fraction(2 * self.right, self.support + self.claimed)


class Confusion:
    """What the `class` checks of some cases expected and got, by the name of the check."""

    def __init__(self) -> None:
        self.read: Counter[tuple[str, str, str]] = Counter()
        self.errors: Counter[tuple[str, str]] = Counter()
        self.missing: Counter[tuple[str, str]] = Counter()

    def add(self, row: CaseRow, times: int = 1) -> None:
        expected = row.case.classes
        for outcome in row.outcomes:
            for each in outcome.classes:
                self.read[each] += times
            if len(outcome.classes) < len(expected):
                for lost in (
                    Counter(expected) - Counter(c[:2] for c in outcome.classes)
                ).elements():
                    self.errors[lost] += times
        for wanted in expected:  # Also with none missing, which keeps the classes in case order.
            self.missing[wanted] += times * (row.repeats - len(row.outcomes))

    def include(self, other: "Confusion", *, errors: bool) -> None:
        self.read.update(other.read)
        self.missing.update(other.missing)
        self.errors.update(other.errors if errors else {})

    @property
    def checks(self) -> list[str]:
        """The names of the checks; "" stands for those without one."""
        return list(dict.fromkeys(check for check, _ in self.missing))

    def labels(self, check: str) -> dict[str, str]:
        """The expected classes as they were first spelt, by their folded spelling."""
        spelt: dict[str, str] = {}
        for name, label, *_ in (*self.missing, *self.read):
            if name == check:
                spelt.setdefault(label.casefold(), label)
        return dict(sorted(spelt.items()))

    def counts(self, check: str) -> list[ClassCounts]:
        support, right, unknown, claimed = (Counter[str]() for _ in range(4))
        for label, said, count in self._cells(check):
            support[label] += count
            if said is None:
                unknown[label] += count
            else:
                claimed[said] += count
                right[label] += count * (said == label)
        return [
            ClassCounts(name, support[key], right[key], unknown[key], claimed[key])
            for key, name in self.labels(check).items()
            if support[key]
        ]

    def classes(self, check: str) -> Classes | None:
        if not (counts := self.counts(check)):
            return None
        labels = self.labels(check)
        rows = {each.name: Counter[str]() for each in counts}
        for label, said, count in self._cells(check):
            rows[labels[label]][NO_GRADE if said is None else labels.get(said, OTHER)] += count
        return Classes(
            check=check,
            macro_f1=float(macro_f1(counts)),
            confusion={name: dict(sorted(row.items())) for name, row in rows.items()},
            per_class=tuple(
                ClassScore(
                    label=each.name,
                    precision=float(each.precision),
                    recall=float(each.recall),
                    f1=float(each.f1),
                    support=each.support,
                )
                for each in counts
            ),
        )

    def _cells(self, check: str) -> Iterator[tuple[str, str | None, int]]:
        for (name, label, said), count in self.read.items():
            if name == check and count:
                yield label.casefold(), said.casefold(), count
        for (name, label), count in (self.errors + self.missing).items():
            if name == check:
                yield label.casefold(), None, count


def macro_f1(counts: Iterable[ClassCounts]) -> Fraction:
    scores = [each.f1 for each in counts]
    return sum(scores, Fraction()) / len(scores)
