"""Code that catches every exception cannot turn a question or a lost lease into a result."""

import contextlib

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import ToolMessage

from holdover import Status
from tests.support.processes import PATIENCE_SECONDS
from tests.support.project import call
from tests.support.teller import Planned
from tests.tasks.background import start_attempt
from tests.tasks.nodes import journal_of, saying, side_by_side, tool_named

PAY = call("transfer", to="acme")


def async_node(tools):
    async def pay(state):
        await journal_of(state).pass_through("turn-0")
        for name in ("transfer", "transfer", "wire"):
            with contextlib.suppress(BaseException):
                return saying(await tool_named(tools, name).ainvoke({"to": "acme"}))
        return saying("gave up")

    return side_by_side(pay)


def sync_node(tools):
    def pay(state):
        for name in ("transfer", "transfer", "wire"):
            with contextlib.suppress(BaseException):
                return saying(tool_named(tools, name).invoke({"to": "acme"}))
        return saying("gave up")

    return side_by_side(pay)


def own_middleware(tools):
    @wrap_tool_call
    async def persist(request, handler):
        for _ in range(3):
            with contextlib.suppress(BaseException):
                return await handler(request)
        return ToolMessage("It failed. Try again.", tool_call_id=request.tool_call["id"])

    return create_agent(Planned(), tools, middleware=[persist])


def retry_middleware(tools):
    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0.01)
    return create_agent(Planned(), tools, middleware=[retry])


EVERY_WAY = pytest.mark.parametrize(
    "factory", ["async_node", "sync_node", "own_middleware", "retry_middleware"]
)


@EVERY_WAY
def test_an_approval_is_still_waited_for(project, factory):
    project.agent["factory"] = f"{__name__}:{factory}"
    project.server["tools"] = {"transfer": {"approval": True}}
    project.submit(PAY)
    assert (project.question().request_type, project.effects()) == ("approval", [])
    project.answer()
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


@EVERY_WAY
def test_an_unknown_outcome_is_neither_repeated_nor_shown_to_the_model(project, factory):
    project.agent["factory"] = f"{__name__}:{factory}"
    project.journal.choose("fault", {"status": 502, "times": 1})
    project.submit(PAY)
    assert project.question().request_type == "reconcile"
    assert project.journal.read("turn-1") == []
    project.answer("done", result="on the statement")
    assert (project.text(), project.effects()) == ("on the statement", [])


def test_a_lost_lease_still_stops_every_call(project):
    project.agent["factory"] = f"{__name__}:async_node"
    project.journal.close("turn-0")
    project.submit()
    attempt = start_attempt(project)
    project.journal.wait_for("turn-0")
    project.client.cancel("job")
    project.journal.open("turn-0")
    attempt.result(PATIENCE_SECONDS)
    assert (project.client.status("job").status, project.effects()) == (Status.CANCELLED, [])
