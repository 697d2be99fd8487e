"""What is wrong with the jobs: findings for the operator, and observations for doctor."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hermes.portal.domains.cron.reader import scheduler, verdicts
from hermes.portal.domains.cron.reader.verdicts import (
    JobDetails,
    JobWarning,
    LastFailure,
    ProfileCron,
)
from hermes.portal.domains.cron.views.job_page import INCIDENT_STATUS
from hermes.portal.domains.cron.views.jobs import (
    Reason,
    command_for,
    failure_reason,
    lost_report_reason,
    problem_reason,
    sentence,
    warning_reason,
)
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.jobs import LAST_STATUSES, STAMP_KEYS, STATES, Job, JobFile
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural

_SAMPLED_REPORTS = 20
_MOST_DELETED = 200
_MOST_NAMES = 5
_STOPPAGES = (
    *("work_paused", "gateway_down", "gateway_frozen", "gateway_stuck"),
    *("cron_store_unwritable", "ticker_stale"),
)
_FAILS_THE_RUN = (
    "missing_script",
    "script_outside",
    "no_script",
    "model_changed",
    "provider_changed",
)
_LOGIN = re.compile(r"\b401\b|log ?in|access token|refresh token|auth", re.I)
_WARNING_EVIDENCE = {
    "missing_skill": ("skills", "config.yaml"),
    "script_failed": ("cron/output",),
    "missing_folder": ("logs",),
    "model_changed": ("config.yaml",),
    "provider_changed": ("config.yaml",),
}


def findings(context: Context, cron: ProfileCron) -> Iterator[Finding]:
    profile, path = cron.profile.name, cron.file.path
    href = context.href("cron", None, profile)
    yield from (unreadable_finding(error, profile, href) for error in cron.problems)
    if cron.refused:
        cause = f"entry {cron.file.stops_ticks} is not a job with a list of skills, so no job runs"
        error = Unreadable(path, cause, advice="Correct that entry, or remove it.")
        yield unreadable_finding(error, profile, href)
    if cron.unwritable:
        yield Finding(
            "cron_store_unwritable",
            "error",
            profile,
            "Hermes cannot write to its cron folder, so it skips every job",
            href,
            sentence(cron.unwritable.detail or "Hermes logged no cause"),
            cron.unwritable.at,
            f"Free disk space, or correct the permissions of {path.parent}.",
            subject="cron",
            read_from=[path, cron.profile.path / "logs"],
        )
    for known in cron.by_id.values():
        if job := known.job:
            yield from (_problem(known, job, problem) for problem in known.problems)
        yield from (_warning(known, warning) for warning in known.warnings)
    gone = [known for known in cron.by_id.values() if known.deleted]
    for known in sorted(gone, key=lambda known: -(known.last_seen or 0))[:_MOST_DELETED]:
        yield from _deleted_failure(known)


def _finding(known: JobDetails, kind: str, reason: Reason, *evidence: str) -> Finding:
    """`evidence` names what it rests on besides jobs.json."""
    return Finding(
        f"cron_{kind}",
        "error" if kind in ("failed", "overdue", "removed") else "warning",
        known.profile.name,
        f"{preview(known.name, 80)} {reason.headline}",
        known.href(),
        reason.detail,
        fix=reason.fix,
        command=command_for(known, reason),
        subject=known.id,
        read_from=[known.profile.path / name for name in ("cron/jobs.json", *evidence)],
    )


def _problem(known: JobDetails, job: Job, kind: str) -> Finding:
    # A job that has ended has no next run to clear its last one.
    past = None if job.is_active or known.never else job.last_run_at
    if kind == "failed" and known.failure:
        return replace(_failed(known, job, known.failure), happened_at=past)
    evidence = ["logs"] if kind == "undelivered" and known.unsent else []
    found = _finding(known, kind, problem_reason(known, job, kind), *evidence)
    if kind == "undelivered":
        target = "".join(job.deliver[:1]).partition(":")[0]
        return replace(
            found,
            since=job.last_run_at,
            happened_at=known.delivery_error.at if known.delivery_error else past,
            caused_by=("platform_down",),
            cause_subject=job.origin[0] if target == "origin" else target,
        )
    if kind == "missed":
        # Unless it is told not to, 0.22 makes up for a lost slot, so a gap comes from an edit.
        skips = read_config(known.context, known.profile.path).get("cron.catch_up_missed") is False
        found = replace(found, severity="info") if job.has_new_rules and not skips else found
        return replace(found, since=known.missed[0], caused_by=_STOPPAGES)
    if kind == "overdue" and known.failure and known.failure.outcome == "unfinished":
        return replace(found, caused_by=("cron_failed",), cause_subject=known.id)
    if kind == "overdue" or known.never == "too_late":
        found = replace(found, severity="info") if known.scheduler == "paused" else found
        return replace(found, since=job.next_run_at, caused_by=_STOPPAGES)
    if known.never == "file_refused":
        return _caused_by_file(found, found.read_from[0])
    return replace(found, since=job.schedule.run_at if known.never == "passed" else job.last_run_at)


def _failed(known: JobDetails, job: Job, failure: LastFailure) -> Finding:
    history = () if job.has_failed else ("cron/executions.db", "cron/output")
    found = _finding(known, "failed", failure_reason(failure, job), *history)
    streak, began = verdicts.failing_since(known, job)
    more = "+" if streak == verdicts.LONGEST_STREAK != job.failure_streak else ""
    found = replace(
        found,
        title=found.title + (f" {streak}{more} times in a row" if streak > 1 else ""),
        since=(began if streak > 1 else None) or failure.at,
    )
    if known.silenced:
        return replace(
            found, severity="info", fix="You closed its incident, which asks for silence."
        )
    if job.retries and streak <= job.retries:
        return replace(found, severity="info")
    if any(warning.kind == "invalid_config" for warning in known.warnings):
        return _caused_by_file(found, known.profile.path / "config.yaml")
    if failure.outcome == "interrupted":
        return replace(found, caused_by=("gateway_down",))
    if job.held_until:
        return replace(found, caused_by=("usage_limit",))
    return replace(found, caused_by=("login_expired",) if _LOGIN.search(failure.error) else ())


def _warning(known: JobDetails, warning: JobWarning) -> Finding:
    evidence = _WARNING_EVIDENCE.get(warning.kind, ())
    found = _finding(known, warning.kind, warning_reason(warning), *evidence)
    if warning.skill:
        cause, name = ("skill_shadowed", "skill_refused"), warning.about
        return replace(found, subject=f"{known.id}:{name}", caused_by=cause, cause_subject=name)
    if warning.kind == "invalid_config":
        return _caused_by_file(found, known.profile.path / "config.yaml")
    # Once a run has failed for this reason, that failure is the finding.
    failed = ("cron_failed",) if warning.kind in _FAILS_THE_RUN else ()
    return replace(found, caused_by=failed, cause_subject=known.id)


def _caused_by_file(finding: Finding, path: Path) -> Finding:
    return replace(finding, caused_by=("source_unreadable",), cause_subject=str(path))


def _deleted_failure(known: JobDetails) -> Iterator[Finding]:
    """Hermes deletes a one-off that is too late, and before 0.22 any job after its last run."""
    failure, last = verdicts.last_failure(known), next(known.runs(), None)
    if failure and failure.at:
        # Removing a job by hand takes its reports too. An interrupted run has left none.
        if known.reports or (failure.outcome == "interrupted" and len(known.executions) == 1):
            kind = "removed" if failure.outcome == "removed" else "failed"
            found = _finding(known, kind, failure_reason(failure, None), "cron/output")
            yield replace(found, since=failure.at, happened_at=failure.at)
    elif last and last.outcome == "undelivered":
        found = _finding(known, "undelivered", lost_report_reason(known), "logs")
        yield replace(found, since=last.at, happened_at=last.ended_at)


def observations(cron: ProfileCron) -> Iterator[Observation]:
    yield from _job_observations(cron.file)
    yield from _unknown_words(cron)
    where = str(cron.reports.path)
    for problem in cron.reports.problems:
        yield Observation("warn", str(problem.path), "cron.output", problem.cause)
    files = [file for own in cron.reports.by_job.values() for file in own]
    if not files:
        return
    newest = [known for known in cron.by_id.values() if known.reports][:_SAMPLED_REPORTS]
    strange = [known for known in newest if known.summary(known.reports[0]).outcome == "unknown"]
    understood = len(newest) - len(strange)
    dated = sum(file.at is not None for file in files)
    detail = (
        f"{dated:,} of {plural(len(files), 'report')} are named by a time; the newest was "
        f"understood for {understood} of {plural(len(newest), 'job')}"
    )
    detail += f", and not for {strange[0].id}/{strange[0].reports[0].name}" if strange else ""
    whole = dated == len(files) and not strange
    # One job's newest report may simply be half written.
    lost = not dated or (not understood and len(newest) > 1)
    yield Observation(
        "info" if whole else "drift" if lost else "warn", where, "cron.output", detail
    )


def _unknown_words(cron: ProfileCron) -> Iterator[Observation]:
    jobs, history = cron.file.jobs, cron.history
    statuses = (execution.status for execution in history.executions)
    states = (incident.state for incident in history.incidents or ())
    for path, subject, words, usual in (
        (cron.file.path, "jobs.state", (job.state for job in jobs), STATES),
        (cron.file.path, "jobs.last_status", (job.last_status for job in jobs), LAST_STATUSES),
        (history.path, "executions.status", statuses, scheduler.STATUSES),
        (history.path, "cron_incidents.state", states, INCIDENT_STATUS),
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
    is_whole = len(jobs) == file.entries
    yield Observation(
        "info" if is_whole else "warn" if jobs else "drift", where, "jobs.json", detail
    )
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
