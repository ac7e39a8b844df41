"""An evalfile's data as files: itself, and a case file for each long list of cases."""

from pathlib import Path
from typing import Any

from evalrun.core.text import printable
from evalrun.importers.yaml_writer import as_yaml

_MOST_INLINE_CASES = 40
_MOST_NEAT_CASES = 500  # Beyond this, the speed of writing matters more.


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
