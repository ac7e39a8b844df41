"""${VAR} in target settings, the .env file, and finding the secrets in both."""

import io
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalrun.config.document.nodes import Map, Plain, Seq
from evalrun.config.document.parsing import read_text
from evalrun.core.errors import Mistake, Place, UsageError
from evalrun.core.files import up_to_repository
from evalrun.core.secrets import MASK, remember_if_secret, remember_in_url, remember_variables
from evalrun.core.templates import is_template
from evalrun.providers.urls import is_secret_name
from evalrun.workers.services import PORT

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_ADDRESS = re.compile(r"\w+://(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*)")
_QUERY_PAIR = re.compile(r"(?<=[?&])([^=&#]*)=([^&#]*)")

_SECRET_FLAG = re.compile(r"--?[\w-]*(?:key|token|secret|password)(?:=(.*))?", re.IGNORECASE)

_SAMPLES = (".example", ".sample", ".template")
_LARGEST_DOTENV = 1 << 20

_URL_KEYS = ("base_url", "url")
_TEMPLATE_KEYS = ("body", "query")
# Prompts and checks are the user's text, where ${name} is as likely to be JavaScript or shell.
# Members are targets of their own.
_VERBATIM_KEYS = ("system", "prompt", "output", "accept", "extract", "of", "judge")
# A value of these is a name or a quantity, and masking it would garble answers.
_PUBLIC_KEYS = (
    "model",
    "provider",
    "combo",
    "api",
    "api_key_env",
    "rpm",
    "tpm",
    "price",
    "version",
)


def read_dotenv(folder: Path) -> None:
    """Add the folder's .env to the environment; variables that are set already win."""
    _remember_dotenv_files(folder)
    path = folder / ".env"
    if not path.is_file():
        return
    from dotenv import load_dotenv
    from dotenv.parser import parse_stream

    text = read_text(path, None)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error or "\0" in binding.original.string:
            source = binding.original.string
            line = binding.original.line + source[: -len(source.lstrip()) or None].count("\n")
            # No line in the place: an excerpt would print the secret.
            hint = "write NAME=value, and save the file as UTF-8"
            raise UsageError(f"line {line} cannot be read", Place(str(path)), hint)
    if sys.getfilesystemencoding() == "ascii":  # The environment then takes the rest only as bytes.
        text = os.fsdecode(text.encode())
    try:
        load_dotenv(stream=io.StringIO(text), override=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"this file cannot be used: {error}", Place(str(path))) from None


def _remember_dotenv_files(folder: Path) -> None:
    """Also those that only the app loads: .env.local and the like, up to the repository's root."""
    for path in (path for each in up_to_repository(folder) for path in each.glob(".env*")):
        if path.name.partition(".env")[2][:1] not in ("", ".") or path.suffix in _SAMPLES:
            continue
        with suppress(OSError):
            if path.is_file() and path.stat().st_size < _LARGEST_DOTENV:
                from dotenv.parser import parse_stream

                lines = parse_stream(io.StringIO(path.read_text("utf-8-sig", "replace")))
                values = {line.key: line.value for line in lines if line.key and line.value}
                remember_variables(values, private=True)


class Expansion:
    """One target's settings with their ${VAR}s filled in, and what that brought to light."""

    def __init__(self) -> None:
        self.unset: dict[str, list[Mistake]] = {}  # By setting, whose text then stays as written.
        self._starts = False

    def settings(self, written: Map) -> Map:
        expanded, self._starts = written.emptied(), "start" in written
        for key, value in written.items():
            verbatim = key in _VERBATIM_KEYS
            expanded[key] = value if verbatim else self.value(value, key, written.where(key))
            if not verbatim and key not in _PUBLIC_KEYS:
                _remember_credentials(key, expanded[key])
        return expanded

    def value(self, value: Any, key: str, place: Place) -> Any:
        if isinstance(value, Map):
            mapping = value.emptied()
            mapping.update((k, self.value(v, key, value.where(k))) for k, v in value.items())
            return mapping
        if isinstance(value, Seq):
            return value.with_items(self.value(v, key, value.where(i)) for i, v in enumerate(value))
        if not isinstance(value, str) or "${" not in value:
            return value
        taken: dict[str, str] = {}
        text = _VARIABLE.sub(lambda found: self._fill(found, key, place, taken), value)
        address = _ADDRESS.match(text) if key in _URL_KEYS else None
        for name, part in taken.items() if key not in _PUBLIC_KEYS else ():
            if not (address and part in address["host"]):
                remember_if_secret(part, name, sent=True)
        # Inside { }, YAML needs quotes around a ${VAR}, so they do not make it text; but a body
        # has no other way to say which of its values are text.
        return text if key == "body" and type(value) is str else Plain(text)

    def _fill(self, found: re.Match[str], key: str, place: Place, taken: dict[str, str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if name == "PORT" and self._starts and key in ("start", "url", "headers"):
            return PORT
        # Under an ASCII locale, the bytes of UTF-8 text arrive undecoded.
        given = os.environ.get(name, "").encode(errors="surrogateescape")
        value = given.decode(errors="replace").strip()
        if value:
            taken[name] = value
            if key in _TEMPLATE_KEYS and is_template(value):
                return value.replace("{", "{{ '{' }}")
            return value
        if default is None:
            hint = f"set it, put it in .env, or write ${{{name}:-default}}"
            mistake = Mistake(f"the environment variable {name} is not set", place, hint)
            self.unset.setdefault(key, []).append(mistake)
        return found[0] if default is None else default


def without_credentials(key: str, value: Any, *, all_headers: bool = False) -> Any:
    """A setting with its credentials masked. A mere ${VAR} is none, and stays."""
    if isinstance(value, dict):
        return {
            name: _masked(item)
            if isinstance(item, str)
            and (is_secret_name(name) or (all_headers and key == "headers"))
            and not is_template(item)
            else without_credentials(key, item)
            for name, item in value.items()
        }
    if key in _URL_KEYS and isinstance(value, str):
        value = re.sub(r"(?<=://)[^/?#]*(?=@)", lambda user: _masked(user[0]), value)
        return _QUERY_PAIR.sub(
            lambda p: f"{p[1]}={_masked(p[2])}" if is_secret_name(p[1]) else p[0], value
        )
    return _masked(value) if isinstance(value, str) and is_secret_name(key) else value


def _masked(text: str) -> str:
    variables = list(_VARIABLE.finditer(text))
    return text if variables and not any(found[3] for found in variables) else MASK


def _remember_credentials(key: str, value: Any) -> None:
    """What is plainly a credential in a setting, wherever it came from."""
    if isinstance(value, dict):
        for name, item in value.items():
            if key == "headers" and isinstance(item, str) and is_secret_name(name):
                _remember_credentials("password", item.rpartition(" ")[2])  # Without "Bearer".
            _remember_credentials(name, item)
    elif isinstance(value, list):
        for item, following in zip(value, [*value[1:], ""], strict=False):
            if isinstance(item, str) and (flag := _SECRET_FLAG.fullmatch(item)):
                _remember_credentials(item.partition("=")[0].lstrip("-"), flag[1] or following)
            else:
                _remember_credentials("", item)
    elif isinstance(value, str) and not is_template(value) and not _VARIABLE.search(value):
        if "://" in value:
            remember_in_url(value, guess=key in _URL_KEYS)
        elif is_secret_name(key):
            remember_if_secret(value, key.replace("-", "_"))
