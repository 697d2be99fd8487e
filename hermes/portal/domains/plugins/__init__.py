"""The plugins domain: what extends each agent, read from manifests and never imported."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.parts import Detail, Part, tile
from hermes.portal.domains.plugins import findings, views
from hermes.portal.domains.plugins.reader.folders import find_install
from hermes.portal.domains.plugins.reader.loading import (
    STATES,
    ListedPlugin,
    Snapshot,
    plugins_of_each,
)
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Observation,
    Record,
    Source,
    Status,
    paged,
)
from hermes.portal.query import Filter, Query
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.text.mask import excerpt, mask, matching
from hermes.portal.text.numbers import plural
from hermes.portal.text.search_words import search_words

_SOURCES = ("bundled", "user", "package")


class PluginsDomain(SnapshotDomain[Snapshot]):
    key = "plugins"
    title = "Plugins"
    summary = "What extends each agent, what it needs, and whether it will load."
    headline = "plugins"
    filters = (
        Filter("kind", "Kind", "One kind, such as `platform`"),
        Filter("state", "State", "Whether it will load", choices=STATES),
        Filter("source", "Source", "Where it is installed", choices=_SOURCES),
        Filter("profile", "Profile", "The plugins that one profile sees"),
        Filter("profile", "Profile", "As one profile sees it", control="none", where="record"),
        Filter(
            "named",
            "Named by config",
            "Whether config.yaml enables, disables or selects it",
            control="none",
            choices=("yes", "no"),
        ),
        Filter(
            "failing",
            "Will not load",
            "Whether it is wanted and will not load",
            control="none",
            choices=("yes", "no"),
        ),
    )

    def read(self) -> Snapshot:
        return Snapshot(plugins_of_each(self.context, self.context.profiles()))

    def sources(self, query: Query) -> Sequence[Source]:
        own = [
            source(f"{profile.name} plugins", profile.path / "plugins")
            for profile in self.chosen(query)
        ]
        for install in dict.fromkeys(
            find_install(self.context, root) for root in self.context.roots()
        ):
            own.append(source("bundled plugins", install.bundled))
            own += [source("packages", folder) for folder in install.packages]
        return own

    def progress(self, snapshot: Snapshot, /) -> str:
        pending = any(view.log.pending for view in snapshot.views)
        return "Searching the logs for plugins that failed to load" if pending else ""

    def options(self, snapshot: Snapshot, key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        names = {
            "kind": sorted({seen.plugin.manifest.kind for seen in snapshot.plugins}),
            "profile": [view.profile.name for view in snapshot.views],
        }
        return [(name, name) for name in names.get(key, ())]

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        own = snapshot.narrowed(query)
        if own.absence:
            return views.without_plugins(own.absence)
        plugins = [seen.plugin for seen in own.plugins]
        kinds = len({plugin.manifest.kind for plugin in plugins})

        def counted(key: str, label: str, hint: str, **filters: str) -> Field:
            wanted = query.where(**filters)
            size = len(snapshot.narrowed(wanted).plugins)
            return tile(wanted, "/plugins", key, label, size, hint)

        failing = counted("failing", "Will not load", "Wanted, but it fails", failing="yes")
        user = counted("user", "Yours", "In a profile's plugins folder", source="user")
        bundled = counted("bundled", "Bundled", "They come with Hermes", source="bundled")
        named = counted("named", "Named by config", "Enabled, disabled or selected", named="yes")
        sources = [plugin.source for plugin in plugins]
        return Collection(
            Count(len(plugins), views.PLUGINS_RULE),
            description=_answer(own),
            notes=views.snapshot_notes(own),
            incomplete=views.unread(own),
            extra_counts=[
                Count(len(plugins), "plugins"),
                Count(kinds, "kinds"),
                Count(
                    sources.count("bundled") if own.sees_bundled else None, "bundled with Hermes"
                ),
                Count(sources.count("user"), "in a profile's plugins folder"),
                Count(sum(plugin.files or 0 for plugin in plugins), "files in their folders"),
                Count(sum(plugin.size or 0 for plugin in plugins), "bytes in their folders"),
            ],
            metrics=[
                counted("plugins", "Plugins", ""),
                counted("on", "On", "On in at least one profile, and failing in none", state="on"),
                failing._replace(status=Status("", "bad") if failing.value else None),
                user,
                bundled._replace(value=bundled.value if own.sees_bundled else None, folded=True),
                Field("kinds", "Kinds", kinds, "count", column=False),
                named._replace(folded=True),
            ],
        )

    def listings(self, snapshot: Snapshot, query: Query) -> Sequence[Part]:
        own = snapshot.narrowed(query)
        zone = zone_of(self.context, self.context.profile(query.get("profile")))

        parts = [
            Part("plugins", "Plugins", partial(views.plugins, own)),
            Part(
                "manifestless",
                "Folders with no manifest",
                partial(views.manifestless, own.skipped_folders),
                half=True,
                narrowed=False,
            ),
            Part("kinds", "Kinds", partial(views.kinds, own), half=True),
            Part("needs", "Environment", partial(views.needs, own.plugins), half=True),
        ]
        if own.absence:
            absent = partial(views.without_plugins, own.absence)
            parts = [replace(part, build=absent) for part in parts]
        missing = partial(views.missing, own)
        parts.insert(1, Part("missing", "Named but not installed", missing, narrowed=False))
        builders: dict[str, Callable[..., Collection]] = {
            "feedback": partial(views.feedback, zone=zone),
            "compaction": views.compaction,
        }
        for key, build in builders.items():
            journals = [view.journals[key] for view in own.views]
            # Few homes have these journals, so a page shows them only where they exist.
            if query.suffix or query.collection or any(exists(file.path) for file in journals):
                parts.append(Part(key, key.title(), partial(build, journals), narrowed=False))
        return parts

    def page(self, snapshot: Snapshot, record_id: str, query: Query) -> Detail | None:
        for own in (snapshot.narrowed(query), snapshot):
            for seen in own.plugins:
                if mask(seen.plugin.id) == record_id:
                    return views.plugin_page(self.context, own, seen)
        for plugin, _ in snapshot.plugins:
            relative = record_id.removeprefix(f"{mask(plugin.id)}/")
            if relative != record_id and (
                page := views.file_page(self.context.files, plugin, relative)
            ):
                return page
        return None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        own = snapshot.narrowed(Query().where(profile=query.get("profile")))
        if own.absence:
            return views.without_plugins(own.absence)

        def hit(seen: ListedPlugin) -> Record:
            about = excerpt(seen.plugin.manifest.description, search_words(text))
            return replace(views.plugin_record(seen), subtitle=about, fields=())

        return Collection.of(
            paged(matching(own.plugins, text, _words), hit),
            "plugins whose id, name, description, hooks, tools and variables hold every word",
            heading="Plugin",
            incomplete=views.unread(own),
        )

    def inspect(self, snapshot: Snapshot, /) -> Iterable[Finding]:
        return findings.findings(self.context, snapshot)

    def audit(self, snapshot: Snapshot, /) -> Iterable[Observation]:
        return findings.observations(snapshot)


def _answer(own: Snapshot) -> str:
    on = sum(seen.verdict.state == "on" for seen in own.plugins)
    failing = ", ".join([seen.plugin.name for seen in own.plugins if seen.verdict.fault][:5])
    return f"{plural(on, 'plugin is', 'plugins are')} on." + (failing and f" Failing: {failing}.")


def _words(seen: ListedPlugin) -> str:
    manifest = seen.plugin.manifest
    names = (*manifest.hooks, *manifest.tools, *(need.name for need in manifest.needs))
    return " ".join((seen.plugin.id, manifest.name, manifest.description, *names))


def build_domain(context: Context) -> PluginsDomain:
    return PluginsDomain(context)
