"""A test of a mean that stays valid however often one looks."""

# Each bet supposes that the true mean lies this far along the way from the limit to 1.
_BETS = (0.015, 0.05, 0.11, 0.19, 0.3, 0.5, 0.9)
_BOLDEST = 0.98  # Below 1, so that no draw takes a bet's whole stake.


class MeanAbove:
    """Evidence that `population` values from 0 to 1 have a mean above `limit`.

    The values come in random order, without replacement. `evidence` is the mean wealth of a few
    bets, each of which is fair or worse unless the mean is above the limit. By Ville's
    inequality it then reaches 1/alpha, at any time at all, with a chance of at most alpha.
    """

    def __init__(self, population: int, limit: float) -> None:
        self._left = population
        self._needed = population * limit  # What the undrawn values sum to at the limit.
        self._slack = population * 1e-9  # Rounding must not lift an exact tie over the limit.
        self._surpluses = [population * (1 - limit) * bet for bet in _BETS]
        self._wealth = [1.0] * len(_BETS)
        self.evidence = 1.0

    def observe(self, value: float) -> None:
        left, fair = self._left, self._needed / self._left
        self._left -= 1
        self._needed -= value
        if self._needed < -self._slack:
            self.evidence = float("inf")
        elif 1e-9 < fair < 1 - 1e-9:
            gain = (value - fair) / (fair * (1 - fair))
            most = _BOLDEST * (1 - fair)
            self._wealth = [
                wealth * (1 + gain * min(surplus / left, most))
                for wealth, surplus in zip(self._wealth, self._surpluses, strict=True)
            ]
            self.evidence = sum(self._wealth) / len(_BETS)
