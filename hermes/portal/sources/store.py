"""The one door to SQLite: it sees a live agent's commits, never stalls it and leaves no file."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

from hermes.portal.sources import store_lock
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, is_fresh, signature
from hermes.portal.sources.pace import asked_at
from hermes.portal.sources.schema import Columns, Database

T = TypeVar("T")

QUERY_SECONDS = 5.0
LOCK_WAIT_SECONDS = 1.5
MAX_COPY_BYTES = 256_000_000
_REMEMBERED = 16
_RETRIED = ("BUSY", "LOCKED", "IOERR", "CANTOPEN", "READONLY", "PROTOCOL", "SCHEMA")
_LENIENT_TEXT = partial(str, encoding="utf-8", errors="replace")


class Token(NamedTuple):
    inode: int | None  # changes when the file is replaced
    state: Hashable


class _Moved(Exception):
    """The store changed under a read that held no WAL lock."""


class Store:
    """One SQLite file. Get it from `open_store`, since its readers must know of each other."""

    def __init__(self, path: Path, real: Path) -> None:
        self.path, self._real = path, real
        self._wal, self._shm = Path(f"{real}-wal"), Path(f"{real}-shm")
        self._mutex = threading.Lock()
        self._readers = 0
        self._names, self._token = (str(real), str(self._wal)), (0.0, Token(None, None))
        self._columns: tuple[object, Columns] = (None, {})
        self._remembered: tuple[Hashable, dict[Hashable, object]] = (None, {})
        self._shm_descriptors: dict[int, int] = {}

    def token(self) -> Token:
        """What differs after every commit, without opening the store. One serves a request."""
        taken, token = self._token
        if taken <= asked_at():
            self._token = _, token = time.perf_counter(), self._take_token()
        return token

    def _take_token(self) -> Token:
        main_name, wal_name = self._names
        main = signature(main_name)
        wal = signature(wal_name) if os.access(wal_name, os.F_OK) else None
        header = self._wal_index_header() if wal else b""
        if main and not header and is_fresh(main[2]):
            return Token(main[0], object())
        return Token(main[0] if main else None, (main and main[1:3], header or wal))

    def read(self, work: Callable[[Database], T], seconds: float = QUERY_SECONDS) -> T:
        """Run `work` in one short transaction. It may be run again, so it must change nothing."""
        give_up, pause = time.monotonic() + LOCK_WAIT_SECONDS, 0.001
        while True:
            try:
                return self._attempt(work, seconds)
            except (BlockingIOError, _Moved):
                cause = "it stayed locked or kept changing"
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorname", "")
                cause = f"a query took over {seconds:g} s" if "INTERRUPT" in code else str(error)
                if not any(word in code for word in _RETRIED) and "disk I/O" not in cause:
                    raise Unreadable(self.path, cause) from None
            except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes
                raise Unreadable(self.path, "its schema is malformed") from None
            except OSError as error:
                raise Unreadable.because(self.path, error) from None
            if time.monotonic() > give_up:
                raise Unreadable(self.path, cause)
            time.sleep(pause)
            pause = min(pause * 2, 0.05)

    def remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        """A small result of reading this store, kept until its next commit."""
        token, (held, results) = self.token(), self._remembered
        if held != token or len(results) >= _REMEMBERED:
            results = {}
            self._remembered = token, results
        if key not in results:
            results[key] = work()
        return cast(T, results[key])

    def _attempt(self, work: Callable[[Database], T], seconds: float) -> T:
        visit, run = _thread.visit, partial(self._run, work, seconds)
        if visit and self in visit.links:
            return self._transact(work, seconds, visit.links[self])
        with ExitStack() as held:
            self._count_readers(1)
            held.callback(self._count_readers, -1)
            if not store_lock.AVAILABLE:
                return run(self._real, "mode=ro")
            file = held.enter_context(self._real.open("rb", buffering=0))
            # Some network file systems have no locks; the checks after the read still hold.
            try:
                store_lock.lock_shared(file.fileno())
            except BlockingIOError:
                raise
            except OSError:
                pass
            if not (signature(self._wal) and signature(self._shm)):
                return self._read_idle(run, is_wal=file.read(20)[18:] == b"\2\2")
            link = held.enter_context(_connect(self._real, "mode=ro&readonly_shm=1"))
            result = self._transact(work, seconds, link)
            if visit:
                visit.links[self] = link
                visit.held.enter_context(held.pop_all())
            return result

    def _count_readers(self, change: int) -> None:
        with self._mutex:
            self._readers += change
            self._close_shm()

    def _read_idle(self, run: Callable[[Path, str], T], is_wal: bool) -> T:
        before = signature(self._real), signature(self._wal)
        wal_size = before[1][1] if before[1] else 0
        if before[1] and signature(self._shm):
            raise _Moved  # an agent has just opened it
        if not is_wal and not wal_size:
            return run(self._real, "mode=ro")
        # No live WAL to lock, so the result counts only if nothing moved meanwhile.
        try:
            return self._read_copy(run) if wal_size else run(self._real, "mode=ro&immutable=1")
        finally:
            if (signature(self._real), signature(self._wal)) != before:
                raise _Moved

    def _read_copy(self, run: Callable[[Path, str], T]) -> T:
        """A WAL without its index can be read only by creating one, so do that elsewhere."""
        if self._real.stat().st_size + self._wal.stat().st_size > MAX_COPY_BYTES:
            cause = "its -wal file has no -shm beside it; starting Hermes once will recover it"
            raise Unreadable(self.path, cause)
        import shutil
        import tempfile

        with tempfile.TemporaryDirectory(prefix="hermes-portal-") as folder:
            copy = Path(shutil.copyfile(self._real, Path(folder, "store.db")))
            shutil.copyfile(self._wal, f"{copy}-wal")
            return run(copy, "mode=ro")

    def _run(self, work: Callable[[Database], T], seconds: float, path: Path, options: str) -> T:
        with _connect(path, options) as link:
            return self._transact(work, seconds, link)

    def _transact(
        self, work: Callable[[Database], T], seconds: float, link: sqlite3.Connection
    ) -> T:
        deadline = time.monotonic() + seconds
        link.set_progress_handler(lambda: time.monotonic() > deadline, 50_000)
        link.execute("BEGIN")
        try:
            # The columns are known for as long as the schema's text is the same.
            schema = hash(link.execute("SELECT group_concat(sql) FROM sqlite_master").fetchall()[0])
            # A connection lives for a read or two, so a large page cache would only cost memory.
            link.execute("PRAGMA cache_size = 64")
            if schema != (known := self._columns)[0]:
                self._columns = known = schema, {}
            return work(Database(self.path, link, known[1], schema))
        finally:
            link.set_progress_handler(None, 0)
            link.rollback()

    def _wal_index_header(self) -> bytes:
        if not (shm := signature(self._shm)) or not hasattr(os, "pread"):
            return b""
        with self._mutex, suppress(OSError):
            try:
                if shm[0] not in self._shm_descriptors:
                    self._shm_descriptors[shm[0]] = os.open(self._shm, os.O_RDONLY | os.O_NONBLOCK)
                return os.pread(self._shm_descriptors[shm[0]], 48, 0)
            finally:
                self._close_shm()
        return b""

    def _close_shm(self) -> None:
        # Closing any descriptor of a file drops the locks that SQLite holds on it in this process.
        while self._shm_descriptors and not self._readers:
            os.close(self._shm_descriptors.popitem()[1])


# as_uri() escapes "?" and "#", which would otherwise cut off the read-only options.
_uri = lru_cache(maxsize=256)(Path.as_uri)


@contextmanager
def _connect(path: Path, options: str) -> Iterator[sqlite3.Connection]:
    address = f"{_uri(path)}?{options}"
    with closing(sqlite3.connect(address, uri=True, timeout=0, isolation_level=None)) as link:
        link.text_factory = _LENIENT_TEXT
        yield link


class _Visit(NamedTuple):
    links: dict[Store, sqlite3.Connection]
    held: ExitStack


class _PerThread(threading.local):
    visit: _Visit | None = None


_thread = _PerThread()


@contextmanager
def visiting() -> Iterator[None]:
    """Let a few quick reads of a live store share a connection, though not a transaction.

    Never keep one longer: an agent that exits while a reader is open leaves its WAL behind.
    """
    outer = _thread.visit
    with ExitStack() as held:
        _thread.visit = outer or _Visit({}, held)
        try:
            yield
        finally:
            _thread.visit = outer


_stores: WeakValueDictionary[Path, Store] = WeakValueDictionary()
_stores_lock = threading.Lock()


def open_store(files: Files, path: Path) -> Store:
    """The store at a path. Raises `Unreadable` when it is missing or may not be opened."""
    real = files.admit(path)
    with _stores_lock:
        return _stores.setdefault(real, Store(path, real))
