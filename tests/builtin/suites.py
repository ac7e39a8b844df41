"""The built-in suites and their reference answers, as plain data."""

from pathlib import Path

import yaml

from tests.support.project import REPOSITORY


def _load(folder):
    files = sorted(folder.glob("*.yaml"))
    return {file.stem: yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files}


SUITES = _load(REPOSITORY / "evalrun" / "builtin")
CASES = {case["id"]: case for suite in SUITES.values() for case in suite["cases"]}
REFERENCE = {
    case_id: answers
    for suite in _load(Path(__file__).with_name("answers")).values()
    for case_id, answers in suite.items()
}
