import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import DBAPIError

from holdover.ledger import families
from holdover.ledger.calls.records import Outcome, Response, text_result
from holdover.ledger.connection.database import begin
from holdover.ledger.execution import attempts, calls, replies, waits
from holdover.ledger.requests import controls
from holdover.ledger.sql.transaction import LeaseLost
from holdover.ledger.state import checkpoints, leaked_secrets
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.ledger.store import items, probes, seeds, vectors
from holdover.ledger.streams import batches
from holdover.ledger.waits.awaited import Awaited
from holdover.records import Usage
from tests.ledger.driver import DONE, ask, call, job

ADDRESS, CONTENT = items.Address.of(["memories"], "key"), items.Content(b"value", {})
STREAM = Stream("t", "")
FENCED_WRITES = {
    attempts.record_model_call: [Usage(1, 1, 1)],
    attempts.begin_trace: ["00-trace"],
    attempts.complete: [DONE],
    attempts.fail: ["no"],
    attempts.park: [[ask()], "cp", 60],
    attempts.hand_back: [],
    attempts.back_off: ["busy", 0, 900],
    calls.begin_round: [call("c2"), {}, 120],
    calls.presume_sent: [call("c2"), {}, "r_1"],
    calls.settle: ["c1", text_result("found"), "call_reconciled"],
    calls.inherit: [call("c2"), "op", "c1"],
    waits.reach: [Awaited("k", "signal", "reply"), None, "cp"],
    families.start: [job("child")],
    families.follow: [["child"]],
    calls.end_task: ["c1", 1, Response(Outcome.RESULT, text_result("done"))],
    calls.reopen: ["c1"],
    batches.append: [1, [{"type": "drop", "reply_id": "1.1"}], None],
    replies.keep: [1, b"reply"],
    replies.drop: [1],
    calls.begin_reply: [call()],
    checkpoints.put: [STREAM, CheckpointRow("cp", None, "cp", "op", b"state")],
    checkpoints.put_writes: [STREAM, WritesRow("cp", "task", "", b"writes")],
    calls.record_progress: [{"progress": 1}],
    leaked_secrets.note: ["TOKEN", "a secret value"],
    calls.record_new_session: ["shop"],
    items.fence: [],
    items.put: [ADDRESS, CONTENT],
    items.delete: [ADDRESS],
    items.add_terms: [[]],
    items.refresh: [[]],
    vectors.put: [ADDRESS, CONTENT, "index", [[1.0]]],
    vectors.add: ["index", []],
    probes.identify: ["index", [1.0]],
    seeds.add: [[seeds.Seed(ADDRESS, "digest", CONTENT)]],
    checkpoints.note_finished: [STREAM],
    checkpoints.delete_thread: ["t"],
}
WAYS_TO_LOSE_A_LEASE = {
    "cancelled": lambda ledger, lease: ledger.write(controls.cancel, "op", None),
    "recovered": lambda ledger, lease: ledger.lose(),
    "claimed by another": lambda ledger, lease: (
        ledger.lose() and ledger.claim(worker=ledger.new_worker())
    ),
    "claimed again by the same worker": lambda ledger, lease: ledger.lose() and ledger.claim(),
    "parked": lambda ledger, lease: ledger.park(lease),
    "completed": lambda ledger, lease: ledger.write(attempts.complete, lease, DONE),
}


def test_only_a_response_is_written_under_a_lease_without_the_fence():
    under_a_lease = {
        function
        for module in (
            attempts,
            batches,
            calls,
            checkpoints,
            items,
            leaked_secrets,
            probes,
            replies,
            seeds,
            vectors,
        )
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if not name.startswith("_") and "lease" in inspect.signature(function).parameters
    }
    assert under_a_lease - FENCED_WRITES.keys() == {calls.end_round}


@pytest.mark.parametrize("way", WAYS_TO_LOSE_A_LEASE)
def test_a_lost_lease_writes_nothing(ledger, way):
    lease = ledger.start()
    ledger.send(lease)
    WAYS_TO_LOSE_A_LEASE[way](ledger, lease)
    before, _ = ledger.everything(), ledger.take_messages()

    def try_all(tx):
        # It commits, as a shared transaction would, so a write made before the fence would stay.
        for work, arguments in FENCED_WRITES.items():
            with pytest.raises(LeaseLost):
                work(tx, lease, *arguments)

    ledger.write(try_all)
    assert ledger.everything() == before
    assert ledger.take_messages() == []


def test_a_write_that_waited_for_the_lock_sees_the_cancel(postgres_ledger):
    ledger, lease = postgres_ledger, postgres_ledger.start()
    with ThreadPoolExecutor() as pool, ledger.open_transaction() as tx:
        controls.cancel(tx, "op", None)
        completing = pool.submit(ledger.write, attempts.complete, lease, DONE)
        ledger.until_blocked()
    assert isinstance(completing.exception(), LeaseLost)
    assert ledger.status() == "cancelled"


def test_a_frozen_worker_does_not_keep_the_lock(postgres_ledger):
    ledger, lease = postgres_ledger, postgres_ledger.start()
    with ledger.database.engine.connect() as frozen:
        tx = begin(frozen)
        attempts.complete(tx, lease, DONE)
        tx.flush()
        ledger.write(controls.cancel, "op", None)
        with pytest.raises(DBAPIError):
            frozen.commit()
    assert ledger.status() == "cancelled"
