"""Making a Case from its own keys and its suite's templates and checks."""

from array import array
from collections.abc import Iterable, Mapping
from typing import Any

from evalrun import checks, datasets
from evalrun.config.checks import (
    Judges,
    as_number,
    check_specs,
    check_variables,
    refuse_bad_extract,
    refuse_invalid,
)
from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Mistakes, row_like
from evalrun.config.fingerprints import Fingerprints
from evalrun.config.prompts import ANY_VARIABLE, Template, message_of, template_of
from evalrun.config.rows import MARKS, Entry, reason_of, tags_of
from evalrun.core.calls import TOKEN_LIMITS, Message
from evalrun.core.codec import digest
from evalrun.core.errors import Place, TemplateError, did_you_mean
from evalrun.core.plan import Case, CheckSpec, Turn, every_check, walk
from evalrun.workers import prompts

_LINE_BITS = 32


class CaseMaker:
    """`answer_columns` hold recorded answers, which are no part of a case's input."""

    def __init__(
        self,
        suite: Map,
        judges: Judges,
        fingerprints: Fingerprints,
        mistakes: Mistakes,
        answer_columns: frozenset[str] = frozenset(),
    ) -> None:
        self._judges, self._fingerprints, self._mistakes = judges, fingerprints, mistakes
        self._answer_columns = answer_columns
        self._ids = Ids()
        self._prompt_is_used = False
        self._checks = check_specs(suite.get("expect", ()), judges)
        before = mistakes.count
        self._system = template_of(suite, "system", "the system message", mistakes)
        self._prompt = template_of(suite, "prompt", "the prompt", mistakes)
        self._input_names = frozenset[str]().union(
            *(template.names for template in (self._system, self._prompt) if template)
        )
        self._templated = [any(checks.templates(check)) for check in self._checks]
        self.wanted = self._input_names.union(*(check_variables(c, mistakes) for c in self._checks))
        # One that does not would fail once more for every case.
        self.templates_parse = mistakes.count == before
        fixed = [c for c, varies in zip(self._checks, self._templated, strict=True) if not varies]
        refuse_invalid(fixed, mistakes)
        self._extract = refuse_bad_extract(suite, mistakes)
        self._pass_score = suite.get("pass_score")
        self._tags = tags_of(suite.get("tags"))
        self._limits_tokens = not set(TOKEN_LIMITS).isdisjoint(suite.get("params", ()))

    def make(self, entry: Entry, position: int) -> Case:
        """The case. If it adds a mistake, only its id and tags are of use."""
        written, place, row = entry
        variables, given = written.get("vars", {}), written.get("input")
        turns = tuple(map(self._turn, written["turns"])) if "turns" in written else ()
        opening: tuple[Message, ...] = ()
        if turns:
            opening = (turns[0].message,)
            if given is not None:
                self._mistakes.add("a case has 'input' or 'turns', not both", place)
        elif isinstance(given, dict):
            opening = tuple(map(message_of, given["messages"]))
        elif given is not None:
            opening = (Message(role="user", content=given),)
        scope = {"input": given, **variables} if isinstance(given, str) else variables
        asked = [turn.message for turn in turns] or opening
        uses_prompt = self._uses_prompt(opening, given, variables)
        inputs = self._inputs(variables, bool(asked) and not self._input_names)
        input_hash = digest(asked, inputs)
        # A blank cell, or an `input` column that the prompt passes over, is not the case's input.
        has_input = given != "" and asked and (not uses_prompt or self._reads_input())
        case_id = self._identify(written, digest(asked, {}) if has_input else input_hash, place)

        before = self._mistakes.count
        if self._prompt and uses_prompt:
            self._prompt_is_used = True
            rendered = self._render(self._prompt, "user", scope, case_id, place)
            opening = rendered + (() if self._prompt.names else opening)
        if self._system and not (opening and opening[0].role == "system" and not uses_prompt):
            opening = self._render(self._system, "system", scope, case_id, place) + opening
        specs = self._suite_checks(scope, case_id, place, row) + self._own_checks(written)
        if self._mistakes.count == before:
            self._require_a_check(every_check(specs, turns), case_id, place)
            if row is not None and opening:
                self._require_a_question(opening[-1], case_id, place)

        extract = self._extract
        if isinstance(written, Map) and "extract" in written:
            extract = refuse_bad_extract(written, self._mistakes)
        extract = None if extract == "none" else extract
        pass_score = written.get("pass_score", self._pass_score)
        if pass_score is not None:
            pass_score = as_number("case", "pass_score", pass_score)
        of_check = self._fingerprints.of_check
        grading = [of_check(c) for c in specs], [[of_check(c) for c in t.checks] for t in turns]
        tags = self._tags
        if "tags" in written:
            tags = tuple(dict.fromkeys(tags + tags_of(written["tags"])))
        return Case(
            id=case_id,
            position=position,
            messages=opening,
            turns=turns,
            checks=specs,
            vars=variables,
            name=written.get("name", ""),
            tags=tags,
            extract=extract,
            pass_score=pass_score,
            model=written.get("model") or "",
            params=self._params(written),
            trim_reply="expected" in written,
            skip=reason_of(written.get("skip")),
            known_failure=reason_of(written.get("known_failure")),
            input_hash=input_hash,
            grading_hash=digest(grading, extract, pass_score),
            place=place,
        )

    def finish(self) -> None:
        """A misspelt variable would otherwise have every input asked bare."""
        if self._prompt and not self._prompt_is_used:
            hint = "each has an input or turns of its own; {{ input }} puts a text input in it"
            self._mistakes.add("no case would be asked this prompt", self._prompt.place, hint)

    def _reads_input(self) -> bool:
        names = self._prompt.names if self._prompt else {"input"}
        return not names or "input" in names or ANY_VARIABLE in names

    def _uses_prompt(self, opening: Any, given: Any, variables: Mapping[str, Any]) -> bool:
        """A case's own input is asked as it is, unless the prompt is written for that case."""
        if self._prompt is None or not opening:
            return self._prompt is not None
        return isinstance(given, str) and (
            self._reads_input() or not self._prompt.names.isdisjoint(variables)
        )

    def _inputs(self, variables: dict[str, Any], unused: bool) -> dict[str, Any]:
        names = self._input_names
        if unused:
            return {}
        if names and ANY_VARIABLE not in names:
            return {name: variables[name] for name in names if name in variables}
        left_out = self._answer_columns | {"name", "tags", *MARKS}
        return {k: v for k, v in variables.items() if k not in left_out} or variables

    def _identify(self, written: dict[str, Any], stem: str, place: Place) -> str:
        if not (case_id := written.get("id", "").strip()):
            return self._ids.numbered(stem, place)
        if first := self._ids.claim(case_id, place):
            at = written.where("id") if isinstance(written, Map) else place
            self._mistakes.add(f"duplicate case id '{case_id}'", at, f"the first is at {first}")
        return str(case_id)

    def _render(
        self, template: Template, role: str, scope: Any, case_id: str, place: Place
    ) -> tuple[Message, ...]:
        try:
            return prompts.build(template.prompt, scope, role)
        except TemplateError as error:
            report_unrendered(
                error, template.label, template.place, case_id, place, scope, self._mistakes
            )
            return ()

    def _suite_checks(
        self, scope: dict[str, Any], case_id: str, place: Place, row: dict[str, Any] | None
    ) -> tuple[CheckSpec, ...]:
        specs = []
        for spec, varies in zip(self._checks, self._templated, strict=True):
            try:
                specs.append(checks.render(spec, scope) if varies else spec)
            except TemplateError as error:
                label = f"the '{spec.kind}' check"
                report_unrendered(error, label, spec.place, case_id, place, scope, self._mistakes)
                continue
            for part in walk(specs[-1:]) if varies else ():
                problem = ""
                unset = checks.check_for(part.kind).options.keys() - part.options.keys()
                if row and "decimal_mark" in unset:
                    problem = datasets.number_doubt(row, part.value)
                if problem := problem or checks.validate(part):
                    hint = f"the check is at {part.place}"
                    self._mistakes.add(f"case '{case_id}': {problem}", place, hint, like=part.place)
        return tuple(specs)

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

    def _require_a_question(self, last: Message, case_id: str, place: Place) -> None:
        """In JSON an empty text is written on purpose; in a table it is a cell left blank."""
        is_blank = last.role == "user" and not last.content.strip() and not last.images
        if is_blank and not place.file.lower().endswith((".json", ".jsonl", ".ndjson")):
            hint = "remove this row if it holds totals or notes; write an empty input in YAML"
            self._mistakes.add(
                f"case '{case_id}' asks nothing", place, hint, like=(hint, place.file)
            )

    def _require_a_check(self, specs: tuple[CheckSpec, ...], case_id: str, place: Place) -> None:
        if not any(check.gate for check in specs):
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


class Ids:
    """Ids are kept as their hashes, and places as numbers, since there may be millions.

    They are in a hash table of two arrays, which takes half a dict's memory.
    """

    def __init__(self) -> None:
        self._hashes = array("q", [0]) * 64  # At most half are taken.
        self._places = array("q", [0]) * 64
        self._count = 0
        self._files: dict[str, int] = {}
        self._occurrences: dict[int, int] = {}

    def claim(self, case_id: str, place: Place) -> Place | None:
        """Take an id; if an earlier case has it, return that case's place."""
        key = hash(case_id) or 1
        slot = self._slot(key)
        if self._hashes[slot]:
            file, line = divmod(self._places[slot], 1 << _LINE_BITS)
            return Place(list(self._files)[file], line)
        file = self._files.setdefault(place.file, len(self._files))
        self._hashes[slot], self._places[slot] = key, file << _LINE_BITS | place.line
        self._count += 1
        if 2 * self._count > len(self._hashes):
            self._grow()
        return None

    def numbered(self, stem: str, place: Place) -> str:
        """Take `stem`, or for its second occurrence `stem-2`, and so on."""
        case_id, key = stem, hash(stem)
        while self.claim(case_id, place) is not None:
            self._occurrences[key] = self._occurrences.get(key, 1) + 1
            case_id = f"{stem}-{self._occurrences[key]}"
        return case_id

    def _slot(self, key: int) -> int:
        """Where the hash is, else the free slot for it."""
        hashes = self._hashes
        slot = key % len(hashes)
        while hashes[slot] not in (0, key):
            slot = (slot + 1) % len(hashes)
        return slot

    def _grow(self) -> None:
        old = zip(self._hashes, self._places, strict=True)
        self._hashes = array("q", [0]) * (2 * len(self._hashes))
        self._places = self._hashes[:]
        for key, place in old:
            if key:
                slot = self._slot(key)
                self._hashes[slot], self._places[slot] = key, place
