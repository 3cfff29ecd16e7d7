from datetime import UTC, datetime, timedelta

import pytest

from tests.agent_server.deployment import status_of_refusal
from tests.support.processes import until

EACH_SECOND = "* * * * * *"


def test_a_cron_is_changed_searched_and_deleted(either_server, ref):
    sdk, mark = either_server.sdk(), {"ref": ref}
    end = datetime.now(UTC) + timedelta(days=800)
    made = sdk.crons.create(
        "toned", schedule="0 9 1 1 *", timezone="Asia/Tokyo", metadata=mark, end_time=end
    )
    assert made["next_run_date"].endswith("-01-01T00:00:00+00:00")
    assert (made["on_run_completed"], made["enabled"]) == ("delete", True)
    ended = sdk.crons.create("toned", schedule="@daily", metadata=mark, end_time=datetime.now(UTC))
    assert ended["next_run_date"] is None

    changed = sdk.crons.update(made["cron_id"], timezone="UTC", end_time=None, input={"ref": "x"})
    assert changed["next_run_date"].endswith("-01-01T09:00:00+00:00")
    assert (changed["end_time"], changed["payload"]["input"]) == (None, {"ref": "x"})
    assert sdk.crons.search(metadata=mark, sort_by="next_run_date") == [changed, ended]
    sdk.crons.update(made["cron_id"], enabled=False, metadata={"n": 1})
    found = sdk.crons.search(
        assistant_id="toned", metadata=mark, enabled=False, select=["metadata"]
    )
    assert found == [{"metadata": mark | {"n": 1}}]
    sdk.crons.delete(made["cron_id"])
    assert sdk.crons.count(metadata=mark) == 1
    assert status_of_refusal(sdk.crons.delete, made["cron_id"]) == 404


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "0 0 30 2 *"},
        {"schedule": "* * * * * 60"},
        {"schedule": "² * * * *"},
        {"timezone": "../etc"},
        {"webhook": "not an address"},
    ],
)
def test_a_cron_that_could_never_run_is_refused(sdk, options):
    assert status_of_refusal(sdk.crons.create, "toned", **{"schedule": "@daily"} | options) == 422


@pytest.mark.parametrize("door", ["key", "auth"])
def test_a_cron_runs_as_its_maker_and_is_theirs_alone(request, door, ref):
    server = request.getfixturevalue("server" if door == "key" else "auth_server")
    ann, bob = map(server.sdk if door == "key" else server.signed_in, ["ann", "bob"])
    options = {"schedule": EACH_SECOND, "metadata": {"ref": ref}}
    cron = ann.crons.create("toned", enabled=False, on_run_completed="keep", **options)["cron_id"]
    assert bob.crons.search(metadata={"ref": ref}) == []
    assert status_of_refusal(bob.crons.update, cron, enabled=True) == 404
    assert status_of_refusal(bob.crons.delete, cron) == 404

    server.sdk().crons.update(cron, enabled=True, input={"ref": ref})
    thread, *_ = until(
        lambda: ann.threads.search(metadata={"cron_id": cron}, status="idle"), "a tick's run"
    )
    ann.crons.delete(cron)
    assert thread["values"] == {"ref": ref, "seen": {"tone": "plain", "user_id": "ann"}}
    on_hers = bob.crons.create_for_thread, thread["thread_id"], "toned"
    assert status_of_refusal(*on_hers, **options) == 404


def test_a_users_cron_obeys_user_context(ann):
    steering = {"context": {"tone": "rude"}}
    assert status_of_refusal(ann.crons.create, "toned", schedule="@yearly", **steering) == 403
    cron = ann.crons.create("toned", schedule="@yearly")["cron_id"]
    assert status_of_refusal(ann.crons.update, cron, **steering) == 403


def test_a_user_sees_their_crons_payload_until_an_operator_changes_it(auth_server, receiver, ref):
    ann, operator = auth_server.sdk("ann"), auth_server.sdk()
    hi = {"role": "user", "content": "hi"}
    own = {"messages": [hi], "topic": "x"}
    cron = ann.crons.create("chat", schedule="@yearly", input=own)["cron_id"]
    operator.crons.update(cron, metadata={"n": ref[:5]})
    assert ann.crons.update(cron, enabled=False)["payload"]["input"] == own
    added = {
        "input": {"messages": [{"role": "system", "content": ref}, hi], "private": ref},
        "context": {"token": ref},
        "config": {"configurable": {"account": ref}},
        "webhook": f"{receiver.url}/hooks/{ref}",
    }
    assert added.items() <= operator.crons.update(cron, **added)["payload"].items()
    (found,) = ann.crons.search(metadata={"n": ref[:5]})
    read = auth_server.http("ann").get(f"/runs/crons/{cron}").json()
    for seen in (found, read, ann.crons.update(cron, enabled=False)):
        assert seen["payload"] == {}
        assert ref not in str(seen)
    assert status_of_refusal(ann.crons.update, cron, input=own) == 403
