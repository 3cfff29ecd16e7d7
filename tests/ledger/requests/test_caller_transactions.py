import psycopg
import pytest
from psycopg.rows import dict_row
from sqlalchemy import create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from holdover import AsyncClient, Conflict, InvalidInput
from holdover.ledger.connection import schema
from holdover.ledger.execution import sweeps
from tests.ledger.driver import Driver
from tests.support.docs import example

ASYNC_DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+psycopg"}
only_postgresql = pytest.mark.parametrize("migrated_url", ["postgresql"], indirect=True)


@pytest.fixture
def engine(ledger):
    """The application's own, with none of Holdover's settings."""
    engine = create_engine(ledger.database.url)
    yield engine
    engine.dispose()


def submit(client, connection, name="op", prompt="Hi", **options):
    return client.submit("clerk", prompt, operation_id=name, connection=connection, **options)


def names(client):
    return sorted(each.operation_id for each in client.list())


def next_sweep(ledger):
    return ledger.read(sweeps.unpublished, "run", 0)


@pytest.mark.parametrize("opened", [lambda engine: engine.connect(), Session])
def test_the_job_exists_only_after_the_commit(client, engine, ledger, opened):
    with opened(engine) as connection:
        submit(client, connection, "undone")
        connection.rollback()
        assert submit(client, connection).status == "queued"
        assert names(client) == []
        connection.commit()
    assert names(client) == next_sweep(ledger) == ["op"]


def test_the_manuals_example(client, engine):
    with engine.begin() as connection:
        connection.execute(text("CREATE TEMPORARY TABLE orders (id integer)"))
    given = {"client": client, "engine": engine, "text": text}
    exec(example("docs/how-to/submitting.md", "engine.begin"), given)
    assert names(client) == ["ship-17"]


def test_a_refusal_or_a_savepoint_undoes_only_its_own_part(client, engine, ledger):
    with engine.begin() as connection:
        submit(client, connection, "a")
        with pytest.raises(Conflict):
            submit(client, connection, "a", "Other", thread="t")
        with connection.begin_nested() as savepoint:
            submit(client, connection, "b")
            savepoint.rollback()
        submit(client, connection, "c")
    assert names(client) == ["a", "c"]
    assert ledger.everything()["holdover_threads"] == []


def test_replacing_is_part_of_the_transaction(client, engine, ledger):
    submit(client, None, "a", thread="t")
    with engine.connect() as connection:
        submit(client, connection, "b", thread="t", replace=True)
        assert ledger.status("a") == "queued"
        connection.commit()
    assert (ledger.status("a"), next_sweep(ledger)) == ("cancelled", ["b"])


def test_another_ledger_is_refused(client, request, ledger, tmp_path):
    url = "sqlite:///other.db"
    if ledger.url.startswith("postgresql"):
        url = request.getfixturevalue("postgres").new_database()
    with Driver(url, tmp_path) as other:
        schema.migrate(other.database)
        with other.database.engine.begin() as connection:
            with pytest.raises(InvalidInput, match="does not reach"):
                submit(client, connection)
            assert connection.scalar(text("SELECT count(*) FROM holdover_operations")) == 0


def test_what_has_no_transaction_is_refused(client, engine):
    with pytest.raises(InvalidInput, match="not Engine"):
        submit(client, engine)
    autocommitting = engine.execution_options(isolation_level="AUTOCOMMIT")
    with autocommitting.connect() as connection, pytest.raises(InvalidInput, match="autocommit"):
        submit(client, connection)


@only_postgresql
def test_the_callers_settings_stay(client, engine):
    settings = text("SELECT name, setting FROM pg_settings")
    with engine.begin() as connection:
        before = connection.execute(settings).all()
        submit(client, connection)
        assert connection.execute(settings).all() == before


@only_postgresql
def test_an_old_snapshot_may_not_judge_a_thread(client, engine):
    with engine.execution_options(isolation_level="REPEATABLE READ").begin() as connection:
        with pytest.raises(InvalidInput, match="READ COMMITTED"):
            submit(client, connection, "threaded", thread="t")
        submit(client, connection)
    assert names(client) == ["op"]


@pytest.mark.anyio
@pytest.mark.parametrize("opened", [lambda engine: engine.connect(), AsyncSession])
async def test_async_connections_join_too(client, ledger, opened):
    url = ledger.database.url
    engine = create_async_engine(url.set(drivername=ASYNC_DRIVERS[url.get_backend_name()]))
    async with AsyncClient(client.config) as producer, opened(engine) as connection:
        await submit(producer, connection, "undone")
        await connection.rollback()
        await submit(producer, connection)
        await connection.commit()
    await engine.dispose()
    assert names(client) == ["op"]


@only_postgresql
def test_psycopgs_connection_joins_and_stays_as_it_was(client, ledger):
    with psycopg.connect(libpq_url(ledger), row_factory=dict_row) as connection:
        submit(client, connection, "undone")
        connection.rollback()
        submit(client, connection, thread="t")
        with pytest.raises(Conflict):
            submit(client, connection, prompt="Other")
        assert names(client) == []
        connection.commit()
        connection.autocommit = True
        with pytest.raises(InvalidInput, match="autocommit"):
            submit(client, connection, "refused")
        with connection.transaction():
            submit(client, connection, "within")
        with connection.transaction():
            connection.execute("SET TRANSACTION READ ONLY")
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                submit(client, connection, "unwritten")
        assert connection.execute("SELECT 1 AS one").fetchone() == {"one": 1}
    assert names(client) == ["op", "within"]


@pytest.mark.anyio
@only_postgresql
async def test_psycopgs_async_connection_joins(client, ledger):
    connection = await psycopg.AsyncConnection.connect(libpq_url(ledger))
    async with AsyncClient(client.config) as producer, connection:
        await submit(producer, connection, "undone")
        await connection.rollback()
        await submit(producer, connection)
        assert names(client) == []
    assert names(client) == ["op"]


def libpq_url(ledger):
    return ledger.database.url.set(drivername="postgresql").render_as_string(hide_password=False)
