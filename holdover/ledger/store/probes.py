"""Tells embedding models apart by the vectors that they give for one fixed text, the probe.

The probe is a hidden item of the store. Each model's vector for it is stored under the name that
the model's other vectors have.
"""

import math

from sqlalchemy import select

from holdover.digest import digest
from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import store_items, store_vectors
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.ledger.store import items
from holdover.ledger.store.vectors import Vector

# If this text changes, every stored item is embedded again.
TEXT = "On 3 May, Zoë booked a TRAIN to Kyōto, and asked what dinner would cost: ¥4,200?"
# A hosted model's vectors vary a little between calls. This distance is a cosine of 0.999.
_TOLERANCE = 0.045


def are_alike(one: Vector, other: Vector) -> bool:
    return len(one) == len(other) and math.dist(one, other) <= _TOLERANCE


def identify(tx: Transaction, lease: Lease | None, declared: str, vector: Vector) -> str:
    """Return the name of the model that gave `vector` for the probe, and record it if it is new.

    Only models with the same `declared` name, which comes from the index's settings, are compared.
    """
    items.fence(tx, lease)
    where = {"namespace": items.HIDDEN_NAMESPACE, "key": declared}
    probe = bulk.insert_into(tx, store_items).values(
        **where, value=b"", terms={}, created_at=tx.now, updated_at=tx.now
    )
    # The update locks the row, so that workers which start together agree on one name.
    keys = list(store_items.primary_key)
    tx.execute(probe.on_conflict_do_update(index_elements=keys, set_={"updated_at": tx.now}))
    known = select(*store_vectors.c["index_name", "embedding"]).filter_by(**where)
    for row in tx.execute(known.order_by(store_vectors.c.index_name)).all():
        if are_alike(row.embedding, vector):
            return str(row.index_name)
    name = digest(declared, vector)[:16]
    tx.execute(store_vectors.insert().values(**where, index_name=name, number=0, embedding=vector))
    return name
