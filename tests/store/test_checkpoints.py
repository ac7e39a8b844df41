"""The write-ahead log stays small, and nothing that was committed to it is lost."""

import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from evalrun.core.calls import Answer
from evalrun.core.results import Run
from evalrun.store import RunWriter

MB = 1 << 20
ANSWER = Answer(text="a " * (MB // 20))


def write(db, name, answers, pause=0):
    """The size of the log, which never shrinks, once a run has stored a tenth of a MB so often."""
    run = Run(id=name, status="running", started="2026-01-01T00:00:00Z")
    with closing(RunWriter(db, run)) as writer:
        for n in range(answers):
            writer.record(str(n), ANSWER)
            time.sleep(pause)
        writer.save(run)
        return db.with_name("runs.db-wal").stat().st_size


def whole_answers(db):
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sum(len(row[-1]) > MB // 10 for row in connection.execute("SELECT * FROM answers"))


def test_the_log_of_a_large_run_stays_bounded(tmp_path):
    assert write(tmp_path / "runs.db", "large", 700) < 40 * MB
    assert whole_answers(tmp_path / "runs.db") == 700


def test_the_log_of_small_runs_stays_bounded_while_the_store_is_held_open(tmp_path):
    write(db := tmp_path / "runs.db", "first", 0)
    with closing(sqlite3.connect(db)) as viewer:
        viewer.execute("SELECT * FROM runs").fetchall()
        assert max(write(db, f"small{n}", 40) for n in range(9)) < 24 * MB
    assert whole_answers(db) == 360


def test_the_log_stays_bounded_while_two_runs_write_at_once(tmp_path):
    write(db := tmp_path / "runs.db", "first", 0)
    with ThreadPoolExecutor() as pool:
        # With pauses, as runs have. A writer that never lets go cannot be made to wait.
        sizes = pool.map(lambda name: write(db, name, 1200, pause=0.0005), "ab")
        assert max(sizes) < 190 * MB  # Of 240.
    assert whole_answers(db) == 2400


def test_a_reader_that_keeps_the_log_from_being_moved_stops_no_run(tmp_path):
    write(db := tmp_path / "runs.db", "first", 0)
    with closing(sqlite3.connect(db)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM runs").fetchall()
        assert write(db, "large", 550) > 50 * MB
    assert whole_answers(db) == 550


_UNTIL_KILLED = """
import itertools, pathlib, sys
from evalrun.core.calls import Answer
from evalrun.core.results import Run
from evalrun.store import RunWriter

writer = RunWriter(pathlib.Path(sys.argv[1]), Run(id="a", status="running", started=""))
for n in range(1, 2000):
    writer.record(str(n), Answer(text="a " * 60_000))
    writer.flush()
    print(n, flush=True)
"""


def test_a_kill_between_checkpoints_loses_no_commit(tmp_path):
    command = [sys.executable, "-c", _UNTIL_KILLED, tmp_path / "runs.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            if (committed := int(line)) == 200:
                process.kill()
    assert 200 <= committed <= whole_answers(tmp_path / "runs.db")
