"""The list of operations, and retrying or cancelling a selection of them."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Request, Response

from holdover.digest import digest
from holdover.errors import Conflict, InvalidInput, NotFound
from holdover.labels import parsed
from holdover.ledger.requests.selections import STATUSES, Action
from holdover.producers import delay_wording, wait_wording
from holdover.producers.web.pages import live_page, page, require_csrf
from holdover.producers.web.site import Caller, TheCaller
from holdover.records import Changed, Operation, Status, to_json

router = APIRouter(include_in_schema=False)

PAGE = 50
# A comma separates two labels only if a name and an = follow it.
_BETWEEN_LABELS = re.compile(r",(?=[^,=]+=)")


@dataclass(frozen=True)
class Filters:
    """The list's filters, as they appear in the query of its URL and of its form's URL."""

    search: str = ""
    status: str = ""
    agent: str = ""
    user: str = ""
    thread: str = ""
    label: str = ""
    parent: str = ""

    @property
    def chosen(self) -> dict[str, str]:
        return {name: value.strip() for name, value in asdict(self).items() if value.strip()}

    @property
    def select_many(self) -> bool:
        """Whether `retry_many` and `cancel_many` would take just what the list shows."""
        names = self.chosen.keys()
        return not names & {"search", "parent"} and bool(names - {"user"})

    def selection(self, caller: Caller) -> dict[str, Any]:
        chosen = self.chosen
        return {name: chosen.get(name) for name in ("status", "agent", "thread")} | {
            "user": caller.acting_for(chosen.get("user")),
            "labels": parsed(_BETWEEN_LABELS.split(self.label) if "label" in chosen else ()),
        }

    def address(self, path: str = "/operations", **others: str) -> str:
        return f"{path}?{urlencode(self.chosen | others)}".rstrip("?")


TheFilters = Annotated[Filters, Depends()]
Ticked = Annotated[list[str] | None, Form(alias="id", max_length=PAGE)]


@router.get("/operations")
def listing(request: Request, caller: TheCaller, filters: TheFilters, before: str = "") -> Response:
    search = filters.chosen.get("search")
    found: Sequence[Operation] = ()
    problem = ""
    try:
        selection = filters.selection(caller)
        found = caller.client.list(
            **selection,
            id_contains=search,
            parent=filters.chosen.get("parent"),
            before=before or None,
            limit=PAGE + 1,
        )
    except InvalidInput as error:
        problem = str(error)
    except NotFound:
        problem = "There is no such page of the list."
    values: dict[str, Any] = {
        "operations": found[:PAGE],
        "why_delayed": delay_wording.wording_of,
        "waits_for": wait_wording.in_short,
        "filters": filters,
        "problem": problem,
        "statuses": list(Status),
        "agents": sorted({*caller.site.config.agents, filters.agent.strip()} - {""}),
        "older": len(found) > PAGE and filters.address(before=found[PAGE - 1].operation_id),
        "newest": before and filters.address(),
        "actions": [name for name, fitting in STATUSES.items() if filters.status in ("", *fitting)],
    }
    if search or problem:  # A search may read every operation, so its page does not refresh itself.
        return page(request, "operations.html", **values)
    shown = [
        [each.operation_id, each.updated_at, each.pruned_at, each.delay, each.waiting_for]
        for each in found
    ]
    return live_page(request, "operations.html", digest(to_json(shown)), **values)


@router.post("/operations", dependencies=[Depends(require_csrf)])
def change(
    request: Request,
    caller: TheCaller,
    filters: TheFilters,
    action: Annotated[Action, Form()],
    ticked: Ticked = None,
    everything: Annotated[bool, Form()] = False,
    confirmed: Annotated[int | None, Form()] = None,
) -> Response:
    """Asks for confirmation, and then acts. `confirmed` is the count that the person confirmed."""
    client, changed, fitting = caller.client, None, []
    if everything := everything and filters.select_many:
        many = client.cancel_many if action == "cancel" else client.retry_many
        changed = many(**filters.selection(caller), dry_run=confirmed is None, at_most=confirmed)
    else:
        found = [client.status(name, user=caller.acting_for()) for name in ticked or ()]
        fitting = [each for each in found if each.status in STATUSES[action]]
        changed = (
            Changed(len(fitting), 0) if confirmed is None else _change(caller, action, fitting)
        )
    return page(
        request,
        "selection.html",
        action=action,
        filters=filters,
        everything=everything,
        operations=fitting,
        passed_over=len(ticked or ()) - len(fitting) if not everything else 0,
        changed=changed,
        is_done=confirmed is not None,
    )


def _change(caller: Caller, action: Action, newest_first: list[Operation]) -> Changed:
    client, refusals = caller.client, {}
    for each in newest_first if action == "cancel" else reversed(newest_first):
        try:
            control = client.cancel if action == "cancel" else client.retry
            control(each.operation_id, user=caller.acting_for())
        except Conflict as refusal:
            refusals[each.operation_id] = str(refusal)
    return Changed(len(newest_first), len(newest_first) - len(refusals), refusals)
