"""Secrets to rotate: one record for each, which tells where it is and never what it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.model import Collection, Count, Field, Finding, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.readers.state_db.exposed_secrets import (
    MAX_SECRETS,
    Key,
    Place,
    SecretScan,
    Sightings,
    logged_secrets,
)
from hermes.portal.readers.state_db.message_scan import SMALL_STORE, scan_of, scan_so_far
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile
from hermes.portal.text.numbers import plural

_LISTED_FINDINGS = 10  # for each profile; the rest are counted in one more
_REMEDY = "Revoke it where it was issued, and put the new one in .env rather than in a chat."


class Exposure(NamedTuple):
    kind: str
    total: int
    places: Sequence[Place]  # oldest first

    @property
    def id(self) -> str:
        first = self.places[0]
        return f"secret-{first.profile}-{first.log or first.message}"


def flagged_sessions(context: Context, table: SessionTable) -> frozenset[str]:
    """The sessions known to hold a secret. Only a small store is scanned for this alone."""
    small = (table.facts.messages or 0) <= SMALL_STORE
    return (scan_of if small else scan_so_far)(context, table, SecretScan).sessions


def scan_progress(context: Context, tables: Sequence[SessionTable]) -> str:
    scans = ((table, scan_so_far(context, table, SecretScan)) for table in tables)
    running = [(table.facts.messages or 1, scan.fraction) for table, scan in scans if scan.running]
    if not running:
        return ""
    done = sum(size * (fraction or 0) for size, fraction in running) / sum(s for s, _ in running)
    return f"Scanning transcripts for secrets: {done:.0%}."


def exposures(
    context: Context, profiles: Sequence[Profile], tables: Sequence[SessionTable]
) -> list[Exposure]:
    """What the scans have found so far, the most recently seen first."""
    grouped: dict[Key, list[Sightings]] = {}
    for table in tables:
        for key, sightings in scan_of(context, table, SecretScan).found.items():
            grouped.setdefault(key, []).append(sightings)
    for profile in profiles:
        for key, place in logged_secrets(context, profile):
            grouped.setdefault(key, []).append(Sightings(1, (place,)))
    found = [
        Exposure(
            kind,
            sum(each.total for each in own),
            sorted((place for each in own for place in each.places), key=lambda e: e.at or 0),
        )
        for (kind, _), own in grouped.items()
    ]
    return sorted(found, key=lambda each: (-(each.places[-1].at or 0), each.id, each.kind))


def _link(context: Context, tables: Sequence[SessionTable], place: Place) -> Link:
    if place.log:
        return Link(context.href("logs", place.log, place.profile), place.log)
    table = next(each for each in tables if each.profile.name == place.profile)
    if not (session := table.sessions.get(place.session)):
        listed = context.href("sessions", None, place.profile, collection="secrets")
        return Link(listed, "a session that is gone")
    href = context.href("sessions", session.id, place.profile, message=place.message)
    return Link(f"{href}#message-{place.message}", titles(context, [SessionRow(table, session)])[0])


def secrets_collection(
    context: Context, profiles: Sequence[Profile], tables: Sequence[SessionTable]
) -> Collection:
    found = exposures(context, profiles, tables)

    def record(number: int) -> Record:
        each = found[number]
        first, last = (_link(context, tables, each.places[end]) for end in (0, -1))
        places = {(place.profile, place.session, place.log): place for place in each.places[::-1]}
        return Record(
            f"{each.id}-{number + 1}",
            each.kind,
            status=Status("rotate", "warn"),
            fields=[
                Field("kind", "Kind", each.kind, column=False),
                Field("profile", "Profile", each.places[0].profile, column=len(profiles) > 1),
                Field("sightings", "Sightings", each.total, "count", hint="Messages and log files"),
                Field("first_seen_at", "First seen", each.places[0].at, "time", first.href),
                Field("last_seen_at", "Last seen", each.places[-1].at, "time", last.href),
            ],
            links=[_link(context, tables, place) for place in reversed(places.values())],
            href=first.href,
        )

    scans = [scan_so_far(context, table, SecretScan) for table in tables]
    progress = scan_progress(context, tables)
    notes = [f"{each.problem}. The scan stopped there." for each in scans if each.problem]
    if any(len(each.found) >= MAX_SECRETS for each in scans):
        notes.append(f"Only the first {MAX_SECRETS:,} secrets of a store are kept.")
    rows = paged(range(len(found)), record)
    definition = "distinct credentials of a known shape in transcripts and log tails"
    return Collection(
        Count(len(found), definition + (", so far" if progress else ""), bool(progress)),
        rows,
        description=_REMEDY if found else "",
        notes=[progress, *notes],
        heading="Secret",
        empty="None so far." if progress else "No transcript or log tail holds a credential.",
    )


def secret_findings(context: Context, tables: Sequence[SessionTable]) -> Iterator[Finding]:
    for profile in context.profiles():
        own = [table for table in tables if table.profile == profile]
        found = exposures(context, [profile], own)
        for number, each in enumerate(found[:_LISTED_FINDINGS], 1):
            where = _link(context, own, each.places[0])
            article = "An" if each.kind[0] in "AEIOUaeiou" else "A"
            among = f" It is number {number} of {len(found):,} here." if len(found) > 1 else ""
            yield Finding(
                "secret_exposed",
                "warning",
                profile.name,
                f"{article} {each.kind} lies in clear in “{where.label}”",
                where.href,
                f"Seen {plural(each.total, 'time') if each.total > 1 else 'once'}.{among}",
                each.places[0].at,
                _REMEDY,
            )
        if (more := len(found) - _LISTED_FINDINGS) > 0:
            listed = context.href("sessions", None, profile.name, collection="secrets")
            title = f"{plural(more, 'more secret lies', 'more secrets lie')} in clear"
            yield Finding("secret_exposed", "warning", profile.name, title, listed, fix=_REMEDY)
