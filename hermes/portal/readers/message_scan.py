"""Walk a store's messages once, in the background and in short slices, then only the new ones."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from hermes.portal.readers.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.pace import breathe, in_background, wait_for
from hermes.portal.sources.schema import Database

S = TypeVar("S", bound="MessageScan")

SMALL_STORE = 3000  # messages; a request waits for these, so that its page is whole at once
_PATIENCE_SECONDS = 1.0
_REST_SECONDS = 2.0  # between looks at the new rows of a larger store


class MessageScan(ABC):
    """A subclass publishes its result by replacing an attribute, so readers need no lock."""

    slice_rows = 1000

    def __init__(self, context: Context, table: SessionTable) -> None:
        self._context, self._path, self.zone = context, table.path, table.zone
        self.era = table.facts.era
        self.problem: Unreadable | None = None
        self.caught_up_once = False
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._idle.set()
        self._reached = self._goal = 0
        self._rests_until = 0.0

    @abstractmethod
    def read(self, db: Database, rowids: str) -> list[Any]:
        """Fetch a slice; `rowids` is its `BETWEEN … AND …`."""

    @abstractmethod
    def consume(self, rows: list[Any]) -> None:
        """Take in a slice. No transaction is open, so this may take its time."""

    @property
    def running(self) -> bool:
        return not (self._idle.is_set() or self.caught_up_once)

    @property
    def fraction(self) -> float | None:
        """How far the first pass has got; None once it is over."""
        if self.caught_up_once or self.problem:
            return None
        return min(self._reached / max(self._goal, 1), 0.99)

    def follow(self, table: SessionTable) -> None:
        small = (table.facts.messages or 0) <= SMALL_STORE
        with self._lock:
            self._goal = max(self._goal, table.facts.last_message)
            if self._reached >= self._goal:
                self.caught_up_once = self.caught_up_once or self._idle.is_set()
            elif self._idle.is_set() and (small or time.monotonic() > self._rests_until):
                self._idle.clear()
                in_background(self._run, "scan")
        if small:
            wait_for(self._idle, _PATIENCE_SECONDS)

    def finish(self, table: SessionTable) -> None:
        """Wait until all of the table's messages are scanned, however long that takes."""
        wait_for(self._idle, None)
        self._rests_until = 0.0
        self.follow(table)
        wait_for(self._idle, None)

    def abandon(self) -> None:
        self._goal = 0

    def _run(self) -> None:
        try:
            while self._reached < (goal := self._goal):
                breathe()
                last, rows = self._context.store(self._path).read(partial(self._slice, goal))
                self.consume(rows)
                self._reached = last
            self.problem, self.caught_up_once = None, True
        except Unreadable as error:
            self.problem = error
        except Exception as error:  # or the scan would claim to be running for ever
            self.problem = Unreadable(
                self._path, f"a scan failed ({type(error).__name__}: {error})"
            )
        finally:
            self._rests_until = time.monotonic() + _REST_SECONDS
            self._idle.set()

    def _slice(self, goal: int, db: Database) -> tuple[int, list[Any]]:
        first = db.value("SELECT min(rowid) FROM messages WHERE rowid > ?", [self._reached]) or goal
        last = min(goal, first + self.slice_rows - 1)
        return last, self.read(db, f"BETWEEN {first:d} AND {last:d}")


def scan_of(context: Context, table: SessionTable, kind: Callable[[Context, SessionTable], S]) -> S:
    """The profile's scan of one kind, set going; for a patient context, finished."""
    scan = held_scan(context, table, kind)
    if context.patient:
        scan.finish(table)
    else:
        scan.follow(table)
    return scan


def held_scan(
    context: Context, table: SessionTable, kind: Callable[[Context, SessionTable], S]
) -> S:
    """The scan as far as it has got. It starts over once messages were removed."""
    held: list[S] = context.shared((kind, table.profile), lambda: [kind(context, table)])
    if held[0].era < table.facts.era:
        held[0].abandon()
        held[0] = kind(context, table)
    return held[0]
