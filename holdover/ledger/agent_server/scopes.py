"""Which assistants, threads and crons a caller reaches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Scope:
    # Only those of this user.
    user: str | None = None
    # Only those whose metadata passes the filter that the project's `Auth` has returned.
    filters: Mapping[str, Any] = field(default_factory=dict)
