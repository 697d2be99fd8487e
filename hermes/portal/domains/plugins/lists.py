"""The collections of the plugins page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hermes.portal.domains.parts import unavailable
from hermes.portal.domains.plugins.snapshot import ListedPlugin, Snapshot
from hermes.portal.model import Collection, Count, Field, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.plugins.by_profile import Missing, ProfilePlugins
from hermes.portal.readers.plugins.folders import Plugin, SkippedFolder
from hermes.portal.readers.plugins.loading import Verdict
from hermes.portal.readers.plugins.manifests import Need
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.urls import url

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


def status_of(verdict: Verdict) -> Status:
    return Status("will not load", "bad") if verdict.fault else STATUSES[verdict.state]


def settings_notes(view: ProfilePlugins) -> list[str]:
    own, path = view.settings, view.profile.path / "config.yaml"
    notes = [f"{own.problem}, so Hermes uses its defaults."] if own.problem else []
    return notes + [
        f"{k} in {path} is not a list of names, so Hermes ignores it." for k in own.ignored
    ]


def without_plugins(problem: Unreadable) -> Collection:
    absent = unavailable(problem)
    return replace(
        absent, empty=NO_PLUGINS if problem.missing else "", notes=[*absent.notes, NO_CODE]
    )


def snapshot_notes(own: Snapshot) -> list[str]:
    notes = [] if own.sees_bundled else [NO_CODE]
    return notes + [note for view in own.views for note in settings_notes(view)]


def unread(own: Snapshot) -> list[str]:
    return [f"{problem}." for folder in own.source_folders for problem in folder.problems]


def plugin_record(seen: ListedPlugin, profile: str = "") -> Record:
    plugin, verdict = seen.plugin, seen.verdict
    manifest, short_reason = plugin.manifest, "it has a fault" if verdict.fault else ""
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
            Field("profiles", "Profiles", seen.profiles, shown=_everywhere(seen)),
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


def _everywhere(seen: ListedPlugin) -> str:
    return "all" if len(seen.profiles) == len(seen.views) > 1 else ""


def plugins(own: Snapshot) -> Collection:
    if own.absence:
        return without_plugins(own.absence)
    return Collection.of(
        paged(own.plugins, lambda seen: plugin_record(seen, own.query.get("profile"))),
        PLUGINS_RULE,
        heading="Plugin",
        empty=NO_PLUGINS,
        notes=snapshot_notes(own),
        incomplete=unread(own),
    )


def kinds(own: Snapshot) -> Collection:
    sizes = Counter(each.plugin.manifest.kind for each in own.plugins)
    states = Counter((each.plugin.manifest.kind, each.verdict.state) for each in own.plugins)

    def record(kind: str) -> Record:
        inside = own.query.where(kind=kind)
        href, on = inside.url("/plugins"), inside.where(state="on").url("/plugins")
        fields = [
            Field("plugins", "Plugins", sizes[kind], "count", href),
            Field("on", "On", states[kind, "on"], "count", on if states[kind, "on"] else ""),
        ]
        return Record(kind, kind, href=href, fields=fields)

    if own.absence:
        return without_plugins(own.absence)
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

    pairs = [(each.plugin, need) for each in plugins for need in each.plugin.manifest.needs]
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

    return Collection.of(
        paged(sorted(skipped_folders, key=lambda each: (not each.broken, not each.owner)), record),
        "folders among the plugins with no manifest that can be read",
        heading="Folder",
        empty="Every folder has a manifest.",
    )


def missing(own: Snapshot) -> Collection:
    def record(pair: tuple[ProfilePlugins, Missing]) -> Record:
        profile, (setting, name, certain, _) = pair[0].profile.name, pair[1]
        return Record(
            mask(f"{profile} {name}" if setting == "plugins.enabled" else f"{profile} {setting}"),
            name,
            status=Status("missing", "warn") if certain else Status("not seen", "idle"),
            fields=[Field("profile", "Profile", profile), Field("setting", "Setting", setting)],
        )

    return Collection.of(
        paged([(view, each) for view in own.views for each in view.missing], record),
        "names in plugins.enabled, or of a provider or context engine, that match no plugin",
        empty="Every name in the settings matches a plugin.",
    )
