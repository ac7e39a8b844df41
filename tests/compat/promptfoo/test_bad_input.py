import json
import random
import shutil

import pytest

from evalrun import config
from evalrun.compat.promptfoo.files import parse_yaml
from evalrun.compat.promptfoo.project import import_promptfoo
from evalrun.compat.promptfoo.values import SUFFIXES
from evalrun.core.errors import UsageError
from evalrun.core.plan import Selection
from tests.compat.promptfoo.comparing import MARKED

IN_CODE = ("javascript-config", "typescript")  # Their data is made by code.
HEAD = "prompts: [a]\nproviders: [echo]\n"
ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 1e308, 10**40, "", " ", "x", "\0", "\ud800", "a\nb", "${X}", "-"),
    *([], {}, [[]], [None], ["a", 1], [{}], {"a": None}, {"file": "a"}, {"$ref": "#/tests"}),
    *("{{", "{{ a.b( }}", "{% for %}", "{{ 1 / 0 }}", "{{ x | join(1) }}", "{{ env.X }}", "{{q}}"),
    *("file://", "file://*", "file://none.txt", "file://promptfooconfig.json", "a.py", "x" * 300),
    *("echo", "openai:", "exec:", "http://", "python", "assert-set", "is-json", "similar", "[{}]"),
]
KEYS = """
type value threshold weight metric transform provider providers prompts config options vars assert
metadata providerOutput prefix repeat id label raw url method body headers queryParams apiBaseUrl
apiKey apiKeyEnvar temperature transformResponse env tests path delay description passthrough
""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no `providers`"),
        ("providers: []", "1:12: error: this config has no `providers`"),
        (HEAD + "tests: [7]", "3:9: error: a test must be a mapping"),
        (HEAD + "tests: [{threshold: high}]", "3:21: error: `threshold` must be a number"),
        (HEAD + "tests: gone.csv", "3:8: error: there is no file 'gone.csv'"),
        (HEAD + "tests: [{$ref: '#/test'}]", "did you mean 'tests'?"),
        (HEAD + "prompts: [b]", "duplicate key 'prompts'"),
        ("providers: [echo]\nprompts: [gone.txt]", "there is no file 'gone.txt'"),
    ],
)
def test_a_mistake_is_named_with_its_place(project, text, message):
    project.write("promptfooconfig.yaml", text)
    with pytest.raises(UsageError) as raised:
        import_promptfoo(project.folder, project.folder)
    assert message in str(raised.value)
    assert not (project.folder / "evalfile.yaml").exists()


def _tower(first, step):
    return f"k0: {first}\n" + "".join(f"k{n}: {step(n)}\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (_tower("&k0 [a]", lambda n: f"&k{n} [*k{n - 1}, *k{n - 1}]"), "aliases repeat"),
        (
            _tower("[a]", lambda n: f"[{{$ref: '#/k{n - 1}'}}, {{$ref: '#/k{n - 1}'}}]"),
            "references",
        ),
        ("tests: [{$ref: '#/tests'}]", "nested more than"),
        ("tests: " + "[" * 100 + "]" * 100, "nested more than"),
        ("tests: [{vars: {" + "".join(f"v{n}: [a, b], " for n in range(40)) + "}}]", "200,000"),
        (f"scenarios: [{{config: {[{}] * 500}, tests: {[{}] * 500}}}]", "200,000"),
    ],
    ids=["aliases", "references", "cycle", "depth", "lists", "scenarios"],
)
def test_input_past_a_limit_is_refused(project, text, message):
    project.write("promptfooconfig.yaml", HEAD + text)
    with pytest.raises(UsageError, match=message):
        import_promptfoo(project.folder, project.folder)


def _changed(data, chance):
    holders, pending = [], [data]
    while pending:
        if isinstance(node := pending.pop(), dict | list) and node:
            holders.append(node)
            pending += node.values() if isinstance(node, dict) else node
    holder = chance.choice(holders)
    keys = [*holder, chance.choice(KEYS)] if isinstance(holder, dict) else range(len(holder))
    holder[chance.choice(keys)] = json.loads(json.dumps(chance.choice(ODD_VALUES)))
    return data


def _scrambled(content, chance):
    at = chance.randrange(len(content) + 1)
    insert = chance.choice([b"", b'"', b",", b"\n", b"{{", b"{%", b"}", b"\xff", b"- ", b":", b"|"])
    return content[:at] + insert + content[at + chance.choice([0, 1, 5]) :]


def fuzz(source, folder, seed):
    """Damage a project. It is refused, or else what is written loads."""
    chance = random.Random(seed)
    shutil.copytree(source, folder)
    path = next(folder.glob("promptfooconfig.*"))
    if chance.random() < 0.7:
        data = json.loads(json.dumps(parse_yaml(path.read_text("utf-8"))))
        path = folder / "promptfooconfig.json"
        for _ in range(chance.randint(1, 3)):
            data = _changed(data, chance)
        path.write_text(json.dumps(data))
    else:
        file = chance.choice(
            sorted(
                f
                for f in folder.rglob("*.*")
                if f.suffix[:3] != ".py" and f.suffix not in SUFFIXES and f.name != "package.json"
            )
        )
        file.write_bytes(_scrambled(file.read_bytes(), chance))
    try:
        import_promptfoo(path, folder)
    except UsageError:
        return False
    # Loading calls a project's prompt functions, which need their variables.
    if source.name not in ("python", "javascript"):
        config.load(folder / "evalfile.yaml", Selection(), calling=False)
    return True


@pytest.mark.parametrize("source", [each for each in MARKED if each.id not in IN_CODE])
def test_damaged_projects_are_refused_or_give_an_evalfile_that_loads(source, tmp_path):
    assert any([fuzz(source, tmp_path / str(seed), f"{source.name}{seed}") for seed in range(12)])  # noqa: C419


def test_a_threshold_cell_that_is_no_number_is_refused_with_its_row(imported, project):
    project.write("tests.csv", "q,__expected,__threshold\na,contains: a,0.5\nb,contains: b,high\n")
    with pytest.raises(UsageError, match=r"tests\.csv:3.*`threshold` must be a number"):
        imported(tests="file://tests.csv")
