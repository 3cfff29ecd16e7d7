"""`[schedules.NAME]`, and when its ticks are."""

from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, model_validator

from holdover.config.tables import Table, Text, invalid
from holdover.errors import InvalidInput, suggest
from holdover.input_checks import check_context, check_given, check_value

# Recent ticks are looked for first, so that a long downtime is not walked minute by minute.
_LOOK_BACK = (timedelta(hours=1), timedelta(days=2), timedelta(days=64))


def _cron(cron: str) -> str:
    from cronsim import CronSim, CronSimError

    example = 'write minute, hour, day, month and weekday, such as "0 9 * * MON-FRI"'
    # With a sixth field, cronsim would run a tick twice when the clocks go back.
    if len(fields := cron.split()) != 5:
        raise invalid(example)
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except CronSimError as error:
        raise invalid(f"{str(error).lower()}: {example}") from None
    except StopIteration:
        raise invalid("that day never comes") from None
    return " ".join(fields).upper()


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = suggest(name, available_timezones())
        raise invalid(f"there is no time zone {name!r} on this machine. {nearest}") from None
    return name


class ScheduleConfig(Table):
    cron: Annotated[str, AfterValidator(_cron)]
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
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
        try:
            check_given({"user": self.user, "thread": self.thread})
            check_value("input", self.graph_input)
            check_value("context", self.context)
            check_context(self.context)
        except InvalidInput as error:
            raise invalid(str(error)) from None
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
        """The last tick that is later than `after`, and no later than `until`. In UTC."""
        for start in [*(until - span for span in _LOOK_BACK if until - span > after), after]:
            if ticks := self._ticks(start, until):
                return ticks[-1]
        return None

    def _ticks(self, after: datetime, until: datetime) -> list[datetime]:
        from cronsim import CronSim

        # Forwards only: in reverse, cronsim misses a tick that the clocks skipped.
        local = CronSim(self.cron, after.astimezone(ZoneInfo(self.timezone)))
        ticks = takewhile(lambda tick: tick <= until, (tick.astimezone(UTC) for tick in local))
        # From within a repeated hour, cronsim also gives the ticks of its first pass.
        return [tick for tick in ticks if tick > after]
