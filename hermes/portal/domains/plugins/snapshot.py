"""Everything that the plugins domain read, and the part of it that a query asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hermes.portal.query import Query
from hermes.portal.readers.plugins.by_profile import (
    ProfilePlugins,
    plugins_of_each,
)
from hermes.portal.readers.plugins.folders import Plugin, PluginFolder, SkippedFolder
from hermes.portal.readers.plugins.journals import Journal, read_decisions, read_feedback
from hermes.portal.readers.plugins.loading import STATES, Verdict
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure


class ListedPlugin(NamedTuple):
    """A plugin, with the profiles that see it. All of them see a bundled one."""

    plugin: Plugin
    views: tuple[ProfilePlugins, ...]

    @property
    def verdict(self) -> Verdict:
        """That of a profile in which it fails, else of the one in which it does best."""
        verdicts = (view.verdicts[self.plugin] for view in self.views)
        return min(verdicts, key=lambda verdict: (not verdict.fault, STATES.index(verdict.state)))

    @property
    def profiles(self) -> list[str]:
        """Where the verdict holds."""
        own, found = self.verdict, ((v.profile.name, v.verdicts[self.plugin]) for v in self.views)
        return [name for name, each in found if (each.state, each.fault) == (own.state, own.fault)]

    @property
    def is_named(self) -> bool:
        return any(view.is_named(self.plugin) for view in self.views)


@dataclass(frozen=True)
class Snapshot:
    views: Sequence[ProfilePlugins]
    feedback: Mapping[str, Journal]  # by profile
    decisions: Mapping[str, Journal]
    query: Query = field(default_factory=Query)

    def narrowed(self, query: Query) -> "Snapshot":
        if not query.filters:
            return self
        names = [v.profile.name for v in self.views if query.get("profile") in _asks_for(v)]
        return replace(
            self,
            views=[view for view in self.views if view.profile.name in names],
            feedback={name: self.feedback[name] for name in names},
            decisions={name: self.decisions[name] for name in names},
            query=query,
        )

    @cached_property
    def plugins(self) -> Sequence[ListedPlugin]:
        """What fails comes first, then what someone installed, then what is on."""
        found: dict[str, ListedPlugin] = {}
        for view in self.views:
            for plugin in view.plugins:
                first, views = found.get(plugin.id, (plugin, ()))
                if first is plugin:
                    found[plugin.id] = ListedPlugin(plugin, (*views, view))
        return sorted(filter(self._is_wanted, found.values()), key=_order)

    @cached_property
    def source_folders(self) -> Sequence[PluginFolder]:
        every = (source_folder for view in self.views for source_folder in view.source_folders)
        return list(
            {
                (source_folder.path, source_folder.owner): source_folder for source_folder in every
            }.values()
        )

    @property
    def skipped_folders(self) -> list[SkippedFolder]:
        listed = {each.folder for view in self.views for each in view.plugins}
        every = (each for folder in self.source_folders for each in folder.skipped_folders)
        return [each for each in every if each.path not in listed]

    @property
    def sees_bundled(self) -> bool:
        return all(view.sees_bundled for view in self.views)

    @property
    def absence(self) -> Unreadable | None:
        """Why even the number of plugins is unknown: no folder could be listed."""
        return common_failure(
            s.absent for s in sorted(self.source_folders, key=lambda s: not s.owner)
        )

    def _is_wanted(self, seen: ListedPlugin) -> bool:
        plugin = seen.plugin
        own = {"kind": plugin.manifest.kind, "source": plugin.source, "state": seen.verdict.state}
        own["failing"] = "yes" if seen.verdict.fault else "no"
        own["named"] = "yes" if seen.is_named else "no"
        return all(self.query.get(key).casefold() in ("", value) for key, value in own.items())


def read_snapshot(context: Context) -> Snapshot:
    profiles = context.profiles()
    return Snapshot(
        plugins_of_each(context, profiles),
        {each.name: read_feedback(context, each) for each in profiles},
        {each.name: read_decisions(context, each) for each in profiles},
    )


def _asks_for(view: ProfilePlugins) -> tuple[str, ...]:
    return "", "*", view.profile.name


def _order(seen: ListedPlugin) -> tuple[bool, bool, int, str]:
    plugin = seen.plugin
    return (
        not seen.verdict.fault,
        plugin.source == "bundled",
        STATES.index(seen.verdict.state),
        plugin.id.casefold(),
    )
