import json

import pytest

from holdover.producers.event_wording import wording_of
from holdover.records import EventKind

# Every field that some kind of event carries.
DATA = {
    "agent": "clerk",
    "worker": "w1",
    "attempt": 1,
    "input_tokens": 10,
    "output_tokens": 2,
    "tool": "shop__charge",
    "server": "shop",
    "round": 1,
    "progress": 3,
    "outcome": "result",
    "question_id": "q_1",
    "request_type": "approval",
    "action": "accept",
    "message": "Go on?",
    "seconds": 2,
    "source": "op",
    "step": 0,
    "wait": "signal",
    "name": "reply",
    "child": "child_1",
    "status": "completed",
}


@pytest.mark.parametrize("kind", EventKind)
def test_every_kind_has_words_for_the_terminal_and_the_inbox(kind):
    wording = wording_of(kind.value, DATA, json.dumps)
    assert wording is not None
    assert wording.line
    assert wording.title


def test_a_kind_of_another_release_has_none():
    assert wording_of("teleported", DATA, json.dumps) is None
