"""The page of a log file, and of a signature."""

from collections import Counter
from dataclasses import replace
from datetime import date

from hermes.portal.domains.logs.narrowing import FILE_FILTERS, STILL_SEARCHING, Narrowing
from hermes.portal.domains.logs.rows import RecordRows, file_record, signature_record
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Field, Link, Record
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.logs.reading import index_page, read_lines, records_before
from hermes.portal.readers.logs.selection import Selection
from hermes.portal.readers.logs.summary import IndexedFile, ProfileLogs, Signature
from hermes.portal.sources.context import Context
from hermes.portal.sources.files import source
from hermes.portal.text.log_records import MAX_LINE_CHARS
from hermes.portal.text.urls import url

_LINES_AFTER = 3  # shown above the record that a link asks for
_FAULTS = {
    "bytes": "bytes that are not UTF-8 are shown as \ufffd",
    "unfinished": "its last line is unfinished",
    "long": f"lines are cut at {MAX_LINE_CHARS:,} characters",
}


def file_notes(own: IndexedFile) -> list[str]:
    found = {fault for each in own.parts for fault in each.faults}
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
            incomplete=[STILL_SEARCHING] if narrowing.unfinished else [],
        )

    record = signature_record(context, replace(signature, records=found), query)
    newest = "".join(each.record.message for each in read_lines(context, found.newest(0, 1)))
    return Detail(
        replace(record, body=newest, format="code"),
        [
            Part("records", "Records", records, main_preview=10),
            Part("by-day", "By day", lambda: _by_day(context, logs.profile, found), preview=3),
        ],
        logs.profile,
        sources=[source(e.name, e.path) for e in logs.folder.files if e.name in signature.files],
        unused=[each.key for each in FILE_FILTERS],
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
