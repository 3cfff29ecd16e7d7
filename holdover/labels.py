"""Labels: the names and values that mark operations, so that many can be selected at once."""

from collections.abc import Iterable, Mapping

from holdover.errors import InvalidInput, shortened
from holdover.input_checks import check_name

MOST_LABELS = 50
LONGEST_LABEL_NAME = 100

Labels = Mapping[str, str]


def checked(labels: object) -> dict[str, str]:
    """Returns the labels with lower-case names, as a spreadsheet's headings come in any case."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise InvalidInput('The labels must be an object, such as {"batch": "monday"}.')
    if len(labels) > MOST_LABELS:
        raise InvalidInput(f"These are {len(labels):,} labels. Use at most {MOST_LABELS}.")
    return _without_repeats(_checked_pair(name, value) for name, value in labels.items())


def parsed(texts: Iterable[str] | None) -> dict[str, str]:
    """Reads labels that were typed as `NAME=VALUE`."""
    return checked(_without_repeats(map(_parsed_pair, texts or ())))


def as_texts(labels: Labels) -> list[str]:
    return [f"{name}={value}" for name, value in sorted(labels.items())]


def from_texts(texts: Iterable[str]) -> dict[str, str]:
    return dict(sorted(map(_parsed_pair, texts)))


def _parsed_pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"Write the label {shortened(text)!r} as NAME=VALUE.")
    return name, value


def _checked_pair(name: str, value: str) -> tuple[str, str]:
    check_name("name of a label", name)
    if "=" in name or len(name) > LONGEST_LABEL_NAME:
        raise InvalidInput(
            f"The label {name!r} needs a name of up to {LONGEST_LABEL_NAME} characters, without =."
        )
    check_name(f"value of the label {name!r}", value)
    return name.strip().lower(), value.strip()


def _without_repeats(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InvalidInput(f"The label {shortened(name)!r} has two values. Keep one.")
    return found
