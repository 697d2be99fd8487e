"""A job as a record: its true status, the reason for it, and its figures."""

from dataclasses import replace
from typing import NamedTuple

from hermes.portal.domains.cron.reader import scheduler, verdicts
from hermes.portal.domains.cron.reader.reports import error_summary
from hermes.portal.domains.cron.reader.verdicts import (
    JobDetails,
    JobWarning,
    LastFailure,
)
from hermes.portal.domains.logs.reader.scan import lines_href
from hermes.portal.domains.shared.statuses import OUTCOMES, PROBLEM_STATUS, fix_for, why_refused
from hermes.portal.model import Field, Record, Status
from hermes.portal.sources.jobs import LAST_STATUSES, STATES, Job
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time

WARNING_WORDS = {
    "missing_script": "script missing",
    "script_outside": "script refused",
    "no_script": "script missing",
    "script_failed": "script failed",
    "model_changed": "will be refused",
    "provider_changed": "will be refused",
    "missing_skill": "skill missing",
    "missing_folder": "folder missing",
    "invalid_config": "will be refused",
}
_HELD = {"paused": "on hold", "stopped": "no scheduler"}

ERROR_CHARS = 300

_FAILURES = {
    "failed": ("failed", "Hermes recorded no cause"),
    "blocked": ("was blocked", "Its configuration blocked it"),
    "interrupted": ("was interrupted", "The process that ran it ended before the run did"),
    "unfinished": ("did not finish", "It has shown no progress for over 2 hours"),
    "removed": ("was deleted without running", "It was too late to run, or had used up its runs"),
}
_NOT_DELIVERED = "ran, but was not delivered"
_NEW_SCHEDULE = "Give it a new schedule with `hermes cron edit`, or remove it."
# For each cause: the evidence and the remedy.
_NEVER = {
    "ended": ("It is marked completed, though it has runs left.", "Resume it, or remove it."),
    "bad_number": ("Its {} is not a number, so Hermes skips it.", "Correct jobs.json."),
    "bad_expression": ("Its schedule is not valid, or no date fits it.", _NEW_SCHEDULE),
    "used_up": (
        "It has used up its runs, so Hermes will delete it without running it.",
        "Create it again if its work was not done.",
    ),
    "too_late": (
        "It is over 2 minutes late, so Hermes will delete it without running it.",
        "Give it a new time before the scheduler next starts, or create it again.",
    ),
    "paused_by_hermes": (
        "Hermes paused it, since it has nothing to run.",
        "Give it a prompt or a script with `hermes cron edit`, then resume it.",
    ),
    "gave_up": ("Hermes could not work out its next run.", _NEW_SCHEDULE),
    "passed": ("Its one time has passed, and it has no next run.", "Run it now, or remove it."),
    "no_schedule": ("It has no schedule that Hermes can use, and no next run.", _NEW_SCHEDULE),
    "file_refused": ("Hermes stops at a bad entry in jobs.json.", "Correct jobs.json."),
}
_PIN = "Ask the agent to set a model and a provider on the job, or restore the old default."


def status_of(known: JobDetails) -> Status:
    if not (job := known.job):
        return Status("deleted" if known.deleted else "unknown", "idle")
    if known.failure:
        return OUTCOMES[known.failure.outcome]
    if known.problems:
        return PROBLEM_STATUS[known.problems[0]]
    if not job.is_active:
        return Status("paused" if job.is_paused else "completed", "idle")
    if known.running:
        return OUTCOMES["running"]
    word = WARNING_WORDS[known.warnings[0].kind] if known.warnings else _HELD.get(known.scheduler)
    if word:
        return Status(word, "warn")
    if not job.kind or job.state not in STATES or job.last_status not in LAST_STATUSES:
        return OUTCOMES["unknown"]
    if job.delivery_doubt:
        return Status(f"delivery {job.delivery_doubt}", "info")
    return OUTCOMES["ok"] if job.last_status == "ok" else Status("scheduled", "info")


class Reason(NamedTuple):
    headline: str  # follows the job's name
    detail: str
    fix: str
    command: tuple[str, ...] = ()  # `hermes cron`, this verb, the job's id, and the rest


_WARNINGS = {
    "missing_script": Reason(
        "names a script that is not there",
        "There is no file {about} in scripts/.",
        "Put the script there, or name another with `hermes cron edit`.",
    ),
    "script_outside": Reason(
        "names a script that Hermes will refuse",
        "{about} is outside scripts/, or is a link that leaves it.",
        "Copy the script into scripts/.",
    ),
    "no_script": Reason(
        "has nothing to run",
        "It runs without an agent, and names no script.",
        "Name a script with `hermes cron edit`.",
    ),
    "script_failed": Reason(
        "ran without its data",
        "Its script {about} failed, and the agent was given the error instead.",
        "The error is in the prompt of its latest report.",
    ),
    "model_changed": Reason(
        "will be refused, since the default model has changed",
        "The default model was {about} and is now {now}, and the job names none of its own.",
        _PIN,
    ),
    "provider_changed": Reason(
        "will be refused, since the default provider has changed",
        "The default provider was {about} and is now {now}, and the job names none of its own.",
        _PIN,
    ),
    "missing_folder": Reason(
        "runs outside its working folder",
        "{about} does not exist.",
        "Create the folder, or name another with `hermes cron edit`.",
    ),
    "invalid_config": Reason(
        "will be refused, since config.yaml is invalid",
        "Hermes starts no job that uses a model until it can read its settings.",
        "Correct config.yaml.",
    ),
}


def failure_reason(failure: LastFailure, job: Job | None) -> Reason:
    headline, unsaid = _FAILURES[failure.outcome]
    detail = sentence(failure.error or unsaid)
    if failure.outcome == "unfinished":
        return Reason(headline, detail, "Hermes skips the job until then. A restart ends the run.")
    if not job:
        return Reason(
            headline, detail, "It is no longer in jobs.json. Create it again if you need it."
        )
    if job.held_until:
        fix = "Hermes holds it until the usage limit resets. Wait, or change its provider."
        return Reason(headline, detail, fix)
    if job.retries:
        return Reason(headline, detail, "No model could be reached. Hermes will soon try again.")
    # After 0.19, Hermes keeps a finished one-off and refuses `cron run` for it.
    again = ("resume", "--run-now") if job.state == "completed" and job.kind == "once" else ("run",)
    return Reason(headline, detail, "Fix the cause, then run it again.", again)


def problem_reason(known: JobDetails, job: Job, problem: str) -> Reason:
    if problem == "failed" and known.failure:
        return failure_reason(known.failure, job)
    if problem == "undelivered":
        return lost_report_reason(known) if known.delivery_error else _undelivered(job)
    if problem == "overdue":
        due = f"It was due on {exact_time(job.next_run_at or 0, known.zone)}."
        if known.scheduler == "paused":
            return Reason("is overdue", due, "It will run when work is resumed.")
        is_stopped = known.scheduler == "stopped"
        fix = "Start the gateway." if is_stopped else "Look in its log records for the cause."
        return Reason("is overdue", due, fix, ("status",))
    if problem == "missed":
        first, later = exact_time(known.missed[0], known.zone), len(known.missed) - 1
        bounded = "at least " if later >= scheduler.MOST_MISSED - 2 else ""
        more = f", nor for {bounded}{plural(later, 'later slot')}" if later else ""
        fix = "A pause or a new schedule leaves the same gap, and its next run clears this."
        return Reason("missed a run", f"No run is recorded for {first}{more}.", fix, ("run",))
    detail, fix = _NEVER[known.never]
    command = {"ended": ("resume",), "passed": ("run",)}.get(known.never, ())
    return Reason("will never run", detail.format(job.bad_number), fix, command)


def lost_report_reason(known: JobDetails) -> Reason:
    """For a failed delivery that jobs.json does not hold."""
    cause = (known.delivery_error and known.delivery_error.detail) or "Hermes recorded no cause"
    return Reason(_NOT_DELIVERED, sentence(cause), "Read its report here, and check the platform.")


def warning_reason(warning: JobWarning) -> Reason:
    if found := warning.skill:
        effect = "The job does not run at all" if found.stops_job else "The job runs without it"
        removable = found.refusal == "missing" and not found.bundle
        return Reason(
            "names a skill that it cannot load",
            f"Hermes cannot load the skill {preview(found.name)}: {why_refused(found)}. {effect}.",
            fix_for(found),
            ("edit", f"--remove-skill={found.name}") if removable else (),
        )
    reason, now = _WARNINGS[warning.kind], preview(warning.now)
    detail = reason.detail.format(about=preview(warning.about), now=now)
    if warning.kind == "missing_folder" and now:
        fix = "Restore the skill with `hermes curator restore`, and check the job's folder."
        return Reason(reason.headline, f"{detail} The curator archived the skill {now}.", fix)
    return reason._replace(detail=detail)


def reasons_of(known: JobDetails, job: Job) -> list[Reason]:
    problems = [problem_reason(known, job, problem) for problem in known.problems]
    return [*problems, *map(warning_reason, known.warnings)]


def sentence(text: str) -> str:
    short = preview(error_summary(text, ERROR_CHARS), ERROR_CHARS)
    return short if short.endswith((".", "…", "!", "?")) else f"{short}."


def _undelivered(job: Job) -> Reason:
    if not job.is_undelivered:
        detail = "Its report was only saved: it is set to deliver to its origin, and has none."
        fix = "Name a platform with `hermes cron edit --deliver`, or `local` to only save reports."
        return Reason(_NOT_DELIVERED, detail, fix)
    cause = sentence(job.last_delivery_error or "Hermes recorded no cause")
    return Reason(
        _NOT_DELIVERED,
        f"Not delivered{' to ' if job.deliver else ''}{', '.join(job.deliver)}: {cause}",
        "Its report is kept here. Fix the platform or the target, then run it again.",
        ("run",),
    )


def log_href(
    known: JobDetails,
    start: float | None = None,
    end: float | None = None,
    session: str = "",
) -> str:
    """Hermes logs a job by its name in some lines, and by its id in others."""
    named = "" if "[masked]" in mask(known.name) else f"Job '{preview(known.name, 200)}'"
    texts = named, known.id, session
    return lines_href(known.context, known.profile.name, *texts, start=start, end=end)


def command_for(known: JobDetails, reason: Reason) -> str:
    """Blank when Hermes could not tell this job from another by its id."""
    job, words = known.job, reason.command
    if words != ("status",):
        if not (words and job) or job.id != job.stored_id or job.id.startswith("-"):
            return ""
        words = words[0], job.id, *words[1:]
    return known.context.hermes_command(known.profile, "cron", *words)


def profile_field(known: JobDetails, merged: bool) -> Field:
    return Field("profile", "Profile", known.profile.name, column=merged)


def job_record(known: JobDetails, merged: bool = False) -> Record:
    profile = profile_field(known, merged)
    record = Record(
        known.id, known.name, href=known.href(), status=status_of(known), zone=known.zone
    )
    if not (job := known.job):
        href = known.href(collection="output")
        reports = Field("reports", "Reports", len(known.reports), "count", href)
        last = Field("last_run_at", "Last seen", known.last_seen, "time")
        return replace(record, fields=[profile, reports, last])
    others = [PROBLEM_STATUS[problem].word for problem in known.problems[1:]]
    words = job.schedule.words(known.zone)
    streak = verdicts.failing_since(known, job)[0] if known.failure else None
    idle = "" if job.is_active else "paused" if job.is_paused else "none"
    said = [reason.detail for reason in reasons_of(known, job)]
    if job.is_paused and job.paused_reason:
        said.append(f"Paused: {sentence(job.paused_reason)}")
    return replace(
        record,
        subtitle=f"{words} · {known.zone.name}" if job.schedule.expression else words,
        badges=[
            *others,
            "script" if job.no_agent else "",
            "running" if known.running and known.problems else "",
        ],
        body="\n".join(said),
        fields=[
            profile,
            Field("next_run_at", "Next run", job.next_run_at, "time", shown=idle),
            Field("last_run_at", "Last run", job.last_run_at, "time", hint="When it finished"),
            Field(
                "deliver",
                "Delivers to",
                job.deliver,
                column=not merged,
                shown="origin (none recorded)" if job.lacks_origin else "",
            ),
            Field(
                "completed",
                "Runs",
                job.completed,
                "count",
                known.href(collection="runs"),
                hint="As jobs.json counts them, failures included; fewer may be kept",
                shown=f"{job.completed or 0:,} of {job.repeat_times:,}" if job.repeat_times else "",
            ),
            Field("schedule", "Schedule", job.schedule.display or None, column=False),
            Field("state", "Stored state", job.state, column=False),
            Field("last_status", "Last status", job.last_status or None, column=False),
            Field("problems", "Problems", known.problems, column=False),
            Field(
                "warnings", "Warnings", [warning.kind for warning in known.warnings], column=False
            ),
            Field(
                "last_success_at",
                "Last success",
                verdicts.last_success(known, job),
                "time",
                column=False,
            ),
            Field("failure_streak", "Failures in a row", streak, "count", column=False),
            Field("late_seconds", "Last start late by", job.lateness, "duration", column=False),
            Field("held_until", "Held until", job.held_until, "time", column=False),
            Field("enabled", "Enabled", job.enabled, column=False),
            Field("zone", "Zone", known.zone.name, column=False),
        ],
    )
