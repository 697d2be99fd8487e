"""Each profile's jobs, joined with their runs and judged as of now."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hermes.portal.domains.cron.reader import scheduler
from hermes.portal.domains.cron.reader.liveness import Liveness, liveness_of
from hermes.portal.domains.cron.reader.reports import (
    ReportFile,
    Reports,
    list_reports,
    report_summary,
)
from hermes.portal.domains.cron.reader.scheduler import (
    LONGEST_RUN_SECONDS,
    UNFINISHED,
    Execution,
    History,
    read_history,
)
from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.domains.skills.reader.lookup import Lookup, job_skills
from hermes.portal.sources.config import read_config, zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.gateway import Gateway
from hermes.portal.sources.home import Profile, exists, user_home
from hermes.portal.sources.jobs import Failure, Job, JobFile, read_jobs
from hermes.portal.store.session_table import session_table
from hermes.portal.text.times import DAY, Zone
from hermes.portal.text.values import as_text

_TEXTS = (
    *("deliver=origin but no origin", "no longer exists — running without it"),
    *("': delivery ", "': no delivery target", "': unknown platform", "not configured/enabled"),
)
_NOT_SENT = re.compile(
    r"Job '([\w-]+)': ((?:delivery (?:to|error)|no delivery target|(?:unknown )?platform ').*)"
)
_LINE = re.compile(r"Job '(.+)'(?:: (deliver=origin|configured workdir)| (has deliver=origin)) ")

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

FAILURES = ("failed", "blocked", "interrupted", "unfinished")
SUCCESSES = ("ok", "silent", "queued", "undelivered")
LONGEST_STREAK = 50
STORED_OUTCOMES = {"completed": "ok", "failed": "failed", "unknown": "interrupted"}
_DELIVERY_SECONDS = 300  # a run is stamped only once its report has been sent


@dataclass(frozen=True)
class JobLogs:
    # By the job's name or id and the line's first words; oldest first.
    times: Mapping[tuple[str, str], Sequence[float]] = field(default_factory=dict)
    delivery_errors: Mapping[str, Failure] = field(default_factory=dict)  # each job id's last
    pending: bool = False

    def unsent(self, job: Job) -> tuple[float, ...]:
        """When its report was only saved, since it last fell back to a home channel."""
        if not lacks_origin(job):
            return ()
        sent = max(self.times.get((job.name, "has deliver=origin"), ()), default=0)
        return tuple(at for at in self.times.get((job.name, "deliver=origin"), ()) if at > sent)

    def lost_its_folder(self, job: Job) -> bool:
        """Whether its last run went ahead without its working folder."""
        logged = max(self.times.get((job.id, "configured workdir"), ()), default=0)
        return (
            bool(job.workdir and logged) and (job.last_run_at or 0) - logged < LONGEST_RUN_SECONDS
        )


def lacks_origin(job: Job) -> bool:
    return job.deliver == ("origin",) and not job.has_origin


def job_logs(context: Context, profile: Profile, jobs: Sequence[Job], any_gone: bool) -> JobLogs:
    """The logs are read only when they could tell something: `any_gone` is for deleted jobs."""
    if not (any_gone or any(job.workdir or lacks_origin(job) for job in jobs)):
        return JobLogs()
    found = records_holding(context, profile, *_TEXTS)

    def group() -> JobLogs:
        times: dict[tuple[str, str], list[float]] = {}
        errors = {}
        for record in found.records:
            if record.at and (line := _LINE.match(record.message)):
                times.setdefault((line[1], line[2] or line[3]), []).append(record.at)
            elif line := _NOT_SENT.match(record.message):
                errors[line[1]] = Failure(record.at, line[2])
        return JobLogs(times, errors)

    kept = context.cache.get(("job logs", profile), group, version=found.records)
    return replace(kept, pending=found.pending)


class LastFailure(NamedTuple):
    outcome: str  # failed, blocked, interrupted or unfinished
    at: float | None
    error: str


class JobWarning(NamedTuple):
    """Something that will spoil a coming run, or that is not as the job was meant to be."""

    kind: str
    about: str = ""  # the script, skill, folder or setting
    now: str = ""  # what a setting has changed to
    skill: Lookup | None = None


@dataclass(frozen=True)
class JobDetails:
    """Without a `job`, the id is not in jobs.json."""

    id: str
    profile: Profile
    zone: Zone
    job: Job | None = None
    executions: Sequence[Execution] = ()  # newest first
    reports: Sequence[ReportFile] = ()  # newest first
    running: bool = False
    problems: tuple[str, ...] = ()  # worst first
    missed: tuple[float, ...] = ()
    never: str = ""  # a word for why it will never run
    failure: LastFailure | None = None
    warnings: tuple[JobWarning, ...] = ()
    unsent: tuple[float, ...] = ()  # when Hermes logged that it had no chat to send to
    delivery_error: Failure | None = None  # of a deleted job's last run, from the log
    held: str = ""  # `paused` or `stopped`, when nothing will start it
    deleted: bool = False  # false too when jobs.json cannot be read

    @property
    def prompt(self) -> str:
        return self.job.prompt if self.job else ""

    @property
    def last_seen(self) -> float | None:
        """The newest time in its executions and reports."""
        times = [file.at for file in self.reports[:1]]
        times += [
            execution.finished_at or execution.started_at for execution in self.executions[:1]
        ]
        return max(filter(None, times), default=None)


def warnings_of(
    context: Context, known: JobDetails, job: Job, logs: JobLogs
) -> Iterator[JobWarning]:
    script = _script_fault(context, known.profile, job)
    if script:
        yield JobWarning(script, job.script)
    if not job.no_agent:
        yield from _changed_defaults(context, known.profile, job)
        for found in job_skills(context, known.profile, job.skills):
            yield from (
                [JobWarning("missing_skill", found.name, skill=found)] if found.refusal else ()
            )
        newest = known.reports[:1] if job.script and not script else ()
        if any(report_summary(context, file, job.prompt).script_failed for file in newest):
            yield JobWarning("script_failed", job.script)
    if logs.lost_its_folder(job):
        yield JobWarning("missing_folder", job.workdir)
    if job.next_run_at and scheduler.repeats(job) and not (job.kind or job.bad_number):
        yield JobWarning("stops_repeating", job.schedule.display)
    if job.state in ("paused", "completed") and job.schedule.is_usable:
        yield JobWarning("still_enabled", job.state)


def script_path(context: Context, profile: Profile, job: Job) -> Path:
    """Where the job's script should be. It need not lie inside scripts/."""
    name = job.script.replace("\\", "/")
    inside = name.partition("/scripts/")[2]
    # Hermes may know this home by another path: in a container, or on another machine.
    is_whole = name.startswith(("/", "~/")) or name[1:3] == ":/"
    path = user_home(context.env) / name[2:] if name.startswith("~/") else Path(name)
    if is_whole and inside and (profile.is_copy or not exists(path.parents[inside.count("/") + 1])):
        return profile.path / "scripts" / inside
    return profile.path / "scripts" / path


def _script_fault(context: Context, profile: Profile, job: Job) -> str:
    if not job.script:
        return "no_script" if job.no_agent else ""
    try:
        path = Path(os.path.realpath(script_path(context, profile, job)))
        if not path.is_relative_to(os.path.realpath(profile.path / "scripts")):
            return "script_outside"
        path.stat()
    except (OSError, ValueError, IndexError) as error:
        return "" if isinstance(error, PermissionError) else "missing_script"
    return "" if path.is_file() else "missing_script"


def default_model(context: Context, profile: Profile) -> str:
    config = read_config(context, profile.path)
    named = (as_text(config.get(key)).strip() for key in ("model", "model.default", "model.model"))
    return next(filter(None, named), "")


def _changed_defaults(context: Context, profile: Profile, job: Job) -> Iterator[JobWarning]:
    """Hermes refuses a job that names no model or provider once the default has changed."""
    config = read_config(context, profile.path)
    saved = signature(config.path)
    if saved and job.last_status == "ok" and (job.last_run_at or 0) > saved.modified:
        return  # it has run under this config
    provider = as_text(config.get("model.provider")).strip().lower()
    certain = provider in _PLAIN_PROVIDERS and not job.base_url
    for kind, pinned, then, now in (
        ("model_changed", job.model, job.model_snapshot, default_model(context, profile)),
        ("provider_changed", job.provider, job.provider_snapshot, provider if certain else ""),
    ):
        if then and now and not pinned and "${" not in now and then.lower() != now.lower():
            yield JobWarning(kind, then, now)


class Run(NamedTuple):
    """It has an execution, or else a report."""

    owner: JobDetails
    execution: Execution | None
    report: ReportFile | None
    at: float | None

    @property
    def ended_at(self) -> float | None:
        """An interrupted run is stamped only when the scheduler next starts, so it has none."""
        if not self.execution:
            return self.at
        return None if self.execution.status == "unknown" else self.execution.finished_at

    @property
    def seconds(self) -> float | None:
        if self.execution and self.at and self.ended_at:
            return max(0.0, round(self.ended_at - self.at, 3))
        return None


def runs_of(known: JobDetails) -> Iterator[Run]:
    """Newest first. Hermes prunes executions across all jobs, so reports can reach further back."""
    yield from (Run(known, execution, None, execution.started_at) for execution in known.executions)
    oldest = min(
        (execution.started_at or 0 for execution in known.executions), default=float("inf")
    )
    yield from (
        Run(known, None, file, file.at) for file in known.reports if (file.at or 0) + 1 < oldest
    )


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: -(run.at or 0))


def report_of(run: Run) -> ReportFile | None:
    """No column links an execution to its report, so it is the one written while it ran."""
    if not run.execution:
        return run.report
    if not (run.at and run.ended_at):
        return None
    reports = run.owner.reports
    place = bisect_left(reports, -run.ended_at - 1, key=lambda file: -(file.at or 0))
    return next(
        (file for file in reports[place : place + 1] if (file.at or 0) >= int(run.at)), None
    )


def run_of(known: JobDetails, file: ReportFile) -> Run:
    """The run that wrote a report."""
    place = bisect_left(
        known.executions, -(file.at or 0) - 1, key=lambda execution: -(execution.started_at or 0)
    )
    near = (
        Run(known, execution, None, execution.started_at)
        for execution in known.executions[place : place + 2]
    )
    return next((run for run in near if report_of(run) == file), Run(known, None, file, file.at))


def outcome_of(context: Context, run: Run) -> str:
    known, execution, report = run.owner, run.execution, report_of(run)
    if execution and execution.status in UNFINISHED:
        under_way = scheduler.is_under_way(run.at, context.time_of(known.profile))
        return "running" if under_way else "unfinished"
    outcome: str = report_summary(context, report, known.prompt).outcome if report else "unknown"
    if execution:
        stored = STORED_OUTCOMES.get(execution.status, "unknown")
        refines = (stored, outcome) in (("ok", "silent"), ("ok", "failed"), ("failed", "blocked"))
        outcome = outcome if refines else stored
    return _delivery(run) if outcome == "ok" else outcome


def error_of(context: Context, run: Run) -> str:
    if run.execution and run.execution.error:
        return run.execution.error
    report = report_of(run)
    return report_summary(context, report, run.owner.prompt).opening if report else ""


def last_failure(context: Context, known: JobDetails) -> LastFailure | None:
    """How its last run failed, by whichever of jobs.json and its history knows of a later one."""
    job, finished = known.job, _finished(context, known)
    run, outcome = next(finished, (None, ""))
    stamped, at = (job and job.last_run_at) or 0, run and (run.ended_at or run.at)
    if job and job.fire_error and (job.fire_error.at or 0) > max(stamped, at or 0):
        return LastFailure("failed", *job.fire_error)
    recorded = None
    if job and scheduler.has_failed(job):
        blocked = job.last_status == "blocked_config"
        recorded = LastFailure("blocked" if blocked else "failed", job.last_run_at, job.last_error)
    if not run or outcome not in FAILURES:
        return recorded
    if recorded and recorded.error and (at or 0) < stamped + 5:
        return recorded
    # jobs.json is stamped before an execution ends, and after a report has been sent.
    is_last = (at or 0) > stamped - (5 if run.execution else _DELIVERY_SECONDS)
    return LastFailure(outcome, at, error_of(context, run)) if is_last else recorded


def failing_since(context: Context, known: JobDetails) -> tuple[int, float | None]:
    """How many of its newest finished runs failed in a row, and when the first of them began."""
    streak, since = 0, None
    for run, outcome in _finished(context, known):
        if outcome not in FAILURES:
            break
        streak, since = streak + 1, run.at
    return streak, since


def last_success(context: Context, known: JobDetails) -> float | None:
    job = known.job
    stored_ok = job and job.last_status in ("ok", "delivery_failed", "delivery_queued")
    if job and stored_ok and job.last_run_at and not known.failure:
        return job.last_run_at
    stored = (
        run for run in runs_of(known) if not run.execution or run.execution.status == "completed"
    )
    good = (run for run in islice(stored, LONGEST_STREAK) if outcome_of(context, run) in SUCCESSES)
    found = next((run.ended_at for run in good), None)
    # A run that was interrupted, or never started, leaves the stamp of the one before it.
    if job and stored_ok and known.failure and (known.failure.at or 0) > (job.last_run_at or 0) + 5:
        return found or job.last_run_at
    return found


def _finished(context: Context, known: JobDetails) -> Iterator[tuple[Run, str]]:
    judged = ((run, outcome_of(context, run)) for run in runs_of(known))
    return islice((pair for pair in judged if pair[1] != "running"), LONGEST_STREAK)


def _delivery(run: Run) -> str:
    """The outcome of a run that had something to say."""
    if run.execution and run.execution.delivery:
        return {"failed": "undelivered", "queued": "queued"}.get(run.execution.delivery, "ok")
    known, job, ended = run.owner, run.owner.job, run.ended_at or 0
    if any((run.at or 0) - 1 <= at <= ended + 5 for at in known.unsent):
        return "undelivered"
    if known.delivery_error and report_of(run) == known.reports[0]:
        return "undelivered"
    # jobs.json knows it of the last run only.
    if not (job and job.last_run_at):
        return "ok"
    if run.execution:
        is_last = (run.at or ended) <= job.last_run_at <= ended + 5
    else:
        is_last = (
            run.report == known.reports[0] and abs(job.last_run_at - ended) < _DELIVERY_SECONDS
        )
    if is_last and (scheduler.is_undelivered(job) or known.unsent):
        return "undelivered"
    return "queued" if is_last and job.delivery_doubt == "queued" else "ok"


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
        return [known for known in self.by_id.values() if known.job]

    @property
    def problems(self) -> list[Unreadable]:
        found = (self.file.problem, self.history.problem, *self.reports.problems)
        return [error for error in found if error and not error.missing]


def read_profile(context: Context, profile: Profile) -> ProfileCron:
    file, zone = read_jobs(context, profile.path), zone_of(context, profile)
    zones = {job.id: scheduler.job_zone(job, zone) for job in file.jobs}
    history, reports = read_history(context, profile), list_reports(context, profile, zones, zone)
    # A job's logs matter for a week after it was deleted.
    lately, liveness = context.time_of(profile) - 7 * DAY, liveness_of(context, profile)
    any_gone = any(
        key not in zones and (own[0].at or 0) > lately for key, own in reports.by_job.items()
    )
    logs = job_logs(context, profile, file.jobs, any_gone)
    executions: dict[str, list[Execution]] = {}
    for execution in history.executions:
        executions.setdefault(execution.job_id, []).append(_settled(execution, liveness.gateway))
    jobs, by_id = {job.id: job for job in file.jobs}, {}
    incidents = (incident.job_id for incident in history.incidents or ())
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
    if scheduler.is_paused(job):
        return known
    now, active = context.time_of(known.profile), scheduler.is_active(job)
    running = scheduler.is_running(job, known.executions, now)
    never = "" if running else scheduler.why_never(job, now)
    never = "file_refused" if active and liveness.refuses_jobs else never
    waiting = active and not running and not never
    missed = _missed(context, known, job, history) if waiting else []
    failure = last_failure(context, known)
    found = {
        "failed": failure,
        "undelivered": scheduler.is_undelivered(job) or known.unsent,
        "overdue": waiting and scheduler.is_overdue(job, now),
        "never_runs": never,
        "missed": missed,
    }
    return replace(
        known,
        running=running,
        problems=tuple(problem for problem in scheduler.PROBLEMS if found[problem]),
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
    slots = scheduler.missed_slots(job, known.zone, last_sign, history.pruned_before, now)
    if slots and history.problem:
        # Without executions, only its session shows that a run began and has not ended.
        with suppress(Unreadable):
            for session in session_table(context, known.profile).runs(job.id)[:1]:
                last_sign = max(last_sign, session.last_active or 0, session.started_at or 0)
                return scheduler.missed_slots(job, known.zone, last_sign, None, now)
    return slots
