"""A plan: the evalfile checked, resolved and narrowed to what one run will do."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from evalrun.core.calls import Message, Record, Tool
from evalrun.core.errors import Place
from evalrun.core.prompts import Prompt


class CheckSpec(Record, frozen=True, kw_only=True, gc=False):
    """One check of one case, with its templates rendered and its paths made absolute."""

    kind: str
    value: Any = None
    options: dict[str, Any] = {}  # The kind's own; durations are seconds.
    children: "tuple[CheckSpec, ...]" = ()  # Of `not`, `any` and `all`.
    name: str = ""
    weight: float = 1.0
    gate: bool = True
    extract: Any = None  # As in the evalfile. "none" switches the case's own off.
    field: str = ""
    judges: tuple[str, ...] = ()  # Keys of Plan.judges: one, a panel, or the embedder.
    place: Place | None = None


class Turn(Record, frozen=True, kw_only=True):
    message: Message
    checks: tuple[CheckSpec, ...] = ()


class User(Record, frozen=True, kw_only=True):
    """A simulated user, with its templates rendered."""

    goal: str
    persona: str = ""
    max_turns: int
    opens: bool  # Whether it writes the first message too, as the case has none.
    model: str  # A key of Plan.judges.


class Case(Record, frozen=True, kw_only=True, gc=False):
    id: str
    position: int  # In the unfiltered suite, from 0.
    # The opening of the conversation, with the suite's templates rendered. In a scripted
    # conversation it ends with the first turn. Empty when only `vars` are given.
    messages: tuple[Message, ...] = ()
    turns: tuple[Turn, ...] = ()
    checks: tuple[CheckSpec, ...] = ()  # The suite's, then its own; on the last answer.
    vars: dict[str, Any] = {}
    name: str = ""
    tags: tuple[str, ...] = ()  # With the suite's.
    extract: Any = None  # Its own, else the suite's.
    pass_score: float | None = None
    model: str = ""  # For a target that names none.
    params: dict[str, Any] = {}
    trim_reply: bool = False  # Its checks see a live reply trimmed, and a recorded one as it is.
    skip: str = ""  # Why it is not asked. A plan holds no such case.
    known_failure: str = ""  # Why no gate on quality counts it.
    input_hash: str = ""  # Of the case's own input; the suite's prompt is no part of it.
    grading_hash: str = ""  # Of its checks, their code and their judges; not of their places.
    place: Place | None = None
    files: dict[str, tuple[str, ...]] = {}  # The URLs of what a target's own prompt names.
    later: "tuple[Case, ...]" = ()  # Under `repeats_of`: the case as each further row has it.
    user: User | None = None  # In place of `turns`.
    tool_results: dict[str, str] = {}  # By name, those of the suite's tools that are templates.
    planted: str = ""  # Of a variant that `inject` made: the style of its instruction.


def every_check(specs: tuple[CheckSpec, ...], turns: tuple[Turn, ...]) -> tuple[CheckSpec, ...]:
    return specs + tuple(check for turn in turns for check in turn.checks) if turns else specs


def walk(specs: Iterable[CheckSpec]) -> list[CheckSpec]:
    """Each check, and each check inside one."""
    found = []
    for spec in specs:
        found.append(spec)
        if spec.children:
            found += walk(spec.children)
    return found


def all_checks(case: Case) -> Sequence[CheckSpec]:
    """The checks of a case and of its turns, at any depth."""
    if not case.turns:
        for spec in case.checks:
            if spec.children:
                break
        else:
            return case.checks
    return walk(every_check(case.checks, case.turns))


class Price(Record, frozen=True, kw_only=True):
    """Dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None


class Combo(Record, frozen=True, kw_only=True):
    strategy: str
    members: "tuple[TargetSpec, ...]"
    weights: tuple[float, ...] = ()
    routes: dict[str, int] = {}  # For `by-tag`: the index of each tag's member, as written.
    # For `cascade`. Values and options are templates still: they are rendered for each request.
    accept: tuple[CheckSpec, ...] = ()
    extract: Any = None
    quorum: int = 0  # For `vote`: fewer members in agreement than this is no answer.
    fuser: "TargetSpec | None" = None  # For `fusion`: the evalfile's `judge` key.


class TargetSpec(Record, frozen=True, kw_only=True):
    name: str
    provider: str  # "combo" when `combo` is set.
    model: str = ""
    # The provider's own keys (base_url, api_key_env, headers, stream, url, body, function, ...)
    # with ${VAR} expanded and paths absolute. It may hold secrets, so it is never stored.
    # For `recorded`, `answers` maps case id to answer in place of `file`.
    settings: dict[str, Any] = {}
    declared: dict[str, Any] = {}  # As written, without secrets: this is stored.
    folder: str = "."  # Of the file that declares it.
    system: Prompt | None = None
    prompt: Prompt | None = None
    params: dict[str, Any] = {}
    timeout: float = 300.0
    retries: int = 4
    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    price: Price | None = None
    cache: float | None = None  # Seconds.
    version: str = ""  # The user's word for the state of their app.
    combo: Combo | None = None
    matrix: str = ""  # The declared target whose `matrix` made this one,
    factors: dict[str, str] = {}  # and the label of this one's value for each of its keys.
    # A hash of all that can change an answer (address, model, parameters, prompts, code files,
    # members), and of nothing else: not the name, keys, limits or price.
    fingerprint: str = ""
    place: Place | None = None

    @property
    def deterministic(self) -> bool:
        """Whether asking again is sure to give the same answer."""
        if self.combo:
            fuser = [self.combo.fuser] if self.combo.fuser else []
            return all(member.deterministic for member in [*self.combo.members, *fuser])
        return self.provider in ("recorded", "echo")


class Suite(Record, frozen=True, kw_only=True):
    name: str
    cases: Sequence[Case]  # Those that the filters kept. Read from disk on demand.
    total: int  # Before filters.
    targets: tuple[str, ...]  # Keys of Plan.targets.
    filtered_targets: tuple[str, ...] = ()  # Declared for it, but left out of this run.
    skipped: str = ""  # Why the whole suite is left out of this run; it then has no cases.
    skipped_cases: dict[str, str] = {}  # Why, by id. They are not among `total`.
    answer_columns: frozenset[str] = frozenset()  # Variables that recorded targets answer from.
    title: str = ""
    description: str = ""
    repeats: int = 1
    tools: tuple[Tool, ...] = ()
    max_steps: int = 8
    latency_limit: float | None = None  # Of its strictest `latency` check.
    params: dict[str, Any] = {}
    fingerprint: str = ""  # Of the selected cases as rendered, and of the settings above.
    asking_hash: str = ""  # The same, without the checks.
    setup_hash: str = ""  # Of that, just the tools, models and parameters.
    place: Place | None = None


class Threshold(Record, frozen=True, kw_only=True):
    """One rule of one `thresholds` entry. Empty selectors select all."""

    rule: str
    limit: float  # Rates are fractions, times seconds, costs dollars.
    suites: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # A case with any of them.
    check: str = ""
    k: int = 0  # For a rule on k asks of a case,
    label: str = ""  # and for one on a class.
    place: Place | None = None


class Selection(Record, frozen=True, kw_only=True):
    """The command-line options that decide what a plan holds."""

    suites: tuple[str, ...] = ()  # Declared, built-in or stored names, or suite files.
    targets: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    combos: tuple[str, ...] = ()
    judge: str | None = None
    tags: tuple[str, ...] = ()
    exclude_tags: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    sample: int | None = None
    changed: str | None = None
    repeats: int | None = None
    outputs: str | dict[str, Any] | None = None  # A file, or its content: case id to answer.
    against: str | None = None  # A git revision, or @TARGET.


class AppSources(Record, frozen=True, kw_only=True):
    """What the evalfile tells of where the user's own app lies."""

    is_run: bool = False  # As a target, a judge, a tool or a prompt.
    out_of_sight: bool = False  # Some of it runs in no worker that tells what it reads.
    is_open: bool = False  # Some suite of an evalfile runs it with no `paths`.
    files: tuple[Path, ...] = ()  # Those that its targets name or import.
    paths: tuple[str, ...] = ()  # Absolute globs.
    paths_changed: float = 0  # Answers from before this time had other files under `paths`.
    # These say how it is tested, and are no part of it.
    eval_files: tuple[Path, ...] = ()
    eval_globs: tuple[str, ...] = ()


class OldVersion(Record, frozen=True, kw_only=True):
    """What `--against` names, ready to be asked beside today's targets."""

    source: str  # As the user named it.
    identity: str  # A commit or a fingerprint: answers of two identities are never mixed.
    targets: dict[str, TargetSpec]  # By the name of today's target that each is compared with.
    # Today's cases and checks, at their positions, with the old prompts, tools and parameters.
    suites: dict[str, Suite]
    judges: dict[str, TargetSpec] = {}  # Those that its cascades call.
    # Whether it lacks a case, by suite, target and id.
    added: Callable[[str, str, str], bool] = lambda suite, target, case: False
    removed: dict[str, tuple[str, ...]] = {}  # By suite, the ids of the cases that only it has.


class Plan(Record, frozen=True, kw_only=True):
    evalfile: Path | None
    root: Path  # The evalfile's folder, else the working folder.
    suites: tuple[Suite, ...]  # In file order, skipped ones included.
    targets: dict[str, TargetSpec]  # Those under test, in file order.
    judges: dict[str, TargetSpec] = {}  # What checks call; the embedder and the user's model too.
    thresholds: tuple[Threshold, ...] = ()
    baseline: Path | None = None
    selection: Selection = Selection()
    app: AppSources = AppSources()
    old: OldVersion | None = None

    @property
    def called(self) -> list[TargetSpec]:
        """The targets, their old versions, and the judges."""
        return [*self.asked, *self.all_judges.values()]

    @property
    def all_judges(self) -> dict[str, TargetSpec]:
        return self.judges | self.old.judges if self.old else self.judges

    @property
    def asked(self) -> list[TargetSpec]:
        return [*self.targets.values(), *(self.old.targets.values() if self.old else ())]
