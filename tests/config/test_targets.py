import sys

import pytest

from evalrun.config.document import schema
from evalrun.core import plugins
from evalrun.core.codec import encode
from evalrun.core.secrets import MASK, mask_message
from tests.support.evalfiles import model, questions

SUITES = "suites: {s: {cases: [{id: one, input: a, vars: {q: b}, expect: [exact: a]}]}}\n"


def with_targets(*targets):
    return SUITES + "targets:\n" + "".join(f"  {target}\n" for target in targets)


def test_shorthand_names_and_nested_combos(load):
    plan = load(
        with_targets(
            "small: ollama:llama3:8b",
            "pair: {combo: vote, of: [small, echo, {provider: ollama, model: big}]}",
            "outer: {combo: cascade, of: [pair, small], accept: [latency: 500ms]}",
        )
    )
    assert (plan.targets["small"].provider, plan.targets["small"].model) == ("ollama", "llama3:8b")
    pair, small = plan.targets["outer"].combo.members
    assert (pair, small) == (plan.targets["pair"], plan.targets["small"])
    assert [member.name for member in pair.combo.members] == ["small", "echo", "ollama:big"]
    assert plan.targets["outer"].combo.accept[0].value == 0.5


def test_inline_members_that_differ_get_different_names(load):
    members = ", ".join(f"{{provider: ollama, model: m, params: {{seed: {n}}}}}" for n in (1, 2))
    combo = load(with_targets(f"c: {{combo: vote, of: [{members}]}}")).targets["c"].combo
    assert [member.name for member in combo.members] == ["ollama:m", "ollama:m#2"]


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("opnai:gpt-4o", "did you mean 'openai'?"),
        ("gpt-4o", "write provider:model"),
        ("openai", "names a model"),
        ("{model: m}", "needs 'provider' or 'combo'"),
        ("{provider: openai, model: m, temperature: 0}", "put it under params"),
        ("{provider: echo, url: 'http://localhost'}", "does not apply to the echo provider"),
        ("{provider: python, function: 'none.py:f'}", "there is no file none.py"),
        ("{provider: echo, prompt: '{{ z }}'}", "case 'one' has no variable 'z'"),
        ("{provider: recorded, output: '{{ z }}'}", "case 'one' has no variable 'z'"),
        ("{provider: http, url: 'http://localhost', body: {a: '{{ z }}'}}", "no variable 'z'"),
        ("{combo: cascade, of: [echo, echo], accept: [contains: '{{ z }}']}", "no variable 'z'"),
        ("{combo: priority, of: [{combo: vote, of: [t]}]}", "contains itself"),
        ("{combo: priority, of: [echo], timeout: 1s}", "set it on the members"),
        ("{combo: priority, of: [echo], quorum: 2}", "applies only to vote"),
        ("{combo: weighted, of: [echo], weights: [1, 2]}", "2 weights for 1 member"),
        ("{combo: cascade, of: [echo]}", "needs 'accept'"),
    ],
)
def test_a_wrong_target_is_refused(refused, target, said):
    assert said in refused(with_targets(f"t: {target}"))


def test_combos_that_double_at_each_level_are_refused(refused):
    levels = [f"c{n}: {{combo: vote, of: [c{n - 1}, c{n - 1}]}}" for n in range(1, 40)]
    assert "more than 1,000 members" in refused(with_targets("c0: echo", *levels))


def test_variables_fill_settings_of_any_type_but_no_prompt(project, load, monkeypatch):
    project.write(".env", b"\xef\xbb\xbfLIMIT=3\r\nMODEL=from-file\r\n")
    monkeypatch.setenv("MODEL", "1.10")
    (target,) = load(
        with_targets("""t:
            provider: ollama
            model: ${MODEL}
            base_url: ${ADDRESS:-http://127.0.0.1:1/v1}
            concurrency: ${LIMIT}
            params: {temperature: "${HEAT:-0.70}", stop: "$${MODEL}"}
            system: Print ${MODEL}.""")
    ).targets.values()
    assert (target.model, target.concurrency) == ("1.10", 3)
    assert target.settings == {"base_url": "http://127.0.0.1:1/v1"}
    assert target.params == {"temperature": 0.7, "stop": "${MODEL}"}
    assert target.system.messages[0].content == "Print ${MODEL}."


def test_an_unset_variable_matters_only_to_whom_the_run_calls(load, refused):
    evalfile = (
        with_targets(
            "a: echo",
            "b: {provider: http, url: '${ADDRESS}', timeout: '${WAIT}', body: ['${A}{{ q }}']}",
        )
        + "judge: ollama:${JUDGE}"
    )
    error = refused(evalfile)
    assert "ADDRESS is not set" in error
    assert "WAIT is not set" in error
    assert "JUDGE" not in error
    assert list(load(targets=("a",)).targets) == ["a"]
    assert list(load(calling=False).targets) == ["a", "b"]
    judged = evalfile.replace("exact: a", "judge: Is kind.")
    assert "JUDGE is not set" in refused(judged, calling="judges")


def test_a_broken_dotenv_line_is_named_but_not_shown(project, refused):
    project.write(".env", "A=1\n\nKEY='made-up-secret\n")
    error = refused(with_targets("t: echo"))
    assert error.startswith(".env: error: line 3 cannot be read")
    assert "made-up" not in error


def test_secrets_are_listed_and_never_declared(load, monkeypatch):
    monkeypatch.setenv("TEAM", "made-up-team")
    monkeypatch.setenv("ADDRESS", "http://me:made-up-password@127.0.0.1:1/v1")
    monkeypatch.setenv("MODEL", "a-long-model-name")
    plan = load(
        with_targets("""t:
            combo: priority
            of:
              - provider: ollama
                model: ${MODEL}
                base_url: ${ADDRESS}
                headers: {X-Team: "${TEAM}", Authorization: Bearer made-up-token}
              - provider: http
                url: http://me:made-up-word@127.0.0.1:1/?key=made-up-key
                body: "{{ q }}"
            """)
    )
    kinds = {"team", "password", "token", "word", "key"}
    assert {mask_message(f"made-up-{kind}") for kind in kinds} == {MASK}
    assert mask_message("a-long-model-name") != MASK
    declared = encode(
        [plan.targets["t"].declared, [m.declared for m in plan.targets["t"].combo.members]]
    )
    assert b"made-up" not in declared
    assert b"${TEAM}" in declared


@pytest.mark.parametrize(
    ("setting", "same"),
    [
        ("timeout: 1s, concurrency: 2, price: {input: 1, output: 2}", True),
        ("headers: {X-Api-Key: other}, api_key_env: OTHER", True),
        ("headers: {X-Api-Key: one, X-Variant: b}", False),
        ("params: {seed: 1}", False),
        ("system: Be brief.", False),
        ("base_url: 'http://127.0.0.1:2/v1'", False),
    ],
)
def test_a_fingerprint_covers_what_can_change_an_answer(load, setting, same):
    base = "a: &a {provider: ollama, model: m, headers: {X-Api-Key: one}}"
    a, b = load(with_targets(base, f"b: {{<<: *a, {setting}}}")).targets.values()
    assert (a.fingerprint == b.fingerprint) is same


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"one": "007"}'),
        ("a.json", '[{"id": "one", "output": "007"}]'),
        ("a.yaml", "one: 007"),
        ("a.jsonl", '{"id": "one", "output": "007"}'),
        ("a.csv", "id,output\none,007"),
    ],
)
def test_recorded_answers_are_loaded_and_an_unknown_id_is_refused(
    project, load, refused, name, content
):
    project.write(name, content)
    plan = load(with_targets(f"t: {{provider: recorded, file: {name}}}"))
    assert plan.targets["t"].settings == {"answers": {"one": "007"}}
    assert load(outputs=name).targets["outputs"].settings == {"answers": {"one": "007"}}
    project.write(name, content.replace("one", "won"))
    assert "an answer for 'won', but no such case" in refused()


def test_a_recorded_column_may_be_missing_from_some_rows(load):
    plan = load("""
        targets: {t: {provider: recorded, output: "{{ answer }}"}}
        suites: {s: {expect: [exact: a], cases: [vars: {q: 1}, vars: {q: 2, answer: a}]}}
    """)
    assert len(plan.suites[0].cases) == 2


def test_a_case_with_nothing_to_ask_a_model_is_refused(refused_suite):
    assert "nothing to ask" in refused_suite("{expect: [exact: a], cases: [vars: {q: 1}]}")


@pytest.fixture
def plug_in(project, monkeypatch):
    project.write("site/shout-1.dist-info/METADATA", "Name: shout\nVersion: 1\n")
    project.write(
        "site/shout-1.dist-info/entry_points.txt",
        "[evalrun.checks]\nloud = shout:loud\n[evalrun.providers]\nshouter = shout:Shouter\n",
    )
    project.write(
        "site/shout.py",
        """
        def loud(answer, value, marks=0): return answer.isupper()
        loud.schema = {"value": {"type": "string"}, "options": {"marks": {"type": "integer"}}}
        class Shouter:
            schema = {"properties": {"volume": {"type": "integer"}}, "required": ["volume"]}
        """,
    )
    monkeypatch.syspath_prepend(project.folder / "site")
    caches = (plugins._entry_points, plugins.load, schema._with_plugins)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()
    sys.modules.pop("shout", None)


def test_plug_ins_are_validated_like_our_own(plug_in, load, refused):
    evalfile = with_targets("t: {provider: shouter, volume: 11}")
    evalfile = evalfile.replace("exact: a", "{loud: 007, marks: 2}")
    plan = load(evalfile)
    (check,) = plan.suites[0].cases[0].checks
    assert (check.kind, check.value, check.options) == ("loud", "007", {"marks": 2})
    assert plan.targets["t"].settings == {"volume": 11}
    error = refused(evalfile.replace("11", "max").replace("marks", "mark"))
    assert "'volume' must be a whole number" in error
    assert "did you mean 'marks'?" in error


def test_a_mistake_does_not_quote_a_secret(refused, monkeypatch):
    monkeypatch.setenv("KEY", "made-up-secret")
    error = refused(with_targets("t: {provider: echo, retries: '${KEY}'}"))
    assert "must be a whole number, not '[secret]'" in error


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "id,output\nc,café\n"), ("a.json", '{"c": "café"}')]
)
def test_a_file_of_recorded_answers_may_name_its_encoding(project, load, refused, name, text):
    project.write(name, text.encode("cp1252"))
    suites = {"s": {"cases": [{"id": "c", "input": "?", "expect": [{"exact": "café"}]}]}}
    target = {"provider": "recorded", "file": name}
    assert "not UTF-8" in refused({"targets": {"t": target}, "suites": suites})
    plan = load({"targets": {"t": target | {"encoding": "cp1252"}}, "suites": suites})
    assert plan.targets["t"].settings == {"answers": {"c": "café"}}


def test_variables_keep_their_text_under_an_ascii_locale(project, serve):
    server = serve()
    project.write(".env", "FROM_FILE=雪\n")
    project.evalfile(questions(1, model(server, params={"user": "${FROM_FILE} ${FROM_SHELL}"})))
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert project.run("check", env={**locale, "FROM_SHELL": "é"}).code == 0
    assert server.calls[0].json["user"] == "雪 é"


def test_weights_may_go_by_name(load, refused):
    combo = "w: {combo: weighted, of: [a, b], weights: {b: 1, NAME: 3}}"
    evalfile = with_targets("a: echo", "b: echo", combo)
    assert load(evalfile.replace("NAME", "a")).targets["w"].combo.weights == (3, 1)
    assert "a weight for 'c'" in refused(evalfile.replace("NAME", "c"))
