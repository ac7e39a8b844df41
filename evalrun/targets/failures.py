"""Calls that gave no answer, and telling a broken target from a flaky one."""

from evalrun.core.calls import Answer
from evalrun.core.errors import TargetError

# How many calls in a row must fail for good before the rest are spared.
_FEW = 3
_TIMEOUTS = 12
_FAULTS = 64  # A server error may be the case's own doing, and like cases come in runs.
_REFUSED_ATTEMPTS = 20
_FAILED_SHARE = 0.8


class Failure(TargetError):
    """A target's last word on a request. A combo is charged its `latency` and what was billed."""

    def __init__(
        self,
        message: str,
        *,
        latency: float | None = 0.0,
        billed: Answer | None = None,
        lasting: bool = False,
        passing: bool = False,
        done: Answer | None = None,
    ) -> None:
        super().__init__(message, billed=billed)
        self.latency = latency
        self.lasting = lasting  # The same request would end the same way.
        self.passing = passing  # It was an outage, of a kind that ends by itself.
        self.done = done  # The steps of an app that had begun, or that they are unknown.


class Disagreement(Failure):
    """A vote fell short of its quorum, though none of its members broke."""


class Overdue(TargetError):
    """An attempt ran past its deadline."""


class Breaker:
    """Watches the calls to one model since its last answer."""

    def __init__(self) -> None:
        self.broken = ""  # The message that every later call fails with.
        self.passing = False  # Whether that is an outage.
        self.answers = self.in_flight = 0
        self.throttled_since: float | None = None  # On the event loop's clock.
        self._attempts = self._attempts_before = 0
        self._failed = self._lost = self._hopeless = 0

    def answered(self) -> None:
        self.answers += 1
        self.throttled_since = None
        self._attempts_before = self._attempts
        self._failed = self._lost = self._hopeless = 0

    def sent(self) -> int:
        """Count an attempt, and give its number."""
        self._attempts += 1
        return self._attempts

    def failed(self, attempt: int) -> None:
        self._failed += attempt > self._attempts_before

    def trips_on(self, error: TargetError) -> bool:
        """Note a call that has had its last attempt, and say whether all later ones would fail."""
        if error.fatal or error.unreachable:
            self._hopeless += 1
            return self._hopeless >= _FEW
        if not error.retry:
            return False
        self._lost += 1
        # Failures come back sooner than answers, so those still under way count as well.
        if self._failed < _FAILED_SHARE * (self._attempts - self._attempts_before):
            return False
        if error.throttled:
            return self._lost >= _FEW and self._failed >= _REFUSED_ATTEMPTS
        return self._lost >= (_TIMEOUTS if isinstance(error, Overdue) else _FAULTS)
