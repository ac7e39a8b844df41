import subprocess

import pytest

from evalrun.config.spool import Spool
from evalrun.core.plan import Case
from tests.support.evalfiles import questions
from tests.support.project import COMMAND


@pytest.mark.parametrize("size", [10, 5000])  # In memory, and in a file.
def test_cases_come_back_as_they_were_though_some_are_read_between_appends(size):
    cases = [Case(id=str(n), position=n, name="\xe9\n" * (size + n)) for n in range(150)]
    spool = Spool()
    for n, case in enumerate(cases):
        spool.append(case)
        if n % 7 == 0:
            assert spool[n // 2] == cases[n // 2]
    assert list(spool) == cases


@pytest.mark.parametrize("kilobytes", [500, 1201, 1207, 1213])
def test_a_temporary_file_that_cannot_grow_is_named_and_nothing_else_is_said(project, kilobytes):
    resource = pytest.importorskip("resource")
    evalfile = questions(0, {"provider": "echo"})
    evalfile["suites"]["s"]["cases"] = "cases.jsonl"
    project.evalfile(evalfile)
    project.write("cases.jsonl", f'{{"input": "{"q" * 500}"}}\n' * 2000)
    ran = subprocess.run(
        [COMMAND, "run"],
        cwd=project.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes << 10,) * 2),
    )
    assert (ran.returncode, len(ran.stderr.splitlines())) == (2, 2), ran.stderr
    assert "the cases do not fit in a temporary file" in ran.stderr
