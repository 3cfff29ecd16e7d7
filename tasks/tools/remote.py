"""A server's tools, as the model sees them and as the config wants them called."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import types

from holdover.config import ServerConfig, ToolConfig
from holdover.digest import digest
from holdover.errors import ConfigError, suggest
from holdover.ledger.calls.records import Safety
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.calls.rounds import Send
from holdover.tasks.tools.callee import Callee

_LONGEST_NAME = 64


@dataclass(frozen=True)
class ServerTool(Callee):
    server: str

    @asynccontextmanager
    async def connect(self, attempt: Attempt) -> AsyncIterator[Send]:
        # The attempt names the user, as a factory may keep the tools that it got for another.
        with attempt.services.servers.use(self.server, attempt.claim.user) as server:
            async with server.session() as session:
                yield partial(session.call, self.tool)

    async def current_safety(self, attempt: Attempt) -> Safety:
        with attempt.services.servers.use(self.server, attempt.claim.user) as server:
            listing = await server.list_tools()
        for tool in listing:
            if tool.name == self.tool:
                return _target(self.server, self.policy, tool).safety
        return Safety()


def targets_of(
    server: str, settings: ServerConfig, tools: Sequence[types.Tool]
) -> list[ServerTool]:
    names = [tool.name for tool in tools]
    for name in settings.tools:
        if name not in names:  # A typo must not switch an approval off.
            raise ConfigError(
                f"The config has [servers.{server}.tools.{name}], but that server has no tool "
                f"{name!r}. {suggest(name, names)}"
            )
    return [_target(server, settings.tool(tool.name), tool) for tool in tools]


def model_name(server: str, tool: str) -> str:
    """`server__tool` or, if providers would refuse that, a likeness that no other tool has."""
    name = f"{server}__{tool}"
    likeness = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if likeness == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{likeness[: _LONGEST_NAME - 9]}_{digest(server, tool)[:8]}"


def _target(server: str, policy: ToolConfig, tool: types.Tool) -> ServerTool:
    hints = tool.annotations or types.ToolAnnotations()
    return ServerTool(
        name=model_name(server, tool.name),
        server=server,
        tool=tool.name,
        description=tool.description or "",
        schema=_schema(server, tool, policy.idempotency_argument),
        policy=policy,
        read_only_hint=bool(hints.read_only_hint),
        idempotent_hint=bool(hints.idempotent_hint),
    )


def _schema(server: str, tool: types.Tool, hidden: str | None) -> dict[str, Any]:
    schema: dict[str, Any] = {"properties": {}} | tool.input_schema
    if hidden is None:
        return schema
    if hidden not in schema["properties"]:  # A key that the server ignores would make nothing safe.
        raise ConfigError(
            f"The idempotency_argument of {server}__{tool.name} is {hidden!r}, but the tool has no "
            f"such argument. {suggest(hidden, schema['properties'])}"
        )
    return schema | {
        "properties": {key: value for key, value in schema["properties"].items() if key != hidden},
        "required": [key for key in schema.get("required", []) if key != hidden],
    }
