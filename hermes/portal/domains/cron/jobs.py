"""A job as a record: its true status, the reason for it, and its figures."""

from collections.abc import Iterable

from hermes.portal.domains.cron.reasons import Reason, reasons_of, sentence
from hermes.portal.domains.cron.statuses import status_of
from hermes.portal.domains.shared.job_statuses import PROBLEM_STATUS
from hermes.portal.model import Field, Record
from hermes.portal.readers.cron import job_status, runs
from hermes.portal.readers.cron.details import JobDetails
from hermes.portal.readers.cron.job_logs import lacks_origin
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.cron.reports import report_summary
from hermes.portal.readers.logs.matching import lines_href
from hermes.portal.sources.context import Context
from hermes.portal.text.mask import mask, preview


def job_href(context: Context, known: JobDetails, **parameters: object) -> str:
    return context.href("cron", known.id, known.profile.name, **parameters)


def log_href(
    context: Context,
    known: JobDetails,
    start: float | None = None,
    end: float | None = None,
    session: str = "",
) -> str:
    """Hermes logs a job by its name in some lines, and by its id in others."""
    name = job_name(context, known)
    texts = (
        f"Job '{preview(name, 200)}'" if "[masked]" not in mask(name) else "",
        known.id,
        session,
    )
    return lines_href(context, known.profile.name, *texts, start=start, end=end)


def command_for(context: Context, known: JobDetails, reason: Reason) -> str:
    """Blank when Hermes could not tell this job from another by its id."""
    if reason.command == ("status",):
        return context.hermes_command(known.profile, "cron", "status")
    job = known.job
    if not (reason.command and job) or job.id != job.stored_id or job.id.startswith("-"):
        return ""
    verb, *more = reason.command
    return context.hermes_command(known.profile, "cron", verb, job.id, *more)


def job_name(context: Context, known: JobDetails) -> str:
    """A job that is gone is known by its newest report."""
    if known.job:
        return known.job.name
    return (known.reports and report_summary(context, known.reports[0], "").name) or known.id


def soonest_first(jobs: Iterable[JobDetails]) -> list[JobDetails]:
    """Jobs that will not fire come last, whatever time they have kept."""

    def place(known: JobDetails) -> tuple[bool, float]:
        return not is_active(known), (known.job and known.job.next_run_at) or float("inf")

    return sorted(jobs, key=place)


def is_active(known: JobDetails) -> bool:
    return known.job is not None and job_status.is_active(known.job)


def is_paused(known: JobDetails) -> bool:
    return known.job is not None and job_status.is_paused(known.job)


def has_trouble(known: JobDetails) -> bool:
    return bool(known.problems or known.warnings)


def reasons(known: JobDetails, job: Job) -> list[str]:
    found = [each.detail for each in reasons_of(known, job)]
    if job_status.is_paused(job) and job.paused_reason:
        found.append(f"Paused: {sentence(job.paused_reason)}")
    return found


def job_record(context: Context, known: JobDetails, job: Job, merged: bool = False) -> Record:
    status, href = status_of(known), job_href(context, known)
    others = [PROBLEM_STATUS[each].word for each in known.problems[1:]]
    words = job.schedule.words(known.zone)
    idle = "" if job_status.is_active(job) else "paused" if job_status.is_paused(job) else "none"
    return Record(
        known.id,
        job.name,
        f"{words} · {known.zone.name}" if job.schedule.expression else words,
        badges=[
            *others,
            "script" if job.no_agent else "",
            "running" if known.running and known.problems else "",
        ],
        body="\n".join(reasons(known, job)),
        href=href,
        status=status,
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("next_run_at", "Next run", job.next_run_at, "time", shown=idle),
            Field("last_run_at", "Last run", job.last_run_at, "time", hint="When it finished"),
            Field(
                "deliver",
                "Delivers to",
                list(job.deliver),
                column=not merged,
                shown="origin (none recorded)" if lacks_origin(job) else "",
            ),
            Field(
                "completed",
                "Runs",
                job.completed,
                "count",
                job_href(context, known, collection="runs"),
                hint="As jobs.json counts them, failures included; fewer may be kept",
                shown=f"{job.completed or 0:,} of {job.repeat_times:,}" if job.repeat_times else "",
            ),
            Field("schedule", "Schedule", job.schedule.display or None, column=False),
            Field("state", "Stored state", job.state, column=False),
            Field("last_status", "Last status", job.last_status or None, column=False),
            Field("problems", "Problems", list(known.problems), column=False),
            Field(
                "warnings",
                "Warnings",
                [each.kind for each in known.warnings],
                column=False,
                added=True,
            ),
            Field(
                "last_success_at",
                "Last success",
                runs.last_success(context, known),
                "time",
                column=False,
                added=True,
            ),
            Field("enabled", "Enabled", job.enabled, column=False),
            Field("zone", "Zone", known.zone.name, column=False),
        ],
    )


def unlisted_record(context: Context, known: JobDetails, merged: bool = False) -> Record:
    reports = job_href(context, known, collection="output")
    return Record(
        known.id,
        job_name(context, known),
        href=job_href(context, known),
        status=status_of(known),
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("reports", "Reports", len(known.reports), "count", reports),
            Field("last_run_at", "Last run", known.last_seen, "time"),
        ],
    )


def searchable(context: Context, known: JobDetails) -> str:
    words = [job_name(context, known), known.id]
    if job := known.job:
        words += [job.prompt, job.script, *job.skills, job.last_error, job.last_delivery_error]
    return " · ".join(filter(None, words))
