import sqlite3
from contextlib import closing

import pytest

from evalrun.checks.kinds import sql
from tests.checks.support import check, grade, refusal

NAMES = "SELECT name FROM pets"
BY_AGE = f"{NAMES} ORDER BY age"
FOR_EVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
def db(tmp_path):
    path = tmp_path / "our #1 pets?.db"
    with closing(sqlite3.connect(path)) as made:
        made.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE pets (name, age, weight);
            INSERT INTO pets VALUES ('Rex', 5, 0.1),
                ('Ada', 3, 0.2), ('Bo', 3, 0.3), ('Cy', 9, NULL);
            CREATE VIRTUAL TABLE notes USING fts5(body);
            INSERT INTO notes VALUES ('likes fish');
        """)
    return path


@pytest.mark.parametrize(
    ("wanted", "answer", "reason"),
    [
        (NAMES, "select name as pet from pets order by 1 desc;", ""),
        (NAMES, f"Try:\n```sql\n{NAMES}\n```\nIt gives:\n```\nRex\n```", ""),
        (NAMES, f"`{NAMES}`", ""),
        (NAMES, f"{NAMES} WHERE age < 9", "lacks 1 of 4 rows, such as ('Cy')"),
        (NAMES, "SELECT name, age FROM pets", "2 columns, not 1"),
        (f"{NAMES} WHERE age > 9", "SELECT 1, 2 WHERE 0", "2 columns, not 1"),
        ("SELECT DISTINCT age FROM pets", "SELECT age FROM pets", "(3) too often"),
        ("SELECT 3", "SELECT '3'", "gives ('3')"),
        ("SELECT 3", "SELECT 3.0", ""),
        ("SELECT 0.6", "SELECT sum(weight) FROM pets", ""),
        ("SELECT 1", "SELECT value FROM json_each('[1]')", ""),
        ("SELECT 1", "SELECT count(*) FROM notes WHERE notes MATCH 'fish'", ""),
        (BY_AGE, f"{BY_AGE} DESC", "another order"),
        (BY_AGE, f"{BY_AGE}, name DESC", ""),
        (f"{BY_AGE} LIMIT 3;", f"{BY_AGE}, name DESC LIMIT 3", ""),
        (f"{BY_AGE} -- young first", f"{NAMES} ORDER BY name", "another order"),
        (f"SELECT * FROM ({BY_AGE}) WHERE name != 'order by'", f"{BY_AGE} DESC", ""),
        (NAMES, "SELECT nam FROM pets", "no such column"),
        (NAMES, "-- nothing", "is empty"),
        (NAMES, f"{NAMES}; {NAMES}", "one statement"),
        (NAMES, FOR_EVER + "SELECT i FROM n", "gives (1)"),
        (NAMES, FOR_EVER + "SELECT max(i) FROM n", "stopped after 0.2s"),
        (NAMES, "SELECT zeroblob(1e8)", "too big"),
    ],
)
def test_rows_are_compared(db, wanted, answer, reason):
    result = check({"sql": wanted, "db": str(db), "timeout": 0.2}, answer)
    assert result.status == ("fail" if reason else "pass"), result.reason
    assert reason in result.reason


@pytest.mark.parametrize(
    "answer",
    [
        "DELETE FROM pets RETURNING name",
        "DROP TABLE pets",
        "UPDATE sqlite_master SET sql = ''",
        "CREATE TEMP TABLE pets (name)",
        "ATTACH '{folder}/other.db' AS other",
        "VACUUM INTO '{folder}/copy.db'",
        "PRAGMA query_only = OFF",
        "SELECT load_extension('{folder}/nothing')",
    ],
)
def test_a_query_can_only_read(db, answer):
    before = db.read_bytes()
    written = {"sql": NAMES, "db": str(db)}
    graded = grade([written, {"not": written}], answer.format(folder=db.parent))
    assert [each.status for each in graded.checks] == ["fail", "fail"]
    assert "the query" in graded.checks[0].reason
    assert (db.read_bytes(), list(db.parent.iterdir())) == (before, [db])


def test_a_fault_of_the_suite_is_never_a_fail(db, monkeypatch):
    assert "needs 'db'" in refusal({"sql": NAMES})
    assert "no such table" in refusal({"sql": "SELECT 1 FROM cats", "db": str(db)})
    assert "may only read" in refusal({"sql": "DELETE FROM pets", "db": str(db)})
    for other in (__file__, f"{db}.missing"):
        why = "there is no file" if ".missing" in other else "cannot be read as a SQLite file"
        assert why in refusal({"sql": NAMES, "db": other})
    monkeypatch.setattr(sql, "MOST_ROWS", 3)
    assert check({"sql": NAMES, "db": str(db)}, NAMES).status == "error"


def test_the_file_is_found_beside_the_evalfile(db, project):
    project.write("evals/pets.db", db.read_bytes())
    case = {"input": NAMES, "expect": [{"sql": f"{NAMES} WHERE age", "db": "pets.db"}]}
    suites = {"pets": {"cases": [case]}}
    project.write("evals/evalfile.yaml", {"targets": {"same": "echo"}, "suites": suites})
    assert project.run("check", "-f", "evals").code == 0


def test_each_row_may_name_its_database_within_the_templates_folder(db, project):
    project.write("dbs/pets/pets.db", db.read_bytes())
    project.write("dbs/.pets/.pets.db", db.read_bytes())
    project.write("private.db", db.read_bytes())
    (project.folder / "dbs/shop").mkdir()
    with closing(sqlite3.connect(project.folder / "dbs/shop/shop.db")) as shop:
        shop.execute("CREATE TABLE orders (total)")
    (project.folder / "dbs/link.db").symlink_to(project.folder / "private.db")
    expect = [{"sql": "{{ input }}", "db": "dbs/{{ db }}.db"}]
    suites = {"s": {"cases": "rows.csv", "expect": expect}}
    project.write("evalfile.yaml", {"targets": {"same": "echo"}, "suites": suites})
    project.write("rows.csv", f"input,db\n{NAMES},pets/pets\nSELECT total FROM orders,shop/shop\n")
    assert project.run("check").code == 0
    for name in ("../private", project.folder / "private", "link", ".pets/.pets"):
        project.write("rows.csv", f"input,db\n{NAMES},{name}\n")
        ran = project.run("check")
        assert (ran.code, "outside the folder dbs" in ran.err) == (2, True), ran.err
