import random

import ormsgpack
import pytest

from holdover.errors import NotFound
from holdover.ledger.sql import tables
from holdover.ledger.state import pieces
from tests.support.exploring import SEED


def stored_bytes(ledger):
    return sum(len(row.data) for row in ledger.rows(tables.pieces))


@pytest.mark.seeded
def test_any_bodies_come_back(ledger):
    chance = random.Random(SEED)
    common = chance.randbytes(30_000)
    # The last has so many pieces that their list is cut up too.
    bodies = [b"", b"\x90" + bytes(100_000), b"\x90" + chance.randbytes(1_200_000)]
    for _ in range(20):
        size = chance.choice([1, 8191, 8192, 2**15 + chance.randrange(30), 70_000])
        filling = chance.choice([chance.randbytes(size), common * 3, b"ab" * size])
        bodies.append(b"\x90" + filling[:size])
    stored = [ledger.write(pieces.store, "t", body) for body in bodies]
    assert max(map(len, stored)) <= 8192
    assert ledger.read(pieces.load, "t", stored) == bodies


def test_a_thread_keeps_a_value_once_wherever_it_lies_and_shares_it_with_no_other(ledger):
    chance = random.Random(1)
    value = chance.randbytes(300_000)
    for offset in range(1, 6):
        stored = ledger.write(pieces.store, "t", b"\x90" * offset + value + chance.randbytes(99))
    assert len(value) < stored_bytes(ledger) < 1.2 * len(value)
    with pytest.raises(NotFound, match="is gone"):
        ledger.read(pieces.load, "other", [stored])


def test_long_texts_in_another_order_add_no_pieces_of_their_own(ledger):
    chance = random.Random(1)
    files = {str(n): chance.randbytes(size).hex() for n, size in enumerate([3000, 40_000] * 5)}
    ledger.write(pieces.store, "t", ormsgpack.packb(files))
    before = stored_bytes(ledger)
    body = ormsgpack.packb(dict(reversed(files.items())))
    stored = ledger.write(pieces.store, "t", body)
    assert stored_bytes(ledger) - before < 100
    assert ledger.read(pieces.load, "t", [stored]) == [body]


@pytest.mark.parametrize("word", ["note", "کتاب", "گل", "日本"])
def test_a_long_text_is_stored_once_whatever_script_lies_before_it(ledger, word):
    document = random.Random(1).randbytes(50_000).hex()
    for number in range(1, 30):
        ledger.write(pieces.store, "t", ormsgpack.packb([f"{word} " * number, document, number]))
    assert stored_bytes(ledger) < 1.1 * len(document)
