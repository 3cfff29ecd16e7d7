"""The index by which assistants, threads and crons are found by their metadata and their user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column

from holdover.digest import digest
from holdover.errors import InvalidInput
from holdover.input_checks import check_value
from holdover.ledger.metadata import containment
from holdover.ledger.sql import bulk
from holdover.ledger.sql.agent_server_tables import api_threads, assistants, crons, terms
from holdover.ledger.sql.transaction import Transaction

# Each value is a row of the index.
MOST_VALUES = 10_000
# This stands in place of a user for a row that every user finds. No user's name is empty.
EVERYBODY = ""


@dataclass(frozen=True)
class Index:
    # A letter that begins each of its terms.
    kind: str
    # The primary key of the table that it is for.
    key: Column[str]
    # Whether some of its rows are for `EVERYBODY`.
    has_shared: bool = False

    def of_metadata(self, metadata: Mapping[str, Any]) -> set[str]:
        return {self.kind + term for term in containment.terms_of(metadata)}

    def needed_for(self, part: Mapping[str, Any]) -> list[str]:
        _check(part)
        return [self.kind + term for term in containment.needed_for(part)]

    def of_user(self, user: str) -> str:
        return self.kind + digest(user)

    def add(
        self, tx: Transaction, owner: str, user: str | None, metadata: Mapping[str, Any]
    ) -> None:
        self._insert(tx, owner, self._checked(metadata) | self._of_any(user))

    def change(
        self, tx: Transaction, owner: str, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> None:
        """Replace a row's terms. The caller holds the row's lock."""
        before, after = self.of_metadata(old), self._checked(new)
        self._delete(tx, owner, before - after)
        self._insert(tx, owner, after - before)

    def remove(
        self, tx: Transaction, owner: str, user: str | None, metadata: Mapping[str, Any]
    ) -> None:
        self._delete(tx, owner, self.of_metadata(metadata) | self._of_any(user))

    def _of_any(self, user: str | None) -> set[str]:
        return set() if user is None else {self.of_user(user)}

    def _checked(self, metadata: Mapping[str, Any]) -> set[str]:
        _check(metadata)
        return self.of_metadata(metadata)

    def _insert(self, tx: Transaction, owner: str, added: set[str]) -> None:
        for term in added:
            tx.insert(terms, term=term, owner=owner)

    def _delete(self, tx: Transaction, owner: str, gone: set[str]) -> None:
        if gone:
            its = terms.c.owner == owner, bulk.among(tx, terms.c.term, gone)
            tx.execute(terms.delete().where(*its))


OF_THREADS = Index("t", api_threads.c.thread)
OF_ASSISTANTS = Index("a", assistants.c.assistant_id, has_shared=True)
OF_CRONS = Index("c", crons.c.cron_id)


def _check(metadata: Mapping[str, Any]) -> None:
    check_value("metadata", metadata)
    if containment.count_values(dict(metadata)) > MOST_VALUES:
        raise InvalidInput(
            f"The metadata has over {MOST_VALUES:,} values. Keep such data in the store."
        )
