"""`diff --prefer`: which of two runs' answers a judge prefers, asked in both orders."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, Unpack

from msgspec.structs import replace

from evalrun.analysis.counting import CaseList, listed
from evalrun.analysis.diff import joined, match_targets
from evalrun.analysis.records import Cases
from evalrun.api.workspace import Workspace, run_blocking
from evalrun.checks.grading import all_to_the_end
from evalrun.checks.judges import JudgeReply, Question, ask, own_objects, reply_schema, transcript
from evalrun.checks.records import Subject, Ungradable
from evalrun.config import load_judge
from evalrun.core.calls import Answer, Message, Record, Target
from evalrun.core.errors import Stopped, UsageError
from evalrun.core.numbers import p_value
from evalrun.core.options import RunOptions
from evalrun.core.plan import Case, TargetSpec
from evalrun.core.results import CaseRow, RunRows, Spend
from evalrun.core.secrets import mask
from evalrun.core.text import as_text, plural, shorten
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.stream import drain_with
from evalrun.reports import formats, literal, tables
from evalrun.reports.formats import plain
from evalrun.reports.literal import line, quoted
from evalrun.reports.tables import Column, painted, paragraphs
from evalrun.stats.intervals import CHANCE, wilson
from evalrun.stats.paired import mcnemar

_WINNERS = ("first", "second", "tie")
_REPLY = (
    "Reply with one JSON object and nothing else. Justify the verdict briefly, then give it:\n"
    '{"reason": <a short justification>, "winner": <"first", "second" or "tie">}'
)
_SCHEMA = reply_schema(reason={"type": "string"}, winner={"type": "string", "enum": [*_WINNERS]})

_MOST_EXAMPLES = 50  # Of each kind.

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


class Example(Record, frozen=True, kw_only=True):
    case: str
    side: str  # a, b or error.
    reason: str  # From the order with A first.
    output_a: str
    output_b: str


class Preference(Record, frozen=True, kw_only=True):
    """One suite under two targets or runs. A side wins a case only in both orders."""

    suite: str
    target_a: str
    target_b: str
    compared: int
    wins_a: Cases
    wins_b: Cases
    ties: int  # With the splits,
    splits: int  # where the two orders disagreed.
    errored: Cases  # No answer on one side, or no verdict; not among the compared.
    win_rate: float | None  # Of B, a tie counting half.
    interval: tuple[float, float] | None
    p_value: float | None  # Two-sided, of wins against losses.
    winner: str  # "A" or "B" when that is beyond chance, else "".
    examples: tuple[Example, ...] = ()


class Preferences(Record, frozen=True, kw_only=True):
    rubric: str
    judge: str
    pairs: tuple[Preference, ...]
    spend: Spend


def preference(
    suite: str,
    target_a: str,
    target_b: str,
    sides: Mapping[str, Cases],
    examples: tuple[Example, ...],
) -> Preference:
    """`sides` has the cases of each of a, b, tie, split and error."""
    lost, won, splits = sides["a"].count, sides["b"].count, sides["split"].count
    ties = sides["tie"].count + splits
    compared = lost + won + ties
    p_value = mcnemar(lost, won)
    return Preference(
        suite=suite,
        target_a=target_a,
        target_b=target_b,
        compared=compared,
        wins_a=sides["a"],
        wins_b=sides["b"],
        ties=ties,
        splits=splits,
        errored=sides["error"],
        win_rate=(won + ties / 2) / compared if compared else None,
        # Halves vary less than wins and losses do, so with ties this errs on the wide side.
        interval=wilson(won + ties / 2, compared) if compared else None,
        p_value=p_value if compared else None,
        winner="" if p_value >= CHANCE else "B" if won > lost else "A",
        examples=examples,
    )


class Preferred(NamedTuple):
    # "split": the two orders disagree, as they do when a judge favours a position.
    side: Literal["a", "b", "tie", "split", "error"]
    reason: str


async def _ask_both_orders(judge: Target, rubric: str, a: Subject, b: Answer) -> Preferred:
    """Whether `a`'s answer or `b` better meets the rubric. Raises only Stopped."""
    found, reason = await picks(judge, rubric, a, b)
    match found:
        case ():
            return Preferred("error", reason)
        case "1", "1":
            return Preferred("a", reason)
        case "2", "2":
            return Preferred("b", reason)
        case "tie", "tie":
            return Preferred("tie", reason)
    return Preferred("split", reason)


async def picks(
    judge: Target, rubric: str, a: Subject, b: Answer, context: str = ""
) -> tuple[tuple[str, ...], str]:
    """The pick with `a` first and with `b` first ("1" is `a`, "2" is `b`, or "tie"), and why.

    There are none if either order gave no verdict. Raises only Stopped.
    """
    text_a, text_b = _shown(a.answer), _shown(b)
    if text_a == text_b:
        return ("tie", "tie"), "the answers are the same"
    forward, backward = await all_to_the_end(
        _compare(judge, rubric, a, context, *order)
        for order in ((text_a, text_b), (text_b, text_a))
    )
    if forward.value is None or backward.value is None:
        return (), forward.error or backward.error
    # With A first in the order whose reason is kept, "first" in that reason means A.
    winner, reason = forward.value
    as_given, swapped = {"first": "1", "second": "2"}, {"first": "2", "second": "1"}
    return (as_given.get(winner, "tie"), swapped.get(backward.value[0], "tie")), reason


async def _compare(
    judge: Target, rubric: str, subject: Subject, context: str, first: str, second: str
) -> JudgeReply[tuple[str, str]]:
    task = (
        "Decide which of an AI assistant's two answers better meets this rubric. Their order "
        f"means nothing, and longer is not better in itself.\n\nRubric:\n{rubric}"
    )
    data = {"conversation": transcript(subject.messages)}
    data |= {**({"context": context} if context else {}), "first": first, "second": second}

    def read(reply: str) -> tuple[str, str]:
        *others, last = own_objects(reply, data.values())
        if last.get("winner") not in _WINNERS:
            raise Ungradable('"winner" is not "first", "second" or "tie"')
        if any(other.get("winner") != last["winner"] for other in others):
            raise Ungradable("it holds verdicts that disagree")
        return last["winner"], as_text(last.get("reason"))

    return await ask(judge, Question(task, data, _REPLY, _SCHEMA), read, subject)


def _shown(answer: Answer) -> str:
    calls = transcript([Message(role="assistant", tool_calls=answer.tool_calls)])
    return f"{calls}\n{answer.text}".strip()


async def preferences(
    a: RunRows,
    b: RunRows,
    matches: list[tuple[str, str, str]],
    rubric: str,
    judge: TargetSpec,
    how: Judging,
) -> Preferences:
    """`matches`: (suite, target of A, target of B). Cases pair by id, if their input is equal."""

    async def compare(suite: str, target_a: str, target_b: str) -> Preference:
        lists: defaultdict[str, CaseList] = defaultdict(CaseList)
        examples: dict[int, Example] = {}

        async def judge_one(rows: tuple[CaseRow, CaseRow]) -> None:
            info = rows[0].case
            answer_a, answer_b = _answer(a, rows[0]), _answer(b, rows[1])
            found = Preferred("error", f"{'B' if answer_a else 'A'} has no answer")
            if answer_a and answer_b:
                messages = a.case_input(suite, info.position).messages
                case = Case(id=info.id, position=info.position)
                subject = Subject(answer_a, messages, case, suite=suite)
                try:
                    found = await _ask_both_orders(
                        pool.judges[judge.name], rubric, subject, answer_b
                    )
                except Stopped as stop:
                    found = Preferred("error", f"not asked: {stop}")
            lists[found.side].add(info.position, info.id)
            if found.side in ("a", "b", "error") and lists[found.side].count <= _MOST_EXAMPLES:
                examples[info.position] = Example(
                    case=info.id,
                    side=found.side,
                    reason=mask(found.reason),
                    output_a=answer_a.text if answer_a else "",
                    output_b=answer_b.text if answer_b else "",
                )

        paired = (
            (row_a, row_b)
            for row_a, row_b in joined(a, b, suite, target_a, target_b)
            if row_a and row_b and row_a.case.input_hash == row_b.case.input_hash
        )
        await drain_with(pool, paired, judge_one)
        for each in lists.values():
            each.first.sort()
        sides = {side: listed([lists[side]]) for side in ("a", "b", "tie", "split", "error")}
        in_order = tuple(example for _, example in sorted(examples.items()))
        return preference(suite, target_a, target_b, sides, in_order)

    async with open_judges({judge.name: judge}, how) as pool:
        pairs = tuple([await compare(*match) for match in matches])
    return Preferences(rubric=rubric, judge=judge.name, pairs=pairs, spend=pool.spend)


def _answer(side: RunRows, row: CaseRow) -> Answer | None:
    """The first repeat that has one. Of a conversation, it is all that followed the opening."""
    position = row.case.position
    results = (side.result(row.suite, row.target, position, o.repeat) for o in row.outcomes)
    result = next((result for result in results if result and result.whole_answer), None)
    if result is None or (answer := result.answer) is None:
        return None
    user = side.case_input(row.suite, position).user
    opens = bool(user and user.opens)  # Then the case lacks even the first question.
    if not (result.earlier or opens):
        return answer
    said = result.transcript
    start = result.earlier[0][0] if result.earlier else len(said)
    if opens:
        start = max((n for n, m in enumerate(said[:start]) if m.role == "user"), default=start)
    talk = (*said[start:], Message(role="assistant", content=answer.text))
    return replace(answer, text=transcript(talk, with_tools=False))


def prefer(
    workspace: Workspace,
    a: str,
    b: str,
    rubric: str,
    *,
    notify: Callable[[str], None],
    **options: Unpack[RunOptions],
) -> Preferences:
    if not rubric.strip():
        raise UsageError("--prefer needs a rubric", hint='such as --prefer "Is more helpful."')
    how = Judging(workspace.db, notify, options)
    side_a, side_b = workspace.find_run(a), workspace.find_run(b)
    matches = match_targets(side_a.run, side_b.run, side_a.picked, side_b.picked)
    spec = load_judge(workspace.evalfile, options.get("judge"))
    return run_blocking(preferences(side_a, side_b, matches, rubric, spec, how))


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
    cost = formats.dollars(found.spend.whole_cost)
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
