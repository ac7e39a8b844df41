"""Recorded answers with their bills and samples, rows as repeats, files from columns, matrices."""

import base64
import json

import pytest

import evalrun
from evalrun import config
from evalrun.core.calls import Message, Request
from evalrun.providers.vendors import VENDORS
from evalrun.providers.wires import chat, converse, gemini, messages, responses
from tests.datasets.saving import parquet
from tests.support.project import SHARED

PNG, PDF = b"\x89PNG\r\n\x1a\n1", b"%PDF-1.4 1"
RIGHT = [{"exact": "right"}]


def url(kind, content):
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def written(target, **suite):
    return {"targets": {"t": target}, "suites": {"s": {"expect": RIGHT, **suite}}}


def recorded(**settings):
    return {"provider": "recorded", **settings}


@pytest.fixture
def results(project):
    def run(target, **suite):
        path = project.evalfile(written(target, **suite))
        return list(evalrun.results(evalrun.run(path), evalfile=path))

    return run


def test_a_recording_has_its_bill_and_a_blank_is_unknown(project, results):
    rows = (
        'input,a,in,out,usd,took\n1,right,1000,20,,800ms\n2,right,1,1,$0.25,"1,5"\n3,right,,,,NaN\n'
    )
    project.write("c.csv", rows)
    usage, price = {"input": "{{ vars['in'] }}", "output": "{{ out }}"}, {"input": 2, "output": 10}
    target = recorded(output="{{ a }}", usage=usage, price=price, cost="{{ usd }}")
    found = [r.answer for r in results(target | {"latency": "{{ took }}"}, cases="c.csv")]
    assert [(a.cost, a.latency) for a in found] == [(0.0022, 0.8), (0.25, 1.5), (None, None)]


@pytest.mark.parametrize(
    ("settings", "file"),
    [
        ({"output": "{{ all }}", "cost": "{{ usd }}"}, ""),
        ({"output": "{{ all | tojson }}", "cost": "{{ usd }}"}, ""),
        ({"output": ["{{ all[0] }}", "no", "right"], "cost": "{{ usd }}"}, ""),
        ({"file": "a.json"}, '{"c": {"output": ["no", "no", "right"], "cost": [1, 2, 3]}}'),
        (
            {"file": "a.jsonl"},
            "\n".join(
                json.dumps({"id": "c", "output": text, "cost": cost})
                for cost, text in enumerate(["no", "no", "right"], 1)
            ),
        ),
    ],
)
def test_each_sample_is_a_repeat(project, results, settings, file):
    project.write(settings.get("file", "unused"), file)
    case = {"id": "c", "vars": {"all": ["no", "no", "right"], "usd": [1, 2, 3]}}
    found = results(recorded(samples=True, **settings), cases=[case])
    assert [(r.status, r.answer.cost) for r in found] == [("fail", 1), ("fail", 2), ("pass", 3)]


def test_rows_are_repeats_however_far_apart_and_each_keeps_its_own_question(project, results):
    project.write("1.csv", "task,q,a\nx,first,right\ny,other,no\n")
    project.write("2.csv", "task,q,a\ny,other,right\nx,again,no\n")
    cases = {"file": "*.csv", "repeats_of": "task"}
    found = results(recorded(output="{{ a }}"), cases=cases, prompt="{{ q }}")
    assert [(r.case, r.repeat, r.status) for r in found] == [
        *(("x", 0, "pass"), ("x", 1, "fail")),
        *(("y", 0, "fail"), ("y", 1, "pass")),
    ]
    assert found[1].transcript[0].content == "again"


def test_tau_bench_trials_give_the_published_figures(project):
    if not (file := SHARED / "data/tau-airline/trials.jsonl").is_file():
        pytest.skip("the τ-bench trials are not in ../shared")
    cases = {"file": str(file), "repeats_of": "task_id"}
    suite = written(recorded(output="{{ reward }}"), cases=cases, expect=[{"number": 1}])
    (score,) = evalrun.run(project.evalfile(suite)).scores
    assert (score.cases, score.pass_rate, score.pass_all_k) == (50, 0.42, 0.2)


def test_a_column_named_messages_is_what_a_recording_reads(project, results):
    chats = [{"role": "user", "content": "right"}, {"role": "assistant", "content": "No."}]
    project.write("c.jsonl", json.dumps({"messages": chats}))
    target = recorded(output="{{ messages[-1].content }}")
    (found,) = results(target, cases="c.jsonl", prompt="{{ messages[0].content }}")
    assert found.answer.text == "No."


LISTS = [{"vars": {"a": ["x", "y"]}}, {"vars": {"a": ["x", "y", "z"]}, "id": "three"}]
SAMPLES = recorded(output="{{ a }}", samples=True)
MODEL = {"provider": "vllm", "model": "m"}
TEXTS = [{"vars": {"text": "one"}}, {"vars": {"text": "two"}}]
SERVICE = {"provider": "http", "url": "http://127.0.0.1:9"}
CACHED = [{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}]


@pytest.mark.parametrize(
    ("target", "suite", "message"),
    [
        (recorded(output="{{ a }}"), {"cases": LISTS, "repeats": 2}, "say samples: true"),
        (SAMPLES, {"cases": LISTS}, "give the suite repeats: 2"),
        (SAMPLES, {"cases": LISTS, "repeats": 3}, "has 2 samples, too few for 3 repeats"),
        ("echo", {"cases": {"file": "c.csv", "repeats_of": "input"}}, "has 1 row, but case"),
        ("echo", {"cases": {"file": "c.csv", "repeats_of": "inpt"}}, "did you mean 'input'"),
        (recorded(output="x", price={"input": 1, "output": 1}), {}, "'price' needs the tokens"),
        (MODEL, {"cases": TEXTS, "prompt": "Summarise it."}, "every case is asked the same"),
        (MODEL, {"cases": TEXTS[:1], "prompt": "Summarise {text}"}, "write {{ text }}"),
        (MODEL | {"prompt": "Be brief."}, {}, "put {{ prompt }} in it"),
        (MODEL | {"params": {"user": "{{ input }}"}}, {}, "'params' is not a template"),
        (SERVICE | {"body": "{{ prompt }}"}, {"cases": [{"vars": {"prompt": "a"}}]}, "vars.prompt"),
        ("echo", {"cases": [{"input": "a", "tags": ["{{ x }}"]}]}, "tag is not a template"),
        ("echo", {"expect": [{"not": {"latency": 1}, "field": "context"}]}, "'field' does not"),
        ("echo", {"cases": "expected.csv"}, "'__expected2' looks like checks"),
        ("echo", {"cases": "assert.csv"}, "'assert' looks like checks"),
        (MODEL, {"prompt": [{"role": "user", "content": CACHED}]}, "'cache_control' would not be"),
        (MODEL | {"matrix": {"model": ["a"]}}, {}, "'model' is also set beside the matrix"),
        (MODEL | {"matrix": {"parms.seed": [1]}}, {}, "did you mean 'params'"),
        (MODEL | {"matrix": {"params.seed": [1, 1]}}, {}, "has this value twice"),
        (MODEL | {"matrix": {"params.seed": 1}}, {}, "needs a list of values"),
        (MODEL | {"matrix": {f"params.{k}": [*range(11)] for k in "abc"}}, {}, "1,331 targets"),
        ({"combo": "vote", "of": [MODEL | {"matrix": {"rpm": [1]}}]}, {}, "only to one under"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(project, refused, target, suite, message):
    project.write("c.csv", "input\na\na\nb\n")
    project.write("expected.csv", "input,__expected2\na,zebra\n")
    project.write("assert.csv", "input,assert\na,not-contains: zebra\n")
    assert message in refused(written(target, **{"cases": "c.csv", **suite}))


def test_braces_that_only_look_like_a_variable_are_text(cases):
    (case,) = cases(
        r"{prompt: '{{ q }} \boxed{a}', expect: [exact: x], cases: [vars: {q: 1, a: 2}]}"
    )
    assert case.messages[0].content == r"1 \boxed{a}"


def test_a_variable_in_braces_may_be_kept_raw(cases):
    prompt = "{{ q }} {% raw %}{a}{% endraw %}"
    (case,) = cases(f"{{prompt: '{prompt}', expect: [exact: x], cases: [vars: {{q: 1, a: 2}}]}}")
    assert case.messages[0].content == "1 {a}"


@pytest.mark.parametrize("check", ["python: 'c.py:lists'", "exec: [cat]"])
def test_one_prompt_may_serve_cases_whose_variables_go_to_the_users_check(project, cases, check):
    project.write("c.py", "def lists(answer, vars): return vars['p'] in answer")
    rows = "[{id: a, vars: {p: Mars}}, {id: b, vars: {p: Venus}}]"
    assert len(cases(f"{{prompt: List planets., expect: [{check}], cases: {rows}}}")) == 2


def test_a_suites_tags_come_from_its_columns(project, cases):
    rows = [
        {"input": "a", "topic": "x, y"},
        {"input": "b", "topic": ["z"]},
        {"input": "c", "topic": ""},
    ]
    project.write("c.json", rows)
    found = cases("{cases: c.json, tags: [all, '{{ topic }}'], expect: [exact: a]}")
    assert [case.tags for case in found] == [("all", "x", "y"), ("all", "z"), ("all",)]


def test_a_rows_own_pass_score_counts(project, cases):
    project.write("c.csv", "input,pass_score,extract\na,50%,From an article.\nb,0.25,\nc,,\n")
    found = cases("{cases: c.csv, expect: [exact: a]}")
    assert [(case.pass_score, case.extract) for case in found] == [
        (s, None) for s in (0.5, 0.25, None)
    ]


SHOWS = [{"role": "user", "content": "Look.", "images": ["{{ file }}"]}]


@pytest.mark.parametrize("owner", ["suite", "target"])
def test_a_prompt_takes_files_from_beside_the_case_file(project, serve, results, owner):
    server = serve(lambda call: "right")
    project.write("data/pics/a.jpg", PNG)
    project.write("data/b.pdf", PDF)
    project.write("data/c.csv", 'id,file\n1,pics\\a.jpg\n2,"[""b.pdf"", ""b.pdf""]"\n3,\n')
    prompt = {owner: {"prompt": SHOWS}}
    target = MODEL | {"base_url": server.url, "concurrency": 1, **prompt.get("target", {})}
    results(target, cases="data/c.csv", **prompt.get("suite", {}))
    pdf = {
        "type": "file",
        "file": {"filename": "document.pdf", "file_data": url("application/pdf", PDF)},
    }
    image = {"type": "image_url", "image_url": {"url": url("image/png", PNG)}}
    text = {"type": "text", "text": "Look."}
    assert [call.prompt for call in server.calls] == [[text, image], [text, pdf, pdf], "Look."]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("../private.png", "outside this file's folder"),
        ("FOLDER/private.png", "outside this file's folder"),
        ("link.png", "outside this file's folder"),
        ("c.csv", "is not a PNG"),
        ("gone.png", "there is no file"),
    ],
)
def test_a_cell_names_only_an_image_in_its_own_folder(project, refused, cell, message):
    private = project.write("private.png", PNG)
    project.write("data/c.csv", f"file\n{cell.replace('FOLDER', str(project.folder))}\n")
    (project.folder / "data/link.png").symlink_to(private)
    error = refused(written(MODEL, cases="data/c.csv", prompt=SHOWS))
    assert "c.csv:2" in error and message in error


@pytest.mark.parametrize(
    ("wire", "vendor", "block"),
    [
        (chat.Chat, "openai", '"type": "file"'),
        (responses.Responses, "openai", '"type": "input_file"'),
        (messages.Messages, "anthropic", '"type": "document"'),
        (converse.Converse, "bedrock", '"document": {"format": "pdf"'),
        (gemini.Gemini, "gemini", '"mimeType": "application/pdf"'),
    ],
)
def test_each_wire_sends_a_pdf_as_a_document(wire, vendor, block):
    message = Message(role="user", content="Read.", images=(url("application/pdf", PDF),))
    _, body = wire(VENDORS[vendor], True).request(Request(messages=(message,), model="m"), False)
    assert block in json.dumps(body) and base64.b64encode(PDF).decode() in json.dumps(body)


def test_a_matrix_makes_named_targets_and_its_name_stands_for_them(project, serve):
    server = serve(lambda call: "right")
    project.write("kind.txt", "Be kind.")
    path = project.evalfile(f"""
        targets:
          other: echo
          t:
            provider: vllm
            base_url: {server.url}
            params: {{seed: 1}}
            matrix:
              model: [a, org/b]
              params.temperature: [0.5, null]
              system: ["Answer in one word, and never explain why.", {{file: kind.txt}}]
        suites: {{s: {{targets: [t, other], cases: [{{input: q, expect: [exact: right]}}]}}}}
        thresholds: [{{target: t, min_pass_rate: 100%}}]
    """)
    report = evalrun.check(path, targets="t")
    first, *_, last = report.run.targets
    assert first.name == "t[a,temperature=0.5,system=answer-in-one-word-and]"
    assert last.name == "t[org/b,temperature=none,system=kind]"
    factors = {"model": "org/b", "params.temperature": "none", "system": "kind"}
    assert (last.matrix, last.factors, report.exit_code, len(report.gates)) == ("t", factors, 0, 8)
    sent = [call.json for call in server.calls]
    assert (
        len({(b["model"], b.get("temperature"), str(b["messages"]), b["seed"]) for b in sent}) == 8
    )


def test_a_matrix_puts_no_credential_in_a_name(load):
    matrix = {"headers.authorization": ["Bearer first-token", "Bearer second-token"]}
    matrix["base_url"] = ["http://me:hunter2hunter2@127.0.0.1:9/v1"]
    plan = load(written(MODEL | {"matrix": matrix}, cases=[{"input": "a"}]))
    shown = str([(name, spec.factors) for name, spec in plan.targets.items()])
    assert len(plan.targets) == 2 and "token" not in shown and "hunter2" not in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["check", "--dry-run", "--junit", "out.xml"], "--dry-run runs nothing"),
        (["run", "--dry-run", "--detach"], "--dry-run runs nothing"),
        (["run", "--target", "t", "--target", "idle"], "no selected suite runs on idle"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(project, flags, message):
    evalfile = written("echo", cases=[{"input": "a"}], targets="t")
    evalfile["targets"]["idle"] = "echo"
    project.evalfile(evalfile)
    ran = project.run(*flags)
    assert (ran.code, message in ran.err) == (2, True), ran.err


def test_a_parquet_file_may_hold_the_image_itself(project, load):
    project.write("c.parquet", parquet({"file": [{"bytes": PNG, "path": "gone.png"}]}))
    (case,) = load(written(MODEL, cases="c.parquet", prompt=SHOWS)).suites[0].cases
    assert case.messages[0].images == (url("image/png", PNG),)


def test_a_stored_suite_takes_its_images_along(project):
    project.write("a.png", PNG)
    suite = {"prompt": SHOWS, "expect": RIGHT, "cases": [{"vars": {"file": "a.png"}}]}
    (case,) = config.read_suite_file(project.write("s.json", suite))["cases"]
    assert case["vars"] == {"file": url("image/png", PNG)}


def test_an_embedder_has_no_prompt(refused):
    evalfile = written("echo", cases=[{"input": "a"}]) | {"embedder": MODEL | {"system": "Hi"}}
    assert "'system' does not apply to an embedder" in refused(evalfile)


def test_prompts_that_begin_alike_are_named_from_where_they_part(load):
    opening = "You are a careful support agent."
    prompts = [opening, f"{opening} Be brief.", f"{opening} Think first.", "Say little."]
    target = {"provider": "vllm", "model": "m", "matrix": {"system": prompts}}
    suites = {"s": {"cases": [{"input": "q", "expect": [{"exact": "a"}]}]}}
    plan = load({"targets": {"t": target}, "suites": suites}, calling=False)
    labels = ["you-are-a-careful", "be-brief", "think-first", "say-little"]
    assert list(plan.targets) == [f"t[system={label}]" for label in labels]
