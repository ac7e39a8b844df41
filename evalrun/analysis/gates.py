"""The gates of a whole run, and the refusals that keep it from being green by accident."""

from collections.abc import Iterator, Sequence

from evalrun.analysis.counting import counted
from evalrun.analysis.pairing import FALSE_ALARMS, pair_up
from evalrun.analysis.records import Gate
from evalrun.analysis.rules import Finding
from evalrun.analysis.selecting import REGRESSION_RULES, applying, is_filtered, suites_and_targets
from evalrun.analysis.sheet import Sheet
from evalrun.core.baselines import Baseline
from evalrun.core.errors import Mistake, UsageError
from evalrun.core.plan import Threshold
from evalrun.core.results import Run, RunRows

_SAVE = "run `evalrun baseline save`"


def require_gates(
    rows: RunRows, thresholds: Sequence[Threshold], baseline: Baseline | None
) -> None:
    """Raise UsageError, before any call is made, if the run could not be judged."""
    gates = Gates(rows.run, thresholds, baseline)
    if baseline is not None:
        for (suite, target), sheet in gates.sheets.items():
            for row in rows.rows(suite, target):
                sheet.add(row, *counted(row))
        gates.validate()


class Gates:
    """Add every row to its sheet, then `validate` and `judge`."""

    def __init__(
        self, run: Run, thresholds: Sequence[Threshold], baseline: Baseline | None
    ) -> None:
        self._run, self._thresholds, self._baseline = run, thresholds, baseline
        self._written = applying(run, thresholds)
        pairings = pair_up(run, thresholds, baseline)
        self.sheets = {
            key: Sheet(*key, self._written[key], pairings.get(key))
            for key in suites_and_targets(run)
        }
        if not self.sheets and not run.selection.changed:
            raise UsageError("no gate is left: no case is selected")
        if baseline is None:
            hint = f"name a file under `baseline:` and {_SAVE}, or pass --baseline"
            applied = {each for key in self.sheets for each in self._written[key]}
            _refuse(
                Mistake(f"{each.rule} needs a baseline", each.place, hint)
                for each in thresholds
                if each.rule in REGRESSION_RULES and each in applied
            )

    def validate(self) -> None:
        if self._baseline is not None and self.sheets:
            _refuse(self._baseline_mistakes(self._baseline))
        if not is_filtered(self._run):
            _refuse(self._idle_thresholds())

    def alpha(self) -> float:
        """Each paired test's share of the run's false alarms."""
        tests = sum(
            sheet.rules.all[index].rule == "max_drop" and sheet.evidence(index).cases > 0
            for sheet in self.sheets.values()
            for index in sheet.indexes()
        )
        return FALSE_ALARMS / max(1, tests)

    def judge(self) -> Iterator[Gate]:
        """In the order of suites, targets and thresholds, with those that a filter emptied."""
        alpha = self.alpha()
        for suite in self._run.suites:
            for target in dict.fromkeys((*suite.targets, *suite.filtered_targets)):
                sheet = self.sheets.get((suite.name, target))
                if sheet is None:
                    sheet = Sheet(suite.name, target, self._written[suite.name, target], None)
                    why = suite.skipped or "a filter left it out"
                    # With --changed, a skipped suite is listed even if no threshold names it.
                    always = bool(suite.skipped and self._run.selection.changed)
                    emptied = range(max(always, len(sheet.rules.written)))
                else:
                    why = "a filter left out all of its cases"
                    emptied = range(len(sheet.rules.written) if suite.cases < suite.total else 0)
                skipped = Finding("skipped", None, f"Skipped: {why.rstrip('.')}.")
                active = sheet.indexes()
                for index in sorted({*active, *emptied}):
                    yield (
                        sheet.judge(index, alpha) if index in active else sheet.gate(index, skipped)
                    )

    def _baseline_mistakes(self, baseline: Baseline) -> Iterator[Mistake]:
        name = f"the baseline {baseline.source}".rstrip()
        paired = [sheet for sheet in self.sheets.values() if sheet.paired_evidence().cases]
        # --case may name only cases that were just written.
        known = any(sheet.pairing and sheet.pairing.cases for sheet in self.sheets.values())
        if not paired and not (known and self._run.selection.cases):
            yield Mistake(f"{name} pairs with no case of this run", hint=self._mend(baseline))
        for sheet in paired:
            if (
                sheet.pairing
                and not sheet.pairing.settled
                and any(
                    sheet.rules.all[index].rule == "max_regressions" and sheet.evidence(index).cases
                    for index in sheet.indexes()
                )
            ):
                yield Mistake(
                    f"{name} is a plain run, so it cannot tell a regression from a flaky case "
                    f"in suite '{sheet.suite}' on '{sheet.target}'",
                    hint=f"{_SAVE} (--run starts from a stored run), or set max_drop and no "
                    "max_regressions for these cases",
                )
                return

    def _mend(self, baseline: Baseline) -> str:
        suites = {suite for suite, _ in self.sheets}
        targets = sorted({target for suite, target in baseline.cases if suite in suites})
        if not targets:
            known = ", ".join(sorted({suite for suite, _ in baseline.cases})) or "none"
            return f"its suites are: {known}; {_SAVE}"
        if not any(sheet.pairing and sheet.pairing.cases for sheet in self.sheets.values()):
            pick = f"--baseline {baseline.source or 'REF'}@{targets[0]}"
            return f"its targets are: {', '.join(targets)}; pick one with {pick}, or {_SAVE}"
        return f"the ids or inputs of the cases differ; {_SAVE}"

    def _idle_thresholds(self) -> Iterator[Mistake]:
        used = {
            sheet.rules.all[index]
            for sheet in self.sheets.values()
            for index in sheet.indexes()
            if index < len(sheet.rules.written) and sheet.evidence(index).cases
        }
        for each in self._thresholds:
            if each in used:
                continue
            if each.rule in REGRESSION_RULES:
                yield Mistake(
                    f"{each.rule} selects no case that the baseline has", each.place, _SAVE
                )
            else:
                yield Mistake(f"{each.rule} selects no case of this run", each.place)


def _refuse(mistakes: Iterator[Mistake]) -> None:
    if found := list(mistakes):
        raise UsageError(found)
