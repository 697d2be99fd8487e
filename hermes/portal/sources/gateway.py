"""Decide whether a gateway and its ticker run: by process and heartbeat, never by their word."""

import re
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import Literal, NamedTuple

from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, signature
from hermes.portal.sources.home import Profile, exists
from hermes.portal.sources.machine import Machine, Process, machine_of
from hermes.portal.sources.sqlite import Database, Table
from hermes.portal.text.times import epoch_time, iso_time
from hermes.portal.text.values import as_int, as_mapping, as_text, as_texts

STALE_SECONDS = 200
TICKER_FILES = ("ticker_heartbeat", "ticker_last_success", "ticker_last_error")
AHEAD = "its time lies in the future, so a clock is wrong"
_SET_CLOCK = "Set the clock of this machine, or of the one that runs Hermes."
_MAX_STAMP_BYTES = 100_000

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

BACKEND_STALE_SECONDS = 600
HEARTBEATS = Table(
    "gateway_heartbeats",
    required=("backend_id", "pid", "started_at", "last_heartbeat"),
    optional=("profile", "host"),
    stamps={"started_at": epoch_time, "last_heartbeat": epoch_time},
    in_every_release=False,
)


@dataclass(frozen=True)
class Ticker:
    """`failing` is alive with no recent success; `unknown` has no usable heartbeat."""

    profile: str
    folder: Path
    state: TickerState
    heartbeat_at: float | None
    success_at: float | None
    error_at: float | None
    error: str
    pid: int | None  # of the process that ticks, from 0.22 on
    problems: tuple[Unreadable, ...]  # files that exist and cannot be used


class _Stamp(NamedTuple):
    at: float | None = None
    message: str = ""
    pid: int | None = None


def ticker_of(context: Context, profile: Profile) -> Ticker:
    """The profile's ticker as of now. It never raises."""
    folder, now = profile.path / "cron", context.time_of(profile)
    stamps, problems = [], []
    for path in (folder / name for name in TICKER_FILES):
        try:
            stamp = context.cached(path, _parse_stamp)
            check_not_ahead(path, stamp.at, context.now())
        except Unreadable as error:
            stamp = _Stamp()
            problems += [] if error.missing else [error]
        stamps.append(stamp)
    beat, success, failure = stamps[0].at, stamps[1].at, stamps[2]
    state = _state(beat, success, failure.at, now)
    pid, unusable = stamps[0].pid, tuple(problems)
    return Ticker(profile.name, folder, state, beat, success, *failure[:2], pid, unusable)


def is_fresh(moment: float | None, now: float) -> bool:
    return moment is not None and now - moment <= STALE_SECONDS


def check_not_ahead(path: Path, moment: float | None, now: float) -> None:
    """A stamp from the future would look fresh for as long as it stayed there."""
    if moment is not None and moment - now > STALE_SECONDS:
        raise Unreadable(path, AHEAD, advice=_SET_CLOCK)


def _state(
    beat: float | None, success: float | None, failure: float | None, now: float
) -> TickerState:
    if beat is None:
        return "unknown"
    if not is_fresh(beat, now):
        return "stale"
    # The two stamps are written moments apart, so compare them with each other, not the clock.
    succeeding = is_fresh(success, beat) if success else not is_fresh(failure, now)
    return "ticking" if succeeding else "failing"


def _parse_stamp(files: Files, path: Path) -> _Stamp:
    first, _, rest = files.read_text(path, _MAX_STAMP_BYTES).strip().partition("\n")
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
    owner: str = ""  # the profile, when a shared gateway keeps the entry for another
    retrying_since: float | None = None
    needs_attention: bool = False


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
    saves_no_chats: bool = False  # it says that it cannot open state.db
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
    hosts = [
        own if host == profile else _own_gateway(context, host) for host in _hosts(context, profile)
    ]
    # The files of an earlier host stay behind, so the one that runs has the say.
    shared = max(hosts, key=lambda host: (host.verified, host.is_active), default=own)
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


def _platforms(host: Gateway, profile: Profile, is_host: bool) -> tuple[Platform, ...]:
    owners = ("", profile.own_name) if is_host else (profile.own_name,)
    return tuple(platform for platform in host.platforms if platform.owner in owners)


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
    pid = process.pid if process else next((file.pid for file in files if file.pid), None)
    ticker, has_run = ticker_of(context, profile), any(file.present for file in files)
    # The desktop app ticks too, with no gateway.
    tick = ticker.heartbeat_at if has_run and ticker.pid in (None, pid) else None
    beat = heartbeat.updated_at
    alive_at = max(filter(None, (beat, tick)), default=None)

    claim = next(((file.pid, file.start_time) for file in files if file.pid), None)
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
    elif has_run:
        state, reason = "unknown", "Cannot tell: its files name no process."
    else:
        state, reason = "stopped", "No gateway has run here."

    began = (process and process.started_at) or epoch_time(heartbeat.start_time)
    is_active = state == "running" or (state == "unknown" and is_fresh(alive_at, now))
    return Gateway(
        profile.name,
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
        problems=tuple(file.problem for file in files if file.problem),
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


@dataclass(frozen=True)
class Heartbeat:
    id: str
    profile: str
    kind: str  # `backend` or `gateway`
    pid: int | None
    started_at: float | None
    beat_at: float | None
    host: str = ""

    def is_stale(self, now: float) -> bool:
        return self.beat_at is not None and now - self.beat_at > BACKEND_STALE_SECONDS


@dataclass(frozen=True)
class Backends:
    """`beats` is None when the store has no such table, or has a `problem`."""

    beats: tuple[Heartbeat, ...] | None = None
    notes: tuple[str, ...] = ()
    problem: Unreadable | None = None


def backends_of(context: Context, profile: Profile) -> Backends:
    """It never raises, and opens the store only after it has changed."""
    try:
        return context.read_store(
            profile.store_path, "backends", lambda db: _read(db, profile.name)
        )
    except Unreadable as error:
        return Backends(problem=None if error.missing else error)


def _read(db: Database, profile: str) -> Backends:
    if not db.columns(HEARTBEATS.name):
        return Backends()
    rows = db.all(db.select(HEARTBEATS, (*HEARTBEATS.required, "host")))
    beats = tuple(
        Heartbeat(
            as_text(name) or f"backend-{number}",
            profile,
            "backend",
            as_int(pid),
            epoch_time(started),
            epoch_time(beat),
            as_text(host),
        )
        for number, (name, pid, started, beat, host) in enumerate(rows, 1)
    )
    return Backends(beats, tuple(db.lacking(HEARTBEATS)))
