"""The demo's MCP server. It counts the reports that it has really published."""

import asyncio
import socket
import sys
from dataclasses import asdict

from fastmcp.exceptions import ToolError
from sqlalchemy import Column, Connection, MetaData, Table, Text, func, select
from starlette.requests import Request
from starlette.responses import JSONResponse

from holdover.demo.sources import SOURCES, Source
from holdover.demo.tally import TALLY_PATH, Tally
from holdover.servers import DurableServer, Transaction

_TABLES = MetaData()
_REPORTS = Table("reports", _TABLES, Column("title", Text), Column("body", Text))
_COUNT = select(func.count()).select_from(_REPORTS)


def build_server(read_to_hold: int) -> DurableServer:
    """The read with that number never returns, so a kill is sure to land in the middle of it."""
    server = DurableServer("research", database="sqlite:///research.db", tables=_TABLES)
    reads: list[str] = []

    def count_publications() -> int:
        with server.engine.connect() as db:
            return db.execute(_COUNT).scalar_one()

    async def note_read(what: str) -> None:
        reads.append(what)
        if len(reads) == read_to_hold:
            await asyncio.Event().wait()

    @server.tool(annotations={"readOnlyHint": True})
    async def list_sources() -> list[str]:
        """The names of the sources, one for each competitor."""
        await note_read("the index")
        return list(SOURCES)

    @server.tool(annotations={"readOnlyHint": True})
    async def read_source(name: str) -> Source:
        """What one source says of a competitor's monthly price and its latest move."""
        await note_read(name)
        if name not in SOURCES:
            raise ToolError(f"There is no source {name!r}. Choose from: {', '.join(SOURCES)}.")
        return SOURCES[name]

    @server.tool
    def publish_report(title: str, body: str, db: Connection = Transaction) -> str:
        """Publish a finished report."""
        db.execute(_REPORTS.insert().values(title=title, body=body))
        return f"Published {title!r} as report {db.scalar(_COUNT)}."

    @server.custom_route(TALLY_PATH, methods=["GET"])
    async def tally(_request: Request) -> JSONResponse:
        publications = await asyncio.to_thread(count_publications)
        held = reads[read_to_hold - 1] if len(reads) >= read_to_hold else None
        return JSONResponse(asdict(Tally(reads, held, publications)))

    return server


if __name__ == "__main__":
    descriptor, read_to_hold = map(int, sys.argv[1:])
    listener = socket.socket(fileno=descriptor)
    host, port = listener.getsockname()
    build_server(read_to_hold).run(
        "http", show_banner=False, host=host, port=port, sockets=[listener], log_level="warning"
    )
