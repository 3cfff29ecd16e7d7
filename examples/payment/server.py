"""A bank. A payment is drafted, confirmed by a person, and then committed."""

import os
from typing import Annotated

from fastmcp import Context
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from pydantic import Field
from sqlalchemy import Column, Connection, Integer, MetaData, Table, Text

from holdover.servers import Call, CurrentCall, DurableServer, Transaction

tables = MetaData()
intents = Table(
    "payment_intents",
    tables,
    Column("id", Integer, primary_key=True),
    Column("payee", Text, nullable=False),
    Column("euros", Integer, nullable=False),
    Column("status", Text, nullable=False),
)
database = os.environ.get("BANK_DATABASE", "sqlite:///bank.db")
server = DurableServer("bank", database=database, tables=tables)


@server.tool
def pay(
    payee: str,
    euros: Annotated[int, Field(ge=1)],
    ctx: Context,
    call: Call = CurrentCall,
    db: Connection = Transaction,
) -> str | InputRequiredResult:
    """Pay someone. The account's holder is asked to confirm."""
    new_intent = intents.insert().values(payee=payee, euros=euros, status="draft")
    # Every round starts at the top, but only the first makes an intent.
    intent = call.draft("intent", lambda: db.scalar(new_intent.returning(intents.c.id)))

    answer = (ctx.input_responses or {}).get("confirm")
    if not isinstance(answer, ElicitResult):
        form = ElicitRequestFormParams(
            message=f"Pay {euros} EUR to {payee} (payment {intent})?",
            requested_schema={"type": "object", "properties": {}},
        )
        return InputRequiredResult(input_requests={"confirm": ElicitRequest(params=form)})

    status = "paid" if answer.action == "accept" else "cancelled"
    db.execute(intents.update().filter_by(id=intent).values(status=status))
    return f"Payment {intent} of {euros} EUR to {payee} is {status}."


if __name__ == "__main__":
    server.run(show_banner=False, log_level="WARNING")
