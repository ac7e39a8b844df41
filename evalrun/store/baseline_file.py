"""The committed baseline: JSON, sorted, with one case a line, so that it reviews well in git."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from evalrun.core.baselines import Baseline, BaselineCase, BaselineCheck
from evalrun.core.codec import encode
from evalrun.core.errors import Place, UsageError, shown_path
from evalrun.core.files import write_file

FORMAT = 1

_MARK = b'"evalrun_baseline"'
_CONFLICT = re.compile(rb"^(<{7}|={7}|>{7})", re.MULTILINE)
_SAVE_AGAIN = "restore it from git, or delete it and run `evalrun baseline save`"


class _Header(msgspec.Struct):
    evalrun_baseline: int


class _Document(_Header, forbid_unknown_fields=True):
    suites: dict[str, dict[str, dict[str, BaselineCase]]]  # By suite, target and case id.


def is_baseline(path: Path) -> bool:
    """Whether the file starts like a baseline. It may still be damaged."""
    try:
        with path.open("rb") as file:
            return _MARK in file.read(256)
    except OSError:
        return False


def read(path: Path) -> Baseline:
    place = Place(str(path))
    try:
        data = path.read_bytes().removeprefix(BOM_UTF8)
    except FileNotFoundError:
        message = f"the baseline {shown_path(path)} does not exist"
        raise UsageError(message, hint="run `evalrun baseline save`, and commit it") from None
    except OSError as error:
        raise UsageError(f"cannot read the baseline: {error.strerror}", place) from None
    try:
        if (version := msgspec.json.decode(data, type=_Header).evalrun_baseline) > FORMAT:
            message = f"this baseline has format {version}, and this evalrun reads up to {FORMAT}"
            raise UsageError(message, place, "upgrade evalrun")
        suites = msgspec.json.decode(data, type=_Document).suites
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(path, data, error) from None
    cases = {(suite, name): each for suite in suites for name, each in suites[suite].items()}
    for (suite, _), records in cases.items():
        for case_id, case in records.items():
            if not _possible(case) or not all(map(_possible, case.checks)):
                message = (
                    f"the baseline is damaged: case '{case_id}' of '{suite}' has impossible counts"
                )
                raise UsageError(message, place, _SAVE_AGAIN)
    return Baseline(cases=cases, source=shown_path(path))


def write(path: Path, baseline: Baseline) -> None:
    """Replaces the file whole or not at all."""
    write_file(path, _chunks(baseline))


def _chunks(baseline: Baseline) -> Iterator[str]:
    yield f'{{\n  {_MARK.decode()}: {FORMAT},\n  "suites": {{'
    for suite, opening in _keys({suite for suite, _ in baseline.cases}, 2):
        yield opening + "{"
        for target, opening in _keys({name for of, name in baseline.cases if of == suite}, 3):
            yield opening + "{"
            cases = baseline.cases[suite, target]
            for case_id, opening in _keys(cases, 4):
                yield opening + encode(cases[case_id]).decode()
            yield "\n      }"
        yield "\n    }"
    yield "\n  }\n}\n"


def _keys(names: Iterable[str], depth: int) -> Iterator[tuple[str, str]]:
    """Each name in order, with the text that comes before its value."""
    for index, name in enumerate(sorted(names)):
        yield name, f"{',' if index else ''}\n{'  ' * depth}{encode(name).decode()}: "


def _possible(record: BaselineCase | BaselineCheck) -> bool:
    return 0 < record.passed == record.asked if record.stable else record.passed <= record.asked


def _damaged(path: Path, data: bytes, error: Exception) -> UsageError:
    def place_at(offset: int) -> Place:
        return Place(str(path), data.count(b"\n", 0, offset) + 1)

    if conflict := _CONFLICT.search(data):
        hint = "keep one side, then run `evalrun baseline save`"
        return UsageError("the baseline holds a merge conflict", place_at(conflict.start()), hint)
    if _MARK not in data:
        hint = "a baseline is UTF-8 JSON that `evalrun baseline save` writes"
        return UsageError("this is not a baseline file", Place(str(path)), hint)
    offset = re.search(r"\(byte (\d+)\)", str(error))
    place = place_at(int(offset[1])) if offset else Place(str(path))
    return UsageError(f"the baseline is damaged: {error}", place, _SAVE_AGAIN)
