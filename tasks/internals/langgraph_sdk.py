"""The private names of LangGraph's SDK. `ServerRuntime` is a union of classes that it hides."""

import importlib
import os
from collections import deque
from collections.abc import Callable
from typing import Any

from langgraph_sdk import Auth

from holdover.library_check import private_names_of

__all__ = [
    "ExecutionRuntime",
    "ReadRuntime",
    "authenticator_of",
    "handlers_of",
    "use_loopback_transport",
]

with private_names_of("langgraph-sdk"):
    from langgraph_sdk.runtime import _ExecutionRuntime as ExecutionRuntime
    from langgraph_sdk.runtime import _ReadRuntime as ReadRuntime


def authenticator_of(auth: Auth) -> Callable[..., Any] | None:
    with private_names_of("langgraph-sdk"):
        return auth._authenticate_handler


def handlers_of(auth: Auth) -> dict[tuple[str, str], Callable[..., Any]]:
    """The handlers of an `Auth`, by resource and action, either of which may be "*"."""
    with private_names_of("langgraph-sdk"):
        registered = auth._handlers | {("*", "*"): auth._global_handlers}
    return {key: handlers[-1] for key, handlers in registered.items() if handlers}


def use_loopback_transport(transport: object) -> None:
    """Gives `transport` to each client that `get_client` makes with no address."""
    with private_names_of("langgraph-sdk"):
        module: Any = importlib.import_module("langgraph_sdk._async.client")
        module.get_asgi_transport, module._registered_transports  # noqa: B018 - they must exist.
    module.get_asgi_transport = lambda: lambda *_, **__: transport
    module._registered_transports = deque(maxlen=0)  # The stock list would grow with every client.
    # Without this, the SDK imports LangGraph's own server where that is installed.
    os.environ["__LANGGRAPH_DEFER_LOOPBACK_TRANSPORT"] = "true"
