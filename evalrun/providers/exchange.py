"""One call to a model API: build the request, send it, and read the reply into an Answer."""

import re
import time
from collections import Counter
from contextlib import aclosing
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from msgspec.structs import replace

from evalrun.core.calls import Answer, Request
from evalrun.core.codec import encode
from evalrun.core.errors import TargetError
from evalrun.core.plan import TargetSpec
from evalrun.providers import faults
from evalrun.providers.access import Access
from evalrun.providers.http import Connection
from evalrun.providers.replies import amount, finished, load, rate_of
from evalrun.providers.transport import Response
from evalrun.providers.vendors import VENDORS
from evalrun.providers.wires import wire_for
from evalrun.providers.wires.base import Wire

if TYPE_CHECKING:
    from evalrun.providers.clouds import Signer

_SCHEMA_REFUSALS = 3  # In a row, before a schema is blamed for errors that do not name it.


class Exchange:
    def __init__(self, spec: TargetSpec, access: Access) -> None:
        self._spec = spec
        self._vendor = VENDORS[spec.provider]
        self._access = access
        self._wire = wire_for(access.api, self._vendor, access.own_host)
        self._streams = bool(spec.settings.get("stream"))
        self._schema_refusals: Counter[tuple[str, bytes]] = Counter()  # By model and schema.
        self._may_leave_chat = access.api == "chat" and "api" not in spec.settings
        self._sent_to_responses: set[tuple[str, bool]] = set()  # A model, with or without tools.
        self._url = lru_cache(maxsize=64)(self._find_url)
        self._signer: Signer | None = None
        if access.signed:
            from evalrun.providers.clouds import AwsSigner, GoogleSigner

            google = spec.provider == "vertex"
            self._signer = GoogleSigner() if google else AwsSigner(access.region, access.root)
        # Without it, some gateways stream unasked.
        accept = {} if self._streams else {"accept": "application/json"}
        headers = {"content-type": "application/json", **accept, **access.headers}
        self.connection = Connection(
            access.root,
            headers,
            access.secrets,
            access.query,
            streams=self._streams,
            ca_variables=self._vendor.ca_variables,
        )

    async def ask(self, request: Request) -> Answer:
        if self._access.problem:
            raise TargetError(self._access.problem, fatal=True)
        if not request.model:
            raise TargetError("no model is named: set 'model' on the target or the case")
        try:
            if request.schema:
                return await self._ask_with_or_without_schema(request)
            return await self._ask_where_served(request)
        except faults.Refused as refused:
            if refused.filtered and not request.embed:
                bill = refused.billed or Answer(cost=0.0 if refused.unserved else None)
                why = {"refusal": str(self.connection.presentable(refused))}
                return replace(bill, finish_reason="content_filter", metadata=why)
            if refused.status == 404 and request.model != self._spec.model:
                refused.fatal = False  # Other cases name other models.
            raise self.connection.presentable(refused, self._hint(refused.status)) from None
        except TargetError as error:
            raise self.connection.presentable(error) from None

    async def _ask_with_or_without_schema(self, request: Request) -> Answer:
        key, refusals = (request.model, encode(request.schema)), 0
        if self._schema_refusals[key] < _SCHEMA_REFUSALS:
            try:
                answer = await self._ask_where_served(request)
            except faults.Refused as refused:
                if not refused.may_be_about_schema:
                    raise
                refusals = _SCHEMA_REFUSALS if refused.names_schema else 1
            else:
                self._schema_refusals[key] = 0
                return answer
        answer = await self._ask_where_served(replace(request, schema=None))
        self._schema_refusals[key] += refusals
        return answer

    async def _ask_where_served(self, request: Request) -> Answer:
        """By Chat Completions, unless OpenAI serves such a request only by Responses."""
        if request.embed or not self._may_leave_chat:
            return await self._call(self._wire, request)
        kind = (request.model, _has_tools(request))
        if not (kind in self._sent_to_responses or self._known_to_need_responses(request)):
            try:
                return await self._call(self._wire, request)
            except faults.Refused as refused:
                # The name of a deployment or of a gateway's route does not say what the model is.
                if not refused.names_responses:
                    raise
            self._sent_to_responses.add(kind)
        from evalrun.providers.wires.responses import from_chat

        wire = wire_for("responses", self._vendor, self._access.own_host)
        return await self._call(wire, replace(request, params=from_chat(request.params)))

    def _known_to_need_responses(self, request: Request) -> bool:
        models = self._vendor.tools_need_responses
        return bool(
            models
            and self._access.own_host
            and _has_tools(request)
            and request.params.get("reasoning_effort") != "none"
            and re.match(models, request.model)
        )

    async def _call(self, wire: Wire, request: Request) -> Answer:
        stream = self._streams and not request.embed
        route, body = wire.embedding(request) if request.embed else wire.request(request, stream)
        url, content = self._url(route, request.model), encode(body)
        signature = await self._signer.headers(url, content) if self._signer else None
        started = time.perf_counter()
        response = await self.connection.send("POST", url, content, signature)
        # Some servers ignore `stream`, and an error may come as a plain body.
        if stream and "stream" in response.header("content-type"):
            async with aclosing(response):
                reply, first_token = await self._read_stream(wire, response, started)
        else:
            reply, first_token = load(await response.read()), None
        try:
            _raise_if_error(reply, response)
        except faults.Refused as refused:
            refused.billed = _bill(wire, reply) if refused.filtered else None
            raise
        if request.embed:
            answer = wire.vectors(reply)
            if len(answer.vectors) != len(request.embed) or not all(answer.vectors):
                raise TargetError("the reply does not hold one vector for each text")
            return self._with_headers(answer, response)
        answer = self._with_headers(wire.answer(reply), response)
        if answer.echo and not (answer.tool_calls or _has_tools(request)):
            answer = replace(answer, echo=None)  # Only a conversation with tools needs it.
        if first_token is not None:
            answer = replace(answer, first_token=first_token)
        return finished(answer, request.token_limit, self._spec.settings.get("reasoning_tags"))

    async def _read_stream(
        self, wire: Wire, response: Response, started: float
    ) -> tuple[Any, float | None]:
        """The reply as it would have come whole, and the seconds to its first token."""
        stream, first_token = wire.stream(), None
        async for chunk in response:
            for event in stream.events(chunk):
                _raise_if_error(event, response)
                if stream.add(event) and first_token is None:
                    first_token = time.perf_counter() - started
            if stream.ended:
                await self.connection.drain(response)
                break
        else:
            for event in stream.events(b""):
                _raise_if_error(event, response)
                stream.add(event)
        if (reply := stream.reply()) is None:
            raise TargetError("the stream ended before the reply did", retry=True)
        return reply, first_token

    def _find_url(self, route: str, model: str) -> str:
        root, query = self._access.root_for(model), self._access.query
        route, _, route_query = route.partition("?")
        if self._spec.provider == "azure" and (version := self._spec.settings.get("api_version")):
            route_query = f"api-version={version}"
            if route != "/responses" and "/deployments/" not in root:
                route = f"/deployments/{quote(model, safe='', errors='replace')}{route}"
        query = "&".join(filter(None, (query, route_query)))
        return f"{root}{route}?{query}" if query else root + route

    def _with_headers(self, answer: Answer, response: Response) -> Answer:
        """Add who served and at what price, for servers that say so in headers."""
        vendor = self._vendor
        if vendor.tier_header and not answer.rate:
            answer = replace(answer, rate=rate_of(response.headers.get(vendor.tier_header)))
        if vendor.served_by_header:
            answer = replace(answer, served_by=response.headers.get(vendor.served_by_header, ""))
        if vendor.cost_header and (cost := amount(response.headers.get(vendor.cost_header))):
            answer = replace(answer, cost=cost)  # A gateway says 0 for a model it has no price for.
        return answer

    def _hint(self, status: int) -> str:
        if status in (401, 403):
            return self._access.keyless_hint
        access = self._access
        if status == 404 and access.api in ("chat", "responses") and access.root.count("/") == 2:
            return "" if access.own_host else "base_url usually ends in /v1"
        return ""


def _raise_if_error(reply: Any, response: Response) -> None:
    if faults.error_in(reply):  # Only then are all the headers worth reading.
        faults.raise_if_error(reply, response.headers)


def _has_tools(request: Request) -> bool:
    return bool(request.tools or request.params.get("tools"))


def _bill(wire: Wire, reply: Any) -> Answer | None:
    """What a reply that holds an error says was used."""
    try:
        read = wire.answer(reply)
    except TargetError as error:
        return error.billed
    return Answer(usage=read.usage, cost=read.cost, rate=read.rate, model=read.model)
