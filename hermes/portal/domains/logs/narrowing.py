"""The filters of the logs domain, and what they keep."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from math import inf

from hermes.portal.query import FROM, TO, Filter, Query
from hermes.portal.readers.config import zone_of
from hermes.portal.readers.logs.reading import TextSearch
from hermes.portal.readers.logs.selection import Selection
from hermes.portal.readers.logs.summary import ProfileLogs, Signature
from hermes.portal.sources.context import Context
from hermes.portal.text.log_records import LEVELS
from hermes.portal.text.times import EARLIEST, LATEST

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


def record_filters(query: Query) -> list[tuple[str, str]]:
    """The query's filters that choose records, for a link to keep."""
    return [pair for pair in query.pairs() if any(pair[0] == each.key for each in RECORD_FILTERS)]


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
        found = [self.of(each.profile, each.records) for each in logs]
        return found[0] if len(found) == 1 else Selection.union(found)

    def signatures(self, logs: Iterable[ProfileLogs], errors: bool) -> list[Signature]:
        """The most frequent first, each with only the records that match."""
        found = []
        for own in logs:
            chosen = [each for each in own.signatures if each.is_error == errors]
            if self.is_on and chosen:
                self.of(own.profile, own.records)  # one search, rather than one a signature
                chosen = [replace(e, records=self.of(e.profile, e.records)) for e in chosen]
            found += chosen
        return sorted((each for each in found if each.records.size), key=lambda e: -e.records.size)

    def _period(self, profile: str) -> tuple[float, float]:
        query = self._query
        start, end = float(query.number("start") or 0), float(query.number("end") or inf)
        if query.get("from") or query.get("to"):
            zone = zone_of(self._context, self._context.profile(profile))
            least, most = zone.day(EARLIEST), zone.day(LATEST)
            first, last = (
                min(max(query.day(key) or default, least), most)
                for key, default in (("from", least), ("to", most))
            )
            start, end = (
                max(start, zone.midnight(first)),
                min(end, zone.midnight(last + timedelta(1))),
            )
        return start, end
