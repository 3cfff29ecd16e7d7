"""A restaurant. Booking a table asks for the date, and books once however often it is sent."""

import datetime
import os
from typing import Annotated

from fastmcp import Context
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from pydantic import BaseModel, Field
from sqlalchemy import Column, Connection, Date, Integer, MetaData, Table, Text

from holdover.servers import DurableServer, Transaction

tables = MetaData()
bookings = Table(
    "bookings",
    tables,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("seats", Integer, nullable=False),
    Column("date", Date, nullable=False),
)
database = os.environ.get("RESTAURANT_DATABASE", "sqlite:///restaurant.db")
server = DurableServer("restaurant", database=database, tables=tables)


class When(BaseModel):
    date: datetime.date


@server.tool
def book_table(
    name: str, seats: Annotated[int, Field(ge=1, le=8)], ctx: Context, db: Connection = Transaction
) -> str | InputRequiredResult:
    """Book a table. The guest is asked for the date."""
    answer = (ctx.input_responses or {}).get("when")
    if not isinstance(answer, ElicitResult):
        form = ElicitRequestFormParams(
            message=f"On which date would {name} like a table for {seats}?",
            requested_schema=When.model_json_schema(),
        )
        return InputRequiredResult(input_requests={"when": ElicitRequest(params=form)})
    if answer.action != "accept":
        return "The guest gave no date, so nothing was booked."
    date = When.model_validate(answer.content).date  # FastMCP does not check answers.
    booking = bookings.insert().values(name=name, seats=seats, date=date)
    number = db.scalar(booking.returning(bookings.c.id))
    return f"Booking {number}: a table for {seats} on {date}, for {name}."


if __name__ == "__main__":
    server.run(show_banner=False, log_level="WARNING")
