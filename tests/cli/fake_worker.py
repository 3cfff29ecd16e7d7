"""Plays a worker's part, straight on the ledger."""

from holdover import Client
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.ledger.execution import attempts
from holdover.ledger.fleet import workers
from holdover.ledger.questions.asks import Ask
from holdover.records import Result
from tests.support.processes import until

BOOKING = {
    "type": "object",
    "properties": {
        "date": {"type": "string", "format": "date", "description": "The day of travel"},
        "seats": {"type": "integer", "minimum": 1, "maximum": 8},
        "code": {"type": "string"},
    },
    "required": ["date"],
}


def form(schema=BOOKING, message="Book it?", key="form"):
    return Ask(key, "form", message, ["accept", "decline", "cancel"], schema=schema)


def approval(arguments=None, **others):
    return Ask(
        "approval",
        "approval",
        "Run shop__charge?",
        ["accept", "decline"],
        schema={"type": "object", "properties": {"cents": {"type": "integer"}}},
        tool="shop__charge",
        arguments=arguments or {"cents": 40},
        **others,
    )


def reconcile():
    return Ask(
        "doubt", "reconcile", "Did it happen?", ["done", "retry", "fail"], tool="shop__charge"
    )


class FakeWorker:
    def __init__(self, config):
        self.client, self.database = Client(config), Database(config)
        self.identity = workers.Identity("w1", frozenset(["clerk"]), 4)
        schema.migrate(self.database)

    def close(self):
        self.client.close()
        self.database.close()

    def beat(self):
        self.database.write(workers.beat, self.identity, 600, False)

    def submit(self, operation_id="op", **options):
        return self.client.submit("clerk", "hello", operation_id=operation_id, **options)

    def claim(self, operation_id="op"):
        """Waits until the operation has been submitted, and is due."""
        self.beat()
        until(lambda: operation_id in [each.operation_id for each in self.client.list()])
        return until(lambda: self.database.write(attempts.claim, operation_id, self.identity))

    def park(self, *asks, operation_id="op", ttl_seconds=600):
        lease = self.claim(operation_id).lease
        self.database.write(attempts.park, lease, asks, None, ttl_seconds)
        return self.client.status(operation_id).questions

    def ask(self, ask, **options):
        """The ID of a new operation's one question."""
        self.submit(**options)
        return self.park(ask)[0].question_id

    def complete(self, text="All done.", operation_id="op"):
        """Returns the answers that the attempt was given."""
        claim = self.claim(operation_id)
        self.database.write(attempts.complete, claim.lease, Result(text, {}))
        return [(answer.action, answer.content) for answer in claim.answers.values()]

    def fail(self, message="It broke.", operation_id="op"):
        self.database.write(attempts.fail, self.claim(operation_id).lease, message)
