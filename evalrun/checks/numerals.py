"""Reading numbers as people and models write them, and telling which one an answer states."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from evalrun.checks.records import quoted
from evalrun.checks.statements import SECOND_THOUGHTS, Reading, announcements, boxed

ARITHMETIC = Context(prec=60, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])

_MINUS = "[-\u2212\u2013\uff0d]"
_CURRENCY = "[$¢-¥\u20a0-\u20c0\uffe5]"
_VULGAR = "[¼-¾⅐-⅞]"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_GROUPING = r"(?:['\u2019_\xa0\u2009\u202f~]|\\[,; ]|,\\!)"
_THREE_DIGITS = r"(?=\d{3}(?!\d))"
_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "lakh": 10**5,
    "crore": 10**7,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
    "bn": 10**9,
    "万": 10**4,
    "萬": 10**4,
    "만": 10**4,
    "亿": 10**8,
    "億": 10**8,
    "억": 10**8,
}
_NUMERAL = re.compile(
    rf"""
    (?=[-\u2212\u2013\uff0d.\d\\¼-¾⅐-⅞])
    # After a word or a number, a dash is no sign: COVID-19, 3-5.
    (?:(?<![A-Za-z\d)}}%°-])(?P<minus>{_MINUS})(?:\\?{_CURRENCY}|\\[,!])?)?
    (?P<body>
        (?:
            (?:(?P<units>\d{{1,9}}+)[ ]?)?
            (?:
                (?P<vulgar>{_VULGAR})
            |   \\[dt]?frac[ ]?(?P<over>\d|\{{-?\d++(?:\.\d++)?\}})[ ]?
                (?P<under>\d|\{{\d++(?:\.\d++)?\}})
            |   (?<=\d[ ])(?P<top>\d\d?)/(?P<bottom>\d\d?)(?![\d/])
            )
        |   (?<![\d/])(?P<numerator>\d++)[/\u2044](?P<denominator>\d++)(?![/.,]\d)
        |   (?P<digits>
                (?: [1-9]\d{{0,2}}+(?:[ ]\d{{3}}(?!\d))++ | (?:(?<![\w.)])\.)?\d++ )
                (?:(?:[.,\uff0e]|\{{,\}}|{_GROUPING}{_THREE_DIGITS})\d++)*+
            )
            (?P<exponent>
                [eE](?:\+|{_MINUS})?\d{{1,4}}+(?!\d)
            |   [ ]?(?:[x×*·]|\\times|\\cdot)[ ]?10
                (?: ⁻?[{_RAISED}]{{1,4}}+
                |   (?:\^|\*\*)(?P<bracket>[{{(])?(?:\+|{_MINUS})?\d{{1,4}}+(?!\.?\d)
                    (?(bracket)[}})])
                )
            )?
        )
        (?:
            (?:[ \xa0*~]|\\[, ]){{0,3}}+(?P<wrapped>\\text\{{[ ]?)?
            (?P<scale>(?ai:{"|".join(_SCALES)}))(?![a-z万亿億])(?(wrapped)\}}?)
        )?
    )
    """,
    re.VERBOSE,
)
_HAS_DIGIT = re.compile(r"[\d¼-¾⅐-⅞]")
_EXPONENT = re.compile(r"[-\u2212\u2013]?\d+(?=[})]?$)")
_PLAIN = re.compile(r"-?[0-9]++(?:\.[0-9]++)?")
# By decimal mark. Groups of two are India's: 1,23,456.
_GROUPED = {
    ".": re.compile(r"(?!0)\d{1,3}(?:(?:,\d{3})++|(?:,\d\d(?=,))++,\d{3})(?:\.\d++)?"),
    ",": re.compile(r"(?!0)\d{1,3}(?:\.\d{3})++(?:,\d++)?"),
}
_MARKUP = (
    rf"""\\(?:boxed|text(?:bf)?|math(?:bf|rm))|</?[a-z]++>|{_CURRENCY}|[\s*_`\\(){{}}\[\]"']"""
)
_BEFORE = re.compile(rf"(?:{_MARKUP}|[A-Z]{{1,2}}\$|\+)*+")
_POWER = r"(?:\^(?:\d|\{-?\d\})|[²³])"
_LATEX_UNIT = rf"\\(?:text|mathrm|mbox)\s?\{{(?P<unit>[^{{}}\d]*+(?:\^\d)?)\}}{_POWER}?"
_DEGREES = r"(?:\^\{?\\circ\}?|°)[CF]?"
_AFTER = re.compile(rf"(?:{_LATEX_UNIT}|{_DEGREES}|\\[,;]|{_MARKUP}|[%.!~])*+")
_NAMED = re.compile(r"(?:[A-Za-z]\w*+|\\[a-z]++(?:\{[^{}]*+\})?)\s*+(?:=|≈|\\approx)")
_PLAIN_UNIT = re.compile(
    rf"(?<=[\d}}])(?:\\?[ ]|\\,)(?:(?![xyzab]{{2}}\b)[A-Za-z/]{{2,}}+[ ]?){{1,3}}{_POWER}?$"
)

# What stands before digits that are no quantity: CO2, GPT-4, x_1, the power of m^2, a citation.
_IN_A_NAME = re.compile(
    r"""
    (?: (?<![A-Za-z\d\\])(?!(?:USD|EUR|GBP|INR|JPY|CHF|Rs|Rp|RM|R|x)$)[A-Za-z][A-Za-z\d]*+
    |   [A-Z]{2}- | [A-Za-z]_\{?
    |   (?:(?<![A-Za-z\\])(?:[kcmdnµ]?m|s|ft|in|yd|mi|kg|mol|K|L|h|hr|units?)
        |[a-z]{2}\}|[ ~{][ms]\})\^[{(]?
    )$
    """,
    re.VERBOSE,
)
_POINTER = re.compile(r"\b(?i:step|figure|table|equation|confidence(?: level| score)?\W{0,3}) $")
_NO_PART = re.compile(r"~~[^~\n]{1,80}+~~|https?://[^\s)]++")  # Struck out, or an address.
_WORKING = re.compile(r"(?<=[\d%*]) \([\d .,$]++(?:[-+*/×x÷][\d .,$]++)++\)(?=\.?\s*+$)")
# As in "5 km (about 3 miles)".
_IN_AN_ASIDE = re.compile(r"\d\S*+(?: [^\W\d]++){0,2} \([^\W\d]{2}[^()\n]*+$")
_CITATION = re.compile(r"(?<=[\w.,\]])[ ]?\[\^?\d{1,2}\](?![ ]?[-+*/=])")
_OPERATOR = (
    r"(?:[-+*/×÷·±−\u2013]|\\(?:times|cdot|div|pm)|x|plus|minus|times|over|mod|divided[ ]by)"
)
_OPERAND = rf"(?:[\d)}}π%°{_RAISED}]|{_VULGAR}|\\pi|(?<![A-Za-z'])[b-z])"
# A number with one of these before it, or after it, is a piece of something larger.
_JOINED_BEFORE = re.compile(
    rf"""
    (?: {_OPERAND}[ ]?(?:{_OPERATOR}|\*\*(?=$)(?<=\d\*\*))
    |   [\^√∛±≤≥≠] | (?<![-=a-z>])[>] | [<] | != | [a-z)]/(?=$) | \d:(?=$) | \d[eE]
    |   \\(?:sqrt(?:\[\d\])?|[dt]?frac|binom|pm|[lg]eq?|neq?|overline|bar|log|ln|sin|cos|tan)
    |   \}}\{{ | \b(?:sqrt|log|ln|exp|sin|cos|tan|root[ ]of|power[ ]of)
    |   \d[ ]?(?:hours?|hrs?|h|minutes?|min|feet|foot|ft)(?:[ ]and)?(?=[ ]$)  # 3 hours 20 minutes
    |   =[ ]?-?[\d.]++,(?=[ ]$)  # x = 3, -4
    |   \d%?(?:[ ][a-z]++)?,?[ ](?:or(?:[ ](?:maybe|perhaps|possibly))?)
    |   (?<!from[ ])(?<![\d.,$])\d[\d.,]*+[ ]to | between[ ]\S++[ ]and
    |   \d[ ]?(?:{"|".join(_SCALES)}|千|百)(?:[ ]and)?
    |   \b(?:half|third|quarter|fifth|tenth)s?[ ]of | \b(?:twice|thrice)
    |   (?:\b(?:can)?not|n't|\bnever)(?:[ ]be)? | 不是
    |   \b(?:more|less|fewer|greater)[ ]than | \bat[ ](?:least|most)
    )
    (?:[ ({{$€£*]|\\[$(,]|\\left)*+$
    """,
    re.VERBOSE,
)
_JOINED_AFTER = re.compile(
    rf"""
    [)}}]?(?:\^(?!\{{?\\circ)|[{_RAISED}]) | \}}\{{ | \.\\(?:overline|bar|dot) | :\d | /[(\\π√\d]
    | (?:[ ]|\\,)?(?:[π√千百]|\\(?:pi|sqrt|[dt]?frac|ln|log|sin|cos|tan)(?![a-z])|(?:pi|sqrt)\b)
    | [abeijknrtxyzBM](?![A-Za-z]) | \([a-z\d]
    | [ ]?(?:[+×÷·±]|\\(?:times|cdot|div|pm)|[-*/−][ ](?=[a-z]\b(?![ ][a-z])))[ ]?[\w\\(π√]
    | [*]*+[ ](?:squared|cubed|factorial|and[ ]a[ ](?:half|quarter)|or[ ](?:more|less|fewer)
        |halves|thirds|fourths|fifths|tenths|hundredths|thousandths|millions|billions
        |millones|Millionen|milliards?|Milliarden|milhões|milioni|mil|млн|тыс)\b
    | [*]*+[ ]is(?:n't|[ ]not|[ ]wrong|[ ]incorrect)\b | [₀-₉] | [ ](?:\w++[ ])?below[ ]zero
    """,
    re.VERBOSE,
)
_SIGN_APART = re.compile(
    rf"(?:\b(?i:minus|negative)[ ]|[负負]|(?:[=({{$]|\\approx)[ ]?{_MINUS}[ ]|\u2212[ ]"
    rf"|(?<![\w)-]){_MINUS}(?:\*\*|\(|[A-Z]{{1,2}}\$))[$€£]?$"
)
_LOOSE_DASH = re.compile(r"\b(?:is|equals|be|get)[ ]-[ ][$€£]?$")
_LEAD_IN = re.compile(rf"(?:{_MARKUP}|:|about|approximately|exactly|≈|[a-z] ?=)*+")
_SENTENCE_ENDS = re.compile(
    r"(?:[*_`$%°)\]}]|\\[)\]%])*+(?:[ ]?[^\W\d]++){0,2}[*_]*+"
    r"(?:[.!](?!\S)|。|[ ]*+(?:\r?\n|$)|,?[ ](?:\(|because|since)|[,;][ ](?!\d|or\b))"
)
_LIST_ITEM = re.compile(r"\d\d?[.)] +\S")
_NO_NUMERAL = re.compile(
    r"(?:not|un(?:known|defined|clear|determined)|none|impossible|zero|two|three|four|five|six"
    r"|seven|eight|nine|ten|eleven|twelve|\w++(?<=teen)|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|one(?=[.!]| hundred))\b",
    re.IGNORECASE,
)

# A sentence arrives at the number that follows one of these,
_ARRIVES = re.compile(
    r"""
    (?: [=≈:→|>] | \\approx | \bi\.e\.,? | [是为は] | 's
    |   \b(?:is|are|was|were|be|equals?|equal[ ]to|so|thus|therefore|hence|ist|es|est
        |(?:total|sum|profit|average|difference|result|answer|value|cost|price)[ ]of)
    )
    (?:[ ,]|about|approximately|exactly|only|still|now|then|[*_`"$€£]|\\[$(\[])*+$
    """,
    re.VERBOSE | re.IGNORECASE,
)
# but one of these ties it to an earlier number, as a circumstance, a part or a fellow.
_TIES = re.compile(
    r"""
    (?: \b(?:of|for|in|at|on|per|every|each|from|by|with|without|over|within|during|than|and|about
            |remainder|(?:after|before|since|when|if|because)(?:[ ][a-z]++){0,3})
        (?:[ ](?:the|those|these|all|its|his|her|their|a))?[ ]
    |   \d(?:[ ]?(?!to[ ])[^\W\d]++\.?)?,?[ ] | \d[ ]?R
    )[*$€£\\]*+$
    """,
    re.VERBOSE,
)
_ONE_OF_SEVERAL = re.compile(r"(?:\b[a-z] ?= ?-?[\d.]++(?:,|,? and|,? or)|\bfor) [a-z] ?= ?$")
_WITHHOLDS = re.compile(
    r"\b(?:I|we)(?: do|'m| am)? ?(?:can)?(?:not|n?'t|unable to) (?:know|determine|tell|answer|say"
    r"|solve|calculate|sure)\b|\bcannot be (?:determined|solved)|\bno solution|^\W*error \d{3}\b",
    re.IGNORECASE,
)
_SENTENCE_BREAK = re.compile(r"[.!?](?= )|[。\n]")
_QUESTION = re.compile(r"[^.!\n]{0,60}+(?<=\?)")
_FIRST_LINE = re.compile(r"\s*+([^\n]{1,30}+)\n\s*\n(?=\W*+[^\W\d])")
_IN_BOLD = re.compile(r"\*\*([^*\n]{1,40}+)\*\*")


def stated_number(text: str, decimal_mark: str = "", *, or_last: bool = False) -> Reading:
    """The number in the last box, else the one announced as the answer, else the one it ends on.

    It is given as written, with its sign and without its currency. With `or_last`, the last number
    is taken even where the words around it make that doubtful.
    """
    if box := boxed(text):
        return box if box.text is None else _in_box(box.text, decimal_mark)
    if "[" in text:
        text = _CITATION.sub("", text)
    if "~~" in text or "://" in text:
        text = _NO_PART.sub("", text)
    if text.rstrip(". \n").endswith(")"):  # "15 (7 + 8)."
        text = _WORKING.sub("", text)
    found = next(_from_the_end(text), None)
    if found is None:
        return Reading(None, "no number was found")
    last = _on_its_own(text, found, decimal_mark)
    if _IN_AN_ASIDE.search(text, max(0, found.start() - 60), found.start()):
        last = Reading(None, f"its last number, {quoted(found[0])}, is in an aside to another")
    elif last.text and not or_last:
        last = _ended_on(text, found, last, decimal_mark)
    for announcement in reversed(list(announcements(text))):
        at = _LEAD_IN.match(text, announcement.end())
        if at and not or_last and (words := _NO_NUMERAL.match(text, at.end())):
            if not _is_arrived_at(text, found) or found.start() < at.end():
                return Reading(None, f"it announces {quoted(words[0])}, which is no numeral")
            break
        first = at and _NUMERAL.search(text, announcement.end(), at.end() + 400)
        if not at or not first or first.start() > at.end():
            continue
        if first.start() >= found.start() or (
            _LIST_ITEM.match(text, first.start()) and ("\n" in at[0])
        ):
            break
        announced = _on_its_own(text, first, decimal_mark)
        if announced.text is None or announced == last:
            # "The answer is 3 + 4 = 7" goes on to its result; "3 or 4, by rule 2" does not.
            return last if "=" in text[first.end() : found.start()] else announced
        if SECOND_THOUGHTS.search(text, first.end()):
            return Reading(None, f"it announces {quoted(announced.text)}, then has second thoughts")
        if _SENTENCE_ENDS.match(text, first.end()):
            return announced
        if announcement[0][-1] != ":":  # After "Answer:" may come all of the working.
            return Reading(None, f"it announces {quoted(announced.text)} among other numbers")
        break
    return last


def _ended_on(text: str, found: re.Match[str], last: Reading, decimal_mark: str) -> Reading:
    """`last`, unless it is only mentioned, as is the 8 in "0.5 of the 8 pies"."""
    start, end = found.span()
    shown = quoted(found[0])
    if _QUESTION.match(text, end):
        return Reading(None, f"its last number, {shown}, is in a question")
    if _is_arrived_at(text, found) and not _ONE_OF_SEVERAL.search(text, max(0, start - 30), start):
        return last
    breaks = _SENTENCE_BREAK.finditer(text, max(0, start - 300), start)
    begins = max((each.end() for each in breaks), default=max(0, start - 300))
    if not text[begins:start] and _LIST_ITEM.match(text, start) and begins:
        return Reading(None, f"its last number, {shown}, only numbers a list")
    if withheld := _WITHHOLDS.search(text[max(0, start - 150) : end + 60]):
        return Reading(None, f"it says {quoted(withheld[0])}")
    value = as_number(last.text or "", decimal_mark)
    opening = _FIRST_LINE.match(text)
    if opening and as_number(opening[1], decimal_mark) not in (None, value):
        return Reading(None, f"it opens with {quoted(opening[1])}, and ends on {shown}")
    if not (_TIES.search(text, max(begins, start - 40), start) or _is_arrived_at(text, found)):
        return last
    others = [
        other
        for other in _from_the_end(text[begins:start])
        if as_number(other[0], decimal_mark) != value
    ]
    if not others:
        return last
    stressed = [
        numeral
        for bold in _IN_BOLD.finditer(text, begins, end + 42)
        for numeral in _NUMERAL.finditer(text, *bold.span(1))
    ]
    if len(stressed) == 1:
        return _on_its_own(text, stressed[0], decimal_mark)
    return Reading(None, f"it ends on both {quoted(others[0][0])} and {shown}")


def _is_arrived_at(text: str, found: re.Match[str]) -> bool:
    return bool(_ARRIVES.search(text, max(0, found.start() - 40), found.start()))


def _in_box(content: str, decimal_mark: str) -> Reading:
    named = _NAMED.match(content)
    written = content[named.end() :].strip() if named else content
    found = _NUMERAL.search(written)
    if found and not _JOINED_AFTER.match(written, found.end()) and not written.endswith("!"):
        bare = written if found["scale"] else _PLAIN_UNIT.sub("", written[:200]) + written[200:]
        bare = re.sub(rf"^({_MINUS}) ", r"\1", bare)
        if any(as_number(bare, mark) is not None for mark in (decimal_mark, ",")):
            return Reading(_as_written(_NUMERAL.search(bare) or found))
    return Reading(None, f"its box holds {quoted(content)}, which is no plain number")


def _from_the_end(text: str) -> Iterator[re.Match[str]]:
    """The numerals that are not part of a name or a unit, last first."""
    end = len(text)
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        if _HAS_DIGIT.search(text, start, end):
            for found in reversed(list(_NUMERAL.finditer(text, start, end))):
                at = found.start()
                if _POINTER.search(text, max(start, at - 24), at):
                    continue
                is_apart = at == start or text[at - 1] in " $"
                if is_apart or not _IN_A_NAME.search(text, max(start, at - 20), at):
                    yield found
        end = start - 1


def _on_its_own(text: str, found: re.Match[str], decimal_mark: str) -> Reading:
    """The numeral, unless it is a piece of an expression, a range, a list or a denial."""
    start, end = found.span()
    before = text[max(0, start - 30) : start].rpartition("\n")[2]
    digits = found["digits"]
    if (
        _JOINED_BEFORE.search(before + "-" * (bool(found["minus"]) and before[-2:-1].isdigit()))
        or _JOINED_AFTER.match(text, end)
        or _LOOSE_DASH.search(before)
        or (before.endswith(("$", "€", "£")) and text[end : end + 2].rstrip(" .,") in ("m", "K"))
        or (digits and digits.count(",") > 1 and _digits(digits, decimal_mark) is None)
    ):
        around = before + found[0] + text[end : end + 12].partition("\n")[0]
        return Reading(None, f"{quoted(around.strip())} is no plain number")
    if digits and decimal_mark == "." and _digits(digits, ".") is None:
        return Reading(None, f"{quoted(digits)} is no plain number")
    sign = "-" if not found["minus"] and _SIGN_APART.search(before) else ""
    return Reading(sign + _as_written(found))


def _as_written(found: re.Match[str]) -> str:
    return ("-" if found["minus"] else "") + found["body"]


def as_number(text: str, decimal_mark: str = "") -> Decimal | None:
    """The value of a text that is one number, currency, `%` and markup aside; else None."""
    if decimal_mark != "," and _PLAIN.fullmatch(text):
        return Decimal(text)
    found = _NUMERAL.search(text)
    if not found or not _BEFORE.fullmatch(text, 0, found.start()):
        return None
    after = _AFTER.fullmatch(text, found.end())
    if not after or (after["unit"] and not is_unit(after["unit"])):
        return None
    size = _digits(found["digits"], decimal_mark) if found["digits"] else _fraction(found)
    if size is None or not size.is_finite():
        return None
    if found["exponent"]:
        written = re.sub("^[^eE]*?10", "", found["exponent"], count=1)
        (power,) = _EXPONENT.findall(unicodedata.normalize("NFKC", written))
        size = size.scaleb(int(re.sub(_MINUS, "-", power)), _EXACT)
    if found["scale"]:
        size = _EXACT.multiply(size, _SCALES[found["scale"].casefold()])
    return size.copy_negate() if found["minus"] else size


def is_unit(words: str) -> bool:
    """Whether these words after a number leave its value as it is."""
    return not _JOINED_AFTER.match(f" {words.strip()}") and words.strip().lower() not in _SCALES


def canonical(number: Decimal) -> str:
    """One spelling for each value."""
    return f"{number.normalize(_EXACT):f}" if number else "0"


def _digits(written: str, decimal_mark: str) -> Decimal | None:
    digits = re.sub(_GROUPING, "", written.replace("{,}", ",").replace(",\\!", ","))
    digits = digits.replace("\uff0e", ".").replace(" ", "")
    if _GROUPED[decimal_mark or "."].fullmatch(digits):
        digits = digits.replace("." if decimal_mark == "," else ",", "")
    if decimal_mark == ",":
        digits = digits.replace(",", ".")
    return None if "," in digits or digits.count(".") > 1 else Decimal(digits)


def _fraction(found: re.Match[str]) -> Decimal:
    if found["vulgar"]:
        top, bottom = unicodedata.normalize("NFKD", found["vulgar"]).split("\u2044")
    else:
        top = found["over"] or found["top"] or found["numerator"]
        bottom = found["under"] or found["bottom"] or found["denominator"]
        top, bottom = top.strip("{}"), bottom.strip("{}")
    whole = ARITHMETIC.fma(Decimal(found["units"] or 0), Decimal(bottom), Decimal(top))
    return ARITHMETIC.divide(whole, ARITHMETIC.plus(Decimal(bottom)))
