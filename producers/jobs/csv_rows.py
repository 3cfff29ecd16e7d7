"""Finds the header and the rows of a CSV file, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice

from holdover.errors import InvalidInput
from holdover.input_checks import MAX_INPUT_BYTES
from holdover.producers.jobs.batches import COLUMNS
from holdover.producers.jobs.split_cells import SplitCells
from holdover.telemetry.log import log

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_FEWEST_CELLS = 3  # A job has at least an ID, an agent and a prompt.
_SPACING = re.compile(r"[\W_]")
_BY_LETTERS = {_SPACING.sub("", name): name for name in COLUMNS}
LABEL_PREFIX = "label."
_LABEL = re.compile(r"\s*labels?\s*[.:]\s*(\S.*?)\s*", re.IGNORECASE)


class BadLine(InvalidInput):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


def field_name(heading: str) -> str:
    """Normalises a heading: `Operation ID` and `operationId` both give `operation_id`."""
    if heading in COLUMNS:
        return heading
    if label := _LABEL.fullmatch(heading):
        return LABEL_PREFIX + label[1].lower()
    return _BY_LETTERS.get(_SPACING.sub("", heading).lower(), heading.strip())


def rows(lines: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields the line number and the known cells of each row that is not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_INPUT_BYTES + 1))
    start, delimiter = _find_header(lines)
    records = _records(lines, start, delimiter)
    number, header, headings = next(records)
    names = _checked_header(number, headings)
    split_cells = SplitCells(header, names, delimiter)
    for number, row, cells in records:
        if cells[0].lstrip("\ufeff") == headings[0] and cells[1:] == headings[1:]:
            continue  # Concatenated files repeat their header.
        if not names[0] and cells[0].isdecimal():
            cells[0] = ""  # pandas and R write row numbers under a blank heading.
        if problem := split_cells.problem_in(row, cells):
            raise BadLine(number, problem)
        pairs = zip(names, cells, strict=False)
        yield number, {name: cell for name, cell in pairs if _is_known(name)}


def _is_known(name: str) -> bool:
    return name in COLUMNS or name.startswith(LABEL_PREFIX)


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """The header is the first line that names two columns, which also settles the delimiter."""
    delimiters = _DELIMITERS
    for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
        if declared := re.match(r'"?sep=(.)', line, re.IGNORECASE):
            delimiters = declared[1] + _DELIMITERS
        for delimiter in delimiters:
            if sum(field_name(cell) in COLUMNS for cell in line.split(delimiter)) >= 2:
                _refuse_jobs_above(lines[:index], delimiter)
                return index, delimiter
    raise BadLine(1, "There is no header. Begin with a line such as: operation_id,agent,prompt")


def _refuse_jobs_above(lines: Sequence[str], delimiter: str) -> None:
    """Refuses a job above the header, where sorting a sheet can put it. A title is allowed."""
    for number, _, cells in _records(lines, 0, delimiter):
        if sum(map(bool, cells)) >= _FEWEST_CELLS:
            raise BadLine(
                number,
                f"This may be a job, but is above the header on line {len(lines) + 1}. "
                "Move it below, or delete it.",
            )


def _checked_header(number: int, headings: Sequence[str]) -> list[str]:
    names = [field_name(heading) for heading in headings]
    for name in filter(None, names):
        if not _is_known(name):
            _ignore_column(number, name)
        elif names.count(name) > 1:
            raise BadLine(number, f"The column {name!r} is there twice. Keep one.")
    for choices in (["operation_id"], ["agent"], ["prompt", "input"]):
        if not any(name in names for name in choices):
            raise BadLine(number, f"The header has no column {' or '.join(choices)}. Add it.")
    return names


def _ignore_column(number: int, name: str) -> None:
    """Ignores an unknown column, such as remarks, unless it looks like a mistyped known one."""
    words = re.findall(r"[a-z]+", name.lower())
    meant = [field for field in COLUMNS if field in words]
    if meant := meant or get_close_matches(name.lower(), COLUMNS, cutoff=0.75):
        raise BadLine(
            number,
            f"The column {name!r} is unknown. Did you mean {meant[0]!r}? Rename or delete it.",
        )
    log.warning("The column %r is not part of a job, and is ignored.", name)


def _records(
    lines: Sequence[str], start: int, delimiter: str
) -> Iterator[tuple[int, str, list[str]]]:
    """Yields the first line number, the text and the cells of each row that is not empty."""
    # The reader is strict, because a quote that is never closed would swallow the jobs after it.
    ended = (f"{line}\n" for line in islice(lines, start, None))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for record in reader:
            end = start + reader.line_num
            if any(cells := [cell.strip() for cell in record]):
                yield number, "\n".join(lines[number - 1 : end]), cells
            number = end + 1
    except csv.Error as error:
        raise BadLine(
            number,
            f"This row is not valid CSV ({error}). A quoted cell must end with a quote, "
            'write each quote within it as "", and hold at most 10 MiB.',
        ) from None
