"""The `python` provider: the user's own function answers."""

from copy import deepcopy

from evalrun.core import usercode
from evalrun.core.calls import Answer, Request
from evalrun.core.errors import TargetError, UserCodeError
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import as_dict
from evalrun.providers.base import Problems, Provider
from evalrun.providers.outputs import answer_from

_OFFERED = ("messages", "vars", "case_id", "conversation_id", "params")


class Function(Provider):
    takes = requires = ("function",)

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        self._reference = spec.settings["function"]
        self._source = usercode.shown(self._reference)

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        try:
            problem = usercode.mismatch(spec.settings["function"], _OFFERED)
        except UserCodeError as error:
            problem = str(error)
        if problem:
            yield "function", problem

    async def ask(self, request: Request) -> Answer:
        # Copies, so that a function which changes them cannot change what the checks see.
        offered = {
            "messages": [as_dict(message) for message in request.messages],
            "vars": _copied(request.vars),
            "case_id": request.case_id,
            "conversation_id": request.conversation_id,
            "params": _copied(request.params),
        }
        try:
            returned = await usercode.call(
                self._reference, request.last_user_text, offered=offered, timeout=self.spec.timeout
            )
        except UserCodeError as error:
            raise TargetError(str(error)) from None
        return answer_from(returned, self._source, structured=bool(request.schema))


def _copied(values: dict[str, object]) -> dict[str, object]:
    return {k: deepcopy(v) if isinstance(v, dict | list) else v for k, v in values.items()}
