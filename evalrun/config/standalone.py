"""Suites, cases, checks and judges on their own, for the server, the Python API and pytest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalrun.config import sources
from evalrun.config.attachments import attachments
from evalrun.config.cases import CaseMaker
from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Mistakes, bare, located
from evalrun.config.document.schema import conform, free_form
from evalrun.config.fingerprints import Fingerprints
from evalrun.config.loading import open_evalfile, unset_in
from evalrun.config.origin import Origin, Trust
from evalrun.config.prompts import ANY_VARIABLE
from evalrun.config.rows import CaseReader, Entry
from evalrun.config.sources import SuiteDocument
from evalrun.config.suites import read_tools
from evalrun.config.targets import TargetReader
from evalrun.core.calls import Message
from evalrun.core.errors import Place, UsageError
from evalrun.core.files import absolute
from evalrun.core.plan import Case, CheckSpec, TargetSpec, all_checks
from evalrun.core.text import as_text


def validate_suite(document: dict[str, Any], *, trusted: bool) -> dict[str, Any]:
    """The suite as self-contained data, every case with its id. Places are dotted field paths.

    A suite that is not trusted can run no code, read no file, name no URL, target or judge, and
    has no template logic. A trusted one may hold functions.
    """
    trust: Trust = "file" if trusted else "posted"
    return _self_contained(sources.suite_in_data(document, "", trust, Mistakes()))


def read_suite_file(path: Path) -> dict[str, Any]:
    """A suite file with all the files that it names read in. Its id defaults to the file's name."""
    suite = _self_contained(sources.suite_in_file(absolute(path), None, Mistakes()))
    return {"id": Path(path).stem, **suite}


def declared_suites(evalfile: Path) -> list[str]:
    mistakes = Mistakes()
    written, _ = sources.read_evalfile(evalfile, mistakes)
    mistakes.raise_any()
    return list(written["suites"])


def declared_targets(evalfile: Path | None) -> dict[str, TargetSpec]:
    mistakes = Mistakes()
    _, target_reader = open_evalfile(evalfile, None, mistakes)
    specs = {name: target_reader.declared(name) for name in target_reader.names}
    mistakes.raise_any()
    return specs


def compile_case(
    case: Mapping[str, Any], *, evalfile: Path | None = None, judge: str | None = None
) -> tuple[Case, dict[str, TargetSpec]]:
    """One case, ours or in the dialect, with the judges that it calls."""
    written = located(dialect().with_custom_as_python(case), Place("case"), fields=True)
    if isinstance(written, Map) and written.get("input") == {}:  # Grading needs none.
        del written["input"]
    return _compile(dialect().case_as_saved(written), evalfile, judge)


def compile_checks(checks: list[dict[str, Any]], judge: str) -> tuple[CheckSpec, ...]:
    """Checks as under a case's `expect`, with their templates as they are."""
    written = located({"id": "answer", "expect": checks}, Place(""), fields=True)
    return _compile(written, None, judge)[0].checks


def load_judge(evalfile: Path | None, text: str | None) -> TargetSpec:
    """The judge that `text` names, else the evalfile's."""
    mistakes = Mistakes()
    _, target_reader = open_evalfile(evalfile, text, mistakes)
    mistakes.raise_any()
    if "judge" not in target_reader.defaults:
        hint = "pass --judge provider:model, or add a top-level judge to the evalfile"
        raise UsageError("no judge is configured", hint=hint)
    name = target_reader.judge("judge", None, None)
    return _judged({name}, target_reader, mistakes)[name]


def _compile(
    case: Any, evalfile: Path | None, judge: str | None
) -> tuple[Case, dict[str, TargetSpec]]:
    mistakes = Mistakes()
    _, target_reader = open_evalfile(evalfile, judge, mistakes)
    written = located({"cases": [None]}, Place(""), fields=True)
    written["cases"][0] = case
    written["cases"].places[0] = getattr(case, "place", Place("case"))
    if not isinstance(case, Map) or "file" in case:
        raise UsageError("a case must be a mapping with 'expect' or 'expected'", Place("case"))
    written, _ = conform(written, "suite", written.place, mistakes)
    mistakes.raise_any()
    target_reader.origin.resolve_suite(written)
    mistakes.raise_any()
    maker = CaseMaker(written, target_reader, target_reader.fingerprints, target_reader.origin)
    found = list(CaseReader(written, target_reader.origin, maker.wanted))
    mistakes.raise_any()
    made = maker.make(found[0], 0)
    return made, _judged(
        {name for spec in all_checks(made) for name in spec.judges}, target_reader, mistakes
    )


def _judged(
    names: set[str], target_reader: TargetReader, mistakes: Mistakes
) -> dict[str, TargetSpec]:
    judges = {name: spec for name, spec in target_reader.judges.items() if name in names}
    mistakes.extend(unset_in(judges.values(), target_reader))
    mistakes.raise_any()
    return judges


class _AnyJudge:
    """Which judge grades a suite is settled when it runs."""

    def judge(self, role: str, written: Any, place: Place) -> str:
        return role


def _self_contained(document: SuiteDocument) -> dict[str, Any]:
    written, origin = document
    mistakes = origin.mistakes
    if not written.faulty - {"cases"}:
        with mistakes.gathering():
            origin.resolve_suite(written)
    mistakes.raise_any()
    read_tools(written, mistakes)
    maker = CaseMaker(written, _AnyJudge(), Fingerprints({}), origin)
    mistakes.raise_any()
    cases = []
    for position, entry in enumerate(CaseReader(written, origin, maker.wanted - {ANY_VARIABLE})):
        made = maker.make(entry, position)
        if entry.later:
            hint = "keep this suite in a file, and run it from there"
            raise UsageError("a stored suite cannot hold rows as repeats", entry.place, hint)
        if any(image.startswith("data:") for message in made.messages for image in message.images):
            _inline_files(entry, maker, origin)
        case = {key: value for key, value in entry.keys.items() if key not in ("id", "tags")}
        tags = {"tags": list(made.tags)} if "tags" in entry.keys else {}
        cases.append({"id": made.id, **case, **tags})
    mistakes.raise_any()
    # An inline judge is typed only when it is built, so its scalars are still plain.
    suite = {key: bare(free_form(value)) for key, value in written.items() if key != "encoding"}
    return suite | {"cases": [{k: bare(free_form(v)) for k, v in case.items()} for case in cases]}


def _inline_files(entry: Entry, maker: CaseMaker, origin: Origin) -> None:
    """Put the images that the prompt takes from files into the variables that name them."""
    variables, prompt = entry.keys.get("vars", {}), maker.openings.prompt
    for source in (i for m in prompt.prompt.messages for i in m.images) if prompt else ():
        name = source.strip("{} ")
        if name in variables:
            named = (Message(role="user", images=(as_text(variables[name]),)),)
            for urls in attachments(named, entry.place, origin).values():
                variables[name] = urls[0] if len(urls) == 1 else list(urls)
