"""Gateways, heartbeats, services, ports and disks as records, and the page's figures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hermes.portal.domains.cron.reader.liveness import Liveness, PlatformVerdict
from hermes.portal.domains.health.reader import (
    OTHERS_EVERY_SECONDS,
    OUTPUT_LINES,
    Beat,
    Port,
    Service,
    Snapshot,
    Stored,
    Volume,
    output_lines,
    service_folders,
)
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Link,
    Record,
    Source,
    Status,
    Tone,
    paged,
    rows_of,
    unknown_last,
)
from hermes.portal.query import Query
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.gateway import (
    HEARTBEAT_FILE,
    PASSING,
    PID_FILE,
    PLATFORM_ENDED,
    PLATFORM_PASSING,
    STALE_SECONDS,
    STATE_FILE,
    TICKER_FILES,
)
from hermes.portal.sources.machine import is_shared, machine_of
from hermes.portal.text.mask import Masked, clip, preview
from hermes.portal.text.numbers import byte_size
from hermes.portal.text.urls import url

RUNNING_RULE = (
    "Its process is alive with the recorded start time, or its heartbeat is seen to go on."
)
PLATFORM_STATES = ("connected", "disabled", *PLATFORM_PASSING, *PLATFORM_ENDED)

TICKER_RULE = (
    f"The ticker is the loop that starts due jobs each minute. It is stale after {STALE_SECONDS} s."
)
STALE_BEATS = "heartbeats older than 10 minutes"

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

LOW_DISK_BYTES = 200_000_000

_WORST_FIRST = ("bad", "warn", "info", "ok", "idle")


def gateway_record(liveness: Liveness) -> Record:
    gateway, name = liveness.gateway, liveness.name
    ending = gateway.exit_reason if gateway.state == "stopped" else ""
    return Record(
        name,
        name,
        gateway.reason + (ending and f" It said: {preview(ending, 300)}"),
        badges=["as of its last sync"] if liveness.profile.is_copy else [],
        href=url("health", name),
        status=gateway_status(liveness),
        fields=[
            Field("profile", "Profile", name, column=False),
            Field("state", "State", gateway.state, column=False, hint=RUNNING_RULE),
            Field("started_at", "Started", gateway.started_at, "time"),
            Field("last_seen_at", "Last sign of life", gateway.last_seen_at, "time"),
            Field(
                "jobs",
                "Jobs scheduled",
                liveness.jobs,
                "count",
                url("cron", profile=name, status="scheduled", collection="jobs"),
                hint="Enabled cron jobs that have a run to come.",
            ),
            Field("active_agents", "Agents at work", gateway.active_agents, "count"),
            Field("pid", "Process", gateway.pid, column=False),
            Field("recorded", "State that it recorded", gateway.recorded or None, column=False),
            Field("served_by", "Served by", gateway.served_by or None, column=False),
            Field("scheduler", "Jobs started by", liveness.scheduler or None, column=False),
        ],
    )


def _sources(snapshot: Snapshot, *names: str) -> list[Source]:
    """These files of each profile; a blank name is its folder."""
    return [
        source(live.name, live.profile.path / name) for live in snapshot.liveness for name in names
    ]


def _gateway_errors(snapshot: Snapshot) -> list[Unreadable]:
    return [error for liveness in snapshot.liveness for error in liveness.gateway.problems]


def gateways_collection(snapshot: Snapshot) -> Collection:
    return Collection.of(
        paged(snapshot.liveness, gateway_record),
        "profiles, each with the gateway that serves it",
        heading="Profile",
        incomplete=[f"{error}." for error in _gateway_errors(snapshot)],
        sources=_sources(snapshot, STATE_FILE, PID_FILE, HEARTBEAT_FILE),
    )


def platform_record(verdict: PlatformVerdict) -> Record:
    platform = verdict.platform
    word = verdict.state if verdict.state in PLATFORM_STATES else "unknown"
    tone: Tone = "bad" if verdict.is_down else "warn" if word in PLATFORM_PASSING else "idle"
    status = Status(word, "ok" if word == "connected" else tone)
    return Record(
        f"{verdict.profile}/{platform.name}",
        platform.name,
        "" if word == "connected" else preview(platform.error, 300),
        href=url("health", verdict.profile),
        status=status if verdict.is_current or word == "unknown" else Status(f"was {word}", "idle"),
        fields=[
            Field("profile", "Profile", verdict.profile),
            Field("state", "State", verdict.state or None, column=False),
            Field("recorded", "State that it recorded", platform.state or None, column=False),
            Field("current", "From the running gateway", verdict.is_current, column=False),
            Field("since", "Since", verdict.since, "time"),
            Field("updated_at", "Recorded", platform.updated_at, "time", column=False),
        ],
    )


def platforms_collection(snapshot: Snapshot) -> Collection:
    unread = [error for error in _gateway_errors(snapshot) if error.path.name == STATE_FILE]
    if unread and not snapshot.platforms:
        raise unread[0].again()
    return Collection.of(
        paged(snapshot.platforms, platform_record),
        "platforms that the gateways have recorded",
        heading="Platform",
        empty="No platform is recorded. That is normal for a gateway that only runs cron jobs.",
        incomplete=[f"{error}." for error in unread],
        sources=_sources(snapshot, STATE_FILE),
    )


def gateway_status(liveness: Liveness) -> Status:
    gateway = liveness.gateway
    if liveness.is_frozen:
        return Status("frozen", "bad")
    if liveness.stuck_since:
        return Status(f"stuck {gateway.recorded}", "bad")
    if liveness.is_down:
        return Status("not running", "bad")
    if gateway.saves_no_chats:
        return Status("not saving chats", "bad")
    if liveness.is_parked:
        return Status("parked", "idle")
    if gateway.state == "unknown":
        return Status("cannot tell", "info")
    if gateway.state == "running":
        if liveness.pause:
            return Status("paused", "warn")
        passing = gateway.recorded in PASSING
        return Status(gateway.recorded, "warn") if passing else Status("running", "ok")
    if gateway.recorded == "startup_failed":
        return Status("failed to start", "warn")
    return Status("stopped" if gateway.ever_started else "never started", "idle")


def ticker_id(profile: str) -> str:
    return f"ticker/{profile}"


def tickers_of(snapshot: Snapshot) -> list[Liveness]:
    """The profiles whose ticker has left a stamp."""
    return [
        liveness
        for liveness in snapshot.liveness
        if liveness.ticker.heartbeat_at or liveness.ticker.success_at or liveness.ticker.problems
    ]


def ticker_status(liveness: Liveness) -> Status:
    state, stopped = liveness.ticker_state, liveness.gateway.state == "stopped"
    if liveness.ticker_is_stuck:
        return Status("stopped" if stopped and state == "stale" else state, "bad")
    if state == "unknown":
        return Status("cannot tell", "info")
    if liveness.scheduler_state == "paused":
        return Status("paused", "warn")
    if state == "ticking":
        return Status(state, "ok")
    return Status("starting", "info") if liveness.just_started else Status("not in use", "idle")


def ticker_record(liveness: Liveness) -> Record:
    ticker, key = liveness.ticker, ticker_id(liveness.name)
    return Record(
        key,
        liveness.name,
        preview(ticker.error, 300) if ticker.state == "failing" else "",
        href=url("health", key),
        status=ticker_status(liveness),
        fields=[
            Field("profile", "Profile", liveness.name, column=False),
            Field("state", "State", liveness.ticker_state, column=False, hint=TICKER_RULE),
            Field("heartbeat_at", "Last tick", ticker.heartbeat_at, "time", hint=TICKER_RULE),
            Field("success_at", "Last success", ticker.success_at, "time", column=False),
            Field("error_at", "Last error", ticker.error_at, "time", column=False),
            Field("error", "Error", preview(ticker.error, 1000) or None, column=False),
        ],
    )


def tickers_collection(snapshot: Snapshot) -> Collection:
    found = tickers_of(snapshot)
    count = Count(len(found), "profiles whose cron ticker has left a stamp")
    if snapshot.liveness and not found:
        count = Count(None, "unavailable -- cron/ticker_heartbeat does not exist yet")
    return Collection(
        count,
        paged(found, ticker_record),
        description=TICKER_RULE,
        heading="Profile",
        empty="A running gateway writes it, in Hermes 0.18 and later.",
        incomplete=[f"{error}." for liveness in found for error in liveness.ticker.problems],
        sources=_sources(snapshot, *TICKER_FILES[:2]),
    )


def beat_record(beat: Beat) -> Record:
    status = Status("fresh", "ok")
    if beat.stale or beat.ended:
        status = Status("stale" if beat.stale else "stopped", "idle")
    return Record(
        beat.id,
        "Gateway" if beat.kind == "gateway" else beat.id,
        href=url("health", beat.id),
        status=status if beat.at else Status("cannot tell", "info"),
        fields=[
            Field("profile", "Profile", beat.profile),
            Field("kind", "Kind", beat.kind, column=False),
            Field("beat_at", "Last beat", beat.at, "time"),
            Field("stale", "Stale", beat.stale if beat.at else None, column=False),
            Field("started_at", "Started", beat.started_at, "time", column=False),
            Field("pid", "Process", beat.pid, column=False),
            Field("host", "Host", beat.host or None, column=False),
        ],
    )


def stale_beats(snapshot: Snapshot) -> int | None:
    """None when no profile keeps heartbeats, or when none of them has a time."""
    if snapshot.beats and not any(beat.at for beat in snapshot.beats):
        return None
    return sum(beat.stale for beat in snapshot.beats) if _keeps_beats(snapshot) else None


def heartbeats_collection(snapshot: Snapshot) -> Collection:
    stores = [snapshot.backends[live.name] for live in snapshot.liveness]
    problems = [store.problem for store in stores if store.problem]
    count = Count(len(snapshot.beats), "heartbeats of gateways and of desktop or terminal backends")
    if not _keeps_beats(snapshot):
        if problems:
            raise problems[0].again()
        count = Count(None, f"unavailable -- {HEARTBEAT_FILE} does not exist yet")
    return Collection(
        count,
        paged(snapshot.beats, beat_record),
        heading="Heartbeat",
        empty="A running gateway writes one, in Hermes 0.19 and later.",
        extra_counts=[Count(stale_beats(snapshot), STALE_BEATS)],
        notes=[note for store in stores for note in store.notes],
        incomplete=[f"{error}." for error in problems],
        sources=_sources(snapshot, HEARTBEAT_FILE, "state.db"),
    )


def _keeps_beats(snapshot: Snapshot) -> bool:
    has_table = any(snapshot.backends[live.name].beats is not None for live in snapshot.liveness)
    return has_table or bool(snapshot.beats) or not snapshot.liveness


def running_services(snapshot: Snapshot) -> int | None:
    words = [service.state.word for service in snapshot.services]
    return None if set(words) == {"unknown"} else words.count("running")


def service_record(snapshot: Snapshot, service: Service) -> Record:
    state, file, folder = service.state, service.file, service.folder
    ports, signal = snapshot.ports_of(service), -(state.last_exit or 0)
    probes = [port.answers for port in ports if port.answers is not None]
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
                [str(port.address.port) for port in ports],
                shown=", ".join(f"{port.address.port} {_port_status(port).word}" for port in ports),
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
    return [source(f"{folder.manager} ({folder.scope})", folder.path) for folder in folders]


def services_collection(snapshot: Snapshot) -> Collection:
    on_windows = machine_of(snapshot.context).platform == "win32"
    return Collection.of(
        paged(snapshot.services, partial(service_record, snapshot)),
        SERVICES_RULE,
        heading="Service",
        empty="Windows scheduled tasks are not read."
        if on_windows
        else "None is installed. A gateway can run without one; hermes gateway install adds it.",
        extra_counts=[Count(running_services(snapshot), "running services")],
        notes=snapshot.service_notes,
        incomplete=[f"{error}." for error in snapshot.service_problems],
        sources=service_sources(snapshot.context),
    )


def service_page(snapshot: Snapshot, service: Service) -> Detail:
    context, file = snapshot.context, service.file
    its_ports = replace(snapshot, ports=snapshot.ports_of(service))
    parts = [
        Part("stdout", "Output", partial(_output, context, service, file.stdout), OUTPUT_LINES),
        Part("stderr", "Errors", partial(_errors, context, service), OUTPUT_LINES),
        Part("ports", "Ports", partial(ports_collection, its_ports)),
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
    lines = enumerate(output_lines(context, service, path), 1)
    journal = Source("journal", f"journalctl, unit {service.file.label}", True)
    return Collection.of(
        rows_of([Record(f"line-{n}", clip(Masked(line), MAX_LINE)) for n, line in lines]),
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


def ports_collection(snapshot: Snapshot) -> Collection:
    return Collection.of(
        paged(snapshot.ports, port_record),
        "TCP ports that this home's processes listen on, or that its config and services declare",
        heading="Address",
        empty="No port is held or declared. Only the dashboard, API server and webhooks need one.",
        notes=snapshot.port_notes,
    )


def stored_record(stored: Stored) -> Record:
    size = stored.size
    return Record(
        stored.id,
        stored.what,
        stored.id,
        badges=["at least"] if size.note and size.bytes is not None else [],
        href=url("health", stored.id),
        fields=[
            Field("profile", "Profile", stored.profile),
            Field(
                "bytes", "Size", size.bytes, "bytes", hint="Lengths of files; no link is followed."
            ),
            Field("files", "Files", size.files, "count"),
            Field("modified_at", "Changed", size.modified, "time"),
            Field("path", "Path", str(stored.path), column=False, copy=True),
        ],
    )


def storage_collection(snapshot: Snapshot) -> Collection:
    stored = unknown_last(snapshot.stored, lambda row: row.size.bytes, descending=True)
    return Collection.of(
        paged(stored, stored_record),
        "stores and folders that make up the home, largest first",
        heading="What",
        description=f"Folders are measured again after 1 to {OTHERS_EVERY_SECONDS / 60:g} minutes.",
        empty="Hermes has stored nothing here yet.",
        notes=[row.size.note for row in stored],
        sources=_sources(snapshot, ""),
    )


def disks_collection(snapshot: Snapshot) -> Collection:
    stored = snapshot.stored

    def record(volume: Volume) -> Record:
        own = [row for row in stored if row.profile in volume.profiles]
        partly = any(row.size.note for row in own)
        sizes = [row.size.bytes for row in own if row.size.bytes is not None]
        low = volume.free < LOW_DISK_BYTES
        return Record(
            volume.profiles[0],
            ", ".join(volume.profiles),
            status=Status("nearly full", "bad") if low else Status("has room", "ok"),
            fields=[
                Field(
                    "hermes_bytes",
                    "Hermes holds",
                    sum(sizes) if sizes or not own else None,
                    "bytes",
                    url("health", collection="storage"),
                    hint="The sum of these profiles' rows under Storage.",
                    shown=f"at least {byte_size(sum(sizes))}" if partly and sizes else "",
                ),
                Field("at_least", "Partly measured", partly, column=False),
                Field("free_bytes", "Free", volume.free, "bytes"),
                Field("total_bytes", "Size", volume.total, "bytes"),
                Field("used", "Disk used", 1 - volume.free / volume.total, "share", gauge=True),
                Field("path", "Measured at", str(volume.path), column=False),
            ],
        )

    return Collection.of(
        paged(snapshot.volumes, record),
        "disks that hold a profile, and report their size",
        heading="Disk of",
        empty="No disk reports its size.",
        sources=_sources(snapshot, ""),
    )


def overview(snapshot: Snapshot, query: Query, alarms: Sequence[Finding]) -> Collection:
    def href(collection: str) -> str:
        return query.url("/health", collection=collection)

    states = [liveness.gateway.state for liveness in snapshot.liveness]
    alive = None if "unknown" in states and "running" not in states else states.count("running")
    running, stale = running_services(snapshot), stale_beats(snapshot)
    tickers = tickers_of(snapshot)
    statuses = map(ticker_status, tickers)
    worst = min(statuses, key=lambda status: _WORST_FIRST.index(status.tone), default=None)
    words = map(gateway_status, snapshot.liveness)
    trouble = next((word for word in words if word.tone == "bad"), None)
    free = min((volume.free for volume in snapshot.volumes), default=None)
    installed = len(snapshot.services)
    # A profile that has never had a gateway, and needs none, does not lack one.
    expected = sum(live.gateway.ever_started or live.is_down for live in snapshot.liveness)
    looked_at = max((live.ticker.success_at or 0 for live in tickers), default=0)
    is_full = free is not None and free < LOW_DISK_BYTES
    return Collection(
        Count(installed, SERVICES_RULE),
        description=_verdict(snapshot, alarms),
        notes=snapshot.service_notes,
        incomplete=[f"{error}." for error in _gateway_errors(snapshot)],
        extra_counts=[
            Count(running, "running services"),
            Count(stale, STALE_BEATS),
            Count(alive, "profiles that a running gateway serves"),
        ],
        metrics=[
            Field(
                "gateways_running",
                "Gateways running",
                alive,
                "count",
                href("gateways"),
                hint=f"Profiles that a running gateway serves. {RUNNING_RULE}",
                shown=f"{alive:,} of {expected:,}" if expected and alive is not None else "",
                status=trouble,
            ),
            _platforms_figure(snapshot, href("platforms")),
            Field(
                "ticker",
                "Job scheduler",
                worst.word if worst else None,
                href=href("tickers"),
                shown="running" if worst and worst.word == "ticking" else "",
                hint=f"The worst of any profile. {TICKER_RULE}",
                status=worst and Status("", worst.tone),
            ),
            Field(
                "last_success_at",
                "Last looked for jobs",
                looked_at or None,
                "time",
                href("tickers"),
                hint="The newest of any profile.",
                folded=True,
            ),
            Field(
                "services_running",
                "Services running",
                running,
                "count",
                href("services"),
                shown=f"{running:,} of {installed:,}" if installed and running is not None else "",
                folded=True,
            ),
            Field(
                "stale_heartbeats",
                "Stale heartbeats",
                stale,
                "count",
                href("heartbeats"),
                hint=f"{STALE_BEATS.capitalize()}.",
                folded=True,
            ),
            Field(
                "free_bytes",
                "Free disk",
                free,
                "bytes",
                href("disks"),
                hint="On the fullest disk that holds a profile.",
                status=Status("nearly full", "bad") if is_full else None,
            ),
        ],
    )


def _platforms_figure(snapshot: Snapshot, href: str) -> Field:
    current = [verdict for verdict in snapshot.platforms if verdict.state != "disabled"]
    connected = sum(verdict.state == "connected" for verdict in current if verdict.is_current)
    is_known = current and all(verdict.state != "unknown" for verdict in current)
    return Field(
        "platforms_connected",
        "Platforms connected",
        connected if is_known else None,
        "count",
        href,
        column=bool(current),
        shown=f"{connected:,} of {len(current):,}" if is_known else "",
        status=Status("", "bad") if any(verdict.is_down for verdict in current) else None,
    )


def _verdict(snapshot: Snapshot, alarms: Sequence[Finding]) -> str:
    if alarms:
        return " ".join(dict.fromkeys(f"{finding.title}." for finding in alarms))
    states = {liveness.gateway.state for liveness in snapshot.liveness}
    if "unknown" in states:
        return "The files do not show whether every gateway runs."
    if "running" in states:
        return "Hermes is running, and shows no trouble here."
    return "No gateway is running, and no job is waiting for one."
