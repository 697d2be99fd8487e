"""Read what a gateway has written about itself. None of it proves that it still runs."""

from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

from hermes.portal.readers.cron.ticker import check_not_ahead
from hermes.portal.readers.values import as_int, as_mapping, as_text, as_texts
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.times import epoch_time, iso_time

STATE_FILE, PID_FILE, LOCK_FILE = "gateway_state.json", "gateway.pid", "gateway.lock"
HEARTBEAT_FILE, LIFECYCLE_FILE = "state/gateway.heartbeat", "state/gateway.lifecycle.json"
GATEWAY_FILES = (STATE_FILE, PID_FILE, LOCK_FILE, HEARTBEAT_FILE, LIFECYCLE_FILE)
ENDED = ("stopped", "startup_failed", "exited")
PASSING = ("starting", "degraded", "draining", "stopping")  # states that should not last
PLATFORM_ENDED, PLATFORM_PASSING = ("fatal", "paused"), ("connecting", "retrying", "disconnected")
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Platform:
    """A chat platform or other door that the gateway serves, as last recorded."""

    name: str
    state: str
    error: str
    updated_at: float | None
    owner: str = ""  # the profile, when a shared gateway keeps the entry for another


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
        platforms=tuple(_platform(*each) for each in as_mapping(record.get("platforms")).items()),
        served_profiles=tuple(name.lower() for name in as_texts(record.get("served_profiles"))),
        program=next(iter(as_texts(record.get("argv"))), ""),
    )


def _platform(name: str, value: object) -> Platform:
    entry = as_mapping(value)
    said = (as_text(entry.get(key)).strip() for key in ("error_code", "error_message"))
    state = _word(entry.get("state") if entry else value)
    owner, _, own = name.rpartition(":")
    error, written = ": ".join(filter(None, said)), _moment(entry.get("updated_at"))
    return Platform(own, state, error, written, owner.lower())


def _word(value: object) -> str:
    return as_text(value).strip().lower()


def _moment(value: object) -> float | None:
    return iso_time(value, UTC) or epoch_time(value)
