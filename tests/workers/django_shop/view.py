"""What a view would do: save an order and submit its job, in one transaction."""

import sys

import django
import pytest
from celery import _state
from django.db import connection, transaction

from holdover import Client, Conflict, InvalidInput

django.setup()

from tests.workers.django_shop.models import Order  # noqa: E402

with connection.schema_editor() as editor:
    editor.create_model(Order)

client = Client()


def place(name, **options):
    Order.objects.create(name=name)
    job = {"input": {"log": []}, "operation_id": name, "connection": connection}
    return client.submit("teller", **job | options)


with transaction.atomic():
    place("undone")
    transaction.set_rollback(True)
with transaction.atomic():
    operation = place("job", thread="chat")
    assert client.list() == []
    with pytest.raises(Conflict):
        client.submit("teller", "Other", operation_id="job", connection=connection)
assert [each.name for each in Order.objects.filter(name__regex=".")] == ["job"]
assert client.list() == [operation]
with pytest.raises(InvalidInput, match="atomic"):
    client.submit("teller", "Hi", connection=connection)

client.cancel(client.submit("teller", "Published", at="1h").operation_id)
client.cancel(client.submit("teller", "Published").operation_id)
# Django's fixup makes the application's app the default only if there is none yet.
assert (_state.default_app, _state._tls.current_app) == (None, None)
assert "langchain_core" not in sys.modules
