"""Runs are stretches of operations, whichever door moves them on."""

import pytest

from holdover import Status
from tests.agent_server.conversation import Conversation
from tests.agent_server.deployment import echo, say, status_of_refusal


def held_at_model(talk, ref, text=None):
    talk.server.journal.close(f"model-{ref}")
    run_id = talk.start(say(text or ref))
    talk.server.journal.wait_for(f"model-{ref}")
    return run_id


def test_a_run_with_input_is_an_operation_under_its_id(either_server):
    talk = Conversation(either_server, "chat", "ann")
    run_id = talk.start(say("hi"), metadata={"turn": 1})
    assert talk.join(run_id)["messages"][-1]["content"] == echo("hi")
    operation, run = talk.ledger.status(run_id), talk.sdk.runs.get(talk.id, run_id)
    assert (operation.status, operation.user, operation.thread) == ("completed", "ann", talk.id)
    assert (run["status"], run["metadata"]["turn"]) == ("success", 1)
    assert run["kwargs"]["input"] == say("hi")


def test_join_gives_the_state_of_its_own_run_though_the_thread_has_gone_on(server):
    talk = Conversation(server, "chat")
    first = talk.start(say("one"))
    talk.wait(say("two"))
    assert len(talk.join(first)["messages"]) == 2


def test_any_assistant_may_run_on_a_thread(server):
    talk = Conversation(server, "chat")
    talk.wait(say("one"))
    talk.graph = "reviewed"
    talk.wait(say("two"))
    assert talk.texts() == ["one", echo("one"), "two", echo("two")]
    assert talk.sdk.threads.get(talk.id)["metadata"]["graph_id"] == "reviewed"


def test_a_run_without_input_retries_after_an_error(either_server, ref):
    talk = Conversation(either_server, "two_steps")
    either_server.journal.choose(f"broken-{ref}", True)
    error = talk.wait({"ref": ref}, raise_error=False)["__error__"]
    assert error == {"error": "ValueError", "message": f"{ref} is broken"}
    assert talk.status == "error"
    assert f"{ref} is broken" in talk.state()["tasks"][0]["error"]
    either_server.journal.choose(f"broken-{ref}", False)
    assert talk.wait()["log"] == ["first", "second"]
    assert talk.statuses() == ["error", "success"]
    assert talk.ledger.status(talk.runs()[0]["run_id"]).status is Status.COMPLETED
    assert talk.join(talk.runs()[0]["run_id"])["__error__"] == error


def test_a_retry_and_a_fork_at_the_other_door_are_runs_too(server, ref):
    talk = Conversation(server, "two_steps")
    server.journal.choose(f"broken-{ref}", True)
    talk.wait({"ref": ref}, raise_error=False)
    server.journal.choose(f"broken-{ref}", False)
    first = talk.runs()[0]["run_id"]
    talk.ledger.retry(first)
    talk.becomes("idle")
    talk.ledger.fork(first, new_id=f"fork-{ref}")
    assert talk.join(f"fork-{ref}")["log"] == ["first", "second"]
    assert talk.statuses() == ["error", "success", "success"]


@pytest.mark.parametrize(
    ("strategy", "kept", "statuses"),
    [("interrupt", 1, ["interrupted", "interrupted", "success"]), ("rollback", 0, ["success"])],
)
def test_a_run_makes_way_for_itself(either_server, ref, strategy, kept, statuses):
    talk = Conversation(either_server, "chat")
    held_at_model(talk, ref)
    talk.start(say("in line"))
    assert talk.statuses() == ["running", "pending"]
    assert status_of_refusal(talk.start, say("no"), multitask_strategy="reject") == 409
    talk.wait(say("now"), multitask_strategy=strategy)
    assert talk.texts() == [*[ref] * kept, "now", echo("now")]
    assert talk.statuses() == statuses


@pytest.mark.parametrize("has_successor", [False, True])
def test_the_run_after_a_rollback_knows_its_calls(either_server, ref, has_successor):
    talk = Conversation(either_server, "chat")
    talk.wait(say("hi"))
    steps = len(talk.history())
    run_id = held_at_model(talk, ref, f"refund {ref}")
    again = has_successor and talk.start(say(f"refund {ref}"))
    talk.sdk.runs.cancel(talk.id, run_id, action="rollback")
    if not has_successor:
        assert (talk.texts(), len(talk.history())) == (["hi", echo("hi")], steps)
    either_server.journal.open(f"model-{ref}")
    talk.join(again or talk.start(say(f"refund {ref}")))
    assert talk.texts()[2:5] == [f"refund {ref}", "", f"refunded {ref}"]
    assert either_server.effects(ref) == 1
    assert status_of_refusal(talk.sdk.runs.get, talk.id, run_id) == 404


def test_rolling_back_a_resume_keeps_what_the_run_before_it_did(server, ref):
    talk = Conversation(server, "reviewed")
    talk.wait(say(f"refund {ref}"))
    server.journal.close(f"model-{ref}")
    approve = {"resume": {"decisions": [{"type": "approve"}]}}
    second = talk.start(command=approve)
    server.journal.wait_for(f"model-{ref}")
    talk.sdk.runs.cancel(talk.id, second, action="rollback")
    server.journal.open(f"model-{ref}")
    assert talk.texts() == [f"refund {ref}", ""]
    assert talk.wait()["__interrupt__"]
    assert talk.wait(command=approve)["messages"][2]["content"] == f"refunded {ref}"
    assert server.effects(ref) == 1


def test_runs_are_cancelled_by_status_and_by_being_deleted(server, ref):
    talk = Conversation(server, "chat", "ann")
    running, pending = held_at_model(talk, ref), talk.start(say("later"))
    talk.sdk.runs.delete(talk.id, unwanted := talk.start(say("never")))
    assert talk.ledger.status(unwanted).status is Status.CANCELLED
    server.sdk("bob").runs.cancel_many(status="all")
    assert talk.statuses() == ["running", "pending"]
    talk.sdk.runs.cancel_many(thread_id=talk.id, status="pending")
    assert talk.statuses() == ["running", "interrupted"]
    talk.sdk.runs.cancel_many(thread_id=talk.id, run_ids=[running])
    talk.sdk.runs.delete(talk.id, pending)
    assert talk.statuses() == ["interrupted"]
    assert status_of_refusal(talk.sdk.runs.cancel, talk.id, running) == 404


def test_a_client_that_leaves_cancels_its_run_only_if_it_said_so(server, ref):
    talk = Conversation(server, "chat")
    server.journal.close(f"model-{ref}")
    body = {"assistant_id": "chat", "input": say(ref), "on_disconnect": "cancel"}
    with server.http().stream("POST", f"/threads/{talk.id}/runs/wait", json=body):
        server.journal.wait_for(f"model-{ref}")
    talk.becomes("interrupted")
    assert talk.statuses() == ["interrupted"]


def test_a_batch_with_one_bad_run_starts_none(server):
    talk = Conversation(server, "chat")
    good = {"assistant_id": "chat", "thread_id": talk.id, "input": say("hi")}
    assert status_of_refusal(talk.sdk.runs.create_batch, [good, good | {"thread_id": "x"}]) == 404
    assert talk.runs() == []


def test_a_users_config_obeys_user_context_and_never_replaces_the_user(server):
    talk = Conversation(server, "chat", "ann")
    for options in ({"context": {"user_id": "bob"}}, {"config": {"configurable": {"plan": "x"}}}):
        assert status_of_refusal(talk.start, say("hi"), **options) == 403
    own = {"configurable": {"user_id": "ann", "langgraph_auth_user_id": "bob", "thread_id": "t"}}
    assert talk.wait(say("hi"), config=own)["messages"][0]["content"] == "hi"


def test_a_field_that_is_not_honoured_is_refused_by_name(server):
    response = server.http().post("/runs", json={"assistant_id": "chat", "priority": 3})
    assert (response.status_code, "priority" in response.text) == (422, True)


def test_a_runs_recursion_limit_holds(server):
    talk = Conversation(server, "two_steps")
    failed = talk.wait({}, config={"recursion_limit": 1}, raise_error=False)
    assert failed["__error__"]["error"] == "GraphRecursionError"


def test_a_functional_graph_takes_and_gives_any_json(server):
    talk = Conversation(server, "functional", "ann")
    assert talk.wait([1, 2])["__interrupt__"][0]["value"] == "Times?"
    assert talk.resume(2) == 6
    assert talk.ledger.transcript(talk.runs()[0]["run_id"])[0].kind == "input"


def test_a_lone_surrogate_does_not_cost_a_client_the_whole_answer(server):
    talk = Conversation(server, "two_steps")
    body = b'{"assistant_id": "two_steps", "input": {}, "metadata": {"note": "\\ud800"}}'
    as_json = {"content-type": "application/json"}
    server.http().post(f"/threads/{talk.id}/runs/wait", content=body, headers=as_json)
    assert talk.runs()[0]["metadata"]["note"] == "\ufffd"


def test_a_delayed_run_lets_later_ones_go_first(either_server):
    talk = Conversation(either_server, "two_steps")
    late = talk.start({"log": ["late"]}, after_seconds=3600)
    soon = talk.start({"log": ["soon"]}, after_seconds=2)
    assert talk.wait({"log": ["now"]})["log"][0] == "now"
    assert "soon" in talk.join(soon)["log"]
    talk.graph = "asking"
    assert talk.wait({}, checkpoint=talk.state()["checkpoint"])["__interrupt__"]
    assert talk.resume("yes")["log"][-1] == "answer yes"
    assert talk.sdk.runs.get(talk.id, late)["status"] == "pending"


def test_a_breakpoint_after_the_last_node_leaves_the_thread_idle(server):
    talk = Conversation(server, "two_steps")
    talk.wait({}, interrupt_after=["second"])
    assert talk.status == "idle"
