"""Decide whether a gateway and its ticker run: by process and heartbeat, never by their word."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import Literal, NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, signature
from hermes.portal.sources.home import Profile, exists
from hermes.portal.sources.machine import Machine, Process, machine_of
from hermes.portal.text.times import epoch_time, iso_time
from hermes.portal.text.values import as_int, as_mapping, as_text, as_texts

STALE_SECONDS = 200
TICKER_FILES = ("cron/ticker_heartbeat", "cron/ticker_last_success", "cron/ticker_last_error")
AHEAD = "its time lies in the future, so a clock is wrong"

TickerState = Literal["ticking", "failing", "stale", "unknown"]

STATE_FILE, PID_FILE, LOCK_FILE = "gateway_state.json", "gateway.pid", "gateway.lock"
HEARTBEAT_FILE, LIFECYCLE_FILE = "state/gateway.heartbeat", "state/gateway.lifecycle.json"
GATEWAY_FILES = (STATE_FILE, PID_FILE, LOCK_FILE, HEARTBEAT_FILE, LIFECYCLE_FILE)
ENDED = ("stopped", "startup_failed", "exited")
PASSING = ("starting", "degraded", "draining", "stopping")  # states that should not last
PLATFORM_ENDED, PLATFORM_PASSING = ("fatal", "paused"), ("connecting", "retrying", "disconnected")
_MAX_BYTES = 1_000_000

GatewayState = Literal["running", "stopped", "unknown"]

_GATEWAY_COMMAND = re.compile(
    r"(?:^|[ /])(?:hermes-gateway(?:\.exe)?|gateway/run\.py)(?: |$)"
    r"|(?:^|[ /])(?:hermes(?:\.exe)?|hermes_cli[./]main(?:\.py)?) (?:.* )?gateway"
    r"(?:$| run\b| restart\b| -)"
)
_PROFILE_FLAG = re.compile(r" (?:-p|--profile)[ =](\S+)")
_CONTAINER_FILES = (".container-mode", "logs/container-boot.log", "logs/gateways")
_CONTAINER_PROGRAMS = ("/opt/hermes/", "/opt/data/")

HEARTBEAT_STALE_SECONDS = 600


@dataclass(frozen=True)
class Ticker:
    """`failing` is alive with no recent success; `unknown` has no usable heartbeat."""

    state: TickerState
    heartbeat_at: float | None
    success_at: float | None
    error_at: float | None
    error: str
    pid: int | None  # of the process that ticks, from 0.22 on
    problems: list[Unreadable]  # files that exist and cannot be used


class _Stamp(NamedTuple):
    at: float | None = None
    message: str = ""
    pid: int | None = None


def ticker_of(context: Context, profile: Profile) -> Ticker:
    """The profile's ticker as of now. It never raises."""
    stamps, problems = [], []
    for name in TICKER_FILES:
        try:
            stamp = context.cached(path := profile.path / name, _parse_stamp)
            check_not_ahead(path, stamp.at, context.now())
        except Unreadable as error:
            stamp = _Stamp()
            problems += [] if error.missing else [error]
        stamps.append(stamp)
    beat, success, failure = stamps
    now = context.time_of(profile)
    state: TickerState
    if not is_fresh(beat.at, now):
        state = "stale" if beat.at else "unknown"
    elif beat.at and success.at:
        # The two are written moments apart, so compare them with each other, not the clock.
        state = "ticking" if is_fresh(success.at, beat.at) else "failing"
    else:
        state = "failing" if is_fresh(failure.at, now) else "ticking"
    return Ticker(state, beat.at, success.at, failure.at, failure.message, beat.pid, problems)


def modified_at(path: Path) -> float | None:
    found = signature(path)
    return found.modified if found else None


def is_fresh(moment: float | None, now: float) -> bool:
    return moment is not None and now - moment <= STALE_SECONDS


def check_not_ahead(path: Path, moment: float | None, now: float) -> None:
    """A stamp from the future would look fresh for as long as it stayed there."""
    if moment is not None and moment - now > STALE_SECONDS:
        raise Unreadable(path, AHEAD, advice="Set the clock of this machine, or of Hermes's.")


def _parse_stamp(files: Files, path: Path) -> _Stamp:
    first, _, rest = files.read_text(path, _MAX_BYTES).strip().partition("\n")
    if not first:  # caught in the middle of a write
        return _Stamp()
    moment = epoch_time(first.split()[0])
    if moment is None:
        raise Unreadable(path, "it does not open with a time in epoch seconds")
    return _Stamp(moment, rest.strip(), as_int(first.partition(" ")[2]))


@dataclass(frozen=True)
class Platform:
    """A chat platform or other door that the gateway serves, as last recorded."""

    name: str
    state: str
    error: str
    updated_at: float | None
    owner: str  # the profile, when a shared gateway keeps the entry for another
    retrying_since: float | None
    needs_attention: bool


@dataclass(frozen=True)
class GatewayFile:
    """The five files share their keys, and each has some of them."""

    present: bool = False
    pid: int | None = None
    start_time: int | None = None  # a process fingerprint; in the heartbeat, epoch seconds
    word: str = ""  # `gateway_state`, or the lifecycle's `phase`
    updated_at: float | None = None
    exit_reason: str = ""
    active_agents: int | None = None
    platforms: tuple[Platform, ...] = ()
    served_profiles: tuple[str, ...] = ()
    program: str = ""  # the first word of `argv`; the rest can hold secrets
    session_store: str = ""
    code_sha: str = ""
    problem: Unreadable | None = None


def gateway_file(context: Context, folder: Path, name: str) -> GatewayFile:
    """One of `GATEWAY_FILES`. It never raises."""
    path = folder / name
    try:
        found = context.cached(path, _parse)
        if name == HEARTBEAT_FILE:
            check_not_ahead(path, found.updated_at, context.now())
    except Unreadable as error:
        # Windows refuses to read the lock while a gateway holds it, and it only repeats the pid.
        ignored = error.missing or name == LOCK_FILE
        return GatewayFile() if ignored else GatewayFile(present=True, problem=error)
    return found


def recent_starts(context: Context, folder: Path) -> list[float]:
    """When its last gateways started (Hermes 0.19 and later)."""
    try:
        return context.cached(folder / "gateway-starts.log", _parse_starts)
    except Unreadable:
        return []


def _parse_starts(files: Files, path: Path) -> list[float]:
    return list(filter(None, map(epoch_time, files.read_text(path, _MAX_BYTES).split())))


def _parse(files: Files, path: Path) -> GatewayFile:
    if not files.read_text(path, _MAX_BYTES).strip():  # made, and not yet written
        return GatewayFile()
    record = files.read_json(path, _MAX_BYTES)
    if type(record) is int and path.name in (PID_FILE, LOCK_FILE):
        return GatewayFile(present=True, pid=record)
    if not isinstance(record, dict):
        raise Unreadable(path, "it is not a JSON object")
    return GatewayFile(
        present=True,
        pid=as_int(record.get("pid")),
        start_time=as_int(record.get("start_time")),
        word=_word(record.get("gateway_state") or record.get("phase")),
        updated_at=_moment(record.get("updated_at")),
        exit_reason=as_text(record.get("exit_reason")),
        active_agents=as_int(record.get("active_agents")),
        platforms=tuple(_platform(*entry) for entry in as_mapping(record.get("platforms")).items()),
        served_profiles=tuple(name.lower() for name in as_texts(record.get("served_profiles"))),
        program=next(iter(as_texts(record.get("argv"))), ""),
        session_store=_word(as_mapping(record.get("session_store")).get("status")),
        code_sha=_word(record.get("code_sha")),
    )


def _platform(name: str, value: object) -> Platform:
    entry = as_mapping(value)
    said = (as_text(entry.get(key)).strip() for key in ("error_code", "error_message"))
    state = _word(entry.get("state") if entry else value)
    owner, _, own = name.rpartition(":")
    error, written = ": ".join(filter(None, said)), _moment(entry.get("updated_at"))
    since, flagged = _moment(entry.get("retrying_since")), entry.get("needs_attention") is True
    return Platform(own, state, error, written, owner.lower(), since, flagged)


def _word(value: object) -> str:
    return as_text(value).strip().lower()


def _moment(value: object) -> float | None:
    return iso_time(value, UTC) or epoch_time(value)


@dataclass(frozen=True)
class Gateway:
    host: Profile  # whose folder holds its files
    state: GatewayState
    reason: str  # the evidence, as a sentence
    ever_started: bool
    claims_to_run: bool  # its files record no stop
    recorded: str  # its own last word, such as `running` or `startup_failed`
    pid: int | None
    verified: bool  # `pid` is a live gateway on this machine
    started_at: float | None  # only while it runs
    heartbeat_at: float | None
    heartbeat_pid: int | None
    last_seen_at: float | None  # the newest stamp that it left anywhere
    exit_reason: str
    active_agents: int | None
    platforms: Sequence[Platform]
    recorded_at: float | None
    ended_at: float | None  # when it recorded a stop, or was first seen to be gone
    crashed: bool
    is_active: bool  # it runs, or has just left a sign of life
    saves_no_chats: bool  # it says that it cannot open state.db
    problems: list[Unreadable]  # files that exist and cannot be used
    served_by: str = ""  # the host's name, when that is another profile


@dataclass
class _Seen:
    """What this portal has seen of one gateway process while it watched."""

    first_beat: float | None = None
    alive: bool = False
    gone_at: float | None = None


def gateway_of(context: Context, profile: Profile) -> Gateway:
    """The gateway that serves a profile, as of now. It never raises."""
    own = _own_gateway(context, profile)
    hosts = [
        own if host == profile else _own_gateway(context, host) for host in _hosts(context, profile)
    ]
    # The files of an earlier host stay behind, so the one that runs has the say.
    shared = max(hosts, key=lambda host: (host.verified, host.is_active), default=own)
    apart = own.is_active and own.pid not in (None, shared.pid)
    if shared is own or (apart and (own.verified or not shared.is_active)):
        return replace(own, platforms=_platforms(own, "", profile.own_name))
    return replace(
        shared,
        reason=f"The gateway of {shared.host.name} serves it. {shared.reason}",
        served_by=shared.host.name,
        platforms=_platforms(shared, profile.own_name),
        problems=own.problems,
    )


def is_parked(profile: Profile) -> bool:
    """Whether it was taken off the shared gateway on purpose (after Hermes 0.19)."""
    return not profile.is_root and exists(profile.path / "gateway.parked")


def _hosts(context: Context, profile: Profile) -> list[Profile]:
    """The profiles whose gateway claims to serve this one; any profile may have launched it."""

    def claims() -> dict[str, list[Profile]]:
        found: dict[str, list[Profile]] = {}
        siblings = [other for other in context.profiles() if other.other == profile.other]
        # A host may copy its state file to those it serves, and has the only pid file.
        for sibling in sorted(siblings, key=lambda sibling: not exists(sibling.path / PID_FILE)):
            state = gateway_file(context, sibling.path, STATE_FILE)
            for name in {*state.served_profiles, *(door.owner for door in state.platforms)}:
                found.setdefault(name, []).append(sibling)
        return found

    if is_parked(profile):
        return []
    by_name = context.cache.get(("hosts", profile.other), claims, max_age=1.0)
    return by_name.get(profile.own_name, [])


def _platforms(gateway: Gateway, *owners: str) -> list[Platform]:
    return [platform for platform in gateway.platforms if platform.owner in owners]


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
    claims = [file for file in (pid_file, *([] if ended else others)) if file.pid is not None]
    process, doubt = None, ""
    if not profile.is_copy:
        process, doubt = _live_process(machine_of(context), claims, profile.own_name)
    first = next((file for file in files if file.pid), GatewayFile())
    pid = process.pid if process else first.pid
    ticker, has_run = ticker_of(context, profile), any(file.present for file in files)
    # The desktop app ticks too, with no gateway.
    tick = ticker.heartbeat_at if has_run and ticker.pid in (None, pid) else None
    beat = heartbeat.updated_at
    alive_at = max(filter(None, (beat, tick)), default=None)

    seen = context.shared(("gateway seen", profile.path, first.pid, first.start_time), _Seen)
    seen.first_beat, seen.alive = seen.first_beat or alive_at, seen.alive or bool(process)
    seen.gone_at = (seen.gone_at or now) if seen.alive and not (process or doubt) else None
    sign = "heartbeat" if alive_at == beat else "job scheduler"
    # Told to stop by a signal, a gateway leaves this marker and goes on recording `running`.
    marked = modified_at(profile.path / ".clean_shutdown") if claims and not process else None
    last_word = max(beat or 0, status.updated_at or 0)
    signalled_at = marked if marked and marked > last_word - 10 else None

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
        state, reason = "stopped", f"Its {sign} has stopped."
        if claims and not (doubt or profile.is_copy):
            reason = f"Process {pid} is gone, and its {sign} has stopped."
    elif doubt:
        state, reason = "unknown", f"Cannot tell: {doubt}."
    elif claims and profile.is_copy:
        state, reason = "unknown", f"Cannot tell: process {pid} is on another machine."
    elif claims and _in_container(context, profile, files):
        state, reason = "unknown", f"Cannot tell: process {pid} would be inside a container."
    elif claims:
        state, reason = "stopped", f"Process {pid} is gone."
    elif has_run:
        state, reason = "unknown", "Cannot tell: its files name no process."
    else:
        state, reason = "stopped", "No gateway has run here."

    began = (process and process.started_at) or epoch_time(heartbeat.start_time)
    is_active = state == "running" or (state == "unknown" and is_fresh(alive_at, now))
    return Gateway(
        profile,
        state,
        reason,
        ever_started=has_run,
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
        saves_no_chats=is_active and status.session_store in ("unavailable", "retrying"),
        problems=[file.problem for file in files if file.problem],
    )


def _live_process(
    machine: Machine, claims: list[GatewayFile], profile: str
) -> tuple[Process | None, str]:
    """The gateway's process; or, when there may be one, why that cannot be told."""
    doubt = ""
    for pid in dict.fromkeys(claim.pid or 0 for claim in claims):
        try:
            process = machine.process(pid)
        except Unreadable as error:
            process, doubt = None, str(error)
        if process is None:
            continue
        starts = (claim.start_time for claim in claims if claim.pid == pid)
        verdicts = {process.began_as(start) for start in starts if start}
        if verdicts - {None} == {False}:  # the pid was reused
            continue
        if True in verdicts or is_gateway_command(process.command, profile):
            return process, ""
        if not process.command:
            doubt = f"process {pid} exists, but the system does not say what it is"
    return None, doubt


def _in_container(context: Context, profile: Profile, files: list[GatewayFile]) -> bool:
    """Whether the home was written from another process namespace than ours."""
    if any(file.program.startswith(_CONTAINER_PROGRAMS) or file.pid == 1 for file in files):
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
