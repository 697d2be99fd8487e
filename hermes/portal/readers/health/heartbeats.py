"""Read the heartbeats that desktop and terminal backends keep in state.db (after Hermes 0.19)."""

from dataclasses import dataclass

from hermes.portal.readers.values import as_int, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.home import Profile
from hermes.portal.sources.schema import Database, Table
from hermes.portal.text.times import epoch_time

STALE_SECONDS = 600
HEARTBEATS = Table(
    "gateway_heartbeats",
    required=("backend_id", "pid", "started_at", "last_heartbeat"),
    optional=("profile", "host"),
    stamps={"started_at": epoch_time, "last_heartbeat": epoch_time},
    in_every_release=False,
)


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
        return self.beat_at is not None and now - self.beat_at > STALE_SECONDS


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
