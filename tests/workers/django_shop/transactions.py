"""A node that calls a tool, with or without a transaction around it, and then asks a question."""

# ruff: noqa: E402
import contextlib
from pathlib import Path

import django

django.setup()

from asgiref.sync import async_to_sync
from django.db import connection, transaction
from langchain_core.tools import tool
from langgraph.types import interrupt
from psycopg.sql import SQL

import holdover
from tests.tasks.graphs.shapes import chain
from tests.workers.django_shop.models import Order


def mail(name):
    with Path("mails").open("a") as mails:
        print(name, file=mails)


@tool
def write(name: str) -> None:
    """Send a mail, and then write."""
    mail(name)
    Order.objects.create(name=name)


@tool
@transaction.atomic
def own_atomic(name: str) -> None:
    """Write in a transaction of its own."""
    Order.objects.create(name=name)


@tool
def swallow(name: str) -> None:
    """Hide the error of a write."""
    with contextlib.suppress(Exception):
        Order.objects.create(name=name)


@tool
def on_commit(name: str) -> None:
    """Leave the effect until the commit."""
    transaction.on_commit(lambda: mail(name))


@tool
async def awrite(name: str) -> None:
    """Write from async code."""
    await Order.objects.acreate(name=name)


@tool
def nested(name: str) -> None:
    """Open a transaction around another tool."""
    with transaction.atomic():
        own_atomic.invoke(name)


@holdover.tool(reconcile=lambda call: holdover.Happened("done"))
def reconciled(name: str) -> None:
    """Write, with a reconciler that always finds the effect."""
    Order.objects.create(name=name)


@tool
def read(name: str) -> int:
    """Only read, in several ways."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(SQL("SELECT 1"))
        return len(Order.objects.select_for_update()) + len([*Order.objects.iterator()])


@contextlib.contextmanager
def manual():
    transaction.set_autocommit(False)
    yield
    transaction.commit()


def node(state):
    name = state["log"][0]
    around, called = name.split("-")
    blocks = {"atomic": transaction.atomic, "manual": manual, "bare": contextlib.nullcontext}
    with blocks["bare" if Path("fixed").exists() else around]():
        chosen = globals()[called]
        (async_to_sync(chosen.ainvoke) if chosen.coroutine else chosen.invoke)(name)
        if called in ("read", "reconciled"):
            mail(f"after-{called}")
            Order.objects.create(name=name)
        interrupt("Go on?")
    return {"log": []}


graph = chain(node)
