"""How many calls at once a server accepts without answering 429."""

_PROBE = 0.02  # Slots won back per answer, and so the share of calls refused at a steady limit.
_CALM = 100  # Answers in a row after which the limit is taken to have lifted.
_WINDOW = 40  # Calls over which random refusals are confirmed.
_RANDOM_SHARES = 0.05, 0.5


class Refusals:
    """Each refusal closes a slot, which settles on a real limit at once. Slots reopen slowly.

    A server that refuses at random would close them all. It gives itself away by accepting most
    calls while the limit falls to a third: under a real limit, that much less ends the refusals.
    Slots then reopen as fast as answers come.
    """

    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self._most = most
        self._random = False
        self._calm = _CALM
        self._high = 0  # The limit before the refusals now being counted; 0 if there are none.
        self._sent = 0
        self._refused = 0

    @property
    def cornered(self) -> bool:
        """No slot is left to close, so only waiting can slow the calls further."""
        return self.limit < 2 and not self._random

    def sent(self) -> None:
        self._sent += 1

    def answered(self) -> None:
        self._calm += 1
        step = 1 if self._random or self._calm > _CALM else _PROBE
        self.limit = min(self.limit + step, self._most)
        if self._calm > _CALM:
            self._random = False
            self._count_from(0)

    def refused(self, slots: int) -> None:
        """A call was refused while `slots` were allowed."""
        if not self._high or (slots > self._high and not self._random):
            self._count_from(slots)
        self._calm = 0
        self._refused += 1
        self.limit = max(1.0, slots - 1.0)
        least, most = _RANDOM_SHARES
        share = self._refused / max(self._sent, self._refused)
        if self._random:
            if self._sent >= _WINDOW:
                self._random = share < most
                self._count_from(slots)
        elif self._refused >= 4 and self.limit <= max(1, self._high / 3):
            self._random = least < share < most
            if self._random:
                self.limit = float(self._high)
            self._count_from(int(self.limit))

    def _count_from(self, slots: int) -> None:
        self._high, self._sent, self._refused = slots, 0, 0
