"""Scan a plugins folder two levels deep, as Hermes does."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.folder_files import list_files
from hermes.portal.readers.plugins.code import ENTRY, Code, read_code
from hermes.portal.readers.plugins.manifests import (
    DASHBOARD_MANIFEST,
    MANIFESTS,
    Manifest,
    guessed_manifest,
    is_portable,
    read_dashboard_manifest,
    read_manifest,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, entries
from hermes.portal.sources.home import DEFAULT
from hermes.portal.sources.watch import Watch, watched

_NO_MANIFEST = "it has no plugin.yaml and no dashboard/manifest.json"


@dataclass(frozen=True, eq=False)
class Plugin:
    manifest: Manifest
    source: str  # bundled, user or package
    owner: str  # the profile that a user plugin belongs to
    relative: str  # [<container>/]<folder>
    path: Path  # the file that describes it
    folder: Path | None = None  # a package has none
    dashboard: str = ""  # the name of its dashboard tab
    files: int | None = None
    size: int | None = None
    code: Code = field(default_factory=Code)
    has_code: bool = True
    modified: float | None = None  # its newest file
    flaw: str = ""  # what is wrong with its manifest
    home: str = ""  # the further home whose Hermes it comes with

    @property
    def id(self) -> str:
        prefix = "user" if self.owner == DEFAULT else f"user:{self.owner}"
        prefix = prefix if self.owner else self.source
        if self.home:
            return f"{prefix}:{self.home}/{self.relative}"
        return self.relative if self.source == "bundled" else f"{prefix}/{self.relative}"

    @property
    def folder_name(self) -> str:
        return self.relative.rpartition("/")[2]

    @property
    def names(self) -> set[str]:
        """What plugins.enabled and plugins.disabled may call it."""
        return {self.key, self.name}

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def container(self) -> str:
        return self.relative.rpartition("/")[0]

    @property
    def key(self) -> str:
        """What `hermes plugins enable` takes."""
        return self.relative if self.container else self.name


class SkippedFolder(NamedTuple):
    """A folder that Hermes does not take for a plugin."""

    path: Path
    relative: str
    owner: str
    cause: str
    broken: bool = False  # it has a manifest, or may have, that cannot be read


@dataclass(eq=False)
class PluginFolder:
    """What one folder of plugins holds."""

    path: Path
    owner: str  # blank for those that come with Hermes
    home: str = ""
    plugins: list[Plugin] = field(default_factory=list)
    flawed: list[Plugin] = field(default_factory=list)  # code, or a manifest that is broken
    skipped_folders: list[SkippedFolder] = field(default_factory=list)
    problems: list[Unreadable] = field(default_factory=list)
    absent: Unreadable | None = None


def read_plugin_folder(
    context: Context, folder: Path, owner: str = "", home: str = ""
) -> PluginFolder:
    """The same object for as long as nothing in the folder changes."""
    return watched(
        context,
        ("plugin folder", folder, owner, home),
        lambda watch, _: _Scan(context.files, watch, PluginFolder(folder, owner, home)).run(),
    )


@dataclass(frozen=True)
class _Scan:
    files: Files
    watch: Watch
    source_folder: PluginFolder

    def run(self) -> PluginFolder:
        try:
            for folder in self._folders(self.source_folder.path):
                self._take(folder, folder.name)
        except Unreadable as error:
            self.source_folder.absent = error.again()
            self.source_folder.problems += [] if error.missing else [error.again()]
        return self.source_folder

    def _folders(self, parent: Path) -> list[Path]:
        self.watch(parent)
        named = (each for each in entries(parent) if each.name not in (".git", "__pycache__"))
        return [Path(each) for each in named if each.is_symlink() or each.is_dir()]

    def _take(self, folder: Path, relative: str) -> bool:
        """Whether it is a plugin or holds one, working or not."""
        own = self.source_folder
        self.watch(folder)
        if os.path.isfile(folder):  # noqa: PTH113
            return False
        try:
            if self._take_plugin(folder, relative):
                return True
            inner = [] if "/" in relative else self._folders(folder)
        except Unreadable as error:
            cause = error.cause if error.path == folder else _cannot_be_read(error)
            own.skipped_folders.append(SkippedFolder(folder, relative, own.owner, cause, True))
            own.problems.append(error.again())
            return True
        skipped = len(own.skipped_folders)
        if sum(self._take(each, f"{relative}/{each.name}") for each in inner):
            return True
        del own.skipped_folders[skipped:]
        if not folder.name.startswith("."):
            own.skipped_folders.append(SkippedFolder(folder, relative, own.owner, _NO_MANIFEST))
        return False

    def _take_plugin(self, folder: Path, relative: str) -> bool:
        own, is_flat = self.source_folder, "/" not in relative
        names = {entry.name for entry in entries(folder)}
        path = next((folder / name for name in MANIFESTS if name in names), None)
        if path and path.suffix == ".json" and not is_flat and not is_portable(self.files, path):
            self.watch(path)
            path = None
        tab_path = folder / DASHBOARD_MANIFEST
        if "dashboard" in names and is_flat:
            self.watch(tab_path)
        has_tab = is_flat and os.path.isfile(tab_path)  # noqa: PTH113
        # Hermes finds a provider by its code alone. Its own folders of plugins have code too.
        by_code = ENTRY in names and (bool(own.owner) or not is_flat)
        if not (path or has_tab or by_code):
            return False
        listing = list_files(folder, visit=self.watch)
        modules = [each.relative for each in listing.files if each.relative.endswith(".py")]
        code = read_code(self.files, folder, modules, check=bool(own.owner))
        manifest, tab, problem = None, None, None
        try:
            manifest = read_manifest(self.files, path, code) if path else None
            tab = read_dashboard_manifest(self.files, tab_path) if has_tab else None
        except Unreadable as error:
            problem = error.again()
        found = manifest or tab
        plugin = Plugin(
            found or guessed_manifest(self.files, folder, path, code),
            "user" if own.owner else "bundled",
            own.owner,
            relative,
            path or (tab_path if has_tab else folder / ENTRY),
            folder,
            tab.name if tab else "",
            len(listing.files),
            sum(each.size or 0 for each in listing.files),
            code,
            ENTRY in names,
            max((each.modified for each in listing.files if each.modified), default=None),
            "" if found else _cannot_be_read(problem) if problem else "it has no plugin.yaml",
            own.home,
        )
        (own.plugins if found else own.flawed).append(plugin)
        if problem and not found:
            raise problem
        own.problems += [problem] if problem else []
        return bool(found)


def _cannot_be_read(error: Unreadable) -> str:
    return f"{error.path.name} cannot be read: {error.cause}"
