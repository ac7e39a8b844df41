"""Why results failed or errored, with causes that differ only in their particulars as one."""

import re
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from http import HTTPStatus
from typing import TypeVar

from msgspec.structs import replace

from evalrun.analysis.patterns import Pattern, Patterns, Repeated
from evalrun.analysis.selecting import suites_and_targets
from evalrun.core.calls import Record
from evalrun.core.results import CaseInfo, CheckResult, Result, Spend, Status, with_children
from evalrun.core.text import shorten
from evalrun.stats.intervals import CHANCE
from evalrun.store import StoredRun

MOST_CASES_KEPT = 20

_LONGEST_CAUSE = 600
_MOST_GROUPS = 2000  # Free text, such as a judge's reasons, would make one for every result.
_MOST_LONERS = 3
_VARIOUS = "various reasons"
_GAP = "…"

_NOISE = re.compile(r" \(\d+ attempts\)")
_PHRASES = "|".join(f"{s.value} {re.escape(s.phrase)}" for s in HTTPStatus if s >= 400)
# An HTTP status is the cause itself: a 401 is not a 503.
_STATUS = (
    r"(?i:\b(?:http|status|code|error|answered|replied|returned|got)\W{1,4}"
    rf"(?!\d+\.\d)[45]\d\d\b|\b(?:{_PHRASES})|(?:^|(?<=: ))[45]\d\d(?=$|[ :]))"
)
_ID = (
    r"(?<=reply: )[{\[].*"
    r"|\b(?:req|request|msg|resp|trace|call|run|chatcmpl)[-_](?=[a-z]*[A-Z\d])[\w-]{6,}"
    r"|(?<![\w-])[-+$]?(?=[\w-]*\d)\w(?:[\w-]|[.,:]\d)*%?"
    r"|\b[a-f]{8,}\b"
)
_VALUE = r"""(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)|(?<!\w)"(?:[^"\\]|\\.)*"|(?<=\s)[A-Z](?=$|[\s,;.)])"""
_IN_ERRORS = f"(?s){_STATUS}|({_ID})"  # Compiled on first use, as most runs need neither.
# A check quotes what its own case wanted, and that is no other cause.
_IN_FAILURES = f"(?s)((?:{_VALUE}|{_ID})(?:, (?:{_VALUE}|{_ID}))*)"


class Cause(Record, frozen=True, kw_only=True):
    """The results of one suite on one target that went wrong in one way."""

    suite: str
    target: str
    status: Status
    check: str  # "" when the target gave no answer.
    cause: str  # With … where the results differ.
    count: int
    example: str  # The first one's own words.
    cases: tuple[CaseInfo, ...]  # The first MOST_CASES_KEPT.
    case_count: int
    repeat: int  # Of the first case, in which it happened.
    positions: tuple[int, ...] = ()  # Of all its cases.


class Part(Record, frozen=True, kw_only=True):
    """One suite on one target."""

    suite: str
    target: str
    total: int
    failed: int
    errors: int
    repeated: Repeated | None = None  # Where some passed, some failed and questions recur.
    shown_to_judge: int = 0
    judge_error: str = ""

    def own(self, found: "Iterable[Found]") -> "list[Found]":
        return [each for each in found if (each.suite, each.target) == (self.suite, self.target)]


class Theme(Record, frozen=True, kw_only=True):
    """A judge's opinion of a sample of the failures. No test backs it."""

    suite: str
    target: str
    name: str
    cases: tuple[str, ...]


Found = TypeVar("Found", Cause, Pattern, Theme)


class Explanation(Record, frozen=True, kw_only=True):
    run: str
    parts: tuple[Part, ...]
    groups: tuple[Cause, ...]
    patterns: tuple[Pattern, ...]
    leads: tuple[Pattern, ...]  # Chance is not ruled out for these.
    themes: tuple[Theme, ...] = ()
    spend: Spend = Spend()


class _Group:
    def __init__(self, text: str, parts: tuple[str, ...], repeat: int) -> None:
        self.example, self.parts, self.repeat = text, parts, repeat
        self.cases: list[CaseInfo] = []
        self.count = 0
        self.positions = array("L")


class Causes:
    """Add the results of one suite on one target, in case order."""

    def __init__(self, suite: str, target: str) -> None:
        self._suite, self._target = suite, target
        self._groups: dict[tuple[Status, str, tuple[str, ...]], _Group] = {}

    def add(self, case: CaseInfo, result: Result) -> None:
        for check, text in dict.fromkeys(_reasons(result)):
            parts = _parts(text, result.status)
            key = result.status, check, parts[::2]
            if key not in self._groups and len(self._groups) >= _MOST_GROUPS:
                key, parts = (result.status, check, (_VARIOUS,)), (_VARIOUS,)
            if (group := self._groups.get(key)) is None:
                group = self._groups[key] = _Group(text, parts, result.repeat)
            elif parts != group.parts:
                pairs = zip(group.parts, parts, strict=True)
                group.parts = tuple([a if a == b else _GAP for a, b in pairs])
            group.count += 1
            if not group.positions or group.positions[-1] != case.position:
                group.positions.append(case.position)
                if len(group.cases) < MOST_CASES_KEPT:
                    group.cases.append(case)

    def largest_first(self) -> list[Cause]:
        """Many failures of one check, each with words of its own, are told as one."""
        loners: dict[str, list[Cause]] = {}
        found: list[Cause] = []
        for (status, check, _), group in self._groups.items():
            cause = Cause(
                suite=self._suite,
                target=self._target,
                status=status,
                check=check,
                cause="".join(group.parts),
                count=group.count,
                example=group.example,
                cases=tuple(group.cases),
                case_count=len(group.positions),
                repeat=group.repeat,
                positions=tuple(group.positions),
            )
            is_alone = status == "fail" and (cause.case_count == 1 or cause.cause == _VARIOUS)
            (loners.setdefault(check, []) if is_alone else found).append(cause)
        for causes in loners.values():
            found += causes if len(causes) <= _MOST_LONERS else [_pooled(causes)]
        return sorted(found, key=lambda cause: -cause.count)


def explained(stored: StoredRun, suite: str | None, target: str | None) -> Explanation:
    stored.require(suite=suite, target=target)
    parts, groups, sought = [], [], {}
    for key in suites_and_targets(stored.run):
        if suite not in (None, key[0]) or target not in (None, key[1]):
            continue
        causes, patterns = Causes(*key), Patterns(*key)
        counts = {"pass": 0, "fail": 0, "error": 0}
        for case, result in stored.results(suite=key[0], target=key[1]):
            counts[result.status] += 1
            if result.status != "pass":
                causes.add(case, result)
            if result.status != "error":
                patterns.add(result)
        total, failed, errors = sum(counts.values()), counts["fail"], counts["error"]
        parts.append(Part(suite=key[0], target=key[1], total=total, failed=failed, errors=errors))
        groups += causes.largest_first()
        if failed and counts["pass"]:
            sought[len(parts) - 1] = patterns
    found = []
    for n, each in sought.items():
        found += each.find(partial(stored.cases, parts[n].suite), CHANCE / len(sought))
        parts[n] = replace(parts[n], repeated=each.repeated)
    return Explanation(
        run=stored.run.id,
        parts=tuple(parts),
        groups=tuple(groups),
        patterns=tuple(found),
        leads=tuple(lead for each in sought.values() for lead in each.leads),
    )


def failed_checks(result: Result, check_name: str = "") -> list[CheckResult]:
    """The checks behind a result's status; or, for a result that passed, those of that name."""
    if result.status == "pass":
        return [
            c for c in with_children(result.checks) if c.name == check_name and c.status == "fail"
        ]
    behind = [c for c in result.checks if c.status == result.status and c.gate]
    # With `pass_score`, a case can fall short although no check failed.
    return behind or [c for c in result.checks if c.gate and c.score is not None and c.score < 1]


def why(result: Result, check_name: str = "") -> str:
    """The cause of a failure or an error in a phrase, not yet made literal."""
    if result.error:
        return result.error
    for check in failed_checks(result, check_name):
        return f"{check.name}: {cause}" if (cause := _of_check(check)) else check.name
    return ""


def _reasons(result: Result) -> Iterator[tuple[str, str]]:
    checks = failed_checks(result)
    if result.error or not checks:
        yield checks[0].name if checks else "", why(result)
    else:
        yield from ((check.name, _of_check(check)) for check in checks)


def _of_check(check: CheckResult) -> str:
    return "; ".join(filter(None, [check.reason, check.expected and f"expected {check.expected}"]))


@lru_cache(maxsize=1024)
def _parts(text: str, status: Status) -> tuple[str, ...]:
    """Words and particulars in turn."""
    text = shorten(_NOISE.sub("", text), _LONGEST_CAUSE)
    parts, end = [], 0
    for found in re.finditer(_IN_ERRORS if status == "error" else _IN_FAILURES, text):
        if found[1] is not None:
            parts += [text[end : found.start()], found[1]]
            end = found.end()
    return (*parts, text[end:])


def _pooled(causes: list[Cause]) -> Cause:
    cases = {case.position: case for cause in causes for case in cause.cases}
    positions = sorted({position for cause in causes for position in cause.positions})
    first = causes[0]
    return Cause(
        suite=first.suite,
        target=first.target,
        status=first.status,
        check=first.check,
        cause=_VARIOUS,
        count=sum(cause.count for cause in causes),
        example=first.example,
        cases=tuple(cases.values())[:MOST_CASES_KEPT],
        case_count=len(positions),
        repeat=first.repeat,
        positions=tuple(positions),
    )
