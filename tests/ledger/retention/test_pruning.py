import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from benchmarks import history
from benchmarks.database_cost import reads
from holdover.errors import Conflict, NotFound
from holdover.ledger import outbox
from holdover.ledger.calls import recorded
from holdover.ledger.calls.records import CallRecord, Place, Safety
from holdover.ledger.connection import schema
from holdover.ledger.execution import attempts, calls
from holdover.ledger.hold import Hold
from holdover.ledger.questions import answers
from holdover.ledger.requests import controls, submissions
from holdover.ledger.retention import erasing, passes, pruning
from holdover.ledger.retention.pruning import Rules
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Lease, LeaseLost
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream, WritesRow
from holdover.records import Result
from tests.ledger.driver import DONE, Driver, ask, at_once, call, job, result

DAY = 86400
HOOK = {"url": "http://127.0.0.1:1/unused", "secret": f"whsec_{'A' * 32}"}


def rules(ledger, days=0, scheduled=(), with_unknown_calls=False):
    return Rules(ledger.read(pruning.ago, timedelta(days=days)), scheduled, with_unknown_calls)


def prune(ledger, **options):
    return sum(passes.prune(ledger.database, rules(ledger, **options)))


def kept(ledger):
    return ledger.read(pruning.count_waiting, rules(ledger))


def pruned(ledger):
    return [row.operation_id for row in ledger.rows(tables.operations) if row.pruned_at]


def checkpoint(ledger, lease, namespace="", body=b"state"):
    thread_id = ledger.write(lambda tx: tx.operation(lease.operation_id).thread_id)
    stream, name = Stream(thread_id, namespace), secrets.token_hex(4)
    row = CheckpointRow(name, None, name, lease.operation_id, body)
    ledger.write(checkpoints.put, lease, stream, row)
    ledger.write(checkpoints.put_writes, lease, stream, WritesRow(name, "task", "", body))


def finish(ledger, name, **fields):
    lease = ledger.start(name, **fields)
    checkpoint(ledger, lease)
    ledger.write(attempts.complete, lease, DONE)


def live_fully(ledger, name, words):
    """Leaves the words in every place that holds content."""
    given = submissions.Submission(name, "clerk", {"text": words}, "ann", context={"of": words})
    ledger.write(submissions.submit, [given])
    (question,) = ledger.park(ledger.claim(name).lease, ask(words, message=words))
    ledger.answer(question, content={"said": words})
    ledger.write(attempts.fail, ledger.claim(name).lease, words)
    ledger.write(controls.retry, name, None)
    lease = ledger.claim(name).lease
    for namespace in ("", "sub:1"):
        checkpoint(ledger, lease, namespace, words.encode())
    sent = ledger.send(lease, call(name, {"to": words}))
    ledger.write(calls.end_round, lease, sent, result(words))
    ledger.write(attempts.complete, lease, Result(words, {}))
    return given, question


def test_all_content_of_the_old_goes_and_nothing_else(ledger, monkeypatch):
    monkeypatch.setattr(erasing, "ROWS_PER_BATCH", 1)
    ledger.pass_time(-10 * DAY)
    ledger.submit("queued")
    ledger.park(ledger.start("parked"))
    checkpoint(ledger, ledger.start("running"))
    ledger.pass_time(10 * DAY)
    live_fully(ledger, "recent", "harmless")
    others = ledger.everything()
    del others["holdover_workers"]  # Moving the clock moves their leases.
    ledger.pass_time(-10 * DAY)
    given, question = live_fully(ledger, "old", "SECRET")
    ledger.pass_time(10 * DAY)
    before, events = ledger.operation("old"), len(ledger.history("old"))

    assert prune(ledger, days=11) == 0
    assert prune(ledger, days=9) == 1

    everything = ledger.everything()
    assert "SECRET" not in repr([list(map(tuple, rows)) for rows in everything.values()])
    assert [row for name in others for row in others[name] if row not in everything[name]] == []
    left = {name: len(everything[name]) - len(others[name]) for name in others}
    assert {name: count for name, count in left.items() if count} == {
        "holdover_operations": 1,
        "holdover_events": 1,
        "holdover_questions": 1,
    }
    after = ledger.operation("old")
    assert after.pruned_at
    assert vars(after) == vars(before) | {"result": None, "pruned_at": after.pruned_at}
    (event,) = ledger.history("old")
    assert (event.number, event.kind, event.data) == (events + 1, "pruned", {"status": "completed"})

    ledger.take_messages()
    assert ledger.write(submissions.submit, [given]) == 0
    assert (ledger.take_messages(), ledger.claim("old")) == ([], None)
    with pytest.raises(Conflict, match="another"):
        ledger.submit("old")
    with pytest.raises(Conflict, match="was pruned"):
        ledger.answer(question, user="ann")
    with pytest.raises(NotFound):
        ledger.answer(question, user="bob")
    assert "was pruned" in str(ledger.write(answers.answer, question, "accept", {}, None))
    assert ledger.everything() == everything


def test_a_retry_and_a_pruner_never_both_win(ledger):
    names = [f"op{n}" for n in range(6)]
    for name in names:
        lease = ledger.start(name)
        checkpoint(ledger, lease)
        ledger.write(attempts.fail, lease, "It broke.")
    ledger.write(controls.retry, names[0], None)
    retries = [lambda name=name: ledger.write(controls.retry, name, None) for name in names[1:-1]]
    counts = at_once(lambda: prune(ledger), lambda: prune(ledger), *retries)[:2]
    retried = [name for name in names if ledger.status(name) == "queued"]
    assert sorted(retried + pruned(ledger)) == names
    assert sum(counts) == len(pruned(ledger))
    assert sorted(row.operation_id for row in ledger.rows(tables.checkpoints)) == retried
    with pytest.raises(Conflict, match="would repeat its calls"):
        ledger.write(controls.retry, names[-1], None)


def test_a_thread_keeps_its_conversation_until_all_of_it_is_old(ledger):
    finish(ledger, "first", thread="t")
    lease = ledger.start("cut off", thread="t")
    checkpoint(ledger, lease, body=b"large" * 9999)
    ledger.write(calls.end_round, lease, ledger.send(lease), result("paid"))
    ledger.write(controls.cancel, "cut off", None)
    ledger.submit("next", thread="t")
    conversation = ledger.rows(tables.checkpoints), ledger.rows(tables.task_writes)

    assert (prune(ledger), pruned(ledger), kept(ledger)) == (1, ["first"], {Hold.THREAD: 1})
    assert (ledger.rows(tables.checkpoints), ledger.rows(tables.task_writes)) == conversation
    assert ledger.read(recorded.of_operation, "cut off")["c1"].result

    ledger.write(controls.cancel, "next", None)
    assert (prune(ledger, scheduled=["t"]), kept(ledger)) == (1, {Hold.SCHEDULE: 1})
    finish(ledger, "tick", thread="t")
    assert (prune(ledger, scheduled=["t"]), kept(ledger)) == (1, {Hold.SCHEDULE: 1})
    assert len(ledger.rows(tables.checkpoints)) == 3
    assert ledger.rows(tables.pruned_threads) == []
    assert ledger.rows(tables.pieces)

    assert (prune(ledger), kept(ledger)) == (1, {})
    assert ledger.rows(tables.pieces) == []
    assert ledger.rows(tables.checkpoints) == ledger.rows(tables.task_writes) == []
    assert ledger.submit("tick", thread="t") == 0
    for submit in (submissions.count_new, submissions.submit):
        with pytest.raises(Conflict, match="'t' was pruned") as refused:
            ledger.write(submit, [job("fine"), job("too late", thread="t")])
        assert refused.value.index == 1


def test_a_pruner_passes_over_what_is_locked_and_sees_a_submit_after_it(postgres_ledger):
    ledger = postgres_ledger
    finish(ledger, "on a thread", thread="t")
    for name in ("locked", "free"):
        finish(ledger, name)
    with ledger.open_transaction() as tx:
        tx.lock(["locked"])
        submissions.submit(tx, [job("next", thread="t")])
        assert (prune(ledger), pruned(ledger)) == (1, ["free"])
    assert (prune(ledger), kept(ledger)) == (1, {Hold.THREAD: 1})


def test_a_submit_that_waits_for_a_pruner_is_refused(postgres_ledger):
    ledger = postgres_ledger
    finish(ledger, "old", thread="t")
    with ThreadPoolExecutor(1) as pool:
        with ledger.open_transaction() as tx:
            assert pruning.prune_next(tx, rules(ledger), None).pruned == 1
            submitting = pool.submit(ledger.submit, "next", thread="t")
            ledger.until_blocked()
        with pytest.raises(Conflict, match="was pruned"):
            submitting.result()


def test_a_call_of_unknown_outcome_keeps_its_operation(ledger):
    reading = CallRecord("reading", Place("task", None, "cp"), "shop__look", {}, Safety(True))
    sent = {}
    for record in (call("late"), call("never"), reading):
        sent[record.call_id] = ledger.send(ledger.start(record.call_id), record)
        ledger.write(controls.cancel, record.call_id, None)
    assert (prune(ledger), kept(ledger)) == (1, {Hold.UNKNOWN_CALLS: 2})
    assert ledger.operation("never").unknown_calls

    ledger.write(
        calls.end_round, Lease("late", 1, ledger.worker.worker_id), sent["late"], result("paid")
    )
    assert (prune(ledger), pruned(ledger)) == (1, ["late", "reading"])
    assert prune(ledger, days=1, with_unknown_calls=True) == 0
    assert prune(ledger, with_unknown_calls=True) == 1

    before = ledger.everything()
    with pytest.raises(LeaseLost):
        ledger.write(
            calls.end_round,
            Lease("never", 1, ledger.worker.worker_id),
            sent["never"],
            result("paid"),
        )
    assert ledger.everything() == before


def test_an_operation_stays_until_its_webhooks_have_heard(migrated_url, tmp_path):
    with Driver(migrated_url, tmp_path, webhooks={"crm": HOOK}) as ledger:
        ledger.pass_time(-4 * DAY)
        for name in ("heard", "unheard"):
            finish(ledger, name)
        assert (prune(ledger, days=-1), ledger.rows(tables.inputs) != []) == (0, True)
        (delivery,) = ledger.write(outbox.take, "crm", 1, 60)
        assert delivery.result_text == "done"
        ledger.write(outbox.settle, [delivery], [])
        assert (prune(ledger), pruned(ledger)) == (1, ["heard"])
        ledger.pass_time(4 * DAY)
        finish(ledger, "lately")
    with Driver(migrated_url, tmp_path) as ledger:  # The webhook has left this config.
        assert (prune(ledger), kept(ledger)) == (1, {Hold.WEBHOOK: 1})
        assert [row.operation_id for row in ledger.rows(tables.outbox)] == ["lately"]


@pytest.mark.parametrize(
    ("database_url", "analyzed"),
    [("sqlite", False), ("postgresql", False), ("postgresql", True)],
    indirect=["database_url"],
)
def test_neither_a_batch_nor_an_idle_pass_walks_through_the_ledger(
    database_url, analyzed, tmp_path, monkeypatch
):
    monkeypatch.setattr(pruning, "OPERATIONS_PER_BATCH", 10)
    # A walk takes SQLite at least four steps for each row.
    most = 12_000 if database_url.startswith("sqlite") else 1000
    operations = tables.operations

    def change(which, **values):
        ledger.write(lambda tx: tx.execute(operations.update().where(which).values(**values)))
        if not database_url.startswith("sqlite"):  # As autovacuum would.
            with ledger.database.engine.connect() as connection:
                vacuum = "VACUUM ANALYZE" if analyzed else "VACUUM"
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(vacuum)

    def batch():
        assert ledger.write(pruning.prune_next, rules(ledger), None).pruned == 10
        assert ledger.write(erasing.erase_checkpoints)

    with Driver(database_url, tmp_path) as ledger:
        schema.migrate(ledger.database)
        for _ in range(12):  # Plans are made while the ledger is empty.
            prune(ledger)
        history.add_finished(ledger.database, 9000)
        history.add_parked(ledger.database, 9001, 3000)
        number, long = operations.c.number, {"thread": "long", "thread_id": "long"}
        change(number <= 3000, pruned_at=operations.c.updated_at, **long)
        change(number.between(3001, 6000), pruning_waits_for=Hold.UNKNOWN_CALLS)
        change(number.between(6001, 9000) & (number % 2 == 0), **long)
        assert max(reads(ledger.database, batch) for _ in range(12)) < most
        assert reads(ledger.database, lambda: prune(ledger, days=2)) < most / 10
        change(operations.c.pruned_at.is_(None), pruning_waits_for=Hold.THREAD)
        assert reads(ledger.database, lambda: prune(ledger)) < most / 10
