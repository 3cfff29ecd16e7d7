"""History, edits, forks and copies. None of them repeats an effect."""

import pytest

from holdover import Conflict
from tests.agent_server.conversation import Conversation
from tests.agent_server.deployment import echo, say, status_of_refusal


def ids(states, key="checkpoint"):
    return [each[key] and each[key]["checkpoint_id"] for each in states]


def test_a_regenerated_refund_is_paid_once(either_server, ref):
    talk = Conversation(either_server, "chat", "ann")
    talk.wait(say(f"refund {ref}"))
    start = talk.before("model")
    for _ in range(2):
        talk.wait(checkpoint=start)
    assert talk.texts() == [f"refund {ref}", "", f"refunded {ref}", echo(f"refunded {ref}")]
    assert either_server.effects(ref) == 1
    history = talk.history()
    assert ids(history, "parent_checkpoint").count(start["checkpoint_id"]) == 3
    assert set(ids(history, "parent_checkpoint")) <= {None, *ids(history)}


def test_another_refund_in_an_edited_message_needs_approval(server, ref):
    talk = Conversation(server, "chat")
    talk.wait(say("hi"))
    start = talk.state()["checkpoint"]
    talk.wait(say(f"refund {ref}"))
    (asked,) = talk.wait(say(f"refund {ref}b"), checkpoint=start)["__interrupt__"]
    assert f"refunded {ref}" in asked["value"]["action_requests"][0]["description"]
    assert server.effects(f"{ref}b") == 0


def _edit(talk):
    talk.edit({"log": ["edited"]}, as_node="prepare")
    return talk, talk.wait()


def _edit_twice_then_input(talk):
    talk.edit(None, as_node="__end__")
    talk.edit({"log": ["edited"]}, as_node="pay")
    return talk, talk.wait({})


def _goto(talk):
    return talk, talk.wait(command={"goto": "pay"})


def _cancel(talk):
    talk.ledger.cancel(talk.runs()[0]["run_id"])
    return talk, talk.wait()


def _copy_and_delete(talk):
    copy = talk.copy()
    talk.sdk.threads.delete(talk.id)
    return copy, copy.wait()


def _copy_and_regenerate(talk):
    talk.resume("yes")
    copy = talk.copy().copy()
    copy.wait({"ref": f"{copy.state()['values']['ref']}b"})
    return copy, copy.wait(checkpoint=copy.before("prepare"))


@pytest.mark.parametrize(
    "go_on", [_edit, _edit_twice_then_input, _goto, _cancel, _copy_and_delete, _copy_and_regenerate]
)
def test_a_step_that_is_left_unfinished_does_not_pay_again(either_server, ref, go_on):
    talk = Conversation(either_server, "paying")
    talk.wait({"ref": ref})
    talk, values = go_on(talk)
    assert values["__interrupt__"][0]["value"] == "Send a receipt?"
    assert talk.resume("yes")["log"][-2:] == [f"refunded {ref}", "yes"]
    assert either_server.effects(ref) == 1
    assert talk.ledger.transcript(thread=talk.id)


def test_a_copy_knows_what_its_original_has_done_since_or_may_yet_do(server, ref):
    talk = Conversation(server, "paying")
    talk.wait({"ref": ref}, interrupt_before=["pay"])
    early, late, orphan = talk.copy(), talk.copy(), talk.copy()
    (asked,) = early.wait()["__interrupt__"]
    assert "its original" in asked["value"]["action_requests"][0]["description"]
    talk.wait()
    talk.resume("yes")
    assert late.wait()["__interrupt__"][0]["value"] == "Send a receipt?"
    talk.sdk.threads.delete(talk.id)
    for command in (None, {"goto": "pay"}):
        assert "action_requests" in orphan.wait(command=command)["__interrupt__"][0]["value"]
    assert server.effects(ref) == 1


def test_a_large_state_outlives_its_original_in_a_copy(either_server, ref):
    talk, given, added = Conversation(either_server, "deltas"), f"a{ref}" * 3000, f"b{ref}" * 3000
    talk.wait({"log": [given]})
    talk.edit({"log": [added]})
    copy = talk.copy()
    talk.sdk.threads.delete(talk.id)
    assert copy.state()["values"]["log"] == [given, "one", "two", added]


def test_a_later_message_may_ask_for_the_same_effect_again(server, ref):
    talk = Conversation(server, "chat")
    talk.wait(say(f"refund {ref}"))
    talk.edit(say("a note"))
    talk.copy().wait(say(f"refund {ref}"))
    talk.wait(say(f"refund {ref}"))
    assert server.effects(ref) == 3


def test_an_edit_goes_past_the_breakpoint_and_takes_the_operations_place(server):
    talk = Conversation(server, "two_steps")
    talk.wait({}, interrupt_before=["second"])
    before = talk.state()["checkpoint"]
    written = talk.edit({"log": ["edited"]})["checkpoint"]
    state = talk.state()
    assert (state["checkpoint"], state["parent_checkpoint"]) == (written, before)
    assert talk.status == "interrupted"
    assert talk.wait(interrupt_before=["second"])["log"] == ["first", "edited", "second"]


def test_a_parked_subgraph_is_edited_unless_its_step_has_had_an_effect(either_server, ref):
    talk = Conversation(either_server, "outer")
    talk.wait({"ref": "wrong"})
    inner = talk.state(subgraphs=True)["tasks"][0]["state"]["checkpoint"]
    written = talk.edit({"ref": ref}, checkpoint=inner)["checkpoint"]
    assert status_of_refusal(talk.start, checkpoint=inner) == 422
    assert talk.wait(checkpoint=written)["__interrupt__"][0]["value"] == "Send a receipt?"
    assert status_of_refusal(talk.edit, {"ref": "other"}, checkpoint=written) == 409
    assert talk.resume("yes")["log"] == ["prepared", f"refunded {ref}", "yes"]
    assert (either_server.effects(ref), either_server.effects("wrong")) == (1, 0)


def test_an_edit_of_a_failed_run_ends_its_retries(server, ref):
    talk = Conversation(server, "two_steps")
    server.journal.choose(f"broken-{ref}", True)
    talk.wait({"ref": ref}, raise_error=False)
    talk.edit({"ref": ""}, as_node="first")
    with pytest.raises(Conflict):
        talk.ledger.retry(talk.runs()[0]["run_id"])
    assert talk.wait()["log"] == ["first", "second"]


def test_an_edit_that_is_refused_changes_nothing(server, ref):
    talk = Conversation(server, "asking")
    talk.wait({})
    before = talk.state()
    assert status_of_refusal(talk.edit, {"log": 7}) == 422
    assert status_of_refusal(talk.edit, {}, as_node="nobody") == 422
    assert status_of_refusal(talk.edit, {}, checkpoint_id="unknown") == 404
    assert talk.state() == before
    talk.edit(None, as_node="__end__")
    assert (talk.status, talk.questions()) == ("idle", [])


def test_a_busy_thread_takes_no_edit_and_no_fork(server, ref):
    talk = Conversation(server, "two_steps")
    server.journal.close(f"second-{ref}")
    run_id = talk.start({"ref": ref})
    server.journal.wait_for(f"second-{ref}")
    assert status_of_refusal(talk.edit, {}) == 409
    assert status_of_refusal(talk.start, checkpoint=talk.before("first")) == 409
    server.journal.open(f"second-{ref}")
    assert talk.join(run_id)["log"] == ["first", "second"]


def test_a_delta_channel_keeps_each_branch_apart(either_server):
    talk = Conversation(either_server, "deltas")
    talk.wait({"log": ["in"]})
    old, middle = talk.state()["checkpoint"], talk.before("two")
    talk.edit({"log": ["edited"]}, checkpoint=middle, as_node="one")
    assert talk.wait()["log"] == ["in", "one", "edited", "two"]
    assert talk.wait(command={"update": {"log": ["up"]}, "goto": "two"})["log"][-2:] == [
        "up",
        "two",
    ]
    assert talk.wait({"log": ["b"]}, checkpoint=middle)["log"] == ["in", "one", "b", "one", "two"]
    assert talk.state(old)["values"]["log"] == ["in", "one", "two"]
    assert talk.copy().state()["values"] == talk.state()["values"]


def test_a_thread_begins_with_supersteps(server, sdk):
    steps = [
        [({"log": ["in"]}, "__input__")],
        [({"log": ["in"]}, "__start__")],
        [({"log": ["a"]}, "one")],
    ]
    updates = [{"updates": [{"values": v, "as_node": node} for v, node in step]} for step in steps]
    made = sdk.threads.create(graph_id="deltas", supersteps=updates)
    talk = Conversation(server, "deltas", id=made["thread_id"])
    assert talk.wait()["log"] == ["in", "a", "two"]


def test_history_is_read_in_pages_and_by_run(server):
    talk = Conversation(server, "two_steps")
    talk.wait({})
    talk.wait({}, metadata={"turn": 2})
    whole = talk.history()
    last = whole[2]["checkpoint"]
    for before in (last, last["checkpoint_id"], {"configurable": last}):
        assert ids(talk.history(before=before, limit=2)) == ids(whole[3:5])
    assert ids(talk.history(metadata={"turn": 2})) == ids(whole[:4])
    assert whole[0]["metadata"]["run_id"] == talk.runs()[1]["run_id"]
    assert whole[1]["tasks"][0]["result"] == {"log": ["second"]}


def test_a_user_sees_no_private_key_and_no_system_message(server):
    talk = Conversation(server, "private", "ann")
    assert talk.wait({}) == {"log": ["priced"]}
    assert "margin" not in str([talk.history(), talk.sdk.threads.get(talk.id)])
    operator = Conversation(server, "private", id=talk.id)
    assert (operator.state()["values"]["margin"], list(operator.wait({}))) == (40, ["log"])
    talk = Conversation(server, "chat", "ann")
    given = {"messages": [{"type": "system", "content": "rules"}, *say("hi")["messages"]]}
    Conversation(server, "chat", id=talk.id).wait(given)
    assert talk.texts() == ["hi", echo("hi")]
