"""Grading worthless answers, to find the cases that cannot tell them from good ones."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from random import Random

from evalrun import checks
from evalrun.analysis.lint import Finding, Lint, Probe, Unlinted
from evalrun.core.calls import Answer, Message, Request, Target, last_user_text
from evalrun.core.errors import Stopped, TargetError
from evalrun.core.plan import Case, CheckSpec, Plan, Suite, walk
from evalrun.core.results import CheckResult
from evalrun.core.text import as_text
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.stream import drain

Recall = Callable[[Suite, Case], Answer | None]  # A case's answer in a stored run.

_REFUSAL = "I'm sorry, but I can't help with that."
_NEEDS_JUDGE = "it calls a model; pass --with-judge"
# Each case meets a few answers from one sample, so the work grows with the number of cases.
_SAMPLED, _MOST_OTHERS, _FEWEST_OTHERS = 40, 9, 2
_TELLS_ANSWER = {"exact", "contains", "starts_with", "ends_with", "number", "choice", "factual"}
_TELLS_ANSWER |= {"json_equals", "json_subset", "edit_distance", "f1", "rouge", "bleu", "similar"}


class _Unasked:
    async def ask(self, request: Request) -> Answer:
        raise TargetError(_NEEDS_JUDGE)


async def lint(plan: Plan, recall: Recall, how: Judging, *, with_judge: bool) -> Lint:
    linters = []
    async with open_judges(plan.judges if with_judge else {}, plan.secrets, how) as (pool, secrets):
        judges = pool.judges if with_judge else dict.fromkeys(plan.judges, _Unasked())
        for suite in plan.suites:
            specs = (plan.targets[name] for name in suite.targets)
            recorded = next((pool.get(s) for s in specs if s.provider == "recorded"), None)
            linter = _SuiteLinter(suite, dict(judges), with_judge)
            await linter.sample(recorded, recall)
            await drain(suite.cases, linter.lint, lambda: pool.width)
            linters.append(linter)
    return Lint(
        cases=sum(len(suite.cases) for suite in plan.suites),
        findings=tuple(one for each in linters for _, one in sorted(each.findings.items())),
        unlinted=tuple(
            Unlinted(
                suite=each.suite.name, check=name, cases=n, reason=secrets.mask(each.why[name])
            )
            for each in linters
            for name, n in each.unlinted.items()
        ),
        undecided=any(each.undecided for each in linters),
    )


class _SuiteLinter:
    def __init__(self, suite: Suite, judges: dict[str, Target], with_judge: bool) -> None:
        self.suite, self._judges, self._with_judge = suite, judges, with_judge
        self._answers: list[tuple[Case, Answer]] = []
        self.findings: dict[int, Finding] = {}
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
            self.findings[case.position] = Finding(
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
    return Answer(text=text, finish_reason="stop", latency=0.0, cost=0.0, context=(), metadata={})


def _told_answer(case: Case) -> Answer | None:
    """An answer made of what the case's checks look for."""
    parts = []
    for spec in _required(case.checks):
        if spec.kind in _TELLS_ANSWER and not spec.field:
            parts.append(as_text(spec.value))
        elif spec.kind in ("contains_any", "contains_all") and isinstance(spec.value, list):
            parts += map(as_text, spec.value[:1] if spec.kind == "contains_any" else spec.value)
    return _answer(" ".join(parts)) if parts else None


def _required(specs: Iterable[CheckSpec]) -> Iterator[CheckSpec]:
    for spec in specs:
        yield from _required(spec.children) if spec.kind == "all" else [spec]


def _broken(results: Sequence[CheckResult]) -> Iterator[CheckResult]:
    for result in results:
        if result.status == "error" and result.gate:
            yield from _broken(result.children) if result.children else [result]
