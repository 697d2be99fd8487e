"""What has stopped: findings for the operator, and observations for doctor."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from hermes.portal.domains.cron.reader.liveness import (
    MOST_STARTS,
    Liveness,
    Pause,
    PlatformVerdict,
)
from hermes.portal.domains.health.reader import Service, Snapshot, Volume
from hermes.portal.domains.health.views import LOW_DISK_BYTES, PLATFORM_STATES, ticker_id
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation, Severity
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.gateway import (
    AHEAD,
    ENDED,
    PASSING,
    PLATFORM_ENDED,
    STATE_FILE,
    gateway_file,
)
from hermes.portal.sources.home import DEFAULT
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.urls import url
from hermes.portal.text.values import as_flag


def findings(context: Context, snapshot: Snapshot) -> Iterator[Finding]:
    for liveness in snapshot.liveness:
        yield from _gateway_findings(context, snapshot, liveness)
        if (pause := liveness.pause) and (
            liveness.jobs or (pause.kind, pause.owner) == ("all", liveness.profile)
        ):
            yield _paused(context, liveness, pause)
        if liveness.ticker_is_stuck:
            yield _ticker_stuck(context, snapshot, liveness)
        for verdict in snapshot.platforms:
            if verdict.is_down and verdict.profile == liveness.name:
                yield _platform_down(verdict, _command(context, snapshot, liveness, "restart"))
        for error in (
            *liveness.gateway.problems,
            *liveness.ticker.problems,
            liveness.backends.problem,
        ):
            if error:
                yield _unreadable(error, liveness.name, url("health", liveness.name))
    yield from (
        _service_failed(service) for service in snapshot.services if _has_failed(snapshot, service)
    )
    for error in snapshot.service_problems:
        yield _unreadable(error, DEFAULT, url("health", collection="services"))
    yield from (_disk_low(volume) for volume in snapshot.volumes if volume.free < LOW_DISK_BYTES)


def _gateway_findings(
    context: Context, snapshot: Snapshot, liveness: Liveness
) -> Iterator[Finding]:
    gateway, name = liveness.gateway, liveness.name

    def finding(
        kind: str,
        severity: Severity,
        title: str,
        detail: str,
        since: float | None,
        fix: str,
        verb: str,
    ) -> Finding:
        command = _command(context, snapshot, liveness, verb)
        href = url("health", name)
        return Finding(
            kind,
            severity,
            name,
            title,
            href,
            detail.strip(),
            since,
            fix,
            command,
            subject="gateway",
        )

    last, is_own = gateway.last_seen_at, not gateway.served_by
    if liveness.is_down:
        fix = "Start it." if gateway.claims_to_run else "Start it, or pause the jobs."
        yield finding(
            "gateway_down",
            "error",
            "The gateway is not running",
            _why_down(liveness),
            last,
            fix,
            "start",
        )
    elif gateway.state == "stopped" and gateway.recorded == "startup_failed" and is_own:
        title, fix = "The gateway failed to start", "Fix the cause, and start it again."
        yield finding(
            "gateway_start_failed", "warning", title, _why_down(liveness), last, fix, "start"
        )
    elif liveness.is_frozen and (is_own or liveness.waiting):
        detail = "Its process is alive, but its heartbeat has stopped, so it answers no chat."
        yield finding(
            "gateway_frozen",
            "error",
            "The gateway is frozen",
            detail,
            gateway.heartbeat_at,
            "Restart it.",
            "restart",
        )
    elif liveness.stuck_since and (is_own or liveness.waiting):
        title = f"The gateway has been {gateway.recorded} for too long"
        detail = "That state should pass within minutes."
        detail += (
            " Until it does, it takes no new chat or job." if gateway.recorded != "degraded" else ""
        )
        yield finding(
            "gateway_stuck",
            "error",
            title,
            detail,
            liveness.stuck_since,
            "Read gateway.log, and restart it.",
            "restart",
        )
    elif gateway.state == "unknown" and liveness.waiting and liveness.ticker_state == "unknown":
        title, fix = "The files do not show whether the gateway runs", "Ask Hermes where it runs."
        yield finding("gateway_unknown", "info", title, gateway.reason, None, fix, "status")
    if liveness.starts >= MOST_STARTS:
        detail = f"It has started {liveness.starts:,} times in the last 15 minutes."
        yield finding(
            "gateway_restarting",
            "warning",
            "The gateway keeps restarting",
            detail,
            None,
            "errors.log should say why.",
            "status",
        )


def _command(context: Context, snapshot: Snapshot, liveness: Liveness, verb: str) -> str:
    """For the gateway that serves the profile, or that would."""
    profile = context.profile(liveness.gateway.served_by) or liveness.profile
    services = [
        service for service in snapshot.of(profile.name).services if service.file.runs_gateway
    ]
    if not (services or profile.is_root or liveness.gateway.ever_started) and _shares(
        context, liveness
    ):
        root = snapshot.of(profile.root.name).liveness[0]
        again = verb == "start" and root.gateway.is_active
        return _command(context, snapshot, root, "restart" if again else verb)
    # `start` needs a service. Those of a copy's machine are not known, and ssh cannot hold `run`.
    verb = "run" if verb == "start" and not (services or profile.is_copy) else verb
    command = context.hermes_command(profile, "gateway", verb)
    return f"sudo {command} --system" if services and _is_system_unit(services[0]) else command


def _shares(context: Context, liveness: Liveness) -> bool:
    """After 0.19, a home with a shared gateway refuses a second one for a named profile."""
    profile = liveness.profile
    alone = as_flag(read_config(context, profile.path).get("gateway.standalone"), default=False)
    return not alone and bool(gateway_file(context, profile.root.path, STATE_FILE).served_profiles)


def _is_system_unit(service: Service) -> bool:
    return (service.folder.manager, service.folder.scope) == ("systemd", "system")


def _jobs_stopped(jobs: int | None) -> str:
    return f"{plural(jobs, 'scheduled job')} cannot start." if jobs else ""


def _why_down(liveness: Liveness) -> str:
    gateway = liveness.gateway
    said = [
        gateway.reason,
        "It recorded no stop, so it crashed or was killed." if gateway.crashed else "",
        gateway.exit_reason and f"It said: {preview(gateway.exit_reason, 300).rstrip('.')}.",
        _jobs_stopped(liveness.waiting),
    ]
    return " ".join(filter(None, said))


def _paused(context: Context, liveness: Liveness, pause: Pause) -> Finding:
    everything = pause.kind == "all"
    said = [
        f"The file ESTOP in {pause.owner.path} holds cron, kanban and chat."
        if everything
        else "The file gateway.parked keeps the shared gateway from serving it.",
        pause.reason and f"The reason given: {preview(pause.reason, 200).rstrip('.')}.",
        _jobs_stopped(liveness.jobs),
    ]
    return Finding(
        "work_paused",
        "warning",
        liveness.name,
        "All work is paused" if everything else "This profile's chats and jobs are paused",
        url("health", liveness.name),
        " ".join(filter(None, said)),
        pause.since,
        "Resume it when you are ready.",
        context.hermes_command(pause.owner, *(["resume"] if everything else ["gateway", "start"])),
        subject=pause.kind,
    )


def _ticker_stuck(context: Context, snapshot: Snapshot, liveness: Liveness) -> Finding:
    ticker, gateway = liveness.ticker, liveness.gateway
    if liveness.ticker_state == "failing":
        title, since = "The job scheduler (ticker) is failing", ticker.success_at
        cause = preview(ticker.error, 300).rstrip(".") or "errors.log should say why"
        detail = (
            f"The loop that starts due jobs is alive, but each round ends in an error: {cause}."
        )
    else:
        title, since = "The job scheduler (ticker) has stopped", ticker.heartbeat_at
        detail = "It is the loop that starts due jobs, and should run each minute."
    stopped = gateway.state == "stopped"
    bad_file = liveness.bad_file if liveness.ticker_state == "failing" else None
    return Finding(
        "ticker_stale",
        "error",
        liveness.name,
        title,
        url("health", ticker_id(liveness.name)),
        detail=f"{detail} {_jobs_stopped(liveness.jobs)}".strip(),
        since=since,
        fix="Correct jobs.json."
        if bad_file
        else "It starts with the gateway."
        if stopped
        else "Restart the gateway.",
        command="" if stopped or bad_file else _command(context, snapshot, liveness, "restart"),
        caused_by=("source_unreadable",)
        if bad_file
        else ("gateway_down", "gateway_frozen", "gateway_stuck"),
        subject="ticker",
        cause_subject=str(bad_file or ""),
    )


def _platform_down(verdict: PlatformVerdict, command: str) -> Finding:
    platform, cause = verdict.platform, preview(verdict.platform.error, 300).rstrip(".")
    ended = platform.state in PLATFORM_ENDED
    return Finding(
        "platform_down",
        "warning",
        verdict.profile,
        f"The gateway {'has given up on' if ended else 'cannot connect to'} {platform.name}",
        url("health", verdict.profile),
        detail=f"Its state is {platform.state}{cause and ': '}{cause}.",
        since=verdict.since,
        fix="Check the network and the platform's token, then restart the gateway.",
        command=command,
        caused_by=("gateway_frozen", "gateway_stuck"),
        subject=platform.name,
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
        fix="Read its last output, fix the cause, and start it again.",
        command=shlex.join(command),
        caused_by=("gateway_down",) if service.file.runs_gateway else (),
        subject=service.id,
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
        subject=str(volume.path),
    )


def _unreadable(error: Unreadable, profile: str, href: str) -> Finding:
    finding = replace(unreadable_finding(error, profile, href), subject=str(error.path))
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
        where = str(liveness.profile.path / STATE_FILE)
        words: list[tuple[str, str, tuple[str, ...]]]
        words = [(gateway.recorded, "gateway_state", ("", "running", *PASSING, *ENDED))]
        words += [
            (platform.state, f"platforms.{platform.name}", PLATFORM_STATES)
            for platform in gateway.platforms
        ]
        for word, subject, usual in words:
            if word not in usual:
                yield Observation("warn", where, subject, f"{preview(word, 40)!r} is not known")
    for error in snapshot.service_problems:
        yield Observation("warn", str(error.path), "health.services", error.cause)
