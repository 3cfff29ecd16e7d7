"""The order in which a worker looks at its queues."""

from kombu.utils.scheduling import round_robin_cycle

from holdover.ledger import queues


class ResumedFirst(round_robin_cycle):  # type: ignore[misc]
    """Answered jobs never wait behind new ones. Queues of one kind are read round-robin."""

    def consume(self, n: int) -> list[str]:
        return sorted(self.items[:n], key=lambda name: queues.kind(name) != queues.RESUME)
