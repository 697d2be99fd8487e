"""Each profile's jobs, joined with their history and judged as of now."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from hermes.portal.readers.config import zone_of
from hermes.portal.readers.cron import job_status
from hermes.portal.readers.cron.executions import Execution, History, read_history
from hermes.portal.readers.cron.jobs import Job, JobFile, read_jobs
from hermes.portal.readers.cron.reports import ReportFile, Reports, list_reports
from hermes.portal.readers.health.liveness import liveness_of
from hermes.portal.readers.skills.by_profile import skills_of
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile, exists
from hermes.portal.text.times import Zone


@dataclass(frozen=True)
class JobDetails:
    """A job id with all that is known of it. Without a `job`, it is not in jobs.json."""

    id: str
    profile: Profile
    zone: Zone
    job: Job | None = None
    executions: Sequence[Execution] = ()  # newest first
    reports: Sequence[ReportFile] = ()  # newest first
    running: bool = False
    problems: tuple[str, ...] = ()  # worst first
    missed: tuple[float, ...] = ()
    never: str = ""  # why it will never run
    lacking: tuple[str, ...] = ()  # skills that it names and cannot load
    deleted: bool = False  # false too when jobs.json cannot be read

    @property
    def prompt(self) -> str:
        return self.job.prompt if self.job else ""

    @property
    def last_seen(self) -> float | None:
        """The newest time in its executions and reports."""
        times = [each.at for each in self.reports[:1]]
        times += [each.finished_at or each.started_at for each in self.executions[:1]]
        return max(filter(None, times), default=None)


@dataclass(frozen=True)
class ProfileCron:
    profile: Profile
    file: JobFile = field(compare=False)
    history: History
    reports: Reports
    by_id: Mapping[str, JobDetails]
    scheduler: str  # running, failing, stopped or unknown
    stopped_at: float | None
    notes: tuple[str, ...]
    has_file: bool

    @cached_property
    def jobs(self) -> list[JobDetails]:
        return [each for each in self.by_id.values() if each.job]

    @property
    def problems(self) -> list[Unreadable]:
        return _problems(self.file, self.history, self.reports)


def read_profile(context: Context, profile: Profile) -> ProfileCron:
    file, zone = read_jobs(context, profile.path), zone_of(context, profile)
    zones = {job.id: job_status.job_zone(job, zone) for job in file.jobs}
    history, reports = read_history(context, profile), list_reports(context, profile, zones, zone)
    executions: dict[str, list[Execution]] = {}
    for each in history.executions:
        executions.setdefault(each.job_id, []).append(each)
    jobs, by_id = {job.id: job for job in file.jobs}, {}
    incidents = (each.job_id for each in history.incidents or ())
    for job_id in dict.fromkeys([*jobs, *reports.by_job, *executions, *incidents]):
        known = JobDetails(
            job_id,
            profile,
            zones.get(job_id, zone),
            jobs.get(job_id),
            executions.get(job_id, ()),
            reports.by_job.get(job_id, ()),
            deleted=job_id not in jobs and is_known(file),
        )
        by_id[job_id] = _judged(context, known, known.job, history) if known.job else known
    notes = [f"{each}." for each in _problems(file, history, reports)]
    notes += [*file.notes, *history.notes, *reports.notes]
    scheduler = liveness_of(context, profile).scheduler_state
    return ProfileCron(
        profile, file, history, reports, by_id, *scheduler, tuple(notes), not file.problem
    )


def is_known(file: JobFile) -> bool:
    """Whether a job that the file does not list is really gone."""
    return not file.problem or file.problem.missing


def _problems(file: JobFile, history: History, reports: Reports) -> list[Unreadable]:
    found = (file.problem, history.problem, *reports.problems)
    return [each for each in found if each and not each.missing]


def _judged(context: Context, known: JobDetails, job: Job, history: History) -> JobDetails:
    if job_status.is_paused(job):
        return known
    now, active = context.now(), job_status.is_active(job)
    running = job_status.is_running(job, known.executions, now)
    waiting = active and not running
    never = job_status.why_never(job, known.zone, now) if waiting else ""
    missed = _missed(context, known, job, history) if waiting else []
    found = {
        "failed": job_status.has_failed(job),
        "undelivered": job_status.is_undelivered(job),
        "overdue": waiting and job_status.is_overdue(job, now),
        "never_runs": never,
        "missed": missed,
    }
    return replace(
        known,
        running=running,
        problems=tuple(each for each in job_status.PROBLEMS if found[each]),
        missed=tuple(missed),
        never=never,
        lacking=tuple(_lacking_skills(context, known.profile, job)) if active else (),
    )


def _missed(context: Context, known: JobDetails, job: Job, history: History) -> list[float]:
    signs = (job.last_run_at, job.created_at, job.claimed_at, known.last_seen)
    last_sign, now = max(filter(None, signs), default=None), context.now()
    if last_sign is None or "last_run_at" in job.bad_stamps:
        return []
    slots = job_status.missed_slots(job, known.zone, last_sign, history.pruned_before, now)
    if slots and history.problem:
        # Without executions, only its session shows that a run began and has not ended.
        with suppress(Unreadable):
            for session in session_table(context, known.profile).runs(job.id)[:1]:
                last_sign = max(last_sign, session.last_active or 0, session.started_at or 0)
                return job_status.missed_slots(job, known.zone, last_sign, None, now)
    return slots


def _lacking_skills(context: Context, profile: Profile, job: Job) -> Iterator[str]:
    # A plugin's `plugin:skill` is known only to its code, and a bundle is not a skill.
    names = [] if job.no_agent else [each for each in job.skills if ":" not in each]
    if not names or (skills := skills_of(context, profile)).problems:
        return
    for name in names:
        found = skills.find(name)
        if skills.is_disabled(found) if found else not _is_bundle(profile, name):
            yield name


def _is_bundle(profile: Profile, name: str) -> bool:
    slug = "-".join(name.lower().replace("_", " ").replace("/", " ").split())
    return any(exists(profile.path / "skill-bundles" / f"{slug}.{end}") for end in ("yaml", "yml"))
