"""The period's tool calls as bars: by hour, day or month, whichever fits."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

from hermes.portal.model import Collection, Field, Record, Status
from hermes.portal.pages.activity.actions import STATUSES
from hermes.portal.pages.activity.period import Period
from hermes.portal.paging import paged
from hermes.portal.readers.state_db.outcomes import OUTCOMES
from hermes.portal.text.times import DAY, Zone, iso_stamp

_LONGEST = {"hour": 3 * DAY, "day": 100 * DAY}
_LABELS = {"hour": "%a %H:%M", "day": "%d %b", "month": "%b %Y"}


def timeline(period: Period) -> Collection:
    quarters = sorted(
        (each for report in period.reports for each in report.actions.by_quarter_hour.items()),
        key=lambda each: each[0][0],
        reverse=True,
    )
    scope, zone, slots = period.scope, period.zone, list[tuple[float, float, Counter[int]]]()
    step = "hour"
    if quarters:
        first, last = quarters[-1][0][0], quarters[0][0][0]
        end = max(last + 1, min(scope.until, period.context.now()))
        # A long or open period is drawn only as far as it has calls.
        start, end = (scope.since, end) if end - scope.since <= 32 * DAY else (first, last + 1)
        step = next((name for name, most in _LONGEST.items() if end - start <= most), "month")
        for begins, ends in pairwise(_edges(start, end, step, zone)):
            slots.append((begins, ends, Counter()))
            while quarters and quarters[-1][0][0] < ends:
                (_, outcome), count = quarters.pop()
                slots[-1][2][outcome] += count

    def record(slot: tuple[float, float, Counter[int]]) -> Record:
        begins, ends, outcomes = slot
        since, until = max(begins, scope.since), min(ends, scope.until)
        counts = (
            Field(key, word, outcomes[OUTCOMES.index(key)], "count", status=Status("", tone))
            for key, (word, tone) in STATUSES.items()
        )
        return Record(
            iso_stamp(begins),
            zone.local(begins).strftime(_LABELS[step]),
            href=period.href("actions", since=iso_stamp(since), until=iso_stamp(until)),
            fields=[Field("calls", "Calls", outcomes.total(), "count"), *counts],
        )

    used = {code for _, _, outcomes in slots for code in outcomes}
    return period.collection(
        paged(slots[::-1], record),
        f"{step}s, each with its tool calls",
        heading=step.capitalize(),
        display="series",
        plot=[key for code, key in enumerate(OUTCOMES) if code in used],
        empty="No tool was called.",
    )


def _edges(start: float, end: float, step: str, zone: Zone) -> Iterator[float]:
    """From the step that holds `start` to the first edge at or after `end`."""
    day = zone.day(start).replace(day=1) if step == "month" else zone.day(start)
    edge = zone.midnight(day)
    if step == "hour":
        edge += (start - edge) // 3600 * 3600
    while edge < end:
        yield edge
        day = (day + timedelta(32)).replace(day=1) if step == "month" else day + timedelta(1)
        edge = edge + 3600 if step == "hour" else zone.midnight(day)
    yield edge
