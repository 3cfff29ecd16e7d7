"""The demo's MCP server as `holdover demo` runs it: alone, on SQLite, and with one read held."""

import asyncio
import socket
import sys
from dataclasses import asdict

from starlette.requests import Request
from starlette.responses import JSONResponse

from holdover.demo.counts import COUNTS_PATH, Counts
from holdover.demo.research import build_server, publications


def serve(listener: socket.socket, read_to_hold: int) -> None:
    """The read with that number never returns, so a kill is sure to land in the middle of it."""
    reads: list[str] = []

    async def note_read(what: str) -> None:
        reads.append(what)
        if len(reads) == read_to_hold:
            await asyncio.Event().wait()

    server = build_server("sqlite:///research.db", note_read)

    @server.custom_route(COUNTS_PATH, methods=["GET"])
    async def counts(_request: Request) -> JSONResponse:
        published = await asyncio.to_thread(publications, server)
        held = reads[read_to_hold - 1] if len(reads) >= read_to_hold else None
        return JSONResponse(asdict(Counts(reads, held, sum(published.values()))))

    host, port = listener.getsockname()
    server.run(
        "http", show_banner=False, host=host, port=port, sockets=[listener], log_level="warning"
    )


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
