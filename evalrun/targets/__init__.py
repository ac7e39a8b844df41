"""Limits, retries, cost, reuse and combos around the providers."""

from evalrun.targets.estimates import Estimate, estimate
from evalrun.targets.pool import Targets, require_callable
from evalrun.targets.reuse import apps_among
from evalrun.targets.specs import leaves, remember_keys, require_keys, will_run

__all__ = [
    "Estimate",
    "Targets",
    "apps_among",
    "estimate",
    "leaves",
    "remember_keys",
    "require_callable",
    "require_keys",
    "will_run",
]
