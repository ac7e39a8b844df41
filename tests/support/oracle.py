"""The verdict that the documented rules give, worked out plainly and apart from evalrun's code."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

REGRESSION_RULES = ("max_drop", "max_regressions")
ASKS = 8  # Of each case, in the baseline.
ANY = frozenset({"pass", "fail", "undecided"})


@dataclass
class Row:
    """One case on one target. A status is pass, fail, error or missing."""

    tags: list
    statuses: list
    extras: list = field(default_factory=list)
    before: "Row | None" = None  # In the baseline.

    @property
    def grades(self):
        return [status == "pass" for status in self.statuses + self.extras if status in ANY]


def verdicts(sheets, thresholds, *, compared):
    """`sheets`: rows by suite and target. Several are right where it is a matter of chance."""
    tolerance = next(
        (Fraction(str(t[r])) for t in thresholds if (r := "max_error_rate") in t), None
    )
    found = [
        _statuses(sheet, *gate, tolerance)
        for (_, target), sheet in sheets.items()
        for gate in _gates(target, sheet, thresholds, compared)
    ]
    possible = {"fail"} if any("fail" in each for each in found) else set()
    if all(each != {"fail"} for each in found) and any("undecided" in each for each in found):
        possible.add("undecided")
    return possible | ({"pass"} if all("pass" in each for each in found) else set())


def _gates(target, rows, thresholds, compared):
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
        yield "added" if compared else "min_pass_rate", 1, new
    if old := [row for row in rows if row.before and id(row) not in lifted["regression"]]:
        yield from ((rule, 0, old) for rule in REGRESSION_RULES)


def _statuses(sheet, rule, limit, rows, tolerance):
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
    if rule in REGRESSION_RULES:
        return _compared(limit * len(kept) if rule == "max_drop" else limit, kept)
    if _holds(rule, limit, kept, unknown="fail"):
        return {"pass"}
    if _holds(rule, limit, kept, unknown="pass"):
        return {"undecided"}
    if rule == "added" or (rule == "min_pass_rate" and limit < 1):
        # A second look can clear it only with extra asks that passed.
        return ANY if any("pass" in row.extras for row in rows) else {"fail", "undecided"}
    return {"fail"}


def _holds(rule, limit, kept, unknown):
    passes = [
        [s == "pass" or (s != "fail" and unknown == "pass") for s in statuses]
        for _, statuses in kept
    ]
    if rule == "min_case_pass_rate":
        return all(sum(each) >= limit * len(each) for each in passes)
    return sum(map(sum, passes)) >= limit * sum(map(len, passes))


def _compared(allowed, kept):
    """What holds whatever the statistics are: it takes a worse case to fail, and a case that
    always passed and has not passed since is never let through."""
    worse = broken = proven = 0
    for row, _ in kept:
        then, now = row.before.grades, row.grades
        worse += False in now and any(then)
        broken += all(then) and not any(now)
        proven += all(then) and not any(now) and len(now) > 20
    if not worse and all(set(statuses) <= ANY for _, statuses in kept):
        return {"pass"}
    if proven > allowed:
        return {"fail"}
    return ANY - ({"pass"} if broken > allowed else set()) - (set() if worse else {"fail"})
