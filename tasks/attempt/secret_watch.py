"""Tells the ledger of each `${...}` value that gets into what a job stores."""

import json
from collections.abc import Callable, Mapping
from typing import Any


class SecretWatch:
    def __init__(
        self, names_by_value: Mapping[str, str], note: Callable[[str, str], object]
    ) -> None:
        self._note = note
        self._unseen = {
            value: (name, value.encode(errors="replace")) for value, name in names_by_value.items()
        }

    def look_at(self, data: bytes) -> None:
        """Call this before `data` is written, so that no reader sees a secret that is not noted."""
        for value, (name, telltale) in list(self._unseen.items()):
            if telltale in data:
                self._note(name, value)
                self._unseen.pop(value, None)

    def look_at_json(self, value: Any) -> None:
        if self._unseen:
            text = json.dumps(value, ensure_ascii=False).replace('\\"', '"').replace("\\\\", "\\")
            self.look_at(text.encode(errors="replace"))
