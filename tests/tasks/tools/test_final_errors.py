"""`authorize` guards every round, and a failure cuts no other call off."""

import asyncio

import pytest

from holdover import Status
from tests.support.processes import PATIENCE_SECONDS
from tests.support.project import call
from tests.tasks.background import start_attempt
from tests.tasks.nodes import journal_of, saying, side_by_side, tool_named

PAY = call("transfer", to="acme")


@pytest.fixture
def refused(project, monkeypatch):
    """The tools that `authorize` refuses, as soon as another call has had its effect."""
    tools = set()

    async def authorize(call):
        while call.tool in tools and not project.effects():
            await asyncio.sleep(0.02)
        project.journal.write("refused" if call.tool in tools else "allowed", call_id=call.call_id)
        return call.tool not in tools

    monkeypatch.setitem(globals(), "authorize", authorize)
    project.settings["authorize"] = f"{__name__}:authorize"
    return tools


def payer_and_breaker(tools):
    async def pay(state):
        return saying(await tool_named(tools, "transfer").ainvoke({"to": "acme"}))

    async def break_down(state):
        journal = journal_of(state)
        while not journal.read("effect"):
            await asyncio.sleep(0.02)
        if not journal.read("broke"):
            journal.write("broke")
            raise ValueError("broke down")

    return side_by_side(pay, break_down)


def fail_beside_a_call_in_flight(project, failure, *turns):
    project.journal.close("after-effect")
    project.submit(*turns)
    attempt = start_attempt(project)
    project.journal.wait_for(failure)
    # Nothing marks that an attempt has chosen to wait, so it is given time to end too early.
    with pytest.raises(TimeoutError):
        attempt.result(0.5)
    project.journal.open("after-effect")
    attempt.result(PATIENCE_SECONDS)
    operation = project.client.status("job")
    assert (operation.status, operation.unknown_calls) == (Status.FAILED, [])
    assert [each["late"] for each in project.events("call_returned")] == [False]
    return operation.error.message


def test_a_call_is_recorded_before_its_refused_sibling_fails_the_job(project, refused):
    refused.add("balance")
    error = fail_beside_a_call_in_flight(project, "refused", [PAY, call("balance", account="a")])
    assert "bank__balance" in error
    refused.clear()
    project.client.retry("job")
    assert (project.text(), len(project.effects())) == ("sent 10 to acme; a holds 100", 1)


def test_a_call_is_recorded_before_another_nodes_exception_fails_the_job(project):
    project.agent["factory"] = f"{__name__}:payer_and_breaker"
    assert "broke down" in fail_beside_a_call_in_flight(project, "broke")
    project.client.retry("job")
    assert (project.text(), len(project.effects())) == ("sent 10 to acme", 1)


@pytest.mark.usefixtures("refused")
def test_authorize_is_asked_before_every_round_whatever_led_to_it(project):
    project.journal.choose("fault", {"status": 502, "times": 2})
    project.submit([call("freeze", account="a"), PAY], call("joint_account"))
    assert project.question().request_type == "reconcile"
    project.answer("retry")
    for name in ("Ann", "Bo"):
        project.question()
        project.answer(name=name)
    assert project.text().endswith("Ann and Bo")
    sent = sorted(each["call_id"] for each in project.events("call_sent"))
    assert sorted(each["call_id"] for each in project.journal.read("allowed")) == sent
    assert len(sent) == 2 + 2 + 3
