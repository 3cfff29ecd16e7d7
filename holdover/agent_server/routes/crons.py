"""Creates, changes, searches and deletes crons. Workers tick them."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Response
from pydantic import AfterValidator, Field, ValidationError

from holdover.agent_server import reaching, run_requests
from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.ids import as_uuid, check_uuid
from holdover.agent_server.listing import PageBody, selected
from holdover.agent_server.run_requests import RunBody
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.wire import Body, respond
from holdover.errors import Conflict, Forbidden, InvalidInput
from holdover.input_checks import check_given, check_value
from holdover.ledger.agent_server import assistants, crons
from holdover.ledger.agent_server.crons import Wanted
from holdover.ledger.agent_server.new_run import RunRequest
from holdover.ledger.agent_server.records import Cron
from holdover.producers.web.problems import invalid
from holdover.timetable import Timetable

router = APIRouter()

_TRIES = 3
_UNSHOWN = ("request", "is_confidential")
_TIMING = {"schedule", "timezone", "end_time", "enabled", "on_run_completed"}
# These fields make sense only for a single run that starts now.
_NOT_FOR_A_TICK = {"command", "checkpoint", "checkpoint_id", "if_not_exists", "on_completion"}


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 9000:
        raise ValueError("the year must be from 1970 to 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


class UpdateBody(RunBody):
    assistant_id: str = ""
    schedule: Annotated[str, Field(max_length=1000)] | None = None
    timezone: str | None = None
    end_time: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    enabled: bool | None = None
    on_run_completed: Literal["delete", "keep"] | None = None

    def as_payload(self) -> dict[str, Any]:
        """Return the given fields as JSON. A null is left out, except that it clears `end_time`."""
        given = {name: value for name, value in self if name in self.model_fields_set}
        payload = {
            name: value.model_dump(exclude_none=True) if isinstance(value, Body) else value
            for name, value in given.items()
            if value is not None or name == "end_time"
        }
        if refused := payload.keys() & _NOT_FOR_A_TICK:
            raise InvalidInput(f"A cron takes no `{min(refused)}`.")
        payload |= {"end_time": self.end_time.isoformat()} if self.end_time else {}
        check_value("request", payload)
        return payload


class CreateBody(UpdateBody):
    assistant_id: str = Field(min_length=1)
    schedule: Annotated[str, Field(max_length=1000)]


class CountBody(Body):
    assistant_id: str | None = None
    thread_id: str | None = None
    metadata: dict[str, Any] | None = None
    enabled: bool | None = None


SortBy = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]
Others = Literal["schedule", "timezone", "user_id", "payload", "metadata", "on_run_completed"]


class SearchBody(CountBody, PageBody):
    sort_by: SortBy | None = None
    select: list[Literal[SortBy, Others, "enabled", "now"]] | None = None


@router.post("/runs/crons")
async def create(server: TheServer, access: TheAccess, body: CreateBody) -> Response:
    return await _create(server, access, None, body)


@router.post("/threads/{thread_id}/runs/crons")
async def create_for_thread(
    server: TheServer, access: TheAccess, thread_id: str, body: CreateBody
) -> Response:
    return await _create(server, access, thread_id, body)


async def _create(
    server: Server, access: Access, thread_id: str | None, body: CreateBody
) -> Response:
    cron_id, payload = uuid.UUID(access.new_id()), body.as_payload()
    asked: dict[str, Any] = {
        "cron_id": cron_id,
        "thread_id": thread_id and as_uuid(thread_id),
        "user_id": access.user,
        "schedule": body.schedule,
        "end_time": body.end_time,
        "payload": payload,
        "metadata": payload.setdefault("metadata", {}),
    }
    scope = await access.authorize("crons", "create", asked)
    payload = asked["payload"] | {"metadata": asked["metadata"]}
    timing = _timing(payload, thread_id)
    run = await _prepare(server, access, thread_id, payload)
    made = await server.write(
        crons.create,
        scope,
        cron_id=str(cron_id),
        assistant_id=run.assistant_id,
        thread_id=thread_id,
        user=access.user,
        metadata=payload["metadata"],
        payload=payload | {"assistant_id": run.assistant_id},
        request=crons.stored_request(run, access.limit),
        is_confidential=not access.is_confined,
        **timing,
    )
    return respond(_as_json(access, made))


@router.post("/runs/crons/search")
async def search(server: TheServer, access: TheAccess, body: SearchBody) -> Response:
    wanted = await _wanted(server, access, body, body.limit, body.offset)
    found = await server.read(crons.search, wanted, body.page(body.sort_by or "created_at"))
    now = {"now": datetime.now(UTC).isoformat()} if body.select else {}
    shown = (_as_json(access, cron) for cron in found)
    return body.respond([selected(each | now, body.select) for each in shown], len(found))


@router.post("/runs/crons/count")
async def count(server: TheServer, access: TheAccess, body: CountBody) -> Response:
    return respond(await server.read(crons.count, await _wanted(server, access, body, 0, 0)))


@router.get("/runs/crons/{cron_id}")
async def get(server: TheServer, access: TheAccess, cron_id: str) -> Response:
    check_uuid("cron", cron_id)
    scope = await access.authorize("crons", "read", {"cron_id": as_uuid(cron_id)})
    return respond(_as_json(access, await server.read(crons.get, cron_id, scope)))


@router.patch("/runs/crons/{cron_id}")
async def update(server: TheServer, access: TheAccess, cron_id: str, body: UpdateBody) -> Response:
    check_uuid("cron", cron_id)
    if "assistant_id" in (given := body.as_payload()):
        raise InvalidInput("A cron keeps its `assistant_id`. Create another.")
    of_the_run = given.keys() - _TIMING
    asked: dict[str, Any] = {name: getattr(body, name) for name in _TIMING} | {
        "cron_id": as_uuid(cron_id),
        "payload": given,
        "metadata": given.setdefault("metadata", {}),
    }
    scope = await access.authorize("crons", "update", asked)
    for _ in range(_TRIES):
        cron = await server.read(crons.get, cron_id, scope)
        metadata = cron.metadata | asked["metadata"]
        payload = cron.payload | asked["payload"] | {"metadata": metadata}
        changes = _timing(payload, cron.thread_id) | {"payload": payload, "metadata": metadata}
        if of_the_run:
            changes["request"] = await _renewed(server, access, cron, payload)
        if of_the_run - {"metadata"} and not access.is_confined:
            changes["is_confidential"] = True
        if changed := await server.write(crons.update, cron, changes):
            return respond(_as_json(access, changed))
    raise Conflict("The cron keeps changing. Try again.")


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete(server: TheServer, access: TheAccess, cron_id: str) -> None:
    check_uuid("cron", cron_id)
    scope = await access.authorize("crons", "delete", {"cron_id": as_uuid(cron_id)})
    await server.write(crons.delete, cron_id, scope)


def _as_json(access: Access, cron: Cron) -> dict[str, Any]:
    shown = {"user_id" if k == "user" else k: v for k, v in vars(cron).items() if k not in _UNSHOWN}
    if access.is_confined and cron.is_confidential:
        shown["payload"] = {}
    return {k: v.isoformat() if isinstance(v, datetime) else v for k, v in shown.items()}


def _timing(payload: dict[str, Any], thread_id: str | None) -> dict[str, Any]:
    given = {name: payload.get(name) for name in _TIMING}
    check_given({"schedule": given["schedule"], "time zone": given["timezone"]})
    try:
        Timetable.of_api(payload["schedule"], given["timezone"])
    except InvalidInput as error:
        raise InvalidInput(f"Fix the `schedule` or the `timezone`: {error}") from None
    if thread_id is not None and given["on_run_completed"] == "delete":
        raise InvalidInput("`on_run_completed` is for a cron that has no thread.")
    return given | {
        "end_time": given["end_time"] and datetime.fromisoformat(given["end_time"]),
        "enabled": given["enabled"] is not False,
        "on_run_completed": None if thread_id else given["on_run_completed"] or "delete",
    }


async def _prepare(
    server: Server, access: Access, thread_id: str | None, payload: dict[str, Any]
) -> RunRequest:
    """Return the run that each tick starts. The caller must be allowed to start that run now."""
    # With no input, a run would continue from its thread's state, and a new thread has none.
    of_the_run: dict[str, Any] = ({} if thread_id else {"input": {}}) | payload
    try:
        body = RunBody.model_validate({k: v for k, v in of_the_run.items() if k not in _TIMING})
    except ValidationError as error:
        raise invalid(error.errors()) from None
    await reaching.check_readable(server, access, thread_id)
    streams = "stream_mode" in payload
    return await run_requests.prepare(server, access, thread_id, body, streams=streams)


async def _renewed(
    server: Server, access: Access, cron: Cron, payload: dict[str, Any]
) -> dict[str, Any]:
    """Return a cron's changed request. Only an operator may choose what runs in another's name."""
    if access.is_confined and cron.is_confidential:
        raise Forbidden(
            "An operator or a service has set what this cron runs. You may change its timing, "
            "or delete it and create your own."
        )
    run = await _prepare(server, access, cron.thread_id, payload)
    if access.user is not None:
        return crons.stored_request(run, access.limit)
    old = RunRequest(**cron.request["run"])
    theirs = {name: old.settings.get(name) for name in ("auth_user", "headers")}
    kept: dict[str, Any] = {
        "metadata": old.metadata | run.metadata,
        "settings": run.settings | theirs,
    }
    run = replace(run, user=old.user, by=old.by, **kept)
    return crons.stored_request(run, None) | {"limit": cron.request["limit"]}


async def _wanted(
    server: Server, access: Access, body: CountBody, limit: int, offset: int
) -> Wanted:
    assistant_id, thread_id = body.assistant_id, body.thread_id
    check_given({"assistant's ID": assistant_id, "thread's ID": thread_id})
    check_value("metadata", body.metadata)
    if assistant_id in server.config.agents:
        assistant_id = assistants.id_of(assistant_id)
    named = {"assistant_id": assistant_id, "thread_id": thread_id}
    asked: dict[str, Any] = {name: value and as_uuid(value) for name, value in named.items()}
    asked |= {"limit": limit, "offset": offset, "metadata": body.metadata or {}}
    scope = await access.authorize("crons", "search", asked)
    await reaching.check_readable(server, access, thread_id)
    columns = {k: v for k, v in {**named, "enabled": body.enabled}.items() if v is not None}
    return Wanted(scope, asked["metadata"], columns)
