import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.project import COMMAND


def shell(command, folder, **variables):
    """Runs a command line as a CI job would, with the installed evalrun on the path."""
    bash = shutil.which("bash") or pytest.skip("there is no bash")
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    ran = subprocess.run(
        [bash, "-ec", command],
        cwd=folder,
        env={**os.environ, "PATH": path, **variables},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert "Traceback" not in ran.stderr, ran.stderr
    return ran
