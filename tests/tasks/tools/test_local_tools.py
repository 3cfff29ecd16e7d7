from datetime import date

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.tools import ToolException
from langgraph.types import interrupt
from pydantic import BaseModel

import holdover
from holdover.testing import tool_call
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import chain, output, use


class Receipt(BaseModel):
    day: date


@pytest.mark.parametrize("async_node", [False, True])
@pytest.mark.parametrize("async_tool", [False, True])
def test_a_replayed_node_gets_the_recorded_object(project, deploy, start, async_node, async_tool):
    made = []

    def book(day: date) -> Receipt:
        made.append(day)
        return Receipt(day=day)

    async def abook(day: date) -> Receipt:
        return book(day)

    recorded = holdover.tool(abook if async_tool else book)

    def node(state):
        receipt = recorded.invoke({"day": "2027-01-05"})
        return {"log": [interrupt("Done?"), receipt.day.year]}

    async def anode(state):
        receipt = await recorded.ainvoke({"day": "2027-01-05"})
        return {"log": [interrupt("Done?"), receipt.day.year]}

    deploy(chain(anode if async_node else node))
    start()
    project.question()
    project.answer(value="yes")
    assert (output(project), made) == ({"log": ["yes", 2027]}, [date(2027, 1, 5)])


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # pytest undoes the worker's filter.
def test_an_approval_shows_no_injected_argument_and_its_edit_is_typed(project, deploy):
    @holdover.tool(approval=True)
    def book(day: date, runtime: ToolRuntime) -> str:
        """Book a day."""
        return f"{day:%d %b} for {runtime.context['user']}"

    deploy(create_agent(Planned(), [book]))
    project.submit(use("book", day="2027-01-05"), user="ann")
    assert project.question().arguments == {"day": "2027-01-05"}
    with pytest.raises(holdover.InvalidInput, match="day"):
        project.answer(day="soon")
    project.answer(day="2027-02-06")
    assert project.text() == "06 Feb for ann"


def test_its_exception_goes_to_the_model_and_a_repeat_needs_approval(project, deploy):
    tries = []

    @holdover.tool()
    def mail(to: str) -> str:
        tries.append(to)
        raise ValueError("the relay refused it")

    deploy(create_agent(Planned(), [mail]))
    project.submit(use("mail", to="a"), use("mail", to="a"))
    assert (project.question().request_type, tries) == ("approval", ["a"])
    project.answer("decline")
    assert project.text().startswith("ValueError: the relay refused it")


def test_its_exception_is_raised_in_a_node_that_calls_it(project, deploy, start):
    @holdover.tool
    def mail() -> str:
        raise ValueError("no such address")

    def node(state):
        with pytest.raises(ToolException, match="no such address"):
            mail.invoke({})
        return {"log": ["noticed"]}

    deploy(chain(node))
    start()
    assert output(project) == {"log": ["noticed"]}


def test_outside_a_worker_it_is_a_plain_tool_unless_it_needs_approval():
    def mail(to: str) -> str:
        return f"mailed {to}"

    assert holdover.tool(mail).invoke({"to": "a"}) == "mailed a"
    for policy in ({"approval": True}, {"approvers": ["finance"]}):
        with pytest.raises(holdover.HoldoverError, match="was not run"):
            holdover.tool(**policy)(mail).invoke({"to": "a"})


def test_a_misspelled_keyword_is_refused():
    with pytest.raises(holdover.ConfigError, match="Did you mean 'approval'"):
        holdover.tool(aproval=True)(lambda: None)


def test_an_async_one_works_from_a_sync_node_and_a_sync_one_on_the_loop(project, deploy, start):
    @holdover.tool
    async def first() -> str:
        return "a"

    @holdover.tool
    def second() -> str:
        return "b"

    def in_a_thread(state):
        return {"log": [first.invoke({})]}

    async def on_the_loop(state):
        return {"log": [first.invoke({}), second.invoke({})]}

    deploy(chain(in_a_thread, on_the_loop))
    start()
    assert output(project) == {"log": ["a", "a", "b"]}


def test_two_of_one_name_have_their_own_approvers(project, deploy):
    def payout(eur: int) -> str:
        return "paid"

    guarded = holdover.tool(approvers=["finance"])(payout)
    holdover.tool(payout)  # Another agent's, defined later.
    review = HumanInTheLoopMiddleware({"payout": True})
    deploy(create_agent(Planned(), [guarded], middleware=[review]))
    project.submit(use("payout", eur=5), user="ann")
    question = project.question()
    with pytest.raises(holdover.Forbidden):
        project.client.answer(question.question_id, "accept", user="ann")
    project.client.answer(question.question_id, "accept", user="finance")
    assert project.text() == "paid"


@pytest.mark.parametrize(
    ("options", "status", "sends"),
    [
        ({}, "waiting_for_input", 1),
        ({"repeatable": True}, "completed", 2),
        ({"reconcile": lambda call: holdover.Happened(call.arguments)}, "completed", 1),
    ],
)
def test_what_follows_a_crash_after_its_effect(project, deploy, run_agent, options, status, sends):
    sent = []

    @holdover.tool(**options)
    def mail(to: str) -> None:
        sent.append(to)

    deploy(create_agent(Planned(), [mail]))
    project.config()
    run = run_agent("teller", "Go", model=[tool_call("mail", to="a"), "."], crash="after_effect")
    assert (run.operation.status, run.sends("mail"), len(sent)) == (status, sends, sends)
