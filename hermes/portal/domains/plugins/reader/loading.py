"""Which plugins plugin profile sees, whether Hermes loads them, and what their journals hold."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.domains.logs.reader.scan import Logged, records_holding
from hermes.portal.domains.plugins.reader.folders import (
    Install,
    Plugin,
    PluginFolder,
    SkippedFolder,
    find_install,
    is_newer,
    read_packages,
    read_plugin_folder,
)
from hermes.portal.query import Query
from hermes.portal.sources.config import Config, read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import Files, decode
from hermes.portal.sources.home import Profile
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.times import iso_time
from hermes.portal.text.values import as_flag, as_mapping, as_number, as_text, as_texts

# Of the bundled plugins in plugin of these folders, only the one that the setting names is used.
SELECTORS = {
    "memory": "memory.provider",
    "cron_providers": "cron.provider",
    "context_engine": "context.engine",
}
# These ask for what is built in, and that is what Hermes then uses.
_BUILT_IN = {
    *("", "builtin", "built-in", "default", "none"),
    *("compressor", "in-process", "inprocess"),
}
PLUGIN = "plugin"
_ONE_START_SECONDS = 60  # processes that start together write their lines into plugin other's
_STARTED = "Plugin discovery complete"
_NAMED = r"'(?P<name>[^'\n]*)'"
# What failed (a plugin, or the choice of a setting), and the line. The first match counts.
_FAILURES = (
    (PLUGIN, rf"Failed to load plugin {_NAMED}: (?P<cause>.*)"),
    (PLUGIN, rf"Plugin {_NAMED} has (?P<cause>no register\(\) function)"),
    (PLUGIN, r"Failed to load \w+ provider plugin (?P<name>\S+): (?P<cause>.*)"),
    ("memory.provider", rf"Failed to load memory provider {_NAMED}: (?P<cause>.*)"),
    ("memory.provider", rf"Memory provider {_NAMED} loaded but (?P<cause>.*)"),
    ("memory.provider", r"Memory provider (?P<name>)plugin init failed: (?P<cause>.*)"),
    ("context.engine", rf"Context engine {_NAMED} (?P<cause>(?:not found|could not).*)"),
    ("cron.provider", rf"(?:Failed to load )?cron\.provider {_NAMED} (?P<cause>.*)"),
)
_SUCCESSES = {
    "memory.provider": "Memory provider '.*' activated",
    "context.engine": "Using context engine: ",
    "cron.provider": "Using cron scheduler provider: ",
}
_TEXTS = (
    *("Failed to load ", "has no register()", "Memory provider ", "Context engine '"),
    *("cron.provider '", "Using context engine: ", "Using cron scheduler provider: ", _STARTED),
)
STATES = ("on", "available", "unknown", "off")
ENGINE = "context.engine"
FEEDBACK, DECISIONS = "data/feedback.jsonl", "data/jev_compact_decisions.jsonl"
MAX_JOURNAL_BYTES = 10_000_000  # they are never rotated
_SLOT_SECONDS = 900  # every zone's midnight falls on a quarter of an hour
Row = dict[str, Any]
# For feedback, the start of a time slot and a verdict. For a decision, a tool and "kept" or not.
Key = tuple[Any, str]


@dataclass(frozen=True)
class Settings:
    enabled: tuple[str, ...]
    disabled: tuple[str, ...]
    hidden_tabs: tuple[str, ...]
    selected: Mapping[str, str]  # only the settings that name something
    toolsets_on: Mapping[str, list[str]]  # by surface
    toolsets_known: Mapping[str, list[str]]
    ignored: tuple[str, ...]  # the settings that should be lists of names, and are not
    problem: str  # why the file was not read


def plugin_settings(config: Config) -> Settings:
    ignored = []

    def listed(key: str) -> tuple[str, ...]:
        value = config.get(key)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            return tuple(dict.fromkeys(as_texts(value)))
        if value:
            ignored.append(key)
        return ()

    def by_surface(key: str) -> dict[str, list[str]]:
        return {str(name): as_texts(names) for name, names in as_mapping(config.get(key)).items()}

    chosen = {key: as_text(config.get(key)).strip() for key in SELECTORS.values()}
    return Settings(
        listed("plugins.enabled"),
        listed("plugins.disabled"),
        listed("dashboard.hidden_plugins"),
        {key: name for key, name in chosen.items() if name.lower() not in _BUILT_IN},
        by_surface("platform_toolsets"),
        by_surface("known_plugin_toolsets"),
        tuple(ignored),
        str(config.problem or ""),
    )


class Failure(NamedTuple):
    cause: str
    record: Logged


class LoadLog(NamedTuple):
    failures: Mapping[tuple[str, str], Failure]  # by what failed and its name, which may be blank
    pending: bool


def read_load_log(context: Context, profile: Profile) -> LoadLog:
    found = records_holding(context, profile, *_TEXTS)
    key, records = ("plugin failures", profile), found.records
    return LoadLog(
        context.cache.get(key, lambda: _open_failures(records), version=records), found.pending
    )


def _open_failures(records: Sequence[Logged]) -> dict[tuple[str, str], Failure]:
    failures, starts = dict[tuple[str, str], Failure](), list[float]()
    for record in records:
        if record.message.startswith(_STARTED):
            starts.append(record.at or 0)
        elif worked := [k for k, line in _SUCCESSES.items() if re.match(line, record.message)]:
            failures = {key: failure for key, failure in failures.items() if key[0] not in worked}
        else:
            for what, line in _FAILURES:
                if said := re.match(line, record.message):
                    failures[what, said["name"]] = Failure(said["cause"], record)
                    break

    def loaded_since(failure: Failure) -> bool:
        """Each start repeats the failure, and the start in which it happened ends after it."""
        at = failure.record.at or 0
        return len(starts) > 1 and starts[-2] >= at and starts[-1] > at + _ONE_START_SECONDS

    return {
        k: failure for k, failure in failures.items() if k[0] != PLUGIN or not loaded_since(failure)
    }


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
        setting = next((key for key, profile in self.chosen.items() if profile is plugin), "")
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
        """For plugin setting that selects one plugin, the one that it is likeliest to mean."""
        found = {}
        for setting, name in self.settings.selected.items():
            meant = [plugin for plugin in self.plugins if _is_meant(plugin, setting, name)]
            if meant:
                found[setting] = min(meant, key=lambda plugin: not _answers(plugin, setting, name))
        return found

    @cached_property
    def _winners(self) -> Mapping[str, Plugin]:
        """By key. A later plugin replaces an earlier one."""
        found = dict[str, Plugin]()
        for plugin in self.plugins:
            earlier = found.get(_key(plugin))
            protected = earlier and earlier.source == "bundled" and plugin.source == "user"
            if (
                self.is_newer
                and earlier
                and protected
                and earlier.folder_name != plugin.folder_name
            ):
                continue
            if not self._skipped(plugin) and not _has_its_own_loader(plugin):
                found[_key(plugin)] = plugin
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
        return {name for plugin in self.plugins for name in plugin.names}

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

        def counts(plugin: Plugin) -> bool:
            by_code = plugin.container == "model-providers" or plugin.code.provides
            return bool(by_code) or not asked.isdisjoint((*plugin.names, plugin.folder_name))

        folders = self.source_folders
        return tuple(
            plugin for own in folders for plugin in (*own.plugins, *filter(counts, own.flawed))
        )

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.plugins, self.settings, self.log.failures, self.is_newer)

    @cached_property
    def verdicts(self) -> Mapping[Plugin, Verdict]:
        return {plugin: self.loader.verdict(plugin) for plugin in self.plugins}

    @cached_property
    def missing(self) -> tuple[Missing, ...]:
        """The names in the settings that match no plugin."""
        known = {
            n
            for plugin in self.plugins
            for n in (*plugin.names, plugin.dashboard, plugin.folder_name)
        }
        known |= set(self.settings.disabled)
        own, selected = self.source_folders[1], self.settings.selected
        broken = {skipped.relative for skipped in own.skipped_folders if skipped.broken}
        names = [("plugins.enabled", name) for name in self.settings.enabled if name not in known]
        names += [(key, name) for key, name in selected.items() if key not in self.loader.chosen]
        # An installed package may register an engine or a provider under any name.
        unread = any(
            plugin.source == "package" and self.is_named(plugin) for plugin in self.plugins
        )

        def missing(setting: str, name: str) -> Missing:
            failure = self.log.failures.get((setting, name))
            sure = self.sees_bundled and not (unread and setting in selected)
            return Missing(setting, name, bool(sure or failure or name in broken), failure)

        return tuple(missing(*pair) for pair in names)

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


@dataclass(frozen=True)
class Journal:
    path: Path
    tally: Mapping[Key, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    cut: bool = False
    cause: str = ""  # why it could not be read
    missing: bool = False

    @property
    def problem(self) -> Unreadable | None:
        return Unreadable(self.path, self.cause, missing=self.missing) if self.cause else None


def read_feedback(context: Context, profile: Profile) -> Journal:
    return _read_journal(context, profile.path / FEEDBACK, _feedback)


def read_decisions(context: Context, profile: Profile) -> Journal:
    return _read_journal(context, profile.path / DECISIONS, _decisions)


def _read_journal(context: Context, path: Path, parse: Callable[[Files, Path], Journal]) -> Journal:
    try:
        return context.cached(path, parse)
    except Unreadable as error:
        return Journal(path, cause=error.cause, missing=error.missing)


def _feedback(files: Files, path: Path) -> Journal:
    def key(row: Row) -> Key | None:
        at, verdict = iso_time(row.get("ts"), UTC), as_number(row.get("verdict"))
        if at is None:
            return None
        word = "other" if not verdict else "good" if verdict > 0 else "bad"
        return at // _SLOT_SECONDS * _SLOT_SECONDS, word

    return _tally(files, path, key, "a time in ts")


def _decisions(files: Files, path: Path) -> Journal:
    def key(row: Row) -> Key | None:
        kept = row.get("kept")
        if as_flag(kept, True) != as_flag(kept, False):
            return None
        tool = preview(as_text(row.get("tool"))) or "unknown"
        return tool, "kept" if as_flag(kept, True) else "dropped"

    return _tally(files, path, key, "true or false in kept")


def _tally(files: Files, path: Path, key: Callable[[Row], Key | None], needed: str) -> Journal:
    text, cut = _tail(files, path)
    if "\0" in text.strip("\0")[:1000]:
        raise Unreadable(path, "it is binary, not text")
    keys = Counter(None if row is None else key(row) for row in _rows(text))
    notes = [f"{path}: only its last {byte_size(MAX_JOURNAL_BYTES)} are counted."] if cut else []
    if skipped := keys[None]:
        if len(keys) == 1:
            raise Unreadable(path, f"none of its lines is a JSON object with {needed}")
        notes.append(f"{path}: {plural(skipped, 'line')} left out: no JSON object with {needed}.")
    return Journal(
        path, {counted: size for counted, size in keys.items() if counted}, tuple(notes), cut
    )


def _tail(files: Files, path: Path) -> tuple[str, bool]:
    try:
        with files.open(path) as file:
            start = max(0, file.seek(0, 2) - MAX_JOURNAL_BYTES)
            file.seek(start)
            data = file.read(MAX_JOURNAL_BYTES)
    except OSError as error:
        raise Unreadable.because(path, error) from None
    return decode(data.partition(b"\n")[2] if start else data), bool(start)


def _rows(text: str) -> Iterator[Row | None]:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            if line.strip() and number < len(lines):  # the last may still be being written
                yield None
        else:
            yield row if isinstance(row, dict) else None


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
        return [
            name
            for name, verdict in found
            if (verdict.state, verdict.fault) == (own.state, own.fault)
        ]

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
        listed = {plugin.folder for view in self.views for plugin in view.plugins}
        every = (skipped for folder in self.source_folders for skipped in folder.skipped_folders)
        return [skipped for skipped in every if skipped.path not in listed]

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
        {profile.name: read_feedback(context, profile) for profile in profiles},
        {profile.name: read_decisions(context, profile) for profile in profiles},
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
