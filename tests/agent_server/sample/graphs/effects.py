"""Graphs whose effects a fork, an edit or a copy must not repeat."""

import operator
from typing import Annotated

from langgraph.channels import DeltaChannel
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from stand_ins import in_a_row, journal, refund
from typing_extensions import TypedDict

import holdover

GRAPHS = [
    "paying",
    "wiring",
    "deltas",
    "functional",
    "private",
    "slow_pair",
    "outer",
    "parent",
    "joining",
    "joining_at_once",
    "pausing",
]


class Order(TypedDict, total=False):
    ref: str
    log: Annotated[list[str], operator.add]


async def prepare(state: Order):
    return {"log": ["prepared"]}


async def pay(state: Order):
    """It asks after its effect, so that the step is left unfinished."""
    paid = await refund.ainvoke({"ref": state["ref"]})
    return {"log": [paid, interrupt("Send a receipt?")]}


paying = in_a_row(Order, prepare, pay)
_inner = paying.builder.compile(interrupt_before=["pay"])
outer = StateGraph(Order).add_node("inner", _inner).add_edge(START, "inner").compile()
_then_pauses = in_a_row(Order, prepare, pay, ("file", prepare)).builder.compile(
    interrupt_before=["file"]
)
pausing = StateGraph(Order).add_node("inner", _then_pauses).add_edge(START, "inner").compile()


@holdover.tool(approvers=["bob"])
def wire(ref: str) -> str:
    """Wire money."""
    journal.write(f"effect-{ref}")
    return f"wired {ref}"


def send(state: Order):
    return {"log": [wire.invoke({"ref": state["ref"]})]}


wiring = in_a_row(Order, prepare, send)


def _extended(log, writes):
    return [*log, *(entry for write in writes for entry in write)]


class Deltas(TypedDict, total=False):
    log: Annotated[list[str], DeltaChannel(_extended)]


def one(state: Deltas):
    return {"log": ["one"]}


def two(state: Deltas):
    return {"log": ["two"]}


deltas = in_a_row(Deltas, one, two)


@entrypoint()
def functional(numbers: list[int]):
    return sum(numbers) * interrupt("Times?")


class Shown(TypedDict):
    log: Annotated[list[str], operator.add]


class Private(Shown, total=False):
    margin: int


def price(state: Private):
    return {"log": ["priced"], "margin": 40}


private = in_a_row(Private, price, output_schema=Shown)


async def left(state: Order):
    answer = interrupt("Left?")
    await journal.pass_through(f"left-{state['ref']}")
    return {"log": [answer]}


async def right(state: Order):
    return {"log": [interrupt("Right?")]}


_pair = StateGraph(Order).add_node(left).add_node(right)
slow_pair = _pair.add_edge(START, "left").add_edge(START, "right").compile()


def start_child(state: Order):
    """It ends without waiting for the child."""
    return {"log": [holdover.start("two_steps", input={"ref": state["ref"]}).operation_id]}


parent = in_a_row(Order, start_child)


def join_child(state: Order):
    (child,) = holdover.join(state["log"])
    return {"log": [f"{child.operation_id} {child.status}"]}


def start_and_join(state: Order):
    return join_child(start_child(state))


joining = in_a_row(Order, start_child, join_child)
joining_at_once = in_a_row(Order, start_and_join)
