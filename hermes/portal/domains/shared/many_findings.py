"""Fold many findings of one cause into one."""

from collections.abc import Sequence
from dataclasses import replace

from hermes.portal.model import Finding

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
