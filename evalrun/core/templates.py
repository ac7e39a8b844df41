"""Jinja templates: kept from Python, strict about undefined names, compiled once."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from evalrun.core.errors import TemplateError
from evalrun.core.text import Variables, as_text

MAX_OUTPUT = 32 * 1024 * 1024  # Characters that a template may make.

_MARKUP = re.compile(r"\{[{%#]")
_PLAIN_NAME = re.compile(r"\{\{ *(?!(?i:true|false|none|vars|self|not)\b)([A-Za-z_]\w*) *\}\}")
_ONE_EXPRESSION = re.compile(r"\{\{(?![-+])((?:(?!\{\{|\}\}).)*)(?<!-)\}\}", re.DOTALL)


def too_long() -> TemplateError:
    return TemplateError(f"the template makes more than {MAX_OUTPUT:,} characters")


def is_template(source: str) -> bool:
    return _MARKUP.search(source) is not None


def render(source: str, variables: Variables) -> str:
    """Fill in `source`. Each variable is also reachable as `vars['its name']`."""
    return _renderer(source)(variables)


def render_data(data: Any, variables: Variables, *, keep_types: bool = False) -> Any:
    """Render every string in nested lists and dicts.

    With `keep_types`, a string that is one `{{ expression }}` gives its value, not its text.
    """
    if isinstance(data, str):
        return data_renderer(data, keep_types=keep_types)(variables)
    if isinstance(data, dict):
        return {k: render_data(v, variables, keep_types=keep_types) for k, v in data.items()}
    if isinstance(data, list | tuple):
        return [render_data(item, variables, keep_types=keep_types) for item in data]
    return data


def data_renderer(data: Any, *, keep_types: bool = False) -> Callable[[Variables], Any]:
    """`render_data` for data that is rendered many times. Raises TemplateError."""
    if isinstance(data, str):
        return (_evaluator(data) if keep_types else None) or _renderer(data)
    return partial(render_data, data, keep_types=keep_types)


def strings_in(data: Any) -> Iterator[str]:
    """Every string that `render_data` would render."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from strings_in(item)


@lru_cache(maxsize=4096)
def names_in(source: str) -> frozenset[str]:
    """The variables that `source` reads; "vars" among them means that it may read any.

    Raises TemplateError when it does not parse.
    """
    if (parts := _plain_parts(source)) is not None:
        return frozenset(parts[1::2])
    from evalrun.core import jinja

    return jinja.names_in(source)


def _plain_parts(source: str) -> list[str] | None:
    """Text and names in turn, for a template that only drops variables in.

    Most templates are such, and a run that has no others is spared the import of Jinja.
    """
    parts = _PLAIN_NAME.split(source)
    texts = parts[::2]
    if any(is_template(text) for text in texts) or any(text.endswith("{") for text in texts[:-1]):
        return None
    return parts


@lru_cache(maxsize=4096)
def _renderer(source: str) -> Callable[[Variables], str]:
    parts = _plain_parts(source)
    if parts is None:
        from evalrun.core import jinja

        return jinja.renderer(source)
    head, pairs = parts[0], list(zip(parts[1::2], parts[2::2], strict=True))

    def fill(variables: Variables) -> str:
        text = head
        for name, tail in pairs:
            try:
                value = variables[name]
            except KeyError:
                raise _undefined(name) from None
            text += (value if type(value) is str else as_text(value)) + tail
            if len(text) > MAX_OUTPUT:
                raise too_long()
        return text

    return fill


@lru_cache(maxsize=4096)
def _evaluator(source: str) -> Callable[[Variables], Any] | None:
    if plain := _PLAIN_NAME.fullmatch(source):
        return partial(_look_up, plain[1])
    if whole := _ONE_EXPRESSION.fullmatch(source):
        from evalrun.core import jinja

        return jinja.evaluator(whole[1])
    return None


def _look_up(name: str, variables: Variables) -> Any:
    try:
        return variables[name]
    except KeyError:
        raise _undefined(name) from None


def _undefined(name: str) -> TemplateError:
    return TemplateError(f"'{name}' is undefined", undefined=name)
