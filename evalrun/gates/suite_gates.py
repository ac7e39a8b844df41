"""The gates of one suite on one target, gathered a row at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from evalrun.analysis.counting import Counts, counted, narrowed
from evalrun.analysis.records import Gate
from evalrun.analysis.selecting import REGRESSION_RULES, Rules
from evalrun.core.numbers import exact
from evalrun.core.plan import Threshold
from evalrun.core.results import CaseRow
from evalrun.gates import regressions
from evalrun.gates.evidence import Evidence, State, Tally
from evalrun.gates.pairing import Pairing, record_of
from evalrun.gates.rules import RULES, Finding, ungraded

_METERED_RULES = ("min_score", "max_p95_latency", "max_cost")


class SuiteGates:
    """Cases that the same thresholds select share a tally, so a row costs the same with one
    threshold or fifty. A gate is known by its index in `rules.all`."""

    def __init__(
        self, suite: str, target: str, written: Sequence[Threshold], pairing: Pairing | None
    ) -> None:
        self.suite, self.target, self.pairing = suite, target, pairing
        self.rules = Rules(written)
        # By the indexes that select them, then by check; "" is the case as a whole.
        self._tallies: dict[tuple[int, ...], dict[str, Tally]] = {}
        self._tallies_for = lru_cache(maxsize=4096)(self._find_tallies)

    def add(self, row: CaseRow, counts: Counts, score: float) -> None:
        """Takes the row with what `counted` gives for it."""
        case = row.case
        for tally, seen, state, seen_score in self._entries(row, counts, score):
            tally.cases[state].add(case.position, case.id)
            tally.score += seen_score
            if tally.metered:
                tally.meter(seen)

    def withdraw(self, unanswered: CaseRow) -> None:
        """Takes back a row that was added with no outcomes, now that it has some."""
        for tally, _, state, _ in self._entries(unanswered, *counted(unanswered)):
            tally.cases[state].count -= 1

    def selecting(self, row: CaseRow) -> tuple[int, ...]:
        paired = bool(self.pairing and self.pairing.before(row.case))
        return self.rules.selecting(row.case.tags, row.case.check_names, paired)

    def indexes(self) -> list[int]:
        """The gates that select some case."""
        return sorted({index for indexes in self._tallies for index in indexes})

    def evidence(self, index: int) -> Evidence:
        threshold = self.rules.all[index]
        return self._evidence(threshold, [each for each in self._tallies if index in each])

    def paired_evidence(self) -> Evidence:
        """Of every case that the baseline has."""
        return self._evidence(self.rules.all[-1], list(self._tallies))

    def judge(self, index: int, alpha: float) -> Gate:
        """`alpha` is this gate's share of the false alarms that paired tests may raise."""
        threshold, seen = self.rules.all[index], self.evidence(index)
        rule, limit = threshold.rule, exact(threshold.limit)
        if not seen.cases:
            finding = Finding("skipped", None, "The baseline has none of its cases.")
        elif not seen.graded and rule != "max_error_rate":
            counts = ungraded(seen.errors + seen.excused, seen.missing)
            finding = Finding("undecided", None, f"No result has a grade: {counts}.")
        elif rule == "max_regressions":
            finding = regressions.max_regressions(seen, limit)
        elif rule == "max_drop":
            finding = regressions.max_drop(seen, limit, alpha)
        else:
            finding = RULES[rule](seen, limit)
        if finding.status in ("pass", "fail") and self._too_many_errors(index):
            reason = f"{finding.reason} But there are more errors than max_error_rate allows."
            finding = finding._replace(status="undecided", reason=reason)
        return self.gate(index, finding)

    def gate(self, index: int, finding: Finding) -> Gate:
        threshold = self.rules.all[index]
        default = index >= len(self.rules.written)
        reason = finding.reason
        if default and threshold.rule == "min_pass_rate" and finding.status == "fail":
            which = "that the baseline lacks" if self.pairing else "with no min_* threshold"
            reason += f" By default, cases {which} must pass."
        return Gate(
            suite=self.suite,
            target=self.target,
            rule=threshold.rule,
            limit=threshold.limit,
            value=finding.value,
            status=finding.status,
            reason=reason,
            tags=threshold.tags,
            check=threshold.check,
            default=default,
            cases=finding.cases,
            place=threshold.place,
        )

    def error_rules(self, indexes: tuple[int, ...], check: str) -> list[int]:
        """Which of these indexes are error limits that bear on a gate with this `check`."""
        return [
            index
            for index in indexes
            if self.rules.all[index].rule == "max_error_rate"
            and self.rules.all[index].check in ("", check)
        ]

    def _entries(
        self, row: CaseRow, counts: Counts, score: float
    ) -> Iterator[tuple[Tally, CaseRow, State, float]]:
        """Each tally that the row enters, with the row as that tally sees it."""
        case, pairing, seen = row.case, self.pairing, row
        before = pairing.before(case) if pairing else None
        for check, tally in self._tallies_for(case.tags, case.check_names, before is not None):
            if check:
                seen = narrowed(row, check)
                counts, score = counted(seen)
            if pairing and before and (record := record_of(before, check)):
                standing = pairing.standing(seen, before, record)
                yield tally, seen, (counts, record.passed, record.asked, standing), score
            else:
                yield tally, seen, (counts, 0, 0, None), score

    def _find_tallies(
        self, tags: tuple[str, ...], check_names: tuple[str, ...], paired: bool
    ) -> list[tuple[str, Tally]]:
        indexes = self.rules.selecting(tags, check_names, paired)
        if indexes not in self._tallies:
            chosen = [self.rules.all[index] for index in indexes]
            metered = {each.check for each in chosen if each.rule in _METERED_RULES}
            self._tallies[indexes] = {
                check: Tally(metered=check in metered)
                for check in sorted({"", *(each.check for each in chosen)})
            }
        return list(self._tallies[indexes].items())

    def _evidence(self, threshold: Threshold, groups: list[tuple[int, ...]]) -> Evidence:
        check, tallies = threshold.check, []
        for group in groups:
            limits = self.error_rules(group, check) if threshold.rule != "max_error_rate" else []
            excused = bool(limits) and not any(self._exceeded(each, check) for each in limits)
            tallies.append((self._tallies[group][check], excused))
        return Evidence(tallies, paired_only=threshold.rule in REGRESSION_RULES)

    def _too_many_errors(self, index: int) -> bool:
        threshold = self.rules.all[index]
        groups = [group for group in self._tallies if index in group]
        limits = {each for group in groups for each in self.error_rules(group, threshold.check)}
        return threshold.rule != "max_error_rate" and any(
            self._exceeded(each, threshold.check) for each in limits
        )

    def _exceeded(self, index: int, check: str) -> bool:
        """A named check's errors are counted apart: its cases may have a grade without it."""
        seen = Evidence(
            (tallies[check], False)
            for group, tallies in self._tallies.items()
            if index in group and check in tallies
        )
        return seen.errors > exact(self.rules.all[index].limit) * seen.total
