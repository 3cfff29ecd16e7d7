"""Lists, cancels or retries all the operations that some filters select."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from holdover.errors import Conflict, InvalidInput
from holdover.ledger import views
from holdover.ledger.connection.database import Database
from holdover.ledger.requests import forking
from holdover.ledger.requests.selections import OPERATIONS_PER_TRANSACTION, STATUSES, Action
from holdover.ledger.views import Selection
from holdover.records import Changed, Operation

_NUMBERS_PER_READ = 50_000
_NUMBERS_PER_STATEMENT = 2000
_OPERATIONS_PER_READ = 200
_MOST_REFUSALS_TOLD = 100


class Selected:
    """The operations that matched a selection when this object was created, oldest first."""

    def __init__(self, database: Database, selection: Selection) -> None:
        self._database, self._user = database, selection["user"]
        self.numbers: list[int] = []
        while page := database.read(
            views.numbers, selection, self.numbers[-1] if self.numbers else None, _NUMBERS_PER_READ
        ):
            self.numbers += page
        self.numbers.reverse()

    def label_names(self) -> list[str]:
        pages = _pages(self.numbers, _NUMBERS_PER_STATEMENT)
        return sorted(
            {name for page in pages for name in self._database.read(views.label_names, page)}
        )

    def __iter__(self) -> Iterator[Operation]:
        for page in _pages(self.numbers, _OPERATIONS_PER_READ):
            yield from reversed(self._database.read(views.numbered, page, self._user))


def change(
    database: Database,
    action: Action,
    selection: Selection,
    apply: Callable[[Sequence[int]], dict[str, str]] | None,
    at_most: int | None,
) -> Changed:
    """Cancels or retries the selected operations. If `apply` is None, it only counts them."""
    if not any(value for name, value in selection.items() if name != "user"):
        raise InvalidInput(
            f"To {action} many operations, select them by label, status, agent or thread."
        )
    statuses, status = STATUSES[action], selection["status"]
    if status and status not in statuses:
        raise InvalidInput(
            f"To {action}, select those that are {' or '.join(statuses)}, not {status}."
        )
    numbers: list[int] = []
    for each in [status] if status else statuses:
        numbers += Selected(database, {**selection, "status": each}).numbers
    if action == "retry":
        pages = _pages(numbers, _NUMBERS_PER_STATEMENT)
        replaced = {number for page in pages for number in database.read(forking.replacing, page)}
        numbers = [number for number in numbers if number not in replaced]
    if at_most is not None and len(numbers) > at_most:
        raise Conflict(
            f"The selection holds {len(numbers):,} operations by now, which is more than "
            f"{at_most:,}. Nothing was changed."
        )
    if apply is None:
        return Changed(len(numbers), 0)
    # Cancelling goes newest first, or a thread's next operation could start before it is cancelled.
    numbers.sort(reverse=action == "cancel")
    refusals: dict[str, str] = {}
    for page in _pages(numbers, OPERATIONS_PER_TRANSACTION):
        refusals |= apply(page)
    told = dict(islice(refusals.items(), _MOST_REFUSALS_TOLD))
    return Changed(len(numbers), len(numbers) - len(refusals), told)


def _pages(numbers: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))
