"""The cron domain: each profile's scheduled jobs, their true status, their runs and reports."""

from collections.abc import Iterator

from hermes.portal.domains.base import SnapshotDomain
from hermes.portal.domains.cron import findings
from hermes.portal.domains.cron.reader.scheduler import EXECUTIONS, INCIDENTS, history_path
from hermes.portal.domains.cron.reader.verdicts import (
    JobDetails,
    ProfileCron,
    read_profile,
)
from hermes.portal.domains.cron.views import lists
from hermes.portal.domains.cron.views.job_page import job_page, report_page, sessions_of
from hermes.portal.domains.cron.views.lists import STATUS, Listing
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.domains.shared.statuses import PROBLEM_STATUS
from hermes.portal.model import Collection, Finding, Observation, Source
from hermes.portal.query import PROFILE, Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.sources.home import Profile
from hermes.portal.sources.sqlite import DeclaredStore
from hermes.portal.store.writer_zone import cron_zone

Snapshot = dict[str, ProfileCron]


class CronDomain(SnapshotDomain[Snapshot]):
    key = "cron"
    title = "Cron"
    search_filters = ("profile", "from", "to")
    summary = "What is scheduled, whether it really ran, and what it reported."
    filters = (PROFILE, STATUS)
    per_profile = True
    headline = "jobs"

    def read(self) -> Snapshot:
        return {
            profile.name: read_profile(self.context, profile) for profile in self.context.profiles()
        }

    def sources(self, query: Query) -> list[Source]:
        names = {"jobs": "jobs.json", "executions": "executions.db", "reports": "output"}
        return [
            source(f"{label} of {profile.name}", profile.path / "cron" / name)
            for profile in self.chosen(query)
            for label, name in names.items()
        ]

    def options(self, _snapshot: Snapshot, _key: str, _query: Query, /) -> list[tuple[str, str]]:
        words = {"problem": "any problem"} | {k: v.word for k, v in PROBLEM_STATUS.items()}
        return [(choice, words.get(choice, choice).capitalize()) for choice in STATUS.choices]

    def summarise(self, snapshot: Snapshot, query: Query) -> Collection:
        return self._listing(snapshot, query).overview()

    def listings(self, snapshot: Snapshot, query: Query) -> list[Part]:
        listing = self._listing(snapshot, query)
        week, listed = Part("week", "Jobs by day", listing.week), Part("jobs", "Jobs", listing.jobs)
        return [
            # Scripts and /cron.csv take the first collection.
            *((listed, week) if query.suffix else (week, listed)),
            Part("reports", "Latest reports", listing.reports, preview=2),
            Part("runs", "Runs", listing.runs, preview=8),
            Part("incidents", "Incidents", listing.incidents),
            Part("deleted", "Deleted jobs", listing.deleted),
        ]

    def page(self, snapshot: Snapshot, record_id: str, query: Query) -> Detail | None:
        crons, job_id = _crons(snapshot, self.candidates(query)), record_id.rpartition("/")[0]
        for cron in crons:
            if known := cron.by_id.get(record_id):
                return job_page(cron, known)
            if known := cron.by_id.get(job_id):
                for place, file in enumerate(known.reports):
                    if file.id == record_id:
                        return report_page(known, place)
        for cron in crons:  # a deleted job may have left nothing but its sessions
            zone = cron_zone(self.context, cron.profile)
            known = JobDetails(self.context, record_id, cron.profile, zone, not cron.file.damage)
            if sessions_of(known):
                return job_page(cron, known)
        return None

    def find(self, snapshot: Snapshot, text: str, query: Query) -> Collection:
        own = [cron for name, cron in snapshot.items() if query.get("profile") in ("", "*", name)]
        return lists.search_hits(own, text, query)

    def progress(self, snapshot: Snapshot, /) -> str:
        return (
            "Reading the logs of jobs…" if any(cron.pending for cron in snapshot.values()) else ""
        )

    def inspect(self, snapshot: Snapshot, /) -> Iterator[Finding]:
        for cron in snapshot.values():
            yield from findings.findings(self.context, cron)

    def stores(self) -> Iterator[DeclaredStore]:
        for profile in self.context.profiles():
            yield DeclaredStore(
                "cron/executions.db", history_path(profile), (EXECUTIONS, INCIDENTS)
            )

    def audit(self, snapshot: Snapshot, /) -> Iterator[Observation]:
        for cron in snapshot.values():
            yield from findings.observations(cron)

    def _listing(self, snapshot: Snapshot, query: Query) -> Listing:
        return Listing(self.context, _crons(snapshot, self.chosen(query)), query)


def _crons(snapshot: Snapshot, profiles: list[Profile]) -> list[ProfileCron]:
    return [snapshot[profile.name] for profile in profiles if profile.name in snapshot]


def build_domain(context: Context) -> CronDomain:
    return CronDomain(context)
