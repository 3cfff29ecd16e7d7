import asyncio
import random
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
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import Stream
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


def put_text(saver, parent, text):
    with_text = empty_checkpoint() | {"channel_values": {"text": text}}
    return saver.put(parent, with_text, {}, {"text": 1})


def text_at(saver, config):
    return saver.get_tuple(config).checkpoint["channel_values"]["text"]


def test_a_long_lineage_is_read_only_from_where_it_was_last_read(saver, monkeypatch):
    read, whole = [], checkpoints.pieces.load
    monkeypatch.setattr(
        checkpoints.pieces, "load", lambda *args: read.append(len(args[2])) or whole(*args)
    )
    stored, text = THREAD, "a" * 20_000
    for step in range(20):
        stored = put_text(saver, stored, text := f"{text}{step}")
        assert text_at(saver, THREAD) == text
    assert max(read) == 2


def test_what_was_last_read_has_no_part_in_another_branch(saver):
    text = "a" * 20_000
    root = put_text(saver, THREAD, text)
    other = LedgerSaver(saver._database, saver._writer, saver._lease)
    assert text_at(other, THREAD) == text
    left = put_text(saver, put_text(saver, root, f"{text}l"), f"{text}left")
    right = put_text(other, root, f"{text}right")
    for config, end in [(left, "left"), (right, "right"), (left, "left"), (root, "")]:
        assert text_at(saver, config) == text + end
    saver.delete_thread("t")
    assert saver.get_tuple(THREAD) is None


def test_a_lineage_that_is_read_in_parts_is_still_cut_short(saver):
    stored, chance = THREAD, random.Random(1)
    for _ in range(25):
        stored = put_text(saver, stored, chance.randbytes(50_000))
        saver.get_tuple(THREAD)
    assert len(saver._database.read(checkpoints.lineage, Stream("t", ""), None)) < 10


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
