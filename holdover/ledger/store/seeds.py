"""Seeds: the items that a graph's own store held when the graph was built.

Each is remembered apart from its item, so that one which a job has deleted does not come back.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import store_items, store_seeds
from holdover.ledger.sql.transaction import Lease, Transaction
from holdover.ledger.store import items
from holdover.ledger.store.items import Address, Content


@dataclass(frozen=True)
class Seed:
    address: Address
    digest: str
    content: Content


def known(tx: Transaction, namespaces: Collection[str]) -> dict[Address, str]:
    """The digests of the seeds that were ever added to these namespaces."""
    rows = select(store_seeds).where(bulk.among(tx, store_seeds.c.namespace, namespaces))
    return {Address(row.namespace, row.key): row.digest for row in tx.execute(rows)}


def add(tx: Transaction, lease: Lease, seeds: Sequence[Seed]) -> None:
    """Add each new seed that has no item.

    A changed seed replaces its item unless a job wrote that.
    """
    tx.fence(lease)
    for seed in seeds:
        where, row = seed.address._asdict(), items.row_of(tx, seed.content)
        note = bulk.insert_into(tx, store_seeds).values(**where, digest=seed.digest)
        if tx.execute(note.on_conflict_do_nothing().returning(store_seeds.c.key)).first():
            item = where | row | {"created_at": tx.now, "is_seed": True}
            tx.insert(store_items, on_conflict="ignore", **item)
            continue
        noted = store_seeds.update().filter_by(**where).where(store_seeds.c.digest != seed.digest)
        untouched = store_items.update().filter_by(**where, is_seed=True)
        has_changed = tx.execute(noted.values(digest=seed.digest)).rowcount
        if has_changed and tx.execute(untouched.values(row)).rowcount:
            items.drop_vectors(tx, seed.address)
