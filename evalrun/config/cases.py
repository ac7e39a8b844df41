"""Making a Case from its own keys and its suite's templates and checks."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun import checks, datasets
from evalrun.config.attachments import attachments
from evalrun.config.checks import (
    Judges,
    as_number,
    check_specs,
    check_variables,
    refuse_bad_extract,
    refuse_idle_options,
    refuse_invalid,
)
from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Mistakes, entries, row_like
from evalrun.config.fingerprints import Fingerprints
from evalrun.config.ids import Ids, Inputs
from evalrun.config.origin import Origin
from evalrun.config.prompts import (
    ANY_VARIABLE,
    Template,
    message_of,
    result_templates,
    template_of,
    variables_in,
)
from evalrun.config.rows import Entry, reason_of, tags_of
from evalrun.config.users import Users
from evalrun.core.calls import TOKEN_LIMITS, Message
from evalrun.core.codec import digest
from evalrun.core.errors import Place, TemplateError, did_you_mean
from evalrun.core.plan import Case, CheckSpec, Turn, User, every_check
from evalrun.core.prompts import attached
from evalrun.core.templates import is_template, render_data, strings_in
from evalrun.core.text import as_text
from evalrun.workers import prompts

_GATES, _CHECKS = attrgetter("gate"), attrgetter("checks")
_PLAIN_KEYS = frozenset({"id", "input", "vars", "tags"})  # All that most rows have.


class _Draft(Struct, frozen=True, gc=False):
    """A case as far as its suite's templates need it."""

    id: str
    place: Place
    scope: dict[str, Any]

    def report(self, error: TemplateError, label: str, at: Place | None, to: Mistakes) -> None:
        report_unrendered(error, label, at, self.id, self.place, self.scope, to)


class Openings:
    """What a case is asked first: the suite's system message and prompt, and its own input."""

    def __init__(self, suite: Map, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._prompt_is_used = False
        self.system = template_of(suite, "system", "the system message", mistakes)
        self.prompt = template_of(suite, "prompt", "the prompt", mistakes)
        self.names = frozenset[str]().union(*(t.names for t in (self.system, self.prompt) if t))
        given = [template.prompt for template in (self.system, self.prompt) if template]
        self.may_attach = any(p.function or any(m.images for m in p.messages) for p in given)
        names = self.prompt.names if self.prompt else ()
        self.reads_input = not names or "input" in names or ANY_VARIABLE in names

    def uses_prompt(self, own: tuple[Message, ...], written: Mapping[str, Any]) -> bool:
        """A case's own input is asked as it is, unless the prompt is written for that case."""
        if self.prompt is None or not own:
            return self.prompt is not None
        return isinstance(written.get("input"), str) and (
            self.reads_input or not self.prompt.names.isdisjoint(written.get("vars", ()))
        )

    def build(
        self, own: tuple[Message, ...], uses_prompt: bool, draft: _Draft
    ) -> tuple[Message, ...]:
        opening = own
        if uses_prompt and (prompt := self.prompt):
            self._prompt_is_used = True
            opening = self._render(prompt, "user", draft) + (() if prompt.names else own)
        if self.system and (uses_prompt or not own or own[0].role != "system"):
            opening = self._render(self.system, "system", draft) + opening
        return opening

    def finish(self) -> None:
        """A misspelt variable would otherwise have every input asked bare."""
        if self.prompt and not self._prompt_is_used:
            hint = "each has an input or turns of its own; {{ input }} puts a text input in it"
            self._mistakes.add("no case would be asked this prompt", self.prompt.place, hint)

    def _render(self, template: Template, role: str, draft: _Draft) -> tuple[Message, ...]:
        try:
            return prompts.build(template.prompt, draft.scope, role)
        except TemplateError as error:
            draft.report(error, template.label, template.place, self._mistakes)
            return ()


class CaseMaker:
    def __init__(
        self,
        suite: Map,
        judges: Judges,
        fingerprints: Fingerprints,
        origin: Origin,
        answer_columns: frozenset[str] = frozenset(),
    ) -> None:
        self._judges, self._fingerprints, self._origin = judges, fingerprints, origin
        self._mistakes = mistakes = origin.mistakes
        self._checks = check_specs(suite.get("expect", ()), judges)
        before = mistakes.count
        self.openings = Openings(suite, mistakes)
        self.users = Users(suite, judges, mistakes)
        self._results = dict(result_templates(suite))
        self.result_names = frozenset[str]().union(
            *(
                variables_in(source, place, mistakes)
                for result, place in self._results.values()
                for source in strings_in(result)
            )
        )
        asked = self.openings.names | self.users.names | self.result_names
        self._inputs, self._ids = Inputs(asked, answer_columns), Ids()
        templated = [any(checks.templates(check)) for check in self._checks]
        self._tags, self._tag_templates = _split_tags(suite)
        self.wanted = asked.union(
            *(check_variables(check, mistakes) for check in self._checks),
            *(variables_in(source, place, mistakes) for source, place in self._tag_templates),
        )
        # One that does not would fail once more for every case.
        self.templates_parse = mistakes.count == before
        self._renderers = [
            (check, checks.renderer(check) if varies and self.templates_parse else None)
            for check, varies in zip(self._checks, templated, strict=True)
        ]
        fixed = [c for c, varies in zip(self._checks, templated, strict=True) if not varies]
        refuse_invalid(fixed, mistakes)
        refuse_idle_options(compress(self._checks, templated), mistakes)
        self._always_gates = any(map(_GATES, self._checks))
        extract, pass_score = _extract_of(suite, mistakes), _pass_score_of(suite)
        # What a case has unless it says otherwise.
        self._usual = Case(
            id="", position=0, tags=self._tags, extract=extract, pass_score=pass_score
        )
        self._limits_tokens = not set(TOKEN_LIMITS).isdisjoint(suite.get("params", ()))

    def make(self, entry: Entry, position: int) -> Case:
        """The case. If it adds a mistake, only its id and tags are of use."""
        case = self._of_row(entry, position)
        if not entry.later:
            return case
        return _joined([case, *map(self._of_row, entry.later, repeat(position), repeat(case.id))])

    def asked_with(self, case: Case, keys: dict[str, Any]) -> Case:
        """`case` as it is asked under these keys, which differ from its own in a variable."""
        assert case.place
        given, variables = keys.get("input"), keys["vars"]
        own = self._own_opening(given, case.turns, case.place)
        scope = {"input": given, **variables} if isinstance(given, str) else variables
        draft = _Draft(case.id, case.place, scope)
        opening = self.openings.build(own, self.openings.uses_prompt(own, keys), draft)
        if self.openings.may_attach:
            opening = attached(opening, attachments(opening, case.place, self._origin))
        results = self._tool_results(draft)
        return replace(case, messages=opening, vars=variables, tool_results=results)

    def claim(self, case_id: str, place: Place) -> None:
        self._written_id({"id": case_id}, place)

    def _of_row(self, entry: Entry, position: int, case_id: str = "") -> Case:
        written, place, openings, mistakes = entry.keys, entry.place, self.openings, self._mistakes
        variables, given = written.get("vars", {}), written.get("input")
        turns = tuple(map(self._turn, written["turns"])) if "turns" in written else ()
        own = self._own_opening(given, turns, place) if turns or given is not None else ()
        uses_prompt = openings.uses_prompt(own, written)
        asked = [turn.message for turn in turns] if turns else own
        input_hash = self._inputs.hash_of(asked, variables)
        if "user" in written:
            input_hash = digest(input_hash, dict(written["user"]))
        if not (case_id := case_id or self._written_id(written, place)):
            # A blank cell, or an `input` column that the prompt passes over, is not its input.
            has_input = given != "" and asked and (not uses_prompt or openings.reads_input)
            case_id = self._ids.numbered(digest(asked, {}) if has_input else input_hash, place)
        scope = {"input": given, **variables} if isinstance(given, str) else variables
        draft = _Draft(case_id, place, scope)

        before = mistakes.count
        opening = openings.build(own, uses_prompt, draft)
        if openings.may_attach and (files := attachments(opening, place, self._origin)):
            opening, input_hash = attached(opening, files), digest(input_hash, files)
        case = self._usual
        if self.users.place or "user" in written:
            case = replace(case, user=self._user(written, draft, opening))
        if self._results:
            case = replace(case, tool_results=self._tool_results(draft))
        specs = self._suite_checks(draft, entry.row)
        if has_own_keys := not _PLAIN_KEYS.issuperset(written) or isinstance(given, dict):
            specs += self._own_checks(written)
        if mistakes.count == before:
            if not self._always_gates:
                self._require_a_check(every_check(specs, turns), case_id, place)
            if entry.row is not None and opening and not opening[-1].content.strip():
                self._refuse_if_blank_cell(opening[-1], case_id, place)
        if has_own_keys:
            case = self._with_own_keys(replace(case, turns=turns), written)
        if self._tag_templates or "tags" in written:
            case = replace(case, tags=self._tags_of(written, draft))
        return replace(
            case,
            id=case_id,
            position=position,
            messages=opening,
            checks=specs,
            vars=variables,
            input_hash=input_hash,
            grading_hash=self._grading_hash(specs, case),
            place=place,
        )

    def _with_own_keys(self, case: Case, written: dict[str, Any]) -> Case:
        if isinstance(written, Map) and "extract" in written:
            case = replace(case, extract=_extract_of(written, self._mistakes))
        if "pass_score" in written:
            case = replace(case, pass_score=_pass_score_of(written))
        return replace(
            case,
            name=written.get("name", ""),
            model=written.get("model") or "",
            params=self._params(written),
            trim_reply="expected" in written,
            skip=reason_of(written["skip"]) if "skip" in written else "",
            known_failure=reason_of(written["known_failure"]) if "known_failure" in written else "",
        )

    def _user(
        self, written: dict[str, Any], draft: _Draft, opening: tuple[Message, ...]
    ) -> User | None:
        try:
            return self.users.of(written, draft.scope, draft.place, opening)
        except TemplateError as error:
            draft.report(error, "the user", self.users.place, self._mistakes)
            return None

    def _tool_results(self, draft: _Draft) -> dict[str, str]:
        results = {}
        for name, (result, place) in self._results.items():
            try:
                results[name] = as_text(render_data(result, draft.scope, keep_types=True))
            except TemplateError as error:
                draft.report(error, f"the result of '{name}'", place, self._mistakes)
        return results

    def _own_opening(
        self, given: Any, turns: tuple[Turn, ...], place: Place
    ) -> tuple[Message, ...]:
        if turns:
            if given is not None:
                self._mistakes.add("a case has 'input' or 'turns', not both", place)
            return (turns[0].message,)
        if isinstance(given, dict):
            return tuple(map(message_of, given["messages"]))
        return () if given is None else (Message(role="user", content=given),)

    def _written_id(self, written: dict[str, Any], place: Place) -> str:
        case_id: str = written.get("id", "").strip()
        if case_id and (first := self._ids.claim(case_id, place)):
            at = written.where("id") if isinstance(written, Map) else place
            self._mistakes.add(f"duplicate case id '{case_id}'", at, f"the first is at {first}")
        return case_id

    def _grading_hash(self, specs: tuple[CheckSpec, ...], case: Case) -> str:
        fingerprints = self._fingerprints
        later: Sequence[Any] = ()
        if case.user:  # Another user is another test, as another judge is.
            later = [self.users.template, fingerprints.of_judge(case.user.model)]
        elif case.turns:
            later = [*map(fingerprints.of_checks, map(_CHECKS, case.turns))]
        return digest((fingerprints.of_checks(specs), later), case.extract, case.pass_score)

    def _tags_of(self, written: dict[str, Any], draft: _Draft) -> tuple[str, ...]:
        tags = self._tags
        for source, place in self._tag_templates:
            try:
                tags += tags_of(render_data(source, draft.scope, keep_types=True))
            except TemplateError as error:
                draft.report(error, "a tag", place, self._mistakes)
        if "tags" in written:
            tags += (own := tags_of(written["tags"]))
            if isinstance(written, Map) and any("{{" in tag for tag in own):
                hint = "a suite's tags are templates: write it there"
                self._mistakes.add("a case's tag is not a template", written.where("tags"), hint)
        return tags if tags is self._tags else tuple(dict.fromkeys(tags))

    def _suite_checks(self, draft: _Draft, row: dict[str, Any] | None) -> tuple[CheckSpec, ...]:
        specs: tuple[CheckSpec, ...] = ()
        for written, render in self._renderers:
            try:
                specs += (render(draft.scope) if render else written,)
            except TemplateError as error:
                draft.report(error, f"the '{written.kind}' check", written.place, self._mistakes)
            else:
                if render:
                    self._refuse_if_invalid(specs[-1], draft, row)
        return specs

    def _refuse_if_invalid(
        self, spec: CheckSpec, draft: _Draft, row: dict[str, Any] | None
    ) -> None:
        problem, declared = "", checks.check_for(spec.kind)
        for key in declared.paths:
            if key in spec.options:
                self._origin.files.add(Path(spec.options[key]))
        if row and "decimal_mark" in declared.options and "decimal_mark" not in spec.options:
            problem = datasets.number_doubt(row, spec.value)
        if problem := problem or checks.validate(spec):
            message, hint = f"case '{draft.id}': {problem}", f"the check is at {spec.place}"
            self._mistakes.add(message, draft.place, hint, like=spec.place)
        for child in spec.children:
            self._refuse_if_invalid(child, draft, row)

    def _own_checks(self, written: dict[str, Any]) -> tuple[CheckSpec, ...]:
        if "expect" not in written and "expected" not in written:
            return ()
        specs = check_specs(written.get("expect", ()), self._judges)
        if "expected" in written:
            with self._mistakes.gathering():
                specs += (dialect().expected_check(written["expected"]),)
        refuse_invalid(specs, self._mistakes)
        return specs

    def _turn(self, turn: Map) -> Turn:
        message = Message(role="user", content=turn["input"], images=tuple(turn.get("images", ())))
        return Turn(message=message, checks=self._own_checks(turn))

    def _refuse_if_blank_cell(self, last: Message, case_id: str, place: Place) -> None:
        """In JSON an empty text is written on purpose; in a table it is a cell left blank."""
        is_blank = last.role == "user" and not last.images
        if is_blank and datasets.format_of(place.file) not in (".json", ".jsonl", ".ndjson"):
            hint = "remove this row if it holds totals or notes; write an empty input in YAML"
            self._mistakes.add(
                f"case '{case_id}' asks nothing", place, hint, like=(hint, place.file)
            )

    def _require_a_check(self, specs: tuple[CheckSpec, ...], case_id: str, place: Place) -> None:
        if not any(map(_GATES, specs)):
            lack = "only checks with gate: false" if specs else "no check"
            hint = "add 'expect' to it, or to its suite"
            message = f"case '{case_id}' has {lack}, so it could never fail"
            self._mistakes.add(message, place, hint, like=row_like(lack, place))

    def _params(self, written: dict[str, Any]) -> dict[str, Any]:
        given = written.get("input")
        if isinstance(given, dict) and "max_tokens" in given:
            return {"max_tokens": given["max_tokens"]}
        if "expected" in written and not self._limits_tokens:
            return {"max_tokens": dialect().DEFAULT_MAX_TOKENS}
        return {}


def report_unrendered(
    error: TemplateError,
    label: str,
    template_place: Place | None,
    case_id: str,
    place: Place | None,
    variables: Iterable[str],
    mistakes: Mistakes,
) -> None:
    user = f"{label} ({template_place})"
    if error.undefined:
        message = f"case '{case_id}' has no variable '{error.undefined}', which {user} uses"
        hint = did_you_mean(error.undefined, variables).replace("choose from", "it has")
    else:
        message, hint = f"{user} fails for case '{case_id}': {error}", ""
    mistakes.add(message, place, hint, like=(user, error.undefined))


def _extract_of(parent: Map, mistakes: Mistakes) -> Any:
    extract = refuse_bad_extract(parent, mistakes)
    return None if extract == "none" else extract


def _pass_score_of(parent: dict[str, Any]) -> float | None:
    score = parent.get("pass_score")
    return None if score is None else float(as_number("case", "pass_score", score))


def _split_tags(suite: Map) -> tuple[tuple[str, ...], list[tuple[str, Place]]]:
    """A suite's fixed tags, and the templates that give more."""
    written = entries(suite, "tags")
    templates = [(source, place) for source, place in written if is_template(source)]
    fixed = [tag for tag, _ in written if not is_template(tag)]
    return tags_of(fixed if isinstance(suite.get("tags"), list) else "".join(fixed)), templates


def _joined(rows: list[Case]) -> Case:
    """The one case of which these rows are the repeats."""

    def hash_of(hashes: list[str]) -> str:
        return hashes[0] if len(set(hashes)) == 1 else digest(hashes)

    shared: dict[str, Any] = {
        "tags": tuple(dict.fromkeys(tag for row in rows for tag in row.tags)),
        "skip": max(row.skip for row in rows),
        "known_failure": max(row.known_failure for row in rows),
        "input_hash": hash_of([row.input_hash for row in rows]),
        "grading_hash": hash_of([row.grading_hash for row in rows]),
    }
    first, *later = (replace(row, **shared) for row in rows)
    return replace(first, later=tuple(later))
