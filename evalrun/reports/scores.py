"""The tables of a run: its scores, its named checks, its classes and its combos' members."""

from collections.abc import Iterator, Sequence

from evalrun.analysis.records import Report, Score, Slice
from evalrun.core.text import plural
from evalrun.reports import classes, formats
from evalrun.reports.cases import subject
from evalrun.reports.findings import worst
from evalrun.reports.tables import Column, Row, Table, without_blanks

COUNTS = [
    Column("passed", formats.count),
    Column("failed", formats.count),
    Column("errors", formats.count),
]
RATE = [
    Column("pass_rate", formats.rate),
    Column("interval", formats.interval, "95% interval", ("interval_low", "interval_high")),
]
_WHERE = [Column("suite"), Column("target")]


def for_programs(report: Report) -> Table:
    """The same columns for every run."""
    columns = [
        *_WHERE,
        Column("status"),
        Column("total"),
        *COUNTS,
        *RATE,
        *map(Column, ("score", "cost", "target_cost", "judge_cost", "cached", "missing")),
        *map(Column, ("p50_latency", "p95_latency", "pass_at_k", "pass_all_k", "not_asked")),
        *map(Column, ("p50_first_token", "skipped", "known_failures", "macro_f1", "user_cost")),
    ]
    rows = (
        formats.plain(score)
        | {"status": _status(report, score), "macro_f1": _cell(score, "macro_f1")}
        for score in report.scores
    )
    return columns, [[row[column.name] for column in columns] for row in rows]


def for_people(report: Report, scores: Sequence[Score]) -> Table:
    """Only the columns that say something about these scores."""
    judged = any(score.judge_cost != 0 or score.user_cost != 0 for score in scores)
    columns = [*_WHERE, *COUNTS, Column("not_asked", formats.count), *RATE]
    if any(map(_has_partial_scores, scores)):
        columns.append(Column("score", formats.score))
    if any(score.classes for score in scores):
        columns.append(Column("macro_f1", formats.score, "macro F1"))
    if any(score.target_cost for score in scores):
        columns.append(Column("target_cost", formats.dollars, "" if judged else "cost"))
    if any(score.judge_cost for score in scores):
        columns.append(Column("judge_cost", formats.dollars))
    if any(score.user_cost for score in scores):
        columns.append(Column("user_cost", formats.dollars))
    if any(map(_took_time, scores)):
        columns.append(Column("p50_latency", formats.duration, "p50"))
        columns.append(Column("p95_latency", formats.duration, "p95"))
    if any(score.p50_first_token is not None for score in scores):
        columns.append(Column("p50_first_token", formats.duration, "first token"))
    columns.append(Column("cached", formats.count))
    rows = [
        [*(_shown(score, column.name) for column in columns), _status(report, score)]
        for score in scores
    ]
    optional = ("not_asked", "cached", "status")
    return without_blanks([*columns, Column("status", title="gates")], rows, optional)


def sentences(score: Score) -> Iterator[str]:
    """What the table would say of one score."""
    counts = f"{score.passed:,} passed, {score.failed:,} failed, {plural(score.errors, 'error')}"
    if score.not_asked:
        counts += f", {plural(score.not_asked, 'case')} not asked"
    yield f"{subject(score.suite, score.target)}: {counts}"
    if not score.passed + score.failed:
        return
    facts = [
        f"pass rate {formats.rate(score.pass_rate)} "
        f"(95% interval {formats.interval(score.interval)})"
    ]
    if _has_partial_scores(score):
        facts.append(f"mean score {formats.score(score.score)}")
    if score.classes:
        facts.append(f"macro F1 {formats.score(score.classes.macro_f1)}")
    if _took_time(score):
        p50, p95 = formats.duration(score.p50_latency), formats.duration(score.p95_latency)
        facts.append(f"latency p50 {p50}, p95 {p95}")
    if score.p50_first_token is not None:
        facts.append(f"first token p50 {formats.duration(score.p50_first_token)}")
    yield "  " + ", ".join(facts)
    if score.target_cost or score.judge_cost or score.user_cost:
        judges = f", judges {formats.dollars(score.judge_cost)}" if score.judge_cost != 0 else ""
        user = f", simulated user {formats.dollars(score.user_cost)}" * (score.user_cost != 0)
        yield f"  cost: target {formats.dollars(score.target_cost)}{judges}{user}"
    if score.cached:
        yield f"  {plural(score.cached, 'answer')} cached from an earlier run"


def breakdowns(scores: Sequence[Score]) -> Iterator[Table]:
    """Those that these scores have."""
    checks: list[Row] = [
        [s.suite, s.target, c.name, c.passed, c.failed, c.errors, *rate_of(c), c.score]
        for s in scores
        for c in s.checks
    ]
    if checks:
        yield [*_WHERE, Column("check"), *COUNTS, *RATE, Column("score", formats.score)], checks
    yield from classes.tables(scores)
    members: list[Row] = [
        [
            s.suite,
            s.target,
            m.name,
            m.served,
            m.share,
            m.passed,
            m.calls,
            m.errors,
            m.cost,
            m.latency,
        ]
        for s in scores
        for m in s.members
    ]
    if members:
        columns = [
            Column("suite"),
            Column("combo"),
            Column("member"),
            Column("served", formats.count),
            Column("share", formats.rate),
            Column("passed", formats.count),
            Column("calls", formats.count),
            Column("errors", formats.count),
            Column("cost", formats.dollars),
            Column("latency", formats.duration, "mean latency"),
        ]
        yield without_blanks(columns, members, ("errors", "cost", "latency"))


def rate_of(found: Score | Slice) -> tuple[float | None, tuple[float, float] | None]:
    """The cells of RATE. Without any grade there is no rate, which is not one of 0%."""
    return (found.pass_rate, found.interval) if found.passed + found.failed else (None, None)


def _shown(score: Score, name: str) -> object:
    rate, interval = rate_of(score)
    return rate if name == "pass_rate" else interval if name == "interval" else _cell(score, name)


def _cell(score: Score, name: str) -> object:
    return score.classes and score.classes.macro_f1 if name == "macro_f1" else getattr(score, name)


def _status(report: Report, score: Score) -> str | None:
    return worst(report.gates_of(score.suite, score.target))


def _has_partial_scores(score: Score) -> bool:
    graded = score.passed + score.failed
    return score.score is not None and abs(score.score * graded - score.passed) > 1e-6


def _took_time(score: Score) -> bool:
    return (score.p95_latency or 0) >= 0.01
