"""`evalrun serve`, started as a user starts it."""

from contextlib import contextmanager

import httpx

from tests.support.project import finish


@contextmanager
def serving(project, *arguments, env=None):
    """A client of the server, with its `process`."""
    process = project.start("serve", "--port", 0, *arguments, env=env)
    try:
        first = process.stderr.readline()
        assert first.startswith("Serving on "), first
        with httpx.Client(base_url=first.split()[-1], timeout=60, trust_env=False) as client:
            client.process = process
            yield client
    finally:
        process.terminate()
        finish(process)
