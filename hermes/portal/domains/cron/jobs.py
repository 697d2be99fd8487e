"""A job as a record: its true status, the reason for it, and its figures."""

from collections.abc import Iterable

from hermes.portal.domains.shared.job_statuses import PROBLEM_STATUS, inactive_status
from hermes.portal.model import Field, Record, Status
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.cron.reports import report_summary
from hermes.portal.readers.cron.verdicts import JobDetails
from hermes.portal.sources.context import Context
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time


def job_href(context: Context, known: JobDetails, **parameters: object) -> str:
    return context.href("cron", known.id, known.profile.name, **parameters)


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


def status_of(known: JobDetails) -> Status:
    if not (job := known.job):
        return Status("deleted" if known.deleted else "unknown", "idle")
    if known.problems:
        return PROBLEM_STATUS[known.problems[0]]
    if not job_status.is_active(job):
        return inactive_status(job)
    if known.running:
        return Status("running", "info")
    if known.lacking:
        return Status("skill missing", "warn")
    if job.last_status == "ok":
        return Status("ok", "ok")
    return Status(preview(job.last_status.replace("_", " "), 30) or "scheduled", "info")


def explanation(known: JobDetails, job: Job, problem: str) -> str:
    """The evidence for one problem, as a sentence."""
    if problem == "failed":
        blocked = "Its configuration blocked it" if job.last_status == "blocked_config" else ""
        return _sentence(job.last_error or blocked or "Hermes recorded no cause")
    if problem == "undelivered":
        cause = _sentence(job.last_delivery_error or "Hermes recorded no cause")
        return f"Not delivered{' to ' if job.deliver else ''}{', '.join(job.deliver)}: {cause}"
    if problem == "overdue":
        return f"It was due on {exact_time(job.next_run_at or 0, known.zone)}."
    if problem == "missed":
        first, later = exact_time(known.missed[0], known.zone), len(known.missed) - 1
        bounded = "at least " if later >= job_status.MOST_MISSED - 2 else ""
        more = f", nor for {bounded}{plural(later, 'later slot')}" if later else ""
        return f"No run is recorded for {first}{more}."
    return known.never


def reasons(known: JobDetails) -> list[str]:
    if not (job := known.job):
        return []
    found = [explanation(known, job, problem) for problem in known.problems]
    found += [f"The skill {name} is missing or disabled." for name in known.lacking]
    if job_status.is_paused(job) and job.paused_reason:
        found.append(f"Paused: {_sentence(job.paused_reason)}")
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
        body="\n".join(reasons(known)),
        href=href,
        status=status,
        zone=known.zone,
        fields=[
            Field("profile", "Profile", known.profile.name, column=merged),
            Field("next_run_at", "Next run", job.next_run_at, "time", shown=idle),
            Field("last_run_at", "Last run", job.last_run_at, "time", hint="When it finished"),
            Field("deliver", "Delivers to", list(job.deliver), column=not merged),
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


def _sentence(text: str) -> str:
    short = preview(text, 300)
    return short if short.endswith((".", "…", "!", "?")) else f"{short}."
