"""Reading one suite: all its cases are checked against its targets, and those selected are kept."""

import heapq
from array import array
from math import inf
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun import checks, providers, workers
from evalrun.config.cases import CaseMaker, report_unrendered
from evalrun.config.document.nodes import Map, Mistakes, bare, entries
from evalrun.config.origin import Origin
from evalrun.config.prompts import ANY_VARIABLE, Template
from evalrun.config.rows import CaseReader
from evalrun.config.spool import Spool
from evalrun.config.targets import TargetReader, family, lacks_model
from evalrun.core import prompts
from evalrun.core.calls import Request, Tool
from evalrun.core.codec import digest
from evalrun.core.errors import Place, TemplateError
from evalrun.core.plan import Case, Selection, Suite, TargetSpec, all_checks, walk
from evalrun.core.text import as_text
from evalrun.workers.prompts import build

SUITE_DEFAULT = "suite-default"


class TargetFit:
    def __init__(self, targets: list[TargetSpec], book: TargetReader, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        parts = [part for target in targets for part in family(target) if part.fingerprint]
        parts = list({(part.name, part.fingerprint): part for part in parts}.values())
        self._templates: list[Template] = []
        # A row without its recorded answer is an error of that case, so one success will do.
        self._unproven: dict[Template, tuple[TemplateError, Case] | None] = {}
        self.wanted = frozenset[str]()
        for part in parts:
            needs = book.needs(part)
            self.wanted = self.wanted.union(needs.accept_names, *(t.names for t in needs.templates))
            for template in needs.templates:
                if part.provider == "recorded" and template.prompt not in (
                    part.system,
                    part.prompt,
                ):
                    self._unproven[template] = None
                else:
                    self._templates.append(template)
        accepts = [check for part in parts if part.combo for check in part.combo.accept]
        self._accepts = [check for check in accepts if any(checks.templates(check))]
        self._modelless = [part.name for part in parts if lacks_model(part)]
        self._promptless = [t.name for t in targets if t.fingerprint and _needs_a_message(t)]

    def check(self, case: Case) -> None:
        if self._modelless and not case.model:
            self._report_no_model(self._modelless[0], case)
        if self._promptless and all(message.role == "system" for message in case.messages):
            message = f"case '{case.id}' has nothing to ask target '{self._promptless[0]}'"
            hint = "give the case an input, or its suite a prompt"
            self._mistakes.add(
                message, case.place, hint, like=(hint, case.place and case.place.file)
            )
        if self._templates or self._unproven or self._accepts:
            self._render(case)

    def finish(self) -> None:
        for template, failure in self._unproven.items():
            if failure:
                error, case = failure
                self._report(error, template.label, template.place, case)

    def _render(self, case: Case) -> None:
        request = Request(messages=case.messages, vars=case.vars, case_id=case.id)
        variables = prompts.target_variables(request)
        for template in [*self._templates, *self._unproven]:
            try:
                build(template.prompt, variables)
                self._unproven.pop(template, None)
            except TemplateError as error:
                if template in self._unproven:
                    self._unproven[template] = self._unproven[template] or (error, case)
                else:
                    self._report(error, template.label, template.place, case)
        for check in self._accepts:
            try:
                for part in walk([checks.render(check, variables)]):
                    if problem := checks.validate(part):
                        message, hint = (
                            f"case '{case.id}': {problem}",
                            f"the check is at {part.place}",
                        )
                        self._mistakes.add(message, case.place, hint, like=part.place)
            except TemplateError as error:
                self._report(error, f"the '{check.kind}' check", check.place, case)

    def _report(self, error: TemplateError, label: str, place: Place | None, case: Case) -> None:
        report_unrendered(error, label, place, case.id, case.place, case.vars, self._mistakes)

    def _report_no_model(self, target: str, case: Case) -> None:
        if target == SUITE_DEFAULT:
            message = f"there is no target to run, and case '{case.id}' names no model"
            hint = "pass --model provider:model, or declare targets in an evalfile"
        else:
            message = f"neither target '{target}' nor case '{case.id}' names a model"
            hint = "give the target a model"
        self._mistakes.add(message, case.place, hint, like=("no model", target))


def _needs_a_message(spec: TargetSpec) -> bool:
    """Whether the target has nothing to go on but the case's messages."""
    if spec.prompt:
        return False
    if spec.combo:
        asked = spec.combo.members[:1] if spec.combo.strategy == "pipeline" else spec.combo.members
        return any(member.fingerprint and _needs_a_message(member) for member in asked)
    return spec.provider == "echo" or providers.describe(spec).kind == "api"


class Facts(Struct):
    """What a suite holds before the filters."""

    sound: bool = False  # False if a mistake hid some of it.
    checks_by_tag: dict[str, set[str]] = {}  # Under "", those of all its named checks.
    found_ids: set[str] = set()  # Of those that --case names.
    judges: set[str] = set()  # Those that the selected cases call.
    latency_limit: float | None = None
    files: set[Path] = set()
    patterns: list[str] = []  # Of its case files.
    paths: list[tuple[str, Place]] = []
    has_code: bool = False  # Whether a function of the user's is a tool, or builds its prompt.


def read_suite(
    name: str,
    written: Map,
    origin: Origin,
    book: TargetReader,
    targets: list[TargetSpec],
    selection: Selection,
) -> tuple[Suite, Facts]:
    """`written` conforms to the schema, but for what is marked as faulty."""
    mistakes, facts, spool = origin.mistakes, Facts(files=origin.files), Spool()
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
        book.needs(part)
        for target in [*map(book.declared, book.names), *targets]
        for part in family(target)
        if part.provider == "recorded"
    ]
    columns = frozenset(name for needs in recorded for t in needs.templates for name in t.names)
    unclaimed = [needs.unclaimed for needs in recorded if needs.unclaimed]
    maker = CaseMaker(written, book, book.fingerprints, mistakes, columns)
    fitting = TargetFit(targets, book, mistakes)
    reader = CaseReader(written, origin, (maker.wanted | fitting.wanted) - {ANY_VARIABLE})
    census, total, own_settings = _Census(facts), 0, 0
    hashes, gradings, draws = array("Q"), array("Q"), array("Q")
    tags, ids = frozenset(selection.tags), frozenset(selection.cases)
    skipped: dict[str, str] = {}
    excluded = frozenset(selection.exclude_tags)
    for total, entry in enumerate(reader if maker.templates_parse else (), 1):
        known = mistakes.count
        case = maker.make(entry, total - 1)
        if mistakes.count == known:
            fitting.check(case)
        elif mistakes.full:
            break
        for answers in unclaimed:
            answers.pop(case.id, None)
        named = ids and ids.intersection((case.id, case.name))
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
    fitting.finish()
    if total and mistakes.count == before and not written.faulty:
        maker.finish()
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
    repeats = selection.repeats or int(written.get("repeats", 1))
    params, max_steps = bare(written.get("params", {})), int(written.get("max_steps", 8))
    asking = digest(hashes.tobytes(), repeats, max_steps, params, list(map(_of_tool, tools)))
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
        fingerprint=digest(asking, gradings.tobytes()),
        asking=asking,
        setup=digest(max_steps, params, own_settings, list(map(_of_tool, tools))),
        place=written.place,
    )
    return suite, facts


class _Census:
    """Notes which tags, checks and judges occur. Neighbouring rows seldom differ in these."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._last: Any = None

    def count(self, case: Case, is_kept: bool) -> None:
        specs = list(all_checks(case))
        for check in specs:
            if check.kind == "latency" and is_kept:
                self._facts.latency_limit = min(check.value, self._facts.latency_limit or inf)
        kind = (case.tags, is_kept, [(c.name, c.judges) for c in specs])
        if kind == self._last:
            return
        self._last = kind
        names = {check.name for check in specs if check.name}
        for tag in ("", *case.tags):
            self._facts.checks_by_tag.setdefault(tag, set()).update(names)
        if is_kept:
            self._facts.judges.update(name for check in specs for name in check.judges)


def _content(case: Case) -> str:
    asked = (case.messages, [turn.message for turn in case.turns], case.vars)
    return digest(case.id, case.position, case.tags, asked, case.model, case.params)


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
