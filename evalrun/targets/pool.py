"""The targets of one run, with the limits and the budget that they share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Self, TypeVar

from evalrun import providers, workers
from evalrun.core.calls import Journal, Target
from evalrun.core.options import Calling
from evalrun.core.plan import TargetSpec
from evalrun.core.results import Spend
from evalrun.targets.caller import Caller
from evalrun.targets.ledger import Context
from evalrun.targets.pace import MOST, START, Pace, Timing
from evalrun.targets.plain import FreeTarget, PaidTarget
from evalrun.targets.prices import require_prices
from evalrun.targets.reuse import require_versions
from evalrun.targets.specs import Identity, distinct_leaves, identity, require_keys, samples

Limit = TypeVar("Limit", int, float)


class Targets:
    """Use it with `async with`. The option `concurrency` replaces every target's own."""

    def __init__(
        self,
        specs: Iterable[TargetSpec],
        *,
        journal: Journal,
        notify: Callable[[str], None],
        options: Calling,
        judges: Mapping[str, TargetSpec] | None = None,
        code_slots: int = workers.CALLS_AT_ONCE,
        paths_changed: float = 0,
        timing: Timing | None = None,
        paired: Mapping[str, str] | None = None,
    ) -> None:
        self._context = Context(journal, notify, options)
        self._context.paths_changed = paths_changed
        self._context.paired = dict(paired or {})
        self._ledger = self._context.ledger
        self._code_slots = code_slots
        # Where only the user's checks are called, the width is theirs.
        more = options.get("concurrency") or code_slots
        self._check_slots = more if more > workers.CALLS_AT_ONCE else 0
        specs = list(specs)
        self._timing = timing
        self._timed = {_endpoint(leaf) for leaf in distinct_leaves(specs)} if timing else set()
        self._targets: dict[tuple[Identity, tuple[int, ...]], Target] = {}
        self._callers: dict[Identity, Caller] = {}
        self._paces: dict[Hashable, Pace] = {}
        self._users: defaultdict[Hashable, list[TargetSpec]] = defaultdict(list)
        for leaf in distinct_leaves([*specs, *(judges or {}).values()]):
            self._users[_endpoint(leaf)].append(leaf)
        self.judges: dict[str, Target] = {}
        self.judges.update({name: self.get(spec) for name, spec in (judges or {}).items()})

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for caller in self._callers.values():
            await caller.aclose()
        if self._context.observer:
            await self._context.observer.aclose()

    def get(self, spec: TargetSpec, sample: tuple[int, ...] = ()) -> Target:
        key = identity(spec), sample
        if key not in self._targets:
            self._targets[key] = self._build(spec, sample)
        return self._targets[key]

    @property
    def width(self) -> int:
        """How many calls are worth having under way: enough that no slot is ever left idle."""
        slots = 0 if self._paces else self._check_slots
        for pace in self._paces.values():
            slots += pace.slots
        return max(START, 2 * slots) + min(self._context.resting, MOST)

    @property
    def most_slots(self) -> int:
        """Of any one endpoint, now."""
        return max((pace.slots for pace in self._paces.values()), default=0)

    @property
    def idle(self) -> int:
        slots = 0 if self._paces else self._check_slots
        for pace in self._paces.values():
            slots += pace.idle
        return slots

    @property
    def in_flight(self) -> int:
        return sum(pace.in_flight for pace in self._paces.values())

    @property
    def spend(self) -> Spend:
        return self._ledger.spend

    @property
    def stopped(self) -> str:
        return self._ledger.stopped

    def stop(self, reason: str) -> None:
        """Calls not yet sent raise Stopped; those in flight finish."""
        self._ledger.stop(reason)

    def _build(self, spec: TargetSpec, sample: tuple[int, ...]) -> Target:
        if combo := spec.combo:
            from evalrun.targets.combos import ComboTarget

            members = [self.get(*listing) for listing in samples(combo, sample)]
            fuser = self.get(combo.fuser, sample) if combo.fuser else members[0]
            return ComboTarget(spec, combo, members, fuser, self.judges)
        description = providers.describe(spec)
        if description.kind == "free":
            return FreeTarget(spec, self._context)
        is_code = description.kind == "code"
        if identity(spec) not in self._callers:
            pace = self._pace(spec, is_code=is_code)
            self._callers[identity(spec)] = Caller(spec, description, pace, self._context)
        caller = self._callers[identity(spec)]
        return PaidTarget(spec, sample, caller, self._context, is_code=is_code)

    def _pace(self, spec: TargetSpec, *, is_code: bool) -> Pace:
        endpoint = _endpoint(spec)
        if endpoint not in self._paces:
            users = [spec, *self._users[endpoint]]
            cap = self._context.options.get("concurrency") or _strictest(
                user.concurrency for user in users
            )
            # One run's calls are too few to make a queue at a vendor.
            may_queue = endpoint in self._timed and not (cap or providers.describe(spec).vendor)
            self._paces[endpoint] = Pace(
                cap
                or (
                    max(self._code_slots, int(spec.settings.get("processes", 1)))
                    if is_code
                    else None
                ),
                rpm=_strictest(user.rpm for user in users),
                tpm=_strictest(user.tpm for user in users),
                timing=self._timing if may_queue else None,
            )
        return self._paces[endpoint]


def require_callable(specs: Sequence[TargetSpec], options: Calling) -> None:
    """Raises UsageError unless the targets can be asked as the options say."""
    if options.get("offline"):
        require_versions(specs)
        return
    require_keys(specs)
    if options.get("budget") is not None:
        require_prices(specs)


def _endpoint(spec: TargetSpec) -> Hashable:
    return providers.describe(spec).endpoint or identity(spec)


def _strictest(limits: Iterable[Limit | None]) -> Limit | None:
    return min((limit for limit in limits if limit), default=None)
