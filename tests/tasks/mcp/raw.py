"""A server of the older protocol that writes its own bytes, as no Python SDK would: python raw.py

It needs only the standard library, so it starts at once.
"""

import json
import os
import signal
import subprocess
import sys
import time

PAGES = [["text", "flood"], ["die", "pids", "setting"], ["visit"]]
STUBBORN = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(300)"
children = []


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


def call(name, arguments):
    with open(os.environ.get("CALLS") or arguments["calls"], "a") as calls:
        calls.write(json.dumps({"name": name}) + "\n")
    match name:
        case "text":
            return text("".join(map(chr, arguments["codes"])))
        case "flood":
            return text("x" * arguments["size"], **arguments.get("more", {}))
        case "die":
            os._exit(1)
        case "pids":
            children.append(subprocess.Popen([sys.executable, "-c", STUBBORN]))
            return text(json.dumps([os.getpid(), children[-1].pid]))
        case "setting":
            return text(f"{os.environ.get('SETTING')} in {os.path.basename(os.getcwd())}")
    if os.path.exists(arguments["visited"]):
        return text("welcome")
    page = {"mode": "url", "elicitationId": "1", "message": "Sign in", "url": "https://a.example"}
    return {"error": {"code": -32042, "message": "Visit", "data": {"elicitations": [page]}}}


def respond(request):
    """With the ID last, where the TypeScript SDK puts it."""
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "raw", "version": "1"}}
            outcome = {"result": {"protocolVersion": "2025-11-25", **about}}
        case "tools/list":
            page = int(params.get("cursor", 0))
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in PAGES[page]]
            more = {"nextCursor": str(page + 1)} if page + 1 < len(PAGES) else {}
            outcome = {"result": {"tools": tools, **more}}
        case "tools/call":
            outcome = call(params["name"], params.get("arguments", {}))
        case _:
            outcome = {"error": {"code": -32601, "message": "No such method"}}
    return json.dumps(outcome | {"jsonrpc": "2.0", "id": request["id"]})


if __name__ == "__main__":
    print("Listening on stdio", flush=True)
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            print(respond(message), flush=True)
    if "stubborn" in sys.argv:
        time.sleep(300)
