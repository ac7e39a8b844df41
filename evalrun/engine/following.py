"""Gates read a run's finished rows while it waits for calls, so little is left for its end."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from time import monotonic

from evalrun.core.results import CaseRow, RunRows
from evalrun.engine.session import Session
from evalrun.gates.verdict import Assessment

_WORTH_A_QUERY = 128  # New results.
_LONGEST_TURN = 0.001  # Seconds. A reply that waits for the loop has that in its latency.


@contextmanager
def following(session: Session, stored: RunRows, assessment: Assessment) -> Iterator[None]:
    """For a run's first pass, in which a row that has all its repeats changes no more."""
    writer, keys, seen, due = session.writer, deque(assessment.unread), 0, 0.0

    def is_taken(row: CaseRow) -> bool:
        return len(row.outcomes) == row.repeats and monotonic() < due

    def read_on() -> None:
        nonlocal seen, due
        if writer.done >= seen + _WORTH_A_QUERY:
            key, seen, due = keys[0], writer.done, monotonic() + _LONGEST_TURN
            rows = stored.rows(*key, start=assessment.unread[key])
            assessment.add(key, takewhile(is_taken, rows))
            if monotonic() < due:  # It has caught up with this suite and target.
                keys.rotate(-1)

    # Resuming replaces the rows that hold errors.
    session.after_write = None if writer.resumed else read_on
    try:
        yield
    finally:
        session.after_write = None
