"""Replicas of the shop as processes, and a client that sends single rounds."""

import asyncio
import multiprocessing
import os
import sqlite3
from contextlib import closing

import psycopg
from fastmcp import Client
from mcp import types

from tests.servers.shop import serve
from tests.support.processes import accepts, free_port, until

# Importing FastMCP takes seconds, so replicas are forked from a process that has done it.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.servers.shop", "psycopg", "pytest"])


async def _no_answer(*_):
    raise AssertionError("The test answers questions itself")


def connect(target, token=None):
    return Client(target, auth=token, elicitation_handler=_no_answer)


async def send(target, tool, call_id, *, token=None, permit=None, after=None, **arguments):
    """`after` is a question, which this round accepts."""
    meta = {"holdover/call-id": call_id, "holdover/permit": permit}
    options = {"meta": {key: value for key, value in meta.items() if value is not None}}
    if after:
        answers = {name: types.ElicitResult(action="accept") for name in after.input_requests}
        options |= {"input_responses": answers, "request_state": after.request_state}
    async with connect(target, token) as client:
        return await client.session.call_tool(tool, arguments, allow_input_required=True, **options)


def text(result):
    return result.content[0].text


def is_unknown(result):
    return result.is_error and (result.meta or {}).get("holdover/outcome") == "unknown"


def rows(database, query):
    is_sqlite = database.startswith("sqlite")
    opened = sqlite3.connect(database[10:]) if is_sqlite else psycopg.connect(database)
    with closing(opened) as connection:
        return connection.execute(query).fetchall()


class Shop:
    """What the replicas share."""

    def __init__(self, database, folder):
        self.database, self.folder = database, folder
        self.replicas = []

    def start(self, count):
        new = [Replica(self) for _ in range(count)]
        self.replicas += new
        for replica in new:
            replica.wait()
        return new

    def hold(self, item):
        (self.folder / f"gate-{item}").touch()

    def release(self, item):
        (self.folder / f"gate-{item}").unlink()

    def count(self, item, kind="ran"):
        file = self.folder / f"{kind}-{item}"
        return len(file.read_text()) if file.exists() else 0

    async def has_run(self, item, times=1):
        await asyncio.to_thread(until, lambda: self.count(item) >= times, f"a run for {item}")

    def orders(self, item):
        return rows(self.database, "SELECT item FROM orders").count((item,))

    def close(self):
        for replica in self.replicas:
            replica.kill()


class Replica:
    def __init__(self, shop):
        self.shop, self.port = shop, free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.spawn()

    def spawn(self):
        arguments = (self.port, self.shop.database, self.shop.folder)
        self.process = _FORKS.Process(target=serve, args=arguments, daemon=True)
        self.process.start()

    def wait(self):
        until(lambda: not self.process.is_alive() or accepts(self.port), "a replica")
        assert self.process.is_alive()

    def signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()

    def restart(self):
        self.kill()
        self.spawn()
        self.wait()
