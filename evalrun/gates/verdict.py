"""The gates of a whole run, and the refusals that keep it from being green by accident."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from evalrun.analysis.counting import counted
from evalrun.analysis.factors import sweeps
from evalrun.analysis.records import BaselineChanges, Gate, Report, Verdict
from evalrun.analysis.scores import scorers
from evalrun.analysis.selecting import applying, is_filtered, suites_and_targets
from evalrun.core.baselines import Baseline
from evalrun.core.errors import Mistake, UsageError
from evalrun.core.plan import OldVersion, Threshold
from evalrun.core.results import CaseRow, Run, RunRows
from evalrun.core.text import plural, some
from evalrun.gates import changes
from evalrun.gates.pairing import OtherSide, pair_up
from evalrun.gates.rule import Judgement, Want
from evalrun.gates.rules import RULES
from evalrun.gates.suite_gates import SuiteGates
from evalrun.stats.paired import FALSE_ALARMS

_SAVE = "run `evalrun baseline save`"
_UPDATE = "if that is meant, run `evalrun baseline update`, and commit the file"


def require_gates(rows: RunRows, thresholds: Sequence[Threshold], other: OtherSide | None) -> None:
    """Raise UsageError, before any call is made, if the run could not be judged."""
    gates = Gates(rows.run, thresholds, other)
    every_row = chain.from_iterable(rows.rows(*key) for key in gates.suites)
    picky = any(RULES[each.rule].misfit for each in thresholds)
    if other is not None or picky or all(row.case.known_failure for row in every_row):
        gates.read(rows).validate()
    if isinstance(other, Baseline) and other.is_file:
        _refuse(_out_of_date(rows, gates, other))


class Gates:
    """Add every row to the gates of its suite, then `validate` and `judge`."""

    def __init__(self, run: Run, thresholds: Sequence[Threshold], other: OtherSide | None) -> None:
        self._run, self._thresholds, self._other = run, thresholds, other
        self._written = applying(run, thresholds)
        pairings = pair_up(run, other)
        fixed = {target.name for target in run.targets if target.deterministic}
        self.suites = {
            key: SuiteGates(*key, self._written[key], pairings.get(key), random=key[1] not in fixed)
            for key in suites_and_targets(run)
        }
        if not self.suites and not run.selection.changed:
            raise UsageError("no gate is left: no case is selected")
        if other is None:
            hint = f"pass --against or --baseline, or name a file under `baseline:` and {_SAVE}"
            applied = {each for key in self.suites for each in self._written[key]}
            _refuse(
                Mistake(f"{each.rule} needs a baseline or another version", each.place, hint)
                for each in thresholds
                if RULES[each.rule].compares and each in applied
            )

    def read(self, rows: RunRows) -> "Gates":
        for key, gates in self.suites.items():
            for row in rows.rows(*key):
                gates.add(row, *counted(row))
        return self

    def validate(self) -> None:
        if self.suites and not any(gates.indexes() for gates in self.suites.values()):
            raise UsageError("no gate is left: every selected case is a known_failure")
        if isinstance(self._other, Baseline) and self.suites:
            _refuse(self._baseline_mistakes(self._other))
        if not is_filtered(self._run):
            _refuse(self._idle_thresholds())
        _refuse(dict.fromkeys(self._misfits()))

    @cached_property
    def alpha(self) -> float:
        """Each comparison's share of the run's false alarms. Rules may share one."""
        tests = {
            (key, gates.rules[index].meters, each.tags, each.check, index >= gates.written)
            for key, gates in self.suites.items()
            for index in gates.indexes()
            if gates.rules[index].compares and gates.selected(index).cases
            for each in [gates.thresholds[index]]
        }
        return FALSE_ALARMS / max(1, len(tests))

    def wanted(self) -> Iterator[Want]:
        """The next round of extra asks."""
        for key, gates in self.suites.items():
            # The two defaults of a paired case are one comparison.
            for index in (i for i in gates.indexes() if i != gates.no_drop):
                for wanted in gates.judge(index, self.alpha).wanted:
                    yield Want(*key, gates.thresholds[index].check, wanted)

    def judge(self) -> Iterator[Gate]:
        """In the order of suites, targets and thresholds, with those that a filter emptied."""
        for suite in self._run.suites:
            for target in dict.fromkeys((*suite.targets, *suite.filtered_targets)):
                gates = self.suites.get((suite.name, target))
                if gates is None:
                    gates = SuiteGates(suite.name, target, self._written[suite.name, target])
                    why = suite.skipped or "a filter left it out"
                    # With --changed, a skipped suite is listed even if no threshold names it.
                    always = bool(suite.skipped and self._run.selection.changed)
                    emptied = range(max(always, gates.written))
                else:
                    why = "a filter left out all of its cases"
                    emptied = range(gates.written if suite.cases < suite.total else 0)
                skipped = Judgement("skipped", None, f"Skipped: {why.rstrip('.')}.")
                active = gates.indexes()
                for index in sorted({*active, *emptied}):
                    judged = gates.judge(index, self.alpha) if index in active else skipped
                    yield gates.gate(index, judged)

    def _baseline_mistakes(self, baseline: Baseline) -> Iterator[Mistake]:
        name = f"the baseline {baseline.source}".rstrip()
        paired = [gates for gates in self.suites.values() if gates.paired().cases]
        # --case may name only cases that were just written.
        known = any(gates.pairing and gates.pairing.cases for gates in self.suites.values())
        # And no variant of `inject` is compared.
        planted = any(gates.no_injection in gates.indexes() for gates in self.suites.values())
        if not paired and not (known and (self._run.selection.cases or planted)):
            yield Mistake(f"{name} pairs with no case of this run", hint=self._mend(baseline))
        for gates in paired:
            if (
                gates.pairing
                and not gates.pairing.settled
                and any(
                    gates.thresholds[index].rule == "max_regressions"
                    and gates.selected(index).cases
                    for index in gates.indexes()
                )
            ):
                yield Mistake(
                    f"{name} is a plain run, so it cannot tell a regression from a flaky case "
                    f"in suite '{gates.suite}' on '{gates.target}'",
                    hint=f"{_SAVE} (--run starts from a stored run), or set max_drop and no "
                    "max_regressions for these cases",
                )
                return

    def _mend(self, baseline: Baseline) -> str:
        suites = {suite for suite, _ in self.suites}
        targets = sorted({target for suite, target in baseline.cases if suite in suites})
        mend = "run `evalrun baseline update`" if baseline.is_file else _SAVE
        if not targets:
            known = ", ".join(sorted({suite for suite, _ in baseline.cases})) or "none"
            return f"its suites are: {known}; {mend}"
        if not any(gates.pairing and gates.pairing.cases for gates in self.suites.values()):
            pick = f"--baseline {baseline.source or 'REF'}@{targets[0]}"
            return f"its targets are: {', '.join(targets)}; pick one with {pick}, or {mend}"
        return f"the ids of the cases differ; {mend}"

    def _misfits(self) -> Iterator[Mistake]:
        for (suite, _), gates in self.suites.items():
            for index in gates.indexes():
                misfit = gates.rules[index].misfit
                if found := misfit and misfit(gates.selected(index), is_filtered(self._run)):
                    rule = gates.thresholds[index].rule
                    yield replace(found, message=f"{rule} on suite '{suite}': {found.message}")

    def _idle_thresholds(self) -> Iterator[Mistake]:
        used = {
            gates.thresholds[index]
            for gates in self.suites.values()
            for index in gates.indexes()
            if index < gates.written and gates.selected(index).cases
        }
        for each in self._thresholds:
            if each in used:
                continue
            if not RULES[each.rule].compares:
                hint = "it needs a class check" if RULES[each.rule].only_classes else ""
                yield Mistake(f"{each.rule} selects no case of this run", each.place, hint)
            elif isinstance(self._other, Baseline):
                message = f"{each.rule} selects no case that the baseline has"
                yield Mistake(message, each.place, _SAVE)


def _out_of_date(rows: RunRows, gates: Gates, baseline: Baseline) -> Iterator[Mistake]:
    """The file is a lock: what it guards cannot drop out of a run unseen."""
    name = f"the baseline {baseline.source} is out of date"
    gone: dict[tuple[str, str], changes.Removed] = {
        (each.suite, each.pairing.target): changes.removed(rows, *key, each.pairing.cases)
        for key, each in gates.suites.items()
        if each.pairing
    }
    for key in list(changes.vanished(rows, baseline, gone)):
        gone[key] = iter(baseline.cases[key].items())
    for (suite, target), cases in gone.items():
        passing = (case for case, record in cases if record.passed)
        if first := [case for _, case in zip(range(3), passing, strict=False)]:
            count = len(first) + sum(1 for _ in passing)
            yield Mistake(
                f"{name}: it has {plural(count, 'passing case')} of '{suite}' on '{target}' that "
                f"this run lacks ({some(first, count, 3)})",
                hint=_UPDATE,
            )
    if doubled := sorted(case for _, _, case in baseline.doubled):
        message = f"{name}: a merge left two lines for {some(doubled, len(doubled), 3)}"
        yield Mistake(message, hint="run `evalrun baseline update`, and commit the file")


def _refuse(mistakes: Iterable[Mistake]) -> None:
    if found := list(mistakes):
        raise UsageError(found)


class Assessment:
    """A run's rows, read once: for the asks that its gates still want, or for its report.

    `settled` are the gates that an early stop decided from a sample. Each stands in for a gate
    that the missing results leave undecided, and cases never asked are then left out of scores.
    """

    def __init__(
        self,
        run: Run,
        thresholds: Sequence[Threshold],
        other: OtherSide | None,
        settled: Sequence[Gate] = (),
    ) -> None:
        self._other, self._settled = other, settled
        self.gates = Gates(run, thresholds, other)
        self._scorers = scorers(run)
        self._changes = {
            key: changes.Changes(gates, gates.pairing)
            for key, gates in self.gates.suites.items()
            if gates.pairing
        }
        # For each suite and target, the position from which its rows are still to be read.
        self.unread = dict.fromkeys(self._scorers, 0)

    def add(self, key: tuple[str, str], rows: Iterable[CaseRow]) -> None:
        """The next rows of one suite and target."""
        gates, scorer, changed = self.gates.suites[key], self._scorers[key], self._changes.get(key)
        row = None
        for row in rows:
            counts, score = counted(row)
            gates.add(row, counts, score)
            if changed:
                changed.add(row)
            if self._settled and not row.outcomes:
                scorer.not_asked += 1
            else:
                scorer.add(row, counts, score)
        if row:
            self.unread[key] = row.case.position + 1

    def read(self, rows: RunRows) -> "Assessment":
        """All that are not added yet. Raises UsageError if the run cannot be judged."""
        for key, start in self.unread.items():
            self.add(key, rows.rows(*key, start=start))
        self.gates.validate()
        return self

    def report(self, rows: RunRows) -> Report:
        scores = tuple(scorer.score() for scorer in self._scorers.values())
        partial = any(score.missing or score.not_asked for score in scores)
        early = {_identity(gate): gate for gate in self._settled if partial}
        judged = tuple(
            early.get(_identity(gate), gate) if gate.status == "undecided" else gate
            for gate in self.gates.judge()
        )
        statuses = {gate.status for gate in judged}
        worst_first: tuple[Verdict, ...] = ("fail", "undecided")
        other = self._other
        return Report(
            run=rows.run,
            verdict=next((each for each in worst_first if each in statuses), "pass"),
            scores=scores,
            gates=judged,
            changes=tuple(self._all_changes(rows, judged)),
            sweeps=sweeps(rows),
            baseline=other.source if other else "",
            against=isinstance(other, OldVersion),
        )

    def _all_changes(self, rows: RunRows, judged: Sequence[Gate]) -> Iterator[BaselineChanges]:
        by_key: dict[tuple[str, str], list[Gate]] = {key: [] for key in self._changes}
        for gate in judged:
            by_key.get((gate.suite, gate.target), []).append(gate)
        for key, changed in self._changes.items():
            yield changed.changes(rows, by_key[key], self.gates.alpha)
        if isinstance(self._other, Baseline):
            used = {(g.suite, g.pairing.target) for g in self.gates.suites.values() if g.pairing}
            for key in changes.vanished(rows, self._other, used):
                yield changes.all_removed(*key, self._other.cases[key])
        elif self._other:
            ran = {suite for suite, _ in self._changes}
            for suite, cases in self._other.removed.items():
                if cases and suite not in ran and not is_filtered(rows.run):
                    yield changes.all_removed(suite, rows.run.targets[0].name, cases)


def evaluate(
    rows: RunRows,
    thresholds: Sequence[Threshold],
    other: OtherSide | None,
    *,
    settled: Sequence[Gate] = (),
) -> Report:
    """Scores, gates and the verdict. Raises UsageError if the run cannot be judged."""
    return Assessment(rows.run, thresholds, other, settled).read(rows).report(rows)


def _identity(gate: Gate) -> tuple[object, ...]:
    rule = gate.rule, gate.limit, gate.k, gate.label
    return gate.suite, gate.target, rule, gate.tags, gate.check, gate.default
