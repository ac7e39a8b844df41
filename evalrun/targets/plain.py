"""A target that is not a combo: answers are shared, recalled or bought."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from evalrun import providers
from evalrun.core.calls import Answer, Request
from evalrun.core.codec import digest
from evalrun.core.errors import TargetError
from evalrun.core.plan import TargetSpec
from evalrun.core.secrets import holds_secret
from evalrun.providers.base import IN_SESSION
from evalrun.targets.caller import Caller
from evalrun.targets.failures import Failure
from evalrun.targets.ledger import Context
from evalrun.targets.prices import PriceList
from evalrun.targets.reuse import max_age
from evalrun.targets.specs import identity, is_observed, with_own_prompt, with_own_settings


class FreeTarget:
    """Answers that cost nothing and come at once, so none of the machinery is needed."""

    def __init__(self, spec: TargetSpec, context: Context) -> None:
        self._spec = spec
        self._provider = providers.create(spec)
        self._context = context
        self._prices = PriceList(spec.price, None) if spec.price else None

    async def ask(self, request: Request) -> Answer:
        self._context.ledger.check()
        spec = self._spec
        own = await with_own_prompt(spec, request) if spec.system or spec.prompt else request
        try:
            answer = await self._provider.ask(own)
        except TargetError as error:
            raise Failure(str(error)) from None
        if self._prices:
            answer = await self._prices.priced(answer, "")
        return answer if own is request else replace(answer, asked=own.messages)


class PaidTarget:
    """Calls a model or the user's code, unless the answer has been bought already."""

    def __init__(
        self,
        spec: TargetSpec,
        sample: tuple[int, ...],
        caller: Caller,
        context: Context,
        *,
        is_code: bool,
    ) -> None:
        self._spec = spec
        self._id = digest(identity(spec), sample)
        self._caller = caller
        self._context = context
        self._is_code = is_code
        self._is_function = "function" in spec.settings
        self._is_observed = is_observed(spec)
        self._sample = sample
        self._max_age = max_age(spec, context, is_app=is_code)

    async def ask(self, request: Request) -> Answer:
        spec = self._spec
        own = await with_own_prompt(spec, request) if spec.system or spec.prompt else request
        sent = with_own_settings(spec, own)
        if self._is_code and sent.conversation_id:
            # Two targets may be one service, which must not take them for one conversation.
            sent = replace(sent, conversation_id=digest(sent.conversation_id, self._id))
        key = self._key(sent)
        if sent.shared is None:
            answer = await self._obtain(key, sent)
        else:
            answer = await _once(sent, sent.shared, key, self._obtain)
        if not self._is_code and answer.model_calls is None and not answer.steps:
            answer = replace(answer, model_calls=1)
        return answer if own is request else replace(answer, asked=own.messages)

    def _key(self, request: Request) -> str:
        return digest(
            self._id,
            (request.suite, request.case_id, request.repeat),
            (request.model, request.params, request.tools, request.schema),
            (request.messages, request.embed, request.vars if self._is_code else None),
        )

    async def _obtain(self, key: str, request: Request) -> Answer:
        context = self._context
        context.ledger.check()
        age = None if request.fresh else self._max_age
        stored = context.journal.recall(key, age, own=request.once_a_run)
        if stored and _is_usable(stored, request):
            context.ledger.cached += stored.cached
            return await self._caller.prices.priced(stored, request.model)
        if self._is_observed:
            request = replace(request, sample=self._sample)
        elif context.options.get("offline"):
            raise Failure(f"offline, and no answer of {self._spec.name} to this request is stored")

        def keep(answer: Answer) -> None:
            # No secret is stored, and a masked answer could earn another grade.
            if not holds_secret(answer) and _is_usable(answer, request):
                context.journal.record(key, answer)

        if self._is_code and request.conversation_id and request.shared is not None:
            request = await self._in_a_live_session(request, request.shared)
        answer = await self._caller.buy(request, keep)
        if self._is_function:
            # In one turn of the loop the next call takes the slot, and in another it is sent.
            # The worker is then busy while this answer is graded.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        return answer

    async def _in_a_live_session(self, request: Request, shared: dict[str, Any]) -> Request:
        """Where the app remembers a conversation whose earlier turns came from the journal, it
        hears them again first. That takes a new id, as it may still know a part by the old one.
        """
        key, messages = f"session of {request.conversation_id}", request.messages
        if key not in shared:
            if request.followups and any(message.echo == IN_SESSION for message in messages):
                request = replace(request, conversation_id=secrets.token_hex(8))
                start = len(messages) - request.followups
                for end in range(start, len(messages)):
                    if messages[end].role == "assistant":
                        turn = replace(request, messages=messages[:end], followups=end - start)
                        await self._caller.buy(turn, lambda answer: None)
            shared[key] = request.conversation_id
        return replace(request, conversation_id=shared[key])


async def _once(
    request: Request,
    shared: dict[str, Any],
    key: str,
    obtain: Callable[[str, Request], Awaitable[Answer]],
) -> Answer:
    """The first to ask obtains the answer, or the failure, for all who ask the same."""
    while type(entry := shared.get(key)) is list:
        entry.append(done := asyncio.Event())
        await done.wait()
    if isinstance(entry, Answer):
        return entry
    if entry:
        raise entry
    waiting: list[asyncio.Event] = []
    shared[key] = waiting
    try:
        answer = await obtain(key, request)
        if _is_usable(answer, request):
            shared[key] = answer
        return answer
    except Failure as failure:
        shared[key] = failure
        raise
    finally:
        if shared[key] is waiting:
            del shared[key]
        for done in waiting:
            done.set()


def _is_usable(answer: Answer, request: Request) -> bool:
    return request.usable is None or request.usable(answer)
