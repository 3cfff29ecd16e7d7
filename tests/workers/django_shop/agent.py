# ruff: noqa: E402
import django

django.setup()

from asgiref.sync import sync_to_async
from celery import current_app
from celery.result import assert_will_not_block
from langchain_core.runnables import RunnableLambda

import holdover
from tests.tasks.graphs.shapes import chain
from tests.workers.django_shop import celery_app
from tests.workers.django_shop.models import Order
from tests.workers.django_shop.tasks import receipt

# Or the garbage collector might close what a thread has left open.
held = []


def order(name):
    Order.objects.create(name=name)
    held.append(django.db.connection.connection)
    receipt.delay(name)
    return name


def authorize(call):
    order("hook")
    return True


@holdover.tool
def buy() -> str:
    """Order something."""
    return order("tool")


def on_a_thread(state):
    assert current_app._get_current_object() is celery_app.app
    assert_will_not_block()
    pooled = RunnableLambda(order).batch(["pool", "pool"])
    return {"log": [order("node"), buy.invoke({}), *pooled]}


async def on_the_loop(state):
    receipt.delay("loop")
    await sync_to_async(order)("async")
    # This cursor lives on the server, and so needs its connection to stay open between chunks.
    return {"log": [len([each async for each in Order.objects.aiterator(chunk_size=1)])]}


async def build(tools):
    await sync_to_async(order)("factory")
    return chain(on_a_thread, on_the_loop)
