"""Headline figures and finding counts, as samples for Prometheus."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hermes.portal.domains import Domain, Registry
from hermes.portal.domains.cron.reader.scheduler import PROBLEMS
from hermes.portal.model import Collection, Record
from hermes.portal.pages.attention import SEVERITIES, gather
from hermes.portal.query import Query
from hermes.portal.text.times import epoch_time

_SUFFIXES = {"bytes": "_bytes", "duration": "_seconds", "share": "_ratio", "time": "_seconds"}
_JOB_TIMES = {
    "last_success_at": ("hermes_job_last_success_timestamp_seconds", "A job's last success"),
    "next_run_at": ("hermes_job_next_run_timestamp_seconds", "A job's next run"),
}
# Gauges, not counters: pruning old sessions lowers them.
_MODEL_FIGURES = {
    "total_tokens": ("hermes_model_tokens", "Tokens of a model in the stored sessions"),
    "estimated_cost_usd": ("hermes_model_estimated_cost_usd", "Hermes's estimate of their cost"),
    "completed_cost_usd": ("hermes_model_completed_cost_usd", "Their cost, with known prices"),
}


class Sample(NamedTuple):
    name: str
    help: str
    labels: Mapping[str, str]
    value: float


def samples(registry: Registry) -> Iterator[Sample]:
    """An unknown figure has no sample, since zero would be wrong."""
    names = [profile.name for profile in registry.context.profiles()]
    for domain in registry:
        if any(declared.key == "profile" for declared in domain.filters):
            for name in names:
                yield from _figures(domain, domain.overview(Query().where(profile=name)), name)
        else:
            yield from _figures(domain, domain.overview(), "*")
    for name in names:
        yield from _jobs(registry, name)
        yield from _models(registry, name)
    attention = gather(registry)
    by_severity = Counter((finding.profile, finding.severity) for finding in attention.findings)
    for name in dict.fromkeys([*names, *(profile for profile, _ in by_severity)]):
        for severity in SEVERITIES:
            labels = {"profile": name, "severity": severity}
            count = by_severity[name, severity]  # type: ignore[index]
            yield Sample("hermes_findings", "Findings by severity", labels, count)
    by_kind = Counter((finding.profile, finding.kind) for finding in attention.findings)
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
    for field in overview.metrics:
        if isinstance(field.value, int | float) and field.raw is not None:
            suffix = _SUFFIXES.get(field.unit, "")
            name = f"hermes_{domain.key}_{field.key.removesuffix(suffix)}{suffix}"
            yield Sample(name, f"{domain.title}: {field.label}", labels, field.value)


def _jobs(registry: Registry, profile: str) -> Iterator[Sample]:
    for job in _records(registry, "cron", "jobs", profile):
        # Prometheus keeps the label `job` for itself.
        labels = {"profile": profile, "job_id": job.id, "job_name": job.title}
        for field in job.fields:
            if field.key in _JOB_TIMES and (at := epoch_time(field.value)):
                yield Sample(*_JOB_TIMES[field.key], labels, at)
        found = job.values.get("problems")
        for problem in PROBLEMS:
            has = isinstance(found, list) and problem in found
            own = labels | {"problem": problem}
            yield Sample("hermes_job_problem", "1 if the job has this problem", own, has)


def _models(registry: Registry, profile: str) -> Iterator[Sample]:
    for model in _records(registry, "usage", "by-model", profile):
        for key, (name, meaning) in _MODEL_FIGURES.items():
            if isinstance(value := model.values.get(key), int | float):
                yield Sample(name, meaning, {"profile": profile, "model": model.id}, value)


def _records(registry: Registry, domain: str, key: str, profile: str) -> Iterable[Record]:
    if domain not in registry:
        return ()
    return registry[domain].collections(Query({"profile": (profile,)}, key, 1))[0].rows
