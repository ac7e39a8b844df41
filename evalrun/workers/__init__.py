"""The user's code, which runs in processes of its own and never in evalrun's."""

from evalrun.workers.functions import (
    COMPILE,
    EVALUATE,
    OF_A_TOOL,
    Call,
    ReadUnknown,
    Returned,
    TimedOut,
    WrongArguments,
    file_of,
    is_javascript,
    reference_to,
    shown,
)
from evalrun.workers.pool import CALLS_AT_ONCE, Pool, Runtime, current, one_case

__all__ = [
    "CALLS_AT_ONCE",
    "COMPILE",
    "EVALUATE",
    "OF_A_TOOL",
    "Call",
    "Pool",
    "ReadUnknown",
    "Returned",
    "Runtime",
    "TimedOut",
    "WrongArguments",
    "current",
    "file_of",
    "is_javascript",
    "one_case",
    "reference_to",
    "shown",
]
