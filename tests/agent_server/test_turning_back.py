"""What a thread has left behind stays known through stops, failures and copies."""

import pytest

from holdover import Status
from tests.agent_server.conversation import Conversation, decide
from tests.agent_server.deployment import say, status_of_refusal
from tests.support.processes import until


def approval_in(values):
    (asked,) = values["__interrupt__"]
    return asked["value"]["action_requests"][0]["description"]


@pytest.mark.parametrize("stops", [1, 2])
def test_a_message_after_a_stopped_regenerate_knows_the_refund(server, ref, stops):
    talk = Conversation(server, "chat")
    talk.wait(say(f"refund {ref}"))
    talk.wait(checkpoint=talk.before("model"), interrupt_before=["tools"])
    for _ in range(stops - 1):
        talk.wait(say("well?"), interrupt_before=["model"])
    assert f"refunded {ref}" in approval_in(talk.wait(say(f"refund {ref}b")))
    assert server.effects(f"{ref}b") == 0


def _cancelled(talk):
    talk.ledger.cancel(talk.runs()[0]["run_id"])
    return talk.copy()


def _edited(talk):
    talk.edit({"log": ["edited"]})
    return talk.copy()


def _copied_twice(talk):
    return talk.copy().copy()


def _edited_later(talk):
    copy = talk.copy()
    talk.edit({"log": ["edited"]})
    return copy


@pytest.mark.parametrize("copied", [_cancelled, _edited, _copied_twice, _edited_later])
def test_a_copy_does_not_make_the_call_that_its_original_went_on_to(server, ref, copied):
    talk = Conversation(server, "paying")
    talk.wait({"ref": ref}, interrupt_before=["pay"])
    copy = copied(talk)
    talk.wait()
    copy.wait()
    assert server.effects(ref) == 1


def test_a_message_sent_twice_from_one_checkpoint_runs_once(server, ref):
    talk = Conversation(server, "chat")
    talk.wait(say("hi"))
    options = {"checkpoint": talk.state()["checkpoint"], "after_seconds": 60}
    talk.start(say(f"refund {ref}"), **options)
    assert status_of_refusal(talk.start, say(f"refund {ref}"), **options) == 409


def test_an_edit_leaves_the_children_of_a_completed_run_alone(server, ref):
    talk = Conversation(server, "parent")
    server.journal.close(f"second-{ref}")
    (child,) = talk.wait({"ref": ref})["log"]
    talk.edit({"log": ["a note"]})
    server.journal.open(f"second-{ref}")
    assert talk.ledger.wait(child).status is Status.COMPLETED


@pytest.mark.parametrize("graph", ["joining", "joining_at_once"])
def test_a_copy_joins_the_child_of_its_original_and_leaves_it_theirs(either_server, ref, graph):
    talk = Conversation(either_server, graph)

    def parked(run_id):
        (wait,) = until(lambda: talk.ledger.status(run_id).waiting_for, "the join")
        return wait.operation_id

    either_server.journal.close(f"second-{ref}")
    child = parked(run_id := talk.start({"ref": ref}))
    copy, given_up, late = talk.copy(), talk.copy().copy(), talk.copy()
    copy_id, other_id = copy.start(), given_up.start()
    assert parked(copy_id) == parked(other_id) == child
    talk.ledger.cancel(other_id)
    either_server.journal.open(f"second-{ref}")
    for values in (talk.join(run_id), copy.join(copy_id), late.wait()):
        assert values["log"][-1] == f"{child} completed"
    assert talk.ledger.status(child).parent == run_id


def test_a_regenerate_knows_what_an_edit_had_handed_down_to_its_run(server, ref):
    talk = Conversation(server, "chat")
    talk.wait(say(f"refund {ref}"))
    talk.edit(say("a note"), checkpoint=talk.before("model"))
    talk.wait(say(f"refund {ref}b"))
    start = talk.history()[1]["checkpoint"]
    talk.wait(command=decide("reject"))
    assert f"refunded {ref}" in approval_in(talk.wait(checkpoint=start))


def _goto(talk):
    return talk.wait(command={"goto": "pay"})


def _edit_as_an_earlier_node(talk):
    talk.edit({"log": ["again"]}, as_node="prepare")
    return talk.wait()


@pytest.mark.parametrize("send_back", [_goto, _edit_as_an_earlier_node])
def test_a_graph_that_is_sent_back_asks_before_it_pays_again(server, ref, send_back):
    talk = Conversation(server, "paying")
    talk.wait({"ref": ref})
    assert status_of_refusal(talk.start, command={"resume": "yes", "goto": "prepare"}) == 409
    talk.resume("yes")
    assert f"refunded {ref}" in approval_in(send_back(talk))
    assert server.effects(ref) == 1
    talk.wait(command=decide("approve"))
    assert server.effects(ref) == 2


def test_a_subgraph_is_not_sent_back_to_before_an_effect(server, ref):
    talk = Conversation(server, "pausing")
    talk.wait({"ref": ref})
    talk.resume("yes")
    inner = talk.state(subgraphs=True)["tasks"][0]["state"]["checkpoint"]
    assert status_of_refusal(talk.edit, {}, checkpoint=inner, as_node="prepare") == 409
    talk.edit({"log": ["edited"]}, checkpoint=inner)
    assert talk.wait()["log"][-2:] == ["edited", "prepared"]
    assert server.effects(ref) == 1


def test_the_latest_run_is_regenerated_after_those_before_an_edit_were_pruned(server, ref):
    talk = Conversation(server, "chat")
    talk.wait(say("hi"))
    talk.edit(say("a note"))
    talk.wait(say(f"refund {ref}"))
    talk.sdk.threads.prune([talk.id], strategy="keep_latest")
    assert status_of_refusal(talk.start, checkpoint=talk.before("model")) == 409
    talk.wait(checkpoint=talk.history()[3]["checkpoint"])
    assert (talk.texts()[-2], server.effects(ref)) == (f"refunded {ref}", 1)


def test_after_an_edit_the_model_is_not_told_that_a_paid_refund_was_not_run(server, ref):
    talk = Conversation(server, "chat")
    server.journal.close(f"tool-{ref}")
    run_id = talk.start(say(f"refund {ref}"))
    server.journal.wait_for(f"tool-{ref}")
    talk.sdk.runs.cancel(talk.id, run_id)
    talk.edit({"messages": []})
    talk.wait(say("well?"))
    server.journal.open(f"tool-{ref}")
    assert "Its outcome is unknown" in talk.texts()[2]
