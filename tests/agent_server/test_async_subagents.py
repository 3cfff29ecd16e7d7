"""`deepagents` starts its async sub-agents through `get_client()`, with no address and no key."""

import pytest

from tests.agent_server.deployment import say
from tests.support.processes import until


@pytest.fixture(scope="module")
def deep(deploy):
    graphs = {name: f"./deep.py:{name}" for name in ("lead", "clerk")}
    deployment = deploy({"graphs": graphs, "auth": {"path": "./auth.py:auth"}})
    yield deployment
    deployment.close()


@pytest.fixture(params=["the operator's key", "a user's key", "the project's Auth"])
def client(deep, request):
    if request.param == "the project's Auth":
        return deep.signed_in("ann")
    return deep.sdk("bob" if request.param == "a user's key" else None)


def last_words(values):
    return str(values["messages"][-1]["content"])


def start(client, text):
    """Gives the lead's thread, and the sub-agent's."""
    thread = client.threads.create()["thread_id"]
    values = client.runs.wait(thread, "lead", input=say(f"start {text}"))
    assert "Launched" in last_words(values)
    return thread, *values["async_tasks"]


def test_the_lead_is_free_while_its_subagent_works_and_is_told_the_result(deep, client, ref):
    deep.journal.close(f"tool-{ref}")
    thread, task = start(client, f"refund {ref}")
    until(lambda: deep.effects(ref), "the sub-agent's refund")
    assert "running" in last_words(client.runs.wait(thread, "lead", input=say("check")))
    assert task not in [each["thread_id"] for each in deep.signed_in("eve").threads.search()]

    deep.journal.open(f"tool-{ref}")
    until(
        lambda: f"refunded {ref}" in last_words(client.threads.get_state(thread)["values"]),
        "the lead to be told",
    )
    checked = last_words(client.runs.wait(thread, "lead", input=say("check")))
    assert "success" in checked
    assert f"refunded {ref}" in checked
    assert deep.effects(ref) == 1


def test_the_lead_cancels_its_subagent(deep, ref):
    client = deep.sdk()
    deep.journal.close(f"model-{ref}")
    thread, task = start(client, f"think {ref}")
    assert "Cancelled" in last_words(client.runs.wait(thread, "lead", input=say("cancel")))
    until(lambda: client.runs.list(task)[0]["status"] == "interrupted", "its run to be cancelled")
    deep.journal.open(f"model-{ref}")
