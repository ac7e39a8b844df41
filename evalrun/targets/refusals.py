"""How many calls at once a server accepts without answering 429."""

_PROBE_AFTER = 50  # Answers for each slot won back, so 2% of calls are refused at a steady limit.
_LIFTED_AFTER = 100  # Answers in a row; slots then reopen as fast as answers come.
_MOST_RANDOM = 0.45  # A greater share of refusals is taken for a real limit.
_RARE = 0.15
_MOST_EXCESS = 8


class Refusals:
    """Each refusal closes a slot, which settles on a real limit at once. Slots reopen slowly.

    A server that refuses at random would close them all. It gives itself away by going on
    refusing some calls, yet accepting most, while the limit falls far: under a real limit, that
    much less ends the refusals. They are then ignored until they outnumber the accepted calls.
    """

    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self.random = False
        self._most = most
        self._calm = _LIFTED_AFTER  # Answers since the last refusal.
        self._high = 0  # The limit before the refusals now being counted.
        self._sent = 0
        self._refused = 0
        self._proof = 4  # The fewest refusals to judge by.
        self._guessed = False  # They were judged random with no slot left to close.
        self._excess = 0  # Of refused calls over accepted ones, lately.

    @property
    def cornered(self) -> bool:
        """No slot is left to close, so only waiting can slow the calls further."""
        return self.limit < 2 and not self.random

    def sent(self, slots: int) -> None:
        self._sent += 1
        self._excess = max(self._excess - 1, -slots)

    def answered(self) -> None:
        self._calm += 1
        step = 1 if self.random or self._calm > _LIFTED_AFTER else 1 / _PROBE_AFTER
        self.limit = min(self.limit + step, self._most)

    def refused(self, slots: int) -> None:
        """A call was refused while `slots` were allowed."""
        calm, self._calm = self._calm, 0
        if self.random:
            self._excess += 2
            if self._excess < _MOST_EXCESS + slots // 4:
                return
            self.random = False
            # At the floor, waiting makes a real limit look random too. Be slower to believe it.
            if self._guessed and slots < self._high + _MOST_EXCESS:
                self._proof, slots = self._proof * 4, 1
            self._count_from(slots)
        elif calm >= _PROBE_AFTER:
            self._count_from(slots)
        self._refused += 1
        self.limit = max(1.0, slots - 1.0)
        share = self._refused / max(self._sent, self._refused)
        fallen = self.limit <= max(1, self._high / (2 if share < _RARE else 3))
        if fallen and self._refused >= self._proof:
            self.random = share < _MOST_RANDOM
            if self.random:
                self._guessed, self._excess, self.limit = self.limit < 2, 0, float(self._high)
            else:
                self._count_from(slots)

    def _count_from(self, slots: int) -> None:
        self._high, self._sent, self._refused = slots, 0, 0
