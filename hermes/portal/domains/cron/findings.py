"""What is wrong with the jobs: findings for the operator, and observations for doctor."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.cron.reader import scheduler, verdicts
from hermes.portal.domains.cron.reader.reports import report_summary
from hermes.portal.domains.cron.reader.verdicts import JobDetails, JobWarning, ProfileCron
from hermes.portal.domains.cron.views.jobs import (
    Reason,
    command_for,
    failure_reason,
    job_href,
    job_name,
    lost_report_reason,
    problem_reason,
    warning_reason,
)
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.jobs import LAST_STATUSES, STAMP_KEYS, STATES, Job, JobFile
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time

_SAMPLED_REPORTS = 20
_MOST_DELETED = 200
_MOST_NAMES = 5
_STOPPAGES = ("work_paused", "gateway_down", "gateway_frozen", "gateway_stuck", "ticker_stale")
_OF_THE_PROFILE = ("model_changed", "provider_changed")  # one edit, however many jobs it stops


def findings(context: Context, cron: ProfileCron) -> Iterator[Finding]:
    profile = cron.profile.name
    href = context.href("cron", None, profile)
    for error in cron.problems:
        found = replace(unreadable_finding(error, profile, href), subject=str(error.path))
        yield replace(found, fix=error.advice or found.fix)
    if cron.refused:
        yield Finding(
            "source_unreadable",
            "error",
            profile,
            "Hermes cannot use jobs.json, so no job runs",
            href,
            f"{cron.file.path}: entry {cron.file.stops_ticks} is not a job with a list of skills.",
            fix="Correct that entry, or remove it.",
            subject=str(cron.file.path),
        )
    shared: dict[JobWarning, list[JobDetails]] = {}
    for known in cron.jobs:
        if job := known.job:
            yield from (_problem(context, cron, known, job, problem) for problem in known.problems)
        for warning in known.warnings:
            if warning.kind in _OF_THE_PROFILE:
                shared.setdefault(warning, []).append(known)
            else:
                yield _warning(context, known, warning)
    yield from (_shared_warning(context, *pair) for pair in shared.items())
    gone = [known for known in cron.by_id.values() if known.deleted]
    for known in sorted(gone, key=lambda known: -(known.last_seen or 0))[:_MOST_DELETED]:
        yield from _deleted_failure(context, known)


def _finding(context: Context, known: JobDetails, kind: str, reason: Reason) -> Finding:
    return Finding(
        f"cron_{kind}",
        "error" if kind in ("failed", "overdue") else "warning",
        known.profile.name,
        f"{preview(job_name(context, known), 80)} {reason.headline}",
        job_href(context, known),
        reason.detail,
        fix=reason.fix,
        command=command_for(context, known, reason),
        subject=known.id,
    )


def _problem(
    context: Context, cron: ProfileCron, known: JobDetails, job: Job, kind: str
) -> Finding:
    found = _finding(context, known, kind, problem_reason(known, job, kind))
    # A job that has ended has no next run to clear its last one.
    past = None if scheduler.is_active(job) or known.never else job.last_run_at
    if kind == "failed" and (failure := known.failure):
        streak, began = verdicts.failing_since(context, known)
        more = "+" if streak == verdicts.LONGEST_STREAK else ""
        return replace(
            found,
            title=found.title + (f" {streak}{more} times in a row" if streak > 1 else ""),
            since=began if streak > 1 else failure.at,
            happened_at=past,
            caused_by=("gateway_down",) if failure.outcome == "interrupted" else (),
        )
    if kind == "undelivered":
        return replace(found, since=job.last_run_at, happened_at=past)
    if kind == "overdue":
        stop = (
            cron.stopped_at
            and f" The scheduler stopped on {exact_time(cron.stopped_at, known.zone)}."
        )
        detail = found.detail + (stop or "")
        return replace(found, detail=detail, since=job.next_run_at, caused_by=_STOPPAGES)
    if kind == "missed":
        return replace(found, since=known.missed[0], caused_by=_STOPPAGES)
    if known.never == "file_refused":
        return replace(found, caused_by=("source_unreadable",), cause_subject=str(cron.file.path))
    return replace(found, since=job.schedule.run_at if known.never == "passed" else job.last_run_at)


def _warning(context: Context, known: JobDetails, warning: JobWarning) -> Finding:
    found = _finding(context, known, warning.kind, warning_reason(warning))
    if warning.skill:
        cause, name = ("skill_shadowed", "skill_refused"), warning.about
        return replace(found, subject=f"{known.id}:{name}", caused_by=cause, cause_subject=name)
    # Once a run has failed for want of its script, that failure is the finding.
    failed = ("cron_failed",) if "script" in warning.kind else ()
    return replace(found, caused_by=failed, cause_subject=known.id)


def _shared_warning(context: Context, warning: JobWarning, jobs: list[JobDetails]) -> Finding:
    reason = warning_reason(warning)
    found = replace(_finding(context, jobs[0], warning.kind, reason), subject=warning.about)
    if len(jobs) == 1:
        return found
    names = [preview(job_name(context, known), 40) for known in jobs[:_MOST_NAMES]]
    more = f" and {len(jobs) - _MOST_NAMES:,} more" if jobs[_MOST_NAMES:] else ""
    return replace(
        found,
        title=f"{len(jobs):,} jobs {reason.headline}",
        detail=f"{reason.detail} They are {', '.join(names)}{more}.",
        href=context.href("cron", None, found.profile, status="problem", collection="jobs"),
    )


def _deleted_failure(context: Context, known: JobDetails) -> Iterator[Finding]:
    """Hermes deletes a job after its last run, also when that run failed."""
    if (failure := verdicts.last_failure(context, known)) and failure.at:
        found = _finding(context, known, "failed", failure_reason(failure, None))
        # One that had run before may well have been removed by hand.
        ran_once = max(len(known.executions), len(known.reports)) == 1
        severity = found.severity if ran_once else "warning"
        yield replace(found, severity=severity, since=failure.at, happened_at=failure.at)
    elif (last := next(verdicts.runs_of(known), None)) and verdicts.outcome_of(
        context, last
    ) == "undelivered":
        found = _finding(context, known, "undelivered", lost_report_reason(known))
        yield replace(found, since=last.at, happened_at=last.ended_at)


def observations(context: Context, cron: ProfileCron) -> Iterator[Observation]:
    yield from _job_observations(cron.file)
    yield from _unknown_words(cron)
    where = str(cron.reports.path)
    for problem in cron.reports.problems:
        yield Observation("warn", str(problem.path), "cron.output", problem.cause)
    files = [file for own in cron.reports.by_job.values() for file in own]
    if not files:
        return
    newest = [own[0] for own in cron.reports.by_job.values()][:_SAMPLED_REPORTS]
    strange = [file for file in newest if report_summary(context, file, "").outcome == "unknown"]
    understood = len(newest) - len(strange)
    dated = sum(file.at is not None for file in files)
    detail = (
        f"{dated:,} of {plural(len(files), 'report')} are named by a time; the newest was "
        f"understood for {understood} of {plural(len(newest), 'job')}"
    )
    detail += f", and not for {strange[0].folder.name}/{strange[0].name}" if strange else ""
    whole = dated == len(files) and understood == len(newest)
    # One job's newest report may simply be half written.
    lost = not dated or (not understood and len(newest) > 1)
    yield Observation(
        "info" if whole else "drift" if lost else "warn", where, "cron.output", detail
    )


def _unknown_words(cron: ProfileCron) -> Iterator[Observation]:
    jobs, history = cron.file.jobs, cron.history
    incident_states = (*scheduler.OPEN_INCIDENTS, *scheduler.ENDED_INCIDENTS)
    for path, subject, words, usual in (
        (cron.file.path, "jobs.state", (job.state for job in jobs), STATES),
        (cron.file.path, "jobs.last_status", (job.last_status for job in jobs), LAST_STATUSES),
        (
            history.path,
            "executions.status",
            (execution.status for execution in history.executions),
            scheduler.STATUSES,
        ),
        (
            history.path,
            "cron_incidents.state",
            (incident.state for incident in history.incidents or ()),
            incident_states,
        ),
    ):
        unknown = Counter(word for word in words if word not in usual)
        for word, times in unknown.most_common(_MOST_NAMES):
            detail = f"{preview(word, 40)!r} is not a known value ({plural(times, 'time')})"
            yield Observation("warn", str(path), subject, detail)


def _job_observations(file: JobFile) -> Iterator[Observation]:
    where, jobs = str(file.path), file.jobs
    if problem := file.problem:
        detail = "it has not been created" if problem.missing else problem.cause
        yield Observation("info" if problem.missing else "drift", where, "jobs.json", detail)
        return
    detail = f"{len(jobs):,} of {plural(file.entries, 'entry', 'entries')} read as jobs"
    if len(jobs) == file.entries:
        yield Observation("info", where, "jobs.json", detail)
    else:
        yield Observation("warn" if jobs else "drift", where, "jobs.json", detail)
    for key in STAMP_KEYS:
        if bad := sum(key in job.bad_stamps for job in jobs):
            some = any(getattr(job, key) for job in jobs)
            detail = f"no time can be read from it in {plural(bad, 'job')}"
            yield Observation("warn" if some else "drift", where, f"jobs.{key}", detail)
    absences = {
        "id": sum(not job.stored_id for job in jobs),
        "schedule": sum(not (job.kind and job.schedule.is_usable) for job in jobs),
    }
    for key, lacking in absences.items():
        if lacking:
            detail = f"it is missing or not understood in {lacking} of {plural(len(jobs), 'job')}"
            everywhere = lacking == len(jobs) > 1
            yield Observation("drift" if everywhere else "warn", where, f"jobs.{key}", detail)
