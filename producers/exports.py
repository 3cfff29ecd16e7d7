"""Operations with their results and labels, as the lines of a file."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any

from holdover.producers.client.selections import Selected
from holdover.producers.jobs.csv_rows import LABEL_PREFIX
from holdover.records import to_json

_COLUMNS = ("operation_id", "agent", "user", "thread", "forked_from", "status")
_OUTCOME = ("text", "output", "error")
_USAGE = ("model_calls", "input_tokens", "output_tokens")
_TIMES = ("created_at", "updated_at", "pruned_at")
# Spreadsheets skip blanks before a formula, and also accept full-width signs as its start.
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f]*[-+=@\uff0b\uff0d\uff1d\uff20]")
# Where the list separator is a semicolon, spreadsheets ignore our quotes and split a cell at these
# characters.
_FORMULA_WITHIN = re.compile(r'([;\t\r\n][ "]*)(?==+[^=\s]|[-+@][\w.]+[(|])')


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


def lines(selected: Selected, form: Format) -> Iterator[str]:
    """Yields the export's lines. Lone surrogates are escaped, so each is valid UTF-8."""
    if form is Format.JSONL:
        return (f"{json.dumps(to_json(each))}\n" for each in selected)
    return _csv_lines(selected)


def _csv_lines(selected: Selected) -> Iterator[str]:
    names = selected.label_names()
    yield _row([*_COLUMNS, *_OUTCOME, *_USAGE, *_TIMES, *(LABEL_PREFIX + name for name in names)])
    for each in map(to_json, selected):
        result = each["result"] or {}
        output = (
            None
            if result.get("output") in (None, {})
            else json.dumps(result["output"], ensure_ascii=False)
        )
        yield _row(
            [
                *map(each.get, _COLUMNS),
                result.get("text"),
                output,
                (each["error"] or {}).get("message"),
                *map(each["usage"].get, _USAGE),
                *map(each.get, _TIMES),
                *map(each["labels"].get, names),
            ]
        )


def _row(cells: Iterable[Any]) -> str:
    written = io.StringIO()
    writer = csv.writer(written, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return written.getvalue().encode(errors="backslashreplace").decode()


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from taking what follows for a formula."""
    return ("'" if _FORMULA.match(cell) else "") + _FORMULA_WITHIN.sub(r"\1'", cell)
