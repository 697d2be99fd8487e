"""The plugins that one profile sees, and whether each will load at the next start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hermes.portal.readers.config import Config, read_config
from hermes.portal.readers.plugins.folders import Plugin, PluginFolder, read_plugin_folder
from hermes.portal.readers.plugins.install import find_install, read_packages
from hermes.portal.readers.values import as_mapping, as_text, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile

STATES = ("on", "available", "off")
# Of the plugins in these containers, only the one that the setting names is used.
_SELECTORS = {
    "memory": "memory.provider",
    "cron_providers": "cron.provider",
    "context_engine": "context.engine",
}


class Verdict(NamedTuple):
    state: str
    reason: str
    can_enable: bool = False  # `hermes plugins enable` would switch it on


class Surface(NamedTuple):
    name: str
    toolset: str
    on: bool


@dataclass(frozen=True)
class Settings:
    """All that config.yaml says about plugins."""

    enabled: tuple[str, ...]
    disabled: tuple[str, ...]
    hidden_tabs: tuple[str, ...]
    selected: Mapping[str, str]  # by the settings of _SELECTORS
    toolsets_on: Mapping[str, list[str]]  # by surface
    toolsets_known: Mapping[str, list[str]]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ProfilePlugins:
    profile: Profile
    source_folders: tuple[
        PluginFolder, ...
    ]  # bundled, the profile's own, then packages: a later one wins
    settings: Settings

    @cached_property
    def plugins(self) -> tuple[Plugin, ...]:
        return tuple(
            each for source_folder in self.source_folders for each in source_folder.plugins
        )

    @cached_property
    def verdicts(self) -> Mapping[Plugin, Verdict]:
        winners = {each.key: each for each in self.plugins}
        return {each: self._verdict(each, winners) for each in self.plugins}

    @cached_property
    def missing(self) -> tuple[str, ...]:
        """The names in `plugins.enabled` that match nothing."""
        known = {name for each in self.plugins for name in (*_names(each), each.dashboard)}
        known |= {
            each.relative
            for source_folder in self.source_folders
            for each in source_folder.skipped_folders
            if each.broken
        }
        known |= set(self.settings.disabled)
        return tuple(name for name in self.settings.enabled if name not in known)

    @property
    def sees_bundled(self) -> bool:
        return self.source_folders[0].absent is None

    def is_named(self, plugin: Plugin) -> bool:
        """Whether the config enables, disables or selects the plugin."""
        settings = self.settings
        listed = not _names(plugin).isdisjoint((*settings.enabled, *settings.disabled))
        return listed or settings.selected.get(_selector(plugin)) == _folder(plugin)

    def surfaces(self, plugin: Plugin) -> list[Surface]:
        """Where its toolsets are named. One that is known and not listed was switched off."""
        on, known = self.settings.toolsets_on, self.settings.toolsets_known
        # A plugin's name may also be that of a built-in toolset, unless Hermes says it is not.
        plugin_toolsets = {name for names in known.values() for name in names}
        guesses = {plugin.name, _folder(plugin), _folder(plugin).replace("-", "_")}
        guesses = guesses if plugin.source != "bundled" else guesses & plugin_toolsets
        return [
            Surface(surface, toolset, toolset in on.get(surface, ()))
            for surface in sorted({*on, *known})
            for toolset in sorted(plugin.manifest.toolsets or guesses)
            if toolset in on.get(surface, ()) or toolset in known.get(surface, ())
        ]

    def _verdict(self, plugin: Plugin, winners: Mapping[str, Plugin]) -> Verdict:
        settings, kind, bundled = self.settings, plugin.manifest.kind, plugin.source == "bundled"
        if selector := _selector(plugin):
            return self._selection(plugin, selector)
        by_name = bundled and plugin.container == "platforms"
        winner = winners.get(plugin.name, plugin) if by_name else plugin
        winner = winners[plugin.key] if winner.source == plugin.source else winner
        if winner is not plugin:
            return Verdict("off", f"{winner.id} has the same key and replaces it")
        if plugin.container == "model-providers":
            return Verdict("available", "it is a model provider")
        if not _names(plugin).isdisjoint(settings.disabled):
            return Verdict("off", "it is in plugins.disabled", can_enable=True)
        if kind == "dashboard" and plugin.name in settings.hidden_tabs:
            return Verdict("off", "it is in dashboard.hidden_plugins")
        if bundled and kind == "dashboard":
            return Verdict("on", "it is a bundled dashboard tab")
        if bundled and kind in ("backend", "platform"):
            return Verdict("available", f"it is a bundled {kind}")
        if _names(plugin).isdisjoint(settings.enabled):
            return Verdict("off", "it is not in plugins.enabled", can_enable=kind != "dashboard")
        is_engine = plugin.manifest.declared_kind.replace("_", "-") == "context-engine"
        if is_engine and settings.selected["context.engine"] not in (plugin.name, _folder(plugin)):
            return Verdict("on", "it is in plugins.enabled, but context.engine does not name it")
        return Verdict("on", "it is in plugins.enabled")

    def _selection(self, plugin: Plugin, selector: str) -> Verdict:
        if self.settings.selected[selector] != _folder(plugin):
            return Verdict("off", f"it is not the {selector}")
        rivals = (each for each in self.plugins if _selector(each) == selector)
        first = next(each for each in rivals if _folder(each) == _folder(plugin))
        if first is not plugin:
            return Verdict("off", f"{selector} names it, but {first.id} comes first")
        needs_listing = selector == "context.engine" and plugin.source != "bundled"
        if needs_listing and _names(plugin).isdisjoint(self.settings.enabled):
            return Verdict("off", f"{selector} names it, but plugins.enabled does not", True)
        return Verdict("on", f"it is the {selector}")


def plugins_of(context: Context, profile: Profile) -> ProfilePlugins:
    """The same object for as long as nothing that it was made from changes."""
    return plugins_of_each(context, [profile])[0]


def plugins_of_each(context: Context, profiles: Sequence[Profile]) -> list[ProfilePlugins]:
    """All see one reading of what they share, even while an upgrade is changing it."""
    install = find_install(context)
    bundled = read_plugin_folder(context, install.bundled)
    packages = [read_packages(context, folder) for folder in install.packages]
    return [_view(context, profile, bundled, packages) for profile in profiles]


def _view(
    context: Context, profile: Profile, bundled: PluginFolder, packages: Sequence[PluginFolder]
) -> ProfilePlugins:
    source_folders = (
        bundled,
        read_plugin_folder(context, profile.path / "plugins", profile.name),
        *packages,
    )
    found = ProfilePlugins(profile, source_folders, _settings(read_config(context, profile.path)))
    return context.cache.same(("plugins", profile), found)


def _names(plugin: Plugin) -> set[str]:
    return {plugin.key, plugin.name}


def _folder(plugin: Plugin) -> str:
    return plugin.relative.rpartition("/")[2]


def _selector(plugin: Plugin) -> str:
    exclusive = "memory.provider" if plugin.manifest.kind == "exclusive" else ""
    return _SELECTORS.get(plugin.container, exclusive)


def _settings(config: Config) -> Settings:
    notes = [f"{config.problem}, so Hermes uses its defaults."] if config.problem else []

    def listed(key: str) -> tuple[str, ...]:
        value = config.get(key)
        if value and not isinstance(value, list):
            notes.append(f"{key} in {config.path} is not a list, so Hermes ignores it.")
        return tuple(dict.fromkeys(as_texts(value))) if isinstance(value, list) else ()

    def by_surface(key: str) -> dict[str, list[str]]:
        return {str(name): as_texts(each) for name, each in as_mapping(config.get(key)).items()}

    return Settings(
        listed("plugins.enabled"),
        listed("plugins.disabled"),
        listed("dashboard.hidden_plugins"),
        {key: as_text(config.get(key)).strip() for key in _SELECTORS.values()},
        by_surface("platform_toolsets"),
        by_surface("known_plugin_toolsets"),
        tuple(notes),
    )
