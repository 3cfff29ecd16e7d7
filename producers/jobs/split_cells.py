"""Finds the signs that an unquoted separator has split one cell of a CSV row in two.

The rest of the text then lands in the next column, so a job would run with a cut prompt, perhaps
as the wrong user.
"""

import re
from collections.abc import Sequence
from itertools import zip_longest

from holdover.errors import shortened

_REQUIRED = ("operation_id", "agent", "prompt")
_NAMES = ("operation_id", "agent", "user", "thread")
# What follows the comma in "Order 1,000 lamps".
_REST_OF_A_NUMBER = re.compile(r"[0-9]{3} \S")


class SplitCells:
    """Checks the rows under one header. `names` are its columns, with "" for a blank heading."""

    def __init__(self, header: str, names: Sequence[str], delimiter: str) -> None:
        self._names, self._delimiter = names, delimiter
        # Prose has no tabs, and in a file that pads its cells a space gives nothing away.
        self._is_a_space_a_sign = delimiter != "\t" and f"{delimiter} " not in header
        self._quoted = re.compile(rf'((?:^|{re.escape(delimiter)}) *)"(?:[^"]++|"")*+"')

    def problem_in(self, row: str, cells: Sequence[str]) -> str | None:
        """Says what is wrong with a row, given as it was written and as its parsed cells."""
        delimiter = self._delimiter
        quote_it = f"Put text that holds {delimiter!r} in double quotes."
        if self._has_extra_cell(cells):
            return f"This row has a cell that is under no heading. {quote_it}"
        if len(cells) > len(self._names) or self._names[len(cells) - 1] in _REQUIRED:
            return None  # The row needs all its cells, so none of them is half of another.
        written = (self._quoted.sub(r'\1""', row) if '"' in row else row).split(delimiter)
        if (at := self._split_sentence(written)) is not None:
            sign = f"only this {delimiter!r} has a space after it"
            otherwise = "remove the space"
        elif (at := self._split_number(written)) is not None:
            sign, otherwise = "the ',' stands within a number", "put each in double quotes"
        else:
            return None
        return (
            f"The {self._names[at]} seems to be cut off after {shortened(cells[at])!r}, because "
            f"{sign}. {shortened(cells[at + 1])!r} would be read as the {self._names[at + 1]}. "
            f"{quote_it} If these are two cells, {otherwise}."
        )

    def _has_extra_cell(self, cells: Sequence[str]) -> bool:
        """An empty extra cell counts too if the prompt may have pushed the others along."""
        names = self._names
        if any(cell and not name for name, cell in zip_longest(names, cells)):
            return True
        is_long = len(cells) > len(names)
        return is_long and "prompt" in names and any(cells[names.index("prompt") + 1 :])

    def _split_sentence(self, written: Sequence[str]) -> int | None:
        """The column of the free text that is followed by the row's first padded cell, if any."""
        padded = [at for at, cell in enumerate(written) if cell.startswith(" ") and cell.strip()]
        if not (self._is_a_space_a_sign and 0 < len(padded) < len(written) - 1):
            return None
        at, rest = padded[0] - 1, written[padded[0]]
        if rest != f" {rest.strip()}":  # Several spaces, or spaces at both ends, are padding.
            return None
        return at if at >= 0 and self._is_unquoted_text(written, at) else None

    def _split_number(self, written: Sequence[str]) -> int | None:
        """The prompt's column, if it ends in a number that continues in the user or the thread."""
        if self._delimiter != "," or "prompt" not in self._names[: len(written) - 1]:
            return None
        at = self._names.index("prompt")
        is_split = written[at][-1:].isdigit() and _REST_OF_A_NUMBER.match(written[at + 1])
        return at if is_split and self._names[at + 1] in _NAMES else None

    def _is_unquoted_text(self, written: Sequence[str], at: int) -> bool:
        is_free_text = self._names[at] not in ("", *_NAMES)
        return is_free_text and written[at].strip() not in ("", '""')
