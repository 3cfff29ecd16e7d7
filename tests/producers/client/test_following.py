"""Streams and waits, over the ledger and over HTTP."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import Engine, event, func, select, text

from holdover import AsyncClient, Client, Forbidden, InvalidInput, NotFound
from holdover.config import parse_config
from holdover.ledger.auth import identities
from holdover.ledger.connection import schema
from holdover.ledger.execution import attempts
from holdover.ledger.retention import passes, pruning
from holdover.ledger.sql.tables import stream_batches, streams
from holdover.ledger.streams import batches, expiry, listener
from tests.ledger.driver import DONE, Driver, ask
from tests.producers.client.test_client import AGENTS, client, ledger  # noqa: F401
from tests.producers.web.served import served, serving  # noqa: F401
from tests.support.infrastructure import PgBouncer
from tests.support.processes import until
from tests.support.speaker import kinds_in
from tests.support.tcp_proxy import TcpProxy

# ruff: noqa: F811


def started(client, ledger, id="op"):
    client.submit("clerk", "Hello", operation_id=id, user="ann", stream=True)
    return ledger.claim(id).lease


def write(ledger, lease, number):
    part = {"type": "custom", "data": number, "namespace": []}
    ledger.write(batches.append, lease, number, [part], None)


def next_data(parts):
    return next(part.data for part in parts if part.type == "custom")


def client_at(url, folder):
    return Client(parse_config(AGENTS | {"database": url}, folder / "h.toml"))


@pytest.fixture
def on_postgres(postgres, tmp_path):
    with Driver(postgres.new_database(), tmp_path) as driver:
        schema.migrate(driver.database)
        yield driver


def test_a_stream_ends_at_a_question_unless_told_to_go_on(client, ledger):
    lease = started(client, ledger)
    write(ledger, lease, 1)
    write(ledger, lease, 1)  # As after a commit in doubt.
    (question,) = ledger.park(lease, ask())
    assert kinds_in(client.stream("op")) == ["submitted", "claimed", "custom", "asked", "parked"]
    parts = client.stream("op", through_questions=True)
    assert next_data(parts) == 1
    ledger.answer(question)
    ledger.write(attempts.complete, ledger.claim().lease, DONE)
    assert kinds_in(parts)[-1] == "completed"
    with pytest.raises(NotFound):
        next(client.stream("op", user="bob"))
    for cursor in ("7", "99-0-0", "1-1-" + "9" * 20, 3):
        with pytest.raises(InvalidInput):
            next(client.stream("op", after=cursor))


@pytest.mark.anyio
async def test_many_waits_of_many_clients_share_one_listener(client, ledger):
    leases = [started(client, ledger, f"op{n}") for n in range(3)]
    looks = []

    def note(_connection, _cursor, statement, *_):
        looks.append((threading.current_thread().name, statement))

    async with AsyncClient(client.config) as one, AsyncClient(client.config) as other:
        waits = asyncio.gather(*((one, other)[n % 2].wait(f"op{n % 3}") for n in range(90)))
        shared = listener.listener_on(client.backend.database.url, client.config)
        await asyncio.to_thread(until, lambda: len(shared._requests) == 90)
        event.listen(Engine, "before_cursor_execute", note)
        await asyncio.to_thread(until, lambda: len(looks) > 5)
        event.remove(Engine, "before_cursor_execute", note)
        assert {name for name, _ in looks} == {"holdover-listener"}
        for lease in leases:
            ledger.write(attempts.complete, lease, DONE)
        assert [each.result for each in await waits] == [DONE] * 90


def test_a_notification_wakes_a_stream_also_after_its_connection_was_cut(
    on_postgres, tmp_path, monkeypatch
):
    for name in ("_POLL_SECONDS", "_SLOWEST_POLL_SECONDS"):
        monkeypatch.setattr(listener, name, 3600)
    monkeypatch.setattr(listener, "_EAGER_SECONDS", -1)
    listening = "FROM pg_stat_activity WHERE query ~ '^LISTEN' AND datname = current_database()"

    def sql(what):
        return on_postgres.read(lambda tx: tx.execute(text(f"SELECT {what} {listening}")).scalar())

    with client_at(on_postgres.url, tmp_path) as client, ThreadPoolExecutor() as pool:
        lease, parts, pid = started(client, on_postgres), client.stream("op"), None
        shared = listener.listener_on(client.backend.database.url, client.config)
        assert next(parts)
        for number in (1, 2):
            coming = pool.submit(next_data, parts)
            until(lambda old=pid: shared._requests and sql("pid") not in (None, old))
            write(on_postgres, lease, number)
            assert coming.result(30) == number
            pid = sql("pid")
            sql("pg_terminate_backend(pid)")


def test_a_stream_works_behind_a_pooler(postgres, tmp_path):
    pooler = PgBouncer(postgres)
    try:
        with Driver(pooler.new_database(), tmp_path) as ledger:
            schema.migrate(ledger.database)
            with client_at(ledger.url, tmp_path) as client:
                lease, parts = started(client, ledger), client.stream("op")
                for number in (1, 2):
                    write(ledger, lease, number)
                    assert next_data(parts) == number
    finally:
        pooler.remove()


def test_behind_silence_a_wait_times_out_and_a_stream_goes_on(on_postgres, postgres, tmp_path):
    proxy = TcpProxy(postgres.port)
    with client_at(
        on_postgres.url.replace(str(postgres.port), str(proxy.port), 1), tmp_path
    ) as client:
        lease, parts = started(client, on_postgres), client.stream("op")
        assert next(parts)
        proxy.silence_open_connections()
        with pytest.raises(TimeoutError, match="'op'"):
            client.wait("op", timeout=0.1)
        assert client.backend.database.engine.pool.checkedout() == 1  # Its read still hangs.
        write(on_postgres, lease, 1)
        assert next_data(parts) == 1
    proxy.close()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_waits_on_its_own_connections(on_postgres, tmp_path):
    with client_at(on_postgres.url, tmp_path) as client:
        lease, parts = started(client, on_postgres), client.stream("op")
        assert next(parts)
        if (child := os.fork()) == 0:
            try:
                with pytest.raises(TimeoutError):
                    client.wait("op", timeout=0.1)
                (tmp_path / "waiting").touch()
                os._exit(client.wait("op", timeout=30).result != DONE)
            finally:
                os._exit(2)
        until((tmp_path / "waiting").exists)
        on_postgres.write(attempts.complete, lease, DONE)
        assert kinds_in(parts)[-1] == "completed"
        assert os.waitpid(child, 0)[1] == 0


def test_a_stream_is_deleted_an_hour_after_its_job_ends_or_by_pruning(client, ledger):
    def stored():
        count = (select(func.count()).select_from(table) for table in (streams, stream_batches))
        return ledger.read(lambda tx: [tx.execute(each).scalar() for each in count])

    def after(seconds):
        ledger.pass_time(seconds)
        while ledger.write(expiry.delete_expired):
            pass
        return stored()

    write(ledger, pruned := started(client, ledger, "pruned"), 1)
    ledger.write(attempts.complete, pruned, DONE)
    rules = pruning.Rules(ledger.read(lambda tx: tx.after(1)), (), False)
    assert (sum(passes.prune(ledger.database, rules)), stored()) == (1, [0, 0])
    write(ledger, lease := started(client, ledger), 1)
    assert after(5000) == after(1000) == [1, 1]
    ledger.write(attempts.complete, lease, DONE)
    assert (after(3500), after(101)) == ([1, 1], [0, 0])
    assert kinds_in(client.stream("op")) == ["submitted", "claimed", "completed"]


def test_over_http_a_stream_and_a_wait_outlast_the_server(tmp_path):
    for site in serving(tmp_path):
        with Client(site.url, api_key=site.key("ann")) as client, ThreadPoolExecutor() as pool:
            lease, parts = started(client, site.ledger), client.stream("op")
            waiting = pool.submit(client.wait, "op", timeout=60)
            with pytest.raises(TimeoutError):
                client.wait("op", timeout=0.3)
            write(site.ledger, lease, 1)
            seen = [next(parts) for _ in range(3)]
            site.process.kill()
            write(site.ledger, lease, 2)
            site.ledger.write(attempts.complete, lease, DONE)
            site.start()
            assert [*seen, *parts] == list(client.stream("op"))
            assert [
                part.data
                for part in client.stream("op", after=seen[1].cursor)
                if part.type == "custom"
            ] == [1, 2]
            assert waiting.result().result == DONE


@pytest.mark.anyio
async def test_over_http_a_stream_is_its_users_and_ends_with_their_key(served):
    id, _ = served.parked()
    key, secret = served.ledger.write(identities.create_key, "user", "ann", None)
    async with AsyncClient(served.url, api_key=served.key("bob")) as stranger:
        with pytest.raises(NotFound):
            await anext(stranger.stream(id))
    async with AsyncClient(served.url, api_key=secret) as client:
        parts = [part async for part in client.stream(id)]
        assert [part async for part in client.stream(id, after=parts[-1].cursor)] == []
        going_on = client.stream(id, after=parts[-2].cursor, through_questions=True)
        assert await anext(going_on) == parts[-1]
        served.ledger.write(identities.revoke_key, key.key_id)
        with pytest.raises(Forbidden):
            await anext(going_on)


def test_a_stream_ends_with_its_session(served):
    id, _ = served.parked()
    path = f"/api/operations/{id}/stream?through_questions=true"
    with served.browser("ann").stream("GET", path) as response:
        served.ledger.write(identities.end_sessions, "ann")
        body = response.read().decode()
    assert (body.count("id: "), "event: end" in body) == (4, False)
    assert response.headers["x-accel-buffering"] == "no"


def test_the_server_refuses_a_bad_cursor_or_name(served):
    id, _ = served.parked()
    api = served.api(served.key(role="operator"))
    for query in ("after=x", "after=99-0-0", "after=1-1-" + "9" * 20, "user=%00"):
        assert api.get(f"/api/operations/{id}/stream?{query}").status_code == 422
    assert api.get("/api/operations/a%00/stream").status_code == 422
    assert api.get(f"/api/operations/{id}/events?after={2**70}").status_code == 422
