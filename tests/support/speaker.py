"""A model that streams a word at a time, and what a reader makes of a stream."""

import asyncio
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from holdover import DropPart, TokenPart


class Speaker(BaseChatModel):
    """Each call takes the next list of `replies`. An exception in it is raised at that point."""

    replies: Any = None

    @property
    def _llm_type(self):
        return "speaker"

    def _generate(self, *_, **__):
        raise NotImplementedError

    def _stream(self, *_, **__):
        for piece in self.replies.pop(0):
            if isinstance(piece, Exception):
                raise piece
            fields = piece if isinstance(piece, dict) else {"content": piece}
            yield ChatGenerationChunk(message=AIMessageChunk(**fields))


class Hesitant(Speaker):
    """It stops in mid-reply while the folder that the prompt names has a file `hold`."""

    async def _astream(self, messages, *_, **__):
        for word in ("Marmalade ", "\x1b[2Jneeds\n", "oranges."):
            while word == "oranges." and Path(messages[0].text, "hold").exists():
                await asyncio.sleep(0.02)
            yield ChatGenerationChunk(message=AIMessageChunk(word))


def build(tools):
    return create_agent(Hesitant(), [])


def replies_in(parts):
    """The texts that stand at the end."""
    texts = {}
    for part in parts:
        if isinstance(part, TokenPart):
            texts[part.reply_id] = texts.get(part.reply_id, "") + part.text
        elif isinstance(part, DropPart):
            del texts[part.reply_id]
    return list(texts.values())


def kinds_in(parts):
    return [part.event.kind if part.type == "event" else part.type for part in parts]
