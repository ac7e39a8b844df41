"""Limits, retries, cost, reuse and combos around the providers."""

from evalrun.targets.estimates import Estimate, estimate
from evalrun.targets.pool import Targets
from evalrun.targets.specs import leaves, require_keys, secrets_of, will_run

__all__ = ["Estimate", "Targets", "estimate", "leaves", "require_keys", "secrets_of", "will_run"]
