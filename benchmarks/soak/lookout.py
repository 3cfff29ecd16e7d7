"""Looks at the ledger's jobs and workers, past the proxy, so that no fault blinds it."""

import contextlib
import threading
import time

import psycopg

from benchmarks.soak.jobs import LEASE_SECONDS, TIMEOUT_SECONDS
from benchmarks.soak.losses import Loss
from benchmarks.soak.standstills import Look, Sighting, Standstills
from benchmarks.soak.world import World

_PAUSE_SECONDS = 0.25
# A parked job is due once its wait is over. Until then it is meant to stand still.
_HAS_SIGNAL = """EXISTS (
    SELECT FROM holdover_signals s, json_array_elements(o.waiting_for::json) w
    WHERE s.operation_id = o.operation_id AND s.taken_in IS NULL AND s.name = w->>'name'
)"""
_HAS_CHILDREN_BACK = """
    EXISTS (SELECT FROM json_array_elements(o.waiting_for::json) w WHERE w->>'kind' = 'child')
    AND 'completed' = ALL (SELECT status FROM holdover_operations WHERE parent = o.operation_id)
"""
# A call is under way if this attempt has sent more than have returned, and its timeout lasts.
_JOBS = f"""
    SELECT o.operation_id, o.agent, max(e.number),
        o.status = 'running'
        AND count(*) FILTER (WHERE e.kind = 'call_sent' AND e.number > claim.number)
            > count(*) FILTER (WHERE e.kind = 'call_returned' AND e.number > claim.number)
        AND max(e.at) FILTER (WHERE e.kind = 'call_sent') > now() - %s * interval '1 second'
    FROM holdover_operations o
    JOIN holdover_events e USING (operation_id),
    LATERAL (
        SELECT max(number) AS number FROM holdover_events
        WHERE operation_id = o.operation_id AND kind = 'claimed'
    ) claim
    WHERE o.worker_id IS NOT NULL OR o.due_at <= now()
        OR o.status = 'waiting' AND (o.wake_at <= now() OR {_HAS_SIGNAL} OR {_HAS_CHILDREN_BACK})
    GROUP BY o.operation_id, o.agent, o.status
"""
# The workers that renew their leases on time, and have most of their slots free.
_IDLE_WORKERS = """
    SELECT name FROM holdover_workers w
    WHERE status = 'alive' AND seen_at > now() - %s * interval '1 second'
        AND 2 * (SELECT count(*) FROM holdover_operations WHERE worker_id = w.worker_id)
            < concurrency
"""
_WAKE_UPS = """
    SELECT data::json->>'wait', count(*) FROM holdover_events WHERE kind = 'woken'
    GROUP BY 1 ORDER BY 1
"""
_LOSSES = """
    SELECT data::json->>'worker', extract(epoch FROM at)::float8, operation_id
    FROM holdover_events WHERE kind = 'worker_lost' ORDER BY at
"""


def losses(world: World) -> list[Loss]:
    with psycopg.connect(world.ledger_url) as ledger:
        return [Loss(*row) for row in ledger.execute(_LOSSES)]


def wake_ups(world: World) -> dict[str, int]:
    """How often parked jobs were woken, by the kind of wait."""
    with psycopg.connect(world.ledger_url) as ledger:
        return dict(ledger.execute(_WAKE_UPS).fetchall())


def keep_watch(world: World, standstills: Standstills, stop: threading.Event) -> None:
    while not stop.wait(_PAUSE_SECONDS):
        with (
            contextlib.suppress(psycopg.OperationalError),
            psycopg.connect(world.ledger_url, autocommit=True) as ledger,
        ):
            while not stop.wait(_PAUSE_SECONDS):
                idle = ledger.execute(_IDLE_WORKERS, [LEASE_SECONDS / 2]).fetchall()
                jobs = {
                    name: Sighting(event, bool(is_in_call) or agent in world.silent_servers)
                    for name, agent, event, is_in_call in ledger.execute(_JOBS, [TIMEOUT_SECONDS])
                }
                has_idle = any(world.fleet.is_working(name) for (name,) in idle)
                now = time.monotonic()
                standstills.note(Look(now, has_idle and now > world.ledger_fails_until, jobs))
