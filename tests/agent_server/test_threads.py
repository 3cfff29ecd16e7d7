import uuid

import pytest
from sqlalchemy import select

from holdover.ledger.connection.database import Database
from holdover.ledger.sql import tables
from tests.agent_server.conversation import Conversation
from tests.agent_server.deployment import say, status_of_refusal


def tables_that_hold(server, word):
    def look(tx):
        rows = ((t.name, tx.execute(select(t)).all()) for t in tables.metadata.sorted_tables)
        return {name for name, found in rows if any(word in str(tuple(row)) for row in found)}

    database = Database(server.project.client.config)
    try:
        return database.read(look)
    finally:
        database.close()


def test_a_thread_is_made_once_and_its_metadata_is_merged(sdk, ann, ref):
    thread = str(uuid.uuid4())
    made = sdk.threads.create(thread_id=thread, metadata={"a": ref}, graph_id="chat", ttl=90)
    assert (made["status"], made["values"]) == ("idle", None)
    assert status_of_refusal(sdk.threads.create, thread_id=thread) == 409
    assert sdk.threads.create(thread_id=thread, if_exists="do_nothing") == made
    assert status_of_refusal(ann.threads.create, thread_id=thread, if_exists="do_nothing") == 409
    assert status_of_refusal(sdk.threads.create, thread_id="mine") == 422

    assert sdk.threads.update(thread, metadata={"b": 1}, return_minimal=True) is None
    changed = sdk.threads.update(thread, metadata={"a": 2}, ttl=5)
    assert changed["metadata"] == {"a": 2, "b": 1, "graph_id": "chat"}
    assert changed["updated_at"] > changed["state_updated_at"] == made["created_at"]
    assert sdk.threads.get(thread, include=["ttl"])["ttl"]["ttl_minutes"] == 5
    assert sdk.threads.count(metadata={"a": ref}) == 0


def test_a_thread_begins_with_the_given_steps_or_not_at_all(sdk, ref):
    steps = [{"updates": [{"values": {"log": ["given"]}, "as_node": "first"}]}]
    made = sdk.threads.create(graph_id="two_steps", supersteps=steps)
    assert made["values"] == {"log": ["given"]}
    assert sdk.runs.wait(made["thread_id"], "two_steps")["log"] == ["given", "second"]

    refused = {"graph_id": "chat", "supersteps": steps, "metadata": {"ref": ref}}
    assert status_of_refusal(sdk.threads.create, **refused) == 422
    assert sdk.threads.count(metadata={"ref": ref}) == 0


def test_a_search_filters_sorts_and_extracts(either_server, ref):
    sdk, mark = either_server.sdk(), {"ref": ref}
    done, asking, empty = (sdk.threads.create(metadata=mark)["thread_id"] for _ in range(3))
    sdk.runs.wait(asking, "asking", input={})
    sdk.runs.wait(done, "two_steps", input={})
    sdk.runs.wait(None, "two_steps", input={}, metadata=mark)

    def found(**options):
        return [each["thread_id"] for each in sdk.threads.search(metadata=mark, **options)]

    assert found() == [done, asking, empty]
    assert found(sort_by="created_at", sort_order="asc", offset=1, limit=1) == [asking]
    assert found(sort_by="status")[0] == asking
    assert found(status="interrupted") == [asking]
    assert found(status="idle", ids=[asking, empty]) == [empty]
    assert found(values={"log": ["second"]}) == [done]
    assert sdk.threads.count(metadata=mark) == 3
    assert sdk.threads.count(metadata=mark, values={"log": ["first"]}, status="idle") == 1
    paths = {"last": "values.log[-1]", "none": "metadata.ref[0].x"}
    assert sdk.threads.search(ids=[done], select=["status"], extract=paths) == [
        {"status": "idle", "extracted": {"last": "second", "none": None}}
    ]
    assert status_of_refusal(sdk.threads.search, extract={"a": "status"}) == 422
    (interrupts,) = sdk.threads.get(asking)["interrupts"].values()
    assert interrupts[0]["value"] == {"question": "Go on?"}


def test_a_search_gives_away_no_hidden_value(server, sdk, ann, ref):
    thread = ann.threads.create(metadata={"ref": ref})["thread_id"]
    ann.runs.wait(thread, "private", input={})
    guess = {"metadata": {"ref": ref}, "values": {"margin": 40}}
    assert (sdk.threads.count(**guess), ann.threads.count(**guess)) == (1, 0)


@pytest.mark.parametrize("door", ["key", "auth"])
def test_nobody_reaches_another_users_thread(request, door, ref):
    server = request.getfixturevalue("server" if door == "key" else "auth_server")
    ann, bob = map(server.sdk if door == "key" else server.signed_in, ["ann", "bob"])
    thread = ann.threads.create(metadata={"ref": ref})["thread_id"]
    assert status_of_refusal(bob.threads.get, thread) == 404
    assert status_of_refusal(bob.threads.update, thread, metadata={"owner": "bob"}) == 404
    assert status_of_refusal(bob.threads.delete, thread) == 404
    assert status_of_refusal(bob.threads.prune, [thread]) == 404
    assert bob.threads.search(ids=[thread]) == []
    assert [each.threads.count(metadata={"ref": ref}) for each in (ann, bob)] == [1, 0]
    assert ann.threads.prune([thread]) == {"pruned_count": 1}


def test_a_deleted_thread_leaves_no_word_and_its_id_begins_anew(either_server, ref):
    chat = Conversation(either_server, "reviewed")
    chat.sdk.threads.update(chat.id, metadata={"title": ref})
    chat.wait(say(ref), metadata={"about": ref}, context={"about": ref})
    chat.wait(say(f"refund {ref}"))
    parked = chat.runs()[-1]["run_id"]
    chat.sdk.crons.create_for_thread(chat.id, "chat", schedule="0 0 1 1 *", input=say(ref))
    assert "holdover_checkpoints" in tables_that_hold(either_server, ref)

    chat.sdk.threads.delete(chat.id)
    assert tables_that_hold(either_server, ref) == set()
    assert chat.ledger.status(parked).status == "cancelled"
    assert status_of_refusal(chat.sdk.threads.get, chat.id) == 404
    chat.sdk.threads.create(thread_id=chat.id)
    assert len(chat.wait(say("again"))["messages"]) == 2
    assert len(chat.runs()) == 1


def test_a_thread_of_another_door_is_reached_by_its_name(server, ann, bob, ref):
    client = server.project.client
    client.wait(client.submit("chat", "one", user="ann", thread=ref).operation_id)
    assert status_of_refusal(bob.threads.get, ref) == 422
    assert len(ann.threads.get(ref)["values"]["messages"]) == 2
    assert len(ann.runs.wait(ref, "chat", input=say("two"))["messages"]) == 4
    assert len(ann.threads.search(ids=[ref])) == 1
