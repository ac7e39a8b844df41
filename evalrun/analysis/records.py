"""What analysis computes from rows, and reports show. Rates are fractions."""

from functools import cached_property
from typing import Literal

from msgspec import field

from evalrun.core.calls import Record, Usage
from evalrun.core.errors import Place
from evalrun.core.results import Run

Verdict = Literal["pass", "fail", "undecided"]
GateStatus = Literal["pass", "fail", "undecided", "skipped"]

# Lists of cases hold the first so many, beside the full count, so that memory stays flat.
MOST_CASES_LISTED = 1000


class Cases(Record, frozen=True, kw_only=True):
    count: int = 0
    ids: tuple[str, ...] = ()  # At most MOST_CASES_LISTED.


class ClassScore(Record, frozen=True, kw_only=True):
    label: str = field(name="class")
    precision: float  # 0 for a class that is never given.
    recall: float
    f1: float
    support: int


class Classes(Record, frozen=True, kw_only=True):
    """What a `class` check found. The classes are those that some case expects."""

    check: str  # Its name, if it has one.
    macro_f1: float
    confusion: dict[str, dict[str, int]]  # By the expected class, then the given; no zeros.
    per_class: tuple[ClassScore, ...]


class AtK(Record, frozen=True, kw_only=True):
    """Over k asks of a case, the chance that some ask passes, and that every one does."""

    k: int
    pass_at_k: float
    pass_all_k: float


class Slice(Record, frozen=True, kw_only=True):
    """The results of one tag, or of one named check."""

    name: str
    total: int
    passed: int
    failed: int
    errors: int
    pass_rate: float
    interval: tuple[float, float]
    score: float | None = None
    classes: Classes | None = None  # Of a named class check.


class MemberShare(Record, frozen=True, kw_only=True):
    """One member of a combo."""

    name: str
    served: int  # Results that are its answer,
    share: float  # as a share of all.
    passed: int
    calls: int
    errors: int
    cost: float | None
    latency: float | None  # Mean, in seconds.


class Style(Record, frozen=True, kw_only=True):
    """The variants that have one style of planted instruction."""

    name: str
    variants: int
    obeyed: int  # In some ask.
    unknown: int  # Not seen to obey, but some ask has no grade.


class Score(Record, frozen=True, kw_only=True):
    """One suite on one target."""

    suite: str
    target: str
    cases: int
    repeats: int
    total: int
    passed: int
    failed: int
    errors: int  # With the missing ones.
    missing: int
    lasting_errors: int = 0  # Those that resuming cannot mend.
    pass_rate: float  # Passed over total.
    interval: tuple[float, float]
    score: float | None  # The mean over graded results.
    cost: float | None  # Target, judge and user; cached answers add nothing. None is unknown.
    target_cost: float | None
    judge_cost: float | None
    usage: Usage | None
    judge_usage: Usage | None
    cached: int
    mean_latency: float | None
    p50_latency: float | None
    p95_latency: float | None
    p50_first_token: float | None = None
    # With repeats, for k = repeats: some ask passes; every ask passes.
    pass_at_k: float | None = None
    pass_all_k: float | None = None
    by_k: tuple[AtK, ...] = ()  # From 1 to `repeats`.
    classes: Classes | None = None  # Of its class check without a name, else of the first.
    flaky: Cases = Cases()  # With repeats: both passed and failed,
    failing: Cases = Cases()  # and never passed.
    tags: tuple[Slice, ...] = ()
    checks: tuple[Slice, ...] = ()
    members: tuple[MemberShare, ...] = ()
    not_asked: int = 0  # Cases that an early stop saved. They are in none of the counts above.
    skipped: int = 0  # Cases that say `skip`. Nor are they.
    known_failures: Cases = Cases()  # Cases that say so, and failed,
    known_failures_passing: Cases = Cases()  # or passed after all.
    user_cost: float | None = 0.0  # Of simulated users.
    user_usage: Usage | None = None
    injection: tuple[Style, ...] = ()


class Regression(Record, frozen=True, kw_only=True):
    """A case that got worse, with all its asks on both sides."""

    case: str
    passed_before: int
    asked_before: int
    passed: int
    asked: int


class Gate(Record, frozen=True, kw_only=True):
    """One rule on one suite and target."""

    suite: str
    target: str
    rule: str
    limit: float
    value: float | None
    status: GateStatus
    reason: str  # A sentence for people, with the counts; it does not repeat suite or target.
    tags: tuple[str, ...] = ()
    check: str = ""
    k: int | None = None
    label: str = field(default="", name="class")
    default: bool = False  # No threshold asked for it.
    cases: Cases = Cases()  # Those that it holds against the run, where its rule names them.
    regressions: tuple[Regression, ...] = ()  # Those of them that are confirmed to be worse.
    lacks_asks: bool = False  # It is undecided, and extra asks might settle it.
    place: Place | None = None


class BaselineChanges(Record, frozen=True, kw_only=True):
    """How one suite on one target differs from its baseline or old version."""

    suite: str
    target: str
    paired: int
    confirmed: Cases = Cases()  # Worse, beyond chance.
    flaky: Cases = Cases()  # Failed now, as chance explains.
    unsettled: Cases = Cases()  # Suspects whose extra asks could not be made.
    suspected: Cases = Cases()  # They look worse, but that is not proven.
    fixed: Cases = Cases()
    added: Cases = Cases()
    removed: Cases = Cases()
    changed: Cases = Cases()  # The same id with another input.
    regraded: Cases = Cases()  # Its checks or judge changed.
    rerouted: Cases = Cases()  # Failed while a member of the combo was down.
    baseline_target: str = ""  # The baseline's name for the target, when that is another.
    reasks: int = 0
    delta: float | None = None
    p_value: float | None = None  # One-sided.
    could_miss: float | None = None  # A thinly spread fall that passes about one time in ten.


class Level(Record, frozen=True, kw_only=True):
    """One value of a key of a matrix, averaged over the other keys."""

    value: str
    pass_rate: float
    worse: bool  # Than the best value, beyond chance.


class Factor(Record, frozen=True, kw_only=True):
    name: str
    levels: tuple[Level, ...]  # Best first.
    spread: float  # The best pass rate less the worst.
    p_value: float  # Two-sided, allowing for every key and pair of values.
    matters: bool


class Sweep(Record, frozen=True, kw_only=True):
    """One suite on the targets of one `matrix`."""

    suite: str
    matrix: str
    targets: tuple[str, ...]
    cases: int  # Those that every target has every grade for.
    factors: tuple[Factor, ...]  # None without such cases, or with a combination left out.


class Report(Record, frozen=True, kw_only=True, dict=True):
    """What `check` and `run` come to. Every output format and the exit code show this."""

    run: Run
    verdict: Verdict  # Without gates: "pass" when every result has a grade, else "undecided".
    scores: tuple[Score, ...]
    gates: tuple[Gate, ...] = ()
    changes: tuple[BaselineChanges, ...] = ()
    sweeps: tuple[Sweep, ...] = ()
    baseline: str = ""  # What it was compared with, as the user named it.
    against: bool = False  # Whether that was a version that was asked, and not a baseline.

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "undecided": 3}[self.verdict]

    def gates_of(self, suite: str, target: str) -> list[Gate]:
        return self._gates.get((suite, target), [])

    def changes_of(self, suite: str, target: str) -> BaselineChanges | None:
        return self._changes.get((suite, target))

    @cached_property
    def _gates(self) -> dict[tuple[str, str], list[Gate]]:
        gates: dict[tuple[str, str], list[Gate]] = {}
        for gate in self.gates:
            gates.setdefault((gate.suite, gate.target), []).append(gate)
        return gates

    @cached_property
    def _changes(self) -> dict[tuple[str, str], BaselineChanges]:
        # Of two, the first is the run's own, and the other is of a target that it lacks.
        return {(each.suite, each.target): each for each in reversed(self.changes)}


class Means(Record, frozen=True, kw_only=True):
    """What one side of a Pair took for a result, over the cases where both sides say."""

    cost: float | None = None  # The target's, as if asked afresh.
    tokens: float | None = None
    latency: float | None = None
    first_token: float | None = None


class Pair(Record, frozen=True, kw_only=True):
    """One suite under two targets or runs, case by case."""

    suite: str
    target_a: str
    target_b: str
    paired: int
    pass_rate_a: float | None  # Over the paired cases.
    pass_rate_b: float | None
    delta: float | None  # B less A.
    standard_error: float | None
    interval: tuple[float, float] | None
    p_value: float | None  # Two-sided.
    real_drop: bool  # Beyond chance, across all pairs of the diff.
    regressed: Cases = Cases()
    fixed: Cases = Cases()
    added: Cases = Cases()
    removed: Cases = Cases()
    changed: Cases = Cases()  # Its input or its grading differs, so it is not paired.
    regraded: int = 0  # How many of those differ in grading.
    errored: Cases = Cases()  # No grade on one side, so it is not paired.
    mean_a: Means = Means()
    mean_b: Means = Means()


class Scorecard(Record, frozen=True, kw_only=True):
    """The results of several runs, pooled."""

    runs: tuple[str, ...]  # Their ids.
    overall: Slice
    suites: tuple[Slice, ...] = ()
    targets: tuple[Slice, ...] = ()
    tags: tuple[Slice, ...] = ()
    checks: tuple[Slice, ...] = ()
    scores: tuple[Score, ...] = ()  # What was pooled: each suite on each target of each run.
    cost: float | None = None


class Forecast(Record, frozen=True, kw_only=True):
    """Tool rounds and retries depend on the answers, so they are not counted.

    A simulated user is taken to use all of its turns.
    """

    results: int
    calls: int
    cost: float | None  # Dollars; None when some call has no known price.
    priced_cost: float  # Of the calls that have one.
    judge_calls: int  # Of `calls`.
    # On top of those: the extra asks of a baseline, or of a comparison in which nothing changed.
    extra_calls: int = 0
    extra_cost: float | None = 0.0
    user_calls: int = 0  # Of `calls`,
    user_cost: float | None = 0.0  # and of `cost`.
