"""Gateways, and the platforms that they serve."""

from collections.abc import Sequence

from hermes.portal.domains.health.snapshot import Snapshot
from hermes.portal.model import Collection, Field, Record, Source, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.readers.health.gateway_files import (
    HEARTBEAT_FILE,
    PASSING,
    PID_FILE,
    PLATFORM_ENDED,
    PLATFORM_PASSING,
    STATE_FILE,
)
from hermes.portal.readers.health.liveness import Liveness
from hermes.portal.readers.health.stuck import PlatformVerdict
from hermes.portal.sources.files import source
from hermes.portal.text.mask import preview
from hermes.portal.text.urls import url

RUNNING_RULE = (
    "Its process is alive with the recorded start time, or its heartbeat is seen to go on."
)
PLATFORM_STATES = ("connected", *PLATFORM_PASSING, *PLATFORM_ENDED)


def gateway_record(liveness: Liveness) -> Record:
    gateway, name = liveness.gateway, liveness.name
    ending = gateway.exit_reason if gateway.state == "stopped" else ""
    return Record(
        name,
        name,
        gateway.reason + (ending and f" It said: {preview(ending, 300)}"),
        badges=["as of its last sync"] if liveness.profile.is_copy else [],
        href=url("health", name),
        status=gateway_status(liveness),
        fields=[
            Field("profile", "Profile", name, column=False),
            Field("state", "State", gateway.state, column=False, hint=RUNNING_RULE),
            Field("started_at", "Started", gateway.started_at, "time"),
            Field("last_seen_at", "Last sign of life", gateway.last_seen_at, "time"),
            Field(
                "jobs",
                "Jobs scheduled",
                liveness.jobs,
                "count",
                url("cron", profile=name),
                hint="Enabled cron jobs that have a run to come.",
            ),
            Field("active_agents", "Agents at work", gateway.active_agents, "count"),
            Field("pid", "Process", gateway.pid, column=False),
            Field("recorded", "State that it recorded", gateway.recorded or None, column=False),
            Field("served_by", "Served by", gateway.served_by or None, column=False),
            Field("scheduler", "Jobs started by", liveness.scheduler or None, column=False),
        ],
    )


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
        incomplete=gateway_notes(snapshot),
        sources=gateway_sources(snapshot.liveness),
    )


def platform_record(verdict: PlatformVerdict) -> Record:
    platform = verdict.platform
    word = platform.state if platform.state in PLATFORM_STATES else "unknown"
    tone: Tone = "bad" if verdict.is_down else "warn" if word in PLATFORM_PASSING else "idle"
    status = Status(word, "ok" if word == "connected" else tone)
    return Record(
        f"{verdict.profile}/{platform.name}",
        platform.name,
        "" if word == "connected" else preview(platform.error, 300),
        href=url("health", verdict.profile),
        status=status if verdict.is_current else Status(f"was {word}", "idle"),
        fields=[
            Field("profile", "Profile", verdict.profile),
            Field("state", "State", platform.state or None, column=False),
            Field("current", "From the running gateway", verdict.is_current, column=False),
            Field("since", "Since", verdict.since, "time", added=True),
            Field("updated_at", "Recorded", platform.updated_at, "time", column=False),
        ],
    )


def platforms_collection(snapshot: Snapshot) -> Collection:
    errors = [error for each in snapshot.liveness for error in each.gateway.problems]
    platforms = snapshot.platforms
    blind = [error for error in errors if error.path.name == STATE_FILE]
    if blind and not platforms:
        raise blind[0].again()
    return Collection.of(
        paged(platforms, platform_record),
        "platforms that the gateways have recorded",
        heading="Platform",
        empty="No platform is recorded. That is normal for a gateway that only runs cron jobs.",
        incomplete=[f"{error}." for error in blind],
        sources=gateway_sources(snapshot.liveness, STATE_FILE),
    )


def gateway_status(liveness: Liveness) -> Status:
    gateway = liveness.gateway
    if liveness.is_frozen:
        return Status("frozen", "bad")
    if liveness.stuck_since:
        return Status(f"stuck {gateway.recorded}", "bad")
    if liveness.is_down:
        return Status("not running", "bad")
    if liveness.is_parked:
        return Status("parked", "idle")
    if gateway.state == "unknown":
        return Status("cannot tell", "info")
    if gateway.state == "running":
        if liveness.pause:
            return Status("paused", "warn")
        passing = gateway.recorded in PASSING
        return Status(gateway.recorded, "warn") if passing else Status("running", "ok")
    if gateway.recorded == "startup_failed":
        return Status("failed to start", "warn")
    return Status("stopped" if gateway.ever_started else "never started", "idle")
