"""Replacing every worker in turn, under load."""

import itertools
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.forks import Fork
from holdover import Status
from tests.support.processes import until
from tests.support.project import call, completed

# More jobs than the workers have slots for, so that none of them idles.
_AT_ONCE = 10


@pytest.fixture
def start_worker(project, on_servers):
    """Forks, which need no time for imports. Each reads the config as it is then."""

    def start(name):
        project.client  # noqa: B018 - the ledger must exist
        log, config = project.folder / f"{name}.log", project.config().path
        project.processes.append(worker := Fork(log, "benchmarks.preloaded:work", config, name, 2))
        project.ready(worker)
        return worker

    return start


def keep_busy(project, jobs, enough):
    """Each job makes two calls that are not safe to repeat."""
    numbers = itertools.count()
    while not enough.wait(0.03):
        if sum(len(project.client.list(status=each)) for each in ("queued", "running")) < _AT_ONCE:
            job = f"job-{next(numbers)}"
            project.submit(*(call("transfer", to=f"{job} {n}") for n in (1, 2)), id=job)
            jobs.append(job)


def stop_with_calls_in_flight(project, name, worker):
    """Gives the jobs whose call had had its effect, and no response, when the signal came."""

    def in_flight():
        held = {payee.split()[0] for (payee,) in project.effects("to")[before:]}
        running = project.client.list(status=Status.RUNNING)
        return held & {each.operation_id for each in running if each.worker == name}

    project.journal.close("before-effect")  # Or calls could be held without being counted.
    project.journal.close("after-effect")
    before = len(project.effects())
    project.journal.open("before-effect")
    jobs = until(in_flight, f"a call of {name}")
    worker.send(signal.SIGTERM)
    until(lambda: "worker stopping" in worker.output, "the signal to arrive")
    assert jobs <= in_flight()
    project.journal.open("after-effect")
    until(lambda: worker.exit_code is not None, f"{name} to exit")
    assert worker.exit_code == 0
    return jobs


def test_no_job_fails_and_no_call_is_left_in_doubt(project, start_worker):
    old = {name: start_worker(name) for name in ("old-1", "old-2")}
    project.settings["agents"]["newcomer"] = project.agent
    project.client.config.agents.update(project.config().agents)
    project.client.submit("newcomer", project.plan(call("transfer", to="new")), operation_id="new")

    jobs, interrupted, enough = [], set(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(keep_busy, project, jobs, enough)
        try:
            until(lambda: jobs and project.client.status(jobs[0]).status.finished, "a first job")
            assert project.client.status("new").status is Status.QUEUED
            for number, (name, worker) in enumerate(old.items(), 1):
                start_worker(f"new-{number}")
                interrupted |= stop_with_calls_in_flight(project, name, worker)
        finally:
            enough.set()
        load.result()

    for job in ["new", *jobs]:
        completed(project.wait(job))
        kinds = {event.kind for event in project.client.history(job)}
        assert not kinds & {"asked", "worker_lost"}
    assert Counter(payee for (payee,) in project.effects("to")) == Counter(
        ["new", *(f"{job} {n}" for job in jobs for n in (1, 2))]
    )
    assert all(project.client.status(job).attempts > 1 for job in interrupted)
    assert project.client.status("new").attempts == 1
    stopped = {each.name for each in project.client.workers() if each.status == "stopped"}
    assert stopped == set(old)
