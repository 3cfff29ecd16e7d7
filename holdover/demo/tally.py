"""What the demo's server has seen, by its own count and not by the ledger's."""

import contextlib
import http.client
import json
from dataclasses import dataclass

TALLY_PATH = "/tally"


@dataclass(frozen=True)
class Tally:
    reads: list[str]
    held_read: str | None
    publications: int


def fetch_tally(host: str, port: int) -> Tally:
    # Unlike urllib, http.client sends nothing to a proxy.
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=60)) as connection:
        connection.request("GET", TALLY_PATH)
        return Tally(**json.load(connection.getresponse()))
