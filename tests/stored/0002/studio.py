"""An MCP server whose one tool runs as a task: python studio.py PORT. Do not change it.

It is written out by hand, because a task must outlive the process. Every call has an effect.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

EFFECTS = Path(__file__).with_name("effects.txt")
LISTING = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
SCHEMA = {"type": "object", "properties": {"job": {"type": "string"}}}


def task(job, **state):
    return {"taskId": job, "status": "working", "ttlMs": None, "pollIntervalMs": 1000} | state


def respond(method, params):
    match method:
        case "server/discover":
            offered = {"tools": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
            return LISTING | {"supportedVersions": ["2026-07-28"], "capabilities": offered}
        case "tools/list":
            return LISTING | {"tools": [{"name": "render", "inputSchema": SCHEMA}]}
        case "tools/call":
            with EFFECTS.open("a") as file:
                file.write(f"rendered {params['arguments']['job']}\n")
            return task(params["arguments"]["job"], resultType="task")
        case "tasks/get" if os.environ.get("STORED_MAKING"):
            return task(params["taskId"], resultType="complete")
        case "tasks/get":
            result = {"content": [{"type": "text", "text": f"rendered {params['taskId']}"}]}
            return task(params["taskId"], resultType="complete", status="completed", result=result)
    return None


class Studio(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        result = respond(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "No such method"}}
        outcome = {"result": result} if result else unknown
        body = json.dumps({"jsonrpc": "2.0", "id": request.get("id")} | outcome).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Studio).serve_forever()
