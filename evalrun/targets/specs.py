"""What follows from a target's settings alone, before it is called."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from evalrun import providers
from evalrun.core.calls import Request, Tool, ToolCall
from evalrun.core.errors import Mistake, TemplateError, UsageError
from evalrun.core.plan import Combo, TargetSpec
from evalrun.core.prompts import reprompt, target_variables
from evalrun.core.secrets import remember
from evalrun.targets.failures import Failure
from evalrun.workers.prompts import build_in_run

# Listing a member again in one of these asks for another sample of it.
_SAMPLING = frozenset({"vote", "fusion", "cascade"})

Identity = tuple[str, str]


def identity(spec: TargetSpec) -> Identity:
    """The name is part of it: targets declared apart are independent samples, however alike."""
    return spec.name, spec.fingerprint


def leaves(spec: TargetSpec) -> Iterator[TargetSpec]:
    """The plain targets that `spec` may call: itself, or a combo's members at any depth."""
    if spec.combo is None:
        yield spec
        return
    for member in spec.combo.members:
        yield from leaves(member)
    if spec.combo.fuser:
        yield from leaves(spec.combo.fuser)


def distinct_leaves(specs: Iterable[TargetSpec]) -> list[TargetSpec]:
    return list({identity(leaf): leaf for spec in specs for leaf in leaves(spec)}.values())


def samples(combo: Combo, sample: tuple[int, ...]) -> Iterator[tuple[TargetSpec, tuple[int, ...]]]:
    """Each member, with what tells it from other listings of itself: () for the first."""
    listed = [identity(member) for member in combo.members]
    for index, member in enumerate(combo.members):
        earlier = listed[:index].count(listed[index]) if combo.strategy in _SAMPLING else 0
        yield member, (*sample, earlier) if earlier else sample


def will_run(calls: tuple[ToolCall, ...], tools: tuple[Tool, ...]) -> bool:
    """Whether these calls get results. A tool with neither result nor function ends the turn."""
    inert = {tool.name for tool in tools if tool.result is None and not tool.function}
    return bool(calls) and len(inert) < len(tools) and inert.isdisjoint(c.name for c in calls)


def remember_keys(specs: Iterable[TargetSpec]) -> None:
    """Have the keys that these targets would send masked from now on."""
    remember(key for leaf in distinct_leaves(specs) for key in providers.describe(leaf).secrets)


def require_keys(specs: Iterable[TargetSpec]) -> None:
    """Raise UsageError, naming each variable once, unless every target has its key."""
    mistakes: dict[str, Mistake] = {}
    for leaf in distinct_leaves(specs):
        if missing := providers.describe(leaf).missing_key:
            hint = "keys come from the environment, or from .env beside the evalfile"
            mistakes.setdefault(missing, Mistake(missing, leaf.place, hint))
    if mistakes:
        raise UsageError(mistakes.values())


async def with_own_prompt(spec: TargetSpec, request: Request) -> Request:
    """The very same request when the target has no prompt of its own. Raises Failure."""
    if not (spec.system or spec.prompt):
        return request
    variables, timeout = target_variables(request), spec.timeout
    try:
        system, prompt = [
            await build_in_run(own, variables, role, timeout) if own else None
            for own, role in ((spec.system, "system"), (spec.prompt, "user"))
        ]
    except TemplateError as error:
        raise Failure(f"the prompt of {spec.name} cannot be built: {error}") from None
    return replace(request, messages=reprompt(request, system, prompt))


def with_own_settings(spec: TargetSpec, request: Request) -> Request:
    return replace(request, model=spec.model or request.model, params=spec.params | request.params)


def is_observed(spec: TargetSpec) -> bool:
    return bool(spec.settings.get("observe")) and spec.provider in providers.NAMES
