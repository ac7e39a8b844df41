"""JavaScript patterns, without the `u` flag, rewritten to mean the same in the `regex` library.

The grammar is ECMAScript 2023 with its Annex B, as Node 20 has it. Both the pattern and the text
become UTF-16 units, and letter case is folded in both, so the result needs no flags.
"""

import re
from functools import cache

Ranges = list[tuple[int, int]]

_LAST_UNIT = 0xFFFF
_LINE_BREAKS = [(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)]
_SETS: dict[str, Ranges] = {
    "d": [(0x30, 0x39)],
    "w": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
    "s": [
        (0x09, 0x0D),
        (0x2000, 0x200A),
        *((ord(c), ord(c)) for c in " \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"),
    ],
}
_CONTROLS = {"b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_WORD = "[0-9A-Z_a-z]"
_ASSERTIONS = {
    "^": r"\A",
    "$": r"\Z",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_QUANTIFIER = re.compile(r"(?:[*+?]|\{([0-9]+)(?:,([0-9]*))?\})\??")
# Escapes and classes are matched only so that a bracket in them is not taken for a group.
_CAPTURE = re.compile(r"(?s)\\.|\[(?:\\.|[^\]\\])*+\]|(\((?!\?)|\(\?<(?![=!])([^>]*)>)")


def code_units(text: str, ignore_case: bool) -> str:
    """`text` as a translated pattern must see it."""
    if text.isascii():
        return text.upper() if ignore_case else text
    text = _ASTRAL.sub(_surrogates, text)
    return text.translate(_upper_case()) if ignore_case else text


def translate(source: str, *, ignore_case: bool, dotall: bool) -> str:
    """Raises ValueError for a pattern that JavaScript refuses."""
    return _Translator(code_units(source, False), ignore_case, dotall).pattern()


class _Translator:
    def __init__(self, source: str, ignore_case: bool, dotall: bool) -> None:
        self.source, self.ignore_case, self.dotall = source, ignore_case, dotall
        self.at = self.opened = 0
        self.captures = [found[2] for found in _CAPTURE.finditer(source) if found[1]]
        self.names = [name for name in self.captures if name is not None]
        self.refers_back = re.search(r"\\[1-9k]", source) is not None

    def pattern(self) -> str:
        if len(set(self.names)) < len(self.names):
            raise ValueError("two groups have the same name")
        if not all(name.replace("$", "_").isidentifier() for name in self.names):
            raise ValueError("invalid group name")
        body = self._alternatives(backward=False)
        if self.at < len(self.source):
            raise ValueError("unmatched ')'")
        return f"{self._cleared(0)}(?:{body})"

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        found = re.compile(pattern).match(self.source, self.at)
        if found:
            self.at = found.end()
        return found

    def _cleared(self, first: int) -> str:
        """Empties the groups after `first`: a reference to an unset group matches nothing."""
        numbers = range(first + 1, self.opened + 1) if self.refers_back else ()
        return "".join(f"(?P<g{number}>)" for number in numbers)

    def _alternatives(self, backward: bool) -> str:
        parts = []
        while self.at < len(self.source) and self.source[self.at] != ")":
            parts.append("|" if self._take(r"\|") else self._term(backward))
        return "".join(parts)

    def _term(self, backward: bool) -> str:
        if assertion := self._take(r"[$^]|\\[bB]"):
            return _ASSERTIONS[assertion[0]]
        if behind := self._take(r"\(\?<[=!]"):
            return self._group(behind[0], backward=True)
        first = self.opened
        atom = self._atom(backward)
        quantifier = self._take(_QUANTIFIER)
        if not quantifier:
            return atom
        if quantifier[2] and int(quantifier[2]) < int(quantifier[1]):
            raise ValueError("numbers out of order in {} quantifier")
        cleared = self._cleared(first)  # Each round of a repeat starts with its groups unset.
        return f"(?:{atom + cleared if backward else cleared + atom}){quantifier[0]}"

    def _atom(self, backward: bool) -> str:
        if self._take(_QUANTIFIER):
            raise ValueError("nothing to repeat")
        if opening := self._take(r"\(\?[:=!]"):
            return self._group(opening[0], backward and opening[0] == "(?:")
        if self._take(r"\((?!\?)|\(\?<[^>]*>"):
            self.opened += 1
            return self._group(f"(?P<g{self.opened}>" if self.refers_back else "(?:", backward)
        if self._take(r"\("):
            raise ValueError("invalid group; inline flags and (?P<name>) are Python's")
        if self._take(r"\."):
            return self._set([] if self.dotall else _LINE_BREAKS, negated=True)
        if opening := self._take(r"\[\^?"):
            return self._set(self._class(), negated=opening[0] == "[^")
        if number := self._reference():
            return f"(?P=g{number})"
        return self._set(self._character(in_class=False))

    def _group(self, opening: str, backward: bool) -> str:
        body = self._alternatives(backward)
        if not self._take(r"\)"):
            raise ValueError("unterminated group")
        return f"{opening}{body})"

    def _reference(self) -> int:
        start = self.at
        if self.names and (named := self._take(r"\\k<([^>]*)>")) and named[1] in self.names:
            return self.captures.index(named[1]) + 1
        self.at = start
        if (number := self._take(r"\\([1-9][0-9]*)")) and int(number[1]) <= len(self.captures):
            return int(number[1])
        self.at = start
        return 0

    def _class(self) -> Ranges:
        ranges: Ranges = []
        while not self._take(r"\]"):
            low = self._character(in_class=True)
            if not self._take(r"-(?!\])"):
                ranges += low
                continue
            high = self._character(in_class=True)
            if not (_is_one(low) and _is_one(high)):
                ranges += [*low, (0x2D, 0x2D), *high]
            elif low > high:
                raise ValueError("range out of order in character class")
            else:
                ranges.append((low[0][0], high[0][0]))
        return ranges

    def _character(self, in_class: bool) -> Ranges:
        if shorthand := self._take(r"\\([dswDSW])"):
            ranges = _SETS[shorthand[1].lower()]
            return ranges if shorthand[1].islower() else _complement(ranges)
        if found := self._take(r"\\c([A-Za-z0-9_])" if in_class else r"\\c([A-Za-z])"):
            unit = ord(found[1]) % 32
        elif found := self._take(r"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4})"):
            unit = int(found[0][2:], 16)
        elif found := self._take(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?)"):
            unit = int(found[1], 8)
        elif found := self._take(r"\\([btnvfr])"):
            unit = _CONTROLS[found[1]]
        elif self.names and self._take(r"\\k"):
            raise ValueError("invalid named reference")
        elif found := self._take(r"\\(?=c)|\\[\s\S]|[^\\]"):
            unit = ord(found[0][-1])
        else:
            raise ValueError("unterminated character class" if in_class else "\\ at the end")
        return [(unit, unit)]

    def _set(self, ranges: Ranges, negated: bool = False) -> str:
        if self.ignore_case and _is_one(ranges):
            unit = ord(code_units(chr(ranges[0][0]), True))
            ranges = [(unit, unit)]
        elif self.ignore_case:
            folded = _upper_case().items()
            ranges = ranges + [(u, u) for c, u in folded if any(a <= c <= b for a, b in ranges)]
        ranges = _complement(ranges) if negated else _complement(_complement(ranges))
        if _is_one(ranges):
            return f"\\u{ranges[0][0]:04x}"
        spans = "".join(f"\\u{low:04x}-\\u{high:04x}" for low, high in ranges)
        return f"[{spans}]" if spans else r"\U00010000"  # Which no text of UTF-16 units holds.


def _is_one(ranges: Ranges) -> bool:
    return len(ranges) == 1 and ranges[0][0] == ranges[0][1]


def _complement(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in [*sorted(ranges), (_LAST_UNIT + 1, _LAST_UNIT + 1)]:
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


def _surrogates(found: re.Match[str]) -> str:
    high, low = divmod(ord(found[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


@cache
def _upper_case() -> dict[int, int]:
    """JavaScript's folding: to one upper-case unit, and never from outside ASCII into it."""
    uppers = ((unit, chr(unit).upper()) for unit in range(_LAST_UNIT + 1))
    return {
        unit: ord(upper)
        for unit, upper in uppers
        if len(upper) == 1 and ord(upper) != unit and (unit < 128 or not upper.isascii())
    }
