"""Lands the faults while the traffic runs, waits for the last job, and gathers the evidence."""

import contextlib
import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from benchmarks.soak.faults import FAULTS, Scene, deal
from benchmarks.soak.jobs import TIMEOUT_SECONDS
from benchmarks.soak.judge import Ending, Evidence
from benchmarks.soak.lookout import keep_watch, losses
from benchmarks.soak.losses import Landing
from benchmarks.soak.person import Person
from benchmarks.soak.standstills import Standstills
from benchmarks.soak.traffic import Traffic, all_operations, running_jobs
from benchmarks.soak.world import World
from holdover import Operation, Status

_MOST_JOBS_IN_FLIGHT = 150
# Several times the longest backoff.
_STUCK_SECONDS = 100
_TICK_SECONDS = 0.05
# Jobs finish in bursts, and a burst must not spend several faults on one moment.
_LEAST_GAP_SECONDS = 0.5


class Soak:
    def __init__(
        self, world: World, jobs: int, faults: int, seed: int, say: Callable[[str], None]
    ) -> None:
        self._world = world
        self._say = say
        self._chance = random.Random(f"faults {seed}")
        self._window = min(_MOST_JOBS_IN_FLIGHT, max(jobs // 3, 1))
        # Each is due once so many jobs have finished, which spreads them at any machine's pace.
        spacing = (jobs - self._window) / max(faults, 1)
        self.pending = deque(
            ((at + self._chance.random()) * spacing, name)
            for at, name in enumerate(deal(faults, self._chance))
        )
        self._landings: list[Landing] = []
        self._stop = threading.Event()
        self._landed_at = 0.0
        self._standstills = Standstills()
        self.person = Person(world.plain_log, world.fleet, TIMEOUT_SECONDS, seed)
        self.traffic = Traffic(world, self.person, seed, self._window, self._stop)
        self.traffic.wanted = jobs

    def run(self) -> Evidence:
        traffic = self.traffic
        with self._flowing() as flow:
            while self.pending or traffic.finished < traffic.wanted:
                if flow.done() or time.monotonic() - traffic.progressed_at > _STUCK_SECONDS:
                    break
                self._world.tend()
                if self.pending:
                    # A fault needs jobs to hit, even if that takes more than were asked for.
                    traffic.wanted = max(traffic.wanted, traffic.finished + self._window)
                    self._land_if_due()
                time.sleep(_TICK_SECONDS)
            # A worker that is still frozen could yet wake up and repeat a call.
            while (
                self._world.has_lasting_faults
                or self._world.fleet.awake_seconds(self._landed_at) < TIMEOUT_SECONDS
            ):
                self._world.tend()
                time.sleep(_TICK_SECONDS)
        operations = all_operations(self._world.client)
        children = Counter(each.parent for each in operations)
        endings: dict[str, Ending] = {}
        standstills: dict[str, float] = {}
        # A thread ends as its newest operation does, unless an earlier one is stuck or has failed.
        for each in sorted(operations, key=lambda each: (_went_wrong(each), each.created_at)):
            name = traffic.name_of(each)
            endings[name] = _ending(each, children[each.operation_id])
            seconds = self._standstills.longest.get(each.operation_id, 0)
            standstills[name] = max(standstills.get(name, 0), seconds)
        return Evidence(
            list(traffic.accepted.values()),
            self._world.effects(),
            endings,
            self.person.answers,
            frozenset(self.person.doubted),
            standstills,
            self._world.plain_log.nap_seconds(),
            losses(self._world),
            self._landings,
        )

    @contextlib.contextmanager
    def _flowing(self) -> Iterator[Future[None]]:
        stop = self._stop
        with ThreadPoolExecutor(2) as pool:
            watch = pool.submit(keep_watch, self._world, self._standstills, stop)
            try:
                yield (flow := pool.submit(self.traffic.run))
            finally:
                stop.set()
            flow.result()
            watch.result()

    def _land_if_due(self) -> None:
        due, name = self.pending[0]
        finished = self.traffic.finished
        if finished < due or time.monotonic() < self._landed_at + _LEAST_GAP_SECONDS:
            return
        running = running_jobs(self._world.client)
        if busy := sorted(filter(self._world.fleet.is_working, running)):
            (worker,) = self._chance.choices(busy, [running[each] for each in busy])
            target = f" ({worker}, with {running[worker]})" if name.startswith("worker") else ""
            self._say(f"{finished} finished, {running.total()} running: {name}{target}")
            self._landed_at = time.monotonic()
            began_at = time.time()
            if FAULTS[name](Scene(self._world, worker, self._chance)) is False:
                return
            self.pending.popleft()
            self._landings.append(Landing(name, worker, began_at, time.time()))
            self._landed_at = time.monotonic()


def _went_wrong(operation: Operation) -> bool:
    return operation.status not in (Status.COMPLETED, Status.CANCELLED)


def _ending(operation: Operation, children: int) -> Ending:
    if operation.result:
        return Ending(operation.status, operation.result.text, children)
    return Ending(operation.status, operation.error.message if operation.error else "", children)
