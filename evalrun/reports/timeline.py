"""A result's steps, a line each: alone, or beside those of another version."""

from collections.abc import Iterable, Iterator, Sequence

from evalrun.analysis.timeline import Aligned, align, first_difference, is_user, timeline
from evalrun.core.calls import Step
from evalrun.core.results import Result
from evalrun.core.text import as_text, plural, shorten
from evalrun.reports import formats
from evalrun.reports.literal import line, quoted
from evalrun.reports.tables import painted

_MOST_ROWS = 14
_WIDTH = 110
_COLUMN = 48


def has_steps(result: Result | None) -> bool:
    """Whether there is more to tell than a question and its answer."""
    steps = timeline(result) if result else []
    if result and result.earlier:
        return True
    return any(step.kind != "model" for step in steps) or sum(not is_user(s) for s in steps) > 1


def lines(result: Result, *, whole: bool = False) -> Iterator[str]:
    """Unless `whole`, a long one keeps its ends and the steps that failed."""
    if not has_steps(result):
        return
    steps = timeline(result)
    failed = (n for n, step in enumerate(steps) if step.error)
    yield "  steps:"
    for row in range(len(steps)) if whole else _kept(len(steps), failed):
        if isinstance(row, str):
            yield row
        else:
            text = f"  {row + 1:4} {step_text(steps[row], _WIDTH)}{step_figures(steps[row])}"
            yield painted(text, "fail") if steps[row].error else text
    if result.answer and "tool_calls" in result.answer.unreported:
        yield "       (it may have called tools that it did not report)"


def beside(before: Result, after: Result, names: tuple[str, str]) -> Iterator[str]:
    """Two columns. Where one side's steps are unknown, nothing can be said to differ."""
    if (rows := aligned(before, after)) is None:
        for name, other in zip(names, (after, before), strict=True):
            if has_steps(other):
                yield from lines(other)
                yield f"       ({name}: the steps are unknown)"
        return
    first = first_difference(rows)
    around = () if first is None else range(first - 1, first + 3)
    yield f"  steps: {names[0]:{_COLUMN}} | {names[1]}"
    for row in _kept(len(rows), around):
        if isinstance(row, str):
            yield row
            continue
        left, right = (step_text(step, _COLUMN) if step else "" for step in rows[row])
        text = f"  {'>' if row == first else ' '}{row + 1:4}  {left:{_COLUMN}} | {right}".rstrip()
        yield painted(text, "fail") if row == first else text
    yield f"  {difference(first)}{'.' if first is None else ':'}"
    if first is not None:
        yield from _in_full(rows[first], names)


def aligned(before: Result, after: Result) -> list[Aligned] | None:
    """None if neither side has steps to tell, or if one side's are unknown."""
    plain = [side for side in (before, after) if not has_steps(side)]
    if len(plain) == 2 or any(not s.answer or "tool_calls" in s.answer.unreported for s in plain):
        return None
    return align(*(timeline(side) or _reply(side) for side in (before, after)))


def difference(first: int | None) -> str:
    if first is None:
        return "The steps are the same"
    return f"Step {first + 1} is the first that differs"


def _reply(result: Result) -> list[Step]:
    return [Step(kind="model", output=result.answer.text)] if result.answer else []


def _in_full(row: Aligned, names: tuple[str, str]) -> Iterator[str]:
    texts = [step_text(step, 100_000) if step else "(no such step)" for step in row]
    same = next((n for n, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
    for name, text in zip(names, texts, strict=True):
        # What they share may be long enough to hide where they part.
        shown = f"{text[:40]}...{text[same - 30 :]}" if same > _WIDTH else text
        yield f"    {name + ':':{max(map(len, names)) + 1}} {shorten(shown, 2 * _WIDTH)}"


def _kept(count: int, wanted: Iterable[int]) -> Iterator[int | str]:
    """The rows to show, with a line in place of each stretch that is left out."""
    order = [0, count - 1, *wanted, 1, 2, *range(count - 2, max(2, count - _MOST_ROWS), -1)]
    kept = [*dict.fromkeys(n for n in order if 0 <= n < count)][:_MOST_ROWS]
    last = -1
    for row in sorted(kept):
        if row - last == 2:
            yield row - 1
        elif row - last > 2:
            yield f"       ... {plural(row - last - 1, 'step')}"
        yield (last := row)


def step_text(step: Step, width: int) -> str:
    room = width - 6
    if is_user(step):
        return f"user  {_words(as_text(step.input), room)}"
    if step.kind == "model" and not step.error:
        return f"model {_words(step.output, room) if step.output else line(step.name)}".rstrip()
    given = "" if step.input in (None, {}) else as_text(step.input)
    call = line(f"{step.name}({given})" if step.kind == "tool" else f"{step.name} {given}".strip())
    got = f"failed: {step.error}" if step.error else step.output
    label = "found" if step.kind == "retrieval" else step.kind
    if got is None:
        return f"{label:5} {shorten(call, room)}"
    got = line(" ".join(got[:width].split())) or "''"
    call = shorten(call, max(room * 2 // 3, room - len(got) - 4))
    return f"{label:5} {shorten(f'{call} -> {got}' if call else got, room)}"


def _words(text: str, room: int) -> str:
    return shorten(quoted(text[:room], room), room)


def step_figures(step: Step) -> str:
    facts: Sequence[str] = [
        formats.duration(step.latency) if (step.latency or 0) >= 0.001 else "",
        plural(step.usage.input + step.usage.output, "token") if step.usage else "",
        formats.dollars(step.cost) if step.cost else "",
    ]
    return f"  ({', '.join(filter(None, facts))})" if any(facts) else ""
