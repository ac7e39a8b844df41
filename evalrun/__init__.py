"""A quality gate for software that ships on language models."""

from evalrun.core.version import __version__

TYPE_CHECKING = False  # Importing `typing` would be most of the cost of `import evalrun`.
if TYPE_CHECKING:
    from evalrun.advice.calibrate import calibrate
    from evalrun.advice.explain import explain
    from evalrun.advice.frontier import frontier
    from evalrun.advice.label import import_labels, list_labels, write_label_sheet
    from evalrun.analysis.records import Gate, Pair, Report, Score
    from evalrun.api.public import (
        accept_baseline,
        cancel,
        check,
        check_async,
        diff,
        diff_async,
        get_run,
        list_runs,
        results,
        run,
        run_async,
        save_baseline,
        scorecard,
        update_baseline,
    )
    from evalrun.compat.logs.importing import import_logs
    from evalrun.compat.omniroute.library import (
        create_scorecard,
        evaluate_case,
        get_suite,
        list_suites,
        register_suite,
        run_suite,
        save_run,
    )
    from evalrun.core.calls import Answer, Message, Request, Step, ToolCall, Usage
    from evalrun.core.errors import EvalrunError, TargetError, UsageError
    from evalrun.core.plan import TargetSpec
    from evalrun.core.results import Result

__all__ = [
    "Answer",
    "EvalrunError",
    "Gate",
    "Message",
    "Pair",
    "Report",
    "Request",
    "Result",
    "Score",
    "Step",
    "TargetError",
    "TargetSpec",
    "ToolCall",
    "Usage",
    "UsageError",
    "__version__",
    "accept_baseline",
    "calibrate",
    "cancel",
    "check",
    "check_async",
    "create_scorecard",
    "diff",
    "diff_async",
    "evaluate_case",
    "explain",
    "frontier",
    "get_run",
    "get_suite",
    "import_labels",
    "import_logs",
    "list_labels",
    "list_runs",
    "list_suites",
    "register_suite",
    "results",
    "run",
    "run_async",
    "run_suite",
    "save_baseline",
    "save_run",
    "scorecard",
    "update_baseline",
    "write_label_sheet",
]

# Searched in order, lightest first.
_HOMES = (
    "core.calls",
    "core.errors",
    "core.plan",
    "core.results",
    "analysis.records",
    "api.public",
    "compat.omniroute.library",
    "advice.explain",
    "compat.logs.importing",
    "advice.label",
    "advice.calibrate",
    "advice.frontier",
)


def __getattr__(name: str) -> object:
    from importlib import import_module

    for home in _HOMES if name in __all__ else ():
        if found := vars(import_module(f"evalrun.{home}")).get(name):
            globals()[name] = found
            return found
    raise AttributeError(f"module 'evalrun' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
