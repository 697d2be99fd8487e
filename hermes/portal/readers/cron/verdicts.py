"""Each profile's jobs, joined with their history and judged as of now."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from hermes.portal.readers.config import zone_of
from hermes.portal.readers.cron import job_status, runs
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.executions import UNFINISHED, Execution, History, read_history
from hermes.portal.readers.cron.job_logs import JobLogs, job_logs
from hermes.portal.readers.cron.jobs import Job, JobFile, read_jobs
from hermes.portal.readers.cron.reports import Reports, list_reports
from hermes.portal.readers.cron.warnings import warnings_of
from hermes.portal.readers.health.gateway import Gateway
from hermes.portal.readers.health.liveness import Liveness, liveness_of
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import DAY


@dataclass(frozen=True)
class ProfileCron:
    profile: Profile
    file: JobFile = field(compare=False)
    history: History
    reports: Reports
    by_id: Mapping[str, JobDetails]
    scheduler: str  # running, failing, paused, stopped or unknown
    stopped_at: float | None
    notes: tuple[str, ...]
    has_file: bool
    refused: bool  # Hermes gives up on jobs.json, though its jobs can be listed
    pending: bool  # the logs are still being read

    @cached_property
    def jobs(self) -> list[JobDetails]:
        return [each for each in self.by_id.values() if each.job]

    @property
    def problems(self) -> list[Unreadable]:
        found = (self.file.problem, self.history.problem, *self.reports.problems)
        return [each for each in found if each and not each.missing]


def read_profile(context: Context, profile: Profile) -> ProfileCron:
    file, zone = read_jobs(context, profile.path), zone_of(context, profile)
    zones = {job.id: job_status.job_zone(job, zone) for job in file.jobs}
    history, reports = read_history(context, profile), list_reports(context, profile, zones, zone)
    # A job's logs matter for a week after it was deleted.
    lately, liveness = context.time_of(profile) - 7 * DAY, liveness_of(context, profile)
    any_gone = any(
        key not in zones and (own[0].at or 0) > lately for key, own in reports.by_job.items()
    )
    logs = job_logs(context, profile, file.jobs, any_gone)
    executions: dict[str, list[Execution]] = {}
    for each in history.executions:
        executions.setdefault(each.job_id, []).append(_settled(each, liveness.gateway))
    jobs, by_id = {job.id: job for job in file.jobs}, {}
    incidents = (each.job_id for each in history.incidents or ())
    for job_id in dict.fromkeys([*jobs, *reports.by_job, *executions, *incidents]):
        known = JobDetails(
            job_id,
            profile,
            zones.get(job_id, zone),
            jobs.get(job_id),
            executions.get(job_id, ()),
            reports.by_job.get(job_id, ()),
            deleted=job_id not in jobs and is_known(file),
        )
        by_id[job_id] = _judged(context, known, history, liveness, logs)
    return ProfileCron(
        profile,
        file,
        history,
        reports,
        by_id,
        *liveness.scheduler_state,
        (*file.notes, *history.notes, *reports.notes),
        not file.problem,
        liveness.refuses_jobs,
        logs.pending,
    )


def is_known(file: JobFile) -> bool:
    """Whether a job that the file does not list is really gone."""
    return not file.problem or file.problem.missing


def _settled(execution: Execution, gateway: Gateway) -> Execution:
    """A run that died with its gateway stays `running` in the store until the next one starts."""
    died = gateway.state == "stopped" and execution.pid and execution.pid == gateway.pid
    return (
        execution._replace(status="unknown")
        if died and execution.status in UNFINISHED
        else execution
    )


def _judged(
    context: Context, known: JobDetails, history: History, liveness: Liveness, logs: JobLogs
) -> JobDetails:
    if not (job := known.job):
        # A report is written just before it is sent.
        error, written = logs.delivery_errors.get(known.id), known.reports and known.reports[0].at
        return (
            replace(known, delivery_error=error)
            if error and written and (error.at or 0) >= written
            else known
        )
    known = replace(known, unsent=logs.unsent(job))
    if job_status.is_paused(job):
        return known
    now, active = context.time_of(known.profile), job_status.is_active(job)
    running = job_status.is_running(job, known.executions, now)
    never = "" if running else job_status.why_never(job, now)
    never = "file_refused" if active and liveness.refuses_jobs else never
    waiting = active and not running and not never
    missed = _missed(context, known, job, history) if waiting else []
    failure = runs.last_failure(context, known)
    found = {
        "failed": failure,
        "undelivered": job_status.is_undelivered(job) or known.unsent,
        "overdue": waiting and job_status.is_overdue(job, now),
        "never_runs": never,
        "missed": missed,
    }
    return replace(
        known,
        running=running,
        problems=tuple(each for each in job_status.PROBLEMS if found[each]),
        missed=tuple(missed),
        never=never,
        failure=failure,
        warnings=tuple(warnings_of(context, known, job, logs)) if active else (),
        held=liveness.holds_jobs if waiting else "",
    )


def _missed(context: Context, known: JobDetails, job: Job, history: History) -> list[float]:
    signs = (job.last_run_at, job.created_at, job.claimed_at, known.last_seen)
    last_sign, now = max(filter(None, signs), default=None), context.time_of(known.profile)
    if last_sign is None or "last_run_at" in job.bad_stamps:
        return []
    slots = job_status.missed_slots(job, known.zone, last_sign, history.pruned_before, now)
    if slots and history.problem:
        # Without executions, only its session shows that a run began and has not ended.
        with suppress(Unreadable):
            for session in session_table(context, known.profile).runs(job.id)[:1]:
                last_sign = max(last_sign, session.last_active or 0, session.started_at or 0)
                return job_status.missed_slots(job, known.zone, last_sign, None, now)
    return slots
