"""An agent on the OpenTelemetry SDK, as a function, a command and an ASGI service.

LIBRARY names the instrumentation. Beside its spans, the app makes a retrieval and runs a tool
that no model asked for.
"""

import asyncio
import json
import os
import sys

from openai import AsyncOpenAI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()  # Not the global one.
delay = int(os.environ.get("BATCH_MS", 0)) or None
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=delay))
tracer = provider.get_tracer("shop")
client = AsyncOpenAI(base_url=os.environ.get("PAST_THE_RELAY"))


def lookup(order: str) -> str:
    return f"{order} shipped"


if os.environ["LIBRARY"] == "openinference":
    from openinference.instrumentation import OITracer, TraceConfig, get_retriever_attributes
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument(tracer_provider=provider)
    spans = OITracer(tracer, TraceConfig())
    traced_lookup = spans.tool(lookup)

    @spans.tool
    def audit(order):
        return "noted"

    def search(order):
        with spans.start_as_current_span("search", openinference_span_kind="retriever") as span:
            documents = [{"content": f"About {order}"}]
            span.set_attributes(get_retriever_attributes(documents=documents))

    async def converse(order):
        messages = [{"role": "user", "content": order}]
        tools = [{"type": "function", "function": {"name": "lookup"}}]
        while True:
            reply = await client.chat.completions.create(model="m", messages=messages, tools=tools)
            messages.append(said := reply.choices[0].message)
            if not said.tool_calls:
                return said.content
            [call] = said.tool_calls
            result = traced_lookup(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

else:
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, tools=[lookup])

    def audit(order):
        attributes = {
            names.GEN_AI_OPERATION_NAME: names.GenAiOperationNameValues.EXECUTE_TOOL.value,
            names.GEN_AI_TOOL_NAME: "audit",
            names.GEN_AI_TOOL_CALL_ARGUMENTS: json.dumps({"order": order}),
            names.GEN_AI_TOOL_CALL_RESULT: "noted",
        }
        tracer.start_span("execute_tool audit", attributes=attributes).end()

    def search(order):
        attributes = {
            names.GEN_AI_OPERATION_NAME: names.GenAiOperationNameValues.RETRIEVAL.value,
            names.GEN_AI_RETRIEVAL_DOCUMENTS: json.dumps([{"content": f"About {order}"}]),
        }
        tracer.start_span("search", attributes=attributes).end()

    async def converse(order):
        return (await agent.run(order)).output


together = asyncio.Barrier(int(os.environ.get("TOGETHER", 1)))


async def answer(order):
    if order != os.environ.get("FIRST"):
        await together.wait()
    search(order)
    said = await converse(order)
    audit(order)
    return said


async def bare(scope, receive, send):
    order = (await receive())["body"].decode()
    said = await answer(order) if order else ""
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": said.encode()})


service = OpenTelemetryMiddleware(bare, tracer_provider=provider)

if __name__ == "__main__":
    print(asyncio.run(answer(sys.stdin.read())))
