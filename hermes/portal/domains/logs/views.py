"""Files, signatures and log records as the portal's records, and their pages."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from math import inf

from hermes.portal.domains.logs.reader.index import BlockIndex, Entry, Selection
from hermes.portal.domains.logs.reader.scan import MAX_BYTES, is_cut
from hermes.portal.domains.logs.reader.summary import (
    IndexedFile,
    Line,
    ProfileLogs,
    Signature,
    TextSearch,
    index_page,
    read_lines,
    records_before,
)
from hermes.portal.domains.logs.troubles import trouble_of
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Field, Link, Paged, Record, Rows, Status, Tone, paged
from hermes.portal.query import FROM, TO, Filter, Query, moments
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.store.session_rows import Session
from hermes.portal.store.session_table import session_table
from hermes.portal.text.log_records import LEVELS, MAX_LINE_CHARS, LogRecord
from hermes.portal.text.mask import excerpt, preview
from hermes.portal.text.numbers import byte_size
from hermes.portal.text.times import DAY, Zone
from hermes.portal.text.urls import url, with_query

RECORD_FILTERS = (
    Filter("level", "Level", "Records of this level or worse", where="both", choices=LEVELS),
    Filter("text", "Text", "Records that hold all these words", control="box", where="both"),
    replace(FROM, where="both"),
    replace(TO, where="both"),
    Filter(
        "about",
        "About",
        "Records that hold one of these exact texts",
        control="none",
        repeats=True,
        where="both",
    ),
    Filter("start", "Start", "The first second, as Unix time", "number", "none", where="both"),
    Filter("end", "End", "The second after the last, as Unix time", "number", "none", where="both"),
)
_RECORD_KEYS = {declared.key for declared in RECORD_FILTERS}
FILE_FILTERS = (
    Filter(
        "before",
        "Before byte",
        "A file's records before this byte",
        "number",
        "none",
        where="record",
    ),
    Filter(
        "byte",
        "At byte",
        "Open a file at the record with this byte, counted from 1",
        "number",
        "none",
        where="record",
    ),
)
STILL_SEARCHING = "The logs are still being searched, so older records are missing. Reload for all."
_TITLE_CHARS = 220
_MOST_LINKS = 3
_MOST_SORTED_BY_TITLE = 50_000  # each has to be read for it
_TONES: dict[str, Tone] = {"INFO": "info", "WARNING": "warn", "ERROR": "bad", "CRITICAL": "bad"}
_RECORDS_FOR_LINKS, _MOST_SESSIONS = 100, 10  # on a signature's page
_POSSIBLE_ID = re.compile(r"agent:\w+:[\w:@.+!-]*\w|[\w-]{8,200}", re.A)
_LINES_AFTER = 3  # shown above the record that a link asks for
_FAULTS = {
    "bytes": "bytes that are not UTF-8 are shown as \ufffd",
    "unfinished": "its last line is unfinished",
    "long": f"lines are cut at {MAX_LINE_CHARS:,} characters",
}

_Fetch = Callable[[int, int], list[Entry]]


def record_filters(query: Query) -> list[tuple[str, str]]:
    """The query's filters that choose records, for a link to keep."""
    return [pair for pair in query.pairs() if pair[0] in _RECORD_KEYS]


class Narrowing:
    """One query's filters. `unfinished` tells that a search went on in the background."""

    def __init__(self, context: Context, query: Query) -> None:
        self._context, self._query, self.unfinished = context, query, False
        text, about = query.get("text"), query.all("about")
        self._search = TextSearch.of(context, text, about) if text or about else None
        self.is_on = bool(record_filters(query))

    def of(self, profile: str, records: Selection) -> Selection:
        if not self.is_on:
            return records
        if (period := self._period(profile)) != (0, inf):
            records = records.between(*period)
        if level := self._query.get("level"):
            records = records.from_level(level)
        if self._search:
            self.unfinished = self.unfinished or not self._search.run(records)
            records = records.where(self._search.keep)
        return records

    def records(self, logs: Sequence[ProfileLogs]) -> Selection:
        found = [self.of(own.profile, own.records) for own in logs]
        return found[0] if len(found) == 1 else Selection.union(found)

    def signatures(self, logs: Iterable[ProfileLogs], errors: bool) -> list[Signature]:
        """The most frequent first, each with only the records that match."""
        found = []
        for own in logs:
            chosen = [signature for signature in own.signatures if signature.is_error == errors]
            if self.is_on and chosen:
                self.of(own.profile, own.records)  # one search, rather than one a signature
                chosen = [replace(s, records=self.of(s.profile, s.records)) for s in chosen]
            found += chosen
        matching = (signature for signature in found if signature.records.size)
        return sorted(matching, key=lambda signature: -signature.records.size)

    def _period(self, profile: str) -> tuple[float, float]:
        query = self._query
        start, end = float(query.number("start") or 0), float(query.number("end") or inf)
        if not (query.get("from") or query.get("to")):
            return start, end  # it is asked for each signature, and the zone takes a look at files
        zone = zone_of(self._context, self._context.profile(profile))
        first, last = moments(query, zone, self._context.now()) or (0, inf)
        return max(start, first), min(end, last)


class _SessionLinks:
    """Only sessions that are still in the store, so that every link resolves."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name
        self._sessions: Mapping[str, Session] = {}
        with suppress(Unreadable):  # the sessions domain reports it
            if profile := context.profile(name):
                self._sessions = session_table(context, profile).sessions

    def named_by(self, record: LogRecord) -> list[str]:
        names = [record.session, *_POSSIBLE_ID.findall(record.message, 0, 2000)]
        ids = dict.fromkeys(self._session_of(name, record.at or inf) for name in names)
        return [session for session in ids if session in self._sessions][:_MOST_LINKS]

    def links(self, ids: Iterable[str]) -> list[Link]:
        return [
            Link(self._context.href("sessions", id_, self._name), f"Session {id_}") for id_ in ids
        ]

    def _session_of(self, name: str, at: float) -> str:
        """The gateway names a chat, which has many sessions over time."""
        if not name.startswith("agent:"):
            return name
        begun = [start for start in self._starts.get(name, ()) if start[0] <= at + 1]
        return max(begun)[1] if begun else ""

    @cached_property
    def _starts(self) -> dict[str, list[tuple[float, str]]]:
        found: dict[str, list[tuple[float, str]]] = {}
        for session in list(self._sessions.values()):
            found.setdefault(session.chat, []).append((session.started_at or 0, session.id))
        return found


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
        context, profiles = self.context, {entry.block.profile for entry in entries}
        alone = context.profile(min(profiles)) if profiles and not self.merged else None
        zone, sessions = (
            zone_of(context, alone),
            {name: _SessionLinks(context, name) for name in profiles},
        )
        found = []
        for place, line in enumerate(read_lines(context, entries), offset):
            name = line.entry.block.profile
            files = self.logs[name].files_with(line.entry)
            row = self._row(f"record-{place + 1}", line, files, sessions[name], zone)
            if place == marked:
                row = replace(row, badges=["linked line", *row.badges], folded=False)
            found.append(row)
        return found

    def _row(
        self, identity: str, line: Line, files: list[str], sessions: _SessionLinks, zone: Zone
    ) -> Record:
        context, record, profile = self.context, line.record, line.entry.block.profile
        named, file = sessions.named_by(record), line.entry.block.file.name
        title = preview(record.headline, _TITLE_CHARS) or "(no message)"
        subtitle = " · ".join(filter(None, (record.logger, preview(record.exception))))
        body = (
            record.message if "\n" in record.message or len(record.message) > _TITLE_CHARS else ""
        )
        href = context.href("logs", file, profile, byte=line.position + 1)
        if self.words is not None:
            title, subtitle, body = (
                record.logger or file,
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
            links=sessions.links(named),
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


def left_out(logs: Sequence[ProfileLogs], narrowing: Narrowing) -> list[str]:
    causes = [f"{problem}." for own in logs for problem in own.problems]
    causes += [
        f"{own.folder.path}: only the {byte_size(MAX_BYTES)} written last are counted."
        for own in logs
        if is_cut(own.files)
    ]
    causes += ["The logs are still being read."] if any(own.pending for own in logs) else []
    return causes + ([STILL_SEARCHING] if narrowing.unfinished else [])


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
        badges=[] if trouble_of(signature) else ["raises no alarm"],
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
            Field("files", "Files", signature.files, column=False),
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
                sum(index.end - index.start for index in own.parts) if records else None,
                "bytes",
                column=False,
            ),
            Field("path", "Path", str(file.path), column=False, copy=True),
        ],
    )


def file_notes(own: IndexedFile) -> list[str]:
    found = {fault for index in own.parts for fault in index.faults}
    return [f"{own.file.path}: {text}." for fault, text in _FAULTS.items() if fault in found]


def file_page(context: Context, logs: ProfileLogs, own: IndexedFile, query: Query) -> Detail:
    file, before, byte = own.file, query.number("before"), query.number("byte")
    wanted = before or byte or file.size
    if not logs.is_read or file.packed or (own.start and wanted <= own.start):
        own = index_page(context, logs.profile, file, before or (byte and byte + MAX_LINE_CHARS))
    narrowing, every = Narrowing(context, query), logs.records_in(own)
    records = narrowing.of(
        logs.profile, records_before(context, every, before) if before else every
    )

    def listed(found: Selection, definition: str, empty: str) -> Collection:
        if own.problem:
            raise own.problem.again()
        earlier = records_before(context, found, byte).size if byte else 0
        marked = found.size - earlier if earlier else None
        rows = RecordRows(context, {logs.profile: logs}, in_file_order=True, marked=marked)
        return Collection.of(
            rows.of(found),
            f"{definition} in this file, the last written first",
            heading="Message",
            empty=empty,
            start=max(0, (marked or 0) - _LINES_AFTER),
            notes=file_notes(own),
            incomplete=[
                *(
                    [f"Counted from byte {own.start:,}; Older leads further back."]
                    if own.start
                    else []
                ),
                *([STILL_SEARCHING] if narrowing.unfinished else []),
            ],
        )

    steps = ([("Older", str(own.start))] if own.start else []) + (
        [("Newest", "")] if before or byte else []
    )
    path = url("logs", file.name)
    links = [Link(query.where(before=to, byte="").url(path), label) for label, to in steps]
    return Detail(
        replace(
            file_record(context, logs.profile, own, records, query),
            links=links,
            href=context.href("logs", file.name, logs.profile),
        ),
        [
            Part("records", "Records", lambda: listed(records, "records", "It is empty.")),
            Part(
                "errors",
                "Errors",
                lambda: listed(records.from_level("ERROR"), "errors", "No errors."),
            ),
        ],
        logs.profile,
        sources=[source(file.name, file.path)],
    )


def signature_page(
    context: Context, logs: ProfileLogs, signature: Signature, query: Query
) -> Detail:
    narrowing = Narrowing(context, query)
    found = narrowing.of(logs.profile, signature.records)

    def records() -> Collection:
        return Collection.of(
            RecordRows(context, {logs.profile: logs}, grouped=False).of(found),
            "distinct records with this signature, newest first",
            heading="Message",
            incomplete=left_out([logs], narrowing),
        )

    record = signature_record(context, replace(signature, records=found), query)
    newest = [line.record for line in read_lines(context, found.newest(0, _RECORDS_FOR_LINKS))]
    sessions = _SessionLinks(context, logs.profile)
    named = dict.fromkeys(session for logged in newest for session in sessions.named_by(logged))
    links = sessions.links(list(named)[:_MOST_SESSIONS])
    return Detail(
        replace(record, body=newest[0].message if newest else "", links=links, format="code"),
        [
            Part("records", "Records", records, main_preview=10),
            Part("by-day", "By day", lambda: _by_day(context, logs.profile, found), preview=3),
        ],
        logs.profile,
        sources=[source(f.name, f.path) for f in logs.folder.files if f.name in signature.files],
        unused=[declared.key for declared in FILE_FILTERS],
    )


def _by_day(context: Context, profile: str, records: Selection) -> Collection:
    zone = zone_of(context, context.profile(profile))
    days = Counter(map(zone.day, records.times()))

    def record(day: date) -> Record:
        fields = [Field("count", "Records", days[day], "count")]
        return Record(day.isoformat(), day.isoformat(), fields=fields)

    return Collection.of(
        paged(sorted(days, reverse=True), record),
        f"days in {zone.name} on which it was logged",
        display="series",
        plot=["count"],
        heading="Day",
        empty="Its records carry no time.",
    )
