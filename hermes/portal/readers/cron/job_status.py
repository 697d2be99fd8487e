"""Judge a job as Hermes's scheduler does: by `enabled`, its schedule and its stamps.

The stored `state` is only a label. A job that is enabled fires whatever it says.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta, timezone
from itertools import islice, takewhile

from hermes.portal.readers.cron.executions import UNFINISHED, Execution
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.text.cron_expression import is_invalid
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
