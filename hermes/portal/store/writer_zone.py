"""The zone of the machine that Hermes runs on, in which it writes times with no offset.

A chat's id holds that machine's local time, and `started_at` the true one.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from hermes.portal.sources.config import machine_zone, named_zone, read_config, zone_name
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import read_jobs
from hermes.portal.sources.sqlite import Database
from hermes.portal.text.times import Zone, epoch_time, iso_time

_NEWEST_SESSIONS = 2000
_KEPT_SECONDS = 5.0
_AT_ONCE_SECONDS = 5  # most rows are written with their id
_LATE_SECONDS = 600  # a terminal's is written with its first message
_STAMPED_ID = re.compile(r"(cron_.+_)?(\d{8})_(\d{6})(?:_|$)")
_PART_HOURS = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_OFFSETS = sorted(int(hours * 3600) for hours in (*range(-12, 15), *_PART_HOURS))


class _Sample(NamedTuple):
    at: float
    offset: int  # in seconds
    delay: float
    is_cron: bool


@dataclass(frozen=True)
class _ChangingZone(tzinfo):
    """Each zone holds until its change, a local time counted as if it were UTC."""

    changes: tuple[float, ...]
    zones: tuple[tzinfo, ...]

    def utcoffset(self, when: datetime | None, /) -> timedelta | None:
        if when is None:
            return None
        zone = self.zones[bisect_right(self.changes, when.replace(tzinfo=UTC).timestamp())]
        return zone.utcoffset(when.replace(tzinfo=zone))

    def dst(self, _when: datetime | None, /) -> timedelta:
        return timedelta(0)

    def tzname(self, when: datetime | None, /) -> str:
        return str(timezone(self.utcoffset(when) or timedelta(0)))

    def fromutc(self, when: datetime, /) -> datetime:
        zone = self.zones[bisect_right(self.changes, when.replace(tzinfo=UTC).timestamp())]
        return when.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=self)


def writer_zone(context: Context, profile: Profile) -> Zone:
    """By the profile's sessions and jobs, else by its home's, else this machine's. Never raises."""

    def find() -> Zone:
        siblings = (sibling for sibling in context.profiles() if sibling.other == profile.other)
        found = (_samples(context, writer) for writer in (profile, *siblings))
        own = machine_zone(context)
        if not (samples := next(filter(None, found), None)):
            return own
        likely = [own, *filter(None, [_configured(context, profile)])]
        if fitting := next((zone for zone in likely if _fits(zone, samples)), None):
            return fitting
        return _zone_from(samples, likely)

    return context.cache.get(("writer zone", profile), find, max_age=_KEPT_SECONDS)


def cron_zone(context: Context, profile: Profile) -> Zone:
    """The zone in which Hermes reads schedules and names reports."""
    return _configured(context, profile) or writer_zone(context, profile)


def _configured(context: Context, profile: Profile) -> Zone | None:
    return named_zone(zone_name(context, read_config(context, profile.path)))


def _samples(context: Context, profile: Profile) -> list[_Sample]:
    """Oldest first."""
    samples: list[_Sample] = []
    with suppress(Unreadable):
        samples += context.read_store(profile.store_path, "clock samples", _read_samples)
    for job in read_jobs(context, profile.path).jobs:
        if job.last_run_at and job.last_offset is not None:
            samples.append(_Sample(job.last_run_at, int(job.last_offset), 0, is_cron=True))
    usable = sorted(sample for sample in samples if not sample.is_cron)
    # Jobs use the configured zone, if there is one. Else they show a change since the last chat.
    runs = [] if _configured(context, profile) else sorted(s for s in samples if s.is_cron)
    last_chat = usable[-1].at if usable else 0
    before = [run.offset for run in runs if run.at <= last_chat]
    if not usable or before[-1:] == [usable[-1].offset]:
        usable += runs[len(before) :]
    if exact := [sample for sample in usable if sample.delay <= _AT_ONCE_SECONDS]:
        return exact
    commonest = dict(Counter(sample.offset for sample in usable).most_common(1))
    return [sample for sample in usable if sample.offset in commonest]


def _read_samples(db: Database) -> list[_Sample]:
    if not {"id", "started_at"} <= db.columns("sessions"):
        return []
    newest = "SELECT id, started_at FROM sessions WHERE {} ORDER BY started_at DESC LIMIT ?"
    rows = db.all(newest.format("id GLOB '[0-9]*'"), [_NEWEST_SESSIONS])
    rows += db.all(newest.format("id GLOB 'cron_*'"), [_NEWEST_SESSIONS])
    return sorted(filter(None, (_sample(str(session), at) for session, at in rows)))


def _sample(session: str, started_at: object) -> _Sample | None:
    stamp, at = _STAMPED_ID.match(session), epoch_time(started_at)
    local = stamp and iso_time(f"{stamp[2]}T{stamp[3]}", UTC)
    if not (stamp and at and local):
        return None
    # The row follows the id, so the offset is the next one up from their difference.
    place = bisect_right(_OFFSETS, local - at - 2)
    if place == len(_OFFSETS) or (delay := _OFFSETS[place] - (local - at)) > _LATE_SECONDS:
        return None
    return _Sample(at, _OFFSETS[place], delay, bool(stamp[1]))


def _fits(zone: Zone, samples: Sequence[_Sample]) -> bool:
    return all(zone.local(s.at).utcoffset() == timedelta(seconds=s.offset) for s in samples)


def _zone_from(samples: Sequence[_Sample], likely: Sequence[Zone]) -> Zone:
    """A zone whose clocks changed when these did; else each offset, changing halfway."""
    changes = [pair for pair in pairwise(samples) if pair[0].offset != pair[1].offset]
    if changes:
        around = tuple(sample for pair in changes for sample in pair)
        fitting = (zone for zone in _zones_fitting(around) if _fits(zone, samples))
        if named := next(fitting, None):
            return named
    zones = []
    for sample in (*(before for before, _ in changes), samples[-1]):
        known = (zone.info for zone in likely if zone.info and _fits(zone, [sample]))
        zones.append(next(known, timezone(timedelta(seconds=sample.offset))))
    halfway = tuple((a.at + a.offset + b.at + b.offset) / 2 for a, b in changes)
    return Zone(str(zones[-1]), _ChangingZone(halfway, tuple(zones)) if changes else zones[0])


@lru_cache(maxsize=16)
def _zones_fitting(samples: tuple[_Sample, ...]) -> list[Zone]:
    zones = (Zone(name, ZoneInfo(name)) for name in sorted(available_timezones()))
    return [zone for zone in zones if _fits(zone, samples)]
