"""Find credentials that lie in clear in transcripts and logs. Only where they are is kept."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hermes.portal.readers.logs.files import log_files, read_page
from hermes.portal.readers.state_db.message_scan import MessageScan
from hermes.portal.readers.state_db.messages import MESSAGES, content_text
from hermes.portal.readers.values import as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Profile
from hermes.portal.sources.schema import Database
from hermes.portal.text.secret_tokens import shaped_secrets
from hermes.portal.text.times import epoch_time

MAX_SECRETS = 5000  # distinct ones in one store
MAX_PLACES = 20  # kept for each: the first ones and the last
_TEXTS = ("content", "tool_calls", "reasoning", "reasoning_content")

Key = tuple[str, int]  # a kind, and a hash of the value that means nothing outside this process


class Place(NamedTuple):
    profile: str
    at: float | None
    session: str = ""
    message: int = 0
    log: str = ""


class Sightings(NamedTuple):
    total: int
    places: tuple[Place, ...]

    def plus(self, place: Place) -> "Sightings":
        return Sightings(self.total + 1, (*self.places[: MAX_PLACES - 1], place))


def secret_keys(text: str) -> set[Key]:
    found = sorted((each for each in shaped_secrets(text) if each.confident), key=lambda e: e[:2])
    # A key that is also the password in a URL is one secret, not two.
    apart = [each for n, each in enumerate(found) if not n or each.start >= found[n - 1].end]
    return {(each.kind, hash(_plain(text[each.start : each.end]))) for each in apart}


def _plain(value: str) -> str:
    """A private key is the same one whether its line breaks are real or escaped."""
    return "".join(value.replace("\\n", "").replace("\\", "").split())


class SecretScan(MessageScan):
    slice_rows = 100

    def clear(self) -> None:
        self.found: Mapping[Key, Sightings] = {}
        self.sessions: frozenset[str] = frozenset()

    def read(self, db: Database, rowids: str) -> list[Any]:
        select = db.select(MESSAGES, ("rowid", "session_id", "timestamp", *_TEXTS))
        return db.all(f"{select} WHERE rowid {rowids}")

    def consume(self, rows: list[Any]) -> set[int]:
        seen: list[tuple[Key, Place]] = []
        for number, session, stamp, content, *others in rows:
            text = "\n".join([content_text(content), *map(as_text, filter(None, others))])
            for key in secret_keys(text):
                seen.append(
                    (key, Place(self.profile.name, epoch_time(stamp), as_text(session), number))
                )
        if seen:
            found = dict(self.found)
            for key, place in seen:
                if key in found or len(found) < MAX_SECRETS:
                    found[key] = found.get(key, Sightings(0, ())).plus(place)
            self.found = found
            self.sessions = self.sessions.union(place.session for _, place in seen)
        return {place.message for _, place in seen}


def logged_secrets(context: Context, profile: Profile) -> Iterator[tuple[Key, Place]]:
    """Those in the tail of each log file, dated by the file's last change."""
    for file in log_files(context, profile).files:
        try:
            keys = [] if file.packed else context.cached(file.path, _tail_secrets)
        except Unreadable:
            continue  # the logs domain reports it
        yield from ((key, Place(profile.name, file.modified, log=file.name)) for key in keys)


def _tail_secrets(files: Files, path: Path) -> list[Key]:
    return sorted(secret_keys(read_page(files, path).text))
