"""`submit --file`: a progress bar, and refusals that name the line."""

import sys
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress

from holdover.errors import HoldoverError
from holdover.labels import Labels
from holdover.producers.client import Client
from holdover.producers.jobs.csv_rows import BadLine
from holdover.producers.jobs.files import JobFile
from holdover.producers.jobs.sources import STDIN
from holdover.records import Submitted

_JOBS_PER_UPDATE = 500


def submit_file(
    client: Client, path: str, labels: Labels, **timing: Any
) -> tuple[Submitted, set[str]]:
    """Returns the counts, and the agents that the file names."""
    try:
        file = JobFile(path, labels)
        return _submit_with_bar(client, file, timing)
    except BadLine as refusal:
        raise _at_line(path, refusal.number, refusal) from None
    except HoldoverError as refusal:
        if refusal.index is None:
            raise
        raise _at_line(path, file.line_numbers[refusal.index], refusal.__cause__) from None


def _submit_with_bar(
    client: Client, file: JobFile, timing: dict[str, Any]
) -> tuple[Submitted, set[str]]:
    agents = set()
    hidden = not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=hidden) as bar:
        checking = bar.add_task("Checking", total=file.line_count)
        storing = bar.add_task("Submitting", total=None)

        def jobs() -> Iterator[dict[str, Any]]:
            for index, job in enumerate(file):
                yield job
                agents.add(job["agent"])
                if index % _JOBS_PER_UPDATE == 0:
                    bar.update(checking, completed=file.line_numbers[index])
            bar.update(checking, completed=file.line_count)
            bar.update(storing, total=len(file.line_numbers))

        submitted = client.submit_many(
            jobs(), progress=lambda n: bar.update(storing, completed=n), **timing
        )
    return submitted, agents


def _at_line(path: str, number: int, reason: BaseException | None) -> HoldoverError:
    where = "The standard input" if path == STDIN else path
    return HoldoverError(f"{where}, line {number}: {reason} Nothing was submitted.")
