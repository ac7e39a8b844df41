"""Seeded promptfoo tests, each an output with assertions that it nearly passes or nearly fails."""

import json
import random

TEXTS = [
    *("Paris", "paris", " Paris", "Paris\n\n", "The capital is Paris.", "PARIS, France"),
    *("Straße", "STRASSE", "İstanbul", "ÉCOLE", "雪が降る", "red, green and blue", "a,b", "No"),
    *("42", "42.0", "-7", "٤٢", "1e3", "007", "true", "null", "one two\tthree\nfour", "x\u00a0y"),
    *('say "hi"', "back\\slash", "a.b", "50% <b>off</b>", "kitten", "sitting", "line\r\nbreak"),
]
DOCUMENTS = [
    *('{"a": 1, "b": [1, 2]}', '{"b": [1, 2], "a": 1.0}', '{"a": true, "b": [1, 2]}', "[1, 2]"),
    *('{"a": 1, "b": [2, 1]}', ' {"a": "x"} ', '```json\n{"a": 1}\n```', 'It is {"a": 2} or so'),
    *('{"b": 1} and {"a": 3}', "NaN", '"text"', "3", "plain", '{"mail": "no"}', '[{"a": 1}]'),
    '{"mail": "a@example.com", "a": 0}',
]
SCHEMAS = [
    None,
    None,
    {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}},
    {"type": "array", "items": {"type": "number"}},
    {"type": "object", "properties": {"mail": {"type": "string", "format": "email"}}},
    '{"type": "object", "required": ["b"]}',
    "type: object\nrequired: [a]",
]
PATTERNS = [
    *(r"^Paris$", r"[Pp]aris\b", r"^\d+$", r"^\w+$", r"\s", r"(?<n>\d)\.\d", r"red.*blue", "/a/i"),
    *(r"two.three", r"three.four", r"^four", r"[^\x00-\x7f]", r"\bb\b", r"(t)\1", r"line.\n"),
]
CODE = [
    *("len(output) > 5", "output.isupper()", "len(output) / 40", "0", "'true'", "'False'", "None"),
    *("int(output) > 0", "json.loads(output) == 42", "'0.5'", "'maybe'", "math.pi > 3"),
    "output == context['vars']['out']",
    "context['prompt'] == output",
    "{'pass': 'a' in output, 'score': 0.25, 'reason': 'r'}",
    "{'pass': True, 'score': 0, 'reason': 'r'}",
    "{'pass': True}",
    "json.dumps({'pass': False, 'score': 1, 'reason': 'r'})",
    "words = output.split()\nif not words:\n    return False\nreturn len(words) < 3\n",
    "len(output) > 2\n",
]


def tests(count, seed=7):
    chance = random.Random(seed)
    return [_test(number, chance) for number in range(count)]


def _test(number, chance):
    output = chance.choice(DOCUMENTS if chance.random() < 0.25 else TEXTS)
    test = {"description": f"test {number}", "vars": {"out": output, "word": _part(output, chance)}}
    test["assert"] = [_assertion(output, chance)]
    if chance.random() < 0.35:
        test["assert"] += [_weighted(output, chance) for _ in range(chance.randint(1, 3))]
        if chance.random() < 0.6:
            test["threshold"] = chance.choice([0, 0.25, 0.5, 0.6, 0.75, 1])
    return test


def _weighted(output, chance, nested=False):
    if not nested and chance.random() < 0.25:
        members = [_assertion(output, chance), _weighted(output, chance, nested=True)]
        assertion = {"type": "assert-set", "assert": members}
        if chance.random() < 0.6:
            assertion["threshold"] = chance.choice([0, 0.5, 0.7])
    else:
        assertion = _assertion(output, chance)
    return {**assertion, "weight": chance.choice([0, 0.5, 1, 2, 3])}


def _part(output, chance):
    """Text that is in the output, perhaps in another case, or else some other text."""
    text = output if chance.random() < 0.7 else chance.choice(TEXTS)
    start = chance.choice([0, chance.randrange(len(text))])
    part = text[start : start + chance.randint(2, 8)]
    part = chance.choice([part, part, part.upper(), part.lower()])
    return part if part.strip() else "x"


def _assertion(output, chance):
    def parts():
        found = [_part(output, chance) for _ in range(chance.randint(1, 3))]
        as_text = ", ".join(json.dumps(p) if set(p) & set(',"') else p for p in found)
        return chance.choice([found, [*found, 42], ["{{word}}"], as_text])

    def near():
        return chance.choice([output, output, output.strip(), output.lower(), chance.choice(TEXTS)])

    words = len(output.split()) + chance.choice([-1, 0, 0, 1])
    kinds = {
        "equals": lambda: chance.choice([near(), near(), "{{out}}", 42.0, True]),
        "contains": lambda: chance.choice([_part(output, chance), "{{ word }}", 42, "\n", " "]),
        "icontains": lambda: chance.choice([_part(output, chance), "ß", "ss", "i̇"]),
        "starts-with": lambda: chance.choice([_part(output, chance), _part(output, chance), " "]),
        "regex": lambda: chance.choice(PATTERNS),
        "levenshtein": near,
        "word-count": lambda: chance.choice(
            [words, {"min": words or 1}, {"min": 1, "max": words + 1}]
        ),
        "python": lambda: chance.choice(CODE),
        **dict.fromkeys(["contains-any", "contains-all", "icontains-any", "icontains-all"], parts),
    }
    if output in DOCUMENTS and chance.random() < 0.8:
        kinds = dict.fromkeys(["is-json", "contains-json"], lambda: chance.choice(SCHEMAS))
        kinds["equals"] = lambda: chance.choice([{"a": 1, "b": [1, 2]}, [1, 2], {"a": 1}])
    kind = chance.choice([*kinds, *["python"] * ("python" in kinds)])
    assertion = {"type": chance.choice(["", "", "not-"]) + kind}
    if (value := kinds[kind]()) is not None:
        assertion["value"] = value
    if kind in ("levenshtein", "python") and chance.random() < 0.5:
        assertion["threshold"] = chance.choice([0, 0.2, 0.5] if kind == "python" else [0, 1, 2.5])
    return assertion
