import asyncio
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from datetime import date
from typing import Any

import ormsgpack
import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.types import Send
from pydantic import BaseModel, Field, RootModel, field_validator, model_validator

from holdover import HoldoverError
from holdover.ledger.connection.database import Database
from holdover.ledger.connection.writer import Writer
from holdover.ledger.execution import attempts
from holdover.ledger.fleet.workers import Identity
from holdover.ledger.sql.transaction import LeaseLost
from holdover.tasks.checkpoints.saver import LedgerSaver
from holdover.tasks.checkpoints.serializer import SERIALIZER

THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": "", "api_key": "secret"}}


@pytest.fixture
def saver(project, database_url):
    project.settings["database"] = database_url
    project.submit()
    database = Database(project.config())
    writer = Writer(database)
    claim = database.write(attempts.claim, "job", Identity("w", frozenset(["teller"]), 1))
    yield LedgerSaver(database, writer, claim.lease)
    writer.close()
    database.close()


def checkpoint(checkpoint_id):
    return empty_checkpoint() | {"id": checkpoint_id}


def test_it_passes_the_conformance_suite(saver):
    @checkpointer_test(name="holdover")
    async def make():
        yield saver

    report = asyncio.run(validate(make))
    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert report.passed_all_base()


def test_a_stale_lease_writes_nothing(project, saver):
    stored = saver.put(THREAD, checkpoint("first"), {}, {})
    project.client.cancel("job")
    with pytest.raises(LeaseLost):
        saver.put(stored, checkpoint("second"), {}, {})
    with pytest.raises(LeaseLost):
        saver.put_writes(stored, [("channel", 1)], "task")
    latest = saver.get_tuple(THREAD)
    assert (latest.checkpoint["id"], latest.pending_writes) == ("first", [])


def test_the_ledger_orders_checkpoints_whatever_the_clocks_that_named_them(saver):
    stored = saver.put(THREAD, checkpoint("z-fast-clock"), {}, {})
    saver.put(stored, checkpoint("a-slow-clock"), {}, {})
    assert saver.get_tuple(THREAD).checkpoint["id"] == "a-slow-clock"


def test_nothing_of_the_config_is_stored(saver):
    saver.put(THREAD, checkpoint("first"), {"step": 1}, {})
    assert saver.get_tuple(THREAD).metadata == {"step": 1}


class Address(BaseModel):
    city: str


@dataclass
class Parcel:
    to: Address


class Label(BaseModel):
    sender: str = Field("nobody", alias="from")
    about: Any = None

    @field_validator("sender")
    @classmethod
    def signed(cls, sender):
        return f"{sender}!"


class Basket(BaseModel):
    cls: str
    prices: list[int]
    _total: int = 0

    @model_validator(mode="after")
    def add_up(self):
        self._total = sum(self.prices)
        return self


class Grade(BaseModel):
    cls: str


@dataclass
class Doubled:
    n: int

    def __post_init__(self):
        self.n *= 2
        self.derived = "yes"


def test_what_an_object_derives_for_itself_is_there_again():
    restored = SERIALIZER.loads_typed(SERIALIZER.dumps_typed(Doubled(2)))
    assert (restored.n, restored.derived) == (4, "yes")


@pytest.mark.parametrize(
    "value",
    [
        [Basket(cls="first", prices=[1, 3]), Grade(cls="a"), RootModel[list[int]]([1])],
        {"parcels": [Parcel(Address(city="Turku"))]},
        Label(**{"from": "ann"}, about=Address(city="Turku")),
        ToolMessage("paid", tool_call_id="1", artifact={"wei": 20 * 10**18, "owed": -(2**70)}),
        Send("node", {"to": Address(city="a\x00b"), "on": date(2027, 1, 3), "ids": {2**64}}),
        [{("a", 1)}, {(1, 2): (3,)}, deque([Address(city="Turku")], 2)],
        [None, b"bytes", float("inf")],
    ],
)
def test_values_come_back_as_themselves(value):
    assert SERIALIZER.loads_typed(SERIALIZER.dumps_typed(value)) == value


def test_a_class_that_a_factory_defines_comes_back_too():
    class Local(BaseModel):
        n: int

    assert SERIALIZER.loads_typed(SERIALIZER.dumps_typed(Local(n=1))) == Local(n=1)


@pytest.mark.parametrize("named", [("subprocess", "Popen"), ("this", "s"), (__name__, "Gone")])
def test_a_row_that_names_no_data_class_is_refused(named):
    row = ormsgpack.packb([ormsgpack.Ext(101, ormsgpack.packb([*named, {"args": "true"}]))])
    with pytest.raises(HoldoverError, match=named[1]):
        SERIALIZER.loads_typed(("msgpack", row))
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", [subprocess.Popen.__name__, subprocess.run.__name__])
def test_a_stored_row_cannot_run_code(tmp_path, name):
    command = ["touch", str(tmp_path / "ran")]
    row = ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb(["subprocess", name, command])))
    assert SERIALIZER.loads_typed(("msgpack", row)) == command
