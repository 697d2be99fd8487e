"""A job's schedule: its cron expression as croniter 6 reads it, its words and its slots."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import count, islice, pairwise, product

from hermes.portal.text.numbers import plural
from hermes.portal.text.times import Zone, exact_time

MAX_EXPRESSION_LENGTH = 400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_LONGEST_WAIT_DAYS = 8 * 366  # 29 February can be eight years away
_MONTH_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
# A random time, the nearest or the nth weekday, or the last day.
_NOT_FOLLOWED = re.compile(r"(?<![a-z])(?:r|l?w|l)(?![a-z])|#")
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

LEAST_GRACE, MOST_GRACE = 120, 7200
_MOST_LISTED = 4  # times of day


@dataclass(frozen=True)
class CronExpression:
    """Each field's values in order. No `days` or no `weekdays` means that the field is `*`."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]  # 0 is Sunday

    def fires_on(self, day: date) -> bool:
        # When both day fields are given, either one is enough.
        named = day.day in self.days or day.isoweekday() % 7 in self.weekdays
        return day.month in self.months and (named or not (self.days or self.weekdays))

    def slots(self, after: float, zone: tzinfo | None) -> Iterator[float]:
        """The moments after `after`, for eight years. One that a clock change skips is left out."""
        today = datetime.fromtimestamp(after, zone).date()
        for ahead in range(_LONGEST_WAIT_DAYS):
            day = today + timedelta(ahead)
            for hour, minute in product(self.hours, self.minutes) if self.fires_on(day) else ():
                at = datetime.combine(day, time(hour, minute), zone).timestamp()
                if at > after and datetime.fromtimestamp(at, zone).time() == time(hour, minute):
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
    if len(text) > MAX_EXPRESSION_LENGTH or len(fields) == 7 or _NOT_FOLLOWED.search(text):
        return None, False
    try:
        return _parse(fields), False
    except ValueError:
        return None, True


def _parse(fields: Sequence[str]) -> CronExpression:
    minute, hour, day, month, weekday, second = fields if len(fields) == 6 else (*fields, "0")
    _values(second, 0, 59)  # Hermes ticks once a minute, so valid seconds change nothing
    day_text, week_text = ("*" if field == "?" else field for field in (day, weekday))
    days, months = _values(day_text, 1, 31), _values(month, 1, 12, _MONTHS)
    weekdays = _values(week_text, 0, 6, WEEKDAYS, 7 if len(fields) == 5 else 0)
    # A field that names every day counts as `*` only when the other one has a star in it.
    any_day = "*" in day_text.split(",") or (len(days) == 31 and "*" in weekday)
    any_weekday = "*" in week_text.split(",") or (len(weekdays) == 7 and "*" in day)
    if days[0] > max(_MONTH_DAYS[number - 1] for number in months):
        raise ValueError("no month has such a day")
    minutes, hours = _values(minute, 0, 59), _values(hour, 0, 23)
    return CronExpression(
        minutes, hours, () if any_day else days, months, () if any_weekday else weekdays
    )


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


@dataclass(frozen=True)
class Schedule:
    """At most one of `expression`, `seconds` and `run_at` is set."""

    display: str = ""  # as Hermes shows it
    expression: str = ""
    seconds: float | None = None  # an interval, counted from the last run
    run_at: float | None = None

    @property
    def is_usable(self) -> bool:
        return bool(self.expression or self.seconds or self.run_at)

    def words(self, zone: Zone) -> str:
        """Say "Weekdays at 07:00". What cannot be put in words is given as Hermes shows it."""
        if self.seconds:
            return _interval_words(self.seconds)
        if self.run_at:
            return f"Once, on {exact_time(self.run_at, zone)}"
        cron = parse_cron(self.expression)
        return (cron and _cron_words(cron)) or self.display or self.expression or "No schedule"

    def slots(self, after: float, zone: Zone) -> Iterator[float]:
        """When it is due, given a run at `after`."""
        if seconds := self.seconds:
            return (after + number * seconds for number in count(1))
        if cron := parse_cron(self.expression):
            return cron.slots(after, zone.info)
        return iter([self.run_at] if self.run_at and self.run_at > after else [])

    def grace(self, after: float, zone: Zone) -> float:
        """How late Hermes lets a run be: half the period, within bounds."""
        slots = list(islice(self.slots(after, zone), 2)) or [0]
        return min(max((slots[-1] - slots[0]) / 2, LEAST_GRACE), MOST_GRACE)


def _interval_words(seconds: float) -> str:
    for size, unit in ((604_800, "week"), (86_400, "day"), (3600, "hour"), (60, "minute")):
        if seconds % size == 0:
            return _every(int(seconds // size), unit).capitalize()
    return f"Every {seconds / 60:g} minutes"


def _every(number: int, unit: str) -> str:
    return f"every {unit if number == 1 else plural(number, unit)}"


def _cron_words(cron: CronExpression) -> str:
    """Blank for a rare form, such as certain months, which is clearer as it is written."""
    days, often = _day_words(cron), _frequency_words(cron)
    if len(cron.months) < 12 or (cron.days and cron.weekdays):
        return ""
    if often:
        text = f"{often}, {days}" if days else often
    elif len(cron.hours) * len(cron.minutes) <= _MOST_LISTED:
        times = [f"{hour:02}:{minute:02}" for hour in cron.hours for minute in cron.minutes]
        text = f"{days or 'every day'} at {_listed(times)}"
    else:
        return ""
    return text[0].upper() + text[1:]


def _frequency_words(cron: CronExpression) -> str:
    """Blank unless it runs at even steps, all day or through one stretch of hours."""
    hours, minutes = cron.hours, cron.minutes
    past = "" if minutes == (0,) else f" at {_listed([f':{minute:02}' for minute in minutes])}"
    if step := _step(minutes, 60):
        often = _every(step, "minute")
    elif len(minutes) > _MOST_LISTED:
        return ""
    elif step := _step(hours, 24):
        return _every(step, "hour") + past
    else:
        often = f"every hour{past}"
    if len(hours) == 24:
        return often
    is_stretch = len(hours) == hours[-1] - hours[0] + 1 and len(hours) * len(minutes) > _MOST_LISTED
    stretch = f"from {hours[0]:02}:{minutes[0]:02} to {hours[-1]:02}:{minutes[-1]:02}"
    return f"{often} {stretch}" if is_stretch else ""


def _day_words(cron: CronExpression) -> str:
    """Blank for every day."""
    if cron.days == tuple(range(1, 32, 2)):
        return "on odd days of each month"
    if cron.days:
        return f"on day {_listed([str(day) for day in cron.days])} of each month"
    named = {(1, 2, 3, 4, 5): "weekdays", (0, 6): "weekends"}.get(cron.weekdays)
    from_monday = sorted(cron.weekdays, key=lambda number: number or 7)
    return named or _listed([f"{WEEKDAYS[number]}s" for number in from_monday])


def _step(values: Sequence[int], cycle: int) -> int | None:
    """The gap between values that start at 0 and divide the cycle evenly, more than twice."""
    gaps = {later - earlier for earlier, later in pairwise([*values, cycle])}
    return gaps.pop() if len(values) > 2 and values[0] == 0 and len(gaps) == 1 else None


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
