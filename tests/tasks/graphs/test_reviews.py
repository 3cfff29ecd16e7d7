"""`HumanInTheLoopMiddleware` and Agent Inbox interrupts, as approvals."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.types import interrupt

from holdover import Forbidden, InvalidInput
from holdover.producers.answers.messages import message_of
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.graphs.shapes import answer_all, chain, output


@pytest.fixture(params=["batched", "per_call"])
def reviewed(request, deploy):
    def reviewed(*allowed):
        rule = {"allowed_decisions": list(allowed)} if allowed else True
        review = HumanInTheLoopMiddleware({"bank__transfer": rule}, interrupt_mode=request.param)
        deploy(lambda tools: create_agent(Planned(), [*tools.values()], middleware=[review]))

    return reviewed


def test_each_call_has_its_own_question_and_decision(project, reviewed):
    reviewed()
    project.submit([call("transfer", to=to) for to in "abcd"])
    replies = {
        "a": ("accept",),
        "b": ("accept", {"amount": 3}),
        "c": ("decline", {"reason": "too much"}),
        "d": ("respond", {"message": "paid by hand"}),
    }
    questions = answer_all(project, lambda question: replies[question.arguments["to"]])
    assert [question.request_type for question in questions] == ["approval"] * 4
    text = project.text()
    assert "too much" in text
    assert "paid by hand" in text
    assert sorted(project.effects("to", "amount")) == [("a", 10), ("b", 3)]


@pytest.mark.parametrize("name", ["transfer", "bank_transfer"])
@pytest.mark.parametrize("kind", ["batched", "per_call", "deepagents"])
def test_a_review_applies_under_another_adapters_name_for_the_tool(project, deploy, name, kind):
    def build(tools):
        if kind == "deepagents":
            return create_deep_agent(Planned(), [*tools.values()], interrupt_on={name: True})
        review = HumanInTheLoopMiddleware({name: True}, interrupt_mode=kind)
        return create_agent(Planned(), [*tools.values()], middleware=[review])

    deploy(build)
    project.submit(call("freeze", account="a"), call("transfer", to="a"))
    assert (project.question().tool, len(project.effects())) == ("bank__transfer", 1)
    project.answer(amount=3)
    assert project.text().endswith("sent 3 to a")


def test_only_what_is_allowed_is_taken(project, reviewed):
    reviewed("approve")
    project.submit(call("transfer", to="a"))
    assert project.question().actions == ["accept"]
    assert message_of(project.question()) == "Run bank__transfer?"
    with pytest.raises(InvalidInput):
        project.answer(amount=3)
    project.answer()
    assert project.text() == "sent 10 to a"


def test_the_tools_schema_and_approvers_apply(project, reviewed):
    reviewed()
    project.server["approvers"] = ["finance"]
    project.submit(call("transfer", to="a"), user="ann")
    question = project.question()
    with pytest.raises(Forbidden):
        project.client.answer(question.question_id, "accept", user="ann")
    with pytest.raises(InvalidInput, match="amount"):
        project.client.answer(question.question_id, "accept", {"amount": "all"}, user="finance")


def inbox(deploy, *allowed):
    def draft(state):
        request = {
            "action_request": {"action": "send_mail", "args": {"to": "ann"}},
            "config": {f"allow_{each}": each in allowed for each in EVERYTHING},
            "description": "Send this?",
        }
        return {"log": interrupt([request])}

    deploy(chain(draft))


EVERYTHING = ("accept", "edit", "ignore", "respond")


@pytest.mark.parametrize(
    ("action", "content", "response"),
    [
        ("accept", {}, {"type": "accept", "args": {"action": "send_mail", "args": {"to": "ann"}}}),
        (
            "accept",
            {"to": "bo"},
            {"type": "edit", "args": {"action": "send_mail", "args": {"to": "bo"}}},
        ),
        ("decline", {}, {"type": "ignore", "args": None}),
        ("decline", {"reason": "Shorter"}, {"type": "response", "args": "Shorter"}),
        ("respond", {"message": "Yes"}, {"type": "response", "args": "Yes"}),
    ],
)
def test_an_agent_inbox_interrupt_gets_its_kind_of_response(
    project, deploy, start, action, content, response
):
    inbox(deploy, *EVERYTHING)
    start()
    question = project.question()
    assert (question.request_type, question.message) == ("approval", "Send this?")
    project.answer(action, **content)
    assert output(project) == {"log": [response]}


@pytest.mark.parametrize(
    ("allowed", "action", "content"),
    [
        (["respond"], "accept", {}),
        (["respond"], "decline", {}),
        (["ignore"], "decline", {"reason": "No"}),
        (["accept"], "accept", {"to": "bo"}),
    ],
)
def test_an_agent_inbox_interrupt_takes_only_what_it_allows(
    project, deploy, start, allowed, action, content
):
    inbox(deploy, *allowed)
    start()
    project.question()
    with pytest.raises(InvalidInput):
        project.answer(action, **content)
