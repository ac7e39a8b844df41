"""Rendering a Nunjucks template as Nunjucks would, with its filters and operators.

The two languages share their syntax, so Jinja parses it, and JavaScript's rules for values
are put into the parsed tree. A translation to Jinja is kept only where it gives this text.
"""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.findings import NotCarried
from evalrun.core.templates import MAX_OUTPUT, is_template

_ENTITIES = str.maketrans(
    {"&": "&amp;", '"': "&quot;", "'": "&#39;", "<": "&lt;", ">": "&gt;", "\\": "&#92;"}
)
_TOO_LONG = f"a template that makes more than {MAX_OUTPUT:,} characters"

PLAIN_NAME = re.compile(r"\{\{\s*(?!(?:true|false|null|none)\b)([A-Za-z_]\w*)\s*\}\}")
_TAG = re.compile(
    r"""\{%-?\s*(raw|verbatim)\s*-?%\}(.*?)\{%-?\s*end\1\s*-?%\}|\{\#.*?\#\}
    |\{\{.*?\}\}|\{%.*?%\}""",
    re.DOTALL | re.VERBOSE,
)
_STRING = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')""", re.DOTALL)
_UNCLOSED = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)
_SPELLINGS = {r"(?<!\.)\bnull\b": "none", r"^(\{%-?\s*)elseif\b": r"\1elif"}


def joined(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) > MAX_OUTPUT:
            raise NotCarried(_TOO_LONG)
    return "".join(kept)


def _value(value: Any) -> Any:
    return None if isinstance(value, jinja2.Undefined) else value


def _items(value: Any, pairs: bool) -> Any:
    if isinstance(value, dict):
        return value.items() if pairs else ()
    return value if isinstance(value, list | str | range) else ()


def _calculate(left: Any, sign: str, right: Any) -> Any:
    if sign == "+" and any(isinstance(side, str | list | dict) for side in (left, right)):
        return joined("undefined" if side is None else js.text(side) for side in (left, right))
    return js.whole(_ARITHMETIC[sign](js.number(left), js.number(right)))


def _compare(left: Any, how: str, right: Any) -> bool:
    if how in ("in", "notin"):
        return ((left if isinstance(right, list) else js.text(left)) in right) == (how == "in")
    if how in ("eq", "ne"):
        return js.loosely_equal(left, right) == (how == "eq")
    if how.startswith("strict"):
        return (type(left) is type(right) and left == right) == (how == "stricteq")
    return bool(getattr(operator, how.replace("teq", "e"))(*js.comparable(left, right)))


def _replace(text: Any, old: Any, new: Any, count: int = -1) -> str:
    text, old, new = js.text(text), js.text(old), js.text(new)
    if text.count(old) * len(new) > MAX_OUTPUT:
        raise NotCarried(_TOO_LONG)
    return str(text.replace(old, new, count))


def _round(value: Any, digits: int = 0) -> Any:
    scale = 10.0**digits
    return js.whole(math.floor(js.number(value) * scale + 0.5) / scale)


def _join(items: Any, separator: str = "", key: str = "") -> str:
    return separator.join(js.text(item.get(key) if key else item) for item in items or ())


def _truncate(text: str, length: int = 255, kill_words: bool = False, end: str = "...") -> str:
    if len(text) <= length:
        return text
    cut = -1 if kill_words else text.rfind(" ", 0, length + 1)
    return text[: length if cut < 0 else cut] + end


def _default(value: Any, other: Any, if_falsy: bool = False) -> Any:
    missing = isinstance(value, jinja2.Undefined) or (if_falsy and not js.truthy(value))
    return other if missing else value


def _dump(value: Any, indent: int = 0) -> str:
    return "" if isinstance(value, jinja2.Undefined) else js.stringify(value, min(indent, 10))


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_value, values))


_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": math.fmod,
    "**": math.pow,
}
_FILTERS: dict[str, Callable[..., Any]] = {
    "_truthy": js.truthy,
    "_and": lambda left, right: right if js.truthy(left) else left,
    "_or": lambda left, right: left if js.truthy(left) else right,
    "_items": _items,
    "_calculate": _calculate,
    "_compare": _compare,
    "abs": lambda value: js.whole(abs(js.number(value))),
    "capitalize": lambda value: js.text(value).capitalize(),
    "d": _default,
    "default": _default,
    "dump": _dump,
    "escape": lambda value: js.text(value).translate(_ENTITIES),
    "first": lambda items: items[0] if items else None,
    "float": lambda value: js.whole(js.number(value)),
    "indent": lambda text, width=4: _replace(text, "\n", "\n" + " " * min(width, 100)),
    "int": lambda value: int(js.number(value)),
    "join": _join,
    "last": lambda items: items[-1] if items else None,
    "length": lambda value: len(value or ()),
    "load": lambda text: json.loads(text, parse_float=lambda digits: js.whole(float(digits))),
    "lower": lambda value: js.text(value).lower(),
    "replace": _replace,
    "reverse": lambda items: items[::-1],
    "round": _round,
    "safe": js.text,
    "sort": lambda items: sorted(items, key=lambda x: x.lower() if isinstance(x, str) else x),
    "string": js.text,
    "sum": lambda items: js.whole(sum(items)),
    "title": lambda value: " ".join(word.capitalize() for word in js.text(value).split(" ")),
    "trim": lambda value: js.text(value).strip(),
    "truncate": _truncate,
    "upper": lambda value: js.text(value).upper(),
    "urlencode": lambda value: quote(js.text(value), safe="!*'()"),
    "wordcount": lambda value: len(re.findall(r"\w+", js.text(value), re.ASCII)) or None,
}
FILTERS = {
    name: function if function in (_default, _dump) else _on_values(function)
    for name, function in _FILTERS.items()
}


def render(source: str, variables: Mapping[str, Any]) -> str:
    """Raises NotCarried."""
    if not is_template(source):
        return source
    if _is_plain(source):
        parts = PLAIN_NAME.split(source)
        parts[1::2] = [js.text(variables.get(name)) for name in parts[1::2]]
        return joined(parts)
    template, names = _compile(source)
    if "env" in names and "env" not in variables:
        raise NotCarried("a template that reads `env`; make the value a variable")
    try:
        return joined(template.generate(variables))
    except NotCarried:
        raise
    except Exception as error:  # An expression can raise anything.
        raise NotCarried(f"a template that fails ({error})") from None


def names_in(source: str) -> frozenset[str]:
    """The variables that it reads. Raises NotCarried."""
    return frozenset(PLAIN_NAME.findall(source)) if _is_plain(source) else _compile(source)[1]


def printed_names(source: str) -> set[str]:
    """The names that start a `{{ }}`, whether or not the template parses."""
    return set(re.findall(r"\{\{\s*([A-Za-z_]\w*)", source))


def is_literal(source: str) -> bool:
    """Whether promptfoo sends this prompt or variable unrendered, as it does with an open tag."""
    return _UNCLOSED.search(source) is not None and "endraw" not in source


def quote_dumps(source: str) -> str:
    """`{{ name | dump }}` as `"{{ name }}"`, which makes most templates of JSON valid JSON."""
    return re.sub(r"\{\{\s*([\w.]+)\s*\|\s*dump\s*(\|\s*safe\s*)?\}\}", r'"{{ \1 }}"', source)


def rewrite_tags(source: str, rewrite: Callable[[str], str]) -> str:
    """The template in Jinja's spelling, with `rewrite` applied to each tag.

    It sees each string literal as a run of underscores in quotes, and may not add such a run.
    """

    def respell(tag: re.Match[str]) -> str:
        if tag[1]:
            return tag[0] if tag[1] == "raw" else f"{{% raw %}}{tag[2]}{{% endraw %}}"
        if tag[0].startswith("{#"):
            return tag[0]
        strings = iter(_STRING.findall(tag[0]))
        code = _STRING.sub("'__'", tag[0])
        for pattern, spelling in _SPELLINGS.items():
            code = re.sub(pattern, spelling, code)
        return re.sub("'__'", lambda found: next(strings, found[0]), rewrite(code))

    return _TAG.sub(respell, source)


@lru_cache(maxsize=4096)
def _is_plain(source: str) -> bool:
    return not is_template(PLAIN_NAME.sub("", source))


@lru_cache(maxsize=4096)
def _compile(source: str) -> tuple[jinja2.Template, frozenset[str]]:
    # Jinja has no ===, so a plus sign before the right side stands for it.
    marked = rewrite_tags(source, lambda tag: re.sub("([=!]=)=", r"\1 +", tag))
    try:
        tree = _JavaScriptRules().visit(_environment.parse(marked))
        tree.set_environment(_environment).set_lineno(1)
        return _environment.from_string(tree), frozenset(meta.find_undeclared_variables(tree))
    except (jinja2.TemplateSyntaxError, SyntaxError, RecursionError, ValueError) as error:
        reason = getattr(error, "message", None) or type(error).__name__
        raise NotCarried(f"a template that cannot be translated ({reason})") from None


def _apply(name: str, value: nodes.Node, *more: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, list(more), [], None, None)


class _JavaScriptRules(NodeTransformer):
    def generic_visit(self, node: nodes.Node, *_: Any, **__: Any) -> nodes.Node:
        if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr):
            raise NotCarried(f"a template that calls the JavaScript method {node.node.attr}()")
        if isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
            raise NotCarried("a template that loads another template")
        if isinstance(node, nodes.Filter) and node.name not in FILTERS:
            raise NotCarried(f"a template with the filter '{node.name}'")
        strict = isinstance(node, nodes.Compare) and node.find(nodes.Pos) is not None
        node = super().generic_visit(node)
        match node:
            case nodes.Pos():
                return node.node
            case nodes.If() | nodes.CondExpr():
                node.test = _apply("_truthy", node.test)
            case nodes.Not():
                node.node = _apply("_truthy", node.node)
            case nodes.For():
                pairs = nodes.Const(isinstance(node.target, nodes.Tuple))
                node.iter = _apply("_items", node.iter, pairs)
            case nodes.Concat():
                node.nodes = [_apply("string", part) for part in node.nodes]
            case nodes.And() | nodes.Or():
                return _apply("_" + node.operator, node.left, node.right)
            case nodes.BinExpr():
                return _apply("_calculate", node.left, nodes.Const(node.operator), node.right)
            case nodes.Compare(ops=[nodes.Operand() as other]):
                how = f"strict{other.op}" if strict and other.op in ("eq", "ne") else other.op
                return _apply("_compare", node.expr, nodes.Const(how), other.expr)
        return node


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: Any) -> Any:
        if isinstance(obj, jinja2.runtime.LoopContext):
            return super().getattr(obj, attribute)
        if isinstance(obj, dict) and js.text(attribute) in obj:
            return obj[js.text(attribute)]
        if isinstance(obj, list | str):
            if attribute == "length":
                return len(obj)
            if js.text(attribute).isdecimal() and int(attribute) < len(obj):
                return obj[int(attribute)]
        return self.undefined()

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self.getattr(obj, argument)


_environment = _Environment(keep_trailing_newline=True, optimized=False, finalize=FILTERS["string"])
_environment.globals = {"range": _environment.globals["range"]}
_environment.filters = FILTERS
