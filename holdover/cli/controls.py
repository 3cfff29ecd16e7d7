"""The commands that stop operations, or start them again."""

from functools import partial
from typing import Annotated, Any

import typer

from holdover.errors import HoldoverError
from holdover.labels import parsed
from holdover.ledger.requests.selections import Action
from holdover.producers.client import Client
from holdover.producers.terminal.operations import print_change, print_outcome
from holdover.producers.terminal.options import (
    AgentOption,
    ConfigOption,
    JsonOption,
    LabelOption,
    StatusOption,
    ThreadOption,
    UserOption,
)
from holdover.producers.terminal.output import print_json, say, say_lines
from holdover.producers.terminal.prompts import is_interactive
from holdover.producers.terminal.text import counted
from holdover.producers.terminal.unserved import warn_if_no_worker

OneOrMany = Annotated[
    str | None,
    typer.Argument(metavar="ID", help="The operation's ID. Omit it to select many by filters."),
]
YesOption = Annotated[
    bool, typer.Option("--yes", "-y", help="Do not ask before changing a selection.")
]


def cancel(
    operation_id: OneOrMany = None,
    label: LabelOption = None,
    status: StatusOption = None,
    agent: AgentOption = None,
    thread: ThreadOption = None,
    yes: YesOption = False,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Cancel an unfinished operation, or all that the filters select."""
    selection = {"labels": parsed(label), "status": status, "agent": agent, "thread": thread}
    with Client(config) as client:
        _control(client, "cancel", operation_id, selection, user, yes=yes, as_json=as_json)


def retry(
    operation_id: OneOrMany = None,
    label: LabelOption = None,
    status: StatusOption = None,
    agent: AgentOption = None,
    thread: ThreadOption = None,
    yes: YesOption = False,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Retry a failed or expired operation from its last checkpoint, or all that are selected."""
    selection = {"labels": parsed(label), "status": status, "agent": agent, "thread": thread}
    with Client(config) as client:
        _control(client, "retry", operation_id, selection, user, yes=yes, as_json=as_json)


def _control(
    client: Client,
    action: Action,
    operation_id: str | None,
    selection: dict[str, Any],
    user: str | None,
    *,
    yes: bool,
    as_json: bool,
) -> None:
    if (operation_id is None) != any(selection.values()):
        raise typer.BadParameter("Give an ID, or else --label, --status, --agent or --thread.")
    if operation_id is None:
        _change_many(client, action, selection | {"user": user}, yes=yes, as_json=as_json)
        return
    operation = (client.cancel if action == "cancel" else client.retry)(operation_id, user=user)
    if action == "retry":
        warn_if_no_worker(client, operation)
    if as_json:
        print_json(operation)
    else:
        print_change("", operation)
        print_outcome(client.config, operation, user)


def _change_many(
    client: Client, action: Action, selection: dict[str, Any], *, yes: bool, as_json: bool
) -> None:
    change = partial(client.cancel_many if action == "cancel" else client.retry_many, **selection)
    count = None if yes else change(dry_run=True).selected
    if count:
        holds = f"The selection holds {counted(count, 'operation')} to {action}."
        if not is_interactive():
            raise HoldoverError(f"{holds} Nothing was changed. To go ahead, add --yes.")
        typer.confirm(f"{holds} Go ahead?", abort=True, err=True)
    changed = change(at_most=count)
    if as_json:
        print_json(changed)
    else:
        done = "Cancelled" if action == "cancel" else "Retried"
        say(f"{done} {changed.changed:,} of {counted(changed.selected, 'operation')}.")
    if changed.changed < changed.selected:
        say_lines("\n".join(changed.refusals.values()), err=True)
        raise typer.Exit(1)
