"""Each profile's jobs, joined with their runs and judged as of now."""

import os
import re
import stat
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from math import inf
from pathlib import Path
from typing import NamedTuple

from hermes.portal.domains.cron.reader import scheduler
from hermes.portal.domains.cron.reader.liveness import Liveness, liveness_of
from hermes.portal.domains.cron.reader.reports import (
    REMOVALS,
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
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries, signature
from hermes.portal.sources.gateway import Gateway
from hermes.portal.sources.home import Profile, exists, user_home
from hermes.portal.sources.jobs import Failure, Job, JobFile
from hermes.portal.sources.release import release_of
from hermes.portal.store.session_table import session_table
from hermes.portal.store.writer_zone import cron_zone
from hermes.portal.text.times import DAY, Zone
from hermes.portal.text.values import as_text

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
LONGEST_STREAK = 50
STORED_OUTCOMES = {"completed": "ok", "failed": "failed", "unknown": "interrupted"}
_DELIVERIES = {"failed": "undelivered", "not_configured": "undelivered", "queued": "queued"}
_DELIVERY_SECONDS = 300  # a run is stamped only once its report has been sent


@dataclass(frozen=True)
class JobLogs:
    # By the job's name or id and the line's first words; oldest first.
    times: Mapping[tuple[str, str], Sequence[float]] = field(default_factory=dict)
    delivery_errors: Mapping[str, Failure] = field(default_factory=dict)  # each job id's last
    unwritable: Failure | None = None  # since when the cron folder has refused writes, and why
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


def job_logs(context: Context, profile: Profile, host: Profile) -> JobLogs:
    """`host` has the gateway that serves the profile, and may have logged for it."""
    found = [records_holding(context, owner, *_TEXTS) for owner in {profile, host}]
    records = (record for matches in found for record in matches.records)
    times: dict[tuple[str, str], list[float]] = {}
    errors, unwritable = {}, None
    for record in sorted(records, key=lambda record: record.at or 0):
        if record.at and (line := _LINE.match(record.message)):
            times.setdefault((line[1], line[2] or line[3]), []).append(record.at)
        elif line := _NOT_SENT.match(record.message):
            errors[line[1]] = Failure(record.at, line[2])
        elif (line := _STORE_LINE.match(record.message)) and _is_store_of(profile, line[1]):
            unwritable = Failure(record.at, line[2] or "") if line[2] or line[3] else None
    return JobLogs(times, errors, unwritable, any(matches.pending for matches in found))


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
    delivery_error: Failure | None = None  # where jobs.json no longer holds it
    dropped_at: float | None = None  # when Hermes logged that it deleted the job unrun
    silenced: bool = False  # its owner has closed the incident of this failure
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
    profile = known.profile
    script = _script_fault(context, profile, job)
    if script:
        yield JobWarning(script, job.script)
    if not job.no_agent:
        yield from _refusals(context, profile, job)
        for found in job_skills(context, profile, job.skills):
            if found.refusal:
                yield JobWarning("missing_skill", found.name, skill=found)
        newest = known.reports[:1] if job.script and not script else ()
        if any(report_summary(context, file, job.prompt).script_failed for file in newest):
            yield JobWarning("script_failed", job.script)
    archived = _archived_skill(profile, job.workdir)
    if archived or logs.lost_its_folder(job):
        yield JobWarning("missing_folder", job.workdir, archived)


def _archived_skill(profile: Profile, workdir: str) -> str:
    """The skill in whose folder a job should work, if the curator has moved that away."""
    inside = workdir.replace("\\", "/").partition("/skills/")[2]
    if not inside or exists(profile.path / "skills" / inside) or exists(Path(workdir)):
        return ""
    try:
        names = {entry.name for entry in entries(profile.path / "skills" / ".archive")}
    except Unreadable:
        return ""
    return next((part for part in reversed(inside.split("/")) if part in names), "")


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
        mode = path.stat().st_mode
    except (OSError, ValueError, IndexError) as error:
        return "" if isinstance(error, PermissionError) else "missing_script"
    return "" if stat.S_ISREG(mode) else "missing_script"


def default_model(context: Context, profile: Profile, job: Job) -> str:
    config, keys = read_config(context, profile.path), ["model", "model.default", "model.model"]
    keys = ["cron.model", *keys] if job.has_new_rules else keys
    named = (as_text(config.get(key)).strip() for key in keys)
    return next(filter(None, named), "")


def _refusals(context: Context, profile: Profile, job: Job) -> Iterator[JobWarning]:
    """0.22 refuses agent jobs under an invalid config, and 0.19 when their default has changed."""
    config, release = read_config(context, profile.path), release_of(context, profile)
    if not release.is_checked:
        return
    if release.has_new_rules:
        # Any other cause is the portal's own, such as a permission that it lacks.
        if config.problem and re.search("YAML|UTF-8|mapping", config.problem.cause):
            yield JobWarning("invalid_config", str(config.path))
        return
    saved = signature(config.path)
    if saved and job.last_status == "ok" and (job.last_run_at or 0) > saved.modified:
        return  # it has run under this config
    provider = as_text(config.get("model.provider")).strip().lower()
    certain = provider in _PLAIN_PROVIDERS and not job.base_url
    for kind, pinned, then, now in (
        ("model_changed", job.model, job.model_snapshot, default_model(context, profile, job)),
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
        last_sign, now = execution.progress_at or run.at, context.time_of(known.profile)
        return "running" if scheduler.is_under_way(last_sign, now) else "unfinished"
    if execution and execution.error.startswith(_NOT_STARTED):
        return "skipped"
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
    if known.dropped_at:
        return LastFailure("removed", known.dropped_at, "")
    for file in known.reports[:1] if known.deleted else ():
        if (note := report_summary(context, file, "").outcome) in REMOVALS:
            return LastFailure(note, file.at, "")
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
    return max(streak, known.job.failure_streak if known.job else 0), since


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
    return islice(
        (pair for pair in judged if pair[1] not in ("running", "skipped")), LONGEST_STREAK
    )


def _delivery(run: Run) -> str:
    """The outcome of a run that had something to say."""
    if run.execution and run.execution.delivery:
        return _DELIVERIES.get(run.execution.delivery, "ok")
    known, job, ended = run.owner, run.owner.job, run.ended_at or 0
    if any((run.at or 0) - 1 <= at <= ended + 5 for at in known.unsent):
        return "undelivered"
    if not job and known.delivery_error and report_of(run) == known.reports[0]:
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
    file: JobFile
    history: History
    reports: Reports
    by_id: Mapping[str, JobDetails]
    scheduler: str  # running, failing, paused, stopped or unknown
    unwritable: Failure | None
    notes: tuple[str, ...]
    refused: bool  # Hermes gives up on jobs.json, though its jobs can be listed
    pending: bool  # the logs are still being read

    @cached_property
    def jobs(self) -> list[JobDetails]:
        return [known for known in self.by_id.values() if known.job]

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
    if file.jobs or reports.by_job:
        logs = job_logs(context, profile, context.profile(liveness.gateway.served_by) or profile)
    # A gateway that was restarted logs no recovery, but a later run was saved.
    saved_at = max((job.last_run_at or job.created_at or 0 for job in file.jobs), default=inf)
    refusal = logs.unwritable
    unwritable = refusal if refusal and (refusal.at or 0) > saved_at else None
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
        "failing" if unwritable else liveness.scheduler_state,
        unwritable,
        (*file.notes, *history.notes),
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
        return _with_last_log_lines(context, known, logs)
    now, active = context.time_of(known.profile), scheduler.is_active(job)
    known = _with_deliveries(known, job, logs, now)
    if scheduler.is_paused(job):
        never = scheduler.why_never(job, now)
        return replace(known, problems=("never_runs",) if never else (), never=never)
    running = scheduler.is_running(job, known.executions, now)
    never = "" if running else scheduler.why_never(job, now)
    never = "file_refused" if active and liveness.refuses_jobs else never
    waiting = active and not running and not never
    missed = _missed(context, known, job, history) if waiting else []
    failure = last_failure(context, known)
    found = {
        "failed": failure,
        "undelivered": scheduler.is_undelivered(job) or known.unsent or known.delivery_error,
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
        silenced=failure is not None and _is_silenced(known, failure, history),
        warnings=tuple(warnings_of(context, known, job, logs)) if active else (),
        held=liveness.holds_jobs if waiting or never == "too_late" else "",
    )


def _with_last_log_lines(context: Context, known: JobDetails, logs: JobLogs) -> JobDetails:
    """What the log says of a deleted job, from the time of its last report on."""
    if not (known.reports and (written := known.reports[0].at)):
        return known
    error, dropped = logs.delivery_errors.get(known.id), 0.0
    if any(words == "one-shot" for _, words in logs.times):
        name = report_summary(context, known.reports[0], "").name
        dropped = max(logs.times.get((name, "one-shot"), [0]))
    return replace(
        known,
        delivery_error=error if error and (error.at or 0) >= written else None,
        dropped_at=dropped if dropped > written else None,
    )


def _with_deliveries(known: JobDetails, job: Job, logs: JobLogs, now: float) -> JobDetails:
    """A silent run clears the error in jobs.json, though it shows nothing about delivery."""
    tried = (run for run in known.executions if not run.delivery.startswith("suppressed"))
    last = next((run for run in tried if run.finished_at), None)
    at, outcome = (last.finished_at or 0, last.delivery) if last else (0, "")
    unsent = (at,) if outcome == "not_configured" and lacks_origin(job) else logs.unsent(job)
    is_hidden = outcome == "failed" and now - at < DAY and not scheduler.is_undelivered(job)
    error = Failure(at, logs.delivery_errors.get(job.id, Failure(at, "")).detail)
    return replace(known, unsent=unsent, delivery_error=error if is_hidden else None)


def _is_silenced(known: JobDetails, failure: LastFailure, history: History) -> bool:
    own = (incident for incident in history.incidents or () if incident.job_id == known.id)
    newest = max(own, key=lambda incident: incident.last_at or 0, default=None)
    if not newest or newest.state != "closed":
        return False
    is_as_recent = (newest.last_at or 0) > (failure.at or inf) - _DELIVERY_SECONDS
    return is_as_recent or newest.error == failure.error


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
