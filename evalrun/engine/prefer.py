"""Putting the stored answers of two runs to a judge, case by case."""

from collections import defaultdict

from evalrun.analysis.counting import Bin, listed
from evalrun.analysis.diff import joined
from evalrun.analysis.prefer import Example, Preference, Preferences, preference
from evalrun.checks import Subject
from evalrun.checks.preference import Preferred, prefer
from evalrun.core.calls import Answer
from evalrun.core.errors import Stopped
from evalrun.core.plan import Case, TargetSpec
from evalrun.core.results import CaseRow, RunRows
from evalrun.engine.judging import Judging, open_judges
from evalrun.engine.stream import drain

_MOST_EXAMPLES = 50  # Of each kind.


async def preferences(
    a: RunRows,
    b: RunRows,
    matches: list[tuple[str, str, str]],
    rubric: str,
    judge: TargetSpec,
    secrets: tuple[str, ...],
    how: Judging,
) -> Preferences:
    """`matches`: (suite, target of A, target of B). Cases pair by id, if their input is equal."""

    async def compare(suite: str, target_a: str, target_b: str) -> Preference:
        bins: defaultdict[str, Bin] = defaultdict(Bin)
        examples: dict[int, Example] = {}

        async def hear(rows: tuple[CaseRow, CaseRow]) -> None:
            info = rows[0].case
            answer_a, answer_b = _answer(a, rows[0]), _answer(b, rows[1])
            found = Preferred("error", f"{'B' if answer_a else 'A'} has no answer")
            if answer_a and answer_b:
                messages = a.case_input(suite, info.position).messages
                case = Case(id=info.id, position=info.position)
                subject = Subject(answer_a, messages, case, suite=suite)
                try:
                    found = await prefer(pool.judges[judge.name], rubric, subject, answer_b)
                except Stopped as stop:
                    found = Preferred("error", f"not asked: {stop}")
            bins[found.side].add(info.position, info.id)
            if found.side in ("a", "b", "error") and bins[found.side].count <= _MOST_EXAMPLES:
                examples[info.position] = Example(
                    case=info.id,
                    side=found.side,
                    reason=masked.mask(found.reason),
                    output_a=answer_a.text if answer_a else "",
                    output_b=answer_b.text if answer_b else "",
                )

        paired = (
            (row_a, row_b)
            for row_a, row_b in joined(a, b, suite, target_a, target_b)
            if row_a and row_b and row_a.case.input_hash == row_b.case.input_hash
        )
        await drain(paired, hear, lambda: pool.width)
        for each in bins.values():
            each.first.sort()
        sides = {side: listed([bins[side]]) for side in ("a", "b", "tie", "split", "error")}
        in_order = tuple(example for _, example in sorted(examples.items()))
        return preference(suite, target_a, target_b, sides, in_order)

    async with open_judges({judge.name: judge}, secrets, how) as (pool, masked):
        pairs = tuple([await compare(*match) for match in matches])
    return Preferences(rubric=rubric, judge=judge.name, pairs=pairs, spend=pool.spend)


def _answer(side: RunRows, row: CaseRow) -> Answer | None:
    """The first repeat that has one."""
    results = (
        side.result(row.suite, row.target, row.case.position, o.repeat) for o in row.outcomes
    )
    return next((result.answer for result in results if result and result.answer), None)
