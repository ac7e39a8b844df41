"""A suite for each prompt, or several where its tests do not all run in the same way."""

from typing import Any

from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo import models, settings
from evalrun.importers.promptfoo.cases import Case
from evalrun.importers.promptfoo.conversations import given_as_json
from evalrun.importers.promptfoo.files import Files
from evalrun.importers.promptfoo.names import Names
from evalrun.importers.promptfoo.prompts import Prompt
from evalrun.importers.promptfoo.providers import Provider, Providers, is_named
from evalrun.importers.promptfoo.suites import Suite

TODO_SUITE = "todo"


def suites_of(
    prompts: list[Prompt], cases: list[Case], providers: Providers, repeats: int, files: Files
) -> list[Suite]:
    names = Names(taken=[TODO_SUITE])
    suites: list[Suite] = []
    for number, prompt in enumerate(prompts, 1):
        title = prompt.title or ("main" if len(prompts) == 1 else f"prompt-{number}")
        groups: dict[str, Suite] = {}
        for case in cases:
            options = case.test.options
            params = files.filled(models.params_of(prompt.config | options), case.test.place)
            count = settings.repeats(options.get("repeat")) or repeats
            for group in _answerers(prompt, case, providers):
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


def _answerers(prompt: Prompt, case: Case, providers: Providers) -> list[list[Provider]]:
    """Those that answer the case. One that is marked `todo` stands apart from the others."""
    own = case.test.settings
    chosen = [
        provider
        for provider in providers.tested
        if is_named(prompt.labels, provider.prompts)
        and is_named(provider.labels, own.get("providers"))
    ]
    if not chosen or not is_named(prompt.labels, own.get("prompts")):
        return []
    if output := own.get("providerOutput"):
        case.seen["provider_output"] = output if isinstance(output, str) else js.stringify(output)
        return [[providers.recorded]]
    if own.get("provider"):
        chosen = [providers.named(own["provider"], case.test.place)]
    whole = [provider for provider in chosen if not provider.todo]
    return [group for group in (whole, *([p] for p in chosen if p.todo)) if group]
