"""Tests as cases."""

import re
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun import checks
from evalrun.compat.promptfoo import graded, models, nunjucks
from evalrun.compat.promptfoo import templates as variables
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.adapter import Adapters
from evalrun.compat.promptfoo.assertions import Translator, spec_of
from evalrun.compat.promptfoo.files import Files, transform_step
from evalrun.compat.promptfoo.findings import Check, Findings, NotCarried
from evalrun.compat.promptfoo.providers import Provider
from evalrun.compat.promptfoo.templates import Untrimmed, to_jinja
from evalrun.compat.promptfoo.testcases import Test
from evalrun.core.errors import TemplateError

# A test's options that are read here or elsewhere in the import.
_OPTIONS = (
    *("transform", "postprocess", "prefix", "suffix", "repeat", "provider", "rubricPrompt"),
    *("factuality", "disableDefaultAsserts", "disableVarExpansion"),
)
_NOT_CARRIED = ("transformVars", "storeOutputAs", "assertScoringFunction")
_MEANT_AS_ASSERTIONS = re.compile(r"assert(ion)?s?|expect(ed|s|ations)?(_?output)?", re.IGNORECASE)


class Case(Struct, kw_only=True):
    test: Test
    variables: variables.Variables
    translator: Translator
    checks: list[Check]  # One for each of the test's assertions.
    extra: list[Check]  # For the rest of the test: todos, and what stands for no assertion.
    pass_score: float | None
    seen: dict[str, Any]  # Its variables as evalrun will see them.
    links: dict[str, str]  # Those that stay files, with their paths.

    def link_files(self, files: Files, *, trimmed_only: bool) -> None:
        for name, (path, text) in self.variables.files.items():
            if text == self.seen[name] or (text.strip() == self.seen[name] and not trimmed_only):
                self.links[name] = files.relative(path)
                self.seen[name] = text if text == text.strip() else Untrimmed(text)

    def written(self, shared: list[Any]) -> dict[str, Any]:
        """As in the evalfile, without the checks for the `shared` assertions."""
        left, own = list(shared), []
        for (assertion, _), check in zip(self.test.assertions, self.checks, strict=True):
            if assertion in left:
                left.remove(assertion)
            else:
                own.append(check)
        case = {
            "name": js.text(self.test.settings.get("description")),
            "tags": _tags(self.test.metadata),
            "vars": self.seen | {name: {"file": path} for name, path in self.links.items()},
            "expect": own + self.extra,
        }
        return {key: value for key, value in case.items() if value}


class Cases(Struct, frozen=True, kw_only=True):
    files: Files
    adapters: Adapters
    graders: graded.Graders
    findings: Findings
    top_keys: tuple[str, ...]  # Those of the config.
    made: dict[int, dict[Any, Case]] = {}  # For each test, by what sets a provider apart.

    def of(self, test: Test, provider: Provider) -> Case:
        """One case serves all the providers on which its checks are the same."""
        made = self.made.setdefault(id(test), {})
        varies = any(case.translator.varies for case in made.values())
        form = (provider.transform, provider.gives_json, provider.calls)
        if (key := provider.name if varies else form) not in made:
            new = self._translated(test, provider)
            key = provider.name if new.translator.varies else key
            same = (c for c in made.values() if (c.checks, c.extra) == (new.checks, new.extra))
            made[key] = next(same, new)
        return made[key]

    def _translated(self, test: Test, provider: Provider) -> Case:
        findings = self.findings
        resolved = variables.resolve(test.vars, self.files, test.place)
        todos = [findings.todo(problem, test.place) for problem in resolved.problems]
        transform = test.options.get("transform") or test.options.get("postprocess")
        try:
            step = transform_step(transform, self.files, test.options_place)
        except NotCarried as error:
            step = ""
            todos.append(findings.todo(error, test.options_place, js.text(transform)))
        for key in _NOT_CARRIED:
            if source := test.options.get(key) or test.settings.get(key):
                place = test.options_place if key in test.options else test.place
                todos.append(findings.todo(f"`{key}` is not carried", place, js.text(source)))
        if models.wants_tools(test.options):
            todos.append(findings.todo(models.TOOLS_GAP, test.options_place))
        unknown = models.not_params(test.options, *_OPTIONS, *_NOT_CARRIED)
        findings.left_out("a test's", [f"options.{key}" for key in unknown], test.options_place)
        lost = [k for k, v in test.metadata.items() if v not in (None, "") and not _tags({k: v})]
        for key in lost:
            findings.note(f"`metadata.{key}` is too long or too deep for a tag", test.place)
        translator = Translator(
            test=test,
            render=partial(self._render, test, resolved.values),
            provider=provider,
            transform=step,
            files=self.files,
            adapters=self.adapters,
            graders=self.graders,
            findings=findings,
        )
        translated = [translator.check(*entry) for entry in test.assertions]
        if not any(check.get("gate", True) for check in translated):
            todos.append(self._in_place_of_assertions(test, translator))
        try:
            pass_score = graded.share(test.settings.get("threshold"))
        except NotCarried as error:
            pass_score = None
            todos.append(findings.todo(error, test.place))
        return Case(
            test=test,
            variables=resolved,
            translator=translator,
            checks=translated,
            extra=todos,
            pass_score=pass_score,
            seen=dict(resolved.values),
            links={},
        )

    def _in_place_of_assertions(self, test: Test, translator: Translator) -> Check:
        """promptfoo passes such a test once it has an answer, which is all that it tests."""
        lack = "no assertion that counts" if test.assertions else "no assertion"
        keys = (*self.top_keys, *(key for key in test.settings if key != "assert"))
        if stray := next(filter(_MEANT_AS_ASSERTIONS.fullmatch, map(str, keys)), None):
            problem = f"a test with {lack}, as promptfoo does not read `{stray}` where it stands"
            return self.findings.todo(problem, test.place)
        if test.assertions and test.settings.get("threshold"):
            return self.findings.todo(f"a test with a threshold and {lack}", test.place)
        message = f"a test with {lack} gets the check `answered`, which any text passes"
        self.findings.note(message, test.place)
        return translator.check({"type": "regex", "value": r"\S", "metric": "answered"}, test.place)

    def _render(self, test: Test, values: dict[str, Any], source: str) -> str:
        text = nunjucks.render(source, values)
        for name in sorted(nunjucks.names_in(source) - values.keys()):
            note_empty(name, test, self.findings)
        return text


def note_empty(name: str, test: Test, findings: Findings) -> None:
    findings.note(f"'{name}' is not set in every test, and is empty there as before", test.place)


def shared_checks(cases: list[Case], defaults: list[Any]) -> tuple[list[Any], list[Check]]:
    """The assertions of all `cases` that one template can stand for, and those templates."""
    first, rows = cases[0], [case.seen for case in cases]
    reword = replace(
        first.translator, render=lambda source: to_jinja(source, rows), findings=Findings()
    )
    assertions: list[Any] = []
    templates = []
    for assertion, place in first.test.assertions:
        if assertion in assertions or (len(cases) == 1 and assertion not in defaults):
            continue
        template = reword.check(assertion, place)
        if all(_stands_for(template, assertion, case) for case in cases):
            assertions.append(assertion)
            templates.append(template)
    return assertions, templates


def _stands_for(template: Check, assertion: Any, case: Case) -> bool:
    pairs = zip(case.test.assertions, case.checks, strict=True)
    own = next((check for (written, _), check in pairs if written == assertion), None)
    try:
        return own is not None and checks.render(spec_of(template), case.seen) == spec_of(own)
    except TemplateError:
        return False


def _tags(metadata: dict[str, Any]) -> list[str]:
    tags = [
        js.text(item) if key in ("tags", "tag") else f"{key}:{js.text(item)}"
        for key, value in metadata.items()
        for item in (value if isinstance(value, list) else [value])
        if not isinstance(item, dict | list) and 0 < len(js.text(item).strip()) <= 60
    ]
    return list(dict.fromkeys(tags))
