import json
import random
import shutil
import subprocess

import pytest

from evalrun.checks import deadline, javascript_regex
from evalrun.checks.kinds import regex
from evalrun.checks.records import Ungradable
from tests.checks.support import check, refusal

WORDS = r"""
\d \w \s \W \S \b \B \1 \2 \k<n> \k \A \p{L} \cA \c \x41 \u00e9 \0 \12 \8 \n
(a) (b)? (a|b)* (?:a|(b))+ (?= (?! (?<=a+) (?<!b) (?<n>a) [^] [] [^a] [a-z] [\w-b]
"""
PIECES = [
    *"ab.^$|*+?()[]{}-1Ké😀\\ſ",
    *WORDS.split(),
    *("{2}", "{1,}", "{,2}", "{2,1}", "*?", "[^\\W]", "[b-a]", "[\\b]", "(?<=(a)\\1)"),
]
LETTERS = "aaabbAk1 \n\r-{}éÉ٣😀\u212a\u017fs\xa0\ufeff\x85\\"
ORACLE = """
const rows = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(rows.map(([source, flags, texts]) => {
    try { const p = new RegExp(source, flags); return texts.map(t => p.test(t)) }
    catch { return null }
})));
"""


@pytest.mark.parametrize(
    ("source", "text", "status"),
    [
        ("a$", "a\n", "fail"),
        (r"\d", "٣", "fail"),
        (r"a\b", "aé", "pass"),
        ("^..$", "😀", "pass"),
        (r"(?<q>['x])[^]*\k<q>", "x\nx", "pass"),
        (r"\Ab", "Ab", "pass"),
    ],
)
def test_a_javascript_pattern_differs_from_pythons(source, text, status):
    assert check({"regex": source, "flavor": "javascript"}, text).status == status


@pytest.mark.parametrize("source", ["(?i)a", "(?P<n>a)", "a++", "(?>a)", "(?<n>a)(?<n>b)"])
def test_what_javascript_refuses_is_refused(source):
    assert "not a valid JavaScript pattern" in refusal({"regex": source, "flavor": "javascript"})


def ours(source, flags, texts):
    try:
        pattern = regex.compiled(source, "javascript", "i" in flags, "s" in flags)
    except Ungradable:
        return None
    units = [javascript_regex.code_units(text, "i" in flags) for text in texts]
    return deadline.patiently(lambda: [bool(regex.search(pattern, text)) for text in units])


def disagreements(count, seed):
    pick = random.Random(seed)
    rows = [
        (
            "".join(pick.choices(PIECES, k=pick.randint(1, 5))),
            pick.choice(["", "s", "i"]),
            ["".join(pick.choices(LETTERS, k=pick.randint(0, 5))) for _ in range(12)],
        )
        for _ in range(count)
    ]
    printed = subprocess.check_output(["node", "-e", ORACLE], input=json.dumps(rows).encode())
    theirs = json.loads(printed)
    return [(row, told) for row, told in zip(rows, theirs, strict=True) if ours(*row) != told]


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_random_patterns_mean_what_they_mean_in_node():
    assert disagreements(1500, seed=1) == []
