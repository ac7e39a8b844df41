"""The manual is complete, its YAML is valid, and its commands and programs work."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import click
import jsonschema
import pytest
import yaml

import evalrun
from evalrun.cli import cli
from evalrun.server.app import OPERATIONS
from tests.support.project import REPOSITORY

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text("utf-8")
    for pattern in ("README.md", "docs/*.md", "examples/README.md", "examples/*/README.md")
    for path in sorted(REPOSITORY.glob(pattern))
}
MANUAL = "\n".join(text for name, text in PAGES.items() if name.startswith("docs/"))
SCHEMA = json.loads((REPOSITORY / "evalfile.schema.json").read_text("utf-8"))


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[page], re.DOTALL | re.MULTILINE)


def commands(group=cli, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


def schema_properties(node):
    if isinstance(node, dict):
        yield from node.get("properties", {}).items()
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from schema_properties(child)


def undocumented(words, text=MANUAL):
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))
    return {word for word in words if not re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", code)}


def test_every_command_and_flag_is_documented():
    names = [" ".join(("evalrun", *words)) for words, _ in commands()]
    assert undocumented(names, PAGES["docs/commands.md"]) == set()
    options = [p for _, c in commands() for p in c.params if isinstance(p, click.Option)]
    assert undocumented(option.opts[-1] for option in options) == set()


def test_every_evalfile_key_and_choice_is_described_and_documented():
    properties = list(schema_properties(SCHEMA))
    assert [name for name, rule in properties if not rule.get("description")] == []
    choices = [
        choice for _, rule in properties for choice in rule.get("enum", ()) if choice.isalpha()
    ]
    assert undocumented([*dict(properties), *choices]) == set()


def test_every_export_and_route_is_documented():
    exported = [name for name in evalrun.__all__ if getattr(evalrun, name) and name[0] != "_"]
    assert undocumented(exported, PAGES["docs/python.md"]) == set()
    assert undocumented([each.path for each in OPERATIONS], PAGES["docs/http.md"]) == set()


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    text = (REPOSITORY / page).read_text("utf-8")
    prose = re.sub(r"```.*?```|`[^`\n]+`", "", text, flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (REPOSITORY / page).parent / file if file else REPOSITORY / page
        assert path.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_links_every_page():
    assert [p for p in PAGES if p.startswith("docs/") and f"({p})" not in PAGES["README.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_yaml_fits_the_schema(page):
    for text in (text for language, text in blocks(page) if language == "yaml"):
        document = yaml.safe_load(text)
        if isinstance(document, dict) and document.keys() & SCHEMA["properties"].keys():
            jsonschema.validate(document, {**SCHEMA, "required": []})
        elif isinstance(document, dict) and "expect" in document:
            checks = {"$defs": SCHEMA["$defs"], "$ref": "#/$defs/checks"}
            jsonschema.validate(document["expect"], checks)


@pytest.mark.parametrize("page", PAGES)
def test_commands_use_flags_that_exist(page):
    known = dict(commands())
    shell = "\n".join(text for language, text in blocks(page) if language == "sh")
    for line in re.findall(
        r"^(?:\w+=\S+ )*evalrun (\w[^|&>\n]*)", shell.replace("\\\n", ""), re.MULTILINE
    ):
        words = shlex.split(line, comments=True)
        command = known.get(tuple(words[:1])) or known[tuple(words[:2])]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= flags | {"--help"}, line


def commands_of(language, text):
    """Each command of a block, with the lines that the block shows it to print."""
    if language == "sh":
        return [(line, []) for line in text.splitlines() if line]
    parts = re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else []
    return [(line, shown) for line, *shown in map(str.splitlines, parts)]


# Ids, times, list prices and the number of extra asks are no part of what a page promises.
VARYING = r"\b[0-9a-f]{12}\b|[\d.]+m?s$|about \$[\d.]+|\d+ extra asks?|\d+ of \d+ (before|now)"


def not_printed(shown, result):
    printed = {re.sub(VARYING, "", line) for line in f"...\n{result.out}{result.err}".splitlines()}
    return [line for line in shown if re.sub(VARYING, "", line) not in printed]


def follow(page, project):
    """Write the page's files, run its commands, and compare their output. Returns how many ran."""
    ran = 0
    for language, text in blocks(page):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            project.write(named[1], text[named.end() :])
        for line, shown in commands_of(language, text):
            words = shlex.split(line, comments=True)
            if words[0] == "git":
                project.git(*words[1:])
                continue
            start = words.index("evalrun")
            result = project.run(*words[start + 1 :], env=dict(w.split("=") for w in words[:start]))
            stated = re.search(r"# exits (\d)", line)
            assert result.code == (int(stated[1]) if stated else 0), (line, result.out, result.err)
            assert not_printed(shown, result) == [], result.out
            ran += 1
    return ran


def test_the_tutorial_works_as_written(project):
    assert follow("docs/tutorial.md", project) > 5


def test_the_shard_recipe_works_as_written(project):
    project.run("init")
    assert follow("docs/scaling.md", project) > 5


@pytest.mark.parametrize(
    "page",
    [
        *("evalfile", "cases", "templates", "secrets", "case-files", "checks", "stated-answers"),
        *("steps", "custom-checks", "lint", "recorded", "sweeps", "your-code"),
    ],
)
def test_the_reference_shows_real_output(page, project):
    ran = 0
    for language, text in blocks(f"docs/{page}.md"):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            project.write(named[1], text)
        for command, shown in commands_of(language, text) if language == "console" else ():
            words = shlex.split(command)
            if words[0] == "cat":
                project.write(words[1], "".join(f"{line}\n" for line in shown))
                continue
            start = words.index("evalrun")
            result = project.run(*words[start + 1 :], env=dict(w.split("=") for w in words[:start]))
            assert not_printed(shown, result) == [], result
            ran += 1
    assert ran


def test_the_python_page_works_as_written(tmp_path):
    shutil.copytree(REPOSITORY / "examples/quickstart", tmp_path / "examples/quickstart")
    programs = [text for language, text in blocks("docs/python.md") if language == "python"]
    assert programs
    for program in programs:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=os.environ, check=True)


@pytest.mark.parametrize("page", ["README.md", "docs/against.md"])
def test_the_regression_that_is_shown_is_real(page, project):
    shutil.copytree(REPOSITORY / "examples/quickstart", project.folder, dirs_exist_ok=True)
    project.commit()
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.git("apply", "regression.patch")
    [(command, shown)] = commands_of(*blocks(page)[0])
    assert not_printed(shown, project.run(*shlex.split(command)[1:])) == []


def test_models_are_named_in_few_places_and_have_prices():
    from genai_prices import Usage, calc_price

    starter = (REPOSITORY / "evalrun/starter/evalfile.yaml.in").read_text("utf-8")
    named = {
        page: found
        for page, text in {**PAGES, "init": starter}.items()
        if (found := re.findall(r"\b(?:gpt|claude|gemini)-[\w.-]*\d[\w.-]*\w", text))
        and page not in ("docs/omniroute.md", "docs/promptfoo.md")  # They quote other tools.
    }
    assert named.keys() == {"README.md", "docs/targets.md", "docs/tutorial.md", "init"}
    for model in {model for models in named.values() for model in models}:
        assert calc_price(Usage(input_tokens=1), model).total_price
