"""The services that keep Hermes running, what they print, and the ports that it listens on."""

from functools import partial
from pathlib import Path

from hermes.portal.domains.health.snapshot import Snapshot
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Count, Field, Link, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.health.ports import Port
from hermes.portal.readers.health.services import (
    OUTPUT_LINES,
    Service,
    output_lines,
    service_folders,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.sources.machine import machine_of
from hermes.portal.sources.sockets import is_shared
from hermes.portal.text.mask import Masked, clip
from hermes.portal.text.urls import url

SERVICES_RULE = "systemd units and launchd agents whose name holds hermes or nousresearch"
MAX_LINE = 2000
_PROBE_RULE = "One connection that sends nothing, and only to a declared port on loopback."
_TONES: dict[str, Tone] = {
    "running": "ok",
    "failed": "bad",
    "restarting": "bad",
    "starting": "info",
    "stopping": "info",
    "unknown": "info",
}


def running_services(snapshot: Snapshot) -> int | None:
    words = [each.state.word for each in snapshot.services]
    return None if set(words) == {"unknown"} else words.count("running")


def service_record(snapshot: Snapshot, service: Service) -> Record:
    state, file, folder = service.state, service.file, service.folder
    ports, signal = snapshot.ports_of(service), -(state.last_exit or 0)
    probes = [each.answers for each in ports if each.answers is not None]
    status = Status(state.word, _TONES.get(state.word, "idle"))
    if state.word == "running" and not all(probes):
        status = Status("running, port silent", "warn")
    return Record(
        service.id,
        file.label,
        file.description,
        badges=[] if service.profile else ["another home"],
        href=url("health", service.id),
        status=status,
        fields=[
            Field("profile", "Profile", service.profile or None),
            Field("state", "State", state.word, column=False),
            Field("manager", "Manager", f"{folder.manager} ({folder.scope})", column=False),
            Field("pid", "Process", state.pid, column=False),
            Field(
                "last_exit",
                "Last exit",
                state.last_exit,
                "count",
                hint="The status that its last run ended with.",
                shown=f"signal {signal}" if signal > 0 else "",
            ),
            Field("restarts", "Restarts", state.restarts, "count"),
            Field(
                "ports",
                "Ports",
                [str(each.address.port) for each in ports],
                shown=", ".join(f"{each.address.port} {_port_status(each).word}" for each in ports),
                hint=_PROBE_RULE,
            ),
            Field(
                "answers", "Declared ports answer", all(probes) if probes else None, column=False
            ),
            Field("program", "Program", file.program or None, column=False),
            Field("path", "Defined in", str(service.path), column=False, copy=True),
        ],
    )


def service_sources(context: Context) -> list[Source]:
    folders = service_folders(context)
    return [source(f"{each.manager} ({each.scope})", each.path) for each in folders]


def services_collection(context: Context, snapshot: Snapshot) -> Collection:
    on_windows = machine_of(context).platform == "win32"
    return Collection.of(
        paged(snapshot.services, partial(service_record, snapshot)),
        SERVICES_RULE,
        heading="Service",
        empty="Windows scheduled tasks are not read."
        if on_windows
        else "None is installed. A gateway can run without one; hermes gateway install adds it.",
        extra_counts=[Count(running_services(snapshot), "running services")],
        notes=snapshot.service_notes,
        sources=service_sources(context),
    )


def service_page(context: Context, snapshot: Snapshot, service: Service) -> Detail:
    file = service.file
    parts = [
        Part("stdout", "Output", partial(_output, context, service, file.stdout), OUTPUT_LINES),
        Part("stderr", "Errors", partial(_errors, context, service), OUTPUT_LINES),
        Part("ports", "Ports", lambda: ports_collection(snapshot, snapshot.ports_of(service))),
    ]
    return Detail(
        service_record(snapshot, service),
        parts,
        crumbs=[Link(url("health", collection="services"), "Services")],
        sources=[source(file.label, service.path)],
    )


def _errors(context: Context, service: Service) -> Collection:
    if service.profile and service.file.stderr in ("", service.file.stdout):
        return _no_output("the service has no separate file for errors")
    return _output(context, service, service.file.stderr)


def _output(context: Context, service: Service, path: str) -> Collection:
    if not service.profile:  # its files and its journal are that home's business
        return _no_output("the service belongs to another home")
    if not path and service.folder.manager == "launchd":
        return _no_output("the service names no file for its output")

    def record(numbered: tuple[int, str]) -> Record:
        return Record(f"line-{numbered[0]}", clip(Masked(numbered[1]), MAX_LINE))

    journal = Source("journal", f"journalctl, unit {service.file.label}", True)
    return Collection.of(
        paged(list(enumerate(output_lines(context, service, path), 1)), record),
        f"lines from the end, oldest first, {OUTPUT_LINES} at most",
        heading="Line",
        empty="It has printed nothing that this user may read.",
        sources=[source("output", Path(path)) if path else journal],
    )


def _no_output(cause: str) -> Collection:
    return Collection(Count(None, f"unavailable -- {cause}"))


def _port_status(port: Port) -> Status:
    if port.answers is None:
        return Status("listening", "ok") if port.pid else Status("not probed", "idle")
    return Status("answers", "ok") if port.answers else Status("no answer", "warn")


def port_record(port: Port) -> Record:
    owner, shared = port.owner, is_shared(port.address.host)
    return Record(
        port.id,
        str(port.address),
        href=url("health", port.id),
        status=_port_status(port),
        fields=[
            Field("profile", "Profile", owner.profile),
            Field(
                "owner",
                "Belongs to",
                owner.label,
                href=owner.record_id and url("health", owner.record_id),
            ),
            Field(
                "shared",
                "Reachable from",
                shared,
                shown="the network" if shared else "this machine",
                hint="By the address that it is bound to. A firewall may narrow it.",
            ),
            Field("port", "Port", port.address.port, column=False),
            Field("pid", "Process", port.pid),
            Field("answers", "Answers", port.answers, column=False, hint=_PROBE_RULE),
        ],
    )


def ports_collection(snapshot: Snapshot, ports: list[Port] | None = None) -> Collection:
    return Collection.of(
        paged(snapshot.ports if ports is None else ports, port_record),
        "TCP ports that this home's processes listen on, or that its config and services declare",
        heading="Address",
        empty="No port is held or declared. Only the dashboard, API server and webhooks need one.",
        notes=snapshot.port_notes,
    )
