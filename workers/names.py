"""A worker's name in the ledger is the one that the user gave. Celery's has the host after it."""

import os
import socket


def default_name() -> str:
    return f"worker-{os.getpid()}"


def numbered_name(name: str | None, number: int) -> str:
    """The name of one of a supervisor's processes, such as `mail-2`."""
    own, at, host = (name or default_name()).partition("@")
    return f"{own}-{number}{at}{host}"


def node_name(name: str, host: str | None = None) -> str:
    return name if "@" in name else f"{name}@{host or socket.gethostname()}"


def ledger_name(node: str) -> str:
    name = node.removesuffix(f"@{socket.gethostname()}")
    return node if name == "celery" else name  # Celery's default name is the same on every host.
