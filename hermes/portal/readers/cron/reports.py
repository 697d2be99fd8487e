"""List the reports under cron/output/, and read one when a page asks for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import Profile
from hermes.portal.text.cron_reports import Outcome, Report, parse_report
from hermes.portal.text.mask import preview
from hermes.portal.text.times import Zone, iso_time

MAX_REPORT_BYTES = 2_000_000
MAX_SEARCHED_CHARS = 20_000
_STAMPED = re.compile(r"(\d{4}-\d\d-\d\d)_(\d\d)-(\d\d)-(\d\d)", re.A)


class ReportFile(NamedTuple):
    folder: Path  # named after the job's id
    name: str
    at: float | None  # when the run finished

    @property
    def stem(self) -> str:
        return self.name[:-3]


class ReportSummary(NamedTuple):
    """What a list shows of a report, small enough to keep."""

    name: str
    outcome: Outcome
    opening: str  # masked
    script_failed: bool = False


@dataclass(frozen=True)
class Reports:
    path: Path
    by_job: Mapping[str, tuple[ReportFile, ...]] = field(default_factory=dict)  # newest first
    problems: tuple[Unreadable, ...] = field(default=(), compare=False)  # folders that are closed
    notes: tuple[str, ...] = ()


def list_reports(
    context: Context, profile: Profile, zones: Mapping[str, Zone], zone: Zone
) -> Reports:
    """A name's time is in its job's zone from `zones`, else in `zone`. It never raises."""
    path = profile.path / "cron" / "output"
    try:
        found = [each for each in entries(path) if not each.name.startswith(".")]
    except Unreadable as error:
        return Reports(path, problems=() if error.missing else (error,))
    by_job, problems = {}, []
    for job_id in (each.name for each in found if each.is_dir(follow_symlinks=False)):
        try:
            if files := context.cached(path / job_id, _Lister(zones.get(job_id, zone))):
                by_job[job_id] = files
        except Unreadable as error:
            problems += [] if error.missing else [error]
    notes = (f"{each.path}: it is a link, so it is skipped." for each in found if each.is_symlink())
    return Reports(path, by_job, tuple(problems), tuple(notes))


def read_report(files: Files, file: ReportFile, job_prompt: str) -> Report:
    """Raises `Unreadable`."""
    return _read(files, file.folder / file.name, job_prompt)


def report_summary(context: Context, file: ReportFile, job_prompt: str) -> ReportSummary:
    try:
        return context.cached(file.folder / file.name, _Skimmer(job_prompt))
    except Unreadable as error:
        return ReportSummary("", "unknown", preview(f"{file.name}: {error.cause}."))


def searched_text(context: Context, file: ReportFile, job_prompt: str) -> str:
    """The raw start of its answer. Blank when unreadable."""
    try:
        return context.cached(file.folder / file.name, _Answer(job_prompt))
    except Unreadable:
        return ""


def _read(files: Files, path: Path, job_prompt: str) -> Report:
    return parse_report(files.read_text(path, MAX_REPORT_BYTES, within=path.parent), job_prompt)


@dataclass(frozen=True)
class _Lister:
    zone: Zone

    def __call__(self, _files: Files, folder: Path) -> tuple[ReportFile, ...]:
        found = []
        for name in (each.name for each in reversed(entries(folder))):
            if name.lower().endswith(".md") and not name.startswith("."):
                parts = _STAMPED.match(name)
                stamp = parts and "{}T{}:{}:{}".format(*parts.groups())
                found.append(ReportFile(folder, name, iso_time(stamp, self.zone.info)))
        return tuple(sorted(found, key=lambda each: -(each.at or 0)))


@dataclass(frozen=True)
class _Answer:
    job_prompt: str

    def __call__(self, files: Files, path: Path) -> str:
        return _read(files, path, self.job_prompt).answer[:MAX_SEARCHED_CHARS]


@dataclass(frozen=True)
class _Skimmer:
    job_prompt: str

    def __call__(self, files: Files, path: Path) -> ReportSummary:
        report = _read(files, path, self.job_prompt)
        return ReportSummary(
            preview(report.name), report.outcome, report.opening, report.script_failed
        )
