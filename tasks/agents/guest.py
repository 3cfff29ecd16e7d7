"""Readies a process to run an application's code, before any of that is imported."""

import functools

from langchain_core.runnables.config import ContextThreadPoolExecutor

from holdover.config import Config
from holdover.config.imports import enter_project
from holdover.tasks.agents import celery_apps
from holdover.tasks.agents.trace_secrets import hide_secrets_of
from holdover.tasks.attempt.thread_nodes import ThreadNodes
from holdover.tasks.concurrency import django_connections, thread_owners


def prepare_process(config: Config) -> None:
    enter_project(config)
    _install()
    hide_secrets_of(config)


@functools.cache
def _install() -> None:
    celery_apps.install()
    thread_owners.install(ThreadNodes())
    django_connections.close_after_each_task_of(ContextThreadPoolExecutor)
