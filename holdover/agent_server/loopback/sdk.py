"""Gives Holdover's transport to the SDK's clients that are made with no address."""

import functools
import sys
from typing import Any

import httpx
import langgraph_sdk
from langgraph_sdk.client import SyncLangGraphClient

from holdover.agent_server.loopback.transport import Transport
from holdover.tasks.internals.langgraph_sdk import use_loopback_transport


@functools.cache
def redirect_clients() -> None:
    """Redirect the SDK's clients.

    Call it before importing the project's code, which may make some.
    """
    use_loopback_transport(Transport())
    original = langgraph_sdk.get_sync_client

    # The SDK has no loopback for sync clients. It would call port 8123, whatever is there.
    @functools.wraps(original)
    def get_sync_client(*, url: str | None = None, **options: Any) -> SyncLangGraphClient:
        if url is not None:
            return original(url=url, **options)
        http = httpx.Client(
            base_url="http://api", transport=Transport(), headers=options.get("headers")
        )
        return SyncLangGraphClient(http)

    for module in list(sys.modules.values()):  # Some have imported it by name already.
        if (names := getattr(module, "__dict__", {})).get("get_sync_client") is original:
            names["get_sync_client"] = get_sync_client
