"""Agents on the vendors' own SDKs, each with one client. They know nothing of evalrun."""

import asyncio
import json
import os
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import anthropic
import openai
from google import genai

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]

client, async_client = openai.OpenAI(), openai.AsyncOpenAI()
azure_client = openai.AzureOpenAI(api_version="2024-10-21")
claude, gemini = anthropic.Anthropic(), genai.Client()
pool = ThreadPoolExecutor(int(os.environ.get("THREADS", 4)))
jobs = queue.Queue()


def lookup(order: str) -> str:
    """Where an order is."""
    return f"{order} shipped"


def results(message):
    calls = ((call.id, json.loads(call.function.arguments)) for call in message.tool_calls)
    said = message.model_dump(include={"role", "tool_calls"}, exclude_none=True)
    return [said, *({"role": "tool", "tool_call_id": i, "content": lookup(**a)} for i, a in calls)]


def loop(question, complete):
    messages = [{"role": "user", "content": question}]
    while (message := complete(model="m", messages=messages, tools=TOOLS)).tool_calls:
        messages += results(message)
    return message.content


def complete(**request):
    return client.chat.completions.create(**request).choices[0].message


def plain(question):
    return loop(question, complete)


def azure(question):
    return loop(question, lambda **r: azure_client.chat.completions.create(**r).choices[0].message)


def streamed(question):
    def complete(**request):
        counted = {"stream": True, "stream_options": {"include_usage": True}}
        return next(iter([*client.chat.completions.create(**request, **counted)])).choices[0].delta

    return loop(question, complete)


async def asynchronous(question):
    messages = [{"role": "user", "content": question}]
    while True:
        asked = async_client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
        message = (await asyncio.create_task(asked)).choices[0].message
        if not message.tool_calls:
            return message.content
        messages += results(message)


def pooled(question):
    return loop(question, lambda **request: pool.submit(complete, **request).result())


def threaded(question):
    said = []
    thread = threading.Thread(target=lambda: said.append(plain(question)))
    thread.start()
    thread.join()
    return said[0]


def queued(question):
    jobs.put((question, future := Future()))
    return future.result()


def consume():
    while True:
        question, future = jobs.get()
        future.set_result(plain(question))


for _ in range(int(os.environ.get("THREADS", 4))):
    threading.Thread(target=consume, daemon=True).start()


def with_claude(question, stream=False):
    messages = [{"role": "user", "content": question}]
    tools = [{"name": "lookup", "input_schema": SCHEMA}]
    while True:
        request = {"model": "m", "max_tokens": 99, "messages": messages, "tools": tools}
        if stream:
            with claude.messages.stream(**request) as events:
                [block] = events.get_final_message().content
        else:
            [block] = claude.messages.create(**request).content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": lookup(**block.input)}
        messages += {"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}


def claude_streamed(question):
    return with_claude(question, stream=True)


def with_gemini(question):
    return gemini.chats.create(model="m", config={"tools": [lookup]}).send_message(question).text


def gemini_streamed(question):
    chat = gemini.chats.create(model="m", config={"tools": [lookup]})
    return [*chat.send_message_stream(question)][-1].text
