"""The `choice` check: which one of several options an answer picks."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from evalrun.checks.extraction import given_data
from evalrun.checks.records import (
    Check,
    CheckInput,
    CheckVerdict,
    Ungradable,
    its_value,
    quoted,
    unclear,
)
from evalrun.checks.statements import SECOND_THOUGHTS, Reading, announcements, boxes
from evalrun.core.fragments import SOME_TEXT, either, list_of, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.text import as_text, shorten

Options = tuple[tuple[str, str], ...]  # Label and text.

_LETTERS = tuple((letter, "") for letter in "ABCDEFGHIJ")
_DECORATION = " \t\r\n*_`\"'()[]{}$.:!。「」【】#>"
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W_{_UNSPACED}]"  # In 答案是B the label touches the words around it.
_MARKS = r"""[\s*_`"'(\[{$:「【]|\\[(\[]|\\(?:boxed|text(?:bf)?|math(?:bf|rm))|</?\w{1,6}>"""
_GAP = rf"(?:{_MARKS}|(?i:option|choice|letter|la opción|la|l'option)\b|选项|選項){{0,16}}+"
_TO_LABEL = re.compile(_GAP)
_CHOOSING = re.compile(
    r"(?:I|[Ww]e)(?:'d|'ll| would| will| must| should)? (?:choose|pick|select|go with)\b"
    r"|<answer>|我[选選][择擇]?"
)
_CONDITION = re.compile(r"\b(?:if|unless|otherwise)\b[^.\n]*$", re.IGNORECASE)
_LINE_START = re.compile(r"^[ *_(\[#-]{0,8}+", re.MULTILINE)
_LABEL_END = re.compile(r"[*_]{0,2}(?:[).:\]]|\r?$)", re.MULTILINE)
_CLOSE = r"""[)\]}*_"'$]{0,4}+"""
_ALSO = re.compile(
    rf"{_CLOSE} ?(?:[,(]? ?(?P<word>(?:and/or|or|and|und|oder|ou|et|y|o|и|или) |[或和与と])"
    r"|[/&,;、+])?" + _GAP.replace(r"\s", " ")
)
_HEDGE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|also|as well as|(?:could|might|may) (?:also )?be)\b,?" + _GAP
)
_OR_ELSE = re.compile(
    r"\b(?:or|and|alternatively|maybe|perhaps|equally),?(?: the)?(?: \w+)?(?: answer(?: is|:))?"
    + _GAP
    + "$",
    re.IGNORECASE,
)
_OF_MISTAKES = re.compile(
    r"\b(?:(?:common|typical|frequent) (?:mistake|error|trap)|(?:incorrect|wrong|other) "
    r"(?:answers|options|choices)|distractors?)\b(?![^.]*+\.\s)",
    re.IGNORECASE,
)
_TAKEN_BACK = re.compile(
    r"(?i)(?:\W++(?:no|wait|actually|hmm|sorry))*+\W++(?:scratch that|"
    r"(?:that|this|which)(?:'s| is| was) (?:wrong|incorrect|not right))\W*+$"
    r"|\W++or (?:none|neither)\b"
)
_GOES_ON = re.compile(rf"{_CLOSE} (?!(?:and|or|are|both)\b)[a-z]")
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|never|neither|nor|than|unlike|except|cannot|eliminat\w+|exclud\w+|rul\w+ out"
    r"|(?:many|some|students|people) (?:think|say)"
    r"|let(?:'s| me| us) (?:check|consider|start|begin|look|examine|test|try|analy[sz]e|evaluate)"
    r"|wrong|incorrect|tempting|doubt|whether|if|nicht|pas|no es|não|не)\b|n't)"
    r"(?:(?! but | so | leav)[^.,;:!?\n]){0,30}$|(?:不是|不选|不選|排除|并非|错误)[^,。]{0,5}$",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    rf"{_CLOSE}(?: (?:is|are|seems|looks|was|would|does|can|ca)(?: be)?(?: \w+ly)?"
    r"(?:n't| ?not| wrong| incorrect| false| out| ruled| eliminated| unlikely| too| tempting"
    r"| an? (?:\w+ )?(?:distractor|trap|mistake))\b"
    r"|\?|是?(?:错|錯|不对|不正确)|では(?:な|あり)|[가이] 아)"
)
_AFFIRMED = re.compile(
    rf"{_CLOSE} (?:is|seems) (?:the )?(?:correct|right|best|closest|answer|most \w+)\b"
    r"(?! (?:only|if)\b)"
    rf"|{_CLOSE}(?:是?正确|が正解)"
)
# A letter is also a vitamin, a unit or a variable, so it needs one of these to be a pick.
_POINTED_AT = re.compile(
    r"(?:^|[:,;→(]|[.!?] |(?:\b(?:it|that) is|it's|that's|\b(?:so|thus|hence|therefore|think|say"
    r"|guess|be|leav\w+|with|option|choice|in fact"
    r"|probably|definitely|likely|clearly|c'est)\b|[是选選]))"
    r"[ *_`\"'(\[]*+$",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    rf"\)|{_CLOSE}(?:[.,;!。]|\s*+$| [-(]| (?:because|since|as)\b|です|입니다)"
)
# F = ma, C++, E. coli, B cells, D minor
_IN_A_TERM = re.compile(
    r" ?[=^<>≈](?!/)|_[\w{]|\(\w\)|\+\+|#(?!#)|\. (?!because|since|it|the|this)[a-z]{4}"
    r"| (?:cell|lymphocyte|vitamin|fib(?:er|re)|antigen|peptide|horizon)s?\b"
    r"| (?:major|minor|flat|sharp|programming|language)\b(?! [a-z])"
)
_AS_IN_Q_AND_A = re.compile(r"\s*+A: (?=(?:The answer|Let's|Let me|I) )")
# The article and the pronoun: "A cat", "I think"; but not "A is right" or "A or B".
_WORD_USE = re.compile(
    r"[AaI](?:'\w| (?!(?:is|or|and|because|since|as|seems|fits|given|based|which|for)\b)[^\W_])"
)

_SHORT = 200  # Characters: about a sentence or two.

_Names = list[re.Match[str]]


class _Reader:
    """Tries the surest signs first, and stops at the first that the answer gives."""

    def __init__(self, options: Options) -> None:
        self.labels = {_plain(text).lower(): label for label, text in options if text}
        self.labels |= {_plain(label).lower(): label for label, _ in options}
        names = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        edge = r"\w" if re.search(f"[{_UNSPACED}]", "".join(dict(options))) else _LETTER
        self.name = re.compile(
            rf"(?<!{edge})(?<![°\\])(?<!{edge}['.-])(?:{names})(?!{edge}|['.-]{edge})", re.I
        )

    def label(self, name: str) -> str | None:
        name = name.strip().lower()
        return self.labels.get(name) or self.labels.get(name.strip(_DECORATION))

    def read(self, text: str) -> Reading:
        text = _plain(text)
        if prefix := _AS_IN_Q_AND_A.match(text):
            text = text[prefix.end() :]
        if len(text) < 1000 and (whole := self.label(text)):
            return Reading(whole)
        found = self._stated(text)
        # A long answer that opens with "(a)" is on the first part of a question.
        if not found and not (len(text) > _SHORT and text.lstrip().startswith(("(a)", "a)"))):
            found = self._leading(text) or self._mentioned(text)
        picks = self._labels(found + self._doubts(text, found[-1]) if found else [])
        if len(picks) == 1 and _TAKEN_BACK.match(text, found[-1].end()):
            return Reading(None, f"it picks {quoted(picks[0])}, then takes that back")
        if len(picks) == 1:
            return Reading(picks[0])
        if picks:
            return Reading(None, f"it names several options: {shorten(', '.join(picks), 200)}")
        return Reading(None, "it picks no option")

    def _labels(self, names: _Names) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.label(name[0]) for name in names))))

    def _stated(self, text: str) -> _Names:
        """The last announced pick; and the one before, if this is only offered beside it."""
        starts = [found.end() for found in announcements(text)]
        starts += [
            found.end()
            for found in _CHOOSING.finditer(text)
            if not _CONDITION.search(text, max(0, found.start() - 60), found.start())
        ]
        final = [box.start for box in boxes(text)]
        above, _, last_line = text.rstrip().rpartition("\n")
        if above and self.label(last_line) and not self.label(above.rstrip().rpartition("\n")[2]):
            final.append(len(above) + 1)
        last: _Names = []
        for start in sorted(starts + final, reverse=True):
            run = self._run(text, start)
            if run and last:
                between = text[run[-1].end() : last[0].start()]
                is_aside = _OF_MISTAKES.search(between) and not SECOND_THOUGHTS.search(between)
                return run + last if is_aside or _OR_ELSE.search(between) else last
            if run and start in final and text[start] != "\\":
                return run
            last = last or run
        return last

    def _leading(self, text: str) -> _Names:
        """The label that opens the answer, unless other lines list the other options."""
        starts = (self.name.match(text, line.end()) for line in _LINE_START.finditer(text))
        found = [name for name in starts if name and _LABEL_END.match(text, name.end())]
        if len(found) != 1 or text[: found[0].start()].strip(_DECORATION):
            return []
        others = [name for name in self._undenied(text) if _AFFIRMED.match(text, name.end())]
        run = self._run(text, found[0].start())
        return run and others + run

    def _mentioned(self, text: str) -> _Names:
        """Those that are called right, else all that are not denied, if one reads as a pick."""
        names = self._undenied(text)
        if affirmed := [name for name in names if _AFFIRMED.match(text, name.end())]:
            return affirmed + [name for name in names[-1:] if _is_pointed_at(text, name)]
        if len(self._labels(names)) > 1 and len(text) < _SHORT:
            return names
        lead = len(text) - len(text.lstrip(_DECORATION))
        is_pick = any(
            _is_pointed_at(text, name) or (len(name[0]) > 1 and len(text) < _SHORT)
            for name in names
            if len(text) - name.end() < _SHORT or name.start() <= lead
        )
        return names if is_pick or (len(self._labels(names)) == 1 and self._is_word(names)) else []

    def _is_word(self, names: _Names) -> bool:
        return any(len(name[0]) > 2 and name[0][0].isalpha() for name in names)

    def _undenied(self, text: str, at: int = 0) -> _Names:
        return [
            name
            for name in self.name.finditer(text, at)
            if self._is_label(text, name)
            and (
                len(name[0]) > 1
                or name[0] == self.label(name[0])
                or text.startswith(")", name.end())
            )
            and not _DENIED_BEFORE.search(text, max(0, name.start() - 45), name.start())
        ]

    def _is_label(self, text: str, name: re.Match[str]) -> bool:
        start = name.start()
        # Within a sentence, the article has no capital.
        is_inside = name[0] == "A" and text[start - 1 : start] == " " and text[start - 2].islower()
        return not (
            (len(name[0]) == 1 and not is_inside and _WORD_USE.match(text, start))
            or _IN_A_TERM.match(text, name.end())
            or _DENIED_AFTER.match(text, name.end())
        )

    def _run(self, text: str, at: int) -> _Names:
        """The option that follows `at`, and those joined to it, as in "B or C"."""
        found: _Names = []
        joint = _TO_LABEL.match(text, at)
        while joint and (name := self.name.match(text, joint.end())) and self._is_label(text, name):
            # "B, D is too low" starts a new clause, and in "(B) c = 2" the text of B follows.
            if found and not joint["word"]:
                is_text = len(name[0]) == 1 and re.fullmatch(r"\)[*]* \W*", joint[0])
                if is_text or (joint[0] != "/" and _GOES_ON.match(text, name.end())):
                    break
            found.append(name)
            joint = _ALSO.match(text, name.end())
        return found

    def _doubts(self, text: str, pick: re.Match[str]) -> _Names:
        """Options that the answer goes on to allow as well, or to turn to."""
        at = pick.end()
        if len(text) - at < 4:
            return []
        found = []
        for hedge in _HEDGE.finditer(text, at, at + _SHORT):
            name = self.name.match(text, hedge.end())
            is_label = name and self._is_label(text, name) and not name[0].islower()
            if name and is_label and not _DENIED_BEFORE.search(text, at, hedge.start()):
                found.append(name)
        if turn := SECOND_THOUGHTS.search(text, at):
            later = self._undenied(text, turn.end())
            found += [
                name
                for name in later
                if _is_pointed_at(text, name) or _AFFIRMED.match(text, name.end())
            ]
        return found


def _is_pointed_at(text: str, name: re.Match[str]) -> bool:
    before = text[max(0, name.start() - 20) : name.start()]
    return bool(_POINTED_AT.search(before) and _CLAUSE_END.match(text, name.end()))


def _plain(text: str) -> str:
    """Full-width letters and curly apostrophes as ASCII."""
    return text if text.isascii() else normalize("NFKC", text).replace("\u2019", "'")


_reader = lru_cache(maxsize=256)(_Reader)


def picked(text: str, options: Mapping[str, Any]) -> Reading:
    """The label of the one option that `text` picks. `options` are the check's."""
    return _reader(_options(options)).read(text)


def choice(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    wanted, (pick, doubt) = right_option(spec), picked(seen.text, spec.options)
    expected = f"the choice {quoted(wanted)}"
    if pick is None:
        return unclear(expected, doubt)
    return CheckVerdict(pick == wanted, expected, f"it picks {quoted(pick)}")


def right_option(spec: CheckSpec) -> str:
    """The label that the check's value names, by itself or by its text."""
    value, options = spec.value.strip().lower(), _options(spec.options)
    for column in (0, 1):
        for option in options:
            if value and option[column].lower() == value:
                return option[0]
    labels = shorten(", ".join(label for label, _ in options), 200)
    raise Ungradable(f"{quoted(spec.value)} is none of the options ({labels}); set 'options'")


def _options(written: Mapping[str, Any]) -> Options:
    if "options" not in written:
        return _LETTERS
    given = given_data(written["options"], "options", list, dict)
    pairs = given.items() if isinstance(given, dict) else ((label, "") for label in given)
    return tuple((as_text(label).strip(), as_text(text).strip()) for label, text in pairs)


def _validate(spec: CheckSpec) -> str:
    options = _options(spec.options)
    labels = {label.lower() for label, _ in options}
    if len(labels) < max(2, len(options)) or "" in labels:
        return "'options' needs two or more labels, all different and none empty"
    right_option(spec)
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
        states=lambda text, extracted, options: picked(text, options).text,
        instant=True,
    ),
}
