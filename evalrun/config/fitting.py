"""Checking, before any call, that a suite's targets can take each of its cases."""

from evalrun import checks, providers
from evalrun.config.cases import report_unrendered
from evalrun.config.families import family, lacks_model
from evalrun.config.mistakes import Mistakes
from evalrun.config.prompts import Template
from evalrun.config.target_specs import TargetBook
from evalrun.core import prompts
from evalrun.core.calls import Request
from evalrun.core.errors import Place
from evalrun.core.plan import Case, TargetSpec, walk
from evalrun.core.templates import TemplateError

SUITE_DEFAULT = "suite-default"


class Fitting:
    def __init__(self, targets: list[TargetSpec], book: TargetBook, mistakes: Mistakes) -> None:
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
                prompts.build(template.prompt, variables)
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
