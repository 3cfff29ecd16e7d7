"""The models' replies that later calls and questions depend on."""

from collections.abc import Sequence

from sqlalchemy import select

from holdover.ledger.sql.tables import replies
from holdover.ledger.sql.transaction import Lease, Transaction


def keep(tx: Transaction, lease: Lease, number: int, body: bytes) -> None:
    tx.fence(lease)
    tx.insert(replies, operation_id=lease.operation_id, number=number, body=body)


def drop(tx: Transaction, lease: Lease, number: int) -> None:
    tx.fence(lease)
    theirs = replies.delete().where(replies.c.operation_id == lease.operation_id)
    tx.execute(theirs.where(replies.c.number == number))


def of_operation(tx: Transaction, operation_id: str) -> Sequence[bytes]:
    found = select(replies.c.body).where(replies.c.operation_id == operation_id)
    return tx.execute(found.order_by(replies.c.number)).scalars().all()
