"""The operators' overview of the last day."""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from fastapi import APIRouter, Request, Response

from holdover.ledger import overview
from holdover.ledger.overview import HOURS, Day, Ended
from holdover.producers.web.pages import page
from holdover.producers.web.site import TheCaller
from holdover.records import Status

router = APIRouter(include_in_schema=False)

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


@router.get("/overview")
def show(request: Request, caller: TheCaller) -> Response:
    caller.require_operator()
    day = caller.site.database.read(overview.last_day)
    hours = [(day.since + timedelta(hours=hour), Counter[str]()) for hour in range(HOURS)]
    for each in day.ended:
        hours[each.hour][1][each.status] += each.count
    return page(
        request,
        "overview.html",
        day=day,
        hours=hours,
        busiest_hour=max(counts.total() for _, counts in hours),
        ended=_by_agent(day, lambda each: each.count),
        completed=_by_agent(day, lambda each: each.count * (each.status is Status.COMPLETED)),
        failed=_by_agent(day, lambda each: each.count * (each.status is Status.FAILED)),
        tokens=_by_agent(day, lambda each: each.input_tokens + each.output_tokens),
        output_tokens=_by_agent(day, lambda each: each.output_tokens),
        duration=duration,
    )


def duration(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def _by_agent(day: Day, amount: Callable[[Ended], int]) -> Counter[str]:
    found = Counter[str]()
    for each in day.ended:
        found[each.agent] += amount(each)
    return +found
