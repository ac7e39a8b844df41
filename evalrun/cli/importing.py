"""`import`: other tools' projects as evalfiles."""

import click

from evalrun.cli.common import shell_word, show

_MOST_SHOWN = 100


@click.group("import")
def import_() -> None:
    """Turn another tool's project into an evalfile."""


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
    from evalrun.api.importing import import_promptfoo
    from evalrun.core.errors import shown_path
    from evalrun.core.text import plural
    from evalrun.reports.literal import line

    imported = import_promptfoo(config, output, force=force)
    todos = [finding for finding in imported.findings if finding.todo]
    notes = [finding for finding in imported.findings if not finding.todo]
    lines = []
    for word, findings in (("todo", todos), ("note", notes)):
        lines += [f"{found.place}: {word}: {found.message}" for found in findings[:_MOST_SHOWN]]
        if len(findings) > _MOST_SHOWN:
            lines.append(f"... and {len(findings) - _MOST_SHOWN:,} more")
    evalfile, *beside = map(shown_path, imported.files)
    counts = {"case": imported.cases, "suite": imported.suites, "target": imported.targets}
    sizes = ", ".join(plural(count, noun) for noun, count in counts.items())
    lines.append(f"Wrote {', '.join([evalfile, *beside])}: {sizes}.")
    if todos:
        lines.append(
            f"{plural(len(todos), 'thing')} could not be carried. "
            "Each is a `todo` check, which is an error until you replace it."
        )
    option = "" if evalfile == "evalfile.yaml" else f" -f {shell_word(evalfile)}"
    lines.append(f"Next: evalrun check{option} --dry-run")
    show(line(text) + "\n" for text in lines)
