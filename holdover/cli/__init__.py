"""The `holdover` command."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        # Imported here, so that Ctrl-C is quiet while the libraries load too.
        from holdover.cli.program import program
        from holdover.producers.terminal.program import run_program

        run_program(program, arguments, "holdover")
    except KeyboardInterrupt:
        sys.exit(130)
