"""The one door to plain files: regular files only, never a credential, never too much."""

import codecs
import json
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hermes.portal.model import Source
from hermes.portal.sources.credentials import Credentials
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Home, Profile, exists
from hermes.portal.text.numbers import byte_size

MAX_FILE_BYTES = 10_000_000
_CLOCK_TICK_NS = 20_000_000
# Without O_NONBLOCK, a named pipe put in a file's place would hang the reader.
READ_FLAGS = sum(getattr(os, e, 0) for e in ("O_RDONLY", "O_NONBLOCK", "O_NOFOLLOW", "O_BINARY"))


class Signature(NamedTuple):
    """What changes when a file does."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @property
    def modified(self) -> float:
        return self.modified_ns / 1e9

    @property
    def is_fresh(self) -> bool:
        return is_fresh(self.changed_ns)


class Files:
    """Every method raises `Unreadable`. `within` refuses a link that leaves that tree."""

    def __init__(self, home: Home, profiles: Callable[[], list[Profile]] | None = None) -> None:
        self.credentials = Credentials(home, profiles or home.profiles)

    def admit(self, path: Path, within: Path | None = None) -> Path:
        """Return where the file really lies, if it may be opened."""
        try:
            path.stat()  # most files that are looked for are missing, and this says so soonest
            real = Path(os.path.realpath(path))
            status = real.stat()
        except (OSError, ValueError) as error:
            raise Unreadable.because(path, error) from None
        if within and not real.is_relative_to(os.path.realpath(within)):
            raise Unreadable(path, f"it is a link that leaves {within}")
        if self.credentials.holds_secrets(path, real, status):
            raise Unreadable(path, "it leads to a file that holds credentials")
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable(path, "it is not a regular file")
        return real

    def open(self, path: Path, within: Path | None = None) -> BinaryIO:
        real = self.admit(path, within)
        try:
            return os.fdopen(os.open(real, READ_FLAGS), "rb")
        except OSError as error:
            raise Unreadable.because(path, error) from None

    def read_bytes(
        self, path: Path, limit: int = MAX_FILE_BYTES, within: Path | None = None
    ) -> bytes:
        try:
            with self.open(path, within) as file:
                size = os.fstat(file.fileno()).st_size
                if size > limit:
                    raise Unreadable(path, f"it is larger than the limit of {byte_size(limit)}")
                return file.read(size)
        except OSError as error:
            raise Unreadable.because(path, error) from None

    def read_text(self, path: Path, limit: int = MAX_FILE_BYTES, within: Path | None = None) -> str:
        return decode(self.read_bytes(path, limit, within))

    def read_json(self, path: Path, limit: int = MAX_FILE_BYTES) -> Any:
        try:
            return json.loads(self.read_text(path, limit), strict=False)
        except ValueError as error:
            raise Unreadable(path, f"it is not valid JSON ({error})") from None
        except RecursionError:
            raise Unreadable(path, "its JSON is nested too deeply") from None


def decode(data: bytes) -> str:
    """Text as people save it: any BOM, any line ending, and bad bytes replaced."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries by name. Raises `Unreadable`."""
    try:
        with os.scandir(folder) as found:
            return sorted(found, key=lambda entry: entry.name)
    except (OSError, ValueError) as error:
        raise Unreadable.because(folder, error) from None


def signature(path: Path | str) -> Signature | None:
    """None when the file is not there."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return Signature(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_fresh(stamp_ns: int) -> bool:
    """A file written this very moment could change again without its stamp moving."""
    return 0 <= time.time_ns() - stamp_ns < _CLOCK_TICK_NS


def source(label: str, path: Path, detail: str = "") -> Source:
    return Source(label, str(path), exists(path), detail)
