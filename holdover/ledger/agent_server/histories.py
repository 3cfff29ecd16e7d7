"""A thread's checkpoints as clients see them: without forks' copies, or what was rolled back."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Row, select

from holdover.ledger.agent_server.branching import ROLLED_BACK
from holdover.ledger.sql.agent_server_tables import runs
from holdover.ledger.sql.tables import inputs, operations
from holdover.ledger.sql.transaction import Transaction
from holdover.ledger.state.branches import Node, Tree
from holdover.ledger.state.checkpoints import POINTER


class History:
    def __init__(self, tx: Transaction, thread: str) -> None:
        self.tree = Tree(tx, thread)
        self.heads = self.tree.heads()
        self._nodes = {node.checkpoint_id: node for node in self.tree.nodes}
        self._runs = defaultdict[str, list[Row[*tuple[Any, ...]]]](list)
        wanted = runs.c["run_id", "operation_id", "after_checkpoint", "final_status", "metadata"]
        for run in tx.execute(
            select(*wanted).filter_by(thread=thread).order_by(runs.c.after_event)
        ):
            self._runs[run.operation_id].append(run)

    @property
    def namespaces(self) -> list[str]:
        return list(self.heads)

    def has(self, checkpoint_id: str) -> bool:
        node = self._nodes.get(checkpoint_id)
        return node is not None and self._is_shown(node)

    def stored_as(self, checkpoint_id: str) -> str:
        """Return the ID of the checkpoint's copy if that is the latest, or else its own ID."""
        head = self.heads.get("")
        return head if head and self.tree.original_of(head) == checkpoint_id else checkpoint_id

    def newest_first(self, namespace: str) -> list[str]:
        """Return the checkpoints' stored IDs. The present state comes first, whatever its age."""
        head = self.heads.get(namespace)
        others = (
            node.checkpoint_id
            for node in reversed(self.tree.nodes)
            if node.namespace == namespace
            and self._is_shown(node)
            and self.tree.original_of(node.checkpoint_id) == node.checkpoint_id
            and node.checkpoint_id != self.tree.original_of(head)
        )
        return [head, *others] if head else list(others)

    def metadata_of(self, checkpoint_id: str) -> dict[str, Any]:
        """Return the metadata of the run that stored the checkpoint."""
        node = self._nodes.get(str(self.tree.original_of(checkpoint_id)))
        run = self._run_of(node) if node else None
        return run.metadata | {"run_id": run.run_id} if run else {}

    def _is_shown(self, node: Node) -> bool:
        run = self._run_of(node)
        return node.base_id != POINTER and not (run and run.final_status == ROLLED_BACK)

    def _run_of(self, node: Node) -> Row[*tuple[Any, ...]] | None:
        theirs = reversed(self._runs.get(node.operation_id, ()))
        return next((run for run in theirs if (run.after_checkpoint or 0) < node.number), None)


def last_job(tx: Transaction, thread: str) -> tuple[dict[str, Any], str | None]:
    """Return the context of the last job that ran on the thread, and its error if it failed."""
    found = select(inputs.c.context, operations.c.error).select_from(operations.outerjoin(inputs))
    ran = found.where(operations.c.thread == thread, operations.c.token > 0)
    row = tx.execute(ran.order_by(operations.c.number.desc()).limit(1)).first()
    return (row.context or {}, (row.error or {}).get("message")) if row else ({}, None)
