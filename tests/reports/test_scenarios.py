"""Each folder of scenarios/ is a project, and its session.txt what a shell shows in it.

After a deliberate change, set EVALRUN_REWRITE_SCENARIOS=1 and review the diff.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.reports.shell import shell

SCENARIOS = sorted(path.parent for path in Path(__file__).parent.glob("scenarios/*/session.txt"))
TIME = r"(?:<1ms|\d+ms|\d+\.\ds)"


def steady(output):
    """Without what differs from one run to the next."""
    output = re.sub(r"\b[0-9a-f]{12}\b", "0123456789ab", output)
    output = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "2030-01-01 00:00", output)
    output = re.sub(f", latency p50 {TIME}, p95 {TIME}", "", output)  # Only on a busy machine.
    output = re.sub(r"  For each result: latency.*\n|, latency \S+ (->|on) .*", "", output)
    return re.sub(f" +{TIME}", " TIME", output)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.name)
def test_prints_what_the_session_shows(scenario, tmp_path):
    shutil.copytree(scenario, tmp_path, dirs_exist_ok=True)
    expected = (scenario / "session.txt").read_text("utf-8")
    steps = []
    for command in re.findall(r"^\$ (.*)", expected, re.MULTILINE):
        ran = shell(command, tmp_path)
        exit_line = f"[exit {ran.returncode}]\n" if ran.returncode else ""
        steps.append(f"$ {command}\n{steady(ran.stdout)}{exit_line}")
    if os.environ.get("EVALRUN_REWRITE_SCENARIOS"):
        (scenario / "session.txt").write_text("\n".join(steps), "utf-8")
    assert "\n".join(steps) == expected
