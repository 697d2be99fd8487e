"""Parse a cron expression as croniter 6 does for Hermes, and list the moments at which it fires."""

import re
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
LAST = -1
_MONTH_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_NTH_WEEKDAY = re.compile(r"(\w+(?:-\w+)?)#([1-5])|l([0-7])", re.A)
_RANDOM_OR_NEAREST = re.compile(r"(?<![a-z])(?:r|l?w)(?![a-z])")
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
    last_day: bool = False  # of the month, beside `days`
    nth: tuple[tuple[int, int], ...] = ()  # in place of both: a weekday, and 1 to 5 or `LAST`

    def fires_on(self, day: date) -> bool:
        if day.month not in self.months:
            return False
        weekday = day.isoweekday() % 7
        if self.nth:
            is_last = (day + timedelta(7)).month != day.month
            return (weekday, (day.day + 6) // 7) in self.nth or (
                is_last and (weekday, LAST) in self.nth
            )
        # When both day fields are given, either one is enough.
        named = day.day in self.days or weekday in self.weekdays
        named = named or (self.last_day and (day + timedelta(1)).day == 1)
        return named or not (self.days or self.weekdays or self.last_day)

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
    """None when it is invalid, or when its times cannot be told from it."""
    return _verdict(text)[0]


def is_invalid(text: str) -> bool:
    """Whether Hermes fails to work out a time from it."""
    return _verdict(text)[1]


@lru_cache(maxsize=512)
def _verdict(text: str) -> tuple[CronExpression | None, bool]:
    text = text.strip().lower()
    fields = _ALIASES.get(text, text).split()
    if len(text) > MAX_EXPRESSION_LENGTH or len(fields) == 7 or _RANDOM_OR_NEAREST.search(text):
        return None, False
    try:
        return _parse(fields), False
    except ValueError:
        return None, True


def _parse(fields: Sequence[str]) -> CronExpression | None:
    minute, hour, day, month, weekday, second = fields if len(fields) == 6 else (*fields, "0")
    _values(second, 0, 59)  # Hermes ticks once a minute, so valid seconds change nothing
    day_items = ["*"] if day == "?" else day.replace("-l", "-31").split(",")
    week_items = ["*"] if weekday == "?" else weekday.split(",")
    sunday = 7 if len(fields) == 5 else 0
    days = {n for item in day_items if item != "l" for n in _values(item, 1, 31)}
    weekdays, nth = set[int](), set[tuple[int, int]]()
    for item in week_items:
        found = _NTH_WEEKDAY.fullmatch(item)
        own = _values(found[1] or found[3] if found else item, 0, 6, WEEKDAYS, sunday)
        weekdays.update(own)
        nth.update((each, int(found[2] or LAST)) for each in own if found)
    # A field that names every day counts as `*` only when the other one has a star in it.
    any_day = "*" in day_items or (len(days) == 31 and "*" in weekday)
    any_weekday = "*" in week_items or (len(weekdays) == 7 and "*" in day)
    months = _values(month, 1, 12, MONTHS)
    cron = CronExpression(
        _values(minute, 0, 59),
        _values(hour, 0, 23),
        () if any_day else tuple(sorted(days)),
        months,
        () if any_weekday else tuple(sorted(weekdays)),
        "l" in day_items and not any_day,
        tuple(sorted(nth)),
    )
    if nth and not any_weekday and len(weekdays) < 7 and weekdays != {each for each, _ in nth}:
        raise ValueError("it mixes plain and numbered weekdays")
    if cron.days and not cron.last_day and cron.days[0] > max(_MONTH_DAYS[n - 1] for n in months):
        raise ValueError("no month has such a day")
    return None if nth and not any_day else cron


def _values(
    field: str, low: int, high: int, names: Sequence[str] = (), also_low: int = 0
) -> tuple[int, ...]:
    """`also_low` is a second way to write the lowest value, as 7 is for Sunday."""

    def number(text: str) -> int:
        found = _number(text, low, max(high, also_low), names)
        return low if found == also_low else found

    found: set[int] = set()
    for item in field.split(","):
        span, stepped, step = item.partition("/")
        first, ranged, last = (f"{low}-{high}" if span == "*" else span).partition("-")
        if ranged or stepped:
            by = _number(step, 1, 999) if stepped else 1
            found.update(_span(number(first), number(last) if ranged else high, by, low, high))
        else:
            found.add(number(first))
    return tuple(sorted(found))


def _span(start: int, end: int, step: int, low: int, high: int) -> Sequence[int]:
    if start == end:  # so `9-9` is every hour, and `23/2` every second one
        return range(low, high + 1, step)
    if start < end:
        return range(start, end + 1, step)
    # It wraps around, and croniter does not always keep the step across the seam.
    before = range(start, high + 1, step)
    skipped = step - (high - before[-1]) if before[-1] + step > high + 1 else 0
    return [*before, *range(low + skipped, end + 1, step)]


def _number(text: str, low: int, high: int, names: Sequence[str] = ()) -> int:
    for number, name in enumerate(names, low):
        if text == name[:3].lower():
            return number
    if not (text.isascii() and text.isdigit() and low <= int(text) <= high):
        raise ValueError(text)
    return int(text)
