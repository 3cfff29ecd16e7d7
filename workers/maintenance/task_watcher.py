"""Polls servers' tasks for parked jobs, and cancels those whose jobs were cancelled or expired."""

import asyncio
from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future

from holdover.errors import HoldoverError
from holdover.ledger import due_tasks
from holdover.ledger.calls.records import Outcome, Response
from holdover.ledger.due_tasks import DueTask
from holdover.periodic import PeriodicLoop
from holdover.tasks.attempt.services import Services
from holdover.tasks.endings.kinds import Halted
from holdover.tasks.mcp.server_tasks import Method
from holdover.telemetry.log import log

_PAUSE_SECONDS = 1
# A pass takes at most this many tasks, and skips a server with this many requests pending.
_MOST_AT_ONCE = 200


class TaskWatcher(PeriodicLoop):
    """Wakes a job only when its task has changed, so a long task does not lengthen the history."""

    pauses_first = True

    def __init__(self, services: Services, agents: Collection[str], worker: str) -> None:
        super().__init__("task-watcher", log.bind(worker=worker), _PAUSE_SECONDS)
        self._services = services
        self._agents = list(agents)
        self._in_flight: dict[DueTask, Future[None]] = {}

    def one_pass(self) -> int:
        """Starts the due requests without waiting, so a silent server delays no other's tasks."""
        self._in_flight = {task: f for task, f in self._in_flight.items() if not f.done()}
        unanswered = Counter(task.server for task in self._in_flight)
        busy = [server for server, count in unanswered.items() if count >= _MOST_AT_ONCE]
        database = self._services.database
        if not database.read(due_tasks.any_due, self._agents, busy):
            return 0
        due = database.write(due_tasks.take_due, self._agents, _MOST_AT_ONCE, busy)
        for task in due:
            if task not in self._in_flight:
                work = self._look_after(task)
                self._in_flight[task] = asyncio.run_coroutine_threadsafe(work, self._services.loop)
        return len(due)

    async def _look_after(self, task: DueTask) -> None:
        try:
            await (self._cancel(task) if task.is_unwanted else self._poll(task))
        except Exception:
            self._log.exception("a task is left for the next pass", operation=task.operation_id)

    async def _poll(self, task: DueTask) -> None:
        state = await self._request("tasks/get", task)
        # A failed poll is news too: the job backs off, and shows why.
        if state is None or state.outcome is not Outcome.TASK or state.body["requests"]:
            await self._services.writer.write(due_tasks.wake, task.operation_id, task)

    async def _cancel(self, task: DueTask) -> None:
        reply = await self._request("tasks/cancel", task)
        its_log = self._log.bind(operation=task.operation_id, call=task.call_id, server=task.server)
        if reply is None or reply.outcome is Outcome.NOT_RUN:
            its_log.warning("a task could not be cancelled on its server")
            return
        await self._services.writer.write(due_tasks.note_cancelled, task.operation_id, task)
        its_log.info("task cancelled")

    async def _request(self, method: Method, task: DueTask) -> Response | None:
        """Sends a request about the task. Returns None if the server cannot be used."""
        if task.server not in self._services.config.servers:
            return None
        try:
            with self._services.servers.use(task.server, task.user) as server:
                return await server.about_task(method, task.task_id, {}, lambda: self.is_running)
        except (Halted, HoldoverError):
            return None
