"""A plugin's page."""

from dataclasses import replace

from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.plugins import lists
from hermes.portal.domains.plugins.snapshot import ListedPlugin, Snapshot
from hermes.portal.domains.shared.folder_rows import (
    file_pages,
    file_record,
    files_collection,
    named_value,
)
from hermes.portal.model import Collection, Count, Field, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.folder_files import list_files
from hermes.portal.readers.logs.matching import record_href
from hermes.portal.readers.plugins.by_profile import ProfilePlugins, Surface
from hermes.portal.readers.plugins.folders import Plugin
from hermes.portal.readers.plugins.manifests import Manifest, Option
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import Files, source
from hermes.portal.text.mask import mask

_MAX_DESCRIPTION = 4000


def plugin_page(context: Context, snapshot: Snapshot, seen: ListedPlugin) -> Detail:
    plugin = seen.plugin
    manifest, row = plugin.manifest, lists.plugin_record(seen)
    listed = {each.key: each for each in row.fields}
    listed["reason"] = listed["reason"]._replace(shown="")
    fields = [
        *(listed[key] for key in ("name", "state", "reason", "profiles", "kind")),
        listed["kind_source"]._replace(shown=_how_known(manifest)),
        *(listed[key] for key in ("source", "version")),
        Field("author", "Author", manifest.author or None),
        *(listed[key] for key in ("files", "bytes", "hooks")),
        Field("tools", "Tools", manifest.tools or None),
        Field("toolsets", "Toolsets", manifest.toolsets or None),
        Field("dependencies", "Depends on", manifest.dependencies or None),
        Field("dashboard", "Dashboard tab", plugin.dashboard or None),
        Field("path", "Manifest", str(plugin.path), copy=True),
    ]
    # An empty list would be drawn as a dash.
    fields = [each._replace(value=None) if each.value == [] else each for each in fields]
    beside = [
        skipped
        for skipped in snapshot.skipped_folders
        if plugin.folder and skipped.path.parent == plugin.folder.parent
    ]
    return Detail(
        replace(row, subtitle=mask(manifest.description, _MAX_DESCRIPTION), fields=fields, body=""),
        [
            Part("profiles", "Will it load?", lambda: _verdicts(context, seen)),
            Part("files", "Files", lambda: _files(plugin), 12),
            Part("options", "Options", lambda: _options(manifest), 30),
            Part("needs", "Environment", lambda: lists.needs([seen], named=False), 30, half=True),
            Part("surfaces", "Toolsets by platform", lambda: _surfaces(seen), 30, half=True),
            Part("same-kind", "Of the same kind", lambda: _same_kind(snapshot, plugin), half=True),
            Part(
                "manifestless", "Folders beside it", lambda: lists.manifestless(beside), half=True
            ),
        ],
        sources=[
            source("manifest", plugin.path),
            *(
                source(f"{v.profile.name} config", v.profile.path / "config.yaml")
                for v in seen.views
            ),
        ],
    )


def file_page(files: Files, plugin: Plugin, relative: str) -> Detail | None:
    """Only a file that the plugin's own page lists can be opened."""
    if not plugin.folder or relative not in file_pages(list_files(plugin.folder), "", ""):
        return None
    options = plugin.manifest.options if relative == plugin.path.name else ()
    named = [("password" if each.secret else each.name, each.default) for each in options]
    return Detail(
        file_record(files, plugin.folder, relative, f"{mask(plugin.id)}/{relative}", named),
        crumbs=[Link(lists.plugin_href(plugin), plugin.name)],
        sources=[source(relative, plugin.folder / relative)],
    )


def enable_command(context: Context, view: ProfilePlugins, plugin: Plugin) -> str:
    if not view.verdicts[plugin].can_enable:
        return ""
    key = ["--", plugin.key] if plugin.key.startswith("-") else [plugin.key]
    return context.hermes_command(view.profile, "plugins", "enable", *key)


def _how_known(manifest: Manifest) -> str:
    if manifest.kind_source == "inferred":
        clue = "having only a dashboard tab" if manifest.kind == "dashboard" else "its code's text"
        return f"inferred from {clue}"
    if manifest.kind_source == "declared":
        return "declared"
    unknown = f": Hermes does not know {manifest.declared_kind}" if manifest.declared_kind else ""
    return f"the default{unknown}"


def _verdicts(context: Context, seen: ListedPlugin) -> Collection:
    def record(view: ProfilePlugins) -> Record:
        name, verdict = view.profile.name, view.verdicts[seen.plugin]
        command = enable_command(context, view, seen.plugin)
        return Record(
            name,
            name,
            f"Because {verdict.reason}." + (" To switch it on:" if verdict.can_enable else ""),
            body=command,
            format="code",
            status=lists.status_of(verdict),
            links=[Link(record_href(context, verdict.logged), "The log line")]
            if verdict.logged
            else (),
            fields=[
                Field("state", "State", verdict.state, column=False),
                Field("reason", "Because", verdict.reason, column=False),
                Field("command", "Command", command or None, column=False),
            ],
        )

    return Collection.of(
        paged(seen.views, record),
        "profiles that see this plugin",
        description="From its files, the settings and the log. Its code is read, never run.",
        heading="Profile",
        notes=[note for view in seen.views for note in lists.settings_notes(view)],
    )


def _options(manifest: Manifest) -> Collection:
    def record(option: Option) -> Record:
        given = option.default is not None
        default = named_value(option.name, option.default) if given and not option.secret else None
        return Record(
            mask(option.name),
            option.name,
            option.description,
            badges=["secret"] if option.secret else [],
            fields=[
                Field("type", "Type", option.type or None),
                Field(
                    "default",
                    "Default",
                    default,
                    shown="not shown" if given and option.secret else "",
                ),
                Field("required", "Required", option.required),
            ],
        )

    return Collection.of(
        paged(manifest.options, record),
        "entries of config_schema; the values set in config.yaml are not shown",
        heading="Option",
        empty="Its manifest declares none.",
    )


def _surfaces(seen: ListedPlugin) -> Collection:
    def record(pair: tuple[str, Surface]) -> Record:
        profile, surface = pair
        return Record(
            mask(f"{profile} {surface.name} {surface.toolset}"),
            surface.name,
            status=lists.STATUSES["on"] if surface.on else Status("switched off", "idle"),
            fields=[
                Field("profile", "Profile", profile, column=len(seen.views) > 1),
                Field("toolset", "Toolset", surface.toolset),
                Field("on", "On", surface.on, column=False),
            ],
        )

    pairs = [(v.profile.name, each) for v in seen.views for each in v.surfaces(seen.plugin)]
    return Collection.of(
        paged(pairs, record),
        "places in platform_toolsets or known_plugin_toolsets that name one of its toolsets",
        heading="Platform",
        empty="No platform, such as cli or telegram, names a toolset of it.",
    )


def _files(plugin: Plugin) -> Collection:
    if plugin.folder is None:
        return Collection(
            Count(None, "unavailable -- a plugin installed with pip has no folder of its own"),
            notes=[f"{plugin.path} gives only its name."],
        )
    listing = list_files(plugin.folder)
    pages = file_pages(listing, "plugins", mask(plugin.id))
    return files_collection(plugin.folder, listing, "files in its folder", pages)


def _same_kind(snapshot: Snapshot, plugin: Plugin) -> Collection:
    def record(seen: ListedPlugin) -> Record:
        return replace(lists.plugin_record(seen), subtitle="", fields=())

    kind = plugin.manifest.kind
    others = [s for s in snapshot.plugins if s.plugin.manifest.kind == kind and s.plugin != plugin]
    return Collection.of(
        paged(others, record),
        f"other plugins of the kind {kind}",
        heading="Plugin",
        empty="It is the only one.",
    )
