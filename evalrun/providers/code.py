"""The `python`, `javascript` and `exec` providers: the user's own function or command answers."""

import os

from msgspec.structs import replace

from evalrun import workers
from evalrun.core.calls import Answer, Request
from evalrun.core.codec import encode, well_formed
from evalrun.core.errors import TargetError, UserCodeError
from evalrun.core.plan import TargetSpec
from evalrun.core.prompts import as_dict
from evalrun.core.text import shorten
from evalrun.providers.base import IN_SESSION, Problems, Provider, remembers
from evalrun.providers.outputs import answer_from
from evalrun.providers.replies import load
from evalrun.workers.commands import (
    environment_in,
    folders_of,
    program_problem,
    run_command,
    shown_command,
)

OFFERED = ("messages", "vars", "case_id", "conversation_id", "params")


class Function(Provider):
    takes = ("function", "processes", "observe")
    requires = ("function",)
    keeps_time = True

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        self._reference = spec.settings["function"]
        self._source = workers.shown(self._reference)
        self._processes = int(spec.settings.get("processes", 1))
        self._pool = workers.current()
        self._named = self._pool.named(self._reference, OFFERED)

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        reference = spec.settings["function"]
        for key in ("processes", "observe"):
            if spec.settings.get(key) and not workers.file_of(reference):
                yield key, "a callable runs in your own process; name it as file.py:name"
        try:
            workers.current().load(reference, OFFERED)
        except UserCodeError as error:
            yield "function", str(error)

    async def ask(self, request: Request) -> Answer:
        offered = {name: getattr(request, name) for name in self._named}
        if "messages" in offered:
            offered["messages"] = [as_dict(message) for message in request.messages]
        call = workers.Call(
            self._reference,
            (request.last_user_text,),
            offered,
            self.spec.timeout,
            strict=True,
            conversation=request.conversation_id,
            processes=self._processes,
            fresh=request.repeat + 1 if request.fresh else 0,
            context=request.watch and request.watch.token,
            again=request.watch.start_over if request.watch else None,
        )
        try:
            returned, seconds = await self._pool.call(call)
        except UserCodeError as error:
            raise TargetError(str(error)) from None
        answer = answer_from(returned, self._source, request, self.reasoning_tags)
        echo = IN_SESSION if remembers(self._named) else answer.echo
        return replace(answer, latency=seconds, echo=echo)


class Command(Provider):
    takes = ("command", "format", "observe")
    requires = ("command",)

    @classmethod
    def validate(cls, spec: TargetSpec) -> Problems:
        if problem := program_problem(spec.settings["command"][0], spec.folder):
            yield "command", problem

    async def ask(self, request: Request) -> Answer:
        spec = self.spec
        command, as_json = spec.settings["command"], spec.settings.get("format") == "json"
        stdin = _json_line(request) if as_json else well_formed(request.last_user_text).encode()
        env = None
        if request.watch:
            env = environment_in(spec.folder) or dict(os.environ)
            env |= request.watch.variables(env, folders_of(command, spec.folder))
        try:
            printed = await run_command(command, stdin, spec.folder, spec.timeout, env)
        except UserCodeError as error:
            raise TargetError(str(error)) from None
        source = shown_command(command)
        if not as_json:
            # The last line break belongs to `print`, not to the answer.
            text = printed.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
            return answer_from(text, source, request, self.reasoning_tags)
        try:
            returned = load(printed.encode())
        except TargetError:
            raise TargetError(
                f"{source} must print one JSON value (logs go to stderr), "
                f"but printed {shorten(printed, 200)!r}"
            ) from None
        return answer_from(returned, source, request, self.reasoning_tags)


def _json_line(request: Request) -> bytes:
    given = {
        "messages": [as_dict(message) for message in request.messages],
        "vars": request.vars,
        "case_id": request.case_id,
        "conversation_id": request.conversation_id,
    }
    return encode({**given, "params": request.params} if request.params else given) + b"\n"
