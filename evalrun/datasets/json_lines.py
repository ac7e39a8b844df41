"""JSONL: an object on each line."""

import json

import msgspec

from evalrun.core.errors import Place, UsageError
from evalrun.datasets import text_file
from evalrun.datasets.json_rows import Keys, Refused, keeps_its_form, not_json, parse_row
from evalrun.datasets.limits import MAX_DEPTH
from evalrun.datasets.source import Row, Rows, Source


def read(source: Source) -> Rows:
    """Most lines take msgspec's fast path; any doubt goes to the parser that can explain it."""
    file, rename = str(source.path), Keys(source.wanted).rename
    decode = msgspec.json.Decoder(dict, float_hook=_plain_float).decode
    for number, line in enumerate(text_file.lines(source), 1):
        place = Place(file, number)
        try:
            row = decode(line)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            if not line.strip():
                continue
            row = _parse(line, place)
        else:
            if _may_repeat_a_key(line, row) or _may_be_too_deep(line):
                row = _parse(line, place)
        yield rename(row, place), place


def _may_repeat_a_key(line: str, row: Row) -> bool:
    """Each key has its colon, so a key that was overwritten leaves the row a colon short."""
    colons = line.count(":")
    return colons != len(row) and colons != msgspec.json.encode(row).count(b":")


def _may_be_too_deep(line: str) -> bool:
    return len(line) > 2 * MAX_DEPTH and line.count("[") + line.count("{") > MAX_DEPTH


def _plain_float(text: str) -> float:
    if not keeps_its_form(text):
        raise Refused(text)
    return float(text)


def _parse(line: str, place: Place) -> Row:
    text = line.rstrip()
    try:
        row, end = parse_row(text, len(text) - len(text.lstrip()), place)
    except json.JSONDecodeError as error:
        hint = "if one value spans the file, end its name in .json" if len(text) == 1 else ""
        raise not_json(error, Place(place.file, place.line, error.pos + 1), hint) from None
    if end < len(text):
        after = Place(place.file, place.line, end + 1)
        raise UsageError("text follows the object", after, "write one object a line, with no comma")
    return row
