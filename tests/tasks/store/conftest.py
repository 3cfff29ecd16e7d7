import itertools

import psycopg
import pytest
from langgraph.config import get_store

from tests.support.services import Postgres, programs_with_pgvector
from tests.tasks.graphs.shapes import chain


@pytest.fixture(scope="session")
def pgvector():
    server = Postgres(programs=programs_with_pgvector())
    yield server
    server.remove()


@pytest.fixture
def pgvector_url(pgvector):
    with psycopg.connect(url := pgvector.new_database()) as connection:
        connection.execute("CREATE EXTENSION vector")
    return url


@pytest.fixture(params=["sqlite", "postgresql", "pgvector"])
def each_database(request, project):
    if request.param == "postgresql":
        project.settings["database"] = request.getfixturevalue("postgres").new_database()
    elif request.param == "pgvector":
        project.settings["database"] = request.getfixturevalue("pgvector_url")


@pytest.fixture
def in_a_job(project, deploy, start):
    """Gives what a function of the store returns in a job, each time on a new worker."""
    numbers = itertools.count()

    def in_a_job(use, compiled_in=None, fails=False):
        returned, id = [], f"job-{next(numbers)}"

        def node(state):
            returned.append(use(get_store()))

        deploy(chain(node).compile(store=compiled_in))
        start(id)
        if fails:
            return project.error(id)
        project.text(id)
        return returned[-1]

    return in_a_job
