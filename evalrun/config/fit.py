"""Whether a suite's cases and its targets fit: all that is written for one reaches the other."""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from evalrun import checks, providers, workers
from evalrun.config.attachments import attachments
from evalrun.config.cases import CaseMaker, report_unrendered
from evalrun.config.document.nodes import Map, Mistakes
from evalrun.config.origin import Origin
from evalrun.config.prompts import Template, braced_in, unrendered_in
from evalrun.config.rows import MARKS
from evalrun.config.target_keys import HOW_TO_RECEIVE, receives
from evalrun.config.targets import TargetReader, family, lacks_model
from evalrun.core import prompts
from evalrun.core.calls import Message, Request
from evalrun.core.errors import Mistake, Place, TargetError, TemplateError, UserCodeError
from evalrun.core.plan import Case, CheckSpec, TargetSpec, walk
from evalrun.core.text import plural
from evalrun.providers.recorded import Recorded
from evalrun.workers.prompts import build

SUITE_DEFAULT = "suite-default"

_ROLE = attrgetter("role")
_OWN_CODE = ("python", "javascript", "exec", "http")
_LABELS = frozenset({"id", "name", "tags", *MARKS})
_OF_THE_REQUEST = frozenset({"prompt", "messages", "case_id", "conversation_id"})


def _parts(targets: list[TargetSpec]) -> list[TargetSpec]:
    parts = (part for target in targets for part in family(target) if part.fingerprint)
    return list({(part.name, part.fingerprint): part for part in parts}.values())


class TargetFit:
    def __init__(
        self,
        suite: Map,
        maker: CaseMaker,
        targets: list[TargetSpec],
        target_reader: TargetReader,
        origin: Origin,
    ) -> None:
        self._origin, self._mistakes = origin, origin.mistakes
        parts = _parts(targets)
        self._templates: list[Template] = []
        # A row without its recorded answer is an error of that case, so one success will do.
        self._unproven: dict[Template, tuple[TemplateError, Case] | None] = {}
        self._params: dict[Template, dict[str, Any]] = {}  # For those of a request to a service.
        self.wanted = maker.wanted
        for part in parts:
            needs = target_reader.needs(part)
            self.wanted = self.wanted.union(needs.accept_names, *(t.names for t in needs.templates))
            for template in needs.templates:
                if _is_recording(part, template):
                    self._unproven[template] = None
                else:
                    self._templates.append(template)
                    if "params" in template.names and not _is_prompt(part, template):
                        self._params[template] = part.params | suite.get("params", {})
        accepts = [check for part in parts if part.combo for check in part.combo.accept]
        self._accepts = [check for check in accepts if any(checks.templates(check))]
        self._modelless = [part.name for part in parts if lacks_model(part)]
        self._promptless = [t.name for t in targets if t.fingerprint and _needs_a_message(t)]
        self._blind = [
            p.name for p in parts if not {"messages", "vars"} & _received(p, target_reader)
        ]
        self._fixed = list(_fixed_prompts(maker, targets, target_reader))
        self._first: Case | None = None
        # What is wrong if a case has a variable of this name.
        self._traps = dict(self._find_traps(suite, maker, parts, target_reader))
        for name in self._traps.keys() & {"input", "prompt"}:
            if self._traps[name].message.startswith("{{"):
                self._mistakes.extend([self._traps.pop(name)])

    def check(self, case: Case) -> Case:
        """The case, with the files that the targets' own prompts take from it."""
        if self._modelless and not case.model:
            self._report_no_model(self._modelless[0], case)
        if self._promptless and not case.user and _has_no_question(case.messages):
            message = f"case '{case.id}' has nothing to ask target '{self._promptless[0]}'"
            hint = "give the case an input, or its suite a prompt"
            self._mistakes.add(
                message, case.place, hint, like=(hint, case.place and case.place.file)
            )
        if self._blind and _has_images(case):
            message = f"target '{self._blind[0]}' would not get the images of case '{case.id}'"
            self._mistakes.add(message, case.place, HOW_TO_RECEIVE["messages"], like="images")
        if self._traps:
            self._mistakes.extend(map(self._traps.pop, self._traps.keys() & case.vars.keys()))
        if self._fixed:
            self._refuse_fixed_prompts(case)
        if self._templates or self._unproven or self._accepts:
            case = self._render(case)
        return replace(case, later=tuple(map(self.check, case.later))) if case.later else case

    def finish(self) -> None:
        for template, failure in self._unproven.items():
            if failure:
                error, case = failure
                self._report(error, template.label, template.place, case)

    def _find_traps(
        self, suite: Map, maker: CaseMaker, parts: list[TargetSpec], target_reader: TargetReader
    ) -> Iterator[tuple[str, Mistake]]:
        """Text that looks as if it took a case's variable, and does not."""
        yield from unrendered_in(suite, ("params", "extract", "tools"))
        own = [t for t in (maker.openings.system, maker.openings.prompt) if t]
        for template in (*own, *self._templates):
            yield from (trap for trap in braced_in(template) if trap[0] not in self.wanted)
        for part in parts:
            needs = target_reader.needs(part)
            yield from needs.traps
            read = [(t.names, t.place) for t in needs.templates if not _is_recording(part, t)]
            for names, place in (*read, (frozenset(needs.accept_names), part.place)):
                for name in (names & _OF_THE_REQUEST) - maker.wanted:
                    message = f"'{name}' here is the request's, and hides the cases' own '{name}'"
                    hint = f"write vars.{name} for the case's variable, or rename that"
                    yield name, Mistake(message, place, hint)

    def _refuse_fixed_prompts(self, case: Case) -> None:
        self._first = first = self._first or case
        names = sorted(case.vars.keys() - self.wanted - _LABELS)
        unread = [name for name in names if case.vars[name] != first.vars.get(name)]
        if unread and any(map(_gets_variables, walk(case.checks))):
            unread = []
        for template, target in list(self._fixed):
            if target is None:  # The suite's prompt, which a case's own input follows.
                lost = unread if case.messages[-1:] == template.prompt.messages[-1:] else []
            elif (case.messages or case.user) and target.provider != "echo":
                lost = ["prompt"]
            else:
                lost = [] if case.messages else unread
            if lost:
                self._fixed.remove((template, target))
                message = f"{template.label} reads no variable, so every case is asked the same"
                hint = f"put {{{{ {lost[0]} }}}} in it; if that is meant, make it each case's input"
                self._mistakes.add(message, template.place, hint)

    def _render(self, case: Case) -> Case:
        request = _request(case)
        variables = prompts.target_variables(request)
        for template in self._templates:
            try:
                params = self._params.get(template)
                more = {} if params is None else {"params": params | case.params}
                built = build(template.prompt, more | variables)
                if case.place and (files := attachments(built, case.place, self._origin)):
                    case = replace(case, files=case.files | files)
            except TemplateError as error:
                self._report(error, template.label, template.place, case)
        for template in list(self._unproven):
            try:
                build(template.prompt, variables | case.vars)
                del self._unproven[template]
            except TemplateError as error:
                self._unproven[template] = self._unproven[template] or (error, case)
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
        return case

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


def _gets_variables(check: CheckSpec) -> bool:
    """Whether it is the user's code, which may read any of a case's variables."""
    code = checks.check_for(check.kind).code
    if code == "function" and isinstance(check.value, str):
        with suppress(UserCodeError):  # That is reported with the check.
            return bool(workers.current().named(check.value, ("vars", "case")))
    return bool(code)


def _needs_a_message(spec: TargetSpec) -> bool:
    """Whether the target has nothing to go on but the case's messages."""
    if spec.prompt:
        return False
    if spec.combo:
        asked = spec.combo.members[:1] if spec.combo.strategy == "pipeline" else spec.combo.members
        return any(member.fingerprint and _needs_a_message(member) for member in asked)
    return spec.provider == "echo" or providers.describe(spec).kind == "api"


class Repeats:
    """Settles how often a suite's cases are asked, where rows or samples are its repeats."""

    def __init__(self, stated: int | None, targets: list[TargetSpec], mistakes: Mistakes) -> None:
        self._stated, self._mistakes = stated, mistakes
        self._calls = not all(target.deterministic for target in targets)
        recorded = [part for part in _parts(targets) if part.provider == "recorded"]
        # Where a list could be taken for samples and is not said to be, it is refused.
        self._recorded = [
            (part, Recorded(part))
            for part in recorded
            if part.settings.get("samples", (stated or 1) > 1)
        ]
        self._counts: dict[int, tuple[str, Place | None]] = {}

    def note(self, case: Case, is_grouped: bool) -> None:
        if is_grouped:
            self._have(len(case.later) + 1, f"case '{case.id}' has", "row", case.place)
        for part, recording in self._recorded:
            try:
                samples = recording.samples(_request(case))
            except TargetError:  # An answer that is missing is an error of that case.
                continue
            if part.settings.get("samples"):
                subject = f"for case '{case.id}', target '{part.name}' has"
                self._have(len(samples or [None]), subject, "sample", case.place)
                if self._stated is None and self._calls:
                    message = "these samples need 'repeats' in the suite, as its other targets call"
                    self._mistakes.add(message, part.place, like=message)
            elif samples is not None and not is_grouped:
                message = f"target '{part.name}' has a list for case '{case.id}', which is repeated"
                hint = "say samples: true for one answer a repeat, or false if the list is one"
                self._mistakes.add(message, part.place or case.place, hint, like=(hint, part.name))

    def settled(self) -> int:
        if not self._counts:
            return self._stated or 1
        fewest, most = min(self._counts), max(self._counts)
        has, place = self._counts[fewest]
        if self._stated and self._stated > fewest:
            self._mistakes.add(f"{has}, too few for {self._stated} repeats", place)
        elif not self._stated and fewest < most:
            hint = f"to take the first {fewest} of each, give the suite repeats: {fewest}"
            self._mistakes.add(f"{has}, but {self._counts[most][0]}", place, hint)
        return self._stated or fewest

    def _have(self, count: int, subject: str, noun: str, place: Place | None) -> None:
        if count not in self._counts:
            self._counts[count] = f"{subject} {plural(count, noun)}", place


def refuse_unreceived(
    suite: Map, targets: list[TargetSpec], target_reader: TargetReader, mistakes: Mistakes
) -> None:
    """A suite's key that one of its targets gets is in order: the others may have their own.

    Its `system` always is, as a part of the conversation that judges and reports see.
    """
    parts = [part for part in _parts(targets) if not part.combo]
    if (
        parts
        and suite.get("params")
        and not any("params" in _received(p, target_reader) for p in parts)
    ):
        message = "no target of this suite would get its 'params'"
        mistakes.add(message, suite.where_key("params"), HOW_TO_RECEIVE["params"])
    is_own_code = bool(parts) and all(part.provider in _OWN_CODE for part in parts)
    tools = suite.get("tools")
    if is_own_code and tools and not any("result" in t or "function" in t for t in tools):
        message = "no target of this suite would get its 'tools', and none has a result to give"
        hint = "your own code declares its tools to its model; remove them here"
        mistakes.add(message, suite.where_key("tools"), hint)


def _received(part: TargetSpec, target_reader: TargetReader) -> frozenset[str]:
    return receives(part, target_reader.needs(part).templates)


def _fixed_prompts(
    maker: CaseMaker, targets: list[TargetSpec], target_reader: TargetReader
) -> Iterator[tuple[Template, TargetSpec | None]]:
    """Prompts that read nothing, for targets that learn of a case in no other way."""
    suites = maker.openings
    for target in targets:
        leaves = [part for part in _parts([target]) if not part.combo]
        if any(p.provider == "recorded" or "vars" in _received(p, target_reader) for p in leaves):
            continue
        templates = [t for part in family(target) for t in target_reader.needs(part).templates]
        reads_variables = any(t.names - _OF_THE_REQUEST - {"input"} for t in templates)
        if target.prompt:
            own = [
                t
                for t in target_reader.needs(target).templates
                if t.prompt in (target.prompt, target.system)
            ]
            if not any(t.names for t in own) and not (suites.system and suites.system.names):
                yield own[-1], target
        elif suites.prompt and not suites.names and not reads_variables:
            yield suites.prompt, None


def _is_recording(part: TargetSpec, template: Template) -> bool:
    return part.provider == "recorded" and not _is_prompt(part, template)


def _is_prompt(part: TargetSpec, template: Template) -> bool:
    return template.prompt in (part.system, part.prompt)


def _has_no_question(messages: tuple[Message, ...]) -> bool:
    return {*map(_ROLE, messages)} <= {"system"}


def _has_images(case: Case) -> bool:
    for message in case.messages:
        if message.images:
            return True
    return bool(case.turns) and any(turn.message.images for turn in case.turns)


def _request(case: Case) -> Request:
    return Request(messages=case.messages, vars=case.vars, case_id=case.id)
