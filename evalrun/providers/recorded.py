"""Providers that call nothing: `recorded` has its answers, and `echo` repeats the question."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evalrun.core.calls import Answer, Request
from evalrun.core.errors import TargetError, TemplateError
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import target_variables
from evalrun.core.templates import render_data
from evalrun.providers.base import Description, Problems, Provider
from evalrun.providers.outputs import ANSWER_KEYS, answer_from_fields
from evalrun.providers.replies import json_or_text

_STRUCTURED = ("tool_calls", "messages", "context", "metadata")
_TEMPLATES = ("output", *_STRUCTURED)


class Recorded(Provider):
    takes = ("answers", *_TEMPLATES)

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        self._answers = spec.settings.get("answers")
        self._templates = {key: spec.settings[key] for key in _TEMPLATES if key in spec.settings}

    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        return Description(kind="free")

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        given = spec.settings.keys() & {"output", "answers", "messages"}
        if not given or given >= {"output", "answers"}:
            yield "output", "the recorded provider needs either 'output' or 'file', or 'messages'"

    @classmethod
    def templates(cls, spec: TargetSpec) -> Iterator[str]:
        return (spec.settings[key] for key in _TEMPLATES if key in spec.settings)

    async def ask(self, request: Request) -> Answer:
        fields = self._rendered(request) if self._templates else {}
        if self._answers is not None:
            stored = self._answers.get(request.case_id)
            fields |= stored if _is_record(stored) else {"output": stored}
        if fields.get("output") is None and not (
            fields.get("tool_calls") or fields.get("messages")
        ):
            raise TargetError(f"no answer is recorded for case '{request.case_id}'")
        answer = answer_from_fields(fields, "the recording", request, self.reasoning_tags)
        if answer.cost is None:  # It costs nothing now, but what it cost then is unknown.
            return replace(answer, cost=0.0, unreported=(*answer.unreported, "cost"))
        return answer

    def _rendered(self, request: Request) -> dict[str, Any]:
        variables = target_variables(request)
        if "messages" in request.vars:
            variables["messages"] = request.vars["messages"]
        try:
            fields: dict[str, Any] = render_data(self._templates, variables, keep_types=True)
        except TemplateError as error:
            raise TargetError(f"no answer is recorded: {error}") from None
        for key in _STRUCTURED:
            if isinstance(cell := fields.get(key), str):
                fields[key] = _from_cell(cell)
        return fields


def _is_record(stored: Any) -> bool:
    return isinstance(stored, dict) and any(key in stored for key in ANSWER_KEYS)


def _from_cell(cell: str) -> Any:
    """A CSV cell can hold a list or a mapping only as JSON text."""
    if cell.lstrip().startswith(("[", "{")):
        return json_or_text(cell.encode(errors="replace"))
    return cell if cell.strip() else None


class Echo(Provider):
    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        return Description(kind="free")

    async def ask(self, request: Request) -> Answer:
        return Answer(text=request.last_user_text, finish_reason="stop", cost=0.0, model_calls=0)
