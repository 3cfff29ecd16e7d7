"""What each stream mode gives, and to whom."""

import json
import re
import uuid
from typing import get_args

import pytest
from langgraph_sdk.schema import StreamMode
from langgraph_sdk.sse import SSEDecoder
from sqlalchemy import func, select

from holdover.agent_server.streams.sending import frame
from holdover.ledger.sql.tables import stream_batches
from tests.agent_server.deployment import echo, say

ALL = list(get_args(StreamMode))


def stream(sdk, graph, given, modes, thread=None, **options):
    options |= {"input": given, "stream_mode": modes, "if_not_exists": "create"}
    return list(sdk.runs.stream(thread or str(uuid.uuid4()), graph, **options))


def data(parts, event):
    return [part.data for part in parts if part.event == event]


def stored(server, parts, column):
    found = select(column).where(stream_batches.c.operation_id == parts[0].data["run_id"])
    return server.project.client.backend.database.read(lambda tx: tx.execute(found).scalars().all())


def test_modes_come_in_the_graphs_order_and_only_they_are_stored(either_server):
    modes = ["values", "updates", "custom"]
    parts = stream(either_server.sdk(), "two_steps", {"log": ["in"]}, modes)
    assert [(part.event, part.data) for part in parts[1:]] == [
        ("values", {"log": ["in"]}),
        ("custom", {"at": "first"}),
        ("updates", {"first": {"log": ["first"]}}),
        ("values", {"log": ["in", "first"]}),
        ("updates", {"second": {"log": ["second"]}}),
        ("values", {"log": ["in", "first", "second"]}),
        ("end", None),
    ]
    parts = stream(either_server.sdk(), "nested", say("hi"), "updates")
    batches = stored(either_server, parts, stream_batches.c.parts)
    assert [(part["type"], part["node"]) for each in batches for part in each] == [
        ("update", "inner")
    ]
    # LangChain numbers the replies of a model that it has not asked to stream.
    assert data(parts, "updates")[0]["inner"]["messages"][-1]["id"].endswith("-0")


def test_chunks_and_growing_messages_end_as_the_stored_ones(sdk, ref):
    parts = stream(sdk, "chat", say(f"refund {ref}"), ["messages-tuple", "values"])
    _, call, result, reply = data(parts, "values")[-1]["messages"]
    chunks = [chunk for chunk, _ in data(parts, "messages")]
    assert chunks[0]["tool_calls"] == call["tool_calls"]
    assert result in chunks
    assert "".join(c["content"] for c in chunks if c["id"] == reply["id"]) == reply["content"]
    assert all(about["langgraph_node"] for _, about in data(parts, "messages"))

    parts = stream(sdk, "chat", say(f"refund {ref}"), ["messages", "values"])
    _, call, result, reply = data(parts, "values")[-1]["messages"]
    assert data(parts, "messages/complete") == [[result]]
    assert data(parts, "messages/partial")[-1] == [reply]
    assert [*data(parts, "messages/metadata")[0]] == [call["id"]]


def test_tasks_checkpoints_and_debug_agree_with_the_threads_history(sdk):
    thread, modes = str(uuid.uuid4()), ["tasks", "checkpoints", "debug"]
    parts = stream(sdk, "two_steps", {"log": []}, modes, thread)
    history = sdk.threads.get_history(thread)[::-1]
    assert [
        (each["config"]["configurable"], each["values"]) for each in data(parts, "checkpoints")
    ] == [(state["checkpoint"], state["values"]) for state in history]
    begun, ended, *_ = data(parts, "tasks")
    assert (begun["id"], begun["input"]) == (history[1]["tasks"][0]["id"], {"log": []})
    assert (ended["id"], ended["result"]) == (begun["id"], {"log": ["first"]})
    wrapped = [part.data for part in parts if part.event in ("tasks", "checkpoints")]
    for debug, payload in zip(data(parts, "debug"), wrapped, strict=True):
        assert debug["payload"].items() >= payload.items()


def test_a_subagent_is_told_of_without_holdovers_own_names(server, sdk, ref):
    parts = stream(sdk, "delegating", say(f"refund {ref}"), ALL, stream_subgraphs=True)
    call = data(parts, "values")[-1]["messages"][1]["tool_calls"][0]
    started, completed = [part for part in parts if part.event.startswith("lifecycle|")]
    (namespace,) = started.data["namespace"]
    assert started.data == {
        "event": "started",
        "namespace": [namespace],
        "tool_call_id": call["id"],
    }
    assert completed.data["event"] == "completed"
    assert data(parts, f"values|{namespace}")[-1]["messages"][-1]["content"] == echo(
        f"refunded {ref}"
    )
    begun, ended = data(parts, "tools")
    named = {"toolCallId": call["id"], "name": "refund"}
    assert begun == {"event": "on_tool_start", "input": {"ref": ref}, **named}
    assert ended["output"]["content"] == echo(f"refunded {ref}")
    events = [each["event"] for each in data(parts, "events")]
    assert (events[0], events[-1]) == ("on_chain_start", "on_chain_end")
    assert {"on_chat_model_stream", "on_chain_stream", "on_tool_end"} <= set(events)
    assert not re.findall(r'\|[0-9]{20}|"holdover\w*":', json.dumps(parts))
    assert server.effects(ref) == 1


def test_a_park_gives_its_interrupts_in_each_graph_around_them(sdk, ref):
    thread, modes = str(uuid.uuid4()), ["values", "updates", "tasks"]
    parts = stream(sdk, "nested", say(f"refund {ref}"), modes, thread, stream_subgraphs=True)
    asked = sdk.threads.get_state(thread)["interrupts"]
    told = [part for part in parts if "__interrupt__" in (part.data or ())]
    names = [part.event.partition(":")[0] for part in told]
    assert names == ["updates|inner", "values|inner", "updates", "values"]
    assert [part.data["__interrupt__"] for part in told] == [asked] * 4
    assert [len(told[at].data["messages"]) for at in (1, 3)] == [2, 1]
    assert data(parts, "tasks")[-1]["interrupts"] == asked

    resume = {"resume": {"decisions": [{"type": "approve"}]}}
    resumed = stream(sdk, "nested", None, "values", thread, command=resume)
    assert [len(each["messages"]) for each in data(resumed, "values")] == [1, 4]
    assert list(sdk.runs.join_stream(thread, parts[0].data["run_id"])) == parts

    paused = stream(sdk, "two_steps", {"log": []}, modes[:2], interrupt_before=["second"])
    assert (paused[-2].event, paused[-2].data) == ("updates", {"__interrupt__": []})


def test_what_a_node_makes_of_a_halt_is_not_shown(sdk):
    parts = stream(sdk, "swallowing", say("hi"), ALL)
    assert data(parts, "updates")[-1]["__interrupt__"][0]["value"] == "Sure?"
    assert "made up" not in json.dumps(parts)


def test_a_reply_of_a_node_that_is_retried_is_removed(sdk, ref):
    parts = stream(sdk, "retrying", say(ref), ["messages-tuple", "values"])
    shown = {}
    for chunk, _ in data(parts, "messages"):
        shown[chunk["id"]] = shown.get(chunk["id"], "") + chunk["content"]
        if chunk["type"] == "remove":
            del shown[chunk["id"]]
    assert shown == {data(parts, "values")[-1]["messages"][-1]["id"]: echo(ref)}


def test_a_large_state_comes_whole_and_is_stored_once(server, sdk):
    image = "data:image/png;base64," + "iVBORw0K" * 650_000
    parts = stream(sdk, "counting", say(image), "values")
    assert [each["messages"][0]["content"] == image for each in data(parts, "values")] == [True] * 6
    assert sum(stored(server, parts, func.length(stream_batches.c.parts))) < 1.01 * len(image)


@pytest.mark.parametrize(
    ("graph", "log"), [("deltas", ["in", "one", "two"]), ("private", ["in", "priced"])]
)
def test_values_are_what_langgraph_would_stream(sdk, graph, log):
    assert data(stream(sdk, graph, {"log": ["in"]}, "values"), "values")[-1] == {"log": log}


def test_no_text_breaks_out_of_its_event_or_stops_the_sdk():
    sent = frame("updates|a\nb", json.dumps("\0\n\ud800 \\ud800 \U0001f600\udc00")).encode()
    decoder = SSEDecoder()
    (part,) = filter(None, map(decoder.decode, sent.splitlines()))
    assert (part.event, part.data) == ("updates|a b", "\0\n\ufffd \\ud800 \U0001f600\ufffd")


def test_a_users_key_gets_only_the_conversation(sdk, ann):
    given = "briefed", say("hi"), ALL
    for_operator = json.dumps(stream(sdk, *given, stream_subgraphs=True))
    assert {*re.findall(r"hidden \w+", for_operator)} == {
        "hidden brief",
        "hidden margin",
        "hidden advice",
    }
    parts = stream(ann, *given, stream_subgraphs=True)
    assert "hidden" not in json.dumps(parts)
    assert [each["content"] for each in data(parts, "values")[-1]["messages"]] == ["hi", "shown"]
    assert [chunk["content"] for chunk, _ in data(parts, "messages")] == ["shown"]
