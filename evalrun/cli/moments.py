"""Times on the command line."""

import re
from datetime import UTC, datetime, timedelta

import click

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def moment(_: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    """An age such as 7d, or an ISO date or time, local unless it names a zone."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        given = datetime.fromisoformat(text)
        # "Until the 5th" takes in the 5th.
        whole_day = parameter.name == "until" and len(text) <= len("2000-01-01")
        return (given + timedelta(days=whole_day)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a date such as 2027-01-31, or an age such as 7d") from None
