"""Turn drift into findings, for the page that lists what needs attention."""

import shlex
from collections.abc import Sequence

from hermes.portal.doctor.examination import examine
from hermes.portal.doctor.report import Remark
from hermes.portal.domains import Registry
from hermes.portal.model import Finding
from hermes.portal.text.urls import url

_QUOTED_REMARKS = 3
_RECHECK_SECONDS = 60.0  # a store changes its form only when Hermes is upgraded


def drift_findings(registry: Registry, wait: bool = True) -> list[Finding]:
    """One finding for each source that has drifted, unless a domain calls it unreadable.

    Without `wait` it gives what is at hand, and examines the home in the background.
    """
    found = registry.context.cache.latest(
        "drift", lambda: _examined(registry), max_age=_RECHECK_SECONDS, patience=None if wait else 0
    )
    return found.value if found else []


def _examined(registry: Registry) -> list[Finding]:
    drift = [each for each in examine(registry).drift if each.domain]
    if not drift:
        return []
    unreadable, failed = _already_reported(registry)
    by_source: dict[tuple[str, str], list[Remark]] = {}
    for each in drift:
        said = any(detail.startswith(f"{each.path}: ") for detail in unreadable)
        if not said and not (each.path is None and each.domain in failed):
            by_source.setdefault((each.profile, each.observation.source), []).append(each)
    return [_finding(registry, remarks) for remarks in by_source.values()]


def _already_reported(registry: Registry) -> tuple[list[str], set[str]]:
    """The details of `source_unreadable` findings, and the domains that cannot be read at all."""
    details, failed = [], set()
    for domain in registry:
        try:
            found = domain.findings(domain.snapshot())
        except Exception:
            failed.add(domain.key)
            continue
        details += [each.detail for each in found if each.kind == "source_unreadable"]
    return details, failed


def _finding(registry: Registry, remarks: Sequence[Remark]) -> Finding:
    first, context = remarks[0], registry.context
    seen = [each.observation for each in remarks]
    said = [f"{each.subject}: {each.detail.rstrip('.')}." for each in seen[:_QUOTED_REMARKS]]
    if len(seen) > _QUOTED_REMARKS:
        said.append(f"And {len(seen) - _QUOTED_REMARKS:,} more.")
    one_profile = registry[first.domain].per_profile
    return Finding(
        "source_drift",
        "error",
        first.profile,
        f"{seen[0].source} is not in the form that the portal reads",
        context.href(first.domain, None, first.profile) if one_profile else url(first.domain),
        detail=" ".join(said),
        fix="Figures from it may be unknown. If Hermes was upgraded, look for a newer portal.",
        command=shlex.join(["hermes-portal", "doctor", "--hermes-home", str(context.root)]),
    )
