"""Starts each peer with servers of its own, submits to it, and knows when it has stored all."""

from collections.abc import Sequence
from typing import Any

import psycopg
from celery import Celery
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient

from benchmarks.load.agent import Plan
from benchmarks.load.systems import Holdover, System, connect
from benchmarks.peers import environment
from benchmarks.stack import Stack
from tests.support.processes import PATIENCE_SECONDS, free_port


def _api_client(stack: Stack, port: int, key: str | None) -> SyncLangGraphClient:
    client = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=key, timeout=PATIENCE_SECONDS)
    stack.close_at_exit(client.close)
    return client


def _start_run(client: SyncLangGraphClient, prompt: str) -> None:
    thread = client.threads.create()["thread_id"]
    client.runs.create(thread, "agent", input={"messages": [{"role": "user", "content": prompt}]})


class HoldoverApi(Holdover):
    """Takes its jobs as runs of the Agent Server's API."""

    def __init__(self, name: str, stack: Stack, concurrency: int) -> None:
        super().__init__(name, stack, concurrency)
        port = free_port()
        self.services["api"] = stack.serve(port, **self._variables)
        self._api = _api_client(stack, port, stack.operator_key())

    def _agent_settings(self, stack: Stack, factory: str) -> dict[str, Any]:
        settings = super()._agent_settings(stack, factory)
        graph = settings["agents"]["agent"].pop("factory")
        return settings | {"langgraph_file": stack.langgraph_file(agent=graph)}

    def submit(self, job: str, plan: Plan) -> None:
        _start_run(self._api, plan.prompt(job))

    submit_many = System.submit_many


class _Peer(System):
    def __init__(self, name: str, stack: Stack) -> None:
        super().__init__(name, stack, tools=2)
        postgres, redis = stack.start_services()
        self.services = {"database": postgres.process, "broker": redis.process}
        self._database, self._broker = postgres.new_database(), redis.url
        self._variables |= {
            "DATABASE_URL": self._database,
            "REDIS_URL": self._broker,
            "MCP_URL": self._url,
        }
        self._connection = psycopg.connect(self._database, autocommit=True)
        stack.close_at_exit(self._connection.close)

    def _until_no_row(self, query: str) -> None:
        self.until(lambda: not self._connection.execute(query).fetchone(), "the last commit")


class TunedCelery(_Peer):
    def __init__(self, name: str, stack: Stack, concurrency: int) -> None:
        super().__init__(name, stack)
        command = environment.command("celery_worker", concurrency)
        self.worker = stack.run("worker", command, self._variables)
        self._app = Celery(broker=self._broker, set_as_current=False)
        stack.close_at_exit(self._app.close)

    def submit(self, job: str, plan: Plan) -> None:
        self._app.send_task("job", [job, plan.prompt(job)])

    def finish(self, jobs: Sequence[str], plan: Plan) -> None:
        super().finish(jobs, plan)
        for job in jobs:
            self.first("stored", job)


class Dbos(_Peer):
    def __init__(self, name: str, stack: Stack, concurrency: int) -> None:
        super().__init__(name, stack)
        del self.services["broker"]
        # DBOS fills free slots only when it polls, so it gets twice as many slots.
        command = environment.command("dbos_worker", 2 * concurrency)
        self.worker = stack.run("worker", command, self._variables)
        self.first("ready", "")
        port = free_port()
        client = stack.run("client", environment.command("dbos_client", port), self._variables)
        self._socket = connect(stack, client, port)

    def submit(self, job: str, plan: Plan) -> None:
        self.submit_many([job], plan)

    def submit_many(self, jobs: Sequence[str], plan: Plan) -> None:
        self._socket.sendall("\t".join(map(plan.prompt, jobs)).encode() + b"\n")

    def finish(self, jobs: Sequence[str], plan: Plan) -> None:
        super().finish(jobs, plan)
        self._until_no_row("SELECT 1 FROM dbos.workflow_status WHERE status <> 'SUCCESS' LIMIT 1")


class Aegra(_Peer):
    """One process is both its API and its worker."""

    def __init__(self, name: str, stack: Stack, concurrency: int) -> None:
        super().__init__(name, stack)
        port = free_port()
        project = stack.langgraph_file(agent=f"{environment.AEGRA_GRAPH}:graph")
        settings = {
            "AEGRA_CHECKPOINT_DURABILITY": "sync",
            "LOG_LEVEL": "WARNING",
            "N_JOBS_PER_WORKER": str(concurrency),
            "REDIS_BROKER_ENABLED": "true",
            "WORKER_COUNT": "1",
        }
        command = [environment.AEGRA, "serve", "--host", "127.0.0.1", "--port", port, "-c", project]
        self.worker = stack.run("worker", command, self._variables | settings, cwd=stack.folder)
        self.worker.wait_for_port(port)
        self._api = _api_client(stack, port, None)

    def submit(self, job: str, plan: Plan) -> None:
        _start_run(self._api, plan.prompt(job))

    def finish(self, jobs: Sequence[str], plan: Plan) -> None:
        super().finish(jobs, plan)
        self._until_no_row("SELECT 1 FROM runs WHERE status <> 'success' LIMIT 1")
