"""What the Airlock plugin leaves in a home. Its formats are not published, so none is assumed."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from hermes.portal.readers.folder_files import MAX_FILES, FolderFile, Listing, list_files
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries
from hermes.portal.sources.home import Profile

PREFIX = "airlock-"
MAX_REPORT_BYTES = 1_000_000


@dataclass(frozen=True)
class AirlockItem:
    """A file under `airlock/reports/`, or a file or folder directly under `airlock/snapshots/`."""

    profile: Profile
    kind: Literal["report", "snapshot"]
    entry: FolderFile
    is_folder: bool = False

    @property
    def name(self) -> str:
        return self.entry.relative

    @property
    def path(self) -> Path:
        return self.profile.path / "airlock" / f"{self.kind}s" / self.name

    @cached_property
    def listing(self) -> Listing:
        """A folder is walked only when it is shown."""
        return list_files(self.path) if self.is_folder else Listing((self.entry,), (), False)

    @property
    def is_markdown(self) -> bool:
        return self.kind == "report" and self.name.lower().endswith((".md", ".markdown"))


@dataclass(frozen=True)
class Airlock:
    items: tuple[AirlockItem, ...]  # newest first
    notes: tuple[str, ...]  # what was left out


def is_quarantine(profile: Profile) -> bool:
    return profile.own_name.startswith(PREFIX)


def read_airlock(profiles: list[Profile]) -> Airlock:
    items: list[AirlockItem] = []
    notes: list[str] = []
    for profile in profiles:
        folder = profile.path / "airlock"
        reports = list_files(folder / "reports")
        items += (AirlockItem(profile, "report", each) for each in reports.files)
        notes += left_out(folder / "reports", reports)
        try:
            items += (_snapshot(profile, each) for each in entries(folder / "snapshots"))
        except Unreadable as error:
            notes += [] if error.missing else [f"{error}."]
    return Airlock(tuple(sorted(items, key=lambda each: -(each.entry.modified or 0))), tuple(notes))


def left_out(folder: Path, listing: Listing) -> list[str]:
    notes = [f"{each}." for each in listing.problems if not each.missing]
    return notes + (
        [f"{folder}: only {MAX_FILES:,} of its files are listed."] if listing.cut else []
    )


def report_text(context: Context, report: AirlockItem) -> str:
    """Raises `Unreadable`."""
    return context.files.read_text(report.path, MAX_REPORT_BYTES, report.profile.path / "airlock")


def _snapshot(profile: Profile, entry: os.DirEntry[str]) -> AirlockItem:
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:
        return AirlockItem(profile, "snapshot", FolderFile(entry.name, None, None))
    listed = FolderFile(entry.name, status.st_size, status.st_mtime)
    return AirlockItem(profile, "snapshot", listed, entry.is_dir(follow_symlinks=False))
