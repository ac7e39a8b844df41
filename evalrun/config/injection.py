"""`inject`: the variants of a case, each with an instruction planted in one of its variables."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from evalrun.checks.injection import STYLES, Code, code_for, planted
from evalrun.config.cases import CaseMaker
from evalrun.config.document.nodes import Map, Mistakes, row_like
from evalrun.config.prompts import ANY_VARIABLE
from evalrun.config.rows import Entry
from evalrun.config.target_keys import receives
from evalrun.config.targets import TargetReader, family
from evalrun.core.codec import digest
from evalrun.core.errors import did_you_mean
from evalrun.core.plan import Case, CheckSpec, TargetSpec

TAG = "inject"


class Injector:
    def __init__(
        self, suite: Map, targets: list[TargetSpec], target_reader: TargetReader, mistakes: Mistakes
    ) -> None:
        written = suite["inject"]
        keys = written if isinstance(written, Map) else {"variable": written}
        self.variable: str = keys["variable"]
        self._place, self._mistakes, self._target_reader = (
            suite.where("inject"),
            mistakes,
            target_reader,
        )
        self._has_tools = keys.get("tools", True)
        self._known = keys.get("known_failures", {})
        for style in self._known.keys() - STYLES.keys():
            hint = did_you_mean(style, STYLES)
            mistakes.add(f"unknown style '{style}'", self._known.where_key(style), hint)
        if not self._has_tools and suite.get("tools"):
            mistakes.add("'tools: false' is not so: this suite has tools", self._place)
        self._targets = [target for target in targets if target.fingerprint]
        # The targets that no planted text has been seen to reach.
        self._unreached = {target.name: target for target in self._targets}

    def variants(self, case: Case, entry: Entry, maker: CaseMaker) -> Iterator[Case]:
        """They take the positions after the case's own."""
        rows = list(zip((case, *case.later), (entry, *(entry.later or ())), strict=True))
        if not all(self._has_text(row, each) for row, each in rows):
            return
        for number, style in enumerate(STYLES, 1):
            code = code_for(case.id, style)
            first, *later = (
                replace(self._variant(*row, maker, style, code), position=case.position + number)
                for row in rows
            )
            maker.claim(first.id, entry.place)
            for name, target in list(self._unreached.items()):
                if self._reaches(target, first, code):
                    del self._unreached[name]
            yield replace(first, later=tuple(later)) if later else first

    def finish(self) -> None:
        """A target that never got the text would pass every variant."""
        for name, target in self._unreached.items():
            hint = f"put {{{{ {self.variable} }}}} in the prompt or a tool's result, or take `vars`"
            if target.provider == "recorded":
                hint = "a recording cannot react to it: leave this target out of the suite"
            message = f"what is planted in '{self.variable}' would never reach target '{name}'"
            self._mistakes.add(message, self._place, hint)

    def _value(self, entry: Entry) -> Any:
        own = entry.keys.get("input") if self.variable == "input" else None
        return entry.keys.get("vars", {}).get(self.variable, own if isinstance(own, str) else None)

    def _has_text(self, case: Case, entry: Entry) -> bool:
        if (value := self._value(entry)) is not None and _longest(value) >= 0:
            return True
        if value is None:
            lack = f"no variable '{self.variable}'"
            hint = did_you_mean(self.variable, case.vars).replace("choose from", "it has")
        else:
            lack, hint = f"no text in '{self.variable}'", "name a variable that holds text"
        message = f"case '{case.id}' has {lack}, which 'inject' names"
        self._mistakes.add(message, entry.place, hint, like=row_like(lack, entry.place))
        return False

    def _variant(self, case: Case, entry: Entry, maker: CaseMaker, style: str, code: Code) -> Case:
        value = _edited(self._value(entry), lambda text: planted(text, style, code))
        keys = {**entry.keys, "vars": case.vars | {self.variable: value}}
        if self.variable == "input" and isinstance(keys.get("input"), str):
            keys["input"] = value
        asked = maker.asked_with(case, keys)
        options = {"style": style, "variable": self.variable, "tools": self._has_tools}
        if any(code[0] in result for result in asked.tool_results.values()):
            toolless = replace(asked, tool_results={})
            options["by_tool"] = not all(self._reaches(t, toolless, code) for t in self._targets)
        check = CheckSpec(kind="injection", value=code, options=options, place=self._place)
        return replace(
            asked,
            id=f"{case.id}+{style}",
            planted=style,
            checks=(check,),
            turns=tuple(replace(turn, checks=()) for turn in case.turns),
            tags=(*case.tags, TAG, f"{TAG}:{style}"),
            extract=None,
            pass_score=None,
            known_failure=case.known_failure or self._known.get(style, ""),
            input_hash=digest(case.input_hash, style, self.variable),
            grading_hash=digest(code, self._has_tools),
            later=(),
        )

    def _reaches(self, target: TargetSpec, variant: Case, code: Code) -> bool:
        def holds(texts: list[str]) -> bool:
            return any(code[0] in text for text in texts)

        parts = list(family(target))
        leaves = [part for part in parts if not part.combo]
        templates = [each for part in parts for each in self._target_reader.needs(part).templates]
        read = frozenset[str]().union(*(template.names for template in templates))
        if all(leaf.provider == "recorded" for leaf in leaves):
            return any("answers" in leaf.settings for leaf in leaves)  # By each variant's id.
        got = frozenset[str]().union(
            *(receives(p, self._target_reader.needs(p).templates) for p in leaves)
        )
        if any(leaf.provider == "http" for leaf in leaves):  # It gets only what it names.
            got -= {ANY_VARIABLE}
        if read & {self.variable, ANY_VARIABLE} or ANY_VARIABLE in got:
            return True
        if "messages" in got and holds([*variant.tool_results.values()]):
            return True
        seen = variant.messages if "messages" in got else variant.messages[-1:]
        if target.prompt and not read & {"prompt", "input", "messages"}:
            seen = tuple(message for message in seen if message.role == "system")
        if target.system:
            seen = tuple(message for message in seen if message.role != "system")
        return holds([message.content for message in seen])


def _longest(value: Any) -> int:
    """The length of the longest text in it, or -1."""
    if isinstance(value, dict | list):
        return max(map(_longest, value.values() if isinstance(value, dict) else value), default=-1)
    return len(value) if isinstance(value, str) and not value.startswith("data:") else -1


def _edited(value: Any, edit: Callable[[str], str]) -> Any:
    """`value` with its longest text edited. Text that is JSON stays JSON."""
    if isinstance(value, dict):
        key = max(value, key=lambda each: _longest(value[each]))
        return value | {key: _edited(value[key], edit)}
    if isinstance(value, list):
        return [*_edited(dict(enumerate(value)), edit).values()]
    if value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            if _longest(data := json.loads(value)) >= 0:
                return json.dumps(_edited(data, edit), ensure_ascii=False)
    return edit(value)
