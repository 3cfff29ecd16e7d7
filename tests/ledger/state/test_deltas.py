import random

import pytest

from holdover.ledger.state import deltas
from tests.support.exploring import SEED

FRAME = ("frame", b"")


def edited(chance, data):
    """Cuts, insertions and moves, some of which repeat what is there."""
    for _ in range(chance.choice([0, 1, 1, 2, 8])):
        start = chance.choice([0, 3, 6, len(data), chance.randint(0, len(data))])
        end = start + chance.choice([0, 1, 60, 700, len(data) // 2])
        new = chance.randbytes(chance.choice([0, 1, 4, 50, 3000]))
        new = chance.choice([new, new, new[:3] * 300, data[-500:]])
        moved = data[start:end] if chance.random() < 0.3 else b""
        data = data[:start] + new + data[end:] + moved
    return data


@pytest.mark.seeded
def test_any_run_of_changes_is_rebuilt():
    chance = random.Random(SEED)
    snapshot, bodies, data = None, [], b""
    for step in range(600):
        data = edited(chance, data) if chance.random() < 0.97 else data[: chance.randrange(8)]
        channels = {
            "kept": ("a", b"same"),
            "changed": (chance.choice(["a", deltas.OCCASIONAL]), data),
        }
        if chance.random() < 0.1:
            del channels["changed"]
        parent = snapshot if step % 60 else None
        snapshot, body = deltas.encode(str(step), FRAME, channels, parent)
        bodies = [body] if snapshot.base_id == str(step) else [*bodies, body]
        assert deltas.decode(str(step), snapshot.base_id, bodies) == snapshot


@pytest.mark.parametrize(
    "edit",
    [
        lambda old, new: old[:10] + new + old[10:],
        lambda old, new: old[:100] + new[:500] + old[600:70_000] + new[500:] + old[90_000:],
        lambda old, new: old[30_000:] + new,
        lambda old, new: old[50_000:] + new + old[:50_000],
        lambda old, new: b"".join(old[at * 1000 :][:990] + new[at * 5 :][:5] for at in range(100)),
    ],
    ids=["at the front", "in two places", "trimmed", "turned around", "in a hundred places"],
)
def test_an_edit_costs_about_what_is_new(edit):
    chance = random.Random(1)
    old, new = chance.randbytes(100_000), chance.randbytes(1000)
    parent, _ = deltas.encode("1", FRAME, {"value": ("a", old)}, None)
    _, body = deltas.encode("2", FRAME, {"value": ("a", edit(old, new))}, parent)
    assert len(body) < 2 * len(new)


def test_a_state_that_is_rewritten_at_every_step_is_not_read_from_its_beginning():
    chance, snapshot = random.Random(1), None
    for step in range(200):
        channels = {"page": ("bytes", chance.randbytes(100_000))}
        snapshot, _ = deltas.encode(str(step), FRAME, channels, snapshot)
        assert snapshot.lineage_bytes < 2_000_000


def test_nor_is_one_that_small_edits_shift_at_every_step():
    data, snapshot = random.Random(1).randbytes(100_000), None
    for step in range(700):
        snapshot, _ = deltas.encode(
            str(step), FRAME, {"page": ("a", b"head: %d" % step + data)}, snapshot
        )
    assert snapshot.base_id != "0"
