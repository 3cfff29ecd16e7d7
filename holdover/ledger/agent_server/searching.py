"""Finds a page of threads, assistants or crons, at a cost that does not grow with their number.

If few rows have one of the wanted terms, those rows are read and sorted. If many have each, the
table is read in the wanted order until the page is full. No planner is left to choose, as SQLite
has no statistics and PostgreSQL's do not know each term.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Select, func, literal_column, select, text, true

from holdover.errors import InvalidInput
from holdover.ledger.agent_server.scopes import AnyOf, Conditions, Field, Scope, all_hold
from holdover.ledger.metadata import containment
from holdover.ledger.metadata.terms import EVERYBODY, Index
from holdover.ledger.sql import bulk, listings
from holdover.ledger.sql.agent_server_tables import terms
from holdover.ledger.sql.transaction import Transaction

Condition = ColumnElement[bool]
# A row must have one of these terms.
Clause = list[str]

# Where the index cannot decide, rows are compared one by one, and no more than these.
MOST_COMPARED = 10_000
_FEW_ROWS = 500
_MOST_CLAUSES = 12
# A bitmap is built of all the rows that have a term, however few of them are wanted.
_NO_BITMAPS = text("SET LOCAL enable_bitmapscan = off")
_ONE: Any = literal_column("1")


@dataclass(frozen=True)
class Page:
    sort_by: str
    is_descending: bool = True
    offset: int = 0
    limit: int = 10


@dataclass
class Search:
    tx: Transaction
    index: Index
    scope: Scope
    metadata: Mapping[str, Any]
    where: Sequence[Condition] = ()
    # True if `where` leaves few rows, which an index finds.
    is_narrow: bool = False
    # Two forms of the condition for the rows that a search may find. The first matches the partial
    # indexes that give rows in order, and the second keeps the planner from using them.
    listed: tuple[Any, Any] = (true(), true())

    def __post_init__(self) -> None:
        asked = [Field(key, value, is_whole=False) for key, value in self.metadata.items()]
        self._conditions: Conditions = [*self.scope.conditions, *asked]
        clauses = list(self._clauses_of(self._conditions))
        if self.scope.user is not None:
            users = [self.scope.user, EVERYBODY] if self.index.has_shared else [self.scope.user]
            clauses.insert(0, list(map(self.index.of_user, users)))
        self._is_exact = len(clauses) <= _MOST_CLAUSES and all(map(_is_exact, self._conditions))
        clauses = clauses[:_MOST_CLAUSES]
        if clauses and self.tx.connection.dialect.name == "postgresql":
            self.tx.execute(_NO_BITMAPS)
        sizes = self.tx.execute(select(*map(self._size, clauses))).one() if clauses else ()
        self._is_rare = min(sizes, default=_FEW_ROWS) < _FEW_ROWS
        self._clauses = [clause for _, clause in sorted(zip(sizes, clauses, strict=True))]

    def page(self, rows: Select[*tuple[Any, ...]], order: Any, page: Page) -> list[Any]:
        """`rows` selects from the index's table, and `order` is what `page.sort_by` stands for."""
        key = self.index.key
        is_unique = order is key or getattr(order, "unique", False)
        columns = [order] if is_unique else [order, key]
        in_order = [each.desc() if page.is_descending else each.asc() for each in columns]
        # The databases differ in where they put a null.
        if not is_unique and getattr(order, "nullable", False):
            in_order[0] = in_order[0].nulls_last()
        walks = not (self._is_rare or self.is_narrow)
        found = self._keys(by_terms=self._is_rare).order_by(*in_order)
        found = found.where(self.listed[0 if walks else 1])
        if self._is_exact:
            found = found.offset(page.offset).limit(page.limit)
            run = listings.in_index_order if walks else _scalars
            keys = list(run(self.tx, found))
        else:
            keys = self._compared(found, page.offset + page.limit)[page.offset :]
        chosen = rows.add_columns(key.label("found_by")).where(bulk.among(self.tx, key, keys))
        by_key = {row[-1]: row[:-1] for row in self.tx.execute(chosen)} if keys else {}
        return [by_key[each] for each in keys if each in by_key]

    def count(self) -> int:
        found = self._keys(by_terms=bool(self._clauses) and (self._is_rare or not self.is_narrow))
        found = found.where(self.listed[1])
        if not self._is_exact:
            return len(self._compared(found, MOST_COMPARED + 1))
        return int(self.tx.execute(select(func.count()).select_from(found.subquery())).scalar_one())

    def _keys(self, *, by_terms: bool) -> Select[str]:
        key, clauses = self.index.key, self._clauses
        found = select(key).where(*self.where)
        if by_terms:
            rarest, *clauses = clauses
            found = found.where(bulk.among_found(self.tx, key, self._owners(rarest)))
        for clause in clauses:  # EXISTS is avoided here, as PostgreSQL would turn it into a join.
            its = self._owners(clause).where(terms.c.owner == key).limit(_ONE)
            found = found.where(its.scalar_subquery().is_not(None))
        return found

    def _compared(self, found: Select[str], enough: int) -> list[str]:
        with_metadata = found.add_columns(self.index.key.table.c.metadata)
        keys: list[str] = []
        with self.tx.execute(with_metadata.limit(MOST_COMPARED + 1)) as rows:
            for number, (key, metadata) in enumerate(rows):
                if number == MOST_COMPARED:
                    raise InvalidInput(
                        f"This filter would have to be compared with over {MOST_COMPARED:,} "
                        "entries. Add a plain value of the metadata that fewer of them have."
                    )
                keys += [key] if all_hold(self._conditions, metadata) else []
                if len(keys) == enough:
                    break
        return keys

    def _owners(self, clause: Clause) -> Select[str]:
        return select(terms.c.owner).where(bulk.among(self.tx, terms.c.term, clause))

    def _size(self, clause: Clause) -> Any:
        some = self._owners(clause).limit(literal_column(str(_FEW_ROWS))).subquery()
        return select(func.count()).select_from(some).scalar_subquery()

    def _clauses_of(self, conditions: Conditions) -> Iterator[Clause]:
        for each in conditions:
            if isinstance(each, Field):
                yield from ([term] for term in self.index.needed_for({each.key: each.value}))
                continue
            firsts = [next(self._clauses_of(choice), None) for choice in each.choices]
            if None not in firsts:
                yield [term for clause in firsts for term in clause or ()]


def _is_exact(condition: Field | AnyOf) -> bool:
    """Whether the index alone decides the condition, with no need to compare metadata."""
    if isinstance(condition, AnyOf):
        return all(map(_is_one_clause, condition.choices))
    if condition.is_whole:
        return not isinstance(condition.value, dict | list)
    return containment.is_decided_by_terms(condition.value)


def _is_one_clause(choice: Conditions) -> bool:
    match choice:
        case [Field(key, value) as only]:
            return _is_exact(only) and len(containment.needed_for({key: value})) == 1
        case _:
            return False


def _scalars(tx: Transaction, found: Select[str]) -> Sequence[str]:
    return tx.execute(found).scalars().all()
