"""Headline figures and finding counts, as samples for Prometheus."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hermes.portal.domains import Domain, Registry
from hermes.portal.model import Collection
from hermes.portal.pages.attention import SEVERITIES, gather
from hermes.portal.query import Query

_SUFFIXES = {"bytes": "_bytes", "duration": "_seconds", "share": "_ratio", "time": "_seconds"}


class Sample(NamedTuple):
    name: str
    help: str
    labels: Mapping[str, str]
    value: float


def samples(registry: Registry) -> Iterator[Sample]:
    """An unknown figure has no sample, since zero would be a lie."""
    names = [profile.name for profile in registry.context.profiles()]
    for domain in registry:
        if any(each.key == "profile" for each in domain.filters):
            for name in names:
                yield from _figures(domain, domain.overview(Query().where(profile=name)), name)
        else:
            yield from _figures(domain, domain.overview(), "*")
    attention = gather(registry)
    by_severity = Counter((each.profile, each.severity) for each in attention.findings)
    for name in dict.fromkeys([*names, *(profile for profile, _ in by_severity)]):
        for severity in SEVERITIES:
            labels = {"profile": name, "severity": severity}
            count = by_severity[name, severity]  # type: ignore[index]
            yield Sample("hermes_findings", "Findings by severity", labels, count)
    by_kind = Counter((each.profile, each.kind) for each in attention.findings)
    for (name, kind), count in by_kind.items():
        labels = {"profile": name, "kind": kind}
        yield Sample("hermes_findings_by_kind", "Findings by kind", labels, count)
    yield Sample("hermes_scans_pending", "Scans still running", {}, len(attention.pending))


def _figures(domain: Domain, overview: Collection, profile: str) -> Iterator[Sample]:
    labels, count = {"profile": profile}, overview.count
    about = {"profile": profile, "domain": domain.key}
    yield Sample("hermes_readable", "1 if the domain has a count", about, count.value is not None)
    if count.value is not None:
        yield Sample("hermes_records", "The domain's headline count", about, count.value)
    for each in overview.metrics:
        if isinstance(each.value, int | float) and each.raw is not None:
            suffix = _SUFFIXES.get(each.unit, "")
            name = f"hermes_{domain.key}_{each.key.removesuffix(suffix)}{suffix}"
            yield Sample(name, f"{domain.title}: {each.label}", labels, each.value)
