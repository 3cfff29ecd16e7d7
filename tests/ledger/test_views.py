from datetime import timedelta, timezone

import pytest

from holdover.errors import NotFound
from holdover.ledger import views
from holdover.records import Status


def listed(ledger, limit=10, **filters):
    found = ledger.read(views.newest_operations, limit=limit, **filters)
    return [operation.operation_id for operation in found]


def test_operations_are_listed_newest_first_in_pages(ledger):
    for name in "abcde":
        ledger.submit(name)
    assert listed(ledger, 2) == ["e", "d"]
    assert listed(ledger, 2, before="d") == ["c", "b"]
    assert listed(ledger, 2, before="a") == []


def test_the_list_can_be_narrowed(ledger):
    ledger.start("running")
    ledger.submit("bobs", user="bob")
    ledger.submit("others", agent="other")
    ledger.submit("threaded", thread="t")
    assert listed(ledger, status=Status.RUNNING) == ["running"]
    assert listed(ledger, user="bob") == ["bobs"]
    assert listed(ledger, agent="other") == ["others"]
    assert listed(ledger, thread="t") == ["threaded"]


@pytest.mark.parametrize("hours", [-8, 0, 9])
def test_a_time_means_the_same_in_any_zone(ledger, hours):
    ledger.submit("old")
    ledger.pass_time(60)
    ledger.submit("new")
    since = ledger.operation("new").updated_at.astimezone(timezone(timedelta(hours=hours)))
    assert listed(ledger, changed_since=since) == ["new"]


@pytest.mark.parametrize("view", [views.operation, views.history])
def test_another_users_operation_looks_like_none(ledger, view):
    ledger.submit(user="ann")
    assert ledger.read(view, "op", "ann") == ledger.read(view, "op", None)
    with pytest.raises(NotFound):
        ledger.read(view, "op", "bob")


def test_a_history_can_be_read_on_from_an_event(ledger):
    ledger.park(ledger.start())
    assert [event.kind for event in ledger.read(views.history, "op", after=2)] == [
        "asked",
        "parked",
    ]
