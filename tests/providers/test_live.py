import pytest

from tests.providers.asking import ask, target

pytestmark = pytest.mark.live


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("provider", "api"), [("openai", "chat"), ("openai", "responses"), ("anthropic", "messages")]
)
def test_a_real_server_answers(live_url, provider, api, stream):
    spec = target(provider, base_url=live_url, api=api, stream=stream)
    answer = ask(spec, model="local", params={"max_tokens": 4, "temperature": 0})
    assert answer.text and answer.usage.input > 4 and 0 < answer.usage.output <= 4
    assert (answer.first_token is not None) is stream


def test_a_real_server_embeds(live_url):
    first, second = ask(target(base_url=live_url), model="local", embed=("cat", "tax")).vectors
    assert len(first) == len(second) > 100 and first != second
