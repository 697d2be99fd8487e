"""The words and tones for a job and a gateway, the same on every page."""

from hermes.portal.model import Status
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.jobs import LAST_STATUSES, STATES, Job
from hermes.portal.readers.health.gateway_files import PASSING
from hermes.portal.readers.health.liveness import Liveness

PROBLEM_STATUS = {
    "failed": Status("failed", "bad"),
    "overdue": Status("overdue", "bad"),
    "never_runs": Status("will never run", "warn"),
    "undelivered": Status("ran, not delivered", "warn"),
    "missed": Status("missed a run", "warn"),
}
OUTCOMES = {
    "ok": Status("ok", "ok"),
    "silent": Status("nothing to report", "ok"),
    "failed": Status("failed", "bad"),
    "blocked": Status("blocked", "bad"),
    "undelivered": PROBLEM_STATUS["undelivered"],
    "queued": Status("delivery queued", "info"),
    "interrupted": Status("interrupted", "bad"),
    "unfinished": Status("never finished", "bad"),
    "running": Status("running", "info"),
    "unknown": Status("unknown", "idle"),
}
WARNING_WORDS = {
    "missing_script": "script missing",
    "script_outside": "script refused",
    "no_script": "script missing",
    "script_failed": "script failed",
    "model_changed": "will be refused",
    "provider_changed": "will be refused",
    "missing_skill": "skill missing",
    "missing_folder": "folder missing",
    "stops_repeating": "will not repeat",
    "still_enabled": "still enabled",
}
_HELD = {"paused": "on hold", "stopped": "no scheduler"}


def inactive_status(job: Job) -> Status:
    return Status("paused" if job_status.is_paused(job) else "completed", "idle")


def status_of(known: JobDetails) -> Status:
    if not (job := known.job):
        return Status("deleted" if known.deleted else "unknown", "idle")
    if known.failure:
        return OUTCOMES[known.failure.outcome]
    if known.problems:
        return PROBLEM_STATUS[known.problems[0]]
    if not job_status.is_active(job):
        return inactive_status(job)
    if known.running:
        return OUTCOMES["running"]
    if known.warnings or known.held:
        word = WARNING_WORDS[known.warnings[0].kind] if known.warnings else _HELD[known.held]
        return Status(word, "warn")
    if job.state not in STATES or job.last_status not in LAST_STATUSES:
        return OUTCOMES["unknown"]
    if job.delivery_doubt:
        return Status(f"delivery {job.delivery_doubt}", "info")
    return OUTCOMES["ok"] if job.last_status == "ok" else Status("scheduled", "info")


def gateway_status(liveness: Liveness) -> Status:
    gateway = liveness.gateway
    if liveness.is_frozen:
        return Status("frozen", "bad")
    if liveness.stuck_since:
        return Status(f"stuck {gateway.recorded}", "bad")
    if liveness.is_down:
        return Status("not running", "bad")
    if liveness.is_parked:
        return Status("parked", "idle")
    if gateway.state == "unknown":
        return Status("cannot tell", "info")
    if gateway.state == "running":
        if liveness.pause:
            return Status("paused", "warn")
        passing = gateway.recorded in PASSING
        return Status(gateway.recorded, "warn") if passing else Status("running", "ok")
    if gateway.recorded == "startup_failed":
        return Status("failed to start", "warn")
    return Status("stopped" if gateway.ever_started else "never started", "idle")
