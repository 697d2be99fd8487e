"""One look at everything that says whether a home is alive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hermes.portal.readers.config import read_config
from hermes.portal.readers.gateway import Gateway, gateway_of
from hermes.portal.readers.heartbeats import Backends, Heartbeat, backends_of
from hermes.portal.readers.jobs import read_jobs
from hermes.portal.readers.ports import Port, read_ports
from hermes.portal.readers.services import Service, read_services
from hermes.portal.readers.storage import Stored, Volume, stored_in, volumes_of
from hermes.portal.readers.ticker import Ticker, is_fresh, ticker_of
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile

OVERDUE_SECONDS = 900
_BUILT_IN_SCHEDULERS = ("", "builtin", "in-process", "inprocess")


@dataclass(frozen=True)
class Vitals:
    """One profile's gateway and ticker, and the jobs that depend on them."""

    profile: Profile
    gateway: Gateway
    ticker: Ticker
    backends: Backends
    jobs: int | None  # enabled and with a next run; None when jobs.json cannot be read
    scheduler: str  # what fires the jobs in the ticker's place; blank when nothing does
    just_started: bool  # so the ticker's stamps may still be the last gateway's

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def waiting(self) -> int:
        """The jobs that stop when the gateway or its ticker does."""
        return 0 if self.scheduler else self.jobs or 0

    @property
    def is_down(self) -> bool:
        """Stopped although it should run. A shared gateway's crash is its owner's fault."""
        crashed = self.gateway.claims_to_run and not self.gateway.served_by
        return self.gateway.state == "stopped" and (crashed or bool(self.waiting))

    @property
    def ticker_is_stuck(self) -> bool:
        if self.ticker.state not in ("stale", "failing") or self.scheduler or self.just_started:
            return False
        # A shared gateway need not tick for a profile that has no jobs.
        return bool(self.waiting) or (
            self.gateway.state == "running" and not self.gateway.served_by
        )


class Beat(NamedTuple):
    id: str
    heartbeat: Heartbeat
    stale: bool


@dataclass(frozen=True)
class Snapshot:
    vitals: Sequence[Vitals]
    beats: Sequence[Beat]
    services: Sequence[Service]
    service_notes: Sequence[str]
    service_problems: Sequence[Unreadable]
    ports: Sequence[Port]
    port_notes: Sequence[str]
    stored: Sequence[Stored]
    volumes: Sequence[Volume]

    def of(self, profile: str) -> "Snapshot":
        """What belongs to one profile; with a blank name or `*`, all of it."""
        if profile in ("", "*"):
            return self
        return replace(
            self,
            vitals=[each for each in self.vitals if each.name == profile],
            beats=[each for each in self.beats if each.heartbeat.profile == profile],
            services=[each for each in self.services if each.profile == profile],
            ports=[each for each in self.ports if each.owner.profile == profile],
            stored=[each for each in self.stored if each.profile == profile],
            volumes=[each for each in self.volumes if profile in each.profiles],
        )

    def ports_of(self, service: Service) -> list[Port]:
        """The ports that a service declares, or that its process holds."""
        declared = {each.port for each in service.file.addresses}
        return [
            each
            for each in self.ports
            if (each.pid and each.pid == service.state.pid)
            or (each.owner.profile == service.profile and each.address.port in declared)
        ]


def read_snapshot(context: Context) -> Snapshot:
    profiles, now = context.profiles(), context.now()
    vitals = [_vitals(context, each, now) for each in profiles]
    found = read_services(context, profiles)
    ports = read_ports(context, profiles, [each.gateway for each in vitals], found.services)
    return Snapshot(
        vitals,
        _beats(vitals, now),
        found.services,
        found.notes,
        found.problems,
        ports.ports,
        [f"{error}, so some listening ports may be missing." for error in ports.problems],
        [each for profile in profiles for each in stored_in(context, profile)],
        volumes_of(context, profiles),
    )


def _vitals(context: Context, profile: Profile, now: float) -> Vitals:
    gateway, file = gateway_of(context, profile), read_jobs(context, profile.path)
    active = (job for job in file.jobs if job.enabled and job.state not in ("paused", "completed"))
    next_runs = [job.next_run_at for job in active if job.next_run_at]
    provider = as_text(read_config(context, profile.path).get("cron.provider")).strip()
    scheduler = "" if provider.lower() in _BUILT_IN_SCHEDULERS else f"the provider {provider}"
    # `hermes cron tick` leaves no pulse. Only a run after the gateway's last sign gives it away.
    last_run = max((job.last_run_at or 0 for job in file.jobs), default=0)
    ran_without = last_run > (gateway.last_seen_at or 0) + OVERDUE_SECONDS
    on_time = now - min(next_runs, default=now) <= OVERDUE_SECONDS
    if gateway.state == "stopped" and ran_without and on_time:
        scheduler = scheduler or "something other than a gateway"
    return Vitals(
        profile,
        gateway,
        ticker_of(context, profile),
        backends_of(context, profile),
        None if file.problem and not file.problem.missing else len(next_runs),
        scheduler,
        is_fresh(gateway.started_at, now),
    )


def _beats(vitals: Sequence[Vitals], now: float) -> list[Beat]:
    """Newest first, each with an id that no other heartbeat or gateway has."""
    beats, taken = [], {each.name for each in vitals}
    for heartbeat in (found for each in vitals for found in _heartbeats(each)):
        key = heartbeat.id
        while key in taken:
            key += f"~{heartbeat.profile}"
        taken.add(key)
        beats.append(Beat(key, heartbeat, heartbeat.is_stale(now)))
    return sorted(beats, key=lambda each: -(each.heartbeat.beat_at or 0))


def _heartbeats(vitals: Vitals) -> Iterator[Heartbeat]:
    own, name = vitals.gateway, vitals.name
    if own.heartbeat_at and not own.served_by:
        pid, began = own.heartbeat_pid, own.started_at
        yield Heartbeat(f"heartbeat/{name}", name, "gateway", pid, began, own.heartbeat_at)
    yield from vitals.backends.beats or ()
