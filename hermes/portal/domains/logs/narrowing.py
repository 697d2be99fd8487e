"""The filters of the logs domain, and what they keep."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hermes.portal.query import Filter, Query
from hermes.portal.readers.logs.tails import (
    LogPage,
    ProfileLogs,
    Sighting,
    Signature,
    Tail,
    newest_first,
)
from hermes.portal.text.log_records import LEVELS
from hermes.portal.text.search_words import matching

LEVEL = Filter("level", "Level", "Records of this level or worse", where="both", choices=LEVELS)
TEXT = Filter("text", "Text", "Records that hold all these words", control="box", where="both")
BEFORE = Filter(
    "before",
    "Before byte",
    "The page of a file that ends at this byte",
    "number",
    control="none",
    where="record",
)


def is_narrowed(query: Query) -> bool:
    return bool(query.get("level") or query.get("text"))


def narrowed(sightings: Sequence[Sighting], query: Query) -> Sequence[Sighting]:
    if level := query.get("level"):
        wanted = LEVELS[LEVELS.index(level) :]
        sightings = [each for each in sightings if each.record.level in wanted]
    if text := query.get("text"):
        sightings = matching(sightings, text, searchable)
    return sightings


def searchable(sighting: Sighting) -> str:
    record = sighting.record
    return f"{record.session} {record.logger}: {record.message}"


def records_in(logs: Sequence[ProfileLogs], query: Query) -> Sequence[Sighting]:
    if len(logs) == 1:
        return narrowed(logs[0].sightings, query)
    return newest_first(each for own in logs for each in narrowed(own.sightings, query))


def signatures_in(logs: Iterable[ProfileLogs], query: Query) -> list[Signature]:
    """The most frequent first. Under a filter, each keeps only the records that match."""
    found = [each for own in logs for each in own.signatures]
    if is_narrowed(query):
        found = [_with_only(each, narrowed(each.sightings, query)) for each in found]
    return sorted((each for each in found if each.sightings), key=lambda e: -len(e.sightings))


def files_in(logs: Iterable[ProfileLogs], query: Query) -> list[tuple[str, Tail]]:
    """Each file with its profile, the last written first. Under a filter, those with a match."""
    found = []
    for own in logs:
        hit = None
        if is_narrowed(query):
            hit = {name for each in narrowed(own.sightings, query) for name in each.files}
        found += [(own.profile, each) for each in own.tails if hit is None or each.file.name in hit]
    return sorted(found, key=lambda pair: -pair[1].file.modified)


def sightings_in(log_page: LogPage, name: str, profile: str) -> list[Sighting]:
    """One file's records, the last written first."""
    return [Sighting(record, (name,), profile) for record in reversed(log_page.records)]


def _with_only(signature: Signature, sightings: Sequence[Sighting]) -> Signature:
    times = tuple(each.record.at for each in sightings if each.record.at)
    return replace(signature, sightings=tuple(sightings), times=times)
