from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from celery import Celery

from holdover.tasks import celery_tasks
from holdover.tasks.celery_tasks import AttemptFailed


def reported(body, outcome):
    """What Celery is told of a message, whose attempt ends with `outcome`."""
    app, attempt = Celery(set_as_current=False), Future()
    celery_tasks.register_tasks(app)
    (attempt.set_exception if isinstance(outcome, Exception) else attempt.set_result)(outcome)
    begun = celery_tasks.begin(SimpleNamespace(begin=lambda *_: attempt), "task", body)
    return celery_tasks.finish(begun, lambda: app.tasks["holdover.run"]("op"))


def test_the_task_gives_how_its_attempt_ended():
    assert reported('[["op"], {}, {}]', "parked") == "parked"


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        ('[["op"], {}, {}]', "failed", "^failed: `holdover status` says why$"),
        ('[["op"], {}, {}]', ValueError("a prompt"), "^broke: the worker's log says why$"),
        ('[[], {"operation_id": "op"}, {}]', "completed", "^refused: "),
    ],
)
def test_the_task_fails_without_quoting_the_error(body, outcome, words):
    with pytest.raises(AttemptFailed, match=words):
        reported(body, outcome)
