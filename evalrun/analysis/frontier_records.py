"""What `frontier` finds: each target, and each combo of them, as a point."""

from typing import Any, Literal

from msgspec import Struct

Kind = Literal["target", "vote", "agree", "cascade", "ceiling"]


class Figures(Struct, frozen=True, kw_only=True):
    """Calls, cost and latency are means for one result, without judges. None is unknown."""

    total: int
    passed: int
    pass_rate: float
    interval: tuple[float, float]
    calls: float | None
    cost: float | None
    latency: float | None


class Point(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    members: tuple[str, ...]
    choosing: Figures  # On the half of the cases that makes every choice.
    held_out: Figures  # On the other half, which no choice has flattered.
    overall: Figures
    dominated: bool = False  # Another is as good in quality, cost and latency, and better in one.
    target: dict[str, Any] | None = None  # A simulated combo, as the evalfile declares it.


class Frontier(Struct, frozen=True, kw_only=True):
    suite: str
    cases: int
    left_out: int  # Cases that some target lacks a grade for.
    points: tuple[Point, ...]  # Best first, on the choosing half.
    ceiling: Point  # A router that always knows who will be right.
    chosen: str  # The name of a point; "" when none reaches the pass rate asked for.
