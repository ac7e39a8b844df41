"""The gates of a whole run, and the refusals that keep it from being green by accident."""

from collections.abc import Iterator, Sequence

from evalrun.analysis.counting import counted
from evalrun.analysis.records import Gate, Report, Verdict
from evalrun.analysis.scores import Scorer
from evalrun.analysis.selecting import REGRESSION_RULES, applying, is_filtered, suites_and_targets
from evalrun.core.baselines import Baseline
from evalrun.core.errors import Mistake, UsageError
from evalrun.core.plan import Threshold
from evalrun.core.results import Run, RunRows, share_of
from evalrun.gates.changes import Changes, vanished
from evalrun.gates.pairing import pair_up
from evalrun.gates.rules import Finding
from evalrun.gates.suite_gates import SuiteGates
from evalrun.stats.paired import FALSE_ALARMS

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
            key: SuiteGates(*key, self._written[key], pairings.get(key))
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
                    sheet = SuiteGates(suite.name, target, self._written[suite.name, target], None)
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


def summarize(rows: RunRows) -> Report:
    """Scores without gates. A shard is scored on its own share of the cases."""
    run = rows.run
    shares = {suite.name: share_of(run.shard, n) for n, suite in enumerate(run.suites)}
    scores = []
    for (suite, target), scorer in _scorers(run):
        for row in rows.rows(suite, target):
            if shares[suite](row.case.position):
                scorer.add(row, *counted(row))
        scores.append(scorer.score())
    verdict: Verdict = "undecided" if any(score.errors for score in scores) else "pass"
    return Report(run=run, verdict=verdict, scores=tuple(scores))


def evaluate(
    rows: RunRows,
    thresholds: Sequence[Threshold],
    baseline: Baseline | None,
    *,
    settled: Sequence[Gate] = (),
) -> Report:
    """Scores, gates and the verdict. Raises UsageError if the run cannot be judged.

    `settled` are the gates that an early stop decided from a sample. Each stands in for a gate
    that the missing results leave undecided, and cases never asked are then left out of scores.
    """
    run = rows.run
    gates = Gates(run, thresholds, baseline)
    filtered = {suite.name for suite in run.suites if suite.cases < suite.total}
    scores, changes = [], []
    for (suite, target), scorer in _scorers(run):
        sheet = gates.sheets[suite, target]
        changed = sheet.pairing and Changes(sheet, sheet.pairing, filtered=suite in filtered)
        for row in rows.rows(suite, target):
            counts, score = counted(row)
            sheet.add(row, counts, score)
            if changed:
                changed.add(row)
            if settled and not row.outcomes:
                scorer.not_asked += 1
            else:
                scorer.add(row, counts, score)
        scores.append(scorer.score())
        changes += [changed] if changed else []
    gates.validate()
    partial = any(score.missing or score.not_asked for score in scores)
    early = {_identity(gate): gate for gate in settled if partial}
    judged = tuple(
        early.get(_identity(gate), gate) if gate.status == "undecided" else gate
        for gate in gates.judge()
    )
    alpha = gates.alpha()
    return Report(
        run=run,
        verdict=_verdict(judged),
        scores=tuple(scores),
        gates=judged,
        changes=(
            *(each.changes(rows, alpha) for each in changes),
            *(vanished(run, baseline, gates.sheets.values()) if baseline else ()),
        ),
        baseline=baseline.source if baseline else "",
    )


def _scorers(run: Run) -> Iterator[tuple[tuple[str, str], Scorer]]:
    suites = {suite.name: suite for suite in run.suites}
    members = {target.name: target.members for target in run.targets}
    for suite, target in suites_and_targets(run):
        yield (suite, target), Scorer(suites[suite], target, members.get(target, ()))


def _identity(gate: Gate) -> tuple[object, ...]:
    return gate.suite, gate.target, gate.rule, gate.limit, gate.tags, gate.check, gate.default


def _verdict(gates: Sequence[Gate]) -> Verdict:
    statuses = {gate.status for gate in gates}
    return "fail" if "fail" in statuses else "undecided" if "undecided" in statuses else "pass"
