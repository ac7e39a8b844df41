"""The `class` check: whether the answer is the expected label, and which one it is if not."""

import re
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

from evalrun.checks.kinds import choice
from evalrun.checks.records import Check, CheckInput, CheckVerdict, quoted, refuse_blank, unclear
from evalrun.checks.statements import Reading
from evalrun.core.fragments import typed
from evalrun.core.plan import CheckSpec

_LONGEST = 100  # Characters of a label.
_AROUND = " *_`\"'\u201c\u201d\u2018\u2019"
_HEADING = re.compile(r"^(?:label|class|category|answer)[*_ ]*:(?=.*\w)", re.IGNORECASE)


def has_class(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    wanted = _wanted(spec)
    expected = f"the class {quoted(wanted)}"
    said, doubt = _read(seen.text, spec.options)
    if said is None:
        return unclear(expected, doubt)
    passed, reason = said.casefold() == wanted.casefold(), f"it says {quoted(said)}"
    if not passed and "options" not in spec.options and wanted.casefold() in said.casefold():
        reason += "; to read a label in a sentence, list the labels under 'options'"
    return CheckVerdict(passed, expected, reason, label=said)


def _read(text: str, options: Mapping[str, Any]) -> Reading:
    if "options" in options:
        pick = choice.picked(text, options)
        return Reading(_bare(pick.text)) if pick.text else pick
    if len(text) > 10 * _LONGEST or len(label := _bare(text)) > _LONGEST:
        return Reading(None, "it is no label; to read one in a text, list them under 'options'")
    return Reading(label) if label else Reading(None, "it is empty")


def _bare(text: str) -> str:
    """A label without its quotes, emphasis, heading and final full stop."""
    text = " ".join(normalize("NFKC", text).split())
    inner = _HEADING.sub("", text.strip(_AROUND))
    return inner.strip(_AROUND).removesuffix(".").strip(_AROUND) or text


def _wanted(spec: CheckSpec) -> str:
    return _bare(choice.right_option(spec) if "options" in spec.options else spec.value)


def _validate(spec: CheckSpec) -> str:
    if "options" in spec.options and (problem := choice.CHECKS["choice"].validate(spec)):
        return problem
    if len(_wanted(spec)) > _LONGEST:
        return f"a class is a label of at most {_LONGEST} characters; for a text, use 'exact'"
    return refuse_blank(spec)


def _states(text: str, extracted: bool, options: Mapping[str, Any]) -> str | None:
    said = _read(text, options).text
    return said and said.casefold()


CHECKS = {
    "class": Check(
        has_class,
        _validate,
        value=typed(
            "string",
            "Passes when the answer is this label, in any letter case. It feeds the class metrics.",
        ),
        options={
            "options": choice.CHECKS["choice"].options["options"]
            | {"description": "All the labels, so that one is also read in a sentence."}
        },
        tells=_wanted,
        instant=True,
        states=_states,
        label=_wanted,
    )
}
