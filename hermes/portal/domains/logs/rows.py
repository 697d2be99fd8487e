"""Files, signatures and log records as the portal's records."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from hermes.portal.domains.logs.narrowing import record_filters
from hermes.portal.model import Field, Link, Record, Rows, Status, Tone
from hermes.portal.paging import Paged
from hermes.portal.query import Query
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.logs.index import BlockIndex
from hermes.portal.readers.logs.reading import Line, files_repeating, read_lines
from hermes.portal.readers.logs.selection import Entry, Selection
from hermes.portal.readers.logs.summary import IndexedFile, ProfileLogs, Signature
from hermes.portal.readers.state_db.session_table import session_table
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.text.log_records import LogRecord
from hermes.portal.text.mask import excerpt, preview
from hermes.portal.text.times import DAY, Zone
from hermes.portal.text.urls import with_query

_TITLE_CHARS = 220
_MOST_LINKS = 3
_MOST_SORTED_BY_TITLE = 50_000  # each has to be read for it
_TONES: dict[str, Tone] = {"INFO": "info", "WARNING": "warn", "ERROR": "bad", "CRITICAL": "bad"}
_POSSIBLE_ID = re.compile(r"[\w-]{8,200}", re.A)

_Fetch = Callable[[int, int], list[Entry]]


@dataclass(frozen=True)
class RecordRows:
    """How a list shows log records."""

    context: Context
    logs: Mapping[str, ProfileLogs]
    merged: bool = False  # with a column for the profile
    words: Sequence[str] | None = None  # as search hits
    grouped: bool = True  # an error or a warning links to its signature, and not to its line
    in_file_order: bool = False
    marked: int | None = None  # the place in the list of the record that a link asked for

    def of(self, records: Selection) -> Rows:
        def listed(fetch: _Fetch, marked: int | None = None) -> Rows:
            return Paged(records.size, lambda at, limit: self._page(fetch(at, limit), at, marked))

        def by_time(descending: bool) -> Rows:
            undated = -inf if descending else inf
            return listed(records.ordered(lambda index, n: index.at(n) or undated, descending))

        def by_level(descending: bool) -> Rows:
            return listed(
                records.ordered(
                    lambda index, n: index.ranks[n] * 1e10 + _tie(index, n, descending), descending
                )
            )

        rows = listed(records.last_written if self.in_file_order else records.newest, self.marked)
        if records.size <= _MOST_SORTED_BY_TITLE:
            rows = rows.sortable({"title": lambda record: record.title})
        return replace(rows, orders={**rows.orders, "at": by_time, "level": by_level})

    def _page(self, entries: Sequence[Entry], offset: int, marked: int | None) -> list[Record]:
        context, profiles = self.context, {each.block.profile for each in entries}
        alone = context.profile(min(profiles)) if profiles and not self.merged else None
        zone, sessions = zone_of(context, alone), {e: _session_ids(context, e) for e in profiles}
        files = {
            name: iter(
                files_repeating(self.logs[name], (e for e in entries if e.block.profile == name))
            )
            for name in profiles
        }
        found = []
        for place, line in enumerate(read_lines(context, entries), offset):
            name = line.entry.block.profile
            row = self._row(f"record-{place + 1}", line, next(files[name]), sessions[name], zone)
            if place == marked:
                row = replace(row, badges=["linked line", *row.badges], folded=False)
            found.append(row)
        return found

    def _row(
        self, identity: str, line: Line, files: list[str], sessions: Container[str], zone: Zone
    ) -> Record:
        context, record, profile = self.context, line.record, line.entry.block.profile
        named = _sessions_named(record, sessions)
        title = preview(record.headline, _TITLE_CHARS) or "(no message)"
        subtitle = " · ".join(filter(None, (record.logger, preview(record.exception))))
        body = (
            record.message if "\n" in record.message or len(record.message) > _TITLE_CHARS else ""
        )
        href = context.href("logs", files[0], profile, byte=line.position + 1)
        if self.words is not None:
            title, subtitle, body = (
                record.logger or files[0],
                excerpt(record.message, self.words),
                "",
            )
        elif (
            self.grouped and (pattern := line.pattern) in self.logs[profile].by_pattern and pattern
        ):
            href = context.href("logs", self.logs[profile].by_pattern[pattern].id, profile)
        elif self.in_file_order:
            href = ""
        # Records lie seconds apart, which "2 h ago" would hide.
        clock = f"{zone.local(record.at):%Y-%m-%d %H:%M:%S}" if record.at else ""
        return Record(
            identity,
            title,
            subtitle,
            badges=["level guessed from its words"] if record.by_words else [],
            body=body,
            href=href,
            format="code",
            folded=True,
            status=Status(record.level.lower() or "no level", _TONES.get(record.level, "idle")),
            links=[Link(context.href("sessions", e, profile), f"Session {e}") for e in named],
            fields=[
                Field("profile", "Profile", profile, column=self.merged),
                Field("at", "Time", record.at, "time", shown=clock),
                Field("level", "Level", record.level or None, column=False),
                Field("logger", "Logger", record.logger or None, column=False),
                Field(
                    "session", "Session", record.session or next(iter(named), None), column=False
                ),
                Field("files", "Files", files, column=False),
            ],
        )


def _tie(index: BlockIndex, number: int, descending: bool) -> float:
    """Within a level, the newest first."""
    return index.at(number) if descending else -index.at(number)


def filtered_href(
    context: Context, record_id: str, profile: str, query: Query, **more: object
) -> str:
    """It keeps the query's filters, so that a figure leads to as many records as it counts."""
    href, kept = context.href("logs", record_id, profile, **more), record_filters(query)
    return href + with_query("", kept).replace("?", "&" if "?" in href else "?", 1)


def last_day(context: Context, profile: str, records: Selection) -> Selection:
    own = context.profile(profile)
    return records.between((context.time_of(own) if own else context.now()) - DAY)


def signature_record(context: Context, signature: Signature, query: Query) -> Record:
    profile, records = signature.profile, signature.records
    href = filtered_href(context, signature.id, profile, query)
    recent = last_day(context, profile, records)
    since = query.where(start=str(int(recent.first_at or context.now())))
    return Record(
        signature.id,
        signature.text,
        signature.logger,
        href=href,
        fields=[
            Field("profile", "Profile", profile, column=query.get("profile") == "*"),
            Field("count", "Count", records.size, "count", href),
            Field(
                "last_day",
                "Last 24 h",
                recent.size if records.last_at else None,
                "count",
                filtered_href(context, signature.id, profile, since) if recent.size else "",
            ),
            Field("first_at", "First", records.first_at, "time", hint="The oldest in the logs"),
            Field("last_at", "Last", records.last_at, "time"),
            Field("logger", "Logger", signature.logger or None, column=False),
            Field("files", "Files", sorted(signature.files), column=False),
        ],
    )


def file_record(
    context: Context, profile: str, own: IndexedFile, records: Selection | None, query: Query
) -> Record:
    """`records` are those that the query keeps; None while the file has not been read."""
    file, before = own.file, query.number("before")
    state = "unreadable" if own.problem else "compressed" if file.packed else ""
    if state or (own.start and not own.parts):
        records, state = None, state or "not counted"
    href = filtered_href(context, file.name, profile, query, before=before)
    to_errors = filtered_href(
        context, file.name, profile, query, before=before, collection="errors"
    )
    errors = records.from_level("ERROR").size if records else None
    return Record(
        file.name,
        file.name,
        badges=[state or ("only its end is counted" if own.start else "")],
        href=href,
        fields=[
            Field("profile", "Profile", profile, column=query.get("profile") == "*"),
            Field("size", "Size", file.size, "bytes"),
            Field("records", "Records", records.size if records else None, "count", href),
            Field("errors", "Errors", errors, "count", to_errors if errors else ""),
            Field("modified_at", "Written", file.modified, "time"),
            Field(
                "read",
                "Read",
                sum(each.end - each.start for each in own.parts) if records else None,
                "bytes",
                column=False,
            ),
            Field("path", "Path", str(file.path), column=False, copy=True),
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
