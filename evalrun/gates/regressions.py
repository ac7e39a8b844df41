"""The rules that compare with a baseline, judged at their worst and best like the others."""

from collections import Counter
from fractions import Fraction
from typing import Literal

from evalrun.analysis.counting import listed, named
from evalrun.analysis.records import Cases, GateStatus
from evalrun.core.numbers import limit_of, p_value, percent
from evalrun.core.text import plural
from evalrun.gates.evidence import CaseGroup, Evidence
from evalrun.gates.rules import Finding, status_of, unknowns
from evalrun.stats.paired import Pairs, drop_p_value, mean_difference


def max_regressions(seen: Evidence, limit: Fraction) -> Finding:
    cases = confirmed(seen)
    possible = cases.count + unsettled(seen).count + incomparable(seen).count
    status = status_of(worst_holds=possible <= limit, best_holds=cases.count <= limit)
    found = (
        plural(cases.count, "confirmed regression") if cases.count else "No confirmed regression"
    )
    reason = f"{found} in {plural(seen.cases, 'case')}"
    if cases.count:
        reason += f" ({named(cases)}); the maximum is {limit}"
    return Finding(status, cases.count, f"{reason}.{_doubts(seen, status)}", cases)


def max_drop(seen: Evidence, limit: Fraction, alpha: float) -> Finding:
    cases = confirmed(seen)
    paired = sum(each.cases.count for each in seen.alike)
    possible = cases.count + unsettled(seen).count + incomparable(seen).count
    worst, best = paired_cases(seen, "worst"), paired_cases(seen, "best")

    def holds(regressions: int, pairs: Pairs) -> bool:
        return regressions <= limit * paired and (
            -mean_difference(pairs) <= limit or drop_p_value(pairs) > alpha
        )

    status = status_of(worst_holds=holds(possible, worst), best_holds=holds(cases.count, best))
    share, maximum = Fraction(cases.count, paired), f"the maximum is {limit_of(percent, limit)}"
    graded = paired_cases(seen, "graded")
    drop = -mean_difference(graded) if graded else Fraction()
    if share > limit:
        value = share
        reason = (
            f"{cases.count:,} of {plural(paired, 'case')} regressed for certain "
            f"({percent(share, limit)}: {named(cases)}); {maximum}."
        )
    elif not graded:
        value, reason = share, "No case has comparable grades on both sides."
    else:
        value = max(drop, share)
        reason = f"The pass rate of {plural(sum(graded.values()), 'paired case')} "
        if drop <= 0:
            reason += f"rose by {percent(-drop)}." if drop else "is unchanged."
        elif drop <= limit:
            reason += f"fell by {percent(drop, limit)}; {maximum}."
        elif (p := drop_p_value(graded)) > alpha:
            reason += f"fell by {percent(drop, limit)}, which may be chance ({p_value(p)})."
        else:
            reason += f"fell by {percent(drop, limit)}, beyond chance ({p_value(p)}); {maximum}."
    return Finding(status, float(value), reason + _doubts(seen, status), cases)


def confirmed(seen: Evidence) -> Cases:
    return listed(
        each.cases for each in seen.alike if each.standing == "confirmed" and not each.unknown
    )


def unsettled(seen: Evidence) -> Cases:
    """Stable cases that might be confirmed, had every ask and re-ask got a grade."""
    return listed(
        each.cases
        for each in seen.alike
        if each.standing == "suspect" or (each.standing == "confirmed" and each.unknown)
    )


def incomparable(seen: Evidence) -> Cases:
    """Cases that may be worse now, but whose grade in the baseline cannot tell."""
    return listed(
        each.cases
        for each in seen.alike
        if each.standing == "ungraded" or (each.standing == "regraded" and _may_be_worse(each))
    )


def paired_cases(seen: Evidence, unknown_at: Literal["worst", "best", "graded"]) -> Pairs:
    """For the paired test: with what is unknown at its worst, at its best, or left out."""
    pairs: Counter[tuple[int, int, int, int]] = Counter()
    for each in seen.alike:
        passed, asked = each.passed, each.asked
        before = (each.passed_before, each.asked_before)
        if unknown_at == "graded":
            asked -= each.unknown
            if each.standing == "regraded" or not asked or not each.asked_before:
                continue
        elif each.standing == "regraded" and not (unknown_at == "worst" and _may_be_worse(each)):
            # A gain may be the new grading's doing, and so may a loss.
            before, passed, asked = (0, 1), 0, 1
        elif unknown_at == "best":
            passed += each.unknown
        if not before[1]:
            before = (asked if unknown_at == "worst" else 0, asked)
        pairs[*before, passed, asked] += each.cases.count
    return pairs


def _may_be_worse(each: CaseGroup) -> bool:
    if not each.asked_before:
        return each.passed < each.asked
    return each.passed * each.asked_before < each.passed_before * each.asked


def _doubts(seen: Evidence, status: GateStatus) -> str:
    text = ""
    suspects = listed(
        each.cases for each in seen.alike if each.standing == "suspect" and not each.unknown
    )
    if suspects.count:
        text += f" {plural(suspects.count, 'failing case')} could not be asked again"
        text += f" ({named(suspects)})."
    if (cases := incomparable(seen)).count:
        text += (
            f" {plural(cases.count, 'case')} did not pass, but the baseline graded "
            f"{'it' if cases.count == 1 else 'them'} with other checks, another judge or not at "
            f"all ({named(cases)}): review, then run `evalrun baseline save`."
        )
    return text + unknowns(seen, status)
