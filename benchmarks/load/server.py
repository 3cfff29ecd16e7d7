"""An MCP server on the standard library alone, as a real one would cost as much as its client.

python -m benchmarks.load.server PORT LOG TOOLS. SIGUSR1 adds a tool.
"""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.logs import Log

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_FIELDS = {"job": {"type": "string"}, "size": {"type": "integer"}}
_ARGUMENTS = {"type": "object", "properties": _FIELDS, "required": ["job"]}
_FORM = {"type": "object", "properties": {"code": {"type": "string"}}}
_QUESTION = {
    "method": "elicitation/create",
    "params": {"mode": "form", "message": "Which code?", "requestedSchema": _FORM},
}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class _Server:
    def __init__(self, log: Log, tools: int) -> None:
        self._log = log
        self._names = ["record", "ask", *(f"spare_{n}" for n in range(tools - 2))]

    async def serve(self, port: int) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, self._add_tool)
        server = await asyncio.start_server(self._converse, "127.0.0.1", port, backlog=2048)
        await server.serve_forever()

    def _add_tool(self) -> None:
        self._names.append(f"added_{len(self._names)}")

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while length := _LENGTH.search(await reader.readuntil(b"\r\n\r\n")):
                request = json.loads(await reader.readexactly(int(length[1])))
                result = {"resultType": "complete"} | self._result(request)
                body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
                head = f"content-type: application/json\r\ncontent-length: {len(body)}"
                writer.write(f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}".encode())

    def _result(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["method"] == "server/discover":
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}} | _UNCACHED
        if request["method"] == "tools/list":
            self._log.append(kind="listing", job="", at=time.monotonic())
            about = {"description": "Note something down for a job.", "inputSchema": _ARGUMENTS}
            return {"tools": [{"name": name} | about for name in self._names]} | _UNCACHED
        call = request["params"]
        if call["name"] == "ask" and not call.get("inputResponses"):
            return {"resultType": "input_required", "inputRequests": {"code": _QUESTION}}
        self._log.append(kind="effect", job=call["arguments"]["job"], at=time.monotonic())
        text = os.urandom(call["arguments"].get("size", 0) // 2).hex() or "Noted."
        return {"content": [{"type": "text", "text": text}]}


if __name__ == "__main__":
    asyncio.run(_Server(Log(Path(sys.argv[2])), int(sys.argv[3])).serve(int(sys.argv[1])))
