"""Findings that any domain may raise, and those about settings.toml and the homes it names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hermes.portal.model import Finding
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries
from hermes.portal.sources.home import DEFAULT
from hermes.portal.text.times import DAY, exact_time


def unreadable_finding(error: Unreadable, profile: str, href: str) -> Finding:
    """The finding for a source that exists but cannot be read."""
    return Finding(
        "source_unreadable",
        "error",
        profile,
        f"{error.path.name} cannot be read",
        href,
        detail=f"{error.path}: {error.cause}.",
        fix=error.advice or "Repair the file or its permissions, or restore it from a backup.",
        read_from=[error.path],
    )


_MAX_APART, _MAX_NAMED = 3, 50


def one_if_many(
    findings: Sequence[Finding], cause: str, title: str, href: str, detail: str = ""
) -> Sequence[Finding]:
    """They share a kind, a profile and a remedy. The one that is left names their subjects."""
    if len(findings) <= _MAX_APART:
        return findings
    names = [each.subject for each in findings[:_MAX_NAMED]]
    names += [f"and {len(findings) - _MAX_NAMED:,} more"] if len(findings) > _MAX_NAMED else []
    commands = {each.command for each in findings}
    folded = replace(
        findings[0],
        title=title,
        href=href,
        detail=f"{detail} They are: {', '.join(names)}.".lstrip(),
        since=min((each.since for each in findings if each.since), default=None),
        command=commands.pop() if len(commands) == 1 else "",
        subject=f"many/{cause}",
    )
    return [folded]


_HELP = "/docs/settings"


def home_findings(context: Context) -> Iterator[Finding]:
    settings, roots = context.settings(), context.roots()
    for problem in settings.problems:
        yield Finding(
            "settings_invalid",
            "warning",
            DEFAULT,
            f"{settings.path.name}: {problem}",
            _HELP,
            fix=f"Correct {settings.path}. An edit applies at once.",
            subject=problem,
        )
    for root in roots:
        try:
            entries(root.path / "profiles")
        except Unreadable as error:
            if not error.missing:
                yield unreadable_finding(error, root.name, "/agents")
        if root.other and context.now() - (written := context.time_of(root)) > DAY:
            yield Finding(
                "copy_stale",
                "warning",
                root.name,
                f"The copy of the home {root.other.name} has not changed for over a day",
                _HELP,
                "It is judged as of its newest write, so later trouble does not show.",
                written,
                "Check what syncs it, and that Hermes runs on that machine.",
                subject=root.other.name,
            )
    for home in settings.homes:
        if not any(root.other == home for root in roots):
            try:
                entries(home.root)
                cause = "it holds none of Hermes's files"
            except Unreadable as error:
                cause = error.cause
            yield Finding(
                "source_unreadable",
                "error",
                f"{home.name}.{DEFAULT}",
                f"The home {home.name} cannot be read",
                _HELP,
                f"{home.root}: {cause}. Every figure leaves it out.",
                fix=f"Mount or sync it, or correct homes.{home.name}.path in {settings.path}.",
                subject=home.name,
            )


def home_notes(context: Context, profile: str) -> tuple[list[str], list[str]]:
    """For a view of one profile or of `*`: the homes that it lacks, and the copies in it."""
    if not (homes := context.settings().homes):
        return [], []
    roots = {root.other: root for root in context.roots()}
    shown = [e for e in homes if profile == "*" or profile.startswith(f"{e.name}.")]
    lacking = [
        f"The home {e.name} ({e.root}) cannot be read, and is left out."
        for e in shown
        if e not in roots
    ]
    copies = [
        f"{e.name} is a copy, as of {exact_time(context.time_of(roots[e]), zone_of(context))}."
        for e in shown
        if e.copy and e in roots
    ]
    return lacking, copies
