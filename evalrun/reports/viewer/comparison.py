"""Two runs or two targets, with the figures and findings that `diff` prints."""

from collections.abc import Sequence
from typing import Any

from evalrun.analysis.records import Pair
from evalrun.core.results import Run, RunRows
from evalrun.reports import formats
from evalrun.reports.diff import CHANGE_KINDS, pair_findings, run_title
from evalrun.store import StoredRun


def key(stored: StoredRun) -> str:
    """What the names of a run's documents start with, after "runs/"."""
    return stored.run.id + (f"@{stored.target_numbers[stored.picked]}" if stored.picked else "")


def label(other: Run) -> str:
    facts = ", ".join(filter(None, [other.label, other.started and formats.moment(other.started)]))
    return f"Against {other.id}" + (f" ({facts})" if facts else "")


def document(pairs: Sequence[Pair], a: RunRows, b: RunRows) -> dict[str, Any]:
    return {"a": _side(a), "b": _side(b), "pairs": [*map(_pair, pairs)]}


def _side(rows: RunRows) -> dict[str, str | None]:
    """A baseline has no key, as it keeps no answers."""
    return {"title": run_title(rows), "key": key(rows) if isinstance(rows, StoredRun) else None}


def _pair(pair: Pair) -> dict[str, Any]:
    return {
        "suite": pair.suite,
        "targets": [pair.target_a, pair.target_b],
        "realDrop": pair.real_drop,
        "findings": [*pair_findings(pair)],
        "figures": [
            ("paired cases", formats.count(pair.paired)),
            ("A", formats.rate(pair.pass_rate_a)),
            ("B", formats.rate(pair.pass_rate_b)),
            ("points, B less A", formats.points(pair.delta)),
            ("95% interval", formats.points_interval(pair.interval)),
        ],
        "kinds": {kind: found for kind in CHANGE_KINDS if (found := getattr(pair, kind)).count},
    }
