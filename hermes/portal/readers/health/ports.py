"""The ports that a home's processes hold and its files declare. Only declared ones are probed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from hermes.portal.readers.config import read_config
from hermes.portal.readers.health.gateway import Gateway
from hermes.portal.readers.health.service_files import Address, address_of
from hermes.portal.readers.health.services import Service
from hermes.portal.readers.values import as_flag, as_mapping
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.sources.machine import machine_of

MAX_PROBES = 32
# Platforms whose `port` is one they listen on; for others it is a server they connect to.
_LISTENING_PLATFORMS = ("api_server", "webhook", "msgraph_webhook", "wecom_callback", "line")


class Owner(NamedTuple):
    profile: str
    label: str
    record_id: str = ""  # of its gateway or service


@dataclass(frozen=True)
class Port:
    address: Address
    owner: Owner
    pid: int | None = None  # None when no process of the home was seen to hold it
    answers: bool | None = None  # None when it was not probed

    @property
    def id(self) -> str:
        return f"{self.pid or 0}-{self.address}"


@dataclass(frozen=True)
class Ports:
    ports: tuple[Port, ...]
    problems: tuple[Unreadable, ...]  # why some processes' ports are not known


def read_ports(
    context: Context,
    profiles: Sequence[Profile],
    gateways: Sequence[Gateway],
    services: Sequence[Service],
) -> Ports:
    """It never raises."""
    machine, owners = machine_of(context), _owners(context, gateways, services)
    held: list[Port] = []
    problems = []
    # On Linux one process that we may not look into must not hide the others' ports.
    for pids in [[pid] for pid in owners] if machine.platform == "linux" else [list(owners)]:
        try:
            listeners = (each for each in machine.listeners(pids) if each.pid in owners)
            held += [Port(Address(host, port), owners[pid], pid) for pid, host, port in listeners]
        except Unreadable as error:
            problems.append(error)
    ports, probes = {each.id: each for each in held}, 0
    for address, owner, expected in _declared(context, profiles, gateways, services):
        probes += expected
        answers = machine.answers(*address) if expected and probes <= MAX_PROBES else None
        same = [
            x for x in held if (x.address.port, x.owner.profile) == (address.port, owner.profile)
        ]
        for port in same or [Port(address, owner)]:
            if port.id not in ports or answers is not None:
                # Silence at the declared address says nothing of a listener on another one.
                elsewhere = port.pid and not answers
                ports[port.id] = replace(port, answers=None if elsewhere else answers)
    in_order = sorted(ports.values(), key=lambda each: each.address.port)
    return Ports(tuple(in_order), tuple(problems))


def _owners(
    context: Context, gateways: Sequence[Gateway], services: Sequence[Service]
) -> dict[int, Owner]:
    owners = {
        pid: Owner(root.sibling_name(PurePosixPath(logs).parent.name or DEFAULT), "Hermes process")
        for root in context.roots()
        if not root.is_copy
        for pid, logs in machine_of(context).working_in(root.path).items()
    }
    for service in services:
        if service.profile and service.state.pid:
            owners[service.state.pid] = Owner(service.profile, service.file.label, service.id)
    for gateway in gateways:
        if gateway.verified and gateway.pid and not gateway.served_by:
            owners[gateway.pid] = Owner(gateway.profile, "gateway", gateway.profile)
    return owners


def _declared(
    context: Context,
    profiles: Sequence[Profile],
    gateways: Sequence[Gateway],
    services: Sequence[Service],
) -> Iterator[tuple[Address, Owner, bool]]:
    """Each declared address, and whether to probe it."""
    for service in services:
        owner = Owner(service.profile, service.file.label, service.id)
        yield from ((each, owner, True) for each in service.file.addresses if service.profile)
    for profile, gateway in zip(profiles, gateways, strict=True):
        config = read_config(context, profile.path)
        nested, top = (as_mapping(config.get(key)) for key in ("gateway.platforms", "platforms"))
        for name in dict.fromkeys([*nested, *top]):
            block = as_mapping(nested.get(name)) | as_mapping(top.get(name))
            block = as_mapping(block.get("extra")) | block
            prefix = "" if name in _LISTENING_PLATFORMS else "webhook_"
            address = address_of(block.get(f"{prefix}host"), block.get(f"{prefix}port"))
            if address and as_flag(block.get("enabled"), default=True):
                owner = Owner(profile.name, f"gateway: {name}", profile.name)
                yield address, owner, gateway.state != "stopped" and not profile.is_copy
