"""Whether anything runs a profile's jobs and answers its chats."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hermes.portal.domains.cron.reader.scheduler import (
    OVERDUE_SECONDS,
    is_overdue,
    jobs_of,
    needs_scheduler,
    read_history,
)
from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.gateway import (
    HEARTBEAT_STALE_SECONDS,
    PASSING,
    PLATFORM_ENDED,
    PLATFORM_PASSING,
    Gateway,
    Platform,
    Ticker,
    gateway_of,
    is_fresh,
    is_parked,
    modified_at,
    recent_starts,
    ticker_of,
)
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import Job, JobFile
from hermes.portal.text.times import iso_time
from hermes.portal.text.values import as_mapping, as_text

GRACE_SECONDS = 15 * 60
_UNWATCHED_SECONDS = 120  # after a longer gap between looks, it may have recovered in between
_ATTEMPT = re.compile(r"Reconnecting (\S+) \(attempt (\d{1,9})\)")
_RETRY_SECONDS = 300  # the longest wait between two attempts, reached at the fifth

MOST_STARTS = 5  # within `OVERDUE_SECONDS`
_BUILT_IN_SCHEDULERS = ("", "builtin", "in-process", "inprocess")
_LAST_TICK_SECONDS = 90  # a ticker can outlive the record of its gateway's stop


@dataclass(frozen=True)
class PlatformVerdict:
    profile: str
    platform: Platform
    state: str  # as recorded, but no better known than its gateway's
    is_current: bool  # the running gateway wrote it; Hermes keeps the entries of earlier runs
    is_down: bool
    since: float | None


def stuck_since(context: Context, profile: Profile, gateway: Gateway) -> float | None:
    if not gateway.is_active or gateway.recorded not in PASSING:
        return None
    if gateway.recorded == "degraded" and (gateway.platforms or gateway.served_by):
        return None  # a platform failed at the start, and its own entry says whether it still does
    began = gateway.started_at if gateway.recorded == "starting" else None
    if gateway.recorded == "draining":
        began = modified_at(gateway.host.path / ".drain_request.json")
    since = _earliest(context, profile, (gateway.pid, gateway.recorded), gateway.recorded_at, began)
    return since if context.time_of(profile) - since > GRACE_SECONDS else None


def platforms_of(context: Context, profile: Profile, gateway: Gateway) -> Iterator[PlatformVerdict]:
    for platform in gateway.platforms:
        began, since = gateway.started_at, platform.updated_at
        earlier = not platform.owner and began and since and since < began - 60
        is_current = gateway.is_active and not earlier
        is_down = is_current and platform.state in PLATFORM_ENDED
        if is_current and platform.state in PLATFORM_PASSING:
            first = platform.retrying_since or _retrying_since(context, gateway, platform)
            since = _earliest(context, profile, (gateway.pid, platform.name), first or since)
            is_down = platform.needs_attention or context.time_of(profile) - since > GRACE_SECONDS
        state = "unknown" if gateway.state == "unknown" and not is_down else platform.state
        yield PlatformVerdict(profile.name, platform, state, is_current, is_down, since)


def _earliest(context: Context, profile: Profile, what: object, *stamps: float | None) -> float:
    """Of the stamps, and of the time since which this portal has seen the state."""
    now = context.time_of(profile)
    seen = context.shared(("passing state", profile, what), lambda: [now, now])
    first = seen[0] if now - seen[1] <= _UNWATCHED_SECONDS else now
    seen[:] = min([first, *filter(None, stamps)]), now
    return seen[0]


def _retrying_since(context: Context, gateway: Gateway, platform: Platform) -> float | None:
    """By the log, which numbers the attempts from 1 in each outage."""
    written = platform.updated_at or 0
    for record in reversed(records_holding(context, gateway.host, "Reconnecting ").records):
        found = _ATTEMPT.match(record.message)
        if found and found[1] == platform.name and record.at:
            waited = max(int(found[2]) - 4, 0) * _RETRY_SECONDS  # at least
            # An older attempt belongs to an outage that has ended.
            is_this_one = record.at >= written - 120
            return min(record.at - waited, written or record.at) if is_this_one else None
    return None


class Pause(NamedTuple):
    """A file by which the operator has stopped work on purpose."""

    kind: str  # `all` for ESTOP, `parked` for gateway.parked
    owner: Profile
    since: float | None
    reason: str = ""


@dataclass(frozen=True)
class Liveness:
    """One profile's gateway and ticker, and the jobs that depend on them."""

    profile: Profile
    gateway: Gateway
    ticker: Ticker
    jobs: int | None  # that have a coming run; None when jobs.json cannot be read
    scheduler: str  # what fires the jobs in the gateway's place; blank when nothing does
    just_started: bool  # so the ticker's stamps may still be the last gateway's
    pause: Pause | None
    is_frozen: bool  # its process lives, and its main loop has stopped
    stuck_since: float | None  # in a state such as `draining`, for too long
    starts: list[float]  # of late
    refuses_jobs: bool  # every tick fails on an entry of jobs.json

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def waiting(self) -> int:
        """The jobs that stop when the gateway or its ticker does."""
        return 0 if self.scheduler else self.jobs or 0

    @property
    def is_parked(self) -> bool:
        return bool(self.pause and self.pause.kind == "parked")

    @property
    def is_down(self) -> bool:
        """Stopped although it should run. A shared gateway's crash is its owner's fault."""
        crashed = self.gateway.claims_to_run and not self.gateway.served_by
        should_run = (crashed or bool(self.waiting)) and not self.is_parked
        return self.gateway.state == "stopped" and should_run

    @property
    def ticker_state(self) -> str:
        """The ticker's own, but never better than its gateway, in whose process it runs."""
        if self.gateway.state == "unknown" and self.gateway.pid and self.ticker.state == "ticking":
            return "unknown"
        stopped = self.gateway.state == "stopped" and not _ticks_alone(self.gateway, self.ticker)
        return "stale" if stopped and self.ticker.state != "unknown" else self.ticker.state

    @property
    def scheduler_state(self) -> str:
        """`running`, `failing`, `paused`, `stopped` or `unknown`."""
        if self.pause or (self.stuck_since and self.gateway.recorded == "draining"):
            return "paused"
        if self.ticker_state in ("ticking", "failing"):
            return "running" if self.ticker_state == "ticking" else "failing"
        if self.scheduler:
            return "unknown"
        is_stale = self.ticker_state == "stale" and not self.just_started
        return "stopped" if is_stale else self.gateway.state

    @property
    def ticker_is_stuck(self) -> bool:
        if self.ticker_state not in ("stale", "failing"):
            return False
        if (self.scheduler and self.ticker_state == "stale") or self.just_started or self.is_parked:
            return False
        # A shared gateway need not tick for a profile that has no jobs.
        return self.jobs != 0 or (self.gateway.is_active and not self.gateway.served_by)


def liveness_of(context: Context, profile: Profile) -> Liveness:
    now, file = context.time_of(profile), jobs_of(context, profile)
    gateway, ticker = gateway_of(context, profile), ticker_of(context, profile)
    jobs = [job for job in file.jobs if needs_scheduler(job, now)]
    provider = read_config(context, profile.path).text("cron.provider")
    scheduler = "" if provider.lower() in _BUILT_IN_SCHEDULERS else f"the provider {provider}"
    if gateway.state == "stopped" and not scheduler:
        alone = _ticks_alone(gateway, ticker) or _ran_on_time(context, profile, gateway, file, jobs)
        scheduler = "something other than a gateway" if alone else ""
    own_beat = gateway.heartbeat_at if gateway.heartbeat_pid in (None, gateway.pid) else None
    return Liveness(
        profile,
        gateway,
        ticker,
        None if file.damage else len(jobs),
        scheduler,
        is_fresh(gateway.started_at, now),
        pause_of(context, profile),
        gateway.is_active and now - (own_beat or now) > HEARTBEAT_STALE_SECONDS,
        stuck_since(context, profile, gateway),
        [at for at in recent_starts(context, profile.path) if 0 <= now - at < OVERDUE_SECONDS],
        bool(file.stops_ticks) and ticker.state != "ticking",
    )


def pause_of(context: Context, profile: Profile) -> Pause | None:
    """`hermes pause` holds cron, kanban and chat, and the root's file binds every profile."""
    for owner in dict.fromkeys((profile.root, profile)):
        if written := modified_at(path := owner.path / "ESTOP"):
            try:
                said = as_mapping(context.files.read_json(path))
            except Unreadable:  # any content counts
                said = {}
            since = iso_time(said.get("engaged_at")) or written
            return Pause("all", owner, since, as_text(said.get("reason")))
    if is_parked(profile):
        return Pause("parked", profile, modified_at(profile.path / "gateway.parked"))
    return None


def _ticks_alone(gateway: Gateway, ticker: Ticker) -> bool:
    """Whether something other than the gateway ticks, as the desktop app does."""
    if ticker.state not in ("ticking", "failing"):
        return False
    if not gateway.ever_started or ticker.pid not in (None, gateway.pid):
        return True
    return (ticker.heartbeat_at or 0) - (gateway.ended_at or float("inf")) > _LAST_TICK_SECONDS


def _ran_on_time(
    context: Context, profile: Profile, gateway: Gateway, file: JobFile, jobs: list[Job]
) -> bool:
    """`hermes cron tick` leaves no heartbeat, so only its runs show it."""
    now, after = context.time_of(profile), (gateway.last_seen_at or 0) + OVERDUE_SECONDS
    if any(is_overdue(job, now) for job in jobs):
        return False
    if executions := read_history(context, profile).executions:
        ticked = [run.started_at or 0 for run in executions if run.source != "direct"]
        later = [at for at in ticked if at > after]
        return bool(later) and later[0] - later[-1] > OVERDUE_SECONDS
    return any((job.last_run_at or 0) > after for job in file.jobs)
