"""How the results of several checks make one status and one score.

A check with no grade (an error, or a judge not yet asked) is an unknown. The whole has a status
when every value of its unknowns would give the same one.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evalrun.checks.records import UNCLEAR, Check, CheckVerdict, Grade, reaches
from evalrun.core.calls import total_cost, total_usage
from evalrun.core.fragments import defined, reference, typed
from evalrun.core.plan import CheckSpec
from evalrun.core.results import CheckResult
from evalrun.core.text import shorten

# Starts the reason of a check that failed because its `extract` or `field` gave it no text.
NOTHING = "nothing to check: "


def combine(results: Sequence[CheckResult], pass_score: float | None) -> Grade:
    """A case's status and score from the results of its checks."""
    checks = tuple(results)
    if len(checks) == 1 and pass_score is None:  # The usual case: a lone check's grade is its own.
        (only,) = checks
        is_plain = only.gate and not only.children and only.kind != "todo"
        if is_plain and only.status in ("pass", "fail"):
            return Grade(only.status, only.score, checks)
    gating = [result for result in checks if result.gate]
    if not gating:
        return Grade("error", None, checks, "no check decides this case")
    for result in gating:
        # An unwritten check may stand for a step that the others rely on, so nothing is settled.
        if todo := _todo(result):
            return Grade("error", None, checks, _errors([todo]))
    passed, score = _all(gating, pass_score)
    if passed is None:
        return Grade("error", None, checks, _errors(gating))
    if score is None and pass_score is None:  # Report the score of the checks that ran.
        score = _all(_without_skipped(gating), None)[1]
    return Grade("pass" if passed else "fail", score, checks)


def group_verdict(spec: CheckSpec, children: Sequence[CheckResult]) -> CheckVerdict:
    """The verdict of `not`, `any` or `all`."""
    gating = [child for child in children if child.gate]
    parts = [_expected(child) for child in gating]
    reason, actual = "", None
    if spec.kind == "not":
        (child,) = gating
        blank = _found_nothing(child)
        passed = False if blank else {"pass": False, "fail": True}.get(child.status)
        score = None if passed is None else float(passed)
        expected = parts[0].removeprefix("not ") if child.kind == "not" else f"not {parts[0]}"
        reason, actual = blank or child.reason, child.actual
    elif spec.kind == "any":
        passed, score = _any(gating)
        expected = " or ".join(parts)
    else:
        pass_score = spec.options.get("pass_score")
        passed, score = _all(gating, pass_score)
        expected = " and ".join(parts)
        if pass_score is not None:
            expected = f"a score of at least {pass_score:g} over {expected}"
            reason = "" if score is None else f"the score is {score:.4g}"
            if passed is False:
                at_best = [replace(c, score=1.0) if _found_nothing(c) else c for c in gating]
                if reaches(_mean_range(at_best)[1], pass_score):
                    reason = next(filter(None, map(_found_nothing, gating)))
        elif passed is False:
            reason = "missed: " + "; ".join(c.expected for c in gating if c.status == "fail")
    return CheckVerdict(
        passed,
        shorten(expected, 500),
        _errors(gating) if passed is None else reason,
        score,
        actual,
        total_usage(child.usage for child in children),
        total_cost(child.cost for child in children),
    )


def _all(
    results: Sequence[CheckResult], pass_score: float | None
) -> tuple[bool | None, float | None]:
    low, high = _mean_range(results)
    score = low if low == high else None
    if pass_score is not None:
        undecided = None if reaches(high, pass_score) else False
        return reaches(low, pass_score) or undecided, score
    statuses = {result.status for result in results}
    return (False if "fail" in statuses else True if statuses == {"pass"} else None), score


def _any(results: Sequence[CheckResult]) -> tuple[bool | None, float | None]:
    low, high = _best_range(results)
    statuses = {result.status for result in results}
    passed = True if "pass" in statuses else False if statuses == {"fail"} else None
    return passed, low if low == high else None


def _range(result: CheckResult) -> tuple[float, float]:
    """The least and the greatest score that a check could have had."""
    if result.score is not None:
        return result.score, result.score
    gating = [child for child in result.children if child.gate]
    if gating and result.kind in ("any", "all"):
        return _best_range(gating) if result.kind == "any" else _mean_range(gating)
    return 0.0, 1.0


def _best_range(results: Sequence[CheckResult]) -> tuple[float, float]:
    ranges = [_range(result) for result in results]
    return max(low for low, _ in ranges), max(high for _, high in ranges)


def _mean_range(results: Sequence[CheckResult]) -> tuple[float, float]:
    if len(results) == 1:
        return _range(results[0])
    weighted = any(result.weight for result in results)
    low = high = total = 0.0
    for result in results:
        weight = result.weight if weighted else 1.0
        least, most = _range(result)
        low += weight * least
        high += weight * most
        total += weight
    return low / total, high / total


def _without_skipped(results: Sequence[CheckResult]) -> list[CheckResult]:
    return [
        replace(result, children=tuple(_without_skipped(result.children)))
        for result in results
        if result.status != "skipped"
    ]


def _todo(result: CheckResult) -> CheckResult | None:
    if not result.children:
        return result if result.kind == "todo" else None
    return next(filter(None, (_todo(child) for child in result.children if child.gate)), None)


def _found_nothing(result: CheckResult) -> str:
    """The reason, if `result` failed only for want of a clear text, which `not` must not reward."""
    if result.status != "fail":
        return ""
    if result.reason.startswith((NOTHING, UNCLEAR)):
        return result.reason
    reasons = [_found_nothing(c) for c in result.children if c.gate and c.status == "fail"]
    if result.kind == "all" and not all(reasons):
        return ""
    return next(filter(None, reasons), "")


def _expected(result: CheckResult) -> str:
    text = result.expected or result.name
    return f"({text})" if len(result.children) > 1 else text


def _errors(results: Sequence[CheckResult]) -> str:
    """Each cause once, after the names of the checks that it left without a grade."""
    names: dict[str, dict[str, None]] = {}
    for name, cause in _causes(results):
        names.setdefault(cause, {})[name] = None
    return "; ".join(f"{', '.join(checks)}: {cause}" for cause, checks in names.items())


def _causes(results: Sequence[CheckResult]) -> Iterator[tuple[str, str]]:
    for result in results:
        if result.status in ("error", "skipped"):
            inner = _causes([child for child in result.children if child.gate])
            within = [(f"{result.name}: {name}", cause) for name, cause in inner]
            yield from (result.kind in GROUPS and within) or [(result.name, result.reason)]


def _refuse_ungated(spec: CheckSpec) -> str:
    if any(child.gate for child in spec.children):
        return ""
    return f"'{spec.kind}' tests nothing: every check in it has gate: false"


GROUPS = {
    "not": Check(
        None,
        _refuse_ungated,
        value=defined("check", "Passes when this check fails. An error stays an error."),
    ),
    "any": Check(
        None,
        _refuse_ungated,
        value=typed(
            "array", "Passes when one of these checks passes.", items=reference("check"), minItems=1
        ),
    ),
    "all": Check(
        None,
        _refuse_ungated,
        value=typed(
            "array",
            "Passes when all of these checks pass, or when their weighted mean score reaches "
            "pass_score.",
            items=reference("check"),
            minItems=1,
        ),
        options={"pass_score": defined("rate", "The weighted mean score that passes.")},
    ),
}
