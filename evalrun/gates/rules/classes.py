"""The rules on the macro F1, recall and precision of a `class` check."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from heapq import heapify, heapreplace

from evalrun.analysis.classes import ClassCounts, Confusion, macro_f1
from evalrun.core.errors import Mistake, did_you_mean
from evalrun.core.fragments import Fragment, defined, reference, typed
from evalrun.core.numbers import limit_of, percent
from evalrun.core.results import CaseRow
from evalrun.core.text import plural, some
from evalrun.gates.pairing import Before
from evalrun.gates.rule import Judgement, Rule, status_of
from evalrun.gates.tally import Meter, Selected


class _Labels(Meter):
    def __init__(self) -> None:
        self.confusion = Confusion()

    def add(self, row: CaseRow, before: Before | None, random: bool) -> None:
        self.confusion.add(row)

    def withdraw(self, unanswered: CaseRow, before: Before | None, random: bool) -> None:
        self.confusion.add(unanswered, -1)


def _confusion(seen: Selected) -> tuple[Confusion, str]:
    """With the name of the check that the gate is about."""
    whole = Confusion()
    for meter, excused in seen.excusing(_Labels):
        whole.include(meter.confusion, errors=not excused)
    return whole, seen.threshold.check or whole.checks[0]


def _misfit(seen: Selected, filtered: bool) -> Mistake | None:
    (confusion, check), threshold = _confusion(seen), seen.threshold
    if check not in confusion.checks:
        return Mistake(f"the check '{check}' is no class check", threshold.place)
    if not threshold.check and len(confusion.checks) > 1:
        hint = "give each a name, and say which with check: NAME"
        return Mistake("its cases have several class checks", threshold.place, hint)
    labels = confusion.labels(check)
    if threshold.label and threshold.label.casefold() not in labels and not filtered:
        names = list(labels.values())
        hint = did_you_mean(threshold.label, names) or f"they expect {some(names, len(names))}"
        return Mistake(f"no case expects the class '{threshold.label}'", threshold.place, hint)
    return None


def _judged(
    seen: Selected, limit: Fraction, counts: Sequence[ClassCounts], said: str, *values: Fraction
) -> Judgement:
    value, worst, best = values
    status = status_of(worst_holds=worst >= limit, best_holds=best >= limit)
    reason = f"{said}; the minimum is {limit_of(percent, limit)}."
    if unknown := sum(each.unknown for each in counts):
        effect = "could" if status == "undecided" else "cannot"
        reason += f" {plural(unknown, 'result')} with no grade {effect} change the verdict."
    if seen.excused:
        reason += f" max_error_rate leaves out {plural(seen.excused, 'error')}."
    return Judgement(status, float(value), reason)


def _at_best(each: ClassCounts) -> ClassCounts:
    return each._replace(right=each.right + each.unknown, claimed=each.claimed + each.unknown)


def _at_worst(counts: Sequence[ClassCounts]) -> list[ClassCounts]:
    """Each result with no grade claims the wrong class whose F1 that would lower the most."""
    worst, unknown = list(counts), sum(each.unknown for each in counts)

    def step(index: int) -> tuple[float, int]:
        each = worst[index]
        size, added = each.support + each.claimed, each.claimed - counts[index].claimed
        return -each.right / size / (size + 1) * (added < unknown - each.unknown), index

    steps = [step(index) for index in range(len(worst))]
    heapify(steps)
    for _ in range(unknown):
        loss, index = steps[0]
        if not loss:
            break
        worst[index] = worst[index]._replace(claimed=worst[index].claimed + 1)
        heapreplace(steps, step(index))
    return worst


def min_macro_f1(seen: Selected, limit: Fraction) -> Judgement:
    confusion, check = _confusion(seen)
    if not (counts := confusion.counts(check)):
        return Judgement("undecided", None, "No class check has a grade.")
    value, weakest = macro_f1(counts), min(counts, key=lambda each: each.f1)
    said = (
        f"The macro F1 is {percent(value, limit)} (lowest: '{weakest.name}', {percent(weakest.f1)})"
    )
    worst = value if value < limit else macro_f1(_at_worst(counts))
    return _judged(seen, limit, counts, said, value, worst, macro_f1(map(_at_best, counts)))


def _of_one_class(
    judge: Callable[[ClassCounts, int, Fraction], tuple[str, Fraction, Fraction, Fraction]],
) -> Callable[[Selected, Fraction], Judgement]:
    def judged(seen: Selected, limit: Fraction) -> Judgement:
        (confusion, check), label = _confusion(seen), seen.threshold.label
        counts = confusion.counts(check)
        own = next((each for each in counts if each.name.casefold() == label.casefold()), None)
        if own is None and label.casefold() in confusion.labels(check):
            return Judgement("undecided", None, f"No result of the class '{label}' has a grade.")
        if own is None:
            return Judgement("skipped", None, f"Skipped: a filter left out every '{label}' case.")
        others_unknown = sum(each.unknown for each in counts) - own.unknown
        return _judged(seen, limit, counts, *judge(own, others_unknown, limit))

    return judged


def _recall(own: ClassCounts, _: int, limit: Fraction) -> tuple[str, Fraction, Fraction, Fraction]:
    said = f"It found {own.right:,} of {own.support:,} '{own.name}' ({percent(own.recall, limit)})"
    return said, own.recall, own.recall, _at_best(own).recall


def _precision(
    own: ClassCounts, others_unknown: int, limit: Fraction
) -> tuple[str, Fraction, Fraction, Fraction]:
    said = f"It never said '{own.name}', which counts as 0%"
    if own.claimed:
        right = f"{own.right:,} of {own.claimed:,} ({percent(own.precision, limit)})"
        said = f"When it said '{own.name}' it was right in {right}"
    worst = own._replace(claimed=own.claimed + others_unknown)
    return said, own.precision, worst.precision, _at_best(own).precision


def _by_class(description: str) -> Fragment:
    return typed("object", description, additionalProperties=reference("rate"), minProperties=1)


def _rule(value: Fragment, judge: Callable[[Selected, Fraction], Judgement]) -> Rule:
    return Rule(
        value,
        judge,
        meters=(_Labels,),
        lifts="must pass",
        blames="failures",
        only_classes=True,
        misfit=_misfit,
    )


RULES = {
    "min_macro_f1": _rule(
        defined("rate", "Fails when the mean F1 over the classes of a class check is below this."),
        min_macro_f1,
    ),
    "min_recall": _rule(
        _by_class("By class: fails when a smaller share of its cases is given that class."),
        _of_one_class(_recall),
    ),
    "min_precision": _rule(
        _by_class("By class: fails when a smaller share of the answers that say it is right."),
        _of_one_class(_precision),
    ),
}
