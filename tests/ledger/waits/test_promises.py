"""Random runs of waits, signals, children, crashes and cancels, against a model in memory."""

import contextlib
import itertools
import tempfile
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from holdover.errors import Conflict
from holdover.ledger import families, views
from holdover.ledger.execution import attempts, sweeps, waits
from holdover.ledger.requests import controls, signals
from holdover.ledger.waits import awaited
from holdover.ledger.waits.awaited import Awaited
from tests.ledger.driver import DONE, Driver, ask, job
from tests.ledger.test_promises import QUICK
from tests.support.exploring import SCALE, SEED

RUNS = {"sqlite": 12, "postgresql": 4}
# The clock moves by whole ticks, and each span ends between two of them.
TICK = timedelta(seconds=1000)
ENDED = ("completed", "cancelled")
OPEN = object()


@dataclass
class Wait:
    key: str
    kind: str
    ends_at: float | None = None
    children: list = field(default_factory=list)
    outcome: object = OPEN


@dataclass
class Job:
    name: str
    status: str = "queued"
    # Those that its present node has side by side.
    waits: list = field(default_factory=list)
    # Each with the tick at which it came.
    signals: list = field(default_factory=list)
    children: list = field(default_factory=list)


class Waits(RuleBasedStateMachine):
    def __init__(self, ledger):
        super().__init__()
        self.ledger, self.now, self.numbers, self.jobs = ledger, 0, itertools.count(), []

    def teardown(self):
        self.ledger.database.close()

    @rule(random=st.randoms(use_true_random=True))
    def move(self, random):
        self.random = random
        if not self.having("queued", "waiting", "waiting_for_input"):
            self.jobs.append(Job(f"op{next(self.numbers)}"))
            self.ledger.submit(self.jobs[-1].name)
        moves = {self.work: 10, self.signal: 3, self.tick: 2, self.answer: 2, self.cancel: 0.4}
        (move,) = random.choices(list(moves), list(moves.values()))
        note(move.__name__)
        move()
        for each in self.having("waiting"):
            if any(wait.outcome is OPEN and self.has_come(each, wait) for wait in each.waits):
                each.status = "queued"

    @invariant()
    def each_job_is_woken_just_when_it_can_go_on(self):
        shown = self.ledger.read(views.newest_operations, limit=1000)
        assert {each.operation_id: each.status for each in shown} == {
            each.name: each.status for each in self.jobs
        }, "A wake-up was lost or made up"

    def having(self, *statuses):
        return [each for each in self.jobs if each.status in statuses]

    def has_come(self, owner, wait):
        if wait.kind == "child":
            return all(each.status in ENDED for each in wait.children)
        is_over = wait.ends_at is not None and wait.ends_at <= self.now
        return is_over or (wait.kind == "signal" and bool(owner.signals))

    def signal(self):
        target, data = self.random.choice(self.jobs[-4:]), next(self.numbers)
        with pytest.raises(Conflict) if target.status in ENDED else contextlib.nullcontext():
            for _ in range(2):
                self.ledger.write(signals.send, target.name, "reply", data, str(data), None)
            target.signals.append((self.now, data))

    def tick(self):
        self.now += 1
        self.ledger.pass_time(TICK.total_seconds())
        self.ledger.write(sweeps.wake, self.ledger.read(sweeps.to_wake))

    def answer(self):
        for each in self.having("waiting_for_input")[:1]:
            self.ledger.answer(*self.ledger.operation(each.name).questions)
            each.status = "queued"

    def cancel(self):
        waiting = [self.random.choice(self.having("queued", "waiting", "waiting_for_input"))]
        self.ledger.write(controls.cancel, waiting[0].name, None)
        while waiting:
            if (each := waiting.pop()).status not in ENDED:
                each.status = "cancelled"
                waiting += each.children

    def work(self):
        """One attempt, which runs the job's present node from its start."""
        if not (due := self.having("queued")):
            return
        owner = self.random.choice(due)
        lease = self.ledger.claim(owner.name).lease
        if not owner.waits and self.random.random() < 0.35:
            self.ledger.write(attempts.complete, lease, DONE)
            owner.status = "completed"
            return
        kinds = self.random.sample(["time", "signal", "child"], self.random.randint(1, 2))
        owner.waits = owner.waits or [self.plan(owner, kind) for kind in kinds]
        still_open = [each for wait in owner.waits if (each := self.reach(owner, lease, wait))]
        if not still_open or self.random.random() < 0.2:  # It may crash before its step is stored.
            self.ledger.write(attempts.hand_back, lease)
            owner.waits = [] if not still_open and self.random.random() < 0.7 else owner.waits
            return
        asks = [ask(f"k{next(self.numbers)}")] * (self.random.random() < 0.2)
        self.ledger.write(attempts.park, lease, asks, "cp", 10**8, still_open)
        owner.status = "waiting_for_input" if asks else "waiting"

    def plan(self, owner, kind):
        wait = Wait(f"wait{next(self.numbers)}", kind)
        if kind == "child":
            wait.children = [Job(f"{wait.key}-{n}") for n in range(self.random.randint(1, 2))]
            owner.children += wait.children
            self.jobs += wait.children
        elif kind == "time" or self.random.random() < 0.5:
            wait.ends_at = self.now + self.random.choice([0.5, 1.5])
        return wait

    def reach(self, owner, lease, wait):
        names = [each.name for each in wait.children]
        for name in names:
            assert self.ledger.write(families.start, lease, job(name)) is None
        # Were the end not fixed at first, this would move it.
        span = wait.ends_at and abs(wait.ends_at - self.now) * TICK
        wanted = Awaited(
            wait.key, wait.kind, "reply" if wait.kind == "signal" else None, None, names
        )
        found = self.ledger.write(waits.reach, lease, wanted, span, "cp")
        if wait.outcome is OPEN and self.has_come(owner, wait):
            wait.outcome = [each.status for each in wait.children] or None
            in_time = owner.signals and owner.signals[0][0] <= (wait.ends_at or self.now)
            if wait.kind == "signal" and in_time:
                wait.outcome = owner.signals.pop(0)[1]
        assert isinstance(found, Awaited) == (wait.outcome is OPEN)
        if wait.outcome is OPEN:
            return found
        assert wait.outcome == ([each["status"] for each in found.value] if names else found.value)
        return None


def run_machine(kind, databases, tmp_path):
    @seed(SEED)
    def machine():
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        return Waits(Driver(databases.empty(kind, folder), folder))

    run_state_machine_as_test(machine, settings=settings(QUICK, max_examples=RUNS[kind] * SCALE))


@pytest.mark.seeded
@pytest.mark.parametrize("kind", RUNS)
def test_no_wake_up_is_lost_and_no_signal_is_taken_twice(kind, migrated_databases, tmp_path):
    run_machine(kind, migrated_databases, tmp_path)


def test_one_is_lost_if_a_childs_end_goes_unnoticed(migrated_databases, tmp_path, monkeypatch):
    monkeypatch.setattr(awaited, "drop_child", lambda *_: False)
    with pytest.raises(AssertionError, match="A wake-up was lost"):
        run_machine("sqlite", migrated_databases, tmp_path)
