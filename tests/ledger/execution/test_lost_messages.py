from holdover.ledger import queues
from holdover.ledger.execution import attempts, sweeps
from holdover.ledger.requests import controls, submissions
from tests.ledger.driver import job


def sweep(ledger, length, queue="run"):
    """The operations that a sweep publishes when the queue holds `length` messages."""
    ledger.take_messages()
    ledger.write(sweeps.publish_again, ledger.read(sweeps.unpublished, queue, length))
    return [operation_id for operation_id, _ in ledger.take_messages()]


def test_a_lost_message_is_published_again(ledger):
    ledger.submit()
    ledger.pass_time(60)
    assert sweep(ledger, length=0) == ["op"]


def test_a_message_on_its_way_is_not_published_again(ledger):
    def submit_and_look(tx):
        submissions.submit(tx, [job()])
        tx.now = tx.after(1)
        return sweeps.unpublished(tx, "run", 0)

    assert ledger.write(submit_and_look) == []


def test_a_queue_that_is_merely_long_gets_no_more_messages(ledger):
    ledger.write(submissions.submit, [job(f"op{n}") for n in range(50)])
    ledger.pass_time(3600)
    assert sweep(ledger, length=50) == []


def test_of_a_long_queue_only_as_many_as_were_lost_are_published_oldest_first(ledger):
    for name in "abcde":
        ledger.submit(name)
    ledger.pass_time(60)
    assert sweep(ledger, length=3) == ["a", "b"]


def test_two_sweepers_that_saw_the_same_loss_publish_once(ledger):
    ledger.submit()
    ledger.pass_time(60)
    lost, _ = ledger.read(sweeps.unpublished, "run", 0), ledger.take_messages()
    ledger.write(lambda tx: [sweeps.publish_again(tx, lost) for _ in range(2)])
    assert ledger.take_messages() == [("op", "run")]


def test_an_operation_taken_since_the_look_is_not_published(ledger):
    ledger.submit("claimed")
    ledger.submit("cancelled")
    ledger.pass_time(60)
    lost, _ = ledger.read(sweeps.unpublished, "run", 0), ledger.take_messages()
    ledger.claim("claimed")
    ledger.write(controls.cancel, "cancelled", None)
    ledger.write(sweeps.publish_again, lost)
    assert (len(lost), ledger.take_messages()) == (2, [])


def test_a_job_is_passed_on_once_to_its_agents_queue_and_is_looked_after_there(ledger):
    ledger.submit(agent="a.b/c")
    ledger.take_messages()
    own = queues.of_agent("a.b/c", "run")
    assert (ledger.claim(), ledger.claim()) == (None, None)
    assert ledger.take_messages() == [("op", own)]
    ledger.pass_time(60)
    assert ledger.read(sweeps.queues_with_due, queues.served_by(["clerk"])) == []
    assert ledger.read(sweeps.queues_with_due, queues.served_by(["a.b/c"])) == [own]
    assert (sweep(ledger, 0), sweep(ledger, 0, own)) == ([], ["op"])
    assert ledger.claim(worker=ledger.new_worker(agents=["a.b/c"]))


def test_a_retry_is_published_when_it_is_due(ledger):
    ledger.write(attempts.back_off, ledger.start(), "busy", 300, 900)
    assert not ledger.read(sweeps.queues_with_due, ["resume"])
    assert sweep(ledger, 0, "resume") == []
    ledger.pass_time(301)
    assert ledger.read(sweeps.queues_with_due, ["resume"])
    assert sweep(ledger, 0, "resume") == ["op"]


def test_a_large_batch_is_published_as_the_queue_drains(ledger):
    names = [f"op{n}" for n in range(1200)]
    ledger.write(submissions.submit, [job(name) for name in names])
    first = [operation_id for operation_id, _ in ledger.take_messages()]
    ledger.pass_time(60)
    assert sweep(ledger, length=len(first)) == []
    ledger.write(lambda tx: [controls.cancel(tx, op.operation_id, None) for op in tx.lock(first)])
    assert first + sweep(ledger, length=0) == names


def test_a_loss_is_seen_though_newer_messages_keep_the_queue_busy(ledger):
    ledger.submit("lost")
    ledger.pass_time(60)
    ledger.submit("newer")
    assert sweep(ledger, length=1) == ["lost"]
