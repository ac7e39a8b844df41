"""`label`: a random sample of answers as a spreadsheet, and its labels read back."""

import codecs
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import quote, unquote

import click

from evalrun import datasets, flags
from evalrun.api import labelling
from evalrun.api.labelling import Added, Shown
from evalrun.api.workspace import Location, Workspace
from evalrun.core.calls import Record
from evalrun.core.errors import Mistake, Place, UsageError, missing_extra, shown_path
from evalrun.core.files import write_file
from evalrun.core.text import as_text, plural, printable, shorten
from evalrun.reports import literal, tables
from evalrun.reports.formats import plain
from evalrun.reports.tables import Column
from evalrun.store import labels_file
from evalrun.store.labels_file import Label, Mark

SAMPLE = 50

_MARKS: dict[str, Mark] = {
    **dict.fromkeys(("pass", "passed", "true", "yes", "y", "1", "1.0"), "pass"),
    **dict.fromkeys(("fail", "failed", "false", "no", "n", "0", "0.0"), "fail"),
}
# A sheet's columns, and how wide a workbook shows them.
_WIDTHS = {"case": 14, "input": 50, "output": 60, "context": 40, "label": 9, "note": 24}
_WIDTHS |= {"expected": 30, "key": 12}
_READ = frozenset({"case", "output", "label", "note", "by", "key"})
_LONGEST_CELL = 32_000  # In UTF-16 units. Excel cuts a cell at 32,767.
# It opens with a letter, or a spreadsheet would take some for numbers: answer, seal and check.
_KEY = re.compile(r"k([0-9a-f]{16})([0-9a-f]{6})?:([\w%.~-]+)", re.ASCII)
_FEWEST_LETTERS_SEALED = 20  # A spreadsheet may respell a shorter text as a date or a number.
# All but the text's own plain letters: a workbook's escapes, and the pointer to a further column.
_NOT_SEALED = re.compile(r"(_x[0-9A-Fa-f]{4})+_|\[continued in column|'output 2'\]|[^A-Za-z]")
_MOST_DISPUTES_SHOWN = 10


class Sheet(Record, frozen=True, kw_only=True):
    file: str
    run: str
    check: str
    rows: int
    answers: int  # The different answers that it was drawn from,
    labelled: int  # of which these were passed over.


class Imported(Added, frozen=True, kw_only=True):
    by: tuple[str, ...]
    checks: tuple[str, ...]
    blank: int  # Rows without a label.
    random: int  # Labels on answers that were drawn by chance.


def write_label_sheet(
    ref: str,
    output: Location,
    *,
    check: str = "judge",
    sample: int = SAMPLE,
    suite: str | None = None,
    again: bool = False,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> Sheet:
    """Write a random sample of a run's answers to a .csv or .xlsx file, without their verdicts.

    It passes over answers that an earlier sample has had labelled, unless `again`.
    """
    with Workspace(evalfile, db) as workspace:
        return _write(workspace, ref, Path(output), check, sample, suite, again)


def import_labels(
    file: Location,
    *,
    by: str | None = None,
    run: str | None = None,
    check: str | None = None,
    encoding: str | None = None,
    evalfile: Location | None = None,
    db: Location | None = None,
) -> Imported:
    """Add a filled sheet's labels to evalrun.labels.jsonl: all of them, or none.

    Rows without a `key` are found in `run` by `case` and `output`, and count as picked by hand.
    """
    with Workspace(evalfile, db) as workspace:
        return _import(workspace, Path(file), by, run, check, encoding)


def list_labels(check: str | None = None, *, evalfile: Location | None = None) -> list[Label]:
    """Each person's latest label on each answer."""
    with Workspace(evalfile) as workspace:
        found = labels_file.read(labelling.labels_path(workspace))
    return [label for label in found if check in (None, label.check)]


def mark_in(text: str, place: Place) -> Mark:
    if (mark := _MARKS.get(normalize("NFKC", text).strip().lower().rstrip(".!"))) is None:
        hint = "write pass or fail, true or false, yes or no, 1 or 0"
        raise UsageError(f"{shorten(text.strip(), 40)!r} is not a label", place, hint)
    return mark


def _write(
    workspace: Workspace,
    ref: str,
    path: Path,
    check: str,
    sample: int,
    suite: str | None,
    again: bool,
) -> Sheet:
    if (kind := path.suffix.lower()) not in (".csv", ".xlsx"):
        raise UsageError(f"cannot write {shown_path(path)}", hint="end its name in .csv or .xlsx")
    if sample < 1:
        raise UsageError("a sample has at least 1 answer")
    stored = workspace.find_run(ref)
    held = labels_file.read(labelling.labels_path(workspace))
    waiting, answers, done = labelling.to_label(stored, check, () if again else held, suite)
    if done == answers:
        hint = "add --again for a second opinion"
        raise UsageError(f"every answer of run {stored.run.id} has a label", hint=hint)
    _refuse_to_lose(path, held)
    rows = [
        _row(labelling.shown(*labelling.result_of(stored, one), check), one.answer, check)
        for one in islice(waiting, sample)
    ]
    names = [*dict.fromkeys([*_WIDTHS, *(name for row in rows for name in row)])]
    cells = [[row.get(name, "") for name in names] for row in rows]
    if kind == ".xlsx":
        write_file(path, [_workbook(names, cells)])
    else:
        # Without the mark, Excel reads it in the machine's own code page.
        write_file(path, [codecs.BOM_UTF8, *tables.render([*map(Column, names)], cells, "csv")])
    return Sheet(
        file=shown_path(path),
        run=stored.run.id,
        check=check,
        rows=len(rows),
        answers=answers,
        labelled=done,
    )


def _refuse_to_lose(path: Path, held: Sequence[Label]) -> None:
    """Only a sheet whose labels are all kept already is written over."""
    if not path.is_file() or not path.stat().st_size:
        return
    kept = {(one.check, one.answer, one.label) for one in held}
    try:
        for row, place in _rows(path, _encoding_of(path) or "latin-1"):
            answer, _, check = _key_in(row, place)
            if row.get("label") and (check, answer, mark_in(row["label"], place)) not in kept:
                break
        else:
            return
    except UsageError:
        raise UsageError(f"{shown_path(path)} exists", hint="remove it, or name another") from None
    hint = f"run `evalrun label --import {flags.shell_word(str(path))}`, or name another file"
    raise UsageError(f"{shown_path(path)} holds labels that are not imported", hint=hint)


def _row(seen: Shown, answer: str, check: str) -> dict[str, str]:
    """A text that no cell can hold goes on in further columns."""
    row = {}
    for name in seen.__struct_fields__:
        text = printable(getattr(seen, name).replace("\r\n", "\n"))
        text = re.sub("[\ufffe\uffff]", "\ufffd", text)  # XML cannot hold them.
        size = _LONGEST_CELL // (2 if max(text, default="") > "\uffff" else 1)
        for number, start in enumerate(range(0, len(text), size), 1):
            more = f"\n[continued in column '{name} {number + 1}']" * (start + size < len(text))
            row[f"{name} {number}" if start else name] = text[start : start + size] + more
    # Saving in a code page may turn a letter such as ł into a plain one.
    is_plain = not re.search(r"[^\W\x00-\x7f]", output := row.get("output", ""))
    return row | {"key": f"k{answer}{_seal(output) * is_plain}:{quote(check, safe='')}"}


def _seal(output: str) -> str:
    """Stands for what no spreadsheet changes in a text, to notice an edit or a shifted column."""
    letters = _NOT_SEALED.sub("", output)
    if len(letters) < _FEWEST_LETTERS_SEALED:
        return ""
    return hashlib.blake2b(letters.encode(), digest_size=3).hexdigest()


def _workbook(names: list[str], rows: list[list[str]]) -> bytes:
    try:
        from openpyxl import Workbook
        from openpyxl.styles import Alignment, Font
        from openpyxl.utils import get_column_letter
        from openpyxl.worksheet.datavalidation import DataValidation
    except ImportError:
        raise missing_extra("writing xlsx", "tables") from None
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "labels", "A2"
    wrapped = Alignment(vertical="top", wrap_text=True)
    for number, row in enumerate([names, *rows], 1):
        for column, text in enumerate(row, 1):
            # Excel would read _x0041_ as the letter A.
            cell = sheet.cell(
                number, column, re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text) or None
            )
            if text:
                cell.data_type = "s"  # Never a formula, whatever it begins with.
            cell.alignment = wrapped
    for column, name in enumerate(names, 1):
        sheet.cell(1, column).font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(column)].width = _WIDTHS.get(name, 60)
    choices = DataValidation(type="list", formula1='"pass,fail"', allow_blank=True)
    letter = get_column_letter(names.index("label") + 1)
    choices.add(f"{letter}2:{letter}{len(rows) + 1}")
    sheet.add_data_validation(choices)
    book.save(data := io.BytesIO())
    return data.getvalue()


def _import(
    workspace: Workspace,
    path: Path,
    by: str | None,
    run: str | None,
    check: str | None,
    encoding: str | None,
) -> Imported:
    if not path.is_file():
        raise UsageError(f"there is no file {shown_path(path)}")
    if by is not None and not by.strip():
        raise UsageError("--by needs a name")
    encoding = encoding or _encoding_of(path)
    me = by or labelling.labeller(workspace)
    picked: _Picked | None = None
    labels: dict[tuple[str, str, str], tuple[Label, Place]] = {}
    mistakes: dict[str, Mistake] = {}
    blank = 0
    for row, place in _rows(path, encoding or "latin-1"):
        if "label" not in row and path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
            raise UsageError("this file has no column 'label'", Place(str(path)))
        if not row.get("label"):
            blank += 1
            continue
        try:
            mark = mark_in(row["label"], place)
            if not encoding and not (row.get("note", "") + row.get("by", "")).isascii():
                hint = "save it as CSV UTF-8, or name its encoding, such as --encoding cp1252"
                raise UsageError("this row's note or name is not UTF-8 text", place, hint)
            if is_random := bool(row.get("key")) or not check:
                answer, name = _sealed_key(row, place, check, (encoding or "").startswith("utf"))
            else:
                picked = picked or _Picked(workspace, run or "latest", check)
                answer, name = picked.find(row, place), check
            label = Label(
                check=name,
                answer=answer,
                label=mark,
                by=(by or row.get("by") or me).strip(),
                random=is_random,
                case=row.get("case", "") if encoding or row.get("case", "").isascii() else "",
                note=row.get("note", ""),
            )
            first, where = labels.setdefault((name, answer, label.by), (label, place))
            if first.label != mark:
                hint = "keep one, or say whose each is in a column 'by'"
                raise UsageError(
                    f"line {where.line} has the other label for this answer", place, hint
                )
        except UsageError as error:
            mistakes.setdefault(error.mistakes[0].message, error.mistakes[0])
    if mistakes:
        raise UsageError(mistakes.values())
    if not labels:
        hint = "write pass or fail in the column 'label', and save it"
        raise UsageError("no row of this file has a label", Place(str(path)), hint)
    found = [label for label, _ in labels.values()]
    added = labelling.add(workspace, found)
    return Imported(
        **{name: getattr(added, name) for name in added.__struct_fields__},
        by=(*dict.fromkeys(label.by for label in found),),
        checks=(*dict.fromkeys(label.check for label in found),),
        blank=blank,
        random=sum(label.random for label in found),
    )


def _encoding_of(path: Path) -> str | None:
    """None for a code page. Keys and labels are ASCII, so it seldom matters which."""
    if datasets.format_of(path) not in datasets.OPTIONS["encoding"]:
        return "utf-8"
    try:
        with datasets.unpacked(path) as file:
            start = file.read(2)
            if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                return "utf-16"
            file.seek(0)
            for _ in codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), "utf-8"):
                pass
    except UnicodeError:
        return None
    except OSError as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error.strerror}") from None
    return "utf-8"


def _rows(path: Path, encoding: str) -> Iterator[tuple[dict[str, str], Place]]:
    for row, place in datasets.read_rows(path.absolute(), wanted=_READ, encoding=encoding):
        yield {name: as_text(row[name]).strip() for name in _READ & row.keys()}, place


def _key_in(row: dict[str, Any], place: Place) -> tuple[str, str, str]:
    if not (found := _KEY.fullmatch(row.get("key", ""))):
        hint = "keep that column as it was written; for rows of your own, give --check and a REF"
        problem = "this row's 'key' was changed" if row.get("key") else "this row has no 'key'"
        raise UsageError(problem, place, hint)
    return found[1], found[2] or "", unquote(found[3])


def _sealed_key(
    row: dict[str, str], place: Place, check: str | None, is_whole: bool
) -> tuple[str, str]:
    """The answer and the check. `is_whole`: no letter was lost to a code page."""
    answer, seal, name = _key_in(row, place)
    if check not in (None, name):
        raise UsageError(f"this row is for the check '{name}', not '{check}'", place)
    if seal and is_whole and "output" in row and _seal(row["output"]) != seal:
        hint = "undo any edit of it, or sort of only some columns; or clear this row's label"
        raise UsageError(
            "this row's 'output' is not the answer that its key stands for", place, hint
        )
    return answer, name


class _Picked:
    """Finds the answers that someone listed by hand."""

    def __init__(self, workspace: Workspace, ref: str, check: str) -> None:
        self._stored, self._check = workspace.find_run(ref), check

    def find(self, row: dict[str, str], place: Place) -> str:
        stored, case, written = self._stored, row.get("case", ""), row.get("output")
        if not case:
            raise UsageError("this row has neither a 'key' nor a 'case'", place)
        found = {
            labelling.answer_key(stored.case_input(suite, position), result)
            for suite in stored.suite_numbers
            if (position := stored.find_case(suite, case)) is not None
            for _, result in stored.results(suite=suite, position=position)
            if result.answer and labelling.checks_named(result.checks, self._check)
            if written is None or _is_copy(written, result.answer.text)
        }
        if len(found) == 1:
            return found.pop()
        whose = f"case '{shorten(case, 60)}' of run {stored.run.id}"
        if found:
            hint = "tell them apart with a column 'output', or with REF@TARGET"
            raise UsageError(f"{whose} has {len(found)} answers", place, hint)
        raise UsageError(f"{whose} has no such answer with a check '{self._check}'", place)


def _is_copy(cell: str, text: str) -> bool:
    return cell.split() in (text.split(), literal.spreadsheet(text).split())


def _told(found: Sheet | Imported, suffix: str) -> Iterator[str]:
    if isinstance(found, Sheet):
        past = f", past the {found.labelled:,} that have labels" if found.labelled else ""
        drawn = f"{found.rows:,} of {plural(found.answers, 'answer')}"
        yield f"Wrote {drawn} to {found.file}, drawn at random{past}."
        command = f"evalrun label --import {flags.shell_word(found.file)}{suffix}"
        yield f"Write pass or fail under 'label', from the top down. Then: {command}"
        return
    counts = {"new": found.new, "changed": found.changed, "already there": found.unchanged}
    said = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    total = sum(counts.values())
    yield f"{plural(total, 'label')} by {', '.join(found.by)} in {found.file}: {said}."
    if found.changed:
        yield "A changed label replaces that person's earlier one. For someone else, add --by NAME."
    if found.blank:
        yield f"Left without a label: {plural(found.blank, 'row')}."
    if picked := total - found.random:
        yield f"Not drawn at random, and so in no corrected rate: {plural(picked, 'label')}."
    if found.disputes:
        yield f"People disagree on {plural(len(found.disputes), 'answer')}:"
    for labels in found.disputes[:_MOST_DISPUTES_SHOWN]:
        yield f"  {labels[-1].case}: {'; '.join(map(labelling.said, labels))}"
    if found.attributes:
        yield f"Commit {found.attributes} with it, so that branches' labels merge."
    check = flags.shell_word(found.checks[0])
    yield f"Next: evalrun calibrate --run latest --check {check}{suffix}"


@click.command()
@click.argument("ref", required=False)
@flags.in_workspace
@click.option("--check", metavar="NAME", help="The check that the labels are for. Default: judge.")
@click.option(
    "--sample",
    metavar="N",
    type=flags.whole_number(1),
    help=f"How many answers to draw. Default {SAMPLE}.",
)
@click.option("--suite", metavar="NAME", help="Draw only from this suite.")
@click.option("--again", is_flag=True, help="Also draw answers that have labels.")
@click.option("-o", "--output", metavar="FILE", type=click.Path(), help="A .csv or .xlsx to write.")
@click.option("--import", "filled", metavar="FILE", type=click.Path(), help="A sheet to read back.")
@click.option("--by", metavar="NAME", help="Who filled it in. Default: your name in git.")
@click.option("--encoding", metavar="NAME", help="Its code page, if it is not Unicode.")
@flags.format_option("table", "json")
def command(
    workspace: Workspace,
    ref: str | None,
    check: str | None,
    filled: str | None,
    format: str,
    **given: Any,
) -> None:
    """Write a random sample of a run's answers to label, or read the labels back.

    The sheet does not show the verdicts. Labels are kept in evalrun.labels.jsonl, beside the
    evalfile, and `evalrun calibrate --run` measures the check against them.
    """
    if not filled and not given["output"]:
        raise UsageError("give -o FILE to write a sheet, or --import FILE to read one")
    for name in ("output", "sample", "suite", "again") if filled else ("by", "encoding"):
        if given[name]:
            raise UsageError(f"--{name} has no use {'with' if filled else 'without'} --import")
    found: Sheet | Imported
    if filled:
        found = _import(workspace, Path(filled), given["by"], ref, check, given["encoding"])
    else:
        path, size = Path(given["output"]), given["sample"] or SAMPLE
        which = check or "judge", size, given["suite"], given["again"]
        found = _write(workspace, ref or "latest", path, *which)
    lines = (literal.line(text) + "\n" for text in _told(found, flags.command_suffix(workspace)))
    flags.show(literal.json_document(plain(found)) if format == "json" else lines)
