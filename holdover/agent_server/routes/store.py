"""Reads and writes the long-term store: the one that the graphs get."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Response
from langgraph.store.base import NOT_PROVIDED, BaseStore, InvalidNamespaceError
from pydantic import Field

from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.listing import Offset
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.wire import Body, respond
from holdover.config.langgraph.storage import Minutes
from holdover.errors import Forbidden, InvalidInput, Unavailable, shortened
from holdover.input_checks import check_value
from holdover.ledger.metadata.containment import count_values
from holdover.tasks.endings.kinds import Halted
from holdover.tasks.endings.results import plain
from holdover.tasks.store.callers import Caller

router = APIRouter()

# Beyond about 2,700 bytes, PostgreSQL cannot index an item's namespace and key.
_LONGEST_ADDRESS = 2000
# SQLite takes only so many conditions in a query.
_MOST_FILTERS = 200
Limit = Annotated[int, Field(ge=0, le=10_000)]


class DeleteBody(Body):
    namespace: list[str]
    key: str


class PutBody(DeleteBody):
    value: dict[str, Any]
    index: Literal[False] | Annotated[list[str], Field(max_length=100)] | None = None
    ttl: Minutes | None = None


class SearchBody(Body):
    namespace_prefix: list[str] | None = None
    filter: dict[str, Any] | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespacesBody(Body):
    prefix: list[str] | None = None
    suffix: list[str] | None = None
    max_depth: Annotated[int, Field(ge=1, le=10**9)] | None = None
    limit: Limit = 100
    offset: Offset = 0


@router.put("/store/items", status_code=204)
async def put(server: TheServer, access: TheAccess, body: PutBody) -> None:
    asked = await _authorized(access, "put", dict(body))
    # A null says that the item is to have no time to live, whatever the project's default is.
    ttl = asked["ttl"] if asked["ttl"] or "ttl" in body.model_fields_set else NOT_PROVIDED
    async with _store(server, access) as store:
        await store.aput(asked["namespace"], asked["key"], asked["value"], asked["index"], ttl=ttl)


@router.get("/store/items")
async def get(
    server: TheServer,
    access: TheAccess,
    key: str,
    namespace: str = "",
    refresh_ttl: bool | None = None,
) -> Response:
    labels = namespace.split(".") if namespace else []
    given = {"namespace": labels, "key": key, "refresh_ttl": refresh_ttl}
    asked = await _authorized(access, "get", given)
    async with _store(server, access) as store:
        item = await store.aget(asked["namespace"], asked["key"], refresh_ttl=asked["refresh_ttl"])
    return _respond(server, item and item.dict())


@router.delete("/store/items", status_code=204)
async def delete(server: TheServer, access: TheAccess, body: DeleteBody) -> None:
    asked = await _authorized(access, "delete", dict(body))
    async with _store(server, access) as store:
        await store.adelete(asked["namespace"], asked["key"])


@router.post("/store/items/search")
async def search(server: TheServer, access: TheAccess, body: SearchBody) -> Response:
    given = dict(body)
    given["namespace"] = given.pop("namespace_prefix") or []
    asked = await _authorized(access, "search", given)
    options = {name: asked[name] for name in ("query", "filter", "limit", "offset", "refresh_ttl")}
    async with _store(server, access) as store:
        found = await store.asearch(asked["namespace"] or (), **options)
    return _respond(server, {"items": [item.dict() for item in found]})


@router.post("/store/namespaces")
async def namespaces(server: TheServer, access: TheAccess, body: NamespacesBody) -> Response:
    given = dict(body)
    given["namespace"] = given.pop("prefix")
    asked = await _authorized(access, "list_namespaces", given)
    options = {name: asked[name] for name in ("suffix", "max_depth", "limit", "offset")}
    async with _store(server, access) as store:
        found = await store.alist_namespaces(prefix=asked["namespace"], **options)
    return respond({"namespaces": found})


async def _authorized(access: Access, action: str, asked: dict[str, Any]) -> dict[str, Any]:
    """Authorize a request, and return it as the project's handler has left it.

    A handler may move it to another namespace.
    """
    if access.is_confined:
        raise Forbidden("The store holds every user's items, so a user's key does not open it.")
    _check(asked)
    await access.authorize("store", action, _with_tuples(asked))
    return _with_tuples(asked)


def _with_tuples(asked: dict[str, Any]) -> dict[str, Any]:
    for name in ("namespace", "suffix"):
        if asked.get(name) is not None:
            asked[name] = tuple(asked[name])
    return asked


def _check(asked: dict[str, Any]) -> None:
    check_value("request", asked)
    labels = asked["namespace"] or []
    for label in labels:
        if not label or "." in label:
            raise InvalidInput(
                f"A namespace's label must not be empty or have a period: {shortened(label)!r}."
            )
    if len(json.dumps([labels, asked.get("key")])) > _LONGEST_ADDRESS:
        raise InvalidInput(f"A namespace and a key may have {_LONGEST_ADDRESS:,} bytes as JSON.")
    if count_values(asked.get("filter") or {}) > _MOST_FILTERS:
        raise InvalidInput(f"A filter may have {_MOST_FILTERS} values.")


@contextlib.asynccontextmanager
async def _store(server: Server, access: Access) -> AsyncIterator[BaseStore]:
    loop = asyncio.get_running_loop()

    def write(work: Callable[..., Any], *arguments: Any) -> Any:
        return server.database.write(work, None, *arguments)

    caller = Caller(server.database, access.user, write, server.room_for_searches, lambda: loop)
    store = await server.stores.shared(caller)
    try:
        yield store
    except InvalidNamespaceError as error:
        raise HTTPException(400, str(error)) from error
    except Halted as error:
        raise Unavailable(f"The store's embedding model is not answering: {error}") from error
    # A store raises these for a filter, a time to live or a value that it cannot take.
    except (ValueError, TypeError, NotImplementedError) as error:
        cause = server.config.environment.for_record(str(error))
        raise InvalidInput(f"The store refused the request. {cause}") from error


def _respond(server: Server, value: Any) -> Response:
    return respond(server.config.environment.redact_within(plain(value)))
