"""Random runs of all that can happen to the ledger, with the promises checked after each step."""

import tempfile
from itertools import product
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from holdover.ledger import views
from holdover.ledger.calls import recorded
from holdover.ledger.questions import asking
from holdover.ledger.sql import tables
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state import checkpoints
from tests.ledger.driver import Driver
from tests.ledger.model import UNFINISHED
from tests.ledger.moves import World
from tests.support.exploring import SCALE, SEED

THREADS = {"a": "shared", "b": "shared", "c": "own", "d": "shared"}
RUNS = {"sqlite": 12, "postgresql": 5}
QUICK = settings(
    stateful_step_count=70,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


def possible_moves(world):
    """Each move with its weight, and the arguments with which it can be made now."""
    model, workers = world.model, list(world.workers)
    jobs = list(model.jobs.values())
    busy = [flight.attempt for flight in world.flights]
    live = [each for each in world.attempts if model.holds(each.lease) and each not in busy]
    stale = [each for each in world.attempts if not model.holds(each.lease) and each not in busy]
    open_ids = [asked.question_id for job in jobs for asked in job.open.values()]
    # What becomes of suspects is no promise, and has tests of its own.
    spared = {job.worker for job in jobs if job.deaths == 2}
    mortal = [name for name in workers if name not in spared and name in {j.worker for j in jobs}]

    def answers_to(question_ids):
        return [(each, action) for each in question_ids for action in world.seen[each][0].actions]

    return [
        (1, world.submit, THREADS.items()),
        (8, world.claim, product(filter(model.is_due, jobs), workers)),
        (1, world.claim, product(jobs, workers)),
        (1, world.beat, product(workers)),
        (8, world.go_on_with_call, product(live)),
        (3, world.respond, product(world.flights, ["result", "unknown", "not_run"])),
        (2, world.ask, product(live, [1, 2])),
        (1, world.checkpoint, product(live)),
        (1, world.end, product(live, ["failed", "queued", "completed"])),
        (1, world.back_off, product(live)),
        (1, world.go_on_with_call, product(stale)),
        (1, world.ask, product(stale, [1])),
        (1, world.checkpoint, product(stale)),
        (1, world.end, product(stale, ["failed", "queued", "completed"])),
        (6 if world.flights else 1, world.lose, product(mortal)),
        (3, world.answer, answers_to(open_ids)),
        (2, world.answer, answers_to(world.seen)),
        (3, world.let_questions_lapse, product([True, False] if open_ids else [])),
        (1, world.cancel, product(job for job in jobs if len(world.attempts) > 4)),
        (3, world.retry, product(model.having("failed", "expired"))),
    ]


class Promises(RuleBasedStateMachine):
    def __init__(self, ledger):
        super().__init__()
        self.ledger, self.world = ledger, World(ledger)
        self.model = self.world.model
        for name in "abc":
            self.world.submit(name, THREADS[name])

    def teardown(self):
        self.ledger.database.close()

    # One rule for all moves: Hypothesis switches rules off at random, and then few runs get as
    # far as a late result for a call that was sent twice.
    @rule(random=st.randoms(use_true_random=True))
    def move(self, random):
        moves = [(weight, move, list(ways)) for weight, move, ways in possible_moves(self.world)]
        weights = [weight if ways else 0 for weight, _, ways in moves]
        ((_, move, ways),) = random.choices(moves, weights)
        arguments = random.choice(ways)
        note(f"{move.__name__}{arguments}")
        move(*arguments)

    @invariant()
    def promises_hold(self):
        self.ledger.read(self.check)

    def check(self, tx):
        shown = {each.operation_id: each for each in views.newest_operations(tx, limit=10)}
        rows = {row.operation_id: row for row in tx.execute(tables.operations.select())}
        assert shown.keys() == self.model.jobs.keys()
        for name, job in self.model.jobs.items():
            self.nothing_accepted_is_lost(job, shown[name], rows[name])
            self.waiting_is_free(job, rows[name])
            if job.token:
                self.what_is_known_of_calls_stands(tx, job, shown[name])
                self.an_answer_reaches_only_its_question(tx, job, shown[name])
        self.only_the_lease_holder_has_written(tx)

    def nothing_accepted_is_lost(self, job, shown, row):
        assert (shown.status, shown.attempts, shown.worker) == (job.status, job.token, job.worker)
        assert (shown.result and shown.result.text) == job.result
        assert (row.due_at is not None) == self.model.is_due(job)

    def waiting_is_free(self, job, row):
        if job.status == "waiting_for_input":
            assert job.open
            assert (row.worker_id, row.due_at, row.published_at) == (None, None, None)

    def what_is_known_of_calls_stands(self, tx, job, shown):
        """Whether a send is a blind repeat is checked as it is made."""
        stored = {
            call_id: (len(record.rounds), record.result and record.result["content"][0]["text"])
            for call_id, record in recorded.of_operation(tx, job.name).items()
        }
        assert stored == {name: (len(each.sends), each.result) for name, each in job.calls.items()}
        if job.status not in UNFINISHED:
            unknown = {name for name, each in job.calls.items() if each.is_unknown}
            assert {each.call_id for each in shown.unknown_calls} == unknown

    def an_answer_reaches_only_its_question(self, tx, job, shown):
        in_force = asking.answers_in_force(tx, job.name)
        assert {key: (each.action, each.content) for key, each in in_force.items()} == job.answers
        assert sorted(each.message for each in shown.questions) == sorted(job.open)
        for question in shown.questions:
            asked = job.open[question.message]
            if asked.question_id is None:
                assert question.question_id not in self.world.seen
                asked.question_id = question.question_id
                self.world.seen[question.question_id] = (question, question.message)
            assert question.question_id == asked.question_id

    def only_the_lease_holder_has_written(self, tx):
        for thread in set(THREADS.values()):
            assert checkpoints.last_of_thread(tx, thread) == self.model.checkpoints.get(thread)


def run_machine(kind, databases, tmp_path):
    @seed(SEED)
    def machine():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        return Promises(Driver(databases.empty(kind, folder), folder))

    run_state_machine_as_test(machine, settings=settings(QUICK, max_examples=RUNS[kind] * SCALE))


@pytest.mark.seeded
@pytest.mark.parametrize("kind", RUNS)
def test_the_promises_hold_whatever_happens(kind, migrated_databases, tmp_path):
    run_machine(kind, migrated_databases, tmp_path)


def test_they_break_if_the_fence_ignores_the_token(migrated_databases, tmp_path, monkeypatch):
    fence = Transaction.fence

    def with_any_token(tx, lease):
        held = tx.operation(lease.operation_id)
        return fence(tx, type(lease)(lease.operation_id, held.token, held.worker_id))

    monkeypatch.setattr(Transaction, "fence", with_any_token)
    with pytest.raises(AssertionError, match="A stale lease was let through"):
        run_machine("sqlite", migrated_databases, tmp_path)
