"""What a plan would take, for --dry-run. Nothing is called."""

from collections.abc import Callable

from msgspec.structs import replace

from evalrun.analysis.records import Forecast
from evalrun.checks import needs
from evalrun.core.calls import Message, Request, total_cost
from evalrun.core.plan import Plan, Suite, all_checks
from evalrun.core.results import share_of
from evalrun.engine.examiner import Ask, is_recording
from evalrun.engine.user import question
from evalrun.store import StoredRun
from evalrun.targets import estimate

# Stands for a judge's instructions and the answer that it reads.
_JUDGED_TEXT = Message(role="user", content="word " * 500)
# And this for a conversation at its middle.
_TALK = (Message(role="assistant", content="word " * 400),)


async def forecast(
    plan: Plan,
    shard: tuple[int, int] | None,
    resumed: StoredRun | None = None,
    *,
    extra_asks: Callable[[Suite], float] = lambda _: 0,
) -> Forecast:
    """Of a run that is `resumed`, only what is missing or errored counts.

    `extra_asks` gives those of each case of a suite.
    """
    results = calls = judge_calls = user_calls = 0
    user_cost: float | None = 0.0
    cost: float | None = 0.0
    extra_calls = extra_cost = priced_cost = 0.0
    for number, suite in enumerate(plan.suites):
        is_ours = share_of(shard, number)
        calls_before, cost_before = calls + judge_calls, cost or 0.0
        for case in suite.cases:
            if not is_ours(case.position):
                continue
            calls_then, cost_then = calls, cost or 0.0
            graded = 0
            for repeat in range(suite.repeats):
                before = {
                    name: resumed and resumed.result(suite.name, name, case.position, repeat)
                    for name in suite.targets
                }
                lacking = {n: old for n, old in before.items() if not old or old.status == "error"}
                graded += len(lacking)
                # An answer that only a check failed on is graded again, and not asked again.
                specs = [plan.targets[n] for n, old in lacking.items() if not (old and old.checks)]
                request, turns = Ask(suite, case, repeat).request(), max(1, len(case.turns))
                if user := case.user:
                    turns = user.max_turns
                    request = replace(request, messages=(*case.messages, *_TALK))
                    told = Message(role="user", content=question(user, _TALK))
                    said = await estimate([plan.judges[user.model]], Request(messages=(told,)))
                    talks = sum(not is_recording(spec) for spec in specs)
                    times = talks * (turns - 1) + bool(talks and user.opens)
                    spent = said.cost and said.cost * times if times else 0.0
                    calls, user_calls = calls + said.calls * times, user_calls + said.calls * times
                    cost, user_cost = total_cost((cost, spent)), total_cost((user_cost, spent))
                    priced_cost += said.priced_cost * times
                asked = await estimate(specs, request)
                calls += asked.calls * turns
                cost = total_cost((cost, asked.cost and asked.cost * turns))
                priced_cost += asked.priced_cost * turns
            results += graded
            for check in all_checks(case) if graded else ():
                request = Request(messages=(*case.messages, _JUDGED_TEXT))
                if needs(check.kind) == "embedder":
                    request = replace(request, messages=(), embed=(_JUDGED_TEXT.content,))
                for name in check.judges:
                    judged = await estimate([plan.judges[name]], request)
                    judge_calls += judged.calls * graded
                    cost = total_cost((cost, judged.cost and judged.cost * graded))
                    priced_cost += judged.priced_cost * graded
            if case.planted:  # It gets no extra asks.
                calls_before += calls - calls_then
                cost_before += (cost or 0.0) - cost_then
        share = extra_asks(suite) / suite.repeats
        extra_calls += share * (calls + judge_calls - calls_before)
        extra_cost += share * ((cost or 0.0) - cost_before)
    return Forecast(
        results=results,
        calls=calls + judge_calls,
        cost=cost,
        priced_cost=priced_cost,
        judge_calls=judge_calls,
        user_calls=user_calls,
        user_cost=user_cost,
        extra_calls=round(extra_calls),
        extra_cost=None if cost is None and extra_calls else extra_cost,
    )
