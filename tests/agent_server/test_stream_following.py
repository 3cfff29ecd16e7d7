"""Joining, leaving and outliving the streams of runs and threads."""

import json
import signal
import uuid
from itertools import takewhile

import pytest

from holdover.ledger.sql.agent_server_tables import runs
from holdover.ledger.sql.tables import stream_batches
from holdover.ledger.streams.batches import KEPT_SECONDS
from tests.agent_server.deployment import echo, say, status_of_refusal
from tests.agent_server.test_stream_modes import ALL, data, stream
from tests.support.processes import until

SECRET = "open sesame 0123"


@pytest.fixture(scope="module")
def own_server(deploy, postgres):
    """Its processes may be stopped, and its config has a secret."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_KEY", SECRET)
        agents = {name: {"context": {"key": "${SHOP_KEY}"}} for name in ("spelling", "picking")}
        server = deploy(agents=agents, database=postgres.new_database())
        yield server
        server.close()


def in_mid_reply(server, ref, **options):
    """A thread, its run, the run's open stream, and the parts that have been read of it."""
    server.journal.close(f"model-{ref}")
    thread, modes = str(uuid.uuid4()), ["messages-tuple", "values"]
    options |= {"input": say(ref), "stream_mode": modes, "if_not_exists": "create"}
    parts, seen = server.sdk().runs.stream(thread, "chat", **options), []
    while not spoken(seen).endswith(f"{ref}."):
        seen.append(next(parts))
    return thread, seen[0].data["run_id"], parts, seen


def spoken(parts):
    return "".join(chunk["content"] for chunk, _ in data(parts, "messages"))


def until_done(parts):
    return list(takewhile(lambda part: "status" not in (part.data or ()), parts))


def test_a_stream_goes_on_after_any_of_its_events(sdk):
    thread = str(uuid.uuid4())
    parts = stream(sdk, "asking", {"log": []}, ["values", "updates", "tasks", "debug"], thread)
    run = thread, parts[0].data["run_id"]
    for at, part in enumerate(parts):
        assert list(sdk.runs.join_stream(*run, last_event_id=part.id)) == parts[at + 1 :]
    only = sdk.runs.join_stream(*run, last_event_id="-1", stream_mode=["updates", "custom"])
    assert list(only) == [part for part in parts if part.event in ("updates", "end")]


def test_a_run_that_recorded_nothing_still_gives_its_last_state(server, sdk):
    thread = str(uuid.uuid4())
    state = sdk.runs.wait(thread, "two_steps", input={"log": []}, if_not_exists="create")
    run_id = sdk.runs.list(thread)[0]["run_id"]
    assert data(sdk.runs.join_stream(thread, run_id), "values") == [state]
    assert json.dumps(state) in server.http().get(f"/runs/{run_id}/stream").text


@pytest.mark.parametrize("reason", ["too_large", "expired"])
def test_a_stream_that_lacks_parts_says_why_and_still_gives_the_last_state(server, sdk, reason):
    thread = str(uuid.uuid4())
    whole = stream(sdk, "two_steps", {"log": []}, "values", thread)
    run_id = whole[0].data["run_id"]

    def lose_parts(tx):
        batches = stream_batches.c.operation_id == run_id
        if reason == "expired":
            tx.execute(stream_batches.delete().where(batches))
            tx.update(runs, run_id=run_id, updated_at=tx.after(-KEPT_SECONDS - 1))
        else:
            omitted = [{"type": "omitted", "reason": "too_fast"}]
            tx.execute(stream_batches.update().where(batches).values(parts=omitted))

    server.project.client.backend.database.write(lose_parts)
    *gaps, state, end = sdk.runs.join_stream(thread, run_id, stream_mode="values")
    assert {(gap.event, gap.data["reason"]) for gap in gaps} == {("gap", reason)}
    assert (state.data, end.event) == (data(whole, "values")[-1], "end")


def test_an_error_is_a_runs_last_event(server, sdk, ref):
    server.journal.choose(f"broken-{ref}", True)
    parts = stream(sdk, "two_steps", {"ref": ref}, "tasks")
    assert data(parts, "tasks")[-1]["error"] == {
        "error": "ValueError",
        "message": f"{ref} is broken",
    }
    assert (parts[-1].event, parts[-1].data["error"]) == ("error", "ValueError")


def test_others_and_bad_requests_are_refused(ann, bob):
    thread = str(uuid.uuid4())
    run = thread, stream(ann, "two_steps", {"log": []}, "values", thread)[0].data["run_id"]
    for status, parts in [
        (404, bob.runs.join_stream(*run)),
        (404, bob.threads.join_stream(thread)),
        (422, ann.runs.join_stream(*run, last_event_id="1-2-" + "9" * 30)),
        (422, ann.runs.join_stream(*run, stream_mode="value")),
        (422, ann.threads.join_stream(thread, last_event_id="nothing/1-2-3")),
    ]:
        assert status_of_refusal(next, parts) == status


@pytest.mark.parametrize(("choice", "status"), [("cancel", "interrupted"), (None, "success")])
def test_a_client_that_leaves_cancels_its_run_only_if_it_has_asked_to(
    server, sdk, ref, choice, status
):
    thread, run_id, parts, _ = in_mid_reply(server, ref, on_disconnect=choice)
    parts.close()
    if not choice:
        server.journal.open(f"model-{ref}")
    until(lambda: sdk.runs.get(thread, run_id)["status"] == status)


def test_streams_end_with_their_thread(server, sdk, ref):
    thread, _, parts, _ = in_mid_reply(server, ref)
    of_thread = sdk.threads.join_stream(thread, stream_mode="lifecycle")
    next(of_thread)
    sdk.threads.delete(thread)
    assert [part.event for part in parts] == ["end"]
    assert [part.data["status"] for part in of_thread] == ["run_done"]


def test_a_threads_stream_shows_an_answer_from_the_inbox_and_an_edit(either_server):
    sdk, thread = either_server.sdk(), str(uuid.uuid4())
    first = stream(sdk, "asking", {"log": []}, "updates", thread)[0].data["run_id"]
    modes = ["run_modes", "state_update"]
    parts = sdk.threads.join_stream(thread, last_event_id="-", stream_mode=modes)
    asked = until_done(parts)
    (question,) = either_server.project.client.status(first).questions
    either_server.project.client.answer(question.question_id, "accept", {"value": "yes"})
    begun, update = until_done(parts)
    assert begun.data["run_id"] == sdk.runs.list(thread)[0]["run_id"] != first
    assert update.data == {"ask": {"log": ["answer yes"]}}
    sdk.threads.update_state(thread, {"log": ["edited"]})
    assert next(parts).data["state"]["values"] == {"log": ["answer yes", "edited"]}

    again = sdk.threads.join_stream(thread, last_event_id=asked[0].id)
    assert [until_done(again), until_done(again)] == [asked[1:], [begun, update]]


def test_a_secret_reaches_no_mode_however_it_is_split(own_server):
    parts = stream(own_server.sdk(), "spelling", say("hi"), ALL)
    assert "sesame" not in json.dumps(parts)
    chunks = [e["data"]["chunk"] for e in data(parts, "events") if e["event"] == "on_parser_stream"]
    assert ["".join(chunks)] == data(parts, "custom") == ["Use ${SHOP_KEY} now"]


def test_a_resume_may_pick_a_secret_by_its_name_and_a_refusal_does_not_tell_it(own_server):
    sdk = own_server.sdk()
    thread = sdk.threads.create()["thread_id"]
    assert "sesame" not in json.dumps(sdk.runs.wait(thread, "picking", input=say("hi")))
    wrong = {"assistant_id": "picking", "command": {"resume": "another"}}
    refusal = own_server.http().post(f"/threads/{thread}/runs", json=wrong)
    assert (refusal.status_code, "sesame" in refusal.text) == (422, False)
    state = sdk.runs.wait(thread, "picking", command={"resume": "${SHOP_KEY}"})
    assert state["messages"][-1]["content"] == "the true key"


def test_a_stream_outlives_its_worker_and_takes_back_the_half_reply(own_server, ref):
    _, _, parts, seen = in_mid_reply(own_server, ref)
    own_server.worker.kill()
    own_server.journal.open(f"model-{ref}")
    own_server.worker = own_server.project.worker("second", 16)
    attempt, state, removal, *rest = parts
    assert attempt.data["attempt"] == 2
    assert [each["content"] for each in state.data["messages"]] == [ref]
    assert (removal.data[0]["type"], removal.data[0]["id"]) == ("remove", seen[-1].data[0]["id"])
    assert spoken(rest) == data(rest, "values")[-1]["messages"][-1]["content"] == echo(ref)


def test_a_server_that_stops_cancels_nothing_and_the_client_goes_on_at_the_next(own_server, ref):
    _, _, parts, seen = in_mid_reply(own_server, ref, on_disconnect="cancel")
    own_server.process.send(signal.SIGTERM)
    own_server.process.wait()
    assert "error" not in own_server.process.output
    own_server.journal.open(f"model-{ref}")
    own_server.start(worker=False)
    assert spoken([*seen, *parts]) == echo(ref)
