"""Find a profile's log files, and read one in blocks of whole records."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, signature
from hermes.portal.sources.home import Profile, user_home
from hermes.portal.text.log_records import (
    MAX_LINE_CHARS,
    NOT_TEXT,
    STAMPED_LINE,
    LogRecord,
    has_own_head,
    readable,
    record_of,
    record_spans,
    time_at,
)
from hermes.portal.text.mask import MARGIN, hide, mask
from hermes.portal.text.secret_search import find_secrets
from hermes.portal.text.secret_values import Secret

BLOCK_BYTES = 128_000
_LOG_NAME = re.compile(r".*\.log(?:\..*)?", re.I | re.S)
_LIBRARY_NAME = re.compile(r"(?:hermes|backup|action-backup).*\.log", re.I | re.S)
_ROTATED = re.compile(r"(.*\.log)\.([0-9]{1,6})", re.I | re.S)
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
# Blocks are found by their bytes, so a log cannot be decoded whole as other files are.
_CODECS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LAST_STAMP = re.compile(rf"(?s:.*)\n(?={STAMPED_LINE})")
_NEXT_STAMP = re.compile(rf"\n(?={STAMPED_LINE})")


@dataclass(frozen=True)
class LogFile:
    name: str  # its id in the logs domain
    path: Path
    size: int
    modified: float
    inode: int
    mode: int  # so that a change of permissions is noticed

    @property
    def identity(self) -> object:
        """What stays the same when it is rotated. Some shares give no file an inode."""
        return self.inode or self.name

    @property
    def rotation(self) -> tuple[str, int]:
        """The name that it was written under, and how many times it was rotated since."""
        found = _ROTATED.fullmatch(self.name)
        return (found[1], int(found[2])) if found else (self.name, 0)

    @property
    def order(self) -> tuple[bool, str, int]:
        """agent.log, which has every record, before the files that repeat it; oldest first."""
        family, turns = self.rotation
        return family != "agent.log", family, -turns

    @property
    def packed(self) -> bool:
        """A compressed file cannot be read from a position, so it is only listed."""
        return self.name.lower().endswith(_PACKED)


@dataclass(frozen=True)
class LogFolder:
    """`problem` is about the profile's own folder, and `problem.missing` when there is none."""

    path: Path
    files: tuple[LogFile, ...] = ()
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None
    skipped: tuple[Unreadable, ...] = ()  # what has a log's name and cannot be opened

    @property
    def problems(self) -> tuple[Unreadable, ...]:
        own = (self.problem,) if self.problem and not self.problem.missing else ()
        return own + self.skipped


def log_files(context: Context, profile: Profile) -> LogFolder:
    """The logs in `logs/`, and for the default profile Hermes's own in `~/Library/Logs`."""
    folder, problem = profile.path / "logs", None
    try:
        paths = list(_named(folder, _LOG_NAME))
    except Unreadable as error:
        paths, problem = [], error
    files: dict[str, LogFile] = {}
    notes, skipped = [], []
    if profile.is_root and not profile.other and (library := library_folder(context)):
        try:
            paths += _named(library, _LIBRARY_NAME)
        except Unreadable as error:
            notes += [] if error.missing else [f"{error}."]
    for path in paths:
        try:
            status = context.files.admit(path, within=path.parent).stat()
        except (Unreadable, OSError) as error:
            cause = error if isinstance(error, Unreadable) else Unreadable.because(path, error)
            # A folder is no log, and a link that leads elsewhere is refused on purpose.
            if os.path.isfile(path) or os.path.isdir(path):  # noqa: PTH112, PTH113
                notes.append(f"{cause}, so it is skipped.")
            elif not cause.missing:
                skipped.append(cause.again())
            continue
        name = f"Library/{path.name}" if path.name in files else path.name
        files[name] = LogFile(
            name, path, status.st_size, status.st_mtime, status.st_ino, status.st_mode
        )
    return LogFolder(folder, tuple(files.values()), tuple(notes), problem, tuple(skipped))


def library_folder(context: Context) -> Path | None:
    """Where launchd jobs on macOS tend to log."""
    return None if context.options.demo else user_home(context.env) / "Library" / "Logs"


@contextmanager
def open_log(files: Files, file: LogFile) -> Iterator[BinaryIO]:
    """The listed file, even if it has been rotated since. Raises `Unreadable`."""
    if file.packed:
        raise Unreadable(file.path, "it is compressed")
    path = file.path
    if file.inode and ((found := signature(path)) is None or found.inode != file.inode):
        same = (entry for entry in entries(path.parent) if entry.inode() == file.inode)
        path = next((Path(entry.path) for entry in same), path)
    try:
        with files.open(path, within=path.parent) as opened:
            yield opened
    except OSError as error:
        raise Unreadable.because(path, error) from None


def last_text(files: Files, path: Path) -> str:
    """The masked end of any file of output. Raises `Unreadable`."""
    try:
        with files.open(path, within=path.parent) as file:
            size = file.seek(0, os.SEEK_END)
            # An even position, so that UTF-16 is not cut inside a character.
            block = block_between(file, max(0, size - BLOCK_BYTES) // 2 * 2, size)
    except OSError as error:
        raise Unreadable.because(path, error) from None
    return readable(hide(block.text, block.secrets, block.first, block.last))


def _named(folder: Path, pattern: re.Pattern[str]) -> Iterator[Path]:
    # A dot opens the names of locks and of editors' copies.
    names = (entry.name for entry in entries(folder) if not entry.name.startswith("."))
    return (folder / name for name in names if pattern.fullmatch(name))


@dataclass
class Block:
    """`text[first:last]` is the block. The rest is there for secrets that cross its ends."""

    text: str
    first: int
    last: int
    start: int  # in bytes, like `end`
    end: int
    codec: str
    is_last: bool

    def __post_init__(self) -> None:
        self._measured = self.first, self.start

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return list(record_spans(self.text, self.first, self.last))

    def span(self, number: int) -> tuple[int, int]:
        """Empty when the file was rewritten, and the record is gone."""
        return self.spans[number] if number < len(self.spans) else (self.last, self.last)

    def spans_holding(self, texts: Sequence[str]) -> Iterator[tuple[int, int]]:
        """Faster than `spans`, as it splits only the text between the stamps around a match."""
        text, position, last = self.text, self.first, self.last
        for hit in sorted(at for wanted in texts for at in _places(text, wanted, position, last)):
            if hit < position:
                continue
            line_end = found if (found := text.find("\n", hit, last)) >= 0 else last
            before = _LAST_STAMP.match(text, position, line_end)
            after = _NEXT_STAMP.search(text, hit, last)
            begin, position = before.end() if before else position, after.end() if after else last
            for span in record_spans(text, begin, position):
                if any(text.find(wanted, *span) >= 0 for wanted in texts):
                    yield span

    def record(self, span: tuple[int, int], zone: tzinfo | None) -> LogRecord:
        if has_own_head(self.text, span[0]) and not self._holds_private_key:
            return record_of(mask(self.text[slice(*span)]), zone)
        # Here a secret can span several records.
        return record_of(hide(self.text, self.secrets, *span), zone)

    def last_time(self, zone: tzinfo | None) -> float | None:
        """That of its last line with a stamp."""
        line = _LAST_STAMP.match(self.text, self.first, self.last)
        return time_at(self.text, line.end() if line else self.first, zone)

    def position(self, index: int) -> int:
        """The byte at which a character lies. It is cheapest when asked in rising order."""
        known, byte = self._measured if index >= self._measured[0] else (self.first, self.start)
        self._measured = index, byte + _size(self.text[known:index], self.codec)
        return self._measured[1]

    def faults(self) -> tuple[str, ...]:
        body = self.text[self.first : self.last]
        found = {
            "bytes": not body.isascii() and NOT_TEXT.search(body),
            "unfinished": self.is_last and body[-1:] not in "\r\n",
            "long": max(map(len, body.replace("\0", "").split("\n"))) > MAX_LINE_CHARS,
        }
        return tuple(fault for fault, present in found.items() if present)

    @cached_property
    def secrets(self) -> list[Secret]:
        return find_secrets(self.text)

    @cached_property
    def _holds_private_key(self) -> bool:
        return "PRIVATE KEY" in self.text


def blocks(file: BinaryIO, start: int, end: int, mid_record: bool = False) -> Iterator[Block]:
    """From byte `start` to byte `end`. With `mid_record`, from the first line after `start`."""
    mark, codec = _encoding(file)
    start = max(start, mark)
    start, end = (start, end) if codec == "utf-8" else (start - start % 2, end - end % 2)
    while start < end:
        file.seek(start)
        data = file.read(min(BLOCK_BYTES, end - start))
        if not (body := _decode(data, codec)):
            return
        if mid_record and start > mark:
            stamp = _NEXT_STAMP.search(body)
            start += _size(body[: stamp.end() if stamp else body.find("\n") + 1], codec)
            mid_record = False
            continue
        mid_record, stop = False, start + _size(body, codec)
        if len(data) == BLOCK_BYTES:
            stamp = _LAST_STAMP.match(body)
            spans = record_spans(body, stamp.end() if stamp else 0, len(body))
            # A record longer than a block is cut at a line, or anywhere if it has none.
            cut = max(spans, default=(0, 0))[0] or body.rfind("\n") + 1 or len(body)
            stop = start + _size(body[:cut], codec)
        yield block_between(file, start, stop, is_last=len(data) < BLOCK_BYTES or stop >= end)
        start = stop


def block_between(file: BinaryIO, start: int, end: int, is_last: bool = False) -> Block:
    mark, codec = _encoding(file)
    start = max(start, mark)
    origin = file.seek(max(mark, start - MARGIN))
    sizes = start - origin, end - start, MARGIN
    lead, body, rest = (_decode(file.read(size), codec) for size in sizes)
    return Block(lead + body + rest, len(lead), len(lead + body), start, end, codec, is_last)


def _places(text: str, wanted: str, start: int, end: int) -> Iterator[int]:
    while (start := text.find(wanted, start, end)) >= 0:
        yield start
        start += len(wanted) or 1


def _encoding(file: BinaryIO) -> tuple[int, str]:
    """The size of its byte-order mark, and its codec."""
    file.seek(0)
    opening = file.read(3)
    marked = ((len(mark), codec) for mark, codec in _CODECS.items() if opening.startswith(mark))
    return next(marked, (0, "utf-8"))


# Both keep bad bytes, so that characters can be counted back into bytes.
def _decode(data: bytes, codec: str) -> str:
    if codec == "utf-8":
        return data.decode(codec, "surrogateescape")
    return data[: len(data) // 2 * 2].decode(codec, "surrogatepass")


def _size(text: str, codec: str) -> int:
    return len(text.encode(codec, "surrogateescape" if codec == "utf-8" else "surrogatepass"))
