"""An evalfile as a person would write it: readable YAML, and a case file for each long list."""

import re
from pathlib import Path
from typing import Any

import yaml

from evalrun.core.codec import well_formed
from evalrun.core.text import printable

_INLINE_WIDTH = 72
_ANCHOR_WIDTH = 120  # A shorter value reads better repeated than behind an alias.
_NEVER_INLINE = {"targets", "suites", "cases", "expect", "thresholds", "all", "messages", "prompt"}
_TAG = "tag:yaml.org,2002:"
# Text that is a number or a boolean in some version of YAML, but not in PyYAML's.
_AMBIGUOUS = re.compile(r"[-+]?[\d.][\w.+-]*")
_ESCAPED = re.compile(r'["\\]')
_OTHER_BREAKS = re.compile("[\r\x85\u2028\u2029]")

_MOST_INLINE_CASES = 40
_MOST_NEAT_CASES = 500  # Beyond this, the speed of writing matters more.


class _Dumper(yaml.SafeDumper):
    names: dict[int, str]

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def generate_anchor(self, node: yaml.Node) -> str:
        name = self.names[id(node)]
        taken = set(self.anchors.values())
        names = (f"{name}-{number}" if number > 1 else name for number in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)


def as_yaml(data: Any, *, fast: bool = False) -> str:
    """With `fast`, libyaml writes it: ten times quicker, but it escapes emoji."""
    builder = _Builder()
    root, _ = builder.node(data, "cases")
    dumper: Any = type("Dumper", (_Dumper,), {"names": builder.names})
    if fast:
        dumper = getattr(yaml, "CSafeDumper", dumper)
    text: str = yaml.serialize(root, Dumper=dumper, allow_unicode=True, width=1 << 30)
    return text


class _Builder:
    """Builds nodes, so that long values that are equal share one and get an anchor."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        self._shared: dict[Any, yaml.Node] = {}
        self._scalars = yaml.representer.SafeRepresenter()

    def node(self, data: Any, key: str) -> tuple[yaml.Node, int]:
        """The node, and about how wide it is on one line."""
        node: yaml.Node
        if isinstance(data, dict):
            pairs = [(self._key(name), self.node(value, name)) for name, value in data.items()]
            width = sum(len(name.value) + size + 4 for name, (_, size) in pairs)
            in_list = key.endswith("[]")
            inline = not (in_list and (len(data) == 1 or key == "cases[]"))
            node = yaml.MappingNode(_TAG + "map", [(name, value) for name, (value, _) in pairs])
            key = "case" if key == "cases[]" else next(iter(data), key) if in_list else key
        elif isinstance(data, list):
            items = [self.node(item, f"{key}[]") for item in data]
            width, inline = sum(size + 2 for _, size in items), True
            node = yaml.SequenceNode(_TAG + "seq", [item for item, _ in items])
        else:
            node = self._text(data) if isinstance(data, str) else self._scalars.represent_data(data)
            width = len(node.value) + _INLINE_WIDTH * ("\n" in node.value)
        if isinstance(node, yaml.CollectionNode):
            if key in _NEVER_INLINE and not all(isinstance(item, str) for item in data):
                width += _INLINE_WIDTH
            block = key in ("targets", "suites") and isinstance(data, dict)
            node.flow_style = inline and not block and width <= _INLINE_WIDTH
        if width >= _ANCHOR_WIDTH and key != "expect" and len(text := repr(data)) >= _ANCHOR_WIDTH:
            node = self._shared.setdefault(text, node)
            self.names.setdefault(id(node), re.sub("[^A-Za-z0-9_]+", "", key) or "shared")
        return node, width

    def _key(self, name: str) -> yaml.ScalarNode:
        return self._text(name, '"')

    def _text(self, text: str, many_lines: str = "|") -> yaml.ScalarNode:
        reads_better_in_doubles = text.startswith("{{") or "'" in text
        if _OTHER_BREAKS.search(text) or _AMBIGUOUS.fullmatch(text) or not text.strip():
            style = '"'
        elif "\n" in text:
            style = many_lines
        else:
            style = '"' if reads_better_in_doubles and not _ESCAPED.search(text) else ""
        return yaml.ScalarNode(_TAG + "str", well_formed(text), style=style or None)


def lay_out(evalfile: dict[str, Any], path: Path, comment: str) -> dict[Path, str]:
    beside: dict[Path, str] = {}
    written: list[tuple[Any, str]] = []
    for name, suite in evalfile["suites"].items():
        if len(cases := suite["cases"]) <= _MOST_INLINE_CASES:
            continue
        same = next((file for content, file in written if content == cases), "")
        suite["cases"] = same or f"{path.stem}.{name + '.' if written else ''}cases.yaml"
        if not same:
            beside[path.with_name(suite["cases"])] = as_yaml(
                cases, fast=len(cases) > _MOST_NEAT_CASES
            )
            written.append((cases, suite["cases"]))
    head = "".join(f"# {printable(line)}".rstrip() + "\n" for line in comment.splitlines())
    body = as_yaml({key: value for key, value in evalfile.items() if value})
    spaced = "".join(
        f"\n{line}\n" if line[:1].isalpha() else f"{line}\n" for line in body[:-1].split("\n")
    )
    return {path: head + spaced, **beside}
