"""Stable fingerprints. They are stored, so the recipe must never change."""

import hashlib
import json
from typing import Any


def digest(*values: Any) -> str:
    """Equal for equal JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
