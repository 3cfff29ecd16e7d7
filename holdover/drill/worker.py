"""An ordinary worker that kills itself at a boundary: python -m holdover.drill.worker NAME PLAN"""

import os
import signal
import sys

from holdover.drill.plan import Plan
from holdover.ledger.calls.records import CallRecord
from holdover.tasks.attempt.fault_points import Boundary, Tripwire
from holdover.workers.launch import run_worker


def main(name: str, plan: Plan) -> None:
    def crash(call: CallRecord | None) -> None:
        if plan.claim_the_kill(len(call.rounds) if call else 1):
            os.kill(os.getpid(), signal.SIGKILL)

    tripwire = Tripwire(
        Boundary(plan.boundary),
        plan.tool,
        plan.round_number,
        lambda call: plan.note_send(call.call_id, call.name),
        crash,
    )
    tripwire.forces_approval = plan.approve_everything
    run_worker(plan.config(), name=name, concurrency=1, fault_points=tripwire)


if __name__ == "__main__":
    main(sys.argv[1], Plan.from_text(sys.argv[2]))
