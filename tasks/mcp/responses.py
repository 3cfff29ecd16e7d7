"""Reads what a server said, or how it failed to, as the outcome of a round."""

import json
import re
from collections.abc import Mapping
from typing import Any

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from pydantic import ValidationError

from holdover.ledger.calls.records import Outcome, Response, text_result
from holdover.tasks.calls.content import to_text
from holdover.tasks.calls.rounds import Request, protocol_error
from holdover.tasks.endings.failures import advice_for, is_passing
from holdover.tasks.endings.kinds import BackOff, Fail, Park
from holdover.tasks.mcp.delivery import Delivery
from holdover.tasks.mcp.wire import UNREAD_QUESTION

_CODES_THAT_THE_CLIENT_USES = (types.PARSE_ERROR, types.INVALID_REQUEST, types.CONNECTION_CLOSED)
_NOT_INITIALIZED = -32002
_CODES_FOR_A_LOST_SESSION = (
    types.UNSUPPORTED_PROTOCOL_VERSION,
    types.METHOD_NOT_FOUND,
    types.INVALID_REQUEST,
    _NOT_INITIALIZED,
)
# The modern protocol sends these under HTTP 400 or 404, even if the tool has run.
_CODES_ABOUT_THE_CALL = (
    types.METHOD_NOT_FOUND,
    types.INVALID_PARAMS,
    types.HEADER_MISMATCH,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
)
_NAMES_THE_HANDSHAKE = re.compile(
    r"initiali[sz]|handshake|session|protocol.?version", re.IGNORECASE
)
# Written as two words, "request state" may be the tool's own subject, as in "refund request state".
# So that form counts only beside "expired" or "stale".
_NAMES_THE_STATE = re.compile(
    r"request_?state|(expired|stale) request.state|request.state (has |is )?(expired|stale)",
    re.IGNORECASE,
)
_REJECTS = re.compile(r"invalid|expired|stale|unknown|verif", re.IGNORECASE)
# An SDK that refuses what a tool has returned lists the members that a result may have.
_BLAMES_THE_RESULT = re.compile(r"result|output", re.IGNORECASE)
# Every release of `holdover.servers` reports an unknown outcome with these words, as a 5xx would.
_ASKS_FOR_A_REPEAT = "Send the call again with the same call ID"
_LONGEST_READ = 100_000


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


def of_error(error: Exception, delivery: Delivery, *, has_state: bool) -> Response:
    status, cause = delivery.status, describe(error, delivery)
    if delivery.halt and delivery.was_turned_away:
        return without_token(delivery.halt)
    if not delivery.left:
        return not_run(cause, retry_after_seconds=0)
    if _may_have_run_unseen(delivery):
        return Response(Outcome.UNKNOWN, {"message": cause})
    sent = servers_error(error, delivery)
    if sent and sent.code == types.INTERNAL_ERROR and sent.message.endswith(_ASKS_FOR_A_REPEAT):
        return Response(Outcome.UNKNOWN, {"message": f"{delivery.without_secrets(sent.message)}."})
    if sent and (response := _of_protocol_error(sent, delivery, has_state)):
        return response
    if status and status >= 300:
        if is_passing(status):
            return not_run(cause, delivery.retry_after_seconds)
        return not_run(f"{cause} {advice_for(status)}", retry_after_seconds=None)
    if isinstance(error, ValidationError):
        text = "The tool's response cannot be read. It may have had its effect all the same."
        return Response(Outcome.RESULT, text_result(text, is_error=True))
    return Response(Outcome.UNKNOWN, {"message": cause})


def servers_error(error: BaseException, delivery: Delivery) -> MCPError | None:
    """The error if the server sent it. The client makes some up, for a status or a lost stream."""
    if not isinstance(error, MCPError) or error.__cause__ or error.message == UNREAD_QUESTION:
        return None
    # A server that shuts down says the same of the requests that it cuts short.
    is_cut_short = (error.code, error.message) == (types.CONNECTION_CLOSED, "Connection closed")
    if is_cut_short or isinstance(error, ConnectionClosedError | RequestTimeoutError):
        return None
    if delivery.status is None:
        return error
    if delivery.status == 202:  # Only the older SSE transport has a reply after that.
        return None if error.code == types.INVALID_REQUEST else error
    if delivery.status >= 300 or error.code in _CODES_THAT_THE_CLIENT_USES:
        return error if re.search(rb'"code"\s*:\s*%d\b' % error.code, delivery.said) else None
    return error


def may_have_lost_session(error: BaseException, delivery: Delivery) -> bool:
    """Whether the refusal suggests that the server lost the session or changed its protocol."""
    if delivery.halt or _may_have_run_unseen(delivery):
        return False
    status, sent = delivery.status or 0, servers_error(error, delivery)
    if status >= 400:
        is_about_the_call = status == 400 and sent and sent.code == types.INVALID_PARAMS
        return not (is_passing(status) or is_about_the_call)
    return sent is not None and sent.code in _CODES_FOR_A_LOST_SESSION


def came_before_the_tool(error: BaseException, delivery: Delivery, *, is_modern: bool) -> bool:
    """Whether a server that has lost the session refused the call before its tool could run.

    The lost session alone proves nothing, as tools use the same error codes.
    """
    if (delivery.status or 0) >= 400:
        return True
    if not (is_modern and (sent := servers_error(error, delivery))):
        return False
    is_about_version = sent.code == types.UNSUPPORTED_PROTOCOL_VERSION
    return is_about_version or bool(_NAMES_THE_HANDSHAKE.search(sent.message))


def _may_have_run_unseen(delivery: Delivery) -> bool:
    # "See Other" is how some servers say that a POST has been dealt with.
    is_dealt_with = 303 in delivery.statuses
    return (delivery.status or 0) >= 500 or is_dealt_with or delivery.an_earlier_try_may_have_run


def not_run(message: str, retry_after_seconds: float | None) -> Response:
    """The call certainly did not run. With `retry_after_seconds=None` the error is permanent."""
    body = {"message": message, "retry_after_seconds": retry_after_seconds}
    return Response(Outcome.NOT_RUN, body)


def unsendable(request: Request) -> Response | None:
    """Refuses text that is not valid Unicode, which would break a shared connection."""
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
        words = _explanation(error, delivery) if 400 <= delivery.status < 500 else ""
        return f"The server answered HTTP {delivery.status}{words and ': '}{words}."
    if isinstance(error, TimeoutError):
        return "The server gave no answer within timeout_seconds."
    cause = error.__cause__ or error
    words = delivery.without_secrets(str(cause)).rstrip(".")
    return f"The request failed: {words or type(cause).__name__}."


def _explanation(error: BaseException, delivery: Delivery) -> str:
    sent = servers_error(error, delivery)
    words = sent.message if sent else delivery.said.decode(errors="replace")
    printable = "".join(each if each.isprintable() else " " for each in words[:_LONGEST_READ])
    return delivery.without_secrets(printable).strip().rstrip(".")


def as_json(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def without_token(halt: Park | BackOff | Fail) -> Response:
    if isinstance(halt, Park):
        waiting = not_run("It waits for its user's consent.", retry_after_seconds=None)
        return Response(Outcome.NOT_RUN, waiting.body | {"consent": halt.asks[0].arguments})
    return not_run(halt.message, halt.at_least_seconds if isinstance(halt, BackOff) else None)


def _of_protocol_error(error: MCPError, delivery: Delivery, has_state: bool) -> Response | None:
    data = error.data if isinstance(error.data, dict) else {}
    if error.code == types.INVALID_PARAMS and data.get("reason") == "invalid_request_state":
        return Response(Outcome.STATE_REJECTED)
    if data.get("reason") == "call_id_in_use":  # So an earlier request of this call arrived.
        return Response(Outcome.REPORTED_UNKNOWN, {"message": error.message})
    if error.code == types.URL_ELICITATION_REQUIRED and data.get("elicitations"):
        pages = {str(index): each for index, each in enumerate(data["elicitations"])}
        return dropped(pages, takes_no_reply=True)
    details = f" {json.dumps(error.data, ensure_ascii=False)}" if error.data else ""
    words = delivery.without_secrets(error.message + details)
    is_invalid = error.code in (types.INVALID_PARAMS, types.INVALID_REQUEST)
    blames_state = _NAMES_THE_STATE.search(error.message) and _REJECTS.search(error.message)
    if has_state and is_invalid and blames_state and not _BLAMES_THE_RESULT.search(error.message):
        return Response(Outcome.STATE_REJECTED)
    status = delivery.status or 0
    if status >= 300 and not (status in (400, 404) and error.code in _CODES_ABOUT_THE_CALL):
        return None
    text = f"The server answered with error {error.code}: {words}"
    return Response(Outcome.RESULT, protocol_error(error.code, text))
