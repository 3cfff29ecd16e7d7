"""A replica on `holdover.servers`, whose effects are part of the transactions that record them."""

import asyncio
import uuid

from sqlalchemy import Connection

from benchmarks.soak.guarded_log import APPEND
from benchmarks.soak.tools import linger, serve_tools
from holdover.servers import DurableServer, Transaction


def serve(port: int, database: str) -> None:
    serve_tools(DurableServer("guarded", database=database), _have_effect, Transaction, port)


async def _have_effect(item: str, answers: list[str], db: Connection) -> str:
    await linger()
    receipt = uuid.uuid4().hex
    row = {"item": item, "answers": answers, "receipt": receipt}
    await asyncio.to_thread(db.execute, APPEND, row)
    await linger()
    return receipt
