"""Which of a target's keys go together, and which of them a run may store."""

from collections.abc import Iterator
from typing import Any

from evalrun.config.document.nodes import Map, bare
from evalrun.config.document.schema import free_form
from evalrun.config.environment import without_credentials
from evalrun.core.errors import Mistake
from evalrun.core.text import plural

# Fields of TargetSpec, as opposed to a provider's settings.
OWN_KEYS = (
    *("provider", "model", "system", "prompt", "params", "timeout", "retries"),
    *("concurrency", "rpm", "tpm", "price", "cache", "version"),
)
_STRATEGIES_OF = {
    "weights": ("weighted",),
    "accept": ("cascade",),
    "extract": ("vote", "cascade"),
    "quorum": ("vote",),
    "judge": ("fusion",),
}
COMBO_KEYS = ("combo", "of", *_STRATEGIES_OF)
_REQUIRED = {"weighted": "weights", "cascade": "accept"}


def misfits(target: Map) -> Iterator[Mistake]:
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
    if "weights" in combo and members and (problem := _weights_problem(combo)):
        yield Mistake(problem, combo.where("weights"))
    if members and combo.get("quorum", 0) > members:
        yield Mistake(
            f"{plural(members, 'member')} cannot reach this quorum", combo.where("quorum")
        )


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
