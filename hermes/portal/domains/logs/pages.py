"""The page of a log file, and of an error signature."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cache

from hermes.portal.domains.logs.narrowing import narrowed, sightings_in
from hermes.portal.domains.logs.rows import file_record, record_rows, signature_record
from hermes.portal.domains.parts import Detail, Part
from hermes.portal.model import Collection, Field, Link, Record
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.logs.tails import (
    LogPage,
    ProfileLogs,
    Sighting,
    Signature,
    Tail,
    log_page_of,
)
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import source
from hermes.portal.text.urls import url


def file_page(context: Context, profile: str, tail: Tail, query: Query) -> Detail:
    file, before = tail.file, query.number("before")

    @cache
    def log_page() -> LogPage:
        # The snapshot's own tail, so that each error's signature is there to link to.
        return tail.log_page if tail.log_page and not before else log_page_of(context, file, before)

    def listed(definition: str, empty: str, errors_only: bool) -> Collection:
        page = log_page()
        found: Sequence[Sighting] = narrowed(sightings_in(page, file.name, profile), query)
        if errors_only:
            found = [each for each in found if each.record.is_error]
        bounds = f"Only bytes {page.start:,} to {page.end:,} are read; Older leads further back."
        return Collection.of(
            record_rows(context, found, grouped=page is tail.log_page),
            f"{definition} in this page of the file, the last written first",
            heading="Message",
            empty=empty,
            notes=[bounds if page.start else "", *page.notes],
        )

    try:
        shown = Tail(file, log_page())
    except Unreadable as error:
        shown = Tail(file, problem=error)
    older = shown.log_page.start if shown.log_page else 0
    steps = ([("Older", str(older))] if older else []) + ([("Newest", "")] if before else [])
    path = url("logs", file.name)
    links = [Link(query.where(before=to).url(path), label) for label, to in steps]
    record = file_record(context, profile, shown)
    # The figures count this page of the file, so their links must stay on it.
    fields = [
        each._replace(
            href=each.href
            and context.href("logs", file.name, profile, before=before, collection=each.key)
        )
        for each in record.fields
    ]
    return Detail(
        replace(record, links=links, fields=fields),
        [
            Part("records", "Records", lambda: listed("records", "It is empty.", False)),
            Part("errors", "Errors", lambda: listed("errors", "No errors here.", True)),
        ],
        profile,
        sources=[source(file.name, file.path)],
    )


def signature_page(
    context: Context, logs: ProfileLogs, signature: Signature, query: Query
) -> Detail:
    found = narrowed(signature.sightings, query)
    names = {name for each in signature.sightings for name in each.files}

    def records() -> Collection:
        rows = record_rows(context, found, grouped=False)
        return Collection.of(rows, "distinct records with this signature", heading="Message")

    record = signature_record(context, signature, Query())
    return Detail(
        replace(record, body=signature.sightings[0].record.message, format="code"),
        [
            Part("records", "Records", records, main_preview=10),
            Part("by-day", "By day", lambda: _by_day(context, logs.profile, found), preview=3),
        ],
        logs.profile,
        sources=[source(each.name, each.path) for each in logs.folder.files if each.name in names],
    )


def _by_day(context: Context, profile: str, sightings: Sequence[Sighting]) -> Collection:
    zone = zone_of(context, context.profile(profile))
    days = Counter(zone.day(each.record.at) for each in sightings if each.record.at)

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
