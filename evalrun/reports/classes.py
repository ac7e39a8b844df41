"""The tables of `class` checks: each class's figures, and what its cases were taken for."""

from collections.abc import Iterator, Sequence

from evalrun.analysis.classes import NO_GRADE, OTHER
from evalrun.analysis.records import Classes, Score
from evalrun.core.text import shorten
from evalrun.reports import formats, literal
from evalrun.reports.tables import Column, Row, Table

_WIDEST_MATRIX = 12  # Classes. With more, a row names what it was most often taken for.
_MOST_CLASSES = 20  # Of one target; the weakest are shown.
_WHERE = [Column("suite"), Column("target")]
_FIGURES = [
    Column("support", formats.count),
    Column("precision", formats.rate),
    Column("recall", formats.rate),
    Column("f1", formats.score, "F1"),
]

_Found = Sequence[tuple[Score, Classes]]


def tables(scores: Sequence[Score]) -> Iterator[Table]:
    """For each suite and class check, with all of its targets."""
    groups: dict[tuple[str, str], dict[str, tuple[Score, Classes]]] = {}
    for score in scores:
        for found in filter(None, [score.classes, *(check.classes for check in score.checks)]):
            groups.setdefault((score.suite, found.check), {})[score.target] = score, found
    for group in groups.values():
        yield from _of_one_check(list(group.values()))


def _of_one_check(found: _Found) -> Iterator[Table]:
    labels = list(dict.fromkeys(label for _, each in found for label in each.confusion))
    name = literal.line(found[0][1].check) or "class"
    is_cut, is_wide = len(labels) > _MOST_CLASSES, len(labels) > _WIDEST_MATRIX
    rows: list[Row] = []
    for score, classes in found:
        shown = sorted(classes.per_class, key=lambda c: c.f1) if is_wide else classes.per_class
        rows += [
            [score.suite, score.target, c.label, c.support, c.precision, c.recall, c.f1]
            + [_mistakes(c.label, classes)] * is_wide
            for c in shown[:_MOST_CLASSES]
        ]
    title = f"{name} (weakest {_MOST_CLASSES} of {len(labels):,})" if is_cut else name
    yield [*_WHERE, Column("class", title=title), *_FIGURES, *[Column("taken_for")] * is_wide], rows
    if not is_wide:
        yield _matrix(found, labels)


def _matrix(found: _Found, labels: list[str]) -> Table:
    cells = [(score, *row) for score, each in found for row in each.confusion.items()]
    labels = labels + [odd for odd in (OTHER, NO_GRADE) if any(odd in row for *_, row in cells)]
    given = [
        Column(f"given_{number}", formats.count, literal.line(shorten(label, 20)))
        for number, label in enumerate(labels)
    ]
    rows: list[Row] = [
        [score.suite, score.target, expected, *(row.get(label, 0) for label in labels)]
        for score, expected, row in cells
    ]
    return [*_WHERE, Column("expected_and_given_class", title="expected / given"), *given], rows


def _mistakes(label: str, classes: Classes) -> str:
    wrong = [(given, count) for given, count in classes.confusion[label].items() if given != label]
    wrong.sort(key=lambda each: -each[1])
    return ", ".join(f"{shorten(given, 30)} {count:,}" for given, count in wrong[:3])
