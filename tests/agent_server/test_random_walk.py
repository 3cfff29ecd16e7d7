"""Whatever clients do to a thread, in any order, no refund is paid twice and every run ends."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph_sdk.errors import APIStatusError

from tests.agent_server.conversation import Conversation, decide
from tests.agent_server.deployment import say
from tests.support.processes import until

STEPS = 25


class Walker:
    """It asks for each refund once, and gives no approval that is about an earlier call."""

    def __init__(self, talks, seed, ref):
        self.talks, self.random, self.ref, self.refs = talks, random.Random(seed), ref, []

    def walk(self):
        actions = [self.ask, self.regenerate, self.go_on, self.answer] * 2
        actions += [self.reword, self.edit, self.goto, self.cancel, self.copy, settle]
        for action in [self.ask, *self.random.choices(actions, k=STEPS)]:
            try:
                action(self.random.choice(self.talks[-2:]))
            except APIStatusError as refusal:
                if refusal.status_code not in (404, 409, 422):
                    raise

    def start(self, talk, given=None, **options):
        strategy = self.random.choice(["enqueue", "interrupt", "rollback", "reject"])
        pause = self.random.choice([None] * 6 + [["model"], ["tools"]])
        pause = None if talk.graph == "nested" else pause
        talk.start(given, multitask_strategy=strategy, interrupt_before=pause, **options)
        if self.random.random() < 0.7:
            settle(talk)
            if self.random.random() < 0.7:
                self.answer(talk)

    def checkpoint_of(self, talk):
        return self.random.choice([each["checkpoint"] for each in talk.history(limit=8)] or [None])

    def ask(self, talk, **options):
        self.refs.append(f"{self.ref}n{len(self.refs)}")
        self.start(talk, say(f"refund {self.refs[-1]}"), **options)

    def reword(self, talk):
        self.ask(talk, checkpoint=self.checkpoint_of(talk))

    def regenerate(self, talk):
        self.start(talk, checkpoint=self.checkpoint_of(talk))

    def go_on(self, talk):
        self.start(talk)

    def goto(self, talk):
        self.start(talk, command={"goto": "inner" if talk.graph == "nested" else "model"})

    def answer(self, talk):
        for asked in talk.state()["interrupts"]:
            for request in asked["value"].get("action_requests", ()):
                is_routine = request["description"].startswith("Tool execution requires")
                decision = decide("approve" if is_routine else "reject")["resume"]
                self.start(talk, command={"resume": {asked["id"]: decision}})

    def edit(self, talk):
        talk.edit({"messages": []}, checkpoint=self.checkpoint_of(talk))

    def cancel(self, talk):
        for run in talk.runs()[-1:]:
            action = self.random.choice(["interrupt", "rollback"])
            talk.sdk.runs.cancel(talk.id, run["run_id"], action=action)

    def copy(self, talk):
        self.talks.append(talk.copy())


def settle(talk):
    until(lambda: talk.status != "busy", "the thread's runs to end")


@pytest.mark.parametrize("seed", range(3))
def test_two_clients_at_once(postgres_server, ref, seed):
    talks = [Conversation(postgres_server, ["chat", "reviewed", "nested"][seed % 3])]
    walkers = [Walker(talks, f"{seed} {name}", f"{ref}{name}") for name in "ab"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Walker.walk, walkers))
    for talk in talks:
        settle(talk)
        assert not {"pending", "running"} & set(talk.statuses())
    paid = {name: postgres_server.effects(name) for each in walkers for name in each.refs}
    assert {name: times for name, times in paid.items() if times > 1} == {}
