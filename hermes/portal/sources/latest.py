"""Keep the last result of a slow read, and renew it in the background while requests arrive."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from hermes.portal.sources.pace import in_background, wait_for

T = TypeVar("T")


@dataclass
class _Reading(Generic[T]):
    started: float = field(default_factory=time.monotonic)
    took: float = 0.0
    done: threading.Event = field(default_factory=threading.Event)
    value: list[T] = field(default_factory=list)
    error: Exception | None = None

    def result(self) -> T:
        if self.error:
            raise self.error.with_traceback(None)
        return self.value[0]


class Latest(Generic[T]):
    """The newest result of `read`. Nothing runs unless somebody asks, and failures are not kept."""

    def __init__(self, read: Callable[[], T], max_age: float = 2.0) -> None:
        self._read, self._max_age = read, max_age
        self._lock = threading.Lock()
        self._held: _Reading[T] | None = None
        self._running: _Reading[T] | None = None

    def get(self) -> T:
        """Wait for the first read. Later, wait only briefly, and only for a result gone stale."""
        held, running = self._renew(self._max_age)
        if held is None or held.error:
            wait_for(running.done, None)
            return running.result()
        return (running if self._is_stale(held) and wait_for(running.done, 1.5) else held).result()

    def peek(self, patience: float | None = 0.0) -> T | None:
        """What is at hand after at most `patience` seconds; None while the first read runs."""
        # Onlookers may not keep a slow read going for more than a tenth of the time.
        took = self._held.took if self._held else 0.0
        held, running = self._renew(max(self._max_age, took * 10))
        if (held is None or self._is_stale(held)) and wait_for(running.done, patience):
            held = running
        return held.result() if held else None

    def forget(self) -> None:
        with self._lock:
            self._held = self._running = None

    def _is_stale(self, reading: _Reading[T]) -> bool:
        return time.monotonic() - reading.started > self._max_age + 1

    def _renew(self, max_age: float) -> tuple[_Reading[T] | None, _Reading[T]]:
        """Return what is held, and the newest reading, which may be the same."""
        with self._lock:
            held = self._held
            if held and not held.error and time.monotonic() - held.started <= max_age:
                return held, held
            if self._running is None:
                self._running = reading = _Reading[T]()
                in_background(lambda: self._run(reading), "snapshot")
            return held, self._running

    def _run(self, reading: _Reading[T]) -> None:
        try:
            reading.value.append(self._read())
        except Exception as error:
            reading.error = error
        reading.took = time.monotonic() - reading.started
        with self._lock:
            if self._running is reading:
                self._held, self._running = reading, None
        reading.done.set()
