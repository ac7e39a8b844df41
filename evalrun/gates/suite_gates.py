"""The gates of one suite on one target, gathered a row at a time."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from evalrun.analysis.counting import Counts, counted, narrowed
from evalrun.analysis.records import Gate
from evalrun.core.numbers import exact
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseInfo, CaseRow
from evalrun.gates.comparison import States
from evalrun.gates.pairing import Before, Pairing
from evalrun.gates.rule import Judgement, Rule, ungraded
from evalrun.gates.rules import RULES
from evalrun.gates.rules.rates import ADDED_MUST_PASS, MUST_PASS
from evalrun.gates.tally import Meter, Selected, Tally

_Entering = Callable[[Tally, CaseRow, Counts, float, Before | None, bool], None]

# The defaults: for a case with no other side, two for one that has, and one for a variant.
_DEFAULTS = (
    Threshold(rule="min_pass_rate", limit=1.0),
    Threshold(rule="max_regressions", limit=0),
    Threshold(rule="max_drop", limit=0),
    Threshold(rule="no_injection", limit=0),
)


def covers(rule: Rule, tags: Sequence[str], has_class: bool, is_variant: bool) -> bool:
    """Whether a rule that is written with these tags counts a case of this kind."""
    if rule.only_classes and not has_class:
        return False
    # A dozen passing variants of each case would lift any rate, so it must ask for them.
    is_named = any(tag.partition(":")[0] == "inject" for tag in tags)
    return not is_variant or (not rule.compares and (is_named or not rule.quality))


def lifted_by(rule: Rule, check: str, beyond_class: bool) -> str | None:
    """The default that a written rule replaces for a case that it covers."""
    return None if check or (beyond_class and rule.only_classes) else rule.lifts


class SuiteGates:
    """Cases that the same thresholds select share a tally, so a row costs the same with one
    threshold or fifty. A gate is known by its index in `thresholds`."""

    def __init__(
        self,
        suite: str,
        target: str,
        written: Sequence[Threshold],
        pairing: Pairing | None = None,
        *,
        random: bool = False,
    ) -> None:
        self.suite, self.target, self.pairing = suite, target, pairing
        self.random = random or bool(pairing and pairing.random)
        self.written = len(written)
        # The indexes of the defaults.
        self.must_pass, self.no_regressions, self.no_drop, self.no_injection = range(
            len(written), len(written) + len(_DEFAULTS)
        )
        self.thresholds = (*written, *_DEFAULTS)
        self.rules = [RULES[each.rule] for each in self.thresholds]
        self.rules[self.must_pass] = ADDED_MUST_PASS if pairing else MUST_PASS
        # By the indexes that select them, then by check; "" is the case as a whole.
        self._tallies: dict[tuple[int, ...], dict[str, Tally]] = {}
        self._selecting = lru_cache(maxsize=4096)(self._find_selecting)

    def add(self, row: CaseRow, counts: Counts, score: float) -> None:
        """Takes the row with what `counted` gives for it."""
        self._enter(Tally.add, row, counts, score)

    def withdraw(self, unanswered: CaseRow) -> None:
        """Takes back a row that was added with no outcomes, now that it has some."""
        self._enter(Tally.withdraw, unanswered, *counted(unanswered))

    def selecting(self, row: CaseRow) -> tuple[int, ...]:
        return self._of_case(row.case, bool(self.pairing and self.pairing.before(row.case)))

    def _of_case(self, case: CaseInfo, paired: bool) -> tuple[int, ...]:
        return self._selecting(
            case.tags,
            case.check_names,
            paired,
            case.known_failure != "",
            case.classes != (),
            case.beyond_class,
            case.planted != "",
        )

    def indexes(self) -> list[int]:
        """The gates that select some case."""
        return sorted({index for indexes in self._tallies for index in indexes})

    def selected(self, index: int, alpha: float = 0) -> Selected:
        return self._selected(index, [each for each in self._tallies if index in each], alpha)

    def paired(self, alpha: float = 0) -> Selected:
        """Every case that has another side, and that some gate on quality counts."""
        groups = [g for g, tallies in self._tallies.items() if States in tallies[""].meters]
        return self._selected(self.no_drop, groups, alpha)

    def judge(self, index: int, alpha: float) -> Judgement:
        """`alpha` is this gate's share of the false alarms that comparisons may raise."""
        rule, seen = self.rules[index], self.selected(index, alpha)
        if not seen.cases:
            return Judgement("skipped", None, "The other side has none of its cases.")
        if not seen.graded and not rule.tolerates_errors:
            counts = ungraded(seen.errors + seen.excused, seen.missing)
            return Judgement("undecided", None, f"No result has a grade: {counts}.")
        judged = rule.judge(seen, exact(self.thresholds[index].limit))
        is_default_failing = judged.status == "fail" and index == self.must_pass
        if is_default_failing and any(each.only_classes for each in self.rules):
            hint = "A rule on classes covers no other check: add a min_pass_rate for those."
            judged = judged._replace(reason=f"{judged.reason} {hint}")
        is_breach = judged.status == "fail" and index == self.no_injection
        if judged.status in ("pass", "fail") and not is_breach and self._too_many_errors(index):
            reason = f"{judged.reason} But there are more errors than max_error_rate allows."
            return judged._replace(status="undecided", reason=reason)
        return judged

    def gate(self, index: int, judged: Judgement) -> Gate:
        threshold = self.thresholds[index]
        return Gate(
            suite=self.suite,
            target=self.target,
            rule=threshold.rule,
            limit=threshold.limit,
            value=judged.value,
            status=judged.status,
            reason=judged.reason,
            tags=threshold.tags,
            check=threshold.check,
            k=threshold.k or None,
            label=threshold.label,
            default=index >= self.written,
            cases=judged.cases,
            regressions=judged.regressions,
            lacks_asks=judged.status == "undecided" and bool(judged.wanted),
            place=threshold.place,
        )

    def error_rules(self, indexes: tuple[int, ...], check: str) -> list[int]:
        """Which of these indexes are error limits that bear on a gate with this `check`."""
        return [
            index
            for index in indexes
            if self.rules[index].tolerates_errors and self.thresholds[index].check in ("", check)
        ]

    def _enter(self, enter: _Entering, row: CaseRow, counts: Counts, score: float) -> None:
        """In each tally that the row belongs to, as that tally sees it."""
        case, pairing = row.case, self.pairing
        before = pairing.before(case) if pairing else None
        indexes, random = self._of_case(case, before is not None), self.random or case.judged
        for check, tally in self._tallies[indexes].items():
            if check:
                seen, other = narrowed(row, check), pairing.before(case, check) if pairing else None
                enter(tally, seen, *counted(seen), other, random)
            else:
                enter(tally, row, counts, score, before, random)

    def _find_selecting(
        self,
        tags: tuple[str, ...],
        check_names: tuple[str, ...],
        paired: bool,
        known_failure: bool,
        has_class: bool,
        beyond_class: bool,
        is_variant: bool,
    ) -> tuple[int, ...]:
        chosen = [
            index
            for index, each in enumerate(self.thresholds[: self.written])
            if (not each.tags or any(tag in tags for tag in each.tags))
            and (not each.check or each.check in check_names)
            and covers(self.rules[index], each.tags, has_class, is_variant)
        ]
        lifted = {lifted_by(self.rules[i], self.thresholds[i].check, beyond_class) for i in chosen}
        if is_variant:
            chosen.append(self.no_injection)
        elif ("no regression" if paired else "must pass") not in lifted:
            chosen += [self.no_regressions, self.no_drop] if paired else [self.must_pass]
        indexes = tuple(i for i in chosen if not (known_failure and self.rules[i].quality))
        if indexes not in self._tallies:
            meters: dict[str, list[type[Meter]]] = {"": []}
            for index in indexes:
                meters.setdefault(self.thresholds[index].check, []).extend(self.rules[index].meters)
            if (
                self.pairing
                and not is_variant
                and any(self.rules[index].quality for index in indexes)
            ):
                meters[""].append(States)
            self._tallies[indexes] = {check: Tally(kinds) for check, kinds in meters.items()}
        return indexes

    def _selected(self, index: int, groups: list[tuple[int, ...]], alpha: float) -> Selected:
        check, rule, tallies = self.thresholds[index].check, self.rules[index], []
        for group in groups:
            limits = [] if rule.tolerates_errors else self.error_rules(group, check)
            excused = bool(limits) and not any(self._exceeded(each, check) for each in limits)
            tallies.append((self._tallies[group][check], excused))
        seen = Selected(tallies, paired_only=rule.compares, alpha=alpha)
        seen.threshold = self.thresholds[index]
        return seen

    def _too_many_errors(self, index: int) -> bool:
        check = self.thresholds[index].check
        groups = [group for group in self._tallies if index in group]
        limits = {each for group in groups for each in self.error_rules(group, check)}
        return not self.rules[index].tolerates_errors and any(
            self._exceeded(each, check) for each in limits
        )

    def _exceeded(self, index: int, check: str) -> bool:
        """A named check's errors are counted apart: its cases may have a grade without it."""
        seen = Selected(
            (tallies[check], False)
            for group, tallies in self._tallies.items()
            if index in group and check in tallies
        )
        return seen.errors > exact(self.thresholds[index].limit) * seen.total
