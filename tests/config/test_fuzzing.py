"""Whatever an evalfile holds, loading it gives a plan or a UsageError."""

import copy
import json
import os
import random

import pytest
import yaml

from evalrun import config
from evalrun.core.errors import UsageError

ROUNDS = int(os.environ.get("EVALRUN_FUZZ_ROUNDS", "150"))

EVALFILE = """
targets:
  a: &a {provider: ollama, model: m, base_url: "${U:-http://127.0.0.1:1/v1}", headers: {k: v}}
  b: {<<: *a, params: {seed: 1}, timeout: 2s, price: {input: 1, output: 2}, system: "{{ input }}"}
  c: {combo: cascade, of: [a, echo], accept: [{judge: ok, by: a}], extract: last_number}
  d: {combo: weighted, of: [c, {combo: fusion, of: [a, b], judge: a}], weights: [1, 2]}
  e: {provider: recorded, file: answers.json}
  f: {provider: http, url: "http://127.0.0.1:1", body: {q: "{{ prompt }}"}, answer: a.b}
  g: {provider: exec, command: [node, bot.js]}
judge: a
baseline: b.json
suites:
  s:
    system: {file: text.txt}
    prompt: [{role: user, content: "{{ q | upper }}"}]
    expect: [{not: {contains: "{{ q }}"}}, {judge: [Kind], by: [a, b], min: 50%}]
    tools: [{name: t, result: {a: 1}, parameters: {type: object}}]
    targets: [a, d, e, f]
    paths: [src]
    cases:
      - {id: one, vars: {q: {file: text.txt}}, tags: [x], expect: [{f1: a, min: 1%, name: n}]}
      - {vars: {q: 1}, turns: [{input: a, expect: [{any: [{number: 1}, {length: {min: 1}}]}]}]}
      - vars: {q: 1}
        input: {messages: [{role: user, content: [{type: text, text: a}]}], max_tokens: 1}
        expected: {strategy: regex, value: a}
      - {file: rows.csv, encoding: utf-8}
thresholds:
  - {suite: s, target: [a], tag: x, check: n, min_pass_rate: 90%, max_cost: $1}
"""
ODD = [
    *[
        None,
        True,
        0,
        -1,
        1.5,
        1e308,
        10**400,
        2.0,
        "",
        " ",
        "a",
        "\0",
        "{{",
        "${X}",
        "5s\n",
        "x" * 5000,
    ],
    *["..", "*", "[", "echo", "a.py:f", "builtin:", "<function>1:f", "\ud800", "{{ 1 / 0 }}"],
    *[
        [],
        {},
        [[]],
        [None],
        [{}],
        ["a"],
        {"file": "text.txt"},
        {"file": None},
        {"python": "a.py:f"},
    ],
]
SPLINTERS = [*"{}[]:,-#&*!|>'\"%@`?\t\n \\\0\x85\ufeff", "<<: ", "*a", "---\n", "{{", "${"]


@pytest.fixture(autouse=True)
def files(project):
    project.write("text.txt", "text")
    project.write("rows.csv", "q\n1\n")
    project.write("answers.json", {"one": "a"})


def spots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from spots(node[key])


def mutated(document, chance):
    document = copy.deepcopy(document)
    for _ in range(chance.randint(1, 2)):
        (node, key), (other, other_key) = chance.choices(list(spots(document)), k=2)
        move = chance.random()
        if move < 0.15:
            del node[key]
        elif move < 0.3 and isinstance(node, dict) and isinstance(other, dict):
            node[other_key] = copy.deepcopy(other[other_key])
        else:
            node[key] = copy.deepcopy(other[other_key] if move < 0.5 else chance.choice(ODD))
    return document


def outcome(action, *arguments, **keywords):
    try:
        action(*arguments, **keywords)
    except UsageError as error:
        assert "error: " in str(error)
        return "refused"
    return "loaded"


def test_damaged_text(load):
    assert load(EVALFILE).suites[0].total == 4
    chance, outcomes = random.Random(1), set()
    for _ in range(ROUNDS):
        at = chance.randrange(len(EVALFILE))
        text = EVALFILE[:at] + chance.choice(SPLINTERS) + EVALFILE[at + chance.randrange(4) :]
        outcomes.add(outcome(load, text.encode()))
    assert outcomes == {"loaded", "refused"}


def test_damaged_structure(load):
    chance, document = random.Random(2), yaml.safe_load(EVALFILE)
    texts = (json.dumps(mutated(document, chance)).encode() for _ in range(ROUNDS))
    assert {outcome(load, text) for text in texts} == {"loaded", "refused"}


@pytest.mark.parametrize("trusted", [True, False])
def test_damaged_suites_from_the_api(load, trusted):
    chance, suite = random.Random(3), yaml.safe_load(EVALFILE)["suites"]["s"]
    suite = {"prompt": "{{ q }}", "tools": suite["tools"], "cases": suite["cases"][1:3]}
    theirs = {"name": "a", "cases": [suite["cases"][1]]}
    suites = (mutated(chance.choice([suite, theirs]), chance) for _ in range(ROUNDS))
    outcomes = {outcome(config.validate_suite, each, trusted=trusted) for each in suites}
    assert outcomes == {"loaded", "refused"}


@pytest.mark.parametrize("name", ["rows.json", "rows.yaml"])
def test_damaged_case_files(project, load, name):
    chance = random.Random(4)
    rows = [{"q": 1, "id": 1, "tags": "a", "input": "a", "expect": [{"exact": "a"}], "model": "m"}]
    rows += yaml.safe_load(EVALFILE)["suites"]["s"]["cases"][:3]
    project.evalfile(
        f"targets: {{t: echo}}\nsuites: {{s: {{prompt: '{{{{ q }}}}', cases: {name}}}}}"
    )
    outcomes = set()
    for _ in range(ROUNDS):
        project.write(name, json.dumps(mutated(rows, chance)).encode())
        outcomes.add(outcome(load))
    assert outcomes == {"loaded", "refused"}
