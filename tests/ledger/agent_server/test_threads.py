import pytest

from holdover.errors import NotFound
from holdover.ledger.agent_server import threads
from holdover.ledger.agent_server.scopes import Scope


def test_a_thread_never_inherits_the_state_of_one_from_another_door(ledger, client):
    read, write = ledger.database.read, ledger.database.write
    client.submit("clerk", "Hello", user="ann", thread="chat")
    native = read(threads.get, "chat", Scope("ann"))
    assert (native.thread, native.agent, native.status) == ("chat", "clerk", "busy")
    for stranger in (Scope("bob"), Scope(is_from_auth=True)):
        with pytest.raises(NotFound):
            read(threads.get, "chat", stranger)

    made = write(threads.create, "chat", "bob", {"a": 1})
    assert made.thread != "chat"
    assert read(threads.get, "chat", Scope("bob")) == made
    assert write(threads.create, "chat", "ann", {}) is None
    write(threads.merge_metadata, made, {"a": True, "b": [1]})
    assert read(threads.get, "chat", Scope()).metadata == {"a": True, "b": [1]}
