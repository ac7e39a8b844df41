"""The command line: parse, call the API, print. `--help` needs click alone."""

from importlib import import_module
from typing import Any

import click

from evalrun.core.version import __version__

# A command's module is imported only to run it, so its line in `--help` is kept here.
BY_TASK = {
    "Set up": {
        "init": ("cli.project:init", "Write a small working project to start from."),
        "import": ("cli.project:import_", "Turn logs into cases, or import a promptfoo project."),
        "validate": (
            "cli.project:validate",
            "Find every mistake in the evalfile, calling nothing.",
        ),
        "schema": ("cli.project:schema", "Print the evalfile's JSON Schema."),
    },
    "Run and gate": {
        "check": ("cli.running:check", "Run the suites, apply the gates, and exit by the verdict."),
        "run": ("cli.running:run", "Run the suites and store the results, with no gates."),
        "baseline": (
            "cli.baseline:baseline",
            "Keep the baseline file that `check` compares against.",
        ),
        "regrade": ("cli.running:regrade", "Apply today's checks to stored answers."),
        "cancel": ("cli.history:cancel", "Stop a run in another process, keeping its results."),
    },
    "Read results": {
        "list": ("cli.history:list_runs", "List stored runs."),
        "get": ("cli.history:get", "Show one run's scores and gates."),
        "results": ("cli.history:results", "Show one run's results, case by case."),
        "diff": ("cli.history:diff", "Show what changed between two runs."),
        "explain": ("advice.explain:command", "Find what the failures of a run have in common."),
        "scorecard": ("cli.history:scorecard", "Pool several runs by suite, target and tag."),
        "report": ("cli.history:report", "Write a run as one self-contained HTML page."),
        "serve": ("cli.project:serve", "Serve the viewer and the HTTP API."),
    },
    "Improve checks and targets": {
        "lint": ("advice.lint:command", "Find checks that cannot fail."),
        "label": ("advice.label:command", "Write answers to a sheet to label, or read it back."),
        "calibrate": ("advice.calibrate:command", "Measure a judge against your own labels."),
        "frontier": (
            "advice.frontier:command",
            "Find the best target or combo for its cost, with no calls.",
        ),
    },
    "Manage the store": {
        "suites": ("cli.suites:suites", "List, show, store and delete suites."),
        "export": ("cli.transfer:export", "Write a run to a file."),
        "merge": ("cli.transfer:merge", "Store exported shards as one run."),
        "prune": ("cli.transfer:prune", "Remove old runs from the store."),
    },
}
COMMANDS = {name: entry for commands in BY_TASK.values() for name, entry in commands.items()}

_REF = (
    "A REF names a run: its id or a prefix of it, latest, latest~1, a label, or an exported file. "
    "`evalrun list` shows the runs."
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f"evalrun.{module}"), name)
        if any(p.name in ("ref", "refs") or p.metavar == "REF" for p in command.params):
            command.epilog = _REF
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, commands in BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(n.ljust(width), text) for n, (_, text) in commands.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Each command owns -f and --db, which people also write before it, as with make."""
        early = 0
        while args[early:] and args[early].partition("=")[0] in ("-f", "--evalfile", "--db"):
            early += 1 if "=" in args[early] else 2
        return super().parse_args(ctx, args[early:] + args[:early])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from evalrun.core.errors import did_you_mean

            ctx.fail(f"No such command '{args[0]}'. {did_you_mean(args[0], COMMANDS).capitalize()}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from evalrun.cli.boundary import exit_codes

        with exit_codes():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="evalrun")
def cli() -> None:
    """A quality gate for software that ships on language models.

    Start with `evalrun init`, then `evalrun check`. Each command has its own --help.

    \b
    Exit codes: 0 every gate holds; 1 a gate fails; 2 the input is wrong;
    3 no verdict; 4 a bug in evalrun; 130, 143 interrupted.
    """


def main() -> None:
    import atexit
    import gc

    # Our code makes next to no cycles, and looking is a fifth of a run: most of all, at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    cli(prog_name="evalrun")
