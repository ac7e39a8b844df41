"""What `diff --prefer` prints: the cases that one side won, then the win rates."""

import json
from collections.abc import Iterable, Iterator

from evalrun.analysis.prefer import Preference, Preferences
from evalrun.analysis.wording import p_value
from evalrun.core.text import plural, shorten
from evalrun.reports import formats, literal, tables
from evalrun.reports.literal import line, quoted
from evalrun.reports.plain import plain
from evalrun.reports.tables import Column, painted, paragraphs

_TITLES = {"a": ("A IS BETTER", "fail"), "b": ("B IS BETTER", "pass"), "error": ("ERROR", "error")}
_COLUMNS = [
    Column("suite"),
    Column("target_a", title="A"),
    Column("target_b", title="B"),
    Column("wins_a", formats.count, "A wins"),
    Column("wins_b", formats.count, "B wins"),
    Column("ties", formats.count),
    Column("errored", formats.count, "errors"),
    Column("win_rate", formats.rate, "B's win rate"),
    Column("interval", formats.interval, "95% interval", ("interval_low", "interval_high")),
]


def render(
    found: Preferences, diff: Iterable[str], format: str, *, limit: int = 10
) -> Iterator[str]:
    """The rendered `diff` with the preferences added; as CSV, which has one table, they alone.

    `limit`: how many cases to show of those that A won, that B won, and that errored.
    """
    if format == "json":
        return literal.json_document(json.loads("".join(diff)) | {"prefer": plain(found)})
    rows = [[fields[column.name] for column in _COLUMNS] for fields in map(plain, found.pairs)]
    table = tables.render(_COLUMNS, rows, format)
    if format == "csv":
        return table
    cost = formats.dollars(None if found.spend.unpriced else found.spend.cost)
    words = [
        f"{found.judge} compared the answers in both orders by {quoted(found.rubric, 100)}: "
        f"{plural(found.spend.calls, 'call')}, cost {cost}.",
        *(sentence for pair in found.pairs for sentence in _findings(pair)),
    ]
    blocks = [block for pair in found.pairs for block in _blocks(pair, limit)]
    if format == "markdown":
        quoted_blocks = ([literal.code_block(block)] for block in blocks)
        return paragraphs([diff, table, literal.bullets(words), *quoted_blocks])
    return paragraphs([diff, *blocks, table, map(line, words)])


def _blocks(pair: Preference, limit: int) -> Iterator[list[str]]:
    for side, (title, colour) in _TITLES.items():
        for one in [example for example in pair.examples if example.side == side][:limit]:
            yield [
                f"{painted(title, colour)} {line(pair.suite)} / {line(one.case)}",
                f"  A (first):  {quoted(one.output_a)}",
                f"  B (second): {quoted(one.output_b)}",
                line(f"  reason:     {shorten(one.reason, 500)}"),
            ]


def _findings(pair: Preference) -> Iterator[str]:
    if pair.p_value is None:
        yield f"{pair.suite}: no case could be compared."
        return
    chance = p_value(pair.p_value)
    if pair.winner:
        yield f"{pair.suite}: the judge prefers {pair.winner} ({chance})."
    else:
        yield f"{pair.suite}: no preference beyond chance ({chance})."
    if pair.splits:
        yield f"  The order changed the verdict on {plural(pair.splits, 'case')}, counted as ties."
