"""Reading one suite: all its cases are checked against its targets, and those selected are kept."""

import heapq
from array import array
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun import datasets, workers
from evalrun.config import sources
from evalrun.config.cases import CaseMaker
from evalrun.config.document.nodes import Map, Mistakes, bare, entries
from evalrun.config.fit import Repeats, TargetFit, refuse_unreceived
from evalrun.config.origin import Origin
from evalrun.config.prompts import ANY_VARIABLE
from evalrun.config.rows import CaseReader, Entry
from evalrun.config.spool import Spool
from evalrun.config.targets import TargetReader, family
from evalrun.core.blocks import ahead
from evalrun.core.calls import Tool
from evalrun.core.codec import digest
from evalrun.core.errors import Place
from evalrun.core.plan import Case, Selection, Suite, TargetSpec, all_checks
from evalrun.core.text import as_text

if TYPE_CHECKING:
    from evalrun.config.injection import Injector


class SuiteFacts(Struct):
    """What a suite holds before the filters."""

    sound: bool = False  # False if a mistake hid some of it.
    checks_by_tag: dict[str, set[str]] = {}  # Under "", those of all its named checks.
    found_ids: set[str] = set()  # Of those that --case names.
    judges: set[str] = set()  # Those that the selected cases call.
    latency_limit: float | None = None
    sandboxed: dict[str, Place | None] = {}  # The languages that `run_tests` runs, and where.
    files: set[Path] = set()
    patterns: list[str] = []  # Of its case files.
    paths: list[tuple[str, Place]] = []
    has_code: bool = False  # Whether a function of the user's is a tool, or builds its prompt.


def read_suite(
    name: str,
    written: Map,
    origin: Origin,
    target_reader: TargetReader,
    targets: list[TargetSpec],
    selection: Selection,
) -> tuple[Suite, SuiteFacts]:
    """`written` conforms to the schema, but for what is marked as faulty."""
    mistakes, facts, spool = origin.mistakes, SuiteFacts(files=origin.files), Spool()
    unread = Suite(name=name, cases=(), total=0, targets=(), place=written.place)
    before = mistakes.count
    if written.faulty - {"cases"}:
        return unread, facts
    with mistakes.gathering():
        origin.resolve_suite(written)
    if mistakes.count > before:
        return unread, facts
    tools = read_tools(written, mistakes)
    recorded = [
        target_reader.needs(part)
        for target in [*map(target_reader.declared, target_reader.names), *targets]
        for part in family(target)
        if part.provider == "recorded"
    ]
    columns = frozenset(name for needs in recorded for t in needs.templates for name in t.names)
    unclaimed = [needs.unclaimed for needs in recorded if needs.unclaimed]
    maker = CaseMaker(written, target_reader, target_reader.fingerprints, origin, columns)
    fit = TargetFit(written, maker, targets, target_reader, origin)
    injector, wanted = None, fit.wanted - {ANY_VARIABLE}
    if "inject" in written:
        from evalrun.config.injection import Injector

        injector = Injector(written, targets, target_reader, mistakes)
        wanted |= {injector.variable}
    reader = CaseReader(written, origin, wanted)
    stated = selection.repeats or written.get("repeats")
    repeating = Repeats(stated and int(stated), targets, mistakes)
    census, total, own_settings = _Census(facts), 0, 0
    hashes, gradings, draws = array("Q"), array("Q"), array("Q")
    is_filtered = bool(selection.tags or selection.cases or selection.exclude_tags)
    tags, ids = frozenset(selection.tags), frozenset(selection.cases)
    skipped: dict[str, str] = {}
    excluded = frozenset(selection.exclude_tags)
    for case in ahead(_checked(_made(reader, maker, injector, mistakes), fit, repeating, mistakes)):
        total += 1
        for answers in unclaimed:
            answers.pop(case.id, None)
        is_kept = True
        if is_filtered:
            named = ids.intersection((case.id, case.name, _original(case)))
            facts.found_ids.update(named)
            is_kept = bool(named or not ids) and (not tags or not tags.isdisjoint(case.tags))
            is_kept = is_kept and excluded.isdisjoint(case.tags)
        if case.skip:
            skipped[case.id], is_kept = case.skip, False
        census.count(case, is_kept)
        if is_kept and not mistakes.count:
            spool.append(case)
            hashes.append(int(_content(case), 16))
            if case.model or case.params:
                own_settings ^= int(digest(case.id, case.model, case.params), 16)
            gradings.append(int(case.grading_hash, 16))
            if selection.sample is not None:
                draws.append(int(digest("sample", case.id), 16))
    fit.finish()
    if total and mistakes.count == before and not written.faulty:
        maker.openings.finish()
        maker.users.finish()
        if injector:
            injector.finish()
        _refuse_idle_keys(written, reader, tools, mistakes)
        if not sources.is_builtin(written):
            names = [name for name, _ in entries(written, "targets") if name in target_reader.names]
            listed = map(target_reader.declared, names or target_reader.names)
            refuse_unreceived(written, [*listed, *targets], target_reader, mistakes)
    repeats = repeating.settled()
    if selection.sample is not None:
        drawn = sorted(heapq.nsmallest(selection.sample, range(len(draws)), key=draws.__getitem__))
        spool.keep(drawn)
        hashes, gradings = (array("Q", [each[i] for i in drawn]) for each in (hashes, gradings))
    facts.sound = mistakes.count == before and not written.faulty
    facts.paths = [(str(origin.folder / p), place) for p, place in entries(written, "paths")]
    facts.patterns = reader.patterns
    facts.has_code = any(tool.function for tool in tools) or any(
        isinstance(written.get(key), Map) for key in ("system", "prompt")
    )
    params, max_steps = bare(written.get("params", {})), int(written.get("max_steps", 8))
    asking_hash = digest(hashes.tobytes(), repeats, max_steps, params, list(map(_of_tool, tools)))
    suite = Suite(
        name=name,
        cases=spool,
        total=total - len(skipped),
        skipped_cases=skipped,
        answer_columns=columns,
        targets=tuple(target.name for target in targets),
        title=written.get("name", ""),
        description=written.get("description", ""),
        repeats=repeats,
        tools=tools,
        max_steps=max_steps,
        latency_limit=facts.latency_limit,
        params=params,
        fingerprint=digest(asking_hash, gradings.tobytes()),
        asking_hash=asking_hash,
        setup_hash=digest(max_steps, params, own_settings, list(map(_of_tool, tools))),
        place=written.place,
    )
    return suite, facts


def _made(
    reader: CaseReader, maker: CaseMaker, injector: "Injector | None", mistakes: Mistakes
) -> Iterator[tuple[Case, Entry, bool]]:
    """Each case and then its variants, with whether it was made without a mistake."""
    position = 0
    for entry in reader if maker.templates_parse else ():
        known = mistakes.count
        case = maker.make(entry, position)
        yield case, entry, mistakes.count == known
        position += 1
        if injector and mistakes.count == known:
            for variant in injector.variants(case, entry, maker):
                yield variant, entry, mistakes.count == known
                position += 1


def _checked(
    made: Iterator[tuple[Case, Entry, bool]], fit: TargetFit, repeating: Repeats, mistakes: Mistakes
) -> Iterator[Case]:
    """All of a case's mistakes are found before the next is made, so their order is the file's."""
    for case, entry, is_sound in made:
        if is_sound:
            case = fit.check(case)
            repeating.note(case, entry.later is not None)
        elif mistakes.full:
            return
        yield case


def _original(case: Case) -> str:
    return case.id.removesuffix(f"+{case.planted}") if case.planted else case.id


class _Census:
    """Notes which tags, checks and judges occur. Neighbouring rows seldom differ in these."""

    def __init__(self, facts: SuiteFacts) -> None:
        self._facts = facts
        self._last: Any = None

    def count(self, case: Case, is_kept: bool) -> None:
        roles = []
        for check in all_checks(case):
            if check.name or check.judges:
                roles.append((check.name, check.judges))
            if check.kind == "latency" and is_kept:
                self._facts.latency_limit = min(check.value, self._facts.latency_limit or inf)
            elif check.kind == "run_tests" and is_kept:
                self._facts.sandboxed[check.options.get("language", "python")] = check.place
        if (kind := (case.tags, is_kept, case.user is None, roles)) != self._last:
            self._last = kind
            self._note(case, roles, is_kept)
        for row in case.later:
            self.count(row, is_kept)

    def _note(self, case: Case, roles: list[tuple[str, tuple[str, ...]]], is_kept: bool) -> None:
        names = {name for name, _ in roles if name}
        for tag in ("", *case.tags):
            self._facts.checks_by_tag.setdefault(tag, set()).update(names)
        if is_kept:
            self._facts.judges.update(name for _, judges in roles for name in judges)
            self._facts.judges.update([case.user.model] if case.user else [])


def _content(case: Case) -> str:
    asked = (case.messages, case.turns and [turn.message for turn in case.turns], case.vars)
    content = digest(case.id, case.position, case.tags, asked, case.model, case.params)
    if case.user or case.tool_results:
        content = digest(content, case.user and replace(case.user, model=""), case.tool_results)
    if case.files or case.later:
        return digest(content, case.files, [_content(row) for row in case.later])
    return content


def _refuse_idle_keys(
    suite: Map, reader: CaseReader, tools: tuple[Tool, ...], mistakes: Mistakes
) -> None:
    if "encoding" in suite and reader.formats.isdisjoint(datasets.OPTIONS["encoding"]):
        message = "'encoding' is that of a suite's case files, and this has none that is text"
        mistakes.add(message, suite.where_key("encoding"))
    if "max_steps" in suite and not any(t.function or t.result is not None for t in tools):
        message = "'max_steps' bounds the calls of a suite's tools, and none here gives a result"
        hint = "to bound an agent that runs its own tools, use the steps check"
        mistakes.add(message, suite.where_key("max_steps"), hint)


def read_tools(suite: Map, mistakes: Mistakes) -> tuple[Tool, ...]:
    tools: dict[str, Tool] = {}
    for tool in suite.get("tools", ()):
        if tool["name"] in tools:
            mistakes.add(f"a second tool named '{tool['name']}'", tool.where("name"))
        if "result" in tool and "function" in tool:
            mistakes.add("a tool has 'result' or 'function', not both", tool.where_key("function"))
        tools[tool["name"]] = Tool(
            name=tool["name"],
            description=tool.get("description", ""),
            parameters=bare(tool.get("parameters")),
            result=as_text(tool["result"]) if "result" in tool else None,
            function=tool.get("function"),
        )
    return tuple(tools.values())


def _of_tool(tool: Tool) -> Any:
    code = tool.function and workers.current().fingerprint(tool.function)
    return tool.name, tool.description, tool.parameters, tool.result, code
