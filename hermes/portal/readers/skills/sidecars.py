"""Read what Hermes records beside its skills: their use, and where each came from."""

import hashlib
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hermes.portal.readers.folder_files import list_files
from hermes.portal.readers.values import as_flag, as_int, as_mapping, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.times import iso_time

T = TypeVar("T")

USAGE_FILE = ".usage.json"
MAX_HASHED_BYTES = 50_000_000


class Use(NamedTuple):
    times: int | None = 0
    last_used_at: float | None = None
    patches: int | None = 0
    by_agent: bool = False
    pinned: bool = False
    state: str = ""  # the curator's: active, stale or archived


class HubEntry(NamedTuple):
    identifier: str
    trust: str
    verdict: str
    installed_at: float | None


@dataclass(frozen=True)
class Sidecars:
    usage: Mapping[str, Use] | None  # None when there is no readable record
    bundled: Mapping[str, str]  # name to digest, which old releases leave blank
    hub: Mapping[str, HubEntry]
    problems: tuple[Unreadable, ...] = field(compare=False)
    causes: tuple[str, ...]  # the problems as text, since two exceptions are never equal


def read_sidecars(context: Context, folder: Path) -> Sidecars:
    problems = []

    def optional(name: str, parse: Callable[[Files, Path], T]) -> T | None:
        try:
            return context.cached(folder / name, parse)
        except Unreadable as error:
            if not error.missing:
                problems.append(error.again())
            return None

    usage = optional(USAGE_FILE, _usage)
    bundled, hub = optional(".bundled_manifest", _bundled), optional(".hub/lock.json", _hub)
    return Sidecars(usage, bundled or {}, hub or {}, tuple(problems), tuple(map(str, problems)))


def folder_digest(files: Files, folder: Path) -> str | None:
    """The digest that .bundled_manifest records. None when a file may not or cannot be read."""
    listing = list_files(folder, pruned=())
    sizes = sum(each.size or 0 for each in listing.files)
    if listing.cut or listing.problems or sizes > MAX_HASHED_BYTES:
        return None
    digest = hashlib.md5(usedforsecurity=False)
    try:
        for each in listing.files:
            if each.size is not None:
                digest.update(each.relative.encode(errors="replace"))
                digest.update(files.read_bytes(folder / each.relative, MAX_HASHED_BYTES))
    except Unreadable:
        return None
    return digest.hexdigest()


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _object(files: Files, path: Path) -> dict[str, Any]:
    found = files.read_json(path) if files.read_text(path).strip() else {}
    if not isinstance(found, dict):
        raise Unreadable(path, "it is not a JSON object")
    return found


def _usage(files: Files, path: Path) -> dict[str, Use] | None:
    if not files.read_text(path).strip():  # cut short, which is not proof that nothing was used
        return None
    return {composed(name): _use(entry) for name, entry in _object(files, path).items()}


def _use(entry: object) -> Use:
    if not isinstance(entry, dict):
        return Use(times=None, patches=None)
    return Use(
        _tally(entry.get("use_count")),
        iso_time(entry.get("last_used_at"), UTC),
        _tally(entry.get("patch_count")),
        as_text(entry.get("created_by")).strip().lower() == "agent",
        as_flag(entry.get("pinned"), False),
        as_text(entry.get("state")),
    )


def _tally(value: object) -> int | None:
    number = 0 if value is None else as_int(value)
    return number if number is not None and 0 <= number < 2**53 else None


def _bundled(files: Files, path: Path) -> dict[str, str]:
    halves = (line.partition(":") for line in files.read_text(path).split("\n"))
    return {composed(name.strip()): md5.strip().lower() for name, _, md5 in halves if name.strip()}


def _hub(files: Files, path: Path) -> dict[str, HubEntry]:
    installed = as_mapping(_object(files, path).get("installed"))
    return {composed(name): _hub_entry(as_mapping(entry)) for name, entry in installed.items()}


def _hub_entry(entry: dict[str, Any]) -> HubEntry:
    return HubEntry(
        as_text(entry.get("identifier")) or as_text(entry.get("source")),
        as_text(entry.get("trust_level")),
        as_text(entry.get("scan_verdict")),
        iso_time(entry.get("installed_at"), UTC),
    )
