"""Decide whether a gateway runs: by its process and its heartbeat, never by its own word."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hermes.portal.readers.cron.ticker import is_fresh, ticker_of
from hermes.portal.readers.health.gateway_files import (
    ENDED,
    GATEWAY_FILES,
    PID_FILE,
    STATE_FILE,
    GatewayFile,
    Platform,
    gateway_file,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import signature
from hermes.portal.sources.home import Profile, exists
from hermes.portal.sources.machine import Machine, machine_of
from hermes.portal.sources.processes import Process
from hermes.portal.text.times import epoch_time

GatewayState = Literal["running", "stopped", "unknown"]

_GATEWAY_COMMAND = re.compile(
    r"(?:^|[ /])(?:hermes-gateway(?:\.exe)?|gateway/run\.py)(?: |$)"
    r"|(?:^|[ /])(?:hermes(?:\.exe)?|hermes_cli[./]main(?:\.py)?) (?:.* )?gateway"
    r"(?:$| run\b| restart\b| -)"
)
_PROFILE_FLAG = re.compile(r" (?:-p|--profile)[ =](\S+)")
_CONTAINER_FILES = (".container-mode", "logs/container-boot.log", "logs/gateways")
_CONTAINER_PROGRAMS = ("/opt/hermes/", "/opt/data/")


@dataclass(frozen=True)
class Gateway:
    profile: str
    state: GatewayState
    reason: str  # the evidence, as a sentence
    ever_started: bool = False
    claims_to_run: bool = False  # its files record no stop
    recorded: str = ""  # its own last word, such as `running` or `startup_failed`
    pid: int | None = None
    verified: bool = False  # `pid` is a live gateway on this machine
    started_at: float | None = None  # only while it runs
    heartbeat_at: float | None = None
    heartbeat_pid: int | None = None
    last_seen_at: float | None = None  # the newest stamp that it left anywhere
    exit_reason: str = ""
    active_agents: int | None = None
    platforms: tuple[Platform, ...] = ()
    recorded_at: float | None = None
    ended_at: float | None = None  # when it recorded a stop, or was first seen to be gone
    crashed: bool = False
    is_active: bool = False  # it runs, or has just left a sign of life
    served_by: str = ""  # the profile whose gateway also serves this one
    problems: tuple[Unreadable, ...] = ()  # files that exist and cannot be used


@dataclass
class _Seen:
    """What this portal has seen of one gateway process while it watched."""

    first_beat: float | None = None
    alive: bool = False
    gone_at: float | None = None


def gateway_of(context: Context, profile: Profile) -> Gateway:
    """The gateway that serves a profile, as of now. It never raises."""
    own = _own_gateway(context, profile)
    hosts = [own if e == profile else _own_gateway(context, e) for e in _hosts(context, profile)]
    # The files of an earlier host stay behind, so the one that runs has the say.
    shared = max(hosts, key=lambda each: (each.verified, each.is_active), default=own)
    apart = own.is_active and own.pid not in (None, shared.pid)
    if shared is own or (apart and (own.verified or not shared.is_active)):
        return replace(own, platforms=_platforms(own, profile, True))
    return replace(
        shared,
        profile=profile.name,
        reason=f"The gateway of {shared.profile} serves it. {shared.reason}",
        served_by=shared.profile,
        platforms=_platforms(shared, profile, False),
        problems=own.problems,
    )


def is_parked(profile: Profile) -> bool:
    """Whether it was taken off the shared gateway on purpose (after Hermes 0.19)."""
    return not profile.is_root and exists(profile.path / "gateway.parked")


def _hosts(context: Context, profile: Profile) -> list[Profile]:
    """The profiles whose gateway claims to serve this one; any profile may have launched it."""

    def claims() -> dict[str, list[Profile]]:
        found: dict[str, list[Profile]] = {}
        siblings = [each for each in context.profiles() if each.other == profile.other]
        # A host may copy its state file to those it serves, and has the only pid file.
        for each in sorted(siblings, key=lambda e: not exists(e.path / PID_FILE)):
            state = gateway_file(context, each.path, STATE_FILE)
            for name in {*state.served_profiles, *(door.owner for door in state.platforms)}:
                found.setdefault(name, []).append(each)
        return found

    if is_parked(profile):
        return []
    by_name = context.cache.get(("hosts", profile.other), claims, max_age=1.0)
    return by_name.get(profile.own_name, [])


def _platforms(host: Gateway, profile: Profile, is_host: bool) -> tuple[Platform, ...]:
    owners = ("", profile.own_name) if is_host else (profile.own_name,)
    return tuple(each for each in host.platforms if each.owner in owners)


def is_gateway_command(command: tuple[str, ...], profile: str) -> bool:
    """Whether a command line runs a gateway, and names no other profile."""
    line = " ".join(command).replace("\\", "/").lower()
    named = _PROFILE_FLAG.search(line)
    return bool(_GATEWAY_COMMAND.search(line)) and (not named or named[1] == profile)


def _own_gateway(context: Context, profile: Profile) -> Gateway:
    now = context.time_of(profile)
    files = [gateway_file(context, profile.path, name) for name in GATEWAY_FILES]
    status, pid_file, lock, heartbeat, lifecycle = files
    recorded = status.word or lifecycle.word
    ended = recorded in ENDED
    # The heartbeat's `start_time` is a date, so there only the command line can vouch for the pid.
    others = [status, lock, replace(heartbeat, start_time=None), lifecycle]
    claims = [each for each in (pid_file, *([] if ended else others)) if each.pid is not None]
    process, doubt = None, ""
    if not profile.is_copy:
        process, doubt = _live_process(machine_of(context), claims, profile.own_name)
    beat, tick = heartbeat.updated_at, ticker_of(context, profile).heartbeat_at
    alive_at = max(filter(None, (beat, tick)), default=None)
    pid = process.pid if process else next((each.pid for each in files if each.pid), None)

    claim = next(((each.pid, each.start_time) for each in files if each.pid), None)
    seen = context.shared(("gateway seen", profile.path, claim), _Seen)
    seen.first_beat, seen.alive = seen.first_beat or alive_at, seen.alive or bool(process)
    seen.gone_at = (seen.gone_at or now) if seen.alive and not (process or doubt) else None
    sign = "heartbeat" if alive_at == beat else "job scheduler"
    # Told to stop by a signal, a gateway leaves this marker and goes on recording `running`.
    marker = signature(profile.path / ".clean_shutdown") if claims and not process else None
    last_word = max(beat or 0, status.updated_at or 0)
    signalled_at = marker.modified if marker and marker.modified > last_word - 10 else None

    state: GatewayState
    if process:
        state, reason = "running", f"Process {pid} is alive and is this gateway."
    elif ended:
        failed = recorded == "startup_failed"
        state, reason = "stopped", "It failed to start." if failed else "It was stopped."
    elif signalled_at:
        state, reason = "stopped", "It shut down on a signal, and has not started again."
    elif seen.gone_at:
        state, reason = "stopped", f"Process {pid} was running, and is gone."
    elif is_fresh(alive_at, now):
        state, reason = "running", f"Its {sign} is fresh."
        if profile.is_copy:
            reason = f"Its {sign} was fresh when this copy was last written."
        elif claims and _in_container(context, profile, files):
            reason += f" Process {pid} is inside a container."
        elif (alive_at or 0) <= (seen.first_beat or 0):
            unseen = f"process {pid} cannot be seen" if pid else "no file names its process"
            state, reason = "unknown", f"Cannot tell yet: its {sign} is fresh, but {unseen}."
    elif alive_at:
        gone = claims and not (doubt or profile.is_copy)
        state = "stopped"
        reason = f"{f'Process {pid} is gone, and its' if gone else 'Its'} {sign} has stopped."
    elif doubt:
        state, reason = "unknown", f"Cannot tell: {doubt}."
    elif claims and profile.is_copy:
        state, reason = "unknown", f"Cannot tell: process {pid} is on another machine."
    elif claims and _in_container(context, profile, files):
        state, reason = "unknown", f"Cannot tell: process {pid} would be inside a container."
    elif claims:
        state, reason = "stopped", f"Process {pid} is gone."
    elif any(each.present for each in files):
        state, reason = "unknown", "Cannot tell: its files name no process."
    else:
        state, reason = "stopped", "No gateway has run here."

    began = (process and process.started_at) or epoch_time(heartbeat.start_time)
    is_active = state == "running" or (state == "unknown" and is_fresh(alive_at, now))
    return Gateway(
        profile.name,
        state,
        reason,
        ever_started=bool(alive_at) or any(each.present for each in files),
        claims_to_run=not ended and (bool(recorded) or pid_file.pid is not None),
        recorded=recorded,
        pid=pid,
        verified=process is not None,
        started_at=began if is_active else None,
        heartbeat_at=beat,
        heartbeat_pid=heartbeat.pid,
        last_seen_at=max(filter(None, (alive_at, status.updated_at)), default=None),
        exit_reason=status.exit_reason or lifecycle.exit_reason,
        active_agents=status.active_agents if state == "running" else None,
        platforms=status.platforms,
        recorded_at=status.updated_at,
        ended_at=status.updated_at if ended else signalled_at or seen.gone_at,
        crashed=state == "stopped" and bool(claims) and not (ended or signalled_at),
        is_active=is_active,
        problems=tuple(each.problem for each in files if each.problem),
    )


def _live_process(
    machine: Machine, claims: list[GatewayFile], profile: str
) -> tuple[Process | None, str]:
    """The gateway's process; or, when there may be one, why that cannot be told."""
    starts: dict[int, list[int]] = {}
    for claim in claims:
        starts.setdefault(claim.pid or 0, []).extend(filter(None, [claim.start_time]))
    doubt = ""
    for pid, recorded in starts.items():
        try:
            process = machine.process(pid)
        except Unreadable as error:
            doubt = str(error)
            continue
        if process is None:
            continue
        verdicts = {process.began_as(start) for start in recorded}
        if True in verdicts:
            return process, ""
        if False in verdicts:  # the pid was reused
            continue
        if is_gateway_command(process.command, profile):
            return process, ""
        if not process.command:
            doubt = f"process {pid} exists, but the system does not say what it is"
    return None, doubt


def _in_container(context: Context, profile: Profile, files: list[GatewayFile]) -> bool:
    """Whether the home was written from another process namespace than ours."""
    if any(each.program.startswith(_CONTAINER_PROGRAMS) or each.pid == 1 for each in files):
        return True
    root = profile.root.path
    homes = {profile.path, root}
    if any(exists(home / name) for home in homes for name in _CONTAINER_FILES):
        return True
    try:
        method = context.files.read_text(root / ".install_method", 1000)
    except Unreadable:
        method = ""
    return method.strip().lower() == "docker" or root == Path("/opt/data")
