"""A chat page. Each message is a streaming job on the conversation's thread.

It has no login, and so listens only on this machine. Yours would pass its own user's name.
"""

import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from fastapi import Body, FastAPI, Header
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from sse_starlette import EventSourceResponse

from holdover import AsyncClient, HoldoverError
from holdover.records import to_json

USER = "guest"

app, client = FastAPI(), AsyncClient()
app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


@app.exception_handler(HoldoverError)
async def refused(_: object, error: HoldoverError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400)


@app.get("/")
async def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.post("/turns")
async def say(thread: Annotated[str, Body()], text: Annotated[str, Body()]) -> str:
    operation = await client.submit("support", text, thread=thread, user=USER, stream=True)
    return operation.operation_id


@app.post("/answers")
async def answer(
    question: Annotated[str, Body()], action: Annotated[Literal["accept", "decline"], Body()]
) -> None:
    await client.answer(question, action, user=USER)


@app.get("/turns/{turn}")
async def status(turn: str) -> JSONResponse:
    return JSONResponse(to_json(await client.status(turn, user=USER)))


@app.get("/turns/{turn}/stream")
async def stream(
    turn: str, last_event_id: Annotated[str | None, Header()] = None
) -> EventSourceResponse:
    """A browser that reconnects sends the last cursor that it got, and misses nothing."""

    async def events() -> AsyncIterator[dict[str, str]]:
        parts = client.stream(turn, after=last_event_id, through_questions=True, user=USER)
        async for part in parts:
            yield {"id": part.cursor, "data": json.dumps(to_json(part))}
        yield {"event": "end", "data": "{}"}

    return EventSourceResponse(events())


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8471)
