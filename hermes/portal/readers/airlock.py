"""What the Airlock plugin leaves in a home. Its formats are not published, so none is assumed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hermes.portal.readers.file_tree import Listed, Tree, file_tree
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

PREFIX = "airlock-"
MAX_REPORT_BYTES = 1_000_000


@dataclass(frozen=True)
class AirlockItem:
    """A file under `airlock/reports/`, or a file or folder directly under `airlock/snapshots/`."""

    profile: Profile
    kind: Literal["report", "snapshot"]
    name: str
    modified: float
    files: tuple[Listed, ...]

    @property
    def path(self) -> Path:
        return self.profile.path / "airlock" / f"{self.kind}s" / self.name

    @property
    def size(self) -> int:
        return sum(each.size for each in self.files)

    @property
    def is_markdown(self) -> bool:
        return self.kind == "report" and self.name.lower().endswith((".md", ".markdown"))


@dataclass(frozen=True)
class Airlock:
    items: tuple[AirlockItem, ...]  # newest first
    notes: tuple[str, ...]


def is_quarantine(profile: Profile) -> bool:
    return profile.name.startswith(PREFIX)


def read_airlock(profiles: list[Profile]) -> Airlock:
    items: list[AirlockItem] = []
    notes: list[str] = []
    for profile in profiles:
        reports = file_tree(profile.path / "airlock" / "reports")
        snapshots = file_tree(profile.path / "airlock" / "snapshots")
        items += (
            AirlockItem(profile, "report", each.name, each.modified, (each,))
            for each in reports.files
        )
        items += _snapshots(profile, snapshots)
        notes += (*reports.notes, *snapshots.notes)
    return Airlock(tuple(sorted(items, key=lambda each: -each.modified)), tuple(notes))


def report_text(context: Context, report: AirlockItem) -> str:
    """Raises `Unreadable`."""
    return context.files.read_text(report.path, MAX_REPORT_BYTES, report.profile.path / "airlock")


def _snapshots(profile: Profile, tree: Tree) -> list[AirlockItem]:
    inside: dict[str, list[Listed]] = {}
    for each in tree.files:
        top, _, rest = each.name.partition("/")
        inside.setdefault(top, []).append(each._replace(name=rest or top))
    return [
        AirlockItem(profile, "snapshot", top.name, top.modified, tuple(inside.get(top.name, ())))
        for top in tree.items
        if "/" not in top.name
    ]
