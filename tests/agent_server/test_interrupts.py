"""Questions are interrupts, and an answer passes the same checks at either door."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from holdover import Status
from tests.agent_server.conversation import Conversation, decide
from tests.agent_server.deployment import echo, say, status_of_refusal


def test_of_many_resumes_at_once_one_is_taken(either_server, ref):
    talk = Conversation(either_server, "reviewed")
    talk.wait(say(f"refund {ref}"))
    body, http = {"assistant_id": "reviewed", "command": decide("approve")}, either_server.http()
    with ThreadPoolExecutor(6) as pool:
        sent = pool.map(lambda _: http.post(f"/threads/{talk.id}/runs", json=body), range(6))
    assert sorted(each.status_code for each in sent) == [200, *[409] * 5]
    talk.becomes("idle")
    assert (talk.statuses(), either_server.effects(ref)) == (["success", "success"], 1)


def test_an_answer_in_the_inbox_begins_a_run(either_server):
    talk = Conversation(either_server, "asking", "ann")
    talk.wait({})
    (question,) = talk.questions()
    talk.ledger.answer(question.question_id, "accept", {"value": "yes"}, user="ann")
    assert talk.join(talk.runs()[1]["run_id"])["log"] == ["answer yes"]
    assert status_of_refusal(talk.resume, "no") == 409


def test_parallel_interrupts_are_answered_one_at_a_time(either_server):
    talk = Conversation(either_server, "parallel")
    ids = {each["value"]: each["id"] for each in talk.wait({})["__interrupt__"]}
    before = {each.message: each.question_id for each in talk.questions()}
    assert status_of_refusal(talk.resume, "which?") == 422
    values = talk.resume({ids["Size?"]: "big"})
    assert (values["log"], values["__interrupt__"][0]["id"]) == (["size big"], ids["Colour?"])
    assert [each.question_id for each in talk.questions()] == [before["Colour?"]]
    assert talk.state()["next"] == ["colour"]
    assert status_of_refusal(talk.resume, {ids["Size?"]: "small", ids["Colour?"]: "red"}) == 409
    assert sorted(talk.resume("red")["log"]) == ["colour red", "size big"]


def test_a_runs_stream_ends_on_the_same_interrupts_whatever_was_answered_since(either_server):
    talk = Conversation(either_server, "parallel")

    def asked_at_end_of(run_id):
        talk.join(run_id)
        parts = talk.sdk.runs.join_stream(talk.id, run_id, last_event_id="-1")
        *_, last = (part.data for part in parts if part.event == "values")
        return {each["value"]: each["id"] for each in last["__interrupt__"]}

    both = asked_at_end_of(first := talk.start({}))
    assert both.keys() == {"Size?", "Colour?"}
    (size,) = (each for each in talk.questions() if each.message == "Size?")
    talk.ledger.answer(size.question_id, "accept", {"value": "big"})
    assert asked_at_end_of(first) == both

    talk = Conversation(either_server, "parallel")
    both = asked_at_end_of(first := talk.start({}))
    second = talk.start(command={"resume": {both["Size?"]: "big"}})
    assert asked_at_end_of(second) == {"Colour?": both["Colour?"]}
    talk.resume("red")
    assert asked_at_end_of(first) == both
    assert asked_at_end_of(second) == {"Colour?": both["Colour?"]}


def test_a_question_can_be_answered_while_the_run_for_another_goes_on(either_server, ref):
    talk, journal = Conversation(either_server, "slow_pair"), either_server.journal
    ids = {each["value"]: each["id"] for each in talk.wait({"ref": ref})["__interrupt__"]}
    journal.close(f"left-{ref}")
    first = talk.start(command={"resume": {ids["Left?"]: "l"}})
    journal.wait_for(f"left-{ref}")
    second = talk.start(command={"resume": {ids["Right?"]: "r"}})
    journal.open(f"left-{ref}")
    assert talk.join(first)["log"] == talk.join(second)["log"] == ["l", "r"]


def test_cancelling_a_partial_resume_closes_the_other_question(server, ref):
    talk = Conversation(server, "slow_pair")
    ids = {each["value"]: each["id"] for each in talk.wait({"ref": ref})["__interrupt__"]}
    server.journal.close(f"left-{ref}")
    talk.sdk.runs.cancel(talk.id, talk.start(command={"resume": {ids["Left?"]: "l"}}))
    operation_id = talk.runs()[0]["run_id"]
    assert operation_id not in [each.operation_id for each in talk.ledger.questions()]


def test_a_subgraphs_interrupt_belongs_to_its_task_and_its_state_can_be_read(server, ref):
    talk = Conversation(server, "nested")
    (asked,) = talk.wait(say(f"refund {ref}"))["__interrupt__"]
    (task,) = talk.state(subgraphs=True)["tasks"]
    assert task["interrupts"] == task["state"]["tasks"][0]["interrupts"] == [asked]
    assert len(task["state"]["values"]["messages"]) == 2
    where = talk.state()["tasks"][0]["checkpoint"]
    assert where["checkpoint_ns"] == f"inner:{task['id']}"
    assert talk.state(where)["values"] == talk.history(checkpoint=where)[0]["values"]
    assert talk.wait(command=decide("approve"))["messages"][-1]["content"] == echo(
        f"refunded {ref}"
    )


@pytest.mark.parametrize(
    "command",
    [
        {"resume": "yes"},
        {"resume": {"decisions": [{"type": "approve"}] * 2}},
        decide("maybe"),
        decide("edit", edited_action={"name": "other", "args": {"ref": "x"}}),
        decide("edit", edited_action={"name": "refund", "args": {}}),
        decide("edit", edited_action={"name": "refund", "args": {"ref": 7}}),
        decide("approve") | {"update": {"messages": [{"type": "unheard of"}]}},
        decide("approve") | {"goto": "nowhere"},
    ],
)
def test_a_bad_resume_leaves_the_question_open(server, ref, command):
    talk = Conversation(server, "reviewed")
    asked = talk.wait(say(f"refund {ref}"))["__interrupt__"]
    assert status_of_refusal(talk.start, command=command) == 422
    assert (talk.state()["interrupts"], talk.statuses()) == (asked, ["success"])


def test_a_resume_from_an_older_checkpoint_answers_nothing(server):
    talk = Conversation(server, "asking")
    talk.wait({})
    seen = talk.state()["checkpoint"]
    talk.wait({"log": ["anew"]})
    assert status_of_refusal(talk.resume, "yes", checkpoint=seen) == 409
    assert talk.resume("yes", checkpoint=talk.state()["checkpoint"])["log"][-1] == "answer yes"


def test_a_resume_may_update_the_state(server):
    talk = Conversation(server, "asking")
    talk.wait({})
    values = talk.wait(command={"resume": False, "update": {"log": ["noted"]}})
    assert values["log"] == ["noted", "answer False"]


def test_nothing_gets_a_user_past_an_approver(server, ref):
    talk = Conversation(server, "wiring", "ann")
    (asked,) = talk.wait({"ref": ref})["__interrupt__"]
    (request,) = asked["value"]["action_requests"]
    assert (request["name"], request["args"]) == ("wire", {"ref": ref})
    assert status_of_refusal(talk.start, command=decide("approve")) == 403
    assert talk.wait()["__interrupt__"] == [asked]
    assert talk.wait(command={"goto": "send"})["__interrupt__"]
    talk.edit({"log": ["approved"]}, as_node="prepare")
    assert talk.wait()["__interrupt__"]
    assert talk.copy().wait()["__interrupt__"]
    assert server.effects(ref) == 0
    operator = Conversation(server, "wiring", id=talk.id)
    assert operator.wait(command=decide("approve"))["log"][-1] == f"wired {ref}"
    assert server.effects(ref) == 1


def test_a_run_in_line_drops_an_interrupt_that_comes_before_it(either_server, ref):
    talk = Conversation(either_server, "paying")
    either_server.journal.close(f"tool-{ref}")
    first = talk.start({"ref": ref})
    talk.graph = "two_steps"
    second = talk.start({})
    either_server.journal.open(f"tool-{ref}")
    assert talk.join(second)["log"] == ["prepared", "first", "second"]
    assert talk.statuses() == ["success", "success"]
    assert talk.ledger.status(first).status is Status.CANCELLED


@pytest.mark.parametrize(
    "options", [{}, {"command": {"update": {"log": ["x"]}}}, {"command": {"resume": True}}]
)
def test_a_static_breakpoint_is_passed_by_any_run_without_input(server, options):
    talk = Conversation(server, "two_steps")
    assert talk.wait({}, interrupt_before=["second"]) == {"log": ["first"]}
    assert (talk.status, talk.state()["next"]) == ("interrupted", ["second"])
    assert talk.wait(interrupt_before=["second"], **options)["log"][-1] == "second"


def test_results_that_a_client_brings_for_open_calls_are_the_only_ones(server, ref):
    talk = Conversation(server, "reviewed")
    (call,) = talk.wait(say(f"refund {ref}"))["messages"][-1]["tool_calls"]
    result = {"type": "tool", "tool_call_id": call["id"], "content": "by hand"}
    talk.wait({"messages": [result, *say("hi")["messages"]]})
    assert talk.texts()[2:] == ["by hand", "hi", echo("hi")]


def test_a_resume_after_an_edit_or_on_a_copy_answers_the_same_question(either_server):
    talk = Conversation(either_server, "parallel", "ann")
    asked = talk.wait({})["__interrupt__"]
    ids, copy = {each["value"]: each["id"] for each in asked}, talk.copy()
    assert sorted(map(str, copy.state()["interrupts"])) == sorted(map(str, asked))
    assert copy.resume({ids["Size?"]: "big"})["log"] == ["size big"]
    assert status_of_refusal(copy.resume, {ids["Size?"]: "small"}) == 409
    for note in "ab":
        talk.edit({"log": [note]}, as_node="__start__")
    assert talk.state()["interrupts"] == []
    values = talk.resume({ids["Size?"]: "small", ids["Colour?"]: "red"})
    assert sorted(values["log"]) == ["a", "b", "colour red", "size small"]
    assert status_of_refusal(talk.resume, "again") == 409


def test_a_resume_after_an_edit_does_not_approve_what_the_edit_has_changed(server, ref):
    talk = Conversation(server, "wiring")
    talk.wait({"ref": ref})
    talk.edit({"ref": f"{ref}b"}, as_node="prepare")
    (asked,) = talk.wait(command=decide("approve"))["__interrupt__"]
    assert asked["value"]["action_requests"][0]["args"] == {"ref": f"{ref}b"}
    assert server.effects(ref) == server.effects(f"{ref}b") == 0
