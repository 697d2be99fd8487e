"""Secrets to rotate: one record for each, which tells where it is and never what it is."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from hermes.portal.domains.logs.reader.summary import logs_of, share_read
from hermes.portal.domains.sessions.reader import StoredSecrets, logged_secrets
from hermes.portal.domains.sessions.views.lists import Selection
from hermes.portal.domains.shared.sessions import SessionRow, titles
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Finding,
    Link,
    Record,
    Status,
    paged,
)
from hermes.portal.query import moments, within
from hermes.portal.sources.config import zone_of
from hermes.portal.sources.context import Context
from hermes.portal.sources.home import Profile
from hermes.portal.store.lineage import COUNTED
from hermes.portal.store.message_scan import scan_of, scan_so_far
from hermes.portal.store.secrets import MAX_SECRETS, Found, Place, SecretScan, Sightings
from hermes.portal.store.session_index import SessionTable
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import plural
from hermes.portal.text.secret_search import CERTAINTIES, SecretKey
from hermes.portal.text.times import exact_time
from hermes.portal.text.urls import url

_LINKED_PLACES = 20
_BEGUN_SECONDS = 2.0  # between looks at every profile's sources, while no store changes
_REMEDY = "Revoke it where it was issued, and put the new one in .env rather than in a chat."
_AFTERWARDS = "Then add this finding's key to `ignore` in settings.toml."
_FOLDERS = {"job": "cron/jobs.json", "report": "cron/output", "memory": "memories", "log": "logs"}
_LOOKED_IN = "messages, titles, system prompts, jobs, reports, memory and logs"
_NONE_FOUND = (
    f"No key of a known shape, and no generated value after a word such as “password”, was found "
    f"in {_LOOKED_IN}. Other secrets cannot be told from ordinary text."
)
_WHY_LISTED = {
    "certain": "",
    "probable": "It has no known shape, but looks generated and follows a word such as “password”.",
    "possible": "It looks generated and stands near a word such as “password”.",
}
_IN_SESSION = {"message": "a message of", "title": "the title of", "prompt": "the system prompt of"}


class Exposure(NamedTuple):
    key: SecretKey
    total: int
    places: Sequence[Place]  # oldest first

    @property
    def id(self) -> str:
        """Eight digits of a hash, so that it stays the same when a place is pruned."""
        return f"secret-{self.key.digest % 16**8:08x}"

    @property
    def name(self) -> str:
        return f"{self.key.certainty} {self.key.kind}".removeprefix("certain ")


def begin_scans(context: Context, tables: Sequence[SessionTable]) -> None:
    def begin() -> None:
        for profile in context.profiles():
            _found_in(context, profile, tables)

    context.cache.get("secret scans", begin, version=list(tables), max_age=_BEGUN_SECONDS)


def scan_progress(context: Context, tables: Sequence[SessionTable]) -> str:
    scans = ((table, scan_so_far(context, table, SecretScan)) for table in tables)
    running = [(table.facts.messages or 1, scan.fraction) for table, scan in scans if scan.running]
    if running:
        done = sum(size * (share or 0) for size, share in running) / sum(s for s, _ in running)
        return f"Scanning transcripts for secrets: {done:.0%}."
    for profile in context.profiles():
        stored = StoredSecrets.of(context, profile)
        if stored.running or (stored.has_begun and share_read(context, profile) is not None):
            return "Scanning prompts, reports and logs for secrets."
    return ""


def exposures(
    context: Context, profiles: Sequence[Profile], tables: Sequence[SessionTable]
) -> list[Exposure]:
    """What the scans have found so far: the certain ones first, then the most recently seen."""
    grouped: dict[int, list[tuple[SecretKey, Sightings]]] = {}
    for profile in profiles:
        for own in _found_in(context, profile, tables):
            for key, sightings in own.items():
                grouped.setdefault(key.digest, []).append((key, sightings))
    found = [
        Exposure(
            min((key for key, _ in own), key=_doubt),
            sum(seen.total for _, seen in own),
            sorted((place for _, seen in own for place in seen.places), key=_oldest_first),
        )
        for own in grouped.values()
    ]
    return sorted(
        found,
        key=lambda exposure: (
            _doubt(exposure.key),
            -(exposure.places[-1].at or 0),
            exposure.id,
            exposure.name,
        ),
    )


def _doubt(key: SecretKey) -> int:
    return CERTAINTIES.index(key.certainty)


def _oldest_first(place: Place) -> tuple[bool, float]:
    # These have only their session's start for a time, and are mostly copies of something else.
    return place.where in ("title", "prompt"), place.at or 0


def _found_in(context: Context, profile: Profile, tables: Sequence[SessionTable]) -> list[Found]:
    table = next((table for table in tables if table.profile == profile), None)
    in_messages = scan_of(context, table, SecretScan).found if table else {}
    stored, logs = StoredSecrets.of(context, profile), logs_of(context, profile)
    stored.follow(table)
    in_logs = context.cache.get(
        ("logged secrets", profile), lambda: logged_secrets(logs), version=logs.records
    )
    return [in_messages, stored.found, in_logs]


def _link(context: Context, tables: Sequence[SessionTable], place: Place) -> Link:
    """The label completes "It is in …"."""
    profile = place.profile
    when = exact_time(place.at, zone_of(context, context.profile(profile))) if place.at else ""
    dated = f" ({when})" if when else ""
    if place.where == "log":
        return Link(
            context.href("logs", place.id, profile, byte=place.number + 1), place.id + dated
        )
    if place.where == "memory":
        return Link(url("memory", place.id), f"an entry of {place.name}")
    if place.where in ("job", "report"):
        job = f"the job “{preview(place.name, 60)}”"
        label = job if place.where == "job" else f"a report of {job}{dated}"
        return Link(context.href("cron", place.id, profile), label)
    table = next((table for table in tables if table.profile.name == profile), None)
    if not table or not (session := table.sessions.get(place.id)):
        listed = context.href("sessions", None, profile, collection="secrets")
        return Link(listed, "a session that is gone")
    href = context.href("sessions", session.id, profile, message=place.number or None)
    href += {"message": f"#message-{place.number}", "prompt": "#prompt"}.get(place.where, "")
    title = preview(titles(context, [SessionRow(table, session)])[0], 60)
    about = ", ".join(filter(None, (session.source, when)))
    return Link(href, f"{_IN_SESSION[place.where]} “{title}”" + (f" ({about})" if about else ""))


def _narrowed(found: Sequence[Exposure], selection: Selection) -> list[Exposure]:
    """Those in a matching session. Other places match a period, and a job's match that job."""
    context, query = selection.context, selection.query
    ids = {
        (table.profile.name, name) for table in selection.tables for name in selection.ids(table)
    }
    span, job = moments(query, zone_of(context), context.now()), query.get("job")

    def matches(place: Place) -> bool:
        if place.where in _IN_SESSION:
            return (place.profile, place.id) in ids
        if any(map(query.get, ("kind", *COUNTED))):
            return False
        return within(span, place.at) and job in ("", place.id.partition("/")[0])

    return [exposure for exposure in found if any(map(matches, exposure.places))]


def secrets_collection(selection: Selection, profiles: Sequence[Profile]) -> Collection:
    context, tables = selection.context, selection.tables
    found = exposures(context, profiles, tables)
    found = _narrowed(found, selection) if selection.narrowed else found

    def record(exposure: Exposure) -> Record:
        certain = exposure.key.certainty == "certain"
        by_time = sorted(exposure.places, key=lambda place: place.at or 0)
        first, last = (_link(context, tables, by_time[end]) for end in (0, -1))
        places = {(seen.profile, seen.where, seen.id): seen for seen in exposure.places[::-1]}
        links = [
            _link(context, tables, place)
            for place in islice(reversed(places.values()), _LINKED_PLACES)
        ]
        return Record(
            exposure.id,
            exposure.name[0].upper() + exposure.name[1:] if not certain else exposure.name,
            _WHY_LISTED[exposure.key.certainty],
            status=Status("rotate" if certain else exposure.key.certainty, "warn"),
            fields=[
                Field("kind", "Kind", exposure.key.kind, column=False),
                Field("probable", "Only probable", not certain, column=False),
                Field("profile", "Profile", exposure.places[0].profile, column=len(profiles) > 1),
                Field("found_in", "Found in", sorted({place.where for place in exposure.places})),
                Field("sightings", "Times found", exposure.total, "count"),
                Field("first_seen_at", "First seen", by_time[0].at, "time", first.href),
                Field("last_seen_at", "Last seen", by_time[-1].at, "time", last.href),
            ],
            links=links,
            href=_link(context, tables, exposure.places[0]).href,
        )

    progress = scan_progress(context, tables)
    definition = f"distinct credentials, known by their shape or probable, in {_LOOKED_IN}"
    return Collection(
        Count(len(found), definition + (", so far" if progress else ""), bool(progress)),
        paged(found, record),
        description=_REMEDY if found else "",
        notes=[progress],
        incomplete=list(_not_scanned(context, profiles, tables)),
        heading="Secret",
        empty="None so far." if progress else _NONE_FOUND,
    )


def _not_scanned(
    context: Context, profiles: Sequence[Profile], tables: Sequence[SessionTable]
) -> Iterator[str]:
    scans = [scan_so_far(context, table, SecretScan) for table in tables]
    yield from (f"{scan.problem}. The scan stopped there." for scan in scans if scan.problem)
    sizes = [len(scan.found) for scan in scans]
    for profile in profiles:
        stored, logs = StoredSecrets.of(context, profile), logs_of(context, profile)
        sizes.append(len(stored.found))
        for problem in [*stored.problems, *logs.problems][:5]:
            yield f"{problem}, so it was not scanned."
        if any(log.start and not log.file.packed for log in logs.files):
            yield f"{logs.folder.path}: its oldest part is past the limit, and was not scanned."
    if max(sizes, default=0) >= MAX_SECRETS:
        yield f"Only the first {MAX_SECRETS:,} secrets of a profile are kept."


def secret_findings(context: Context, tables: Sequence[SessionTable]) -> Iterator[Finding]:
    for profile in context.profiles():
        for exposure in exposures(context, [profile], tables):
            where, certainty = _link(context, tables, exposure.places[0]), exposure.key.certainty
            article = "An" if exposure.name[0] in "AEIOUaeiou" else "A"
            often = plural(exposure.total, "time") if exposure.total > 1 else "once"
            files = {_FOLDERS.get(place.where, "state.db") for place in exposure.places}
            yield Finding(
                "secret_exposed",
                "info" if certainty == "possible" else "warning",
                profile.name,
                f"{article} {exposure.name} is stored in plain text in {where.label}",
                where.href,
                f"Found {often}. {_WHY_LISTED[certainty]}".strip(),
                exposure.places[0].at,
                f"{_REMEDY} {_AFTERWARDS}",
                subject=exposure.id.removeprefix("secret-"),
                read_from=[profile.path / name for name in sorted(files)],
            )
