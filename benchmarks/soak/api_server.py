"""A replica of `holdover serve`."""

from pathlib import Path

from holdover.cli import serve as command


def serve(port: int, config: Path) -> None:
    command.serve(port=port, config=config)
