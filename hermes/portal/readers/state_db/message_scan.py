"""Walk a store's messages once, in the background and in short slices, then only the new ones."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from hermes.portal.readers.state_db.messages import MESSAGES
from hermes.portal.readers.state_db.session_changes import slices
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_rows import marks
from hermes.portal.sources.background import Steps, finished
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database

S = TypeVar("S", bound="MessageScan")

SMALL_STORE = 3000  # messages; a request waits for these, so that its page is whole at once
_PATIENCE_SECONDS = 1.0
_REST_SECONDS = 2.0  # between looks at the new rows of a larger store
_COMPARED = ("rowid", "timestamp", "content", "tool_calls", "reasoning", "reasoning_content")


class MessageScan(ABC):
    """A subclass publishes its result by replacing an attribute, so readers need no lock.

    It starts over when messages were removed, or when its last row or a watched one was changed.
    """

    slice_rows = 1000

    def __init__(self, context: Context, table: SessionTable) -> None:
        self._context, self._table, self.profile = context, table, table.profile
        self._key = type(self), table.profile
        self.problem: Unreadable | None = None
        self._rests_until = 0.0
        self._seen: object = None  # the store's token and the table's facts at the last pass
        self._start_over()

    @abstractmethod
    def clear(self) -> None:
        """Set the results to what they are before any row."""

    @abstractmethod
    def read(self, db: Database, rowids: str) -> list[Any]:
        """Fetch a slice; `rowids` is its `BETWEEN … AND …`."""

    @abstractmethod
    def consume(self, rows: list[Any]) -> Iterable[int]:
        """Take in a slice, outside any transaction. Return the rowids to watch for edits."""

    @property
    def running(self) -> bool:
        return not self.caught_up_once and self._context.jobs.is_running(self._key)

    @property
    def fraction(self) -> float | None:
        """How far the first pass has got; None once it is over."""
        if self.caught_up_once or self.problem:
            return None
        return min(self._reached / max(self._table.facts.last_message, 1), 0.99)

    def follow(self, table: SessionTable) -> None:
        """Catch up with the table. A patient context waits, and any does for a small store."""
        context, small = self._context, (table.facts.messages or 0) <= SMALL_STORE
        self._table = table
        if not (small or context.patient or time.monotonic() > self._rests_until):
            return
        patience = None if context.patient else _PATIENCE_SECONDS if small else 0.0
        for _ in range(2):  # a pass that was under way may have begun too early
            if self._seen != (state := self._state()):
                job = context.jobs.start(self._key, partial(self._steps, state))
                if not finished(job, patience):
                    return

    def _state(self) -> object:
        try:
            return self._context.store(self._table.path).token(), self._table.facts
        except Unreadable as error:
            return error.again()

    def _start_over(self) -> None:
        self.caught_up_once, self.zone = False, self._table.zone
        self._era, self._reached = self._table.facts.era, 0
        self._watched: dict[int, int] = {}
        self._last: dict[int, int] = {}
        self.clear()

    def _steps(self, state: object) -> Steps:
        try:
            store, expected = self._context.store(self._table.path), self._watched | self._last
            for part in slices(list(expected)):
                if store.read(partial(_digests, part)) != {each: expected[each] for each in part}:
                    self._start_over()
                    break
                yield
            while True:
                if self._era < self._table.facts.era:
                    self._start_over()
                if self._reached >= (goal := self._table.facts.last_message):
                    break
                last, rows, self._last = store.read(partial(self._slice, goal))
                if watch := list(self.consume(rows)):
                    self._watched |= store.read(partial(_digests, watch))
                self._reached = last
                yield
            self.problem, self.caught_up_once, self._seen = None, True, state
        except Unreadable as error:
            self.problem = error
        except Exception as error:  # or the scan would claim to be running for ever
            cause = f"a scan failed ({type(error).__name__}: {error})"
            self.problem = Unreadable(self._table.path, cause)
        finally:
            self._rests_until = time.monotonic() + _REST_SECONDS

    def _slice(self, goal: int, db: Database) -> tuple[int, list[Any], dict[int, int]]:
        first = db.value("SELECT min(rowid) FROM messages WHERE rowid > ?", [self._reached]) or goal
        last = min(goal, first + self.slice_rows - 1)
        return last, self.read(db, f"BETWEEN {first:d} AND {last:d}"), _digests([last], db)


def _digests(rowids: Sequence[int], db: Database) -> dict[int, int]:
    sql = f"{db.select(MESSAGES, _COMPARED)} WHERE rowid IN ({marks(rowids)})"
    return {row[0]: hash(row) for row in db.all(sql, rowids)}


def scan_of(context: Context, table: SessionTable, kind: Callable[[Context, SessionTable], S]) -> S:
    """The profile's scan of one kind, started; for a patient context, finished."""
    scan = scan_so_far(context, table, kind)
    scan.follow(table)
    return scan


def scan_so_far(
    context: Context, table: SessionTable, kind: Callable[[Context, SessionTable], S]
) -> S:
    """The scan as far as it has got. This starts nothing."""
    return context.shared((kind, table.profile), lambda: kind(context, table))
