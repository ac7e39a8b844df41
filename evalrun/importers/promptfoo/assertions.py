"""Assertions as checks."""

import ast
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from evalrun import checks
from evalrun.core.errors import Place
from evalrun.core.plan import CheckSpec
from evalrun.importers.promptfoo import deterministic, graded
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo.adapter import Adapter
from evalrun.importers.promptfoo.files import (
    Files,
    is_code,
    python_function,
    transform_function,
)
from evalrun.importers.promptfoo.findings import Check, Findings, NotCarried, quoted
from evalrun.importers.promptfoo.keys import Keys
from evalrun.importers.promptfoo.placed import entries, field, place_of, shaped
from evalrun.importers.promptfoo.testcases import Test

_SHARED_KEYS = ("name", "weight", "gate", "by")


class Translator(Struct, frozen=True, kw_only=True):
    """Translates the assertions of one test."""

    test: Test
    render: Callable[[str], str]  # Fills a template in, or rewords it.
    transforms: tuple[str, ...]  # Python functions that the output goes through first.
    parse_json: bool
    files: Files
    adapter: Adapter
    graders: graded.Graders
    findings: Findings

    def check(self, assertion: Any, place: Place) -> Check:
        """The check, or a `todo` in its place. Raises UsageError for a malformed assertion."""
        shaped(assertion, dict, "an assertion", place)
        kind = field(assertion, "type", str, place)
        weight = field(assertion, "weight", float, place)
        field(assertion, "threshold", float, place)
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
        if kind in ("javascript", "ruby"):
            raise NotCarried(f"a {written} assertion")
        options: dict[str, Any] = {}
        own = [transform_function(assertion.get("transform"), self.files, place)]
        if transforms := [*self.transforms, *filter(None, own)]:
            options["transforms"] = transforms
        if self.parse_json:
            options["parse_json"] = True
        if kind == "python":
            options = self._python(assertion, negated, place) | options
            return {"python": self.adapter.helper("assertion"), "with": options}
        if assertion.get("normalizeUnicode"):
            raise NotCarried(f"{written} with normalizeUnicode")
        value = self._value(assertion.get("value"), place)
        if kind in graded.TYPES:
            check = self.graders.check(kind, value, assertion, self.test, self.render, place)
        else:
            check = deterministic.check(
                kind, value, assertion.get("threshold"), self.findings, place
            )
        if problem := checks.validate(spec_of(check)):
            raise NotCarried(f"{written} is refused here ({problem})")
        if negated:
            check = {"not": check}
        if transforms and kind not in ("latency", "cost", "finish-reason"):
            if kind in graded.TYPES:
                raise NotCarried(f"{written} after a transform")
            return {
                "python": self.adapter.helper("transformed"),
                "with": {"check": check} | options,
            }
        return check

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

    def _python(self, assertion: dict[str, Any], negated: bool, place: Place) -> dict[str, Any]:
        written = deterministic.text_of(assertion.get("value"), "python")
        options: dict[str, Any]
        if written.startswith("file://"):
            if not (function := python_function(written, "get_assert")):
                raise NotCarried("a python assertion whose file is not Python")
            code = self.files.text(self.files.require(function, place))
            options = {"function": function}
        else:
            code = self.render(written)
            options = {"code": code}
            if "{{" not in code and "{%" not in code:
                _parse_python(code)
        if negated:
            options["negate"] = True
        if assertion.get("threshold") is not None:
            options["threshold"] = assertion["threshold"]
        if assertion.get("config"):
            keys = Keys("check", {}, self.findings, place)
            options["config"] = keys.settings(assertion["config"])
        if re.search(r"""["']test["']""", code):
            description = self.test.settings.get("description")
            options["test"] = {"description": description, "metadata": self.test.metadata}
        return options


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
