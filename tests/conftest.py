import os
import re
import signal
from unittest import mock

import pytest
from hypothesis import settings

from evalrun.core import secrets
from tests.support.project import SHARED, Project
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell's background jobs ignore Ctrl-C, and the commands that tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

_OUTSIDE = re.compile(
    r"(OPENAI|ANTHROPIC|GOOGLE|CLOUDSDK|GEMINI|AZURE|AWS|OMNIROUTE|LITELLM|OLLAMA|GITHUB)_.*"
    r"|.*_(API_KEY|PROXY)|CI|EVALRUN_DB|(FORCE|NO)_COLOR",
    re.IGNORECASE,
)


@pytest.fixture(autouse=True)
def isolated_environment():
    """No test sees a real key or address, or leaves a variable or a secret behind."""
    secrets.forget()
    kept = {name: value for name, value in os.environ.items() if not _OUTSIDE.fullmatch(name)}
    with mock.patch.dict(os.environ, {**kept, "AWS_EC2_METADATA_DISABLED": "true"}, clear=True):
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def serve():
    """Starts loopback servers: `serve(respond)`."""
    servers = []

    def start(respond=None):
        servers.append(Server(respond))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def gsm8k():
    folder = SHARED / "data" / "gsm8k"
    if not folder.is_dir():
        pytest.skip("the GSM8K data is not in ../shared/data/gsm8k")
    return folder


@pytest.fixture(scope="session")
def live_url():
    url = os.environ.get("EVALRUN_LIVE_URL")
    if not url:
        pytest.skip("EVALRUN_LIVE_URL does not name a local model server")
    return url
