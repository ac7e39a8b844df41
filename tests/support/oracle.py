"""The verdict that the documented rules give, worked out plainly and apart from evalrun's code."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

REGRESSION_RULES = ("max_drop", "max_regressions")
STABLE = 5
FEWEST_FAILURES_TO_CONFIRM = 6


@dataclass
class Row:
    """One case on one target. A status is pass, fail, error or missing."""

    tags: list
    statuses: list
    extras: list = field(default_factory=list)
    members: set = field(default_factory=set)
    before: "Row | None" = None  # In the baseline.

    @property
    def stable(self):
        asks = self.statuses + self.extras
        return len(asks) >= STABLE and set(asks) == {"pass"}


def verdicts(sheets, thresholds, *, stopped):
    """`sheets`: rows by suite and target. Several are right where a stop cut re-asks short."""
    gates = [
        (sheets[key], rule, limit, rows)
        for key in sheets
        for rule, limit, rows in _gates(key[1], sheets[key], thresholds)
    ]
    alpha = Fraction(1, 100) / max(1, sum(gate[1] == "max_drop" for gate in gates))
    tolerance = next(
        (Fraction(str(t[r])) for t in thresholds if (r := "max_error_rate") in t), None
    )
    found = [_statuses(*gate, tolerance, alpha, stopped) for gate in gates]
    possible = {"fail"} if any("fail" in each for each in found) else set()
    if all(each != {"fail"} for each in found):
        possible |= {"undecided"} if any("undecided" in each for each in found) else {"pass"}
    return possible


def _gates(target, rows, thresholds):
    lifted = {"min": set(), "regression": set()}
    for entry in thresholds:
        chosen = [row for row in rows if "tag" not in entry or entry["tag"] in row.tags]
        if entry.get("target", target) != target:
            continue
        (rule,) = entry.keys() - {"tag", "target"}
        if rule in REGRESSION_RULES:
            chosen = [row for row in chosen if row.before]
            lifted["regression"].update(map(id, chosen))
        elif rule.startswith("min_"):
            lifted["min"].update(map(id, chosen))
        if chosen:
            yield rule, Fraction(str(entry[rule])), chosen
    if new := [row for row in rows if not row.before and id(row) not in lifted["min"]]:
        yield "min_pass_rate", 1, new
    if old := [row for row in rows if row.before and id(row) not in lifted["regression"]]:
        yield from ((rule, 0, old) for rule in REGRESSION_RULES)


def _statuses(sheet, rule, limit, rows, tolerance, alpha, stopped):
    counts = Counter(status for row in sheet for status in row.statuses)
    allowed = None if tolerance is None else tolerance * counts.total()
    too_many = allowed is not None and counts["error"] + counts["missing"] > allowed
    if rule == "max_error_rate":
        return {"undecided" if too_many else "pass"}
    if allowed is not None and counts["error"] > allowed:
        return {"undecided"}
    if not any(status in ("pass", "fail") for row in rows for status in row.statuses):
        return {"undecided"}
    kept = [(row, [s for s in row.statuses if s != "error" or allowed is None]) for row in rows]
    kept = [(row, statuses) for row, statuses in kept if statuses]
    if _holds(rule, limit, kept, alpha, unknown="fail", reasks_fail=True):
        return {"pass"}
    ends = {_holds(rule, limit, kept, alpha, "pass", cut) for cut in {not stopped, "if enough"}}
    return {"undecided" if holds else "fail" for holds in ends}


def _holds(rule, limit, kept, alpha, unknown, reasks_fail):
    passes = [
        [s == "pass" or (s != "fail" and unknown == "pass") for s in statuses]
        for _, statuses in kept
    ]
    if rule == "min_pass_rate":
        return sum(map(sum, passes)) >= limit * sum(map(len, passes))
    if rule == "min_case_pass_rate":
        return all(sum(each) >= limit * len(each) for each in passes)
    confirmed = sum(
        not any(each) and _confirmed(row, unknown, reasks_fail)
        for (row, _), each in zip(kept, passes, strict=True)
    )
    if rule == "max_regressions":
        return confirmed <= limit
    pairs = [
        ([status == "pass" for status in row.before.statuses], each)
        for (row, _), each in zip(kept, passes, strict=True)
    ]
    drops = [Fraction(sum(then), len(then)) - Fraction(sum(now), len(now)) for then, now in pairs]
    fell = sum(drops) > limit * len(drops) and _chance(drops) <= alpha
    return confirmed <= limit * len(drops) and not fell


def _confirmed(row, unknown, reasks_fail):
    if not row.before.stable or "pass" in row.extras or not row.members <= row.before.members:
        return False
    if unknown == "fail":
        return True
    if reasks_fail == "if enough":
        enough = (row.statuses + row.extras).count("fail") >= FEWEST_FAILURES_TO_CONFIRM
        return enough and "error" not in row.extras
    return reasks_fail and "error" not in row.extras


def _chance(drops):
    """Of so large a drop, were each case as likely to have moved the other way."""
    sums = Counter({0: 1})
    for drop in drops:
        sums = Counter({s + drop: n for s, n in sums.items()}) + Counter(
            {s - drop: n for s, n in sums.items()}
        )
    return Fraction(sum(n for s, n in sums.items() if s >= sum(drops)), 2 ** len(drops))
