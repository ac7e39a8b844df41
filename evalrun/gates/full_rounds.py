"""Rounds of all of a gate's cases, for rules on a mean that chance could tip."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

from evalrun.gates.rule import Wanted

_MOST_ROUNDS = 16
_ENOUGH_ASKS = 400  # A larger suite gets fewer rounds.


class Depths:
    """The positions of cases, by how many full rounds have given them a value."""

    def __init__(self) -> None:
        self.positions: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))


class FullRounds:
    """How far the rounds of one gate have come."""

    def __init__(self, parts: Iterable[Depths]) -> None:
        self._parts = [each for part in parts for each in part.positions.items()]
        self.cases = sum(len(positions) for _, positions in self._parts)
        self.done = min((depth for depth, _ in self._parts), default=0)
        self.begun = max((depth for depth, _ in self._parts), default=0)
        self.most = max(2, min(_MOST_ROUNDS, _ENOUGH_ASKS // max(1, self.cases)))

    def up_to(self, depth: int, *, paired: bool = False, guarded: bool = False) -> Sequence[Wanted]:
        return [
            Wanted("full", positions, depth - done, paired, guarded)
            for done, positions in self._parts
            if done < depth
        ]
