"""One agent in each framework. Each function returns its framework's own result object."""

import agents
import pydantic
import pydantic_ai
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def lookup(order: str) -> str:
    """Where an order is."""
    return f"{order} shipped"


class Status(pydantic.BaseModel):
    said: str


pydantic_agent = pydantic_ai.Agent("openai-chat:m", tools=[lookup])
shaped_agent = pydantic_ai.Agent("openai-chat:m", tools=[lookup], output_type=Status)
openai_agent = agents.Agent(name="shop", model="m", tools=[agents.function_tool(lookup)])

model = ChatOpenAI(model="m").bind_tools([lookup])
builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([lookup]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()


def with_langgraph(messages):
    return graph.invoke({"messages": messages})


async def with_agents_sdk(question):
    return await agents.Runner.run(openai_agent, question)


async def agents_sdk_streamed(question):
    result = agents.Runner.run_streamed(openai_agent, question)
    async for _ in result.stream_events():
        pass
    return result
