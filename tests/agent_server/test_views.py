"""What a client is shown of a run and of its thread."""

from tests.agent_server.conversation import Conversation
from tests.agent_server.deployment import say, status_of_refusal


def test_kwargs_have_every_field_whatever_the_request_left_out(server):
    talk = Conversation(server, "chat")
    run_id = talk.start(say("hi"), config={"configurable": {"colour": "red"}})
    kwargs = talk.sdk.runs.get(talk.id, run_id)["kwargs"]
    assert (kwargs["stream_mode"], kwargs["command"], kwargs["webhook"]) == (["values"], None, None)
    assert kwargs["context"] == {"colour": "red"}
    assert kwargs["config"]["configurable"]["thread_id"] == talk.id


def test_a_user_sees_no_context_or_system_message_of_an_operators_run(server, sdk, ref):
    talk = Conversation(server, "chat", "ann")
    given = {"messages": [{"role": "system", "content": ref}, *say("hi")["messages"]]}
    sdk.runs.wait(talk.id, "chat", input=given, context={"token": ref})
    (run,) = talk.runs()
    assert run["kwargs"]["input"] == say("hi")
    assert ref not in str([run, talk.sdk.runs.get(talk.id, run["run_id"])])
    assert sdk.runs.get(talk.id, run["run_id"])["kwargs"]["context"] == {"token": ref}


def test_the_thread_of_a_run_that_had_none_is_gone_from_every_route(sdk):
    run = sdk.runs.create(None, "chat", input=say("hi"))
    sdk.runs.join(run["thread_id"], run["run_id"])
    for read in (sdk.threads.get_state, sdk.threads.get_history, sdk.threads.copy, sdk.runs.list):
        assert status_of_refusal(read, run["thread_id"]) == 404


def test_the_history_of_one_checkpoint_is_that_checkpoint(server):
    talk = Conversation(server, "chat")
    talk.wait(say("hi"))
    second = talk.history()[1]
    assert talk.history(checkpoint=second["checkpoint"]) == [second]
