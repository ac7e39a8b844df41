"""Finding a suite's cases, inline and in files, each as valid and resolved case keys."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun import datasets
from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Plain, Seq, bare, entries, located
from evalrun.config.document.parsing import stream_yaml
from evalrun.config.document.schema import check_kinds, conform, definition, keys_of
from evalrun.config.origin import Origin, Trust
from evalrun.core.blocks import ahead
from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.core.text import as_text

_LABELS = ("id", "name", "tags", "input")  # In a row, these are variables too.
MARKS = ("skip", "known_failure")
_NOT_MARKED = frozenset({"", "-", "0", "false", "n", "no", "none", "null", "n/a"})
_CHECK_KEYS = ("expect", "assert", "assertions", "checks")

_WRITTEN_CHECK = re.compile(r"\s*(?:[-\[{]\W*)?(?:not[-_])?([a-z_-]+)\W?:")


class Entry(Struct, frozen=True, gc=False):
    keys: dict[str, Any]  # Those of a case.
    place: Place
    row: dict[str, Any] | None = None  # If it comes from a data set.
    later: "tuple[Entry, ...] | None" = None  # Under `repeats_of`, its further repeats.


class CaseReader:
    def __init__(self, suite: Map, origin: Origin, wanted: frozenset[str]) -> None:
        self.patterns: list[str] = []  # The absolute paths and globs that it read.
        self.formats: set[str] = set()  # Of the files that it read.
        self._suite, self._origin, self._wanted = suite, origin, wanted
        self._mistakes = origin.mistakes

    def __iter__(self) -> Iterator[Entry]:
        cases = self._suite["cases"]
        if not isinstance(cases, Seq) and "cases" in self._suite.faulty:
            return
        faulty = cases.faulty if isinstance(cases, Seq) else ()
        for index, (item, place) in enumerate(entries(self._suite, "cases")):
            if index in faulty:
                continue
            with self._mistakes.gathering():
                if isinstance(item, str) or "file" in item:
                    yield from self._from_files(item, place)
                elif self._resolved(item, self._origin):
                    yield Entry(item, place)

    def _from_files(self, item: str | Map, place: Place) -> Iterator[Entry]:
        options: dict[str, Any] = {"file": item} if isinstance(item, str) else dict(item)
        pattern = options.pop("file")
        origin, is_foreign = self._origin, pattern.startswith(datasets.HUB)
        if is_foreign:
            origin.allow("read a file", place)
        else:
            self.patterns.append(str(origin.path(pattern, place)))
        paths = datasets.expand(pattern, origin.folder, place)
        self.formats.update(formats := set(map(datasets.format_of, paths)))
        for key, bears_on in datasets.OPTIONS.items():
            if isinstance(item, Map) and key in item and formats.isdisjoint(bears_on):
                message = f"'{key}' does not apply to a {min(formats)} file"
                self._mistakes.add(message, item.where_key(key), "remove it")
        options.setdefault("encoding", self._suite.get("encoding"))
        column = options.pop("repeats_of", None)
        options["wanted"] = self._wanted | {column} if column else self._wanted
        found = self._from_paths(paths, place, options, "row" if is_foreign else "file")
        yield from _grouped(found, column) if column else found

    def _from_paths(
        self, paths: list[Path], named_at: Place, options: dict[str, Any], trust: Trust
    ) -> Iterator[Entry]:
        """`trust` is that of a YAML file."""
        for path in paths:
            with self._mistakes.gathering():
                if datasets.format_of(path) in datasets.YAML:
                    origin = self._origin.beside(path, trust)
                    yield from self._from_yaml(path, named_at, options, origin)
                else:
                    yield from self._from_data_set(path, options)

    def _from_yaml(
        self, path: Path, named_at: Place, options: dict[str, Any], origin: Origin
    ) -> Iterator[Entry]:
        items = stream_yaml(path, named_at, self._mistakes, options["encoding"])
        for written, place in _listed(items, options.get("key"), path):
            if isinstance(written, Map) and "vars" not in written:
                written = self._columns_as_variables(written)
            case, valid = conform(written, "case", place, self._mistakes)
            if valid and self._resolved(case, origin):
                yield Entry(case, place)

    def _columns_as_variables(self, row: Map) -> Map:
        """A YAML row is a case whose further keys are its variables."""
        case, variables = row.emptied(), row.emptied()
        if isinstance(row.get("input"), Map) and not self._wanted:
            row = dialect().case_as_saved(row)
        for key, value in row.items():
            is_used = key in self._wanted and key not in _LABELS
            is_text = key in ("expected", "model") and isinstance(value, str)
            if key == "user" and (is_used or not _is_user(value)):
                variables[key] = value
            elif key in keys_of("case") and not (is_used and isinstance(value, str)):
                (variables if is_text and key == "expected" else case)[key] = value
                if key in self._wanted and key in ("id", "name", "tags"):
                    variables[key] = value
            elif not is_used and (_is_near_case_key(key) or _holds_checks(value)):
                case[key] = value  # For the schema to report.
            else:
                variables[key] = value
        if variables:
            case["vars"] = variables
        return case

    def _from_data_set(self, path: Path, options: dict[str, Any]) -> Iterator[Entry]:
        origin = self._origin.beside(path, "row")
        columns, doubtful = tuple[str, ...](), False
        labels: list[str] = []
        marks: dict[str, str] = {}
        for row, place in ahead(datasets.read_rows(path, **options)):
            if tuple(row) != columns:
                columns = tuple(row)
                doubtful = any(map(_may_shape_a_case, row.keys() - {"input"}))
                labels = [key for key in _LABELS if key in columns]
                marks = {
                    column: mark
                    for column in row.keys() - self._wanted
                    if (mark := "_".join(column.lower().replace("-", " ").split())) in MARKS
                }
            case: dict[str, Any] = {"vars": row}
            for key in labels:
                if (value := row[key]) is not None:
                    case[key] = value if key == "tags" else as_text(value)
            for column in marks:
                case[marks[column]] = row[column]
            if doubtful or not isinstance(row.get("input", ""), str):
                before = self._mistakes.count
                with self._mistakes.gathering():
                    case = self._shaped(row, case, place, origin)
                if self._mistakes.count > before:
                    continue
            yield Entry(case, place, row)

    def _shaped(
        self, row: dict[str, Any], labels: dict[str, Any], place: Place, origin: Origin
    ) -> dict[str, Any]:
        """A row may carry the keys of a case, and is then held to the schema."""
        keys = {key: row[key] for key in row if _is_case_key(key, row[key], self._wanted)}
        for key, value in row.items():
            if key not in keys and key not in self._wanted and _is_lost_check(key, value):
                hint = "checks go under 'expect', as a list, in JSON, JSONL or YAML"
                message = f"'{key}' looks like checks, but would be ignored"
                self._mistakes.add(message, place, hint, like=(message, place.file))
        if not keys:
            return labels
        if isinstance(score := keys.get("pass_score"), str):  # A table's cells are all text.
            keys["pass_score"] = Plain(score.strip())
        for key in ("model", "extract") if keys.keys() - {"pass_score", "extract"} else ():
            if row.get(key) not in (None, "") and key not in self._wanted:
                keys[key] = row[key]
        own = keys.pop("vars", {})
        if isinstance(keys.get("input"), list):
            keys["input"] = {"messages": keys["input"]}
        case, valid = conform(
            dialect().case_as_saved(located(keys, place)), "case", place, self._mistakes
        )
        if not valid or not self._resolved(case, origin) or self._misplaces_checks(own, place):
            return labels
        columns = {k: v for k, v in row.items() if k != "vars" and (k not in keys or k == "input")}
        shaped: dict[str, Any] = case
        shaped.update({key: labels[key] for key in labels if key not in keys}, vars=columns | own)
        return shaped

    def _resolved(self, case: Map, origin: Origin) -> bool:
        before = self._mistakes.count
        with self._mistakes.gathering():
            self._misplaces_checks(case.get("vars", {}), case.place)
            origin.resolve_case(case)
        if "vars" in case:
            case["vars"] = bare(case["vars"])
        return self._mistakes.count == before

    def _misplaces_checks(self, variables: dict[str, Any], place: Place) -> bool:
        for key, value in variables.items():
            if key not in self._wanted and _is_near(key, _CHECK_KEYS) and _holds_checks(value):
                message = f"'{key}' is under 'vars', so its checks would never run"
                if isinstance(variables, Map):
                    hint = "write expect beside vars, at the same indentation"
                    self._mistakes.add(message, variables.where_key(key), hint)
                else:
                    hint = "write expect beside vars"
                    self._mistakes.add(message, place, hint, like=(message, place.file))
                return True
        return False


def _grouped(rows: Iterator[Entry], column: str) -> Iterator[Entry]:
    """One entry for each value of `column`. Its rows may lie far apart, so SQLite sorts them."""
    import pickle
    import sqlite3

    def keyed(row: Entry) -> tuple[bytes, bytes]:
        variables = row.keys.get("vars", {})
        if not (value := as_text(variables.get(column, row.keys.get(column))).strip()):
            hint = "" if column in variables else did_you_mean(column, variables)
            raise UsageError(f"this row has no '{column}', which repeats_of names", row.place, hint)
        row.keys["id"] = value
        return value.encode(errors="surrogatepass"), pickle.dumps(row)

    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE rows (value, entry)")
        db.executemany("INSERT INTO rows VALUES (?, ?)", map(keyed, rows))
        query = "SELECT min(rowid) OVER (PARTITION BY value), entry FROM rows ORDER BY 1, rowid"
        for _, group in groupby(db.execute(query), key=lambda found: found[0]):
            first, *later = (pickle.loads(entry) for _, entry in group)
            yield replace(first, later=tuple(later))


def tags_of(value: Any) -> tuple[str, ...]:
    """A list of tags, or one text that holds them between commas."""
    parts = value if isinstance(value, list) else as_text(value).split(",")
    return tuple([tag for part in parts if (tag := as_text(part).strip())])


def reason_of(mark: Any) -> str:
    """Why a case is marked. A column of yes and no marks only the rows that say yes."""
    reason = as_text(mark).strip()
    return "" if reason.lower() in _NOT_MARKED else reason


def _listed(
    items: Iterator[tuple[Any, Place | None]], key: str | None, path: Path
) -> Iterator[tuple[Any, Place]]:
    for item, place in items:
        if place is None or key:
            cases = _list_in(None if place else item, key, path)
            yield from ((case, cases.where(index)) for index, case in enumerate(cases))
        else:
            yield item, place


def _list_in(document: Any, key: str | None, path: Path) -> Seq:
    for step in key.split(".") if key else ():
        if not isinstance(document, Map) or step not in document:
            hint = did_you_mean(step, document) if isinstance(document, Map) else ""
            raise UsageError(f"this file has no key '{key}'", Place(str(path)), hint)
        document = document[step]
    if isinstance(document, Map):
        keys = [name for name in document if not name.startswith("x-")]
        if len(keys) == 1 and isinstance(document[keys[0]], Seq):
            document = document[keys[0]]
        else:
            hint = "make it a list, name the list with {file: ..., key: ...}, or use it as a suite"
            raise UsageError("this file is not a list of cases", document.place, hint)
    if not isinstance(document, Seq) or not document:
        raise UsageError("this file has no cases", Place(str(path)), "start each case with '- '")
    return document


def _is_case_key(key: str, value: Any, wanted: frozenset[str]) -> bool:
    """Data sets have columns of these names too, so the shape of the value decides."""
    if key == "input":
        if isinstance(value, list):
            return bool(value) and all(isinstance(item, dict) and "role" in item for item in value)
        return isinstance(value, dict) and "messages" in value
    if key == "expected":
        return isinstance(value, dict) and "strategy" in value
    if key == "vars":
        return isinstance(value, dict)
    if key == "user":
        return key not in wanted and _is_user(value)
    if key == "pass_score":
        return key not in wanted and value not in (None, "")
    if key == "extract":
        named = definition("extract")["anyOf"][0]["enum"]
        return key not in wanted and (
            value in named
            if isinstance(value, str)
            else isinstance(value, dict) and len(value) == 1
        )
    if key == "turns" and not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return key in ("expect", "turns") and key not in wanted and isinstance(value, list | dict)


def _is_user(value: Any) -> bool:
    """Many data sets have a column `user`, for a name or a profile."""
    return isinstance(value, dict) and not value.keys().isdisjoint(keys_of("user"))


def _is_lost_check(key: str, value: Any) -> bool:
    if key == "expect" or key.lower().startswith("__expect"):
        return value not in (None, "")
    if not _is_near(key, _CHECK_KEYS):
        return False
    if isinstance(value, str) and (found := _WRITTEN_CHECK.match(value)):
        is_typed = found[1] == "type" and "value" in value
        return key != "expected" and (is_typed or found[1].replace("-", "_") in check_kinds())
    return _holds_checks(value)


def _holds_checks(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict):
        return False
    return ("type" in first and "value" in first) or not first.keys().isdisjoint(check_kinds())


def _may_shape_a_case(key: str) -> bool:
    is_key = key in ("input", "vars", "turns", "user", "extract", "pass_score")
    return is_key or key.lower().startswith("__expect") or _is_near(key, _CHECK_KEYS)


def _is_near_case_key(key: str) -> bool:
    return _is_near(
        key, ("vars", "tags", "turns", "input", "expect", "extract", "pass_score", "known_failure")
    )


@lru_cache(maxsize=4096)
def _is_near(key: str, words: tuple[str, ...]) -> bool:
    """Whether `key` is one of `words`, give or take a slip of the fingers."""
    spelled = key.lower().strip()
    if all(len(set(spelled) ^ set(word)) > 2 for word in words):
        return False
    from difflib import get_close_matches

    return bool(get_close_matches(spelled, words, n=1, cutoff=0.75))
