"""The options that `check`, `run` and `baseline save` share, named as their flags are."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from evalrun.engine.session import Calling

Names = str | Sequence[str]


class RunOptions(TypedDict, total=False):
    suites: Names
    targets: Names
    models: Names
    combos: Names
    judge: str | None
    tags: Names
    cases: Names
    sample: int | None
    changed: str | None
    repeats: int | None
    outputs: str | os.PathLike[str] | Mapping[str, Any] | None
    concurrency: int | None
    cache: bool
    offline: bool
    budget: float | None
    dask: str | None
    label: str | None
    resume: str | None
    shard: tuple[int, int] | None


def selection_of(options: RunOptions) -> Selection:
    if unknown := options.keys() - RunOptions.__annotations__:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    outputs = options.get("outputs")
    if outputs is not None:
        outputs = dict(outputs) if isinstance(outputs, Mapping) else os.path.abspath(outputs)  # noqa: PTH100
    return Selection(
        suites=_names(options.get("suites")),
        targets=_names(options.get("targets")),
        models=_names(options.get("models")),
        combos=_names(options.get("combos")),
        judge=options.get("judge"),
        tags=_names(options.get("tags")),
        cases=_names(options.get("cases")),
        sample=options.get("sample"),
        changed=options.get("changed"),
        repeats=options.get("repeats"),
        outputs=outputs,
    )


def calling_of(options: RunOptions) -> Calling:
    concurrency, budget = options.get("concurrency"), options.get("budget")
    if concurrency is not None and not 1 <= concurrency <= 4096:
        raise UsageError("--concurrency must be from 1 to 4096")
    if budget is not None and not 0 <= budget < math.inf:
        raise UsageError("--budget must be a number of dollars, 0 or more")
    return Calling(
        concurrency=concurrency,
        cache=options.get("cache", False),
        offline=options.get("offline", False),
        budget=budget,
        dask=options.get("dask"),
    )


def shard_of(options: RunOptions) -> tuple[int, int] | None:
    shard = options.get("shard")
    if shard and not 1 <= shard[0] <= shard[1]:
        raise UsageError(
            f"there is no shard {shard[0]}/{shard[1]}", hint="K/N counts K from 1 to N"
        )
    return (shard[0], shard[1]) if shard and shard[1] > 1 else None


def _names(given: Names | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
