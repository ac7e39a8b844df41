"""A suite for each prompt, or several where its tests do not all run in the same way."""

import re
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun.compat.promptfoo import models, nunjucks, prompts, settings
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.adapter import Adapters
from evalrun.compat.promptfoo.cases import Case, Cases, note_empty, shared_checks
from evalrun.compat.promptfoo.files import Files
from evalrun.compat.promptfoo.findings import Check, Findings, NotCarried
from evalrun.compat.promptfoo.names import Keys, Names
from evalrun.compat.promptfoo.prompts import Prompt, Sent, each_text, given_as_json
from evalrun.compat.promptfoo.providers import Provider, Providers, is_named
from evalrun.compat.promptfoo.templates import literal
from evalrun.compat.promptfoo.testcases import Test
from evalrun.core import templates
from evalrun.core.errors import TemplateError

_ENDS = ("prefix", "suffix")
_SINGLE_BRACED = re.compile(r"(?<![\w{])\{(\w+)\}(?!\})")
_REQUEST_NAMES = {"prompt", "input", "messages", "case_id", "conversation_id", "vars"}
_TEST = "promptfoo_test"  # The variable that the adapters give a provider as part of `test`.

TODO_SUITE = "todo"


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
        names = {name for case in self.cases for name in case.variables.values}
        for name in sorted(names.intersection(_SINGLE_BRACED.findall(prompt.source))):
            message = f"{{{name}}} is sent as it is, as before; for its value write {{{{{name}}}}}"
            findings.note(message, prompt.place)
        self.sent = [self._sent(case, findings) for case in self.cases] if prompt.source else []
        failures = [sent for sent in self.sent if isinstance(sent, dict)]
        if len(failures) == len(self.sent):
            self.todos += failures[:1]
            self.sent, self.template = [], literal(prompt.source) or "TODO"
        else:
            with suppress(NotCarried):
                rows = [case.seen for case in self.cases]
                candidates = list(prompts.templates(self._with_ends(), rows))
                self.template = min(candidates, key=lambda each: self._fit(each).count(None))
            if self._would_be_refused():
                self.template = ""
        requested = {name for provider in self.providers for name in provider.variables}
        for case, lacking in zip(self.cases, self._fit(self.template), strict=True):
            for name in sorted(
                {*(lacking or ()), *(requested - _REQUEST_NAMES)} - case.seen.keys()
            ):
                case.seen[name] = ""
                note_empty(name, case.test, findings)

    def written(
        self, defaults: list[Any], files: Files, adapters: Adapters, findings: Findings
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
                message = "its `input` is written out, as no suite's prompt gives the same"
                if not isinstance(self.sent[index], dict):
                    findings.note(
                        f"suite {self.name}, this test and any like it: {message}", case.test.place
                    )
        suite: dict[str, Any] = {}
        if prompt.function:
            adapter, asked = adapters.of(prompt.function), self.providers[0].identity
            config = Keys(self.name, {}, findings, prompt.place).settings(prompt.config)
            function = adapter.prompt(self.name, prompt.function, config, asked)
            suite["prompt"] = {adapter.language: function}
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

    def _would_be_refused(self) -> bool:
        """evalrun takes a prompt that ignores the variables, or holds {name}, for a mistake."""
        text, first = repr(self.template), self.cases[0].seen
        if not templates.is_template(text) and any(case.seen != first for case in self.cases):
            return True
        braced = set(re.findall(r"(?<!\{)\{(\w+)\}", text)) - nunjucks.printed_names(text)
        return any(braced & case.seen.keys() for case in self.cases)

    def _sent(self, case: Case, findings: Findings) -> Sent | Check:
        prefix, suffix = (js.text(case.test.options.get(end)) for end in _ENDS)
        source = prefix + self.prompt.source + suffix
        to_model = any(provider.takes_messages for provider in self.providers)
        try:
            if "_conversation" in source and "_conversation" in nunjucks.names_in(source):
                raise NotCarried("a prompt that reads _conversation; use `turns`")
            return prompts.sent(source, case.variables, to_model=to_model)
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


def suites_of(
    prompts: list[Prompt], tests: list[Test], cases: Cases, providers: Providers, repeats: int
) -> list[Suite]:
    names = Names(taken=[TODO_SUITE])
    suites: list[Suite] = []
    for number, prompt in enumerate(prompts, 1):
        title = prompt.title or ("main" if len(prompts) == 1 else f"prompt-{number}")
        groups: dict[str, Suite] = {}
        for test in tests:
            options = test.options
            params = cases.files.filled(models.params_of(prompt.config | options), test.place)
            count = settings.repeats(options.get("repeat")) or repeats
            for case, group in _answerers(prompt, test, cases, providers):
                key = repr(([provider.name for provider in group], params, count))
                if key not in groups:
                    apart = groups and group != next(iter(groups.values())).providers
                    name = names.new(f"{title}-{group[0].name}" if apart else title, "prompt")
                    groups[key] = Suite(
                        name=name, prompt=prompt, providers=group, params=params, repeats=count
                    )
                groups[key].cases.append(case)
        suites += groups.values()
    return suites


def targets_of(suites: list[Suite], limits: dict[str, Any]) -> dict[str, Any]:
    targets: dict[str, Any] = {}
    for name, provider in {p.name: p for suite in suites for p in suite.providers}.items():
        target, kind = provider.target, provider.target["provider"]
        forms = {form for suite in suites if provider in suite.providers for form in suite.forms}
        if list in forms and not provider.takes_messages and kind != "recorded":
            target = given_as_json(target, always=str not in forms)
        if kind not in ("echo", "recorded"):
            target = {**target, **limits, **target}
        is_short = target.keys() <= {"provider", "model"} and "${" not in target.get("model", "")
        targets[name] = ":".join(target.values()) if is_short else target
    return targets


def _answerers(
    prompt: Prompt, test: Test, cases: Cases, providers: Providers
) -> list[tuple[Case, list[Provider]]]:
    """Those that answer the test. One stands apart if its checks or prompt are its own."""
    own = test.settings
    chosen = [
        provider
        for provider in providers.tested
        if is_named(prompt.labels, provider.prompts)
        and is_named(provider.labels, own.get("providers"))
    ]
    if not chosen or not is_named(prompt.labels, own.get("prompts")):
        return []
    if output := own.get("providerOutput"):
        is_text = isinstance(output, str)
        stand_in = replace(
            providers.recorded, transform=chosen[0].transform, gives_json=not is_text
        )
        case = cases.of(test, stand_in)
        case.seen["provider_output"] = output if is_text else js.stringify(output)
        return [(case, [providers.recorded])]
    if own.get("provider"):
        chosen = [providers.named(own["provider"], test.place)]
    groups: dict[Any, tuple[Case, list[Provider]]] = {}
    for provider in sorted(chosen, key=lambda provider: bool(provider.todo)):
        case, apart = cases.of(test, provider), provider.todo or prompt.reads_provider
        if provider.reads_test:
            case.seen[_TEST] = {"description": own.get("description"), "metadata": test.metadata}
        groups.setdefault((id(case), provider.name if apart else ""), (case, []))[1].append(
            provider
        )
    return list(groups.values())
