"""What a home says of its profiles: descriptions, credential files, hooks and Airlock's files."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from hermes.core import yaml_subset
from hermes.portal.domains.agents.reader.kanban import Board, Task, read_boards, with_holds
from hermes.portal.domains.agents.reader.routing import Route, routes_of
from hermes.portal.domains.cron.reader.scheduler import jobs_of
from hermes.portal.domains.memory.reader.backups import StateSnapshot, state_snapshots
from hermes.portal.domains.memory.reader.entries import MemoryFile, memory_files
from hermes.portal.sources.config import Config, read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import (
    MAX_FILES,
    Files,
    FolderFile,
    Listing,
    entries,
    is_credential,
    is_plain_folder,
    list_files,
    signature,
)
from hermes.portal.sources.gateway import Gateway, gateway_of
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.sources.jobs import JobFile
from hermes.portal.sources.release import release_of
from hermes.portal.store.session_index import SessionTable
from hermes.portal.store.session_table import session_table
from hermes.portal.text.urls import url
from hermes.portal.text.values import as_mapping, as_text

MAX_PROFILE_BYTES = 100_000

_KEY_FOLDERS = ("auth", "credentials", "mcp-tokens", "shared", "vault")
# The portal does not open these either, but Hermes keeps no key in them.
_NO_KEYS = (".lock", ".example", ".sample", ".template", "processes.json")
PREFIX = "airlock-"
MAX_REPORT_BYTES = 1_000_000
SOUL = "SOUL.md"
# The gateway loads hooks/. Hermes's manual keeps the scripts of shell hooks in agent-hooks/.
CODE_FOLDERS = ("hooks", "agent-hooks", "scripts")


def active_profile(context: Context, root: Profile) -> str | Unreadable:
    """The profile of a home that a bare `hermes` command opens."""
    try:
        text = context.files.read_text(root.path / "active_profile", MAX_PROFILE_BYTES)
    except Unreadable as error:
        return root.name if error.missing else error
    return root.sibling_name(text.strip().lower() or DEFAULT)


def credential_names(profile: Profile) -> list[str]:
    """The credential files and folders at the top of a home, by name. Raises `Unreadable`."""
    names = []
    for entry in entries(profile.path):
        if not is_credential(PurePath(entry.name)) or entry.name.lower().endswith(".lock"):
            continue
        try:
            if entries(Path(entry.path)):  # Hermes makes some of these folders for every profile
                names.append(f"{entry.name}/")
        except Unreadable:
            names.append(entry.name)
    return names


def _description(files: Files, path: Path) -> str:
    try:
        settings = yaml_subset.load(files.read_text(path, MAX_PROFILE_BYTES))
    except ValueError as error:
        raise Unreadable(path, f"it is not valid YAML ({error})") from None
    if settings is not None and not isinstance(settings, dict):
        raise Unreadable(path, "it is not a mapping of settings")
    return as_text(as_mapping(settings).get("description")).strip()


def readable_credentials(agent: "Agent") -> list[Path]:
    """In a profile's folder and its snapshots. Windows has no such modes."""
    folders = [agent.profile.path, *(snapshot.path for snapshot in agent.snapshots)]
    paths = (path for folder in folders for path in _candidates(folder))
    return [] if os.name == "nt" else list(filter(_others_can_read, paths))


def _candidates(folder: Path) -> Iterator[Path]:
    for inner in ("", *_KEY_FOLDERS):
        with suppress(Unreadable):
            for entry in entries(folder / inner):
                keyless = entry.name.endswith(_NO_KEYS) or entry.name.startswith("config.yaml")
                if not keyless and is_credential(PurePath(inner, entry.name)):
                    yield Path(entry.path)


def _others_can_read(path: Path) -> bool:
    try:
        status = path.stat()
        if not (stat.S_ISREG(status.st_mode) and status.st_size and status.st_mode & stat.S_IROTH):
            return False
        return all(folder.stat().st_mode & stat.S_IXOTH for folder in path.resolve().parents)
    except OSError:
        return False


@dataclass(frozen=True)
class AirlockItem:
    """A file under `airlock/reports/`, or a file or folder directly under `airlock/snapshots/`."""

    profile: Profile
    kind: Literal["report", "snapshot"]
    entry: FolderFile
    is_folder: bool = False

    @property
    def name(self) -> str:
        return self.entry.relative

    @property
    def path(self) -> Path:
        return self.profile.path / "airlock" / f"{self.kind}s" / self.name

    @cached_property
    def listing(self) -> Listing:
        """A folder is walked only when it is shown."""
        return list_files(self.path) if self.is_folder else Listing((self.entry,), (), False)


@dataclass(frozen=True)
class Airlock:
    items: list[AirlockItem]  # newest first
    notes: list[str]  # what was left out


def is_quarantine(profile: Profile) -> bool:
    return profile.own_name.startswith(PREFIX)


def read_airlock(profiles: Iterator[Profile]) -> Airlock:
    items: list[AirlockItem] = []
    notes: list[str] = []
    for profile in profiles:
        folder = profile.path / "airlock"
        reports = list_files(folder / "reports")
        items += (AirlockItem(profile, "report", file) for file in reports.files)
        notes += left_out(folder / "reports", reports)
        try:
            items += (_snapshot(profile, entry) for entry in entries(folder / "snapshots"))
        except Unreadable as error:
            notes += [] if error.missing else [f"{error}."]
    return Airlock(sorted(items, key=lambda item: -(item.entry.modified or 0)), notes)


def left_out(folder: Path, listing: Listing) -> list[str]:
    notes = [f"{error}, so it is left out." for error in listing.problems if not error.missing]
    if listing.cut:
        notes.append(f"{folder}: only {MAX_FILES:,} files of a folder are read.")
    return notes


def report_text(context: Context, report: AirlockItem) -> str:
    """Blank unless it is a report in Markdown. Raises `Unreadable`."""
    if report.kind != "report" or not report.name.lower().endswith((".md", ".markdown")):
        return ""
    return context.files.read_text(report.path, MAX_REPORT_BYTES, report.profile.path / "airlock")


def _snapshot(profile: Profile, entry: os.DirEntry[str]) -> AirlockItem:
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:
        return AirlockItem(profile, "snapshot", FolderFile(entry.name, None, None))
    listed = FolderFile(entry.name, status.st_size, status.st_mtime)
    return AirlockItem(profile, "snapshot", listed, is_plain_folder(entry))


class ShellHook(NamedTuple):
    event: str
    number: int  # among those of its event, from 1
    command: str
    matcher: str  # the tools that it is limited to


def shell_hooks(config: Config) -> list[ShellHook]:
    """Hermes skips an event that holds no list, and an entry with no command."""
    return [
        ShellHook(str(event), number, command.strip(), as_text(entry.get("matcher")))
        for event, listed in config.section("hooks").items()
        for number, entry in enumerate(listed if isinstance(listed, list) else (), 1)
        if isinstance(command := as_mapping(entry).get("command"), str) and command.strip()
    ]


def own_files(profile: Profile) -> Listing:
    """SOUL.md, then the files in the folders of code, named from the profile's folder."""
    soul = signature(profile.path / SOUL)
    files = [FolderFile(SOUL, soul.size, soul.modified)] if soul else []
    problems, cut = list[Unreadable](), False
    for name in CODE_FOLDERS:
        if os.path.islink(profile.path / name):  # noqa: PTH114
            problems.append(Unreadable(profile.path / name, "it is a link, which is not followed"))
            continue
        found = list_files(profile.path / name)
        files += (file._replace(relative=f"{name}/{file.relative}") for file in found.files)
        problems += found.problems
        cut |= found.cut
    return Listing(tuple(files), tuple(problems), cut)


def tree_of(profile: Profile, relative: str) -> Path:
    """The folder that one of those files may not lead out of."""
    top = profile.path / relative.partition("/")[0]
    return profile.path if relative == SOUL or top.is_symlink() else top


@dataclass(frozen=True)
class Agent:
    context: Context
    profile: Profile
    description: str
    config: Config
    jobs: JobFile
    gateway: Gateway
    memory: list[MemoryFile]
    snapshots: list[StateSnapshot]
    problems: list[Unreadable]  # config.yaml and profile.yaml

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def href(self) -> str:
        return url("agents", self.name)

    @property
    def now(self) -> float:
        return self.context.time_of(self.profile)

    @cached_property
    def routes(self) -> list[Route]:
        return routes_of(self.config, self.jobs.jobs)

    def command(self, *words: str) -> str:
        return self.context.hermes_command(self.profile, *words)

    def sessions(self) -> SessionTable:
        """Raises `Unreadable`."""
        return session_table(self.context, self.profile)


@dataclass(frozen=True)
class Profiles:
    agents: dict[str, Agent]
    active: dict[Profile, str | Unreadable]  # by each home's root
    boards: list[Board]

    @property
    def tasks(self) -> list[Task]:
        return [task for board in self.boards for task in board.tasks]

    @cached_property
    def airlock(self) -> Airlock:
        """Walked only for the pages that list it."""
        return read_airlock(agent.profile for agent in self.agents.values())


def read_profiles(context: Context) -> Profiles:
    boards = [with_holds(context, board) for board in read_boards(context)]
    agents = {profile.name: _agent(context, profile) for profile in context.profiles()}
    active = {root: active_profile(context, root) for root in context.roots()}
    return Profiles(agents, active, boards)


def _agent(context: Context, profile: Profile) -> Agent:
    # A store's first reading is the slow one. Here it is in the background, not in the overview.
    with suppress(Unreadable):
        if not context.skips_long_reads:
            session_table(context, profile)
    config = replace(read_config(context, profile.path), release=release_of(context, profile))
    description, problems = "", [config.problem] if config.problem else []
    try:
        description = context.cached(profile.path / "profile.yaml", _description)
    except Unreadable as error:
        problems += [] if error.missing else [error]
    return Agent(
        context,
        profile,
        description,
        config,
        jobs_of(context, profile),
        gateway_of(context, profile),
        memory_files(context, profile),
        state_snapshots(context, profile),
        problems,
    )
