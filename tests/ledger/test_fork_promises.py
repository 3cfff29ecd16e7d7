"""Random runs with forks, faults and pruning. No effect is repeated without a person's approval."""

import contextlib
import itertools
import tempfile
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from holdover.config import ToolConfig
from holdover.errors import Conflict
from holdover.ledger.calls.records import CallRecord, Place, Safety
from holdover.ledger.execution import abandoned, attempts, calls
from holdover.ledger.requests import controls, forking
from holdover.ledger.requests.forking import Forking
from holdover.ledger.retention import passes, pruning
from holdover.ledger.sql.transaction import LeaseLost
from holdover.ledger.state import checkpoints
from holdover.ledger.state.checkpoints import CheckpointRow, Stream
from holdover.tasks.calls import asks, steps
from holdover.tasks.calls.target import Target
from holdover.tasks.endings.kinds import Park
from holdover.tasks.replay.inheritance import Inheritance
from tests.ledger.driver import DONE, Driver, result
from tests.ledger.test_promises import QUICK
from tests.support.exploring import SCALE, SEED

RUNS = {"sqlite": 14, "postgresql": 4}
CHOICES = [("pay", 1), ("pay", 1), ("pay", 2), ("mail", 1)]


@dataclass(eq=False)
class Job:
    """What should be true of an operation, worked out without the ledger."""

    name: str
    order: int
    # For a fork, the order of the operation that it goes back to, and the steps that it kept.
    root: int | None = None
    kept: list = field(default_factory=list)
    # The effects that its thread had had before its step 0. None until that is settled.
    before: set | None = None
    # For each of its own steps: the call that it chose, and the effect that stands for it.
    choices: dict = field(default_factory=dict)
    effects: dict = field(default_factory=dict)
    # The checkpoint at which each step begins, from 0 on.
    checkpoints: list = field(default_factory=list)

    @property
    def branch(self):
        return self.before | {*self.kept, *self.effects.values()} - {None}


@dataclass(frozen=True)
class Effect:
    call_id: str
    choice: tuple
    job: Job


class Forks(RuleBasedStateMachine):
    def __init__(self, ledger):
        super().__init__()
        self.ledger, self.numbers = ledger, itertools.count()
        self.jobs, self.effects, self.flights, self.newest = [], {}, [], None

    @initialize(thread=st.sampled_from(["chat", None]))
    def begin(self, thread):
        self.thread = thread
        self.submit()

    def teardown(self):
        self.ledger.database.close()

    @rule(random=st.randoms(use_true_random=True))
    def move(self, random):
        self.random = random
        moves = {self.work: 12, self.fork: 3, self.respond: 2, self.answer: 4, self.retry: 1}
        moves |= {self.submit: 1 if self.thread else 0, self.prune: 0.3}
        (move,) = random.choices(list(moves), list(moves.values()))
        note(move.__name__)
        move()

    def having(self, *statuses):
        return [job for job in self.jobs if self.ledger.status(job.name) in statuses]

    def submit(self):
        job = Job(f"op{next(self.numbers)}", len(self.jobs))
        with contextlib.suppress(Conflict):
            self.ledger.submit(job.name, thread=self.thread)
            self.jobs.append(job)

    def fork(self):
        old = self.random.choice([job for job in self.jobs if job.checkpoints] or self.jobs[:1])
        last = len(old.checkpoints) - 1 - (self.ledger.status(old.name) == "completed")
        step = self.random.randint(0, max(last, 0))
        root = old.order if old.root is None else old.root
        new = Job(f"fork{next(self.numbers)}", len(self.jobs), root, before=old.before or set())
        try:
            self.ledger.write(forking.fork, Forking(old.name, new.name, step), None)
        except Conflict as refusal:
            assert "pruned" in str(refusal)  # noqa: PT017
            return
        note(f"{old.name} before {step} as {new.name}")
        new.kept = [*old.kept, *map(old.effects.get, range(len(old.kept), step))][:step]
        if step:
            copy = self.ledger.read(checkpoints.last_of_thread, self.thread_id)[0]
            new.checkpoints = [*old.checkpoints[:step], copy]
        self.jobs.append(new)
        self.newest = new
        assert self.having("queued", "running", "waiting_for_input") == [new]

    def retry(self):
        for job in self.having("failed"):
            with contextlib.suppress(Conflict):
                self.ledger.write(controls.retry, job.name, None)

    def prune(self):
        rules = pruning.Rules(self.ledger.read(pruning.ago, timedelta()), (), True)
        newest = self.ledger.operation(self.jobs[-1].name).updated_at
        cutoff = self.ledger.operation(self.random.choice(self.jobs).name).updated_at
        list(passes.prune(self.ledger.database, replace(rules, changed_before=min(cutoff, newest))))

    def answer(self):
        for job in self.having("waiting_for_input"):
            (question,) = self.ledger.operation(job.name).questions
            actions = ["done", "retry"] if question.request_type == "reconcile" else ["accept"]
            self.ledger.answer(question, self.random.choice(actions))

    def respond(self):
        if self.flights:
            lease, call = self.flights.pop(self.random.randrange(len(self.flights)))
            with contextlib.suppress(LeaseLost):
                self.ledger.write(calls.end_round, lease, call, result(call.sent_as))

    def work(self):
        """One attempt, which takes one step at the most."""
        claims = ((job, self.ledger.claim(job.name)) for job in self.having("queued"))
        job, claim = next(((job, claim) for job, claim in claims if claim), (None, None))
        if job is None:
            return
        self.thread_id, ending = claim.thread_id, (attempts.hand_back,)
        if job.before is None:
            job.before = self.newest.branch if self.newest else set()
        self.newest = job
        if not job.checkpoints:
            self.checkpoint(job, claim)
        step = self.take_step(job, claim)
        if isinstance(step, Park):
            ending = attempts.park, step.asks, job.checkpoints[-1], 3600
        elif isinstance(step, steps.Finish):
            self.checkpoint(job, claim)
            ending = self.random.choice([ending] * 4 + [(attempts.complete, DONE)])
        elif self.random.random() < 0.1:
            ending = attempts.fail, "It broke."
        self.ledger.write(ending[0], claim.lease, *ending[1:])

    def checkpoint(self, job, claim):
        name = f"checkpoint{next(self.numbers)}"
        last = self.ledger.read(checkpoints.last_of_thread, claim.thread_id)
        row = CheckpointRow(name, last and last[0], name, job.name, b"state")
        self.ledger.write(checkpoints.put, claim.lease, Stream(claim.thread_id, ""), row)
        job.checkpoints.append(name)

    def take_step(self, job, claim):
        number = len(job.checkpoints) - 1
        tool, amount = job.choices.setdefault(number, self.random.choice(CHOICES))
        place = Place("task", None, job.checkpoints[-1])
        call = CallRecord(f"{job.name}/{number}", place, tool, {"eur": amount}, Safety())
        call = claim.calls.get(call.call_id, call)
        known = self.ledger.read(abandoned.known_to, claim.thread_id, job.name)
        assert claim.has_forks or not (known.calls or known.older_calls)
        inheritance = Inheritance(known, claim.calls.values())
        if not call.rounds and (found := inheritance.take(call, False, lambda _: True)):
            earlier = found.operation_id, found.call.call_id
            call = self.ledger.write(calls.inherit, claim.lease, call, *earlier)
            effect = self.effects[call.sent_as]
            assert effect.choice == (tool, amount)
            assert effect not in job.branch, "One effect stands for two calls"
            job.effects[number] = effect
        target, now = Target(tool, "shop", tool, ToolConfig()), claim.claimed_at
        caution = inheritance.caution(call, is_local=False)
        facts = steps.Facts(
            target, claim.answers, now, claim.lease.token, 0, timedelta(1), caution=caution
        )
        step = steps.next_step(call, facts)
        if isinstance(step, steps.Reconcile):
            return Park([asks.reconcile(call, target, step.doubted)])
        if isinstance(step, steps.Start):
            if asks.approval_key(call) not in claim.answers:
                self.check_that_it_is_no_repeat(job, (tool, amount))
            job.effects[number] = Effect(call.call_id, (tool, amount), job)
            self.effects[call.call_id] = job.effects[number]
        elif isinstance(step, steps.Continue):
            assert (
                claim.answers[asks.reconcile(call, target, call.rounds[-1]).key].action == "retry"
            )
        else:
            return step
        self.flights.append((claim.lease, self.ledger.send(claim.lease, call)))
        if self.random.random() < 0.7:
            self.respond()
        return step

    def check_that_it_is_no_repeat(self, job, choice):
        for effect in set(self.effects.values()) - job.branch:
            is_its_own = job.root is not None and effect.job.order >= job.root
            is_on_record = is_its_own or not self.ledger.operation(effect.job.name).pruned_at
            is_like = effect.choice[0] == choice[0] if is_its_own else effect.choice == choice
            assert not (is_like and is_on_record), f"{job.name} has repeated {effect.call_id}"


def run_machine(kind, databases, tmp_path):
    @seed(SEED)
    def machine():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        return Forks(Driver(databases.empty(kind, folder), folder))

    run_state_machine_as_test(machine, settings=settings(QUICK, max_examples=RUNS[kind] * SCALE))


@pytest.mark.seeded
@pytest.mark.parametrize("kind", RUNS)
def test_no_fork_repeats_an_effect_unasked(kind, migrated_databases, tmp_path):
    run_machine(kind, migrated_databases, tmp_path)


def test_one_does_if_it_knows_only_the_operation_that_was_forked(
    migrated_databases, tmp_path, monkeypatch
):
    left_behind = abandoned._left_behind
    monkeypatch.setattr(
        abandoned, "_left_behind", lambda tx, owners, *rest: left_behind(tx, owners[:1], *rest)
    )
    with pytest.raises(AssertionError, match="has repeated"):
        run_machine("sqlite", migrated_databases, tmp_path)
