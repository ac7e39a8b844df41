"""`explain`: what a run's failures have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile
from typing import Unpack

import click
from msgspec.structs import replace

from evalrun import flags
from evalrun.analysis.causes import Cause, Explanation, Part, Theme, explained, why
from evalrun.api.workspace import Location, Workspace, run_blocking
from evalrun.core.calls import Message, last_user_text
from evalrun.core.codec import digest
from evalrun.core.errors import UsageError
from evalrun.core.options import Calling, given_options
from evalrun.core.text import as_text, plural, shorten, some
from evalrun.reports import cases, explanation, formats, literal, tables
from evalrun.reports.literal import line
from evalrun.store import StoredRun

_ROWS_ON_A_SCREEN = 16
_MOST_SHOWN_TO_JUDGE = 40
_LONGEST_FOR_JUDGE = 500
_THEMES_TASK = (
    "An AI assistant failed each of the numbered cases below. Name up to five themes that explain "
    "the failures: what kind of request it gets wrong, or what it does wrong. Each theme must fit "
    "at least two cases. Be specific, and leave out cases that fit no theme."
)
_THEMES_REPLY = (
    'Reply with only this JSON: {"themes": [{"name": "a short phrase", "cases": [1, 2]}]}'
)


def explain(
    ref: str = "latest",
    *,
    suite: str | None = None,
    target: str | None = None,
    judge: str | bool | None = None,
    evalfile: Location | None = None,
    db: Location | None = None,
    **options: Unpack[Calling],
) -> Explanation:
    """Group a run's failures by cause, and find what goes with failing.

    It calls nothing, unless `judge` (a model, or True for the evalfile's) is to name themes.
    """
    with Workspace(evalfile, db) as workspace:
        stored = workspace.find_run(ref)
        found = explained(stored, suite, target)
        return _with_themes(found, workspace, stored, judge, lambda _: None, options)


def _with_themes(
    found: Explanation,
    workspace: Workspace,
    stored: StoredRun,
    judge: str | bool | None,
    notify: Callable[[str], None],
    options: Calling,
) -> Explanation:
    if judge is None or judge is False:
        if given_options(options):
            raise UsageError("--budget and --cache apply only with --judge")
        return found

    from evalrun.checks import Subject, judges
    from evalrun.config import load_judge
    from evalrun.core.calls import Answer
    from evalrun.core.errors import Stopped
    from evalrun.core.plan import Case
    from evalrun.engine.judging import Judging, open_judges
    from evalrun.engine.stream import drain_with
    from evalrun.targets import Targets

    spec = load_judge(workspace.evalfile, judge if isinstance(judge, str) and judge else None)
    theme = judges.reply_schema(
        name={"type": "string"}, cases={"type": "array", "items": {"type": "integer"}}
    )
    schema = judges.reply_schema(themes={"type": "array", "items": theme})

    parts = list(found.parts)
    themes: list[Sequence[Theme]] = [()] * len(parts)

    async def ask(pool: Targets, n: int) -> None:
        ids, data = _sample_of_failures(stored, part := parts[n])
        if len(ids) < 2:
            return
        question = judges.Question(_THEMES_TASK, data, _THEMES_REPLY, schema)
        subject = Subject(Answer(), (), Case(id="", position=0), suite=part.suite)
        read = partial(_read_themes, part, ids)
        try:
            reply = await judges.ask(pool.judges[spec.name], question, read, subject)
            themes[n], error = reply.value or (), reply.error
        except Stopped as stop:
            error = f"not asked: {stop}"
        parts[n] = replace(part, shown_to_judge=len(ids), judge_error=error)

    async def ask_all() -> Explanation:
        async with open_judges({spec.name: spec}, Judging(workspace.db, notify, options)) as pool:
            await drain_with(pool, range(len(parts)), partial(ask, pool))
        return replace(found, parts=tuple(parts), themes=(*chain(*themes),), spend=pool.spend)

    return run_blocking(ask_all())


def _sample_of_failures(stored: StoredRun, part: Part) -> tuple[list[str], dict[str, str]]:
    """The same ones every time, so that --cache applies."""
    failures = (
        (digest(row.case.id), row.case.id, row.case.position, failed[0].repeat)
        for row in stored.rows(part.suite, part.target)
        if (failed := [outcome for outcome in row.outcomes if outcome.status == "fail"])
    )
    ids, data = [], {}
    for _, case_id, position, repeat in sorted(failures)[:_MOST_SHOWN_TO_JUDGE]:
        result = stored.result(part.suite, part.target, position, repeat)
        if result and result.answer:
            asked = stored.case_input(part.suite, position)
            said: tuple[Message, ...] = cases.conversation(asked, result)
            texts = last_user_text(said) or as_text(asked.vars), result.answer.text, why(result)
            ids.append(case_id)
            data[f"case{len(ids)}"] = "\n".join(
                f"{name}: {shorten(text, _LONGEST_FOR_JUDGE)}"
                for name, text in zip(("Request", "Answer", "Fault"), texts, strict=True)
            )
    return ids, data


def _read_themes(part: Part, ids: Sequence[str], reply: str) -> list[Theme]:
    from evalrun.checks.extraction import objects_in
    from evalrun.checks.records import Ungradable

    listed = [each["themes"] for each in objects_in(reply) if "themes" in each]
    if not listed or not isinstance(listed[-1], list):
        raise Ungradable('it has no list of "themes"')
    themes = []
    for each in listed[-1]:
        if not (
            isinstance(each, dict) and each.get("name") and isinstance(each.get("cases"), list)
        ):
            raise Ungradable('a theme lacks its "name" or its "cases"')
        if any(type(number) is not int or not 1 <= number <= len(ids) for number in each["cases"]):
            raise Ungradable(f"a case is not a number from 1 to {len(ids)}")
        if members := tuple(dict.fromkeys(ids[number - 1] for number in each["cases"])):
            name = as_text(each["name"])
            themes.append(Theme(suite=part.suite, target=part.target, name=name, cases=members))
    return sorted(themes, key=lambda theme: -len(theme.cases))


def render(found: Explanation, stored: StoredRun, format: str, limit: int | None) -> Iterator[str]:
    if format == "json":
        fields = formats.plain(found)
        for group, cause in zip(fields["groups"], found.groups, strict=True):
            group["cases"] = [case.id for case in cause.cases]
            del group["positions"]
        return literal.json_document(fields)
    troubled = [part for part in found.parts if part.failed or part.errors]
    if not troubled:
        results = plural(sum(part.total for part in found.parts), "result")
        return iter([f"Nothing failed in run {found.run}, of {results}.\n"])
    most = limit or max(4, _ROWS_ON_A_SCREEN // 2 // len(troubled))
    inert = literal.markdown if format == "markdown" else line
    sections: list[Iterable[str]] = []
    for part in troubled:
        groups, patterns = part.own(found.groups), part.own(found.patterns)
        sections.append([tables.painted(inert(explanation.part_title(part)), "", bold=True)])
        sections.append(tables.render(*explanation.cause_table(groups, most), format))
        if len(troubled) == 1 and format == "table":
            sections.append(_example(groups[0], stored))
        if patterns:
            sections.append(tables.render(*explanation.pattern_table(patterns[:most]), format))
        elif part.failed:
            sections.append([explanation.no_pattern(part)])
        sections.append(map(inert, explanation.repeated(part)))
        sections.append(map(inert, explanation.leads(part.own(found.leads)[:most])))
        sections.append(map(inert, _themes(part, part.own(found.themes))))
    return tables.paragraphs(sections)


def _example(cause: Cause, stored: StoredRun) -> Iterator[str]:
    case = cause.cases[0]
    if result := stored.result(cause.suite, cause.target, case.position, cause.repeat):
        yield cases.heading(result.status.upper(), result.status, case, result)
        asked = stored.case_input(cause.suite, case.position)
        lines = takewhile(
            lambda text: not text.startswith("  steps:"), cases.explain(asked, result)
        )
        yield from islice(lines, 6)


def _themes(part: Part, themes: Sequence[Theme]) -> Iterator[str]:
    if part.judge_error:
        yield f"No themes: {part.judge_error}"
    elif part.shown_to_judge:
        yield f"The judge read {plural(part.shown_to_judge, 'failure')}, and sees " + (
            "these themes:" if themes else "no theme."
        )
    for theme in themes:
        yield f"  {shorten(theme.name, 100)}: {some(theme.cases, len(theme.cases), 4)}"


@click.command()
@click.argument("ref", default="latest")
@flags.in_workspace
@click.option("--suite", metavar="NAME", help="Only this suite.")
@click.option("--target", metavar="NAME", help="Only this target.")
@click.option(
    "--judge",
    metavar="[MODEL]",
    is_flag=False,
    flag_value="",
    help="Also have the evalfile's judge, or this one, name themes in a sample of the failures.",
)
@flags.run_options("budget", "cache")
@click.option(
    "--limit", metavar="N", type=flags.whole_number(1), help="Show up to N causes and N patterns."
)
@flags.format_option("table", "json", "markdown")
def command(
    workspace: Workspace,
    ref: str,
    suite: str | None,
    target: str | None,
    judge: str | None,
    limit: int | None,
    format: str,
    **options: Unpack[Calling],
) -> None:
    """Group the failures of run REF (default: latest) by cause, and find what goes with failing.

    It calls nothing, unless --judge is given. Exit 3 if that judge gave no usable reply.
    """
    stored = workspace.find_run(ref)
    found = explained(stored, suite, target)
    with flags.progress(quiet=True):
        found = _with_themes(found, workspace, stored, judge, flags.say, options)
    flags.show(render(found, stored, format, limit))
    raise SystemExit(3 if any(part.judge_error for part in found.parts) else 0)
