"""What is wrong with the plugins: findings for the operator, and observations for doctor."""

from collections.abc import Iterator

from hermes.portal.domains.plugins.snapshot import Snapshot
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.plugins.by_profile import ProfilePlugins
from hermes.portal.readers.plugins.journals import Journal
from hermes.portal.sources.files import signature
from hermes.portal.text.commands import hermes_command
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url


def findings(snapshot: Snapshot) -> Iterator[Finding]:
    for source_folder in snapshot.source_folders:
        href = url("plugins", profile=source_folder.owner)
        for problem in source_folder.problems:
            yield unreadable_finding(problem, source_folder.owner or "default", href)
    for view in snapshot.views:
        yield from (_missing(view, name) for name in view.missing)
    for key, profile, journal in _journals(snapshot):
        if journal.problem and not journal.missing:
            href = url("plugins", profile=profile, collection=key)
            yield unreadable_finding(journal.problem, profile, href)


def _missing(view: ProfilePlugins, name: str) -> Finding:
    profile, sure = view.profile.name, view.sees_bundled
    # Without Hermes's code, the name may well be that of a plugin that comes with it.
    doubt = "" if sure else " It may come with Hermes, whose code was not found."
    config = signature(view.profile.path / "config.yaml")
    return Finding(
        "plugin_missing",
        "warning" if sure else "info",
        profile,
        f"The enabled plugin {name} {'is not installed' if sure else 'was not found'}",
        url("plugins", profile=profile, collection="missing"),
        detail=f"plugins.enabled names it, but no plugin has that name or key.{doubt}",
        since=config.modified if config else None,
        fix="Install it, or take its name out of plugins.enabled.",
        command=hermes_command(profile, "config", "edit"),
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
                f", {plural(len(source_folder.skipped_folders), 'folder')} passed over"
                if source_folder.skipped_folders
                else ""
            )
            yield Observation("info", where, "plugins.plugins", detail)
    for key, _, journal in _journals(snapshot):
        causes = [note.removeprefix(f"{journal.path}: ").rstrip(".") for note in journal.notes]
        for cause in [journal.cause] if journal.cause and not journal.missing else causes:
            yield Observation("warn", str(journal.path), f"plugins.{key}", cause)


def _journals(snapshot: Snapshot) -> Iterator[tuple[str, str, Journal]]:
    for key, journals in (("feedback", snapshot.feedback), ("compaction", snapshot.decisions)):
        yield from ((key, profile, journal) for profile, journal in journals.items())
