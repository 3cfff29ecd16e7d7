"""What clients ask before they have a key."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Response

from holdover.agent_server.server import TheServer
from holdover.agent_server.wire import respond
from holdover.ledger import statistics

router = APIRouter()

_INFO: dict[str, Any] = {
    "version": version("holdover"),
    "langgraph_py_version": version("langgraph"),
    "flags": {"assistants": True, "crons": True, "langsmith": False},
    "host": {"kind": "self-hosted"},
}


@router.get("/ok")
async def ok(server: TheServer, check_db: bool = False) -> Response:
    if check_db:
        await server.read(statistics.is_there)
    return respond({"ok": True})


@router.get("/info")
async def info() -> Response:
    return respond(_INFO)
