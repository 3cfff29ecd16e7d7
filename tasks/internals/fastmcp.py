"""FastMCP's private names. A client does not show the callbacks that it was given."""

from collections.abc import Mapping
from typing import Any

from fastmcp import Client

from holdover.library_check import private_names_of, require_attributes

with private_names_of("fastmcp"):
    require_attributes(Client, "_session_kwargs")


def session_options_of(client: Client[Any]) -> Mapping[str, Any]:
    return client._session_kwargs
