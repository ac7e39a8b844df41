"""What a request would take, worked out without calling anything."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from evalrun import providers
from evalrun.core.calls import Answer, Request, Usage, total_cost
from evalrun.core.codec import digest
from evalrun.core.errors import TargetError
from evalrun.core.plan import Combo, TargetSpec
from evalrun.targets.prices import CHARACTERS_PER_TOKEN, PriceList, input_tokens
from evalrun.targets.specs import identity, samples, with_own_prompt, with_own_settings

USUAL_OUTPUT = 300  # Tokens in an answer, unless the parameters allow fewer.


class Estimate(Struct, frozen=True):
    calls: int
    cost: float | None  # Dollars; None when some call has no known price.
    priced_cost: float  # Of the calls that have one.


async def estimate(specs: Iterable[TargetSpec], request: Request) -> Estimate:
    """The calls and dollars for putting one request to all of `specs`, sharing included.

    It assumes that no call fails, and that every cascade and quorum escalates.
    """
    costs: dict[str, float | None] = {}
    for spec in specs:
        await _add(spec, (), request, costs)
    return Estimate(len(costs), total_cost(costs.values()), sum(filter(None, costs.values())))


async def _add(
    spec: TargetSpec, sample: tuple[int, ...], request: Request, costs: dict[str, float | None]
) -> None:
    with suppress(TargetError):
        request = await with_own_prompt(spec, request)
    request = with_own_settings(spec, request)
    if spec.combo:
        for member, member_sample, asked in await _asks(spec.name, spec.combo, sample, request):
            await _add(member, member_sample, asked, costs)
        return
    description = providers.describe(spec)
    if description.kind == "free":
        return
    key = digest(identity(spec), sample, request.messages, request.params)
    if key in costs:
        return
    output = min(USUAL_OUTPUT, request.token_limit or USUAL_OUTPUT)
    usage = Usage(input=input_tokens(request), output=0 if request.embed else output)
    costs[key] = await PriceList(spec.price, description.vendor).expected(usage, request)


async def _asks(
    name: str, combo: Combo, sample: tuple[int, ...], request: Request
) -> list[tuple[TargetSpec, tuple[int, ...], Request]]:
    """Whom a combo would ask, and what."""
    from evalrun.targets.combos import fusion_request, next_step_request
    from evalrun.targets.routing import Router

    router = Router(name, combo)
    inner = replace(request, position=router.inner_position(request.position))
    asks = [(member, listing, inner) for member, listing in samples(combo, sample)]
    # Made-up answers, which are equal only when the same members would have written them.
    marks = [digest(identity(member), request.messages) for member in combo.members]
    answers = [Answer(text=mark.ljust(USUAL_OUTPUT * CHARACTERS_PER_TOKEN)) for mark in marks]
    match combo.strategy:
        case "vote" | "cascade":
            return asks
        case "fusion" if len(asks) > 1 or combo.fuser:
            fuser = combo.fuser or combo.members[0]
            return [*asks, (fuser, sample, fusion_request(request, answers))]
        case "fusion":
            return asks
        case "pipeline":
            later = zip(combo.members[1:], answers, strict=False)
            return [asks[0], *((m, sample, next_step_request(request, a)) for m, a in later)]
    reached = []
    for member in await router.order(request):
        reached.append(asks[member])
        inner_combo = combo.members[member].combo
        if not (inner_combo and inner_combo.quorum):
            break
    return reached
