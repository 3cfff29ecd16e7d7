"""Corrects what Flower believes of tasks and workers.

To Celery, a task that returns is a success, and one whose worker was killed runs for ever.
"""

import ast
import re
import time
from collections import Counter
from typing import Any

from celery import states
from tornado.ioloop import PeriodicCallback

from holdover.broker.settings import task_name
from holdover.cli.flower.ledger import Ledger
from holdover.ledger.fleet.outcomes import LOST, RUNNING, Outcome
from holdover.workers.names import node_name

_PAUSE_MILLISECONDS = 1000
_STATES = {
    RUNNING: states.STARTED,
    "completed": states.SUCCESS,
    "parked": states.SUCCESS,
    "waiting": states.SUCCESS,
    "handed back": states.RETRY,
    "backed off": states.RETRY,
    "cancelled": states.REVOKED,
    "lease lost or cancelled": states.REVOKED,
    "failed": states.FAILURE,
    "expired": states.FAILURE,
    # The job of a lost attempt is queued again. If the loss ends the job, the word is "failed".
    LOST: states.RETRY,
    "skipped: nothing to claim": states.IGNORED,
}
# The counters that Flower's page of workers shows for these states.
_COUNTERS = {states.SUCCESS: "task-succeeded", states.FAILURE: "task-failed"}
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_UNDER_WAY = (states.PENDING, states.RECEIVED, states.STARTED)


def operation_id_of(task: Any) -> str | None:
    """The task's operation ID, or None if Flower missed its arrival or it is not Holdover's."""
    try:
        arguments = ast.literal_eval(task.args or "")
    except (ValueError, TypeError, SyntaxError):
        return None
    match arguments:
        case [str(operation_id)] if not _UNSTORABLE.search(operation_id):
            return operation_id
    return None


class Tracker:
    """Keeps Flower's tasks and workers in step with the ledger.

    Each task gets two attributes: `reported` is what Celery said, and `outcome` is what the ledger
    says.
    """

    def __init__(self, events: Any, ledger: Ledger) -> None:
        self._state, self._ledger = events.state, ledger
        self._tasks = self._state.tasks.data  # Reading through the LRU cache would reorder it.
        self._unsettled = {uuid for uuid, task in self._tasks.items() if task.state in _UNDER_WAY}
        self._is_behind = True
        events.on_event = lambda event: events.io_loop.add_callback(self._take, event)

    def start(self) -> None:
        PeriodicCallback(self._one_pass, _PAUSE_MILLISECONDS).start()

    def _take(self, event: dict[str, Any]) -> None:
        if not event["type"].startswith("task-"):
            self._state.event(event)
            if worker := self._state.workers.get(event["hostname"]):
                worker.is_stopping = event["type"] == "worker-offline"
                if worker.is_stopping:
                    self._note_stopping_workers()
            return
        if known := self._tasks.get(event["uuid"]):
            self._count(known, -1)
            known.state, known.result = _reported(known)
        self._state.event(event)
        if event["type"] in _COUNTERS.values():
            self._state.counter[event["hostname"]][event["type"]] -= 1
        task = self._tasks[event["uuid"]]
        task.reported = task.state, task.result
        self._count(task, +1)
        earlier = getattr(task, "outcome", None)
        self._show(task, earlier if earlier and earlier.is_final else None)
        self._unsettled.add(task.uuid)

    async def _one_pass(self) -> None:
        # The list of running tasks is read until the ledger answers, and again after an outage.
        if self._is_behind or self._ledger.is_failing:
            await self._catch_up()
        self._note_stopping_workers()
        self._note_dead_workers()
        await self._settle()

    async def _catch_up(self) -> None:
        """Adds the tasks that began before Flower listened, so that they can be terminated."""
        running = await self._ledger.running_tasks()
        self._is_behind = running is None
        for each in running or ():
            if (known := self._tasks.get(each.task_id)) and known.args:
                continue
            event = {
                "uuid": each.task_id,
                "hostname": node_name(each.worker, each.host),
                "name": task_name(each.queue),
                "args": repr([each.operation_id]),
                "timestamp": each.started_at.timestamp(),
                "local_received": None,  # A time here would count as the worker's heartbeat.
                "clock": 0,
            }
            for kind in ("task-received", "task-started"):
                self._take(event | {"type": kind})

    def _note_stopping_workers(self) -> None:
        """Shows a stopping worker as online until its tool calls end. Celery does not wait."""
        tasks = (self._tasks[uuid] for uuid in self._unsettled if uuid in self._tasks)
        running = Counter(task.worker.hostname for task in tasks if _is_running(task))
        for name, worker in self._state.workers.items():
            if is_stopping(worker):
                worker.active = running[name]
                worker.heartbeats[:] = [time.time()] if worker.active else []

    def _note_dead_workers(self) -> None:
        for worker in self._state.workers.values():
            if not worker.alive:
                worker.active = 0

    async def _settle(self) -> None:
        tasks = [self._tasks[uuid] for uuid in self._unsettled if uuid in self._tasks]
        self._unsettled = set()
        found = await self._ledger.outcomes(operations_of(tasks))
        for task in tasks:
            if task.uuid in self._unsettled or task.uuid not in self._tasks:
                continue  # An event arrived during the read, and may be newer than the outcome.
            outcome = getattr(task, "outcome", None) if found is None else found.get(task.uuid)
            is_under_way = _reported(task)[0] in _UNDER_WAY
            if is_under_way and (found is None or not outcome) and not _is_final(outcome):
                outcome = Outcome(LOST, is_final=False) if _has_lost_its_worker(task) else None
            self._show(task, outcome)
            # A worker cannot tell a cancellation from a lost lease, so the ledger must decide.
            is_in_doubt = found is None and task.state == states.REVOKED
            if not _is_final(outcome) and (outcome or is_under_way or is_in_doubt):
                self._unsettled.add(task.uuid)

    def _show(self, task: Any, outcome: Outcome | None) -> None:
        state, result = task.reported = _reported(task)
        if outcome:
            word = outcome.word
        elif state == states.FAILURE:
            word = LOST if task.exception == "worker lost" else "failed"
        else:
            word = (result or "").strip("'")
        # Error texts stay out of Flower's state, which may be saved and would outlive pruning.
        task.outcome = outcome and Outcome(outcome.word, outcome.is_final)
        shown = _STATES.get(word, state), None if word in ("", RUNNING) else word
        if shown != (task.state, task.result):
            self._count(task, -1)
            task.state, task.result = shown
            self._count(task, +1)
            self._state.search_engine.upsert(task)

    def _count(self, task: Any, change: int) -> None:
        if task.worker and task.state in _COUNTERS:
            self._state.counter[task.worker.hostname][_COUNTERS[task.state]] += change


def operations_of(tasks: list[Any]) -> dict[str, str]:
    return {task.uuid: found for task in tasks if (found := operation_id_of(task))}


def is_stopping(worker: Any) -> bool:
    """Whether the worker has begun to stop. This stays true until another takes its name."""
    return getattr(worker, "is_stopping", False)


def _is_running(task: Any) -> bool:
    outcome = getattr(task, "outcome", None)
    return bool(task.worker and outcome and outcome.word == RUNNING)


def _reported(task: Any) -> tuple[str, str | None]:
    return getattr(task, "reported", (task.state, task.result))


def _is_final(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.is_final


def _has_lost_its_worker(task: Any) -> bool:
    """Whether the task's worker is dead, or was restarted under the same name with a new PID."""
    if (worker := task.worker) is None:
        return False
    pid = getattr(task, "pid", None)
    return not worker.alive or (None not in (pid, worker.pid) and pid != worker.pid)
