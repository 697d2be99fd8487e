"""Findings that any domain may raise."""

from hermes.portal.model import Finding
from hermes.portal.sources.errors import Unreadable


def unreadable_finding(error: Unreadable, profile: str, href: str) -> Finding:
    """The finding for a source that exists but cannot be read."""
    return Finding(
        "source_unreadable",
        "error",
        profile,
        f"{error.path.name} cannot be read",
        href,
        detail=f"{error.path}: {error.cause}.",
        fix="Repair the file or its permissions, or restore it from a backup.",
    )
