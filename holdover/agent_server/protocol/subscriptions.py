"""The events of a thread that a client has subscribed to."""

import math
import time
from collections.abc import AsyncIterator, Sequence
from zlib import crc32

from pydantic import Field

from holdover.agent_server import interrupts
from holdover.agent_server.access import Access
from holdover.agent_server.protocol.events import Event, Events
from holdover.agent_server.server import Server
from holdover.agent_server.streams.endings import Ending
from holdover.agent_server.streams.events import with_json
from holdover.agent_server.streams.following import items_of, runs_on, until_changed
from holdover.agent_server.streams.sending import frame
from holdover.agent_server.wire import Body
from holdover.errors import NotFound
from holdover.ledger.agent_server import following, runs, threads
from holdover.ledger.agent_server.records import Run
from holdover.ledger.agent_server.scopes import Scope
from holdover.ledger.sql.transaction import Transaction

# A client that connects again names no place to go on from. It skips the events that it has had.
_ENDED_RUNS_REPLAYED = 2
# Each run has this many values of `seq`, so that any server numbers an event alike.
_EVENTS_PER_RUN = 2**24


class Subscription(Body):
    channels: list[str]
    namespaces: list[list[str]] | None = None
    depth: int | None = Field(None, ge=0)
    since: int = Field(0, ge=0)

    def wants(self, event: Event) -> bool:
        channels = event.method.partition(".")[0], f"custom:{event.name}"
        is_in_reach = not self.namespaces or any(
            self._reaches(prefix, event.namespace) for prefix in self.namespaces
        )
        return is_in_reach and any(channel in self.channels for channel in channels)

    def _reaches(self, prefix: Sequence[str], namespace: Sequence[str]) -> bool:
        below = len(namespace) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (part, part.partition(":")[0])
            for wanted, part in zip(prefix, namespace, strict=False)
        )


def start_of(tx: Transaction, thread_id: str, scope: Scope) -> tuple[bool, Run | None]:
    """Whether the thread exists yet, and the last of its runs that is not replayed."""
    try:
        threads.get(tx, thread_id, Scope())
    except NotFound:
        return False, None
    thread = threads.get(tx, thread_id, scope).thread
    name = following.last_ended(tx, thread, skipping=_ENDED_RUNS_REPLAYED)
    return True, runs.find(tx, name) if name else None


async def frames_of(
    server: Server,
    access: Access,
    scope: Scope,
    thread_id: str,
    wanted: Subscription,
    start: tuple[bool, Run | None],
) -> AsyncIterator[str]:
    exists, last = start
    if not exists:  # A client subscribes first, and its first run makes the thread.
        await until_changed(server, thread_id, None)
    requested = set[str]()
    async for thread, run in runs_on(server, thread_id, scope, last):
        if run is None:
            continue
        earlier = await server.read(following.count_before, thread.thread, run)
        events, seq = Events(run), earlier * _EVENTS_PER_RUN + 1
        if requested:  # They may have been answered in another tab, or in the inbox.
            still_open = await server.read(interrupts.open_on, run.operation_id)
            answered = {"interrupt_ids": sorted(requested - {each.id for each in still_open})}
            if wanted.wants(event := Event.of("input.answered", [], answered)):
                yield _frame(run, event, seq, "answered")
        async for items in items_of(server, access, run):
            for (at, part), what in items:
                for number, event in enumerate(events.of(what)):
                    seq, name = seq + 1, f"{at}-{part}-{number}"
                    if isinstance(
                        what, Ending
                    ):  # Which events it makes depends on when it is read.
                        name = f"{at}-{event.method}-{crc32(event.data.encode())}"
                    if wanted.wants(event) and seq > wanted.since:
                        yield _frame(run, event, seq, name)
                if isinstance(what, Ending):
                    requested = {each.interrupt["id"] for each in what.asked if each.is_open}
            yield ""


def _frame(run: Run, event: Event, seq: int, name: str) -> str:
    # The client ignores what is older than the state that it has loaded.
    seconds = time.time() if run.last_event is None else run.updated_at.timestamp()
    params = {"namespace": event.namespace, "timestamp": math.ceil(seconds * 1000)}
    params |= {"node": event.node} if event.node else {}
    # The client reads the run's ID from this.
    event_id = f"synth:{run.run_id}:{name}"
    envelope = {"type": "event", "event_id": event_id, "seq": seq, "method": event.method}
    data = with_json(envelope, "params", with_json(params, "data", event.data))
    return frame(event.method, data, seq)
