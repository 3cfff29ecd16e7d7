"""What the drill and its workers agree on, and the files through which the workers report."""

import json
import time
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from holdover.config import Config, load_config
from holdover.scratch.config import ScratchConfig


@dataclass(frozen=True)
class Plan:
    config_file: str
    folder: str
    boundary: str
    tool: str | None
    round_number: int
    approve_everything: bool

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def config(self) -> Config:
        return ScratchConfig.of(load_config(self.config_file), Path(self.folder))

    def note_send(self, call_id: str, tool: str) -> None:
        """Records a send outside the ledger, because the ledger is what the drill tests."""
        with Path(self.folder, "sends").open("a") as sends:
            print(call_id, tool, file=sends)

    def sends(self) -> list[tuple[str, str]]:
        file = Path(self.folder, "sends")
        lines = file.read_text().splitlines() if file.exists() else []
        return [(call_id, tool) for call_id, _, tool in (line.partition(" ") for line in lines)]

    def claim_the_kill(self, round_number: int) -> bool:
        """True for the first worker that asks."""
        try:
            with Path(self.folder, "killed").open("x") as killed:
                killed.write(f"{time.time()} {round_number}")
        except FileExistsError:
            return False
        return True

    def killed_at(self) -> datetime | None:
        return datetime.fromtimestamp(float(kill[0]), UTC) if (kill := self._kill()) else None

    def killed_in_round(self) -> int:
        return int(kill[1]) if (kill := self._kill()) else 1

    def _kill(self) -> list[str]:
        file = Path(self.folder, "killed")
        return file.read_text().split() if file.exists() else []
