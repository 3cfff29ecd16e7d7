"""A worker's name in the ledger is the one that the user gave. Celery's has the host after it."""

import socket


def node_name(name: str, host: str | None = None) -> str:
    return name if "@" in name else f"{name}@{host or socket.gethostname()}"


def ledger_name(node: str) -> str:
    name = node.removesuffix(f"@{socket.gethostname()}")
    return node if name == "celery" else name  # Celery's default name tells no two hosts apart.
