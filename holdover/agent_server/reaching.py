"""Finds the thread or the run that a request names, if its caller may reach it."""

from typing import Any

from holdover.agent_server.access import Access
from holdover.agent_server.ids import as_uuid, check_uuid
from holdover.agent_server.server import Server
from holdover.errors import NotFound
from holdover.input_checks import check_given
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.records import Run, Thread
from holdover.ledger.agent_server.scopes import Scope


async def thread(
    server: Server, access: Access, thread_id: str, action: str, asked: dict[str, Any] | None = None
) -> Thread:
    """Return the thread if the caller may act on it.

    The project's handler gets `asked`, and may change it.
    """
    check_given({"thread's ID": thread_id})
    asked = {} if asked is None else asked
    asked["thread_id"] = as_uuid(thread_id)
    scope = await access.authorize("threads", action, asked)
    try:
        found = await server.read(threads.get, thread_id, scope)
    except NotFound:
        check_uuid("thread", thread_id)
        raise
    # To clients, the thread of a run that had none is gone once that run has ended.
    if found.is_temporary and found.status in ("idle", "error") and action != "delete":
        raise threads.no_such_thread(thread_id)
    return found


async def run(
    server: Server, access: Access, thread_id: str, run_id: str, verb: str, /, **more: Any
) -> Run:
    check_given({"thread's ID": thread_id, "run's ID": run_id})
    asked = {"thread_id": as_uuid(thread_id), "run_id": as_uuid(run_id), **more}
    scope = await access.authorize("threads", verb, asked)
    return await server.read(runs.get, thread_id, run_id, scope)


async def run_to_join(
    server: Server, access: Access, thread_id: str, run_id: str, cancel_on_disconnect: bool
) -> Run:
    found = await run(server, access, thread_id, run_id, "read")
    if cancel_on_disconnect:
        await run(server, access, thread_id, run_id, "update", action="interrupt")
    return found


async def check_readable(server: Server, access: Access, thread_id: str | None) -> None:
    """Check `threads.read`, for a request that shows a thread's content under another handler.

    The Agent Server asks `threads.read` there too, so a project may have no other handler.
    A thread that does not exist is left to the request.
    """
    if access.handlers is None or thread_id is None:
        return
    check_given({"thread's ID": thread_id})
    scope = await access.authorize("threads", "read", {"thread_id": as_uuid(thread_id)})
    if not scope.filters:
        return
    try:
        found = await server.read(threads.get, thread_id, Scope())
    except NotFound:
        return
    if not scope.admits(found.user, found.metadata):
        raise threads.no_such_thread(thread_id)
