"""What has stopped: findings for the operator, and observations for doctor."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.health.gateways import is_current
from hermes.portal.domains.health.heartbeats import ticker_id
from hermes.portal.domains.health.snapshot import Snapshot
from hermes.portal.domains.health.storage import LOW_DISK_BYTES
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation
from hermes.portal.readers.cron.ticker import AHEAD
from hermes.portal.readers.health.gateway_files import Platform
from hermes.portal.readers.health.liveness import Liveness
from hermes.portal.readers.health.services import Service
from hermes.portal.readers.health.storage import Volume
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import DEFAULT
from hermes.portal.text.commands import hermes_command
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.urls import url


def findings(snapshot: Snapshot) -> Iterator[Finding]:
    for liveness in snapshot.liveness:
        gateway, name = liveness.gateway, liveness.name
        if liveness.is_down:
            yield _gateway_down(snapshot, liveness)
        elif gateway.state == "stopped" and gateway.recorded == "startup_failed":
            yield from () if gateway.served_by else [_failed_start(snapshot, liveness)]
        if liveness.ticker_is_stuck:
            yield _ticker_stuck(liveness)
        for platform in gateway.platforms:
            if platform.state in ("fatal", "paused") and is_current(gateway, platform):
                yield _platform_down(name, platform)
        for error in (*gateway.problems, *liveness.ticker.problems, liveness.backends.problem):
            if error:
                yield _unreadable(error, name, url("health", name))
    yield from (_service_failed(each) for each in snapshot.services if _has_failed(snapshot, each))
    for error in snapshot.service_problems:
        yield _unreadable(error, DEFAULT, url("health", collection="services"))
    yield from (_disk_low(each) for each in snapshot.volumes if each.free < LOW_DISK_BYTES)


def _start_command(snapshot: Snapshot, liveness: Liveness) -> str:
    owner = liveness.gateway.served_by or liveness.name
    for service in snapshot.of(owner).services:
        if service.file.runs_gateway:
            command = hermes_command(owner, "gateway", "start")
            return f"sudo {command} --system" if _is_system_unit(service) else command
    return hermes_command(owner, "gateway", "run")


def _is_system_unit(service: Service) -> bool:
    return (service.folder.manager, service.folder.scope) == ("systemd", "system")


def _jobs_stopped(liveness: Liveness) -> str:
    return f"{plural(liveness.waiting, 'scheduled job')} cannot fire." if liveness.waiting else ""


def _gateway_down(snapshot: Snapshot, liveness: Liveness) -> Finding:
    gateway = liveness.gateway
    said = [
        gateway.reason,
        "It recorded no stop, so it crashed or was killed." if gateway.claims_to_run else "",
        gateway.exit_reason and f"It said: {preview(gateway.exit_reason, 300).rstrip('.')}.",
        _jobs_stopped(liveness),
    ]
    return Finding(
        "gateway_down",
        "error",
        liveness.name,
        "The gateway is not running",
        url("health", liveness.name),
        detail=" ".join(filter(None, said)),
        since=gateway.last_seen_at,
        fix="Start it." if gateway.claims_to_run else "Start it, or pause the jobs.",
        command=_start_command(snapshot, liveness),
    )


def _failed_start(snapshot: Snapshot, liveness: Liveness) -> Finding:
    return replace(
        _gateway_down(snapshot, liveness),
        kind="gateway_start_failed",
        severity="warning",
        title="The gateway failed to start",
        fix="Mend the cause, and start it again.",
    )


def _ticker_stuck(liveness: Liveness) -> Finding:
    ticker, gateway = liveness.ticker, liveness.gateway
    if ticker.state == "failing":
        title, since = "The cron ticker is failing", ticker.success_at
        cause = preview(ticker.error, 300).rstrip(".") or "errors.log should say why"
        detail = f"It is alive, but its ticks end in an error: {cause}."
    else:
        title, since = "The cron ticker has stopped", ticker.heartbeat_at
        detail = "It should tick each minute" + (
            ", as the gateway is running." if gateway.state == "running" else "."
        )
    stopped = gateway.state == "stopped"
    return Finding(
        "ticker_stale",
        "error",
        liveness.name,
        title,
        url("health", ticker_id(liveness.name)),
        detail=f"{detail} {_jobs_stopped(liveness)}".strip(),
        since=since,
        fix="It starts with the gateway." if stopped else "Restart the gateway.",
        command=""
        if stopped
        else hermes_command(gateway.served_by or liveness.name, "gateway", "restart"),
        caused_by=("gateway_down",),
    )


def _platform_down(profile: str, platform: Platform) -> Finding:
    cause = preview(platform.error, 300).rstrip(".")
    return Finding(
        "platform_down",
        "warning",
        profile,
        f"The gateway has given up on {platform.name}",
        url("health", profile),
        detail=f"Its state is {platform.state}{cause and ': '}{cause}.",
        since=platform.updated_at,
        fix="Check the platform's token and settings, then restart the gateway.",
        command=hermes_command(profile, "gateway", "restart"),
    )


def _has_failed(snapshot: Snapshot, service: Service) -> bool:
    if not service.profile or service.state.word not in ("failed", "restarting"):
        return False
    # A gateway that is told to stop may exit with an error, which its manager calls a failure.
    recorded = snapshot.of(service.profile).liveness[0].gateway.recorded
    return not (
        service.file.runs_gateway and (service.state.word, recorded) == ("failed", "stopped")
    )


def _service_failed(service: Service) -> Finding:
    label, state = service.file.label, service.state
    how = "by signal" if (state.last_exit or 0) < 0 else "with status"
    if service.folder.manager == "launchd":
        command = ["launchctl", "start", label]
    else:
        manager = ["sudo", "systemctl"] if _is_system_unit(service) else ["systemctl", "--user"]
        command = [*manager, "restart", "--", label]
    return Finding(
        "service_failed",
        "warning",
        service.profile,
        f"{label} {'has failed' if state.word == 'failed' else 'is waiting to be restarted'}",
        url("health", service.id),
        detail=f"Its last run ended {how} {abs(state.last_exit)}." if state.last_exit else "",
        fix="Read its last output, mend the cause, and start it again.",
        command=shlex.join(command),
        caused_by=("gateway_down",) if service.file.runs_gateway else (),
    )


def _disk_low(volume: Volume) -> Finding:
    return Finding(
        "disk_low",
        "warning",
        volume.profiles[0],
        "The disk is nearly full",
        url("health", collection="storage"),
        detail=f"{byte_size(volume.free)} is free at {volume.path}.",
        fix="Make room before a write fails. Storage lists what Hermes holds, largest first.",
    )


def _unreadable(error: Unreadable, profile: str, href: str) -> Finding:
    finding = unreadable_finding(error, profile, href)
    if error.cause == AHEAD:
        return replace(
            finding, fix="Set the clock of this machine, or of the one that runs Hermes."
        )
    return finding


def observations(snapshot: Snapshot) -> Iterator[Observation]:
    for liveness in snapshot.liveness:
        for error in (*liveness.gateway.problems, *liveness.ticker.problems):
            where, name = str(error.path), error.path.name
            yield Observation("warn" if error.cause == AHEAD else "drift", where, name, error.cause)
        gateway = liveness.gateway
        if gateway.state == "unknown" and gateway.pid is None and not gateway.problems:
            detail = "the gateway's files are there, and no process id was read from them"
            yield Observation("drift", str(liveness.profile.path), "health.gateways", detail)
    for error in snapshot.service_problems:
        yield Observation("warn", str(error.path), "health.services", error.cause)
