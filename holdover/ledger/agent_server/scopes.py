"""Which assistants, threads and crons a caller reaches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from holdover.errors import ConfigError, shortened
from holdover.ledger.metadata.containment import contains, equals


@dataclass(frozen=True)
class Field:
    """A key of the metadata, and a value that it must equal or else contain."""

    key: str
    value: Any
    is_whole: bool


@dataclass(frozen=True)
class AnyOf:
    choices: list[list["Field | AnyOf"]]


# All of them must hold.
Conditions = list[Field | AnyOf]


@dataclass(frozen=True)
class Scope:
    # If set, the caller reaches only this user's rows.
    user: str | None = None
    # The project's `Auth` returned this filter, which a row's metadata must pass.
    filters: Mapping[str, Any] = field(default_factory=dict)
    # True if the project's `Auth` let the caller in. Its filters know nothing of threads that were
    # begun outside this API, so those are out of reach.
    is_from_auth: bool = False

    def admits(self, user: str | None, metadata: Mapping[str, Any]) -> bool:
        return self.user in (None, user) and all_hold(self.conditions, metadata)

    @property
    def conditions(self) -> Conditions:
        return list(_parse(self.filters))


def all_hold(conditions: Conditions, metadata: Mapping[str, Any]) -> bool:
    return all(_holds(each, metadata) for each in conditions)


def _holds(condition: Field | AnyOf, metadata: Mapping[str, Any]) -> bool:
    if isinstance(condition, AnyOf):
        return any(all_hold(each, metadata) for each in condition.choices)
    test = equals if condition.is_whole else contains
    return condition.key in metadata and test(metadata[condition.key], condition.value)


def _parse(filters: Any) -> Iterator[Field | AnyOf]:
    if not isinstance(filters, Mapping):
        raise _bad_filter("`$or` and `$and` take a list of objects")
    for key, wanted in filters.items():
        if key in ("$or", "$and"):
            if not isinstance(wanted, list):
                raise _bad_filter(f"`{key}` takes a list of objects")
            parts = [list(_parse(each)) for each in wanted]
            yield from [AnyOf(parts)] if key == "$or" else (each for p in parts for each in p)
        elif isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
            yield from (_operator(key, *each) for each in wanted.items())
        else:
            yield Field(key, wanted, is_whole=True)


def _operator(key: str, name: str, operand: Any) -> Field:
    if name == "$eq":
        return Field(key, operand, is_whole=True)
    if name == "$contains":
        return Field(key, operand if isinstance(operand, list) else [operand], is_whole=False)
    raise _bad_filter(f"{shortened(name)!r} is none of $eq, $contains, $or and $and")


def _bad_filter(cause: str) -> ConfigError:
    return ConfigError(f"A handler of the project's Auth has returned a bad filter: {cause}.")
