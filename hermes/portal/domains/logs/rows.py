"""Files, signatures and log records as the portal's records."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace

from hermes.portal.model import Field, Link, Record, Rows, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.logs.tails import Sighting, Signature, Tail, signature_id
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.log_records import LEVELS, LogRecord
from hermes.portal.text.mask import excerpt, preview
from hermes.portal.text.times import DAY, Zone

_TITLE_CHARS = 220
_MOST_LINKS = 3
_TONES: dict[str, Tone] = {"INFO": "info", "WARNING": "warn", "ERROR": "bad", "CRITICAL": "bad"}
_FIRST_HINT = "The oldest in the part of the logs that was read"
_POSSIBLE_ID = re.compile(r"[\w-]{8,200}", re.A)


def record_rows(
    context: Context,
    sightings: Sequence[Sighting],
    merged: bool = False,
    words: Sequence[str] | None = None,
    grouped: bool = True,
) -> Rows:
    """`merged` shows the profile, `words` makes hits, `grouped` links errors to signatures."""
    sessions: dict[str, Container[str]] = {}
    alone = context.profile(sightings[0].profile) if sightings and not merged else None
    zone = zone_of(context, alone)

    def make(number: int) -> Record:
        each = sightings[number]
        if each.profile not in sessions:
            sessions[each.profile] = _session_ids(context, each.profile)
        row = _record(context, f"record-{number + 1}", each, sessions[each.profile], merged, zone)
        if words is None:
            if not (grouped and each.record.is_error):
                return row
            return replace(row, href=context.href("logs", signature_id(each.record), each.profile))
        href = context.href("logs", each.files[0], each.profile, text=" ".join(words))
        title = each.record.logger or each.files[0]
        hit = excerpt(each.record.message, words)
        return replace(row, title=title, subtitle=hit, body="", href=href)

    return paged(
        range(len(sightings)),
        make,
        {
            "title": lambda number: sightings[number].record.headline,
            "at": lambda number: sightings[number].record.at,
            "level": lambda number: ("", *LEVELS).index(sightings[number].record.level),
        },
    )


def signature_record(context: Context, signature: Signature, query: Query) -> Record:
    """Its link keeps the query's filters, so that it leads to as many records as it counts."""
    merged, kept = query.get("profile") == "*", {key: query.get(key) for key in ("level", "text")}
    href = context.href("logs", signature.id, signature.profile, **kept)
    times, since = signature.times, context.now() - DAY
    recent = sum(at > since for at in times) if times else None
    return Record(
        signature.id,
        signature.text,
        signature.logger,
        href=href,
        fields=[
            Field("profile", "Profile", signature.profile, column=merged),
            Field("count", "Count", len(signature.sightings), "count", href),
            Field("last_day", "Last 24 h", recent, "count", href),
            Field("first_at", "First", times[-1] if times else None, "time", hint=_FIRST_HINT),
            Field("last_at", "Last", times[0] if times else None, "time"),
            Field("logger", "Logger", signature.logger or None, column=False),
            Field(
                "files",
                "Files",
                sorted({name for each in signature.sightings for name in each.files}),
                column=False,
            ),
        ],
    )


def file_record(context: Context, profile: str, tail: Tail, merged: bool = False) -> Record:
    file, log_page, problem = tail
    href = context.href("logs", file.name, profile)
    errors_href = context.href("logs", file.name, profile, collection="errors")
    records = len(log_page.records) if log_page else None
    errors = sum(each.is_error for each in log_page.records) if log_page else None
    unread = "unreadable" if problem else "compressed" if file.packed else "not counted"
    return Record(
        file.name,
        file.name,
        badges=[] if log_page else [unread],
        href=href,
        fields=[
            Field("profile", "Profile", profile, column=merged),
            Field("size", "Size", file.size, "bytes"),
            Field("records", "Records", records, "count", href, hint="In the part that was read"),
            Field("errors", "Errors", errors, "count", errors_href if errors else ""),
            Field("modified_at", "Written", file.modified, "time"),
            Field(
                "read",
                "Read",
                log_page.end - log_page.start if log_page else None,
                "bytes",
                column=False,
            ),
            Field("path", "Path", str(file.path), column=False, copy=True),
        ],
    )


def _record(
    context: Context,
    identity: str,
    sighting: Sighting,
    sessions: Container[str],
    merged: bool,
    zone: Zone,
) -> Record:
    record, files, profile = sighting
    named = _sessions_named(record, sessions)
    more = "\n" in record.message or len(record.message) > _TITLE_CHARS
    # Records lie seconds apart, which "2 h ago" would hide.
    clock = f"{zone.local(record.at):%Y-%m-%d %H:%M:%S}" if record.at else ""
    return Record(
        identity,
        preview(record.headline, _TITLE_CHARS) or "(no message)",
        " · ".join(filter(None, (record.logger, preview(record.exception)))),
        badges=["by its words"] if record.by_words else [],
        body=record.message if more else "",
        format="code",
        folded=True,
        status=Status(record.level.lower() or "no level", _TONES.get(record.level, "idle")),
        links=[Link(context.href("sessions", each, profile), f"Session {each}") for each in named],
        fields=[
            Field("profile", "Profile", profile, column=merged),
            Field("at", "Time", record.at, "time", shown=clock),
            Field("level", "Level", record.level or None, column=False),
            Field("logger", "Logger", record.logger or None, column=False),
            Field("session", "Session", record.session or next(iter(named), None), column=False),
            Field("files", "Files", list(files), column=False),
        ],
    )


def _sessions_named(record: LogRecord, sessions: Container[str]) -> list[str]:
    """Only sessions that are still in the store, so that every link resolves."""
    candidates = dict.fromkeys([record.session, *_POSSIBLE_ID.findall(record.message, 0, 2000)])
    return [each for each in candidates if each in sessions][:_MOST_LINKS]


def _session_ids(context: Context, name: str) -> Container[str]:
    try:
        profile = context.profile(name)
        return session_table(context, profile).sessions if profile else ()
    except Unreadable:
        return ()  # the sessions domain reports it
