"""The events of a thread that a client has subscribed to."""

import time
from collections.abc import AsyncIterator, Sequence
from zlib import crc32

from pydantic import Field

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
    """Return whether the thread exists yet, and the last of its runs that is not replayed.

    Only the run under way is replayed, or else the last one. A client subscribes after it has
    started a run, and would take the end of an earlier run for the end of its own.
    """
    try:
        threads.get(tx, thread_id, Scope())
    except NotFound:
        return False, None
    thread = threads.get(tx, thread_id, scope).thread
    is_busy = bool(runs.unfinished(tx, thread, Scope()))
    name = following.last_ended(tx, thread, skipping=0 if is_busy else 1)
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
    async for thread, run in runs_on(server, thread_id, scope, last):
        if run is None:
            continue
        earlier = await server.read(following.count_before, thread.thread, run)
        events, seq = Events(run), earlier * _EVENTS_PER_RUN
        async for items in items_of(server, access, run):
            for (at, part), what in items:
                for number, event in enumerate(events.of(what)):
                    # Which events an ending gives depends on when it is read.
                    name = crc32(event.data.encode()) if isinstance(what, Ending) else number
                    if (seq := seq + 1) > wanted.since and wanted.wants(event):
                        yield _frame(event, f"{run.run_id}:{at}-{part}-{name}", seq)
            yield ""


def _frame(event: Event, event_id: str, seq: int) -> str:
    """Return an event's frame.

    A client that reconnects gets the same IDs, and skips known events.
    """
    params = {"namespace": event.namespace, "timestamp": round(time.time() * 1000)}
    params |= {"node": event.node} if event.node else {}
    # Later SDKs read the run's ID from an event ID that begins with `synth:`.
    envelope = {
        "type": "event",
        "event_id": f"synth:{event_id}",
        "seq": seq,
        "method": event.method,
    }
    data = with_json(envelope, "params", with_json(params, "data", event.data))
    return frame(event.method, data, seq)
