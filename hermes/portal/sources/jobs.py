"""Read cron/jobs.json in every shape that Hermes accepts."""

import json
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.mask import preview
from hermes.portal.text.schedules import Schedule
from hermes.portal.text.times import iso_time
from hermes.portal.text.values import as_int, as_mapping, as_number, as_text, as_texts

STAMP_KEYS = ("created_at", "paused_at", "next_run_at", "last_run_at")
STATES = ("scheduled", "paused", "completed", "error", "running")
LAST_STATUSES = (
    "",
    "ok",
    "error",
    "failed",
    "blocked_config",
    "delivery_failed",
    "delivery_queued",
)
_MOST_MINUTES = 100 * 366 * 1440


class Failure(NamedTuple):
    at: float | None
    detail: str


@dataclass(frozen=True, slots=True)
class Job:
    """Text is raw, and blank when absent. `base_url` can hold a login, so never show it whole."""

    id: str  # distinct within its file
    stored_id: str  # what Hermes's commands take
    name: str
    prompt: str
    skills: tuple[str, ...]
    script: str
    no_agent: bool
    model: str
    provider: str
    base_url: str
    toolsets: tuple[str, ...]
    workdir: str
    context_from: tuple[str, ...]
    deliver: tuple[str, ...]
    schedule: Schedule
    enabled: bool
    state: str
    paused_reason: str
    repeat_times: int | None
    completed: int | None
    last_status: str
    last_error: str
    last_delivery_error: str
    created_at: float | None
    paused_at: float | None
    next_run_at: float | None
    last_run_at: float | None
    claimed_at: float | None  # when a scheduler took it up, while it is running
    next_offset: float | None  # seconds east of UTC, as each stamp was written
    last_offset: float | None
    bad_stamps: tuple[str, ...]  # keys whose value is not a time
    kind: str  # how Hermes repeats it: `cron`, `interval` or `once`; blank when it cannot
    bad_number: str  # the key of a value that makes the scheduler skip the job
    origin: tuple[str, ...]  # its platform, chat and thread
    model_snapshot: str  # the default model and provider when it was created
    provider_snapshot: str
    interpreter: str
    fire_error: Failure | None  # the scheduler could not start it
    last_failure: Failure | None  # kept after it has recovered
    delivery_doubt: str  # `queued` or `unverified`, when its last message may not have arrived
    failure_streak: int
    lateness: float | None  # in seconds, of its last scheduled start
    held_until: float | None  # by a provider's usage limit
    retries: int  # how often Hermes has moved its next run up, having reached no model
    has_new_rules: bool  # it is judged by the rules of Hermes 0.22

    @property
    def repeats(self) -> bool:
        return bool(self.schedule.expression or self.schedule.seconds)

    @property
    def is_active(self) -> bool:
        """Enabled, and not a one-off that has had its run."""
        return self.enabled and bool(self.next_run_at or self.repeats or not self.last_run_at)

    @property
    def is_paused(self) -> bool:
        return not self.enabled and self.state != "completed"

    @property
    def has_failed(self) -> bool:
        return self.last_status in ("error", "failed", "blocked_config")

    @property
    def is_undelivered(self) -> bool:
        return self.last_status == "delivery_failed" or bool(self.last_delivery_error)

    @property
    def lacks_origin(self) -> bool:
        """It should deliver to the chat in which it was created, and none is recorded."""
        return self.deliver == ("origin",) and not all(self.origin[:2])


@dataclass(frozen=True)
class JobFile:
    """With a `problem` (`problem.missing` when there is no file) the jobs are unknown."""

    path: Path
    jobs: tuple[Job, ...] = ()
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None
    entries: int = 0  # in the file, jobs or not
    stops_ticks: int = 0  # the number of an entry at which Hermes gives up every tick

    @property
    def damage(self) -> Unreadable | None:
        """Why a file that exists cannot be read."""
        return self.problem if self.problem and not self.problem.missing else None


def read_jobs(
    context: Context, folder: Path, machine: tzinfo | None = None, has_new_rules: bool | None = None
) -> JobFile:
    """The jobs of a profile or a snapshot. `machine` is the zone of a stamp with no offset."""
    path = folder / "cron/jobs.json"
    try:
        # On Windows a save can fail while the file is open, so it is read once for each change.
        document = context.cached(path, read_document)
        parse = partial(jobs_in, document, path, machine, has_new_rules)
        return context.cache.get((path, machine, has_new_rules), parse, version=document)
    except Unreadable as error:
        return JobFile(path, problem=error)


def jobs_in(
    document: object, path: Path, machine: tzinfo | None = None, has_new_rules: bool | None = None
) -> JobFile:
    """Raises `Unreadable`."""
    entries, stops_ticks = _entries(document, path), 0
    jobs: dict[str, Job] = {}
    notes = []
    for number, (key, entry) in enumerate(entries, 1):
        if not isinstance(entry, dict):
            notes.append(f"{path}: entry {number} is not a job, so it is left out.")
            stops_ticks = number if has_new_rules is False else stops_ticks
            continue
        if isinstance(entry.get("skills"), int | float):
            stops_ticks = number
        stored_id = as_text(entry.get("id")).strip() or key or as_text(entry.get("job_id"))
        job_id = stored_id or f"entry-{number}"
        while job_id in jobs:
            job_id += f"~{number}"
        if job_id != stored_id:
            fault = "repeats an id" if stored_id else "has no id"
            notes.append(f"{path}: entry {number} {fault}, so it is listed as {job_id}.")
        jobs[job_id] = job = _job(job_id, stored_id, entry, machine, bool(has_new_rules))
        notes += [f"{path}: {key} of job {job_id} is not a time." for key in job.bad_stamps]
    return JobFile(path, tuple(jobs.values()), tuple(notes), None, len(entries), stops_ticks)


def read_document(files: Files, path: Path) -> object:
    """A fault in its content is returned, so that it is kept until the file changes."""
    try:
        return json.loads(files.read_bytes(path).decode("utf-8-sig"), strict=False)
    except UnicodeDecodeError:
        cause = "it is not saved as UTF-8, so Hermes runs none of its jobs"
        return Unreadable(path, cause, advice="Save the file as UTF-8.")
    except (ValueError, RecursionError) as error:
        return Unreadable(path, f"it is not valid JSON ({error}), so Hermes runs none of its jobs")


def _entries(document: object, path: Path) -> list[tuple[str, object]]:
    """Each entry with the id that its place gives it."""
    if isinstance(document, Unreadable):
        raise document.again()
    if isinstance(document, dict):
        if "jobs" not in document and document.keys() - {"updated_at"}:
            raise Unreadable(path, 'it has no "jobs" key')
        document = document.get("jobs")
    if isinstance(document, dict):
        return list(document.items())
    if document is not None and not isinstance(document, list):
        raise Unreadable(path, "it holds neither a list nor a map of jobs")
    return [("", entry) for entry in document or ()]


def _job(
    job_id: str, stored_id: str, entry: dict[str, Any], machine: tzinfo | None, has_new_rules: bool
) -> Job:
    def text(key: str) -> str:
        return as_text(entry.get(key)).strip()

    def texts(key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(as_texts(entry.get(key))))

    def failure(key: str) -> Failure | None:
        given = as_mapping(entry.get(key))
        at, detail = iso_time(given.get("at"), machine), as_text(given.get("detail"))
        return Failure(at, detail) if given else None

    stamps = {key: iso_time(entry.get(key), machine) for key in STAMP_KEYS}
    skills, repeat = texts("skills") or texts("skill"), as_mapping(entry.get("repeat"))
    # Hermes takes any value as Python does: null is off, and the text "false" is on.
    enabled, schedule = bool(entry.get("enabled", True)), as_mapping(entry.get("schedule"))
    state, kind = text("state").lower(), as_text(schedule.get("kind"))
    has_ended = state == "completed" or (state == "error" and kind not in ("cron", "interval"))
    if has_new_rules and (has_ended or state == "paused" or entry.get("paused_at")):
        enabled = False
    needed = {"cron": "expr", "interval": "minutes", "once": "kind"}.get(kind, "")
    doubts = (doubt for doubt in ("queued", "unverified") if entry.get(f"last_delivery_{doubt}"))
    claim = as_mapping(entry.get("run_claim") or entry.get("fire_claim"))
    name = text("name") or preview(text("prompt"), 50) or next(iter(skills), "") or text("script")
    origin = as_mapping(entry.get("origin"))
    return Job(
        id=job_id,
        stored_id=stored_id,
        name=name or job_id,
        prompt=text("prompt"),
        skills=skills,
        script=text("script"),
        no_agent=bool(entry.get("no_agent")),
        model=text("model"),
        provider=text("provider"),
        base_url=text("base_url"),
        toolsets=texts("enabled_toolsets"),
        workdir=text("workdir"),
        context_from=texts("context_from"),
        deliver=texts("deliver"),
        schedule=_schedule(entry.get("schedule"), text("schedule_display"), machine),
        enabled=enabled,
        state=state or ("scheduled" if enabled else "paused"),
        paused_reason=text("paused_reason"),
        repeat_times=as_int(repeat.get("times")),
        completed=as_int(repeat.get("completed")),
        last_status=text("last_status").lower(),
        last_error=text("last_error"),
        last_delivery_error=text("last_delivery_error"),
        **stamps,
        claimed_at=iso_time(claim.get("at"), machine),
        next_offset=_offset(text("next_run_at")),
        last_offset=_offset(text("last_run_at")),
        bad_stamps=tuple(key for key, at in stamps.items() if at is None and entry.get(key)),
        kind=kind if needed and schedule.get(needed) not in (None, "") else "",
        bad_number=_bad_number(kind, schedule, entry.get("repeat")),
        origin=tuple(as_text(origin.get(key)) for key in ("platform", "chat_id", "thread_id")),
        model_snapshot=text("model_snapshot"),
        provider_snapshot=text("provider_snapshot"),
        interpreter=text("interpreter"),
        fire_error=failure("last_fire_error"),
        last_failure=failure("last_failure"),
        delivery_doubt="queued" if text("last_status") == "delivery_queued" else next(doubts, ""),
        failure_streak=as_int(entry.get("failure_streak")) or 0,
        lateness=as_number(as_mapping(entry.get("last_dispatch")).get("lateness_seconds")),
        held_until=iso_time(entry.get("quota_hold_until"), machine),
        retries=as_int(as_mapping(entry.get("unreachable_retry")).get("attempt")) or 0,
        has_new_rules=has_new_rules,
    )


def _bad_number(kind: str, schedule: dict[str, Any], repeat: object) -> str:
    if kind == "interval" and not isinstance(schedule.get("minutes", 1), int | float):
        return "schedule.minutes"
    times = repeat.get("times") if isinstance(repeat, dict) else repeat and "not a mapping"
    return "repeat.times" if kind == "once" and times and not isinstance(times, int | float) else ""


def _schedule(stored: object, display: str, machine: tzinfo | None) -> Schedule:
    """One that is stored in a form that Hermes cannot follow has only its `display`."""
    given = {"value": stored} if isinstance(stored, str) else as_mapping(stored)
    kind, own, value, expr, run_at = (
        as_text(given.get(key)).strip() for key in ("kind", "display", "value", "expr", "run_at")
    )
    display, minutes = display or own or value or expr or run_at, as_number(given.get("minutes"))
    if kind == "interval" and minutes is not None and minutes <= _MOST_MINUTES:
        # However short the interval, the scheduler looks once a minute.
        return Schedule(display or f"every {minutes:g}m", seconds=max(minutes, 1) * 60)
    if kind == "cron":
        return Schedule(display, expression=expr)
    return Schedule(display, run_at=iso_time(run_at, machine))


def _offset(stamp: str) -> float | None:
    try:
        offset = datetime.fromisoformat(stamp).utcoffset()
    except ValueError:
        return None
    return None if offset is None else offset.total_seconds()
