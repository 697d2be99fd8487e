"""The health domain: whether each agent is alive now, and how much room it has left."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from hermes.portal.domains.base import SnapshotDomain, findings_of
from hermes.portal.domains.health import findings, views
from hermes.portal.domains.health.reader import HEARTBEATS, Snapshot, read_snapshot
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Finding, Link, Observation, Record, Source, rows_of
from hermes.portal.query import Filter, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.home import exists
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.text.mask import matching
from hermes.portal.text.urls import url


class HealthDomain(SnapshotDomain[Snapshot]):
    key = "health"
    title = "Health"
    summary = "Each gateway (the process that answers chats and starts jobs), service and disk."
    filters = (Filter("profile", "Profile", "What belongs to one profile"),)
    headline = "gateways_running"

    def read(self) -> Snapshot:
        return read_snapshot(self.context)

    def sources(self, query: Query) -> Sequence[Source]:
        homes = [source(f"profile {profile.name}", profile.path) for profile in self.chosen(query)]
        return [*homes, *views.service_sources(self.context)]

    def options(self, snapshot: Snapshot, _key: str, _query: Query, /) -> Sequence[tuple[str, str]]:
        return [(liveness.name, liveness.name) for liveness in snapshot.liveness]

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        own = self._narrowed(snapshot, query)
        names = {liveness.name for liveness in own.liveness}
        found = findings_of(self, snapshot)
        alarms = [
            finding
            for finding in found
            if finding.severity != "info" and finding.profile in names and not finding.happened_at
        ]
        return views.overview(own, query, alarms)

    def listings(self, snapshot: Snapshot, query: Query) -> Sequence[Part]:
        def part(key: str, title: str, build: Callable[[Snapshot], Collection]) -> Part:
            return Part(
                key,
                title,
                lambda: build(self._narrowed(snapshot, query)),
                main_preview=10,
                folded=key not in ("gateways", "platforms"),  # the rest is evidence
            )

        return [
            part("gateways", "Gateways", views.gateways_collection),
            part("platforms", "Platforms", views.platforms_collection),
            part("tickers", "Job schedulers", views.tickers_collection),
            part("heartbeats", "Heartbeats", views.heartbeats_collection),
            part("services", "Services", views.services_collection),
            part("ports", "Ports", views.ports_collection),
            part("disks", "Disks", views.disks_collection),
            part("storage", "Storage", views.storage_collection),
        ]

    def page(self, snapshot: Snapshot, record_id: str, _query: Query) -> Detail | None:
        for service in snapshot.services:
            if service.id == record_id:
                return views.service_page(snapshot, service)
        for key, record in _records(snapshot):
            if record.id == record_id:
                own = self.listings(snapshot, Query().where(profile=str(record.values["profile"])))
                if key == "gateways":
                    return Detail(record, own[1:])
                parts = {part.key: replace(part, folded=False) for part in own}
                beside = ("disks", "storage") if key == "storage" else ("gateways",)
                crumb = Link(url("health", collection=key), parts[key].title)
                return Detail(record, [parts[section] for section in beside], crumbs=[crumb])
        return None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        own = snapshot.of(query.get("profile"))
        never_started = {live.name for live in own.liveness if not live.gateway.ever_started}
        records = [
            *map(views.platform_record, own.platforms),
            *(views.service_record(own, service) for service in own.services),
            *(record for _, record in _records(own) if record.id not in never_started),
        ]
        hits = matching(records, text, lambda record: f"{record.title} {record.subtitle}")
        return Collection.of(
            rows_of([replace(hit, fields=hit.fields[:1]) for hit in hits]),
            "gateways, platforms, services, tickers, heartbeats, ports and stores with every word",
        )

    def inspect(self, snapshot: Snapshot, /) -> Iterable[Finding]:
        return findings.findings(snapshot)

    def stores(self) -> Iterable[DeclaredStore]:
        for profile in self.context.profiles():
            yield DeclaredStore("state.db", profile.store_path, [HEARTBEATS])

    def audit(self, snapshot: Snapshot, /) -> Iterable[Observation]:
        return findings.observations(snapshot)

    def _narrowed(self, snapshot: Snapshot, query: Query) -> Snapshot:
        """With no home, "no gateway has run here" would be a claim about nothing."""
        if not exists(self.context.root):
            raise Unreadable(self.context.root, "it does not exist", missing=True)
        return snapshot.of(query.get("profile"))


def _records(snapshot: Snapshot) -> Iterator[tuple[str, Record]]:
    """Each record whose page needs no more reading, with the key of its collection."""
    for live in snapshot.liveness:
        yield "gateways", replace(views.gateway_record(live), title=f"Gateway of {live.name}")
    for live in views.tickers_of(snapshot):
        title = f"Job scheduler (ticker) of {live.name}"
        yield "tickers", replace(views.ticker_record(live), title=title)
    yield from (("ports", views.port_record(port)) for port in snapshot.ports)
    yield from (("heartbeats", views.beat_record(beat)) for beat in snapshot.beats)
    yield from (("storage", views.stored_record(stored)) for stored in snapshot.stored)


def build_domain(context: Context) -> HealthDomain:
    return HealthDomain(context)
