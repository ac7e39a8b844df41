"""Running a case's checks: the free ones first, then the paid ones that still matter."""

import asyncio
import re
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from evalrun.checks import deadline
from evalrun.checks.extraction import field_text, find, not_found
from evalrun.checks.records import Check, CheckInput, CheckVerdict, Grade, Subject, Ungradable
from evalrun.checks.registry import KINDS, check_for
from evalrun.checks.status import GROUPS, NOTHING, combine, group_verdict
from evalrun.checks.unknowns import why_unknown
from evalrun.core.calls import Answer, Request, Target, total_cost
from evalrun.core.errors import EvalrunError, Stopped, UserCodeError
from evalrun.core.plan import CheckSpec
from evalrun.core.results import CheckResult
from evalrun.core.text import shorten

_LONGEST_ON_LOOP = 50_000  # Characters.
_LONGEST_KEPT = 2000
_BUG = re.compile(
    r" raised (Assertion|Attribute|Index|Key|Name|Reference|Syntax|Type|Value|ZeroDivision)Error\b"
)
_UNASKED = CheckVerdict(None, "", "not asked: cheaper checks settled the case")

_T = TypeVar("_T")
# The verdict, and the text that was looked at if that is not the whole answer.
_Applied = tuple[CheckVerdict | Awaitable[CheckVerdict], str | None]


class _Scope(Struct, frozen=True):
    """What a check inherits from the groups around it."""

    subject: Subject
    judges: Mapping[str, Target]
    extract: Any = None
    field: str = ""

    def inside(self, spec: CheckSpec) -> "_Scope":
        if spec.field:
            return _Scope(self.subject, self.judges, spec.extract, spec.field)
        if spec.extract:
            return _Scope(self.subject, self.judges, spec.extract, self.field)
        return self


async def grade(
    specs: Sequence[CheckSpec],
    subject: Subject,
    judges: Mapping[str, Target],
    pass_score: float | None = None,
    scores_matter: bool = False,
) -> Grade:
    """Apply `specs` to one answer. A check that breaks is an error; only Stopped is raised."""
    scope = _Scope(subject, judges)
    results, unfinished = [], False
    for spec in specs:
        results.append(result := await _free(spec, scope))
        if result.children or result.status == "skipped":
            unfinished = unfinished or _is_unfinished(result)
    so_far = combine(results, pass_score)
    if not unfinished:
        return so_far
    scored = scores_matter or pass_score is not None
    undecided = so_far.status == "error"
    return combine(await _paid(specs, results, scope, undecided, scored), pass_score)


async def all_to_the_end(calls: Iterable[Awaitable[_T]]) -> list[_T]:
    """Await all at once. If one is Stopped, those in flight, which are paid for, finish first."""
    results = []
    for ending in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(ending, BaseException):
            raise ending
        results.append(ending)
    return results


def _free(spec: CheckSpec, scope: _Scope) -> Awaitable[CheckResult]:
    """The result with every paid check left "skipped"."""
    scope = scope.inside(spec)
    check = check_for(spec.kind)
    if check.run is None:
        return _free_group(spec, scope)
    return _unasked(spec, check) if check.paid else _run(spec, check, scope)


async def _unasked(spec: CheckSpec, check: Check) -> CheckResult:
    return _skipped(_result(spec, check, _UNASKED))


async def _free_group(spec: CheckSpec, scope: _Scope) -> CheckResult:
    return _group(spec, [await _free(child, scope) for child in spec.children])


async def _paid(
    specs: Sequence[CheckSpec],
    results: Sequence[CheckResult],
    scope: _Scope,
    undecided: bool,
    scored: bool,
) -> list[CheckResult]:
    """`results` with those paid checks run on which a status, a score or a report depends."""

    async def finish(spec: CheckSpec, result: CheckResult) -> CheckResult:
        if not _is_unfinished(result):
            return result
        decides = undecided and result.status in ("error", "skipped")
        by_score = undecided and "pass_score" in spec.options
        shown = scored or by_score or bool(spec.name) or not spec.gate
        inner = scope.inside(spec)
        if spec.kind in GROUPS:
            return _group(spec, await _paid(spec.children, result.children, inner, decides, shown))
        return await _run(spec, check_for(spec.kind), inner) if decides or shown else result

    return await all_to_the_end(map(finish, specs, results))


def _is_unfinished(result: CheckResult) -> bool:
    if result.status == "skipped":
        return True
    return any(map(_is_unfinished, result.children)) if result.children else False


async def _run(spec: CheckSpec, check: Check, scope: _Scope) -> CheckResult:
    reused: list[float | None] = []
    if spec.judges:
        scope = _noting(spec, scope, reused)
    try:
        if transforms := "transform" in spec.options and spec.kind in KINDS:
            scope = await _transformed(spec, scope)
        verdict, narrowed = _at_once(check, spec, scope) or await deadline.off_loop(
            partial(_apply, check, spec, scope)
        )
        if not isinstance(verdict, CheckVerdict):
            verdict = await verdict
        if narrowed is None and transforms:
            narrowed = scope.subject.answer.text
    except Stopped:
        raise
    except Exception as error:  # An answer that breaks a library costs its own case only.
        said = str(error) if isinstance(error, EvalrunError) else f"{type(error).__name__}: {error}"
        # The user's code may have failed on something that it calls.
        passing = isinstance(error, UserCodeError) and not _BUG.search(said)
        return _result(spec, check, CheckVerdict(None, "", said, lasting=not passing))
    result = _result(spec, check, verdict, narrowed)
    return replace(result, reused_cost=total_cost(reused)) if reused else result


async def _transformed(spec: CheckSpec, scope: _Scope) -> _Scope:
    from evalrun.checks.kinds.custom import transformed

    if scope.field:
        raise Ungradable("'transform' changes the answer, which its group does not look at")
    subject = scope.subject
    answer = replace(subject.answer, text=await transformed(subject, spec))
    return replace(scope, subject=replace(subject, answer=answer))


def _noting(spec: CheckSpec, scope: _Scope, reused: list[float | None]) -> _Scope:
    known = (name for name in spec.judges if name in scope.judges)
    return replace(scope, judges={name: _Noting(scope.judges[name], reused) for name in known})


class _Noting:
    """A judge, whose cached replies add their costs to `reused`."""

    def __init__(self, judge: Target, reused: list[float | None]) -> None:
        self._judge, self._reused = judge, reused

    async def ask(self, request: Request) -> Answer:
        answer = await self._judge.ask(request)
        self._reused += [answer.cost] * answer.cached
        return answer


def _at_once(check: Check, spec: CheckSpec, scope: _Scope) -> _Applied | None:
    """The check applied on the event loop, or None if that would hold up other cases."""
    answer = scope.subject.answer
    text = field_text(answer, scope.field) if scope.field else answer.text
    if check.searches and scope.subject.replies:
        text = "\n\n".join((*scope.subject.replies, text))
    if len(text) > _LONGEST_ON_LOOP or (check.slow and check.slow(text, spec)):
        return None
    try:
        return _apply(check, spec, scope)
    except deadline.PatternOverran:
        return None


def _apply(check: Check, spec: CheckSpec, scope: _Scope) -> _Applied:
    assert check.run
    subject = scope.subject
    text = subject.answer.text
    field, extract = ("", None) if check.reads == "facts" else (scope.field, scope.extract)
    if field:
        text = field_text(subject.answer, field)
        if unknown := why_unknown(subject.answer, field):
            if check.finds and not extract:
                found = check.run(CheckInput(text, False, subject, scope.judges), spec)
                if isinstance(found, CheckVerdict) and found.passed:
                    return found, text
            raise Ungradable(unknown)
    elif not extract and check.reads == "text":
        extract = subject.case.extract
    extracted = bool(extract) and extract != "none"
    if extracted:
        if (part := find(text, extract)) is None:
            expected, reason = not_found(extract)
            return CheckVerdict(False, expected, NOTHING + reason), text if field else None
        text = part
    elif check.searches and subject.replies and subject.case.user and not field:
        replies = (*subject.replies, text)
        for text in (*replies, "\n\n".join(replies)):
            verdict = check.run(CheckInput(text, False, subject, scope.judges), spec)
            if isinstance(verdict, CheckVerdict) and verdict.passed:
                break
        return verdict, text
    verdict = check.run(CheckInput(text, extracted, subject, scope.judges), spec)
    return verdict, text if extracted or field else None


def _group(spec: CheckSpec, children: Sequence[CheckResult]) -> CheckResult:
    verdict = group_verdict(spec, children)
    skipped = verdict.passed is None and not any(c.gate and c.status == "error" for c in children)
    result = replace(_result(spec, GROUPS[spec.kind], verdict), children=tuple(children))
    return _skipped(result) if skipped else result


def _result(
    spec: CheckSpec, check: Check, verdict: CheckVerdict, narrowed: str | None = None
) -> CheckResult:
    passed, score = verdict.passed, verdict.score
    if passed is None:
        score = None
    elif score is None and check.run:
        score = 1.0 if passed else 0.0
    result = CheckResult(
        name=spec.name or spec.kind,
        kind=spec.kind,
        status="error" if passed is None else "pass" if passed else "fail",
        score=score,
        reason=verdict.reason,
        expected=verdict.expected,
        value=spec.value if check.stores_value else "",
        named=spec.name != "",
        gate=spec.gate,
        place=spec.place,
        lasting=verdict.lasting,
    )
    # The rest is seldom set, and is not stored if it is left alone.
    if (actual := narrowed if verdict.actual is None else verdict.actual) is not None:
        result = replace(result, actual=shorten(actual, _LONGEST_KEPT))
    if check.label and passed is not None:
        result = replace(result, labels=(check.label(spec), verdict.label))
    if verdict.cost != 0 or verdict.usage or verdict.replies:
        result = replace(result, usage=verdict.usage, cost=verdict.cost, replies=verdict.replies)
    return result if spec.weight == 1 else replace(result, weight=spec.weight)


def _skipped(result: CheckResult) -> CheckResult:
    return replace(result, status="skipped", reason=_UNASKED.reason)
