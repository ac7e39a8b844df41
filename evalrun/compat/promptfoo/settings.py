"""A promptfoo config's top level: reading it, its options, and the keys that are not carried."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.files import Files, field, place_of
from evalrun.compat.promptfoo.findings import Check, Findings
from evalrun.core.errors import Place, UsageError, UserCodeError, did_you_mean

_CARRIED = {"prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "env"}
_CARRIED |= {"description", "evaluateOptions", "commandLineOptions"}
_ONLY_REFERRED_TO = ("assertionTemplates", "definitions", "$schema", "x-", "_", ".")
_NO_PART_OF_A_VERDICT = {"outputPath", "sharing", "writeLatestResults", "tags", "metadata"}
_NO_PART_OF_A_VERDICT |= {"nunjucksFilters", "derivedMetrics", "tracing", "cache", "output"}
_OPTIONS = {"repeat", "maxConcurrency", "delay", "timeoutMs", "grader"}
_PASS_RATE = "PROMPTFOO_PASS_RATE_THRESHOLD"


class Options(Struct, frozen=True, kw_only=True):
    repeats: int
    grader: Any
    limits: dict[str, Any]  # For every target.
    thresholds: list[dict[str, str]]


def read(path: Path, files: Files, findings: Findings) -> dict[str, Any]:
    top = Place(str(path))
    if path.suffix in js.SUFFIXES:
        try:
            config = files.generated(path.name, None, top)
        except UserCodeError as error:
            raise UsageError(f"this config cannot be read: {error}", top) from None
        findings.note("the config was run, and what it exports is written out", top)
    else:
        config = files.data(path)
    if not isinstance(config, dict) or not config.keys() & {"providers", "targets"}:
        raise UsageError("this is not a promptfoo config: it has no `providers`", top)
    return config


def not_carried(config: dict[str, Any], top: Place, findings: Findings) -> list[Check]:
    """A `todo` for each top-level key that can add tests or change verdicts."""
    todos = []
    for key, value in config.items():
        place, hint = place_of(config, key, top), did_you_mean(key, _CARRIED)
        if key in _CARRIED or key.startswith(_ONLY_REFERRED_TO):
            continue
        if value and key in ("extensions", "redteam"):
            todos.append(findings.todo(f"`{key}` is not carried", place))
        elif value and hint.startswith("did") and key not in _NO_PART_OF_A_VERDICT:
            todos.append(findings.todo(f"`{key}` is unknown to promptfoo; {hint}", place))
        else:
            findings.note(f"`{key}` is left out", place)
    return todos


def options(config: dict[str, Any], top: Place, findings: Findings) -> Options:
    given: dict[str, Any] = {}
    for key in ("evaluateOptions", "commandLineOptions"):
        section = field(config, key, dict, top)
        given |= section
        for name in section:
            if name not in _OPTIONS:
                findings.note(f"`{key}.{name}` is left out", place_of(section, name, top))
    limits: dict[str, Any] = {}
    if (most := js.number(given.get("maxConcurrency"))) >= 1:
        limits["concurrency"] = int(min(most, 4096))
    if (delay := js.number(given.get("delay"))) > 0:
        limits["rpm"] = per_minute(delay)
    if 1 <= (timeout := js.number(given.get("timeoutMs"))) < 1e12:
        limits["timeout"] = f"{int(timeout)}ms"
    env = field(config, "env", dict, top)
    thresholds = []
    if 0 <= (rate := js.number(env.get(_PASS_RATE))) <= 100:
        thresholds.append({"min_pass_rate": f"{js.text(round(rate, 4))}%"})
        findings.note(
            f"{_PASS_RATE} now holds for each suite and target", place_of(env, _PASS_RATE, top)
        )
    if names := [name for name in env if name != _PASS_RATE]:
        message = f"`env` is not copied; put what is still needed in .env: {', '.join(names)}"
        findings.note(message, place_of(config, "env", top))
    return Options(
        repeats=repeats(given.get("repeat")) or 1,
        grader=given.get("grader"),
        limits=limits,
        thresholds=thresholds,
    )


def repeats(value: Any) -> int:
    """0 if it is not set."""
    return int(min(count, 1000)) if (count := js.number(value)) >= 1 else 0


def per_minute(delay: float) -> Any:
    """The pace that a pause of so many milliseconds after each call allows."""
    return js.whole(round(60_000 / max(delay, 1), 2)) or 0.01
