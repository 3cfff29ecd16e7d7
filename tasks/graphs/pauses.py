"""`interrupt_before` and `interrupt_after`, as questions."""

from collections.abc import Iterable, Sequence

from langgraph.constants import TAG_HIDDEN
from langgraph.types import PregelExecutableTask

from holdover.ledger.execution.attempts import Claim
from holdover.ledger.questions.asks import Ask


def named(nodes: Sequence[str], tasks: Iterable[PregelExecutableTask]) -> list[str]:
    """The tasks' nodes that are among `nodes`, which may be "*"."""
    if nodes == "*":
        return sorted({t.name for t in tasks if TAG_HIDDEN not in (t.config.get("tags") or ())})
    return sorted({task.name for task in tasks if task.name in nodes})


def ask(checkpoint_id: str, before: Sequence[str], after: Sequence[str]) -> Ask:
    sides = {"after": after, "before": before}
    where = " and ".join(f"{side} {', '.join(nodes)}" for side, nodes in sides.items() if nodes)
    unused = {"description": "Not used: a pause takes no value"}
    return Ask(
        key=f"pause/{checkpoint_id}",
        request_type="interrupt",
        message=f"The graph has paused {where}. Continue?",
        actions=["accept"],
        action_schemas={"accept": {"type": "object", "properties": {"value": unused}}},
    )


def is_passed(pause: Ask, checkpoint_id: str, claim: Claim) -> bool:
    run = claim.run_settings
    return pause.key in claim.answers or bool(run and run.passes_pause_at == checkpoint_id)
