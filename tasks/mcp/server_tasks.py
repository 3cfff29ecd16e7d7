"""MCP's tasks extension: its messages, and what the state of a task means for the call."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from mcp import types
from mcp.client.extension import ClientExtension, ResultClaim
from pydantic import Field

from holdover.ledger.calls.records import Outcome, Response, text_result
from holdover.tasks.calls.rounds import protocol_error
from holdover.tasks.endings.failures import advice_for, is_passing
from holdover.tasks.mcp import lenient, responses
from holdover.tasks.mcp.delivery import Delivery

Json = dict[str, Any]
Method = Literal["tasks/get", "tasks/update", "tasks/cancel"]

SHORTEST_POLL_SECONDS, USUAL_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.1, 5, 300
# The first is "no such task". With the others, the server no longer has tasks at all.
_CODES_FOR_A_LOST_TASK = (
    types.INVALID_PARAMS,
    types.METHOD_NOT_FOUND,
    types.MISSING_REQUIRED_CLIENT_CAPABILITY,
)


class Created(types.Result):
    """Only the ID is checked, so that no other flaw loses a task that has begun."""

    result_type: Literal["task"] = "task"
    task_id: str = Field(min_length=1)


class TaskRequest(types.Request[Json, str]):
    name_param: ClassVar[str | None] = "taskId"


class TasksExtension(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"

    def claims(self) -> Sequence[ResultClaim[Any]]:
        return [ResultClaim(result_type="task", model=Created, resolve=_never_resolved)]


async def _never_resolved(created: Created, context: object) -> types.CallToolResult:
    raise AssertionError("A task is recorded and followed by its call's driver.")


def of_created(created: Created) -> Response:
    return Response(Outcome.TASK, {"task_id": created.task_id})


def of_state(task: Json) -> Response:
    """Reads the reply to `tasks/get`. Raises ValueError if it says nothing of use."""
    match task:
        case {"status": "completed", "result": dict(result)}:
            return _of_result(result)
        case {"status": "failed"}:
            given = task.get("error")
            error = given if isinstance(given, dict) else {}
            code = error.get("code", types.INTERNAL_ERROR)
            words = error.get("message") or task.get("statusMessage") or "It gave no reason."
            text = f"The task failed with error {code}: {words}"
            return Response(Outcome.RESULT, protocol_error(code, text))
        case {"status": "cancelled"}:
            text = "The task was cancelled on its server. It may have had an effect before that."
            return Response(Outcome.RESULT, text_result(text, is_error=True))
        case {"status": "input_required", "inputRequests": dict(requests)} if requests:
            asking = types.InputRequiredResult.model_validate({"inputRequests": requests})
            if (asked := responses.of_result(asking)).outcome is Outcome.RESULT:
                return asked
            return _unfinished(task, asked.body["requests"])
        case {"status": "working" | "input_required"}:
            return _unfinished(task, {})
        case {"content": _} if "status" not in task:  # A stand-in for an oversized result.
            return _of_result(task)
    raise ValueError("The state of the task cannot be read")


def of_error(error: Exception, delivery: Delivery) -> Response:
    """These requests are safe to send again, so only a lost task leaves any doubt."""
    if delivery.halt:
        return responses.without_token(delivery.halt)
    status, cause = delivery.status or 0, responses.describe(error, delivery)
    sent = responses.servers_error(error, delivery)
    if sent and sent.code in _CODES_FOR_A_LOST_TASK and (status < 300 or status in (400, 404)):
        return lost(cause)
    if 300 <= status < 500 and not is_passing(status):
        return responses.not_run(f"{cause} {advice_for(status)}", retry_after_seconds=None)
    return responses.not_run(cause, delivery.retry_after_seconds)


def lost(cause: str) -> Response:
    message = f"The server ran it as a task, which it no longer knows. {cause}"
    return Response(Outcome.UNKNOWN, {"message": message, "was_a_task": True})


def _of_result(result: Json) -> Response:
    repaired = lenient.call_result(result | {"resultType": "complete"}, is_modern=True)
    return responses.of_result(types.CallToolResult.model_validate(repaired))


def _unfinished(task: Json, requests: Json) -> Response:
    seconds = _seconds(task.get("pollIntervalMs")) or USUAL_POLL_SECONDS
    if kept_for := _seconds(task.get("ttlMs")):  # Or the result could be gone by the next poll.
        seconds = min(seconds, kept_for / 2)
    seconds = min(max(seconds, SHORTEST_POLL_SECONDS), LONGEST_POLL_SECONDS)
    return Response(Outcome.TASK, {"poll_seconds": seconds, "requests": requests})


def _seconds(milliseconds: object) -> float | None:
    if isinstance(milliseconds, int | float) and milliseconds > 0:
        return min(milliseconds, 2**53) / 1000
    return None
