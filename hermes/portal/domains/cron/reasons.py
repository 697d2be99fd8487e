"""Say what is wrong with a job and what to do, in the same words on its page and in a finding."""

from typing import NamedTuple

from hermes.portal.domains.shared.skill_refusals import fix_for, why_refused
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.details import JobDetails, JobWarning, LastFailure
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.text.cron_reports import error_summary
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import exact_time

ERROR_CHARS = 300


class Reason(NamedTuple):
    headline: str  # follows the job's name
    detail: str
    fix: str
    command: tuple[str, ...] = ()  # `hermes cron`, this verb, the job's id, and the rest


_FAILURES = {
    "failed": ("failed", "Hermes recorded no cause"),
    "blocked": ("was blocked", "Its configuration blocked it"),
    "interrupted": ("was interrupted", "The process that ran it ended before the run did"),
    "unfinished": ("did not finish", "It began over 2 hours ago, and has not ended"),
}
_NOT_DELIVERED = "ran, but was not delivered"
_NEW_SCHEDULE = "Give it a new schedule with `hermes cron edit`, or remove it."
# For each cause: the evidence, the remedy, and a command.
_NEVER = {
    "ended": (
        "It is marked completed, though it has runs left.",
        "Resume it, or remove it.",
        "resume",
    ),
    "bad_number": ("Its {} is not a number, so Hermes skips it.", "Correct jobs.json.", ""),
    "bad_expression": ("Its schedule is not valid, or no date fits it.", _NEW_SCHEDULE, ""),
    "used_up": (
        "It has used up its runs, so Hermes will delete it without running it.",
        "Create it again if its work was not done.",
        "",
    ),
    "gave_up": ("Hermes could not work out its next run.", _NEW_SCHEDULE, ""),
    "passed": (
        "Its one time has passed, and it has no next run.",
        "Run it now, or remove it.",
        "run",
    ),
    "no_schedule": ("It has no schedule that Hermes can use, and no next run.", _NEW_SCHEDULE, ""),
    "file_refused": ("Hermes stops at a bad entry in jobs.json.", "Correct jobs.json.", ""),
}
_PIN = "Ask the agent to set a model and a provider on the job, or restore the old default."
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
        "ran outside its working folder",
        "Hermes logged that {about} does not exist.",
        "Create the folder, or name another with `hermes cron edit`.",
    ),
    "stops_repeating": Reason(
        "will run once more and then stop",
        "Its schedule ({about}) is not stored in a form that Hermes can repeat.",
        "Set the schedule again with `hermes cron edit`.",
    ),
    "still_enabled": Reason(
        "is marked {about}, but will still run",
        "Its state is {about}, but Hermes goes by `enabled`, which is on.",
        "Pause it, or resume it to correct the label.",
        ("pause",),
    ),
}


def failure_reason(failure: LastFailure, job: Job | None) -> Reason:
    headline, unsaid = _FAILURES[failure.outcome]
    detail = sentence(failure.error or unsaid)
    if failure.outcome == "unfinished":
        return Reason(headline, detail, "Hermes skips the job until then. A restart ends the run.")
    if not job:
        return Reason(headline, detail, "It is no longer in jobs.json, and will not run again.")
    # After 0.19, Hermes keeps a finished one-off and refuses `cron run` for it.
    again = ("resume", "--run-now") if job.state == "completed" and job.kind == "once" else ("run",)
    return Reason(headline, detail, "Fix the cause, then run it again.", again)


def problem_reason(known: JobDetails, job: Job, problem: str) -> Reason:
    if problem == "failed" and known.failure:
        return failure_reason(known.failure, job)
    if problem == "undelivered":
        return _undelivered(job)
    if problem == "overdue":
        due = f"It was due on {exact_time(job.next_run_at or 0, known.zone)}."
        if known.held == "paused":
            return Reason("is overdue", due, "It will run when work is resumed.")
        return Reason("is overdue", due, "Jobs start only while a gateway runs.", ("status",))
    if problem == "missed":
        first, later = exact_time(known.missed[0], known.zone), len(known.missed) - 1
        bounded = "at least " if later >= job_status.MOST_MISSED - 2 else ""
        more = f", nor for {bounded}{plural(later, 'later slot')}" if later else ""
        fix = "A pause or a new schedule leaves the same gap, and its next run clears this."
        return Reason("missed a run", f"No run is recorded for {first}{more}.", fix, ("run",))
    detail, fix, verb = _NEVER[known.never]
    return Reason("will never run", detail.format(job.bad_number), fix, (verb,) if verb else ())


def lost_report_reason(known: JobDetails) -> Reason:
    """For a job that Hermes deleted after a last run that reached nobody."""
    cause = known.delivery_error.detail if known.delivery_error else "Hermes recorded no cause"
    return Reason(_NOT_DELIVERED, sentence(cause), "Read its report here; it will not run again.")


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
    reason, words = (
        _WARNINGS[warning.kind],
        {"about": preview(warning.about), "now": preview(warning.now)},
    )
    return reason._replace(
        headline=reason.headline.format(**words), detail=reason.detail.format(**words)
    )


def reasons_of(known: JobDetails, job: Job) -> list[Reason]:
    problems = [problem_reason(known, job, each) for each in known.problems]
    return [*problems, *map(warning_reason, known.warnings)]


def sentence(text: str) -> str:
    short = preview(error_summary(text, ERROR_CHARS), ERROR_CHARS)
    return short if short.endswith((".", "…", "!", "?")) else f"{short}."


def _undelivered(job: Job) -> Reason:
    if not job_status.is_undelivered(job):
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
