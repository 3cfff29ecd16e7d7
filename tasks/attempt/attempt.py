"""One stretch of an operation on this worker: what it knows, and whether it may continue."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from datetime import datetime, timedelta
from functools import partial
from typing import ClassVar, Protocol

from holdover.ledger import families
from holdover.ledger.calls.records import CallRecord, Response, child_id_for
from holdover.ledger.execution import abandoned, calls, replies, waits
from holdover.ledger.execution.abandoned import Abandoned
from holdover.ledger.execution.attempts import Claim
from holdover.ledger.execution.waits import Ended
from holdover.ledger.fleet.restores import Restore
from holdover.ledger.state import leaked_secrets
from holdover.ledger.state.branches import Fork
from holdover.tasks.attempt.calls_in_flight import CallsInFlight
from holdover.tasks.attempt.secret_watch import SecretWatch
from holdover.tasks.attempt.services import Services
from holdover.tasks.calls import sizes
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.clock import steady_seconds
from holdover.tasks.concurrency.thread_owners import Owners
from holdover.tasks.endings.kinds import Halt, HandBack
from holdover.tasks.replay.halts import Halts
from holdover.tasks.replay.inheritance import Inheritance
from holdover.tasks.replay.paths import Paths
from holdover.tasks.replay.places import Places
from holdover.tasks.replay.replies import Replies
from holdover.tasks.replay.wait_keys import WaitKeys
from holdover.tasks.streams.recorder import Recorder
from holdover.telemetry.log import log


class Tools(Protocol):
    @property
    def of_servers(self) -> Mapping[str, Target]: ...

    def find(self, name: str) -> Target | None: ...

    def names(self) -> set[str]: ...


class Attempt:
    # The attempts of this process whose graphs are running now.
    running: ClassVar[set["Attempt"]] = set()

    def __init__(self, claim: Claim, services: Services, worker: str, valid_until: float) -> None:
        self.claim = claim
        self.lease = claim.lease
        self.services = services
        self.settings = services.config.agents[claim.agent]
        self.log = log.bind(
            operation=self.lease.operation_id, attempt=self.lease.token, worker=worker
        )
        self.halts = Halts()
        self.paths = Paths()
        self.places = Places(self.lease.operation_id, claim.calls)
        self.inheritance = Inheritance(Abandoned())
        self.secret_watch = SecretWatch(
            services.config.environment.secrets(),
            lambda name, value: services.writer.submit(
                leaked_secrets.note, claim.lease, name, value
            ),
        )
        # A bound method would make a cycle, which keeps a finished attempt in memory until the
        # garbage collector runs.
        keep = partial(_keep_reply, services, claim, self.secret_watch)
        self.replies = Replies(claim.replies, keep)
        self.calls = CallsInFlight(services.config.shutdown_seconds)
        self.thread_owners = Owners()
        # By call ID: what servers have returned, until the event loop gets round to recording it.
        self.results_in_hand: dict[str, tuple[CallRecord, Response]] = {}
        # The IDs of the checkpoints that 0.1.0 stored, and that this attempt continues from.
        self.first_release_steps: set[str] = set()
        # Set once the agent's graph is built.
        self.tools: Tools | None = None
        # Set while the graph of a streaming job runs.
        self.stream: Recorder | None = None
        # The heartbeat extends this for as long as the ledger says that the lease is held.
        self.valid_until = valid_until
        self.stopped = asyncio.Event()
        self._has_unrecorded_calls = False
        self._earlier_waits: list[tuple[WaitKeys, Mapping[str, Ended | None]]] = []
        self._began = steady_seconds()

    def note_unrecorded_call(self) -> None:
        if not self._has_unrecorded_calls:
            self._has_unrecorded_calls = True
            self.services.writer.submit(calls.note_unrecorded, self.lease.operation_id)

    async def earlier_waits(self) -> tuple[WaitKeys, Mapping[str, Ended | None]]:
        """The waits of earlier attempts. They are read only when the graph reaches a wait."""
        if not self._earlier_waits:
            read, name = self.services.database.read, self.lease.operation_id
            is_first = self.lease.token == 1
            found = {} if is_first else await asyncio.to_thread(read, waits.of_operation, name)
            self._earlier_waits.append((WaitKeys(found), found))
        # If several waits have read at once, all use the first result.
        return self._earlier_waits[0]

    async def load_inheritance(self) -> None:
        """Reads the calls that forks and restores have hidden, and revives cancelled children."""
        claim, read = self.claim, self.services.database.read
        if claim.has_forks or claim.parent:
            known = await asyncio.to_thread(
                read, abandoned.known_to, claim.thread_id, self.lease.operation_id
            )
            self.inheritance = Inheritance(known, claim.calls.values())
        own = [child_id_for(call.sent_as) for call in claim.calls.values() if call.starts_a_child]
        if children := [*self.inheritance.abandoned.kept_children, *own]:
            await self.services.writer.write(families.follow, self.lease, children)

    @property
    def fork(self) -> Fork | None:
        return self.inheritance.abandoned.fork

    @property
    def restore(self) -> Restore | None:
        """Set if a restore from a backup may have erased calls that the job must not repeat."""
        return self.claim.restore or self.inheritance.abandoned.restore

    def find_target(self, name: str) -> Target | None:
        return self.tools.find(name) if self.tools else None

    def calls_sent_to(self, server: str) -> set[str]:
        """The IDs of the job's calls that may have reached the server, in any attempt."""
        targets = self.tools.of_servers if self.tools else {}
        return {
            call.call_id
            for call in list(self.places.records.values())
            if call.name in targets and targets[call.name].server == server and call.delivered
        }

    def servers_with_lost_sessions(self) -> list[str]:
        servers, claim = self.services.servers, self.claim
        return [
            name
            for name in self.settings.servers
            if servers.has_lost_session(
                name, claim.user, claim.thread_id, partial(self.calls_sent_to, name)
            )
        ]

    def release_sessions(self, *, has_completed: bool) -> None:
        is_last = has_completed and self.claim.thread is None
        self.services.servers.release(self.lease, is_last=is_last)

    def now(self) -> datetime:
        """Estimates the database's time.

        It is never ahead, and lags by at most the time that the claim took.
        """
        return self.claim.claimed_at + timedelta(seconds=steady_seconds() - self._began)

    def set_aside_calls_behind(self, error: BaseException) -> None:
        """Lets the tools whose errors led to `error` run again when the job continues."""
        for call_id in self.places.calls_behind(error):
            self.services.writer.submit(calls.reopen, self.lease, call_id)

    def drop_replies_behind(self, error: BaseException) -> None:
        """Forgets the replies that led only to a read that failed, as they may be the cause."""
        for call_id in self.places.calls_behind(error):
            if (call := self.places.records.get(call_id)) and call.safety.read_only:
                for number in self.replies.drop_loose(call.place.task):
                    self.services.writer.submit(replies.drop, self.lease, number)

    def record_results_in_hand(self) -> list[Future[CallRecord]]:
        """Records what servers have returned, for a worker that exits with its loop blocked.

        Any thread may call it.
        """
        submit = self.services.writer.submit
        return [
            submit(calls.end_round, self.lease, call, sizes.within_limit(response))
            for call, response in list(self.results_in_hand.values())
        ]

    def may_send(self) -> bool:
        return not self.stopped.is_set() and self.holds_lease()

    def holds_lease(self) -> bool:
        return steady_seconds() < self.valid_until

    def stop(self, halt: Halt) -> None:
        """Stops the graph where it is, and sends nothing more. Calls in flight still finish."""
        self.halts.add("", halt)
        self.stopped.set()
        self.calls.hurry()

    def drop(self) -> None:
        """Stops without waiting for local tools, as the job has been cancelled or taken away."""
        self.stop(HandBack())
        self.calls.hurry(at_once=True)


def _keep_reply(
    services: Services, claim: Claim, watch: SecretWatch, number: int, body: bytes
) -> None:
    """Queues the write without waiting, as it commits no later than what depends on the reply."""
    watch.look_at(body)
    services.writer.submit(replies.keep, claim.lease, number, body)
