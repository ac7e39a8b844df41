"""Requests and replies, in OmniRoute's field names. Its rates are whole percentages."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

Name = Annotated[str, Meta(min_length=1, max_length=300)]
TargetType = Literal["suite-default", "model", "combo"]


class Shape(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class TargetChoice(Shape, frozen=True, kw_only=True):
    type: TargetType = "suite-default"
    id: Name | None = None


class RunRequest(Shape, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With `outputs`, grade them. With `model` or `combo`, queue a run. Else run and wait."""

    suite_id: Name
    model: Name | None = None
    combo: Name | None = None
    tag: Name | None = None
    concurrency: Annotated[int, Meta(ge=1, le=4096)] | None = None
    target: TargetChoice | None = None
    compare_target: TargetChoice | None = None
    api_key_id: str | None = None
    outputs: Annotated[dict[str, str], Meta(min_length=1)] | None = None
    wait: bool | None = None


class Operation(Shape, frozen=True, kw_only=True):
    op: Literal["cancel"]


class Target(Shape, frozen=True, kw_only=True):
    type: TargetType
    id: str | None
    key: str
    label: str
    description: str = ""


class Summary(Shape, frozen=True, kw_only=True):
    total: int
    passed: int
    failed: int  # With the errors.
    errors: int
    pass_rate: int


class Result(Shape, frozen=True, kw_only=True):
    case_id: str
    case_name: str
    passed: bool
    status: str
    duration_ms: int
    details: dict[str, str]
    error: str | UnsetType = UNSET
    id: str
    score: float | None
    input: str
    output: str | None
    target: str


class Progress(Shape, frozen=True, kw_only=True):
    completed: int
    total: int


class Run(Shape, frozen=True, kw_only=True):
    id: str
    status: str
    run_group_id: str | None
    suite_id: str
    suite_name: str
    target: Target
    model: str
    api_key_id: None = None
    summary: Summary
    passed: int
    total: int
    score: float  # From 0 to 1.
    verdict: str | None
    stopped: str | None
    progress: Progress
    duration: int | None  # Milliseconds.
    created_at: str
    started_at: str
    avg_latency_ms: int | UnsetType = UNSET
    results: list[Result] | UnsetType = UNSET
    outputs: dict[str, str] | UnsetType = UNSET
    next_offset: int | UnsetType = UNSET  # Set when there are more results.
    breakdown: dict[str, float] | UnsetType = UNSET  # By tag and named check, from 0 to 1.


class SuiteRate(Shape, frozen=True, kw_only=True):
    id: str
    name: str
    pass_rate: int


class Scorecard(Shape, frozen=True, kw_only=True):
    suites: int
    total_cases: int
    total_passed: int
    overall_pass_rate: int
    per_suite: list[SuiteRate]


class Graded(Shape, frozen=True, kw_only=True):
    suite_id: str
    suite_name: str
    results: list[Result]
    summary: Summary


class Finished(Shape, frozen=True, kw_only=True):
    id: str
    status: str
    suite_id: str
    run_group_id: str | None
    runs: list[Run]
    scorecard: Scorecard | None
    recent_runs: list[Run]
    history_scorecard: Scorecard | None


class Suite(Shape, frozen=True, kw_only=True):
    id: str
    name: str
    description: str
    source: str
    case_count: int
    samples: int
    rubric: str
    cases: list[dict[str, Any]] | UnsetType = UNSET
    settings: dict[str, Any] | UnsetType = UNSET  # What else a suite of ours sets.
    created_at: str | UnsetType = UNSET
    updated_at: str | UnsetType = UNSET


class Overview(Shape, frozen=True, kw_only=True):
    suites: list[Suite]
    recent_runs: list[Run]
    scorecard: Scorecard | None
    targets: list[Target]
    api_keys: tuple[()] = ()
    items: list[Run]


class History(Shape, frozen=True, kw_only=True):
    scorecard: Scorecard | None
    runs: list[Run]


class SuiteList(Shape, frozen=True, kw_only=True):
    items: list[Suite]


class OneSuite(Shape, frozen=True, kw_only=True):
    suite: Suite


class Success(Shape, frozen=True, kw_only=True):
    success: bool = True
