"""A server's tools, as the model sees them and as the config wants them called."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any, Literal, Self

from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from mcp import types
from pydantic import Field, SkipValidation

from holdover.config import ServerConfig, ToolConfig
from holdover.digest import digest
from holdover.errors import ConfigError, suggest
from holdover.ledger.calls.records import Response, Safety
from holdover.tasks.attempt.positions import Position, refuse_unstable
from holdover.tasks.calls import sizes
from holdover.tasks.calls.content import to_artifact, to_content, to_text
from holdover.tasks.calls.rounds import Request, Send
from holdover.tasks.calls.target import Target
from holdover.tasks.endings.results import plain
from holdover.tasks.internals.langchain import Invocation
from holdover.tasks.mcp.server import Server
from holdover.tasks.tools.callee import Callee
from holdover.tasks.tools.entry import Entry

_LONGEST_NAME = 64


class ServerTool(BaseTool):
    """What an agent gets. In a worker, each run of it becomes a `ServerCall`."""

    target: SkipValidation[Target] = Field(exclude=True, repr=False)
    response_format: Literal["content_and_artifact"] = "content_and_artifact"

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(
            name=target.name,
            description=target.description,
            args_schema=target.schema,
            target=target,
        )

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        refuse_unstable(self.name)


class ServerCall(Callee):
    def __init__(self, invocation: Invocation, position: Position, target: Target) -> None:
        self._invocation, self._attempt, self._target = invocation, position.attempt, target
        arguments = plain(invocation.asked_for)
        arguments.pop(target.policy.idempotency_argument, None)
        self._entry = Entry(position, target, arguments, arguments)

    def run(self) -> tuple[Any, Any]:
        return self._give(
            self._entry.start(self, self._attempt.services.loop_to_wait_for()).result()
        )

    async def arun(self) -> tuple[Any, Any]:
        started = asyncio.wrap_future(self._entry.start(self, self._attempt.services.loop))
        return self._give(await asyncio.shield(started))

    def _give(self, result: dict[str, Any] | None) -> tuple[Any, Any]:
        if result is None:
            raise GraphInterrupt  # LangGraph lets the other tasks of the step finish.
        if result.get("isError"):
            error = self._invocation.failure(to_text(result))
            self._attempt.places.note_raised(error, self._entry.call_id)
            raise error
        return to_content(result), to_artifact(result)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Send]:
        async def send(request: Request) -> Response:
            return sizes.within_limit(await session.call(self._target.tool, request))

        with self._server() as server:
            async with server.session() as session:
                yield send

    async def current_safety(self) -> Safety:
        with self._server() as server:
            listing = await server.list_tools()
        for tool in listing:
            if tool.name == self._target.tool:
                return _target(str(self._target.server), self._target.policy, tool).safety
        return Safety()

    def _server(self) -> AbstractContextManager[Server]:
        # The attempt names the user, as a factory may keep the tools that it got for another.
        return self._attempt.services.servers.use(
            str(self._target.server), self._attempt.claim.user
        )


def targets_of(server: str, settings: ServerConfig, tools: Sequence[types.Tool]) -> list[Target]:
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


def _target(server: str, policy: ToolConfig, tool: types.Tool) -> Target:
    hints = tool.annotations or types.ToolAnnotations()
    schema = _schema(server, tool, policy.idempotency_argument)
    return Target(
        name=model_name(server, tool.name),
        server=server,
        tool=tool.name,
        description=tool.description or "",
        make_schema=lambda: schema,
        reconciler=policy.reconcile,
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
