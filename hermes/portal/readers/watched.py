"""Keep what a scan of a folder tree found, until something that it looked at changes."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from hermes.portal.sources.files import Signature, is_fresh, signature
from hermes.portal.sources.pace import breathe, wait_for

T = TypeVar("T")

_MANY_PATHS, _REST_SECONDS = 200, 1.0


class Watch:
    """The paths that a scan looked at, each as it was just before the look."""

    def __init__(self) -> None:
        self.stamps: dict[str, int | None] = {}

    def __call__(self, path: Path | str) -> int | None:
        """Note a path. Its stamp is None when it is too fresh to be trusted."""
        breathe()
        found = signature(path)
        fresh = found is not None and is_fresh(found[3])
        stamp = self.stamps[str(path)] = None if fresh else _stamp(found)
        return stamp

    def unchanged(self) -> bool:
        for path, stamp in self.stamps.items():
            breathe()
            if stamp != _stamp(signature(path)):
                return False
        return True


class Watched(Generic[T]):
    """One scan's result for all its callers. A big tree is looked at once a second at most."""

    def __init__(self) -> None:
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._watch, self._checked = Watch(), 0.0
        self._value: T | None = None

    def get(self, scan: Callable[[Watch, T | None], T]) -> T:
        """`scan` is given its last result, so that it can keep the parts that still hold."""
        # A request that simply blocked on the lock would make the scan give way to it.
        while not self._lock.acquire(blocking=False):
            wait_for(self._idle, 0.05)
        self._idle.clear()
        try:
            return self._current(scan)
        finally:
            self._lock.release()
            self._idle.set()

    def _current(self, scan: Callable[[Watch, T | None], T]) -> T:
        big = len(self._watch.stamps) > _MANY_PATHS
        if self._value is not None and big and time.monotonic() - self._checked < _REST_SECONDS:
            return self._value
        if self._value is None or not self._watch.unchanged():
            watch = Watch()
            self._value, self._watch = scan(watch, self._value), watch
        self._checked = time.monotonic()
        return self._value


def _stamp(found: Signature | None) -> int:
    """One number in place of four, since there may be tens of thousands."""
    return hash(found or ())
