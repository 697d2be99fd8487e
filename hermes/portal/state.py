"""Favourites: the only thing the portal writes."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import exists
from hermes.portal.text.times import iso_stamp

VERSION = 1
MAX_FAVORITES = 200
LOCK_WAIT_SECONDS = 5.0
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)
_LOCK_IS_HELD = OSError if sys.platform == "win32" else (BlockingIOError, PermissionError)


class Full(Exception):
    """No more favourites fit."""


class NewerVersion(Exception):
    """A later portal wrote the file, and this one might lose what it does not understand."""


@dataclass(frozen=True)
class Favorite:
    domain: str
    id: str
    title: str = ""
    added_at: str = ""
    profile: str = ""

    def same(self, other: "Favorite") -> bool:
        """One with no profile stands for the record wherever it is found."""
        profiles = {self.profile, other.profile} - {""}
        return (self.domain, self.id) == (other.domain, other.id) and len(profiles) < 2


@dataclass(frozen=True)
class Saved:
    """The file as read. The whole document is kept, so unknown keys survive a write."""

    document: dict[str, Any] = field(default_factory=lambda: {"favorites": []})
    error: str = ""
    newer: bool = False

    @property
    def favorites(self) -> list[Favorite]:
        return [found for entry in self.document["favorites"] if (found := _favorite(entry))]


class Favorites:
    """The favourites file. `path` is None under `--no-state`."""

    def __init__(
        self, path: Path | None, files: Files, now: Callable[[], float], home: Path | None = None
    ) -> None:
        self._home = home  # when the file lies in it; a star never creates a home
        self.path, self._files, self._now = path, files, now
        self._mutex = threading.RLock()  # on Windows, a read of ours would make our save fail

    def why_not_writable(self) -> str:
        if self.path is None:
            return "the portal was started with --no-state"
        if self._home and not exists(self._home):
            return f"there is no home at {self._home}; name a file with --state"
        nearest = next(folder for folder in self.path.absolute().parents if exists(folder))
        writable = os.access(nearest, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
        return "" if writable else f"{nearest} is read-only"

    def read(self) -> Saved:
        if self.path is None:
            return Saved()
        try:
            with self._mutex:
                document = self._files.read_json(self.path)
        except Unreadable as error:
            return Saved(error="" if error.missing else str(error))
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > VERSION:
            return Saved(
                error=f"{self.path} is of version {version}; upgrade the portal", newer=True
            )
        if version != VERSION or not isinstance(document.get("favorites"), list):
            return Saved(error=f"{self.path}: it is not a favourites file of version {VERSION}")
        return Saved(document)

    def change(self, favorite: Favorite, star: bool | None) -> tuple[bool, Saved, str]:
        """Star, unstar or (None) flip. Return the outcome, the file and any set-aside note."""
        assert self.path is not None
        if self._home and not exists(self._home):
            raise FileNotFoundError(self.why_not_writable())
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with _locked(Path(f"{self.path}.lock")), self._mutex:
            saved = self.read()
            if saved.newer:
                raise NewerVersion(saved.error)
            entries = saved.document["favorites"]
            others = [
                entry for entry in entries if not ((own := _favorite(entry)) and own.same(favorite))
            ]
            held = len(others) < len(entries)
            wanted = not held if star is None else star
            if wanted == held:
                return wanted, saved, ""
            if wanted and len(others) >= MAX_FAVORITES:
                raise Full(f"there are already {MAX_FAVORITES} favourites; remove one first")
            if saved.error:
                self._require_damage(self.path)
            stamp = iso_stamp(self._now())
            if wanted:
                entry = {"domain": favorite.domain, "id": favorite.id, "title": favorite.title}
                entry["added_at"] = stamp
                others.append(entry | {"profile": favorite.profile} if favorite.profile else entry)
            ours = {"version": VERSION, "updated_at": stamp, "favorites": others}
            document = ours | saved.document | ours
            return wanted, Saved(document), self._write(self.path, document, bool(saved.error))

    def _require_damage(self, path: Path) -> None:
        """Only a file whose content is bad is set aside: not a folder, nor one we may not read."""
        try:
            self._files.read_bytes(path)
        except Unreadable as error:
            raise OSError(error.cause) from None

    def _write(self, path: Path, document: dict[str, Any], set_aside: bool) -> str:
        # Under the lock one fixed name is enough, so a killed writer leaves no growing litter.
        draft, note = Path(f"{path}.tmp"), ""
        try:
            draft.unlink(missing_ok=True)
            with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(json.dumps(document, indent=2).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
            if set_aside:
                aside = path.rename(f"{path}.corrupt-{time.time_ns()}")
                note = f"The unreadable favourites file was kept as {aside}."
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink()
            raise
        return note


def _favorite(entry: object) -> Favorite | None:
    if not isinstance(entry, dict):
        return None
    texts = [entry.get(key) for key in ("domain", "id", "title", "added_at", "profile")]
    found = Favorite(*(text if isinstance(text, str) else "" for text in texts))
    return found if found.domain and found.id else None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock between processes. The system releases it if we die."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | _NO_LINK, 0o600)
    try:
        give_up = time.monotonic() + LOCK_WAIT_SECONDS
        while not _try_lock(descriptor):
            if time.monotonic() > give_up:
                raise TimeoutError(f"another portal holds {path}")
            time.sleep(0.002)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except _LOCK_IS_HELD:
        return False
    return True
