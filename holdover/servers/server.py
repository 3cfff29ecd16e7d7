"""A FastMCP server whose tools run once per call ID."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import anyio
from fastmcp import FastMCP
from fastmcp.server.providers.addressing import parse_hashed_backend_name
from fastmcp.tools import ToolResult
from fastmcp.utilities.versions import VersionSpec
from mcp.server.request_state import RequestStateSecurity
from sqlalchemy import MetaData
from sqlalchemy.exc import SQLAlchemyError

from holdover.servers.call import CurrentCall, Transaction, running_call, takes
from holdover.servers.database import Database
from holdover.servers.outside import run_outside
from holdover.servers.records import Reply, Wait
from holdover.servers.requests import default_caller, read_request
from holdover.servers.responses import from_stored, no_such_tool, unavailable
from holdover.servers.rounds import mark_rounds
from holdover.servers.tables import create, shared_state_key
from holdover.servers.transactional import run_in_transaction
from holdover.servers.upkeep import Upkeep
from holdover.telemetry.log import log

_Try = Callable[[Wait], Coroutine[Any, Any, Reply | Wait]]


class DurableServer(FastMCP[Any]):
    """A FastMCP server that runs a tool once for each call ID, on any number of replicas.

    Args:
        name: The server's name.
        database: The database that the replicas share: `postgresql://...` or `sqlite:///FILE`.
        tables: Your own tables. Those that are missing are created.
        caller: Returns the identity behind the current request, where FastMCP verifies no token.
        state_keys: The keys that seal `requestState`. By default the replicas share a random key
            through the database.
        keep_days: How long a call's record is kept, and its question can be answered.
        lease_seconds: How long a replica may be silent before the outcome of its running tools
            counts as unknown.
        idle_seconds: How long a `Transaction` may be idle before PostgreSQL ends it.
        max_transactions: How many tools of one replica may hold a `Transaction` at once.
        **options: More keywords for `FastMCP`.
    """

    def __init__(
        self,
        name: str,
        *,
        database: str,
        tables: MetaData | None = None,
        caller: Callable[[], str] = default_caller,
        state_keys: Sequence[str | bytes] | None = None,
        keep_days: float = 30,
        lease_seconds: float = 10,
        idle_seconds: float = 30,
        max_transactions: int = 10,
        **options: Any,
    ) -> None:
        if min(keep_days, lease_seconds, idle_seconds, max_transactions) <= 0:
            raise ValueError(
                "keep_days, lease_seconds, idle_seconds and max_transactions must be above zero."
            )
        keep_seconds = keep_days * 86400
        self._database = Database(database, max_transactions, idle_seconds)
        self._database.transact(create, tables)
        if state_keys is None:
            state_keys = [self._database.transact(shared_state_key)]
        self.engine = self._database.engine
        self.engine.dispose()  # A server that forks its processes must not share connections.
        self._caller = caller
        self._upkeep = Upkeep(self._database, lease_seconds, keep_seconds)
        self._tries: set[asyncio.Task[Reply | Wait]] = set()
        security = RequestStateSecurity(keys=state_keys, ttl=keep_seconds)
        super().__init__(name, request_state_security=security, **options)
        self._mcp_server.middleware.append(mark_rounds)

    async def call_tool(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        *,
        version: VersionSpec | None = None,
        run_middleware: bool = True,
    ) -> ToolResult:
        run = partial(
            super().call_tool, name, arguments, version=version, run_middleware=run_middleware
        )
        # FastMCP comes back here after its middleware, so a repeat passes every check of access.
        # A tool that another tool calls is part of that call.
        if run_middleware or running_call.get():
            return await run()
        tool = await self.get_tool(name, version=version)
        if tool is None and (hashed := parse_hashed_backend_name(name)):
            tool = await self.get_tool_by_hash(*hashed, version=version)
        request = read_request(name, arguments or {}, self._caller())
        if tool is None:
            if request.has_own_id:
                raise no_such_tool(name)
            return await run()
        is_transactional = takes(tool, Transaction)
        only_reads = tool.annotations and tool.annotations.read_only_hint
        if only_reads and not is_transactional and not takes(tool, CurrentCall):
            return await run()
        self._upkeep.start()
        # With a limit, sync tools that wait for a lock could leave no thread for the lock's holder.
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        if is_transactional:
            once = partial(run_in_transaction, self._database, request, run)
        else:
            once = partial(run_outside, self._database, self._upkeep, request, run)
        try:
            return await self._until_replied(once)
        except SQLAlchemyError as error:
            log.warning("The database failed during call %s: %s", request.call_id, error)
            raise unavailable("The server's database failed") from error

    async def _until_replied(self, once: _Try) -> ToolResult:
        """A repeat holds no connection between its tries."""
        waited = Wait()
        pause_seconds = 0.02
        while isinstance(step := await self._run_shielded(once, waited), Wait):
            is_alive = step.lapsed and self._upkeep.is_alive(step.lapsed[0])
            waited = Wait(seen_alive=True) if is_alive else step
            # After an outage every lease has lapsed, and a live replica needs a beat to renew.
            await asyncio.sleep(2 * self._upkeep.beat_seconds if waited.lapsed else pause_seconds)
            pause_seconds = min(2 * pause_seconds, 0.5)
        return from_stored(step.stored)

    async def _run_shielded(self, once: _Try, waited: Wait) -> Reply | Wait:
        """Shields the tool, as a client that disconnects cancels its request."""
        task = asyncio.create_task(once(waited))
        self._tries.add(task)
        task.add_done_callback(self._tries.discard)
        with anyio.CancelScope(shield=True):  # The tool's `Context` lives as long as the request.
            await asyncio.wait([task])
        return task.result()
