"""The keys of plain dicts in a graph's state."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from typing import Any, TypedDict
from uuid import UUID

import pytest
from langchain_core.messages import ToolMessage
from langgraph.types import Send, interrupt

from holdover.ledger.state.encoding import as_json
from holdover.tasks.checkpoints.serializer import SERIALIZER
from tests.tasks.checkpoints.test_subclasses import again
from tests.tasks.graphs.shapes import chain, output


class Color(Enum):
    RED = "red"


class Name(StrEnum):
    ANN = "ann"


class Rank(IntEnum):
    FIRST = 1


@dataclass
class Box:
    content: Any


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        (Color.RED, "red"),
        (Name.ANN, "ann"),
        (Rank.FIRST, "1"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (date(2027, 1, 2), "2027-01-02"),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00+00:00"),
        (Decimal("1.50"), "1.50"),
        ((Color.RED, 2), "('red', 2)"),
        (frozenset([1]), "(1,)"),
        (2**70, str(2**70)),
        (7, "7"),
        (None, "None"),
    ],
    ids=repr,
)
def test_a_key_comes_back_as_itself_and_is_shown_as_text(key, shown):
    keyed = {"first": "x" * 200, key: {key: [1]}}
    message = ToolMessage("done", tool_call_id="1", artifact=keyed)
    for value in (keyed, [Box({2: keyed}), (keyed,), message], [Send("node", keyed)] * 9):
        restored = again(value)
        assert (restored, repr(restored)) == (value, repr(value))
    assert as_json(SERIALIZER.dumps_typed(keyed)[1]) == {"first": "x" * 200, shown: {shown: [1]}}


def test_nested_objects_are_not_packed_twice_for_each_level():
    value = None
    for _ in range(40):
        value = Box([value, {Color.RED: 1}])
    assert again(value) == value


def test_a_dict_that_contains_itself_is_refused():
    looped = {}
    looped[Color.RED] = looped
    with pytest.raises(TypeError, match="cannot be stored"):
        SERIALIZER.dumps_typed(looped)


def test_the_name_of_a_node_is_stored_without_its_enum():
    frame = SERIALIZER.loads_typed(SERIALIZER.dumps_frame({"versions_seen": {Name.ANN: {}}}))
    assert [type(name) for name in frame["versions_seen"]] == [str]


class Stock(TypedDict):
    counts: dict
    log: list


def test_keys_come_back_from_a_park(project, deploy, start):
    def count(state):
        return {"counts": {Color.RED: 1, Decimal(2): 2}}

    def report(state):
        interrupt("Go?")
        return {"log": [state["counts"][Color.RED], state["counts"][Decimal(2)]]}

    deploy(chain(count, report, state=Stock))
    start()
    project.question()
    project.stop_host()
    project.answer(value=True)
    assert output(project)["log"] == [1, 2]
