"""`[schedules.NAME]`, and when its ticks are."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from holdover.config.tables import Table, Text, as_invalid, invalid
from holdover.input_checks import check_context, check_given, check_value
from holdover.timetable import Timetable, checked_cron, checked_timezone


def _validator(check: Callable[[str], str]) -> AfterValidator:
    def validate(given: str) -> str:
        with as_invalid():
            return check(given)

    return AfterValidator(validate)


class ScheduleConfig(Table):
    cron: Annotated[str, _validator(checked_cron)]
    timezone: Annotated[str, _validator(checked_timezone)] = "UTC"
    agent: Text
    prompt: Text | None = None
    input: dict[str, Any] | None = None
    user: str | None = None
    thread: str | None = None
    context: dict[str, Any] = {}

    @model_validator(mode="after")
    def _is_a_job(self) -> Self:
        if (self.prompt is None) == (self.input is None):
            raise invalid("set either prompt or input")
        with as_invalid():
            check_given({"user": self.user, "thread": self.thread})
            check_value("input", self.graph_input)
            check_value("context", self.context)
            check_context(self.context)
        return self

    @property
    def graph_input(self) -> dict[str, Any]:
        if self.input is not None:
            return self.input
        return {"messages": [{"role": "user", "content": self.prompt}]}

    @property
    def timing(self) -> str:
        return f"{self.cron} {self.timezone}"

    def latest_tick(self, after: datetime, until: datetime) -> datetime | None:
        return Timetable(self.cron, self.timezone).latest_tick(after, until)
