"""The registry. A new rule is a module here with a `RULES` mapping, and its name in `_MODULES`."""

from importlib import import_module
from typing import Any

from evalrun.core.fragments import SOME_TEXT, defined, mapping
from evalrun.gates.rule import Rule

_MODULES = ("rates", "repeats", "classes", "latency", "cost", "regressions", "means", "injection")

RULES: dict[str, Rule] = {
    name: rule
    for each in _MODULES
    for name, rule in import_module(f"{__name__}.{each}").RULES.items()
}


def threshold_schema() -> dict[str, Any]:
    """`python -m tests.write_schema` puts this into evalfile.schema.json."""
    return mapping(
        suite=defined("names", "The suites that it applies to. Default: all."),
        target=defined("names", "The targets that it applies to. Default: all."),
        tag=defined("names", "Only cases with one of these tags."),
        check={"description": "Count only the check of this name.", **SOME_TEXT},
        **{name: rule.value for name, rule in RULES.items() if rule.value},
    )
