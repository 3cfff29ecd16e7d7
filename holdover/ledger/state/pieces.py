"""Stores a large row as pieces, of which a thread keeps each only once.

The cuts depend on the content around them, so the same value gives the same pieces wherever it
lies: in a node's writes, in another channel, or in the checkpoints of a thousand subgraphs.
"""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import sha256
from itertools import pairwise
from typing import Any

from sqlalchemy import Executable, Result, select

from holdover.errors import NotFound
from holdover.ledger.sql import name_lists
from holdover.ledger.sql.tables import pieces
from holdover.ledger.sql.transaction import Transaction

# This byte marks a list of digests. It is the one byte that begins no value in msgpack.
_MARK = b"\xc1"
_DIGEST_BYTES = 20
_LARGEST_WHOLE_BYTES = 8192
_SHORTEST_BYTES, _LONGEST_BYTES = 1024, 16384
# One place in this many is fit for a cut.
_CUT_ODDS = 1024
_LONG_TEXT_BYTES = 4096
# In msgpack, for a text of 4 KiB to 16 MiB: a byte for its type, and then its length.
_HEAD_OF_A_LONG_TEXT = re.compile(rb"\xda[\x10-\xff].|\xdb\x00[^\x00]..", re.DOTALL)
_WINDOW_BYTES, _BLOCK_BYTES = 16, 2**15
_ROWS_PER_STATEMENT = 500


def store(tx: Transaction, thread_id: str, body: bytes) -> bytes:
    """Store a large body's pieces, and return what to put into its row.

    A long list of digests is itself stored as pieces.
    """
    if len(body) <= _LARGEST_WHOLE_BYTES:
        return body
    view = memoryview(body)
    cut = [view[start:end] for start, end in pairwise(_cuts(body))]
    salt = sha256(thread_id.encode()).digest()
    digests = [sha256(salt + piece).hexdigest()[: 2 * _DIGEST_BYTES] for piece in cut]
    by_digest = dict(zip(digests, cut, strict=True))
    # The pieces are sorted, so that two transactions with the same pieces cannot deadlock.
    for some in _batches(sorted(by_digest)):
        stored = set(_rows(tx, some, "digest").scalars())
        for digest in some:
            if digest not in stored:
                row = {"thread_id": thread_id, "digest": digest, "data": bytes(by_digest[digest])}
                tx.insert(pieces, on_conflict="ignore", **row)
    return store(tx, thread_id, _MARK + bytes.fromhex("".join(digests)))


def load(tx: Transaction, thread_id: str, stored: Sequence[bytes]) -> list[bytes]:
    """Return the original bodies, given what `store` returned for them."""
    lists = {at: _digests_in(each) for at, each in enumerate(stored) if each.startswith(_MARK)}
    if not lists:
        return list(stored)
    wanted = {digest for digests in lists.values() for digest in digests}
    found: dict[str, bytes] = {}
    for some in _batches(list(wanted)):
        rows = _rows(tx, some, "digest", "thread_id", "data")
        found |= {digest: data for digest, owner, data in rows if owner == thread_id}
    if len(found) < len(wanted):
        raise state_is_gone(thread_id)
    joined = [
        b"".join(map(found.__getitem__, lists[at])) if at in lists else each
        for at, each in enumerate(stored)
    ]
    return load(tx, thread_id, joined)


def state_is_gone(thread_id: str) -> NotFound:
    return NotFound(f"A part of the state of {thread_id!r} is gone. It may have been pruned.")


def _digests_in(stored: bytes) -> list[str]:
    return stored[len(_MARK) :].hex(" ", _DIGEST_BYTES).split()


def _batches(digests: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(digests), _ROWS_PER_STATEMENT):
        yield digests[start : start + _ROWS_PER_STATEMENT]


def _rows(tx: Transaction, digests: list[str], *columns: str) -> Result[*tuple[Any, ...]]:
    """Find pieces by digest alone. Given the thread too, PostgreSQL may read all of its pieces."""
    statement = _selecting(tx.connection.dialect.name, columns)
    return tx.execute(statement, {"names": json.dumps(digests)})


@cache
def _selecting(dialect: str, columns: tuple[str, ...]) -> Executable:
    return select(*pieces.c[columns]).where(name_lists.in_json(dialect, pieces.c.digest))


def _cuts(body: bytes) -> Iterator[int]:
    edges = {*_edges_of_long_texts(body), len(body)}
    yield (last := 0)
    for place in sorted(edges.union(_places_to_cut(body))):
        while place - last > _LONGEST_BYTES:
            yield (last := last + _LONGEST_BYTES)
        if place - last >= _SHORTEST_BYTES or place in edges:
            yield (last := place)


def _edges_of_long_texts(body: bytes) -> Iterator[int]:
    """Yield the edges of long texts, so that their pieces do not depend on their neighbours.

    Other bytes may look like the head of a text, as Persian letters do. What follows them is
    seldom UTF-8 for long, and a wrong guess only moves a cut.
    """
    at = 0
    while head := _HEAD_OF_A_LONG_TEXT.search(body, at):
        at, end = head.start() + 1, head.end() + int.from_bytes(head[0][1:])
        if end <= len(body):
            try:
                codecs.utf_8_decode(body[head.end() : head.end() + _LONG_TEXT_BYTES])
            except UnicodeDecodeError as error:  # Heads within what was text are letters too.
                at = max(at, head.end() + error.start - len(head[0]))
            else:
                yield from (head.end(), at := end)


def _places_to_cut(body: bytes) -> Iterator[int]:
    """Yield the offsets where the hash of the next few bytes is small.

    Readers do not depend on this choice.
    """
    import numpy as np

    words = np.ndarray((len(body) - 7,), "<u8", body, strides=(1,))
    for start in range(0, len(body) - _WINDOW_BYTES, _BLOCK_BYTES):
        block = words[start : start + _BLOCK_BYTES + 8] * np.uint64(0x9E3779B97F4A7C15)
        hashes = (block[:-8] >> np.uint64(1)) + block[8:]
        # A run of zeros has the hash 0, and would be fit for a cut at every byte.
        is_fit = ~hashes < np.uint64(2**64 // _CUT_ODDS)
        yield from (np.flatnonzero(is_fit) + start).tolist()
