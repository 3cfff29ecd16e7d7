"""Finds the workers that were taken for dead though they lived and could reach the ledger. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.soak.jobs import LEASE_SECONDS

# For how many leases after it has landed a fault may cost its worker's lease, or any worker's.
# Cut connections are no excuse, as a worker must connect again in time.
_OF_ITS_WORKER = {
    "worker killed": float("inf"),
    "worker frozen within its lease": 2,
    "worker frozen past its lease": 4,
}
_OF_ANY_WORKER = {
    "PostgreSQL connections silent": 2,
    "PostgreSQL read-only": 1,
    "PostgreSQL crashed": 1,
}


@dataclass(frozen=True)
class Landing:
    """When and where a fault landed. Times are on the wall clock, which the ledger uses."""

    fault: str
    worker: str
    began_at: float
    ended_at: float

    def excuses(self, loss: "Loss") -> bool:
        leases = _OF_ANY_WORKER | (_OF_ITS_WORKER if loss.worker == self.worker else {})
        return (
            self.fault in leases
            and self.began_at <= loss.at <= self.ended_at + leases[self.fault] * LEASE_SECONDS
        )


@dataclass(frozen=True)
class Loss:
    """A job was taken from this worker."""

    worker: str
    at: float
    operation_id: str


def unexcused(losses: Sequence[Loss], landings: Sequence[Landing]) -> list[Loss]:
    return [loss for loss in losses if not any(each.excuses(loss) for each in landings)]
