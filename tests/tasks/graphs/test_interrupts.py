import itertools

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, field_validator

from holdover import InvalidInput, Status
from holdover.ledger.execution import attempts
from tests.tasks.graphs.shapes import Log, answer_all, by_hand, chain, output, use


def ask_twice(state):
    return {"log": [interrupt("Name?"), interrupt("Name?")]}


def echo(question):
    return "accept", {"value": question.message.upper()}


def test_an_answer_reaches_one_question_however_often_the_job_is_run(project, deploy, start):
    deploy(chain(ask_twice))
    start()
    assert project.question().request_type == "interrupt"
    project.answer(value=None)
    second = project.question()
    project.client.cancel("job")
    start("other")
    for value in ("a", {"b": [1]}):
        assert project.question("other").message == second.message
        project.answer(id="other", value=value)
    assert output(project, "other") == {"log": ["a", {"b": [1]}]}


def test_a_structured_payload_is_shown_whole(project, deploy, start):
    def review(state):
        interrupt({"question": "Send it?", "draft": "Dear Ann"})

    deploy(chain(review))
    start()
    question = project.question()
    assert (question.message, question.arguments["draft"]) == ("Send it?", "Dear Ann")


def test_a_node_that_now_shows_something_else_does_not_get_the_answer(project, deploy, start):
    prices = itertools.chain([40], itertools.repeat(4000))

    def book(state):
        price = next(prices)
        return {"log": [price, interrupt(f"Book for {price}?")]}

    deploy(chain(book))
    start()
    project.question()
    project.answer(value="yes")
    message = project.question().message
    assert message.startswith("Book for 4000?")
    assert "earlier node" in message
    project.answer(value="no")
    assert output(project) == {"log": [4000, "no"]}


class Seat(BaseModel):
    row: int


class Booking(BaseModel):
    seat: Seat

    @field_validator("seat")
    @classmethod
    def exists(cls, seat):
        if seat.row == 13:
            raise ValueError("there is no row 13")
        return seat


def test_a_response_schema_is_enforced_and_a_bad_answer_does_not_stick(project, deploy, start):
    def choose(state):
        return {"log": [interrupt("Seat?", response_schema=Booking).seat.row]}

    deploy(chain(choose))
    start()
    project.question()
    with pytest.raises(InvalidInput, match=r"value\.seat\.row"):
        project.answer(value={"seat": {"row": "front"}})
    project.answer(value={"seat": {"row": 13}})
    assert "no row 13" in project.question().message
    project.answer(value={"seat": {"row": 12}})
    assert output(project) == {"log": [12]}


def test_branches_at_any_depth_ask_at_once(project, deploy, start):
    def leaf(state):
        return {"log": [interrupt(state["log"][0])]}

    inner = chain(leaf).compile()

    async def middle(state):
        return {"log": (await inner.ainvoke(state))["log"][1:]}

    graph = StateGraph(Log).add_node(leaf).add_node(middle)
    sends = [Send("leaf", {"log": ["a"]}), *(Send("middle", {"log": [x]}) for x in "bc")]
    deploy(graph.add_conditional_edges(START, lambda _: sends))
    start()
    assert len(answer_all(project, echo)) == 3
    assert output(project) == {"log": ["A", "B", "C"]}


def test_tools_in_a_plain_tool_node_keep_their_own_answers(project, deploy):
    @tool
    async def ask(about: str) -> str:
        """Ask."""
        return interrupt(about)

    deploy(lambda tools: by_hand(ask, tools["transfer"]))
    project.submit([use("ask", about="a"), use("bank__transfer", to="x"), use("ask", about="b")])
    assert len(answer_all(project, echo)) == 2
    assert (project.text(), len(project.effects())) == ("A; sent 10 to x; B", 1)


def test_code_that_swallows_the_interrupt_gains_nothing(project, deploy, start):
    def build(tools):
        def reckless(state):
            try:
                answer = interrupt("Pay?")
            except Exception:
                answer = "assume yes"
            return {"log": [answer, tools["transfer"].invoke({"to": answer})]}

        return chain(reckless)

    deploy(build)
    start()
    assert (project.question().message, project.effects()) == ("Pay?", [])
    project.answer(value="ann")
    assert output(project) == {"log": ["ann", "sent 10 to ann"]}


def test_the_functional_api_asks_too(project, deploy, start):
    def build(tools):
        @task
        def pay(to):
            return tools["transfer"].invoke({"to": to})

        @entrypoint()
        def flow(given):
            return {"log": [pay("a").result(), pay(interrupt("Who else?")).result()]}

        return flow

    deploy(build)
    start()
    project.question()
    project.answer(value="b")
    assert output(project) == {"log": ["sent 10 to a", "sent 10 to b"]}
    assert len(project.effects()) == 2


def first(state):
    return {"log": [1]}


def second(state):
    return {"log": [2]}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "pause", [{"interrupt_before": ["second"]}, {"interrupt_after": ["first"]}]
)
def test_a_pause_is_not_skipped_by_a_lost_attempt(
    project, deploy, start, monkeypatch, pause, nested
):
    graph = chain(first, second).compile(checkpointer=InMemorySaver(), **pause)
    deploy(StateGraph(Log).add_node("sub", graph).add_edge(START, "sub") if nested else graph)
    start()
    with monkeypatch.context() as lost:
        lost.setattr(attempts, "park", lambda tx, lease, *_: attempts.hand_back(tx, lease))
        assert project.attempt().status is Status.QUEUED
    assert "paused" in project.question().message
    project.answer()
    assert output(project) == {"log": [1, 2]}


def test_a_hand_made_interrupt_is_not_taken_for_the_end(project, deploy, start):
    def stop(state):
        raise GraphInterrupt

    deploy(chain(stop))
    start()
    assert "call interrupt()" in project.error()


def test_a_graph_outside_any_attempt_is_as_it_was(project):
    project.host  # noqa: B018 - this installs the patches
    graph = chain(ask_twice).compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert graph.invoke({"log": []}, config)["__interrupt__"][0].value == "Name?"
    graph.invoke(Command(resume="a"), config)
    assert graph.invoke(Command(resume="b"), config) == {"log": ["a", "b"]}
