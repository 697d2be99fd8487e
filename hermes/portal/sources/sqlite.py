"""The one way to open SQLite: it sees a live agent's commits, never stalls it, leaves no file."""

import os
import sqlite3
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

from hermes.portal.sources.background import asked_at
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import READ_FLAGS, Files, is_fresh, signature
from hermes.portal.text.values import as_text

_PENDING_BYTE, _SHARED_FIRST, _SHARED_SIZE = 0x40000000, 0x40000002, 510
_IN_USE_BYTE = 128

if sys.platform == "linux":
    import fcntl

    AVAILABLE = sys.maxsize > 2**32

    def _ask(descriptor: int, command: int, kind: int, start: int, length: int) -> int:
        # A lock on the open file description outlives the closing of any other descriptor.
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)
        return int(struct.unpack_from("h", fcntl.fcntl(descriptor, command, request))[0])

    def lock_shared(descriptor: int) -> bool:
        """False where a file system has no locks. Raises BlockingIOError for a writer's sake."""
        try:
            _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, _PENDING_BYTE, 1)
            _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, _SHARED_FIRST, _SHARED_SIZE)
            _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, _PENDING_BYTE, 1)
        except BlockingIOError:
            raise
        except OSError:
            return False
        return True

    def index_is_in_use(descriptor: int) -> bool:
        """Whether a connection's lock on a -shm file shows. It only asks, and takes none."""
        return _ask(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, _IN_USE_BYTE, 1) != fcntl.F_UNLCK

else:
    AVAILABLE = False

    def lock_shared(_descriptor: int) -> bool:
        return False

    index_is_in_use = lock_shared


Columns = dict[str, frozenset[str]]  # by table


@dataclass(frozen=True)
class Table:
    """The columns that a reader uses. Doctor holds this against each store."""

    name: str
    required: Sequence[str]  # in every release that has the table
    optional: Sequence[str] = ()  # added by later releases
    stamps: Mapping[str, Callable[[object], float | None]] = field(default_factory=dict)
    in_every_release: bool = True


@dataclass(frozen=True)
class DeclaredStore:
    """A store on disk, such as one profile's `state.db`, and the tables read from it."""

    label: str
    path: Path
    tables: Sequence[Table]


class Database:
    """An open read transaction. Every query is fetched whole, as a cursor would stall the agent."""

    def __init__(
        self, path: Path, connection: sqlite3.Connection, columns: Columns, schema: int
    ) -> None:
        self.schema = schema  # changes when any table, index or trigger does
        self.path, self._connection, self._columns = path, connection, columns

    def all(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        rows = self.all(sql, parameters)
        return rows[0][0] if rows else None

    def tables(self) -> dict[str, str]:
        """Each table and view with the SQL that made it."""
        return dict(self.all("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')"))

    def columns(self, table: str) -> frozenset[str]:
        """The table's columns; empty when there is no such table."""
        if table not in self._columns:
            quoted = table.replace('"', '""')
            rows = self.all(f'PRAGMA table_info("{quoted}")')
            self._columns[table] = frozenset(row[1] for row in rows)
        return self._columns[table]

    def column(self, table: str, name: str, otherwise: str = "NULL") -> str:
        return name if name in self.columns(table) else otherwise

    def select(self, table: Table, names: Sequence[str] | None = None) -> str:
        """`SELECT … FROM table`, with NULL for each column that this store lacks."""
        if not (present := self.columns(table.name)):
            raise Unreadable(self.path, f"it has no table {table.name}")
        listed = (
            name if name in present or name == "rowid" else f"NULL AS {name}"
            for name in names or (*table.required, *table.optional)
        )
        return f"SELECT {', '.join(listed)} FROM {table.name}"

    def lacking(self, table: Table) -> list[str]:
        """A note for each required column that an existing table lacks."""
        present = self.columns(table.name)
        return [
            f"{self.path}: the column {table.name}.{name} is missing, so its values are unknown."
            for name in table.required
            if present and name not in present
        ]


T = TypeVar("T")

QUERY_SECONDS = 5.0
LOCK_WAIT_SECONDS = 1.5
MAX_COPY_BYTES = 256_000_000
_SHORT_READ_SECONDS = 0.25  # Hermes waits a second for a lock
_SAME_LOCK_SECONDS = 3.0  # failures closer together than this share one wait
_RETRIED = ("BUSY", "LOCKED", "IOERR", "CANTOPEN", "READONLY", "PROTOCOL", "SCHEMA")
_LOCK_CODES = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL", "SQLITE_READONLY_ROLLBACK")
_BUSY_SECONDS = 600  # a locked store that nobody has written for longer is stuck
_CRASHED_SECONDS = 1.0  # a younger journal may belong to a writer whose lock we cannot see
_LOCKED = "it stayed locked or kept changing"
_IF_BUSY = "Nothing needs doing: it is read again once the other program has finished."
_IF_STUCK = "It is not damaged. Close the program that holds it open, or restart Hermes."
_IF_CRASHED = "It is not damaged. Start Hermes, and do not delete the {} file."
_IF_DAMAGED = (
    "Stop Hermes, and keep a copy of the file and of any -wal or -journal file beside it. "
    "Then run `hermes doctor`."
)
_LIVE = "mode=ro&readonly_shm=1"  # plain mode=ro would rebuild the agent's -shm under it
_IDLE = "mode=ro&immutable=1"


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
        self._journal = Path(f"{real}-journal")
        self._mutex, self._one_reader = threading.Lock(), threading.RLock()
        self._blocked_since = self._blocked_at = -_SAME_LOCK_SECONDS
        self._copy: _Copy | None = None
        self._readers = 0
        self._token = (0.0, Token(None, None))
        self._columns: tuple[object, Columns] = (None, {})
        self.cache = Cache(16)  # for small results of reading it, under its token
        self._descriptors: dict[int, int] = {}

    def token(self) -> Token:
        """What differs after every commit, without opening the store. One serves a request."""
        taken, token = self._token
        if taken <= asked_at():
            self._token = _, token = time.perf_counter(), self._take_token()
        return token

    def _take_token(self) -> Token:
        main, wal = signature(self._real), signature(self._wal)
        header = self._head(self._shm, 48) if wal else b""
        if main and not header and is_fresh(main.modified_ns):
            return Token(main.inode, object())
        if not main:
            return Token(None, header or wal)
        return Token(main.inode, (main.size, main.modified_ns, header or wal))

    def read(self, work: Callable[[Database], T], seconds: float = QUERY_SECONDS) -> T:
        """Run `work` in one short transaction. It may be run again, so it must change nothing."""
        pause = 0.001
        while True:
            try:
                result = self._attempt(work, seconds)
                self._blocked_at = -_SAME_LOCK_SECONDS
                return result
            except (BlockingIOError, _Moved):
                cause = _LOCKED
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorname", "")
                cause = _LOCKED if code.startswith(_LOCK_CODES) else str(error)
                if "INTERRUPT" in code:
                    cause = f"a query took over {seconds:g} s"
                    raise Unreadable(self.path, cause, advice=_IF_BUSY, busy=True) from None
                if not any(word in code for word in _RETRIED) and "disk I/O" not in cause:
                    raise Unreadable(self.path, cause, advice=_IF_DAMAGED) from None
            except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes
                raise Unreadable(self.path, "its schema is malformed", advice=_IF_DAMAGED) from None
            except OSError as error:
                raise Unreadable.because(self.path, error) from None
            if (now := time.monotonic()) - self._blocked_at >= _SAME_LOCK_SECONDS:
                self._blocked_since = now
            self._blocked_at = now
            if now - self._blocked_since > LOCK_WAIT_SECONDS:
                raise self._still_locked() if cause == _LOCKED else Unreadable(self.path, cause)
            time.sleep(pause)
            pause = min(pause * 2, 0.05)

    def _still_locked(self) -> Unreadable:
        marks = map(signature, (self._real, self._wal, self._journal))
        busy = any(time.time() - mark.modified < _BUSY_SECONDS for mark in marks if mark)
        return Unreadable(self.path, _LOCKED, advice=_IF_BUSY if busy else _IF_STUCK, busy=busy)

    def _attempt(self, work: Callable[[Database], T], seconds: float) -> T:
        shared, run = _thread.shared, partial(self._run, work, seconds)
        if shared and self in shared.links:
            return self._transact(work, seconds, shared.links[self])
        with ExitStack() as held:
            self._count_readers(1)
            held.callback(self._count_readers, -1)
            if not (signature(self._wal) and signature(self._shm)):
                return self._read_idle(run)
            if not (self._lock(held) and self._writer_is_visible()):
                # No lock stops a checkpoint, which writes the file or gives the WAL new salts.
                with _unchanged(lambda: (signature(self._real), self._head(self._shm, 40)[32:])):
                    return run(self._real, _LIVE, False)
            link = held.enter_context(_connect(self._real, _LIVE))
            result = self._transact(work, seconds, link)
            if shared:
                shared.links[self] = link
                shared.held.enter_context(held.pop_all())
            return result

    def _lock(self, held: ExitStack) -> bool:
        """Where it can, keep an agent that exits from removing its WAL under this read."""
        locked = AVAILABLE and lock_shared(
            held.enter_context(self._real.open("rb", buffering=0)).fileno()
        )
        if not (signature(self._wal) and signature(self._shm)):
            raise _Moved
        return locked

    def _writer_is_visible(self) -> bool:
        with self._mutex:
            descriptor = self._descriptor(self._shm)
            return descriptor is not None and index_is_in_use(descriptor)

    def _read_idle(self, run: Callable[[Path, str, bool], T]) -> T:
        with _unchanged(lambda: (signature(self._real), signature(self._wal))) as (main, wal):
            if wal and signature(self._shm):
                raise _Moved  # an agent has just opened it
            if wal and wal.size:
                return run(self._private_copy("-wal").path, "mode=ro", False)
            if not signature(self._journal):
                self._copy = None
            if not main:
                self._real.stat()  # raises the cause
            if self._head(self._real, 20)[18:] == b"\2\2":
                return run(self._real, _IDLE, False)
        # With no WAL a reader blocks the writer, and overlapping readers would never let it in.
        with self._one_reader:
            try:
                return run(self._real, _LIVE, True)
            except sqlite3.OperationalError as error:
                is_hot = getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY_ROLLBACK"
                journal = signature(self._journal)
                if not (is_hot and journal and time.time() - journal.modified > _CRASHED_SECONDS):
                    raise
            # A writer was killed, and only a connection that may write can undo its half-done work.
            return run(self._private_copy("-journal").path, "mode=rw", False)

    def _private_copy(self, suffix: str) -> "_Copy":
        """A WAL with no index, or a hot journal, is read only by writing, so do that elsewhere."""
        beside = Path(f"{self._real}{suffix}")
        if self._real.stat().st_size + beside.stat().st_size > MAX_COPY_BYTES:
            cause = f"it was left with a {suffix} file; starting Hermes once will recover it"
            raise Unreadable(self.path, cause, advice=_IF_CRASHED.format(suffix))
        with self._one_reader:
            with _unchanged(lambda: (signature(self._real), signature(beside))) as state:
                if not self._copy or self._copy.state != state:
                    self._copy = _Copy(self._real, suffix, state)
            return self._copy

    def _run(
        self, work: Callable[[Database], T], seconds: float, path: Path, options: str, yields: bool
    ) -> T:
        if (options == _IDLE or yields) and (shared := _thread.shared):
            # An idle store's connection never looks for changes, so each serves one state of it.
            if (key := (self, signature(path))) not in shared.links:
                shared.links[key] = shared.held.enter_context(_connect(path, options))
            result = self._transact(work, seconds, shared.links[key], yields)
            shared.links[key].execute("PRAGMA shrink_memory")  # a search holds one for each profile
            return result
        with _connect(path, options) as link:
            return self._transact(work, seconds, link, yields)

    def _transact(
        self,
        work: Callable[[Database], T],
        seconds: float,
        link: sqlite3.Connection,
        yields: bool = False,
    ) -> T:
        began, gave_way = time.monotonic(), False

        def should_stop() -> bool:
            nonlocal gave_way
            took = time.monotonic() - began
            if yields and took > _SHORT_READ_SECONDS:
                gave_way = bool((journal := signature(self._journal)) and journal.size)
            return gave_way or took > seconds

        link.set_progress_handler(should_stop, 50_000)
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
            if gave_way:
                raise BlockingIOError

    def _head(self, path: Path, size: int) -> bytes:
        with self._mutex, suppress(OSError):
            try:
                if (descriptor := self._descriptor(path)) is not None:
                    os.lseek(descriptor, 0, os.SEEK_SET)
                    return os.read(descriptor, size)
            finally:
                self._close_descriptors()
        return b""

    def _descriptor(self, path: Path) -> int | None:
        if not (found := signature(path)):
            return None
        if found.inode not in self._descriptors:
            try:
                self._descriptors[found.inode] = os.open(path, READ_FLAGS)
            except FileNotFoundError:
                return None
        return self._descriptors[found.inode]

    def _count_readers(self, change: int) -> None:
        with self._mutex:
            self._readers += change
            self._close_descriptors()

    def _close_descriptors(self) -> None:
        # Closing any descriptor of a file drops the locks that SQLite holds on it in this process.
        while self._descriptors and not self._readers:
            os.close(self._descriptors.popitem()[1])


class _Copy:
    """A store and its log in a folder of our own, which goes when this does, or at exit."""

    def __init__(self, real: Path, suffix: str, state: object) -> None:
        # Seldom needed, and the first list need not wait for them.
        import shutil
        import tempfile

        folder = tempfile.mkdtemp(prefix="hermes-portal-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path, self.state = Path(shutil.copyfile(real, Path(folder, "store.db"))), state
        shutil.copyfile(f"{real}{suffix}", f"{self.path}{suffix}")


@contextmanager
def _unchanged(look: Callable[[], T]) -> Iterator[T]:
    """A read that no lock protects counts only if nothing moved meanwhile."""
    before = look()
    try:
        yield before
    finally:
        if look() != before:
            raise _Moved


@lru_cache(maxsize=256)
def file_uri(path: PurePath) -> str:
    """With "?" and "#" escaped. SQLite wants a share's host in the path, not as the authority."""
    address = path.as_uri()
    return address if address.startswith("file:///") else address.replace("//", "////", 1)


@contextmanager
def _connect(path: Path, options: str) -> Iterator[sqlite3.Connection]:
    address = f"{file_uri(path)}?{options}"
    with closing(sqlite3.connect(address, uri=True, timeout=0, isolation_level=None)) as link:
        link.text_factory = lambda data: data.decode("utf-8", "replace")
        yield link


class _Shared(NamedTuple):
    links: dict[Hashable, sqlite3.Connection]
    held: ExitStack


class _PerThread(threading.local):
    shared: _Shared | None = None


_thread = _PerThread()


@contextmanager
def shared_connections() -> Iterator[None]:
    """Let a few quick reads of a store share a connection, though not a transaction.

    Never keep one longer: an agent that exits while a reader is open leaves its WAL behind.
    """
    outer = _thread.shared
    with ExitStack() as held:
        _thread.shared = outer or _Shared({}, held)
        try:
            yield
        finally:
            _thread.shared = outer


_stores: weakref.WeakValueDictionary[Path, Store] = weakref.WeakValueDictionary()
_stores_lock = threading.Lock()


def open_store(files: Files, path: Path) -> Store:
    """The store at a path. Raises `Unreadable` when it is missing or may not be opened."""
    real = files.admit(path)
    with _stores_lock:
        return _stores.setdefault(real, Store(path, real))


def outline(db: Database) -> tuple[dict[str, str], str, bool]:
    """The tables, the version that the store claims, and whether it never had a table."""
    present, version = db.tables(), None
    if "version" in db.columns("schema_version"):
        version = db.value("SELECT version FROM schema_version LIMIT 1")
    elif {"key", "value"} <= db.columns("metadata"):
        version = db.value("SELECT value FROM metadata WHERE key = 'schema_version'")
    return present, as_text(version), not present and not db.value("PRAGMA schema_version")


def sample(
    db: Database, table: str, sql: str, names: Sequence[str], rows: int
) -> tuple[list[Any], list[Any]]:
    """The rows at each end of a table, found by row id so that its size does not matter."""
    words = " ".join(sql.upper().split())
    has_rowid = not words.startswith("CREATE VIEW") and "WITHOUT ROWID" not in words
    listed = ", ".join(["rowid" if has_rowid else "0", *(f'"{name}"' for name in names)])
    select, size = f'SELECT {listed} FROM "{table}"', rows if names else 1
    if not has_rowid:
        return [], db.all(f"{select} LIMIT ?", [size])
    newest = db.all(f"{select} ORDER BY rowid DESC LIMIT ?", [size])
    earlier = f"{select} WHERE rowid < ? ORDER BY rowid LIMIT ?"
    return newest, db.all(earlier, [newest[-1][0], size]) if newest else []
