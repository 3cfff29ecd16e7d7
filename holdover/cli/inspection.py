"""The commands that look at operations."""

import time
from typing import Annotated

import typer

from holdover.labels import as_texts, parsed
from holdover.producers import wait_wording
from holdover.producers.client import Client
from holdover.producers.client.feeds import PAUSE_SECONDS, ChangeFeed, EventFeed, outlasting_outages
from holdover.producers.terminal.hints import quoted
from holdover.producers.terminal.operations import print_operation, print_outcome, short_delay
from holdover.producers.terminal.options import (
    AgentOption,
    ConfigOption,
    JsonOption,
    LabelOption,
    LimitOption,
    OperationArgument,
    StatusOption,
    ThreadOption,
    UserOption,
)
from holdover.producers.terminal.output import (
    Part,
    Styled,
    print_json,
    print_table,
    say,
    styled_status,
)
from holdover.producers.terminal.text import local_time
from holdover.producers.terminal.timeline import Timeline, describe, print_timeline


def status(
    operation_id: OperationArgument,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show an operation, with its result, its error or its open questions."""
    with Client(config) as client:
        operation = client.status(operation_id, user=user)
    if as_json:
        print_json(operation)
    else:
        print_operation(client.config, operation, user)


def history(
    operation_id: OperationArgument,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show an operation's events."""
    with Client(config) as client:
        events = list(client.history(operation_id, user=user))
    if as_json:
        print_json(events)
    else:
        print_timeline(events)


def watch(
    operation_id: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="The operation's ID. Default: all operations."),
    ] = None,
    user: UserOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON event per line.")] = False,
    config: ConfigOption = None,
) -> None:
    """Follow an operation until it ends, or every operation's changes of status."""
    with Client(config) as client:
        if operation_id is None:
            _watch_all(client, user, as_json)
        elif as_json:
            for event in EventFeed(client, operation_id, user).until(lambda now: now.finished):
                print_json(event, one_line=True)
        else:
            _watch_one(client, operation_id, user)


def list_operations(
    label: LabelOption = None,
    status: StatusOption = None,
    agent: AgentOption = None,
    thread: ThreadOption = None,
    parent: Annotated[
        str | None, typer.Option("--parent", metavar="ID", help="Only this operation's children.")
    ] = None,
    before: Annotated[
        str | None,
        typer.Option("--before", metavar="ID", help="Only operations older than this one."),
    ] = None,
    limit: LimitOption = 50,
    user: UserOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List operations, newest first."""
    with Client(config) as client:
        found = client.list(
            status=status,
            agent=agent,
            thread=thread,
            user=user,
            before=before,
            parent=parent,
            limit=limit,
            labels=parsed(label),
        )
    if as_json:
        print_json(list(found))
    elif not found:
        say(
            "No operation matches."
            if label or status or agent or thread or parent or before
            else "No operations yet."
        )
    else:
        rows: list[list[Part]] = [
            [
                each.operation_id,
                Styled(f"{each.status} (pruned)") if each.pruned_at else styled_status(each.status),
                each.agent,
                each.user or "-",
                each.worker or "-",
                local_time(each.updated_at),
            ]
            for each in found
        ]
        headings = ["OPERATION", "STATUS", "AGENT", "USER", "WORKER", "CHANGED"]
        if any(each.labels for each in found):
            headings.append("LABELS")
            marks = (" ".join(as_texts(each.labels)) or "-" for each in found)
            rows = [[*row, each] for row, each in zip(rows, marks, strict=True)]
        if any(each.waiting_for for each in found):
            headings.append("WAITS FOR")
            waits = (wait_wording.in_short(each.waiting_for) or "-" for each in found)
            rows = [[*row, each] for row, each in zip(rows, waits, strict=True)]
        if any(each.delay for each in found):
            headings.append("NOT MOVING")
            rows = [[*row, short_delay(each)] for row, each in zip(rows, found, strict=True)]
        print_table(headings, rows)
        if len(found) == limit:
            say(f"For older ones, add: --before {quoted(found[-1].operation_id)}", err=True)


def _watch_one(client: Client, operation_id: str, user: str | None) -> None:
    feed, timeline = EventFeed(client, operation_id, user), Timeline()
    while True:
        for event in feed.until(lambda now: now.settled):
            timeline.add(event)
        operation = outlasting_outages(lambda: client.status(operation_id, user=user))
        if operation.status is feed.status:
            print_outcome(client.config, operation, user)
            if operation.status.finished:
                return
            say()


def _watch_all(client: Client, user: str | None, as_json: bool) -> None:
    feed = ChangeFeed(client, user)
    say(Styled("Watching for changes of status. Ctrl-C stops.", dim=True), err=True)
    while True:
        for event in outlasting_outages(feed.poll):
            if as_json:
                print_json(event, one_line=True)
            else:
                say(
                    Styled(f"{event.at.astimezone():%H:%M:%S}  ", dim=True),
                    f"{event.operation_id}  ",
                    styled_status(event.data["status"]),
                    Styled(f"  {describe(event)}", dim=True),
                )
        time.sleep(PAUSE_SECONDS)
