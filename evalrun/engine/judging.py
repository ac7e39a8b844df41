"""Calling judges outside a run, as `lint`, `calibrate` and `diff --prefer` do."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing
from pathlib import Path

from msgspec import Struct

from evalrun import targets
from evalrun.core.calls import Answer
from evalrun.core.options import Calling, require_valid
from evalrun.core.plan import TargetSpec
from evalrun.store.journal import LooseJournal


class Judging(Struct, frozen=True):
    """How to call them. Without a `db`, their replies are kept nowhere."""

    db: Path | None = None
    notify: Callable[[str], None] = lambda text: None
    options: Calling = {}


class _NoJournal:
    resumed = False

    def record(self, key: str, answer: Answer) -> None: ...

    def recall(self, key: str, max_age: float | None, *, own: bool = False) -> Answer | None: ...

    def close(self) -> None: ...


@asynccontextmanager
async def open_judges(
    judges: Mapping[str, TargetSpec], how: Judging
) -> AsyncIterator[targets.Targets]:
    """Raises UsageError."""
    require_valid(how.options)
    targets.require_callable(list(judges.values()), how.options)
    targets.remember_keys(judges.values())
    journal = LooseJournal(how.db) if how.db else _NoJournal()
    with closing(journal):
        async with targets.Targets(
            (),
            judges=judges,
            journal=journal,
            notify=how.notify,
            options=how.options,
        ) as pool:
            yield pool
