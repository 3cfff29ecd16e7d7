"""Replaces the pages of Flower that would fail, be empty or be wrong for Holdover's workers."""

import asyncio
import contextlib
import copy
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from celery import states
from flower.api.tasks import GetQueueLengths
from flower.views import BaseHandler
from flower.views.broker import BrokerView
from flower.views.tasks import TasksDataTable
from flower.views.workers import WorkerView
from tornado import web
from tornado.options import options

from holdover.broker.publisher import Publisher
from holdover.broker.settings import queue_name
from holdover.cli.flower.ledger import Ledger
from holdover.cli.flower.tracker import is_stopping, operation_id_of, operations_of
from holdover.config import Config
from holdover.errors import ConfigError
from holdover.ledger import queues
from holdover.ledger.fleet.outcomes import LOST, Outcome

_MOST_CHARACTERS_IN_LIST = 200


def own_pages(config: Config, ledger: Ledger) -> list[tuple[str, type, dict[str, Any]]]:
    sources = {"config": config, "ledger": ledger}
    pages: list[tuple[str, type, dict[str, Any]]] = [
        ("/worker/(.+)", _WorkerView, {}),
        ("/task/(.+)", _TaskView, sources),
        ("/tasks/datatable", _TaskRows, sources),
        ("/metrics", _NoMetrics, {}),
    ]
    if not options.broker_api:
        counted = {"queues": _Queues(config)}
        pages.append(("/broker", _BrokerView, counted))
        pages.append(("/api/queues/length", _QueueLengths, counted))
    return pages


class _Explaining(BaseHandler):  # type: ignore[misc]
    """Adds the operation's link and the ledger's details to a task."""

    def initialize(self, config: Config, ledger: Ledger) -> None:
        self._config, self._ledger = config, ledger

    def operation(self, task: Any) -> dict[str, str | None]:
        operation_id, url = operation_id_of(task), None
        if operation_id:
            with contextlib.suppress(ConfigError):  # `public_url` names a variable that is unset.
                url = f"{self._config.public_address}/operation?{urlencode({'id': operation_id})}"
        return {"operation_id": operation_id, "operation_url": url}

    async def results(self, tasks: list[Any]) -> dict[str, str | None]:
        """Returns each task's result by its ID.

        An error may quote a prompt, so it needs a login.
        """
        found = None
        if self.settings["access"].has_login:
            others = [task for task in tasks if task.result and task.state != states.SUCCESS]
            found = await self._ledger.outcomes(operations_of(others))
        return {task.uuid: _result(task, (found or {}).get(task.uuid)) for task in tasks}


def _result(task: Any, outcome: Outcome | None) -> str | None:
    word: str | None = task.result
    if outcome and outcome.word == word and outcome.message:
        return f"{word}: {outcome.message}"
    if outcome and outcome.word == word and outcome.by:
        return f"{word} by {outcome.by}"
    if word in ("failed", "backed off", "expired"):
        return f"{word}: the operation's page says why"
    return f"{word}: its worker died or lost its lease" if word == LOST else word


class _TaskView(_Explaining):
    @web.authenticated
    async def get(self, task_id: str) -> None:
        if (known := self.application.events.state.tasks.get(task_id)) is None:
            raise web.HTTPError(404, "Flower has not seen this task, or has forgotten it.")
        task = copy.copy(known)
        if task.state != states.SUCCESS:
            task.succeeded = None  # To Celery, every task that returns has succeeded.
        if task.state != states.FAILURE:
            task.failed = task.exception = None  # A lost attempt reaches Celery as a failure.
        task.result = (await self.results([known]))[task_id]
        self.render(
            "task.html", task=self.format_task(task), read_only=True, **self.operation(known)
        )


class _TaskRows(_Explaining, TasksDataTable):  # type: ignore[misc]
    @web.authenticated
    async def get(self) -> None:
        super().get()
        known = self.application.events.state.tasks.data
        tasks = [known[row["uuid"]] for row in self._table["data"]]
        results = await self.results(tasks)
        for row, task in zip(self._table["data"], tasks, strict=True):
            result = results[task.uuid]
            if result and len(result) > _MOST_CHARACTERS_IN_LIST:
                result = f"{result[:_MOST_CHARACTERS_IN_LIST]}…"
            row.update(self.operation(task), result=result)
        super().write(self._table)

    def write(self, chunk: Any) -> None:
        """Holds back the table that Flower has made, for `get` to add to."""
        if isinstance(chunk, dict):
            self._table = chunk
        else:
            super().write(chunk)


class _WorkerView(WorkerView):  # type: ignore[misc]
    """A worker's page.

    Flower asks the worker for it, so a dead worker's tasks are shown instead.
    """

    @web.authenticated
    async def get(self, name: str) -> None:
        """Asks the worker again, because Flower would show its last reply, however old."""
        worker = self.application.events.state.workers.get(name)
        if worker and (is_stopping(worker) or not worker.alive):
            raise web.HTTPError(404)
        await self.application.update_workers(workername=name)
        await super().get(name)

    def write_error(self, status_code: int, **details: Any) -> None:
        if status_code == 404:
            self.redirect(f"{self.reverse_url('tasks')}?{urlencode({'worker': self.path_args[0]})}")
        else:
            super().write_error(status_code, **details)


class _NoMetrics(web.RequestHandler):
    """Flower's metrics count Celery's events, in which a cancelled attempt has succeeded."""

    def get(self) -> None:
        self.set_status(404)
        self.set_header("Content-Type", "text/plain")
        self.write(
            "Flower's metrics are switched off, because they would miscount Holdover's attempts. "
            "Scrape /metrics on the --monitoring-port of `holdover worker` and `holdover serve`.\n"
        )


class _Queues:
    def __init__(self, config: Config) -> None:
        self._config, self._publisher = config, Publisher(config)

    async def queues(self, names: Sequence[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._count)

    def _count(self) -> list[dict[str, Any]]:
        return [
            {"name": queue_name(self._config, queue), "messages": self._publisher.length(queue)}
            for queue in queues.served_by(self._config.agents)
        ]


class _Counting:
    """Counts the queues' messages for Flower.

    Flower itself cannot count them on the embedded broker, or on RabbitMQ without its management
    API.
    """

    def initialize(self, queues: _Queues) -> None:
        self._queues = queues

    def get_broker(self) -> _Queues:
        return self._queues


class _BrokerView(_Counting, BrokerView):  # type: ignore[misc]
    pass


class _QueueLengths(_Counting, GetQueueLengths):  # type: ignore[misc]
    pass
