"""Reads what a server said, or how it failed to, as the outcome of a round."""

import json
from collections.abc import Mapping
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from holdover.ledger.calls.records import Outcome, Response, text_result
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import Request
from holdover.tasks.endings.failures import advice_for, is_passing
from holdover.tasks.endings.kinds import BackOff, Fail, Park
from holdover.tasks.mcp.delivery import Delivery


def of_result(result: types.Result) -> Response:
    if not isinstance(result, types.InputRequiredResult):
        body = as_json(result)
        if body.get("_meta", {}).get("holdover/outcome") == "unknown":
            return Response(Outcome.REPORTED_UNKNOWN, {"message": to_text(body)})
        return Response(Outcome.RESULT, body)
    requests = result.input_requests or {}
    for request in requests.values():
        if not isinstance(request, types.ElicitRequest):
            text = (
                f"The tool stopped to ask for {request.method}, which this client does not offer."
            )
            return Response(Outcome.RESULT, text_result(text, is_error=True))
    questions = {name: as_json(request)["params"] for name, request in requests.items()}
    return Response(Outcome.INPUT_REQUIRED, {"requests": questions, "state": result.request_state})


def dropped(questions: Mapping[str, dict[str, Any]], *, takes_no_reply: bool = False) -> Response:
    """An older server asked, and the call must be made again once a person has answered."""
    body = {"requests": questions, "dropped": True, "takes_no_reply": takes_no_reply}
    return Response(Outcome.INPUT_REQUIRED, body)


def of_error(error: Exception, delivery: Delivery, *, has_session: bool) -> Response:
    status, cause = delivery.status, describe(error, delivery)
    if delivery.halt and delivery.was_turned_away:
        return _without_token(delivery.halt)
    if not delivery.left:
        return not_run(cause, retry_after_seconds=0)
    # "See Other" is how some servers say that a POST has been dealt with.
    if (
        (status and status >= 500)
        or 303 in delivery.statuses
        or delivery.an_earlier_try_may_have_run
    ):
        return Response(Outcome.UNKNOWN, {"message": cause})
    if isinstance(error, MCPError) and (response := _of_protocol_error(error, status)):
        return response
    if status and status >= 300:
        session_lost = has_session and status in (400, 404)
        if session_lost or is_passing(status):
            return not_run(cause, delivery.retry_after_seconds)
        return not_run(f"{cause} {advice_for(status)}", retry_after_seconds=None)
    return Response(Outcome.UNKNOWN, {"message": cause})


def not_run(message: str, retry_after_seconds: float | None) -> Response:
    """With no time to wait, the error is final."""
    body = {"message": message, "retry_after_seconds": retry_after_seconds}
    return Response(Outcome.NOT_RUN, body)


def unsendable(request: Request) -> Response | None:
    """Text that is not Unicode would break the connection for every call that shares it."""
    try:
        json.dumps([request.arguments, request.responses], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        cause = "half of a character (a lone surrogate), which cannot be sent."
        if request.responses:
            return not_run(f"An answer holds {cause}", retry_after_seconds=None)
        text = f"This call was not run. Its arguments hold {cause}"
        return Response(Outcome.REFUSED, text_result(text, is_error=True))
    return None


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException, delivery: Delivery) -> str:
    error = innermost(error)
    if delivery.status and delivery.status >= 300:
        return f"The server answered HTTP {delivery.status}."
    if isinstance(error, TimeoutError):
        return "The server gave no answer within timeout_seconds."
    cause = error.__cause__ or error
    return f"The request failed: {str(cause).rstrip('.') or type(cause).__name__}."


def as_json(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _without_token(halt: Park | BackOff | Fail) -> Response:
    if isinstance(halt, Park):
        waiting = not_run("It waits for its user's consent.", retry_after_seconds=None)
        return Response(Outcome.NOT_RUN, waiting.body | {"consent": halt.asks[0].arguments})
    return not_run(halt.message, halt.at_least_seconds if isinstance(halt, BackOff) else None)


def _of_protocol_error(error: MCPError, status: int | None) -> Response | None:
    data = error.data if isinstance(error.data, dict) else {}
    if error.code == types.INVALID_PARAMS and data.get("reason") == "invalid_request_state":
        return Response(Outcome.STATE_REJECTED)
    if data.get("reason") == "call_id_in_use":  # An earlier request of this call has arrived, then.
        return Response(Outcome.REPORTED_UNKNOWN, {"message": error.message})
    if error.code == types.URL_ELICITATION_REQUIRED and data.get("elicitations"):
        pages = {str(index): each for index, each in enumerate(data["elicitations"])}
        return dropped(pages, takes_no_reply=True)
    # The client makes up "method not found" for any bare 404, which is about the address.
    is_bare_404 = status == 404 and error.message == "Not Found"
    if error.code in (types.METHOD_NOT_FOUND, types.INVALID_PARAMS) and not is_bare_404:
        text = f"The server refused this call, and did not run it: {error.message}"
        return Response(Outcome.REFUSED, text_result(text, is_error=True))
    return None
