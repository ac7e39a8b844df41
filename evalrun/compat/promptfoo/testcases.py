"""Gathering the tests: from files, spreadsheets and scenarios, over `defaultTest`."""

import itertools
import json
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalrun import datasets
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.files import (
    Files,
    entries,
    field,
    javascript_function,
    place_of,
    python_function,
    shaped,
)
from evalrun.compat.promptfoo.findings import Check, Findings, quoted
from evalrun.core.errors import Place, UsageError, UserCodeError
from evalrun.core.text import shorten

# A cell that starts with any other word is an `equals`, so all of promptfoo's types are here.
_TYPES = """
agent-rubric answer-relevance bleu classifier contains contains-all contains-any contains-html
contains-json contains-sql contains-xml context-faithfulness context-recall context-relevance
conversation-relevance cost equals factuality finish-reason g-eval gleu guardrails icontains
icontains-all icontains-any is-html is-json is-refusal is-sql is-valid-function-call
is-valid-openai-function-call is-valid-openai-tools-call is-xml javascript latency levenshtein
llm-rubric meteor model-graded-closedqa model-graded-factuality moderation perplexity
perplexity-score pi python regex rouge-l rouge-n rouge-s ruby search-rubric similar similar:cosine
similar:dot similar:euclidean skill-used starts-with tool-call-f1 trace-error-spans
trace-span-count trace-span-duration trajectory:goal-success trajectory:step-count
trajectory:tool-args-match trajectory:tool-sequence trajectory:tool-used webhook word-count
"""
_TYPE = "|".join(sorted(_TYPES.split(), key=len, reverse=True))
_CELL = re.compile(rf"((?:not-)?({_TYPE}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_HAS_THRESHOLD = re.compile("answer-|context-|cost|latency|levenshtein|rouge-")
_CONFIG = re.compile(r"__config:__expected(\d{0,6}):threshold")
_TEST_KEYS = {"__description": "description", "__provideroutput": "providerOutput"}

MAX_TESTS = 200_000
_GENERATOR_SECONDS = 120
_INHERITED = ("threshold", "providers", "prompts", "provider", "assertScoringFunction")
_KEYS = {*_INHERITED, "description", "vars", "assert", "options", "metadata", "providerOutput"}
# As `wanted` columns, these keep their spelling rather than becoming a case's own keys.
_SPELLINGS = {f(w) for w in ("id", "name", "tags", "input") for f in (str, str.title, str.upper)}
_GENERATE = """
import asyncio, inspect, json, operator, runpy, sys, types
from pathlib import Path
file, name, arguments = json.load(sys.stdin)
result, sys.stdout = sys.stdout, sys.stderr
sys.path.insert(0, str(Path(file).parent))
tests = operator.attrgetter(name)(types.SimpleNamespace(**runpy.run_path(file)))(*arguments)
json.dump(asyncio.run(tests) if inspect.iscoroutine(tests) else tests, result)
"""


def test_in(row: dict[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    thresholds, metric = {}, ""
    for header, cell in row.items():
        column = header.lower()
        if not column.startswith("__"):
            test["vars"][header] = cell
        elif column.startswith("__expected"):
            test["assert"] += [assertion_in(cell.strip())] if cell.strip() else []
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        elif column in _TEST_KEYS:
            test[_TEST_KEYS[column]] = cell or None
        elif column == "__threshold":
            test["threshold"] = _number(cell)
        elif column.startswith("__metadata:") and cell.strip():
            key = header.partition(":")[2]
            items = [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", cell)]
            test["metadata"][key.removesuffix("[]")] = items if key.endswith("[]") else cell
        elif found := _CONFIG.fullmatch(column):
            thresholds[int(found[1] or 1)] = _number(cell)
        elif column == "__metric":
            metric = cell
        elif column.startswith("__config:"):
            test |= {header: cell} if cell.strip() else {}  # As an unknown key, it gets a note.
        elif not column.startswith("__metadata"):
            test["vars"][header] = cell
    for position, assertion in enumerate(test["assert"], 1):
        if metric:
            assertion["metric"] = metric
        if thresholds.get(position) is not None:
            assertion["threshold"] = thresholds[position]
    return test


def assertion_in(cell: str) -> dict[str, Any]:
    prefix, colon, rest = cell.partition(":")
    if colon and prefix in _ALIASES:
        return {"type": _ALIASES[prefix], "value": rest.strip()}
    if cell.startswith("file://") and (cell.endswith(".py") or ".py:" in cell):
        return {"type": "python", "value": cell}
    if cell.startswith("file://") and javascript_function(cell):
        return {"type": "javascript", "value": cell}
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    written, kind, threshold, value = found.groups()
    assertion = {"type": written, "value": value and value.strip()}
    if threshold:
        assertion["threshold"] = js.whole(float(threshold))
    elif kind == "similar":
        assertion["threshold"] = 0.8
    elif _HAS_THRESHOLD.match(kind):
        assertion["threshold"] = 0.75
    return assertion


def _number(cell: str) -> Any:
    """None for a blank cell. Other text stays text, and is refused with its place later."""
    number = js.number(cell.replace(",", ".")) if cell.strip() else None
    return js.whole(number) if number is None or math.isfinite(number) else cell


class Test(Struct, frozen=True, kw_only=True):
    vars: dict[str, Any]
    assertions: list[tuple[Any, Place]]
    settings: dict[str, Any]  # description, threshold, providerOutput and so on
    options: dict[str, Any]
    metadata: dict[str, Any]
    options_place: Place
    place: Place


class Tests:
    def __init__(self, files: Files, wanted: frozenset[str], findings: Findings) -> None:
        """`wanted` holds the variables that the prompts read."""
        self._files, self._wanted, self._findings = files, wanted | _SPELLINGS, findings
        self.lost: list[Check] = []  # A `todo` for each source of tests that cannot be read.
        self.default = self._test({}, Place(""))

    def read(self, config: dict[str, Any], top: Place) -> list[Test]:
        place = place_of(config, "defaultTest", top)
        default = config.get("defaultTest") or {}
        if isinstance(default, str):
            default = self._files.data(self._files.find(default, place)[0])
        self.default = self._test(default, place)
        own = self._listed(config.get("tests"), place_of(config, "tests", top))
        scenarios = self._scenarios(config.get("scenarios"), place_of(config, "scenarios", top))
        if not (own or scenarios or self.lost):
            own = [self._test({}, top)]
        within_limit(len(own) + sum(len(rows) * len(tests) for rows, tests in scenarios), top)
        own += [_over(row, test) for rows, tests in scenarios for row in rows for test in tests]
        tests = [self._with_transformed_vars(self._over_default(test)) for test in own]
        choices = [self._choices(test) for test in tests]
        within_limit(sum(math.prod(map(len, each.values())) for each in choices), top)
        return [
            replace(test, vars=dict(zip(each, values, strict=True)))
            for test, each in zip(tests, choices, strict=True)
            for values in itertools.product(*each.values())
        ]

    def _scenarios(self, declared: Any, near: Place) -> list[tuple[list[Test], list[Test]]]:
        found = []
        for item, place in entries(declared, near):
            loaded = self._files.loaded(item, place) if isinstance(item, str) else item
            for scenario, where in entries(loaded, place):
                shaped(scenario, dict, "a scenario", where)
                unknown = [key for key in scenario if key not in ("config", "tests")]
                self._findings.left_out("a scenario's", unknown, where)
                rows, tests = (
                    self._listed(scenario.get(key) or [{}], place_of(scenario, key, where))
                    for key in ("config", "tests")
                )
                found.append((rows, tests))
        return found

    def _listed(self, declared: Any, near: Place) -> list[Test]:
        tests: list[Test] = []
        for item, place in entries(declared, near):
            if isinstance(item, dict) and isinstance(item.get("path"), str):
                tests += self._in_files(item["path"], place, item.get("config"))
            elif isinstance(item, str):
                tests += self._in_files(item, place, None)
            else:
                tests.append(self._test(item, place))
            within_limit(len(tests), place)
        return tests

    def _in_files(self, source: str, place: Place, config: Any) -> Iterator[Test]:
        name = source.removeprefix("file://")
        if reference := python_function(name, "generate_tests"):
            generated = self._generate(reference, self._files.filled(config, place), place)
            yield from (self._test(test, place) for test, _ in entries(generated, place))
        elif "://" not in name and javascript_function(name):
            generated = self._generate_in_node(name, self._files.filled(config, place), place)
            yield from (self._test(test, place) for test, _ in entries(generated, place))
        elif "://" in name:
            shown = quoted(name.partition("?")[0])
            problem = f"the tests in {shown} cannot be read; save them as a file of cases"
            self.lost.append(self._findings.todo(problem, place))
        else:
            name, _, tab = name.partition("#") if ".xlsx#" in name else (name, "", "")
            for path in self._files.find(name, place):
                for count, (test, where) in enumerate(self._rows(path, tab)):
                    within_limit(count, where)
                    yield self._test(test, where, path.parent)

    def _rows(self, path: Path, tab: str) -> Iterator[tuple[Any, Place]]:
        suffix = path.suffix.lower()
        if suffix in (".yaml", ".yml", ".json", ".jsonl"):
            yield from entries(self._files.data(path), Place(str(path)))
        else:
            self._files.read.add(path)
            for row, place in datasets.read_rows(path, wanted=self._wanted, sheet=tab or None):
                yield test_in({key: js.text(cell) for key, cell in row.items()}), place

    def _generate(self, reference: str, config: Any, place: Place) -> Any:
        file, _, name = reference.rpartition(":")
        self._files.read.update(self._files.find(file, place))
        self._findings.note(f"{reference} was run, and its tests are written out", place)
        call = [str(self._files.root / file), name, [] if config is None else [config]]
        try:
            done = subprocess.run(
                [sys.executable, "-B", "-c", _GENERATE],
                input=json.dumps(call).encode(),
                cwd=self._files.root,
                capture_output=True,
                timeout=_GENERATOR_SECONDS,
            )
            if not done.returncode:
                return json.loads(done.stdout)
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            cause = type(error).__name__
        problem = f"{reference} gave no tests ({shorten(cause, 200)})"
        self.lost.append(self._findings.todo(problem, place))
        return None

    def _generate_in_node(self, reference: str, config: Any, place: Place) -> Any:
        self._findings.note(f"{reference} was run, and its tests are written out", place)
        try:
            return self._files.generated(reference, config, place)
        except UserCodeError as error:
            problem = f"{reference} gave no tests ({shorten(str(error), 200)})"
            self.lost.append(self._findings.todo(problem, place))
            return None

    def _with_transformed_vars(self, test: Test) -> Test:
        """Without the option, if it could be applied."""
        step = test.options.get("transformVars")
        if not step or not isinstance(step, str) or python_function(step, "any"):
            return test
        try:
            more = self._files.run("transformedVars", step, test.vars)
        except UserCodeError as error:
            self._findings.note(f"`transformVars` failed: {error}", test.options_place)
            return test
        if not isinstance(more, dict):
            return test
        message = "`transformVars` was run, and the variables that it gave are written out"
        self._findings.note(message, test.options_place)
        options = {key: value for key, value in test.options.items() if key != "transformVars"}
        return replace(test, vars=test.vars | more, options=options)

    def _test(self, test: Any, place: Place, folder: Path | None = None) -> Test:
        shaped(test, dict, "a test", place)
        variables = test.get("vars") or {}
        if not isinstance(variables, dict):
            sources, variables = entries(variables, place_of(test, "vars", place)), {}
            for source, where in sources:
                pattern = shaped(source, str, "`vars`, if not a mapping,", where)
                for path in self._files.find(pattern, where, folder):
                    loaded = self._files.loaded(str(path), where)
                    variables |= shaped(loaded, dict, "a file of vars", Place(str(path)))
        assertions = []
        for item, where in entries(test.get("assert"), place_of(test, "assert", place)):
            is_file = isinstance(item, str) and item.startswith("file://")
            assertions += entries(self._files.loaded(item, where) if is_file else item, where)
        for key in sorted(test.keys() - _KEYS):
            self._findings.note(f"`{key}` is no key of a test, and is left out", place)
        field(test, "threshold", float, place)
        for key in ("providers", "prompts"):
            field(test, key, list, place)
        return Test(
            vars=variables,
            assertions=assertions,
            settings={key: value for key, value in test.items() if value is not None},
            options=field(test, "options", dict, place),
            metadata=field(test, "metadata", dict, place),
            options_place=place_of(test, "options", place),
            place=place,
        )

    def _over_default(self, test: Test) -> Test:
        default = self.default
        inherited = {key: default.settings[key] for key in _INHERITED if key in default.settings}
        alone = test.options.get("disableDefaultAsserts") is True
        assertions = [] if alone else default.assertions
        return _over(replace(default, settings=inherited, assertions=assertions), test)

    def _choices(self, test: Test) -> dict[str, list[Any]]:
        """For each variable, the values that it takes in turn."""
        choices = {name: [value] for name, value in test.vars.items()}
        if test.options.get("disableVarExpansion"):
            return choices
        for name, value in test.vars.items():
            if isinstance(value, list) and value and isinstance(value[0], str):
                choices[name] = value
            elif isinstance(value, str) and value.startswith("file://") and "*" in value:
                choices[name] = [f"file://{path}" for path in self._files.find(value, test.place)]
        return choices


def _over(under: Test, test: Test) -> Test:
    options = {k: v for k, v in test.options.items() if v or k not in ("prefix", "suffix")}
    return Test(
        vars=under.vars | test.vars,
        assertions=under.assertions + test.assertions,
        settings=under.settings | test.settings,
        options=under.options | options,
        metadata=under.metadata | test.metadata,
        options_place=test.options_place if options else under.options_place,
        place=test.place,
    )


def within_limit(count: int, place: Place) -> None:
    if count > MAX_TESTS:
        raise UsageError(
            f"the project expands to more than the limit of {MAX_TESTS:,} tests", place
        )
