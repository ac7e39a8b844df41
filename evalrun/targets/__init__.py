"""Limits, retries, cost, reuse and combos around the providers."""

from evalrun.targets.estimates import Estimate, estimate
from evalrun.targets.pool import Targets
from evalrun.targets.reuse import apps_among, require_versions
from evalrun.targets.specs import leaves, require_keys, secrets_of, will_run

__all__ = [
    "Estimate",
    "Targets",
    "apps_among",
    "estimate",
    "leaves",
    "require_keys",
    "require_versions",
    "secrets_of",
    "will_run",
]
