"""Gather one side of a comparison, from a profile, a state snapshot or a backup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.agents.comparison import Area, Fact, Facts, digest
from hermes.portal.domains.agents.config_facts import config_facts, destination, unshown
from hermes.portal.domains.agents.file_facts import (
    AGAINST_BACKUP,
    AGAINST_PROFILE,
    Reader,
    script_powers,
    soul_facts,
)
from hermes.portal.readers.agents.archived import Archived, is_never_packed
from hermes.portal.readers.agents.hooks import SOUL
from hermes.portal.readers.agents.snapshots import StateSnapshot
from hermes.portal.readers.config import (
    Config,
    machine_zone,
    parse_config,
    read_config,
    under_managed,
)
from hermes.portal.readers.cron.jobs import Job, JobFile, JobsParser, read_jobs
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import Profile, exists
from hermes.portal.text.endpoints import shown_endpoint
from hermes.portal.text.numbers import plural
from hermes.portal.text.times import UTC_ZONE

Areas = dict[Area, Sequence[Fact] | Unreadable]


def profile_facts(
    context: Context, profile: Profile, readers: Mapping[Area, Reader] = AGAINST_PROFILE
) -> Facts:
    config, jobs = read_config(context, profile.path), read_jobs(context, profile.path)
    areas = _settings(config, jobs, lambda job: context.href("cron", job.id, profile.name))
    own = {area: partial(read, context, profile) for area, read in readers.items()}
    return _with_files(areas, jobs, own)


def snapshot_facts(context: Context, snapshot: StateSnapshot, profile: Profile) -> Facts:
    """A file that the manifest leaves out did not exist yet; one that it lists must be there."""
    folder, jobs = snapshot.path, read_jobs(context, snapshot.path)
    areas = _settings(read_config(context, folder), jobs)
    copies: dict[Area, str] = {"config": "config.yaml", "jobs": "cron/jobs.json"}
    for area, name in copies.items():
        if not exists(folder / name) and (snapshot.problem or name in snapshot.files):
            areas[area] = Unreadable(folder / name, "the snapshot has no copy of it")
    if exists(folder / SOUL):
        return _with_files(areas, jobs, {"instructions": partial(soul_facts, context, folder)})
    soul = signature(profile.path / SOUL)
    edited = soul and soul.modified > (snapshot.taken_at or 0)
    note = f"{SOUL} was saved after the snapshot, which has no copy to compare it with."
    return Facts(areas, [*jobs.notes, *([note] if edited else [])])


def backup_facts(context: Context, archived: Archived, profile: Profile) -> Facts:
    path = archived.path / "config.yaml"
    try:
        config = parse_config(archived.files, path)
    except Unreadable as error:
        config = Config(path, problem=None if error.missing else error)
    path = archived.path / "cron" / "jobs.json"
    try:
        jobs = JobsParser(machine_zone(context).info)(archived.files, path)
    except Unreadable as error:
        jobs = JobFile(path, problem=error)
    areas = _settings(under_managed(context, config, profile.path), jobs)
    own = {area: partial(read, archived) for area, (_, read) in AGAINST_BACKUP.items()}
    return _with_files(areas, jobs, own)


def as_a_backup_sees(now: Facts, then: Facts, profile: Profile) -> Facts:
    """A file that no backup would hold is not new for being absent from this one."""
    areas, left_out = dict(now.areas), 0
    for area, facts in now.areas.items():
        earlier = then.areas[area]
        if isinstance(facts, Unreadable) or isinstance(earlier, Unreadable):
            continue
        held, kept = {(e.title, name) for e in earlier for name in e.files}, []
        for fact in facts:
            files = {
                name: copy
                for name, copy in fact.files.items()
                if (fact.title, name) in held or not is_never_packed(profile, copy.path)
            }
            left_out += len(fact.files) - len(files)
            if len(files) == len(fact.files):
                kept.append(fact)
            elif files:
                powers = script_powers(files) if fact.powers else {}
                kept.append(replace(fact, files=files, powers=powers))
        areas[area] = kept
    note = f"Not compared, as a backup holds no links or caches: {plural(left_out, 'file')}."
    return Facts(areas, [*now.notes, *([note] if left_out else [])])


def _settings(config: Config, jobs: JobFile, href: Callable[[Job], str] = lambda _: "") -> Areas:
    damage = jobs.problem if jobs.problem and not jobs.problem.missing else None
    return {
        "config": config.problem or config_facts(config),
        "jobs": damage or [_job(job, href(job)) for job in jobs.jobs],
    }


def _with_files(
    areas: Areas, jobs: JobFile, readers: Mapping[Area, Callable[[list[str]], list[Fact]]]
) -> Facts:
    notes = list(jobs.notes)
    for area, read in readers.items():
        try:
            areas[area] = read(notes)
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
        "created in": job.origin[0],
        "reads the output of": ", ".join(job.context_from),
        "runs": plural(job.repeat_times, "time") if job.repeat_times else "",
        "interpreter": job.interpreter,
        "name": job.name,
    }
    powers = destination(job.base_url, job.provider)
    powers |= {("script", job.script): "New script"} if job.script else {}
    return Fact(
        job.id,
        job.name,
        shown,
        digest([unshown(job.base_url), *job.origin[1:]]),
        href=href,
        if_added="New job",
        powers=powers,
        temporary=job.kind == "once" or bool(job.repeat_times),
    )
