"""httpx2's private names.

A client does not show which transports it sends through, and one that is given a transport ignores
the proxies of the environment.
"""

import httpx2

from holdover.library_check import private_names_of, require_attributes

with private_names_of("httpx2"):
    require_attributes(httpx2.AsyncClient, "_transport", "_mounts")


def transports_of(client: httpx2.AsyncClient) -> list[httpx2.AsyncBaseTransport]:
    return [client._transport, *filter(None, client._mounts.values())]


def set_direct_transport(client: httpx2.AsyncClient, transport: httpx2.AsyncBaseTransport) -> None:
    """Sets the transport of the requests that go through no proxy."""
    client._transport = transport
