"""The processes that run the user's code, and the sandbox that runs a model's."""

from evalrun.workers.functions import (
    COMPILE,
    EVALUATE,
    OF_A_TOOL,
    Call,
    ReadUnknown,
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
    "Runtime",
    "WrongArguments",
    "current",
    "file_of",
    "is_javascript",
    "one_case",
    "reference_to",
    "shown",
]
