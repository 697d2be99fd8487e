"""The plugins that one profile sees, and whether each will load at the next start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hermes.portal.readers.config import read_config
from hermes.portal.readers.plugins.folders import Plugin, PluginFolder, read_plugin_folder
from hermes.portal.readers.plugins.install import Install, find_install, is_newer, read_packages
from hermes.portal.readers.plugins.loading import Loader, Verdict
from hermes.portal.readers.plugins.logged import Failure, LoadLog, read_load_log
from hermes.portal.readers.plugins.settings import Settings, plugin_settings
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile


class Surface(NamedTuple):
    name: str
    toolset: str
    on: bool


class Missing(NamedTuple):
    setting: str
    name: str
    certain: bool  # else it may come with Hermes or with a package
    failure: Failure | None


@dataclass(frozen=True)
class ProfilePlugins:
    profile: Profile
    # Bundled, the profile's own, then packages: a later one wins.
    source_folders: tuple[PluginFolder, ...]
    settings: Settings
    log: LoadLog
    is_newer: bool | None

    @cached_property
    def plugins(self) -> tuple[Plugin, ...]:
        """A folder with no usable manifest counts if Hermes loads it anyway, or is asked to."""
        asked = {*self.settings.enabled, *self.settings.selected.values()}

        def counts(each: Plugin) -> bool:
            by_code = each.container == "model-providers" or each.code.provides
            return bool(by_code) or not asked.isdisjoint((*each.names, each.folder_name))

        folders = self.source_folders
        return tuple(e for own in folders for e in (*own.plugins, *filter(counts, own.flawed)))

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.plugins, self.settings, self.log.failures, self.is_newer)

    @cached_property
    def verdicts(self) -> Mapping[Plugin, Verdict]:
        return {each: self.loader.verdict(each) for each in self.plugins}

    @cached_property
    def missing(self) -> tuple[Missing, ...]:
        """The names in the settings that match no plugin."""
        known = {
            n for each in self.plugins for n in (*each.names, each.dashboard, each.folder_name)
        }
        known |= set(self.settings.disabled)
        own, selected = self.source_folders[1], self.settings.selected
        broken = {each.relative for each in own.skipped_folders if each.broken}
        names = [("plugins.enabled", name) for name in self.settings.enabled if name not in known]
        names += [(key, name) for key, name in selected.items() if key not in self.loader.chosen]
        # An installed package may register an engine or a provider under any name.
        unread = any(e.source == "package" and self.is_named(e) for e in self.plugins)

        def missing(setting: str, name: str) -> Missing:
            failure = self.log.failures.get((setting, name))
            sure = self.sees_bundled and not (unread and setting in selected)
            return Missing(setting, name, bool(sure or failure or name in broken), failure)

        return tuple(missing(*each) for each in names)

    @property
    def sees_bundled(self) -> bool:
        return self.source_folders[0].absent is None

    def is_named(self, plugin: Plugin) -> bool:
        """Whether the config enables, disables or selects the plugin."""
        listed = not plugin.names.isdisjoint((*self.settings.enabled, *self.settings.disabled))
        return listed or plugin in self.loader.chosen.values()

    def surfaces(self, plugin: Plugin) -> list[Surface]:
        """Where its toolsets are named. One that is known and not listed was switched off."""
        on, known = self.settings.toolsets_on, self.settings.toolsets_known
        # A plugin's name may also be that of a built-in toolset, unless Hermes says it is not.
        plugin_toolsets = {name for names in known.values() for name in names}
        guesses = {plugin.name, plugin.folder_name, plugin.folder_name.replace("-", "_")}
        guesses = guesses if plugin.source != "bundled" else guesses & plugin_toolsets
        return [
            Surface(surface, toolset, toolset in on.get(surface, ()))
            for surface in sorted({*on, *known})
            for toolset in sorted(plugin.manifest.toolsets or guesses)
            if toolset in on.get(surface, ()) or toolset in known.get(surface, ())
        ]


def plugins_of(context: Context, profile: Profile) -> ProfilePlugins:
    """The same object for as long as nothing that it was made from changes."""
    return plugins_of_each(context, [profile])[0]


def plugins_of_each(context: Context, profiles: Sequence[Profile]) -> list[ProfilePlugins]:
    """All see one reading of what they share, even while an upgrade is changing it."""
    first, shared = find_install(context, context.roots()[0]), dict[Install, list[PluginFolder]]()
    views = []
    for profile in profiles:
        install, config = find_install(context, profile.root), read_config(context, profile.path)
        if install not in shared:
            home = profile.other.name if profile.other and install != first else ""
            shared[install] = [
                read_plugin_folder(context, install.bundled, home=home),
                *(read_packages(context, folder, home) for folder in install.packages),
            ]
        bundled, *packages = shared[install]
        found = ProfilePlugins(
            profile,
            (
                bundled,
                read_plugin_folder(context, profile.path / "plugins", profile.name),
                *packages,
            ),
            plugin_settings(config),
            read_load_log(context, profile),
            is_newer(context, install, config),
        )
        views.append(context.cache.same(("plugins", profile), found))
    return views
