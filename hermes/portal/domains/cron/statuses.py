"""x"""

from hermes.portal.domains.shared.job_statuses import OUTCOMES, PROBLEM_STATUS
from hermes.portal.model import Status
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.jobs import LAST_STATUSES, STATES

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


def status_of(known: JobDetails) -> Status:
    if not (job := known.job):
        return Status("deleted" if known.deleted else "unknown", "idle")
    if known.failure:
        return OUTCOMES[known.failure.outcome]
    if known.problems:
        return PROBLEM_STATUS[known.problems[0]]
    if not job_status.is_active(job):
        return Status("paused" if job_status.is_paused(job) else "completed", "idle")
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
