"""`start`: evalrun starts the service, says why when it cannot, and leaves nothing running."""

import os
import signal
import sys

import psutil
import pytest

import evalrun
from evalrun.core.errors import UsageError
from evalrun.workers import services
from tests.support.evalfiles import counts, questions
from tests.support.project import finish, wait_until

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")

KEY = "sk-live-4fJ9x2QpL7mZ0aB3cD5e"
SERVICE = """
    import os, subprocess, sys, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from words import WORD

    began = time.monotonic()
    class Handler(BaseHTTPRequestHandler):
        def do_OPTIONS(self):
            self.send_error(503 if time.monotonic() - began < float(os.getenv("WARM", 0)) else 404)
        def do_POST(self):
            asked = self.rfile.read(int(self.headers["content-length"])).decode()
            if asked == os.getenv("FATAL"):
                print("out of memory, with", os.environ["MY_KEY"])
                os._exit(9)
            if os.getenv("PIDS"):
                sleep = [sys.executable, "-S", "-c", "import time; time.sleep(100)"]
                with open(os.environ["PIDS"], "a") as file:
                    print(os.getpid(), subprocess.Popen(sleep).pid, apart.pid, file=file)
                time.sleep(float(os.getenv("SLEEP", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"{WORD} {asked}".encode())

    if os.getenv("PIDS"):
        apart = subprocess.Popen(["sleep", "100"], start_new_session=True)
    port = int(sys.argv[1] if sys.argv[1:] else os.environ["PORT"])
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
"""


def service(*start, **settings):
    return {
        "provider": "http",
        "start": list(start) or [sys.executable, "app.py", "${PORT}"],
        "url": "http://127.0.0.1:${PORT}/ask",
        "body": "{{ prompt }}",
        **settings,
    }


@pytest.fixture
def app(project):
    project.write("app.py", SERVICE)
    project.write("words.py", "WORD = 'right'")
    return project


def checked(project, target, count=3):
    path = project.evalfile(questions(count, target, check="right q"))
    report = evalrun.check(evalfile=path)
    return list(evalrun.results(report, evalfile=path))


def test_it_is_asked_once_it_answers_and_starting_is_not_timed(app, serve):
    proxy = serve()
    os.environ.update(WARM="2.2", PORT="1", HTTP_PROXY=proxy.origin)
    url = "http://localhost:${PORT}/ask/{{ case_id }}"
    results = checked(app, service(sys.executable, "app.py", timeout="2s", url=url))
    assert [result.status for result in results] == ["pass"] * 3
    assert proxy.calls == []


def test_a_service_that_does_not_start_is_an_error_with_its_masked_output(app):
    app.write("words.py", "import os; raise KeyError('no index for ' + os.environ['MY_KEY'])")
    app.evalfile(questions(5, service()))
    ran = app.run("check", env={"MY_KEY": KEY})
    assert ran.code == 3
    assert "exited with 1 before it answered" in ran.out + ran.err
    assert "no index for [secret]" in ran.out + ran.err
    assert KEY not in ran.out + ran.err


def test_a_service_that_never_answers_is_given_up(app, monkeypatch):
    monkeypatch.setattr(services, "LEAST_TO_START", 0.3)
    results = checked(
        app, service(sys.executable, "-c", "import time; time.sleep(99)", timeout=0.1)
    )
    assert all("did not answer within 0.3s on port" in result.error for result in results)


def test_a_service_that_dies_keeps_its_answers_and_says_why(app):
    os.environ.update(FATAL="q1", MY_KEY=KEY)
    first, *rest = checked(app, service(concurrency=1))
    assert first.status == "pass"
    for result in rest:
        assert result.error.count("exited with 9 during the run") == 1
        assert result.error.endswith("out of memory, with [secret]")


@posix
@pytest.mark.parametrize("ending", [None, "SIGKILL"])
def test_nothing_is_left_running(app, ending):
    app.evalfile(questions(1, service(), check="right"))
    pids = app.write("pids.txt", "")
    process = app.start("check", env={"PIDS": str(pids), "SLEEP": "99" if ending else "0"})
    wait_until(lambda: pids.read_text().endswith("\n"))
    if ending:
        process.send_signal(getattr(signal, ending))
    assert finish(process).code == (-9 if ending else 0)

    def is_gone(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, pids.read_text().split())), 20)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "http://127.0.0.1:8000/ask"}, "must begin with http://127.0.0.1:${PORT}"),
        ({"url": "http://app.invalid:${PORT}/"}, "must begin with"),
        ({"url": "http://127.0.0.1:${PORT}0/"}, "must begin with"),
        ({"start": ["uvicorn app:app"]}, "write each argument as an item of its own"),
    ],
)
def test_what_would_not_reach_the_started_service_is_refused(app, settings, message):
    with pytest.raises(UsageError) as refusal:
        checked(app, service() | settings)
    assert message in str(refusal.value)


def test_against_starts_the_old_code_though_todays_is_installed(project):
    project.write(
        "src/shop/app.py",
        """
        from shop.words import WORD
        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": WORD.encode()})
        """,
    )
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/words.py", "WORD = 'right'")
    uvicorn = os.path.join(os.path.dirname(sys.executable), "uvicorn")  # noqa: PTH118, PTH120
    target = service(uvicorn, "shop.app:app", "--port", "${PORT}", "--lifespan", "off")
    project.evalfile(questions(2, target, check="right"))
    project.commit()
    project.write("src/shop/words.py", "WORD = 'worse'")
    env = {"PYTHONPATH": str(project.folder / "src")}
    ran = project.run("check", "--against", "HEAD", env=env)
    assert ran.code == 1, ran.out + ran.err
    assert "before: 'right'" in ran.out
    assert "actual:   'worse'" in ran.out


def test_an_old_service_that_cannot_start_gives_no_verdict(app):
    app.write("words.py", "raise SystemExit('no database')")
    app.evalfile(questions(2, service(), check="right"))
    app.commit()
    app.write("words.py", "WORD = 'wrong'")
    ran = app.run("check", "--against", "HEAD", "--format", "json")
    assert (ran.code, counts(ran.json)) == (3, (0, 2, 0))
    assert "no database" in ran.out + ran.err
