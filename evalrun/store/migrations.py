"""The store's tables. A released migration is never edited: add the next one."""

# Suites and targets are numbered by their place in the run's record. Small columns come before
# large ones, so that reading outcomes never pages through answers.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            status TEXT NOT NULL,
            started TEXT NOT NULL,
            label TEXT NOT NULL,
            verdict TEXT,
            passed INTEGER NOT NULL DEFAULT 0,
            failed INTEGER NOT NULL DEFAULT 0,
            errors INTEGER NOT NULL DEFAULT 0,
            cancel INTEGER NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE records (
            run INTEGER PRIMARY KEY,
            record BLOB NOT NULL,
            report BLOB
        )""",
        """CREATE TABLE run_suites (
            name TEXT NOT NULL,
            run INTEGER NOT NULL,
            PRIMARY KEY (name, run)
        ) WITHOUT ROWID""",
        """CREATE TABLE cases (
            run INTEGER NOT NULL,
            suite INTEGER NOT NULL,
            position INTEGER NOT NULL,
            id TEXT NOT NULL,
            info BLOB NOT NULL,
            input BLOB NOT NULL,
            UNIQUE (run, suite, position)
        )""",
        """CREATE TABLE results (
            run INTEGER NOT NULL,
            suite INTEGER NOT NULL,
            position INTEGER NOT NULL,
            target INTEGER NOT NULL,
            repeat INTEGER NOT NULL,
            extra INTEGER NOT NULL,
            status TEXT NOT NULL,
            outcome BLOB NOT NULL,
            result BLOB NOT NULL,
            UNIQUE (run, suite, position, target, repeat)
        )""",
        """CREATE TABLE answers (
            run INTEGER NOT NULL,
            key TEXT NOT NULL,
            at REAL NOT NULL,
            answer BLOB NOT NULL
        )""",
        "CREATE INDEX answers_by_key ON answers (key)",
        """CREATE TABLE suites (
            name TEXT PRIMARY KEY,
            created TEXT NOT NULL,
            updated TEXT NOT NULL,
            document BLOB NOT NULL
        )""",
    ),
)
