"""Threshold entries as one Threshold a rule, held against the unfiltered evalfile."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from evalrun.config.checks import as_number
from evalrun.config.document.nodes import Map, Mistakes, Seq, entries
from evalrun.config.document.schema import keys_of
from evalrun.config.suites import SuiteFacts
from evalrun.core.errors import Place, UsageError, did_you_mean
from evalrun.core.plan import Threshold

_SELECTORS = ("suite", "target", "tag", "check")


def read_thresholds(
    evalfile: Map,
    targets_by_suite: Mapping[str, Collection[str]],
    targets: Collection[str],
    facts_of: Callable[[str], SuiteFacts],
    mistakes: Mistakes,
) -> Iterator[Threshold]:
    """`targets_by_suite` lists the suites to look in, those that are cheapest to ask first."""
    written = evalfile.get("thresholds")
    for index, entry in enumerate(written) if isinstance(written, Seq) else ():
        if index in written.faulty:  # type: ignore[union-attr]
            continue
        rules = [key for key in entry if key not in _SELECTORS]
        if not rules:
            hint = (
                f"add one of: {', '.join(k for k in keys_of('threshold') if k not in _SELECTORS)}"
            )
            mistakes.add("this threshold has no rule", entry.place, hint)
        suites = _known(entry, "suite", targets_by_suite, mistakes)
        chosen = _known(entry, "target", targets, mistakes)
        tags = tuple(tag for tag, _ in entries(entry, "tag"))
        if suites is None or chosen is None:
            continue
        selected = [
            suite
            for suite, its_targets in targets_by_suite.items()
            if (not suites or suite in suites)
            and (not chosen or any(target in its_targets for target in chosen))
        ]
        with mistakes.gathering():
            _require_cases(entry, selected, facts_of)
        check = entry.get("check", "")
        for each in (each for rule in rules for each in _limits(entry, rule)):
            yield replace(each, suites=suites, targets=chosen, tags=tags, check=check)


def _limits(entry: Map, rule: str) -> Iterator[Threshold]:
    """A rule has one limit, a rate with its k, or a rate for each class."""
    written, place = entry[rule], entry.where_key(rule)
    if not isinstance(written, Map):
        yield Threshold(rule=rule, limit=as_number("threshold", rule, written), place=place)
    elif "properties" in keys_of("threshold")[rule]:
        yield Threshold(rule=rule, limit=_rate(written["rate"]), k=int(written["k"]), place=place)
    else:
        for label, rate in written.items():
            yield Threshold(
                rule=rule, limit=_rate(rate), label=label, place=written.where_key(label)
            )


def _rate(written: object) -> float:
    return float(as_number("threshold", "min_pass_rate", written))


def _known(
    entry: Map, key: str, known: Collection[str], mistakes: Mistakes
) -> tuple[str, ...] | None:
    before = mistakes.count
    for name, place in entries(entry, key):
        if name not in known:
            mistakes.add(f"unknown {key} '{name}'", place, did_you_mean(name, known))
    return tuple(name for name, _ in entries(entry, key)) if mistakes.count == before else None


def _require_cases(entry: Map, suites: list[str], facts_of: Callable[[str], SuiteFacts]) -> None:
    if not suites and "target" in entry:
        message = "this threshold selects nothing: none of its suites runs on this target"
        raise UsageError(message, entry.where("target"))
    if "tag" not in entry and "check" not in entry:
        return
    missing = dict(entries(entry, "tag"))
    check, tags = entry.get("check"), list(missing) or [""]
    seen_tags, seen_checks = set[str](), set[str]()
    for facts in map(facts_of, suites):
        if not facts.sound:
            return
        seen_tags.update(facts.checks_by_tag)
        seen_checks.update(*(facts.checks_by_tag.get(tag, ()) for tag in tags))
        if seen_tags >= missing.keys() and (check is None or check in seen_checks):
            return
    for tag, place in missing.items():
        if tag not in seen_tags:
            hint = did_you_mean(tag, sorted(seen_tags - {""}))
            raise UsageError(
                f"this threshold selects nothing: no case has the tag '{tag}'", place, hint
            )
    if check is not None:
        message = f"this threshold selects nothing: none of its cases has a check named '{check}'"
        hint = did_you_mean(check, sorted(seen_checks)) or f"give a check the option name: {check}"
        raise UsageError(message, entry.where("check"), hint)


def refuse_split_tags(
    selectors: Iterable[tuple[str, Place | None]],
    facts: Mapping[str, SuiteFacts],
    mistakes: Mistakes,
) -> None:
    """A case tagged Billing would slip past a gate on billing, unless both are selected."""
    selected = dict(selectors)
    by_spelling = {_folded(tag): tag for tag in selected}
    for suite, found in facts.items() if selected else ():
        for other in found.checks_by_tag:
            if other not in selected and (tag := by_spelling.get(_folded(other))):
                message = f"the tag '{tag}' is spelt '{other}' in suite '{suite}'"
                mistakes.add(message, selected[tag], "spell it one way, or select both")


def _folded(tag: str) -> str:
    return unicodedata.normalize("NFKC", tag).casefold()
