"""Parse a cron expression, and list the moments at which it fires."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache

MAX_EXPRESSION_LENGTH = 400
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_LONGEST_WAIT_DAYS = 8 * 366  # 29 February can be eight years away
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class CronExpression:
    """Each field's values in order. No `days` or no `weekdays` means that the field is `*`."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]  # 0 is Sunday

    def fires_on(self, day: date) -> bool:
        if day.month not in self.months:
            return False
        # When both day fields are given, either one is enough.
        named = day.day in self.days or day.isoweekday() % 7 in self.weekdays
        return named or not (self.days or self.weekdays)

    def slots(self, after: float, zone: tzinfo | None) -> Iterator[float]:
        """The moments after `after`, for eight years. One that a clock change skips is left out."""
        start = datetime.fromtimestamp(after, zone)
        for ahead in range(_LONGEST_WAIT_DAYS):
            day = start.date() + timedelta(ahead)
            if self.fires_on(day):
                hours = [hour for hour in self.hours if ahead or hour >= start.hour]
                yield from (at for at in self._slots_on(day, hours, zone) if at > after)

    def _slots_on(self, day: date, hours: Sequence[int], zone: tzinfo | None) -> Iterator[float]:
        for hour in hours:
            for minute in self.minutes:
                at = datetime(day.year, day.month, day.day, hour, minute, tzinfo=zone).timestamp()
                shown = datetime.fromtimestamp(at, zone)
                if (shown.hour, shown.minute) == (hour, minute):
                    yield at


def parse_cron(text: str) -> CronExpression | None:
    """None for anything but lists, ranges, steps and names, so that nothing is claimed of it."""
    return _parse(text.strip().lower()) if len(text) <= MAX_EXPRESSION_LENGTH else None


@lru_cache(maxsize=512)
def _parse(text: str) -> CronExpression | None:
    fields = _ALIASES.get(text, text).split()
    if len(fields) not in (5, 6):
        return None
    minute, hour, day, month, weekday, *second = fields
    try:
        if second:  # Hermes ticks once a minute, so valid seconds change nothing
            _values(second[0], 0, 59)
        weekdays = () if weekday in ("*", "?") else _values(weekday, 0, 7, WEEKDAYS)
        return CronExpression(
            _values(minute, 0, 59),
            _values(hour, 0, 23),
            () if day in ("*", "?") else _values(day, 1, 31),
            _values(month, 1, 12, MONTHS),
            tuple(sorted({each % 7 for each in weekdays})),
        )
    except ValueError:
        return None


def _values(field: str, low: int, high: int, names: Sequence[str] = ()) -> tuple[int, ...]:
    top = 6 if names is WEEKDAYS else high  # 7 is Sunday again, and only when it is written
    found: set[int] = set()
    for item in field.split(","):
        span, stepped, step = item.partition("/")
        first, ranged, last = span.partition("-")
        if span == "*":
            start, end = low, top
        else:
            start = _number(first, low, high, names)
            end = _number(last, low, high, names) if ranged else top if stepped else start
        if names is WEEKDAYS and ranged and end == 0 < start:
            end = 7  # fri-sun
        if start > end:
            raise ValueError(item)
        found.update(range(start, end + 1, _number(step, 1, 999) if stepped else 1))
    return tuple(sorted(found))


def _number(text: str, low: int, high: int, names: Sequence[str] = ()) -> int:
    for number, name in enumerate(names, low):
        if text == name[:3].lower():
            return number
    if not (text.isascii() and text.isdigit() and low <= int(text) <= high):
        raise ValueError(text)
    return int(text)
