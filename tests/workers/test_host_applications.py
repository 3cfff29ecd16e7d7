"""A worker is a guest in an application that has Django, or a Celery app, of its own."""

import json
import subprocess
import sys
from collections import Counter

import psycopg
import pytest
from kombu import Connection
from sqlalchemy import make_url

from tests.support.processes import until
from tests.support.project import completed, environment

SHOP = "tests.workers.django_shop"
WORKERS = {
    "holdover": ["holdover", "worker"],
    "celery": ["celery", "-A", "holdover.workers", "worker", "--loglevel", "info"],
}


def django_variables(database_url):
    url = make_url(database_url)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.database}
    if url.get_backend_name() != "sqlite":
        database |= {"ENGINE": "django.db.backends.postgresql", "HOST": url.host, "PORT": url.port}
        database |= {"USER": url.username, "OPTIONS": {"application_name": "shop"}}
    return {"DJANGO_SETTINGS_MODULE": f"{SHOP}.settings", "SHOP_DATABASE": json.dumps(database)}


def run_view(project, variables):
    project.client  # noqa: B018 - the ledger must exist
    command = [sys.executable, "-m", f"{SHOP}.view"]
    subprocess.run(command, cwd=project.folder, env=environment() | variables, check=True)


def receipts(broker_url):
    with Connection(broker_url) as broker, broker.SimpleQueue("celery", no_ack=True) as queue:
        return Counter(queue.get().payload[0][0] for _ in range(queue.qsize()))


def test_django_submits_in_its_transaction_on_sqlite(project):
    project.settings["database"] = url = f"sqlite:///{project.folder / 'shop.db'}"
    run_view(project, django_variables(url))
    assert project.client.status("job").status == "queued"


@pytest.mark.parametrize("command", WORKERS)
def test_a_django_project_keeps_its_tasks_and_leaks_no_connection(
    project, on_servers, redis, command
):
    database, their_broker = project.settings["database"], redis.url.removesuffix("0") + "1"
    project.agent["factory"] = f"{SHOP}.agent:build"
    project.settings["authorize"] = f"{SHOP}.agent:authorize"
    variables = django_variables(database)
    variables |= {"CELERY_BROKER_URL": their_broker, "CELERY_RESULT_BACKEND": their_broker}
    run_view(project, variables)
    worker = project.spawn("worker", *WORKERS[command], **variables)
    operation = project.wait()
    completed(operation)
    assert operation.result.output == {"log": ["node", "tool", "pool", "pool", 8]}
    once = ["factory", "node", "hook", "tool", "loop", "async"]
    assert receipts(their_broker) == dict.fromkeys(once, 1) | {"pool": 2}
    assert "receipt" not in worker.output
    with psycopg.connect(database, autocommit=True) as observer:
        theirs = "SELECT pid FROM pg_stat_activity WHERE application_name = 'shop'"
        until(lambda: not observer.execute(theirs).fetchall(), "Django's connections to close")


PROGRAM = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from celery import Celery, current_app, shared_task
from holdover.config import load_config
from holdover.tasks.agents.guest import prepare_process
from holdover.workers.celery.app import worker_app

def on_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()

@shared_task
def early(): ...

if sys.argv[1] == "before":
    theirs = Celery("shop")
ours = worker_app(load_config())
ours.set_current(), ours.set_default(), ours.finalize()
prepare_process(load_config())
if sys.argv[1] == "after":
    current_app.main
    theirs = Celery("shop")
if sys.argv[1] == "on a thread":
    theirs = on_a_thread(lambda: Celery("shop"))

@shared_task
def late(): ...

on_a_thread(lambda: Celery("made by a job"))
assert early.app is on_a_thread(lambda: late.app) is theirs
assert {name.partition(".")[0] for name in ours.tasks} == {"celery", "holdover"}
"""


@pytest.mark.parametrize("made", ["before", "after", "on a thread"])
def test_their_celery_app_is_current_whenever_it_is_made(project, made):
    project.config()
    subprocess.run([sys.executable, "-c", PROGRAM, made], cwd=project.folder, check=True)
