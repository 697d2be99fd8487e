"""Walk a profile's logs once, in the background, and after that only what is appended."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, Generic, NamedTuple, TypeVar

from hermes.portal.readers.logs.blocks import Block, blocks
from hermes.portal.readers.logs.files import LogFile, LogFolder, log_files, open_log
from hermes.portal.readers.state_db.writer_zone import writer_zone
from hermes.portal.sources.background import SMALL_SHARE, Steps, finished
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile

P = TypeVar("P")
R = TypeVar("R")

MAX_BYTES = 256_000_000  # of one profile, the last written first; Hermes keeps about 110 MB at most
_SMALL_BYTES = 4_000_000  # a request waits for this much, so that its page is whole at once
_PATIENCE_SECONDS = 2.0
_MARK_BYTES = 256


class Scanned(NamedTuple, Generic[P]):
    """One file: what was taken from each of its blocks, from byte `start` on."""

    file: LogFile
    parts: tuple[P, ...] = ()
    start: int = 0
    problem: Unreadable | None = None


@dataclass(frozen=True)
class _Progress(Generic[P]):
    scanned: Scanned[P]
    resume: int  # the start of the last block, which may yet grow
    settled: int  # how many parts lie before it
    mark: bytes  # the file's first bytes and those before `resume`, to notice a rewrite


class LogScan(ABC, Generic[P, R]):
    """A file is known by its inode, so a rotation costs no second reading."""

    def __init__(self, context: Context, profile: Profile) -> None:
        self.context, self.profile = context, profile
        self.zone = writer_zone(context, profile).info
        self._files: dict[object, _Progress[P]] = {}
        self._done: tuple[LogFolder, R] | None = None
        self._bytes_read = self._bytes_to_read = 0

    @abstractmethod
    def take(self, block: Block, before: P | None, /) -> P:
        """What to keep of a block, given what was kept of the one before."""

    @abstractmethod
    def gather(self, folder: LogFolder, files: Sequence[Scanned[P]]) -> Generator[None, None, R]:
        """The result for all files, the last written first."""

    def listing(self) -> LogFolder:
        """The files to walk."""
        return log_files(self.context, self.profile)

    @property
    def fraction(self) -> float | None:
        """How far a first or a long pass has got."""
        if (
            not self.context.jobs.is_running(self)
            or self._done
            and self._bytes_to_read <= _SMALL_BYTES
        ):
            return None
        return min(self._bytes_read / max(self._bytes_to_read, 1), 0.99)

    def latest(self, wait: bool = False) -> tuple[R | None, bool]:
        """The newest result, and whether a newer one is on its way."""
        context = self.context
        folder = self.listing()
        zone = writer_zone(context, self.profile).info
        if zone != self.zone and not context.jobs.is_running(self):
            self.zone, self._files, self._done = zone, {}, None  # every time that was read is wrong
        for _ in range(2):  # a pass that was under way may have begun too early
            if self._done and self._done[0] == folder:
                break
            patience = _PATIENCE_SECONDS if self._unread(folder) <= _SMALL_BYTES else 0.0
            if context.skims and not (patience or wait):
                return self._done and self._done[1], True
            job = context.jobs.start(self, partial(self._steps, folder), SMALL_SHARE)
            if not finished(job, None if wait or context.patient else patience):
                return self._done and self._done[1], True
            if isinstance(job.exception(), CancelledError):  # by a refresh
                return self._done and self._done[1], True
            job.result()
        return self._done and self._done[1], False

    def _unread(self, folder: LogFolder) -> int:
        read = {key: each.scanned.file.size for key, each in self._files.items()}
        return sum(abs(e.size - read.get(e.identity, 0)) for e in folder.files if not e.packed)

    def _steps(self, folder: LogFolder) -> Steps:
        self._bytes_read, self._bytes_to_read = 0, min(self._unread(folder), MAX_BYTES)
        room, kept, files = MAX_BYTES, {}, list[Scanned[P]]()
        for file in sorted(folder.files, key=lambda each: -each.modified):
            start = file.size if file.packed else max(0, file.size - room)
            room -= file.size - start
            try:
                if start and start == file.size:
                    files.append(Scanned(file, start=start))
                    continue
                kept[file.identity] = progress = yield from self._read(file, start)
                files.append(progress.scanned)
            except Unreadable as error:
                files.append(Scanned(file, problem=error.again()))
        result = yield from self.gather(folder, files)
        self._files, self._done = kept, (folder, result)

    def _read(self, file: LogFile, start: int) -> Generator[None, None, _Progress[P]]:
        known = self._files.get(file.identity)
        was = known.scanned.file if known else None
        if known and was and (was.size, was.modified) == (file.size, file.modified):
            scanned = known.scanned._replace(file=file)
            return _Progress(scanned, known.resume, known.settled, known.mark)
        with open_log(self.context.files, file) as opened:
            parts, resume = list[P](), start
            # Past the limit, the oldest part is dropped by starting over, and that seldom.
            grew = (
                known
                and was
                and file.size > was.size
                and start - known.scanned.start < MAX_BYTES / 8
            )
            if known and grew and _mark(opened, known.resume) == known.mark:
                parts += known.scanned.parts[: known.settled]
                start, resume = known.scanned.start, known.resume
            settled = len(parts)
            for block in blocks(opened, resume, file.size, mid_record=not parts):
                start = start if parts else block.start
                parts.append(self.take(block, parts[-1] if parts else None))
                self._bytes_read += block.end - block.start
                if not block.is_last:
                    resume, settled = block.end, len(parts)
                yield
            scanned = Scanned(file, tuple(parts), start)
            return _Progress(scanned, resume, settled, _mark(opened, resume))


def _mark(file: BinaryIO, position: int) -> bytes:
    size = min(position, _MARK_BYTES)
    file.seek(0)
    opening = file.read(size)
    file.seek(position - size)
    return opening + file.read(size)
