"""The ports that a home's processes hold and its files declare. No other port is ever tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from hermes.portal.readers.config import read_config
from hermes.portal.readers.gateway import Gateway
from hermes.portal.readers.service_files import Address, address_of
from hermes.portal.readers.services import Service
from hermes.portal.readers.values import as_flag, as_mapping
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.sources.machine import machine_of
from hermes.portal.sources.pace import breathe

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
    pid: int | None  # None when it is declared, and no process of the home was seen to hold it
    answers: bool | None  # None when it was not probed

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
    found: dict[tuple[int | None, Address], tuple[Owner, bool]] = {}
    problems = []
    # On Linux one process that we may not look into must not hide the others' ports.
    for pids in [[pid] for pid in owners] if machine.platform == "linux" else [list(owners)]:
        try:
            for pid, host, port in machine.listeners(pids):
                if pid in owners:
                    found[pid, Address(host, port)] = owners[pid], True
        except Unreadable as error:
            problems.append(error)
    held = {(address.port, owner.profile) for (_, address), (owner, _) in found.items()}
    for address, owner, expected in _declared(context, profiles, gateways, services):
        if (address.port, owner.profile) not in held:
            found.setdefault((None, address), (owner, expected))
    ports = []
    for number, ((holder, address), (owner, expected)) in enumerate(found.items()):
        breathe()
        answers = machine.answers(*address) if expected and number < MAX_PROBES else None
        ports.append(Port(address, owner, holder, answers))
    return Ports(tuple(sorted(ports, key=lambda each: each.address.port)), tuple(problems))


def _owners(
    context: Context, gateways: Sequence[Gateway], services: Sequence[Service]
) -> dict[int, Owner]:
    owners = {
        pid: Owner(PurePosixPath(logs).parent.name or DEFAULT, "Hermes process")
        for pid, logs in machine_of(context).working_in(context.root).items()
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
                yield address, owner, gateway.state != "stopped"
