"""A server that keeps a note in its session, and has the quirks that `quirks.json` names.

Run it for stdio, or serve `Web`. It reads the file anew for each message.
"""

import fcntl
import json
import os
import sys
import uuid
from http.server import BaseHTTPRequestHandler
from pathlib import Path

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("write", "read", "say")]


def error(code, message):
    return {"error": {"code": code, "message": message}}


def call(params, state, quirks):
    arguments = params.get("arguments", {})
    if params["name"] == "say":
        return arguments["reply"]
    if "form" in quirks and "inputResponses" not in params:
        question = {"method": "elicitation/create", "params": quirks["form"]}
        return {"result": {"inputRequests": {"q": question}, "requestState": quirks["key"]}}
    if "form" in quirks and params["requestState"] != quirks["key"]:
        return quirks["rejection"]
    state["note"] = arguments.get("note", state.get("note", "nothing"))
    if "after_effect" in quirks:
        return quirks["after_effect"]
    return {"result": {"content": [{"type": "text", "text": state["note"]}]}}


def respond(request, state, quirks):
    params, is_modern = request.get("params") or {}, quirks.get("modern")
    match request["method"]:
        case "server/discover" if "note" in state and "late_discovery" in quirks:
            return quirks["late_discovery"]
        case "server/discover" if is_modern:
            about = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {}, **about}}
        case "server/discover" if quirks.get("exits"):
            sys.exit(1)
        case "initialize" if not is_modern:
            return {"result": {"protocolVersion": quirks.get("version", "2025-06-18")}}
        case "ping":
            return quirks.get("ping", {"result": {}})
        case "tools/list":
            pages = quirks.get("pages", {"first": {"result": {"tools": TOOLS}}})
            return pages[params.get("cursor", "first")]
        case "tools/call":
            return call(params, state, quirks)
    return error(-32601, "No such method")


def reply(request, outcome):
    return json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome)


class Web(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        quirks = json.loads((self.server.folder / "quirks.json").read_text())
        sessions, session = self.server.sessions, self.headers.get("mcp-session-id")
        is_modern = quirks.get("modern")
        if request["method"] == "initialize" and not is_modern:
            sessions[session := uuid.uuid4().hex] = {}
        if request["method"] == quirks.get("page_for"):
            self.send(quirks["status"], "Down for the audit", "text/html")
        elif bool(is_modern) == (session in sessions):
            self.send(400, "No such session", "text/plain")
        elif "id" not in request:
            self.send(202, "")
        else:
            outcome = respond(request, sessions.get(session, {}), quirks)
            self.send(200, reply(request, outcome), session=session)

    def send(self, status, body, media_type="application/json", session=None):
        self.send_response(status)
        self.send_header("content-type", media_type)
        if session:
            self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    state = {}
    if json.loads(Path("quirks.json").read_text()).get("runs_alone"):
        fcntl.flock(os.open("lock", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            quirks = json.loads(Path("quirks.json").read_text())
            os.write(1, f"{reply(request, respond(request, state, quirks))}\n".encode())
