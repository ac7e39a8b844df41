import shutil

import pytest

from tests.support.keys import vendor_keys
from tests.support.node import needs_node

CONTAINS = [{"type": "contains", "value": "a"}]
KEY = "k3y-that-must-stay-out"


def test_the_evalfile_reads_as_a_person_would_write_it(imported, project):
    project.write("ask.txt", "Answer from {{policy}}:\n{{ question }}\n")
    project.write("policy.txt", "Thirty days.")
    written = imported(
        """
        description: Refunds
        prompts: [file://ask.txt, "Briefly: {{question}}"]
        providers: [openai:gpt-4o-mini]
        defaultTest:
          assert: [{type: icontains, value: "{{want}}"}]
        tests:
          - description: window
            vars: {question: "How long?\\nIn days.", want: thirty, policy: file://policy.txt}
          - vars: {question: Free?, want: No, policy: file://policy.txt}
            assert: [{type: not-equals, value: Yes}]
        """
    )
    assert (
        written.text
        == """\
# Refunds
# Imported from promptfooconfig.yaml.

targets:
  gpt-4o-mini:
    provider: openai
    model: gpt-4o-mini
    params: {temperature: 0, max_tokens: 1024}

suites:
  ask:
    prompt: {file: ask.txt}
    expect:
      - {contains: "{{ want }}", ignore_typography: false}
    cases: &cases
      - name: window
        vars:
          question: |-
            How long?
            In days.
          want: thirty
          policy: {file: policy.txt}
      - vars: {question: 'Free?', want: 'No', policy: {file: policy.txt}}
        expect:
          - not: {exact: 'Yes', trim: false}
  prompt-2:
    prompt: 'Briefly: {{ question }}'
    expect:
      - {contains: "{{ want }}", ignore_typography: false}
    cases: *cases
"""
    )


def test_many_cases_go_into_one_file_for_all_suites(imported):
    tests = [{"vars": {"q": [f"a{n}" for n in range(41)]}, "assert": CONTAINS}]
    written = imported(prompts=["1 {{q}}", "2 {{q}}"], tests=tests)
    assert {suite["cases"] for suite in written.data["suites"].values()} == {"evalfile.cases.yaml"}
    assert [len(suite.cases) for suite in written.plan.suites] == [41, 41]


@pytest.mark.parametrize(
    "text",
    ["1e3", "0o7", "No", "~", "", " a ", "a \nb", "\n\na", "a\r\nb", "a\u2028b", "\0", "# x"],
)
def test_text_survives_the_trip(imported, text):
    written = imported(tests=[{"vars": {"q": text, "k": {text: 1}}, "assert": CONTAINS}])
    assert written.plan.suites[0].cases[0].vars == {"q": text, "k": {text: 1}}


def test_a_variable_in_single_braces_gets_a_note(imported):
    assert "{q} is sent as it is" in imported(prompts=["Summarise {q}"]).notes[0]


def test_an_unset_variable_is_empty_with_a_note(imported):
    written = imported(prompts=["{{q}}/{{town}}"])
    assert written.plan.suites[0].cases[0].messages[0].content == "a/"
    assert written.notes == ["'town' is not set in every test, and is empty there as before"]


def test_a_prompt_stays_linked_to_its_file_and_its_variables_to_theirs(imported, project):
    project.write("doc.txt", "text\n")
    written = imported(tests=[{"vars": {"q": "file://doc.txt"}, "assert": CONTAINS}])
    assert written.suite["cases"][0]["vars"] == {"q": {"file": "doc.txt"}}
    assert written.plan.suites[0].cases[0].messages[0].content == "text"


def test_an_image_in_a_chat_prompt(imported, project):
    project.write("cat.png", b"\x89PNG")
    parts = [
        {"type": "text", "text": "What?"},
        {"type": "image_url", "image_url": {"url": "{{q}}"}},
    ]
    project.write("chat.json", [{"role": "user", "content": parts}])
    tests = [{"vars": {"q": "file://cat.png"}, "assert": CONTAINS}]
    written = imported(prompts=["chat.json"], providers=["openai:gpt-4o"], tests=tests)
    assert written.suite["cases"][0]["vars"] == {"q": {"file": "cat.png"}}
    assert written.plan.suites[0].cases[0].messages[0].images == ("data:image/png;base64,iVBORw==",)


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("openai:chat:gpt-5", "openai:gpt-5"),
        ("openai:gpt-6", {"api": "responses"}),
        (
            "anthropic:messages:claude-sonnet-4-5",
            {"params": {"temperature": 0, "max_tokens": 1024}},
        ),
        ("anthropic:claude-opus-5", {"params": {"max_tokens": 2048}}),
        ("ollama:chat:llama3:8b", "ollama:llama3:8b"),
        ("togetherai:a/b", {"provider": "together", "model": "a/b"}),
        ("bedrock:amazon.nova-lite-v1:0", {"model": "amazon.nova-lite-v1:0"}),
        (
            {"id": "google:gemini-2.5-flash", "config": {"maxOutputTokens": 9}},
            {"provider": "gemini", "params": {"max_tokens": 9}},
        ),
        (
            {"id": "azure:chat:mine", "config": {"apiHost": "a.example", "apiKey": "{{env.K}}"}},
            {"base_url": "https://a.example", "api_key_env": "K"},
        ),
        ({"id": "openai:m", "config": {"omitDefaults": True}}, "openai:m"),
        ("perplexity:sonar", {"model": "sonar", "api_key_env": "PERPLEXITY_API_KEY"}),
        (
            {"id": "vertex:gemini-2.5-pro", "config": {"projectId": "p", "region": "us-east1"}},
            {"provider": "vertex", "project": "p", "region": "us-east1"},
        ),
        ("webhook:https://a.example/ask", {"url": "https://a.example/ask", "answer": "output"}),
        (
            {
                "id": "http",
                "config": {"request": 'PUT /a/{{q}} HTTP/1.1\nHost: a.example\n\n{"q": "{{q}}"}'},
            },
            {"url": "http://a.example/a/{{ q }}", "method": "PUT", "body": {"q": "{{ q }}"}},
        ),
    ],
)
def test_providers(imported, provider, expected):
    target = imported(providers=[provider]).target
    assert target == expected if isinstance(expected, str) else expected.items() <= target.items()


@pytest.mark.parametrize(
    "keys",
    [
        {"providers": [{"id": "openai:m", "config": {"apiKey": KEY}}]},
        {"providers": [{"id": "openai:m", "config": {"headers": {"X-Api-Key": KEY}}}]},
        {"providers": [{"id": f"https://a.example/ask?api_key={KEY}&q={{{{q}}}}"}]},
        {"providers": [f"https://me:{KEY}@a.example/?q={{{{q}}}}"]},
        {"providers": [f"webhook:https://a.example/?token={KEY}"]},
        {"providers": [{"id": "bot.js", "config": {"apiKey": KEY}}]},
        {"prompts": [{"id": "file://bot.js", "config": {"apiKey": KEY}}]},
        {
            "providers": [
                {
                    "id": "https://a.example?q={{q}}",
                    "config": {"auth": {"type": "bearer", "token": KEY}},
                }
            ]
        },
        {"providers": [f"exec: bot --api-key {KEY}"]},
        {"providers": [f"exec: env API_KEY={KEY} bot"]},
        {"providers": [f"exec: curl -H 'Authorization: Bearer {KEY}'"]},
        {"providers": [{"id": "exec: bot", "config": {"db": {"password": KEY}}}]},
        {
            "providers": [
                {
                    "id": "https://a.example?q={{q}}",
                    "config": {"headers": {"Authorization": f"Bearer {KEY}"}},
                }
            ]
        },
        {
            "providers": [
                {
                    "id": "https://a.example?q={{q}}",
                    "config": {"method": "POST", "body": f'{{"token": "{KEY}"}}'},
                }
            ]
        },
        {
            "providers": [
                {
                    "id": "https://a.example?q={{q}}",
                    "config": {"method": "POST", "body": f"token={KEY}&q={{{{q}}}}"},
                }
            ]
        },
        {
            "env": {"T": KEY},
            "providers": [
                {"id": "https://a.example?q={{q}}", "config": {"headers": {"X": "{{env.T}}"}}}
            ],
        },
        {
            "defaultTest": {
                "assert": [
                    {
                        "type": "llm-rubric",
                        "value": "x",
                        "provider": {"id": "openai:m", "config": {"apiKey": KEY}},
                    }
                ]
            }
        },
        {
            "defaultTest": {
                "assert": [{"type": "python", "value": "True", "config": {"api_key": KEY}}]
            }
        },
    ],
)
def test_a_literal_key_is_never_copied(imported, project, keys, monkeypatch):
    if "bot.js" in repr(keys) and not shutil.which("node"):
        pytest.skip("needs Node")
    project.write("bot.js", "module.exports = () => 'a'")
    monkeypatch.setenv("BOT_APIKEY", "from the environment")
    written = imported(**keys)
    assert KEY not in written.text + repr(written.todos + written.notes)
    assert not written.todos


def test_a_key_of_a_known_form_is_not_copied_under_any_name(imported):
    keys = vendor_keys(1)
    config = {"method": "POST", "body": {"q": "{{prompt}}", "uses": keys}}
    written = imported(providers=[{"id": "http://a.example", "config": config}])
    assert [key for key in keys if key in written.text + repr(written.notes)] == []
    assert not written.todos


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"providers": ["file://bot.go"]}, "neither JavaScript nor Python"),
        ({"providers": ["http://a.example?q={{ q.no.such }}"]}, "fails for some tests"),
        ({"providers": [{"id": "openai:m", "config": {"user": "{{q}}"}}]}, "a test's variables"),
        ({"providers": ["replicate:a/b"]}, "no provider like"),
        ({"providers": [{"id": "openai:m", "config": {"functions": []}}]}, "tool calls"),
        (
            {
                "providers": [
                    {"id": "http://a.example?q={{q}}", "config": {"transformRequest": "f"}}
                ]
            },
            "`transformRequest`",
        ),
        ({"prompts": ["langfuse://mine"]}, "another program"),
        ({"prompts": ["{{ q.toUpperCase() }}"]}, "JavaScript method toUpperCase()"),
        ({"prompts": ["{{ q | mine }}"]}, "the filter 'mine'"),
        ({"prompts": ["{{ env.TOPIC }}"]}, "reads `env`"),
        ({"tests": "https://a.example/tests.csv"}, "cannot be read"),
        ({"tests": [{"providers": ["nobody"], "assert": CONTAINS}]}, "is selected for"),
        (
            {"tests": [{"threshold": 1, "assert": [{**CONTAINS[0], "weight": 0}]}]},
            "no assertion that counts",
        ),
        ({"assert": CONTAINS, "tests": [{"vars": {"q": "a"}}]}, "does not read `assert`"),
        ({"tests": [{"assertions": CONTAINS}]}, "does not read `assertions`"),
        ({"extensions": ["file://hooks.py:hook"]}, "`extensions`"),
        ({"scenario": [{}]}, "did you mean 'scenarios'"),
        ({"defaultTest": {"threshold": 2}}, "above 1"),
        ({"defaultTest": {"options": {"storeOutputAs": "it"}}}, "storeOutputAs"),
        ({"defaultTest": {"assert": [{"type": "javascript", "value": "context.trace"}]}}, "trace"),
        ({"defaultTest": {"vars": {"page": "file://a.pdf"}}}, "a.pdf"),
        ({"defaultTest": {"vars": {"page": "file://a.txt\nand more"}}}, "is none"),
        (
            {
                "defaultTest": {
                    "assert": [{"type": "javascript", "value": "!context.providerResponse.cost"}]
                }
            },
            "providerResponse.cost",
        ),
        ({"defaultTest": {"assert": [{"type": "is-sql"}]}}, "is-sql"),
        ({"defaultTest": {"assert": [{"type": "contains", "value": "{{unset}}"}]}}, "refused"),
        ({"defaultTest": {"assert": [{"type": "not-regex", "value": "(a"}]}}, "refused"),
        ({"defaultTest": {"assert": [{"type": "python", "value": "1 +"}]}}, "does not parse"),
        (
            {"defaultTest": {"assert": [{"type": "g-eval", "value": "x", "rubricPrompt": "y"}]}},
            "rubricPrompt",
        ),
    ],
)
def test_what_cannot_be_carried_is_listed_and_marked(imported, keys, problem):
    written = imported(**keys)
    ((line, message),) = written.todos
    assert problem in message
    assert line > 0
    checks = [
        check for suite in written.plan.suites for case in suite.cases for check in case.checks
    ]
    assert any(check.kind == "todo" and check.gate and problem in check.value for check in checks)


def test_a_provider_that_is_not_carried_leaves_the_others_working(imported):
    suites = imported(providers=["echo", "file://bot.go"]).data["suites"]
    assert [(suite["targets"], "todo" in repr(suite)) for suite in suites.values()] == [
        (["echo"], False),
        (["bot"], True),
    ]


def test_context_assertions_show_the_judge_the_context_variable(imported):
    faithful = [{"type": "context-faithfulness", "threshold": 0.9}]
    written = imported(tests=[{"vars": {"context": "Oslo is cold."}, "assert": faithful}])
    (check,) = written.plan.suites[0].cases[0].checks
    assert (check.kind, check.options["min"]) == ("judge", 0.9)
    assert check.value.endswith("Oslo is cold.")


@needs_node
def test_a_context_transform_shows_the_judge_the_context_after_the_answer(imported, project, serve):
    server = serve(lambda call: '{"reason": "r", "pass": true, "score": 1}')
    judge = {"id": "openai:chat:m", "config": {"apiBaseUrl": server.url}}
    faithful = {"type": "context-faithfulness", "contextTransform": "JSON.parse(output).found"}
    written = imported(
        defaultTest={"options": {"provider": judge, "transform": "JSON.parse(output).said"}},
        tests=[
            {"vars": {"q": '{"said": "Cold.", "found": ["Oslo is cold."]}'}, "assert": [faithful]}
        ],
    )
    assert project.run("check", "-f", written.path).code == 0
    assert b"Answer:\\nCold.\\n\\nContext:\\nOslo is cold." in server.calls[0].body


def test_a_rubric_prompt_becomes_the_rubric(imported):
    own = [{"role": "user", "content": "For {{q}}, hold {{ output }} to: {{rubric}}"}]
    graded = {"type": "llm-rubric", "value": "kind", "rubricPrompt": own}
    (check,) = (
        imported(tests=[{"vars": {"q": "a"}, "assert": [graded]}]).plan.suites[0].cases[0].checks
    )
    assert check.value == "For a, hold (the answer, which is given apart) to: kind"


@pytest.mark.parametrize("prompt", ["The same for all", "Not filled in: {q}"])
def test_a_prompt_that_evalrun_would_refuse_is_sent_as_before(imported, prompt):
    written = imported(prompts=[prompt], tests=[{"vars": {"q": ["a", "b"]}, "assert": CONTAINS}])
    assert [case.messages[0].content for case in written.plan.suites[0].cases] == [prompt] * 2


def test_settings_of_the_run(imported):
    written = imported(
        providers=["ollama:m"],
        evaluateOptions={"repeat": 3, "maxConcurrency": 2, "delay": 500},
        env={"PROMPTFOO_PASS_RATE_THRESHOLD": 90},
    )
    assert (written.suite["repeats"], written.target["concurrency"], written.target["rpm"]) == (
        3,
        2,
        120,
    )
    assert written.data["thresholds"] == [{"min_pass_rate": "90%"}]


def test_an_expected_column_is_found_in_any_letter_case(imported, project):
    project.write("tests.csv", "q,__Expected,__EXPECTED2\na,icontains: a,icontains: b\n")
    written = imported(tests="file://tests.csv")
    (case,) = written.plan.suites[0].cases
    assert [check.value for check in case.checks] == ["a", "b"]
    assert (case.vars, written.todos) == ({"q": "a"}, [])


def test_a_key_that_looks_like_a_merge_stays_a_key(imported):
    test = {"vars": {"q": "a", "<<": "shift"}, "assert": [{"type": "contains", "value": "a"}]}
    (case,) = imported(tests=[test]).plan.suites[0].cases
    assert case.vars["<<"] == "shift"


@pytest.mark.parametrize("end", ["", "/", "/v1", "/v1/", "/api"])
def test_an_ollama_address_has_its_version_once(imported, end):
    provider = {"id": "ollama:chat:m", "config": {"apiBaseUrl": f"http://127.0.0.1:9{end}"}}
    assert imported(providers=[provider]).target["base_url"] == "http://127.0.0.1:9/v1"


@pytest.mark.parametrize("host", ["gateway.test", "gateway.test/", "gateway.test/v1"])
def test_a_host_has_its_version_once(imported, host):
    provider = {"id": "openai:m", "config": {"apiHost": host}}
    assert imported(providers=[provider]).target["base_url"] == "https://gateway.test/v1"


def test_every_key_that_is_dropped_has_a_note(imported):
    written = imported(
        prompts=[{"raw": "{{q}}", "system": "Be brief.", "config": {"top_p": 1, "mood": "calm"}}],
        providers=[{"id": "echo", "temperature": 0}],
        tests=[{"vars": {"q": "a"}, "assert": CONTAINS, "options": {"runSerially": True}}],
        defaultTest={"assert": [{**CONTAINS[0], "threshold": 1}], "metadata": {"rows": [[1]]}},
        outputPath="out.json",
        evaluateOptions={"cache": False},
    )
    assert sorted(written.notes) == [
        "`evaluateOptions.cache` is left out",
        "`metadata.rows` is too long or too deep for a tag",
        "`outputPath` is left out",
        "a prompt's `config.mood` is left out",
        "a prompt's `system` is left out",
        "a provider's `temperature` is left out",
        "a test's `options.runSerially` is left out",
        "an assertion's `threshold` is left out",
    ]
