"""What every reader is handed: the home, the clock, the file door and the shared caches."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from hermes.portal.sources.files import Files, Signature, is_fresh, signature
from hermes.portal.sources.home import Home, Profile
from hermes.portal.sources.store import Store, open_store
from hermes.portal.text.urls import url

T = TypeVar("T")

_MAX_CACHED_FILES = 20_000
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
        self._lock = threading.RLock()
        self._shared: dict[Hashable, Any] = {}
        self._parsed: dict[Hashable, tuple[object, Any]] = {}
        # A request asks for these dozens of times, so each is kept while its mark stands.
        self._profiles_folder = str(self.root / "profiles")
        self._profiles: tuple[object, float, list[Profile]] = (None, 0.0, [])
        self._stores: dict[Path, tuple[object, float, Store | None]] = {}

    def profiles(self) -> list[Profile]:
        mark, (held, until, profiles) = signature(self._profiles_folder), self._profiles
        if mark != held or time.monotonic() > until:
            profiles = self.home.profiles()
            self._profiles = mark, _trusted_until(mark), profiles
        return list(profiles)

    def profile(self, name: str) -> Profile | None:
        return next((each for each in self.profiles() if each.name == name), None)

    def store(self, path: Path) -> Store:
        """Raises `Unreadable` when the store is missing or may not be opened."""
        mark, (held, until, store) = _inode(path), self._stores.get(path, (None, 0.0, None))
        if store is None or mark != held or time.monotonic() > until:
            store = open_store(self.files, path)
            self._stores[path] = mark, time.monotonic() + _TRUSTED_SECONDS, store
        return store

    def href(self, domain: str, record_id: str | None, profile: str, **parameters: object) -> str:
        """An address in a domain that shows one profile, naming it unless it is the default."""
        named = None if profile == self.default_profile else profile
        return url(domain, record_id, profile=named, **parameters)

    def shared(self, key: Hashable, create: Callable[[], T]) -> T:
        """One object for each key, until a refresh. `create` must be quick."""
        if (found := self._shared.get(key)) is not None:
            return cast(T, found)
        with self._lock:
            if key not in self._shared:
                self._shared[key] = create()
            return cast(T, self._shared[key])

    def cached(self, path: Path, parse: Callable[[Files, Path], T]) -> T:
        """The result of `parse(files, path)`, kept until the file changes. Errors are not kept."""
        key, current = (path, parse), signature(path)
        held = self._parsed.get(key)
        if held and held[0] == current:
            return cast(T, held[1])
        value = parse(self.files, path)
        if current and not is_fresh(current[3]):
            if len(self._parsed) >= _MAX_CACHED_FILES:
                self._parsed.clear()
            self._parsed[key] = (current, value)
        return value

    def forget(self) -> None:
        with self._lock:
            self._shared, self._parsed, self._stores = {}, {}, {}
            self._profiles = (None, 0.0, [])


def _trusted_until(mark: Signature | None) -> float:
    return 0.0 if mark and is_fresh(mark[3]) else time.monotonic() + _TRUSTED_SECONDS


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except (OSError, ValueError):
        return None
