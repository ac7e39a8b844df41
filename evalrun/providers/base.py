"""What every provider offers."""

from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar, Literal

from evalrun.core.calls import Answer, Record, Request
from evalrun.core.plan import TargetSpec

Problems = Iterator[tuple[str, str]]  # A setting's key, and what is wrong with it.
# The `echo` of an answer after which the app remembers the conversation: by a cookie, or by its id.
IN_SESSION = {"cookies": True}


def remembers(given: Collection[str]) -> bool:
    """Whether an app that reads these variables must keep a conversation's history itself."""
    return "conversation_id" in given and "messages" not in given


class Description(Record, frozen=True, kw_only=True):
    """What can be known of a target without calling it."""

    # "api" adapts its pace and may cost money; "code" is the user's own; "free" calls nothing.
    kind: Literal["api", "code", "free"]
    endpoint: str = ""  # Without credentials or query. Equal endpoints share their limits.
    vendor: str | None = None  # Its id in genai-prices, only on the vendor's own endpoint.
    secrets: tuple[str, ...] = ()
    missing_key: str = ""  # Why no call can be signed in.


class Provider:
    """Its class methods look only at the settings: they need no key and no network."""

    def __init__(self, spec: TargetSpec) -> None:
        self.spec = spec
        self.reasoning_tags = spec.settings.get("reasoning_tags")

    takes: ClassVar[tuple[str, ...]] = ()
    requires: ClassVar[tuple[str, ...]] = ()
    keeps_time: ClassVar[bool] = False  # It applies the timeout, and states the latency, itself.

    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        return Description(kind="code")

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        """Problems other than a missing or foreign key."""
        return iter(())

    @classmethod
    def templates(cls, spec: TargetSpec) -> Iterator[str]:
        return iter(())

    async def start(self, variables: Mapping[str, str]) -> None:
        """Before the first attempt, and outside its time: start what `start` names."""

    async def ask(self, request: Request) -> Answer:
        """Make one attempt, or raise TargetError."""
        raise NotImplementedError

    async def aclose(self) -> None:
        """Release connections."""
