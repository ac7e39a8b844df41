"""Rates, times and dollars, in the forms that the schema allows, as plain numbers."""

from decimal import Decimal
from typing import Any

from evalrun.config.schema import keys_of

_SECONDS = {"ms": "0.001", "s": "1", "m": "60", "h": "3600", "d": "86400"}


def as_number(definition: str, key: str, value: Any) -> Any:
    """The value of `key` as a fraction, seconds or dollars, if the schema says that it is one."""
    schema = keys_of(definition).get(key, {})
    references = [branch.get("$ref", "") for branch in schema.get("anyOf", [schema])]
    units = {reference.rpartition("/")[2] for reference in references}
    if isinstance(value, bool) or not units & {"rate", "duration", "dollars"}:
        return value
    if not isinstance(value, str):
        return float(value)
    # In decimal, so that 55% is exactly what 0.55 is.
    value = value.strip()
    if "rate" in units:
        return float(Decimal(value.rstrip("% ")) / 100)
    if "dollars" in units:
        return float(value.lstrip("$"))
    digits = value.rstrip("mshd")
    return float(Decimal(digits) * Decimal(_SECONDS[value[len(digits) :]]))
