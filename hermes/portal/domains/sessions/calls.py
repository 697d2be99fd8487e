"""Two sections of a session's page: each call to its model, and what fills its system prompt."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise

from hermes.portal.domains.parts import Part
from hermes.portal.domains.shared.session_records import SessionRow
from hermes.portal.model import Collection, Count, Field, Record
from hermes.portal.paging import paged
from hermes.portal.readers.logs.model_calls import Call, CallLog, call_log
from hermes.portal.readers.state_db.prompts import Result, largest_result, prompt_parts
from hermes.portal.readers.state_db.spend import MAIN_TASK
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.sources.schema import Database
from hermes.portal.text.numbers import compact, plural
from hermes.portal.text.times import exact_time

JUMP_TOKENS = 1000
_MOST_JUMPS = 50
_PARTS = {
    "base": "Identity and guidance",
    "skills": "List of skills",
    "project_context": "Project files, such as AGENTS.md",
    "memory": "Memory",
    "user_profile": "User profile",
}


def call_parts(context: Context, held: SessionRow) -> list[Part]:
    return [
        Part("calls", "Calls to the model", partial(_calls, context, held), narrowed=False),
        Part("prompt", "System prompt", partial(_prompt, context, held), narrowed=False),
    ]


def _calls(context: Context, held: SessionRow) -> Collection:
    table, session = held
    log = call_log(context, table.profile, table.zone)
    sources = [source("agent.log", table.profile.path / "logs" / "agent.log")]
    if log.pending and not log.parts:
        return Collection(Count(None, "unavailable -- agent.log is being read"), sources=sources)
    calls = log.of(session.id)
    own = [(place, each) for place, each in enumerate(calls, 1) if not each.background]
    growth = {place: (before, call) for (_, before), (place, call) in pairwise(own)}
    causes = _causes(context, held, growth)

    def cause_href(place: int) -> str:
        message = causes[place].message
        page = context.href("sessions", session.id, table.profile.name, message=message)
        return f"{page}#message-{message}"

    def record(pair: tuple[int, Call]) -> Record:
        place, call = pair
        grew = call.prompt - growth[place][0].prompt if place in growth else None
        cause, href = (causes[place], cause_href(place)) if place in causes else (None, "")
        cached = call.cached / call.prompt if call.prompt else None
        fields = [
            Field("at", "When", call.at, "time"),
            Field("model", "Model", call.model, column=len(models) > 1),
            Field("prompt_tokens", "Prompt", call.prompt, "tokens"),
            Field("growth_tokens", "Growth", grew, "tokens", href),
            Field("cached_tokens", "Cached", call.cached, "tokens", column=False),
            Field(
                "uncached_tokens", "Not cached", call.prompt - call.cached, "tokens", column=False
            ),
            Field("cache_hit_share", "Cache hits", cached, "share"),
            Field("output_tokens", "Output", call.output, "tokens"),
            Field("seconds", "Time", call.seconds, "duration"),
            Field("background", "Background", call.background, column=False),
            Field("cause", "Result that grew it", cause and cause.message, column=False),
        ]
        subtitle = f"After a large result from {cause.tool}" if cause else ""
        badges = ["background review"] if call.background else []
        return Record(
            f"call-{place}", f"Call {place}", subtitle, badges, fields, href=href, zone=table.zone
        )

    models, metrics = {each.model for each in calls}, []
    for place, cause in list(causes.items())[:1]:
        before, call = growth[place]
        said = f"+{compact(size := call.prompt - before.prompt)} tokens from {cause.tool}"
        label = f"Largest jump, at call {place}"
        metrics = [Field("jump_tokens", label, size, "tokens", cause_href(place), shown=said)]
    gap = _gap(held, log, len(own))
    return Collection.of(
        paged(list(enumerate(calls, 1))[::-1], record),
        "calls in agent.log and its rotations, newest first; titles and summaries are not logged",
        sources=sources,
        notes=[gap] if calls else [],
        incomplete=[f"{each.path}: {each.cause}." for each in log.problems],
        metrics=metrics,
        display="series",
        plot=("cached_tokens", "uncached_tokens", "seconds"),
        heading="Call",
        empty=gap or "None is logged.",
    )


def _causes(
    context: Context, held: SessionRow, growth: dict[int, tuple[Call, Call]]
) -> dict[int, Result]:
    """For the largest jumps, largest first: a result between the two calls that could fill it."""
    sizes = {place: call.prompt - before.prompt for place, (before, call) in growth.items()}
    jumps: Sequence[int] = sorted(
        (place for place, size in sizes.items() if size >= JUMP_TOKENS), key=lambda e: -sizes[e]
    )

    def read(db: Database) -> dict[int, Result]:
        spans = {place: [each.at for each in growth[place]] for place in jumps[:_MOST_JUMPS]}
        found = {place: largest_result(db, held.session.id, *span) for place, span in spans.items()}
        # A token is about four bytes, so this asks for a quarter of the jump.
        return {place: each for place, each in found.items() if each and each.size >= sizes[place]}

    with suppress(Unreadable):  # the calls are still worth showing
        return context.store(held.table.path).read(read) if jumps else {}
    return {}


def _gap(held: SessionRow, log: CallLog, logged: int) -> str:
    table, session = held
    stored = sum(each.spend.calls for each in session.bill.lines if each.task == MAIN_TASK)
    if logged >= stored:
        return ""
    lacks = f"The log lacks {stored - logged:,} of this session's {plural(stored, 'call')}"
    if log.begins and session.started_at and session.started_at < log.begins:
        return f"{lacks}: lines before {exact_time(log.begins, table.zone)} have rotated away."
    return f"{lacks}."


def _prompt(context: Context, held: SessionRow) -> Collection:
    table, session = held
    sizes = context.store(table.path).read(partial(prompt_parts, session_id=session.id))
    whole = sum(sizes.values())

    def record(name: str) -> Record:
        fields = [
            Field("chars", "Characters", sizes[name], "count"),
            Field("share", "Share", sizes[name] / whole, "share"),
        ]
        return Record(name, _PARTS[name], fields=fields)

    return Collection.of(
        paged(sorted(sizes, key=lambda name: -sizes[name]), record),
        "parts that add up to the stored system prompt",
        description="Sent with every call, with tool descriptions that Hermes does not store.",
        heading="Part",
        empty="None is stored.",
    )
