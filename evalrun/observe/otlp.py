"""Decoding an OTLP export of traces, in JSON or protobuf, into spans."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

_SERVER = (2, "SPAN_KIND_SERVER")
_FAILED = (2, "STATUS_CODE_ERROR")
_HEX = re.compile(r"[\da-fA-F]*")


class Span(Struct, frozen=True):
    trace: str
    id: str
    parent: str
    name: str
    start: float  # Seconds since 1970.
    end: float
    attributes: dict[str, Any]
    error: str = ""
    is_server: bool = False
    is_cut: bool = False  # The SDK dropped some of its attributes.


class _Value(Struct, rename="camel"):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    array_value: "_Values | None" = None
    kvlist_value: "_Pairs | None" = None

    def plain(self) -> Any:
        if self.array_value:
            return [value.plain() for value in self.array_value.values]
        if self.kvlist_value:
            return _mapping(self.kvlist_value.values)
        scalars = (self.string_value, self.int_value, self.double_value, self.bool_value)
        return next((value for value in scalars if value is not None), None)


class _Pair(Struct):
    key: str = ""
    value: _Value | None = None


class _Values(Struct):
    values: list[_Value] = []


class _Pairs(Struct):
    values: list[_Pair] = []


class _Status(Struct):
    code: int | str = 0
    message: str | None = None


class _Span(Struct, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: float = 0
    end_time_unix_nano: float = 0
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int = 0
    status: _Status | None = None


class _Scope(Struct):
    spans: list[_Span] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []


class _Export(Struct, rename="camel"):
    resource_spans: list[_Resource] = []


def from_json(export: Any) -> list[Span]:
    """Raises ValueError, which says what is wrong and where."""
    if isinstance(export, dict) and export and "resourceSpans" not in export:
        raise ValueError("it has no 'resourceSpans'")
    try:
        return list(_spans(msgspec.convert(export, _Export, strict=False)))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def from_protobuf(body: bytes) -> list[Span]:
    """Raises ValueError, or ImportError without the extra."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        return from_json(MessageToDict(ExportTraceServiceRequest.FromString(body)))
    except DecodeError:
        raise ValueError("it is not an ExportTraceServiceRequest") from None


def _spans(export: _Export) -> Iterator[Span]:
    scopes = (scope for resource in export.resource_spans for scope in resource.scope_spans)
    for span in (span for scope in scopes for span in scope.spans):
        attributes, status = _mapping(span.attributes or []), span.status or _Status()
        error = attributes.get("error.type") or ("it failed" if status.code in _FAILED else "")
        start, end = span.start_time_unix_nano, span.end_time_unix_nano
        if not (0 <= start < 2**64 and 0 <= end < 2**64):
            raise ValueError("a span's time is out of range")
        parent = _id(span.parent_span_id, 8) if span.parent_span_id else ""
        yield Span(
            trace=_id(span.trace_id, 16),
            id=_id(span.span_id, 8),
            parent=parent if parent.strip("0") else "",
            name=span.name,
            start=start / 1e9,
            end=max(start, end) / 1e9,
            attributes=attributes,
            error=str(error and (status.message or error)),
            is_server=span.kind in _SERVER,
            is_cut=span.dropped_attributes_count > 0,
        )


def _mapping(pairs: list[_Pair]) -> dict[str, Any]:
    return {pair.key: pair.value and pair.value.plain() for pair in pairs}


def _id(text: str, size: int) -> str:
    """OTLP's JSON has it in hex, and protobuf's own in base64."""
    if len(text) == 2 * size and _HEX.fullmatch(text):
        return text.lower()
    if len(text) % 4 or not text.isascii() or len(data := base64.b64decode(text)) != size:
        raise ValueError(f"an id must have {2 * size} hex digits")
    return data.hex()
