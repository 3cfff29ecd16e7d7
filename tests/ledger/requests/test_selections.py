import pytest

from holdover import Conflict, InvalidInput
from holdover.ledger.execution import attempts

MONDAY = {"batch": "monday"}


def names(operations):
    return [each.operation_id for each in operations]


def test_a_list_has_those_with_all_of_the_labels(client):
    for number in range(6):
        labels = {"Batch": "monday", "even": str(number % 2 == 0)} if number else None
        client.submit(
            "clerk", "Hi", operation_id=f"op{number}", labels=labels, user=f"u{number % 3}"
        )
    assert client.status("op1").labels == {"batch": "monday", "even": "False"}
    assert names(client.list(labels=MONDAY, before="op4", limit=2)) == ["op3", "op2"]
    assert names(client.list(labels=MONDAY | {"even": "True"})) == ["op4", "op2"]
    assert names(client.export(labels=MONDAY, user="u1", status="queued")) == ["op1", "op4"]
    assert client.submit("clerk", "Hi", operation_id="op0", labels=MONDAY, user="u0").labels == {}


def test_one_that_is_refused_keeps_no_other_from_its_retry(client, ledger):
    for name in "abc":
        ledger.write(
            attempts.fail, ledger.start(name, thread="chat" if name != "c" else None), "No."
        )
    with pytest.raises(Conflict, match="holds 3 operations"):
        client.retry_many(agent="clerk", at_most=2)
    with pytest.raises(InvalidInput, match="select them"):
        client.retry_many(user="ann")
    assert client.retry_many(agent="clerk", user="bo").selected == 0
    changed = client.retry_many(agent="clerk")
    assert (changed.selected, changed.changed, [*changed.refusals]) == (3, 2, ["a"])
    assert names(client.list(status="queued")) == ["c", "b"]
