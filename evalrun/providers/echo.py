"""The `echo` provider: it returns the last user message."""

from evalrun.core.calls import Answer, Request
from evalrun.core.plan import TargetSpec
from evalrun.providers.base import Description, Provider


class Echo(Provider):
    @classmethod
    def describe(cls, spec: TargetSpec) -> Description:
        return Description(kind="free")

    async def ask(self, request: Request) -> Answer:
        return Answer(text=request.last_user_text, finish_reason="stop", cost=0.0)
