"""JavaScript targets, prompts, checks and tools, in a real Node process."""

import asyncio
import os
import shutil
import subprocess
from contextlib import closing

import pytest

import evalrun
from evalrun import workers
from evalrun.core.errors import UsageError, UserCodeError
from tests.support.node import needs_node, needs_tsx
from tests.support.server import Reply

pytestmark = needs_node

OFFERED = ("messages", "vars", "params")


@pytest.fixture
def pool():
    with closing(workers.Pool()) as pool:
        yield pool


def call(pool, reference, *values, **more):
    return asyncio.run(pool.call(workers.Call(reference, values, **more))).value


def evalfile(project, function, expect, inputs=("a",), **target):
    app = {"provider": "javascript", "function": function, **target}
    cases = [{"id": text, "input": text} for text in inputs]
    project.evalfile({"targets": {"app": app}, "suites": {"s": {"expect": expect, "cases": cases}}})


def results(project, env=None):
    ran = project.run("run", env=env)
    assert ran.code in (0, 3), ran.err
    return ran, {result["case"]: result for result in project.json("results", "latest")}


def test_every_kind_of_module_and_export(project, pool):
    project.write("esm/package.json", {"type": "module"})
    agent = "class Agent { end = '!'; run(t) { return t + this.end } }"
    for name, source in {
        "a.js:f": "exports.f = (t) => t + '!'",
        "b.cjs:f": "module.exports = Object.fromEntries([['f', async (t) => t + '!']])",
        "c.cjs:default": "module.exports = (t) => t + '!'",
        "d.cjs:run": f"{agent}; module.exports = new Agent()",
        "e.mjs:agent.run": f"{agent}; export const agent = new Agent()",
        "f.mjs:default": "const end = await Promise.resolve('!'); export default (t) => t + end",
        "esm/g.js:$f": "import os from 'node:os'; export function $f(t) { return t + '!' }",
    }.items():
        file, _, function = name.partition(":")
        assert call(pool, f"{project.write(file, source)}:{function}", "hi") == "hi!", name


def test_a_function_is_sent_what_it_names_or_else_everything(project, pool):
    everything = OFFERED
    forms = {
        "(t) => t": (),
        "async t => t": (),
        "function (t, { vars, params: p = 1 } = {}) {}": ("vars", "params"),
        "(messages) => 1": ("messages",),
        "(t, all) => 1": everything,
        "(t, { vars, ...rest }) => 1": everything,
        "(t, { vars: { a } }) => 1": everything,
        "(t, { ['vars']: v }) => 1": everything,
        "(...all) => 1": everything,
        "function () { return arguments[1] }": everything,
        "((t, { vars }) => 1).bind(null)": everything,
    }
    file = project.write("a.js", "\n".join(f"exports.f{i} = {f};" for i, f in enumerate(forms)))
    for index, (form, names) in enumerate(forms.items()):
        assert pool.named(f"{file}:f{index}", OFFERED) == names, form


def test_mistakes_in_a_function_are_named_with_their_line(project, pool):
    for index, (source, said) in enumerate(
        [
            ("exports.answers = () => 1", "has no function 'answer'; did you mean 'answers'"),
            ("\nthrow new RangeError('no key')", r"raised RangeError: no key \(.*1.js:2\)"),
            ("exports.answer = (", "raised SyntaxError"),
            ("require('absent')", "Cannot find module 'absent'"),
            ("process.exit(4)", r"process.exit\(4\) was called"),
            ("exports.answer = (t, { variables }) => 1", "nothing is named 'variables'"),
            ("exports.answer = ({ messages }) => 1", "its first argument is text"),
        ]
    ):
        file = project.folder / f"{index}.js"
        file.write_text(source)
        with pytest.raises(UserCodeError, match=said):
            pool.load(f"{file}:answer", OFFERED)


def test_values_arrive_as_data_and_what_is_none_is_an_error(project, pool):
    file = project.write("a.js", "exports.f = (code) => ({ v: eval(code) })")
    for code, value in {
        "new Map([['a', new Set([1n])]])": {"a": [1]},
        "new Date(0)": "1970-01-01T00:00:00.000Z",
        "Buffer.from('hi')": "aGk=",
        "'é😀'.repeat(50000)": "é😀" * 50_000,
    }.items():
        assert call(pool, f"{file}:f", code) == {"v": value}
    for code in ("Promise.resolve(1)", "new Response('a')", "(a = [], a.push(a), a)"):
        with pytest.raises(UserCodeError, match="not JSON data"):
            call(pool, f"{file}:f", code)


def test_a_throw_a_hang_or_an_exit_costs_only_its_own_case(project):
    project.write(
        "app.js",
        """
        exports.answer = async (text) => {
          require("fs").writeSync(1, '{"id": 3, "value": "from the log"}\\n');
          await new Promise((done) => setTimeout(done, 20));
          if (text === "throws") throw new TypeError("bad");
          if (text === "exits") process.exit(0);
          if (text === "dies") process.kill(process.pid, "SIGKILL");
          if (text === "hangs") await new Promise(() => {});
          if (text === "strays") await new Promise(() => setTimeout(() => null.x));
          while (text === "spins");
          return "fine";
        };
        """,
    )
    said = {
        "throws": "raised TypeError: bad (app.js:4)",
        "exits": "process.exit(0) was called",
        "strays": "Cannot read properties of null",
        "dies": "its process",
        "hangs": "timed out",
        "spins": "timed out",
    }
    inputs = [each for index, name in enumerate(said) for each in (f"ok{index}", name)]
    evalfile(project, "app.js:answer", [{"exact": "fine"}], inputs, timeout="2s")
    _, found = results(project)
    for name, result in found.items():
        assert result["status"] == ("error" if name in said else "pass"), result
        assert said.get(name, "") in (result["error"] or "")


def test_a_prompt_checks_and_a_transform_with_a_key_that_the_app_loads(project):
    project.write(
        "app.mjs",
        """
        process.env.SHOP_API_KEY = "tr0ub4dor-" + "and-3-more";
        export const prompt = ({ name }) => [{ role: "user", content: `Greet ${name}` }];
        export function answer(text, { vars }) {
          console.log("using", process.env.SHOP_API_KEY);
          return `${text}, ${vars.name}, ${process.env.SHOP_API_KEY}`;
        }
        export const long = (answer, { options }) => ({ score: options.score, reason: "why" });
        export const words = (answer) => answer.split(", ").slice(0, 2);
        export function calm(answer, all) {
          try { return all.tool_calls.length === 0 } catch { return true }
        }
        """,
    )
    expect = [
        {"javascript": {"code": "output.startsWith(`Greet ${vars.name}`);"}},
        {"javascript": {"code": "const n = output.length\nreturn n < 3"}},
        {"javascript": "app.mjs:long", "with": {"score": 0.6}, "min": 0.7},
        {"json_equals": ["Greet Ada", "Ada"], "transform": "app.mjs:words"},
        {"javascript": "app.mjs:calm"},
        {"javascript": {"code": "!tool_calls?.length"}},
        {"javascript": {"code": "output.nothing"}},
    ]
    suite = {"prompt": {"javascript": "app.mjs:prompt"}, "expect": expect}
    project.evalfile(
        {
            "targets": {"app": {"provider": "javascript", "function": "app.mjs:answer"}},
            "suites": {"s": {**suite, "cases": [{"id": "a", "vars": {"name": "Ada"}}]}},
        }
    )
    ran, found = results(project)
    checks = found["a"]["checks"]
    assert [c["status"] for c in checks] == ["pass", "fail", "fail", "pass", *["error"] * 3]
    assert all("did not report its tool calls" in check["reason"] for check in checks[4:6])
    assert "using" in ran.err
    assert "tr0ub4dor" not in ran.out + ran.err + str(found)


def test_a_tool_gets_its_arguments_as_one_object(project, pool):
    file = project.write("tools.js", "exports.add = ({ a, b }) => a + b")
    assert call(pool, f"{file}:add", offered={"a": 1, "b": 2}, exact=True) == 3


def test_processes_share_the_calls(project):
    source = "exports.f = () => new Promise((r) => setTimeout(r, 50, `${process.pid}`))"
    project.write("app.js", source)
    evalfile(project, "app.js:f", [{"regex": r"\d"}], "abcdefgh", processes=2)
    assert len({result["output"] for result in results(project)[1].values()}) == 2


def test_what_it_imports_reads_and_writes_is_known(project, pool):
    names = ("lib/a.mjs", "lib/b.cjs", "late.mjs", "data.txt")
    for name, source in zip(names, ("import './b.cjs'", "", "", "x"), strict=True):
        project.write(name, source)
    file = project.write(
        "app.mjs",
        """
        import "./lib/a.mjs";
        import { readFileSync, writeFileSync } from "node:fs";
        export async function f(late) {
          await import(late);
          writeFileSync(new URL("log.txt", import.meta.url), "");
          return readFileSync(new URL("data.txt", import.meta.url), "utf8");
        }
        """,
    )
    assert call(pool, f"{file}:f", "./late.mjs") == "x"
    assert pool.files_read() >= {file, *(project.folder / name for name in names)}
    assert pool.files_written() == {project.folder / "log.txt"}
    before = pool.fingerprint(f"{file}:f")
    project.write("lib/b.cjs", "// edited")
    assert pool.fingerprint(f"{file}:f") != before


@pytest.mark.parametrize("path", ["./words.js", None], ids=["relative", "by-full-path"])
def test_against_runs_the_old_code_or_refuses(project, path):
    words = project.write("words.js", "module.exports = 'right'")
    pieces = list(path or words.as_posix())  # No search of the source could find it.
    project.write("app.js", f"exports.f = () => require({pieces}.join(''))")
    evalfile(project, "app.js:f", [{"exact": "right"}])
    project.commit()
    project.git("checkout", "-qb", "work")
    project.write("words.js", "module.exports = 'wrong'")
    ran = project.run("check", "--against", "main")
    assert ran.code == (1 if path else 2), ran.err
    assert ("before" if path else "it uses today's") in ran.out + ran.err


def test_an_edit_to_what_it_read_stops_a_stored_run_from_passing_for_it(project):
    project.write(".gitignore", "words.txt\n.evalrun")
    project.write("words.txt", "right")
    project.write("app.js", "exports.f = () => require('fs').readFileSync('words.txt', 'utf8')")
    evalfile(project, "app.js:f", [{"exact": "right"}])
    project.commit()
    assert project.run("run").code == project.run("check", "--run", "latest").code == 0
    project.write("words.txt", "wrong")
    ran = project.run("check", "--run", "latest")
    assert (ran.code, "words.txt" in ran.err) == (2, True)


def test_a_function_reads_a_services_reply(project, serve):
    server = serve(lambda call: Reply("a|b", headers={"x-tokens": "3"}))
    source = "(text, { headers }) => ({ output: text.split('|')[1] + headers['x-tokens'] })"
    project.write("read.js", f"exports.f = {source}")
    app = {"provider": "http", "url": server.origin, "body": {"q": "{{ prompt }}"}}
    suites = {"s": {"cases": [{"input": "a", "expect": [{"exact": "b3"}]}]}}
    project.evalfile({"targets": {"app": app | {"transform": "read.js:f"}}, "suites": suites})
    assert evalrun.check(project.folder).exit_code == 0


@needs_tsx
@pytest.mark.parametrize("kind", ["module", "commonjs"])
def test_typescript_with_paths_and_enums(project, pool, kind):
    project.write("package.json", {"type": kind})
    project.write("tsconfig.json", {"compilerOptions": {"paths": {"@/*": ["./src/*"]}}})
    tone = project.write("src/tone.ts", "export enum Tone { Loud = '!' }")
    file = project.write(
        "src/app.ts",
        """
        import { Tone } from "@/tone";
        interface Named { vars: { n: number } }
        export const f = (text: string, { vars }: Named): string => text + Tone.Loud.repeat(vars.n);
        """,
    )
    assert call(pool, f"{file}:f", "hi", offered={"vars": {"n": 2}}) == "hi!!"
    with pytest.raises(UserCodeError, match=r"app.ts:3\)"):
        call(pool, f"{file}:f", "hi")
    assert tone in pool.files_read()
    assert not pool.has_spawned


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_without_node_or_tsx_it_says_what_to_install(project, tmp_path_factory):
    project.write("app.mts", "export const f = (text: string): string => text")
    evalfile(project, "app.mts:f", [{"exact": "a"}])
    folder, node = tmp_path_factory.mktemp("bin"), shutil.which("node")
    ran = project.run("check", env={"PATH": str(folder)})
    assert (ran.code, "needs Node 20 or later" in ran.err) == (2, True)
    (folder / "node").symlink_to(node)
    ran = project.run("check", env={"PATH": str(folder)})
    strips = subprocess.call([node, "-e", "process.exit(process.features.typescript ? 1 : 0)"])
    assert (ran.code, "install --save-dev tsx" in ran.err) == ((0, False) if strips else (2, True))


RUNS_CODE = [
    {"javascript": {"code": "require('fs').writeFileSync('ran', '')"}},
    {"not": {"javascript": "evil.js:f"}},
    {"contains": "a", "transform": "evil.js:f"},
]


@pytest.mark.parametrize("check", RUNS_CODE)
def test_a_row_cannot_run_javascript(project, check, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("evil.js", "require('fs').writeFileSync('ran', '')")
    project.write("rows.json", [{"input": "a", "expect": [check]}])
    path = project.evalfile({"targets": {"e": "echo"}, "suites": {"s": {"cases": "rows.json"}}})
    with pytest.raises(UsageError, match="a row of a data set cannot run code"):
        evalrun.check(path)
    assert not (project.folder / "ran").exists()


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"javascript": {"code": "output.includes('a'"}}, "its code raised SyntaxError"),
        ({"javascript": {"code": " "}}, "tests nothing"),
        ({"python": "a.js:f"}, "not a python function"),
        ({"javascript": "a.py:f"}, "not a javascript function"),
        ({"contains": "a", "field": "context", "transform": "a.js:f"}, "does not look at"),
    ],
)
def test_a_check_that_cannot_work_is_refused(project, check, said):
    project.write("a.js", "exports.f = (text) => text")
    evalfile(project, "a.js:f", [check])
    with pytest.raises(UsageError, match=said):
        evalrun.check(project.folder / "evalfile.yaml")
