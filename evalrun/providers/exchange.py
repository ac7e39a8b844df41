"""One call to a model API: build the request, send it, and read the reply into an Answer."""

import time
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from evalrun.core.calls import Answer, Request
from evalrun.core.codec import encode
from evalrun.core.errors import TargetError
from evalrun.core.plan import TargetSpec
from evalrun.providers import faults
from evalrun.providers.access import Access
from evalrun.providers.http import Connection, Response
from evalrun.providers.replies import amount, finished, load
from evalrun.providers.vendors import VENDORS
from evalrun.providers.wires.base import Wire


class Exchange:
    def __init__(self, spec: TargetSpec, access: Access, wire: Wire) -> None:
        self._spec = spec
        self._vendor = VENDORS[spec.provider]
        self._access = access
        self._wire = wire
        self._streams = bool(spec.settings.get("stream"))
        self._schemaless: set[str] = set()  # Models whose server refused structured output.
        self._signer = None
        if access.signed:
            from evalrun.providers.aws import Signer

            self._signer = Signer(access.region, access.root)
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
        if request.schema and request.model in self._schemaless:
            request = replace(request, schema=None)
        try:
            return await self._ask_with_or_without_schema(request)
        except faults.Refused as refused:
            if refused.filtered:
                return Answer(finish_reason="content_filter")
            if refused.status == 404 and request.model != self._spec.model:
                refused.fatal = False  # Other cases name other models.
            raise self.connection.presentable(refused, self._hint(refused.status)) from None
        except TargetError as error:
            raise self.connection.presentable(error) from None

    async def _ask_with_or_without_schema(self, request: Request) -> Answer:
        try:
            return await self._call(request)
        except faults.Refused as refused:
            if not (request.schema and refused.may_be_about_schema):
                raise
        answer = await self._call(replace(request, schema=None))
        self._schemaless.add(request.model)
        return answer

    async def _call(self, request: Request) -> Answer:
        wire, stream = self._wire, self._streams and not request.embed
        route, body = wire.embedding(request) if request.embed else wire.request(request, stream)
        url, content = self._url(route, request.model), encode(body)
        signature = await self._signer.headers(url, content) if self._signer else None
        started = time.perf_counter()
        response = await self.connection.send("POST", url, content, signature)
        # Some servers ignore `stream`, and an error may come as a plain body.
        if stream and "stream" in response.headers.get("content-type", ""):
            async with aclosing(response):
                reply, first_token = await self._read_stream(response, started)
        else:
            reply, first_token = load(await self.connection.read(response)), None
        faults.raise_if_error(reply, response.headers)
        if request.embed:
            answer = wire.vectors(reply)
            if len(answer.vectors) != len(request.embed) or not all(answer.vectors):
                raise TargetError("the reply does not hold one vector for each text")
            return self._with_headers(answer, response)
        answer = self._with_headers(wire.answer(reply), response)
        if first_token is not None:
            answer = replace(answer, first_token=first_token)
        return finished(answer, request.token_limit, self._spec.settings.get("reasoning_tags"))

    async def _read_stream(self, response: Response, started: float) -> tuple[Any, float | None]:
        """The reply as it would have come whole, and the seconds to its first token."""
        stream, first_token = self._wire.stream(), None
        async for chunk in response.stream:  # type: ignore[union-attr]
            for event in stream.events(chunk):
                faults.raise_if_error(event, response.headers)
                if stream.add(event) and first_token is None:
                    first_token = time.perf_counter() - started
            if stream.ended:
                await self.connection.drain(response)
                break
        else:
            for event in stream.events(b""):
                faults.raise_if_error(event, response.headers)
                stream.add(event)
        if (reply := stream.reply()) is None:
            raise TargetError("the stream ended before the reply did", retry=True)
        return reply, first_token

    def _url(self, route: str, model: str) -> str:
        root, query = self._access.root, self._access.query
        route, _, route_query = route.partition("?")
        if self._spec.provider == "azure" and (version := self._spec.settings.get("api_version")):
            route_query = f"api-version={version}"
            if route != "/responses" and "/deployments/" not in root:
                route = f"/deployments/{quote(model, safe='', errors='replace')}{route}"
        query = "&".join(filter(None, (query, route_query)))
        return f"{root}{route}?{query}" if query else root + route

    def _with_headers(self, answer: Answer, response: Response) -> Answer:
        """Add who served and at what cost, for gateways that say so."""
        vendor = self._vendor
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
