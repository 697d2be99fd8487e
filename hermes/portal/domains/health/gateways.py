"""Gateways, and the platforms that they serve."""

from collections.abc import Sequence

from hermes.portal.domains.health.snapshot import Snapshot
from hermes.portal.model import Collection, Field, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.health.gateway import Gateway
from hermes.portal.readers.health.gateway_files import (
    HEARTBEAT_FILE,
    PID_FILE,
    STATE_FILE,
    Platform,
)
from hermes.portal.readers.health.liveness import Liveness
from hermes.portal.sources.files import source
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

RUNNING_RULE = "Its process is alive with the recorded start time, or its pulse is fresh."
_PLATFORM_TONES: dict[str, Tone] = {"connected": "ok", "connecting": "info", "fatal": "bad"}


def gateway_record(liveness: Liveness) -> Record:
    gateway, name = liveness.gateway, liveness.name
    ending = gateway.exit_reason if gateway.state == "stopped" else ""
    return Record(
        name,
        name,
        gateway.reason + (ending and f" It said: {preview(ending, 300)}"),
        href=url("health", name),
        status=_status(liveness),
        fields=[
            Field("profile", "Profile", name, column=False),
            Field("state", "State", gateway.state, column=False, hint=RUNNING_RULE),
            Field("started_at", "Up since", gateway.started_at, "time"),
            Field("last_seen_at", "Last sign of life", gateway.last_seen_at, "time"),
            Field(
                "jobs",
                "Jobs scheduled",
                liveness.jobs,
                "count",
                url("cron", profile=name),
                hint="Enabled cron jobs that have a next run.",
            ),
            Field("active_agents", "Agents at work", gateway.active_agents, "count"),
            Field("pid", "Process", gateway.pid, column=False),
            Field("recorded", "Its own last word", gateway.recorded or None, column=False),
            Field("served_by", "Served by", gateway.served_by or None, column=False),
            Field("scheduler", "Jobs fired by", liveness.scheduler or None, column=False),
        ],
    )


def _status(liveness: Liveness) -> Status:
    gateway = liveness.gateway
    if gateway.state == "running":
        troubled = gateway.recorded in ("degraded", "draining") and gateway.verified
        return Status(gateway.recorded, "warn") if troubled else Status("running", "ok")
    if gateway.state == "unknown":
        return Status("cannot tell", "info")
    if liveness.is_down:
        return Status("not running", "bad")
    if gateway.recorded == "startup_failed":
        return Status("failed to start", "warn")
    return Status("stopped" if gateway.ever_started else "never started", "idle")


def gateway_sources(liveness: Sequence[Liveness], *names: str) -> list[Source]:
    names = names or (STATE_FILE, PID_FILE, HEARTBEAT_FILE)
    return [source(each.name, each.profile.path / name) for each in liveness for name in names]


def gateway_notes(snapshot: Snapshot) -> list[str]:
    return [f"{error}." for each in snapshot.liveness for error in each.gateway.problems]


def gateways_collection(snapshot: Snapshot) -> Collection:
    return Collection.of(
        paged(snapshot.liveness, gateway_record),
        "profiles, each with the gateway that serves it",
        heading="Profile",
        notes=gateway_notes(snapshot),
        sources=gateway_sources(snapshot.liveness),
    )


def is_current(gateway: Gateway, platform: Platform) -> bool:
    """Whether the running gateway wrote this entry. Hermes keeps those of earlier runs."""
    began, written = gateway.started_at, platform.updated_at
    return gateway.state == "running" and not (began and written and written < began - 60)


def platforms_of(snapshot: Snapshot) -> list[tuple[Gateway, Platform]]:
    return [(each.gateway, door) for each in snapshot.liveness for door in each.gateway.platforms]


def platform_record(pair: tuple[Gateway, Platform]) -> Record:
    gateway, platform = pair
    word = platform.state or "unknown"
    status = Status(word, _PLATFORM_TONES.get(word, "warn"))
    return Record(
        f"{gateway.profile}/{platform.name}",
        platform.name,
        "" if word == "connected" else preview(platform.error, 300),
        href=url("health", gateway.profile),
        status=status if is_current(*pair) else Status(f"was {word}", "idle"),
        fields=[
            Field("profile", "Profile", gateway.profile),
            Field("state", "State", platform.state or None, column=False),
            Field("current", "From the running gateway", is_current(*pair), column=False),
            Field("updated_at", "Since", platform.updated_at, "time"),
        ],
    )


def platforms_collection(snapshot: Snapshot) -> Collection:
    errors = [error for each in snapshot.liveness for error in each.gateway.problems]
    platforms = platforms_of(snapshot)
    blind = [error for error in errors if error.path.name == STATE_FILE]
    if blind and not platforms:
        raise blind[0].again()
    return Collection.of(
        paged(platforms, platform_record),
        "platforms that the gateways have recorded",
        heading="Platform",
        empty="No platform is recorded. That is normal for a gateway that only runs cron jobs.",
        notes=[f"{error}." for error in blind],
        sources=gateway_sources(snapshot.liveness, STATE_FILE),
    )
