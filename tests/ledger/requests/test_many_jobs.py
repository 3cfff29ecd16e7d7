from datetime import timedelta

import pytest

from holdover import Conflict, Submitted
from holdover.ledger.execution import sweeps
from holdover.ledger.fleet import workers
from holdover.ledger.requests import submissions
from holdover.ledger.sql import bulk, tables
from tests.ledger.driver import LEASE_SECONDS, at_once, job
from tests.support.docs import example


def jobs(count, **fields):
    return [
        {"operation_id": f"op{n}", "agent": "clerk", "prompt": "Hi", **fields} for n in range(count)
    ]


@pytest.fixture(autouse=True)
def small_statements(monkeypatch):
    monkeypatch.setattr(submissions, "_JOBS_PER_STATEMENT", 4)
    monkeypatch.setattr(bulk, "_CHARACTERS_PER_STATEMENT", 100)


def test_the_manuals_example(client):
    names = {"client": client}
    exec(example("docs/how-to/job-files.md", "submit_many"), names)
    assert names["submitted"] == Submitted(new=3, existing=0)


def test_a_thread_keeps_its_order_across_statements(client, ledger):
    written = []
    client.submit_many(iter(jobs(11, thread="t")), progress=written.append)
    assert written == [4, 8, 11]
    assert [(row.operation_id, bool(row.due_at)) for row in ledger.rows(tables.operations)] == [
        (f"op{n}", n == 0) for n in range(11)
    ]


def test_a_conflict_is_found_before_anything_is_written(client):
    client.submit("clerk", "Other", operation_id="op9")
    written = []
    with pytest.raises(Conflict, match=r"jobs\[9\]") as refused:
        client.submit_many(jobs(11), progress=written.append)
    assert (refused.value.index, written, len(client.list())) == (9, [], 1)


def test_two_producers_of_one_file_make_each_job_once(client):
    client.list()
    both = at_once(*[lambda: client.submit_many(jobs(20))] * 2)
    assert sum(each.new for each in both) == len(client.list()) == 20


def test_a_long_write_on_sqlite_costs_no_lease(ledger):
    lease = ledger.start()

    def slow_submit(tx):
        tx.now -= timedelta(seconds=LEASE_SECONDS)  # It began that long ago.
        submissions.submit(tx, [job("many")])

    ledger.write(slow_submit)
    ledger.pass_time(LEASE_SECONDS + 1)
    blocked_heartbeats = ledger.url.startswith("sqlite")
    assert bool(ledger.read(sweeps.missing_workers)) != blocked_heartbeats
    assert ledger.write(workers.beat, ledger.worker, 1, False) == {lease}
