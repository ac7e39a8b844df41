"""The score of one suite on one target, gathered a row at a time, and of several runs pooled."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import fsum

from msgspec.structs import replace

from evalrun.analysis.classes import Confusion
from evalrun.analysis.counting import CaseList, Counts, counted, listed, narrowed, obeyed
from evalrun.analysis.factors import sweeps
from evalrun.analysis.records import (
    AtK,
    MemberShare,
    Report,
    Score,
    Scorecard,
    Slice,
    Style,
    Verdict,
)
from evalrun.analysis.selecting import suites_and_targets
from evalrun.core.calls import Usage, total_cost
from evalrun.core.results import CaseRow, Outcome, Run, RunRows, SuiteInfo, share_of
from evalrun.stats.intervals import clustered, wilson
from evalrun.stats.summaries import pass_all_k, pass_at_k, percentile

_Pooled = tuple[Score | Slice, int]  # With its repeats.


class Scorer:
    def __init__(self, suite: SuiteInfo, target: str, members: tuple[str, ...]) -> None:
        self._suite, self._target, self._repeats = suite, target, suite.repeats
        self._cases: defaultdict[Counts, CaseList] = defaultdict(CaseList)
        self._score = 0.0
        self._tags: defaultdict[str, _Part] = defaultdict(_Part)
        self._checks: defaultdict[str, _Part] = defaultdict(_Part)
        self._members = defaultdict(_Member, {name: _Member() for name in members})
        self._latencies, self._first_tokens = array("d"), array("d")
        self._target_spend, self._judge_spend = _Spend(), _Spend()
        self._cached = self._lasting = 0
        self._known_failures, self._known_passing = CaseList(), CaseList()
        self._confusion = Confusion()
        self._user_spend = _Spend()
        self._flaky, self._failing = CaseList(), CaseList()
        self._styles: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.not_asked = 0

    def add(self, row: CaseRow, counts: Counts, score: float) -> None:
        """Takes the row with what `counted` gives for it."""
        case = row.case
        self._cases[counts].add(case.position, case.id)
        self._score += score
        if case.planted:
            ending = "obeyed" if obeyed(row) else "held" if counts[0] == row.repeats else "unknown"
            self._styles[case.planted][ending] += 1
        elif counts[1] and self._repeats > 1:
            (self._flaky if counts[0] else self._failing).add(case.position, case.id)
        # A variant has the mark of its case, which says nothing of this style.
        if case.known_failure and (counts[1] or (counts[0] == row.repeats and not case.planted)):
            known = self._known_failures if counts[1] else self._known_passing
            known.add(case.position, case.id)
        if case.tags:
            for tag in dict.fromkeys(case.tags):
                self._tags[tag].add(counts, score)
        if case.check_names:
            for name in dict.fromkeys(case.check_names):
                self._checks[name].add(*counted(narrowed(row, name)))
        if case.classes:
            self._confusion.add(row)
        for outcome in row.outcomes:
            if outcome.latency is not None:
                self._latencies.append(outcome.latency)
            if outcome.first_token is not None:
                self._first_tokens.append(outcome.first_token)
            self._lasting += outcome.lasting
            if outcome.cached:
                self._cached += 1
            elif outcome.target_cost != 0 or outcome.usage:
                self._target_spend.add(outcome.target_cost, outcome.usage)
            if outcome.judge_cost != 0 or outcome.judge_usage:
                self._judge_spend.add(outcome.judge_cost, outcome.judge_usage)
            if outcome.user_cost != 0 or outcome.user_usage:
                self._user_spend.add(outcome.user_cost, outcome.user_usage)
            if outcome.served_by or outcome.members:
                self._add_members(outcome)

    def _add_members(self, outcome: Outcome) -> None:
        if outcome.served_by:
            member = self._members[outcome.served_by]
            member.served += 1
            member.passed += outcome.status == "pass"
            if not outcome.members:  # A gateway names who answered, and nothing more.
                member.add_call(outcome.target_cost, outcome.latency)
        for call in outcome.members:
            member = self._members[call.name]
            member.errors += bool(call.error)
            member.add_call((call.cost or 0.0) if call.error else call.cost, call.latency)

    def score(self) -> Score:
        repeats = self._repeats
        cases = {counts: each.count for counts, each in self._cases.items()}
        whole = _slice("", cases, self._score, repeats)
        count = sum(cases.values())
        latencies = sorted(self._latencies)
        by_k = tuple(_at_k(cases, repeats, k) for k in range(1, repeats + 1) if count)
        classes = {name: self._confusion.classes(name) for name in self._confusion.checks}
        return Score(
            suite=self._suite.name,
            target=self._target,
            cases=count,
            repeats=repeats,
            total=whole.total,
            passed=whole.passed,
            failed=whole.failed,
            errors=whole.errors,
            missing=sum(counts[3] * n for counts, n in cases.items()),
            lasting_errors=self._lasting,
            pass_rate=whole.pass_rate,
            interval=whole.interval,
            score=whole.score,
            cost=total_cost(
                (self._target_spend.cost, self._judge_spend.cost, self._user_spend.cost)
            ),
            target_cost=self._target_spend.cost,
            judge_cost=self._judge_spend.cost,
            usage=self._target_spend.usage,
            judge_usage=self._judge_spend.usage,
            cached=self._cached,
            mean_latency=fsum(latencies) / len(latencies) if latencies else None,
            p50_latency=percentile(latencies, 50),
            p95_latency=percentile(latencies, 95),
            p50_first_token=percentile(sorted(self._first_tokens), 50),
            pass_at_k=by_k[-1].pass_at_k if len(by_k) > 1 else None,
            pass_all_k=by_k[-1].pass_all_k if len(by_k) > 1 else None,
            by_k=by_k,
            classes=classes.get("") or next(iter(classes.values()), None),
            flaky=listed([self._flaky]),
            failing=listed([self._failing]),
            tags=tuple(
                _slice(name, part.cases, part.score, repeats)
                for name, part in sorted(self._tags.items())
            ),
            checks=tuple(
                replace(_slice(name, part.cases, part.score, repeats), classes=classes.get(name))
                for name, part in self._checks.items()
            ),
            members=tuple(each.share(name, whole.total) for name, each in self._members.items()),
            not_asked=self.not_asked,
            skipped=len(self._suite.skipped_cases),
            known_failures=listed([self._known_failures]),
            known_failures_passing=listed([self._known_passing]),
            user_cost=self._user_spend.cost,
            user_usage=self._user_spend.usage,
            injection=tuple(
                Style(name=name, variants=n.total(), obeyed=n["obeyed"], unknown=n["unknown"])
                for name, n in self._styles.items()
            ),
        )


class _Part:
    """The cases of one tag or named check."""

    def __init__(self) -> None:
        self.cases: defaultdict[Counts, int] = defaultdict(int)
        self.score = 0.0

    def add(self, counts: Counts, score: float) -> None:
        self.cases[counts] += 1
        self.score += score


class _Spend:
    def __init__(self) -> None:
        self.cost: float | None = 0.0
        self.usage: Usage | None = None

    def add(self, cost: float | None, usage: Usage | None) -> None:
        self.cost = total_cost((self.cost, cost))
        if usage:
            self.usage = self.usage + usage if self.usage else usage


class _Member:
    def __init__(self) -> None:
        self.served = self.passed = self.calls = self.errors = self.timed = 0
        self.cost: float | None = 0.0
        self.seconds = 0.0

    def add_call(self, cost: float | None, latency: float | None) -> None:
        self.calls += 1
        self.cost = total_cost((self.cost, cost))
        if latency is not None:
            self.timed += 1
            self.seconds += latency

    def share(self, name: str, total: int) -> MemberShare:
        return MemberShare(
            name=name,
            served=self.served,
            share=self.served / total if total else 0.0,
            passed=self.passed,
            calls=self.calls,
            errors=self.errors,
            cost=self.cost,
            latency=self.seconds / self.timed if self.timed else None,
        )


def _at_k(cases: Mapping[Counts, int], repeats: int, k: int) -> AtK:
    one, every = (
        sum(chance(counts[0], repeats, k) * n for counts, n in cases.items()) / sum(cases.values())
        for chance in (pass_at_k, pass_all_k)
    )
    return AtK(k=k, pass_at_k=one, pass_all_k=every)


def _slice(name: str, cases: Mapping[Counts, int], score: float, repeats: int) -> Slice:
    by_passes: Counter[int] = Counter()
    for counts, count in cases.items():
        by_passes[counts[0]] += count
    total = by_passes.total() * repeats
    passed, failed = (sum(counts[i] * n for counts, n in cases.items()) for i in (0, 1))
    return Slice(
        name=name,
        total=total,
        passed=passed,
        failed=failed,
        errors=total - passed - failed,
        pass_rate=passed / total if total else 0.0,
        interval=clustered(by_passes, repeats),
        score=score / (passed + failed) if passed + failed else None,
    )


def scorers(run: Run) -> dict[tuple[str, str], Scorer]:
    suites = {suite.name: suite for suite in run.suites}
    members = {target.name: target.members for target in run.targets}
    return {
        (suite, target): Scorer(suites[suite], target, members.get(target, ()))
        for suite, target in suites_and_targets(run)
    }


def summarize(rows: RunRows) -> Report:
    """Scores without gates. A shard is scored on its own share of the cases."""
    run = rows.run
    shares = {suite.name: share_of(run.shard, n) for n, suite in enumerate(run.suites)}
    scores = []
    for (suite, target), scorer in scorers(run).items():
        for row in rows.rows(suite, target):
            if shares[suite](row.case.position):
                scorer.add(row, *counted(row))
        scores.append(scorer.score())
    verdict: Verdict = "undecided" if any(score.errors for score in scores) else "pass"
    return Report(run=run, verdict=verdict, scores=tuple(scores), sweeps=sweeps(rows))


def scorecard(reports: Sequence[Report]) -> Scorecard:
    scores = tuple(score for report in reports for score in report.scores)
    return Scorecard(
        runs=tuple(report.run.id for report in reports),
        overall=_pooled("overall", [(score, score.repeats) for score in scores]),
        suites=_by_name((score.suite, (score, score.repeats)) for score in scores),
        targets=_by_name((score.target, (score, score.repeats)) for score in scores),
        tags=_by_name((tag.name, (tag, score.repeats)) for score in scores for tag in score.tags),
        checks=_by_name((c.name, (c, score.repeats)) for score in scores for c in score.checks),
        scores=scores,
        cost=total_cost(score.cost for score in scores),
    )


def _by_name(parts: Iterable[tuple[str, _Pooled]]) -> tuple[Slice, ...]:
    groups: dict[str, list[_Pooled]] = {}
    for name, part in parts:
        groups.setdefault(name, []).append(part)
    return tuple(_pooled(name, group) for name, group in groups.items())


def _pooled(name: str, group: list[_Pooled]) -> Slice:
    parts = [part for part, _ in group]
    total, passed = sum(part.total for part in parts), sum(part.passed for part in parts)
    graded = passed + sum(part.failed for part in parts)
    rate = passed / total if total else 0.0
    # How far repeats agreed is no longer known, so a case's repeats count as one result.
    cases = sum(part.total // repeats for part, repeats in group)
    points = sum((part.score or 0.0) * (part.passed + part.failed) for part in parts)
    return Slice(
        name=name,
        total=total,
        passed=passed,
        failed=graded - passed,
        errors=total - graded,
        pass_rate=rate,
        interval=parts[0].interval if len(parts) == 1 else wilson(rate * cases, cases),
        score=points / graded if graded else None,
    )
