"""What Hermes's scheduler has run and takes to be due, and whether anything runs the jobs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from hermes.portal.domains.cron.reader.reports import error_summary
from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.sources.config import machine_zone, read_config, zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.gateway import (
    BACKEND_STALE_SECONDS,
    PASSING,
    PLATFORM_ENDED,
    PLATFORM_PASSING,
    Backends,
    Gateway,
    Platform,
    Ticker,
    backends_of,
    gateway_of,
    is_fresh,
    is_parked,
    recent_starts,
    ticker_of,
)
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import Job, JobFile, read_jobs
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.text.schedules import LEAST_GRACE, is_invalid
from hermes.portal.text.times import Zone, iso_time
from hermes.portal.text.values import as_int, as_mapping, as_text

KEPT_BY_HERMES = 1000  # finished rows, across all jobs
MAX_ROWS = 5000
MAX_ERROR_CHARS = 2000
UNFINISHED = ("claimed", "running")
STATUSES = (*UNFINISHED, "completed", "failed", "unknown")
OPEN_INCIDENTS, ENDED_INCIDENTS = ("detected", "alerted"), ("resolved", "closed")
_NO_JOB = "no-job-id"

EXECUTIONS = Table(
    "executions",
    ("id", "job_id", "source", "status", "claimed_at", "started_at", "finished_at", "error"),
    ("delivery_outcome", "pid"),
    stamps=dict.fromkeys(("claimed_at", "started_at", "finished_at"), iso_time),
)
INCIDENTS = Table(
    "cron_incidents",
    ("id", "job_id", "state", "failure_type", "first_seen_at", "last_seen_at", "error"),
    ("closed_at",),
    stamps=dict.fromkeys(("first_seen_at", "last_seen_at"), iso_time),
    in_every_release=False,
)


class Execution(NamedTuple):
    id: str
    job_id: str
    source: str
    status: str
    started_at: float | None  # when it was claimed, if it never started
    finished_at: float | None
    error: str  # masked
    delivery: str
    pid: int | None = None  # of the process that ran it


class Incident(NamedTuple):
    id: str
    job_id: str
    state: str
    kind: str
    first_at: float | None
    last_at: float | None
    closed_at: float | None
    error: str  # masked


@dataclass(frozen=True, eq=False)
class History:
    """With a `problem` (`problem.missing` when there is no store) nothing is known."""

    path: Path
    executions: tuple[Execution, ...] = ()  # newest first
    incidents: tuple[Incident, ...] | None = None  # None when the release records none
    pruned_before: float | None = None  # older executions may have been dropped
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None


def history_path(profile: Profile) -> Path:
    return profile.path / "cron" / "executions.db"


def read_history(context: Context, profile: Profile) -> History:
    """The same object until the store changes. It never raises."""
    path = history_path(profile)
    try:
        return context.read_store(path, "executions", partial(_history, machine_zone(context).info))
    except Unreadable as error:
        problem = error.again()
    return context.cache.get(
        ("no executions", path), lambda: History(path, problem=problem), version=problem
    )


def _history(machine: tzinfo | None, db: Database) -> History:
    if not db.tables() and not db.value("PRAGMA schema_version"):
        raise Unreadable(db.path, "it has no tables yet", missing=True)
    rows, notes = _newest_rows(db, EXECUTIONS)
    if "job_id" not in db.columns(EXECUTIONS.name):
        raise Unreadable(db.path, "the column executions.job_id is missing")
    executions = [_execution(row, machine) for row in rows]
    executions.sort(key=lambda each: -(each.started_at or each.finished_at or 0))
    if undated := sum(each.started_at is None for each in executions):
        notes.append(f"{db.path}: the start of {undated:,} of its executions is not a time.")
    finished = [each.started_at for each in executions if each.status not in UNFINISHED]
    full = len(finished) >= KEPT_BY_HERMES
    pruned_before = min(filter(None, finished), default=None) if full else None
    incidents = None
    if db.columns(INCIDENTS.name):
        rows, more = _newest_rows(db, INCIDENTS)
        incidents, notes = tuple(_incident(row, machine) for row in rows), notes + more
    return History(db.path, tuple(executions), incidents, pruned_before, tuple(notes))


def _newest_rows(db: Database, table: Table) -> tuple[list[Any], list[str]]:
    rows = db.all(f"{db.select(table)} ORDER BY rowid DESC LIMIT ?", [MAX_ROWS + 1])
    notes = db.lacking(table)
    if len(rows) > MAX_ROWS:
        notes.append(f"{db.path}: only the newest {MAX_ROWS:,} rows of {table.name} are read.")
    return rows[:MAX_ROWS], notes


def _execution(row: tuple[object, ...], machine: tzinfo | None) -> Execution:
    identity, job_id, source, status, claimed, started, finished, error, delivery, pid = row
    return Execution(
        as_text(identity),
        intern(as_text(job_id) or _NO_JOB),
        intern(as_text(source)),
        intern(as_text(status).lower()),
        iso_time(started, machine) or iso_time(claimed, machine),
        iso_time(finished, machine),
        error_summary(as_text(error), MAX_ERROR_CHARS),
        intern(as_text(delivery).lower()),
        as_int(pid),
    )


def _incident(row: tuple[object, ...], machine: tzinfo | None) -> Incident:
    identity, job_id, state, kind, first, last, error, closed = row
    return Incident(
        as_text(identity),
        as_text(job_id) or _NO_JOB,
        as_text(state).lower(),
        as_text(kind),
        iso_time(first, machine),
        iso_time(last, machine),
        iso_time(closed, machine),
        error_summary(as_text(error), MAX_ERROR_CHARS),
    )


PROBLEMS = ("failed", "overdue", "never_runs", "undelivered", "missed")  # worst first
OVERDUE_SECONDS = 15 * 60
LONGEST_RUN_SECONDS = 2 * 3600  # a crash leaves a run unfinished, so an older one proves nothing
MOST_MISSED = 100
_FAILURES = ("error", "failed", "blocked_config")


def job_zone(job: Job, configured: Zone) -> Zone:
    """The profile's zone, unless the stamps show that the scheduler runs in another."""
    stamps = ((job.next_run_at, job.next_offset), (job.last_run_at, job.last_offset))
    offsets = [(at, timedelta(seconds=east)) for at, east in stamps if at and east is not None]
    if not offsets or any(configured.local(at).utcoffset() == east for at, east in offsets):
        return configured
    fixed = timezone(offsets[0][1])
    return Zone(str(fixed), fixed)


def is_paused(job: Job) -> bool:
    return not job.enabled and job.state != "completed"


def is_active(job: Job) -> bool:
    """Enabled, and not a one-off that has had its run."""
    return job.enabled and bool(job.next_run_at or repeats(job) or not job.last_run_at)


def repeats(job: Job) -> bool:
    return job.kind != "once" and bool(job.schedule.expression or job.schedule.seconds)


def runs_left(job: Job) -> int | None:
    """None when it has no end."""
    times = job.repeat_times or 0
    return max(times - (job.completed or 0), 0) if times > 0 else None


def is_running(job: Job, executions: Sequence[Execution], now: float) -> bool:
    newest = executions[0] if executions else None
    if newest:
        began = newest.started_at if newest.status in UNFINISHED else None
    else:
        began = job.claimed_at if (job.claimed_at or 0) > (job.last_run_at or 0) else None
    return is_under_way(began, now)


def is_under_way(began: float | None, now: float) -> bool:
    return began is not None and now - began < LONGEST_RUN_SECONDS


def has_failed(job: Job) -> bool:
    return job.last_status in _FAILURES


def is_undelivered(job: Job) -> bool:
    return job.last_status == "delivery_failed" or bool(job.last_delivery_error)


def is_overdue(job: Job, now: float) -> bool:
    return job.next_run_at is not None and now - job.next_run_at > OVERDUE_SECONDS


def why_never(job: Job, now: float) -> str:
    """A word for what keeps it from ever running; blank when it will, or is not meant to."""
    if not is_active(job):
        return "ended" if not is_paused(job) and repeats(job) and runs_left(job) != 0 else ""
    if job.bad_number:
        return "bad_number"
    if job.kind == "cron" and is_invalid(job.schedule.expression):
        return "bad_expression"
    if job.kind == "once" and runs_left(job) == 0:
        return "used_up"
    if job.next_run_at or job.next_offset is not None:  # the second is a time that we cannot show
        return ""
    # With no next run, Hermes works one out at its next tick if it can.
    if job.kind == "cron" and job.state == "error" and job.last_error:
        return "gave_up"
    if job.kind == "once" and job.schedule.run_at:
        return "passed" if now - job.schedule.run_at > LEAST_GRACE else ""
    return "" if job.kind and job.schedule.is_usable else "no_schedule"


def coming_runs(job: Job, zone: Zone, now: float) -> Iterator[float]:
    """When it is due from its next run on, if it runs at all."""
    if not is_active(job) or why_never(job, now):
        return
    first = job.next_run_at or next(job.schedule.slots(now, zone), None)
    if first:
        yield first
    if first and job.kind in ("cron", "interval"):
        left = runs_left(job)
        later = job.schedule.slots(max(first, now), zone)
        yield from islice(later, None if left is None else max(min(left, 10**6) - 1, 0))


def missed_slots(
    job: Job, zone: Zone, last_sign: float, pruned_before: float | None, now: float
) -> list[float]:
    """The slots since its last sign of life that Hermes has moved on from, up to `MOST_MISSED`."""
    schedule, coming = job.schedule, job.next_run_at
    if not coming or schedule.run_at or not schedule.is_usable:
        return []
    start = max(last_sign, pruned_before or 0)
    if schedule.seconds:  # an interval keeps the phase of its last run
        start -= (start - last_sign) % schedule.seconds
    end = coming - schedule.grace(start, zone)
    slots = list(islice(takewhile(lambda at: at < end, schedule.slots(start, zone)), MOST_MISSED))
    # Reckoned in another zone than Hermes's, its next run shows up as one more slot.
    if slots and not _agrees_on_slots(job, zone, coming):
        slots.pop()
    return [at for at in slots if now - at > OVERDUE_SECONDS]


def _agrees_on_slots(job: Job, zone: Zone, coming: float) -> bool:
    if job.schedule.seconds:
        return True
    clocks_changed = job.last_offset is not None and job.last_offset != job.next_offset
    if clocks_changed and isinstance(zone.info, timezone):
        return False
    return next(job.schedule.slots(coming - 60, zone), coming + 1) <= coming


GRACE_SECONDS = 15 * 60
_UNWATCHED_SECONDS = 120  # after a longer gap between looks, it may have recovered in between
_ATTEMPT = re.compile(r"Reconnecting (\S+) \(attempt (\d{1,9})\)")
_RETRY_SECONDS = 300  # the longest wait between two attempts, reached at the fifth


@dataclass(frozen=True)
class PlatformVerdict:
    profile: str
    platform: Platform
    is_current: bool  # the running gateway wrote it; Hermes keeps the entries of earlier runs
    is_down: bool
    since: float | None


def stuck_since(context: Context, profile: Profile, gateway: Gateway) -> float | None:
    if not gateway.is_active or gateway.recorded not in PASSING:
        return None
    host = context.profile(gateway.served_by) or profile
    asked = signature(host.path / ".drain_request.json") if gateway.recorded == "draining" else None
    signs = (
        gateway.recorded_at,
        asked.modified if asked else None,
        gateway.started_at if gateway.recorded == "starting" else None,
    )
    since = min(filter(None, signs), default=None)
    since = _earliest(context, profile, (gateway.pid, gateway.recorded), since)
    return since if context.time_of(profile) - since > GRACE_SECONDS else None


def platforms_of(context: Context, profile: Profile, gateway: Gateway) -> list[PlatformVerdict]:
    verdicts = []
    for platform in gateway.platforms:
        began, since = gateway.started_at, platform.updated_at
        earlier = not platform.owner and began and since and since < began - 60
        is_current = gateway.is_active and not earlier
        is_down = is_current and platform.state in PLATFORM_ENDED
        if is_current and platform.state in PLATFORM_PASSING:
            since = _retrying_since(context, profile, gateway, platform) or since
            since = _earliest(context, profile, (gateway.pid, platform.name), since)
            is_down = context.time_of(profile) - since > GRACE_SECONDS
        verdicts.append(PlatformVerdict(profile.name, platform, is_current, is_down, since))
    return verdicts


def _earliest(context: Context, profile: Profile, what: object, stamp: float | None) -> float:
    """The stamp, or the time since which this portal has seen the state, if that is earlier."""
    now = context.time_of(profile)
    seen = context.shared(("passing state", profile, what), lambda: [now, now])
    first = seen[0] if now - seen[1] <= _UNWATCHED_SECONDS else now
    seen[:] = min(first, stamp or now), now
    return seen[0]


def _retrying_since(
    context: Context, profile: Profile, gateway: Gateway, platform: Platform
) -> float | None:
    """By the log, which numbers the attempts from 1 in each outage."""
    written = platform.updated_at or 0
    host = context.profile(gateway.served_by) or profile
    for each in reversed(records_holding(context, host, "Reconnecting ").records):
        found = _ATTEMPT.match(each.message)
        if found and found[1] == platform.name and each.at:
            attempt = int(found[2])
            waited = sum(min(30 * 2**n, _RETRY_SECONDS) for n in range(min(attempt - 1, 4)))
            waited += max(attempt - 5, 0) * _RETRY_SECONDS
            # An older attempt belongs to an outage that has ended.
            is_this_one = each.at >= written - 120
            return min(each.at - waited, written or each.at) if is_this_one else None
    return None


MOST_STARTS = 5  # within `OVERDUE_SECONDS`
_BUILT_IN_SCHEDULERS = ("", "builtin", "in-process", "inprocess")
_LAST_TICK_SECONDS = 90  # a ticker can outlive the record of its gateway's stop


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
    backends: Backends
    jobs: int | None  # that have a coming run; None when jobs.json cannot be read
    scheduler: str  # what fires the jobs in the gateway's place; blank when nothing does
    just_started: bool  # so the ticker's stamps may still be the last gateway's
    pause: Pause | None
    is_frozen: bool  # its process lives, and its main loop has stopped
    stuck_since: float | None  # in a state such as `draining`, for too long
    starts: int  # of late
    refuses_jobs: bool  # every tick fails on an entry of jobs.json
    bad_file: Path | None  # jobs.json, when Hermes cannot use it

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
    def scheduler_state(self) -> tuple[str, float | None]:
        """`running`, `failing`, `paused`, `stopped` or `unknown`, and when it stopped."""
        if self.pause or (self.stuck_since and self.gateway.recorded == "draining"):
            return "paused", None
        if self.ticker_state == "ticking":
            return "running", None
        if self.ticker_state == "failing":
            return "failing", None
        if self.scheduler:
            return "unknown", None
        if self.ticker_state == "stale" and not self.just_started:
            return "stopped", self.ticker.heartbeat_at
        return self.gateway.state, None

    @property
    def holds_jobs(self) -> str:
        """`paused` or `stopped` when nothing will start a job that is due."""
        state = self.scheduler_state[0]
        return state if state in ("paused", "stopped") else ""

    @property
    def ticker_is_stuck(self) -> bool:
        if self.ticker_state not in ("stale", "failing"):
            return False
        if (self.scheduler and self.ticker_state == "stale") or self.just_started or self.is_parked:
            return False
        # A shared gateway need not tick for a profile that has no jobs.
        return self.jobs != 0 or (self.gateway.is_active and not self.gateway.served_by)


def liveness_of(context: Context, profile: Profile) -> Liveness:
    now, file = context.time_of(profile), read_jobs(context, profile.path)
    gateway, ticker = gateway_of(context, profile), ticker_of(context, profile)
    jobs = [e for e in file.jobs if is_active(e) and not why_never(e, now)]
    provider = as_text(read_config(context, profile.path).get("cron.provider")).strip()
    scheduler = "" if provider.lower() in _BUILT_IN_SCHEDULERS else f"the provider {provider}"
    if gateway.state == "stopped" and not scheduler:
        alone = _ticks_alone(gateway, ticker) or _ran_on_time(context, profile, gateway, file, jobs)
        scheduler = "something other than a gateway" if alone else ""
    own_beat = gateway.heartbeat_at if gateway.heartbeat_pid in (None, gateway.pid) else None
    unreadable = bool(file.problem and not file.problem.missing)
    refuses = bool(file.stops_ticks) and ticker.state != "ticking"
    return Liveness(
        profile,
        gateway,
        ticker,
        backends_of(context, profile),
        None if unreadable else len(jobs),
        scheduler,
        is_fresh(gateway.started_at, now),
        pause_of(context, profile),
        gateway.is_active and now - (own_beat or now) > BACKEND_STALE_SECONDS,
        stuck_since(context, profile, gateway),
        sum(0 <= now - at < OVERDUE_SECONDS for at in recent_starts(context, profile.path)),
        refuses,
        file.path if unreadable or refuses else None,
    )


def pause_of(context: Context, profile: Profile) -> Pause | None:
    """`hermes pause` holds cron, kanban and chat, and the root's file binds every profile."""
    for owner in dict.fromkeys((profile.root, profile)):
        if found := signature(path := owner.path / "ESTOP"):
            try:
                said = as_mapping(context.files.read_json(path))
            except Unreadable:  # any content counts
                said = {}
            since = iso_time(said.get("engaged_at")) or found.modified
            return Pause("all", owner, since, as_text(said.get("reason")))
    parked = signature(profile.path / "gateway.parked") if is_parked(profile) else None
    return Pause("parked", profile, parked.modified) if parked else None


def _ticks_alone(gateway: Gateway, ticker: Ticker) -> bool:
    """Whether it has ticked since the gateway ended, as it does in a desktop backend."""
    since = (ticker.heartbeat_at or 0) - (gateway.ended_at or float("inf"))
    return ticker.state in ("ticking", "failing") and since > _LAST_TICK_SECONDS


def _ran_on_time(
    context: Context, profile: Profile, gateway: Gateway, file: JobFile, jobs: list[Job]
) -> bool:
    """`hermes cron tick` leaves no heartbeat, so only its runs show it. One by hand does not."""
    now, after = context.time_of(profile), (gateway.last_seen_at or 0) + OVERDUE_SECONDS
    if any(is_overdue(job, now) for job in jobs):
        return False
    if executions := read_history(context, profile).executions:
        ticked = [e.started_at or 0 for e in executions if e.source != "direct"]
        later = [at for at in ticked if at > after]
        return bool(later) and later[0] - later[-1] > OVERDUE_SECONDS

    def at_a_slot(job: Job, ended: float) -> bool:
        if not job.schedule.expression:
            return True
        zone = job_zone(job, zone_of(context, profile))
        return next(job.schedule.slots(ended - 2 * OVERDUE_SECONDS, zone), ended) <= ended

    ran = ((job, job.last_run_at or 0) for job in file.jobs)
    return any(ended > after and at_a_slot(job, ended) for job, ended in ran)
