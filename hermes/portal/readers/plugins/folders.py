"""Scan a plugins folder two levels deep, as Hermes does."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hermes.portal.readers.folder_files import list_files
from hermes.portal.readers.plugins.manifests import (
    DASHBOARD_MANIFEST,
    MANIFESTS,
    Manifest,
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

    @property
    def id(self) -> str:
        prefix = "user" if self.owner == DEFAULT else f"user:{self.owner}"
        prefix = prefix if self.owner else self.source
        return self.relative if self.source == "bundled" else f"{prefix}/{self.relative}"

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
    plugins: list[Plugin] = field(default_factory=list)
    skipped_folders: list[SkippedFolder] = field(default_factory=list)
    problems: list[Unreadable] = field(default_factory=list)
    absent: Unreadable | None = None


def read_plugin_folder(context: Context, folder: Path, owner: str = "") -> PluginFolder:
    """The same object for as long as nothing in the folder changes."""
    return watched(
        context,
        ("plugin folder", folder, owner),
        lambda watch, _: _Scan(context.files, watch, PluginFolder(folder, owner)).run(),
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
        named = (each for each in entries(parent) if not each.name.startswith((".", "__")))
        return [Path(each) for each in named if each.is_symlink() or each.is_dir()]

    def _take(self, folder: Path, relative: str) -> None:
        source_folder = self.source_folder
        self.watch(folder)
        if os.path.isfile(folder):  # noqa: PTH113
            return
        try:
            if plugin := self._plugin(folder, relative):
                source_folder.plugins.append(plugin)
                return
            inner = [] if "/" in relative else self._folders(folder)
        except Unreadable as error:
            cause = f"{error.path.name} cannot be read: {error.cause}"
            cause = "it is a link that leads nowhere" if error.missing else cause
            source_folder.skipped_folders.append(
                SkippedFolder(folder, relative, source_folder.owner, cause, not error.missing)
            )
            source_folder.problems += [] if error.missing else [error.again()]
            return
        plugins, skipped_folders = len(source_folder.plugins), len(source_folder.skipped_folders)
        for each in inner:
            self._take(each, f"{relative}/{each.name}")
        if len(source_folder.plugins) == plugins and not any(
            s.broken for s in source_folder.skipped_folders[skipped_folders:]
        ):
            source_folder.skipped_folders[skipped_folders:] = [
                SkippedFolder(folder, relative, source_folder.owner, _NO_MANIFEST)
            ]

    def _plugin(self, folder: Path, relative: str) -> Plugin | None:
        names = {entry.name for entry in entries(folder)}
        path = next((folder / name for name in MANIFESTS if name in names), None)
        tab_path = folder / DASHBOARD_MANIFEST
        if "dashboard" in names and "/" not in relative:
            self.watch(tab_path)
        has_tab = "/" not in relative and os.path.isfile(tab_path)  # noqa: PTH113
        if not (path or has_tab):
            return None
        listing = list_files(folder, visit=self.watch)
        manifest = read_manifest(self.files, path) if path else None
        tab = None
        try:
            tab = read_dashboard_manifest(self.files, tab_path) if has_tab else None
        except Unreadable as error:
            if manifest is None:
                raise
            self.source_folder.problems.append(error.again())
        if not (manifest := manifest or tab):
            return None
        return Plugin(
            manifest,
            "user" if self.source_folder.owner else "bundled",
            self.source_folder.owner,
            relative,
            path or tab_path,
            folder,
            tab.name if tab else "",
            len(listing.files),
            sum(each.size or 0 for each in listing.files),
        )
