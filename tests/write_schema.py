"""`python -m tests.write_schema` writes the declared parts of evalfile.schema.json.

The other parts are edited by hand, and are left as they are.
"""

import json
import re
from pathlib import Path

from evalrun.checks.registry import check_schema
from evalrun.gates.rules import threshold_schema

SCHEMA = Path(__file__).parents[1] / "evalfile.schema.json"
# The entries of `$defs` that are declared in the source, and what gives each.
DECLARED = {"threshold": threshold_schema, "check": check_schema}
WIDTH = 160


def laid_out(value, indent):
    """JSON with each value on one line, if it fits."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list) or len(flat) + len(indent) <= WIDTH:
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + laid_out(v, inner) for v in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {laid_out(v, inner)}" for key, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def up_to_date(text):
    for name, declared in DECLARED.items():
        start = re.compile(f'^    "{name}": ', re.MULTILINE).search(text, text.index('"$defs"'))
        end = json.JSONDecoder().raw_decode(text, start.end())[1]
        text = text[: start.end()] + laid_out(declared(), "    ") + text[end:]
    return text


if __name__ == "__main__":
    SCHEMA.write_text(up_to_date(SCHEMA.read_text("utf-8")), "utf-8", newline="\n")
