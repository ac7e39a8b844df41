"""One suite: its prompt as a template, its shared checks and its cases."""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct

from evalrun.core import templates
from evalrun.core.templates import TemplateError
from evalrun.importers.promptfoo import conversations, models, nunjucks
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo.adapter import Adapter
from evalrun.importers.promptfoo.cases import Case, note_empty, shared_checks
from evalrun.importers.promptfoo.conversations import Sent, each_text
from evalrun.importers.promptfoo.files import Files
from evalrun.importers.promptfoo.findings import Check, Findings, NotCarried
from evalrun.importers.promptfoo.jinja import literal
from evalrun.importers.promptfoo.prompts import Prompt
from evalrun.importers.promptfoo.providers import Provider

_ENDS = ("prefix", "suffix")
_REQUEST_NAMES = {"prompt", "input", "messages", "case_id", "conversation_id", "vars"}


class Suite(Struct, kw_only=True):
    name: str
    prompt: Prompt
    providers: list[Provider]
    params: dict[str, Any]
    repeats: int
    cases: list[Case] = []
    todos: list[Check] = []
    sent: list[Sent | Check] = []  # For each case, what promptfoo sends, or why that is unknown.
    template: Sent = ""

    @property
    def forms(self) -> set[type]:
        """Whether it sends text, messages, or both."""
        return {str, list} if self.prompt.function else {type(s) for s in self.sent} - {dict}

    def word_prompt(self, findings: Findings) -> None:
        """Find the template, and give the cases the variables that they lack, as empty."""
        prompt = self.prompt
        self.todos = [provider.todo for provider in self.providers if provider.todo]
        if prompt.problem or models.wants_tools(prompt.config):
            self.todos.append(findings.todo(prompt.problem or models.TOOLS_GAP, prompt.place))
        self.sent = [self._sent(case, findings) for case in self.cases] if prompt.source else []
        failures = [sent for sent in self.sent if isinstance(sent, dict)]
        if len(failures) == len(self.sent):
            self.todos += failures[:1]
            self.sent, self.template = [], literal(prompt.source) or "TODO"
        else:
            with suppress(NotCarried):
                rows = [case.seen for case in self.cases]
                candidates = list(conversations.templates(self._with_ends(), rows))
                self.template = min(candidates, key=lambda each: self._fit(each).count(None))
        requested = {name for provider in self.providers for name in provider.variables}
        for case, lacking in zip(self.cases, self._fit(self.template), strict=True):
            for name in sorted(
                {*(lacking or ()), *(requested - _REQUEST_NAMES)} - case.seen.keys()
            ):
                case.seen[name] = ""
                note_empty(name, case.test, findings)

    def written(
        self, defaults: list[Any], files: Files, adapter: Adapter, findings: Findings
    ) -> dict[str, Any]:
        prompt = self.prompt
        shared, expect = shared_checks(self.cases, defaults)
        scores = {case.pass_score for case in self.cases}
        cases = [case.written(shared) for case in self.cases]
        # Asked again, since another suite may have given the cases more variables.
        fit = self._fit(self.template)
        for index, case in enumerate(self.cases):
            if len(scores) > 1 and case.pass_score is not None:
                cases[index]["pass_score"] = case.pass_score
            if fit[index] != []:
                cases[index] = _with_input(cases[index], self.sent[index], as_text=[] not in fit)
                message = "its `input` is written out, as no Jinja template gives the same"
                if not isinstance(self.sent[index], dict):
                    findings.note(
                        f"suite {self.name}, this test and any like it: {message}", case.test.place
                    )
        suite: dict[str, Any] = {}
        if prompt.function:
            suite["prompt"] = {"python": adapter.prompt(self.name, prompt.function, prompt.config)}
        elif prompt.file and self.sent and self._fit(_linked(files, prompt)) == fit and [] in fit:
            suite["prompt"] = {"file": files.relative(prompt.file)}
        elif [] in fit:
            suite["prompt"] = self.template
        if self.params:
            suite["params"] = self.params
        if self.repeats > 1:
            suite["repeats"] = self.repeats
        if expect or self.todos:
            suite["expect"] = self.todos + expect
        if len(scores) == 1 and None not in scores:
            suite["pass_score"] = scores.pop()
        return {**suite, "cases": cases}

    def _sent(self, case: Case, findings: Findings) -> Sent | Check:
        prefix, suffix = (js.text(case.test.options.get(end)) for end in _ENDS)
        source = prefix + self.prompt.source + suffix
        to_model = any(provider.takes_messages for provider in self.providers)
        try:
            if "_conversation" in source and "_conversation" in nunjucks.names_in(source):
                raise NotCarried("a prompt that reads _conversation; use `turns`")
            return conversations.sent(source, case.variables, to_model=to_model)
        except NotCarried as error:
            return findings.todo(error, self.prompt.place)

    def _with_ends(self) -> str:
        """The prompt with the tests' prefix and suffix: as variables, where those differ."""
        ends = []
        for end in _ENDS:
            texts = [js.text(case.test.options.get(end)) for case in self.cases]
            if len(set(texts)) == 1:
                ends.append(texts[0])
                continue
            ends.append(f'{{{{ prompt_{end} | default("") }}}}')
            for case, text in zip(self.cases, texts, strict=True):
                if text:
                    filled = nunjucks.render(text, case.variables.values)
                    case.seen.setdefault(f"prompt_{end}", filled)
        return ends[0] + self.prompt.source + ends[1]

    def _fit(self, template: Sent) -> list[list[str] | None]:
        """For each case, the variables that must be empty for `template` to send the same."""
        if not self.sent:
            return [[] for _ in self.cases]
        pairs = zip(self.cases, self.sent, strict=True)
        return [_lacking(template, case.seen, sent) if template else None for case, sent in pairs]


def _lacking(template: Sent, seen: dict[str, Any], sent: Sent | Check) -> list[str] | None:
    names: list[str] = []
    while True:
        try:
            rendered = each_text(template, partial(templates.render, variables=seen))
            return names if rendered == sent else None
        except TemplateError as error:
            if not error.undefined or error.undefined in seen:
                return None
            names.append(error.undefined)
            seen = {**seen, error.undefined: ""}


def _linked(files: Files, prompt: Prompt) -> str:
    """The template that `{file: ...}` would give."""
    return files.text(prompt.file).removesuffix("\n")


def _with_input(case: dict[str, Any], sent: Sent | Check, *, as_text: bool) -> dict[str, Any]:
    if isinstance(sent, dict):
        case, sent = {**case, "expect": [*case.get("expect", ()), sent]}, "TODO"
    messages = [{"role": "user", "content": sent}] if isinstance(sent, str) else sent
    # Only messages take the place of a suite's prompt.
    given = sent if as_text and sent and isinstance(sent, str) else {"messages": messages}
    head: dict[str, Any] = {key: case[key] for key in ("name", "tags") if key in case}
    return {**head, "input": given, **case}
