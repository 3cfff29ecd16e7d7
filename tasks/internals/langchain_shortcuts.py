"""Spares LangChain work that it would do anew for each node, tool call and model call.

None of it changes a result, so a version that lacks one of these private names just runs slower.
"""

import functools
import typing
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.callbacks import AsyncCallbackManagerForChainRun
from langchain_core.language_models import chat_models
from langchain_core.tools import base, simple, structured


@functools.cache
def install() -> None:
    for module in (base, simple, structured, chat_models):
        _remember(module, "_signature_parameters", lambda _: True)
        _remember(module, "_get_runnable_config_param", _has_resolved_hints)
    _skip_unheard_chain_ends()


def _remember(module: Any, name: str, is_final: Callable[[FunctionType], bool]) -> None:
    """Caches a LangChain function that inspects other functions.

    The keys are weak, as a factory's functions come and go.
    """
    if (inspect := getattr(module, name, None)) is None:
        return
    of_functions, of_methods = WeakKeyDictionary[Any, Any](), WeakKeyDictionary[Any, Any]()

    def remembering(given: Any, *args: Any, **kwargs: Any) -> Any:
        is_method = type(given) is MethodType
        function, known = (given.__func__, of_methods) if is_method else (given, of_functions)
        if args or kwargs or type(function) is not FunctionType:
            return inspect(given, *args, **kwargs)
        if function in known:
            return known[function]
        found = inspect(given)
        if is_final(function):
            known[function] = found
        return found

    setattr(module, name, remembering)


def _has_resolved_hints(function: FunctionType) -> bool:
    """While a module is being imported, a hint may name a class that comes further down."""
    try:
        typing.get_type_hints(function)
    except Exception:
        return False
    return True


def _skip_unheard_chain_ends() -> None:
    """LangChain starts a task to tell the handlers, even if all of them ignore chains."""
    tell = AsyncCallbackManagerForChainRun.on_chain_end

    @functools.wraps(tell)
    async def on_chain_end(run: Any, *args: Any, **kwargs: Any) -> None:
        if not all(getattr(handler, "ignore_chain", False) for handler in run.handlers):
            await tell(run, *args, **kwargs)

    AsyncCallbackManagerForChainRun.on_chain_end = on_chain_end  # type: ignore[method-assign,assignment]
