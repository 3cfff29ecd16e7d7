"""The pages through which a user lets Holdover use an MCP server in their name."""

import asyncio
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from holdover.credentials.client_document import DOCUMENT_PATH, document
from holdover.digest import digest
from holdover.errors import Forbidden, NotFound
from holdover.input_checks import check_name
from holdover.ledger.questions import consents
from holdover.producers.web import path_names  # noqa: F401 - it registers `{id:name}`.
from holdover.producers.web.pages import page
from holdover.producers.web.site import Caller, TheCaller

if TYPE_CHECKING:
    from holdover.credentials.flow import Flow

router = APIRouter(include_in_schema=False)


@router.get(DOCUMENT_PATH)
async def client_document(request: Request) -> Response:
    """Serves the client ID metadata document. Authorization servers read it without a login."""
    if (published := document(request.app.state.site.config)) is None:
        raise NotFound("There is a client ID metadata document only if public_url is https.")
    return JSONResponse(published)


@router.get("/consent/{question_id:name}")
async def begin(request: Request, caller: TheCaller, question_id: str) -> Response:
    check_name("question's ID", question_id)
    user, session = _login(caller)
    server, scopes = await asyncio.to_thread(
        caller.site.database.read,
        consents.wanted_by,
        question_id,
        user,
        is_operator=caller.principal.is_operator,
    )
    url = await (await _flow(caller)).begin(server, user, session, scopes)
    # The page links and does not redirect, so the user sees the address that the server chose.
    asked_for = " ".join(parse_qs(urlsplit(url).query).get("scope", [])).split()
    host = urlsplit(url).netloc
    return page(request, "consent.html", server=server, url=url, host=host, scopes=asked_for)


@router.get("/consent/callback/{issuer_hash}")
async def finish(request: Request, caller: TheCaller) -> Response:
    user, session = _login(caller)
    flow, database = await _flow(caller), caller.site.database

    from holdover.credentials.flow import Declined

    query = request.scope["query_string"].decode("latin-1")
    url = f"{caller.site.config.public_address}{request.scope['path']}?{query}"
    try:
        server = await flow.finish(url, user, session)
    except Declined as refusal:
        return page(request, "consent_outcome.html", title="Access was not given", detail=refusal)
    await asyncio.to_thread(database.write, consents.note, user, server)
    jobs = await asyncio.to_thread(
        database.write, consents.answer_all, user, server, caller.principal.name
    )
    waited = {0: "No job was", 1: "One job was"}.get(jobs, f"{jobs} jobs were")
    detail = f"{waited} waiting for that. From now on your jobs can use it without asking."
    return page(request, "consent_outcome.html", title=f"{server} is connected", detail=detail)


def _login(caller: Caller) -> tuple[str, str]:
    if caller.principal.user is None or caller.session is None:
        raise Forbidden("Only a job's own user can give consent, and must log in with a browser.")
    return caller.principal.user, digest(caller.session)


async def _flow(caller: Caller) -> "Flow":
    def load() -> "Flow":
        # MCP is slow to import, and nothing else in the web server needs it.
        from holdover.credentials.flow import Flow

        return Flow(caller.site.config, caller.site.database)

    return await asyncio.to_thread(load)
