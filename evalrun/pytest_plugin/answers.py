"""The `check_answer` fixture."""

from collections.abc import Mapping
from typing import Any

import pytest

from evalrun.analysis.causes import why
from evalrun.api.grading import grade_answer
from evalrun.api.workspace import Location
from evalrun.core.errors import UsageError
from evalrun.core.results import CaseInput, Result
from evalrun.reports.cases import explain, remark


class CheckAnswer:
    def __call__(
        self,
        answer: str | Mapping[str, Any],
        *checks: Mapping[str, Any],
        judge: str | None = None,
        evalfile: Location | None = None,
        **case: Any,
    ) -> Result:
        """`checks` are written as under `expect`, and `case` holds a case's other keys.

        A failed check raises AssertionError. No grade, or a mistake in a check, fails the test
        in another way, so that it cannot be taken for an expected failure of the answer.
        """
        __tracebackhide__ = True
        written = {**case, "expect": [*checks, *case.get("expect", ())]}
        try:
            made, result = grade_answer(written, answer, judge, evalfile)
        except UsageError as error:
            raise pytest.fail.Exception(str(error)) from None
        if result.status == "pass":
            return result
        details = explain(CaseInput(messages=made.messages), result)
        story = "\n".join([remark(why(result)), *details])
        if result.status == "error":
            pytest.fail(f"no grade: {story}")
        raise AssertionError(story)
