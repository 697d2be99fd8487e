"""What every reader is handed: the home, the clock, the file door and the shared caches."""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from hermes.portal.sources.background import JobRunner
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.files import Files, signature
from hermes.portal.sources.home import Home, Profile
from hermes.portal.sources.schema import Database
from hermes.portal.sources.store import Store, open_store
from hermes.portal.text.urls import url

T = TypeVar("T")

_MAX_KEPT = 100_000
_TRUSTED_SECONDS = 2.0


@dataclass(frozen=True)
class Options:
    """The command line's say in what is read."""

    profile: str | None = None
    all_profiles: bool = True
    vault: Path | None = None
    graph_db: Path | None = None
    demo: bool = False


class Context:
    def __init__(
        self,
        home: Home,
        options: Options | None = None,
        env: Mapping[str, str] = os.environ,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.home, self.options, self.env, self.now = home, options or Options(), env, now
        self.root = home.root
        self.files = Files(home)
        self.default_profile = self.options.profile or home.named_profile
        self.patient = False  # with no later request to show a scan's result, a view waits for it
        self.jobs = JobRunner()
        self.cache = Cache(_MAX_KEPT, now, self.jobs)
        # Apart, so that many files never push out a snapshot or a scan.
        self._parsed = Cache(_MAX_KEPT)
        self._profiles_folder = str(self.root / "profiles")

    def profiles(self) -> list[Profile]:
        version = _version(self._profiles_folder)
        return list(
            self.cache.get(
                "profiles", self.home.profiles, version=version, max_age=_TRUSTED_SECONDS
            )
        )

    def profile(self, name: str) -> Profile | None:
        return next((each for each in self.profiles() if each.name == name), None)

    def store(self, path: Path) -> Store:
        """Raises `Unreadable` when the store is missing or may not be opened."""
        opened = partial(open_store, self.files, path)
        return self.cache.get(
            ("store", path), opened, version=_inode(path), max_age=_TRUSTED_SECONDS
        )

    def read_store(self, path: Path, key: Hashable, work: Callable[[Database], T]) -> T:
        """The result of one read, kept until the store's next commit. Raises `Unreadable`."""
        store = self.store(path)
        return self.cache.get((key, path), lambda: store.read(work), version=store.token())

    def href(self, domain: str, record_id: str | None, profile: str, **parameters: object) -> str:
        """An address in a domain that shows one profile, naming it unless it is the default."""
        named = None if profile == self.default_profile else profile
        return url(domain, record_id, profile=named, **parameters)

    def shared(self, key: Hashable, create: Callable[[], T]) -> T:
        """One object for each key, until a refresh."""
        return self.cache.get(key, create)

    def cached(self, path: Path, parse: Callable[[Files, Path], T]) -> T:
        """The result of `parse(files, path)`, kept until the file changes. Errors are not kept."""
        version = _version(path) or object()
        return self._parsed.get((path, parse), lambda: parse(self.files, path), version=version)

    def forget(self) -> None:
        self.jobs.cancel_all()
        self.cache.clear()
        self._parsed.clear()


def _version(path: Path | str) -> object:
    """A file written this very moment has a version that equals no other."""
    found = signature(path)
    return object() if found and found.is_fresh else found


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except (OSError, ValueError):
        return None
