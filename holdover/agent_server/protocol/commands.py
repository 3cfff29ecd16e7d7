"""The two commands, each of which starts a run."""

from typing import Any

from pydantic import Field, ValidationError

from holdover.agent_server import run_requests
from holdover.agent_server.access import Access
from holdover.agent_server.ids import as_uuid
from holdover.agent_server.run_requests import RunBody
from holdover.agent_server.server import Server
from holdover.agent_server.wire import Body
from holdover.errors import Conflict, InvalidInput, shortened
from holdover.ledger.agent_server import runs, threads
from holdover.ledger.agent_server.resuming import NOTHING_TO_RESUME
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.transaction import Transaction

Json = dict[str, Any]

_STREAMED = {
    "stream_mode": ["values", "updates", "messages-tuple", "tools", "lifecycle", "custom"],
    "stream_subgraphs": True,
}


class Command(Body):
    id: int = Field(ge=0, lt=2**53)
    method: str
    params: Json = Field(default_factory=dict)


class _Response(Body):
    interrupt_id: str
    response: Any = None
    # The ID alone finds the interrupt.
    namespace: list[str] | None = None


async def carry_out(server: Server, access: Access, thread_id: str, command: Command) -> Json:
    """Carry out a command.

    A refusal of the caller is raised, and a refusal of the command is returned in the reply.
    """

    def refusal(code: str, message: object) -> Json:
        return {"type": "error", "id": command.id, "error": code, "message": str(message)}

    params = dict(command.params)
    try:
        if command.method == "run.start":
            params.pop("multitaskStrategy", None)  # It comes in both spellings.
            params["if_not_exists"] = "create"
        elif command.method == "input.respond":
            params = _resuming(params)
            scope = await access.authorize("threads", "read", {"thread_id": as_uuid(thread_id)})
            params["assistant_id"] = await server.read(_last_assistant, thread_id, scope)
        else:
            return refusal("unknown_command", f"There is no command {shortened(command.method)!r}.")
        body = RunBody.model_validate(params | _STREAMED)
        run = await run_requests.start(server, access, thread_id, body, streams=True)
    except ValidationError as error:
        fault = error.errors()[0]
        return refusal("invalid_argument", f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
    except InvalidInput as error:
        return refusal("invalid_argument", error)
    except Conflict as error:
        is_answer = command.method == "input.respond"
        return refusal("no_such_interrupt" if is_answer else "unknown_error", error)
    # The client need not hold back any `input.requested`, as only open ones are replayed.
    meta = {"applied_through_seq": 0}
    return {"type": "success", "id": command.id, "result": {"run_id": run.run_id}, "meta": meta}


def _resuming(params: Json) -> Json:
    one = {key: params.pop(key) for key in _Response.model_fields if key in params}
    several = params.pop("responses", None)
    given = map(_Response.model_validate, several if isinstance(several, list) else [one])
    command = {key: params.pop(key) for key in ("update", "goto") if key in params}
    if not (resume := {each.interrupt_id: each.response for each in given}):
        raise InvalidInput("`responses` is empty.")
    return params | {"command": command | {"resume": resume}}


def _last_assistant(tx: Transaction, thread_id: str, scope: Scope) -> str:
    if not (found := runs.of_thread(tx, threads.get(tx, thread_id, scope).thread, 1)):
        raise Conflict(NOTHING_TO_RESUME)
    return found[0].assistant_id
