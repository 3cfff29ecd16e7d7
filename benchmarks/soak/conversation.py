"""What a client does with a job that has a script. Each leaves one reply, and each effect once."""

import contextlib
import itertools
import random
from collections.abc import Callable
from typing import Any

from benchmarks.soak.api_caller import ApiCaller, Event
from benchmarks.soak.jobs import Job, Script
from holdover import Client

# A script cuts in at any time within this, so before, during or after the calls.
_CUT_IN_SECONDS = 1.5


class WrongStream(Exception):
    pass


class Conversation:
    def __init__(self, job: Job, api: ApiCaller, client: Client, seed: int) -> None:
        self._job = job
        self._api = api
        self._client = client
        self._chance = random.Random(f"{seed} {job.operation_id}")
        self._path = f"/threads/{job.thread}"
        self._input = {"messages": [{"role": "user", "content": job.prompt, "id": "prompt"}]}
        self._steps = itertools.count()

    def play(self) -> None:
        scripts: dict[Script | None, Callable[[], None]] = {
            "resume": self._run,
            "stream": self._stream,
            "regenerate": self._regenerate,
            "edit": self._edit,
            "rollback": self._roll_back,
            "fork": self._fork,
        }
        scripts[self._job.script]()

    def _run(self) -> None:
        self._begin()
        self._wait()

    def _stream(self) -> None:
        """Reads the stream in pieces, which must add up to what a later reader gets at once."""
        path = f"{self._path}/runs/{self._begin(stream_mode=['values', 'updates'])}/stream"
        pieces: list[Event] = []

        def read_a_piece() -> bool:
            after = pieces[-1].id if pieces else None
            wanted = len(pieces) + self._chance.randint(1, 3)
            with contextlib.closing(self._api.events(path, after)) as events:
                for event in events:
                    if event.id:
                        pieces.append(event)
                    if len(pieces) == wanted:
                        return True
            return False

        while self._api.persist(read_a_piece):
            pass
        self._wait()
        whole = self._api.persist(lambda: [e for e in self._api.events(path, None) if e.id])
        if not whole or pieces != whole:
            rejoined, replayed = ([(e.id, e.name) for e in each] for each in (pieces, whole))
            raise WrongStream(f"Rejoining gave {rejoined}, and a replay {replayed}")

    def _regenerate(self) -> None:
        self._run()
        self._start(checkpoint_id=self._before_first_reply())
        self._wait()

    def _edit(self) -> None:
        """The prompt is replaced by an equal one, so the same calls follow."""
        self._run()
        update = {"values": self._input, "as_node": "__start__"}
        self._api.call(
            f"{self._path}/state", update | {"checkpoint_id": self._before_first_reply()}
        )
        self._start()
        self._wait()

    def _roll_back(self) -> None:
        self._begin()
        self._api.pause(self._chance.uniform(0, _CUT_IN_SECONDS))
        self._start(input=self._input, multitask_strategy="rollback")
        self._wait()

    def _fork(self) -> None:
        job, name = self._job, self._job.operation_id
        self._api.persist(
            lambda: self._client.submit(
                job.server, job.prompt, operation_id=name, thread=job.thread
            )
        )
        self._api.pause(self._chance.uniform(0, _CUT_IN_SECONDS))
        self._api.persist(lambda: self._client.fork(name, new_id=f"{name}-again"))
        while not self._api.persist(lambda: self._client.status(f"{name}-again")).status.finished:
            self._api.pause()

    def _begin(self, **fields: Any) -> str:
        self._api.call("/threads", {"thread_id": self._job.thread, "if_exists": "do_nothing"})
        return self._start(input=self._input, **fields)

    def _start(self, **fields: Any) -> str:
        """The server names a run, so after a lost answer its metadata shows whether it began."""
        path, step, tries = f"{self._path}/runs", next(self._steps), itertools.count()
        body = fields | {"assistant_id": self._job.server, "metadata": {"step": step}}

        def attempt() -> dict[str, Any]:
            runs = self._api.send(f"{path}?limit=100") if next(tries) else []
            begun = (run for run in runs if run["metadata"].get("step") == step)
            return next(begun, None) or self._api.send(path, body)

        return str(self._api.persist(attempt)["run_id"])

    def _wait(self) -> None:
        """Waits through any interrupts, which the traffic answers."""
        while (status := self._api.call(self._path)["status"]) not in ("idle", "error"):
            if status == "busy":
                newest = self._api.call(f"{self._path}/runs?limit=1")[0]
                self._api.call(f"{self._path}/runs/{newest['run_id']}/join")
            else:
                self._api.pause(1)

    def _before_first_reply(self) -> str:
        history = self._api.call(f"{self._path}/history", {"limit": 100})
        found = [each for each in history if each["next"] == ["model"]]
        return str(found[-1]["checkpoint"]["checkpoint_id"])
