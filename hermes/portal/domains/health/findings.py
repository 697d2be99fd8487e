"""What has stopped: findings for the operator, and observations for doctor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hermes.portal.domains.cron.reader.liveness import (
    GRACE_SECONDS,
    MOST_STARTS,
    Liveness,
    Pause,
    PlatformVerdict,
)
from hermes.portal.domains.health.reader import (
    Kill,
    Service,
    Snapshot,
    Volume,
    kills_of,
    pending_update,
)
from hermes.portal.domains.health.views import LOW_DISK_BYTES, PLATFORM_STATES, ticker_id
from hermes.portal.domains.logs.reader.scan import records_holding
from hermes.portal.domains.shared.findings import unreadable_finding
from hermes.portal.model import Finding, Observation, Severity
from hermes.portal.sources.config import read_config
from hermes.portal.sources.context import Context
from hermes.portal.sources.gateway import (
    AHEAD,
    ENDED,
    GATEWAY_FILES,
    PASSING,
    PLATFORM_ENDED,
    STATE_FILE,
    TICKER_FILES,
    gateway_file,
)
from hermes.portal.sources.home import DEFAULT, Profile
from hermes.portal.text.controls import shell_line
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.times import DAY
from hermes.portal.text.urls import url
from hermes.portal.text.values import as_flag

_MANY_KILLS = 3  # in a day
# While a gateway does not run, nobody can tell whether these have ended.
_OF_A_LIVE_GATEWAY = (
    *("platform_down", "gateway_frozen", "gateway_stuck"),
    *("gateway_not_saving", "gateway_outdated"),
)
# A gateway that crashes at each start goes back and forth between these.
_DOWN = ("gateway_down", "gateway_start_failed", "gateway_restarting")
_STOPPAGES = ("gateway_down", "gateway_frozen", "gateway_stuck")


def findings(snapshot: Snapshot) -> Iterator[Finding]:
    for liveness in snapshot.liveness:
        yield from _gateway_findings(snapshot, liveness)
        pause = liveness.pause
        if pause and (liveness.jobs or (pause.kind, pause.owner) == ("all", liveness.profile)):
            yield _paused(snapshot.context, liveness, pause)
        if liveness.ticker_is_stuck:
            yield _ticker_stuck(snapshot, liveness)
        for verdict in snapshot.platforms:
            if verdict.is_down and verdict.profile == liveness.name:
                yield _platform_down(snapshot, liveness, verdict)
        store = snapshot.backends[liveness.name].problem
        for error in filter(None, (*liveness.gateway.problems, *liveness.ticker.problems, store)):
            yield unreadable_finding(error, liveness.name, url("health", liveness.name))
    for service in snapshot.services:
        if _has_failed(snapshot, service):
            yield _service_failed(service)
    for error in snapshot.service_problems:
        yield unreadable_finding(error, DEFAULT, url("health", collection="services"))
    yield from (_disk_low(volume) for volume in snapshot.volumes if volume.free < LOW_DISK_BYTES)


def _finding(liveness: Liveness, kind: str, severity: Severity, title: str, **more: Any) -> Finding:
    """About the gateway that serves a profile, and read from its files, unless `more` says else."""
    files = [liveness.gateway.host.path / name for name in GATEWAY_FILES]
    more = {"subject": "gateway", "read_from": files, **more}
    return Finding(kind, severity, liveness.name, title, url("health", liveness.name), **more)


def _gateway_findings(snapshot: Snapshot, liveness: Liveness) -> Iterator[Finding]:
    context, gateway, profile = snapshot.context, liveness.gateway, liveness.profile
    if found := _not_working(snapshot, liveness):
        hidden = _OF_A_LIVE_GATEWAY if gateway.state == "stopped" else ()
        found = replace(found, replaces=(*hidden, *(_DOWN if found.kind in _DOWN else ())))
        if found.kind == "gateway_down" and not gateway.claims_to_run:
            found = replace(found, read_from=[*found.read_from, profile.path / "cron/jobs.json"])
        if found.kind == "gateway_unknown" and gateway.is_active:
            found = replace(found, read_from=())  # what its files say is fresh, and can be judged
        if gateway.served_by:
            found = replace(found, caused_by=(found.kind,), cause_profile=gateway.served_by)
        yield found
    if gateway.served_by:
        return
    if gateway.saves_no_chats:
        since = None
        for record in records_holding(context, profile, "SQLite session store ").records:
            since = None if "recovered" in record.message else since or record.at
        yield _finding(
            liveness,
            "gateway_not_saving",
            "error",
            "The gateway cannot save chats",
            detail="It cannot open state.db, so new conversations are missing from the history.",
            since=since,
            fix="Check the free disk space and the permissions of state.db, then restart the "
            "gateway.",
            command=_command(snapshot, liveness, "restart"),
            subject="state.db",
            chat_command="/restart",
            caused_by=("source_unreadable",),
            cause_subject=str(profile.store_path),
        )
    if gateway.is_active and (update := pending_update(context, profile)):
        yield _finding(
            liveness,
            "gateway_outdated",
            # `hermes update` restarts the gateway as its last step.
            "info" if context.now() - (update.at or 0) < GRACE_SECONDS else "warning",
            "The gateway still runs the code from before an update",
            detail=f"It runs commit {update.running[:8]}, and {update.installed[:8]} is installed.",
            since=update.at,
            fix="Restart it.",
            command=_command(snapshot, liveness, "restart"),
            subject="code",
            chat_command="/restart",
        )
    if kills := kills_of(context, profile):
        yield _killed(liveness, kills)


def _not_working(snapshot: Snapshot, liveness: Liveness) -> Finding | None:
    gateway = liveness.gateway
    hides_jobs = liveness.waiting and liveness.ticker_state == "unknown"
    severity: Severity
    detail, since, verb = "", gateway.last_seen_at, "start"  # a verb of `hermes gateway`
    if gateway.served_by and not liveness.waiting:
        return None
    if liveness.is_down:
        kind, severity, title = "gateway_down", "error", "The gateway is not running"
        detail = _why_down(liveness)
        fix = "Start it." if gateway.claims_to_run else "Start it, or pause the jobs."
    elif gateway.state == "stopped" and gateway.recorded == "startup_failed":
        kind, severity, title = "gateway_start_failed", "warning", "The gateway failed to start"
        detail, fix = _why_down(liveness), "Fix the cause, and start it again."
    elif detail := _restarts(liveness):
        kind, severity, title = "gateway_restarting", "warning", "The gateway keeps restarting"
        since, fix, verb = min(liveness.starts), "Read errors.log for the cause.", ""
    elif gateway.state == "stopped" and gateway.platforms and not liveness.is_parked:
        kind, severity, title = "gateway_stopped", "info", "The gateway was stopped"
        fix = "Start it when you want it to answer chats."
    elif liveness.is_frozen:
        kind, severity, title = "gateway_frozen", "error", "The gateway is frozen"
        detail = "Its process is alive, but its heartbeat has stopped, so it answers no chat."
        since, fix, verb = gateway.heartbeat_at, "Restart it.", "restart"
    elif since := liveness.stuck_since:
        kind, severity = "gateway_stuck", "error"
        title = f"The gateway has been {gateway.recorded} for too long"
        detail = "That state should pass within minutes."
        fix, verb = "Read gateway.log, and restart it.", "restart"
    elif gateway.state == "unknown" and (
        hides_jobs or (gateway.platforms and not gateway.is_active)
    ):
        kind, severity = "gateway_unknown", "info"
        title, detail = "The files do not show whether the gateway runs", gateway.reason
        fix, verb = "Ask Hermes where it runs.", "status"
    else:
        return None
    command = verb and _command(snapshot, liveness, verb)
    return _finding(
        liveness, kind, severity, title, detail=detail, since=since, fix=fix, command=command
    )


def _restarts(liveness: Liveness) -> str:
    times = len(liveness.starts)
    return f"It has started {times:,} times in the last 15 minutes." if times >= MOST_STARTS else ""


def _killed(liveness: Liveness, kills: Sequence[Kill]) -> Finding:
    """One alone is usually a reboot or a power cut, and leaves nothing to do."""
    last = kills[-1]
    times = sum(last.at - kill.at < DAY for kill in kills)
    title = "The gateway was killed" + (f" {times} times in a day" if times > 1 else "")
    detail, fix = "It ended with no shutdown, and was started again.", "Read the system's log."
    severity: Severity = "warning" if last.lacked_memory or times >= _MANY_KILLS else "info"
    if last.lacked_memory:
        title += ", probably for lack of memory"
        fix = "Give the machine more memory or swap."
    if last.damage:
        detail += f" state.db then failed its check: {preview(last.damage, 200)}."
        severity, fix = "error", "Copy state.db, and then run `hermes doctor`."
    return _finding(
        liveness,
        "gateway_killed",
        severity,
        title,
        detail=detail,
        since=last.at,
        fix=fix,
        happened_at=last.at,
        caused_by=_DOWN,
    )


def _command(snapshot: Snapshot, liveness: Liveness, verb: str) -> str:
    """For the gateway that serves the profile, or that would."""
    context, host = snapshot.context, liveness.gateway.host
    services = [service for service in snapshot.of(host.name).services if service.file.runs_gateway]
    if not (services or host.is_root or liveness.gateway.ever_started) and _shares(context, host):
        root = snapshot.of(host.root.name).liveness[0]
        again = verb == "start" and root.gateway.is_active
        return _command(snapshot, root, "restart" if again else verb)
    # `start` needs a service. Those of a copy's machine are not known, and ssh cannot hold `run`.
    verb = "run" if verb == "start" and not (services or host.is_copy) else verb
    command = context.hermes_command(host, "gateway", verb)
    return f"sudo {command} --system" if services and _is_system_unit(services[0]) else command


def _shares(context: Context, profile: Profile) -> bool:
    """After 0.19, a home with a shared gateway refuses a second one for a named profile."""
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
        _restarts(liveness),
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
        "warning" if everything else "info",
        liveness.name,
        "All work is paused" if everything else "This profile's chats and jobs are paused",
        url("health", liveness.name),
        " ".join(filter(None, said)),
        pause.since,
        "Resume it when you are ready.",
        context.hermes_command(pause.owner, *(["resume"] if everything else ["gateway", "start"])),
        subject=pause.kind,
        caused_by=() if pause.owner == liveness.profile else ("work_paused",),
        cause_profile=pause.owner.name,
        read_from=[pause.owner.path / ("ESTOP" if everything else "gateway.parked")],
        chat_command="/pause off" if everything else "",
    )


def _ticker_stuck(snapshot: Snapshot, liveness: Liveness) -> Finding:
    ticker, jobs = liveness.ticker, liveness.profile.path / "cron/jobs.json"
    if liveness.ticker_state == "failing":
        title, since = "The job scheduler (ticker) is failing", ticker.success_at
        cause = preview(ticker.error, 300).rstrip(".") or "errors.log should say why"
        detail = (
            f"The loop that starts due jobs is alive, but each round ends in an error: {cause}."
        )
    else:
        title, since = "The job scheduler (ticker) has stopped", ticker.heartbeat_at
        detail = "It is the loop that starts due jobs, and should run each minute."
    found = Finding(
        "ticker_stale",
        "error",
        liveness.name,
        title,
        url("health", ticker_id(liveness.name)),
        f"{detail} {_jobs_stopped(liveness.jobs)}".strip(),
        since,
        "It starts with the gateway, or with the desktop app.",
        caused_by=(*_STOPPAGES, "cron_store_unwritable"),
        subject="ticker",
        read_from=[*(liveness.profile.path / name for name in TICKER_FILES), jobs],
    )
    if liveness.ticker_state == "failing" and (liveness.jobs is None or liveness.refuses_jobs):
        fix = "Correct jobs.json."
        return replace(found, fix=fix, caused_by=("source_unreadable",), cause_subject=str(jobs))
    if liveness.gateway.state == "stopped":
        return found
    command = _command(snapshot, liveness, "restart")
    return replace(found, fix="Restart the gateway.", command=command, chat_command="/restart")


def _platform_down(snapshot: Snapshot, liveness: Liveness, verdict: PlatformVerdict) -> Finding:
    platform, cause = verdict.platform, preview(verdict.platform.error, 300).rstrip(".")
    ended = platform.state in PLATFORM_ENDED
    can_chat = any(other.state == "connected" for other in liveness.gateway.platforms)
    return _finding(
        liveness,
        "platform_down",
        "warning",
        f"The gateway {'has given up on' if ended else 'cannot connect to'} {platform.name}",
        detail=f"Its state is {platform.state}{cause and ': '}{cause}.",
        since=verdict.since,
        fix="Check the network and the platform's token, then restart the gateway.",
        command=_command(snapshot, liveness, "restart"),
        caused_by=(*_STOPPAGES, "polling_conflict") if platform.name == "telegram" else _STOPPAGES,
        subject=platform.name,
        read_from=[liveness.gateway.host.path / STATE_FILE],
        chat_command="/restart" if can_chat else "",
    )


def _has_failed(snapshot: Snapshot, service: Service) -> bool:
    if not service.profile or service.state.word not in ("failed", "restarting"):
        return False
    # A gateway that is told to stop may exit with an error, which its manager calls a failure.
    gateway = snapshot.of(service.profile).liveness[0].gateway
    is_harmless = gateway.recorded == "stopped" or gateway.state == "running"
    return not (service.file.runs_gateway and service.state.word == "failed" and is_harmless)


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
        command=shell_line(command),
        caused_by=("gateway_down", "gateway_start_failed") if service.file.runs_gateway else (),
        subject=service.id,
        read_from=[service.path],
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
        read_from=[volume.path],
    )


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
