"""The protocol of `@langchain/react`, where the browser's tests do not reach."""

import contextlib
import json
import uuid

import pytest

from tests.agent_server.deployment import say


@contextlib.contextmanager
def subscribed(http, thread, **wanted):
    """Gives a function that reads the events up to a run's end."""

    def read():
        for event in events:
            yield event
            params = event["params"]
            is_root = event["method"] == "lifecycle" and not params["namespace"]
            if is_root and params["data"]["event"] != "running":
                return

    with http.stream("POST", f"/threads/{thread}/stream/events", json=wanted) as response:
        lines = response.raise_for_status().iter_lines()
        events = (json.loads(line[5:]) for line in lines if line.startswith("data:"))
        yield lambda: list(read())


def send(http, thread, method, **params):
    body = json.dumps({"id": 7, "method": method, "params": params})
    headers = {"content-type": "application/json"}
    return http.post(f"/threads/{thread}/commands", content=body, headers=headers)


def test_a_subscription_may_come_before_its_thread_and_is_replayed_alike(either_server, ref):
    http, thread = either_server.http(), uuid.uuid4()
    wanted = {"channels": ["lifecycle", "tools", "messages"], "namespaces": [[]], "depth": 1}
    with subscribed(http, thread, **wanted) as read:
        send(http, thread, "run.start", assistant_id="delegating", input=say(f"refund {ref}"))
        live = read()
    told = [(len(e["params"]["namespace"]), e["params"]["data"]["event"]) for e in live]
    expected = [(0, "tool-started"), (1, "started"), (1, "message-start"), (1, "completed")]
    assert sorted(expected, key=told.index) == expected
    with subscribed(http, thread, **wanted | {"depth": 0, "since": live[2]["seq"]}) as read:
        of_root = [(e["seq"], e["event_id"]) for e in live[3:] if not e["params"]["namespace"]]
        assert [(e["seq"], e["event_id"]) for e in read()] == of_root


def test_interrupts_are_answered_by_their_ids_and_only_once(server):
    http, others, thread = server.http("ann"), server.http("bob"), uuid.uuid4()
    send(http, thread, "run.start", assistant_id="parallel", input={"log": []})
    with subscribed(http, thread, channels=["lifecycle", "input", "values"]) as read:
        asked = [e["params"]["data"] for e in read() if e["method"] == "input.requested"]
        responses = [{"interrupt_id": q["interrupt_id"], "response": q["payload"]} for q in asked]
        assert send(others, thread, "input.respond", responses=responses).status_code == 404
        assert send(http, thread, "input.respond", responses=responses).json()["type"] == "success"
        assert sorted(read()[-2]["params"]["data"]["log"]) == ["colour Colour?", "size Size?"]
    assert (
        send(http, thread, "input.respond", **responses[0]).json()["error"] == "no_such_interrupt"
    )
    assert others.post(f"/threads/{thread}/stream/events", json={"channels": []}).status_code == 404


@pytest.mark.parametrize(
    ("method", "params", "error"),
    [
        ("state.fork\0\ud800", {}, "unknown_command"),
        ("run.start", {"assistant_id": "chat", "colour": 1}, "invalid_argument"),
        ("run.start", {"assistant_id": "chat\0", "input": {}}, "invalid_argument"),
        ("input.respond", {"responses": [1]}, "invalid_argument"),
    ],
)
def test_a_bad_command_is_refused_in_its_reply(server, method, params, error):
    reply = send(server.http(), uuid.uuid4(), method, **params).json()
    assert (reply["type"], reply["id"], reply["error"]) == ("error", 7, error)
