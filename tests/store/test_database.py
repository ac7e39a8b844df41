import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

import evalrun
from evalrun.core.errors import StoreError
from evalrun.store import Store, database
from tests.support.evalfiles import counts, model, outcomes, questions
from tests.support.project import COMMAND, finish


@pytest.fixture
def db(project):
    project.evalfile(outcomes(2, 1, 0))
    evalrun.run(project.folder)
    return project.folder / ".evalrun" / "runs.db"


def query(db, sql):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_eight_runs_start_at_once_on_a_new_store_while_it_is_read(project):
    project.evalfile(outcomes(300, 0, 0))
    runs = [project.start("check", "--format", "json") for _ in range(8)]
    readers = [project.start("list") for _ in range(2)]
    reports = [finish(run) for run in runs]
    assert [ran.code for ran in (*reports, *map(finish, readers))] == [0] * 10
    assert len({ran.json["run"]["id"] for ran in reports}) == 8
    assert [(run["status"], run["passed"]) for run in project.json("list")] == [
        ("completed", 300)
    ] * 8


def test_the_store_ignores_itself_in_git_and_leaves_no_side_files(db):
    assert sorted(path.name for path in db.parent.iterdir()) == [".gitignore", "runs.db"]
    assert (db.parent / ".gitignore").read_text() == "*\n"


def test_an_older_store_is_migrated_with_its_runs(db, monkeypatch):
    later = (*database.MIGRATIONS, ("ALTER TABLE runs ADD COLUMN note TEXT",))
    monkeypatch.setattr(database, "MIGRATIONS", later)
    with Store(db) as store:
        assert len(list(store.get("latest").results())) == 3
    assert query(db, "PRAGMA user_version") == [(len(later),)]


def test_a_migration_that_fails_halfway_is_rolled_back(db, monkeypatch):
    version = len(database.MIGRATIONS)
    broken = (*database.MIGRATIONS, ("DROP TABLE results", "NOT SQL"))
    monkeypatch.setattr(database, "MIGRATIONS", broken)
    with pytest.raises(StoreError, match="cannot upgrade"):
        Store(db)
    assert query(db, "SELECT count(*) FROM results") == [(3,)]
    assert query(db, "PRAGMA user_version") == [(version,)]


@pytest.mark.parametrize("command", ["check", "list"])
def test_a_newer_store_is_refused_and_left_untouched(project, db, command):
    query(db, "PRAGMA user_version = 99")
    before = db.read_bytes()
    ran = project.run(command)
    assert (ran.code, db.read_bytes()) == (2, before)
    assert "newer evalrun" in ran.err


def test_another_programs_database_is_left_alone(project, db):
    query(project.folder / "app.db", "CREATE TABLE users (name)")
    ran = project.run("check", "--db", "app.db")
    assert ran.code == 2
    assert "another program's database" in ran.err


@pytest.mark.parametrize("damage", ["not sqlite", "cut short", "a row"])
def test_a_damaged_store_is_named_as_such(project, db, damage):
    if damage == "a row":
        query(db, "UPDATE results SET result = x'00'")
    else:
        db.write_bytes(b"text " * 999 if damage == "not sqlite" else db.read_bytes()[:9000])
    ran = project.run("results")
    assert ran.code == 2
    assert "cannot use the store" in ran.err


def test_a_store_that_cannot_be_written_stops_the_run_before_any_call(project, serve):
    server = serve()
    project.evalfile(questions(2, model(server)))
    project.write(".evalrun", "a file is in the way")
    ran = project.run("check")
    assert (ran.code, server.calls) == (2, [])
    assert "--db" in ran.err
    assert project.run("validate").code == 0


def test_reading_commands_write_nothing(project):
    project.evalfile(outcomes(1, 0, 0))
    for command in (["validate"], ["list"], ["check", "--dry-run"], ["suites", "list"]):
        assert project.run(*command).code == 0
    assert [path.name for path in project.folder.iterdir()] == ["evalfile.yaml"]


def test_a_full_disk_gives_no_verdict_and_the_run_can_be_resumed(project, serve):
    resource = pytest.importorskip("resource")
    server = serve(lambda call: "q" * 50_000)
    project.evalfile(questions(60, model(server)))
    full = subprocess.run(
        [COMMAND, "check"],
        cwd=project.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000,) * 2),
    )
    assert full.returncode == 3
    assert "cannot use the store" in full.stderr
    assert project.json("list")[0]["status"] in ("failed", "interrupted")
    assert counts(project.json("check", "--resume", "latest")) == (60, 0, 0)
    assert len(server.calls) < 120


def test_storing_answers_makes_no_temporary_file(project, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    os.utime(temporary, (0, 0))  # SQLite removes its files at once, but they leave a time.
    project.write("app.py", "def answer(prompt): return prompt")
    project.evalfile(questions(3000, {"provider": "python", "function": "app.py:answer"}))
    assert project.run("check", env={"SQLITE_TMPDIR": str(temporary)}).code == 0
    assert temporary.stat().st_mtime == 0


@pytest.mark.parametrize("count", [0, 1, 2, 3, 63, 64, 65, 127, 128, 513])
def test_any_number_of_rows_is_inserted_in_order_within_the_oldest_limit_on_values(count):
    rows = [tuple(range(n, n + 9)) for n in range(count)]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        connection.execute("CREATE TABLE t (a, b, c, d, e, f, g, h, i)")
        database.insert(connection, "INSERT INTO t", rows)
        assert connection.execute("SELECT * FROM t ORDER BY rowid").fetchall() == rows
