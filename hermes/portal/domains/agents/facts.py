"""Gather one side of a comparison, from a profile or from a state snapshot."""

from collections.abc import Sequence
from pathlib import Path

from hermes.portal.domains.agents.comparison import Area, Fact, Facts
from hermes.portal.domains.agents.config_facts import config_facts, destination, unshown
from hermes.portal.domains.agents.file_facts import READERS
from hermes.portal.readers.agents.snapshots import StateSnapshot
from hermes.portal.readers.config import read_config
from hermes.portal.readers.cron.jobs import Job, read_jobs
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile, exists
from hermes.portal.text.endpoints import shown_endpoint
from hermes.portal.text.times import UTC_ZONE

Areas = dict[Area, Sequence[Fact] | Unreadable]


def settings_facts(context: Context, folder: Path, profile: Profile | None) -> Facts:
    """config.yaml and jobs.json, which are all that a snapshot is compared by."""
    config, jobs = read_config(context, folder), read_jobs(context, folder)
    areas: Areas = {"config": config.problem or config_facts(config)}
    if jobs.problem and not jobs.problem.missing:
        areas["jobs"] = jobs.problem
    else:
        areas["jobs"] = [
            _job(job, context.href("cron", job.id, profile.name) if profile else "")
            for job in jobs.jobs
        ]
    return Facts(areas, jobs.notes)


def snapshot_facts(context: Context, snapshot: StateSnapshot) -> Facts:
    """A file that the manifest leaves out did not exist yet; one that it lists must be there."""
    facts = settings_facts(context, snapshot.path, None)
    areas = dict(facts.areas)
    copies: dict[Area, str] = {"config": "config.yaml", "jobs": "cron/jobs.json"}
    for area, name in copies.items():
        if not exists(snapshot.path / name) and (snapshot.problem or name in snapshot.files):
            areas[area] = Unreadable(snapshot.path / name, "the snapshot has no copy of it")
    return Facts(areas, facts.notes)


def profile_facts(context: Context, profile: Profile) -> Facts:
    settings = settings_facts(context, profile.path, profile)
    areas, notes = dict(settings.areas), list(settings.notes)
    for area, read in READERS.items():
        try:
            areas[area] = read(context, profile, notes)
        except Unreadable as error:
            areas[area] = error
    return Facts(areas, notes)


def _job(job: Job, href: str) -> Fact:
    shown = {
        "schedule": job.schedule.words(UTC_ZONE),
        "enabled": "yes" if job.enabled else "no",
        "prompt": job.prompt,
        "script": job.script + (" (no model)" if job.script and job.no_agent else ""),
        "skills": ", ".join(job.skills),
        "model": job.model,
        "provider": job.provider,
        "endpoint": shown_endpoint(job.base_url),
        "toolsets": ", ".join(job.toolsets),
        "folder": job.workdir,
        "delivers to": ", ".join(job.deliver),
        "name": job.name,
    }
    powers = destination(job.base_url, job.provider)
    powers |= {("script", job.script): "New script"} if job.script else {}
    hidden = unshown(job.base_url)
    return Fact(job.id, job.name, shown, hidden, href=href, if_added="New job", powers=powers)
