"""The one way to keep a value: under a key, with its source's version, built once."""

import threading
import time
from collections.abc import Callable, Hashable
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

from hermes.portal.sources.background import JobRunner, finished

T = TypeVar("T")

GRACE_SECONDS = 1.0  # past its age, a value serves this long while it is renewed, unmarked


class Kept(NamedTuple, Generic[T]):
    value: T
    as_of: float
    updating: bool = False  # it is out of date, and a newer one is on its way


class _Built(NamedTuple):
    value: Any
    version: object
    as_of: float
    began: float  # by the monotonic clock, since the given one may stand still or jump
    took: float


class _Entry:
    __slots__ = ("built", "lock", "used")

    def __init__(self) -> None:
        self.built: _Built | None = None
        self.lock, self.used = threading.Lock(), 0


class Cache:
    """Failures are not kept. Past `limit` values, those unused for longest go.

    What is derived from an immutable object is kept in a cache that the object owns.
    """

    def __init__(
        self, limit: int = 64, now: Callable[[], float] = time.time, jobs: JobRunner | None = None
    ) -> None:
        self._limit, self._now, self._jobs = limit, now, jobs
        self._entries: dict[Hashable, _Entry] = {}
        self._uses = 0

    def get(
        self, key: Hashable, build: Callable[[], T], *, version: object = None, max_age: float = inf
    ) -> T:
        """The value, built again when `version` differs or it is `max_age` seconds old."""
        return self.update(key, lambda _: build(), version=version, max_age=max_age)

    def update(
        self,
        key: Hashable,
        build: Callable[[T | None], T],
        *,
        version: object = None,
        max_age: float = inf,
    ) -> T:
        """Like `get`, but `build` is given the previous value."""
        value: T = self._current(self._entry(key), build, version, max_age).value
        return value

    def same(self, key: Hashable, value: T) -> T:
        """The earlier object if it equals this one, so that what was derived from it lasts."""
        return self.get(key, lambda: value, version=value)

    def peek(self, key: Hashable) -> Any:
        """The value however old, or None. It builds nothing."""
        entry = self._entries.get(key)
        return entry.built.value if entry and entry.built else None

    def latest(
        self,
        key: Hashable,
        build: Callable[[], T],
        *,
        version: object = None,
        max_age: float = inf,
        patience: float | None = 0.0,
    ) -> Kept[T] | None:
        """Like `get`, but built in the background, and waited for only `patience` seconds.

        It is None during the first build. With no patience (the sidebar), a slow build runs at
        most a tenth of the time.
        """
        assert self._jobs, "this cache was given no job runner"
        entry = self._entry(key)
        built = entry.built
        rest = min(built.took * 10, 30.0) if built and patience == 0 else 0.0
        if built and self._holds(built, version, max(max_age, rest)):
            return Kept(built.value, built.as_of)
        job = self._jobs.start(
            (id(self), key), lambda: self._current(entry, lambda _: build(), version, max_age)
        )
        if built and self._holds(built, version, max_age + GRACE_SECONDS):
            return Kept(built.value, built.as_of)
        if finished(job, patience):
            built = job.result()
        return built and Kept(built.value, built.as_of, built.version != version or not job.done())

    def drop(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def clear(self) -> None:
        self._entries = {}

    def _current(
        self, entry: _Entry, build: Callable[[Any], object], version: object, max_age: float
    ) -> _Built:
        if (built := entry.built) and self._holds(built, version, max_age):
            return built
        with entry.lock:
            if (built := entry.built) and self._holds(built, version, max_age):
                return built
            as_of, began = self._now(), time.monotonic()
            value = build(built.value if built else None)
            entry.built = built = _Built(value, version, as_of, began, time.monotonic() - began)
            return built

    def _holds(self, built: _Built, version: object, max_age: float) -> bool:
        if built.version is not version and built.version != version:
            return False
        if max_age == inf:
            return True
        return max(abs(self._now() - built.as_of), time.monotonic() - built.began) < max_age

    def _entry(self, key: Hashable) -> _Entry:
        entries = self._entries
        if (entry := entries.get(key)) is None:
            if len(entries) >= self._limit:
                by_use = sorted(entries.copy().items(), key=lambda pair: pair[1].used)
                for old, _ in by_use[: self._limit // 4 + 1]:
                    entries.pop(old, None)
            entry = entries.setdefault(key, _Entry())
        entry.used = self._uses = self._uses + 1
        return entry
