"""Errors: problem details (RFC 9457) for programs, and a page for people."""

import json
from collections.abc import Mapping, Sequence
from http.client import responses
from itertools import islice
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from holdover.errors import (
    MOST_FIELDS_NAMED,
    HoldoverError,
    InvalidInput,
    LimitExceeded,
    Unavailable,
    shortened,
)
from holdover.ledger.connection.database import Blocked
from holdover.producers.client.http_statuses import status_of
from holdover.producers.web.pages import page
from holdover.telemetry.log import log

MEDIA_TYPE = "application/problem+json"
# Set in the scope of a request for the Agent Server's API, whose clients expect plain JSON.
PLAIN_JSON = "holdover.plain_json"
_LONGEST_DETAIL = 4000


def is_for_a_program(request: Request) -> bool:
    return PLAIN_JSON in request.scope or request.scope["path"].startswith(("/api/", "/health"))


def respond(
    request: Request,
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    **more: Any,
) -> Response:
    title, detail = responses.get(status, "Error"), shortened(detail, _LONGEST_DETAIL)
    if not is_for_a_program(request):
        response = page(request, "error.html", status_code=status, title=title, detail=detail)
        response.headers.update(headers or {})
        return response
    problem = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    media_type = "application/json" if PLAIN_JSON in request.scope else MEDIA_TYPE
    return Response(json.dumps(problem | more), status, headers, media_type)


def of_refusal(request: Request, error: HoldoverError) -> Response:
    status, more = status_of(error), dict[str, Any]()
    if status == 503:  # The message names the database or the config, which is for operators.
        log.error("%s", error)
        what = "cannot be reached" if isinstance(error, Unavailable) else "is misconfigured"
        what = "is locked for now" if isinstance(error, Blocked) else what
        detail = f"Something that the server needs {what}. Its log says more. Try again later."
        if error.operation_id is not None:
            more["operation_id"] = error.operation_id
            detail += " Send the same operation_id, so that the job runs only once."
        return respond(request, status, detail, {"Retry-After": "2"}, **more)
    if isinstance(error, LimitExceeded):
        seconds = error.retry_after_seconds
        more = {"limit": error.limit, "retry_after_seconds": seconds}
        return respond(request, status, str(error), {"Retry-After": f"{seconds:.0f}"}, **more)
    if isinstance(error, InvalidInput) and error.fields:
        named = islice(error.fields.items(), MOST_FIELDS_NAMED)
        more["fields"] = {shortened(field): fault for field, fault in named}
    if error.index is not None:
        more["index"] = error.index
    return respond(request, status, str(error), **more)


def of_http_error(request: Request, error: HTTPException) -> Response:
    if not isinstance(detail := cast("Any", error.detail), str):  # A project's Auth may raise any.
        return JSONResponse({"detail": detail}, error.status_code, error.headers)
    return respond(request, error.status_code, detail, error.headers)


def invalid(errors: Sequence[Mapping[str, Any]], within: str = "") -> InvalidInput:
    """Pydantic's errors as one refusal. `within` is where in the request they were found."""
    fields = {}
    for error in errors[:MOST_FIELDS_NAMED]:
        path = ".".join(shortened(str(part)) for part in (within, *error["loc"]) if part != "")
        fields[path or "body"] = error["msg"]
    listed = "; ".join(f"{field}: {fault}" for field, fault in fields.items())
    return InvalidInput(f"Fix the request. {listed}.", fields)


def install(app: FastAPI) -> None:
    app.exception_handler(HoldoverError)(of_refusal)
    app.exception_handler(HTTPException)(of_http_error)

    @app.exception_handler(RequestValidationError)
    def of_bad_request(request: Request, error: RequestValidationError) -> Response:
        # A location begins with "body" or "query".
        errors = [each | {"loc": each["loc"][1:]} for each in error.errors()]
        return of_refusal(request, invalid(errors))

    @app.exception_handler(Exception)
    def of_fault(request: Request, _: Exception) -> Response:
        return respond(request, 500, "Something went wrong in the server. Its log says what.")
