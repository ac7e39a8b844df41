"""`init`, `import`, `validate`, `schema` and `serve`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalrun.flags import (
    evalfile_option,
    format_option,
    in_workspace,
    progress,
    say,
    shell_word,
    show,
    whole_number,
)

if TYPE_CHECKING:
    from evalrun.api.workspace import Workspace


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--from",
    "agent",
    metavar="AGENT",
    help="Start from your own: FILE:NAME of a function or a framework's agent, a command or a URL.",
)
@click.option("--api-key-env", metavar="NAME", help="The variable with that URL's bearer token.")
def init(folder: Path, agent: str | None, api_key_env: str | None) -> None:
    """Write a small project into FOLDER (default: here).

    Without --from, it passes with no key or network.
    """
    from evalrun.api.project import init as write_starter
    from evalrun.reports.literal import line

    with progress(quiet=True):
        paths, note = write_starter(folder, agent, api_key_env)
    where = "" if folder == Path() else f" -f {shell_word(str(folder))}"
    lines = [f"Wrote {', '.join(map(str, paths))}.", note, f"Next: evalrun check{where}"]
    if agent is not None:
        lines += [
            f"To read its answer and steps: evalrun results latest --detail{where}",
            f"Then add cases of your own to {folder / 'evalfile.yaml'}, as its comments show.",
        ]
    show([line(text) + "\n" for text in lines if text])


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


@click.group("import")
def import_() -> None:
    """Turn logs into cases, or another tool's project into an evalfile."""


@import_.command()
@click.argument("files", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", required=True, help="The JSONL file to write.")
@click.option(
    "--sample", metavar="N", type=whole_number(1), help="Only N chats, as varied as can be."
)
@click.option("--keep-personal", is_flag=True, help="Leave emails, phone and card numbers in.")
@click.option("--encoding", metavar="NAME", default="utf-8", help="Of the logs. Default utf-8.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@format_option("table", "json")
def logs(files: tuple[str, ...], output: str, format: str, **options: Any) -> None:
    """Make a case of each conversation in FILES: chat JSONL, or OTLP traces in JSON.

    Duplicates are dropped, and secrets, emails, phone and card numbers are masked.
    """
    from evalrun.compat.logs.importing import import_logs, summary
    from evalrun.reports.formats import plain
    from evalrun.reports.literal import json_document

    imported = import_logs(files, output, **options)
    show(json_document(plain(imported)) if format == "json" else summary(imported))


@import_.command()
@click.argument("config", default=".")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="evalfile.yaml",
    show_default=True,
    help="What to write.",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
def promptfoo(config: str, output: str, force: bool) -> None:
    """Import the promptfoo project of CONFIG (default: promptfooconfig.yaml).

    Whatever cannot be carried is listed, and marked in the evalfile as a `todo` check.
    """
    from evalrun.compat.promptfoo.project import import_promptfoo, summary

    show(summary(import_promptfoo(config, output, force=force)))


@click.command()
@in_workspace
@click.option(
    "--host", default="127.0.0.1", help="The address to bind. Any but loopback needs a token."
)
@click.option(
    "--port", metavar="PORT", type=whole_number(0, 65535), default=20128, help="Default 20128."
)
@click.option(
    "--token", envvar="EVALRUN_TOKEN", help="Require this bearer token. Default: EVALRUN_TOKEN."
)
@click.option(
    "--allow-host",
    "allowed",
    metavar="NAME",
    multiple=True,
    help="Also answer to this host name, as behind a proxy. Repeatable.",
)
def serve(
    workspace: "Workspace", host: str, port: int, token: str | None, allowed: tuple[str, ...]
) -> None:
    """Serve the viewer and OmniRoute's eval routes, on the same store as the commands."""
    from evalrun.core.errors import missing_extra

    try:
        from evalrun.server.app import serve as serve_until_stopped
    except ModuleNotFoundError:
        raise missing_extra("evalrun serve", "server") from None

    serve_until_stopped(workspace, host, port, token, allowed, say)
