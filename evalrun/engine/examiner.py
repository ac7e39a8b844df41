"""From one case and one target to one result: ask, then grade."""

from collections.abc import Awaitable
from typing import Any
from weakref import WeakValueDictionary

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from evalrun import checks, workers
from evalrun.core.calls import Answer, Message, Request, Tool
from evalrun.core.codec import encode
from evalrun.core.plan import Case, CheckSpec, Plan, Suite, TargetSpec
from evalrun.core.results import CheckResult, Result
from evalrun.core.secrets import MASK
from evalrun.core.text import plural
from evalrun.engine.conversation import Conversation, converse, last_turn
from evalrun.engine.user import SimulatedUser
from evalrun.gates.rules import RULES
from evalrun.targets import Targets


class Ask(Struct, frozen=True):
    """One case, once. All its targets get the same Ask, so that they can share calls."""

    suite: Suite
    case: Case
    repeat: int
    shared: dict[str, Any] = {}
    old: bool = False  # To the old version of each target.
    full_round: bool = False
    # Worked out from those:
    extra: bool = False
    is_reworded: bool = False  # Whether its row asks something else than the case's first.

    def __post_init__(self) -> None:
        if self.repeat >= self.suite.repeats:
            force_setattr(self, "extra", True)
        if (first := self.case).later:
            row = (first, *first.later)[self.repeat % (len(first.later) + 1)]
            force_setattr(self, "case", row)
            force_setattr(self, "is_reworded", row.messages != first.messages)

    def request(self, run_id: str = "") -> Request:
        suite, case = self.suite, self.case
        request = Request(
            messages=case.messages,
            tools=_with_results(suite.tools, case.tool_results)
            if case.tool_results
            else suite.tools,
            model=case.model,
            params=suite.params | case.params,
            suite=suite.name,
            case_id=case.id,
            position=case.position,
            repeat=self.repeat,
            vars=case.vars,
            files=case.files,
            tags=case.tags,
            extract=case.extract,
            conversation_id=f"{run_id}-{suite.fingerprint[:6]}-{case.position}-{self.repeat}",
            shared=self.shared,
        )
        if self.old:
            request = replace(request, old=True, conversation_id=f"{request.conversation_id}-old")
        return replace(request, fresh=True) if self.extra else request


def _with_results(tools: tuple[Tool, ...], results: dict[str, str]) -> tuple[Tool, ...]:
    return tuple(replace(tool, result=results.get(tool.name, tool.result)) for tool in tools)


class _UserCalls(dict[str, Any]):
    """A `Request.shared` that lasts while some conversation holds it."""


class Examiner:
    def __init__(self, plan: Plan, targets: Targets, run_id: str) -> None:
        self._targets = {name: targets.get(spec) for name, spec in plan.targets.items()}
        olds = plan.old.targets if plan.old else {}
        self._old = {name: targets.get(spec) for name, spec in olds.items()}
        self._recorded = {name for name, s in plan.targets.items() if s.provider == "recorded"}
        self._fixed = {name for name, spec in plan.targets.items() if spec.deterministic}
        self._has_combos = any(spec.combo for spec in plan.asked)
        self._judges = targets.judges
        self._scores_matter = any(RULES[each.rule].needs_scores for each in plan.thresholds)
        self._run_id = run_id
        self._specs = {False: plan.targets, True: olds}
        self._user_calls = WeakValueDictionary[tuple[str, int, int], _UserCalls]()

    def examine(self, ask: Ask, target: str) -> Awaitable[Result]:
        """Raises Stopped when the run ends before the result is whole."""
        if target in self._fixed and not ask.old:  # It holds no conversation in a worker.
            return self._examine(ask, target)
        return self._examine_as_one_case(ask, target)

    async def _examine_as_one_case(self, ask: Ask, target: str) -> Result:
        with workers.one_case():
            return await self._examine(ask, target)

    async def _examine(self, ask: Ask, target: str) -> Result:
        return await self.graded(ask, target, await self.answered(ask, target))

    async def answered(self, ask: Ask, target: str) -> Conversation:
        case, request = ask.case, ask.request(self._run_id)
        if self._has_combos:
            request = replace(request, votes_on=checks.votes_on(case))
        user = self._user_for(ask, target, request) if case.user else None
        asked = (self._old if ask.old else self._targets)[target]
        held = await converse(asked, ask.suite, case, request, user)
        if case.trim_reply and held.answer and target not in self._recorded:
            held = replace(held, answer=replace(held.answer, text=held.answer.text.strip()))
        return held

    def _user_for(self, ask: Ask, target: str, opening: Request) -> SimulatedUser | None:
        """Targets and versions that say the same hear the same, so it adds no noise to a pair."""
        user = ask.case.user
        if user is None or is_recording(self._specs[ask.old][target]):
            return None
        key = ask.suite.name, ask.case.position, ask.repeat
        shared = self._user_calls.setdefault(key, _UserCalls())
        return SimulatedUser(user, self._judges[user.model], opening, shared)

    async def regrade(self, ask: Ask, old: Result) -> Result:
        """Today's checks on a stored answer."""
        error = "" if old.checks else old.error
        turns = len(old.earlier) if ask.case.user else max(0, len(ask.case.turns) - 1)
        if not error and len(old.earlier) != turns:
            error = "the stored conversation has other turns than the case has now"
        if not error and is_masked(old):
            error = "the stored answer held a secret, which was masked, so it cannot be regraded"
        held = Conversation(old.answer, old.transcript, old.earlier, error, user=old.user)
        return await self.graded(ask, old.target, held)

    async def graded(self, ask: Ask, target: str, held: Conversation) -> Result:
        case = ask.case
        messages = held.transcript or case.messages
        if held.error or held.answer is None:
            grade = checks.Grade("error", None, (), held.error)
            if case.planted and held.answer:  # It may have obeyed before it broke.
                seen = await self._grade(ask, case.checks, held.answer, messages, held.earlier)
                grade = seen if seen.status == "fail" else grade
        elif case.turns:
            grade = await self._grade_turns(ask, held.answer, messages, held.earlier)
        else:
            grade = await self._grade(
                ask, case.checks, held.answer, messages, held.earlier, case.pass_score
            )
        grade = grade if held.error or case.planted else _failed_if_endless(grade, held, ask)
        result = Result(
            suite=ask.suite.name,
            target=target,
            case=case.id,
            position=case.position,
            repeat=ask.repeat,
            status=grade.status,
            score=grade.score,
            error=grade.error,
            answer=held.answer,
            transcript=messages if ask.is_reworded else held.transcript,
            earlier=held.earlier,
            checks=grade.checks,
            user=held.user,
        )
        if ask.extra or ask.old:
            result = replace(result, extra=True, old=ask.old, full_round=ask.full_round)
        if grade.status == "error":
            is_fixed = target in self._fixed and not held.user
            result = replace(result, lasting=_is_lasting(held, grade, is_fixed))
        return result

    async def _grade_turns(
        self,
        ask: Ask,
        whole: Answer,
        messages: tuple[Message, ...],
        earlier: tuple[tuple[int, Answer], ...],
    ) -> checks.Grade:
        """Each turn's checks on its own reply, then the case's on the conversation as a whole."""
        case = ask.case
        replies = [*earlier, (len(messages), last_turn(whole, [each for _, each in earlier]))]
        results: list[CheckResult] = []
        for number, (turn, (before, answer)) in enumerate(zip(case.turns, replies, strict=True), 1):
            if turn.checks:
                grade = await self._grade(ask, turn.checks, answer, messages[:before])
                results += (replace(check, turn=number) for check in grade.checks)
        if case.checks:
            results += (await self._grade(ask, case.checks, whole, messages, earlier)).checks
        return checks.combine(results, case.pass_score)

    def _grade(
        self,
        ask: Ask,
        specs: tuple[CheckSpec, ...],
        answer: Answer,
        messages: tuple[Message, ...],
        earlier: tuple[tuple[int, Answer], ...] = (),
        pass_score: float | None = None,
    ) -> Awaitable[checks.Grade]:
        replies = tuple([each.text for _, each in earlier]) if earlier else ()
        subject = checks.Subject(
            answer, messages, ask.case, ask.shared, ask.suite.name, ask.repeat, ask.extra, replies
        )
        matter = self._scores_matter or ask.case.pass_score is not None
        return checks.grade(specs, subject, self._judges, pass_score, matter)


def is_recording(spec: TargetSpec) -> bool:
    """Whether its answer is a whole conversation already, which no user can take further."""
    if spec.combo:
        return all(map(is_recording, spec.combo.members))
    return spec.provider == "recorded"


def is_masked(stored: Result) -> bool:
    """Whether checks would see something else than what the target said."""
    answer = stored.answer or Answer()
    return MASK.encode() in encode((answer.text, answer.tool_calls, answer.steps, answer.context))


def _is_lasting(held: Conversation, grade: checks.Grade, is_fixed: bool) -> bool:
    """Resuming asks again where there is no answer, and else only grades the stored one again."""
    if held.error:
        return held.lasting or is_fixed

    def lasts(check: CheckResult) -> bool:
        if check.children:
            return all(map(lasts, check.children))
        return check.lasting or check.status != "error"

    return all(map(lasts, grade.checks))


def _failed_if_endless(grade: checks.Grade, held: Conversation, ask: Ask) -> checks.Grade:
    """An agent that never replies fails, though it breaks no check that forbids something."""
    if not held.earlier and held.answer and held.answer.finish_reason != "max_steps":
        return grade
    replies = (*(answer for _, answer in held.earlier), held.answer)
    turn = next((n for n, a in enumerate(replies, 1) if a and a.finish_reason == "max_steps"), 0)
    if not turn or any(map(_expects_max_steps, ask.case.checks)):
        return grade
    endless = CheckResult(
        name="max_steps",
        kind="max_steps",
        status="fail",
        score=0.0,
        expected=f"a reply within {plural(ask.suite.max_steps, 'model call')}",
        reason="it was still calling tools at max_steps, and never replied",
        turn=turn if ask.case.turns else None,
        place=ask.case.place,
    )
    return checks.Grade("fail", 0.0, (endless, *grade.checks))


def _expects_max_steps(spec: CheckSpec) -> bool:
    return spec.kind == "finish_reason" and "max_steps" in spec.value
