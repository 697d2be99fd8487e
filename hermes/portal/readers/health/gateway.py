"""Decide whether a gateway runs: by its process and its heartbeat, never by its own word."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hermes.portal.readers.cron.ticker import is_fresh, ticker_of
from hermes.portal.readers.health.gateway_files import (
    GATEWAY_FILES,
    STATE_FILE,
    GatewayFile,
    Platform,
    gateway_file,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import DEFAULT, Profile, exists
from hermes.portal.sources.machine import Machine, machine_of
from hermes.portal.sources.processes import Process
from hermes.portal.text.times import epoch_time

GatewayState = Literal["running", "stopped", "unknown"]

_ENDED = ("stopped", "startup_failed", "exited")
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
    served_by: str = ""  # the profile whose gateway also serves this one
    problems: tuple[Unreadable, ...] = ()  # files that exist and cannot be used


def gateway_of(context: Context, profile: Profile) -> Gateway:
    """The gateway that serves a profile, as of now. It never raises."""
    own = _own_gateway(context, profile)
    if profile.name == DEFAULT or own.verified:
        return own
    if profile.name not in gateway_file(context, context.root, STATE_FILE).served_profiles:
        return own
    shared = _own_gateway(context, Profile(DEFAULT, context.root))
    if own.state == "running" and shared.state != "running":
        return own
    reason = f"The gateway of {DEFAULT} serves it. {shared.reason}"
    borrowed = replace(shared, profile=profile.name, reason=reason, served_by=DEFAULT)
    return replace(borrowed, platforms=(), problems=own.problems)


def is_gateway_command(command: tuple[str, ...], profile: str) -> bool:
    """Whether a command line runs a gateway, and names no other profile."""
    line = " ".join(command).replace("\\", "/").lower()
    named = _PROFILE_FLAG.search(line)
    return bool(_GATEWAY_COMMAND.search(line)) and (not named or named[1] == profile)


def _own_gateway(context: Context, profile: Profile) -> Gateway:
    machine, now = machine_of(context), context.now()
    files = [gateway_file(context, profile.path, name) for name in GATEWAY_FILES]
    status, pid_file, lock, heartbeat, lifecycle = files
    recorded = status.word or lifecycle.word
    ended = recorded in _ENDED
    # The heartbeat's `start_time` is a date, so there only the command line can vouch for the pid.
    others = [status, lock, replace(heartbeat, start_time=None), lifecycle]
    claims = [each for each in (pid_file, *([] if ended else others)) if each.pid is not None]
    process, doubt = _live_process(machine, claims, profile.name)
    beat, tick = heartbeat.updated_at, ticker_of(context, profile).heartbeat_at
    alive_at = max(filter(None, (beat, tick)), default=None)
    pid = process.pid if process else next((each.pid for each in files if each.pid), None)

    state: GatewayState
    if process:
        state, reason = "running", f"Process {pid} is alive and is this gateway."
    elif is_fresh(alive_at, now) and not (ended and (status.updated_at or 0) >= (alive_at or 0)):
        state, reason = "running", f"Its {'heartbeat' if alive_at == beat else 'ticker'} is fresh."
        if claims and not doubt:
            reason += f" Process {pid} is not here: it is in a container, or has only just ended."
    elif ended:
        failed = recorded == "startup_failed"
        state, reason = "stopped", "It failed to start." if failed else "It was stopped."
    elif alive_at:
        gone = f"Process {pid} is gone, and its" if claims and not doubt else "Its"
        state, reason = (
            "stopped",
            f"{gone} {'heartbeat' if alive_at == beat else 'ticker'} is stale.",
        )
    elif doubt:
        state, reason = "unknown", f"Cannot tell: {doubt}."
    elif claims and _in_container(context, profile.path, files):
        state, reason = "unknown", f"Cannot tell: process {pid} would be inside a container."
    elif claims:
        state, reason = "stopped", f"Process {pid} is gone."
    elif any(each.present for each in files):
        state, reason = "unknown", "Cannot tell: its files name no process."
    else:
        state, reason = "stopped", "No gateway has run here."

    began = (process and process.started_at) or epoch_time(heartbeat.start_time)
    return Gateway(
        profile.name,
        state,
        reason,
        ever_started=bool(alive_at) or any(each.present for each in files),
        claims_to_run=not ended and (bool(recorded) or pid_file.pid is not None),
        recorded=recorded,
        pid=pid,
        verified=process is not None,
        started_at=began if state == "running" else None,
        heartbeat_at=beat,
        heartbeat_pid=heartbeat.pid,
        last_seen_at=max(filter(None, (alive_at, status.updated_at)), default=None),
        exit_reason=status.exit_reason or lifecycle.exit_reason,
        active_agents=status.active_agents if state == "running" else None,
        platforms=status.platforms,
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


def _in_container(context: Context, folder: Path, files: list[GatewayFile]) -> bool:
    """Whether the home was written from another process namespace than ours."""
    if any(each.program.startswith(_CONTAINER_PROGRAMS) or each.pid == 1 for each in files):
        return True
    homes = {folder, context.root}
    if any(exists(home / name) for home in homes for name in _CONTAINER_FILES):
        return True
    try:
        method = context.files.read_text(context.root / ".install_method", 1000)
    except Unreadable:
        method = ""
    return method.strip().lower() == "docker" or context.root == Path("/opt/data")
