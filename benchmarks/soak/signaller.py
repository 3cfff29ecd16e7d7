"""Sends the signals that jobs listen for: some before they are awaited, and some twice."""

import random
from collections import Counter

from benchmarks.soak.jobs import Job, signals_of
from holdover import Client, Operation


class Signaller:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._sent = Counter[str]()

    def due(self, job: Job, operation: Operation) -> list[str]:
        """The items whose next signal is to be sent. An early one races with the job's park."""
        awaited = {each.name for each in operation.waiting_for}
        return [
            item
            for item in (call.item for call in job.calls if call.tool == "listen")
            if self._sent[item] < len(signals_of(item))
            and (item in awaited or random.Random(f"{item} {self._sent[item]}").random() < 0.5)
        ]

    def send_next(self, operation: Operation, item: str) -> None:
        """First sends the earlier signals again, under their keys, which must change nothing."""
        for data in signals_of(item)[: self._sent[item] + 1]:
            self._client.signal(operation.operation_id, item, data, key=data)
        self._sent[item] += 1
