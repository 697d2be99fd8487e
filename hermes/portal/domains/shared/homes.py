"""Findings about the portal's own inputs: settings.toml, and the homes that it names."""

from collections.abc import Iterator

from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding
from hermes.portal.readers.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import entries
from hermes.portal.sources.home import DEFAULT
from hermes.portal.text.times import DAY, exact_time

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
