"""Passes every call of a LangChain model in a job through the attempt's kept replies."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM

from holdover.tasks.attempt.positions import current_call_position
from holdover.tasks.checkpoints.serializer import SERIALIZER
from holdover.tasks.endings.failures import blame_model
from holdover.tasks.models import repaired_requests
from holdover.tasks.replay.replies import ModelCall, Replies
from holdover.telemetry.log import log

# A model may call another, and a stream may fall back on a whole reply. Only the outermost counts.
current_model_call: ContextVar[ModelCall | None] = ContextVar("holdover_model_call", default=None)

_NOT_PART_OF_THE_PROMPT = {"callbacks", "config", "metadata", "run_id", "run_name", "tags"}


@functools.cache
def install() -> None:
    # The repairs run inside these wrappers, so that a reply is found by its original prompt.
    repaired_requests.install()
    wrappers = {"generate": _whole, "agenerate": _awhole, "stream": _stream, "astream": _astream}
    for base in (BaseChatModel, BaseLLM):
        for name, wrap in wrappers.items():
            stock = getattr(base, name)
            setattr(base, name, functools.wraps(stock)(wrap(stock)))


class _Watch:
    """One call of a model. Outside a job, it only lets the call through."""

    def __init__(self, model: Any, kind: str, args: Any, options: dict[str, Any]) -> None:
        self._replies: Replies | None = None
        self._call = current_model_call.get()
        position = None if self._call else current_call_position()
        if position and not position.has_saved_state:
            name = getattr(model, "model_name", None) or getattr(model, "model", None)
            prompt = [list(each) if isinstance(each, list) else each for each in args[:1]]
            settings = {k: v for k, v in options.items() if k not in _NOT_PART_OF_THE_PROMPT}
            name = f"{type(model).__name__} {name if isinstance(name, str) else ''}"
            kind = f"{kind} {'chat' if isinstance(model, BaseChatModel) else 'text'}"
            self._replies = position.attempt.replies
            self._call = self._replies.begin(
                position.place.task,
                position.filed_under,
                position.run,
                name,
                kind,
                [prompt, settings],
            )

    def kept(self) -> Any:
        body = self._call.kept if self._replies and self._call else None
        return body and SERIALIZER.loads_typed(("msgpack", body))

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        token = current_model_call.set(self._call)
        try:
            yield
        except BaseException as error:
            blame_model(error)
            self._end(None)
            raise
        finally:
            current_model_call.reset(token)

    def replied(self, reply: Any) -> None:
        if self._replies:
            body = _serialized(reply)  # At once, as the node may change the reply later.
            self._end(lambda: body)

    def streamed(self, chunks: list[Any]) -> None:
        self._end((lambda: _serialized(_joined(chunks))) if chunks else None)

    def _end(self, serialize: Callable[[], bytes | None] | None) -> None:
        if self._replies and self._call:
            self._replies.end(self._call, serialize)
            self._replies = None


def _whole(stock: Callable[..., Any]) -> Callable[..., Any]:
    def generate(model: Any, *args: Any, **options: Any) -> Any:
        watch = _Watch(model, "whole", args, options)
        if (reply := watch.kept()) is None:
            with watch.calling():
                reply = stock(model, *args, **options)
            watch.replied(reply)
        return reply

    return generate


def _awhole(stock: Callable[..., Any]) -> Callable[..., Any]:
    async def agenerate(model: Any, *args: Any, **options: Any) -> Any:
        watch = _Watch(model, "whole", args, options)
        if (reply := watch.kept()) is None:
            with watch.calling():
                reply = await stock(model, *args, **options)
            watch.replied(reply)
        return reply

    return agenerate


def _stream(stock: Callable[..., Any]) -> Callable[..., Any]:
    def stream(model: Any, *args: Any, **options: Any) -> Iterator[Any]:
        watch, chunks = _Watch(model, "stream", args, options), list[Any]()
        if (reply := watch.kept()) is not None:
            yield reply
            return
        with contextlib.closing(stock(model, *args, **options)) as source:
            try:
                while True:
                    with watch.calling():
                        chunk = next(source, None)
                    if chunk is None:
                        return
                    chunks.append(chunk)
                    yield chunk
            finally:  # A reader that stops early depends on what it has read.
                watch.streamed(chunks)

    return stream


def _astream(stock: Callable[..., Any]) -> Callable[..., Any]:
    async def astream(model: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        watch, chunks = _Watch(model, "stream", args, options), list[Any]()
        if (reply := watch.kept()) is not None:
            yield reply
            return
        async with contextlib.aclosing(stock(model, *args, **options)) as source:
            try:
                while True:
                    with watch.calling():
                        chunk = await anext(source, None)
                    if chunk is None:
                        return
                    chunks.append(chunk)
                    yield chunk
            finally:
                watch.streamed(chunks)

    return astream


def _joined(chunks: list[Any]) -> Any:
    first, *rest = chunks
    if isinstance(first, str):
        return "".join(chunks)
    return first + rest if rest else first


def _serialized(reply: Any) -> bytes | None:
    try:
        return SERIALIZER.dumps_typed(reply)[1]
    except TypeError as error:
        log.warning("a model's reply cannot be kept", error=str(error))
        return None
