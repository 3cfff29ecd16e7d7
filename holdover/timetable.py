"""When the ticks of a cron expression are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from holdover.errors import InvalidInput, shortened, suggest

_EXAMPLE = 'write minute, hour, day, month and weekday, such as "0 9 * * MON-FRI"'
# Recent ticks are looked for first, so that a long downtime is not walked minute by minute.
_LOOK_BACK = (timedelta(hours=1), timedelta(days=2), timedelta(days=64))
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timetable:
    # The expression has five fields. With a sixth, cronsim repeats a tick when clocks go back.
    cron: str
    timezone: str = "UTC"
    seconds: Sequence[int] = (0,)

    @classmethod
    def of_api(cls, schedule: str, timezone: str | None) -> "Timetable":
        """The Agent Server also takes nicknames, `?`, a sixth field of seconds, and any year."""
        from cronsim import CronSim

        fields = _NICKNAMES.get(schedule.strip().lower(), schedule).replace("?", "*").split()
        if fields[6:] == ["*"]:
            fields.pop()
        # Seconds have the same range as minutes, so cronsim can parse them as such.
        in_minutes = checked_cron(f"{fields.pop() if len(fields) == 6 else 0} * * * *")
        seconds = sorted(CronSim(in_minutes, datetime.now(UTC)).minutes)
        return cls(checked_cron(" ".join(fields)), checked_timezone(timezone or "UTC"), seconds)

    def ticks(self, after: datetime) -> Iterator[datetime]:
        """Yields the ticks that are later than `after`, in UTC."""
        from cronsim import CronSim

        start = after - timedelta(seconds=max(self.seconds))
        # Forwards only: in reverse, cronsim misses a tick that the clocks skipped.
        for minute in CronSim(self.cron, start.astimezone(ZoneInfo(self.timezone))):
            ticks = (minute.astimezone(UTC) + timedelta(seconds=each) for each in self.seconds)
            # From within a repeated hour, cronsim also gives the ticks of its first pass.
            yield from (tick for tick in ticks if tick > after)

    def latest_tick(self, after: datetime, until: datetime) -> datetime | None:
        """The last tick that is later than `after`, and no later than `until`."""
        for start in [*(until - span for span in _LOOK_BACK if until - span > after), after]:
            if ticks := list(takewhile(lambda tick: tick <= until, self.ticks(start))):
                return ticks[-1]
        return None


def checked_cron(cron: str) -> str:
    from cronsim import CronSim, CronSimError

    if len(fields := cron.split()) != 5 or not cron.isascii():
        raise InvalidInput(_EXAMPLE)
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except CronSimError as error:
        raise InvalidInput(f"{str(error).lower()}: {_EXAMPLE}") from None
    except StopIteration:
        raise InvalidInput("that day never comes") from None
    return " ".join(fields).upper()


def checked_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = suggest(name, available_timezones())
        raise InvalidInput(
            f"there is no time zone {shortened(name)!r} on this machine. {nearest}"
        ) from None
    return name
