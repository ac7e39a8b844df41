"""Which of a target's keys go together, and which of them a run may store."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalrun import providers, workers
from evalrun.config.document.nodes import Map, Seq, bare
from evalrun.config.document.schema import free_form
from evalrun.config.environment import without_credentials
from evalrun.config.prompts import ANY_VARIABLE, Template
from evalrun.core.errors import Mistake, did_you_mean
from evalrun.core.plan import TargetSpec
from evalrun.core.text import plural

# Fields of TargetSpec, as opposed to a provider's settings.
OWN_KEYS = (
    *("provider", "model", "system", "prompt", "params", "timeout", "retries"),
    *("concurrency", "rpm", "tpm", "price", "cache", "version"),
)
_STRATEGIES_OF = {
    "weights": ("weighted",),
    "routes": ("by-tag",),
    "accept": ("cascade",),
    "extract": ("vote", "cascade"),
    "quorum": ("vote",),
    "judge": ("fusion",),
}
COMBO_KEYS = ("combo", "of", *_STRATEGIES_OF)
_REQUIRED = {"weighted": "weights", "cascade": "accept", "by-tag": "routes"}

_PARTS_OF_A_REQUEST = frozenset({"messages", "params", "vars"})
HOW_TO_RECEIVE = {
    name: f"to receive it, a function needs a parameter named `{name}`, a command needs "
    f"`format: json`, and a service needs {{{{ {name} }}}} in its body"
    for name in ("messages", "params")
}
_OF_A_CALL = ("model", "params", "retries", "concurrency", "rpm", "tpm", "cache")


def receives(spec: TargetSpec, templates: Iterable[Template]) -> frozenset[str]:
    """Which parts of a request reach what answers, beside the last user message."""
    settings = spec.settings
    if spec.provider == "exec":
        return _PARTS_OF_A_REQUEST if settings.get("format") == "json" else frozenset()
    if spec.provider in ("python", "javascript"):
        return frozenset(workers.current().named(settings["function"], tuple(_PARTS_OF_A_REQUEST)))
    if spec.provider == "http":
        own = (t.names for t in templates if t.prompt not in (spec.system, spec.prompt))
        names = frozenset[str]().union(*own)
        of_the_case = names - {"input", "prompt", "messages", "params", "conversation_id"}
        return names & _PARTS_OF_A_REQUEST | ({ANY_VARIABLE} if of_the_case else set())
    if (
        spec.combo or spec.provider in providers.NAMES
    ):  # `echo` and `recorded` stand in for a model.
        return _PARTS_OF_A_REQUEST - {"vars"}
    return _PARTS_OF_A_REQUEST


def idle_keys(spec: TargetSpec, written: Map, templates: Iterable[Template]) -> Iterator[Mistake]:
    """The keys that any target may have, where they would do nothing for this one."""
    if spec.combo or spec.provider not in providers.NAMES:
        return
    kind, settings, hints = providers.describe(spec).kind, spec.settings, {}
    if kind == "free":
        hints = dict.fromkeys(_OF_A_CALL, "it calls nothing")
        if not any(prompt and prompt.function for prompt in (spec.system, spec.prompt)):
            hints["timeout"] = "it calls nothing"
        if spec.provider == "echo":
            hints["price"] = "it calls nothing"
    elif kind == "code":
        hints["model"] = "your code chooses its model: pass one under 'params'"
        received = receives(spec, templates)
        for key, part in (("params", "params"), ("system", "messages")):
            if part not in received:
                hints[key] = HOW_TO_RECEIVE[part]
        if spec.provider != "http":
            hints["retries"] = "only a request over HTTP is tried again"
        if spec.provider == "exec" and not received:
            hints["price"] = "there are no tokens to price: report `usage` with format: json"
        if spec.provider == "http" and settings.keys().isdisjoint(("usage", "messages")):
            hints["price"] = "there are no tokens to price: say where they are with 'usage'"
        if settings.get("observe"):
            hints.pop("price", None)
    for key, hint in hints.items():
        if written.get(key):  # None of them is at fault for being empty or 0.
            message = f"'{key}' would do nothing for this {spec.provider} target"
            yield Mistake(message, written.where_key(key), hint)


def misfits(target: Map) -> Iterator[Mistake]:
    if "matrix" in target:
        message = "'matrix' makes several targets, so it applies only to one under 'targets'"
        yield Mistake(message, target.where_key("matrix"))
    if "combo" in target:
        yield from _combo_misfits(target)
        return
    if "provider" not in target:
        hint = "add combo: priority" if "of" in target else "add one, such as provider: openai"
        yield Mistake("a target needs 'provider' or 'combo'", target.place, hint)
        return
    for key in target:
        if key in COMBO_KEYS:
            yield Mistake(f"'{key}' applies only to a combo", target.where_key(key))


def _combo_misfits(combo: Map) -> Iterator[Mistake]:
    strategy, members = combo["combo"], len(combo.get("of", ()))
    for key in combo:
        place = combo.where_key(key)
        if key not in (*COMBO_KEYS, "system", "prompt", "params"):
            yield Mistake(f"'{key}' does not apply to a combo", place, "set it on the members")
        elif strategy not in _STRATEGIES_OF.get(key, (strategy,)):
            yield Mistake(f"'{key}' applies only to {' and '.join(_STRATEGIES_OF[key])}", place)
    for key in ("of", _REQUIRED.get(strategy, "")):
        if key and key not in combo:
            yield Mistake(f"a {strategy} combo needs '{key}'", combo.where("combo"))
    if strategy == "cascade" and members == 1 and "accept" in combo:
        message = "the last member's answer is served unchecked, so a cascade needs two"
        yield Mistake(message, combo.where_key("accept"))
    if "weights" in combo and members and (problem := _weights_problem(combo)):
        yield Mistake(problem, combo.where("weights"))
    if strategy == "by-tag" and members and "routes" in combo:
        yield from _route_misfits(combo["routes"], combo["of"])
    if members and combo.get("quorum", 0) > members:
        yield Mistake(
            f"{plural(members, 'member')} cannot reach this quorum", combo.where("quorum")
        )


def _route_misfits(routes: Map, members: Seq) -> Iterator[Mistake]:
    names = [member for member in members if isinstance(member, str)]
    strangers = {tag: name for tag, name in routes.items() if name not in names}
    for tag, name in strangers.items():
        yield Mistake(f"'of' does not name '{name}'", routes.where(tag), did_you_mean(name, names))
    for index, member in enumerate(members):
        if index and member not in routes.values() and not strangers:
            hint = "only the first member gets the cases that no route takes"
            yield Mistake("no route leads to this member", members.where(index), hint)


def weights_of(combo: Map) -> list[float]:
    """In the order of the members."""
    written = combo.get("weights", [])
    return [written[name] for name in combo["of"]] if isinstance(written, Map) else list(written)


def _weights_problem(combo: Map) -> str:
    written, members = combo["weights"], combo["of"]
    if len(written) != len(members):
        counts = f"{plural(len(written), 'weight')} for {plural(len(members), 'member')}"
        return f"this combo has {counts}"
    if isinstance(written, Map) and (strangers := [key for key in written if key not in members]):
        return f"there is a weight for '{strangers[0]}', which 'of' does not name"
    return "" if any(weights_of(combo)) else "every weight is 0"


def declared_form(written: Any) -> Any:
    if isinstance(written, list):
        return [declared_form(item) for item in written]
    if not isinstance(written, Map):
        return str(written)
    return {key: _setting(key, value) for key, value in written.items()}


def _setting(key: str, value: Any) -> Any:
    if key in ("of", "judge", "model"):
        return declared_form(value)
    if key == "accept":
        return _checks(value)
    return without_credentials(key, bare(free_form(value)), all_headers=True)


def _checks(written: Any) -> Any:
    """A check's judge is a target, and may hold credentials too."""
    if isinstance(written, dict):
        return {k: declared_form(v) if k == "by" else _checks(v) for k, v in written.items()}
    return [_checks(item) for item in written] if isinstance(written, list) else bare(written)
