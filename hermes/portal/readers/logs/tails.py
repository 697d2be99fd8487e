"""Read the tails of a profile's logs as distinct records and error signatures."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.config import machine_zone
from hermes.portal.readers.logs.files import LogFile, LogFolder, log_files, read_page
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.text.log_records import MAX_LINE_CHARS, LogRecord, parse_log
from hermes.portal.text.mask import Masked, mask
from hermes.portal.text.signatures import signature_of

MAX_FILES_READ = 40
_ROTATED = re.compile(r"(.*\.log)\.([0-9]{1,6})", re.I | re.S)


@dataclass(frozen=True, eq=False)
class LogPage:
    """The records between two byte positions of a file, oldest first."""

    records: tuple[LogRecord, ...]
    start: int
    end: int
    notes: tuple[str, ...]


class Tail(NamedTuple):
    """With neither a `stretch` nor a `problem`, the file was not read."""

    file: LogFile
    log_page: LogPage | None = None
    problem: Unreadable | None = None


class Sighting(NamedTuple):
    """One distinct record, and the files that hold it."""

    record: LogRecord
    files: tuple[str, ...]
    profile: str


@dataclass(frozen=True)
class Signature:
    id: str
    text: str
    logger: str
    profile: str
    sightings: tuple[Sighting, ...]  # newest first
    times: tuple[float, ...]  # of those that have one, newest first
    watched_since: float | None  # how far back its files were read without a gap


@dataclass(frozen=True)
class ProfileLogs:
    profile: str
    folder: LogFolder
    tails: tuple[Tail, ...]
    signatures: tuple[Signature, ...]  # the most frequent first
    notes: tuple[str, ...]

    @cached_property
    def sightings(self) -> list[Sighting]:
        """Newest first, undated ones last. Only the logs pages and search need them all."""
        return _distinct(self.profile, self.tails, errors_only=False)


def logs_of(context: Context, profile: Profile) -> ProfileLogs:
    """The same object for as long as no file changes. It never raises."""
    folder = log_files(context, profile)
    newest = sorted(folder.files, key=lambda file: -file.modified)
    wanted = [file for file in newest if not file.packed][:MAX_FILES_READ]
    tails = tuple(_tail(context, file) if file in wanted else Tail(file) for file in folder.files)
    state = [(each.file, each.log_page, str(each.problem)) for each in tails]
    key = (state, folder.notes, str(folder.problem))
    return context.cache.get(
        ("logs", profile), lambda: _gathered(profile.name, folder, tails), version=key
    )


def log_page_of(context: Context, file: LogFile, before: int | None = None) -> LogPage:
    """The page that ends at byte `before`, or the tail. Raises `Unreadable`."""
    if file.packed:
        raise Unreadable(file.path, "it is compressed, so it cannot be read from its end")
    reader = _PageParser(machine_zone(context).info, before)
    return reader(context.files, file.path) if before else context.cached(file.path, reader)


def newest_first(sightings: Iterable[Sighting]) -> list[Sighting]:
    return sorted(sightings, key=lambda each: -(each.record.at or 0))


def signature_id(record: LogRecord) -> str:
    text = f"{record.logger}\n{signature_of(record)}"
    return f"signature-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"


@dataclass(frozen=True)
class _PageParser:
    machine: tzinfo | None
    before: int | None

    def __call__(self, files: Files, path: Path) -> LogPage:
        page = read_page(files, path, self.before)
        # Masked as a whole, since a secret can span lines and can begin before the page does.
        masked = mask(page.lead + page.text, start=len(page.lead))
        text = Masked(masked.removeprefix("…")) if page.lead else masked
        faults = {
            "bytes that are not UTF-8 are shown as \ufffd": "\ufffd" in text,
            "its last line is unfinished": not self.before and text[-1:] not in "\n",
            f"lines are cut at {MAX_LINE_CHARS:,} characters": any(
                len(line) > MAX_LINE_CHARS for line in text.split("\n")
            ),
        }
        notes = tuple(f"{path}: {fault}." for fault, present in faults.items() if present)
        return LogPage(tuple(parse_log(text, self.machine)), page.start, page.end, notes)


def _tail(context: Context, file: LogFile) -> Tail:
    try:
        return Tail(file, log_page_of(context, file))
    except Unreadable as error:
        return Tail(file, problem=error)


def _gathered(profile: str, folder: LogFolder, tails: tuple[Tail, ...]) -> ProfileLogs:
    notes = [*folder.notes, *(f"{each.problem}." for each in tails if each.problem)]
    notes += [note for each in tails if each.log_page for note in each.log_page.notes]
    if sum(not each.packed for each in folder.files) > MAX_FILES_READ:
        notes.append(f"{folder.path}: only the {MAX_FILES_READ} newest files are counted.")
    errors = _distinct(profile, tails, errors_only=True)
    signatures = _signatures(profile, errors, _watched_since(tails))
    return ProfileLogs(profile, folder, tails, signatures, tuple(notes))


def _distinct(profile: str, tails: Sequence[Tail], errors_only: bool) -> list[Sighting]:
    """Hermes writes one record to several files. Twice in one file, it happened twice."""
    found: dict[object, Sighting] = {}
    for file, log_page, _ in tails:
        seen: dict[object, int] = {}
        names, records = (file.name,), log_page.records if log_page else ()
        for record in reversed(
            [each for each in records if each.is_error] if errors_only else records
        ):
            # Without a time, equal lines in two files cannot be told to be one event.
            same = (record.at or file.name, record.level, record.logger, record.headline)
            seen[same] = seen.get(same, 0) + 1
            key = (same, seen[same])
            if earlier := found.get(key):
                fullest = max(earlier.record, record, key=lambda each: len(each.message))
                found[key] = Sighting(fullest, earlier.files + names, profile)
            else:
                found[key] = Sighting(record, names, profile)
    return newest_first(found.values())


def _signatures(
    profile: str, sightings: Sequence[Sighting], watched: dict[str, float]
) -> tuple[Signature, ...]:
    groups: dict[str, list[Sighting]] = {}
    for each in sightings:
        groups.setdefault(signature_id(each.record), []).append(each)
    found = []
    for identity, own in groups.items():
        families = {_rotation(name)[0] for each in own for name in each.files}
        since = min((watched[name] for name in families if name in watched), default=None)
        times = tuple(each.record.at for each in own if each.record.at)
        text, logger = signature_of(own[0].record), own[0].record.logger
        found.append(Signature(identity, text, logger, profile, tuple(own), times, since))
    return tuple(sorted(found, key=lambda each: -len(each.sightings)))


def _watched_since(tails: Sequence[Tail]) -> dict[str, float]:
    """For a file with its rotated copies, the oldest time read before the first unread part."""
    since: dict[str, float] = {}
    broken = set()
    for file, log_page, _ in sorted(tails, key=lambda each: _rotation(each.file.name)):
        family = _rotation(file.name)[0]
        times = (each.at for each in log_page.records if each.at) if log_page else ()
        if family not in broken and (oldest := min(times, default=None)):
            since[family] = oldest
        if not log_page or log_page.start:
            broken.add(family)
    return since


def _rotation(name: str) -> tuple[str, int]:
    found = _ROTATED.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, 0)
