"""Runs a tool whose effect lies elsewhere: the intent is committed first, the outcome after."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastmcp.exceptions import FastMCPError
from fastmcp.tools import ToolResult
from sqlalchemy.exc import SQLAlchemyError

from holdover.servers import records
from holdover.servers.call import Call, running_call
from holdover.servers.cut_offs import cut_off_by
from holdover.servers.database import Database
from holdover.servers.records import Reply, Run, Wait
from holdover.servers.requests import CallRequest
from holdover.servers.responses import failure, to_stored, unknown
from holdover.servers.upkeep import Upkeep
from holdover.telemetry.log import log

T = TypeVar("T")

_KEEP_TRYING_SECONDS = 900


async def run_outside(
    database: Database,
    upkeep: Upkeep,
    request: CallRequest,
    tool: Callable[[], Awaitable[ToolResult]],
    waited: Wait,
) -> Reply | Wait:
    step = await database.briefly(records.admit, request, upkeep.lease_seconds, waited)
    if not isinstance(step, Run):
        return step
    with upkeep.renewing(step.lease, request.call_id):
        running_call.set(Call(request, step.drafts, database))
        try:
            response = await tool()
        except FastMCPError as error:
            if cause := cut_off_by(error):  # FastMCP's own words would be "please retry".
                why = f"it was cut off by {cause}"
                await _insist(database, records.doubt, request.call_id, step, why)
                return Reply(to_stored(unknown(request.tool, why)))
            response = failure(str(error))
        stored = to_stored(response)
        return Reply(await _insist(database, records.finish, request, step, stored, {}))


async def _insist(database: Database, work: Callable[..., T], *arguments: Any) -> T:
    """Only this process knows the outcome, so it keeps trying while the database is down."""
    deadline = time.monotonic() + _KEEP_TRYING_SECONDS
    while True:
        try:
            return await database.briefly(work, *arguments)
        except SQLAlchemyError as error:
            if time.monotonic() > deadline:
                raise
            log.warning("Could not record a tool's outcome yet: %s", error)
            await asyncio.sleep(0.5)
