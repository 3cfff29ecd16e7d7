"""One graph for each shape. `n` in its input says how many edits, branches or calls it makes."""

import base64
import operator
import os
import random
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.types import Send

_FILES, _FILE_BYTES, _DOCUMENT_BYTES, _MESSAGE_BYTES = 100, 10_000, 100_000, 2000


class Texts:
    """Random text, and how much of it this process has made."""

    made_bytes = 0

    @classmethod
    def new(cls, length: int) -> str:
        cls.made_bytes += length
        return base64.b64encode(os.urandom(length)).decode()[:length]


class Count(TypedDict, total=False):
    step: int


class State(Count, total=False):
    n: int
    files: Annotated[dict[str, str], operator.or_]
    messages: Annotated[list[Any], add_messages]
    document: str
    copy: str
    lengths: Annotated[list[int], operator.add]


def _repeating(node: Callable[[Any], Any], output: Any = Count) -> Any:
    async def step(state: State) -> Any:
        return node(state) | {"step": state.get("step", 0) + 1}

    graph = StateGraph(State, output_schema=output).add_node(step).add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if state["step"] < state["n"] else END)
    return graph.compile().with_config(recursion_limit=10**6)


def _once(node: Any, output: Any = Count) -> Any:
    graph = StateGraph(State, output_schema=output).add_node("node", node)
    return graph.add_edge(START, "node").compile()


def _all_files() -> Any:
    return {"files": {str(name): Texts.new(_FILE_BYTES) for name in range(_FILES)}}


def _rewrite_a_file(state: State) -> Any:
    if not state.get("files"):
        return _all_files()
    return {"files": {str(state["step"] % 10): Texts.new(_FILE_BYTES)}}


def _touch_five_files(state: State) -> Any:
    if not (files := state.get("files")):
        return _all_files()
    at, names = random.randrange(_FILE_BYTES), random.sample(list(files), 5)
    return {"files": {k: files[k][:at] + Texts.new(200) + files[k][at + 100 :] for k in names}}


def _slide_the_window(state: State) -> Any:
    oldest = [RemoveMessage(each.id) for each in state["messages"][:-50]]
    return {"messages": [*oldest, AIMessage(Texts.new(_MESSAGE_BYTES))]}


def _move(state: State) -> Any:
    if state.get("document"):
        return {"document": "", "copy": state["document"]}
    return {"document": state.get("copy") or Texts.new(10 * _DOCUMENT_BYTES), "copy": ""}


class Branch(TypedDict, total=False):
    work: dict[str, Any]
    lengths: list[int]


class Lengths(TypedDict):
    lengths: list[int]


async def _measure(state: Branch) -> Any:
    return {"lengths": [len(state["work"]["sources"][0])]}


def _fanning_out(branch: Any) -> Any:
    def sends(state: State) -> list[Send]:
        work = ({"number": n, "sources": [state["document"]]} for n in range(state["n"]))
        return [Send("branch", {"work": each}) for each in work]

    graph = StateGraph(State, output_schema=Count).add_node("branch", branch)
    graph.add_node("write", lambda state: {"document": Texts.new(_DOCUMENT_BYTES)})
    return graph.add_edge(START, "write").add_conditional_edges("write", sends).compile()


@tool
async def fetch(length: int, text: str) -> str:
    """Take a text, and give another."""
    return Texts.new(length)


def _calling(argument_bytes: int, result_bytes: int) -> Any:
    async def node(state: State) -> Any:
        texts = [Texts.new(argument_bytes) for _ in range(state["n"])]
        results = [await fetch.ainvoke({"length": result_bytes, "text": each}) for each in texts]
        return {"document": "".join(texts + results)}

    return _once(node)


async def _put_items(state: State) -> Any:
    for key in range(state["n"]):
        await get_store().aput(("items",), str(key), {"text": Texts.new(_MESSAGE_BYTES)})
    return {}


edits = _repeating(_rewrite_a_file)
scattered_edits = _repeating(_touch_five_files)
trimmed_conversation = _repeating(_slide_the_window)
moves = _repeating(_move)
branches = _fanning_out(_measure)
subgraph_branches = _fanning_out(
    StateGraph(Branch, output_schema=Lengths)
    .add_node(_measure)
    .add_edge(START, "_measure")
    .compile()
)
large_input = _once(lambda state: {})
large_output = _once(lambda state: _all_files(), State)
input_as_output = _once(lambda state: {}, State)
large_arguments = _calling(_DOCUMENT_BYTES, 10)
large_results = _calling(10, _DOCUMENT_BYTES)
calls = _calling(10, 10)
store_items = _once(_put_items)
turns = _once(lambda state: {"messages": [AIMessage(Texts.new(_MESSAGE_BYTES))]})


def inputs_of(shape: str, n: int) -> list[dict[str, Any]]:
    """One for each job, all on one thread."""
    if shape == "turns":
        return [{"messages": [["user", Texts.new(_MESSAGE_BYTES)]]} for _ in range(n)]
    if shape in ("large_input", "input_as_output"):
        return [{"document": Texts.new(n * _DOCUMENT_BYTES)}]
    return [{"n": n}]
