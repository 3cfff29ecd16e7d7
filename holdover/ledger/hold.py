"""The reasons for which a finished operation is not pruned yet."""

from enum import StrEnum


class Hold(StrEnum):
    """What the pruning of an operation waits for."""

    THREAD = "thread"
    SCHEDULE = "schedule"
    PARENT = "parent"
    FORK = "fork"
    WEBHOOK = "webhook"
    UNKNOWN_CALLS = "unknown_calls"
    # The operation counts as pruned, and its checkpoints are being deleted.
    CHECKPOINTS = "checkpoints"
