"""What the log says of calls to models: speed, cache share, and tokens that no store holds."""

from datetime import date

from hermes.portal.domains.usage.scope import Scope
from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.logs.model_calls import CallSum, add_up
from hermes.portal.sources.files import source

_UNRECORDED = "Tokens that Hermes used to review chats. Only its log has them, so no total does"


def _by_model(scope: Scope) -> dict[str, CallSum] | str:
    """Or why the log cannot tell."""
    if narrowed := [key for key in scope.narrowing if key not in ("model", "provider")]:
        return f"the log does not name a call's {narrowed[0]}"
    model, provider = scope.query.get("model"), scope.query.get("provider")
    grouped: dict[str, list[CallSum]] = {}
    for table, log in scope.logs.items():
        if log.pending and not log.parts:
            return "agent.log is still being read"
        first, last = scope.period(table)
        since, until = first or date.min, last or date.max
        for (day, name, billed), each in log.sums.items():
            if since <= day <= until and model in ("", name) and provider in ("", billed):
                grouped.setdefault(name, []).append(each)
    return {name: add_up(own) for name, own in grouped.items()}


def unrecorded_field(scope: Scope) -> Field:
    found = _by_model(scope)
    tokens = None if isinstance(found, str) or not found else add_up(found.values()).unrecorded
    href = scope.query.url("/usage", collection="model-calls")
    return Field(
        "unrecorded_tokens", "Background reviews", tokens, "tokens", href, bool(tokens), _UNRECORDED
    )


def model_calls(scope: Scope) -> Collection:
    sources = [source("agent.log", e.profile.path / "logs" / "agent.log") for e in scope.tables]
    if isinstance(found := _by_model(scope), str):
        return Collection(Count(None, f"unavailable -- {found}"), sources=sources)

    def record(pair: tuple[str, CallSum]) -> Record:
        name, own = pair
        cached = own.cached / own.prompt if own.prompt else None
        fields = [
            Field("calls", "Calls", own.calls, "count"),
            Field("mean_seconds", "Mean time", own.seconds / own.calls, "duration"),
            Field("mean_prompt_tokens", "Mean prompt", own.prompt // own.calls, "tokens"),
            Field("cache_hit_share", "Cache hits", cached, "share"),
            Field(
                "unrecorded_tokens",
                "Background reviews",
                own.unrecorded,
                "tokens",
                hint=_UNRECORDED,
            ),
        ]
        stored = name in scope.ledger.split("model")
        return Record(
            name, name, fields=fields, href=scope.href(name, by="model") if stored else ""
        )

    begins = [table.zone.day(log.begins) for table, log in scope.logs.items() if log.begins]
    return Collection.of(
        paged(sorted(found.items(), key=lambda pair: -pair[1].calls), record),
        "models with calls in agent.log and its rotations",
        description=f"From the log, which goes back to {min(begins)}." if begins else "",
        sources=sources,
        incomplete=[f"{e.path}: {e.cause}." for log in scope.logs.values() for e in log.problems],
        heading="Model",
        empty="The log holds no call. Hermes logs them at the level INFO.",
    )
