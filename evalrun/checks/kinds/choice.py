"""The `choice` check: which one of several options an answer picks."""

import re
from functools import lru_cache

from evalrun.checks.extraction import given_data
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    its_value,
    quoted,
)
from evalrun.core.fragments import (
    SOME_TEXT,
    either,
    list_of,
    typed,
)
from evalrun.core.plan import CheckSpec
from evalrun.core.text import as_text, shorten

Options = tuple[tuple[str, str], ...]  # Label and text.

_LETTERS = list("ABCDEFGHIJ")
_DECORATION = " \t\r\n*_`\"'()[]{}$.:!"
_GAP = r"""[\s*_`"'(\[{$:]{0,12}+(?:(?i:option|choice)[\s*(]{1,4}+|\\text(?:bf)?\{\(?)?"""
_STATED = re.compile(
    r"(?i:\b(?:answer|choice|option)\**(?:\s(?:is|would\sbe)\b|\"?\s?[:=])"
    r"|\bI(?:'d|\swould|'ll)?\s(?:choose|pick|select|go\swith)\b|\\boxed)" + _GAP
)
_LINE_START = re.compile(r"^[ *_(\[#-]{0,8}+", re.MULTILINE)
_LABEL_END = re.compile(r"[*_]{0,2}(?:[).:\]]|\r?$)", re.MULTILINE)
_ALSO = re.compile(r"""[)*"']{0,4}+\s?(?:,?\s?(?:or|and)\s|[/&,])""" + _GAP)
_DENIED_BEFORE = re.compile(r"(?:\bnot|n't|\bneither|\bnor|\bthan)[ *(]+(?:option )?$", re.I)
_DENIED_AFTER = re.compile(r"[)*]{0,3} (?:is|seems)(?:n't| not| wrong| incorrect| false)\b")
# The article and the pronoun: "A cat", "I think"; but not "A is right" or "A or B".
_WORD_USE = re.compile(r"[AaI](?:'\w| (?!(?:is|or|and|because|since|as|seems|fits)\b)[^\W_])")


class _Reader:
    """Tries the surest signs first: the whole answer, a stated answer, a leading label."""

    def __init__(self, options: Options) -> None:
        self.labels = {text.lower(): label for label, text in options if text}
        self.labels |= {label.lower(): label for label, _ in options}
        names = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        self.name = re.compile(rf"(?<![\w'-])(?<!\w\.)(?:{names})(?![\w'-]|\.\w)", re.IGNORECASE)

    def label(self, name: str) -> str | None:
        name = name.strip().lower()
        return self.labels.get(name) or self.labels.get(name.strip(_DECORATION))

    def picks(self, text: str) -> list[str]:
        if whole := self.label(text):
            return [whole]
        found = self._stated(text) or self._leading(text) or self._mentioned(text)
        return list(dict.fromkeys(filter(None, (self.label(name[0]) for name in found))))

    def _stated(self, text: str) -> list[re.Match[str]]:
        for statement in reversed(list(_STATED.finditer(text))):
            if found := self._run(text, statement.end()):
                return found
        return []

    def _leading(self, text: str) -> list[re.Match[str]]:
        """The label that opens the answer, unless other lines list the other options."""
        starts = (self.name.match(text, line.end()) for line in _LINE_START.finditer(text))
        found = [name for name in starts if name and _LABEL_END.match(text, name.end())]
        if len(found) == 1 and not text[: found[0].start()].strip(_DECORATION):
            return self._run(text, found[0].start())
        return []

    def _mentioned(self, text: str) -> list[re.Match[str]]:
        found: dict[str | None, re.Match[str]] = {}
        for name in self.name.finditer(text):
            start, label = name.start(), self.label(name[0])
            if not (
                label in found
                or _WORD_USE.match(text, start)
                or (len(name[0]) == 1 and name[0] != label and not text.startswith(")", name.end()))
                or _DENIED_AFTER.match(text, name.end())
                or _DENIED_BEFORE.search(text, max(0, start - 20), start)
            ):
                found[label] = name
        return list(found.values())

    def _run(self, text: str, at: int) -> list[re.Match[str]]:
        """The option at `at`, and those joined to it, as in "B or C"."""
        found = []
        while (name := self.name.match(text, at)) and not _WORD_USE.match(text, at):
            if _DENIED_AFTER.match(text, name.end()):
                break
            found.append(name)
            if not (also := _ALSO.match(text, name.end())):
                break
            at = also.end()
        return found


_reader = lru_cache(maxsize=256)(_Reader)


def choice(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    options = _options(spec)
    wanted, picks = _wanted(spec, options), _reader(options).picks(seen.text)
    if len(picks) == 1:
        reason = f"it picks {quoted(picks[0])}"
    elif picks:
        reason = f"it names several options: {shorten(', '.join(picks), 200)}"
    else:
        reason = "it picks no option"
    return CheckVerdict(picks == [wanted], f"the choice {quoted(wanted)}", reason)


def _wanted(spec: CheckSpec, options: Options) -> str:
    """The label that the check's value names, by itself or by its text."""
    value = spec.value.strip().lower()
    for column in (0, 1):
        for option in options:
            if value and option[column].lower() == value:
                return option[0]
    labels = shorten(", ".join(label for label, _ in options), 200)
    raise Ungradable(f"{quoted(spec.value)} is none of the options ({labels}); set 'options'")


def _options(spec: CheckSpec) -> Options:
    given = given_data(spec.options.get("options", _LETTERS), "options", list, dict)
    pairs = given.items() if isinstance(given, dict) else ((label, "") for label in given)
    return tuple((as_text(label).strip(), as_text(text).strip()) for label, text in pairs)


def _validate(spec: CheckSpec) -> str:
    options = _options(spec)
    labels = {label.lower() for label, _ in options}
    if len(labels) < max(2, len(options)) or "" in labels:
        return "'options' needs two or more labels, all different and none empty"
    _wanted(spec, options)
    return ""


CHECKS = {
    "choice": Check(
        choice,
        _validate,
        value=typed("string", "Passes when the one option that the answer picks is this one."),
        options={
            "options": either(
                "The options: their labels, or label to text. Default A to J.",
                list_of(SOME_TEXT, 2),
                {"type": "object", "additionalProperties": {"type": "string"}, "minProperties": 2},
                SOME_TEXT,
            )
        },
        tells=its_value,
    ),
}
