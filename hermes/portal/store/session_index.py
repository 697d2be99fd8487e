"""A narrow copy of one store's sessions. It never changes: an update makes a new one, cheaply."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.cache import Cache
from hermes.portal.sources.home import Profile
from hermes.portal.store.ledger import Day, Entry, Ledger, allocate
from hermes.portal.store.lineage import Lineage, SortedList, amended
from hermes.portal.store.session_rows import Session
from hermes.portal.store.spend import Spend, total
from hermes.portal.text.times import Zone


@dataclass(frozen=True)
class StoreFacts:
    """What is true of the store as a whole."""

    messages: int | None = None
    last_message: int = 0
    generation: int = 0  # moves on whenever messages are found to have been removed
    marks_subagents: bool = True
    missing: frozenset[str] = frozenset()  # required columns of `sessions`
    notes: tuple[str, ...] = ()


_NO_FACTS = StoreFacts()

_TOKEN_COLUMNS = {"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}


class _Booked(NamedTuple):
    days: Mapping[date | None, Day]
    ledger: Ledger


class SessionTable:
    def __init__(self, profile: Profile, zone: Zone, facts: StoreFacts = _NO_FACTS) -> None:
        self.cache = Cache()
        self.profile, self.zone, self.facts = profile, zone, facts
        self.sessions: Mapping[str, Session] = {}
        self.lineage = Lineage({}, True)
        # Each chat's last link, after its negated last activity, in order.
        self.chats = SortedList[tuple[float, str]]([])
        # Spend by day is worked out on first use: afresh, or from an earlier table's.
        self._books: _Booked | tuple[SessionTable, set[str]] | None = None
        self.replies: Mapping[str, Sequence[float]] = {}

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
    def ledger(self) -> Ledger:
        return self._booked().ledger

    @property
    def total(self) -> Spend:
        return self.ledger.tally().spend

    def last_days(self, now: float, first: int, last: int = 0) -> Ledger:
        """From `first` days ago to `last` days ago, in the profile's zone. Today is 0."""
        today = self.zone.day(now)
        return self.ledger.between(today - timedelta(first), today - timedelta(last))

    def without_sessions(self) -> "SessionTable":
        """For a scan that needs only the facts, and would otherwise keep an outline in memory."""
        return self.cache.get("bare", lambda: SessionTable(self.profile, self.zone, self.facts))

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

    def _chat_keys(self, ids: Iterable[str]) -> list[tuple[float, str]]:
        sessions, lineage = self.sessions, self.lineage
        chats = [each for each in ids if each in sessions and lineage.kind(each) == "chat"]
        ends = {lineage.chains[each][-1] for each in chats if each in lineage.chains}
        alone = [(-(sessions[e].last_active or 0), e) for e in chats if e not in lineage.chains]
        return [*alone, *map(self.chat_key, ends)]

    def updated(
        self,
        facts: StoreFacts,
        changed: Sequence[Session],
        replies: Mapping[str, Sequence[float]],
        removed: Iterable[str] = (),
    ) -> "SessionTable":
        """`replies` has the times of the replies of the changed sessions that may span days."""
        new = SessionTable(self.profile, self.zone, facts)
        touched = {*removed, *(each.id for each in changed)}
        fresh = {each.id: each for each in changed}
        new.replies = self.replies
        if replies or not self.replies.keys().isdisjoint(touched):
            new.replies = {k: v for k, v in self.replies.items() if k not in touched} | {**replies}
        new.sessions = amended(self.sessions, fresh)
        if gone := touched - fresh.keys():
            new.sessions = {k: v for k, v in new.sessions.items() if k not in gone}
        family = touched
        if self.sessions:
            moved = [e for e in touched if _place(self.sessions, e) != _place(fresh, e)]
            parents = (fresh[each].parent for each in moved if each in fresh)
            family = self.lineage.relatives([*moved, *parents])
        if (
            4 * len(family) > len(new.sessions)
            or facts.marks_subagents != self.facts.marks_subagents
        ):
            new.lineage = Lineage(new.sessions, facts.marks_subagents)
            new.chats, family = SortedList(sorted(new._chat_keys(new.sessions))), set(new.sessions)
        else:
            new.lineage = self.lineage.updated(new.sessions, family) if family else self.lineage
            kept = self.chats.without(self._chat_keys(touched | family))
            new.chats = kept.plus(new._chat_keys(touched | family))
        if books := self._books:
            touched |= {e for e in family if new.lineage.job.get(e) != self.lineage.job.get(e)}
            earlier, stale = (self, set()) if isinstance(books, _Booked) else books
            new._books = earlier, stale | touched
        return new

    def _entries(self, session_id: str) -> dict[date | None, Entry]:
        if not (session := self.sessions.get(session_id)):
            return {}
        job, replies = self.lineage.job.get(session_id, ""), self.replies.get(session_id, ())
        return allocate(self.profile.name, session, job, replies, self.zone)

    def _booked(self) -> _Booked:
        def book() -> _Booked:
            if isinstance(books := self._books, _Booked):
                return books
            if books:
                return books[0]._rebooked(books[0]._booked(), self, books[1])
            return self.without_sessions()._rebooked(_Booked({}, Ledger(())), self, self.sessions)

        if not isinstance(books := self._books, _Booked):
            self._books = books = self.cache.get("books", book)
        return books

    def _rebooked(self, books: _Booked, new: "SessionTable", touched: Iterable[str]) -> _Booked:
        edited: dict[date | None, dict[str, Entry]] = {}

        def entries_on(day: date | None) -> dict[str, Entry]:
            if day not in edited:
                edited[day] = dict(books.days[day].entries) if day in books.days else {}
            return edited[day]

        for each in touched:
            before, after = self._entries(each), new._entries(each)
            if before != after:
                for day in before:
                    del entries_on(day)[each]
                for day, entry in after.items():
                    entries_on(day)[each] = entry
        days = {**books.days, **{day: Day(day, entries) for day, entries in edited.items()}}
        return _Booked(days, Ledger(days.values())) if edited else books


def _place(sessions: Mapping[str, Session], session_id: str) -> tuple[object, ...] | None:
    return sessions[session_id].place if session_id in sessions else None


def unknown_keys(tables: Iterable[SessionTable]) -> frozenset[str]:
    """The keys of the figures that a store has no column for."""
    missing = {column for table in tables for column in table.facts.missing}
    if missing & _TOKEN_COLUMNS:
        missing |= {"total_tokens", "prompt_tokens", "mean_prompt_tokens", "cache_hit_share"}
    if "estimated_cost_usd" in missing:
        missing.add("completed_cost_usd")
    return frozenset(missing | ({"api_calls"} if "api_call_count" in missing else set()))
