import io
import time

from evalrun.core.results import Run, SuiteInfo
from evalrun.reports.progress import Progress

RUN = Run(
    id="r",
    status="running",
    started="",
    suites=(SuiteInfo(name="s", targets=("t",), cases=2000, total=2000),),
)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def wait_for(stream, text):
    deadline = time.monotonic() + 20
    while text not in stream.getvalue():
        assert time.monotonic() < deadline, stream.getvalue()
        time.sleep(0.005)


def test_a_short_run_shows_nothing():
    for stream in (io.StringIO(), Terminal()):
        with Progress(stream, live_after=60, log_after=60) as progress:
            progress.start(RUN, 0)
            progress.update(2000, 2000, 0, 0)
        assert stream.getvalue() == ""


def test_a_log_gets_plain_lines_even_while_nothing_arrives():
    log = io.StringIO()
    with Progress(log, log_after=0.005) as progress:
        progress.start(RUN, 0)
        wait_for(log, "0 of 2,000: waiting for the first answer")
        progress.update(1200, 1100, 99, 1)
        wait_for(log, "1,200 of 2,000: 1,100 passed, 99 failed, 1 error, about ")
    assert not {"\x1b", "\r"} & set(log.getvalue())


def test_a_terminal_gets_a_live_line_that_is_erased(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminal = Terminal()
    with Progress(terminal, live_after=0) as progress:
        progress.start(RUN, 0)
        progress.update(1000, 1000, 0, 0)
        wait_for(terminal, "[==========          ] 1,000 of 2,000: 1,000 passed, 0 failed")
        progress.notice("waiting [/b] 2s")
    assert "waiting [/b] 2s\n" in terminal.getvalue()
    assert terminal.getvalue().endswith("\x1b[2K")


def test_a_notice_from_a_server_stays_one_inert_line():
    log = io.StringIO()
    with Progress(log) as progress:
        progress.notice("busy\n::error::\x1b[2J")
    assert log.getvalue() == "busy\\n::error::\\x1b[2J\n"
