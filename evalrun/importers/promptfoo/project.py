"""A whole promptfoo project as an evalfile, with the files that go beside it."""

import re
from pathlib import Path
from typing import Any

from evalrun.core.errors import Place, UsageError, shown_path
from evalrun.importers.layout import lay_out
from evalrun.importers.promptfoo import grouping, nunjucks, prompts, settings
from evalrun.importers.promptfoo import javascript as js
from evalrun.importers.promptfoo.adapter import Adapter
from evalrun.importers.promptfoo.cases import Case, Cases
from evalrun.importers.promptfoo.files import Files
from evalrun.importers.promptfoo.findings import Check, Findings
from evalrun.importers.promptfoo.graded import Graders
from evalrun.importers.promptfoo.placed import field, place_of
from evalrun.importers.promptfoo.providers import Providers
from evalrun.importers.promptfoo.suites import Suite
from evalrun.importers.promptfoo.testcases import Tests, within_limit
from evalrun.importers.records import Imported


def translate(path: Path, output: Path) -> Imported:
    """Read the project, and write nothing. Both paths are absolute. Raises UsageError."""
    top, findings, files = Place(str(path)), Findings(), Files(path.parent, output.parent)
    config = settings.read(path, files)
    options = settings.options(config, top, findings)
    adapter_path = output.with_name(re.sub(r"\W", "_", output.stem) + "_adapter.py")
    adapter = Adapter(adapter_path.name, files.relative(path.parent))

    providers = Providers(files, field(config, "env", dict, top), adapter, findings)
    key = "targets" if "targets" in config else "providers"
    providers.read_tested(config[key], place_of(config, key, top))
    all_prompts = prompts.read(config.get("prompts"), files, place_of(config, "prompts", top))
    columns = nunjucks.printed_names(repr([all_prompts, config.get("defaultTest")]))
    source = Tests(files, frozenset(columns), findings)
    tests = source.read(config, top)
    within_limit(len(tests) * len(all_prompts), top)

    graders = Graders(providers, options.grader, findings)
    maker = Cases(
        files=files,
        adapter=adapter,
        graders=graders,
        findings=findings,
        transform=providers.transform,
        parse_json=all(provider.gives_json for provider in providers.tested),
    )
    cases = [maker.of(test) for test in tests]
    suites = grouping.suites_of(all_prompts, cases, providers, options.repeats, files)
    # Code and request bodies would see the line break at the end of a variable's file.
    exact = bool(files.code or adapter.source()) or any(p.variables for p in providers.tested)
    for case in cases:
        case.link_files(files, trimmed_only=exact)
    for suite in suites:
        suite.word_prompt(findings)

    targets = grouping.targets_of(suites, options.limits)
    lost = settings.not_carried(config, top, findings) + source.lost
    lost += _never_run(cases, suites, findings)
    written: dict[str, dict[str, Any]] = {}
    if lost:
        targets[placeholder := providers.names.new("placeholder", "")] = "echo"
    defaults = [assertion for assertion, _ in source.default.assertions]
    for suite in suites:
        names = [provider.name for provider in suite.providers]
        written[suite.name] = {} if set(names) == targets.keys() else {"targets": names}
        if files.code:
            written[suite.name]["paths"] = [files.relative(file) for file in files.code]
        written[suite.name] |= suite.written(defaults, files, adapter, findings)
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
    if code := adapter.source():
        texts[adapter_path] = code
    theirs = {file.resolve() for file in (*files.read, *files.code)}
    if clash := next((file for file in texts if file.resolve() in theirs), None):
        problem = f"{shown_path(clash)} is part of the promptfoo project"
        raise UsageError(problem, hint="choose another name with -o")
    return Imported(
        files=texts,
        findings=findings.all(),
        targets=len(targets),
        suites=len(written),
        cases=len(cases),
    )


def _never_run(cases: list[Case], suites: list[Suite], findings: Findings) -> list[Check]:
    used = {id(case) for suite in suites for case in suite.cases}
    places = {case.test.place: None for case in cases if id(case) not in used}
    problem = "a test that no prompt and provider is selected for"
    return [findings.todo(problem, at, f"{Path(at.file).name}, line {at.line}") for at in places]
