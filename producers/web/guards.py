"""What holds for every request and response, whoever makes it."""

from urllib.parse import quote, unquote

from starlette.convertors import Convertor, register_url_convertor
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from holdover.input_checks import MAX_INPUT_BYTES, too_large
from holdover.producers.web import problems
from holdover.telemetry import tracing

# An input at its limit must fit, with its JSON around it.
LARGEST_BODY_BYTES = MAX_INPUT_BYTES + 2**19
_LARGEST_LOGIN_BYTES = 2**14

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Name(Convertor[str]):
    """`{id:name}` in a route. An operation ID may hold anything, slashes too."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value, errors="replace")

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("name", _Name())


class GuardMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        # Routes are matched before escapes are undone, so that %2F separates nothing.
        scope["path"] = scope["raw_path"].partition(b"?")[0].decode("latin-1")
        left = _LARGEST_LOGIN_BYTES if scope["path"].startswith("/login") else LARGEST_BODY_BYTES
        refusal = str(too_large("request"))

        async def limited() -> Message:
            nonlocal left
            message = await receive()
            left -= len(message.get("body", b""))
            if left < 0:
                raise HTTPException(413, refusal)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        given = Headers(scope=scope)
        length = given.get("content-length", "")
        is_too_large = length.isdigit() and int(length) > left
        answer = problems.respond(Request(scope), 413, refusal) if is_too_large else self._app
        with tracing.continuing(given.get("traceparent")):
            await answer(scope, limited, with_headers)
