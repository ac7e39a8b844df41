"""Short names for what is written, and environment variables in place of literal keys."""

import re
from collections.abc import Iterable
from typing import Any

from evalrun.compat.promptfoo.findings import Findings
from evalrun.core.errors import Place
from evalrun.core.secrets import KEY_SHAPE

_LONGEST = 40

ENV = re.compile(r"\{\{\s*env(?:\.(\w+)|\[['\"](\w+)['\"]\])\s*(?:\|\s*default\((.*?)\)\s*)?\}\}")
REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")

_SECRET_NAME = re.compile(
    r"(?:(?:api|access|secret|private|subscription|license|(?<![a-z]))[-_]?key|token|secret"
    r"|passw(?:or)?d|passphrase|authorization|(?<![a-z])auth|cookie|credentials?|signature"
    r"|(?<![a-z])sig)(?:[-_]?id)?$",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|api-key) +")
_KEY_SHAPE = re.compile(KEY_SHAPE, re.ASCII)
_ASSIGNED = re.compile(r"(?<![\w-])([\w-]{1,60})=([^&\s#]+)")
_BEARER = re.compile(r"(?i)(\bbearer +|api-key: *)([\w.~+/=-]{12,})")
_RANDOM = re.compile(r"(?=\D*\d)\S{16,}")
_USER = re.compile(r"(?<=://)[^/@\s]+(?=@)")


class Names:
    def __init__(self, joiner: str = "-", taken: Iterable[str] = ()) -> None:
        self._joiner = joiner
        self._counts = dict.fromkeys(taken, 1)

    def new(self, label: str, default: str) -> str:
        words = re.sub(r"[^\w.]+", self._joiner, label)[:_LONGEST].strip("-_.")
        name = stem = words or default
        while name in self._counts:
            self._counts[stem] += 1
            name = f"{stem}{self._joiner}{self._counts[stem]}"
        self._counts[name] = 1
        return name


def is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name[-60:]) is not None


def without_keys(text: str) -> str:
    """For messages and names."""
    text = _USER.sub("...", _KEY_SHAPE.sub("...", text))
    return _ASSIGNED.sub(lambda m: f"{m[1]}=..." if is_secret(m[1]) else m[0], text)


class Keys:
    """Rewrites one provider's settings with `${NAME}` for `{{ env.NAME }}` and for each key."""

    def __init__(self, owner: str, env: dict[str, Any], findings: Findings, place: Place) -> None:
        self._owner, self._env, self._findings, self._place = owner, env, findings, place
        self._variables: dict[str, str] = {}

    def settings(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self.settings(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.settings(item, name) for item in value]
        if not isinstance(value, str):
            return value
        text = ENV.sub(lambda found: self._reference(found, name), value)
        # In data, a `key` is as often the name of a field.
        if is_secret(name) and (name != "key" or _RANDOM.fullmatch(text)):
            scheme = found[0] if (found := _SCHEME.match(text)) else ""
            return scheme + self._hide(text.removeprefix(scheme), name)
        text = _USER.sub(lambda found: self._hide(found[0], "login"), text)
        text = _BEARER.sub(lambda found: found[1] + self._hide(found[2], "token"), text)
        text = _ASSIGNED.sub(
            lambda m: f"{m[1]}={self._hide(m[2], m[1])}" if is_secret(m[1]) else m[0], text
        )
        return _KEY_SHAPE.sub(lambda found: self._hide(found[0], "key"), text)

    def command(self, words: list[str]) -> list[str]:
        flags = ["", *(word if word.startswith("-") and "=" not in word else "" for word in words)]
        return [self.settings(word, flag) for word, flag in zip(words, flags, strict=False)]

    def variable(self, name: str) -> str:
        return re.sub(r"[^A-Z0-9]+", "_", f"{self._owner}_{name}".upper()).strip("_0123456789")

    def left_out(self, variable: str) -> None:
        self._findings.note(f"a key was left out: put it in {variable}", self._place)

    def _reference(self, found: re.Match[str], setting: str) -> str:
        name = found[1] or found[2]
        # Of the config's own `env`, only what is known to be public is copied.
        known = self._env.get(name) if setting in ("url", "base_url", "model") else None
        default = str(known or (found[3] or "").strip("'\" "))
        secret = is_secret(name) or is_secret(setting) or without_keys(default) != default
        if default and secret:
            self.left_out(name)
        return f"${{{name}:-{default}}}" if default and not secret else f"${{{name}}}"

    def _hide(self, secret: str, name: str) -> str:
        if not secret or "${" in secret or "{{" in secret:
            return secret
        variable = self.variable(name)
        while self._variables.setdefault(variable, secret) != secret:
            variable += "_2"
        self.left_out(variable)
        return f"${{{variable}}}"
