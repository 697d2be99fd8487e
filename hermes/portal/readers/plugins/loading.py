"""Whether Hermes will load a plugin, by the rules of its loaders and by what it logged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hermes.portal.readers.logs.matching import Logged
from hermes.portal.readers.plugins.folders import Plugin
from hermes.portal.readers.plugins.logged import PLUGIN, Failure
from hermes.portal.readers.plugins.settings import SELECTORS, Settings

STATES = ("on", "available", "unknown", "off")
ENGINE = "context.engine"


class Verdict(NamedTuple):
    state: str
    reason: str
    can_enable: bool = False  # `hermes plugins enable` would switch it on
    fault: str = ""  # it is wanted and will not load: code, logged, manifest, place or setting
    logged: Logged | None = None


def _fails(fault: str, reason: str, can_enable: bool = False) -> Verdict:
    return Verdict("off", reason, can_enable, fault)


@dataclass(frozen=True)
class Loader:
    plugins: Sequence[Plugin]  # bundled, the profile's own, then packages
    settings: Settings
    failures: Mapping[tuple[str, str], Failure]
    is_newer: bool | None  # than 0.19; None when the files do not show it

    def verdict(self, plugin: Plugin) -> Verdict:
        setting = next((key for key, each in self.chosen.items() if each is plugin), "")
        found = self._selected(plugin, setting) if setting else self._listed(plugin)
        name = self.settings.selected.get(setting, "")
        keys = [(PLUGIN, plugin.name), (PLUGIN, plugin.folder_name), (setting, name), (setting, "")]
        if plugin.container != "model-providers":
            del keys[1]
        failure = next((self.failures[key] for key in keys if key in self.failures), None)
        if not failure or (found.state == "off" and found.fault != "code") or _is_a_tab(plugin):
            return found
        said = f"Hermes logged: {failure.cause.rstrip('.')}"
        reason = f"{found.reason}, and {said}" if found.fault else said
        return Verdict("off", reason, fault=found.fault or "logged", logged=failure.record)

    @cached_property
    def chosen(self) -> Mapping[str, Plugin]:
        """For each setting that selects one plugin, the one that it is likeliest to mean."""
        found = {}
        for setting, name in self.settings.selected.items():
            meant = [each for each in self.plugins if _is_meant(each, setting, name)]
            if meant:
                found[setting] = min(meant, key=lambda each: not _answers(each, setting, name))
        return found

    @cached_property
    def _winners(self) -> Mapping[str, Plugin]:
        """By key. A later plugin replaces an earlier one."""
        found = dict[str, Plugin]()
        for each in self.plugins:
            earlier = found.get(_key(each))
            protected = earlier and earlier.source == "bundled" and each.source == "user"
            if self.is_newer and earlier and protected and earlier.folder_name != each.folder_name:
                continue
            if not self._skipped(each) and not _has_its_own_loader(each):
                found[_key(each)] = each
        return found

    def _skipped(self, plugin: Plugin) -> str:
        """Why the search for manifests does not find it."""
        if plugin.path.name == "plugin.json" and self.is_newer is False:
            return "it has only a plugin.json, which this release of Hermes does not read"
        if self.is_newer and plugin.relative.startswith("__"):
            return "this release of Hermes skips folders whose name begins with __"
        return plugin.flaw

    def _selected(self, plugin: Plugin, setting: str) -> Verdict:
        name, code = self.settings.selected[setting], plugin.code
        if setting == ENGINE and plugin.source != "bundled":
            found = self._listed(plugin)
            if found.state == "off" and not found.fault:
                return _fails(
                    "setting", f"{setting} names it, but {found.reason}", found.can_enable
                )
            if found.state == "on" and not _answers(plugin, setting, name):
                return _fails(
                    "setting", f"{setting} names it, but its code gives no engine that name"
                )
            return found._replace(reason=f"it is the {setting}") if found.state == "on" else found
        if not _answers(plugin, setting, name):
            if code.fault or setting not in code.provides:
                return _fails(
                    "code", code.fault or "its __init__.py names no provider near its start"
                )
            return _fails("setting", f"{setting} must name its folder, {plugin.relative}")
        if fault := code.fault or ("" if code.may_hold_a_class else code.register_fault):
            return _fails("code", fault)
        return Verdict("on", f"it is the {setting}")

    def _listed(self, plugin: Plugin) -> Verdict:
        settings, kind, bundled = self.settings, plugin.manifest.kind, plugin.source == "bundled"
        if plugin.container == "model-providers":
            fault = plugin.code.fault
            return (
                _fails("code", fault) if fault else Verdict("available", "it is a model provider")
            )
        if _has_its_own_loader(plugin) or kind == "exclusive":
            return self._not_selected(plugin)
        if not plugin.names.isdisjoint(settings.disabled):
            return Verdict("off", "it is in plugins.disabled", can_enable=True)
        is_enabled = not plugin.names.isdisjoint(settings.enabled)
        is_misnamed = plugin.folder_name in settings.enabled and plugin.folder_name not in self.keys
        if cause := self._skipped(plugin):
            return _fails("manifest", cause) if is_enabled or is_misnamed else Verdict("off", cause)
        if (winner := self._winners[_key(plugin)]) is not plugin:
            return Verdict("off", f"{winner.id} has the same key, and Hermes takes that one")
        if kind == "dashboard" and plugin.name in settings.hidden_tabs:
            return Verdict("off", "it is in dashboard.hidden_plugins")
        if bundled and kind == "dashboard":
            return Verdict("on", "it is a bundled dashboard tab")
        if bundled and kind in ("backend", "platform"):
            return Verdict("available", f"it is a bundled {kind}")
        if is_enabled:
            return self._enabled(plugin)
        if is_misnamed:
            reason = f"plugins.enabled names its folder, but Hermes knows it as {plugin.key}"
            return _fails("setting", reason, kind != "dashboard")
        return Verdict("off", "it is not in plugins.enabled", can_enable=kind != "dashboard")

    @cached_property
    def keys(self) -> set[str]:
        return {name for each in self.plugins for name in each.names}

    def _not_selected(self, plugin: Plugin) -> Verdict:
        setting = SELECTORS.get(plugin.container) or (*plugin.code.provides, "memory.provider")[0]
        if self.settings.selected.get(setting) == plugin.folder_name and setting in self.chosen:
            return Verdict("off", f"{setting} names it, but {self.chosen[setting].id} comes first")
        return Verdict("off", f"it is not the {setting}")

    def _enabled(self, plugin: Plugin) -> Verdict:
        if plugin.path.name == "plugin.json":  # such a plugin needs no Python
            if not self.is_newer:
                return Verdict("unknown", "only releases of Hermes after 0.19 read its plugin.json")
        elif _is_a_tab(plugin):
            return Verdict("on", "it is in plugins.enabled, and has only a dashboard tab")
        elif plugin.manifest.kind == "model-provider":
            if self.is_newer is None:
                return Verdict("unknown", "Hermes 0.19 needs it in plugins/model-providers")
            if not self.is_newer:
                return _fails("place", "a model provider must be in plugins/model-providers")
        elif fault := plugin.code.fault or plugin.code.register_fault:
            return _fails("code", fault)
        if _is_an_engine(plugin) and self.chosen.get(ENGINE) is not plugin:
            return Verdict("on", f"it is in plugins.enabled, but {ENGINE} does not name it")
        return Verdict("on", "it is in plugins.enabled")


def _key(plugin: Plugin) -> str:
    is_platform = plugin.source == "bundled" and plugin.container == "platforms"
    return plugin.name if is_platform else plugin.key


def _has_its_own_loader(plugin: Plugin) -> bool:
    return plugin.source == "bundled" and plugin.container in SELECTORS


def _is_a_tab(plugin: Plugin) -> bool:
    return plugin.manifest.kind == "dashboard" or bool(plugin.dashboard and not plugin.has_code)


def _is_an_engine(plugin: Plugin) -> bool:
    declared = plugin.manifest.declared_kind.replace("_", "-") == "context-engine"
    return declared or plugin.container == "context_engine" or plugin.code.engine_names is not None


def _answers(plugin: Plugin, setting: str, name: str) -> bool:
    """Whether Hermes finds this plugin when the setting has this value."""
    if plugin.source == "bundled":
        return SELECTORS.get(plugin.container) == setting and plugin.folder_name == name
    if plugin.source == "package":  # its code is not read
        return plugin.name == name
    if setting != ENGINE:
        return plugin.relative == name and setting in plugin.code.provides
    return name in (plugin.code.engine_names or ())


def _is_meant(plugin: Plugin, setting: str, name: str) -> bool:
    if plugin.source == "package" and setting != ENGINE:
        return False
    named = plugin.source == "user" and name in (plugin.name, plugin.folder_name)
    return named or _answers(plugin, setting, name)
