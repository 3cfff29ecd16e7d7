"""The protocol of `@langchain/react`: commands to a thread, and its events."""

from fastapi import APIRouter, Response

from holdover.agent_server.access import TheAccess
from holdover.agent_server.ids import as_uuid
from holdover.agent_server.protocol import commands, subscriptions
from holdover.agent_server.protocol.commands import Command
from holdover.agent_server.protocol.subscriptions import Subscription
from holdover.agent_server.server import TheServer
from holdover.agent_server.stream_guard import TheStreamGuard
from holdover.agent_server.streams.sending import EventStream
from holdover.agent_server.wire import respond
from holdover.input_checks import check_given

router = APIRouter(tags=["streams"])


@router.post("/threads/{thread_id:name}/commands")
async def command(thread_id: str, body: Command, server: TheServer, access: TheAccess) -> Response:
    check_given({"thread's ID": thread_id})
    return respond(await commands.carry_out(server, access, thread_id, body))


@router.post("/threads/{thread_id:name}/stream/events")
async def subscribe(
    thread_id: str, body: Subscription, server: TheServer, access: TheAccess, guard: TheStreamGuard
) -> Response:
    check_given({"thread's ID": thread_id})
    scope = await access.authorize("threads", "read", {"thread_id": as_uuid(thread_id)})
    start = await server.read(subscriptions.start_of, thread_id, scope)
    sent = subscriptions.frames_of(server, access, scope, thread_id, body, start)
    return EventStream(sent, guard)
