"""What will spoil a job's next run, as far as the files tell before it happens."""

import os
from collections.abc import Iterator
from pathlib import Path

from hermes.portal.readers.config import read_config
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.details import JobDetails, JobWarning
from hermes.portal.readers.cron.job_logs import JobLogs
from hermes.portal.readers.cron.jobs import Job
from hermes.portal.readers.cron.reports import report_summary
from hermes.portal.readers.skills.for_jobs import job_skills
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import Profile, exists, user_home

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
        if any(report_summary(context, each, job.prompt).script_failed for each in newest):
            yield JobWarning("script_failed", job.script)
    if logs.lost_its_folder(job):
        yield JobWarning("missing_folder", job.workdir)
    if job.next_run_at and job_status.repeats(job) and not (job.kind or job.bad_number):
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
