"""The demo's MCP server as `compose/` runs it: one of several on a database that they share.

FastMCP's own variables say where it listens.
"""

import asyncio
import os
import sys

from starlette.requests import Request
from starlette.responses import JSONResponse

from holdover.demo.research import build_server, publications

_DATABASE_VARIABLE = "RESEARCH_DATABASE_URL"
# Long enough for a kill to find calls in flight.
_READ_SECONDS = 0.3


def serve(database: str) -> None:
    server = build_server(database, lambda _: asyncio.sleep(_READ_SECONDS))

    @server.custom_route("/health", methods=["GET"])
    async def health(_request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    @server.custom_route("/publications", methods=["GET"])
    async def count(_request: Request) -> JSONResponse:
        return JSONResponse(await asyncio.to_thread(publications, server))

    server.run("http", show_banner=False, log_level="warning")


if __name__ == "__main__":
    serve(os.environ.get(_DATABASE_VARIABLE) or sys.exit(f"Set {_DATABASE_VARIABLE}."))
