"""Checks that compare text."""

from itertools import compress
from operator import not_
from unicodedata import normalize

from evalrun.checks.extraction import given_list
from evalrun.checks.records import (
    IGNORE_CASE,
    LONGEST_QUOTED,
    TRIM,
    Check,
    CheckInput,
    CheckVerdict,
    its_value,
    quoted,
)
from evalrun.core.fragments import among, defined, either, mapping, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.secrets import mask
from evalrun.core.text import as_text, plural, shorten

_AROUND = 40
_LOOKS_ALIKE = "only look-alike characters differ, such as a no-break space or a separate accent"
_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\uff07", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\uff02", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\ufe63\uff0d", "-"),
        **dict.fromkeys(["\xa0", *map(chr, range(0x2000, 0x200B)), *"\u202f\u205f\u3000"], " "),
        **dict.fromkeys("\xad\u200b\u200e\u200f\u2060\ufeff", ""),
        "\u2026": "...",
    }
)


def exact(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    text, value = comparable(seen.text, spec, False), comparable(spec.value, spec, False)
    reason = ""
    if text != value and text.lower() == value.lower():
        reason = "only letter case differs (ignore_case: true would pass)"
    elif text != value and text.split() == value.split():
        reason = "only whitespace differs"
    elif text != value and normalize("NFKC", text) == normalize("NFKC", value):
        reason = _LOOKS_ALIKE
    if text != value and len(spec.value) > LONGEST_QUOTED:
        whole, wanted = (comparable(mask(each), spec, False) for each in (seen.text, spec.value))
        reason = "; ".join(filter(None, [reason, _parting(whole, wanted)]))
    return CheckVerdict(text == value, f"exactly {quoted(spec.value)}", reason)


def contains(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    [(text, value)] = _loosely(seen.text, [spec.value], spec)
    found = value in text
    nearly = not found and normalize("NFKC", value) in normalize("NFKC", text)
    reason = "" if found else _LOOKS_ALIKE if nearly else _near_miss(seen, spec)
    return CheckVerdict(found, f"text containing {quoted(spec.value)}", reason)


def contains_any(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    values = _texts(spec)
    found = list(compress(values, _held(seen.text, values, spec)))
    reason = f"found {_listed(found)}" if found else ""
    return CheckVerdict(bool(found), f"text containing one of {_listed(values)}", reason)


def contains_all(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    values = _texts(spec)
    missing = list(compress(values, map(not_, _held(seen.text, values, spec))))
    reason = f"missing {_listed(missing)}" if missing else ""
    return CheckVerdict(not missing, f"text containing all of {_listed(values)}", reason)


def starts_with(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    [(text, value)] = _loosely(seen.text, [spec.value], spec)
    found = text.strip(_trimmed(spec)).startswith(value.lstrip(_trimmed(spec)))
    reason = "" if found else _near_miss(seen, spec)
    return CheckVerdict(found, f"text starting with {quoted(spec.value)}", reason)


def ends_with(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    [(text, value)] = _loosely(seen.text, [spec.value], spec)
    found = text.strip(_trimmed(spec)).endswith(value.rstrip(_trimmed(spec)))
    reason = "" if found else _near_miss(seen, spec)
    return CheckVerdict(found, f"text ending with {quoted(spec.value)}", reason)


def length(seen: CheckInput, spec: CheckSpec) -> CheckVerdict:
    unit = spec.options.get("unit", "characters")
    text = seen.text.strip()
    count = len(text.split() if unit == "words" else text.splitlines() if unit == "lines" else text)
    least, most = _limits(spec)
    noun = unit.removesuffix("s")
    if most is None:
        expected = f"at least {plural(least, noun)}"
    else:
        lead = "exactly" if least == most else f"{least:,} to" if least else "at most"
        expected = f"{lead} {plural(most, noun)}"
    fits = least <= count and (most is None or count <= most)
    return CheckVerdict(fits, expected, f"it has {plural(count, noun)}")


def plain_punctuation(text: str) -> str:
    """`text` with its quotes, dashes and spaces as a keyboard types them."""
    return text if text.isascii() else normalize("NFC", text).translate(_TYPOGRAPHY)


def _loosely(text: str, values: list[str], spec: CheckSpec) -> list[tuple[str, str]]:
    """The answer and each of `values`, in the forms that are compared."""
    lowers = spec.options.get("ignore_case", True)
    folds = spec.options.get("ignore_typography", lowers)
    text = text.lower() if lowers else text
    plain, pairs = plain_punctuation(text) if folds else text, []
    for value in values:
        cased = value.lower() if lowers else value
        if value.isascii() or not folds:
            pairs.append((plain, cased))
        elif any(map(str.isalnum, value)):
            pairs.append((plain, plain_punctuation(cased)))
        else:  # Whoever looks for a curly quote or a long dash alone means that very mark.
            pairs.append((text, cased))
    return pairs


def _near_miss(seen: CheckInput, spec: CheckSpec) -> str:
    """Where the answer leaves a value that is too long to be quoted whole."""
    if len(spec.value) <= LONGEST_QUOTED:
        return ""
    [(text, value)] = _loosely(mask(seen.text), [mask(spec.value).strip()], spec)
    start = text.find(value[:_AROUND])
    return "" if start < 0 or value in text else _parting(text[start:], value)


def _parting(text: str, value: str) -> str:
    """Both must be masked already, as a cut can split a key."""
    if text == value:
        return ""
    pairs = enumerate(zip(text, value, strict=False))
    same = next((n for n, (a, b) in pairs if a != b), min(len(text), len(value)))
    around = slice(max(0, same - _AROUND), same + _AROUND)
    return f"at character {same + 1:,} it should read {value[around]!r}, and reads {text[around]!r}"


def _held(text: str, values: list[str], spec: CheckSpec) -> list[bool]:
    return [part in whole for whole, part in _loosely(text, values, spec)]


def comparable(text: str, spec: CheckSpec, ignore_case: bool) -> str:
    """`text` after the check's `trim` and `ignore_case`, the latter with this default."""
    # Not casefold, by which "Straße" would hold "ss".
    cased = text.lower() if spec.options.get("ignore_case", ignore_case) else text
    return cased.strip(_trimmed(spec))


def _trimmed(spec: CheckSpec) -> str | None:
    """The argument for `strip`."""
    return None if spec.options.get("trim", True) else ""


def _texts(spec: CheckSpec) -> list[str]:
    return [as_text(item) for item in given_list(spec.value, spec.kind)]


def _listed(texts: list[str]) -> str:
    return shorten(", ".join(map(quoted, texts)), 400)


def _limits(spec: CheckSpec) -> tuple[int, int | None]:
    if isinstance(spec.value, dict):
        return spec.value.get("min", 0), spec.value.get("max")
    return 0, spec.value


def _refuse_blank(spec: CheckSpec) -> str:
    # A line break or tab is worth looking for; spaces alone are a blank cell.
    ignored = " \xa0" if spec.kind == "contains" or _trimmed(spec) == "" else None
    return "" if spec.value.strip(ignored) else f"'{spec.kind}' is empty, so it cannot fail"


def _refuse_blank_item(spec: CheckSpec) -> str:
    texts = _texts(spec)
    if texts and all(text.strip(" \xa0") for text in texts):
        return ""
    return f"'{spec.kind}' has an empty text or none at all, so it tests nothing"


def _refuse_limits(spec: CheckSpec) -> str:
    least, most = _limits(spec)
    if most is None:
        return "" if least else "'length' has no limit, so it cannot fail"
    return f"'length' cannot pass: min {least} is above max {most}" if least > most else ""


_LOOSE = {
    "ignore_case": IGNORE_CASE,
    "ignore_typography": typed(
        "boolean",
        "Take curly quotes, special dashes and special spaces for plain ones. Default: as "
        "ignore_case.",
    ),
}

CHECKS = {
    "exact": Check(
        exact,
        value=defined(
            "text_or_file", "Passes when the answer equals this text, outer whitespace aside."
        ),
        options={"trim": TRIM, "ignore_case": IGNORE_CASE},
        file="text",
        tells=its_value,
        stores_value=True,
        instant=True,
    ),
    "contains": Check(
        contains,
        _refuse_blank,
        value=typed("string", "Passes when the answer holds this text."),
        options=_LOOSE,
        finds=True,
        searches=True,
        tells=its_value,
        stores_value=True,
        instant=True,
    ),
    "contains_any": Check(
        contains_any,
        _refuse_blank_item,
        value=defined("texts", "Passes when the answer holds one of these texts."),
        options=_LOOSE,
        templates="data",
        finds=True,
        searches=True,
        tells=lambda spec: _texts(spec)[0],
        instant=True,
    ),
    "contains_all": Check(
        contains_all,
        _refuse_blank_item,
        value=defined("texts", "Passes when the answer holds all of these texts."),
        options=_LOOSE,
        templates="data",
        finds=True,
        searches=True,
        tells=lambda spec: " ".join(_texts(spec)),
        instant=True,
    ),
    "starts_with": Check(
        starts_with,
        _refuse_blank,
        value=typed("string", "Passes when the answer starts with this text."),
        options={"trim": TRIM, **_LOOSE},
        tells=its_value,
        instant=True,
    ),
    "ends_with": Check(
        ends_with,
        _refuse_blank,
        value=typed("string", "Passes when the answer ends with this text."),
        options={"trim": TRIM, **_LOOSE},
        tells=its_value,
        instant=True,
    ),
    "length": Check(
        length,
        _refuse_limits,
        value=either(
            "Passes when the answer is at most this long, or within {min, max}.",
            {"type": "integer", "minimum": 0},
            mapping(
                min=typed("integer", "The least length.", minimum=0),
                max=typed("integer", "The greatest length.", minimum=0),
            )
            | {"minProperties": 1},
        ),
        options={
            "unit": among(
                ["characters", "words", "lines"], "What length counts. Default characters."
            )
        },
        instant=True,
    ),
}
