"""A job's requests to its own server. They have the rights of whoever began the job."""

import dataclasses
import itertools
import json
import re
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import httpx
from langchain_core.runnables import ensure_config
from starlette.types import Message, Receive, Scope, Send

from holdover.agent_server.in_worker.own_server import OwnServer
from holdover.agent_server.loopback.doors import Door
from holdover.digest import digest
from holdover.errors import Forbidden
from holdover.tasks.attempt.attempt import Attempt
from holdover.tasks.attempt.positions import position_in
from holdover.telemetry import tracing

_RUN_ID = re.compile(rb"/runs/([^/?]+)")
# With this, a sub-agent of deepagents finds the thread to report to.
_PARENT_KEY = "deepagents_parent"


class JobRequests:
    def __init__(self, server: OwnServer, attempt: Attempt, on_run: Callable[[str], None]) -> None:
        """`on_run` is told, on any thread, of each run that the job starts or asks about."""
        self._server, self._attempt, self._on_run = server, attempt, on_run

    def door_for(self, request: httpx.Request) -> Door:
        attempt = self._attempt
        if attempt.stopped.is_set():
            raise Forbidden("The job that this code belongs to no longer runs here.")
        new_id = self._ids_for(request)
        body = request.content
        if (request.method, request.url.path) == ("POST", "/threads"):
            body = _with_thread_id(body, new_id)
        traceparent = tracing.traceparent()

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            async def with_body() -> Message:
                message = await receive()
                return {**message, "body": body} if "body" in message else message

            async def noting(message: Message) -> None:
                location = dict(message.get("headers", ())).get(b"content-location")
                if message.get("status") == 200 and (
                    found := _RUN_ID.search(location or scope["raw_path"])
                ):
                    self._on_run(unquote(found[1]))
                await send(message)

            if traceparent:
                scope["headers"].append((b"traceparent", traceparent.encode()))
            claim, api = attempt.claim, self._server.api
            auth_user = claim.run_settings.auth_user if claim.run_settings else None
            access = api.access_of_job(claim.user, auth_user, f"job {claim.lease.operation_id}")
            access = dataclasses.replace(
                access, new_id=new_id, may_be_replay=True, may_set=self._may_set
            )
            await api.answer(access, scope, with_body, noting)

        return Door(self._server.loop, app)

    def _may_set(self, key: str, value: Any) -> bool:
        """Whether a run may get this key and value. A job may pass its own context on."""
        own = self._attempt.settings.context | self._attempt.claim.context
        return key == _PARENT_KEY or (key in own and own[key] == value)

    def _ids_for(self, request: httpx.Request) -> Callable[[], str]:
        """Return a source of IDs that repeats in a replay.

        Like a call's ID, they come from the place in the graph and from the request.
        """
        attempt = self._attempt
        position = position_in(ensure_config()) if request.method == "POST" else None
        if position is None:
            return lambda: str(uuid.uuid4())
        asked = request.url.path, request.content.decode("latin-1")
        key = digest(attempt.lease.operation_id, position.place.task, position.scope, *asked)
        seed, numbers = digest(key, attempt.places.count(key, position.run)), itertools.count()
        return lambda: str(uuid.uuid5(uuid.NAMESPACE_OID, digest(seed, next(numbers))))


def _with_thread_id(body: bytes, new_id: Callable[[], str]) -> bytes:
    """Give a new thread a repeatable ID, so that a replay finds the thread that it has made."""
    try:
        given = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if not isinstance(given, dict) or given.get("thread_id"):
        return body
    return json.dumps(given | {"thread_id": new_id(), "if_exists": "do_nothing"}).encode()
