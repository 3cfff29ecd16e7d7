"""The Python clients, and the two backends behind them: the ledger and the HTTP API."""

from holdover.producers.client.sync_client import Client

__all__ = ["Client"]
