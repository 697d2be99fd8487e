"""What has stopped: findings for the operator, and observations for doctor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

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
    Update,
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
from hermes.portal.sources.home import DEFAULT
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


class _Trouble(NamedTuple):
    kind: str
    severity: Severity
    title: str
    detail: str
    since: float | None
    fix: str
    verb: str = ""  # of `hermes gateway`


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
                yield _platform_down(context, snapshot, liveness, verdict)
        errors = (*liveness.gateway.problems, *liveness.ticker.problems, liveness.backends.problem)
        for error in filter(None, errors):
            yield unreadable_finding(error, liveness.name, url("health", liveness.name))
    for service in snapshot.services:
        if _has_failed(snapshot, service):
            yield _service_failed(service)
    for error in snapshot.service_problems:
        yield unreadable_finding(error, DEFAULT, url("health", collection="services"))
    yield from (_disk_low(volume) for volume in snapshot.volumes if volume.free < LOW_DISK_BYTES)


def _gateway_findings(
    context: Context, snapshot: Snapshot, liveness: Liveness
) -> Iterator[Finding]:
    gateway, profile = liveness.gateway, liveness.profile
    host = context.profile(gateway.served_by) or profile
    files = [host.path / name for name in GATEWAY_FILES]

    def finding(trouble: _Trouble) -> Finding:
        kind, severity, title, detail, since, fix, verb = trouble
        return Finding(
            kind,
            severity,
            profile.name,
            title,
            url("health", profile.name),
            detail,
            since,
            fix,
            verb and _command(context, snapshot, liveness, verb),
            subject="gateway",
            read_from=files,
        )

    if trouble := _not_working(liveness):
        found = finding(trouble)
        hidden = _OF_A_LIVE_GATEWAY if gateway.state == "stopped" else ()
        found = replace(found, replaces=(*hidden, *(_DOWN if trouble.kind in _DOWN else ())))
        if trouble.kind == "gateway_down" and not gateway.claims_to_run:
            found = replace(found, read_from=[*files, profile.path / "cron/jobs.json"])
        if trouble.kind == "gateway_unknown" and gateway.is_active:
            found = replace(found, read_from=())  # what its files say is fresh, and can be judged
        if gateway.served_by:
            found = replace(found, caused_by=(trouble.kind,), cause_profile=host.name)
        yield found
    if gateway.served_by:
        return
    if gateway.saves_no_chats:
        found = finding(_not_saving(context, liveness))
        yield replace(
            found,
            subject="state.db",
            chat_command="/restart",
            caused_by=("source_unreadable",),
            cause_subject=str(profile.store_path),
        )
    if gateway.is_active and (update := pending_update(context, profile)):
        yield replace(
            finding(_outdated(update, context.now())), subject="code", chat_command="/restart"
        )
    if kills := kills_of(context, profile):
        found = finding(_killed(kills))
        yield replace(found, happened_at=kills[-1].at, caused_by=_DOWN)


def _not_working(liveness: Liveness) -> _Trouble | None:
    gateway, last = liveness.gateway, liveness.gateway.last_seen_at
    if gateway.served_by and not liveness.waiting:
        return None
    if liveness.is_down:
        title = "The gateway is not running"
        fix = "Start it." if gateway.claims_to_run else "Start it, or pause the jobs."
        return _Trouble("gateway_down", "error", title, _why_down(liveness), last, fix, "start")
    if gateway.state == "stopped" and gateway.recorded == "startup_failed":
        title, fix = "The gateway failed to start", "Fix the cause, and start it again."
        detail = _why_down(liveness)
        return _Trouble("gateway_start_failed", "warning", title, detail, last, fix, "start")
    if restarts := _restarts(liveness):
        title, fix = "The gateway keeps restarting", "Read errors.log for the cause."
        return _Trouble("gateway_restarting", "warning", title, restarts, min(liveness.starts), fix)
    if gateway.state == "stopped" and gateway.platforms and not liveness.is_parked:
        title, fix = "The gateway was stopped", "Start it when you want it to answer chats."
        return _Trouble("gateway_stopped", "info", title, "", last, fix, "start")
    if liveness.is_frozen:
        title, since = "The gateway is frozen", gateway.heartbeat_at
        detail = "Its process is alive, but its heartbeat has stopped, so it answers no chat."
        return _Trouble("gateway_frozen", "error", title, detail, since, "Restart it.", "restart")
    if since := liveness.stuck_since:
        title = f"The gateway has been {gateway.recorded} for too long"
        detail, fix = "That state should pass within minutes.", "Read gateway.log, and restart it."
        return _Trouble("gateway_stuck", "error", title, detail, since, fix, "restart")
    hides_jobs = liveness.waiting and liveness.ticker_state == "unknown"
    if gateway.state == "unknown" and (hides_jobs or (gateway.platforms and not gateway.is_active)):
        title, fix = "The files do not show whether the gateway runs", "Ask Hermes where it runs."
        return _Trouble("gateway_unknown", "info", title, gateway.reason, None, fix, "status")
    return None


def _restarts(liveness: Liveness) -> str:
    times = len(liveness.starts)
    return f"It has started {times:,} times in the last 15 minutes." if times >= MOST_STARTS else ""


def _not_saving(context: Context, liveness: Liveness) -> _Trouble:
    since = None
    for record in records_holding(context, liveness.profile, "SQLite session store ").records:
        since = None if "recovered" in record.message else since or record.at
    title = "The gateway cannot save chats"
    detail = "It cannot open state.db, so new conversations are missing from the history."
    fix = "Check the free disk space and the permissions of state.db, then restart the gateway."
    return _Trouble("gateway_not_saving", "error", title, detail, since, fix, "restart")


def _outdated(update: Update, now: float) -> _Trouble:
    # `hermes update` restarts the gateway as its last step.
    severity: Severity = "info" if now - (update.at or 0) < GRACE_SECONDS else "warning"
    title = "The gateway still runs the code from before an update"
    detail = f"It runs commit {update.running[:8]}, and {update.installed[:8]} is installed."
    return _Trouble(
        "gateway_outdated", severity, title, detail, update.at, "Restart it.", "restart"
    )


def _killed(kills: Sequence[Kill]) -> _Trouble:
    """One alone is usually a reboot or a power cut, and leaves nothing to do."""
    last = kills[-1]
    times = sum(last.at - kill.at < DAY for kill in kills)
    title = "The gateway was killed" + (f" {times} times in a day" if times > 1 else "")
    detail, fix = "It ended with no shutdown, and was started again.", "Read the system's log."
    severity: Severity = "warning" if last.lacked_memory or times >= _MANY_KILLS else "info"
    if last.lacked_memory:
        title, fix = (
            f"{title}, probably for lack of memory",
            "Give the machine more memory or swap.",
        )
    if last.damage:
        detail += f" state.db then failed its check: {preview(last.damage, 200)}."
        severity, fix = "error", "Copy state.db, and then run `hermes doctor`."
    return _Trouble("gateway_killed", severity, title, detail, last.at, fix)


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
        read_from=[ticker.folder / name for name in (*TICKER_FILES, "jobs.json")],
    )
    if liveness.bad_file and liveness.ticker_state == "failing":
        cause, fix = str(liveness.bad_file), "Correct jobs.json."
        return replace(found, fix=fix, caused_by=("source_unreadable",), cause_subject=cause)
    if gateway.state == "stopped":
        return found
    command = _command(context, snapshot, liveness, "restart")
    return replace(found, fix="Restart the gateway.", command=command, chat_command="/restart")


def _platform_down(
    context: Context, snapshot: Snapshot, liveness: Liveness, verdict: PlatformVerdict
) -> Finding:
    platform, cause = verdict.platform, preview(verdict.platform.error, 300).rstrip(".")
    host = context.profile(liveness.gateway.served_by) or liveness.profile
    ended = platform.state in PLATFORM_ENDED
    can_chat = any(other.state == "connected" for other in liveness.gateway.platforms)
    return Finding(
        "platform_down",
        "warning",
        verdict.profile,
        f"The gateway {'has given up on' if ended else 'cannot connect to'} {platform.name}",
        url("health", verdict.profile),
        detail=f"Its state is {platform.state}{cause and ': '}{cause}.",
        since=verdict.since,
        fix="Check the network and the platform's token, then restart the gateway.",
        command=_command(context, snapshot, liveness, "restart"),
        caused_by=(*_STOPPAGES, "polling_conflict") if platform.name == "telegram" else _STOPPAGES,
        subject=platform.name,
        read_from=[host.path / STATE_FILE],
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
