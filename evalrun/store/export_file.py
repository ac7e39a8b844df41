"""A run as one JSON Lines file: a header, its cases, its results, and a closing count."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from evalrun.core.calls import Record
from evalrun.core.codec import encode
from evalrun.core.errors import Place, UsageError
from evalrun.core.results import CaseInfo, CaseInput, Result, Run
from evalrun.store.reader import StoredRun

FORMAT = "evalrun-export"
VERSION = 2


class Header(Record, frozen=True, kw_only=True):
    format: str
    version: int
    run: Run
    report: Any = None
    verdict: str | None = None


class Line(Record, frozen=True, kw_only=True):
    """A case of `suite`, a result, or the end, which counts the lines before it."""

    suite: str = ""
    case: CaseInfo | None = None
    input: CaseInput = CaseInput()
    result: Result | None = None
    end: int | None = None


def lines(stored: StoredRun, report: object, verdict: str | None) -> Iterator[bytes]:
    run = stored.run
    header = Header(format=FORMAT, version=VERSION, run=run, report=report, verdict=verdict)
    yield encode(header) + b"\n"
    count = 1
    for suite in run.suites:
        if suite.skipped:
            continue
        for info, asked in stored.cases(suite.name):
            count += 1
            yield encode(Line(suite=suite.name, case=info, input=asked)) + b"\n"
    for _, result in stored.results(extras=True):
        count += 1
        yield encode(Line(result=result)) + b"\n"
    yield encode(Line(end=count)) + b"\n"


def read_header(path: Path) -> Header:
    place = Place(str(path))
    try:
        head = msgspec.json.decode(next(_numbered(path), (0, b""))[1])
    except (msgspec.DecodeError, ValueError, RecursionError):
        head = None
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        raise UsageError("this is not an exported run", place, "`evalrun export` writes one")
    if head.get("version") not in range(1, VERSION + 1):
        version = head.get("version")
        raise UsageError(f"export format {version} is a newer evalrun's", place, "upgrade evalrun")
    try:
        header = msgspec.convert(head, Header)
    except msgspec.ValidationError as error:
        raise _damaged(path, 1, str(error)) from None
    if not re.fullmatch(r"[0-9a-f]{1,64}", header.run.id):  # It goes into a file's name.
        raise _damaged(path, 1, "the run's id is not hexadecimal")
    return header


def read_lines(path: Path, run: Run) -> Iterator[Line]:
    """The cases and results. A file that was cut short or edited raises UsageError."""
    decode = msgspec.json.Decoder(Line).decode
    targets = {suite.name: {t.name for t in run.targets} & {*suite.targets} for suite in run.suites}
    numbered = _numbered(path)
    next(numbered)
    for count, (number, text) in enumerate(numbered, 1):
        try:
            line = decode(text)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise _damaged(path, number, str(error)) from None
        if line.end is not None:
            if line.end != count or next(numbered, None):
                raise _damaged(path, number, "lines were added or removed")
            return
        if line.result and line.result.target not in targets.get(line.result.suite, ()):
            raise _damaged(path, number, "this result is of no suite and target of the run")
        if not line.result and not (line.case and line.suite in targets):
            raise _damaged(path, number, "this is neither a case of the run nor a result")
        yield line
    raise _damaged(path, 0, "it was cut short")


def _numbered(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            yield from ((number, text) for number, text in enumerate(file, 1) if not text.isspace())
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror}", Place(str(path))) from None


def _damaged(path: Path, line: int, cause: str) -> UsageError:
    return UsageError(f"the export is damaged: {cause}", Place(str(path), line), "export it again")
