"""`init --from`: the evalfile that it writes runs unedited."""

import shlex
import sys
from importlib.util import find_spec

import pytest
import yaml

from evalrun.api.project import init
from evalrun.core.errors import UsageError
from tests.support.server import Reply, chat

SAID = "I sell shoes."


def answered(project, *arguments, env=None):
    assert (ran := project.run("init", "evals", *arguments, env=env)).code == 0, ran.err
    assert "Next: evalrun check -f evals" in ran.out
    assert (ran := project.run("check", "-f", "evals", env=env)).code == 0, ran.out + ran.err
    return project.json("results", "latest", "-f", "evals")[0]["output"]


@pytest.mark.parametrize("agent", ["my app/bot.py:answer", f"{shlex.quote(sys.executable)} cli.py"])
def test_a_function_or_a_command(project, agent):
    project.write("my app/bot.py", "def answer(question):\n    return question[:5]\n")
    project.write("cli.py", "print(input()[:5])\n")
    assert answered(project, "--from", agent) == "Hello"


@pytest.mark.parametrize("name", ["pydantic_agent", "graph", "openai_agent"])
def test_a_frameworks_agent(project, serve, name):
    module = {"pydantic_agent": "pydantic_ai", "graph": "langgraph", "openai_agent": "agents"}[name]
    project.write("shop/__init__.py", "")
    project.write("shop/bot.py", SOURCES[name])
    if not find_spec(module):
        pytest.skip(f"{module} is not installed")
    env = {
        "OPENAI_BASE_URL": serve(lambda call: chat(SAID)).url,
        "OPENAI_API_KEY": "sk-test-key-0000",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    assert answered(project, "--from", "shop/bot.py:agent", env=env) == SAID


SOURCES = {
    "pydantic_agent": "from pydantic_ai import Agent\nagent = Agent('openai-chat:m')\n",
    "graph": f"""
        from langgraph.checkpoint.memory import MemorySaver
        from langgraph.graph import START, MessagesState, StateGraph
        builder = StateGraph(MessagesState)
        builder.add_node("say", lambda state: {{"messages": [("assistant", {SAID!r})]}})
        agent = builder.add_edge(START, "say").compile(checkpointer=MemorySaver())
        """,
    "openai_agent": """
        import agents
        agents.set_default_openai_api("chat_completions")
        agent = agents.Agent(name="shop", model="m")
        """,
}


def needing(name, reply):
    return lambda call: reply if name in call.json else Reply({"detail": "missing"}, 422)


STREAM = 'data: {"id": "a-long-identifier"}\n\ndata: {"delta": "I"}\n\ndata: [DONE]\n\n'


@pytest.mark.parametrize(
    ("respond", "asks", "path"),
    [
        (needing("query", Reply({"id": "x" * 99, "data": {"reply": SAID}})), 1, "data.reply"),
        (needing("messages", chat(SAID)), 1, "choices[-1].message.content"),
        (needing("session_id", Reply({"the words": SAID})), 9, '"the words"'),
        (needing("message", Reply(STREAM)), 1, "delta"),
        (lambda call: Reply(SAID), 9, None),
    ],
)
def test_the_shape_of_a_service_is_found(tmp_path, serve, respond, asks, path):
    init(tmp_path, serve(respond).url)
    target = yaml.safe_load((tmp_path / "evalfile.yaml").read_text())["targets"]["agent"]
    assert (len(target["body"]), target.get("answer")) == (asks, path)


def test_a_service_with_a_key(project, serve):
    def respond(call):
        if call.headers.get("authorization") != "Bearer tok-12345678":
            return Reply("no", 401)
        return needing("question", Reply({"answer": SAID}))(call)

    url, env = serve(respond).url, {"SHOP": "tok-12345678"}
    assert "--api-key-env" in project.run("init", "--from", url).err
    assert answered(project, "--from", url, "--api-key-env", "SHOP", env=env) == SAID


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("bot.py", "no function, URL or program"),
        ("bot.py:anwser", "did you mean 'answer'"),
        ("bot.py:number", "has no function"),
        ("gone.py:answer", "there is no file"),
        ("broken.py:answer", "no_such_module"),
        ("cat a | cat", "without a shell"),
        ("http://ann:secret-word@127.0.0.1/", "holds a credential"),
    ],
)
def test_what_cannot_run_is_refused_and_nothing_is_written(project, monkeypatch, agent, message):
    project.write("bot.py", "number = 3\ndef answer(question): ...\n")
    project.write("broken.py", "import no_such_module\n")
    monkeypatch.chdir(project.folder)
    with pytest.raises(UsageError) as refused:
        init(project.folder, agent)
    assert message in refused.value.mistakes[0].message
    assert not (project.folder / "evalfile.yaml").exists()
