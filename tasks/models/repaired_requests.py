"""Repairs each request of a chat model in a job, to fit what its provider accepts."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue

from holdover.tasks.attempt.positions import current_attempt
from holdover.tasks.models.conversations import repaired
from holdover.tasks.models.image_blocks import has_images
from holdover.tasks.models.providers import limits_of
from holdover.tasks.models.tool_limits import within_limits

Method = Callable[..., Any]


@functools.cache
def install() -> None:
    wrappers = {
        "generate": _generate,
        "agenerate": _agenerate,
        "stream": _stream,
        "astream": _astream,
    }
    for name, wrap in wrappers.items():
        stock = getattr(BaseChatModel, name)
        setattr(BaseChatModel, name, functools.wraps(stock)(wrap(stock)))


def _generate(stock: Method) -> Method:
    def generate(model: Any, messages: Any, *args: Any, **options: Any) -> Any:
        if current_attempt.get():
            messages, options = _repair(model, messages, options)
        return stock(model, messages, *args, **options)

    return generate


def _agenerate(stock: Method) -> Method:
    async def agenerate(model: Any, messages: Any, *args: Any, **options: Any) -> Any:
        if current_attempt.get():
            messages, options = await _arepair(model, messages, options)
        return await stock(model, messages, *args, **options)

    return agenerate


def _stream(stock: Method) -> Method:
    def stream(model: Any, input: Any, *args: Any, **options: Any) -> Any:
        if current_attempt.get():
            (input,), options = _repair(model, [_as_messages(input)], options)
        return stock(model, input, *args, **options)

    return stream


def _astream(stock: Method) -> Method:
    async def astream(model: Any, input: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        if current_attempt.get():
            (input,), options = await _arepair(model, [_as_messages(input)], options)
        async with contextlib.aclosing(stock(model, input, *args, **options)) as chunks:
            async for chunk in chunks:
                yield chunk

    return astream


def _as_messages(given: Any) -> list[BaseMessage]:
    if isinstance(given, PromptValue):
        return given.to_messages()
    return convert_to_messages([given] if isinstance(given, str) else given)


def _repair(model: Any, batch: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    limits = limits_of(model.__class__)
    return [repaired(each, limits) for each in batch], within_limits(options, limits)


async def _arepair(model: Any, batch: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if any(map(has_images, batch)):  # Decoding an image would hold up every job of the worker.
        return await asyncio.to_thread(_repair, model, batch, options)
    return _repair(model, batch, options)
