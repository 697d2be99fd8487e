"""Each profile's jobs, joined with their runs and judged as of now."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from math import inf
from pathlib import Path
from typing import NamedTuple

from hermes.portal.domains.cron.reader import scheduler
from hermes.portal.domains.cron.reader.liveness import Liveness, liveness_of
from hermes.portal.domains.cron.reader.reports import (
    REMOVALS,
    ReportFile,
    Reports,
    ReportSummary,
    Summariser,
    list_reports,
)
from hermes.portal.domains.cron.reader.scheduler import (
    LONGEST_RUN_SECONDS,
    UNFINISHED,
    Execution,
    History,
    Incident,
    read_history,
)
from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.domains.skills.reader.lookup import Lookup, job_skills
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile, exists, user_home
from hermes.portal.sources.jobs import Failure, Job, JobFile
from hermes.portal.sources.release import Release, release_of
from hermes.portal.store.session_table import session_table
from hermes.portal.store.writer_zone import cron_zone
from hermes.portal.text import known_secrets
from hermes.portal.text.times import DAY, Zone

_TEXTS = (
    *("deliver=origin but no origin", "no longer exists — running without it"),
    *("': delivery ", "': no delivery target", "': unknown platform", "not configured/enabled"),
    *("removing it WITHOUT firing", "Cron store "),
)
_STORE_LINE = re.compile(r"Cron store (.+?) is (?:unwritable \((.*?)\);|(un)?writable)")
# Another scheduler took the run, or it had already been done.
_NOT_STARTED = ("Fire claim lost;", "Fire claim was not acquired", "Dispatch claim rejected")
_NOT_SENT = re.compile(
    r"Job '([\w-]+)': ((?:delivery (?:to|error)|no delivery target|(?:unknown )?platform ').*)"
)
_LINE = re.compile(
    r"Job '(.+)'(?:: (deliver=origin|configured workdir|one-shot)| (has deliver=origin)) "
)

# Other names may be aliases, and a job's snapshot holds the name that they resolve to.
_PLAIN_PROVIDERS = (
    "anthropic",
    "openrouter",
    "nous",
    "openai-codex",
    "gemini",
    "deepseek",
    "custom",
)

FAILURES = ("failed", "blocked", "interrupted", "unfinished", "removed")
SUCCESSES = ("ok", "silent", "queued", "undelivered")
_STAMPED_OK = ("ok", "delivery_failed", "delivery_queued")
LONGEST_STREAK = 50
STORED_OUTCOMES = {"completed": "ok", "failed": "failed", "unknown": "interrupted"}
_DELIVERIES = {"failed": "undelivered", "not_configured": "undelivered", "queued": "queued"}
_DELIVERY_SECONDS = 300  # a run is stamped only once its report has been sent


@dataclass
class JobLogs:
    # By the job's name or id and the line's first words; oldest first.
    times: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    delivery_errors: dict[str, Failure] = field(default_factory=dict)  # each job id's last
    unwritable: Failure | None = None  # since when the cron folder has refused writes, and why
    pending: bool = False

    def last(self, job: str, words: str) -> float:
        return max(self.times.get((job, words), [0]))


def job_logs(context: Context, profile: Profile, host: Profile) -> JobLogs:
    """`host` has the gateway that serves the profile, and may have logged for it."""
    found = [records_holding(context, owner, *_TEXTS) for owner in {profile, host}]
    records = (record for matches in found for record in matches.records)
    logs = JobLogs(pending=any(matches.pending for matches in found))
    for record in sorted(records, key=lambda record: record.at or 0):
        if record.at and (line := _LINE.match(record.message)):
            logs.times.setdefault((line[1], line[2] or line[3]), []).append(record.at)
        elif line := _NOT_SENT.match(record.message):
            logs.delivery_errors[line[1]] = Failure(record.at, line[2])
        elif (line := _STORE_LINE.match(record.message)) and _is_store_of(profile, line[1]):
            logs.unwritable = Failure(record.at, line[2] or "") if line[2] or line[3] else None
    return logs


def _is_store_of(profile: Profile, logged: str) -> bool:
    named = re.search(r"[/\\]profiles[/\\]([^/\\]+)[/\\]cron$", logged)
    return named[1] == profile.own_name if named else profile.is_root


class LastFailure(NamedTuple):
    outcome: str  # one of `FAILURES`
    at: float | None
    error: str


class JobWarning(NamedTuple):
    """Something that will spoil a coming run, or that is not as the job was meant to be."""

    kind: str
    about: str = ""  # the script, skill, folder or setting
    now: str = ""  # what a setting has changed to, or the archived skill that held the folder
    skill: Lookup | None = None


@dataclass(frozen=True)
class JobDetails:
    """Without a `job`, the id is not in jobs.json."""

    context: Context
    id: str
    profile: Profile
    zone: Zone
    deleted: bool  # false too when jobs.json cannot be read
    job: Job | None = None
    executions: Sequence[Execution] = ()  # newest first
    reports: Sequence[ReportFile] = ()  # newest first
    incidents: Sequence[Incident] = ()
    release: Release = Release()
    running: bool = False
    problems: Sequence[str] = ()  # worst first
    missed: Sequence[float] = ()
    never: str = ""  # a word for why it will never run
    failure: LastFailure | None = None
    warnings: Sequence[JobWarning] = ()
    unsent: Sequence[float] = ()  # when Hermes logged that it had no chat to send to
    delivery_error: Failure | None = None  # where jobs.json no longer holds it
    dropped_at: float | None = None  # when Hermes logged that it deleted the job unrun
    silenced: bool = False  # its owner has closed the incident of this failure
    scheduler: str = ""  # the state of the scheduler that it waits for, if it does

    @property
    def name(self) -> str:
        """A job that is gone is known by its newest report."""
        if self.job:
            return self.job.name
        return (self.reports and self.summary(self.reports[0]).name) or self.id

    @property
    def prompt(self) -> str:
        return self.job.prompt if self.job else ""

    @property
    def now(self) -> float:
        return self.context.time_of(self.profile)

    @property
    def last_seen(self) -> float | None:
        """The newest time in its executions and reports."""
        times = [file.at for file in self.reports[:1]]
        times += [run.finished_at or run.started_at for run in self.executions[:1]]
        return max(filter(None, times), default=None)

    def href(self, file: ReportFile | None = None, collection: str | None = None) -> str:
        """Of its page, or of one of its reports."""
        record_id = file.id if file else self.id
        return self.context.href("cron", record_id, self.profile.name, collection=collection)

    def summary(self, file: ReportFile) -> ReportSummary:
        summarise = Summariser(
            self.prompt, bool(self.release.has_new_rules), known_secrets.version()
        )
        return self.context.cached(file.path, summarise)

    def runs(self) -> Iterator["Run"]:
        """Newest first. Hermes prunes executions across jobs, so reports can reach further back."""
        yield from (Run(self, execution) for execution in self.executions)
        oldest = min((execution.started_at or 0 for execution in self.executions), default=inf)
        yield from (Run(self, None, file) for file in self.reports if (file.at or 0) + 1 < oldest)


def _warnings(known: JobDetails, job: Job, logs: JobLogs) -> Iterator[JobWarning]:
    if fault := _script_fault(known, job):
        yield JobWarning(fault, job.script)
    if not job.no_agent:
        yield from _refusals(known, job)
        for found in job_skills(known.context, known.profile, job.skills):
            if found.refusal:
                yield JobWarning("missing_skill", found.name, skill=found)
        has_run_it = job.script and not fault and known.reports
        if has_run_it and known.summary(known.reports[0]).script_failed:
            yield JobWarning("script_failed", job.script)
    archived = _archived_skill(known.profile, job.workdir)
    logged = logs.last(job.id, "configured workdir")
    ran_without = job.workdir and logged and (job.last_run_at or 0) - logged < LONGEST_RUN_SECONDS
    if archived or ran_without:
        yield JobWarning("missing_folder", job.workdir, archived)


def _archived_skill(profile: Profile, workdir: str) -> str:
    """The skill in whose folder a job should work, if the curator has moved that away."""
    skills, inside = profile.path / "skills", workdir.replace("\\", "/").partition("/skills/")[2]
    if not inside or exists(skills / inside) or exists(Path(workdir)):
        return ""
    names = reversed(Path(inside).parts)
    return next((name for name in names if exists(skills / ".archive" / name)), "")


def script_path(known: JobDetails, job: Job) -> Path:
    """Where the job's script should be. It need not lie inside scripts/."""
    profile, name = known.profile, job.script.replace("\\", "/")
    inside = name.partition("/scripts/")[2]
    # Hermes may know this home by another path: in a container, or on another machine.
    is_whole = name.startswith(("/", "~/")) or name[1:3] == ":/"
    path = user_home(known.context.env) / name[2:] if name.startswith("~/") else Path(name)
    if is_whole and inside and (profile.is_copy or not exists(path.parents[inside.count("/") + 1])):
        return profile.path / "scripts" / inside
    return profile.path / "scripts" / path


def _script_fault(known: JobDetails, job: Job) -> str:
    if not job.script:
        return "no_script" if job.no_agent else ""
    try:
        path = Path(os.path.realpath(script_path(known, job)))
        if not path.is_relative_to(os.path.realpath(known.profile.path / "scripts")):
            return "script_outside"
        return "" if path.is_file() else "missing_script"
    except (OSError, ValueError, IndexError) as error:
        return "" if isinstance(error, PermissionError) else "missing_script"


def default_model(known: JobDetails) -> str:
    config = read_config(known.context, known.profile.path)
    keys = ["cron.model"] if known.release.has_new_rules else []
    keys += "model", "model.default", "model.model"
    return next(filter(None, (config.text(key) for key in keys)), "")


def _refusals(known: JobDetails, job: Job) -> Iterator[JobWarning]:
    """0.22 refuses agent jobs under an invalid config, and 0.19 when their default has changed."""
    if not known.release.is_checked:
        return
    config = read_config(known.context, known.profile.path)
    if known.release.has_new_rules:
        # Any other cause is the portal's own, such as a permission that it lacks.
        if config.problem and re.search("YAML|UTF-8|mapping", config.problem.cause):
            yield JobWarning("invalid_config", str(config.path))
        return
    if job.last_status == "ok" and (job.last_run_at or 0) > (config.changed_at or inf):
        return  # it has run under this config
    provider = config.text("model.provider").lower()
    certain = provider in _PLAIN_PROVIDERS and not job.base_url
    for kind, pinned, then, now in (
        ("model_changed", job.model, job.model_snapshot, default_model(known)),
        ("provider_changed", job.provider, job.provider_snapshot, provider if certain else ""),
    ):
        if then and now and not pinned and "${" not in now and then.lower() != now.lower():
            yield JobWarning(kind, then, now)


class Run(NamedTuple):
    """It has an execution, or else only a report's file."""

    owner: JobDetails
    execution: Execution | None
    file: ReportFile | None = None

    @property
    def at(self) -> float | None:
        return self.execution.started_at if self.execution else self.file and self.file.at

    @property
    def ended_at(self) -> float | None:
        """An interrupted run is stamped only when the scheduler next starts, so it has none."""
        if not self.execution:
            return self.at
        return None if self.execution.status == "unknown" else self.execution.finished_at

    @property
    def report(self) -> ReportFile | None:
        """No column links an execution to its report, so it is the one written while it ran."""
        if not (self.execution and self.at and self.ended_at):
            return self.file
        reports = self.owner.reports
        place = bisect_left(reports, -self.ended_at - 1, key=lambda file: -(file.at or 0))
        is_its_own = place < len(reports) and (reports[place].at or 0) >= int(self.at)
        return reports[place] if is_its_own else None

    @property
    def summary(self) -> ReportSummary:
        report = self.report
        return self.owner.summary(report) if report else ReportSummary("", "unknown", "", False)

    @property
    def outcome(self) -> str:
        execution = self.execution
        if execution and execution.status in UNFINISHED:
            return "running" if scheduler.is_under_way(execution, self.owner.now) else "unfinished"
        if execution and execution.error.startswith(_NOT_STARTED):
            return "skipped"
        outcome: str = self.summary.outcome
        if execution:
            stored = STORED_OUTCOMES.get(execution.status, "unknown")
            if (stored, outcome) not in (("ok", "silent"), ("ok", "failed"), ("failed", "blocked")):
                outcome = stored
        return _delivery(self) if outcome == "ok" else outcome

    @property
    def error(self) -> str:
        return self.execution.error if self.execution else ""


def run_of(known: JobDetails, file: ReportFile) -> Run:
    """The run that wrote a report."""
    executions = known.executions
    place = bisect_left(executions, -(file.at or 0) - 1, key=lambda run: -(run.started_at or 0))
    near = (Run(known, execution) for execution in executions[place : place + 2])
    return next((run for run in near if run.report == file), Run(known, None, file))


def last_failure(known: JobDetails) -> LastFailure | None:
    """How its last run failed, by whichever of jobs.json and its history knows of a later one."""
    if known.dropped_at:
        return LastFailure("removed", known.dropped_at, "")
    for file in known.reports[:1] if known.deleted else ():
        if (note := known.summary(file).outcome) in REMOVALS:
            return LastFailure(note, file.at, "")
    job, run = known.job, next(_finished(known), None)
    stamped, at = (job and job.last_run_at) or 0, (run and (run.ended_at or run.at)) or 0
    if job and job.fire_error and (job.fire_error.at or 0) > max(stamped, at):
        return LastFailure("failed", *job.fire_error)
    recorded = None
    if job and job.has_failed:
        blocked = job.last_status == "blocked_config"
        recorded = LastFailure("blocked" if blocked else "failed", job.last_run_at, job.last_error)
    if not run or run.outcome not in FAILURES or (recorded and recorded.error and at < stamped + 5):
        return recorded
    # jobs.json is stamped before an execution ends, and after a report has been sent.
    is_last = at > stamped - (5 if run.execution else _DELIVERY_SECONDS)
    return LastFailure(run.outcome, at, run.error or run.summary.opening) if is_last else recorded


def failing_since(known: JobDetails, job: Job) -> tuple[int, float | None]:
    """How many of its newest finished runs failed in a row, and when the first of them began."""
    failed = list(takewhile(lambda run: run.outcome in FAILURES, _finished(known)))
    return max(len(failed), job.failure_streak), failed[-1].at if failed else None


def last_success(known: JobDetails, job: Job) -> float | None:
    stamped = job.last_run_at if job.last_status in _STAMPED_OK else None
    if stamped and not known.failure:
        return stamped
    stored = (
        run for run in known.runs() if not run.execution or run.execution.status == "completed"
    )
    good = (run.ended_at for run in islice(stored, LONGEST_STREAK) if run.outcome in SUCCESSES)
    # A run that was interrupted, or never started, leaves the stamp of the one before it.
    is_earlier = stamped and known.failure and (known.failure.at or 0) > stamped + 5
    return next(good, stamped if is_earlier else None)


def _finished(known: JobDetails) -> Iterator[Run]:
    ended = (run for run in known.runs() if run.outcome not in ("running", "skipped"))
    return islice(ended, LONGEST_STREAK)


def _delivery(run: Run) -> str:
    """The outcome of a run that had something to say."""
    if run.execution and run.execution.delivery:
        return _DELIVERIES.get(run.execution.delivery, "ok")
    known, job, ended = run.owner, run.owner.job, run.ended_at or 0
    if any((run.at or 0) - 1 <= at <= ended + 5 for at in known.unsent):
        return "undelivered"
    if not job and known.delivery_error and run.report == known.reports[0]:
        return "undelivered"
    # jobs.json knows it of the last run only.
    if not (job and job.last_run_at):
        return "ok"
    if run.execution:
        is_last = (run.at or ended) <= job.last_run_at <= ended + 5
    else:
        is_last = run.file == known.reports[0] and abs(job.last_run_at - ended) < _DELIVERY_SECONDS
    if is_last and (job.is_undelivered or known.unsent):
        return "undelivered"
    return "queued" if is_last and job.delivery_doubt == "queued" else "ok"


@dataclass(frozen=True)
class ProfileCron:
    profile: Profile
    file: JobFile
    history: History
    reports: Reports
    by_id: Mapping[str, JobDetails]
    scheduler: str  # running, failing, paused, stopped or unknown
    unwritable: Failure | None
    refused: bool  # Hermes gives up on jobs.json, though its jobs can be listed
    pending: bool  # the logs are still being read

    @property
    def problems(self) -> list[Unreadable]:
        found = (self.file.problem, self.history.problem, *self.reports.problems)
        return [error for error in found if error and not error.missing]

    @property
    def gaps(self) -> list[str]:
        """What every list of it leaves out."""
        return [*(f"{error}." for error in self.problems), *self.history.gaps, *self.reports.notes]


def read_profile(context: Context, profile: Profile) -> ProfileCron:
    file, zone = scheduler.jobs_of(context, profile), cron_zone(context, profile)
    zones = {job.id: scheduler.job_zone(job, zone) for job in file.jobs}
    if latest := max(file.jobs, key=lambda job: job.last_run_at or 0, default=None):
        zone = zones[latest.id]  # a deleted job has no stamps of its own
    history, reports = read_history(context, profile), list_reports(context, profile, zones, zone)
    liveness, logs = liveness_of(context, profile), JobLogs()
    gateway, release = liveness.gateway, release_of(context, profile)
    if file.jobs or reports.by_job:
        logs = job_logs(context, profile, gateway.host)
    # A gateway that was restarted logs no recovery, but a later run was saved.
    saved_at = max((job.last_run_at or job.created_at or 0 for job in file.jobs), default=inf)
    refusal = logs.unwritable
    unwritable = refusal if refusal and (refusal.at or 0) > saved_at else None
    executions: dict[str, list[Execution]] = {}
    for execution in history.executions:
        # A run that died with its gateway stays `running` in the store until the next one starts.
        died = gateway.state == "stopped" and execution.pid and execution.pid == gateway.pid
        if died and execution.status in UNFINISHED:
            execution = execution._replace(status="unknown")
        executions.setdefault(execution.job_id, []).append(execution)
    jobs, by_id = {job.id: job for job in file.jobs}, {}
    incidents: dict[str, list[Incident]] = {}
    for incident in history.incidents or ():
        incidents.setdefault(incident.job_id, []).append(incident)
    for job_id in dict.fromkeys([*jobs, *reports.by_job, *executions, *incidents]):
        known = JobDetails(
            context,
            job_id,
            profile,
            zones.get(job_id, zone),
            job_id not in jobs and not file.damage,
            jobs.get(job_id),
            executions.get(job_id, ()),
            reports.by_job.get(job_id, ()),
            incidents.get(job_id, ()),
            release,
        )
        by_id[job_id] = _judged(known, history, liveness, logs)
    return ProfileCron(
        profile,
        file,
        history,
        reports,
        by_id,
        "failing" if unwritable else liveness.scheduler_state,
        unwritable,
        liveness.refuses_jobs,
        logs.pending,
    )


def _judged(known: JobDetails, history: History, liveness: Liveness, logs: JobLogs) -> JobDetails:
    if not (job := known.job):
        return _with_last_log_lines(known, logs)
    known, now = _with_deliveries(known, job, logs), known.now
    running = scheduler.is_running(job, known.executions, now)
    never = scheduler.why_never(job, now)
    if job.is_paused:
        return replace(known, problems=["never_runs"] if never else [], never=never)
    if job.is_active and liveness.refuses_jobs:
        never = "file_refused"
    elif running:
        never = ""
    waiting = job.is_active and not running and not never
    missed = _missed(known, job, history) if waiting else []
    failure = last_failure(known)
    found = {
        "failed": failure,
        "overdue": waiting and scheduler.is_overdue(job, now),
        "never_runs": never,
        "undelivered": job.is_undelivered or known.unsent or known.delivery_error,
        "missed": missed,
    }
    return replace(
        known,
        running=running,
        problems=[problem for problem in scheduler.PROBLEMS if found[problem]],
        missed=missed,
        never=never,
        failure=failure,
        silenced=failure is not None and _is_silenced(known, failure),
        warnings=list(_warnings(known, job, logs)) if job.is_active else [],
        scheduler=liveness.scheduler_state if waiting or never == "too_late" else "",
    )


def _with_last_log_lines(known: JobDetails, logs: JobLogs) -> JobDetails:
    """What the log says of a deleted job, from the time of its last report on."""
    if not (known.reports and (written := known.reports[0].at)):
        return known
    error = logs.delivery_errors.get(known.id)
    dropped = logs.last(known.name, "one-shot") if logs.times else 0  # its name costs a read
    return replace(
        known,
        delivery_error=error if error and (error.at or 0) >= written else None,
        dropped_at=dropped if dropped > written else None,
    )


def _with_deliveries(known: JobDetails, job: Job, logs: JobLogs) -> JobDetails:
    """A silent run clears the error in jobs.json, though it shows nothing about delivery."""
    tried = (run for run in known.executions if not run.delivery.startswith("suppressed"))
    at, outcome = next(
        ((run.finished_at, run.delivery) for run in tried if run.finished_at), (0, "")
    )
    if job.lacks_origin:
        # Its report was only saved, unless it has since fallen back to a home channel.
        sent = logs.last(job.name, "has deliver=origin")
        logged = [at for at in logs.times.get((job.name, "deliver=origin"), ()) if at > sent]
        known = replace(known, unsent=[at] if outcome == "not_configured" else logged)
    if outcome == "failed" and known.now - at < DAY and not job.is_undelivered:
        error = logs.delivery_errors.get(job.id)
        known = replace(known, delivery_error=Failure(at, error.detail if error else ""))
    return known


def _is_silenced(known: JobDetails, failure: LastFailure) -> bool:
    newest = max(known.incidents, key=lambda incident: incident.last_at or 0, default=None)
    if not newest or newest.state != "closed":
        return False
    is_as_recent = (newest.last_at or 0) > (failure.at or inf) - _DELIVERY_SECONDS
    return is_as_recent or newest.error == failure.error


def _missed(known: JobDetails, job: Job, history: History) -> list[float]:
    signs = (job.last_run_at, job.created_at, job.claimed_at, known.last_seen)
    last_sign, now = max(filter(None, signs), default=None), known.now
    if last_sign is None or "last_run_at" in job.bad_stamps:
        return []
    slots = scheduler.missed_slots(job, known.zone, last_sign, history.pruned_before, now)
    if slots and history.problem:
        # Without executions, only its session shows that a run began and has not ended.
        with suppress(Unreadable):
            for session in session_table(known.context, known.profile).runs(job.id)[:1]:
                last_sign = max(last_sign, session.last_active or 0, session.started_at or 0)
                return scheduler.missed_slots(job, known.zone, last_sign, None, now)
    return slots
