import csv
import io

import pytest

from holdover import AsyncClient
from tests.producers.web.served import served

__all__ = ["served"]

MONDAY = {"batch": "monday"}


def names(operations):
    return [each.operation_id for each in operations]


@pytest.mark.anyio
async def test_over_http_a_user_selects_only_their_own(served):
    async with AsyncClient(served.url, api_key=served.key("ann")) as ann:
        jobs = [
            {"operation_id": f"n{n}", "agent": "clerk", "prompt": "Hi", "labels": MONDAY}
            for n in range(250)
        ]
        await ann.submit_many(jobs)
        served.project.client.submit("clerk", "Hi", operation_id="bo's", user="bo", labels=MONDAY)
        assert names(await ann.list(labels=MONDAY, limit=1)) == ["n249"]
        assert (await ann.cancel_many(labels=MONDAY, dry_run=True)).changed == 0
        assert (await ann.cancel_many(labels=MONDAY)).changed == 250
        exported = [each async for each in ann.export(labels=MONDAY)]
    assert names(exported) == [job["operation_id"] for job in jobs]
    assert served.ledger.status("bo's") == "queued"
    table = served.api(served.key("bo")).get("/api/export").text
    assert [row["operation_id"] for row in csv.DictReader(io.StringIO(table))] == ["bo's"]
