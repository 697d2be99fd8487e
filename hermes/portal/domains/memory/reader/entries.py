"""Read a profile's MEMORY.md and USER.md, and count them as Hermes does."""

import codecs
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.sources.config import Config, read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode, entries, signature
from hermes.portal.sources.gateway import modified_at
from hermes.portal.sources.home import Profile
from hermes.portal.sources.release import Release, release_of
from hermes.portal.text.mask import mask
from hermes.portal.text.values import as_int

DELIMITER = "\n§\n"
MAX_MEMORY_BYTES = 1_000_000
FULL_PERCENT = 95
_BLOCKED = " blocked at load time: "
_NUDGE = "memory.nudge_interval"


class Kind(NamedTuple):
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
    has_mark: bool = False  # a byte order mark, for which 0.19 withholds the first entry
    untidy: bool = False  # not as Hermes would write it, which stops 0.19 from editing it

    @cached_property
    def keys(self) -> Sequence[str]:
        """An id for each entry that does not depend on its position, and tells of no secret."""
        found = dict[str, None]()
        for text in map(mask, self.entries):
            key = _key(text)
            found[f"{key}-{len(found) + 1}" if key in found else key] = None
        return list(found)

    def number_of(self, key: str) -> int | None:
        """By position, by id, or by the id that an entry had before words were added to it."""
        if re.fullmatch("[1-9][0-9]{0,7}", key):
            return int(key) if int(key) <= len(self.entries) else None
        if key in self.keys:
            return self.keys.index(key) + 1
        if not (named := re.fullmatch(r"\w+-([0-9]{1,8})", key)):
            return None
        earlier = [_key(mask(entry)[: int(named[1])]) for entry in self.entries]
        return earlier.index(key) + 1 if earlier.count(key) == 1 else None

    @property
    def loose_separator(self) -> bool:
        """An editor has put spaces beside a §, which joins two entries."""
        return any(line.strip() == "§" for entry in self.entries for line in entry.split("\n"))


class Blocker(NamedTuple):
    """A file or setting that keeps Hermes from loading a memory file."""

    path: Path
    subject: str
    cause: str
    certain: bool  # else it depends on a release that is not known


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
    release: Release
    problem: Unreadable | None = None
    config_problem: Unreadable | None = None
    blocker: Blocker | None = None
    logged_block: str = ""  # why Hermes said that it withheld an entry, since the last change

    @property
    def id(self) -> str:
        return f"{self.profile}/{self.kind.key}"

    def entry_id(self, number: int) -> str:
        return f"{self.id}/{self.content.keys[number - 1]}"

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
    def is_over(self) -> bool:
        return self.content.chars > self.limit

    @property
    def has_harmful_mark(self) -> bool:
        return self.content.has_mark and not self.release.has_new_rules

    @property
    def is_too_untidy(self) -> bool:
        return self.content.untidy and not self.release.has_new_rules

    @property
    def free(self) -> int | None:
        """The length of the longest entry that can be added."""
        used = self.content.chars + self.has_harmful_mark + len(DELIMITER) * bool(self.entries)
        return None if self.problem else max(0, self.limit - used)

    @property
    def is_editable(self) -> bool:
        """Whether Hermes will replace or remove an entry."""
        return not self.is_too_untidy and all(len(entry) <= self.limit for entry in self.entries)


class MemoryFolder(NamedTuple):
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
    config, release = read_config(context, profile.path), release_of(context, profile)
    read = (_memory_file(context, profile, kind, config, release) for kind in KINDS)
    found = list(filter(None, read))
    return [replace(file, blocker=_blocker(file, found, config)) for file in found]


def with_logged_blocks(context: Context, profile: Profile, file: MemoryFile) -> MemoryFile:
    """Hermes logs an entry that it takes for prompt injection, at each start of a session."""
    opening = f"Memory entry from {file.kind.file_name}{_BLOCKED}"
    for record in reversed(records_holding(context, profile, _BLOCKED).records):
        if record.message.startswith(opening) and (record.at or 0) > (file.modified or 0):
            return replace(file, logged_block=record.message.removeprefix(opening))
    return file


def survey_folder(profile: Profile) -> MemoryFolder:
    path = memory_folder(profile)
    try:
        names = [entry.name for entry in entries(path) if not entry.name.startswith(".")]
    except Unreadable as error:
        return MemoryFolder(profile.name, path, problem=error)
    # Where the file system ignores case, memory.md is MEMORY.md.
    loaded = {signature(path / kind.file_name) for kind in KINDS} | {None}
    markdown = (name for name in names if name.lower().endswith(".md"))
    unread = [name for name in markdown if signature(path / name) not in loaded]
    return MemoryFolder(profile.name, path, sum(name.endswith(".lock") for name in names), unread)


def parse_memories(data: bytes) -> Memories:
    text = decode(data)
    written = [entry for piece in text.split(DELIMITER) if (entry := piece.strip())]
    kept = tuple(dict.fromkeys(written))
    return Memories(
        kept,
        len(DELIMITER.join(kept)),
        len(written) - len(kept),
        _bad_encoding(data),
        bool(kept) and data.startswith(codecs.BOM_UTF8),
        bool(kept) and text.strip() != DELIMITER.join(written),
    )


def _key(text: str) -> str:
    return f"{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:10]}-{len(text)}"


def _setting(config: Config, key: str, default: object) -> object:
    """Here a null does not stand for the default."""
    return config.section("memory").get(key.partition(".")[2], default)


def _is_switched_on(config: Config, kind: Kind, release: Release) -> bool:
    value = _setting(config, kind.switch_setting, True)
    if release.has_new_rules and isinstance(value, str | None):
        return value is None or value.strip().lower() in ("1", "true", "yes", "on")
    return bool(value)


def _blocker(file: MemoryFile, files: Sequence[MemoryFile], config: Config) -> Blocker | None:
    """Until 0.22, what is wrong with either file stops both."""
    if as_int(nudge := _setting(config, _NUDGE, 0)) is None and not isinstance(nudge, bool):
        return Blocker(config.path, _NUDGE, f"{_NUDGE} is not a number", True)
    if file.release.has_new_rules:  # it compares each file with its limit, MEMORY.md first
        limits = (_bad_limit(config, kind, True) for kind in (KINDS[0], file.kind))
        if blocker := next(filter(None, limits), None):
            return blocker
    for other in [file] if file.release.has_new_rules else [file, *files]:
        certain = other is file or file.release.is_checked
        if other.content.bad_encoding:
            return Blocker(other.path, other.kind.file_name, other.content.bad_encoding, certain)
        if other.entries and (blocker := _bad_limit(config, other.kind, certain)):
            return blocker
    return None


def _bad_limit(config: Config, kind: Kind, certain: bool) -> Blocker | None:
    if isinstance(_setting(config, key := kind.limit_setting, 0), int | float):
        return None
    return Blocker(config.path, key, f"{key} is not a number, or is one in quotes", certain)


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


def _memory_file(
    context: Context, profile: Profile, kind: Kind, config: Config, release: Release
) -> MemoryFile | None:
    path = memory_folder(profile) / kind.file_name
    content, problem = Memories(), None
    try:
        content = context.cached(path, _parse_file)
    except Unreadable as error:
        if error.missing:
            return None
        problem = error
    limit = as_int(config.get(kind.limit_setting))
    return MemoryFile(
        profile.name,
        kind,
        path,
        content,
        kind.default_limit if limit is None else limit,
        limit is None,
        _is_switched_on(config, kind, release),
        modified_at(path),
        release,
        problem,
        config.problem,
    )
