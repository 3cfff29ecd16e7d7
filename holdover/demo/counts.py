"""What the demo's server has seen, by its own count and not by the ledger's."""

import contextlib
import http.client
import json
from dataclasses import dataclass

COUNTS_PATH = "/counts"


@dataclass(frozen=True)
class Counts:
    reads: list[str]
    held_read: str | None
    publications: int


def fetch_counts(host: str, port: int) -> Counts:
    # Unlike urllib, http.client sends nothing to a proxy.
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=60)) as connection:
        connection.request("GET", COUNTS_PATH)
        return Counts(**json.load(connection.getresponse()))
