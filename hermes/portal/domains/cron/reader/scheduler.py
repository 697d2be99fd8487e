"""What Hermes's scheduler has run, and what it takes to be due."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.domains.cron.reader.reports import error_summary
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.jobs import Job, JobFile, read_jobs
from hermes.portal.sources.release import release_of
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text.schedules import LEAST_GRACE, is_invalid
from hermes.portal.text.times import Zone, iso_time
from hermes.portal.text.values import as_int, as_text

KEPT_BY_HERMES = 1000  # finished rows, across all jobs
MAX_ROWS = 5000
MAX_ERROR_CHARS = 2000
UNFINISHED = ("claimed", "running")
STATUSES = (*UNFINISHED, "completed", "failed", "unknown")
_NO_JOB = "no-job-id"

EXECUTIONS = Table(
    "executions",
    ("id", "job_id", "source", "status", "claimed_at", "started_at", "finished_at", "error"),
    ("delivery_outcome", "pid", "scheduled_instant", "progress_at"),
    stamps=dict.fromkeys(("claimed_at", "started_at", "finished_at"), iso_time),
)
INCIDENTS = Table(
    "cron_incidents",
    ("id", "job_id", "state", "failure_type", "first_seen_at", "last_seen_at", "error"),
    ("closed_at",),
    stamps=dict.fromkeys(("first_seen_at", "last_seen_at"), iso_time),
    in_every_release=False,
)

PROBLEMS = ("failed", "overdue", "never_runs", "undelivered", "missed")  # worst first
OVERDUE_SECONDS = 15 * 60
LONGEST_RUN_SECONDS = 2 * 3600  # a crash leaves a run unfinished, so an older one proves nothing
MOST_MISSED = 100


class Execution(NamedTuple):
    id: str
    job_id: str
    source: str
    status: str
    started_at: float | None  # when it was claimed, if it never started
    finished_at: float | None
    error: str  # masked
    delivery: str
    pid: int | None  # of the process that ran it
    due_at: float | None  # the slot that it was for
    progress_at: float | None  # when it last showed that it was working


class Incident(NamedTuple):
    id: str
    job_id: str
    state: str
    kind: str
    first_at: float | None
    last_at: float | None
    closed_at: float | None
    error: str  # masked


@dataclass(frozen=True)
class History:
    """With a `problem` (`problem.missing` when there is no store) nothing is known."""

    path: Path
    executions: tuple[Execution, ...] = ()  # newest first
    incidents: tuple[Incident, ...] | None = None  # None when the release records none
    pruned_before: float | None = None  # older executions may have been dropped
    notes: Sequence[str] = ()
    gaps: Sequence[str] = ()
    problem: Unreadable | None = None


def jobs_of(context: Context, profile: Profile) -> JobFile:
    """By the clock and the release of the profile's Hermes. It never raises."""
    rules = release_of(context, profile).has_new_rules
    return read_jobs(context, profile.path, writer_zone(context, profile).info, rules)


def history_path(profile: Profile) -> Path:
    return profile.path / "cron/executions.db"


def read_history(context: Context, profile: Profile) -> History:
    """It never raises."""
    path, zone = history_path(profile), writer_zone(context, profile).info
    try:
        return context.read_store(path, ("executions", zone), partial(_history, zone))
    except Unreadable as error:
        return History(path, problem=error.again())


def _history(machine: tzinfo | None, db: Database) -> History:
    if not db.tables() and not db.value("PRAGMA schema_version"):
        raise Unreadable(db.path, "it has no tables yet", missing=True)
    gaps: list[str] = []
    rows, notes = _newest_rows(db, EXECUTIONS, gaps), db.lacking(EXECUTIONS)
    if "job_id" not in db.columns(EXECUTIONS.name):
        raise Unreadable(db.path, "the column executions.job_id is missing")
    executions = [_execution(row, machine) for row in rows]
    executions.sort(key=lambda execution: -(execution.started_at or execution.finished_at or 0))
    if undated := sum(execution.started_at is None for execution in executions):
        notes.append(f"{db.path}: the start of {undated:,} of its executions is not a time.")
    finished = [
        execution.started_at for execution in executions if execution.status not in UNFINISHED
    ]
    full = len(finished) >= KEPT_BY_HERMES
    pruned_before = min(filter(None, finished), default=None) if full else None
    incidents = None
    if db.columns(INCIDENTS.name):
        incidents = tuple(_incident(row, machine) for row in _newest_rows(db, INCIDENTS, gaps))
        notes += db.lacking(INCIDENTS)
    return History(db.path, tuple(executions), incidents, pruned_before, notes, gaps)


def _newest_rows(db: Database, table: Table, gaps: list[str]) -> list[Any]:
    rows = db.all(f"{db.select(table)} ORDER BY rowid DESC LIMIT ?", [MAX_ROWS + 1])
    if len(rows) > MAX_ROWS:
        gaps.append(f"{db.path}: only the newest {MAX_ROWS:,} rows of {table.name} are read.")
    return rows[:MAX_ROWS]


def _execution(row: tuple[object, ...], machine: tzinfo | None) -> Execution:
    (
        identity,
        job_id,
        source,
        status,
        claimed,
        started,
        finished,
        error,
        delivery,
        pid,
        due,
        progress,
    ) = row
    return Execution(
        as_text(identity),
        as_text(job_id) or _NO_JOB,
        as_text(source),
        as_text(status).lower(),
        iso_time(started, machine) or iso_time(claimed, machine),
        iso_time(finished, machine),
        error_summary(as_text(error), MAX_ERROR_CHARS),
        as_text(delivery).lower(),
        as_int(pid),
        iso_time(due, machine),
        iso_time(progress, machine),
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


def job_zone(job: Job, configured: Zone) -> Zone:
    """The profile's zone, unless the stamps show that the scheduler runs in another."""
    stamps = ((job.next_run_at, job.next_offset), (job.last_run_at, job.last_offset))
    offsets = [(at, timedelta(seconds=east)) for at, east in stamps if at and east is not None]
    if not offsets or any(configured.local(at).utcoffset() == east for at, east in offsets):
        return configured
    fixed = timezone(offsets[0][1])
    return Zone(str(fixed), fixed)


def runs_left(job: Job) -> int | None:
    """None when it has no end."""
    times = job.repeat_times or 0
    return max(times - (job.completed or 0), 0) if times > 0 else None


def is_running(job: Job, executions: Sequence[Execution], now: float) -> bool:
    if not executions:
        is_claimed = (job.claimed_at or 0) > (job.last_run_at or 0)
        return is_claimed and now - (job.claimed_at or 0) < LONGEST_RUN_SECONDS
    return is_under_way(executions[0], now)


def is_under_way(execution: Execution, now: float) -> bool:
    last_sign = execution.progress_at or execution.started_at or 0
    return execution.status in UNFINISHED and now - last_sign < LONGEST_RUN_SECONDS


def is_overdue(job: Job, now: float) -> bool:
    return job.next_run_at is not None and now - job.next_run_at > OVERDUE_SECONDS


def why_never(job: Job, now: float) -> str:
    """A word for what keeps it from ever running; blank when it will, or is not meant to."""
    if job.is_paused:
        return "paused_by_hermes" if job.paused_reason.startswith("Auto-paused by") else ""
    if not job.is_active:
        return "ended" if job.repeats and runs_left(job) != 0 else ""
    if job.bad_number:
        return "bad_number"
    if job.kind == "cron" and is_invalid(job.schedule.expression):
        return "bad_expression"
    if job.kind == "once" and runs_left(job) == 0:
        return "used_up"
    is_late = job.next_run_at and now - job.next_run_at > LEAST_GRACE
    if job.has_new_rules and job.kind == "once" and is_late and not job.claimed_at:
        return "too_late"
    if job.next_run_at or job.next_offset is not None:  # the second is a time that we cannot show
        return ""
    # With no next run, Hermes works one out at its next tick if it can.
    if job.kind == "cron" and job.state == "error" and job.last_error:
        return "gave_up"
    if job.kind == "once" and job.schedule.run_at:
        return "passed" if now - job.schedule.run_at > LEAST_GRACE else ""
    return "" if job.kind and job.schedule.is_usable else "no_schedule"


def needs_scheduler(job: Job, now: float) -> bool:
    """A one-off that is too late counts, since it is late for want of a scheduler."""
    return job.is_active and why_never(job, now) in ("", "too_late")


def coming_runs(job: Job, zone: Zone, now: float) -> Iterator[float]:
    """When a job that will run is due, from its next run on."""
    first = job.next_run_at or next(job.schedule.slots(now, zone), None)
    if first:
        yield first
        left = runs_left(job)
        later = job.schedule.slots(max(first, now), zone)
        yield from islice(later, None if left is None else max(min(left, 10**6) - 1, 0))


def missed_slots(
    job: Job, zone: Zone, last_sign: float, pruned_before: float | None, now: float
) -> list[float]:
    """The slots since its last sign of life that Hermes has moved on from, up to `MOST_MISSED`."""
    schedule, coming = job.schedule, job.next_run_at
    if not coming or job.held_until or schedule.run_at or not schedule.is_usable:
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
