"""Graphs that do nothing but wait."""

import operator
import time
from datetime import UTC, datetime
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send

import holdover


class State(TypedDict, total=False):
    # A sleep's end, and by how many seconds it was overslept.
    until: float
    late: float
    # How many to start, and how many of them completed.
    children: int
    completed: Annotated[int, operator.add]


def _of_one_node(node: Any) -> Any:
    return StateGraph(State).add_node("only", node).add_edge(START, "only")


def sleeper() -> Any:
    def sleep(state: State) -> State:
        holdover.sleep(datetime.fromtimestamp(state["until"], UTC))
        return {"late": time.time() - state["until"]}

    return _of_one_node(sleep)


def child() -> Any:
    return _of_one_node(lambda _: {})


def _delegate(state: State) -> State:
    children = [holdover.start("child", input={"until": n}) for n in range(state["children"])]
    return {"completed": sum(each.result is not None for each in holdover.join(children))}


def loop() -> Any:
    """One node starts all of them and joins them."""
    return _of_one_node(_delegate)


def branches() -> Any:
    """Each child is started and joined by a branch of its own."""

    def fan_out(state: State) -> list[Send]:
        return [Send("delegate", {"children": 1})] * state["children"]

    return StateGraph(State).add_node("delegate", _delegate).add_conditional_edges(START, fan_out)
