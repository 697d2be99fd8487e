"""One look at everything that says whether a home is alive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from hermes.portal.readers.health.heartbeats import Heartbeat
from hermes.portal.readers.health.liveness import Liveness, liveness_of
from hermes.portal.readers.health.ports import Port, read_ports
from hermes.portal.readers.health.services import Service, read_services
from hermes.portal.readers.health.storage import Stored, Volume, stored_in, volumes_of
from hermes.portal.readers.health.stuck import PlatformVerdict, platforms_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile


class Beat(NamedTuple):
    id: str
    heartbeat: Heartbeat
    stale: bool
    ended: bool  # its gateway has stopped since


@dataclass(frozen=True)
class Snapshot:
    liveness: Sequence[Liveness]
    beats: Sequence[Beat]
    services: Sequence[Service]
    service_notes: Sequence[str]
    service_problems: Sequence[Unreadable]
    ports: Sequence[Port]
    port_notes: Sequence[str]
    volumes: Sequence[Volume]
    platforms: Sequence[PlatformVerdict]
    measure: Callable[[Profile], Iterator[Stored]] = field(compare=False)

    @property
    def stored(self) -> list[Stored]:
        """Measured only when asked for, since that walks the whole home."""
        return [found for each in self.liveness for found in self.measure(each.profile)]

    def of(self, profile: str) -> "Snapshot":
        """What belongs to one profile; with a blank name or `*`, all of it."""
        if profile in ("", "*"):
            return self
        return replace(
            self,
            liveness=[each for each in self.liveness if each.name == profile],
            beats=[each for each in self.beats if each.heartbeat.profile == profile],
            services=[each for each in self.services if each.profile == profile],
            ports=[each for each in self.ports if each.owner.profile == profile],
            platforms=[each for each in self.platforms if each.profile == profile],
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
    profiles = context.profiles()
    liveness = [liveness_of(context, each) for each in profiles]
    found = read_services(context, profiles)
    ports = read_ports(context, profiles, [each.gateway for each in liveness], found.services)
    return Snapshot(
        liveness,
        _beats(context, liveness),
        found.services,
        found.notes,
        found.problems,
        ports.ports,
        [f"{error}, so some listening ports may be missing." for error in ports.problems],
        volumes_of(context, profiles),
        [found for e in liveness for found in platforms_of(context, e.profile, e.gateway)],
        partial(stored_in, context),
    )


def _beats(context: Context, liveness: Sequence[Liveness]) -> list[Beat]:
    """Newest first, each with an id that no other heartbeat or gateway has."""
    beats, taken = [], {each.name for each in liveness}
    for own, heartbeat in ((e, found) for e in liveness for found in _heartbeats(e)):
        key = heartbeat.id
        while key in taken:
            key += f"~{heartbeat.profile}"
        taken.add(key)
        ended = heartbeat.kind == "gateway" and own.gateway.state == "stopped"
        beats.append(Beat(key, heartbeat, heartbeat.is_stale(context.time_of(own.profile)), ended))
    return sorted(beats, key=lambda each: -(each.heartbeat.beat_at or 0))


def _heartbeats(liveness: Liveness) -> Iterator[Heartbeat]:
    own, name = liveness.gateway, liveness.name
    if own.heartbeat_at and not own.served_by:
        pid, began = own.heartbeat_pid, own.started_at
        yield Heartbeat(f"heartbeat/{name}", name, "gateway", pid, began, own.heartbeat_at)
    yield from liveness.backends.beats or ()
