"""Renders a page. Everything that a template is given is escaped."""

import hmac
from typing import Annotated, Any

from fastapi import Form, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from holdover.errors import Forbidden
from holdover.producers.answers import labels
from holdover.producers.web import display
from holdover.producers.web.site import TheCaller
from holdover.records import who

templates = Environment(
    loader=PackageLoader("holdover.producers.web"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=display.revealed,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["labels"] = labels
templates.filters.update(
    address=display.address,
    json=display.json_text,
    marked=display.marked,
    moment=display.moment,
    operation_url=display.operation_url,
    status_label=display.status_label,
    who=who,
)


def page(request: Request, template: str, *, status_code: int = 200, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    values |= {"request": request, "caller": caller, "home": request.app.state.site.home}
    html = templates.get_template(template).render(**values)
    return HTMLResponse(html.encode(errors="replace"), status_code)


def live_page(request: Request, template: str, version: str, **values: Any) -> Response:
    """Renders a page that the browser polls. `version` must change whenever the page would."""
    if request.headers.get("holdover-version") == version:
        return Response(status_code=204)
    return page(request, template, version=version, **values)


async def require_csrf(caller: TheCaller, csrf: Annotated[str, Form()] = "") -> None:
    """A dependency of every form's route. Its page has `caller.csrf_token` in the field `csrf`."""
    if not hmac.compare_digest(csrf.encode(errors="replace"), caller.csrf_token.encode()):
        raise Forbidden("This form is out of date, or was not sent from here. Load it again.")
