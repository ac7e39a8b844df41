"""Assertions as checks."""

import ast
import math
import re
import textwrap
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from evalrun import checks
from evalrun.compat.promptfoo import graded
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.adapter import Adapters
from evalrun.compat.promptfoo.files import (
    Files,
    entries,
    field,
    is_code,
    javascript_function,
    parse_yaml,
    place_of,
    python_function,
    shaped,
    transform_step,
)
from evalrun.compat.promptfoo.findings import Check, Findings, NotCarried, quoted
from evalrun.compat.promptfoo.graded import share
from evalrun.compat.promptfoo.names import Keys
from evalrun.compat.promptfoo.providers import Provider
from evalrun.compat.promptfoo.testcases import Test
from evalrun.core.errors import Place, UsageError
from evalrun.core.plan import CheckSpec

_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LIST_ITEM = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*)"\s*(?=,|$)|([^,]+))', re.DOTALL)
_APPROXIMATE = {
    "rouge-n": ("rouge", {"variant": "rouge1"}, 0.75),
    "rouge-l": ("rouge", {}, 0.75),
    "bleu": ("bleu", {}, 0.5),
}

_SHARED_KEYS = ("name", "weight", "gate", "by")
_CODE = {"python", "javascript"}
_SCORED = {*_CODE, *_APPROXIMATE, *graded.TYPES, "assert-set", "levenshtein", "latency", "cost"}
# The other keys of an assertion, and the types for which each counts.
_KEYS = {"threshold": _SCORED, "config": _CODE, "assert": {"assert-set"}}
_KEYS |= {key: set(graded.TYPES) for key in ("provider", "rubricPrompt", "factuality")}
_KEYS["contextTransform"] = {kind for kind in graded.TYPES if kind.startswith("context-")}
_COMMON_KEYS = ("type", "value", "weight", "metric", "transform", "normalizeUnicode")

# As a key, as a property that is not called, or among the names that are taken apart.
_READS_TEST = re.compile(r"""["']test["']|\.test\b(?!\s*\()|[{,]\s*test\s*[,}:]""")
_READS_PROVIDER = re.compile(
    r"""\b(context|ctx)(\??\.|\[["']|\.get\(["'])provider\b|[{,]\s*provider\s*[,}]"""
)
_NOT_GIVEN = re.compile(
    r"""\bcontext(?:\??\.(trace|logProbs)\b|(?:\[|\.get\()["'](trace|logProbs)["'])"""
)
# What only a provider in JavaScript still hands on.
_OF_THE_REPLY = re.compile(
    r"providerResponse\??\.(cost|latencyMs|raw|finishReason|guardrails)\b|metadata\??\.http\b"
)
_CALLS_AS_DATA = """\
const calls = output.tool_calls ?? output;
const given = (text) => { try { return JSON.parse(text) } catch { return text } };
return calls.map?.(({ function: f }) => ({ name: f.name, given: given(f.arguments) })) ?? [];"""


def _plain_check(kind: str, value: Any, threshold: Any, findings: Findings, place: Place) -> Check:
    """Raises NotCarried."""
    if found := _CONTAINS.fullmatch(kind):
        name = f"contains_{found[2]}" if found[2] else "contains"
        sought = _texts(value) if found[2] else text_of(value, kind)
        items = sought if isinstance(sought, list) else [sought]
        if found[2] != "all" and all(items) and any(item.isspace() for item in items):
            # `contains` takes whitespace alone for a blank cell, and refuses it.
            pattern = "|".join(map(_as_pattern, items))
            return {"regex": pattern} | ({"ignore_case": True} if found[1] else {})
        return {name: sought} | {"ignore_typography" if found[1] else "ignore_case": False}
    if kind in _APPROXIMATE:
        name, options, usual = _APPROXIMATE[kind]
        findings.note(f"{kind} splits words differently here: look at its `min`", place)
        least = share(usual if threshold is None else threshold)
        return {name: text_of(value, kind), "min": least, **options}
    match kind:
        case "equals" if isinstance(value, dict | list):
            return {"json_equals": value, "strict": True}
        case "equals":
            return {"exact": text_of(value, kind), "trim": False}
        case "starts-with" if text_of(value, kind).isspace():
            return {"regex": "^" + _as_pattern(value)}
        case "starts-with":
            return {"starts_with": text_of(value, kind), "ignore_case": False, "trim": False}
        case "regex":
            return {"regex": text_of(value, kind), "flavor": "javascript"}
        case "is-json":
            schema = {"json_schema": _schema(value)} if value else {"json": True}
            return {**schema, "strict": True}
        case "contains-json":
            return {"contains_json": _schema(value) if value else True}
        case "levenshtein" if threshold is None or threshold >= 0:
            most = 5 if threshold is None else math.floor(threshold)
            return {"edit_distance": text_of(value, kind), "max": most, "trim": False}
        case "word-count":
            return {"length": _bounds(value), "unit": "words"}
        case "latency" if threshold and threshold >= 0.001:
            return {"latency": f"{js.text(threshold)}ms"}
        case "cost" if threshold is not None and threshold >= 0:
            return {"cost": threshold}
        case "finish-reason" if value:
            return {"finish_reason": text_of(value, kind).lower()}
        case "is-refusal":
            findings.note("`refusal` knows other phrases than is-refusal does", place)
            return {"refusal": True}
    raise NotCarried(f"evalrun has no check like this {quoted(kind)} assertion")


def text_of(value: Any, kind: str) -> str:
    if value is None or isinstance(value, dict | list):
        raise NotCarried(f"{kind} needs text as its value")
    return js.text(value)


def _texts(value: Any) -> list[str]:
    if isinstance(value, str):
        found = [m for m in _LIST_ITEM.finditer(value) if m[1] is not None or m[2].strip()]
        value = [
            m[2].strip() if m[1] is None else re.sub(r'\\(["\\])|"(")', r"\1\2", m[1])
            for m in found
        ]
    if not isinstance(value, list) or not value:
        raise NotCarried("a list of texts is missing")
    return ["null" if item is None else js.text(item) for item in value]


def _schema(value: Any) -> dict[str, Any]:
    try:
        if isinstance(value, str):
            value = parse_yaml(value)
    except UsageError:
        value = None
    if not isinstance(value, dict) or list(value) == ["file"]:
        raise NotCarried("a JSON Schema that is not a mapping")
    return value


def _bounds(value: Any) -> dict[str, int]:
    given = value if isinstance(value, dict) else {"min": value, "max": value}
    bounds = {key: js.whole(js.number(given[key])) for key in ("min", "max") if key in given}
    if not bounds or not all(isinstance(count, int) and count >= 0 for count in bounds.values()):
        raise NotCarried("word-count needs a whole number, or {min, max}")
    return bounds


def _as_pattern(text: str) -> str:
    spelt = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}
    return "".join(spelt.get(c) or (f"[{c}]" if c.isspace() else re.escape(c)) for c in text)


class Translator(Struct, frozen=True, kw_only=True):
    """Translates the assertions of one test."""

    test: Test
    render: Callable[[str], str]  # Fills a template in, or rewords it.
    provider: Provider
    transform: str  # The test's own.
    varies: list[str] = []  # It gains each kind of assertion that reads which provider answered.
    files: Files
    adapters: Adapters
    graders: graded.Graders
    findings: Findings

    def check(self, assertion: Any, place: Place) -> Check:
        """The check, or a `todo` in its place. Raises UsageError for a malformed assertion."""
        shaped(assertion, dict, "an assertion", place)
        kind = field(assertion, "type", str, place)
        weight = field(assertion, "weight", float, place)
        field(assertion, "threshold", float, place)
        base = kind.removeprefix("not-")
        idle = [k for k in assertion if k not in _COMMON_KEYS and base not in _KEYS.get(k, ())]
        self.findings.left_out("an assertion's", idle, place)
        try:
            if weight is not None and weight < 0:
                raise NotCarried("a negative weight")
            check = (
                self._set(assertion, place) if kind == "assert-set" else self._one(assertion, place)
            )
            if name := self.render(js.text(assertion.get("metric"))).strip():
                check["name"] = name
        except NotCarried as error:
            value = assertion.get("value")
            source = value if isinstance(value, str) or value is None else js.stringify(value)
            if assertion.get("transform"):
                source = f"{kind} {quoted(source or '')} after {assertion['transform']}"
            check = self.findings.todo(error, place, source or "")
        if weight == 0 and kind != "assert-set" and "todo" not in check:
            check["gate"] = False
        elif weight is not None and weight >= 0 and weight != 1:
            check["weight"] = weight
        return check

    def _set(self, assertion: dict[str, Any], place: Place) -> Check:
        listed = entries(assertion.get("assert"), place_of(assertion, "assert", place))
        members = [self.check(*entry) for entry in listed]
        if not any(member.get("gate", True) for member in members):
            raise NotCarried("an assert-set in which no assertion counts")
        threshold = graded.share(assertion.get("threshold"))
        return {"all": members} | ({} if threshold is None else {"pass_score": threshold})

    def _one(self, assertion: dict[str, Any], place: Place) -> Check:
        written = assertion.get("type") or ""
        kind, negated = written.removeprefix("not-"), written.startswith("not-")
        if kind == "ruby":
            raise NotCarried(f"a {written} assertion")
        own = transform_step(assertion.get("transform"), self.files, place)
        steps = list(filter(None, [self.provider.transform, self.transform, own]))
        if kind in ("python", "javascript"):
            return self._code(kind, assertion, negated, steps, place)
        if assertion.get("normalizeUnicode"):
            raise NotCarried(f"{written} with normalizeUnicode")
        value, context = self._value(assertion.get("value"), place), None
        if kind in graded.TYPES:
            if kind.startswith("context-") and assertion.get("contextTransform"):
                step = transform_step(assertion["contextTransform"], self.files, place)
                context = {"step": step, "after": len(self.provider.transform[:1])}
            check = self.graders.check(kind, value, assertion, self.test, self.render, place)
        elif kind == "is-valid-openai-tools-call":
            self.varies.append(kind)
            check, steps = _valid_calls(self.provider.target), [*steps, _CALLS_AS_DATA]
        else:
            check = _plain_check(kind, value, assertion.get("threshold"), self.findings, place)
        if problem := checks.validate(spec_of(check)):
            raise NotCarried(f"{written} is refused here ({problem})")
        if kind not in ("latency", "cost", "finish-reason"):
            for each in check.get("any", [check]):
                of_grader = each.get("files", [])
                each |= self._through(steps, context=context)
                each |= {"files": sorted({*of_grader, *each["files"]})} if of_grader else {}
        return {"not": check} if negated else check

    def _through(self, steps: list[str], **options: Any) -> Check:
        """The `transform` that gives a check what promptfoo's assertion got, if it needs one."""
        provider = self.provider
        if not (steps or provider.calls or options.get("context")):
            return {}
        options |= {"parse_json": provider.gives_json, "calls": provider.calls}
        context = [options["context"]["step"]] if options.get("context") else []
        return {"transform": self.adapters.transform(steps, **options)} | self._files(
            [*steps, *context]
        )

    def _files(self, code: list[str]) -> Check:
        """The files among `code`, which only the adapter loads, so that edits to them are seen."""
        named = (each.removeprefix("file://") for each in code if each.startswith("file://"))
        found = (self.files.relative(self.files.require(each, self.test.place)) for each in named)
        return {"files": listed} if (listed := list(dict.fromkeys(found))) else {}

    def _value(self, value: Any, place: Place) -> Any:
        if isinstance(value, list):
            return [self._value(item, place) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        if not value.startswith("file://"):
            return self.render(value)
        if is_code(value):
            raise NotCarried("an expected value that code computes")
        loaded = self.files.loaded(value, place)
        return loaded.strip() if isinstance(loaded, str) else loaded

    def _code(
        self, kind: str, assertion: dict[str, Any], negated: bool, steps: list[str], place: Place
    ) -> Check:
        written = text_of(assertion.get("value"), kind)
        options: dict[str, Any]
        if written.startswith("file://"):
            function = python_function(written, "get_assert") or javascript_function(written)
            if not function:
                raise NotCarried(f"a {kind} assertion whose file is neither JavaScript nor Python")
            code = self.files.text(self.files.require(function, place))
            options, adapter = {"function": function}, self.adapters.of(function)
        elif written.startswith("package:"):
            raise NotCarried("an assertion from a package")
        else:
            code = self.render(written)
            options = {"code": code}
            adapter = self.adapters.python if kind == "python" else self.adapters.node
            if kind == "python" and "{{" not in code and "{%" not in code:
                _parse_python(code)
            if kind == "javascript" and "\n" in code.rstrip() and "return" not in code:
                message = "JavaScript of several lines with no `return` always fails, as before"
                self.findings.note(message, place)
        if negated:
            options["negate"] = True
        if assertion.get("threshold") is not None:
            options["threshold"] = assertion["threshold"]
        if assertion.get("config"):
            keys = Keys("check", {}, self.findings, place)
            options["config"] = keys.settings(assertion["config"])
        if _search(_READS_TEST, code):
            description = self.test.settings.get("description")
            options["test"] = {"description": description, "metadata": self.test.metadata}
        if _search(_READS_PROVIDER, code):
            self.varies.append(kind)
            options["provider"] = self.provider.identity
        if unknown := _search(_NOT_GIVEN, code):
            raise NotCarried(f"an assertion that reads `{unknown[1] or unknown[2]}` of its context")
        if unknown := _search(_OF_THE_REPLY, code):
            self.varies.append(kind)
            if self.provider.target["provider"] != "javascript":
                raise NotCarried(f"an assertion that reads `{unknown[0]}` of its context")
        through = self._through(steps, as_json=True)
        if through or self.provider.gives_json:
            options["parse_json"] = True
        on_usage = adapter is self.adapters.node and "tokenUsage" in code
        helper = adapter.helper("usage_assertion" if on_usage else "assertion")
        own = [f"file://{options['function']}"] if "function" in options else []
        return {adapter.language: helper, "with": options, **through, **self._files(own + steps)}


@lru_cache(maxsize=1024)
def _search(pattern: re.Pattern[str], code: str) -> re.Match[str] | None:
    """Thousands of tests may name one long file."""
    return pattern.search(code)


def _valid_calls(target: dict[str, Any]) -> Check:
    """Each call is of a tool that the model was given, with arguments that fit it."""
    tools = target.get("params", {}).get("tools")
    declared = [tool.get("function") for tool in tools or () if isinstance(tool, dict)]
    shapes = [
        {"properties": {"name": {"const": tool.get("name")}, "given": tool.get("parameters", {})}}
        for tool in declared
        if isinstance(tool, dict)
    ]
    if not shapes:
        raise NotCarried("is-valid-openai-tools-call on a provider with no `tools`")
    return {"json_schema": {"type": "array", "minItems": 1, "items": {"anyOf": shapes}}}


def spec_of(check: Check) -> CheckSpec:
    """A check as the engine holds it, as far as templates and validation go."""
    (kind, value), *rest = check.items()
    options = {key: item for key, item in rest if key not in _SHARED_KEYS}
    members = [value] if kind == "not" else value if kind in ("all", "any") else []
    return CheckSpec(
        kind=kind,
        value=None if members else value,
        options=options,
        children=tuple(map(spec_of, members)),
        name=repr([check.get(key) for key in _SHARED_KEYS]),
    )


def _parse_python(code: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(textwrap.dedent(code) if "\n" in code else f"return {code}")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise NotCarried("Python code that does not parse") from None
