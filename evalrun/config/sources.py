"""Reading the evalfile, and finding the document behind a suite's name."""

from pathlib import Path
from typing import Any, NamedTuple

from evalrun.config.dialect import dialect
from evalrun.config.document.nodes import Map, Mistakes, located
from evalrun.config.document.parsing import read_document
from evalrun.config.document.schema import EVALFILE, conform
from evalrun.config.environment import read_dotenv
from evalrun.config.origin import Origin, Trust
from evalrun.core.errors import Place, UsageError, did_you_mean, shown_path
from evalrun.core.files import absolute

BUILTIN = "builtin:"

_BUILTIN_FOLDER = Path(__file__).parents[1] / "builtin"


class SuiteDocument(NamedTuple):
    """A suite as written, with its scalars typed."""

    written: Map
    origin: Origin


def read_evalfile(path: Path | None, mistakes: Mistakes) -> tuple[Map, Origin]:
    """Its content, which is empty when there is none, after reading the .env beside it."""
    folder = absolute(path).parent if path else Path.cwd()
    origin = Origin(folder, "file", mistakes)
    if path is None:
        return Map(Place("")), origin
    with mistakes.gathering():
        read_dotenv(folder)
    place = Place(str(absolute(path)))
    written = read_document(absolute(path), None, mistakes)
    if not isinstance(written, Map):
        hint = "it needs 'targets' and 'suites'; 'evalrun init' writes an example"
        raise UsageError("this is not an evalfile", place, hint)
    if "cases" in written and "suites" not in written:
        hint = f"run it as: evalrun check {shown_path(place.file)}"
        raise UsageError("this is a suite file, not an evalfile", place, hint)
    return conform(_without_anchors(written), EVALFILE, written.place, mistakes)[0], origin


def _without_anchors(written: Map) -> Map:
    for key in [key for key in written if key.startswith("x-")]:
        del written[key]
    return written


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _BUILTIN_FOLDER.glob("*.yaml"))


def is_builtin(suite: Map) -> bool:
    return Path(suite.place.file).parent == _BUILTIN_FOLDER


def builtin_path(name: str, place: Place | None = None) -> Path:
    if name not in builtin_names():
        hint = did_you_mean(name, builtin_names())
        raise UsageError(f"there is no built-in suite '{name}'", place, hint)
    return _BUILTIN_FOLDER / f"{name}.yaml"


def declared_suite(suites: Map, name: str, evalfile: Origin) -> SuiteDocument | None:
    """None for a suite that is no mapping, which the schema has reported."""
    written, place = suites[name], suites.where(name)
    if isinstance(written, Map):
        if written.get("id", name) != name:
            message = f"'id' names a suite file; this suite's name is its key, '{name}'"
            evalfile.mistakes.add(message, written.where_key("id"), "for a title, write 'name'")
        return SuiteDocument(written, Origin(evalfile.folder, "file", evalfile.mistakes))
    if name in suites.faulty:
        return None
    if written.startswith(BUILTIN):
        path = builtin_path(written.removeprefix(BUILTIN).strip(), place)
    else:
        path = absolute(evalfile.folder / written)
    return suite_in_file(path, place, evalfile.mistakes)


def suite_in_file(path: Path, named_at: Place | None, mistakes: Mistakes) -> SuiteDocument:
    hint = "a file of cases goes under a suite: {cases: FILE, prompt: ..., expect: [...]}"
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise UsageError(f"{shown_path(path)} is not a suite file (YAML or JSON)", named_at, hint)
    written = dialect().as_saved(read_document(path, named_at, mistakes))
    if not isinstance(written, Map):
        raise UsageError("this is not a suite file", Place(str(path)), hint)
    if "suites" in written and "cases" not in written:
        hint = f"pass it as -f {shown_path(path)}"
        raise UsageError("this is an evalfile, not a suite file", Place(str(path)), hint)
    suite, _ = conform(_without_anchors(written), "suite", written.place, mistakes)
    return SuiteDocument(suite, Origin(path.parent, "file", mistakes, {path}))


def suite_in_data(document: Any, label: str, trust: Trust, mistakes: Mistakes) -> SuiteDocument:
    """A suite given as Python data. Its places are field paths that start with `label`."""
    if trust != "posted" and isinstance(document, dict) and isinstance(document.get("cases"), list):
        cases = [dialect().with_custom_as_python(case) for case in document["cases"]]
        document = {**document, "cases": cases}
    written = located(document, Place(label), fields=True, loose=trust != "posted")
    if not isinstance(written, Map):
        raise UsageError("a suite must be an object", Place(label or "body"))
    suite, _ = conform(dialect().as_saved(written), "suite", written.place, mistakes)
    return SuiteDocument(suite, Origin(Path.cwd(), trust, mistakes))
