"""From an evalfile and its case files to a Plan, with every mistake found before the first call."""

from evalrun.config.document.schema import schema_text
from evalrun.config.loading import load
from evalrun.config.sources import builtin_names, builtin_path
from evalrun.config.standalone import (
    compile_case,
    compile_checks,
    declared_suites,
    declared_targets,
    load_judge,
    read_suite_file,
    validate_suite,
)
from evalrun.config.targets import is_provider
from evalrun.core.files import find_evalfile

__all__ = [
    "builtin_names",
    "builtin_path",
    "compile_case",
    "compile_checks",
    "declared_suites",
    "declared_targets",
    "find_evalfile",
    "is_provider",
    "load",
    "load_judge",
    "read_suite_file",
    "schema_text",
    "validate_suite",
]
