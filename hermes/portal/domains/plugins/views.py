"""The collections of the plugins page, and a plugin's own page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hermes.portal.domains.logs.reader.scan import record_href
from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.domains.plugins.reader.folders import (
    Manifest,
    Need,
    Option,
    Plugin,
    SkippedFolder,
)
from hermes.portal.domains.plugins.reader.loading import (
    Journal,
    ListedPlugin,
    Missing,
    ProfilePlugins,
    Snapshot,
    Surface,
    Verdict,
)
from hermes.portal.domains.shared.files import (
    file_pages,
    file_record,
    files_collection,
    named_value,
)
from hermes.portal.model import Collection, Count, Field, Link, Record, Status, paged, rows_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import Files, list_files, source
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.times import Zone
from hermes.portal.text.urls import url

_VERDICTS = {"good": "Good", "other": "Neither", "bad": "Bad"}
_COLOURS = {"good": Status("", "ok"), "other": Status("", "idle"), "bad": Status("", "bad")}
PLUGINS_RULE = "plugins that Hermes finds, and folders that config.yaml asks it to load"
STATE_RULE = "What to expect at the next start. A failure in any profile comes first."
NO_PLUGINS = "Install one with: hermes plugins install OWNER/REPO"
NO_CODE = (
    "Hermes's own code was not found, so the plugins that come with it or with pip are not listed."
    " Set $HERMES_BUNDLED_PLUGINS to its plugins folder to see them."
)
STATUSES = {
    "on": Status("on", "ok"),
    "available": Status("available", "info"),
    "unknown": Status("unknown", "idle"),
    "off": Status("off", "idle"),
}
_MAX_DESCRIPTION = 4000


def feedback(journals: Sequence[Journal], zone: Zone) -> Collection:
    by_day: dict[str, Counter[str]] = {}
    for journal in journals:
        for (at, verdict), size in journal.tally.items():
            by_day.setdefault(zone.day(at).isoformat(), Counter())[verdict] += size

    def figures(sizes: Counter[str]) -> list[Field]:
        return [
            Field(key, label, sizes[key], "count", status=_COLOURS[key])
            for key, label in _VERDICTS.items()
        ]

    return _journal_collection(
        journals,
        [Record(day, day, fields=figures(by_day[day])) for day in sorted(by_day, reverse=True)],
        f"days with a verdict, in {zone.name}",
        description="Reactions to the agent's messages, as the feedback plugin recorded them.",
        metrics=figures(sum(by_day.values(), Counter())),
        display="series",
        plot=list(_VERDICTS),
        heading="Day",
    )


def compaction(journals: Sequence[Journal]) -> Collection:
    by_tool: dict[str, Counter[str]] = {}
    for journal in journals:
        for (tool, fate), size in journal.tally.items():
            by_tool.setdefault(tool, Counter())[fate] += size

    def figures(sizes: Counter[str]) -> list[Field]:
        share = sizes["dropped"] / sizes.total() if sizes else None
        return [
            Field("kept", "Kept", sizes["kept"], "count"),
            Field("dropped", "Dropped", sizes["dropped"], "count"),
            Field("dropped_share", "Share dropped", share, "share"),
        ]

    busiest = sorted(by_tool, key=lambda tool: (-by_tool[tool].total(), tool))
    return _journal_collection(
        journals,
        [Record(tool, tool, fields=figures(by_tool[tool])) for tool in busiest],
        "tools whose results were scored; a result that is scored again counts again",
        description="Tool results that the compaction plugin kept in the context, or dropped.",
        metrics=figures(sum(by_tool.values(), Counter())),
        heading="Tool",
    )


def _journal_collection(
    journals: Sequence[Journal], records: Sequence[Record], definition: str, **details: Any
) -> Collection:
    if failure := common_failure(journal.problem for journal in journals):
        return unavailable(failure).but(empty="Its plugin writes it at the first event.")
    problems = (journal.problem for journal in journals if journal.problem)
    unread = [f"{problem}." for problem in problems if not problem.missing]
    unread += [f"{journal.path}: {note}." for journal in journals for note in journal.notes]
    return Collection(
        Count(len(records), definition, at_least=any(journal.cut for journal in journals)),
        rows_of(records),
        sources=[source(journal.path.name, journal.path) for journal in journals],
        incomplete=unread,
        empty="The journal is empty.",
        **details,
    )


def status_of(verdict: Verdict) -> Status:
    return Status("will not load", "bad") if verdict.fault else STATUSES[verdict.state]


def settings_notes(views: Sequence[ProfilePlugins]) -> list[str]:
    return [
        f"{key} of the profile {view.profile.name} is not a list of names, so Hermes ignores it."
        for view in views
        for key in view.settings.ignored
    ]


def unread_settings(views: Sequence[ProfilePlugins]) -> list[str]:
    problems = filter(None, (view.settings.problem for view in views))
    return [f"{problem}, so the states are those of the defaults." for problem in problems]


def without_plugins(problem: Unreadable) -> Collection:
    absent = unavailable(problem)
    return absent.but(empty=NO_PLUGINS if problem.missing else "", notes=[*absent.notes, NO_CODE])


def snapshot_notes(own: Snapshot) -> list[str]:
    return ["" if own.sees_bundled else NO_CODE, *settings_notes(own.views)]


def unread(own: Snapshot) -> list[str]:
    found = [f"{problem}." for folder in own.source_folders for problem in folder.problems]
    return found + unread_settings(own.views)


def plugin_record(seen: ListedPlugin, profile: str = "") -> Record:
    plugin, verdict = seen.plugin, seen.verdict
    manifest, short_reason = plugin.manifest, "it has a fault" if verdict.fault else ""
    everywhere = "all" if len(seen.profiles) == len(seen.views) > 1 else ""
    return Record(
        mask(plugin.id),
        plugin.name,
        preview(manifest.description, 160),
        body=f"It will not load because {verdict.reason}." if verdict.fault else "",
        href=plugin_href(plugin, profile),
        status=status_of(verdict),
        fields=[
            Field("name", "Name", plugin.name, column=False),
            Field("state", "State", verdict.state, column=False, hint=STATE_RULE),
            Field("reason", "Because", verdict.reason, hint=STATE_RULE, shown=short_reason),
            Field("failing", "Will not load", bool(verdict.fault), column=False),
            Field("profiles", "Profiles", seen.profiles, shown=everywhere),
            Field("kind", "Kind", manifest.kind, href=url("plugins", kind=manifest.kind)),
            Field("kind_source", "Kind is", manifest.kind_source, column=False),
            Field("source", "Source", plugin.source),
            Field("version", "Version", manifest.version or None, column=False),
            Field("hooks", "Hooks", manifest.hooks, column=False),
            Field("files", "Files", plugin.files, "count", column=False),
            Field("bytes", "Size", plugin.size, "bytes", column=False),
        ],
    )


def plugin_href(plugin: Plugin, profile: str = "") -> str:
    return url("plugins", mask(plugin.id), profile=profile)


def plugins(own: Snapshot) -> Collection:
    return Collection.of(
        paged(own.plugins, lambda seen: plugin_record(seen, own.query.get("profile"))),
        PLUGINS_RULE,
        heading="Plugin",
        empty=NO_PLUGINS,
        notes=snapshot_notes(own),
    )


def kinds(own: Snapshot) -> Collection:
    sizes = Counter(seen.plugin.manifest.kind for seen in own.plugins)
    on = Counter(seen.plugin.manifest.kind for seen in own.plugins if seen.verdict.state == "on")

    def record(kind: str) -> Record:
        inside = own.query.where(kind=kind)
        href, on_href = inside.url("/plugins"), inside.where(state="on").url("/plugins")
        fields = [
            Field("plugins", "Plugins", sizes[kind], "count", href),
            Field("on", "On", on[kind], "count", on_href if on[kind] else ""),
        ]
        return Record(kind, kind, href=href, fields=fields)

    return Collection.of(
        paged([kind for kind, _ in sizes.most_common()], record),
        "kinds, as Hermes treats them",
        heading="Kind",
        empty="There are no plugins.",
    )


def needs(plugins: Sequence[ListedPlugin], named: bool = True) -> Collection:
    """`named` says which plugin each variable is for."""

    def record(pair: tuple[Plugin, Need]) -> Record:
        plugin, need = pair
        href = plugin_href(plugin) if named else ""
        return Record(
            mask(f"{plugin.id} {need.name}"),
            need.name,
            "" if named else need.description,
            href=href,
            fields=[
                Field("plugin", "Plugin", plugin.name, href=href, column=named),
                Field("required", "Required", need.required),
            ],
        )

    pairs = [(seen.plugin, need) for seen in plugins for need in seen.plugin.manifest.needs]
    return Collection.of(
        paged(pairs, record),
        "environment variables that a manifest names, once for each plugin; no value is read",
        heading="Variable",
        empty="No manifest asks for one.",
        extra_counts=[Count(len({need.name for _, need in pairs}), "distinct names")],
    )


def manifestless(skipped_folders: Sequence[SkippedFolder]) -> Collection:
    def record(skipped: SkippedFolder) -> Record:
        return Record(
            mask(str(skipped.path)),
            skipped.relative,
            f"Skipped: {skipped.cause}.",
            status=Status("unreadable", "bad") if skipped.broken else None,
            fields=[
                Field(
                    "profile", "In", skipped.owner or None, shown="" if skipped.owner else "bundled"
                ),
                Field("path", "Folder", str(skipped.path), column=False),
            ],
        )

    ordered = sorted(skipped_folders, key=lambda skipped: (not skipped.broken, not skipped.owner))
    return Collection.of(
        paged(ordered, record),
        "folders among the plugins with no manifest that can be read",
        heading="Folder",
        empty="Every folder has a manifest.",
    )


def missing(own: Snapshot) -> Collection:
    def record(absent: Missing) -> Record:
        profile, setting, name, certain = absent
        return Record(
            mask(f"{profile} {name}" if setting == "plugins.enabled" else f"{profile} {setting}"),
            name,
            status=Status("missing", "warn") if certain else Status("not seen", "idle"),
            fields=[Field("profile", "Profile", profile), Field("setting", "Setting", setting)],
        )

    return Collection.of(
        paged([absent for view in own.views for absent in view.missing], record),
        "names in plugins.enabled, or of a provider or context engine, that match no plugin",
        empty="Every name in the settings matches a plugin.",
    )


def plugin_page(context: Context, snapshot: Snapshot, seen: ListedPlugin) -> Detail:
    plugin = seen.plugin
    manifest, row = plugin.manifest, plugin_record(seen)
    listed = {field.key: field for field in row.fields}
    listed["reason"] = listed["reason"]._replace(shown="")
    listed["kind_source"] = listed["kind_source"]._replace(shown=_how_known(manifest))
    listed["hooks"] = Field("hooks", "Hooks", manifest.hooks or None, column=False)
    del listed["failing"]
    fields = [
        *listed.values(),
        Field("author", "Author", manifest.author or None),
        Field("tools", "Tools", manifest.tools or None),
        Field("toolsets", "Toolsets", manifest.toolsets or None),
        Field("dependencies", "Depends on", manifest.dependencies or None),
        Field("dashboard", "Dashboard tab", plugin.dashboard or None),
        Field("path", "Manifest", str(plugin.path), copy=True),
    ]
    beside = [
        skipped
        for skipped in snapshot.skipped_folders
        if plugin.folder and skipped.path.parent == plugin.folder.parent
    ]
    configs = [
        source(f"{view.profile.name} config", view.profile.path / "config.yaml")
        for view in seen.views
    ]
    return Detail(
        replace(row, subtitle=mask(manifest.description, _MAX_DESCRIPTION), fields=fields, body=""),
        [
            Part("profiles", "Will it load?", lambda: _verdicts(context, seen)),
            Part("files", "Files", lambda: _files(plugin), 12),
            Part("options", "Options", lambda: _options(manifest), 30),
            Part("needs", "Environment", lambda: needs([seen], named=False), 30, half=True),
            Part("surfaces", "Toolsets by platform", lambda: _surfaces(seen), 30, half=True),
            Part("same-kind", "Of the same kind", lambda: _same_kind(snapshot, plugin), half=True),
            Part("manifestless", "Folders beside it", lambda: manifestless(beside), half=True),
        ],
        sources=[source("manifest", plugin.path), *configs],
    )


def file_page(files: Files, plugin: Plugin, relative: str) -> Detail | None:
    """Only a file that the plugin's own page lists can be opened."""
    if not plugin.folder or relative not in file_pages(list_files(plugin.folder), "", ""):
        return None
    options = plugin.manifest.options if relative == plugin.path.name else ()
    named = [("password" if option.secret else option.name, option.default) for option in options]
    return Detail(
        file_record(files, plugin.folder, relative, f"{mask(plugin.id)}/{relative}", named),
        crumbs=[Link(plugin_href(plugin), plugin.name)],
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
            status=status_of(verdict),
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
        notes=settings_notes(seen.views),
        incomplete=unread_settings(seen.views),
    )


def _options(manifest: Manifest) -> Collection:
    def record(option: Option) -> Record:
        given = option.default is not None
        default = named_value(option.name, option.default) if given and not option.secret else None
        shown = "not shown" if given and option.secret else ""
        return Record(
            mask(option.name),
            option.name,
            option.description,
            badges=["secret"] if option.secret else [],
            fields=[
                Field("type", "Type", option.type or None),
                Field("default", "Default", default, shown=shown),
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
    def record(surface: Surface) -> Record:
        profile, name, toolset, on = surface
        return Record(
            mask(f"{profile} {name} {toolset}"),
            name,
            status=STATUSES["on"] if on else Status("switched off", "idle"),
            fields=[
                Field("profile", "Profile", profile, column=len(seen.views) > 1),
                Field("toolset", "Toolset", toolset),
                Field("on", "On", on, column=False),
            ],
        )

    return Collection.of(
        paged([surface for view in seen.views for surface in view.surfaces(seen.plugin)], record),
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
        return replace(plugin_record(seen), subtitle="", fields=())

    kind = plugin.manifest.kind
    alike = (seen for seen in snapshot.plugins if seen.plugin.manifest.kind == kind)
    others = [seen for seen in alike if seen.plugin != plugin]
    return Collection.of(
        paged(others, record),
        f"other plugins of the kind {kind}",
        heading="Plugin",
        empty="It is the only one.",
    )
