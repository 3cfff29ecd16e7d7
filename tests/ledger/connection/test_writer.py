import asyncio
import contextlib
import threading

import pytest
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError, OperationalError

from holdover.errors import NotFound, Unavailable
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import text_result
from holdover.ledger.connection import schema
from holdover.ledger.connection.writer import Writer
from holdover.ledger.execution import attempts, calls
from holdover.ledger.requests import controls
from holdover.ledger.sql.transaction import Lease, LeaseLost
from holdover.records import Usage
from tests.ledger.driver import DONE, Driver, ask, call, result
from tests.support.processes import until
from tests.support.services import Postgres

pytestmark = pytest.mark.anyio


@pytest.fixture
def writer(ledger):
    ledger.submit("busy")
    ledger.take_messages()
    with contextlib.closing(Writer(ledger.database)) as writer:
        yield writer


@contextlib.contextmanager
def busy(writer):
    """Keep the writer in a transaction, so that the writes made meanwhile form one batch."""
    entered, leave = threading.Event(), threading.Event()
    writer.write(lambda tx, _: entered.set() or leave.wait(), "busy")
    entered.wait()
    try:
        yield
    finally:
        leave.set()


def break_next_commit(database, monkeypatch, *, commits):
    dialect, commit = database.engine.dialect, database.engine.dialect.do_commit

    def broken(connection):
        monkeypatch.setattr(dialect, "do_commit", commit)
        (connection.commit if commits else connection.rollback)()
        raise OperationalError("COMMIT", None, ConnectionResetError("The connection was reset"))

    monkeypatch.setattr(dialect, "do_commit", broken)


async def test_writes_that_wait_together_share_one_commit(ledger, writer):
    leases, commits = [ledger.start(f"op{n}") for n in range(10)], []
    event.listen(ledger.database.engine, "commit", commits.append)
    with busy(writer):
        writes = [writer.write(attempts.complete, lease, DONE) for lease in leases]
    await asyncio.gather(*writes)
    assert len(commits) == 2
    assert {ledger.status(lease.operation_id) for lease in leases} == {"completed"}


async def test_a_large_batch_is_sent_in_statements_of_a_few_megabytes(postgres_ledger):
    ledger, sizes, large = postgres_ledger, [], {"text": "x" * 2**20}
    leases = [ledger.start(f"op{n}") for n in range(20)]

    @event.listens_for(ledger.database.engine, "before_cursor_execute")
    def measure(_connection, _cursor, _statement, parameters, *_):
        sizes.append(len(str(parameters)))

    ledger.submit("busy")
    ledger.take_messages()
    with contextlib.closing(Writer(ledger.database)) as writer:
        with busy(writer):
            writes = [
                writer.write(calls.begin_round, lease, call(lease.operation_id, large), {}, 120)
                for lease in leases
            ]
        await asyncio.gather(*writes)
    assert 2**20 < max(sizes) < 6 * 2**20
    for lease in leases:
        stored = ledger.read(recorded.get, lease.operation_id)
        assert (stored.arguments, len(stored.rounds)) == (large, 1)


def test_a_writer_that_is_never_idle_lets_a_heartbeat_in(ledger, writer):
    worker, writing, done = ledger.worker, threading.Event(), threading.Event()

    def slowly(tx, _):
        writing.set()
        if not done.wait(0.5):
            writer.submit(slowly, "none")

    writer.submit(slowly, "none")
    writing.wait()
    try:
        assert ledger.beat(worker) == set()
    finally:
        done.set()


async def test_a_whole_job_can_run_in_one_commit_and_the_next_on_its_thread_follows(ledger, writer):
    ledger.submit("a", thread="t")
    ledger.submit("b", thread="t")
    worker = ledger.worker
    with busy(writer):
        writes = [
            writer.write(attempts.claim, "a", worker),
            writer.write(attempts.claim, "a", worker),
            writer.write(attempts.hand_back, Lease("a", 1, worker.worker_id)),
            writer.write(attempts.claim, "a", worker),
            writer.write(calls.begin_round, Lease("a", 2, worker.worker_id), call(), {}, 120),
            writer.write(attempts.complete, Lease("a", 2, worker.worker_id), DONE),
            writer.write(attempts.claim, "b", worker),
        ]
    assert (await asyncio.gather(*writes))[1] is None
    steps = "submitted claimed handed_back claimed call_sent completed"
    assert (ledger.kinds("a"), ledger.status("b")) == (steps.split(), "queued")
    assert await writer.write(attempts.claim, "b", worker)


async def test_jobs_that_complete_in_one_commit_each_let_only_the_next_go(ledger, writer):
    for name in ("a1", "a2", "a3", "b1", "b2", "c1"):
        ledger.submit(name, thread=name[0])
    claims = [ledger.write(attempts.claim, name, ledger.worker) for name in ("a1", "b1", "c1")]
    with busy(writer):
        ledger.take_messages()
        writes = [writer.write(attempts.complete, each.lease, DONE) for each in claims]
    await asyncio.gather(*writes)
    assert sorted(name for name, _ in ledger.take_messages()) == ["a2", "b2"]


async def test_a_lost_lease_or_a_stray_message_fails_only_its_own_write(ledger, writer):
    lost, good = ledger.start("lost"), ledger.start("good")
    ledger.write(controls.cancel, "lost", None)
    with busy(writer):
        writes = [
            writer.write(attempts.complete, lost, DONE),
            writer.write(attempts.claim, "ghost", ledger.worker),
            writer.write(attempts.complete, good, DONE),
        ]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [LeaseLost, NotFound, type(None)]
    assert (ledger.status("lost"), ledger.status("good")) == ("cancelled", "completed")


async def test_a_bad_row_fails_only_its_own_write_and_the_others_apply_once(ledger, writer):
    bad, good = ledger.start("bad"), ledger.start("good")
    with busy(writer):
        writes = [
            writer.write(attempts.record_model_call, good, Usage(1, 1, 1)),
            writer.write(attempts.park, bad, [ask("twice"), ask("twice")], "cp", 60),
            writer.write(attempts.complete, good, DONE),
        ]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [type(None), IntegrityError, type(None)]
    assert ledger.kinds("bad") == ["submitted", "claimed"]
    assert ledger.kinds("good") == ["submitted", "claimed", "model_called", "completed"]


async def test_a_write_goes_through_though_its_waiter_was_cancelled(ledger, writer):
    lease = ledger.start()
    sent = ledger.send(lease)
    with busy(writer):
        writer.write(calls.end_round, lease, sent, result("paid")).cancel()
        await asyncio.sleep(0)
    await writer.write(attempts.hand_back, lease)
    assert ledger.read(recorded.get, "c1").result == text_result("paid")


@pytest.mark.parametrize("commits", [True, False])
async def test_a_commit_in_doubt_is_applied_once(ledger, writer, monkeypatch, commits):
    lease = ledger.start()
    break_next_commit(ledger.database, monkeypatch, commits=commits)
    sent, may_send = await writer.write(calls.begin_round, lease, call(), {}, 120)
    assert (may_send, ledger.read(recorded.get, "c1")) == (True, sent)
    ledger.take_messages()
    break_next_commit(ledger.database, monkeypatch, commits=commits)
    await writer.write(attempts.hand_back, lease)
    assert ledger.kinds() == ["submitted", "claimed", "call_sent", "handed_back"]
    assert ledger.take_messages() == [("op", "resume")]


async def test_a_result_is_held_through_a_crash_of_postgresql(tmp_path, caplog):
    with contextlib.ExitStack() as stack:
        server = Postgres()
        stack.callback(server.remove)
        ledger = stack.enter_context(Driver(server.url(), tmp_path))
        schema.migrate(ledger.database)
        writer = stack.enter_context(contextlib.closing(Writer(ledger.database)))
        lease = ledger.start()
        sent = ledger.send(lease)

        server.crash()
        write = writer.write(calls.end_round, lease, sent, result("paid"))
        until(lambda: "Holding" in caplog.text, "the writer to meet the outage")
        with pytest.raises(Unavailable):
            ledger.submit("during")
        server.start()

        assert (await write).result == text_result("paid")
        assert ledger.kinds() == ["submitted", "claimed", "call_sent", "call_returned"]


@pytest.mark.parametrize("first", [0, 1])
async def test_set_aside_writes_share_a_commit_unless_one_is_bad(postgres_ledger, first):
    ledger, transactions = postgres_ledger, []
    lease = ledger.start("op")

    def note(tx, _, number):
        transactions.append(tx)
        return 1 / number

    with contextlib.closing(Writer(ledger.database)) as writer:
        with ledger.database.engine.begin() as other:
            other.exec_driver_sql("SELECT FROM holdover_operations FOR UPDATE")
            writes = [writer.write(note, lease, number) for number in range(first, first + 20)]
            until(lambda: len(writer._blocked._waiting.get("op", ())) == 20)
        outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(outcomes[0], float if first else ZeroDivisionError)
    assert outcomes[1:] == [1 / number for number in range(first + 1, first + 20)]
    assert len(set(transactions[-19:])) == (1 if first else 19)


async def test_a_blocked_write_at_the_end_of_a_batch_holds_up_none_before_it(postgres_ledger):
    ledger, runs = postgres_ledger, []
    lease, engine = ledger.start("op"), ledger.database.engine
    ledger.submit("held")
    lock = "SELECT FROM holdover_operations WHERE operation_id = %s FOR UPDATE"
    with contextlib.closing(Writer(ledger.database)) as writer:
        with engine.begin() as long:
            long.exec_driver_sql(lock, ("held",))
            with engine.begin() as short:
                short.exec_driver_sql(lock, ("op",))
                writes = [writer.write(lambda tx, _: runs.append(1), lease) for _ in range(20)]
                last = writer.write(lambda tx, _: tx.operation("held"), lease)
                until(lambda: len(writer._blocked._waiting.get("op", ())) == 21)
            await asyncio.gather(*writes)
            assert len(runs) <= 2 * len(writes)
        await last
