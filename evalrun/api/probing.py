"""Finding out, by asking it, where a service takes a question and where it puts the answer."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from evalrun.config.environment import without_credentials
from evalrun.core.errors import UsageError
from evalrun.core.secrets import mask_message, remember_variables
from evalrun.core.templates import render_data
from evalrun.core.text import plural, shorten

_ASKS = ("message", "question", "input", "prompt", "query", "text")
_ANSWERS = ("answer", "reply", "response", "output", "content", "text", "message", "delta", "token")
_CHAT = {"messages": "{{ messages }}"}
_SESSION = dict.fromkeys(("session_id", "conversation_id"), "{{ conversation_id }}")
_EVERY_NAME = dict.fromkeys(_ASKS, "{{ prompt }}") | _CHAT | _SESSION
_TIMEOUT = 120
_MOST_BYTES = 4 << 20
_BY_HAND = "run `evalrun init`, and write an http target with its `body` and `answer`"


class _NoRedirects(HTTPRedirectHandler):
    """The key is for this address alone."""

    def redirect_request(self, *_: Any, **__: Any) -> None: ...


def probe(url: str, question: str, api_key_env: str | None) -> tuple[dict[str, Any], str]:
    """An http target for the service, and a note on what was found. Raises UsageError."""
    if without_credentials("url", url) != url:
        hint = "leave it out, and name a variable that holds it with --api-key-env"
        raise UsageError("the URL holds a credential, which the evalfile must not", hint=hint)
    headers = {"content-type": "application/json"}
    if api_key_env:
        if not (key := os.environ.get(api_key_env, "").strip()).isprintable() or not key:
            raise UsageError("the variable that --api-key-env names holds no key")
        remember_variables({"API_KEY": key})
        headers["authorization"] = f"Bearer {key}"
    messages = [{"role": "user", "content": question}]
    variables = {"prompt": question, "messages": messages, "conversation_id": "evalrun-init"}
    sent = 0

    def ask(body: dict[str, Any]) -> tuple[bool, str]:
        nonlocal sent
        sent += 1
        return _post(url, render_data(body, variables, keep_types=True), headers)

    # One that accepts an empty request would accept a wrong name too, and ignore it.
    singles = [] if ask({})[0] else [*({name: "{{ prompt }}"} for name in _ASKS), _CHAT]
    for body in (*singles, _EVERY_NAME):
        accepted, reply = ask(body)
        if accepted:
            break
    else:
        said = mask_message(shorten(" ".join(reply.split()), 300))
        raise UsageError(f"{url} took none of the usual requests: {said}", hint=_BY_HAND)
    target: dict[str, Any] = {"provider": "http", "url": url, "body": body}
    target |= {"api_key_env": api_key_env} if api_key_env else {}
    path = _answer_path(reply, question)
    target |= {"answer": path} if path else {}
    given = f"in '{next(iter(body))}'"
    if body is _EVERY_NAME:
        given = "under every usual name (keep the ones that it reads)"
    found = f"the answer is at '{path}'" if path else "its whole reply is the answer"
    return target, f"After {plural(sent, 'test request')}: the question goes {given}, and {found}."


def _post(url: str, body: Any, headers: dict[str, str]) -> tuple[bool, str]:
    """Whether the request was accepted, and the reply."""
    try:
        urlsplit(url).port  # noqa: B018
        request = Request(url, json.dumps(body).encode(), headers)
        with build_opener(_NoRedirects).open(request, timeout=_TIMEOUT) as reply:
            return True, reply.read(_MOST_BYTES).decode(errors="replace")
    except HTTPError as error:
        with error:
            if error.code in (400, 422, 500):
                return False, f"HTTP {error.code}: {error.read(2000).decode(errors='replace')}"
        hint = "give the address that takes a question as a POST"
        if error.code in (401, 403):
            hint = "name the variable that holds its key with --api-key-env"
        raise UsageError(f"{url} replied with HTTP {error.code}", hint=hint) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        hint = "start the service: init asks it a question, to learn the shape of its replies"
        raise UsageError(f"cannot reach {url}: {cause}", hint=hint) from None


def _answer_path(reply: str, question: str) -> str:
    """Of the texts in a reply, or in the events of a stream, that with the likeliest name."""
    lengths: dict[tuple[str | int, ...], int] = {}
    for document in _documents(reply):
        for path, text in _texts(document, ()):
            if text.strip() != question:
                lengths[path] = lengths.get(path, 0) + len(text)

    def rank(path: tuple[str | int, ...]) -> tuple[int, int, int]:
        place = _ANSWERS.index(str(path[-1])) if path[-1] in _ANSWERS else len(_ANSWERS)
        return place, len(path), -lengths[path]

    best = min(filter(None, lengths), key=rank, default=())
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else "." + (step if step.isascii() and step.isidentifier() else json.dumps(step))
        for step in best
    )
    return "".join(steps).removeprefix(".")


def _documents(reply: str) -> Iterator[Any]:
    with suppress(ValueError, RecursionError):
        yield json.loads(reply)
        return
    for line in reply.splitlines():
        with suppress(ValueError, RecursionError):
            yield json.loads(line.removeprefix("data:"))


def _texts(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(value, str) and value:
        yield path, value
    elif isinstance(value, dict) and len(path) < 8:
        for key, item in value.items():
            yield from _texts(item, (*path, key))
    elif isinstance(value, list) and value and len(path) < 8:
        yield from _texts(value[-1], (*path, -1))  # Of a history, the reply is last.
