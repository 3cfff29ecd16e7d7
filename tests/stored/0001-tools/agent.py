"""Graphs that 0.1.0 parked in or beside a plain tool. Do not change them."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

import holdover


class Log(TypedDict):
    log: Annotated[list, operator.add]


def one_node(node):
    return StateGraph(Log).add_node("only", node).add_edge(START, "only").compile()


@holdover.tool
def charge(job: str, eur: int = 40) -> str:
    with open("effects.txt", "a") as effects:
        print("charged", job, file=effects)
    return f"charged {eur}"


@tool
def look(job: str) -> str:
    """Look the job up."""
    return "found"


@tool
def charge_and_ask(job: str) -> str:
    """Charge, and ask."""
    return f"{charge.invoke({'job': job})}, {interrupt('Right?')}"


cashier = one_node(lambda state: {"log": [charge_and_ask.invoke({"job": state["log"][0]})]})


@tool
def delegate(job: str) -> str:
    """Have a subgraph do it."""
    return cashier.invoke({"log": [job]})["log"][-1]


def _beside(state):
    found, charged = look.invoke({"job": "beside"}), charge.invoke({"job": "beside"})
    return {"log": [f"{found}, {charged}, {interrupt('Right?')}"]}


def _model(state):
    call = {"name": "delegate", "args": {"job": "by_model"}, "id": "call-1"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


beside = one_node(_beside)
inside = one_node(lambda state: {"log": [charge_and_ask.invoke({"job": "inside"})]})
below = one_node(lambda state: {"log": [delegate.invoke({"job": "below"})]})
by_model = StateGraph(MessagesState).add_sequence([_model, ("tools", ToolNode([delegate]))])
by_model.add_edge(START, "_model")
