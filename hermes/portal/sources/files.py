"""The one way to open and list plain files: regular ones, never a credential, never too much."""

import codecs
import json
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple, TypeVar

from hermes.core.skill_trees import PRUNED
from hermes.portal.model import Source
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Home, Profile, exists
from hermes.portal.text.numbers import byte_size

if sys.platform == "win32":
    from hermes.portal.sources import windows

_NAMES = re.compile(
    r"\.env(?:\..*)?|\.envrc|\.op\.env|auth\.(?:json|lock)|credentials|\.git-credentials"
    r"|(?:\.anthropic_oauth|nous_auth|google_(?:token|oauth_pending|client_secret)|slack_tokens"
    r"|webhook_subscriptions|bws_cache|feishu_comment_pairing|honcho|mem0|processes"
    r"|request_dump_.*)\.json|vault\.key|vault\.json\.enc"
    r"|\.?npmrc|\.copilot_jwt\.json|teams_pipeline_store\.json|google_chat_user_.*"
    r"|photon-sidecar\.json|node_token\.json|bws_cache\.enc\.json|(?:config\.yaml|auth\.json)\..+",
    re.I | re.S,
)
_FOLDERS = (
    *("auth", "credentials", "mcp-tokens", "pairing", "platforms", "home", "pastes"),
    *("whatsapp/session", "matrix/store", "weixin/accounts", "hindsight/config.json"),
    *("webapp", "proxy", "vault", "chrome-debug", "bot-desktop", "browser_auth"),
    *("browser_profiles", "browser-profiles", "browser-profile"),
    *("google_chat_user_tokens", "google_chat_user_oauth_pending"),
    *(".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".config/gh", ".config/gcloud"),
)
_FOLDER_TOPS = {folder: folder.partition("/")[0] for folder in _FOLDERS}
_A_HOME = r"(?:profiles/[^/]+/)?(?:state-snapshots/[^/]+/)?"
_IN_FOLDERS = re.compile(rf"{_A_HOME}(?:{'|'.join(map(re.escape, _FOLDERS))})(?:/|$)", re.I)
_CONFIG = re.compile(rf"{_A_HOME}config\.yaml", re.I)
_RECHECK_SECONDS = 2.0


def is_credential(relative: PurePath) -> bool:
    """Judge a path relative to a home, such as a member of a backup."""
    return bool(_NAMES.fullmatch(relative.name) or _IN_FOLDERS.match(relative.as_posix()))


class Credentials:
    """Judges a file by its name, by where it really lies, and by its inode (for hard links)."""

    def __init__(self, profiles: Callable[[], list[Profile]], notes: Path | None) -> None:
        self._profiles, self._notes = profiles, notes
        self._checked = -_RECHECK_SECONDS
        # Each ends in a separator.
        self._roots: list[str] = []
        self._homes: list[str] = []
        self._folders: list[str] = []
        self._inodes: dict[tuple[int, int], str] = {}

    def forget(self) -> None:
        self._checked = -_RECHECK_SECONDS

    def holds_secrets(self, asked: Path, real: str, status: os.stat_result | None) -> bool:
        if time.monotonic() - self._checked > _RECHECK_SECONDS:
            self._survey()
        if _NAMES.fullmatch(name := asked.name) or _NAMES.fullmatch(real.rpartition(os.sep)[2]):
            return True
        # config.yaml is read for named keys only, so it may not be opened from anywhere else.
        as_config = name == "config.yaml" and any(
            map(_CONFIG.match, _below([*self._roots, *self._homes], str(asked)))
        )
        known = status and self._inodes.get((status.st_dev, status.st_ino))
        if known and not (as_config and known == "config.yaml"):
            return True
        for inside in _below(self._homes, real):
            # Hermes keeps passwords in `vault/`, but an operator may have named it as their notes.
            if inside.startswith("vault/") and self._notes and asked.is_relative_to(self._notes):
                continue
            if _IN_FOLDERS.match(inside) or (_CONFIG.match(inside) and not as_config):
                return True
        return bool(_below(self._folders, real))

    def _survey(self) -> None:
        homes, folders, inodes = [], [], {}
        for profile in (profiles := self._profiles()):
            home = Path(os.path.realpath(profile.path))
            homes.append(_opening(home))
            try:
                names = os.listdir(profile.path)  # noqa: PTH208
                present = {name.lower() for name in names}
            except OSError:  # a folder that cannot be listed may still be passed through
                names, present = [], set(_FOLDER_TOPS.values())
            for folder in (home / name for name, top in _FOLDER_TOPS.items() if top in present):
                # A link or a Windows junction, at any step of the way, keeps it somewhere else.
                if (real := Path(os.path.realpath(folder))) != folder:
                    folders.append(_opening(real))
            for name in names:
                if _NAMES.fullmatch(name) or _CONFIG.match(name):
                    with suppress(OSError):
                        path = profile.path / name
                        inodes[_identity(path, signature(path))] = name
        self._homes, self._folders, self._inodes = homes, folders, inodes
        self._roots = [_opening(profile.path) for profile in profiles if profile.is_root]
        self._checked = time.monotonic()


@lru_cache(maxsize=1024)
def _identity(path: Path, _version: "Signature | None") -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _opening(folder: Path | str) -> str:
    return str(folder).rstrip(os.sep) + os.sep


def _below(folders: list[str], path: str) -> list[str]:
    """The path relative to each folder that holds it, with forward slashes."""
    return [path[len(folder) :].replace(os.sep, "/") for folder in filter(path.startswith, folders)]


def _followed(path: str) -> tuple[str, os.stat_result]:
    """Where a path really leads. A folder is followed once for all its files."""
    folder, _, name = path.rpartition(os.sep)
    if sys.platform != "win32" and folder and name.strip("."):
        status = os.lstat(path)
        if not stat.S_ISLNK(status.st_mode):
            return _opening(_real_folder(folder, version_of(folder))) + name, status
    status = os.stat(path)  # noqa: PTH116
    return os.path.realpath(path), status


@lru_cache(maxsize=256)
def _real_folder(folder: str, _version: object) -> str:
    return _followed(folder)[0]


MAX_FILE_BYTES = 10_000_000
_PAUSE_SECONDS, _LONGEST_WAIT_SECONDS = 0.05, 2.0
_WRITTEN_IN_PLACE = re.compile(r"\.(?:db|log|jsonl|sqlite)[^\\/]*$|[*?<>\0]", re.I)
_LEADS_ELSEWHERE = 0x20000000  # in the tag of a link or junction, but not of a OneDrive file
_CLOCK_TICK_NS = 20_000_000
# Without O_NONBLOCK, a named pipe put in a file's place would hang the reader.
READ_FLAGS = sum(
    getattr(os, flag, 0) for flag in ("O_RDONLY", "O_NONBLOCK", "O_NOFOLLOW", "O_BINARY")
)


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

    def __init__(
        self,
        home: Home,
        profiles: Callable[[], list[Profile]] | None = None,
        notes: Path | None = None,
    ) -> None:
        self.credentials = Credentials(profiles or home.profiles, notes)

    def admit(self, path: Path, within: Path | None = None) -> Path:
        """Return where the file really lies, if it may be opened."""
        return Path(self._admitted(path, within))

    def _admitted(self, path: Path, within: Path | None) -> str:
        try:
            real, status = _followed(str(path))
        except (OSError, ValueError) as error:
            raise Unreadable.because(path, error) from None
        # A real path holds no link, so the first test can pass only if `within` is real too.
        if within and not (
            real.startswith(_opening(within)) or real.startswith(_opening(os.path.realpath(within)))
        ):
            raise Unreadable(path, f"it is a link that leaves {within}")
        if self.credentials.holds_secrets(path, real, status):
            raise Unreadable(path, "it leads to a file that holds credentials")
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable(path, "it is not a regular file")
        return real

    def open(self, path: Path, within: Path | None = None) -> BinaryIO:
        real = self._admitted(path, within)
        try:
            if sys.platform == "win32":
                return os.fdopen(windows.open_shared(Path(real)), "rb")
            return os.fdopen(os.open(real, READ_FLAGS), "rb")
        except OSError as error:
            raise Unreadable.because(path, error) from None

    def read_bytes(
        self, path: Path, limit: int = MAX_FILE_BYTES, within: Path | None = None
    ) -> bytes:
        try:
            with self._between_saves(path), self.open(path, within) as file:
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

    def _between_saves(self, path: Path) -> AbstractContextManager[None]:
        """Where a read could make a save fail, wait for a pause in saves, and hold off the next."""
        if sys.platform == "win32" and (found := _listed(path)):
            real = _opening(os.path.realpath(path.parent)) + path.name
            if not self.credentials.holds_secrets(path, real, None):
                give_up = time.monotonic() + _LONGEST_WAIT_SECONDS
                while (
                    abs(time.time() - found.modified) < _PAUSE_SECONDS
                    and time.monotonic() < give_up
                ):
                    time.sleep(_PAUSE_SECONDS / 4)
                    found = signature(path) or found
                return windows.writers_waiting(path)
        return nullcontext()


def _listed(path: Path | str) -> Signature | None:
    """On Windows, the signature of a plain file that is saved whole, taken without opening it."""
    # The folder's entry lags behind a file that is held open and written to. A name with a
    # wildcard would find another file.
    if sys.platform == "win32" and not _WRITTEN_IN_PLACE.search(str(path)):
        found = windows.listed(path)
        if not found.attributes & (
            stat.FILE_ATTRIBUTE_DIRECTORY | stat.FILE_ATTRIBUTE_REPARSE_POINT
        ):
            return Signature(0, found.size, found.modified_ns, found.modified_ns)
    return None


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


def is_link(entry: os.DirEntry[str]) -> bool:
    """A symbolic link, or a Windows junction, which Python takes for a plain folder."""
    if sys.platform == "win32":
        return bool(entry.stat(follow_symlinks=False).st_reparse_tag & _LEADS_ELSEWHERE)
    return entry.is_symlink()


def is_plain_folder(entry: os.DirEntry[str]) -> bool:
    return not is_link(entry) and entry.is_dir()


def signature(path: Path | str) -> Signature | None:
    """None when the file is not there."""
    try:
        if found := _listed(path):
            return found
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    # On Windows, `st_ctime` is when the file was created.
    changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    return Signature(status.st_ino, status.st_size, status.st_mtime_ns, changed)


def version_of(path: Path | str) -> object:
    """A file written this very moment has a version that equals no other."""
    found = signature(path)
    return object() if found and found.is_fresh else found


def is_fresh(stamp_ns: int) -> bool:
    """A file written this very moment could change again without its stamp moving."""
    return 0 <= time.time_ns() - stamp_ns < _CLOCK_TICK_NS


def source(label: str, path: Path, detail: str = "") -> Source:
    return Source(label, str(path), exists(path), detail)


MAX_FILES = 5000


class FolderFile(NamedTuple):
    relative: str
    size: int | None  # None for a link that does not lead to a file
    modified: float | None


@dataclass(frozen=True)
class Listing:
    files: tuple[FolderFile, ...]
    problems: tuple[Unreadable, ...]
    cut: bool  # there are more than MAX_FILES


def list_files(
    folder: Path, pruned: Collection[str] = PRUNED, visit: Callable[[str], object] = len
) -> Listing:
    """Every file below a folder, in the order of its path's parts. Folder links are not entered."""
    files, problems = list[FolderFile](), list[Unreadable]()
    waiting = [(str(folder), "")]
    while waiting and len(files) <= MAX_FILES:
        path, prefix = waiting.pop()
        visit(path)
        try:
            found = [entry for entry in entries(Path(path)) if entry.name not in pruned]
        except Unreadable as error:
            problems.append(error.again())
            continue
        for entry in found:
            if is_plain_folder(entry):
                waiting.append((entry.path, f"{prefix}{entry.name}/"))
            elif len(files) <= MAX_FILES:
                visit(entry.path)
                files.append(_describe(entry, prefix))
    files.sort(key=lambda file: file.relative.split("/"))
    return Listing(tuple(files[:MAX_FILES]), tuple(problems), len(files) > MAX_FILES)


def _describe(entry: os.DirEntry[str], prefix: str) -> FolderFile:
    try:
        status = entry.stat()
        size = status.st_size if entry.is_file() else None
    except OSError:
        return FolderFile(prefix + entry.name, None, None)
    return FolderFile(prefix + entry.name, size, status.st_mtime)


T = TypeVar("T")

SAMPLED_FILES = 200


def sample(items: list[T]) -> list[T]:
    """All of a few; of many, the first, the last, and others at even distances."""
    if len(items) <= SAMPLED_FILES:
        return items
    return [items[n * (len(items) - 1) // (SAMPLED_FILES - 1)] for n in range(SAMPLED_FILES)]
