"""From a run's rows to its report, in one pass."""

from collections.abc import Iterator, Sequence

from evalrun.analysis.changes import Changes, vanished
from evalrun.analysis.counting import counted
from evalrun.analysis.gates import Gates
from evalrun.analysis.records import Gate, Report, Verdict
from evalrun.analysis.scores import Scorer
from evalrun.analysis.selecting import suites_and_targets
from evalrun.core.baselines import Baseline
from evalrun.core.plan import Threshold
from evalrun.core.results import Run, RunRows, share_of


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
    repeats = {suite.name: suite.repeats for suite in run.suites}
    members = {target.name: target.members for target in run.targets}
    for suite, target in suites_and_targets(run):
        yield (suite, target), Scorer(suite, target, repeats[suite], members.get(target, ()))


def _identity(gate: Gate) -> tuple[object, ...]:
    return gate.suite, gate.target, gate.rule, gate.limit, gate.tags, gate.check, gate.default


def _verdict(gates: Sequence[Gate]) -> Verdict:
    statuses = {gate.status for gate in gates}
    return "fail" if "fail" in statuses else "undecided" if "undecided" in statuses else "pass"
