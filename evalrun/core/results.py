"""The rows that running a plan yields. Everything else is computed from them."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, Literal, Protocol

from msgspec import Struct, field

from evalrun.core.calls import Answer, MemberCall, Message, Record, Usage, total_cost, total_usage
from evalrun.core.errors import Place
from evalrun.core.plan import Selection, User

Status = Literal["pass", "fail", "error"]
RunStatus = Literal["queued", "running", "completed", "cancelled", "interrupted", "failed"]

SETTLED = "the verdict was settled"  # Starts the `stopped` of a run that --early-stop ended.


class CheckResult(Record, frozen=True, kw_only=True, gc=False):
    name: str  # The user's name for it, else its kind.
    kind: str
    # "skipped": a judge that was not paid, as cheaper checks had settled the case.
    status: Status | Literal["skipped"]
    score: float | None = None  # From 0 to 1; None when it was not graded.
    reason: str = ""
    expected: str = ""  # Such as "text containing '30 days'".
    value: str = ""  # As written, for the kinds whose Check has `stores_value`.
    actual: str | None = None  # What it looked at, when that is not the whole answer.
    labels: tuple[str, str] | None = None  # Of a class check: expected, and given or "".
    named: bool = False
    gate: bool = True
    weight: float = 1.0
    turn: int | None = None  # From 1, for a check on one turn of a conversation.
    children: "tuple[CheckResult, ...]" = ()
    # What its judges took, its children's included. Cached replies add nothing.
    usage: Usage | None = None
    cost: float | None = 0.0
    reused_cost: float | None = 0.0  # What those cost when they were bought; not its children's.
    lasting: bool = False  # Its error would come again on this answer.
    replies: tuple[str, ...] = ()  # A judge's raw replies, when no verdict could be read.
    place: Place | None = None


def with_children(checks: Iterable[CheckResult]) -> Iterator[CheckResult]:
    """Each check, and those inside it at any depth."""
    for check in checks:
        yield check
        yield from with_children(check.children)


class UserPart(Record, frozen=True, kw_only=True):
    """What a simulated user did, and what its model took. Cached replies add nothing."""

    turns: int = 0
    ended: bool = False  # It ended the conversation itself.
    usage: Usage | None = None
    cost: float | None = 0.0
    reused_cost: float | None = 0.0  # What its cached replies cost when they were bought.


_NO_USER = UserPart()


class Result(Record, frozen=True, kw_only=True, gc=False):
    """One case, asked of one target once, and graded."""

    suite: str
    target: str
    case: str
    position: int
    repeat: int = 0
    # Asked only as evidence for a gate: it enters no score. Its `repeat` follows the suite's last,
    # but for the old version's side of an ordinary ask.
    extra: bool = False
    old: bool = False  # The answer of the version that `--against` names.
    # An extra ask that all cases of a gate got, however they had done.
    full_round: bool = field(default=False, name="sweep")
    status: Status
    score: float | None = None
    error: str = ""
    # The last answer, with the tool calls, usage, cost and latency of the whole conversation.
    answer: Answer | None = None
    # The messages before the last answer, when they are not just the case's own.
    transcript: tuple[Message, ...] = ()
    # The answers to earlier turns, each with how many messages of the transcript came before it.
    earlier: tuple[tuple[int, Answer], ...] = ()
    checks: tuple[CheckResult, ...] = ()  # None at all when the target broke.
    lasting: bool = False  # Resuming cannot mend its error.
    user: UserPart | None = None

    @property
    def whole_answer(self) -> Answer | None:
        """None where the target broke: `answer` is then a bill, or an earlier turn's reply."""
        return self.answer if self.checks else None

    @property
    def user_cost(self) -> float | None:
        return (self.user or _NO_USER).cost

    @property
    def judge_cost(self) -> float | None:
        return total_cost(check.cost for check in self.checks)

    @property
    def cost(self) -> float | None:
        """Dollars for target, judges and user together. A cached answer adds nothing."""
        answer = self.answer
        target_cost = 0.0 if answer is None or answer.cached else answer.cost
        return total_cost((target_cost, self.judge_cost, self.user_cost))

    def outcome(self) -> "Outcome":
        return Outcome(*self.outcome_fields())

    def outcome_fields(self) -> tuple[Any, ...]:
        """In the order of `Outcome`. Most results need only the first few, and store no more."""
        answer, checks = self.answer or _NO_ANSWER, self.checks
        usual = self.status, self.score, self.repeat, answer.latency, answer.cost, answer.usage
        for check in checks:
            is_paid = check.cost != 0 or check.reused_cost != 0 or check.usage
            if is_paid or check.named or check.labels or check.children:
                break
        else:
            is_served = answer.cached or answer.served_by or answer.members
            is_marked = self.lasting or self.full_round or self.user
            if not (is_served or is_marked) and answer.first_token is None:
                return usual
        user = self.user or _NO_USER
        return (
            *usual,
            self.judge_cost,
            total_usage([each.usage for each in checks]),
            answer.cached,
            answer.served_by,
            answer.members,
            tuple(_named(checks)),
            answer.first_token,
            reused_cost(checks),
            self.lasting,
            self.full_round,
            tuple(_classes(checks)),
            user.cost,
            user.usage,
            user.reused_cost,
        )


_NO_ANSWER = Answer(cost=0.0)


def reused_cost(checks: tuple[CheckResult, ...]) -> float | None:
    """What the cached replies of their judges cost when they were bought, at any depth."""
    cost: float | None = 0.0
    for check in checks:
        if check.reused_cost != 0 or check.children:
            cost = total_cost((cost, check.reused_cost, reused_cost(check.children)))
    return cost


def _named(checks: tuple[CheckResult, ...]) -> "Iterator[CheckOutcome]":
    for check in checks:
        if check.named:
            yield CheckOutcome(check.name, check.status, check.score)
        if check.children:
            yield from _named(check.children)


def _classes(checks: tuple[CheckResult, ...], outer: str = "") -> Iterator[tuple[str, str, str]]:
    for check in checks:
        if check.labels:
            yield check.name if check.named else outer, *check.labels
        elif check.kind == "all":
            yield from _classes(check.children, check.name if check.named else outer)


class CheckOutcome(Struct, frozen=True, array_like=True, gc=False):
    name: str
    status: Status | Literal["skipped"]
    score: float | None


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """A result without its texts: all that scores and gates need, and quick to read."""

    status: Status
    score: float | None = None
    repeat: int = 0
    latency: float | None = None
    target_cost: float | None = 0.0  # As if asked afresh; 0 when no answer came.
    usage: Usage | None = None
    judge_cost: float | None = 0.0
    judge_usage: Usage | None = None
    cached: bool = False
    served_by: str = ""
    members: tuple[MemberCall, ...] = ()
    checks: tuple[CheckOutcome, ...] = ()  # The named ones, at any depth.
    first_token: float | None = None
    reused_judge_cost: float | None = 0.0  # Beside `judge_cost`: that of cached replies.
    lasting: bool = False
    full_round: bool = False
    classes: tuple[tuple[str, str, str], ...] = ()  # A check's name, the expected and the given.
    user_cost: float | None = 0.0  # Of the simulated user, as for judges.
    user_usage: Usage | None = None
    reused_user_cost: float | None = 0.0

    @property
    def tokens(self) -> int | None:
        return self.usage.input + self.usage.output if self.usage else None

    @property
    def in_outage(self) -> bool:
        """Whether it failed while a member of its combo was down."""
        return self.status == "fail" and any(member.outage for member in self.members)

    @property
    def counts(self) -> bool:
        """Whether, as an extra ask, it tells anything of the case."""
        return self.status != "error" and not self.in_outage


class CaseInfo(Struct, frozen=True, array_like=True, gc=False):
    """What identifies a case in a stored run."""

    id: str
    position: int
    input_hash: str = ""
    grading_hash: str = ""
    name: str = ""
    tags: tuple[str, ...] = ()
    check_names: tuple[str, ...] = ()  # Of its named checks, at any depth.
    place: Place | None = None
    known_failure: str = ""
    judged: bool = False  # A model grades it or plays its user, so a fixed target's grade varies.
    classes: tuple[tuple[str, str], ...] = ()  # The name and the label of each class check.
    planted: str = ""  # As in Case.
    beyond_class: bool = False  # Beside a class check, it has others that can fail it.


class CaseInput(Record, frozen=True, kw_only=True, gc=False):
    """What a stored case asked."""

    messages: tuple[Message, ...] = ()
    vars: dict[str, Any] = {}  # Kept only when there are no messages.
    traits: dict[str, Any] = {}  # Its short variables, which may go with failing.
    extract: Any = None
    votes_on: dict[str, Any] | None = None  # As in a Request.
    user: User | None = None


class CaseRow(Struct, frozen=True, gc=False):
    """All that one target did on one case. Fewer outcomes than repeats: the rest are missing."""

    suite: str
    target: str
    case: CaseInfo
    repeats: int
    outcomes: tuple[Outcome, ...] = ()
    extras: tuple[Outcome, ...] = ()
    old: tuple[Outcome, ...] = ()  # The old version's; a pair shares its `repeat`.


class SuiteInfo(Record, frozen=True, kw_only=True):
    name: str
    targets: tuple[str, ...]
    cases: int  # Selected for the run. Fewer than `total`: a filter was on.
    total: int
    repeats: int = 1
    filtered_targets: tuple[str, ...] = ()
    skipped: str = ""
    skipped_cases: dict[str, str] = {}
    title: str = ""
    fingerprint: str = ""  # These three are as in Suite.
    asking_hash: str = field(default="", name="asking")
    setup_hash: str = field(default="", name="setup")


class TargetInfo(Record, frozen=True, kw_only=True):
    name: str
    provider: str
    model: str = ""
    settings: dict[str, Any] = {}  # As declared, without secrets.
    fingerprint: str = ""
    deterministic: bool = False
    members: tuple[str, ...] = ()
    matrix: str = ""  # As in TargetSpec.
    factors: dict[str, str] = {}


class Spend(Record, frozen=True, kw_only=True):
    """What a run really bought: shared and cached answers count once or not at all."""

    calls: int = 0
    cached: int = 0
    retries: int = 0
    cost: float = 0.0  # Of the calls with a known price.
    unpriced: int = 0

    @property
    def whole_cost(self) -> float | None:
        """None when some call has no known price."""
        return None if self.unpriced else self.cost

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{n: getattr(self, n) + getattr(other, n) for n in self.__struct_fields__})


class AppFiles(Record, frozen=True, kw_only=True):
    """The files of the user's app as a run found them: hashes, by name from the project's root."""

    place: str = ""  # Stands for the machine and the folder.
    taken: float = 0
    tree: str = ""  # In git, that of HEAD.
    edited: dict[str, str] = {}  # Tracked files that were not as in `tree`.
    paths: tuple[str, ...] = ()
    # Files that `paths` names or that were read: those that another machine may have too,
    named: dict[str, str] = {}
    local: dict[str, str] = {}  # and those that count only in this place,
    untracked: dict[str, str] = {}  # as do these, which the app may have read unseen.
    further_off: str = ""  # One hash for the rest of those, if they are too many.
    inputs: tuple[str, ...] = ()  # Known to be read.
    written: tuple[str, ...] = ()


class Run(Record, frozen=True, kw_only=True):
    id: str
    status: RunStatus
    started: str  # ISO 8601, UTC.
    finished: str | None = None
    label: str = ""
    suites: tuple[SuiteInfo, ...] = ()
    targets: tuple[TargetInfo, ...] = ()
    judges: tuple[TargetInfo, ...] = ()
    selection: Selection = Selection()
    shard: tuple[int, int] | None = None  # K of N. It lists every case, and answers its share.
    stopped: str = ""  # Why it ended before its last case, in words.
    spend: Spend = Spend()
    evalfile: str = ""
    git_commit: str = ""
    version: str = ""
    origin: str = ""  # Such as "regrade of 3f2a9c1b".
    concurrency: int | None = None  # As the command line or request set it.
    group: str = ""  # Shared by runs that were started together, to be compared.
    app: AppFiles | None = None
    against_identity: str = ""  # Of the old version whose answers it holds.
    gated: bool = False  # `check` started it, so `check` is what goes on with it.

    @property
    def is_finished(self) -> bool:
        """It asked all that it meant to: every case, or enough of them for a verdict."""
        return self.status == "completed" or self.stopped.startswith(SETTLED)

    @property
    def seconds(self) -> float | None:
        """From its start to its end, if it has one."""
        if not self.finished:
            return None
        start, end = map(datetime.fromisoformat, (self.started, self.finished))
        return (end - start).total_seconds()

    @property
    def expected(self) -> int:
        """How many results a whole run has."""
        return sum(suite.cases * suite.repeats * len(suite.targets) for suite in self.suites)


def share_of(shard: tuple[int, int] | None, suite_number: int) -> Callable[[int], bool]:
    """Which positions of a suite a shard answers.

    Each suite begins at another shard, or the first would get every suite of one case.
    """
    number, count = shard or (1, 1)
    return lambda position: (position + suite_number) % count == number - 1


class RunRows(Protocol):
    """A run as analysis reads it. The store provides it, so analysis does no I/O of its own."""

    @property
    def run(self) -> Run: ...

    def rows(
        self, suite: str, target: str, *, by_id: bool = False, start: int = 0
    ) -> Iterator[CaseRow]:
        """A row for each selected case, answered or not: in case order, or sorted by id.

        Cases whose position is before `start` are left out.
        """

    def result(self, suite: str, target: str, position: int, repeat: int = 0) -> Result | None: ...

    def case_input(self, suite: str, position: int) -> CaseInput: ...
