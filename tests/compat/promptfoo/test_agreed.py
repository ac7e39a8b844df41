"""The verdicts that real promptfoo gave; `differential.py --save` renews them."""

import shutil

import pytest

from tests.compat.promptfoo import comparing


@pytest.mark.parametrize("source", comparing.MARKED)
def test_project_gives_promptfoos_outputs_verdicts_and_scores(source, tmp_path, serve):
    folder = shutil.copytree(source, tmp_path / source.name)
    rows = comparing.evalrun_rows(folder, serve(comparing.respond))
    assert rows == comparing.read_agreed(source.name)


def test_generated_assertions_give_promptfoos_verdicts_and_scores(tmp_path, serve):
    agreed = comparing.read_agreed("assertions")
    comparing.write_assertions(tmp_path, [test for _, _, test in agreed])
    rows = comparing.evalrun_rows(tmp_path, serve())
    assert {name: (status, score) for name, status, score, _ in rows} == {
        test["description"]: (status, score) for status, score, test in agreed
    }
