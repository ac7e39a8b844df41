"""A case's simulated user, from its own `user` and its suite's."""

from collections.abc import Mapping
from typing import Any

from evalrun.config.checks import Judges
from evalrun.config.document.nodes import Map, Mistakes, bare, row_like
from evalrun.config.prompts import variables_in
from evalrun.core.calls import Message
from evalrun.core.errors import Place
from evalrun.core.plan import User
from evalrun.core.templates import render

MAX_TURNS = 10
_TEXTS = ("goal", "persona")


def opens(opening: tuple[Message, ...]) -> bool:
    """Whether the first thing to be answered is left to the user."""
    return not opening or opening[-1].role in ("system", "assistant")


class Users:
    def __init__(self, suite: Map, judges: Judges, mistakes: Mistakes) -> None:
        self._judges, self._mistakes = judges, mistakes
        self.template: dict[str, Any] = bare(suite.get("user", {}))
        self.place = suite.where_key("user") if "user" in suite else None
        self._unused = set(self.template)
        sources = (self.template[key] for key in _TEXTS if key in self.template)
        self.names = frozenset[str]().union(
            *(variables_in(source, self.place, mistakes) for source in sources)
        )

    def of(
        self,
        case: Mapping[str, Any],
        scope: dict[str, Any],
        place: Place,
        opening: tuple[Message, ...],
    ) -> User | None:
        """Each key is the case's own, else the suite's. Raises TemplateError."""
        if "turns" in case:
            if "user" in case:
                self._mistakes.add("a case has 'user' or 'turns', not both", place)
            return None
        if "user" not in case and self.place is None:
            return None
        keys = dict(case.get("user", {}))
        for key in self.template.keys() - keys.keys():
            self._unused.discard(key)
            keys[key] = render(self.template[key], scope) if key in _TEXTS else self.template[key]
        if not keys.get("goal", "").strip():
            message = "this case's user has no goal"
            hint = "give 'user' a goal, in the case or in its suite"
            self._mistakes.add(message, place, hint, like=row_like(message, place))
        return User(
            goal=keys.get("goal", ""),
            persona=keys.get("persona", ""),
            max_turns=int(keys.get("max_turns", MAX_TURNS)),
            opens=opens(opening),
            model=self._judges.judge("user_model", None, place),
        )

    def finish(self) -> None:
        if self.template and self._unused == self.template.keys():
            hint = "each has turns, or a whole user of its own"
            self._mistakes.add("no case would get this user", self.place, hint)
