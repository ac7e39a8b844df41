"""What all the targets of one run have in common."""

import time
from collections.abc import Callable
from itertools import count

from evalrun.core.calls import Journal
from evalrun.core.secrets import Secrets
from evalrun.targets.ledger import Ledger

_QUIET_SECONDS = 15.0


class Context:
    def __init__(
        self,
        journal: Journal,
        secrets: Secrets,
        ledger: Ledger,
        notify: Callable[[str], None],
        *,
        cache: bool,
        offline: bool,
    ) -> None:
        self.journal = journal
        self.secrets = secrets
        self.ledger = ledger
        self.cache = cache
        self.offline = offline
        self.call_numbers = count()
        self.resting = 0  # Calls that are waiting to be tried again.
        self._notify = notify
        self._quiet_until: dict[str, float] = {}

    def say(self, topic: str, message: str, *, quiet_for: float = _QUIET_SECONDS) -> None:
        """Tell the user, then keep quiet on that topic for a while."""
        now = time.monotonic()
        if now >= self._quiet_until.get(topic, 0.0):
            self._quiet_until[topic] = now + quiet_for
            self._notify(self.secrets.mask(message))
