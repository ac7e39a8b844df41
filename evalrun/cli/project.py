"""`init`, `validate` and `schema`."""

from pathlib import Path

import click

from evalrun.cli.common import evalfile_option, format_option, progress, shell_word, show


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a small project into FOLDER (default: here) that passes with no key or network."""
    from evalrun.api.project import init as write_starter

    written = ", ".join(str(path) for path in write_starter(folder))
    where = "" if folder == Path() else f" -f {shell_word(str(folder))}"
    show([f"Wrote {written}.\nNext: evalrun check{where}\n"])


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path())
@evalfile_option
@format_option("table", "json")
def validate(files: tuple[str, ...], evalfile: str | None, format: str) -> None:
    """Find every mistake in the evalfile and its case files. It calls nothing and needs no key.

    Several evalfiles may be given as arguments, as pre-commit does.
    """
    from evalrun.api.project import validate as validated
    from evalrun.core.text import plural
    from evalrun.reports.literal import json_list, line

    with progress(quiet=True):
        found = validated([*files, *([evalfile] if evalfile else [])])
    if format == "json":
        show(json_list(found))
        return
    for each in found:
        counts = [plural(each[f"{noun}s"], noun) for noun in ("suite", "case", "target")]
        show([line(f"{each['evalfile']} is valid: {', '.join(counts)}.") + "\n"])
        if todo := each["cases_with_todo"]:
            show([f"A `todo` check is left in {plural(todo, 'case')}; each will be an error.\n"])


@click.command()
def schema() -> None:
    """Print the JSON Schema of evalfile.yaml, for editors."""
    from evalrun.config import schema_text

    show([schema_text()])
