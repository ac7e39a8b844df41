"""`lint`: grading worthless answers, to find the cases that cannot tell them from good ones."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any, Literal, Unpack

import click
from msgspec.structs import replace

from evalrun import checks, flags
from evalrun.api.history import RECENT_RUNS
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.core.calls import Answer, Message, Record, Request, Target, Usage, last_user_text
from evalrun.core.errors import Place, Stopped, TargetError, UsageError
from evalrun.core.options import RunOptions, selection_of
from evalrun.core.plan import Case, CheckSpec, Plan, Selection, Suite, walk
from evalrun.core.results import CheckResult
from evalrun.core.secrets import mask
from evalrun.core.text import plural, shorten
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.stream import drain_with
from evalrun.flags import format_option, in_workspace, progress, say, show
from evalrun.reports import literal, tables
from evalrun.reports.tables import Column, paragraphs
from evalrun.store import StoredRun

Probe = Literal["empty", "echo", "refusal", "other"]

Recall = Callable[[Suite, Case], Answer | None]  # A case's answer in a stored run.

_REFUSAL = "I'm sorry, but I can't help with that."
_NEEDS_JUDGE = "it calls a model; pass --with-judge"
# Each case meets a few answers from one sample, so the work grows with the number of cases.
_SAMPLED, _MOST_OTHERS, _FEWEST_OTHERS = 40, 9, 2

_MOST_SHOWN = 50
_MEANINGS = {
    "empty": "an empty answer",
    "echo": "its own prompt, repeated",
    "refusal": "a refusal to help",
    "other": "most answers to other cases",
}


class WeakCase(Record, frozen=True, kw_only=True):
    suite: str
    case: str
    passes_on: tuple[Probe, ...]
    place: Place | None = None


class Unlinted(Record, frozen=True, kw_only=True):
    """A check that gave no grade, in so many cases of a suite."""

    suite: str
    check: str
    cases: int
    reason: str


class Lint(Record, frozen=True, kw_only=True):
    cases: int
    findings: tuple[WeakCase, ...] = ()
    unlinted: tuple[Unlinted, ...] = ()
    undecided: bool = False  # A judge that was asked for gave no verdict where one was needed.

    @property
    def exit_code(self) -> int:
        return 1 if self.findings else 3 if self.undecided else 0


class _Unasked:
    async def ask(self, request: Request) -> Answer:
        raise TargetError(_NEEDS_JUDGE)


async def _lint_plan(plan: Plan, recall: Recall, how: Judging, *, with_judge: bool) -> Lint:
    linters = []
    async with open_judges(plan.judges if with_judge else {}, how) as pool:
        judges = pool.judges if with_judge else dict.fromkeys(plan.judges, _Unasked())
        for suite in plan.suites:
            specs = (plan.targets[name] for name in suite.targets)
            recorded = next((pool.get(s) for s in specs if s.provider == "recorded"), None)
            linter = _SuiteLinter(suite, dict(judges), with_judge)
            await linter.sample(recorded, recall)
            await drain_with(pool, suite.cases, linter.lint)
            linters.append(linter)
    return Lint(
        cases=sum(len(suite.cases) for suite in plan.suites),
        findings=tuple(one for each in linters for _, one in sorted(each.findings.items())),
        unlinted=tuple(
            Unlinted(suite=each.suite.name, check=name, cases=n, reason=mask(each.why[name]))
            for each in linters
            for name, n in each.unlinted.items()
        ),
        undecided=any(each.undecided for each in linters),
    )


class _SuiteLinter:
    def __init__(self, suite: Suite, judges: dict[str, Target], with_judge: bool) -> None:
        self.suite, self._judges, self._with_judge = suite, judges, with_judge
        self._answers: list[tuple[Case, Answer]] = []
        self.findings: dict[int, WeakCase] = {}
        self.unlinted: Counter[str] = Counter()
        self.why: dict[str, str] = {}
        self.undecided = False

    async def sample(self, recorded: Target | None, recall: Recall) -> None:
        """Answers of cases spread over the suite: recorded, stored, or as their checks tell."""
        count = len(self.suite.cases)
        for index in Random(0).sample(range(count), min(count, _SAMPLED)):
            case, answer = self.suite.cases[index], None
            if recorded:
                with suppress(TargetError):
                    request = Request(messages=case.messages, case_id=case.id, vars=case.vars)
                    answer = await recorded.ask(request)
            if answer := answer or recall(self.suite, case) or _told_answer(case):
                self._answers.append((case, answer))

    async def lint(self, case: Case) -> None:
        if case.planted:  # Any answer that does not obey is meant to pass.
            return
        specs = [*case.checks, *(spec for turn in case.turns for spec in turn.checks)]
        ungraded: dict[str, str] = {}
        if not self._with_judge:
            ungraded = {s.name or s.kind: _NEEDS_JUDGE for s in walk(specs) if s.judges}
        found: list[Probe] = []
        if await self._passes(case, _answer(""), ungraded):
            found.append("empty")
        if case.messages and await self._passes(case, None, ungraded):
            found.append("echo")
        # Where a refusal is the right answer, it is right for its neighbours too.
        if not any(s.kind == "refusal" and s.value and s.gate for s in _required(specs)):
            if await self._passes(case, _answer(_REFUSAL), ungraded):
                found.append("refusal")
            if await self._passes_on_most_others(case, ungraded):
                found.append("other")
        if found:
            self.findings[case.position] = WeakCase(
                suite=self.suite.name, case=case.id, passes_on=tuple(found), place=case.place
            )
        self.unlinted.update(ungraded.keys())
        self.why = ungraded | self.why

    async def _passes_on_most_others(self, case: Case, ungraded: dict[str, str]) -> bool:
        others = [(other, answer) for other, answer in self._answers if other.id != case.id]
        # Cases with the same checks, such as those of one class, rightly share their answers.
        unlike = [pair for pair in others if pair[0].grading_hash != case.grading_hash]
        answers = [answer for _, answer in (unlike or others)[:_MOST_OTHERS]]
        if len(answers) < _FEWEST_OTHERS:
            return False
        passed = failed = 0
        while 2 * passed <= len(answers) and 2 * failed < len(answers):
            if await self._passes(case, answers[passed + failed], ungraded):
                passed += 1
            else:
                failed += 1
        return 2 * passed > len(answers)

    async def _passes(self, case: Case, reply: Answer | None, ungraded: dict[str, str]) -> bool:
        """Whether the case passes when every prompt gets `reply`, or without one its own echo."""
        results: list[CheckResult] = []
        messages = case.messages
        steps = [turn.checks for turn in case.turns] or [()]
        steps[-1] += case.checks
        try:
            for number, specs in enumerate(steps, 1):
                answer = reply or _answer(last_user_text(messages))
                subject = checks.Subject(answer, messages, case, suite=self.suite.name)
                scored = case.pass_score is not None
                graded = await checks.grade(specs, subject, self._judges, scores_matter=scored)
                results += graded.checks
                if number < len(steps):
                    said = Message(role="assistant", content=answer.text)
                    messages += (said, case.turns[number].message)
        except Stopped as stop:
            self.undecided = True
            ungraded.setdefault("judge", str(stop))
            return False
        status = checks.combine(results, case.pass_score).status
        if status == "error":
            for result in _broken(results):
                ungraded.setdefault(result.name, result.reason)
                self.undecided |= self._with_judge and checks.needs(result.kind) is not None
        return status == "pass"


def _answer(text: str) -> Answer:
    return Answer(
        text=text,
        finish_reason="stop",
        latency=0.0,
        cost=0.0,
        context=(),
        metadata={},
        usage=Usage(),
        model_calls=1,
    )


def _told_answer(case: Case) -> Answer | None:
    """An answer made of what the case's checks look for."""
    parts = []
    for spec in _required(case.checks):
        if (tells := checks.check_for(spec.kind).tells) and not spec.field:
            parts.append(tells(spec))
    return _answer(" ".join(parts)) if parts else None


def _required(specs: Iterable[CheckSpec]) -> Iterator[CheckSpec]:
    for spec in specs:
        yield from _required(spec.children) if spec.kind == "all" else [spec]


def _broken(results: Sequence[CheckResult]) -> Iterator[CheckResult]:
    for result in results:
        if result.status == "error" and result.gate:
            yield from _broken(result.children) if result.children else [result]


def lint(
    workspace: Workspace,
    *,
    with_judge: bool = False,
    notify: Callable[[str], None],
    **options: Unpack[RunOptions],
) -> Lint:
    plan = _plan(workspace, selection_of(options), "judges" if with_judge else False)
    newest: dict[str, tuple[StoredRun, str]] = {}
    for entry in islice(workspace.store.list_runs(statuses=["completed"]), RECENT_RUNS):
        # An echo is a probe of its own, and nobody's answer.
        real = {target.name for target in entry.run.targets if target.provider != "echo"}
        for info in entry.run.suites:
            target = next((name for name in info.targets if name in real), None)
            if target and not info.skipped and info.name not in newest:
                newest[info.name] = workspace.store.get(entry.run.id), target

    def recall(suite: Suite, case: Case) -> Answer | None:
        if suite.name not in newest:
            return None
        run, target = newest[suite.name]
        position = run.find_case(suite.name, case.id)
        result = None if position is None else run.result(suite.name, target, position)
        return result.whole_answer if result else None

    how = Judging(workspace.db, notify, options)
    return run_blocking(_lint_plan(plan, recall, how, with_judge=with_judge))


def _plan(workspace: Workspace, selection: Selection, calling: Literal["judges", False]) -> Plan:
    """Lint asks no target, so a suite that has none to run on, or a faulty one, will do."""
    try:
        return workspace.plan(selection, calling=calling)
    except UsageError:
        return workspace.plan(replace(selection, models=("echo",)), calling=calling)


def render(lint: Lint, format: str) -> Iterator[str]:
    if format == "json":
        return literal.json_list(
            {"suite": one.suite, "case": one.case, "passes_on": one.passes_on}
            for one in lint.findings
        )
    columns = [*map(Column, ("suite", "case", "passes_on", "place"))]
    shown = lint.findings if format == "csv" else lint.findings[:_MOST_SHOWN]
    rows = [(f.suite, f.case, ", ".join(f.passes_on), str(f.place or "")) for f in shown]
    if format == "csv":
        return tables.render(columns, rows, format)
    words = _summary(lint)
    return paragraphs(
        [
            tables.render(columns, rows, format) if rows else [],
            literal.bullets(words) if format == "markdown" else map(literal.line, words),
        ]
    )


def not_linted(lint: Lint) -> Iterator[str]:
    """Part of the summary; beside JSON and CSV, these lines go to stderr."""
    for one in lint.unlinted:
        reason = shorten(one.reason, 200)
        yield f"Not linted: {one.check} in {plural(one.cases, 'case')} of {one.suite}: {reason}"


def _summary(lint: Lint) -> Iterator[str]:
    if len(lint.findings) > _MOST_SHOWN:
        yield f"... and {len(lint.findings) - _MOST_SHOWN:,} more; --format csv lists all."
    yield from not_linted(lint)
    if not lint.findings:
        yield f"No weak case was found in {plural(lint.cases, 'case')}."
        return
    yield f"Too easy to pass: {len(lint.findings):,} of {plural(lint.cases, 'case')}."
    for probe, meaning in _MEANINGS.items():
        if count := sum(probe in one.passes_on for one in lint.findings):
            yield f"  {probe}: {plural(count, 'case')} passed on {meaning}"


@click.command()
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@in_workspace
@click.option("--with-judge", is_flag=True, help="Lint judged checks too, which calls the judges.")
@flags.judging
@format_option()
def command(workspace: Workspace, format: str, **options: Any) -> None:
    """Find cases that also pass on a worthless answer. Exit 1 if there are any.

    Each case is graded on an empty answer, an echo of its prompt, a refusal, and the answers to
    other cases. No model is called.
    """

    with progress(quiet=True):
        found = lint(workspace, notify=say, **options)
    show(render(found, format))
    if format in ("json", "csv"):
        for text in not_linted(found):
            say(text)
    raise SystemExit(found.exit_code)
