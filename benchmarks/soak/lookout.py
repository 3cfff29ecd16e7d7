"""Looks at the ledger's jobs and workers, past the proxy, so that no fault blinds it."""

import contextlib
import threading
import time

import psycopg

from benchmarks.soak.jobs import LEASE_SECONDS, TIMEOUT_SECONDS
from benchmarks.soak.standstills import Look, Sighting, Standstills
from benchmarks.soak.world import World

_PAUSE_SECONDS = 0.25
# A call is under way if this attempt has sent more than have returned, and its timeout lasts.
_JOBS = """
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
    GROUP BY o.operation_id, o.agent, o.status
"""
# Those that renew their leases on time, and have most of their slots free.
_IDLE_WORKERS = """
    SELECT name FROM holdover_workers w
    WHERE status = 'alive' AND seen_at > now() - %s * interval '1 second'
        AND 2 * (SELECT count(*) FROM holdover_operations WHERE worker_id = w.worker_id)
            < concurrency
"""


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
                standstills.note(Look(time.monotonic(), has_idle, jobs))
