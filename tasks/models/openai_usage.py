"""Asks an OpenAI-compatible endpoint for the token counts of a streamed reply.

LangChain asks only OpenAI's own endpoint, because some others refuse `stream_options`. Here every
endpoint is asked, and a request that is refused is sent again without that option.
"""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from holdover.tasks.attempt.positions import current_attempt
from holdover.tasks.internals.langchain_openai import wrap_streams
from holdover.telemetry.log import log

_REFUSALS = (400, 422)
# The endpoints that have refused the option, and then taken the same request without it.
_refusing: set[tuple[str, str]] = set()


def install() -> None:
    wrap_streams(_stream, _astream)


def _stream(stock: Callable[..., Any], model: Any, *args: Any, **options: Any) -> Iterator[Any]:
    if should_ask := _should_ask(model, options):
        with contextlib.closing(stock(model, *args, stream_usage=True, **options)) as chunks:
            try:
                first = next(chunks, None)
            except Exception as error:
                if not _is_refusal(error):
                    raise
            else:
                if first is not None:
                    yield first
                yield from chunks
                return
    yield from stock(model, *args, **options)
    if should_ask:
        _note_refusal(model)


async def _astream(
    stock: Callable[..., Any], model: Any, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    if should_ask := _should_ask(model, options):
        async with contextlib.aclosing(stock(model, *args, stream_usage=True, **options)) as chunks:
            try:
                first = await anext(chunks, None)
            except Exception as error:
                if not _is_refusal(error):
                    raise
            else:
                if first is not None:
                    yield first
                async for chunk in chunks:
                    yield chunk
                return
    async with contextlib.aclosing(stock(model, *args, **options)) as chunks:
        async for chunk in chunks:
            yield chunk
    if should_ask:
        _note_refusal(model)


def _should_ask(model: Any, options: dict[str, Any]) -> bool:
    """The user's own choice stands, in whichever of LangChain's ways it was made."""
    given = {*options, *model.model_kwargs, *(model.extra_body or ())}
    is_chosen = model.stream_usage is not None or given & {"stream_usage", "stream_options"}
    return bool(current_attempt.get()) and not is_chosen and _endpoint_of(model) not in _refusing


def _is_refusal(error: Exception) -> bool:
    """Endpoints word this refusal in many ways, so only the status is read."""
    return getattr(error, "status_code", None) in _REFUSALS


def _note_refusal(model: Any) -> None:
    if (endpoint := _endpoint_of(model)) not in _refusing:
        _refusing.add(endpoint)
        log.warning(
            "a model's endpoint refuses stream_options, so streamed tokens may not be counted",
            model=model.model_name,
        )


def _endpoint_of(model: Any) -> tuple[str, str]:
    """A gateway may pass each model on to another provider."""
    return str(getattr(model.root_async_client, "base_url", "")), model.model_name
