"""Two runs, or two targets, compared case by case."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from evalrun.analysis.counting import CaseList, counted, listed
from evalrun.analysis.records import Means, Pair
from evalrun.analysis.selecting import left_out, suites_and_targets
from evalrun.core.errors import UsageError, did_you_mean
from evalrun.core.results import CaseRow, Outcome, Run, RunRows
from evalrun.stats import paired
from evalrun.stats.paired import FALSE_ALARMS

Match = tuple[str, str, str]  # A suite, the target of A, and that of B.
_Tally = Counter[tuple[int, int, int, int]]  # Cases, by the passes and asks of A, then of B.

_FIGURES: dict[str, Callable[[Outcome], float | None]] = {
    "cost": lambda outcome: outcome.target_cost,
    "tokens": lambda outcome: outcome.tokens,
    "latency": lambda outcome: outcome.latency,
    "first_token": lambda outcome: outcome.first_token,
}


def compare(
    a: RunRows, b: RunRows, *, target_a: str | None = None, target_b: str | None = None
) -> tuple[Pair, ...]:
    """A pair for each suite and target. One that a side lacks is all `added` or `removed`."""
    return compare_matches(a, b, match_targets(a.run, b.run, target_a, target_b))


def compare_matches(a: RunRows, b: RunRows, matches: Iterable[Match]) -> tuple[Pair, ...]:
    side_a, side_b = _Side(a), _Side(b)
    return _tested([_compare(side_a, side_b, *each) for each in matches])


def both_ways(rows: RunRows, a: str, b: str) -> tuple[tuple[Pair, ...], tuple[Pair, ...]]:
    """Two targets of one run as A and B, then as B and A, from one reading."""
    side = _Side(rows)
    found = [_compare(side, side, *each) for each in match_targets(rows.run, rows.run, a, b)]
    return _tested(found), _tested([_swapped(*each) for each in found])


def _tested(found: list[tuple[Pair, _Tally]]) -> tuple[Pair, ...]:
    alpha = FALSE_ALARMS / max(1, sum(pair.paired > 0 for pair, _ in found))
    return tuple(replace(pair, real_drop=paired.drop_p_value(n) <= alpha) for pair, n in found)


def _swapped(pair: Pair, tally: _Tally) -> tuple[Pair, _Tally]:
    turned = replace(
        pair,
        target_a=pair.target_b,
        target_b=pair.target_a,
        pass_rate_a=pair.pass_rate_b,
        pass_rate_b=pair.pass_rate_a,
        delta=pair.delta and -pair.delta,
        interval=pair.interval and (0 - pair.interval[1], 0 - pair.interval[0]),
        regressed=pair.fixed,
        fixed=pair.regressed,
        added=pair.removed,
        removed=pair.added,
        mean_a=pair.mean_b,
        mean_b=pair.mean_a,
    )
    return turned, Counter({(c, d, a, b): n for (a, b, c, d), n in tally.items()})


def match_targets(
    a: Run, b: Run, target_a: str | None = None, target_b: str | None = None
) -> list[Match]:
    """By name, else by their settings, else the only or picked one of each side."""
    side_a, side_b = _targets(a, target_a), _targets(b, target_b)
    if not side_a.keys() & side_b.keys():
        raise UsageError(
            "the two sides have no suite in common",
            hint=f"{a.id} has: {', '.join(side_a) or 'none'}; "
            f"{b.id} has: {', '.join(side_b) or 'none'}",
        )
    matches: list[Match] = []
    lone: list[Match] = []
    for suite in side_a | side_b:
        in_a, in_b = side_a.get(suite, []), side_b.get(suite, [])
        if len(in_a) == len(in_b) == 1:
            matches.append((suite, in_a[0], in_b[0]))
            continue
        matches += [(suite, name, name) for name in in_a if name in in_b]
        renamed = _renamed(a, b, in_a, in_b)
        matches += [(suite, *names) for names in renamed.items()]
        in_a = [name for name in in_a if name not in renamed]
        in_b = [name for name in in_b if name not in renamed.values()]
        for mine, theirs, run, pick in ((in_a, in_b, b, target_b), (in_b, in_a, a, target_a)):
            lone += [
                (suite, name, name)
                for name in mine
                if name not in theirs and not pick and not left_out(run, suite, name)
                if not ((theirs or renamed) and (target_a or target_b))
            ]
    if not matches:
        suite = next(name for name in side_a if name in side_b)
        in_a, in_b = side_a[suite], side_b[suite]
        raise UsageError(
            f"no target pairs up: {a.id} has {', '.join(in_a)}, and {b.id} has {', '.join(in_b)}",
            hint=f"pick with REF@target: evalrun diff {a.id}@{in_a[0]} {b.id}@{in_b[-1]}",
        )
    return matches + lone


def _renamed(a: Run, b: Run, in_a: list[str], in_b: list[str]) -> dict[str, str]:
    """B's name for each target of A that differs in nothing else, where there is no doubt."""
    alike: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (run, mine, theirs) in enumerate(((a, in_a, in_b), (b, in_b, in_a))):
        for target in run.targets:
            if target.fingerprint and target.name in mine and target.name not in theirs:
                alike[target.fingerprint][side].append(target.name)
    return {old[0]: new[0] for old, new in alike.values() if len(old) == len(new) == 1}


def joined(
    a: RunRows, b: RunRows, suite: str, target_a: str, target_b: str
) -> Iterator[tuple[CaseRow | None, CaseRow | None]]:
    """The rows of both sides by case id, with None where a side lacks the case."""
    return _join(_Side(a).rows(suite, target_a), _Side(b).rows(suite, target_b))


def _join(
    rows_a: Iterator[CaseRow], rows_b: Iterator[CaseRow]
) -> Iterator[tuple[CaseRow | None, CaseRow | None]]:
    row_a, row_b = next(rows_a, None), next(rows_b, None)
    while row_a or row_b:
        if row_a and row_b and row_a.case.id == row_b.case.id:
            yield row_a, row_b
            row_a, row_b = next(rows_a, None), next(rows_b, None)
        elif row_a and (row_b is None or row_a.case.id < row_b.case.id):
            yield row_a, None
            row_a = next(rows_a, None)
        else:
            yield None, row_b
            row_b = next(rows_b, None)


class _Side:
    """A run's rows by case id; none for a suite or target that it lacks."""

    def __init__(self, rows: RunRows) -> None:
        self._rows = rows
        self._present = set(suites_and_targets(rows.run))
        self.filtered = {suite.name for suite in rows.run.suites if suite.cases != suite.total}

    def rows(self, suite: str, target: str) -> Iterator[CaseRow]:
        has = (suite, target) in self._present
        return self._rows.rows(suite, target, by_id=True) if has else iter(())


class _PairedMeans:
    """Every case weighs the same, and counts only where both sides know the figure."""

    def __init__(self) -> None:
        self._sums = {name: [0.0, 0.0, 0] for name in _FIGURES}

    def add(self, a: CaseRow, b: CaseRow) -> None:
        for name, read in _FIGURES.items():
            known_a = [v for o in a.outcomes if o.status != "error" and (v := read(o)) is not None]
            if not known_a:
                continue
            known_b = [v for o in b.outcomes if o.status != "error" and (v := read(o)) is not None]
            if known_b:
                sums = self._sums[name]
                sums[0] += sum(known_a) / len(known_a)
                sums[1] += sum(known_b) / len(known_b)
                sums[2] += 1

    def of_side(self, side: int) -> Means:
        return Means(**{name: s[side] / s[2] for name, s in self._sums.items() if s[2]})


def _compare(a: _Side, b: _Side, suite: str, target_a: str, target_b: str) -> tuple[Pair, _Tally]:
    whole_a, whole_b = suite not in a.filtered, suite not in b.filtered
    pairs: _Tally = Counter()
    lists: defaultdict[str, CaseList] = defaultdict(CaseList)
    regraded, means = 0, _PairedMeans()
    both = _join(a.rows(suite, target_a), b.rows(suite, target_b))
    for order, (row_a, row_b) in enumerate(both):
        if row_a is None or row_b is None:
            if row_a and whole_b:
                lists["removed"].add(order, row_a.case.id)
            elif row_b and whole_a:
                lists["added"].add(order, row_b.case.id)
            continue
        case_a, case_b = row_a.case, row_b.case
        if case_a.grading_hash != case_b.grading_hash or case_a.input_hash != case_b.input_hash:
            regraded += case_a.grading_hash != case_b.grading_hash
            lists["changed"].add(order, case_b.id)
            continue
        (passed_a, failed_a, _, _), _ = counted(row_a)
        (passed_b, failed_b, _, _), _ = counted(row_b)
        asked_a, asked_b = passed_a + failed_a, passed_b + failed_b
        if not asked_a or not asked_b:
            lists["errored"].add(order, case_b.id)
            continue
        means.add(row_a, row_b)
        pairs[passed_a, asked_a, passed_b, asked_b] += 1
        if gain := passed_b * asked_a - passed_a * asked_b:
            lists["fixed" if gain > 0 else "regressed"].add(order, case_b.id)
    count = pairs.total()
    pair = Pair(
        suite=suite,
        target_a=target_a,
        target_b=target_b,
        paired=count,
        pass_rate_a=sum(n * p[0] / p[1] for p, n in pairs.items()) / count if count else None,
        pass_rate_b=sum(n * p[2] / p[3] for p, n in pairs.items()) / count if count else None,
        delta=float(paired.mean_difference(pairs)) if count else None,
        standard_error=paired.standard_error(pairs),
        interval=paired.difference_interval(pairs) if count else None,
        p_value=paired.two_sided_p_value(pairs) if count else None,
        real_drop=False,
        regressed=listed([lists["regressed"]]),
        fixed=listed([lists["fixed"]]),
        added=listed([lists["added"]]),
        removed=listed([lists["removed"]]),
        changed=listed([lists["changed"]]),
        regraded=regraded,
        errored=listed([lists["errored"]]),
        mean_a=means.of_side(0),
        mean_b=means.of_side(1),
    )
    return pair, pairs


def _targets(run: Run, pick: str | None) -> dict[str, list[str]]:
    """The targets of each suite."""
    present = suites_and_targets(run)
    known = [target for _, target in present]
    if pick and pick not in known:
        raise UsageError(f"{run.id} has no target '{pick}'", hint=did_you_mean(pick, known))
    targets: dict[str, list[str]] = {}
    for suite, target in present:
        if not pick or target == pick:
            targets.setdefault(suite, []).append(target)
    return targets
