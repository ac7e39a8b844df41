"""When an earlier run's answer may stand for a new one.

A request says all that a model's answer depends on. The user's own app may depend on anything,
so only its `version` can say that it is the same. An observed app always runs, and its model calls
are reused instead.
"""

import math
import time
from collections.abc import Iterable

from evalrun import providers
from evalrun.core.errors import Mistake, UsageError
from evalrun.core.plan import TargetSpec
from evalrun.targets.ledger import Context
from evalrun.targets.specs import distinct_leaves, is_observed

_ADD_VERSION = (
    'give it a `version` that changes with it, such as version: "${GIT_SHA}", or `observe: true`'
)


def apps_among(specs: Iterable[TargetSpec]) -> list[TargetSpec]:
    """Those of the targets, or of their members, that are the user's own app."""
    return [leaf for leaf in distinct_leaves(specs) if providers.describe(leaf).kind == "code"]


def require_versions(specs: Iterable[TargetSpec]) -> None:
    """For --offline, which has nothing but earlier answers. Raises UsageError."""
    why = "--offline cannot tell whether the stored answers of '{}' are those of today's app"
    if unknown := [app for app in apps_among(specs) if not (app.version or is_observed(app))]:
        raise UsageError(Mistake(why.format(app.name), app.place, _ADD_VERSION) for app in unknown)


def max_age(spec: TargetSpec, context: Context, *, is_app: bool) -> float | None:
    """In seconds, or None for no reuse. The user is told where reuse was asked for in vain."""
    if is_app and is_observed(spec):
        return None
    options = context.options
    any_age = options.get("offline") or (options.get("cache") and spec.cache is None)
    age = math.inf if any_age else spec.cache
    if not (age and is_app):
        return age
    if spec.version:
        return min(age, time.time() - context.paths_changed) if context.paths_changed else age
    why = f"{spec.name} is your own app and may have changed, so it is asked again"
    context.say(f"reuse of {spec.name}", f"{why}; to reuse, {_ADD_VERSION}", quiet_for=math.inf)
    return None
