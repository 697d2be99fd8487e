"""Read a profile's MEMORY.md and USER.md, and count them as Hermes does."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hermes.portal.readers.config import Config, read_config
from hermes.portal.readers.values import as_flag, as_int
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, entries, signature
from hermes.portal.sources.home import Profile

DELIMITER = "\n§\n"
MAX_MEMORY_BYTES = 1_000_000
FULL_PERCENT = 95
LOOSE_SEPARATOR = "a § stands alone inside an entry; only an exact § line separates entries"


@dataclass(frozen=True)
class Kind:
    key: str
    file_name: str
    about: str
    default_limit: int
    limit_setting: str
    switch_setting: str


KINDS = (
    Kind(
        "memory",
        "MEMORY.md",
        "What the agent has learnt about its work",
        2200,
        "memory.memory_char_limit",
        "memory.memory_enabled",
    ),
    Kind(
        "user",
        "USER.md",
        "What the agent knows about its user",
        1375,
        "memory.user_char_limit",
        "memory.user_profile_enabled",
    ),
)


@dataclass(frozen=True)
class Memories:
    """The content of one file, or of an old copy of it."""

    entries: tuple[str, ...] = ()
    chars: int = 0
    repeats: int = 0  # exact repeats, which Hermes drops
    bad_encoding: str = ""  # where it stops being UTF-8

    @property
    def loose_separator(self) -> bool:
        """An editor has put spaces beside a §, which joins two entries."""
        return any(line.strip() == "§" for entry in self.entries for line in entry.split("\n"))


@dataclass(frozen=True)
class MemoryFile:
    """A file that exists. With a `problem` it has no entries, and its size is unknown."""

    profile: str
    kind: Kind
    path: Path
    content: Memories
    limit: int
    limit_is_default: bool
    enabled: bool
    modified: float | None
    problem: Unreadable | None = None
    notes: Sequence[str] = ()

    @property
    def id(self) -> str:
        return f"{self.profile}/{self.kind.key}"

    @property
    def entries(self) -> tuple[str, ...]:
        return self.content.entries

    @property
    def chars(self) -> int | None:
        return None if self.problem else self.content.chars

    @property
    def percent(self) -> int | None:
        """Rounded down and capped at 100, as the agent sees it."""
        if self.chars is None:
            return None
        return min(100, 100 * self.chars // self.limit) if self.limit > 0 else 0

    @property
    def share(self) -> float | None:
        """The percentage as a fraction, for a gauge."""
        return None if self.percent is None else self.percent / 100

    @property
    def is_full(self) -> bool:
        return (self.percent or 0) >= FULL_PERCENT


@dataclass(frozen=True)
class MemoryFolder:
    """What lies in a profile's `memories`, by name only."""

    profile: str
    path: Path
    locks: int = 0
    unread: Sequence[str] = ()  # Markdown files that Hermes does not load
    problem: Unreadable | None = None


def memory_folder(profile: Profile) -> Path:
    return profile.path / "memories"


def memory_files(context: Context, profile: Profile) -> list[MemoryFile]:
    """MEMORY.md, then USER.md; one that was never written is left out. It never raises."""
    config = read_config(context, profile.path)
    found = (_read(context, profile, kind, config) for kind in KINDS)
    return [each for each in found if each]


def survey_folder(profile: Profile) -> MemoryFolder:
    path = memory_folder(profile)
    try:
        names = [each.name for each in entries(path) if not each.name.startswith(".")]
    except Unreadable as error:
        return MemoryFolder(profile.name, path, problem=error)
    # Where the file system ignores case, memory.md is MEMORY.md.
    loaded = {signature(path / kind.file_name) for kind in KINDS} | {None}
    markdown = (name for name in names if name.lower().endswith(".md"))
    unread = [name for name in markdown if signature(path / name) not in loaded]
    return MemoryFolder(profile.name, path, sum(name.endswith(".lock") for name in names), unread)


def parse_memories(data: bytes) -> Memories:
    written = [entry for piece in decode(data).split(DELIMITER) if (entry := piece.strip())]
    kept = tuple(dict.fromkeys(written))
    return Memories(kept, len(DELIMITER.join(kept)), len(written) - len(kept), _bad_encoding(data))


def _bad_encoding(data: bytes) -> str:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            return "it was saved as UTF-16"
        line = data.count(b"\n", 0, error.start) + 1
        return f"the byte {data[error.start]:02X} on line {line:,} is not UTF-8"
    return ""


def _parse_file(files: Files, path: Path) -> Memories:
    return parse_memories(files.read_bytes(path, MAX_MEMORY_BYTES))


def _read(context: Context, profile: Profile, kind: Kind, config: Config) -> MemoryFile | None:
    path = memory_folder(profile) / kind.file_name
    content, problem = Memories(), None
    try:
        content = context.cached(path, _parse_file)
    except Unreadable as error:
        if error.missing and not os.path.lexists(path):
            return None
        problem = Unreadable(path, "it is a link to nothing") if error.missing else error
    configured = config.get(kind.limit_setting)
    limit = as_int(configured)
    notes = [f"{path}: {LOOSE_SEPARATOR}."] if content.loose_separator else []
    if config.problem:
        notes.append(f"{config.problem}, so the default limits apply.")
    elif configured is not None and limit is None:
        notes.append(
            f"{config.path}: {kind.limit_setting} is not a number, so the default is used."
        )
    stamp = signature(path)
    return MemoryFile(
        profile.name,
        kind,
        path,
        content,
        kind.default_limit if limit is None else limit,
        limit is None,
        as_flag(config.get(kind.switch_setting), True),
        stamp.modified if stamp else None,
        problem,
        tuple(notes),
    )
