"""One connection to a server."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import mcp
from mcp import types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from holdover.ledger.calls.records import Response
from holdover.tasks.calls.rounds import Request
from holdover.tasks.internals.mcp import has_lost_its_server
from holdover.tasks.mcp import delivery, responses
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.routes import Route

_MOST_PAGES = 1000

Listener = Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]]


class Session:
    def __init__(self, route: Route, mode: str) -> None:
        self._over_http = route.over_http
        self._client = mcp.Client(
            route.open(),
            mode=mode,
            client_info=types.Implementation(name="holdover", version="0"),
            elicitation_callback=self._asked_live,
            # A check that fails would throw away the result of a tool that has had its effect.
            validate_tool_results=False,
            cache=None,
            **route.callbacks,
        )
        self._closing = asyncio.Event()
        self._owner: asyncio.Task[None] | None = None
        self._listener: Listener | None = None
        self.is_modern = False

    async def open(self, opening: Delivery) -> None:
        opened = asyncio.get_running_loop().create_future()
        self._owner = asyncio.create_task(self._own(opening, opened), context=Context())
        try:
            await opened
        except BaseException:
            self._owner.cancel()
            raise
        self.is_modern = self._client.protocol_version in MODERN_PROTOCOL_VERSIONS

    async def _own(self, opening: Delivery, opened: asyncio.Future[None]) -> None:
        """The client must be entered and left by one task, which outlives any attempt."""
        delivery.current.set(opening)
        try:
            async with self._client:
                opened.set_result(None)
                await self._closing.wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)
        finally:
            self._closing.set()

    @property
    def is_open(self) -> bool:
        return not self._closing.is_set() and not has_lost_its_server(self._client.session)

    def close(self) -> asyncio.Task[None] | None:
        self._closing.set()
        return self._owner

    async def list_tools(self, listing: Delivery) -> list[types.Tool]:
        token = delivery.current.set(listing)
        try:
            tools, cursor = [], None
            for _ in range(_MOST_PAGES):
                page = await self._client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
            raise ValueError(f"Its list of tools has more than {_MOST_PAGES} pages")
        finally:
            delivery.current.reset(token)

    async def call(self, tool: str, request: Request) -> Response:
        if not (self.is_open and request.may_send()):
            return responses.not_run("The connection or the lease lapsed first.", 0)
        if refusal := responses.unsendable(request):
            return refusal
        sending = Delivery(request.may_send, request.on_send)
        if not self._over_http:
            sending.leave()
        token = delivery.current.set(sending)
        unanswered: dict[str, dict[str, Any]] = {}
        try:
            async with asyncio.timeout(request.timeout_seconds) as limit:
                if not self.is_modern:
                    self._listener = _listener(request, unanswered, limit)
                return responses.of_result(await self._request(tool, request))
        except Exception as error:
            sending.may_send = lambda: False  # The transport may not have seen the failure yet.
            if not self.is_modern:
                self.close()  # A late question on it could be taken for the next call's.
            if unanswered:
                return responses.dropped(unanswered)
            return responses.of_error(error, sending, has_session=not self.is_modern)
        finally:
            self._listener = None
            delivery.current.reset(token)

    async def _request(self, tool: str, request: Request) -> types.Result:
        replies: Any = request.responses and {
            name: types.ElicitResult(**reply) for name, reply in request.responses.items()
        }
        meta: Any = request.meta

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            request.on_progress(progress, total, message)

        return await self._client.session.call_tool(
            tool,
            request.arguments,
            meta=meta,
            progress_callback=on_progress,
            input_responses=replies,
            request_state=request.state,
            allow_input_required=True,
        )

    async def _asked_live(
        self, context: Any, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        if self._listener is None:
            return types.ErrorData(code=types.INVALID_REQUEST, message="No call is running.")
        if (reply := await self._listener(responses.as_json(params))) is None:
            # Say nothing until the session is closed: a tool would act on a made-up `cancel`.
            await asyncio.Future()
        return types.ElicitResult(**reply or {})


def _listener(
    request: Request, unanswered: dict[str, dict[str, Any]], limit: asyncio.Timeout
) -> Listener:
    async def listen(question: dict[str, Any]) -> dict[str, Any] | None:
        reply = None if unanswered else await request.reply(question)
        if unanswered or limit.expired():
            return None
        if reply is None:
            unanswered[""] = question
            limit.reschedule(0)
        return reply

    return listen
