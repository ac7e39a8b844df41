import pytest

from tests.providers.asking import ask, failure, target
from tests.providers.test_own_targets import returning
from tests.support.server import chat

MUSING = "Okay, so the user wants a capital. Lima, but wait"


def model(serve, text, ending="stop", **settings):
    return target(base_url=serve(lambda call: chat(text, finish_reason=ending)).url, **settings)


@pytest.mark.parametrize(
    "text",
    [
        "<thought>Lima?</thought>Quito",
        "<Thinking>Lima?</Thinking>\nQuito",
        "[THINK]Lima?[/THINK]Quito",
        "Lima?[/THINK]Quito",
        "◁think▷Lima?◁/think▷Quito",
        "<|channel>thought\nLima?<channel|>Quito",
        "<|channel|>analysis<|message|>Lima?<|end|>"
        "<|start|>assistant<|channel|>final<|message|>Quito<|return|>",
        "<think>Of <think>x</think> tags. Lima?</think>Quito",
        "<think>Of the <think> tag. Lima?</think>Quito",
        "<|START_THINKING|>Lima?<|END_THINKING|><|START_RESPONSE|>Quito<|END_RESPONSE|>",
    ],
)
def test_thinking_is_set_apart(serve, text):
    answer = ask(model(serve, text))
    assert (answer.text, "Lima?" in answer.reasoning) == ("Quito", True)


@pytest.mark.parametrize(
    ("text", "ending", "tags", "graded"),
    [
        ("<plan>Lima?</plan>Quito", "stop", ["<plan>", "</plan>"], "Quito"),
        ("<think>a</think>b", "stop", "none", "<think>a</think>b"),
        ("Use <thought>a</thought> here", "stop", None, "Use <thought>a</thought> here"),
        ("Lima is the capital and", "length", None, "Lima is the capital and"),
        ("Hmm.</think>Okay, so Lima", "length", None, "Okay, so Lima"),
        (MUSING, "length", "none", MUSING),
        ("Lima", "eos_token", None, "Lima"),
    ],
)
def test_what_is_graded(serve, text, ending, tags, graded):
    assert ask(model(serve, text, ending, reasoning_tags=tags)).text == graded


@pytest.mark.parametrize(
    ("text", "ending", "tags", "cause"),
    [
        (MUSING, "length", None, "looks like thinking"),
        ("Lima, perhaps", "length", ["<think>", "</think>"], "looks like thinking"),
        ("<thought>Lima", "stop", None, "inside <thought>"),
        ("<|channel|>analysis<|message|>Lima", "stop", None, "no answer"),
        ("Lima is", "network_error", None, "network_error"),
        ("", "sensitive_new_word", None, "no answer"),
    ],
)
def test_a_reply_that_never_got_to_its_answer_is_an_error(serve, text, ending, tags, cause):
    assert cause in str(failure(model(serve, text, ending, reasoning_tags=tags)))


def test_an_app_that_says_it_failed_is_not_graded():
    assert "failed" in str(failure(returning({"output": "Sorry", "finish_reason": "error"})))
