"""How to connect to a server, from its table in the config or the object that `target` names."""

import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from dotenv import dotenv_values

from holdover.config import Config, ServerConfig
from holdover.config.imports import import_named
from holdover.errors import ConfigError, suggest
from holdover.tasks.mcp.http import Endpoint, over_http, over_sse
from holdover.tasks.mcp.stdio import over_stdio

_INTERPRETERS = {".py": sys.executable, ".js": "node", ".mjs": "node", ".cjs": "node"}
_KEPT_CALLBACKS = ("list_roots_callback", "sampling_callback", "sampling_capabilities")


@dataclass(frozen=True)
class Route:
    # Each call makes a new connection, as a pair of message streams.
    open: Callable[[], AbstractAsyncContextManager[Any]]
    over_http: bool = False
    # Whether the route runs the user's own code: a server, or a transport.
    is_in_process: bool = False
    # The mode to use if the config says `mode = "auto"`.
    mode: str = "auto"
    callbacks: Mapping[str, Any] = field(default_factory=dict)


def route_to(name: str, config: Config, auth: httpx2.Auth | None) -> Route:
    """Raises ConfigError."""
    settings = config.server(name)
    if settings.target is not None:
        return _to_object(import_named(config, settings.target), name, config.folder)
    if settings.url is None:
        return _to_command(settings, config.folder)
    looks_like_sse = re.search(r"/sse(/|$)", urlsplit(settings.url).path) is not None
    is_sse = settings.transport == "sse" if settings.transport else looks_like_sse
    return _to_endpoint(Endpoint(settings.url, settings.headers, auth), is_sse=is_sse)


def _to_endpoint(endpoint: Endpoint, *, is_sse: bool) -> Route:
    if is_sse:
        return Route(partial(over_sse, endpoint), over_http=True, mode="legacy")
    return Route(partial(over_http, endpoint), over_http=True)


def _to_process(command: list[str], variables: Mapping[str, str], folder: Path) -> Route:
    return Route(partial(over_stdio, command, variables, folder))


def _to_command(settings: ServerConfig, folder: Path) -> Route:
    variables = {}
    if settings.env_file:
        if not (file := folder / os.path.expanduser(settings.env_file)).is_file():
            raise ConfigError(f"A server's env_file is {file}, and there is no such file.")
        try:
            stored = dotenv_values(file, encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise ConfigError(f"Cannot read a server's env_file {file}: {cause}.") from None
        variables = {key: value or "" for key, value in stored.items()}
    folder /= os.path.expanduser(settings.cwd or "")
    program = sys.executable if settings.command == "python" else str(settings.command)
    program = os.path.expanduser(program)
    command, script = [program, *settings.args], folder / program
    if script.suffix in _INTERPRETERS and script.is_file():
        command.insert(0, _INTERPRETERS[script.suffix])
    return _to_process(command, variables | settings.env, folder)


def _to_object(target: Any, name: str, folder: Path) -> Route:
    """Extracts the transport from a FastMCP object, whose own client could repeat a call."""
    # FastMCP is slow to import, and only a target needs it.
    from fastmcp import Client
    from fastmcp.client import transports
    from fastmcp.client.group import ClientGroup
    from fastmcp.client.transports.config import MCPConfigTransport
    from fastmcp.mcp_config import MCPConfig

    from holdover.tasks.internals.fastmcp import session_options_of

    if isinstance(target, ClientGroup):
        return _to_object(_member(target.clients, name), name, folder)
    if isinstance(target, Client):
        route = _to_object(target.transport, name, folder)
        given = session_options_of(target)
        mode = {"auto": route.mode, "legacy": "legacy"}.get(target.mode, "modern")
        return replace(route, mode=mode, callbacks={key: given.get(key) for key in _KEPT_CALLBACKS})
    try:
        if isinstance(target, MCPConfigTransport):
            target = target.config
        if isinstance(target, dict):
            target = MCPConfig.from_dict(target)
        if isinstance(target, MCPConfig):
            target = _member(target.mcpServers, name).to_transport()
        transport = transports.infer_transport(
            folder / target if isinstance(target, Path) else target
        )
    except (ValueError, OSError) as error:
        raise ConfigError(
            f"The target of [servers.{name}] is a {type(target).__name__} that leads to no server "
            f"({type(error).__name__}). Name a FastMCP server, transport or client, a URL, or the "
            "Path of a script."
        ) from error
    return _to_transport(transport, folder)


def _member(members: Mapping[str, Any], name: str) -> Any:
    if len(members) == 1:
        return next(iter(members.values()))
    if name not in members:
        raise ConfigError(
            f"The target of [servers.{name}] holds several servers, and none is called {name!r}. "
            f"Give each a table of its own name. {suggest(name, members)}"
        )
    return members[name]


def _to_transport(transport: Any, folder: Path) -> Route:
    from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport

    connects = type(transport).connect_session  # A subclass may have its own way.
    if connects is StdioTransport.connect_session:
        command = [transport.command, *transport.args]
        return _to_process(command, transport.env or {}, folder / (transport.cwd or ""))
    if connects in (StreamableHttpTransport.connect_session, SSETransport.connect_session):
        endpoint = Endpoint(
            transport.url,
            transport.headers,
            transport.auth,
            transport.verify,
            transport.httpx_client_factory,
        )
        return _to_endpoint(endpoint, is_sse=isinstance(transport, SSETransport))
    return Route(
        partial(_streams_of, transport),
        is_in_process=True,
        mode="legacy" if transport.legacy_only else "auto",
    )


@asynccontextmanager
async def _streams_of(transport: Any) -> AsyncIterator[Any]:
    """Has the transport hand over its streams where it would start a session on them."""
    from fastmcp.client.transports.base import TransportOptions

    def keep_streams(read_stream: Any, write_stream: Any, **_: Any) -> Any:
        return nullcontext((read_stream, write_stream))

    options = TransportOptions(session_class=keep_streams)  # type: ignore[arg-type]
    async with transport.connect_session(transport_options=options) as streams:
        if not isinstance(streams, tuple):
            raise ConfigError(
                f"{type(transport).__name__}.connect_session must make its session with "
                "transport_options.session_class"
            )
        yield streams
