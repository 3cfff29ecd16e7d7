"""The private methods by which LangChain's OpenAI client streams from the chat completions API.

The public `stream` and `astream` will not do, as `invoke` bypasses them when a graph is streamed.
"""

import functools
from collections.abc import Callable
from typing import Any

from holdover.library_check import private_names_of
from holdover.tasks.internals.langchain import openai_client

Wrapper = Callable[..., Any]


def wrap_streams(stream: Wrapper, astream: Wrapper) -> None:
    """Each wrapper gets the stock method, and then its arguments.

    This does nothing in a process that has not loaded the client, or the second time.
    """
    if (client := openai_client()) is None:
        return
    with private_names_of("langchain-openai"):
        stock_stream, stock_astream = client._stream, client._astream
    if not hasattr(stock_astream, "is_wrapped"):
        client._stream = _wrapped(stock_stream, stream)
        client._astream = _wrapped(stock_astream, astream)


def _wrapped(stock: Callable[..., Any], wrapper: Wrapper) -> Callable[..., Any]:
    @functools.wraps(stock)
    def method(*args: Any, **options: Any) -> Any:
        return wrapper(stock, *args, **options)

    method.is_wrapped = True  # type: ignore[attr-defined]
    return method
