import json
from datetime import timedelta

import pytest

from holdover.config.langgraph.storage import ThreadTtl
from holdover.errors import Conflict, NotFound
from holdover.ledger import families
from holdover.ledger.agent_server import crons, deleting, editing, threads
from holdover.ledger.agent_server.editing import Edit
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.execution import attempts, calls
from holdover.ledger.requests import controls
from holdover.ledger.retention import passes
from holdover.ledger.retention.pruning import Rules, ago
from holdover.ledger.sql import tables
from holdover.ledger.sql.agent_server_tables import api_threads, runs, terms
from holdover.ledger.sql.project import Ttl
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream
from holdover.workers.maintenance.thread_expiry import ThreadExpiry
from tests.ledger.agent_server.conftest import start_run
from tests.ledger.agent_server.test_crons import overdue
from tests.ledger.driver import DONE, Driver, call, job, result


def save(api, lease, name, parent=None, thread="chat"):
    row = CheckpointRow(name, parent, name, lease.operation_id, b"said")
    api.write(checkpoints.put, lease, Stream(thread, ""), row)


def run_through(api, name, parent=None, thread="chat", **fields):
    lease = start_run(api, thread, **fields)
    save(api, lease, name, parent, thread)
    api.write(attempts.complete, lease, DONE)
    return lease.operation_id


def delete(api):
    api.write(deleting.delete, api.read(threads.get, "chat", Scope()), None, "the operator")
    deleting.erase(api.database, "chat")


def prune(api, with_unknown_calls=False):
    return sum(
        passes.prune(api.database, Rules(api.read(ago, timedelta()), (), with_unknown_calls))
    )


def check_after(api, seconds):
    api.pass_time(seconds)
    for name in api.read(deleting.due, 10):
        deleting.check(api, name)


def thread_ids(api):
    return [row.thread_id for row in api.rows(api_threads) if row.thread_id]


@pytest.fixture
def in_doubt(api):
    """A deleted thread, whose run had one call with a result and one on its way."""
    lease = start_run(api)
    save(api, lease, "a")
    api.write(calls.end_round, lease, api.send(lease, call("known")), result("paid"))
    sent = api.send(lease, call("unknown"))
    delete(api)
    return lease, sent


def test_only_a_call_of_unknown_outcome_outlives_its_thread(api, in_doubt):
    lease, sent = in_doubt
    check_after(api, 61)
    prune(api)
    assert [each.call_id for each in api.operation(lease.operation_id).unknown_calls] == ["unknown"]
    assert len(api.rows(tables.calls)) == 1
    assert api.rows(tables.checkpoints) == api.rows(tables.inputs) == []

    api.write(calls.end_round, lease, sent, result("late"))
    check_after(api, 600)
    assert api.rows(tables.calls) == []
    assert api.rows(api_threads)[0].check_at is None


def test_an_operator_may_prune_that_call_too(api, in_doubt):
    prune(api, with_unknown_calls=True)
    assert api.rows(tables.calls) == []


def test_a_failed_run_of_a_deleted_thread_cannot_be_retried(api):
    lease = start_run(api)
    api.send(lease)
    api.write(attempts.fail, lease, "Broken")
    delete(api)
    with pytest.raises(Conflict, match="pruned"):
        api.write(controls.retry, lease.operation_id, None)


def test_a_worker_erases_what_a_server_did_not_get_to(api):
    run_through(api, "a")
    api.write(deleting.delete, api.read(threads.get, "chat", Scope()), None, "the operator")
    check_after(api, 61)
    assert api.rows(tables.checkpoints) == api.rows(tables.inputs) == []


def test_a_ttl_counts_from_the_last_use_and_spares_a_thread_at_work(api):
    for name in ("busy", "chat", "unused"):
        api.write(threads.create, name, "ann", {}, ttl=Ttl(1, "delete"))
    start_run(api, "busy")
    api.pass_time(40)
    run_through(api, "a")
    check_after(api, 30)
    assert thread_ids(api) == ["busy", "chat"]
    check_after(api, 61)
    assert thread_ids(api) == ["busy"]
    assert api.rows(tables.checkpoints) == []


def test_keep_latest_spares_the_last_run_and_what_an_edit_has_abandoned(api):
    ids = [run_through(api, *each) for each in (("a",), ("b", "a"), ("c", "b"))]
    thread = api.read(threads.get, "chat", Scope())
    back_to_b = Edit(
        "clerk", {}, "", "c", "b", [CheckpointRow("d", "b", "d", "", b"")], [], False, False
    )
    api.write(editing.store, thread, back_to_b, None, "the operator")
    deleting.keep_latest(api.database, "chat")
    assert [bool(api.operation(each).pruned_at) for each in ids] == [True, False, False]
    assert api.read(checkpoints.last_of_thread, "chat")[0] == "d"


def test_retention_spares_what_a_recent_edit_has_abandoned(api):
    first, second = run_through(api, "a"), run_through(api, "b", "a")
    api.pass_time(60)
    rules = Rules(api.read(ago, timedelta(seconds=30)), (), False)
    back_to_a = Edit(
        "clerk", {}, "", "b", "a", [CheckpointRow("c", "a", "c", "", b"")], [], False, False
    )
    api.write(editing.store, api.read(threads.get, "chat", Scope()), back_to_a, None, "operator")
    assert sum(passes.prune(api.database, rules)) == 0
    assert prune(api) == 3
    assert all(api.operation(each).pruned_at for each in (first, second))


def test_retention_takes_runs_and_threads_but_for_that_of_a_cron(api):
    said = {"metadata": {"title": "secret"}, "kwargs": {"context": "secret"}}
    run_through(api, "a", **said)
    run_through(api, "b", thread="temporary", is_temporary=True, **said)
    run_through(api, "c", thread="ticked")
    api.write(threads.create, "unused", "ann", {"title": "secret"})
    overdue(api, "cron", thread_id="ticked")
    assert prune(api) == 2
    assert thread_ids(api) == ["ticked"]
    assert "secret" not in str([api.rows(runs), api.rows(api_threads)])
    with pytest.raises(NotFound):
        api.read(threads.get, "chat", Scope())

    api.write(crons.delete, "cron", Scope())
    assert prune(api) == 1
    assert thread_ids(api) == api.rows(terms) == []


def test_a_long_thread_goes_with_its_children(api, monkeypatch):
    monkeypatch.setattr(deleting, "_CANDIDATES", 2)
    for name in "abc":
        run_through(api, name)
    api.write(families.start, start_run(api), job("child"))
    child = api.claim("child").lease
    save(api, child, "d", thread=api.rows(tables.operations)[-1].thread_id)
    delete(api)
    assert api.status("child") == "cancelled"
    assert api.rows(tables.checkpoints) == api.rows(tables.inputs) == []


def test_a_worker_deletes_a_thread_that_outlives_the_projects_ttl(migrated_url, tmp_path):
    project = {"graphs": {"clerk": "./clerk.py:g"}, "checkpointer": {"ttl": {"default_ttl": 1}}}
    (tmp_path / "langgraph.json").write_text(json.dumps(project))
    with Driver(migrated_url, tmp_path, langgraph_file="langgraph.json") as api:
        api.pass_time(-61)
        api.write(threads.create, "default", None, {})
        api.write(threads.create, "own", None, {}, ttl=Ttl(2, "delete"))
        assert ThreadExpiry(api.database, ThreadTtl(), "w").one_pass() == 1
        assert thread_ids(api) == ["own"]
