"""An agent whose every token is the time at which it was written, and a bare route to stream it."""

import asyncio
import json
import sys
import time
from collections.abc import AsyncIterator
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

TOKENS_PER_SECOND = 50


class Clock(BaseChatModel):
    """Its prompt is the number of tokens to write."""

    @property
    def _llm_type(self) -> str:
        return "clock"

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise NotImplementedError

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        began = time.monotonic()
        for number in range(1, int(messages[0].text) + 1):
            await asyncio.sleep(began + number / TOKENS_PER_SECOND - time.monotonic())
            yield ChatGenerationChunk(message=AIMessageChunk(f"@{time.time():.4f}"))


def build(tools: Any) -> Any:
    return create_agent(Clock(), [])


def serve_bare(port: int) -> None:
    import uvicorn
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    app, graph = FastAPI(), build([])

    @app.get("/stream")
    async def stream(tokens: str) -> StreamingResponse:
        async def body() -> AsyncIterator[str]:
            async for message, _ in graph.astream({"messages": [tokens]}, stream_mode="messages"):
                yield f"data: {json.dumps({'text': message.text})}\n\n"

        return StreamingResponse(body(), media_type="text/event-stream")

    uvicorn.run(app, port=port, log_level="warning")


if __name__ == "__main__":
    serve_bare(int(sys.argv[1]))
