"""One connection to a server."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any

import mcp
from mcp import types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import TypeAdapter

from holdover.ledger.calls.records import Outcome, Response
from holdover.tasks.calls.rounds import Request
from holdover.tasks.endings.failures import is_passing
from holdover.tasks.internals.mcp import has_lost_its_server
from holdover.tasks.mcp import delivery, lenient, responses, server_tasks
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.routes import Route

_MOST_PAGES = 1000
_PROBE_SECONDS = 10
_ANY_OBJECT: TypeAdapter[Any] = TypeAdapter(dict[str, Any])

Listener = Callable[[dict[str, Any]], Awaitable[dict[str, Any] | None]]


@dataclass(frozen=True)
class Listing:
    tools: list[types.Tool]
    # The reason for each tool that cannot be used, by its name.
    left_out: dict[str, str]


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
            # A program, or a server in this process, would take its tasks down with this worker.
            extensions=[server_tasks.TasksExtension()] if route.over_http else None,
            middleware=[self._repair],
            **route.callbacks,
        )
        self._closing = asyncio.Event()
        self._owner: asyncio.Task[None] | None = None
        self._listener: Listener | None = None
        self._left_out: dict[str, str] = {}
        self._calls_in_flight = 0
        self._is_retired = False
        self.is_modern = False
        self.has_just_failed = False

    async def open(self, opening: Delivery) -> None:
        opened = asyncio.get_running_loop().create_future()
        self._owner = asyncio.create_task(self._own(opening, opened), context=Context())
        try:
            await opened
        except BaseException:
            self._owner.cancel()
            raise
        self._opened = self._client.session  # The client forgets it as it closes.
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
        is_ending = self._is_retired or self._closing.is_set()
        return not is_ending and not has_lost_its_server(self._opened)

    def close(self) -> asyncio.Task[None] | None:
        self._closing.set()
        return self._owner

    def retire(self) -> None:
        """Takes no more calls, and closes the session when those in flight have ended."""
        self._is_retired = True
        if not self._calls_in_flight:
            self.close()

    async def is_still_known(self) -> bool:
        """Whether the server still has this session, and still speaks its protocol."""
        if self.is_modern and self._client.mode != "auto":
            return True
        session = self._client.session
        with delivery.watching(probe := Delivery()):
            try:
                async with asyncio.timeout(_PROBE_SECONDS):
                    if self.is_modern:
                        found = await session.send_discover(self._client.protocol_version)
                        return self._client.protocol_version in found.get("supportedVersions", ())
                    await session.send_ping()
            except Exception as error:
                sent, status = responses.servers_error(error, probe), probe.status or 0
                if self.is_modern:  # It has no state to lose, so only a refusal counts against it.
                    return is_passing(status) or not (sent or status >= 400)
                lacks_ping = sent is not None and sent.code == types.METHOD_NOT_FOUND
                return status == 429 or (lacks_ping and status < 300)
        return True

    async def offers_tasks(self, asking: Delivery) -> bool:
        """Asks the server each time, as a session with a fixed protocol has made no discovery."""
        with delivery.watching(asking):
            try:
                found = await self._client.session.send_discover(self._client.protocol_version)
            except Exception as error:
                sent = responses.servers_error(error, asking)
                if sent and sent.code == types.METHOD_NOT_FOUND:
                    return False
                raise
        match found:
            case {"capabilities": {"extensions": dict(extensions)}}:
                return server_tasks.TasksExtension.identifier in extensions
        return False

    async def list_tools(self, listing: Delivery) -> Listing:
        # Some servers forget to declare their tools, so all are asked.
        offers_none = not self.is_modern and self._client.server_capabilities.tools is None
        with delivery.watching(listing):
            try:
                async with asyncio.timeout(_PROBE_SECONDS if offers_none else None):
                    return await self._all_pages(listing)
            except Exception as error:
                sent = responses.servers_error(error, listing)
                is_refused = sent is not None and (listing.status or 0) < 300
                if offers_none and (is_refused or isinstance(error, TimeoutError)):
                    return Listing([], {})
                if sent and sent.code == types.METHOD_NOT_FOUND and await self.is_still_known():
                    return Listing([], {})
                raise

    async def _all_pages(self, listing: Delivery) -> Listing:
        tools: dict[str, types.Tool] = {}
        self._left_out = left_out = {}
        cursor, seen = None, set[str | None]()
        while cursor not in seen:  # The last page has none, or leads back to an earlier one.
            if len(seen) == _MOST_PAGES:
                raise lenient.Unusable(f"Its list of tools has more than {_MOST_PAGES} pages")
            seen.add(cursor)
            try:
                page = await self._client.list_tools(cursor=cursor)
            except Exception as error:
                # An empty cursor is a cursor, but some servers mean the end by it.
                if cursor == "" and responses.servers_error(error, listing):
                    break
                raise
            for tool in page.tools:
                if tools.setdefault(tool.name, tool) != tool:
                    left_out[f"{tool.name} (again)"] = "An earlier tool has its name."
            cursor = page.next_cursor
        return Listing([*tools.values()], {k: v for k, v in left_out.items() if k not in tools})

    async def _repair(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        match message.method:
            case "initialize":
                return lenient.greeting(result)
            case "ping":
                return {}
            case "tools/call":
                return lenient.call_result(result, is_modern=self.is_modern)
            case "tools/list":
                page = lenient.page_of_tools(result, self._left_out)
                for tool in page["tools"]:  # `_all_pages` keeps this only for dropped tools.
                    self._left_out[tool["name"]] = "Its schema has an invalid x-mcp-header."
                return page
        return result

    async def call(self, tool: str, request: Request) -> Response:
        if not (self.is_open and request.may_send()):
            return responses.not_run("The connection or the lease ended before the send.", 0)
        if refusal := responses.unsendable(request):
            return refusal
        sending = Delivery(request.may_send, request.on_send)
        if not self._over_http:
            sending.leave()
        unanswered: dict[str, dict[str, Any]] = {}
        self._calls_in_flight += 1
        self.has_just_failed = False
        try:
            with delivery.watching(sending):
                async with asyncio.timeout(request.timeout_seconds) as limit:
                    if not self.is_modern:
                        self._listener = _listener(request, unanswered, limit)
                    result = await self._with_headers(tool, request, sending)
                    if isinstance(result, server_tasks.Created):
                        return server_tasks.of_created(result)
                    return responses.of_result(result)
        except Exception as error:
            sending.may_send = lambda: False  # The transport may not have seen the failure yet.
            self._listener, self.has_just_failed = None, True
            if not self.is_modern and limit.expired():
                self.close()  # A late question from this call could be taken for the next call's.
            if unanswered:
                return responses.dropped(unanswered)
            return await self._of_error(error, sending, request)
        finally:
            self._listener = None
            self._end_call()

    async def about_task(
        self, request: server_tasks.TaskRequest, sending: Delivery, timeout_seconds: float
    ) -> Response:
        self._calls_in_flight += 1
        try:
            with delivery.watching(sending):
                async with asyncio.timeout(timeout_seconds):
                    reply = await self._client.session.send_request(request, _ANY_OBJECT)
            is_poll = request.method == "tasks/get"
            return server_tasks.of_state(reply) if is_poll else Response(Outcome.TASK)
        except Exception as error:
            sending.may_send = lambda: False
            return server_tasks.of_error(error, sending)
        finally:
            self._end_call()

    def _end_call(self) -> None:
        self._calls_in_flight -= 1
        if self._is_retired:
            self.retire()

    async def _of_error(self, error: Exception, sending: Delivery, request: Request) -> Response:
        is_about_token = self.is_modern and sending.status in (401, 403)
        is_suspect = responses.may_have_lost_session(error, sending) and not is_about_token
        if is_suspect and self.is_open and not await self.is_still_known():
            self.retire()
            if responses.came_before_the_tool(error, sending, is_modern=self.is_modern):
                return responses.not_run(responses.describe(error, sending), 0)
        return responses.of_error(error, sending, has_state=request.state is not None)

    async def _with_headers(self, tool: str, request: Request, sending: Delivery) -> types.Result:
        """The client learns from the list which arguments travel as headers. That can change."""
        try:
            return await self._request(tool, request)
        except mcp.MCPError as error:
            if (error.code, sending.status) != (types.HEADER_MISMATCH, 400):
                raise
        with contextlib.suppress(mcp.MCPError):
            await self.list_tools(Delivery())
        return await self._request(tool, request)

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
            allow_claimed=True,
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
