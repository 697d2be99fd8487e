"""The six figures at the top of the health page."""

from hermes.portal.domains.health import gateways, heartbeats, services
from hermes.portal.domains.health.gateways import gateway_status
from hermes.portal.domains.health.snapshot import Snapshot
from hermes.portal.domains.health.storage import LOW_DISK_BYTES
from hermes.portal.model import Collection, Count, Field, Status
from hermes.portal.query import Query

_WORST_FIRST = ("bad", "warn", "info", "ok", "idle")
_VERBS = {
    "never started": "has never run",
    "failed to start": "failed to start",
    "cannot tell": "cannot be seen",
}


def overview(snapshot: Snapshot, query: Query) -> Collection:
    def href(collection: str) -> str:
        return query.url("/health", collection=collection)

    states = [each.gateway.state for each in snapshot.liveness]
    alive = None if "unknown" in states and "running" not in states else states.count("running")
    running, stale = services.running_services(snapshot), heartbeats.stale_beats(snapshot)
    tickers = heartbeats.tickers_of(snapshot)
    statuses = map(heartbeats.ticker_status, tickers)
    worst = min(statuses, key=lambda each: _WORST_FIRST.index(each.tone), default=None)
    words = (gateway_status(each) for each in snapshot.liveness)
    trouble = next((each for each in words if each.tone == "bad"), None)
    free = min((each.free for each in snapshot.volumes), default=None)
    installed = len(snapshot.services)
    return Collection(
        Count(installed, services.SERVICES_RULE),
        description=_answer(snapshot),
        notes=snapshot.service_notes,
        incomplete=gateways.gateway_notes(snapshot),
        extra_counts=[
            Count(running, "running services"),
            Count(stale, heartbeats.STALE_BEATS),
            Count(alive, "profiles that a running gateway serves"),
        ],
        metrics=[
            Field(
                "gateways_running",
                "Gateways running",
                alive,
                "count",
                href("gateways"),
                hint=f"Profiles that a running gateway serves. {gateways.RUNNING_RULE}",
                shown="" if alive is None else f"{alive:,} of {len(states):,}",
                status=trouble,
            ),
            Field(
                "ticker",
                "Job scheduler",
                worst.word if worst else None,
                href=href("tickers"),
                shown="running" if worst and worst.word == "ticking" else "",
                hint=f"The worst of any profile. {heartbeats.TICKER_RULE}",
                status=worst,
            ),
            Field(
                "last_success_at",
                "Last looked for jobs",
                max(filter(None, (each.ticker.success_at for each in tickers)), default=None),
                "time",
                href("tickers"),
                hint="The newest of any profile.",
            ),
            Field(
                "services_running",
                "Services running",
                running,
                "count",
                href("services"),
                shown=f"{running:,} of {installed:,}" if installed and running is not None else "",
            ),
            Field(
                "stale_heartbeats",
                "Stale heartbeats",
                stale,
                "count",
                href("heartbeats"),
                hint=f"{heartbeats.STALE_BEATS.capitalize()}.",
            ),
            Field(
                "free_bytes",
                "Free disk",
                free,
                "bytes",
                href("disks"),
                hint="On the fullest disk that holds a profile.",
                status=Status("nearly full", "bad")
                if free is not None and free < LOW_DISK_BYTES
                else None,
            ),
        ],
    )


def _answer(snapshot: Snapshot) -> str:
    by_word: dict[str, list[str]] = {}
    for each in snapshot.liveness:
        by_word.setdefault(gateway_status(each).word, []).append(each.name)
    return " ".join(
        f"The gateway {_VERBS.get(word, f'is {word}')} for "
        f"{' and '.join(names) if len(names) <= 2 else f'{len(names):,} profiles'}."
        for word, names in by_word.items()
    )
