"""List a profile's state snapshots from their manifests, opening nothing else in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from hermes.portal.readers.values import as_int, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import epoch_time

MAX_MANIFEST_BYTES = 2_000_000


@dataclass(frozen=True)
class StateSnapshot:
    """One folder of `state-snapshots`. With a `problem`, what it holds is unknown."""

    id: str  # the folder's name
    path: Path
    taken_at: float | None
    label: str = ""
    files: Mapping[str, int | None] = field(default_factory=dict)  # relative path to bytes
    problem: Unreadable | None = None

    @property
    def size(self) -> int | None:
        return None if self.problem else sum(size or 0 for size in self.files.values())


def snapshots_folder(profile: Profile) -> Path:
    return profile.path / "state-snapshots"


def state_snapshots(context: Context, profile: Profile) -> list[StateSnapshot]:
    """Newest first. It never raises: a folder that cannot be listed is one item with a problem."""
    folder = snapshots_folder(profile)
    try:
        named = [each for each in entries(folder) if not each.name.startswith(".")]
        paths = [Path(each.path) for each in named if not each.is_file(follow_symlinks=False)]
    except Unreadable as error:
        return [] if error.missing else [StateSnapshot(folder.name, folder, None, problem=error)]
    return [_read(context, path) for path in reversed(paths)]


def _read(context: Context, folder: Path) -> StateSnapshot:
    try:
        return context.cached(folder / "manifest.json", _parse)
    except Unreadable as error:
        return StateSnapshot(
            folder.name, folder, _taken_at(folder.name), folder.name[16:], problem=error
        )


def _parse(files: Files, path: Path) -> StateSnapshot:
    manifest, folder = files.read_json(path, MAX_MANIFEST_BYTES), path.parent
    if not isinstance(manifest, dict) or not isinstance(manifest.get("files"), dict):
        raise Unreadable(path, "it does not list the snapshot's files")
    return StateSnapshot(
        folder.name,
        folder,
        _taken_at(as_text(manifest.get("timestamp"))) or _taken_at(folder.name),
        as_text(manifest.get("label")) or folder.name[16:],
        {name.replace("\\", "/"): as_int(size) for name, size in manifest["files"].items()},
    )


def _taken_at(name: str) -> float | None:
    try:
        return epoch_time(
            datetime.fromisoformat(f"{name[:8]}T{name[9:15]}").replace(tzinfo=UTC).timestamp()
        )
    except ValueError:
        return None
