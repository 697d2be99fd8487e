"""Find a profile's log files, and read one from its end, a page at a time."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries, signature
from hermes.portal.sources.home import Profile, user_home

PAGE_BYTES = 200_000
_LEAD_BYTES = 8192  # enough to hold the start of any secret that a page begins inside
_LOG_NAME = re.compile(r".*\.log(?:\..*)?", re.I | re.S)
_LIBRARY_NAME = re.compile(r"(?:hermes|backup|action-backup).*\.log", re.I | re.S)
_ROTATED = re.compile(r"(.*\.log)\.([0-9]{1,6})", re.I | re.S)
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Where a page may begin, best first: at a stamped record, at an unindented line, at any line.
_BOUNDARIES = tuple(re.compile(rf"\n(?={start})") for start in (r"\d{4}-\d\d-\d\d[ T]", r"\S", "."))


@dataclass(frozen=True)
class LogFile:
    name: str  # its id in the logs domain
    path: Path
    size: int
    modified: float
    inode: int = 0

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


@dataclass(frozen=True)
class LogPage:
    """The raw text between two byte positions. `lead` comes just before it, for masking."""

    text: str
    start: int
    end: int
    lead: str = ""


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
        files[name] = LogFile(name, path, status.st_size, status.st_mtime, status.st_ino)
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
        same = (each for each in entries(path.parent) if each.inode() == file.inode)
        path = next((Path(each.path) for each in same), path)
    try:
        with files.open(path, within=path.parent) as opened:
            yield opened
    except OSError as error:
        raise Unreadable.because(path, error) from None


def read_page(files: Files, path: Path, before: int | None = None) -> LogPage:
    """The page that ends at byte `before`, or with the file. Its `start` ends the page before."""
    try:
        with files.open(path, within=path.parent) as file:
            size = os.fstat(file.fileno()).st_size
            wide = _WIDE.get(file.read(2), "")
            end = size if before is None else min(before, size)
            end -= end % 2 if wide else 0
            start = max(0, end - PAGE_BYTES)
            origin = file.seek(max(0, start - _LEAD_BYTES))
            data = file.read(end - origin)
    except OSError as error:
        raise Unreadable.because(path, error) from None
    cut = start - origin
    if start:
        cut += _to_boundary(data[cut:], wide)
    return LogPage(_decode(data[cut:], wide), origin + cut, end, _decode(data[:cut], wide))


def _named(folder: Path, pattern: re.Pattern[str]) -> Iterator[Path]:
    # A dot opens the names of locks and of editors' copies.
    names = (entry.name for entry in entries(folder) if not entry.name.startswith("."))
    return (folder / name for name in names if pattern.fullmatch(name))


def _to_boundary(data: bytes, wide: str) -> int:
    """The bytes that belong to a record begun earlier, and so to the page before."""
    codec = wide or "latin-1"  # one character for each byte
    view = data.decode(codec, "replace")
    for boundary in _BOUNDARIES:
        # A boundary far in would leave the page nearly empty.
        if found := boundary.search(view, 0, len(view) // 2):
            return len(view[: found.end()].encode(codec))
    return 0


def _decode(data: bytes, wide: str) -> str:
    text = data.decode(wide or "utf-8", "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
