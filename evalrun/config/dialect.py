"""Suites and cases written for another tool, which load as they are and keep its verdicts."""

from functools import cache
from importlib import import_module
from typing import Any, Protocol

from evalrun.config.document.nodes import Map
from evalrun.core.plan import CheckSpec

_HOME = "evalrun.compat.omniroute.cases"


class Dialect(Protocol):
    """Whatever is not in the dialect is returned as it is."""

    DEFAULT_MAX_TOKENS: int  # For a case with `expected`.
    GATEWAY: str  # The provider that answers for a --combo that is not declared.

    def as_saved(self, suite: Any) -> Any: ...

    def case_as_saved(self, case: Any) -> Any: ...

    def with_custom_as_python(self, case: Any) -> Any: ...

    def expected_check(self, expected: Map) -> CheckSpec: ...


@cache
def dialect() -> Dialect:
    module: Any = import_module(_HOME)
    found: Dialect = module
    return found
