from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from holdover import Forbidden, InvalidInput
from holdover.ledger.connection import database
from holdover.ledger.execution import attempts
from holdover.ledger.requests import submissions
from holdover.ledger.sql.transaction import LeaseLost
from tests.ledger.driver import DONE, at_once, job


def replace(ledger, operation_id, **fields):
    ledger.write(submissions.replace, job(operation_id, thread="t", **fields))


def test_only_the_new_job_is_left_to_run(ledger):
    ledger.park(ledger.start("a", thread="t"))
    ledger.submit("b", thread="t")
    ledger.submit("elsewhere", thread="u")
    ledger.take_messages()
    replace(ledger, "c")
    assert [ledger.status(name) for name in "abc"] == ["cancelled", "cancelled", "queued"]
    assert ledger.status("elsewhere") == "queued"
    assert ledger.take_messages() == [("c", "run")]
    assert ledger.history("a")[-1].data["replaced_by"] == "c"


def test_a_running_job_loses_its_lease(ledger):
    lease = ledger.start("a", thread="t")
    replace(ledger, "b")
    with pytest.raises(LeaseLost):
        ledger.write(attempts.complete, lease, DONE)
    assert ledger.claim("b")


def test_repeating_it_cancels_nothing(ledger):
    replace(ledger, "a")
    ledger.submit("b", thread="t")
    before = ledger.everything()
    replace(ledger, "a")
    assert ledger.everything() == before


def test_it_takes_a_thread_and_its_owner(ledger, client):
    ledger.submit("a", thread="t")
    for user in ("bob", None):
        with pytest.raises(Forbidden):
            client.submit("clerk", "Hi", thread="t", user=user, replace=True)
    with pytest.raises(InvalidInput, match="name the thread"):
        client.submit("clerk", "Hi", user="ann", replace=True)
    assert ledger.status("a") == "queued"


def test_of_several_at_once_one_is_left(ledger):
    at_once(*(partial(replace, ledger, name) for name in "abcd"))
    (left,) = [name for name in "abcd" if ledger.status(name) != "cancelled"]
    assert ledger.claim(left)


def test_it_does_not_deadlock_with_a_job_that_is_ending(postgres_ledger, monkeypatch):
    ledger = postgres_ledger
    monkeypatch.setattr(database, "_TRIES", 1)
    lease = ledger.start("a", thread="t")
    with ThreadPoolExecutor() as pool:
        with ledger.open_transaction() as tx:
            tx.fence(lease)
            replacing = pool.submit(replace, ledger, "b")
            ledger.until_blocked()
            attempts.complete(tx, lease, DONE)
        replacing.result()
    assert ledger.status("a") == "completed"
    assert ledger.claim("b")
