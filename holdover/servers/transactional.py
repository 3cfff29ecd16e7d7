"""Runs a tool in the transaction that records it. A crash undoes both, so a repeat just runs."""

from collections.abc import Awaitable, Callable

from fastmcp.exceptions import FastMCPError
from fastmcp.tools import ToolResult
from sqlalchemy import Connection, NestedTransaction, event
from sqlalchemy.exc import DBAPIError, IntegrityError, InternalError

from holdover.servers import records
from holdover.servers.call import Call, running_call, running_transaction
from holdover.servers.cut_offs import cut_off_by
from holdover.servers.database import Database, is_sqlite
from holdover.servers.records import Reply, Run, Wait
from holdover.servers.requests import CallRequest
from holdover.servers.responses import failure, to_stored, unavailable

_NOT_YOURS = "A tool must not commit or roll back its Transaction. Return, or raise."


async def run_in_transaction(
    database: Database,
    request: CallRequest,
    tool: Callable[[], Awaitable[ToolResult]],
    waited: Wait,
) -> Reply | Wait:
    async with database.hold() as connection:
        step = await database.in_thread(records.admit, connection, request, None, waited)
        if not isinstance(step, Run):
            await database.in_thread(connection.commit)
            return step
        savepoint = await database.in_thread(connection.begin_nested)
        running_call.set(Call(request, step.drafts))
        running_transaction.set(connection)
        event.listen(connection, "commit", _refuse_commit)
        try:
            response = await tool()
        except FastMCPError as error:
            if isinstance(cause := error.__cause__, DBAPIError) and _is_transient(cause):
                raise cause from None
            # An error result would make the model call again, with a new ID and so a new key.
            if not isinstance(cause, DBAPIError) and (name := cut_off_by(error)):
                raise unavailable(f"The tool was cut off by {name}") from error
            response = failure(str(error))
        finally:
            event.remove(connection, "commit", _refuse_commit)
        if not savepoint.is_active and not connection.invalidated:
            # The call's lock is gone, so nothing may be written.
            await database.in_thread(connection.invalidate)
            return Reply(to_stored(failure(_NOT_YOURS)))
        return await database.in_thread(_commit, connection, savepoint, request, step, response)


def _commit(
    connection: Connection,
    savepoint: NestedTransaction,
    request: CallRequest,
    run: Run,
    response: ToolResult,
) -> Reply:
    if not response.is_error and not is_sqlite(connection):
        try:  # What would fail the commit, on every repeat, is the tool's error.
            connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")
        except (IntegrityError, InternalError) as error:
            if error.connection_invalidated:
                raise
            response = failure(f"The database refused what {request.tool} wrote. Nothing changed.")
    if response.is_error:
        savepoint.rollback()
    else:
        savepoint.commit()
    stored = records.finish(connection, request, run, to_stored(response), run.drafts)
    connection.commit()
    return Reply(stored)


def _is_transient(error: DBAPIError) -> bool:
    lost_a_race = str(getattr(error.orig, "sqlstate", "")).startswith("40")  # Such as a deadlock.
    return error.connection_invalidated or lost_a_race


def _refuse_commit(_connection: Connection) -> None:
    raise RuntimeError(_NOT_YOURS)
