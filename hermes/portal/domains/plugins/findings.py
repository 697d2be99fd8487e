"""What is wrong with the plugins: findings for the operator, and observations for doctor."""

from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.plugins.reader.folders import MANIFESTS, Plugin
from hermes.portal.domains.plugins.reader.loading import Journal, Missing, ProfilePlugins, Snapshot
from hermes.portal.domains.plugins.views import enable_command, plugin_href
from hermes.portal.domains.shared.findings import one_if_many, unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import signature
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

_FIXES = {
    "code": "Fix or reinstall the plugin, then restart Hermes.",
    "logged": "Fix the cause that Hermes logged, then restart it.",
    "manifest": "Give the plugin a valid plugin.yaml, saved as UTF-8, then restart Hermes.",
    "place": "Move its folder, then restart Hermes.",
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
    for folder in snapshot.source_folders:
        profile = folder.owner or (f"{folder.home}.default" if folder.home else "default")
        for problem in folder.problems:
            found = unreadable_finding(problem, profile, url("plugins", profile=folder.owner))
            effect = " Hermes skips the plugin." if problem.path.name in MANIFESTS else ""
            yield replace(found, detail=found.detail + effect, subject=str(problem.path))
    for view in snapshot.views:
        failing = (plugin for plugin in view.plugins if view.verdicts[plugin].fault)
        yield from (_failing(context, view, plugin) for plugin in failing)
        yield from _missing(context, view)
        yield from (_ignored(context, view, key) for key in view.settings.ignored)
    for key, profile, journal in _journals(snapshot):
        if journal.problem and not journal.missing:
            href = url("plugins", profile=profile, collection=key)
            yield unreadable_finding(journal.problem, profile, href)


def _failing(context: Context, view: ProfilePlugins, plugin: Plugin) -> Finding:
    verdict, profile = view.verdicts[plugin], view.profile.name
    at = verdict.logged.at if verdict.logged else None
    detail = f"It is not loaded because {verdict.reason}."
    if verdict.fault == "logged" and at and (plugin.modified or 0) > at:
        detail += " Its files have changed since, and no later start is logged."
    unreadable = any(problem.path == plugin.path for problem in view.source_folders[1].problems)
    return Finding(
        "plugin_failed",
        "warning" if plugin.source == "user" or view.is_named(plugin) else "info",
        profile,
        f"The plugin {plugin.name} will not load",
        plugin_href(plugin, profile),
        detail=detail,
        since=at or plugin.modified,
        fix=_FIXES[verdict.fault],
        command=enable_command(context, view, plugin),
        caused_by=("source_unreadable",) if unreadable else (),
        subject=plugin.id,
        cause_subject=str(plugin.path) if unreadable else "",
    )


def _missing(context: Context, view: ProfilePlugins) -> Iterator[Finding]:
    profile, config = view.profile.name, signature(view.profile.path / "config.yaml")
    href = url("plugins", profile=profile, collection="missing")
    problems = {problem.path.name: str(problem.path) for problem in view.source_folders[1].problems}

    def finding(missing: Missing) -> Finding:
        setting, name, sure, _ = missing
        what, effect = _WITHOUT[setting]
        rest = f", so {effect}" if sure else ". It may be in code that was not found or read"
        return Finding(
            "plugin_missing",
            "warning" if sure else "info",
            profile,
            f"The {what} {name} {'is not installed' if sure else 'was not found'}",
            href,
            detail=f"{setting} names it, but no plugin answers to that name{rest}.",
            since=config.modified if config else None,
            fix=f"Install it, or take its name out of {setting}.",
            command=context.hermes_command(view.profile, "config", "edit"),
            caused_by=("source_unreadable",) if name in problems else (),
            subject=name if setting == "plugins.enabled" else f"{setting}/{name}",
            cause_subject=problems.get(name, ""),
        )

    alike = [
        absent
        for absent in view.missing
        if absent.setting == "plugins.enabled" and absent.name not in problems
    ]
    title = f"{len(alike):,} enabled plugins were not found"
    yield from one_if_many([finding(absent) for absent in alike], "enabled", title, href)
    yield from (finding(absent) for absent in view.missing if absent not in alike)


def _ignored(context: Context, view: ProfilePlugins, key: str) -> Finding:
    return Finding(
        "setting_ignored",
        "warning",
        view.profile.name,
        f"Hermes ignores {key}",
        url("plugins", profile=view.profile.name),
        detail=f"{key} in config.yaml is not a list of names.",
        fix="Write it as a list, such as [first, second].",
        command=context.hermes_command(view.profile, "config", "edit"),
        subject=key,
    )


def observations(snapshot: Snapshot) -> Iterator[Observation]:
    for source_folder in snapshot.source_folders:
        where = str(source_folder.path)
        for problem in source_folder.problems:
            subject = problem.path.name
            yield Observation(
                "warn" if source_folder.plugins else "drift",
                str(problem.path),
                subject,
                problem.cause,
            )
        if source_folder.plugins or source_folder.skipped_folders:
            detail = f"{plural(len(source_folder.plugins), 'plugin')} read"
            detail += (
                f", {plural(len(source_folder.skipped_folders), 'folder')} skipped"
                if source_folder.skipped_folders
                else ""
            )
            yield Observation("info", where, "plugins.plugins", detail)
    for plugin, _ in (seen for seen in snapshot.plugins if seen.verdict.state == "unknown"):
        detail = "whether it loads depends on the release of Hermes, whose code was not found"
        yield Observation("info", str(plugin.path), "plugins.plugins", detail)
    for key, _, journal in _journals(snapshot):
        causes = [note.removeprefix(f"{journal.path}: ").rstrip(".") for note in journal.notes]
        for cause in [journal.cause] if journal.cause and not journal.missing else causes:
            yield Observation("warn", str(journal.path), f"plugins.{key}", cause)


def _journals(snapshot: Snapshot) -> Iterator[tuple[str, str, Journal]]:
    for key, journals in (("feedback", snapshot.feedback), ("compaction", snapshot.decisions)):
        yield from ((key, profile, journal) for profile, journal in journals.items())
