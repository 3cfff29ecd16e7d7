"""Reads a file of jobs, CSV or JSON Lines, and knows on which line each job began."""

import json
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from holdover.errors import InvalidInput
from holdover.input_checks import parse_json
from holdover.labels import Labels, checked
from holdover.producers.jobs import csv_rows
from holdover.producers.jobs.csv_rows import LABEL_PREFIX, BadLine, field_name
from holdover.producers.jobs.sources import read_bytes

_NAMES = ("operation_id", "agent", "user", "thread")


class JobFile:
    """A file's jobs, in the form that `Client.submit_many` takes. It can be iterated once."""

    def __init__(self, path: str, labels: Labels | None = None) -> None:
        """Each job gets `labels`, unless it has its own of the same name."""
        self._labels = labels or {}
        self._is_json = PurePath(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
        self._lines = _lines(read_bytes("jobs", path))
        self.line_count = len(self._lines)
        self.line_numbers: list[int] = []

    def __iter__(self) -> Iterator[dict[str, Any]]:
        lines, self._lines = self._lines, []
        first = next(filter(None, map(str.strip, lines)), None)
        if first is None:
            raise BadLine(1, "The file is empty.")
        read = _objects if self._is_json or first.startswith(("{", "[{")) else csv_rows.rows
        for number, fields in read(lines):
            self.line_numbers.append(number)
            yield _job(number, _with_labels(number, fields, self._labels))


def _lines(data: bytes) -> list[str]:
    """Decodes UTF text. No legacy encoding is guessed, as a wrong guess would corrupt prompts."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise BadLine(
            data.count(b"\n", 0, error.start) + 1,
            'This is not UTF-8 or UTF-16 text. Save the file as UTF-8 ("CSV UTF-8" in Excel).',
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _objects(lines: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    advice = "Write each job as one JSON object on one line."
    for number, line in enumerate(lines, 1):
        # Concatenated files keep their byte order marks.
        if not (line := line.lstrip("\ufeff")).strip():
            continue
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            fault = f"{error.msg} (column {error.colno})"
            raise BadLine(number, f"This is not valid JSON: {fault}. {advice}") from None
        except (ValueError, RecursionError):
            raise BadLine(number, "This JSON is too deep, or has too long a number.") from None
        if not isinstance(value, dict):
            raise BadLine(number, f"This is not a JSON object. {advice}")
        fields = {field_name(name): each for name, each in value.items()}
        if len(fields) < len(value):
            raise BadLine(number, "A field is given twice. Keep one.")
        yield number, fields


def _with_labels(number: int, fields: dict[str, Any], shared: Labels) -> dict[str, Any]:
    """Gathers the fields named `label.NAME`."""
    named = [name for name in fields if name.startswith(LABEL_PREFIX)]
    own = fields.get("labels") or {}
    if not (named or own or shared) or not isinstance(own, dict):
        return fields
    own |= {name.removeprefix(LABEL_PREFIX): fields.pop(name) for name in named}
    texts = {k: str(v) if type(v) is int else v for k, v in own.items() if v not in (None, "")}
    try:
        return fields | {"labels": {**shared, **checked(texts)}}
    except InvalidInput as error:
        raise BadLine(number, str(error)) from None


def _job(number: int, fields: dict[str, Any]) -> dict[str, Any]:
    job = {}
    for name, value in fields.items():
        if name in _NAMES and type(value) in (str, int):
            value = str(value).strip()
        if value is None or value == "":
            continue
        if name in ("input", "context") and isinstance(value, str):
            try:
                value = parse_json(name, value)
            except InvalidInput as error:
                raise BadLine(number, str(error)) from None
        job[name] = value
    return job
