"""The words and tones for a job's state, the same on its own page and on its profile's."""

from hermes.portal.model import Status
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.jobs import Job

PROBLEM_STATUS = {
    "failed": Status("failed", "bad"),
    "overdue": Status("overdue", "bad"),
    "never_runs": Status("will never run", "warn"),
    "undelivered": Status("ran, not delivered", "warn"),
    "missed": Status("missed a run", "warn"),
}


def inactive_status(job: Job) -> Status:
    return Status("paused" if job_status.is_paused(job) else "completed", "idle")
