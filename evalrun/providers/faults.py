"""What a server's error means: wait, slow down, give up on the call, or give up on the target."""

import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin

from evalrun.core.errors import TargetError
from evalrun.core.text import as_text
from evalrun.providers import urls
from evalrun.providers.replies import amount, at, json_or_text

# The status that an error's type or code stands for, when it comes inside a 200 or a stream.
_STATUS_OF = {
    "invalid_request_error": 400,
    "validationException": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "insufficient_quota": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "slow_down": 429,
    "throttlingException": 429,
    "api_error": 500,
    "server_error": 500,
    "internalServerException": 500,
    "modelStreamErrorException": 500,
    "server_is_overloaded": 503,
    "serviceUnavailableException": 503,
    "timeout_error": 504,
    "overloaded_error": 529,
}
# Not "exceeded your current quota": Gemini says that of per-minute limits too.
_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_(exceeded|reached)"
    r"|PerDay|per day|credit balance is too low|specified (workspace )?API usage limits"
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|Incorrect API key")
_BAD_MODEL = re.compile(r"model identifier is invalid|not a valid model ID|invalid_model")
_SCHEMA = re.compile(r"schema|response_format|output_config|structured|grammar", re.IGNORECASE)
_UNKNOWN_FIELD = re.compile(r"unknown (field|name|param)|unrecognized|extra inputs", re.IGNORECASE)
_FILTER_CODES = (
    *("content_filter", "content_policy_violation", "image_content_policy_violation"),
    *("cyber_policy", "bio_policy", "misalignment_policy_violation"),
)
# xAI's and Anthropic's, which have no code of their own.
_FILTER_WORDS = re.compile(r"violates usage guidelines|SAFETY_CHECK_TYPE|content filtering policy")
# OpenRouter has the code `invalid_prompt` for a malformed request too.
_PROMPT_BLOCKED = re.compile(r"invalid.prompt|safety|polic|flagged|blocked|violat", re.IGNORECASE)


class Refused(TargetError):
    """The server answered with an error."""

    status: int
    filtered: bool  # A content filter stopped the prompt, which is an answer of a kind.
    may_be_about_schema: bool
    names_schema: bool  # Or a field that the server does not know.
    names_responses: bool  # It says that the request must go to the Responses API.
    unserved = False  # By its HTTP status, so no tokens were billed.


def from_status(status: int, headers: Mapping[str, str], body: bytes, url: str) -> Refused:
    subject = f"HTTP {status} from {urls.shown(url)}"
    if 300 <= status < 400:
        try:
            moved = urls.shown(urljoin(url, headers.get("location", "")))
        except ValueError:
            moved = ""
        return _refused(subject, status, headers, f"redirects are not followed; it names {moved}")
    reply = json_or_text(body)
    if isinstance(reply, list) and len(reply) == 1:  # As Gemini wraps it at times.
        reply = reply[0]
    refused = _refused(subject, status, headers, at(reply, "error") or reply, reply)
    refused.unserved = True
    return refused


def error_in(reply: Any) -> Any:
    """The error that a 200 reply, or an event of its stream, holds."""
    if not isinstance(reply, dict):
        return None
    error = reply.get("error") or at(reply, "choices", 0, "error")
    return reply if not error and "error" in (reply.get("type"), reply.get("object")) else error


def raise_if_error(reply: Any, headers: Mapping[str, str]) -> None:
    if error := error_in(reply):
        status = _inner_status(error)
        subject = f"the server reported error {status}" if status else "the server reported"
        raise _refused(subject, status, headers, error)


def raise_if_only_error(reply: Any, headers: Mapping[str, str]) -> None:
    """For a reply of unknown shape, where an `error` beside other fields may be the answer's."""
    if isinstance(reply, dict) and reply.keys() == {"error"}:
        raise_if_error(reply, headers)


def _inner_status(error: Any) -> int:
    for key in ("code", "status", "type"):
        value = str(at(error, key))
        if re.fullmatch(r"[45]\d\d", value):
            return int(value)
        if value in _STATUS_OF:
            return _STATUS_OF[value]
    return 429 if re.search(r"rate.?limit", as_text(error), re.IGNORECASE) else 0


def _refused(
    subject: str, status: int, headers: Mapping[str, str], error: Any, reply: Any = None
) -> Refused:
    whole = as_text(error)
    wait = _wait(headers, error)
    spent = (status in (400, 429) and bool(_SPENT.search(whole))) or (
        status == 402 and wait is None
    )
    moderated = _is_filter(status, error, whole)
    fatal = (
        spent
        or 300 <= status < 400
        or (status in (401, 403, 404, 405, 407) and not moderated)
        or (status == 400 and bool(_BAD_KEY.search(whole) or _BAD_MODEL.search(whole)))
    )
    passing = status in (402, 408, 409, 429) or (status >= 500 and status not in (501, 505))
    retry = passing and not fatal and "Request too large" not in whole
    if (advice := headers.get("x-should-retry")) in ("true", "false") and not fatal:
        retry = advice == "true"
    busy = status == 503 and (wait is not None or "overloaded" in whole.lower())
    said = _words(error, reply)
    refused = Refused(
        f"{subject}: {said}" if said else subject,
        retry=retry,
        retry_after=wait if retry else None,
        throttled=retry and (status in (429, 529) or busy),
        fatal=fatal,
    )
    refused.status = status
    refused.filtered = moderated
    refused.names_schema = bool(_SCHEMA.search(whole) or _UNKNOWN_FIELD.search(whole))
    refused.names_responses = status in (400, 404) and "v1/responses" in said and "chat" in said
    refused.may_be_about_schema = not (fatal or moderated) and (
        status in (400, 422) or (status in (0, 500, 501) and bool(_SCHEMA.search(whole)))
    )
    return refused


def _is_filter(status: int, error: Any, whole: str) -> bool:
    if status not in (0, 400, 403):
        return False
    code = at(error, "code")
    return bool(
        code in _FILTER_CODES
        or at(error, "type") == "content_filter"
        or (code == "invalid_prompt" and _PROMPT_BLOCKED.search(as_text(at(error, "message"))))
        or (status == 403 and at(error, "metadata", "reasons") is not None)
        or _FILTER_WORDS.search(whole)
    )


def _words(error: Any, reply: Any) -> str:
    """The server's own account of the error."""
    parts = [at(error, "message") or at(error, "Message") or at(error, "detail") or error]
    if isinstance(error, str):
        parts.append(at(reply, "message"))
    parts.append(at(error, "metadata", "raw"))  # What OpenRouter heard upstream.
    words = ": ".join(as_text(part) for part in parts if part)
    # Servers quote the address that they were asked for.
    return re.sub(r"\?[\w.%-]+=[^\s\"'<]*", "", words)


def _wait(headers: Mapping[str, str], error: Any) -> float | None:
    if (milliseconds := amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if stated := headers.get("retry-after"):
        seconds = amount(stated)
        return seconds if seconds is not None else _seconds_until(stated)
    details = at(error, "details")
    for detail in details if isinstance(details, list) else ():
        if isinstance(delay := at(detail, "retryDelay"), str):
            return amount(delay.removesuffix("s"))
    return None


def _seconds_until(date: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    try:
        parsed = parsedate_tz(date)
        return max(0.0, mktime_tz(parsed) - time.time()) if parsed else None
    except (ValueError, OverflowError):
        return None
