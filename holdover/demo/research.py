"""The demo's MCP server. It counts the reports that it has really published."""

from collections.abc import Awaitable, Callable

from fastmcp.exceptions import ToolError
from sqlalchemy import Column, Connection, MetaData, Table, Text, func, select

from holdover.demo.sources import SOURCES, Source
from holdover.servers import Call, CurrentCall, DurableServer, Transaction

_TABLES = MetaData()
_REPORTS = Table(
    "reports", _TABLES, Column("operation_id", Text), Column("title", Text), Column("body", Text)
)


def build_server(database: str, on_read: Callable[[str], Awaitable[None]]) -> DurableServer:
    """Each read waits for `on_read`, which is told what is read."""
    server = DurableServer("research", database=database, tables=_TABLES)

    @server.tool(annotations={"readOnlyHint": True})
    async def list_sources() -> list[str]:
        """The names of the sources, one for each competitor."""
        await on_read("the index")
        return list(SOURCES)

    @server.tool(annotations={"readOnlyHint": True})
    async def read_source(name: str) -> Source:
        """What one source says of a competitor's monthly price and its latest move."""
        await on_read(name)
        if name not in SOURCES:
            raise ToolError(f"There is no source {name!r}. Choose from: {', '.join(SOURCES)}.")
        return SOURCES[name]

    @server.tool
    def publish_report(
        title: str, body: str, call: Call = CurrentCall, db: Connection = Transaction
    ) -> str:
        """Publish a finished report."""
        db.execute(_REPORTS.insert().values(operation_id=call.operation_id, title=title, body=body))
        number = db.scalar(select(func.count()).select_from(_REPORTS))
        return f"Published {title!r} as report {number}."

    return server


def publications(server: DurableServer) -> dict[str, int]:
    """How many reports each operation has published."""
    counts = select(_REPORTS.c.operation_id, func.count()).group_by(_REPORTS.c.operation_id)
    with server.engine.connect() as db:
        return {str(operation_id): count for operation_id, count in db.execute(counts)}
