"""The stamps that live processes renew: cron tickers, and gateway and backend heartbeats."""

from hermes.portal.domains.health.gateways import gateway_sources
from hermes.portal.domains.health.snapshot import Beat, Snapshot
from hermes.portal.model import Collection, Count, Field, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.cron.ticker import STALE_SECONDS, TICKER_FILES
from hermes.portal.readers.health.gateway_files import HEARTBEAT_FILE
from hermes.portal.readers.health.liveness import Liveness
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

TICKER_RULE = (
    f"The ticker is the loop that starts due jobs each minute. It is stale after {STALE_SECONDS} s."
)
STALE_BEATS = "heartbeats older than 10 minutes"


def ticker_id(profile: str) -> str:
    return f"ticker/{profile}"


def tickers_of(snapshot: Snapshot) -> list[Liveness]:
    """The profiles whose ticker has left a stamp."""
    return [
        each
        for each in snapshot.liveness
        if each.ticker.heartbeat_at or each.ticker.success_at or each.ticker.problems
    ]


def ticker_status(liveness: Liveness) -> Status:
    state, stopped = liveness.ticker_state, liveness.gateway.state == "stopped"
    if liveness.ticker_is_stuck:
        return Status("stopped" if stopped and state == "stale" else state, "bad")
    if state == "unknown":
        return Status("cannot tell", "info")
    if liveness.holds_jobs == "paused":
        return Status("paused", "warn")
    if state == "ticking":
        return Status(state, "ok")
    return Status("starting", "info") if liveness.just_started else Status("not in use", "idle")


def ticker_record(liveness: Liveness) -> Record:
    ticker, key = liveness.ticker, ticker_id(liveness.name)
    return Record(
        key,
        liveness.name,
        preview(ticker.error, 300) if ticker.state == "failing" else "",
        href=url("health", key),
        status=ticker_status(liveness),
        fields=[
            Field("profile", "Profile", liveness.name, column=False),
            Field("state", "State", liveness.ticker_state, column=False, hint=TICKER_RULE),
            Field("heartbeat_at", "Last tick", ticker.heartbeat_at, "time", hint=TICKER_RULE),
            Field("success_at", "Last success", ticker.success_at, "time", column=False),
            Field("error_at", "Last error", ticker.error_at, "time", column=False),
            Field("error", "Error", preview(ticker.error, 1000) or None, column=False),
        ],
    )


def tickers_collection(snapshot: Snapshot) -> Collection:
    found = tickers_of(snapshot)
    count = Count(len(found), "profiles whose cron ticker has left a stamp")
    if snapshot.liveness and not found:
        count = Count(None, "unavailable -- cron/ticker_heartbeat does not exist yet")
    return Collection(
        count,
        paged(found, ticker_record),
        description=TICKER_RULE,
        heading="Profile",
        empty="A running gateway writes it, in Hermes 0.18 and later.",
        incomplete=[f"{error}." for each in found for error in each.ticker.problems],
        sources=gateway_sources(snapshot.liveness, *(f"cron/{name}" for name in TICKER_FILES[:2])),
    )


def beat_record(beat: Beat) -> Record:
    own = beat.heartbeat
    status = Status("fresh", "ok")
    if beat.stale or beat.ended:
        status = Status("stale" if beat.stale else "stopped", "idle")
    return Record(
        beat.id,
        "Gateway" if own.kind == "gateway" else own.id,
        href=url("health", beat.id),
        status=status if own.beat_at else Status("cannot tell", "info"),
        fields=[
            Field("profile", "Profile", own.profile),
            Field("kind", "Kind", own.kind, column=False),
            Field("beat_at", "Last beat", own.beat_at, "time"),
            Field("stale", "Stale", beat.stale if own.beat_at else None, column=False),
            Field("started_at", "Started", own.started_at, "time", column=False),
            Field("pid", "Process", own.pid, column=False),
            Field("host", "Host", own.host or None, column=False),
        ],
    )


def stale_beats(snapshot: Snapshot) -> int | None:
    """None when no profile keeps heartbeats, or when none of them has a time."""
    if snapshot.beats and not any(each.heartbeat.beat_at for each in snapshot.beats):
        return None
    return sum(each.stale for each in snapshot.beats) if _keeps_beats(snapshot) else None


def heartbeats_collection(snapshot: Snapshot) -> Collection:
    stores = [each.backends for each in snapshot.liveness]
    problems = [each.problem for each in stores if each.problem]
    count = Count(len(snapshot.beats), "heartbeats of gateways and of desktop or terminal backends")
    if not _keeps_beats(snapshot):
        if problems:
            raise problems[0].again()
        count = Count(None, f"unavailable -- {HEARTBEAT_FILE} does not exist yet")
    return Collection(
        count,
        paged(snapshot.beats, beat_record),
        heading="Heartbeat",
        empty="A running gateway writes one, in Hermes 0.19 and later.",
        extra_counts=[Count(stale_beats(snapshot), STALE_BEATS)],
        notes=[note for each in stores for note in each.notes],
        incomplete=[f"{error}." for error in problems],
        sources=gateway_sources(snapshot.liveness, HEARTBEAT_FILE, "state.db"),
    )


def _keeps_beats(snapshot: Snapshot) -> bool:
    has_table = any(each.backends.beats is not None for each in snapshot.liveness)
    return has_table or bool(snapshot.beats) or not snapshot.liveness
