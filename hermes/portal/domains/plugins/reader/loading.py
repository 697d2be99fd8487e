"""Which plugins each profile sees, whether Hermes loads them, and what their journals hold."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.domains.logs.reader.scan import Logged, records_holding
from hermes.portal.domains.plugins.reader.folders import (
    Install,
    Plugin,
    PluginFolder,
    SkippedFolder,
    find_install,
    read_packages,
    read_plugin_folder,
)
from hermes.portal.query import Query
from hermes.portal.sources.config import Config, read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable, common_failure
from hermes.portal.sources.files import Files, decode
from hermes.portal.sources.gateway import gateway_of
from hermes.portal.sources.home import Profile, exists
from hermes.portal.sources.release import release_of
from hermes.portal.store.writer_zone import writer_zone
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.times import iso_time
from hermes.portal.text.values import as_flag, as_mapping, as_number, as_text, as_texts

# Of the bundled plugins in each of these folders, only the one that the setting names is used.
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
_ONE_START_SECONDS = 300
_NAMED = r"'(?P<name>[^'\n]*)'"
# What failed (a plugin, or the choice of a setting), and the line. The first match counts.
_FAILURES = (
    (PLUGIN, rf"(?:Failed|Refusing) to load (?:[\w ]+ )?plugin {_NAMED}\W+(?P<cause>.*)"),
    (PLUGIN, rf"Plugin {_NAMED} (?:has|skipped:|disabled:) (?P<cause>.*)"),
    (PLUGIN, r"Failed to load \w+ provider plugin (?P<name>\S+): (?P<cause>.*)"),
    ("memory.provider", rf"Failed to load memory provider {_NAMED}: (?P<cause>.*)"),
    ("memory.provider", rf"Memory provider {_NAMED} (?P<cause>(?:loaded but|is (?:sel|dis)).*)"),
    ("memory.provider", r"Memory provider (?P<name>)plugin init failed: (?P<cause>.*)"),
    ("context.engine", rf"Context engine {_NAMED} (?P<cause>(?:not found|could not).*)"),
    ("cron.provider", rf"cron\.provider {_NAMED} (?P<cause>.*)"),
    # After these, Hermes still logs that the provider is activated.
    ("memory.provider", rf"Memory provider {_NAMED} (?P<init>)(?P<cause>initialize failed.*)"),
    (
        "memory.provider",
        r"^(?:plugins\.|_hermes_user_)memory\.(?P<name>[\w-]+)\S*: (?P<init>)"
        r"(?P<cause>(?i:.*(?:api.?key|not configured|init\w* failed|failed to init)).*)",
    ),
)
# The line that ends a start, whether or not it went well for every plugin.
_STARTS = {
    PLUGIN: r"Plugin discovery complete(?P<name>)",
    "memory.provider": rf"Memory provider {_NAMED} activated",
    "context.engine": r"Using context engine: (?P<name>.*)",
    "cron.provider": r"Using cron scheduler provider: (?P<name>.*)",
}
_TEXTS = (
    *("Failed to load ", "Refusing to load ", "has no register()", "' skipped: requires"),
    *("' disabled: ", "Memory provider ", "Context engine '", "cron.provider '"),
    *(" plugins.memory.", " _hermes_user_memory.", "Plugin discovery complete"),
    *("Using context engine: ", "Using cron scheduler provider: "),
)
STATES = ("on", "available", "unknown", "off")
ENGINE = "context.engine"
FEEDBACK, DECISIONS = "data/feedback.jsonl", "data/jev_compact_decisions.jsonl"
MAX_JOURNAL_BYTES = 10_000_000  # they are never rotated
_SLOT_SECONDS = 900  # every zone's midnight falls on a quarter of an hour
Row = dict[str, Any]
# For feedback, the start of a time slot and a verdict. For a decision, a tool and "kept" or not.
Key = tuple[Any, str]


class Settings(NamedTuple):
    enabled: tuple[str, ...]
    disabled: tuple[str, ...]
    hidden_tabs: tuple[str, ...]
    selected: Mapping[str, str]  # only the settings that name something
    toolsets_on: Mapping[str, list[str]]  # by surface
    toolsets_known: Mapping[str, list[str]]
    ignored: tuple[str, ...]  # the settings that should be lists of names, and are not
    problem: Unreadable | None  # why the file was not read
    changed_at: float


def plugin_settings(config: Config) -> Settings:
    ignored = []

    def listed(key: str) -> tuple[str, ...]:
        value = config.get(key)
        if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
            return tuple(dict.fromkeys(as_texts(value)))
        if value and str(value).strip("[] "):  # nothing is lost with '[]'
            ignored.append(key)
        return ()

    def by_surface(key: str) -> dict[str, list[str]]:
        return {str(name): as_texts(names) for name, names in config.section(key).items()}

    chosen = {key: config.text(key) for key in SELECTORS.values()}
    return Settings(
        listed("plugins.enabled"),
        listed("plugins.disabled"),
        listed("dashboard.hidden_plugins"),
        {key: name for key, name in chosen.items() if name.lower() not in _BUILT_IN},
        by_surface("platform_toolsets"),
        by_surface("known_plugin_toolsets"),
        tuple(ignored),
        config.problem,
        config.changed_at or 0,
    )


class Failure(NamedTuple):
    cause: str
    record: Logged


Loaded = tuple[str, str]  # what was loaded, and its name, which may be blank


class LoadLog(NamedTuple):
    failures: Mapping[Loaded, Failure]  # at the newest start that is logged
    starts: Mapping[Loaded, float]  # the newest of each
    pending: bool
    gateway_started_at: float  # only where the log shows failures and no starts


def read_load_log(context: Context, profile: Profile) -> LoadLog:
    found = records_holding(context, profile, *_TEXTS)
    read = partial(_newest_starts, found.records)
    failures, starts = context.cache.get(("plugin starts", profile), read, version=found.records)
    began = gateway_of(context, profile).started_at if failures and not starts else None
    return LoadLog(failures, starts, found.pending, began or 0)


def _newest_starts(records: Sequence[Logged]) -> tuple[dict[Loaded, Failure], dict[Loaded, float]]:
    failures, starts = dict[Loaded, Failure](), {}
    # Processes that start together mix their lines, so the failed starts still to end are counted.
    unfinished = Counter[Loaded]()
    for record in records:
        line, at = f"{record.logger}: {record.message}", record.at or 0
        for what, pattern in _STARTS.items():
            if said := re.match(pattern, record.message):
                starts[what, said["name"]] = at
                for key in [key for key in failures if key[0] == what]:
                    unfinished[key] -= 1
                    is_later = at > (failures[key].record.at or 0) + _ONE_START_SECONDS
                    if unfinished[key] < 0 or is_later:
                        del failures[key], unfinished[key]
        for what, pattern in _FAILURES if record.level not in ("INFO", "DEBUG") else ():
            if said := re.search(pattern, line):
                key = what, said["name"]
                failures[key] = Failure(said["cause"], record)
                unfinished[key] += what == PLUGIN or "init" in said.groupdict()
                break
    return failures, starts


class Verdict(NamedTuple):
    state: str
    reason: str
    can_enable: bool = False  # `hermes plugins enable` would switch it on
    fault: str = ""  # it is wanted and will not load: code, logged, manifest or setting
    logged: Logged | None = None


def _fails(fault: str, reason: str, can_enable: bool = False) -> Verdict:
    return Verdict("off", reason, can_enable, fault)


def _key(plugin: Plugin) -> str:
    is_platform = plugin.source == "bundled" and plugin.container == "platforms"
    return plugin.name if is_platform else plugin.key


def _has_its_own_loader(plugin: Plugin) -> bool:
    return plugin.source == "bundled" and plugin.container in SELECTORS


def _is_a_tab(plugin: Plugin) -> bool:
    return plugin.manifest.kind == "dashboard" or bool(plugin.dashboard and not plugin.has_code)


def _answers(plugin: Plugin, setting: str, name: str) -> bool:
    """Whether Hermes looks in this plugin when the setting has this value."""
    if plugin.source == "bundled":
        return SELECTORS.get(plugin.container) == setting and plugin.folder_name == name
    return plugin.relative == name


def _is_meant(plugin: Plugin, setting: str, name: str) -> bool:
    named = plugin.source == "user" and name in (plugin.name, plugin.folder_name)
    return named or _answers(plugin, setting, name)


class Surface(NamedTuple):
    profile: str
    name: str
    toolset: str
    on: bool


class Missing(NamedTuple):
    profile: str
    setting: str
    name: str
    certain: bool  # else it may be in code that was not found or read


@dataclass(frozen=True)
class ProfilePlugins:
    profile: Profile
    # Bundled, the profile's own, then packages: a later one wins.
    source_folders: tuple[PluginFolder, ...]
    settings: Settings
    log: LoadLog
    has_new_rules: bool | None
    journals: Mapping[str, "Journal"]  # by the key of their collection

    @cached_property
    def plugins(self) -> list[Plugin]:
        """A folder with no usable manifest counts if Hermes loads it anyway, or is asked to."""
        found = []
        for folder in self.source_folders:
            found += folder.plugins
            for plugin in folder.flawed:
                by_code = plugin.container == "model-providers" or plugin.code.provides
                if by_code or self.asked & {*plugin.names, plugin.folder_name}:
                    found.append(plugin)
        return found

    @property
    def asked(self) -> set[str]:
        return {*self.settings.enabled, *self.settings.selected.values()}

    @cached_property
    def verdicts(self) -> Mapping[Plugin, Verdict]:
        return {plugin: self._verdict(plugin) for plugin in self.plugins}

    @cached_property
    def missing(self) -> list[Missing]:
        """The names in the settings that match no plugin."""
        known = set(self.settings.disabled)
        for plugin in self.plugins:
            known |= {*plugin.names, plugin.dashboard, plugin.folder_name}
        unknown = (name for name in self.settings.enabled if name not in known)
        found = [
            Missing(self.profile.name, "plugins.enabled", name, self.sees_bundled)
            for name in unknown
        ]
        sources = {plugin.source for plugin in self.plugins if self.is_named(plugin)}
        for setting, name in self.settings.selected.items():
            # A package may register a provider under any name, and any plugin an engine.
            is_hidden = "package" in sources or (setting == ENGINE and "user" in sources)
            certain = (setting, name) in self.log.failures or (self.sees_bundled and not is_hidden)
            is_in_use = not certain and (setting, name) in self.log.starts
            if setting not in self.chosen and not is_in_use:
                found.append(Missing(self.profile.name, setting, name, certain))
        return found

    @property
    def sees_bundled(self) -> bool:
        return self.source_folders[0].absent is None

    def is_named(self, plugin: Plugin) -> bool:
        """Whether the config enables, disables or selects the plugin."""
        listed = not plugin.names.isdisjoint((*self.settings.enabled, *self.settings.disabled))
        return listed or plugin in self.chosen.values()

    def surfaces(self, plugin: Plugin) -> list[Surface]:
        """Where its toolsets are named. One that is known and not listed was switched off."""
        on, known = self.settings.toolsets_on, self.settings.toolsets_known
        # A plugin's name may also be that of a built-in toolset, unless Hermes says it is not.
        plugin_toolsets = {name for names in known.values() for name in names}
        guesses = {plugin.name, plugin.folder_name, plugin.folder_name.replace("-", "_")}
        guesses = guesses if plugin.source != "bundled" else guesses & plugin_toolsets
        return [
            Surface(self.profile.name, surface, toolset, toolset in on.get(surface, ()))
            for surface in sorted({*on, *known})
            for toolset in sorted(plugin.manifest.toolsets or guesses)
            if toolset in on.get(surface, ()) or toolset in known.get(surface, ())
        ]

    def _verdict(self, plugin: Plugin) -> Verdict:
        setting = next((key for key, chosen in self.chosen.items() if chosen is plugin), "")
        found = self._selected(plugin, setting) if setting else self._listed(plugin)
        keys = [(PLUGIN, plugin.name), (PLUGIN, plugin.key)]
        keys += [(setting, self.settings.selected.get(setting, "")), (setting, "")]
        if plugin.container == "model-providers":
            keys.append((PLUGIN, plugin.folder_name))
        failure = next(filter(None, map(self.log.failures.get, keys)), None)
        if not failure or (found.state == "off" and found.fault != "code") or _is_a_tab(plugin):
            return found
        said, logged = f"Hermes logged: {failure.cause.rstrip('.')}", failure.record
        if found.fault:
            return found._replace(reason=f"{found.reason}, and {said}", logged=logged)
        # A Hermes that logs only warnings says nothing of a start that goes well.
        changed = max(self.log.gateway_started_at, 0 if setting else plugin.modified or 0)
        if not self.log.starts and changed > (logged.at or 0):
            reason = f"{said}. It was changed or restarted since, and the log shows no starts"
            return Verdict("unknown", reason, logged=logged)
        return Verdict("off", said, fault="logged", logged=logged)

    @cached_property
    def chosen(self) -> Mapping[str, Plugin]:
        """For each setting that selects one plugin, the one that it is likeliest to mean."""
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
            earlier = found.get(_key(plugin), plugin)
            overrides = (earlier.source, plugin.source) == ("bundled", "user")
            # From 0.22 only a folder of the same name may replace a bundled plugin.
            if self.has_new_rules and overrides and earlier.folder_name != plugin.folder_name:
                continue
            if not self._skipped(plugin) and not _has_its_own_loader(plugin):
                found[_key(plugin)] = plugin
        return found

    def _skipped(self, plugin: Plugin) -> str:
        """Why the search for manifests does not find it."""
        if plugin.path.name == "plugin.json" and self.has_new_rules is False:
            return "it has only a plugin.json, which this release of Hermes does not read"
        if self.has_new_rules and re.search("(^|/)__[^/]*__(/|$)", plugin.relative):
            return "this release of Hermes skips folders whose name begins and ends with __"
        return plugin.flaw

    def _selected(self, plugin: Plugin, setting: str) -> Verdict:
        name = self.settings.selected[setting]
        if setting == ENGINE and plugin.source != "bundled":
            found = self._listed(plugin)
            if found.state == "off":
                reason = f"{setting} names it, but {found.reason}"
                return _fails(found.fault or "setting", reason, found.can_enable)
        elif not _answers(plugin, setting, name):
            return _fails("setting", f"{setting} must name its folder, {plugin.relative}")
        if plugin.code.fault:
            return _fails("code", plugin.code.fault)
        if (setting, name) in self.log.starts:
            return Verdict("on", f"it is the {setting}")
        return Verdict("unknown", f"{setting} names it, but Hermes has not logged that it uses it")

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
        doubt = plugin.code.doubt
        if plugin.path.name == "plugin.json":  # such a plugin needs no Python
            doubt = "Hermes checks its plugin.json only as it starts"
            if not self.has_new_rules:
                return Verdict("unknown", "only releases of Hermes after 0.19 read its plugin.json")
        elif _is_a_tab(plugin):
            return Verdict("on", "it is in plugins.enabled, and has only a dashboard tab")
        elif plugin.manifest.kind == "model-provider":
            return Verdict("unknown", "it is a model provider outside plugins/model-providers")
        elif plugin.code.fault or not plugin.code.may_register:
            return _fails("code", plugin.code.fault or doubt)
        if plugin.manifest.requires_hermes and self.has_new_rules is not False:
            doubt = f"it needs Hermes {plugin.manifest.requires_hermes}"
        changed = max(plugin.modified or 0, self.settings.changed_at)
        if doubt and self.log.starts.get((PLUGIN, ""), 0) < changed:
            reason = f"{doubt}, and no start is logged since it or config.yaml last changed"
            return Verdict("unknown", f"it is enabled, but {reason}")
        return Verdict("on", "it is in plugins.enabled")


def plugins_of_each(context: Context, profiles: Sequence[Profile]) -> list[ProfilePlugins]:
    """All see one reading of what they share, even while an upgrade is changing it."""
    first, shared = find_install(context, context.roots()[0]), dict[Install, list[PluginFolder]]()
    views = []
    for profile in profiles:
        install, config = find_install(context, profile.root), read_config(context, profile.path)
        has_new_rules = release_of(context, profile).has_new_rules
        if install not in shared:
            home = profile.other.name if profile.other and install != first else ""
            shared[install] = [
                read_plugin_folder(context, install.bundled, True, home=home),
                *(read_packages(context, folder, home) for folder in install.packages),
            ]
        bundled, *packages = shared[install]
        own = read_plugin_folder(
            context, profile.path / "plugins", bool(has_new_rules), profile.name
        )
        found = ProfilePlugins(
            profile,
            (bundled, own, *packages),
            plugin_settings(config),
            read_load_log(context, profile),
            has_new_rules,
            _read_journals(context, profile),
        )
        views.append(context.cache.same(("plugins", profile), found))
    return views


class Journal(NamedTuple):
    path: Path
    tally: Mapping[Key, int] = {}
    notes: Sequence[str] = ()
    cut: bool = False
    problem: Unreadable | None = None


def _read_journals(context: Context, profile: Profile) -> dict[str, Journal]:
    def read(name: str, parse: Callable[[Files, Path], Journal]) -> Journal:
        try:
            return context.cached(profile.path / name, parse)
        except Unreadable as error:
            return Journal(profile.path / name, problem=error.again())

    # The zone is read from the store, which most homes need not open for this.
    zone = writer_zone(context, profile).info if exists(profile.path / FEEDBACK) else None
    return {
        "feedback": read(FEEDBACK, _feedback_parser(zone)),
        "compaction": read(DECISIONS, _decisions),
    }


@lru_cache(maxsize=16)
def _feedback_parser(zone: tzinfo | None) -> Callable[[Files, Path], Journal]:
    """The same function for the same zone, since a parsed file is kept under its parser."""

    def key(row: Row) -> Key | None:
        at, verdict = iso_time(row.get("ts"), zone), as_number(row.get("verdict"))
        if at is None:
            return None
        word = "other" if not verdict else "good" if verdict > 0 else "bad"
        return at // _SLOT_SECONDS * _SLOT_SECONDS, word

    return partial(_tally, key=key, needed="a time in ts")


def _decision(row: Row) -> Key | None:
    kept = as_flag(row.get("kept"), True)
    if kept != as_flag(row.get("kept"), False):
        return None
    return preview(as_text(row.get("tool"))) or "unknown", "kept" if kept else "dropped"


def _tally(files: Files, path: Path, key: Callable[[Row], Key | None], needed: str) -> Journal:
    try:
        with files.open(path) as file:
            start = file.seek(max(0, file.seek(0, 2) - MAX_JOURNAL_BYTES))
            text = decode(file.read(MAX_JOURNAL_BYTES))
    except OSError as error:
        raise Unreadable.because(path, error) from None
    if "\0" in text.strip("\0")[:1000]:
        raise Unreadable(path, "it is binary, not text")
    lines, keys = text.split("\n")[1 if start else 0 :], Counter[Any]()
    for number, line in enumerate(lines, 1):
        try:
            keys[key(as_mapping(json.loads(line, strict=False)))] += 1
        except (ValueError, RecursionError):
            if line.strip() and number < len(lines):  # the last may still be being written
                keys[None] += 1
    notes = [f"only its last {byte_size(MAX_JOURNAL_BYTES)} are counted"] if start else []
    if skipped := keys.pop(None, 0):
        if not keys:
            raise Unreadable(path, f"none of its lines is a JSON object with {needed}")
        notes.append(f"{plural(skipped, 'line')} left out: no JSON object with {needed}")
    return Journal(path, keys, notes, start > 0)


_decisions = partial(_tally, key=_decision, needed="true or false in kept")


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
        own = self.verdict
        return [
            view.profile.name
            for view in self.views
            if (found := view.verdicts[self.plugin]).state == own.state and found.fault == own.fault
        ]


@dataclass(frozen=True)
class Snapshot:
    views: Sequence[ProfilePlugins]
    query: Query = field(default_factory=Query)

    def narrowed(self, query: Query) -> "Snapshot":
        if not query.filters:
            return self
        asked = query.get("profile")
        return Snapshot(
            [view for view in self.views if asked in ("", "*", view.profile.name)], query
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
        every = (folder for view in self.views for folder in view.source_folders)
        return list({(folder.path, folder.owner): folder for folder in every}.values())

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
        own_first = sorted(self.source_folders, key=lambda folder: not folder.owner)
        return common_failure(folder.absent for folder in own_first)

    def _is_wanted(self, seen: ListedPlugin) -> bool:
        plugin = seen.plugin
        own = {"kind": plugin.manifest.kind, "source": plugin.source, "state": seen.verdict.state}
        own["failing"] = "yes" if seen.verdict.fault else "no"
        own["named"] = "yes" if any(view.is_named(plugin) for view in seen.views) else "no"
        return all(self.query.get(key).casefold() in ("", value) for key, value in own.items())


def _order(seen: ListedPlugin) -> tuple[bool, bool, int, str]:
    plugin = seen.plugin
    return (
        not seen.verdict.fault,
        plugin.source == "bundled",
        STATES.index(seen.verdict.state),
        plugin.id.casefold(),
    )
