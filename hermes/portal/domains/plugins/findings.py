"""What is wrong with the plugins: findings for the operator, and observations for doctor."""

from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.plugins.reader.folders import Plugin
from hermes.portal.domains.plugins.reader.loading import Missing, ProfilePlugins, Snapshot
from hermes.portal.domains.plugins.views import enable_command, plugin_href
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.release import release_of
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

_FIXES = {
    "code": "Fix or reinstall the plugin, then restart Hermes.",
    "logged": "Fix the cause that Hermes logged, then restart it.",
    "manifest": "Give the plugin a valid plugin.yaml, saved as UTF-8, then restart Hermes.",
    "setting": "Correct the setting in config.yaml, then restart Hermes.",
}
# What each setting names, and what Hermes does when that is not there.
_WITHOUT = {
    "plugins.enabled": ("enabled plugin", "Hermes runs without it"),
    "memory.provider": ("memory provider", "Hermes uses only MEMORY.md and USER.md"),
    "context.engine": ("context engine", "Hermes uses its built-in compressor"),
    "cron.provider": ("cron provider", "Hermes uses its built-in scheduler"),
}


def findings(context: Context, snapshot: Snapshot) -> Iterator[Finding]:
    for view in snapshot.views:
        profile, own = view.profile.name, view.source_folders[1]
        asked = view.asked | {
            plugin.folder_name for plugin in view.plugins if view.is_named(plugin)
        }
        for problem in own.problems:
            # Nothing is lost with a plugin that nobody has asked for.
            if problem == own.absent or not asked.isdisjoint(problem.path.parts[-3:]):
                yield unreadable_finding(problem, profile, url("plugins", profile=profile))
        for plugin, verdict in view.verdicts.items():
            if verdict.fault or verdict.logged:
                yield _failing(context, view, plugin)
        yield from (_missing(context, view, missing) for missing in view.missing)
        yield from (_ignored(context, view, key) for key in view.settings.ignored)
        for key, journal in view.journals.items():
            if journal.problem and not journal.problem.missing:
                href = url("plugins", profile=profile, collection=key)
                yield unreadable_finding(journal.problem, profile, href)


def _failing(context: Context, view: ProfilePlugins, plugin: Plugin) -> Finding:
    verdict, profile = view.verdicts[plugin], view.profile
    folder = plugin.folder or plugin.path
    # What makes a manifest valid differs by release.
    is_sure = verdict.fault != "manifest" or release_of(context, profile).is_checked
    is_wanted = plugin.source == "user" or view.is_named(plugin)
    finding = Finding(
        "plugin_failed",
        "warning" if is_sure and is_wanted else "info",
        profile.name,
        f"The plugin {plugin.name} {'is' if is_sure else 'is probably'} not working",
        plugin_href(plugin, profile.name),
        detail=f"Hermes runs without it, because {verdict.reason}.",
        since=verdict.logged.at if verdict.logged else plugin.modified,
        fix=_FIXES.get(verdict.fault, "Set logging.level to INFO, and restart Hermes."),
        command=enable_command(context, view, plugin),
        caused_by=["source_unreadable"],
        subject=plugin.id,
        cause_subject=str(plugin.path),
        read_from=[folder, plugin.path, profile.path / "config.yaml", profile.path / "logs"],
        chat_command="/restart",
    )
    if verdict.fault:
        return finding
    return replace(
        finding,
        kind="plugin_unknown",
        severity="info",
        title=f"It is not known whether the plugin {plugin.name} works again",
        detail=f"{verdict.reason}.",
        read_from=[folder],
    )


def _missing(context: Context, view: ProfilePlugins, missing: Missing) -> Finding:
    (_, setting, name, certain), profile = missing, view.profile
    what, effect = _WITHOUT[setting]
    rest = f", so {effect}" if certain else ". It may be in code that was not found or read"
    # A name is often left in the list when its plugin is removed.
    is_listed = setting == "plugins.enabled"
    return Finding(
        "plugin_missing",
        "warning" if certain and not is_listed else "info",
        profile.name,
        f"The {what} {name} {'is not installed' if certain else 'was not found'}",
        url("plugins", profile=profile.name, collection="missing"),
        detail=f"{setting} names it, but no plugin answers to that name{rest}.",
        since=view.settings.changed_at,
        fix=f"Install it, or take its name out of {setting}.",
        command=context.hermes_command(profile, "config", "edit"),
        caused_by=["source_unreadable"],
        subject=name if is_listed else f"{setting}/{name}",
        cause_subject=str(profile.path / "plugins" / name),
        read_from=[profile.path / "plugins", profile.path / "config.yaml"],
    )


def _ignored(context: Context, view: ProfilePlugins, key: str) -> Finding:
    return Finding(
        "setting_ignored",
        "warning" if key.startswith("plugins.") else "info",
        view.profile.name,
        f"Hermes ignores {key}",
        url("plugins", profile=view.profile.name),
        detail=f"{key} in config.yaml is not a list of names.",
        since=view.settings.changed_at,
        fix="Write it as a list, such as [first, second].",
        command=context.hermes_command(view.profile, "config", "edit"),
        subject=key,
        read_from=[view.profile.path / "config.yaml"],
    )


def observations(snapshot: Snapshot) -> Iterator[Observation]:
    for folder in snapshot.source_folders:
        for error in folder.problems:
            where = str(error.path), error.path.name
            yield Observation("warn" if folder.plugins else "drift", *where, error.cause)
        if folder.plugins or folder.skipped_folders:
            detail = f"{plural(len(folder.plugins), 'plugin')} read"
            if folder.skipped_folders:
                detail += f", {plural(len(folder.skipped_folders), 'folder')} skipped"
            yield Observation("info", str(folder.path), "plugins.plugins", detail)
    for view in snapshot.views:
        for key, journal in view.journals.items():
            problem = journal.problem
            for cause in [problem.cause] if problem and not problem.missing else journal.notes:
                yield Observation("warn", str(journal.path), f"plugins.{key}", cause)
