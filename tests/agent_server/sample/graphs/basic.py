"""The graphs that most tests use."""

import operator
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from stand_ins import Echo, in_a_row, journal, refund
from typing_extensions import TypedDict

GRAPHS = ["chat", "reviewed", "nested", "asking", "parallel", "two_steps"]


class Log(TypedDict, total=False):
    ref: str
    log: Annotated[list[str], operator.add]


chat = create_agent(Echo(), [refund])
reviewed = create_agent(Echo(), [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])
nested = StateGraph(MessagesState).add_node("inner", reviewed).add_edge(START, "inner").compile()


def ask(state: Log):
    return {"log": [f"answer {interrupt({'question': 'Go on?'})}"]}


asking = in_a_row(Log, ask)


def size(state: Log):
    return {"log": [f"size {interrupt('Size?')}"]}


def colour(state: Log):
    return {"log": [f"colour {interrupt('Colour?')}"]}


_both = StateGraph(Log).add_node(size).add_node(colour)
parallel = _both.add_edge(START, "size").add_edge(START, "colour").compile()


async def first(state: Log, runtime: Runtime):
    runtime.stream_writer({"at": "first"})
    return {"log": ["first"]}


async def second(state: Log):
    """With a `ref`, it waits at the gate `second-REF`, and fails while `broken-REF` is chosen."""
    if ref := state.get("ref"):
        await journal.pass_through(f"second-{ref}")
        if journal.setting(f"broken-{ref}"):
            raise ValueError(f"{ref} is broken")
    return {"log": ["second"]}


two_steps = in_a_row(Log, first, second)
