"""A job's schedule: in words, its period and its slots."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby, islice, pairwise

from hermes.portal.text.cron_expression import MONTHS, WEEKDAYS, CronExpression, parse_cron
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import Zone, exact_time

LEAST_GRACE, MOST_GRACE = 120, 7200
_MOST_LISTED_TIMES = 4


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
        if (cron := parse_cron(self.expression)) and not (cron.last_day or cron.nth):
            return _cron_words(cron)
        return self.display or self.expression or "No schedule"

    def slots(self, after: float, zone: Zone) -> Iterator[float]:
        """When it is due, given a run at `after`."""
        if seconds := self.seconds:
            return (after + number * seconds for number in count(1))
        if cron := parse_cron(self.expression):
            return cron.slots(after, zone.info)
        return iter([self.run_at] if self.run_at and self.run_at > after else [])

    def period(self, after: float, zone: Zone) -> float | None:
        """The gap between the next two slots. None when it does not repeat."""
        slots = list(islice(self.slots(after, zone), 2))
        return slots[1] - slots[0] if len(slots) == 2 else None

    def grace(self, after: float, zone: Zone) -> float:
        """How late Hermes lets a run be: half the period, within bounds."""
        return min(max((self.period(after, zone) or 0) / 2, LEAST_GRACE), MOST_GRACE)


def _interval_words(seconds: float) -> str:
    for size, unit in ((604_800, "week"), (86_400, "day"), (3600, "hour"), (60, "minute")):
        if seconds % size == 0:
            return _every(int(seconds // size), unit).capitalize()
    return f"Every {seconds / 60:g} minutes"


def _every(number: int, unit: str) -> str:
    return f"every {unit if number == 1 else plural(number, unit)}"


def _cron_words(cron: CronExpression) -> str:
    days = _day_words(cron)
    if len(cron.hours) * len(cron.minutes) <= _MOST_LISTED_TIMES and not _step(cron.hours, 24):
        times = [f"{hour:02}:{minute:02}" for hour in cron.hours for minute in cron.minutes]
        text = f"{days or 'every day'} at {_listed(times)}"
    else:
        text = _time_words(cron) + (f", {days}" if days else "")
    return text[0].upper() + text[1:]


def _time_words(cron: CronExpression) -> str:
    past = f"at {_spans(cron.minutes, ':{:02}'.format)}"
    if minutes := _step(cron.minutes, 60):
        often = _every(minutes, "minute")
    elif hours := _step(cron.hours, 24):
        return _every(hours, "hour") + ("" if cron.minutes == (0,) else f" {past}")
    else:
        often = "every hour" + ("" if cron.minutes == (0,) else f" {past}")
    if len(cron.hours) == 24:
        return often
    first, last = cron.minutes[0], cron.minutes[-1]
    spans = ((f"{run[0]:02}:{first:02}", f"{run[-1]:02}:{last:02}") for run in _runs(cron.hours))
    parts = [f"at {start}" if start == end else f"from {start} to {end}" for start, end in spans]
    if len(cron.minutes) == 1 and all(part.startswith("at ") for part in parts):
        return f"at {_listed([part.removeprefix('at ') for part in parts])}"
    return f"{often} {_listed(parts)}"


def _day_words(cron: CronExpression) -> str:
    """Blank for every day of the year."""
    months = "" if len(cron.months) == 12 else _spans(cron.months, lambda n: MONTHS[n - 1])
    if len(cron.days) == 31 or len(cron.weekdays) == 7 or not (cron.days or cron.weekdays):
        return months and f"every day in {months}"
    weekdays = _weekday_words(cron.weekdays)
    if not cron.days:
        return weekdays + (months and f" in {months}")
    odd = cron.days == tuple(range(1, 32, 2))
    days = "odd days" if odd else f"the {_spans(cron.days, _ordinal)}"
    if weekdays:
        return f"{weekdays} and {days} of the month" + (months and f", in {months}")
    return f"on {days} of {months or 'each month'}"


def _weekday_words(weekdays: Sequence[int]) -> str:
    from_monday = tuple(sorted(each or 7 for each in weekdays))
    named = {(1, 2, 3, 4, 5): "weekdays", (6, 7): "weekends", (): ""}.get(from_monday)
    return _spans(from_monday, lambda n: f"{WEEKDAYS[n % 7]}s") if named is None else named


def _step(values: Sequence[int], cycle: int) -> int | None:
    """The gap between values that start at 0 and divide the cycle evenly, more than twice."""
    gaps = {later - earlier for earlier, later in pairwise([*values, cycle])}
    return gaps.pop() if len(values) > 2 and values[0] == 0 and len(gaps) == 1 else None


def _runs(values: Sequence[int]) -> list[list[int]]:
    consecutive = groupby(enumerate(values), lambda pair: pair[1] - pair[0])
    return [[value for _, value in run] for _, run in consecutive]


def _spans(values: Sequence[int], name: Callable[[int], str]) -> str:
    parts: list[str] = []
    for run in _runs(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return _listed(parts)


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _ordinal(day: int) -> str:
    suffix = "th" if 10 < day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
    return f"{day}{suffix}"
