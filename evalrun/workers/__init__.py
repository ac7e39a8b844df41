"""The user's code, which runs in processes of its own and never in evalrun's."""

from evalrun.workers.functions import (
    Call,
    Returned,
    TimedOut,
    WrongArguments,
    file_of,
    reference_to,
    shown,
)
from evalrun.workers.pool import CALLS_AT_ONCE, Pool, Runtime, current, one_case

__all__ = [
    "CALLS_AT_ONCE",
    "Call",
    "Pool",
    "Returned",
    "Runtime",
    "TimedOut",
    "WrongArguments",
    "current",
    "file_of",
    "one_case",
    "reference_to",
    "shown",
]
