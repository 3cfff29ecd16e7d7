"""A search's filter as SQL.

An item's value is msgpack, which no database reads. So beside it is a flat JSON object of *terms*,
one for each field: short texts that are equal, and sort, as the fields do. Values come as JSON.

The term of a long text holds its start and a hash. Two long texts with the same start are a *tie*,
which SQL cannot order. So a search first decodes the tied items, and tells SQL which of them pass.
"""

import hashlib
import json
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, func, or_

from holdover.ledger.sql import bulk
from holdover.ledger.sql.tables import store_items
from holdover.ledger.sql.transaction import Transaction

Condition = ColumnElement[bool]
Path = tuple[str, ...]

# Terms are stored, so these must never change. A term's first letter is its kind.
_NUMBER, _OTHER, _TEXT = "n", "o", "t"
_LONGEST_TEXT = 200
_LARGEST_EXPONENT = 10**6 - 1
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class Comparison(NamedTuple):
    """One condition of a filter, such as `("euros",) $gte 100`."""

    path: Path
    operator: str
    operand: Any
    # The hashes of the tied texts that pass.
    passing_ties: Collection[str] = ()

    @property
    def may_tie(self) -> bool:
        is_long = isinstance(self.operand, str) and len(self.operand) > _LONGEST_TEXT
        return is_long and self.operator in _ORDERS

    def is_passed_by(self, value: Any) -> bool:
        """Whether an item with this value passes, judged by its whole text."""
        for name in self.path:
            value = value.get(name) if isinstance(value, dict) else None
        return isinstance(value, str) and _ORDERS[self.operator](value, self.operand)


def terms_of(value: Mapping[str, Any], above: Path = ()) -> dict[str, str]:
    terms = {}
    for name, field in value.items():
        path = (*above, name)
        terms[_name(path)] = _term(field)
        if isinstance(field, dict):
            terms |= terms_of(field, path)
        elif isinstance(field, str) and (number := _as_number(field)):
            terms[_name(path, _NUMBER)] = number
    return terms


def comparisons_of(wanted: Mapping[str, Any], path: Path = ()) -> Iterator[Comparison]:
    for name, operand in wanted.items():
        if path and name.startswith("$"):
            yield Comparison(path, name, operand)
        elif isinstance(operand, dict):
            yield from comparisons_of(operand, (*path, name))
        else:
            yield Comparison((*path, name), "$eq", operand)


def condition(tx: Transaction, comparison: Comparison) -> Condition:
    """As in PostgresStore, a missing field passes no comparison, not even `$ne`."""
    path, test, operand, passing_ties = comparison
    field, term = _stored(tx, _name(path)), _term(operand)
    if test in ("$eq", "$ne"):
        is_equal: Condition = field == term
        return is_equal if test == "$eq" else ~is_equal
    if test not in _ORDERS:
        raise ValueError(f"Unsupported operator: {test}. Use $eq, $ne, {', '.join(_ORDERS)}.")
    if term.startswith(_OTHER):
        raise ValueError(f"{test} on {'.'.join(path)} needs a number, a text or a date.")
    if comparison.may_tie:
        is_tie, rest = tie(tx, comparison)
        in_order = _ordered(field, _ORDERS[test], term)
        return or_(~is_tie & in_order, is_tie & bulk.among(tx, rest, passing_ties))
    # A number and a text that spells one compare as numbers.
    if term.startswith(_NUMBER):
        number = func.coalesce(_stored(tx, _name(path, _NUMBER)), field)
        return _ordered(number, _ORDERS[test], term)
    terms = filter(None, [term, _as_number(operand)])
    return or_(*(_ordered(field, _ORDERS[test], each) for each in terms))


def tie(tx: Transaction, comparison: Comparison) -> tuple[Condition, ColumnElement[str]]:
    """Return whether a field's term starts as the operand's does, and the hash that follows."""
    field, start = _stored(tx, _name(comparison.path)), _term(comparison.operand[:_LONGEST_TEXT])
    return func.substr(field, 1, len(start)) == start, func.substr(field, len(start) + 1)


def _stored(tx: Transaction, name: str) -> Any:
    term = store_items.c.terms[name].as_string()
    return term.collate("C") if tx.connection.dialect.name == "postgresql" else term


def _ordered(field: Any, order: Callable[[Any, Any], Any], term: str) -> Condition:
    return and_(order(field, term), func.substr(field, 1, 1) == term[0])


def _name(path: Path, reading: str = "f") -> str:
    """Return the key of a field's term.

    It is a hash, as SQLite's JSON paths cannot spell every key.
    """
    return reading + _hash(path)[:12]


def _term(value: Any) -> str:
    if isinstance(value, str):
        # PostgreSQL refuses NUL and lone surrogates.
        start = value[:_LONGEST_TEXT].replace("\x01", "\x01\x02").replace("\x00", "\x01\x01")
        rest = _hash(value) if len(value) > _LONGEST_TEXT else ""
        return _TEXT + start.encode(errors="replace").decode() + rest
    if isinstance(value, dict):
        return _OTHER + _hash({name: _term(field) for name, field in value.items()})
    if isinstance(value, list):
        return _OTHER + _hash([_term(each) for each in value])
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = _number(Decimal(value if isinstance(value, int) else repr(value)))
        return number or _OTHER + "nan"
    return _OTHER + json.dumps(value)


def _as_number(text: str) -> str | None:
    try:
        return _number(Decimal(text)) if len(text) <= _LONGEST_TEXT else None
    except InvalidOperation:
        return None


def _number(number: Decimal) -> str | None:
    """Encode the sign, the exponent and then the digits, so that terms sort as the numbers do."""
    if number.is_nan() or abs(number.adjusted()) > _LARGEST_EXPONENT:
        return None
    if number.is_infinite():
        return _NUMBER + ("4" if number > 0 else "0")
    if number == 0:
        return _NUMBER + "2"
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if number > 0:
        return f"{_NUMBER}3{_LARGEST_EXPONENT + number.adjusted():07}{digits}"
    mirrored = "".join(str(9 - int(digit)) for digit in digits)
    return f"{_NUMBER}1{_LARGEST_EXPONENT - number.adjusted():07}{mirrored}~"


def _hash(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()
