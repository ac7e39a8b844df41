"""A whole promptfoo project as an evalfile, with the files that go beside it."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from evalrun.compat.promptfoo import nunjucks, prompts, settings
from evalrun.compat.promptfoo import suites as grouping
from evalrun.compat.promptfoo import values as js
from evalrun.compat.promptfoo.adapter import Adapters
from evalrun.compat.promptfoo.cases import Case, Cases
from evalrun.compat.promptfoo.files import Files, field, place_of
from evalrun.compat.promptfoo.findings import Check, Findings, Imported
from evalrun.compat.promptfoo.graded import Graders
from evalrun.compat.promptfoo.providers import Providers
from evalrun.compat.promptfoo.testcases import Test, Tests, within_limit
from evalrun.compat.promptfoo.writing import lay_out
from evalrun.core.errors import Place, UsageError, shown_path
from evalrun.core.files import write_file
from evalrun.core.text import plural
from evalrun.flags import shell_word
from evalrun.reports.literal import line

_MOST_SHOWN = 100
_CONFIG_NAMES = [f"promptfooconfig{end}" for end in (".yaml", ".yml", ".json", *js.SUFFIXES)]


def translate(path: Path, output: Path) -> Imported:
    """Read the project, and write nothing. Both paths are absolute. Raises UsageError."""
    files = Files(path.parent, output.parent)
    with closing(files.node):
        return _translate(path, output, files)


def _translate(path: Path, output: Path, files: Files) -> Imported:
    top, findings = Place(str(path)), Findings()
    config = settings.read(path, files, findings)
    options = settings.options(config, top, findings)
    adapters = Adapters(output, files.relative(path.parent))
    all_prompts = prompts.read(
        config.get("prompts"), files, place_of(config, "prompts", top), findings
    )
    columns = nunjucks.printed_names(repr([all_prompts, config.get("defaultTest")]))
    source = Tests(files, frozenset(columns), findings)
    tests = source.read(config, top)
    within_limit(len(tests) * len(all_prompts), top)

    providers = Providers(files, field(config, "env", dict, top), adapters, findings)
    key = "targets" if "targets" in config else "providers"
    providers.read_tested(config[key], place_of(config, key, top), tests)
    graders = Graders(providers, options.grader, files, findings)
    maker = Cases(
        files=files, adapters=adapters, graders=graders, findings=findings, top_keys=tuple(config)
    )
    suites = grouping.suites_of(all_prompts, tests, maker, providers, options.repeats)
    cases = list({id(case): case for suite in suites for case in suite.cases}.values())
    # Code and request bodies would see the line break at the end of a variable's file.
    exact = bool(files.code or adapters.sources([])) or any(p.variables for p in providers.tested)
    for case in cases:
        case.link_files(files, trimmed_only=exact)
    for suite in suites:
        suite.word_prompt(findings)

    targets = grouping.targets_of(suites, options.limits)
    lost = settings.not_carried(config, top, findings) + source.lost
    lost += _never_run(tests, cases, findings)
    written: dict[str, dict[str, Any]] = {}
    if lost:
        targets[placeholder := providers.names.new("placeholder", "")] = "echo"
    defaults = [assertion for assertion, _ in source.default.assertions]
    for suite in suites:
        names = [provider.name for provider in suite.providers]
        written[suite.name] = {} if set(names) == targets.keys() else {"targets": names}
        written[suite.name] |= suite.written(defaults, files, adapters, findings)
    if lost:
        marks = [{"input": "TODO", "expect": [check]} for check in lost]
        written[grouping.TODO_SUITE] = {"targets": [placeholder], "cases": marks}

    evalfile = {
        "targets": targets,
        "judge": graders.judge,
        "embedder": graders.embedder,
        "suites": written,
        "thresholds": options.thresholds,
    }
    comment = f"{js.text(config.get('description')).strip()}\nImported from {files.relative(path)}."
    texts = lay_out(evalfile, output, comment.strip())
    texts |= adapters.sources([Path(os.path.relpath(f, files.root)).as_posix() for f in files.code])
    theirs = {file.resolve() for file in (*files.read, *files.code)}
    if clash := next((file for file in texts if file.resolve() in theirs), None):
        problem = f"{shown_path(clash)} is part of the promptfoo project"
        raise UsageError(problem, hint="choose another name with -o")
    return Imported(
        files=texts,
        findings=findings.all(),
        targets=len(targets),
        suites=len(written),
        cases=len(tests),
    )


def _never_run(tests: list[Test], cases: list[Case], findings: Findings) -> list[Check]:
    used = {id(case.test) for case in cases}
    places = {test.place: None for test in tests if id(test) not in used}
    problem = "a test that no prompt and provider is selected for"
    return [findings.todo(problem, at, f"{Path(at.file).name}, line {at.line}") for at in places]


def import_promptfoo(
    config: str | Path = ".", output: str | Path = "evalfile.yaml", *, force: bool = False
) -> Imported:
    """Write `output`, and any files that it needs beside it, from a promptfoo config or folder.

    Raises UsageError, with nothing written, if one of them exists and `force` is not set.
    """
    source, destination = (Path(os.path.abspath(path)) for path in (config, output))  # noqa: PTH100
    if source.is_dir():
        candidates = [source / name for name in _CONFIG_NAMES]
        source = next(filter(Path.is_file, candidates), candidates[0])
    if destination.is_dir():
        destination /= "evalfile.yaml"
    if destination.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"the evalfile is YAML, so {destination.name} must end in .yaml")
    if not force:
        _refuse_to_overwrite([destination])
    imported = translate(source, destination)
    if not force:
        _refuse_to_overwrite(list(imported.files))
    # The evalfile comes last, so that it never names a file that could not be written.
    for path, text in reversed(imported.files.items()):
        write_file(path, [text])
    return imported


def _refuse_to_overwrite(paths: list[Path]) -> None:
    if taken := [shown_path(path) for path in paths if os.path.lexists(path)]:
        hint = "give another name with -o, or replace it with --force"
        raise UsageError(f"{taken[0]} exists already", hint=hint)


def summary(imported: Imported) -> Iterator[str]:
    """What was not carried, what changed, and what was written."""
    todos = [finding for finding in imported.findings if finding.todo]
    notes = [finding for finding in imported.findings if not finding.todo]
    lines = []
    for word, findings in (("todo", todos), ("note", notes)):
        for found in findings[:_MOST_SHOWN]:
            count = f" ({found.count:,} places)" if found.count > 1 else ""
            lines.append(f"{found.place}: {word}: {found.message}{count}")
        if len(findings) > _MOST_SHOWN:
            lines.append(f"... and {len(findings) - _MOST_SHOWN:,} more")
    evalfile, *beside = map(shown_path, imported.files)
    counts = {"case": imported.cases, "suite": imported.suites, "target": imported.targets}
    sizes = ", ".join(plural(count, noun) for noun, count in counts.items())
    lines.append(f"Wrote {', '.join([evalfile, *beside])}: {sizes}.")
    if todos:
        lines.append(
            f"{plural(sum(todo.count for todo in todos), 'thing')} could not be carried. "
            "Each is a `todo` check, which is an error until you replace it."
        )
    option = "" if evalfile == "evalfile.yaml" else f" -f {shell_word(evalfile)}"
    lines.append(f"Next: evalrun check{option} --dry-run")
    return (line(text) + "\n" for text in lines)
