"""Providers that call nothing: `recorded` has its answers, and `echo` repeats the question."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from evalrun.core.calls import Answer, Request, Usage
from evalrun.core.errors import TargetError, TemplateError
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import target_variables
from evalrun.core.templates import data_renderer, names_in, strings_in
from evalrun.core.text import Variables, as_text, shorten
from evalrun.providers.base import Description, Problems, Provider
from evalrun.providers.outputs import ANSWER_KEYS, answer_from_fields
from evalrun.providers.replies import json_or_text

_LISTS = ("tool_calls", "messages", "context")
_STRUCTURED = (*_LISTS, "metadata", "usage")
_TEMPLATES = ("output", *_STRUCTURED, "cost", "latency")
_NO_COST = ("cost",)
_QUANTITY = re.compile(r"\$? ?(\d+\.?\d*(?:[eE][-+]?\d{1,2})?|\.\d+) ?(ms|s|m)?")
_DECIMAL_COMMA = re.compile(r"(?<=\b0),|,(?!\d{3}(?!\d))")  # 1,500 could be either.
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, None: 1}


class Recorded(Provider):
    takes = ("answers", "samples", *_TEMPLATES)

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        self._answers = settings.get("answers")
        self._is_sampled = bool(settings.get("samples"))
        self._templates = {key: settings[key] for key in _TEMPLATES if key in settings}
        self._names = frozenset[str]()
        self._renderers: list[tuple[str, Callable[[Variables], Any]]] = []
        # Where some answers have a cost, one without is not free: its cost is unknown.
        self._is_costed = bool(spec.price) or _records(settings, "cost")

    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        return Description(kind="free")

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        given = spec.settings.keys() & {"output", "answers", "messages"}
        if not given or given >= {"output", "answers"}:
            yield "output", "the recorded provider needs either 'output' or 'file', or 'messages'"
        if spec.price and not (_records(spec.settings, "usage") or "messages" in given):
            yield "price", "'price' needs the tokens of each answer: add 'usage', or give 'cost'"

    @classmethod
    def templates(cls, spec: TargetSpec) -> Iterator[str]:
        return strings_in([spec.settings.get(key) for key in _TEMPLATES])

    def samples(self, request: Request) -> list[Any] | None:
        """The answers to a case, if it has a list of them. Raises TargetError."""
        fields = self._fields(request)
        if self._is_sampled:
            if self._answers is not None:
                common = {key: value for key, value in fields.items() if key != "output"}
                return [common | _as_record(each) for each in fields["output"]]
            return split_samples(fields)
        return fields["output"] if isinstance(fields.get("output"), list) else None

    async def ask(self, request: Request) -> Answer:
        if self._is_sampled:
            samples = self.samples(request) or [{}]
            # Only a combo with a live member is asked more often than the suite says.
            fields = _as_record(samples[request.repeat % len(samples)])
            _require_answer(fields, request)
        else:
            fields = self._fields(request)
        latency = None
        if len(fields) > 1 or "output" not in fields:
            latency = _quantity(fields.pop("latency", None), "latency")
            _read_cells(fields)
        answer = answer_from_fields(fields, "the recording", request, self.reasoning_tags)
        if latency is not None:
            answer = replace(answer, latency=latency)
        if answer.cost is None and not self._is_costed:
            # It costs nothing now, but what it cost then is unknown.
            return replace(answer, cost=0.0, unreported=answer.unreported + _NO_COST)
        return answer

    def _compile(self) -> None:
        """Raises TemplateError."""
        self._names = frozenset[str]().union(*map(names_in, strings_in(self._templates)))
        self._renderers = [
            (k, data_renderer(t, keep_types=True)) for k, t in self._templates.items()
        ]

    def _fields(self, request: Request) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self._templates:
            try:
                if not self._renderers:
                    self._compile()
                variables = request.vars
                if not variables.keys() >= self._names:
                    # A recording is data, so a column wins over the request's value of its name.
                    variables = target_variables(request) | variables
                for key, render in self._renderers:
                    fields[key] = render(variables)
            except TemplateError as error:
                raise TargetError(f"no answer is recorded: {error}") from None
        if self._answers is not None:
            fields |= _as_record(self._answers.get(request.case_id))
        _require_answer(fields, request)
        return fields


def split_samples(recorded: Any) -> list[Any]:
    """One record for each item of a record's `output`. A list as long is split with it."""
    fields = {
        key: _list_or_text(value) if isinstance(value, str) else value
        for key, value in _as_record(recorded).items()
    }
    lead = fields.get("output")
    if lead is None and _is_nested(fields.get("messages")):
        lead = fields["messages"]
    if not isinstance(lead, list):
        return [recorded]
    split = [
        key
        for key, value in fields.items()
        if isinstance(value, list) and len(value) == len(lead)
        if key not in _LISTS or _is_nested(value)
    ]
    return [fields | {key: fields[key][n] for key in split} for n in range(len(lead))]


def _is_nested(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, list) for item in value)


def _list_or_text(cell: str) -> Any:
    found = _from_cell(cell) if cell.lstrip().startswith("[") else None
    return found if isinstance(found, list) else cell


def _as_record(stored: Any) -> dict[str, Any]:
    is_record = isinstance(stored, dict) and any(key in stored for key in ANSWER_KEYS)
    return dict(stored) if is_record else {"output": stored}


def _records(settings: dict[str, Any], key: str) -> bool:
    """Whether a template gives `key`, or any answer in the file has it."""
    answers = settings.get("answers", {}).values()
    each = (one for stored in answers for one in (stored if isinstance(stored, list) else [stored]))
    return key in settings or any(isinstance(one, dict) and key in one for one in each)


def _require_answer(fields: dict[str, Any], request: Request) -> None:
    if fields.get("output") is None and not (fields.get("tool_calls") or fields.get("messages")):
        raise TargetError(f"no answer is recorded for case '{request.case_id}'")


def _read_cells(fields: dict[str, Any]) -> None:
    fields["cost"] = _quantity(fields.get("cost"), "cost")
    for key in _STRUCTURED:
        if isinstance(cell := fields.get(key), str):
            fields[key] = _from_cell(cell)
    if isinstance(usage := fields.get("usage"), dict):
        fields["usage"] = _counts(usage)


def _quantity(cell: Any, key: str) -> float | None:
    """Dollars or seconds, as a number or as a table shows them. A blank or NaN is unknown."""
    if (text := as_text(cell).strip()).lower() in ("", "nan", "n/a"):
        return None
    found = _QUANTITY.fullmatch(_DECIMAL_COMMA.sub(".", text))
    if not found or (found[2] if key == "cost" else text.startswith("$")):
        form = "dollars, such as 0.002" if key == "cost" else "seconds, such as 1.5 or 800ms"
        raise TargetError(f"the recorded {key} is {shorten(text, 40)!r}, not {form}")
    return float(found[1]) * _SECONDS[found[2]]


def _counts(usage: dict[str, Any]) -> dict[str, Any] | None:
    """A table's counts are text. With one left blank, the usage is unknown."""
    if any(usage.get(key, 0) in (None, "") for key in ("input", "output")):
        return None
    counts = {}
    for key, value in usage.items():
        if isinstance(value, str) and key in Usage.__struct_fields__:
            if not re.fullmatch(r"\d{0,15}(\.0*)?", value := value.strip()):
                raise TargetError(f"the recorded usage has {shorten(value, 40)!r}, not a count")
            value = int(value.partition(".")[0] or 0)
        counts[key] = value
    return counts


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
        text = request.last_user_text
        return Answer(text=text, finish_reason="stop", cost=0.0, latency=0.0, model_calls=0)
