"""A node runs again, and may not ask for what it asked for before."""

import contextlib

import pytest
from langchain_core.tools import ToolException
from langgraph.types import RetryPolicy, interrupt

from holdover.tasks.tools import entry
from tests.tasks.nodes import journal_of, saying, side_by_side, tool_named


def payer(tools, **options):
    async def pay(state):
        journal = journal_of(state)
        arguments = {"to": "acme", "amount": journal.setting("amount", 40)}
        receipt = await tool_named(tools, "transfer").ainvoke(arguments)
        journal.write("paid")
        if len(journal.read("paid")) <= journal.setting("stumbles", 0):
            raise ValueError("stumbled after paying")
        return saying(receipt)

    return side_by_side(pay, **options)


def persistent_payer(tools):
    policy = RetryPolicy(initial_interval=0.01, jitter=False, retry_on=ValueError)
    return payer(tools, retry_policy=policy)


@pytest.fixture(autouse=True)
def _payer(project, monkeypatch):
    project.agent["factory"] = f"{__name__}:payer"
    monkeypatch.setattr(entry, "REPLAY_PATIENCE_SECONDS", 0.1)


def test_another_call_in_place_of_one_that_had_its_effect_fails_the_job(project):
    project.journal.choose("stumbles", 1)
    project.submit()
    assert "stumbled" in project.error()
    project.journal.choose("amount", 4000)
    project.client.retry("job")
    assert "in place of its call of bank__transfer" in project.error()

    project.journal.choose("amount", 40)
    project.client.retry("job")
    assert (project.text(), project.effects("amount")) == ("sent 40 to acme", [(40,)])


def test_another_call_inherits_no_approval(project):
    project.server["approval"] = True
    project.submit()
    project.question()
    project.answer()
    project.journal.choose("amount", 4000)
    assert (project.question().arguments["amount"], project.effects()) == (4000, [])


def test_another_call_inherits_no_permission_to_send_again(project):
    project.journal.choose("fault", {"status": 502, "times": 1})
    project.submit()
    project.question()
    project.answer("retry")
    project.journal.choose("amount", 4000)
    assert "in place of" in project.error()
    assert project.effects() == []


def test_a_declined_call_is_no_new_call_on_a_later_replay(project, deploy):
    def build(tools):
        def pay(state):
            for to in "ab":
                with contextlib.suppress(ToolException):
                    tools["transfer"].invoke({"to": to})
            return saying(interrupt("Done?"))

        return side_by_side(pay)

    deploy(build)
    project.server["approval"] = True
    project.submit()
    for action, content in [("decline", {}), ("accept", {}), ("accept", {"value": "yes"})]:
        project.question()
        project.answer(action, **content)
    assert (project.text(), project.effects("to")) == ("yes", [("b",)])


def test_a_node_under_a_retry_policy_replays_its_call(project):
    project.agent["factory"] = f"{__name__}:persistent_payer"
    project.journal.choose("stumbles", 2)
    project.submit()
    assert project.text() == "sent 40 to acme"
    assert (len(project.journal.read("paid")), len(project.effects())) == (3, 1)
