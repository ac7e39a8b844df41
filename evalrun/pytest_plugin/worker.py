"""Lists or runs the gates of one evalfile. The job comes on stdin."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from msgspec import json
from msgspec.structs import replace

from evalrun.analysis.counting import counted
from evalrun.analysis.records import Gate, Report
from evalrun.api import gating
from evalrun.api.running import plan_for
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.cli.boundary import exit_codes
from evalrun.core.errors import shown_path
from evalrun.core.files import write_file
from evalrun.core.options import RunOptions
from evalrun.core.results import CaseRow, RunRows
from evalrun.engine.describing import new_run, stored_cases
from evalrun.engine.session import Unobserved
from evalrun.flags import command_suffix
from evalrun.gates.verdict import Gates
from evalrun.pytest_plugin.process import GateTest, Job
from evalrun.reports import check, wording
from evalrun.reports.literal import line


def main() -> None:
    job = json.decode(sys.stdin.buffer.read(), type=Job)
    with exit_codes(), Workspace(shown_path(job.evalfile)) as workspace:
        tests = _judged(workspace, job) if job.run else _listed(workspace, job)
        write_file(Path(job.output), [json.encode(list(tests))])


def _listed(workspace: Workspace, job: Job) -> Iterator[GateTest]:
    """Which gates there are depends on the cases and the baseline, never on the answers."""
    planned = plan_for(workspace, {}, gating=True, calling=False, against=job.against)
    with gating.other_side(workspace, planned, job.baseline, Unobserved()) as (plan, other):
        gates = Gates(new_run(plan), plan.thresholds, other)
        for suite in plan.suites:
            for case, _ in stored_cases(suite):
                for target in suite.targets:
                    row = CaseRow(suite.name, target, case, suite.repeats)
                    gates.suites[suite.name, target].add(row, *counted(row))
    gates.validate()
    return (test for _, test in _named(gates.judge()))


def _judged(workspace: Workspace, job: Job) -> Iterator[GateTest]:
    options = RunOptions(suites=job.suites, targets=job.targets, budget=job.budget, cache=job.cache)
    checking = gating.check(
        workspace, options, Unobserved(), baseline=job.baseline, against=job.against
    )
    report, stored = run_blocking(checking)
    for gate, test in _named(report.gates):
        story = _story(gate, report, stored, command_suffix(workspace))
        yield replace(test, status=gate.status, story=story)


def _named(gates: Iterable[Gate]) -> Iterator[tuple[Gate, GateTest]]:
    seen: Counter[tuple[str, str, str]] = Counter()
    for gate in gates:
        name = wording.gate_name(gate)
        key = gate.suite, gate.target, name
        seen[key] += 1
        name += f" #{seen[key]}" if seen[key] > 1 else ""
        place = gate.place.line if gate.place else 0
        yield gate, GateTest(name=name, suite=gate.suite, target=gate.target, line=place)


def _story(gate: Gate, report: Report, stored: RunRows, suffix: str) -> str:
    """The reason, for pytest's summary; then what `check` says of this suite and target."""
    reason = line(wording.gate_reason(gate))
    if gate.status in ("pass", "skipped"):
        return reason
    key = gate.suite, gate.target
    part = replace(
        report,
        scores=tuple(each for each in report.scores if (each.suite, each.target) == key),
        gates=tuple(each for each in report.gates if (each.suite, each.target) == key),
        changes=tuple(each for each in report.changes if (each.suite, each.target) == key),
        sweeps=(),  # Each is of several targets.
    )
    failed = any(each.status == "fail" for each in part.gates)
    part = replace(part, verdict="fail" if failed else "undecided")
    details = click.unstyle("".join(check.render(part, stored, "table", command_suffix=suffix)))
    return f"Gate {wording.GATE_WORDS[gate.status]}: {reason}\n\n{details.rstrip()}"


if __name__ == "__main__":
    main()
