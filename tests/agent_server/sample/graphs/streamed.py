"""Graphs that try the stream modes."""

import contextlib

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, interrupt
from stand_ins import Echo, in_a_row, journal, refund

GRAPHS = ["delegating", "swallowing", "retrying", "briefed", "spelling", "picking", "counting"]

_clerk = create_agent(Echo(), [refund])


@tool("refund")
async def delegate(ref: str) -> str:
    """Have the clerk pay an order back."""
    said = await _clerk.ainvoke({"messages": [("human", f"refund {ref}")]})
    return said["messages"][-1].text


delegating = create_agent(Echo(), [delegate])


def swallow(state: MessagesState):
    with contextlib.suppress(Exception):
        return {"messages": [AIMessage(interrupt("Sure?"))]}
    return {"messages": [AIMessage("made up")]}


swallowing = in_a_row(MessagesState, swallow)


async def flaky(state: MessagesState):
    reply, ref = await Echo().ainvoke(state["messages"]), state["messages"][0].text
    if len(journal.read(f"model-{ref}")) == 1:
        raise ConnectionError
    if journal.setting(f"broken-{ref}"):
        raise ValueError(f"{ref} is broken")
    return {"messages": [reply]}


_retrying = StateGraph(MessagesState)
_retrying.add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
retrying = _retrying.add_edge(START, "flaky").compile()


class Briefed(MessagesState):
    margin: str


def brief(state: Briefed):
    return {"messages": [SystemMessage("hidden brief")], "margin": "hidden margin"}


def consult(state: Briefed):
    return {"messages": [AIMessage("hidden advice")]}


_expert = in_a_row(Briefed, consult)


def reply(state: Briefed):
    _expert.invoke(state)
    return {"messages": [AIMessage("shown")]}


briefed = in_a_row(Briefed, brief, reply, output_schema=MessagesState)


async def spell(state: MessagesState, config):
    """The model's chunks end at each space, and the secret has some."""
    text = f"Use {config['configurable']['key']} now"
    get_stream_writer()(text)
    chain = GenericFakeChatModel(messages=iter([text])) | StrOutputParser()
    return {"messages": [AIMessage("".join([each async for each in chain.astream("Key?")]))]}


spelling = in_a_row(MessagesState, spell)


def pick(state: MessagesState, config):
    """It offers the secret as a choice."""
    key = config["configurable"]["key"]
    picked = interrupt("Which key?", response_schema={"enum": [key, "none"]})
    return {"messages": [AIMessage("the true key" if picked == key else picked)]}


picking = in_a_row(MessagesState, pick)


def count(state: MessagesState):
    return {"messages": [AIMessage(str(len(state["messages"])))]}


_counting = StateGraph(MessagesState).add_node(count).add_edge(START, "count")
_counting.add_conditional_edges("count", lambda s: "count" if len(s["messages"]) < 6 else "__end__")
counting = _counting.compile()
