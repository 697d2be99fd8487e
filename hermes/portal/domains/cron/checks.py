"""What is wrong with the jobs: findings for the operator, and observations for doctor."""

from collections.abc import Iterator

from hermes.portal.domains.cron.jobs import explanation, job_href
from hermes.portal.domains.cron.runs import LONGEST_STREAK, failing_since
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.cron.jobs import STAMP_KEYS, Job, JobFile
from hermes.portal.readers.cron.reports import report_summary
from hermes.portal.readers.cron.verdicts import JobDetails, ProfileCron
from hermes.portal.sources.context import Context
from hermes.portal.text.commands import hermes_command
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time

_SAMPLED_REPORTS = 20
_STOPPAGES = ("gateway_down", "ticker_stale")
_HEADLINES = {
    "failed": "{} failed",
    "overdue": "{} is overdue",
    "never_runs": "{} will never run",
    "undelivered": "{} ran, but was not delivered",
    "missed": "{} missed a run",
}
_FIXES = {
    "failed": "Mend the cause, then run it again.",
    "overdue": "Jobs fire only while a gateway runs.",
    "never_runs": "Run it now, give it a new schedule, or remove it.",
    "undelivered": "Its report is kept here. Mend the platform or the target, then run it again.",
    "missed": "A pause or a new schedule leaves the same gap, and its next run clears this.",
}


def remedy(known: JobDetails, job: Job, problem: str) -> tuple[str, str]:
    """What to do about a problem, in words and as a command."""
    if problem == "overdue":
        return _FIXES[problem], hermes_command(known.profile.name, "cron", "status")
    return _FIXES[problem], _command(known, job, "run")


def findings(context: Context, cron: ProfileCron) -> Iterator[Finding]:
    profile = cron.profile.name
    for error in cron.problems:
        yield unreadable_finding(error, profile, context.href("cron", None, profile))
    for known in cron.jobs:
        if job := known.job:
            yield from (_problem(context, cron, known, job, each) for each in known.problems)
            yield from (_missing_skill(context, known, job, name) for name in known.lacking)


def _command(known: JobDetails, job: Job, verb: str, *more: str) -> str:
    """Blank when Hermes could not tell this job from another by its id."""
    if job.id != job.stored_id or job.id.startswith("-"):
        return ""
    return hermes_command(known.profile.name, "cron", verb, job.id, *more)


def _problem(
    context: Context, cron: ProfileCron, known: JobDetails, job: Job, kind: str
) -> Finding:
    detail, since = explanation(known, job, kind), job.last_run_at
    title = _HEADLINES[kind].format(preview(job.name, 80))
    if kind == "failed":
        streak, began = failing_since(context, known)
        if streak > 1:
            title += f" {streak}{'+' if streak == LONGEST_STREAK else ''} times in a row"
            since = began
    elif kind == "overdue":
        since = job.next_run_at
        if cron.stopped_at:
            detail += f" The ticker stopped on {exact_time(cron.stopped_at, known.zone)}."
    elif kind != "undelivered":
        since = known.missed[0] if kind == "missed" else job.schedule.run_at
    fix, command = remedy(known, job, kind)
    return Finding(
        f"cron_{kind}",
        "error" if kind in ("failed", "overdue") else "warning",
        known.profile.name,
        title,
        job_href(context, known),
        detail,
        since,
        fix,
        command,
        _STOPPAGES if kind in ("overdue", "missed") else (),
    )


def _missing_skill(context: Context, known: JobDetails, job: Job, name: str) -> Finding:
    return Finding(
        "cron_missing_skill",
        "warning",
        known.profile.name,
        f"{preview(job.name, 80)} names a skill that it cannot load",
        job_href(context, known),
        f"The skill {preview(name)} is missing or disabled, so the job runs without it.",
        fix="Install or enable the skill, or take it off the job.",
        command=_command(known, job, "edit", f"--remove-skill={name}"),
    )


def observations(context: Context, cron: ProfileCron) -> Iterator[Observation]:
    yield from _job_observations(cron.file)
    where = str(cron.reports.path)
    for problem in cron.reports.problems:
        yield Observation("warn", str(problem.path), "cron.output", problem.cause)
    files = [each for own in cron.reports.by_job.values() for each in own]
    if not files:
        return
    newest = [own[0] for own in cron.reports.by_job.values()][:_SAMPLED_REPORTS]
    understood = sum(report_summary(context, each, "").outcome != "unknown" for each in newest)
    dated = sum(each.at is not None for each in files)
    detail = (
        f"{dated:,} of {plural(len(files), 'report')} are named by a time; the newest was "
        f"understood for {understood} of {plural(len(newest), 'job')}"
    )
    whole = dated == len(files) and understood == len(newest)
    # One job's newest report may simply be half written.
    lost = not dated or (not understood and len(newest) > 1)
    yield Observation(
        "info" if whole else "drift" if lost else "warn", where, "cron.output", detail
    )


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
        "schedule": sum(not job.schedule.is_usable for job in jobs),
    }
    for key, lacking in absences.items():
        if lacking:
            detail = f"it is missing or not understood in {lacking} of {plural(len(jobs), 'job')}"
            everywhere = lacking == len(jobs) > 1
            yield Observation("drift" if everywhere else "warn", where, f"jobs.{key}", detail)
