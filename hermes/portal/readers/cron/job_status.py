"""Judge a job by its stamps and its history, never by the word `scheduled` alone."""

from collections.abc import Sequence
from datetime import timedelta, timezone
from itertools import islice, takewhile

from hermes.portal.readers.cron.executions import UNFINISHED, Execution
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.text.cron_expression import parse_cron
from hermes.portal.text.schedules import LEAST_GRACE
from hermes.portal.text.times import Zone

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
    return job.state == "paused" or not (job.enabled or job.state == "completed")


def is_active(job: Job) -> bool:
    return job.enabled and job.state not in ("paused", "completed")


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


def why_never(job: Job, zone: Zone, now: float) -> str:
    """Blank when it has a next run, or when Hermes will work one out at its next tick."""
    schedule = job.schedule
    if job.next_run_at or "next_run_at" in job.bad_stamps:
        return ""
    if job.state == "error":
        return "Hermes could not work out its next run."
    if schedule.run_at:
        passed = not job.last_run_at and now - schedule.run_at > LEAST_GRACE
        return "Its one time has passed, and it has no next run." if passed else ""
    if parse_cron(schedule.expression):
        return "" if next(schedule.slots(now, zone), None) else "No date fits its schedule."
    return "" if schedule.is_usable else "It has no usable schedule and no next run."


def missed_slots(
    job: Job, zone: Zone, last_sign: float, pruned_before: float | None, now: float
) -> list[float]:
    """The slots since its last sign of life that Hermes has moved on from, up to `MOST_MISSED`."""
    schedule, coming = job.schedule, job.next_run_at
    if not coming or schedule.run_at:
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
