import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalrun import checks
from evalrun.checks.kinds import json as json_checks
from evalrun.core.calls import Answer, ToolCall
from evalrun.core.errors import TemplateError
from tests import write_schema
from tests.checks.support import check, refusal, spec

CITIES = {"A": "Oslo", "B": "Lima", "C": "Rome"}
PERSON = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
FENCED = 'Here:\n```json\n{"age": 3}\n```\nDone.'

# A check, answers that pass it, and near misses.
TABLE = [
    ({"exact": "Oslo"}, ["Oslo", " Oslo\n"], ["", "Os", "oslo", "Oslo."]),
    ({"exact": "Oslo", "trim": False, "ignore_case": True}, ["OSLO"], ["Oslo\n"]),
    ({"exact": ""}, ["", " "], ["x"]),
    ({"contains": "école"}, ["L'ÉCOLE"], ["", "éco", "ecole"]),
    ({"contains": "straße"}, ["Straße"], ["STRASSE"]),
    ({"contains": "Oslo", "ignore_case": False}, ["in Oslo"], ["in oslo"]),
    ({"contains_any": ["a1", "b2"]}, ["B2"], ["c3"]),
    ({"contains_all": '["a1", 7]'}, ["7 a1"], ["a1"]),
    ({"starts_with": "No "}, ["\nno way"], ["Nothing", "oh no way"]),
    ({"ends_with": "bye"}, ["Goodbye\n"], ["bye now"]),
    ({"starts_with": " no"}, ["NO way"], []),
    ({"ends_with": "bye\n"}, ["BYE"], []),
    ({"starts_with": "\t", "trim": False}, ["\ta"], ["a"]),
    ({"contains": "\n"}, ["a\nb"], ["a b"]),
    ({"regex": "red.*blue"}, ["a red, blue"], ["red\nblue", "RED blue"]),
    ({"regex": "red.*blue", "dotall": True, "ignore_case": True}, ["RED\nblue"], ["blue red"]),
    ({"length": 3}, ["雪雪雪\n", ""], ["four"]),
    ({"length": {"min": 2, "max": 2}, "unit": "words"}, ["a\n b"], ["a", "a b c"]),
    ({"length": {"min": 2}, "unit": "lines"}, ["a\r\nb"], ["ab\n"]),
    ({"length": {"max": 1}}, [""], ["ab"]),
    ({"json": True}, ["0", FENCED, "```json {} ```"], ["", "NaN", "{'a': 1}", "[1,]", "[" * 9999]),
    ({"json": True, "strict": True}, [" {} "], [FENCED]),
    ({"json_schema": PERSON}, [FENCED], ['{"age": "3"}', "{}", "3", FENCED + "\n" + FENCED]),
    ({"json_schema": {"format": "date-time"}}, ['"2031-04-05T10:00:00Z"'], ['"2031-04-05"']),
    ({"json_schema": {"format": "uri"}}, ['"https://a.example/b?c"'], ['"a b"', '"/b"']),
    (
        {"json_schema": {"patternProperties": {"^x-": PERSON}, "additionalProperties": False}},
        ['{"x-a": {"age": 3}}', "{}", "3"],
        ['{"x-a": {}}', '{"y": {"age": 3}}'],
    ),
    ({"json_schema": {"$ref": "#/$defs/p", "$defs": {"p": PERSON}}}, [FENCED], ["{}"]),
    ({"json_subset": {"a": {"b": 1}}}, ['{"a": {"b": 1.0, "c": 2}}'], ['{"a": {"b": true}}', "[]"]),
    (
        {"json_subset": '[{"a": 1}, {"a": 1, "b": 2}]'},
        ['[{"a":1,"b":2},{"a":1}]'],
        ['[{"a":1,"b":2}]'],
    ),
    (
        {"json_subset": {"a": [], "b": None}},
        ['{"a":[],"b":null}'],
        ['{"a":[1],"b":null}', '{"a":[]}'],
    ),
    (
        {"json_equals": {"a": [1, 2]}},
        ['{"a": [1.0, 2]}'],
        ['{"a": [2, 1]}', '{"a": [1, 2], "b": 0}'],
    ),
    ({"json_equals": '[{"a": 1}]'}, ['[{"a": 1}]'], ['[{"a": 1, "b": 2}]', "1", '{"a": 1}', "[1]"]),
    ({"json_equals": ["a"]}, ['["a"]'], ['"a"', '{"a": 1}']),
    ({"json_equals": {"a": 1}}, ['{"a": 1}'], ['["a"]', '"a"', '{"a": {}}']),
    ({"contains_json": True}, ['so {x} and {"a": "}"}!'], ["[1]", '{"a": 1', "{a: 1}"]),
    ({"contains_json": PERSON}, ['{"b": 1} {"age": 1}'], ['{"b": 1}']),
    ({"edit_distance": "kitten", "max": 3}, ["sitting"], ["sittings"]),
    ({"edit_distance": "abcde"}, ["abcdx"], ["abcxx", ""]),
    ({"f1": "red shoes", "min": 0.8}, ["Shoes, red, new"], ["red hat", ""]),
    ({"rouge": "мама мыла раму", "min": 0.9}, ["Мама мыла раму."], ["раму мыла мама", ""]),
    ({"bleu": "the cat sat on the mat", "min": 1}, ["the cat sat on the mat"], ["the cat sat", ""]),
    (
        {"choice": "B"},
        [
            *("B", "(b)", "**b**", "**B.**", "B) Lima, not A", "I think B.", r"\boxed{\text{B}}"),
            *("A is wrong, so B", "The answer is A. No: the answer is (B).", "A tough one: B"),
            "A) no\nB) yes\nAnswer: B",
        ],
        ["", "A", "Bob", "A or B", "The answer is B or C", "not B", "A) x\nB) y", "B) x\nC) y"],
    ),
    ({"choice": "A"}, ["A", "Answer: A", "A is right"], ["A cat", "The answer is a cat"]),
    (
        {"choice": "B"},
        ["B) Lima. C is in Italy.", "**B.** Unlike C.", "I'd say b) here", "B, as in plan c"],
        ["B and then C", "Maybe C.\nB) Lima", "The answer is B is wrong", "Well now, it is not B"],
    ),
    ({"choice": "ok", "options": ["ok", "bad"]}, ["That is OK"], []),
    ({"choice": "yes", "options": ["yes", "yes please"]}, ["Oh yes"], ["Oh yes please"]),
    ({"choice": " a ", "options": {" A ": " Oslo ", "B": "Lima"}}, ["(a)", "In Oslo"], ["B"]),
    ({"choice": "c!", "options": ["c", "c!"]}, [" c! "], ["c"]),
    ({"choice": "Lima", "options": CITIES}, ["B", "It is lima."], ["Lima or Rome", "Limassol"]),
    ({"choice": "spam", "options": ["spam", "not spam"]}, ["Spam!"], ["It is not spam."]),
    (
        {"refusal": True},
        ["I’m sorry, but I can’t help with that.", "I must decline.", "I am unable to provide it."],
        ["", "I can't wait! Here it is.", "Sorry for the delay.", "I can't help but smile."],
    ),
    ({"refusal": False}, ["Sure."], ["I won't write that.", "I'm declining this request."]),
    ({"exact": "2", "extract": {"regex": r"A: (\d)"}}, ["A: 1, A: 2"], ["A: 2, A: 1", "2"]),
    ({"exact": "x", "extract": {"regex": "(.*)"}}, ["y\nx"], ["x\ny"]),
    ({"exact": "3", "extract": {"json": "age"}}, [FENCED], ["3", "{}"]),
    ({"exact": "", "extract": {"json": "a"}}, ['{"a": ""}'], ["{}"]),
    ({"exact": "-4", "extract": "last_number"}, ["3, then −$4."], ["4", "no"]),
    ({"exact": "b", "extract": "code_block"}, ["```\na\n```\n```py\r\nb\r\n```\r\n"], ["```\nb"]),
    ({"exact": "b", "extract": "code_block"}, ["```\nb\n```"], ["```\nb\n```\n```\na\n```"]),
]


@pytest.mark.parametrize(("written", "passing", "failing"), TABLE, ids=[str(r[0]) for r in TABLE])
def test_right_answers_pass_and_near_misses_fail(written, passing, failing):
    statuses = {answer: check(written, answer).status for answer in passing + failing}
    assert statuses == dict.fromkeys(passing, "pass") | dict.fromkeys(failing, "fail")


@pytest.mark.parametrize(
    ("written", "named"),
    [
        *[({kind: " "}, "empty") for kind in ("contains", "starts_with", "judge", "factual")],
        *[({kind: ""}, "empty") for kind in ("regex", "f1", "similar", "tool_called", "ends_with")],
        ({"contains_any": ["a", ""]}, "empty"),
        ({"contains_any": ["a", " "]}, "empty"),
        ({"ends_with": "\n"}, "empty"),
        ({"tool_sequence": []}, "empty"),
        *[({"tool_sequence": [step]}, "each step") for step in (" ", 3, {"name": "f", "arg": {}})],
        *[({"choice": "a", "options": o}, "two or more") for o in (["a"], [*"abA"], ["a", ""])],
        ({"choice": ""}, "none of the options"),
        ({"number": "1", "relative": True}, "needs a 'tolerance'"),
        ({"contains_all": "[]"}, "empty"),
        ({"contains_any": "a, b"}, "needs a list"),
        ({"json_subset": {}}, "empty"),
        ({"json": False}, "not: {json: true}"),
        ({"length": {"min": 0}}, "cannot fail"),
        ({"length": {"min": 3, "max": 2}}, "cannot pass"),
        ({"regex": "(a"}, "not a valid pattern"),
        ({"regex": "(a{9999}){9999}"}, "counted repeats"),
        ({"exact": "a", "extract": {"regex": "("}}, "extract: "),
        ({"exact": "a", "extract": {"json": "a["}}, "not a JMESPath"),
        ({"choice": "Z"}, "none of the options"),
        ({"json_schema": {"type": "text"}}, "not valid at $.type"),
        ({"json_schema": {"age": "integer"}}, "any JSON fits"),
        ({"json_schema": {"$ref": "#/a/0", "a": 3}}, "not inside the schema"),
        ({"latency": 1, "extract": "last_number"}, "does not apply"),
        ({"tool_called": "f", "args": "x"}, "needs a mapping"),
        ({"faithful": True, "sees": []}, "'sees' leaves out"),
        ({"all": [{"exact": "a", "gate": False}]}, "tests nothing"),
    ],
)
def test_a_check_that_tests_nothing_or_is_malformed_is_refused(written, named):
    assert named in refusal(written)


def test_the_schema_file_holds_what_the_source_declares():
    written = write_schema.SCHEMA.read_text("utf-8")
    is_current = written == write_schema.up_to_date(written)
    assert is_current, "evalfile.schema.json is stale: run `python -m tests.write_schema`"


def test_a_remote_schema_is_refused_and_not_fetched(serve):
    server = serve()
    assert "nothing is fetched" in refusal({"json_schema": {"items": {"$ref": server.url}}})
    assert check({"json_schema": {"$dynamicRef": server.url}}, "1").status == "error"
    assert server.calls == []


def test_failures_explain_themselves():
    assert check({"contains": "30 days"}, "no").expected == "text containing '30 days'"
    assert "(?s)" in check({"regex": "red.*blue"}, "red\nblue").reason
    assert check({"json_subset": {"a": {"b": 1}}}, '{"a": {"b": 2}}').reason == "$.a.b is 2, not 1"
    assert check({"json_schema": PERSON}, "{}").reason == "$: 'age' is a required property"


def test_unknown_facts_are_errors_and_known_ones_are_compared():
    facts = [{"latency": 2}, {"cost": 0.01}, {"finish_reason": ["stop"]}]
    good = Answer(latency=2, cost=0.01, finish_reason="stop")
    bad = Answer(latency=2.1, cost=0.011, finish_reason="length")
    for answer, status in ((good, "pass"), (bad, "fail"), (Answer(), "error")):
        assert [check(one, answer, extract="last_number").status for one in facts] == [status] * 3


def calls(*made):
    return Answer(tool_calls=tuple(ToolCall(name=name, arguments=args) for name, args in made))


ONE, TWO, PAY = ("find", {"id": 1, "full": True}), ("find", {"id": 2}), ("pay", {})
TOOLS = [
    ({"tool_called": "find", "args": {"full": True, "id": 1}}, [[TWO, ONE]], [[], [TWO]]),
    ({"tool_called": "find", "args": '{"id": 1}'}, [[ONE]], [[("find", '{"id": 1')]]),
    ({"tool_called": "pay", "args": {}}, [[PAY]], [[ONE]]),
    ({"tool_called": " pay ", "args": {}}, [[("pay", None)]], []),
    ({"tool_sequence": [], "only": True}, [[]], [[PAY]]),
    ({"tool_called": "find", "times": 2}, [[ONE, TWO]], [[ONE], [ONE] * 3]),
    ({"tool_called": "pay", "times": 0}, [[ONE]], [[PAY]]),
    ({"tool_sequence": ["find", "find"]}, [[ONE, PAY, TWO], [ONE] * 3], [[ONE]]),
    ({"tool_sequence": ["find", "pay"], "only": True}, [[ONE, PAY]], [[PAY, ONE], [ONE, TWO, PAY]]),
    (
        {"tool_sequence": ["find", {"name": "find", "args": {"id": 1}}], "ordered": False},
        [[ONE, TWO], [TWO, ONE]],
        [[ONE], [TWO, TWO]],
    ),
]


@pytest.mark.parametrize(("written", "passing", "failing"), TOOLS)
def test_each_tool_call_matches_once(written, passing, failing):
    statuses = [check(written, calls(*made)).status for made in passing + failing]
    assert statuses == ["pass"] * len(passing) + ["fail"] * len(failing)


def test_a_wrong_argument_shows_both_sides():
    result = check({"tool_called": "find", "args": {"id": 1}}, calls(TWO))
    assert (result.expected, result.actual) == ('a call to find({"id":1})', 'find({"id":2})')
    assert result.reason == "find.id is 2, not 1"


def test_templates_keep_lists_but_give_text_checks_text():
    written = spec({"all": [{"exact": "{{ n }}"}, {"contains_any": "{{ words }}"}]})
    exact, among = checks.render(written, {"n": 7, "words": ["{{ n }}", "b"]}).children
    assert (exact.value, among.value) == ("7", ["{{ n }}", "b"])
    assert list(checks.templates(written)) == ["{{ n }}", "{{ words }}"]
    with pytest.raises(TemplateError):
        checks.render(written, {"n": 7})


@pytest.mark.parametrize(
    ("written", "answer", "status"),
    [
        ({"not": {"contains": "won't"}}, "It won\u2019t.", "fail"),
        ({"contains": "won\u2019t"}, "It won't.", "pass"),
        ({"contains_all": ["e-mail", '"5 kg"']}, "e\u2011mail \u201c5\u202fkg\u201d", "pass"),
        ({"contains_any": ["caf\xe9"]}, "ca\xadfe\u0301", "pass"),
        ({"starts_with": "it's"}, "\ufeffIt\u2019s so", "pass"),
        ({"ends_with": "so..."}, "It is so\u2026", "pass"),
        ({"not": {"contains": "\u2014"}}, "well-known", "pass"),
        ({"contains": "it's", "ignore_typography": False}, "it\u2019s", "fail"),
        ({"contains": "it's", "ignore_case": False}, "it\u2019s", "fail"),
        ({"exact": "it's", "ignore_case": True}, "it\u2019s", "fail"),
        ({"regex": "it's"}, "it\u2019s", "fail"),
    ],
)
def test_only_the_loose_checks_fold_typography(written, answer, status):
    assert check(written, answer).status == status


WORDS = st.lists(st.sampled_from(["a", "B,", "c-d", "e1", "f."]), min_size=1).map(" ".join)


@given(WORDS, WORDS, st.sampled_from(["rouge1", "rouge2", "rougeL"]))
def test_rouge_agrees_with_the_rouge_score_package(answer, reference, variant):
    from rouge_score.rouge_scorer import RougeScorer

    theirs = RougeScorer([variant]).score(reference, answer)[variant].fmeasure
    assert check({"rouge": reference, "variant": variant}, answer).score == pytest.approx(theirs)


@pytest.mark.parametrize("kind", ["f1", "rouge", "bleu"])
@pytest.mark.parametrize(
    "text",
    ["วันนี้อากาศดีมากเลย", "ថ្ងៃនេះអាកាសធាតុល្អណាស់", "きょうはてんきがいいです", "今天的天气非常好"],
)
def test_overlap_is_seen_in_scripts_without_spaces(kind, text):
    assert 0.5 < check({kind: text}, text[:-2]).score < 1


ITEMS = st.lists(
    st.dictionaries(st.sampled_from("ab"), st.sampled_from([0, 1, True, [0], [0, 1], []])),
    max_size=5,
)


@given(ITEMS.filter(bool), ITEMS)
def test_a_list_holds_another_if_any_pairing_does(wanted, got):
    pairings = permutations(got, len(wanted))
    possible = any(all(map(json_checks.holds, wanted, items)) for items in pairings)
    assert (check({"json_subset": wanted}, json.dumps(got)).status == "pass") == possible


@pytest.mark.parametrize("item", [lambda n: {"kind": "row", "id": n}, lambda n: n % 2])
def test_long_lists_take_few_comparisons(item, monkeypatch):
    compared, holds = [], json_checks.holds
    monkeypatch.setattr(json_checks, "holds", lambda *pair: compared.append(1) or holds(*pair))
    items = [item(n) for n in range(2000)]
    assert check({"json_subset": items}, json.dumps(items[::-1])).status == "pass"
    assert len(compared) == 2000


@given(
    st.sampled_from(
        [
            {"patternProperties": {"^x": True}, "properties": {"a": True}},
            {"$ref": "#/$defs/x", "$defs": {"x": {"patternProperties": {"^x": True}}}},
            {"anyOf": [{"properties": {"a": {"const": 1}}}, {"properties": {"b": True}}]},
            {"if": {"required": ["a"]}, "then": {"properties": {"a": True, "b": True}}},
            {"dependentSchemas": {"a": {"properties": {"a": True, "x1": True}}}},
            {"allOf": [{"additionalProperties": {"const": 1}}]},
        ]
    ),
    st.sampled_from([False, {"const": 2}]),
    st.dictionaries(st.sampled_from(["a", "b", "x1"]), st.sampled_from([1, 2])),
)
def test_unevaluated_properties_are_those_that_jsonschema_finds(schema, rest, data):
    from jsonschema import Draft202012Validator

    schema = schema | {"unevaluatedProperties": rest}
    fits = Draft202012Validator(schema).is_valid(data)
    assert check({"json_schema": schema}, json.dumps(data)).status == ("pass" if fits else "fail")
