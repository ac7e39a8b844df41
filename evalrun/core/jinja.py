"""The Jinja environment behind `templates`, apart so that it is imported only on use."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jinja2
from jinja2 import meta, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalrun.core.errors import TemplateError
from evalrun.core.templates import MAX_OUTPUT, too_long
from evalrun.core.text import Variables, as_text

A = TypeVar("A")
R = TypeVar("R")

_MAX_POWER_BITS = 100_000
_MISSING = re.compile(r"'(.*)' is undefined|.* has no attribute '(.*)'")


class _Compiler(CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        """`a ~ b` shows its parts as `{{ a }}{{ b }}` would, not as Python does."""
        self.write("''.join(map(environment.finalize, (")
        for part in node.nodes:
            self.visit(part, frame)
            self.write(", ")
        self.write(")))")


class _Environment(ImmutableSandboxedEnvironment):
    code_generator_class = _Compiler
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A column called `items` or `values` is the user's data, not a method of dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for many, times in ((left, right), (right, left)):
            repeated = isinstance(many, str | list | tuple) and isinstance(times, int)
            if repeated and len(many) * times > MAX_OUTPUT:
                raise too_long()
        whole = isinstance(left, int) and isinstance(right, int)
        if operator == "**" and whole and left.bit_length() * right > _MAX_POWER_BITS:
            raise too_long()
        return super().call_binop(context, operator, left, right)


def _defined(value: Any) -> Any:
    """`value`, once no undefined name is left anywhere inside it."""
    if isinstance(value, jinja2.Undefined):
        str(value)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _defined(item)
    elif callable(value):
        raise TemplateError("the template prints a method, not a value: is a key missing?")
    return value


def _shown(value: Any) -> str:
    return value if type(value) is str else as_text(_defined(value))


def _join(items: Iterable[Any], d: Any = "", attribute: str | int | None = None) -> str:
    return _shown(d).join(map(_shown, map(make_attrgetter(_environment, attribute), items)))


_environment = _Environment(
    undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_shown
)
_environment.globals = {name: _environment.globals[name] for name in ("range", "namespace")}
# Jinja's own `tojson` escapes for HTML, which a prompt does not want.
_environment.filters["tojson"] = lambda value, indent=None, compact=False: json.dumps(
    _defined(value), ensure_ascii=False, indent=indent, separators=(",", ":") if compact else None
)
_environment.filters |= {"fromjson": json.loads, "join": _join, "string": _shown}


def renderer(source: str) -> Callable[[Variables], str]:
    template = _guarded(_environment.from_string, source)

    def fill(variables: Variables) -> str:
        context = template.new_context(_scope(variables), shared=True)
        pieces, size = [], 0
        for piece in template.root_render_func(context):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_OUTPUT:
                raise too_long()
        return "".join(pieces)

    return lambda variables: _guarded(fill, variables)


def evaluator(expression: str) -> Callable[[Variables], Any]:
    compiled = _guarded(lambda text: _environment.compile_expression(text, False), expression)
    return lambda variables: _guarded(lambda scope: _defined(compiled(scope)), _scope(variables))


def names_in(source: str) -> frozenset[str]:
    tree = _guarded(_environment.parse, source)
    names = set(_guarded(meta.find_undeclared_variables, tree))
    keys = [
        node.attr if isinstance(node, nodes.Getattr) else node.arg.as_const()
        for node in tree.find_all((nodes.Getitem, nodes.Getattr))
        if isinstance(node, nodes.Getitem | nodes.Getattr)
        and isinstance(node.node, nodes.Name)
        and node.node.name == "vars"
        and (
            not hasattr(dict, node.attr)
            if isinstance(node, nodes.Getattr)
            else isinstance(node.arg, nodes.Const)
        )
    ]
    if len(keys) == sum(name.name == "vars" for name in tree.find_all(nodes.Name)):
        names.discard("vars")
    return frozenset(names.union(map(str, keys)))


def _scope(variables: Variables) -> dict[str, Any]:
    return {**_environment.globals, "vars": variables, **variables}


def _guarded(function: Callable[[A], R], argument: A) -> R:
    try:
        return function(argument)
    except TemplateError:
        raise
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(f"bad template: {error.message}", line=error.lineno) from None
    except jinja2.UndefinedError as error:
        if found := _MISSING.fullmatch(str(error)):
            name = found[1] or found[2]
            raise TemplateError(f"'{name}' is undefined", undefined=name) from None
        raise TemplateError(str(error)) from None
    except Exception as error:  # An expression can raise anything, as 1 / 0 does.
        raise TemplateError(f"the template failed: {type(error).__name__}: {error}") from None
