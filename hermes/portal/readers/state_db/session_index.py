"""A narrow copy of one store's sessions. It never changes: an update makes a new one, cheaply."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from hermes.portal.readers.state_db.ledger import Day, Ledger
from hermes.portal.readers.state_db.lineage import Lineage
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.readers.state_db.tally import Entry, allocate
from hermes.portal.sources.cache import Cache
from hermes.portal.sources.home import Profile
from hermes.portal.text.times import Zone

Weights = Mapping[date, int]
_MOST_AMENDED = 100


@dataclass(frozen=True)
class StoreFacts:
    """What is true of the store as a whole."""

    messages: int | None = None
    last_message: int = 0
    era: int = 0  # moves on whenever messages are found to have been removed
    marks_subagents: bool = True
    missing: frozenset[str] = frozenset()  # required columns of `sessions`
    notes: tuple[str, ...] = ()


class _Amended(Mapping[str, Session]):
    """Sessions of which a few have new figures. Copying them all would cost more than a request."""

    def __init__(self, base: Mapping[str, Session], newer: Mapping[str, Session]) -> None:
        self._base, self._newer = base, newer

    @classmethod
    def of(cls, base: Mapping[str, Session], newer: Mapping[str, Session]) -> Mapping[str, Session]:
        if isinstance(base, _Amended):
            newer, base = {**base._newer, **newer}, base._base
        return cls(base, newer) if len(newer) <= _MOST_AMENDED else {**base, **newer}

    def __getitem__(self, key: str) -> Session:
        return self._newer.get(key) or self._base[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._base)

    def __len__(self) -> int:
        return len(self._base)


class SessionTable:
    def __init__(self, profile: Profile, zone: Zone) -> None:
        self.cache = Cache()
        self.profile, self.zone, self.facts = profile, zone, StoreFacts()
        self.sessions: Mapping[str, Session] = {}
        self.lineage = Lineage({}, True)
        self.ledger = Ledger(())
        # Each chat's last link, after its negated last activity, in order.
        self.chats: list[tuple[float, str]] = []
        self._days: Mapping[date | None, Day] = {}
        self._replies: Mapping[str, Weights] = {}

    @property
    def path(self) -> Path:
        return self.profile.store_path

    @property
    def newest_first(self) -> list[Session]:
        return self.cache.get(
            "newest", lambda: [self.sessions[e] for e in self.lineage.newest_first]
        )

    @property
    def last_active(self) -> float | None:
        times = (each.last_active or 0 for each in self.sessions.values())
        return self.cache.get("active", lambda: max(times, default=0) or None)

    @property
    def total(self) -> Spend:
        return self.ledger.tally().spend

    def runs(self, job_id: str) -> list[Session]:
        """The sessions that a cron job began, newest first."""
        return [self.sessions[each] for each in self.lineage.runs.get(job_id, ())]

    def chain(self, session_id: str) -> list[Session]:
        return [self.sessions[each] for each in self.lineage.chain(session_id)]

    def spend_with_children(self, session_id: str) -> Spend:
        """The spend of a session and of all beneath it."""
        return total(self.sessions[each].spend for each in self.lineage.descendants(session_id))

    def chat_key(self, session_id: str) -> tuple[float, str]:
        chain = self.chain(session_id)
        return -max(each.last_active or 0 for each in chain), chain[-1].id

    def updated(
        self,
        facts: StoreFacts,
        changed: Sequence[Session],
        replies: Mapping[str, Weights],
        removed: Iterable[str] = (),
    ) -> "SessionTable":
        """`replies` has the replies by day of the changed sessions that may span days."""
        new = SessionTable(self.profile, self.zone)
        new.facts, touched = facts, {*removed, *(each.id for each in changed)}
        fresh = {each.id: each for each in changed}
        new._replies = self._replies
        if replies or not self._replies.keys().isdisjoint(touched):
            new._replies = {k: v for k, v in self._replies.items() if k not in touched} | {
                **replies
            }
        new.lineage, new.chats = self.lineage, self.chats
        if any(_place(self.sessions, each) != _place(fresh, each) for each in touched):
            new.sessions = sessions = {k: v for k, v in self.sessions.items() if k not in touched}
            sessions.update(fresh)
            new.lineage = lineage = Lineage(sessions, facts.marks_subagents)
            ends = (each for each in sessions if lineage.chain(each)[-1] == each)
            new.chats = sorted(new.chat_key(each) for each in ends if lineage.kind(each) == "chat")
            touched.update(each for each, _ in lineage.job.items() ^ self.lineage.job.items())
        else:
            new.sessions = _Amended.of(self.sessions, fresh)
            moved = {self.chat_key(e) for e in touched if self.lineage.kind(e) == "chat"}
            new.chats = list(self.chats) if moved else self.chats
            for key in moved:
                del new.chats[bisect_left(new.chats, key)]
                insort(new.chats, new.chat_key(key[1]))
        new._days = self._rebooked(new, touched)
        new.ledger = self.ledger if new._days is self._days else Ledger(new._days.values())
        return new

    def _entries(self, session_id: str) -> dict[date | None, Entry]:
        if not (session := self.sessions.get(session_id)):
            return {}
        began = session.started_at or session.first_message_at
        weights: list[tuple[date | None, int]] = list(self._replies.get(session_id, {}).items())
        days = weights or [(self.zone.day(began) if began else None, 1)]
        return allocate(self.profile.name, session, self.lineage.job.get(session_id, ""), days)

    def _rebooked(self, new: "SessionTable", touched: Iterable[str]) -> Mapping[date | None, Day]:
        edited: dict[date | None, dict[str, Entry]] = {}

        def entries_on(day: date | None) -> dict[str, Entry]:
            if day not in edited:
                edited[day] = dict(self._days[day].entries) if day in self._days else {}
            return edited[day]

        for each in touched:
            before, after = self._entries(each), new._entries(each)
            if before != after:
                for day in before:
                    del entries_on(day)[each]
                for day, entry in after.items():
                    entries_on(day)[each] = entry
        fresh = {day: Day(day, entries) for day, entries in edited.items()}
        return {**self._days, **fresh} if fresh else self._days


def _place(sessions: Mapping[str, Session], session_id: str) -> tuple[object, ...] | None:
    return sessions[session_id].place if session_id in sessions else None
