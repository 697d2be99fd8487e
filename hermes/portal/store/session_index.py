"""A narrow copy of one store's sessions. It never changes: an update makes a new one, cheaply."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from hermes.portal.sources.cache import Cache
from hermes.portal.sources.home import Profile
from hermes.portal.store.ledger import Day, Entry, Ledger, allocate
from hermes.portal.store.lineage import Lineage
from hermes.portal.store.session_rows import Session
from hermes.portal.store.spend import Spend, total
from hermes.portal.text.times import Zone

_TOKEN_COLUMNS = {"input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"}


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


class _DailySpend(NamedTuple):
    days: Mapping[date | None, Day]
    ledger: Ledger


class SessionTable:
    def __init__(self, profile: Profile, zone: Zone, facts: StoreFacts = _NO_FACTS) -> None:
        self.cache = Cache()
        self.profile, self.zone, self.facts = profile, zone, facts
        self.sessions: dict[str, Session] = {}
        self.lineage = Lineage({}, True)
        # Each chat's last link, after its negated last activity, in order.
        self.chats: list[tuple[float, str]] = []
        # Spend by day is worked out on first use: afresh, or from an earlier table's.
        self._daily: _DailySpend | tuple[SessionTable, set[str]] | None = None
        self.replies: Mapping[str, Sequence[float]] = {}

    @property
    def path(self) -> Path:
        return self.profile.store_path

    @property
    def newest_first(self) -> list[Session]:
        return self.cache.get(
            "newest", lambda: [self.sessions[name] for name in self.lineage.newest_first]
        )

    @property
    def last_active(self) -> float | None:
        times = (session.last_active or 0 for session in self.sessions.values())
        return self.cache.get("active", lambda: max(times, default=0) or None)

    @property
    def ledger(self) -> Ledger:
        return self._daily_spend().ledger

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
        return [self.sessions[name] for name in self.lineage.runs.get(job_id, ())]

    def chain(self, session_id: str) -> list[Session]:
        return [self.sessions[name] for name in self.lineage.chain(session_id)]

    def spend_with_children(self, session_id: str) -> Spend:
        """The spend of a session and of all beneath it."""
        return total(self.sessions[name].spend for name in self.lineage.descendants(session_id))

    def chat_key(self, session_id: str) -> tuple[float, str]:
        chain = self.chain(session_id)
        return -max(link.last_active or 0 for link in chain), chain[-1].id

    def _chat_keys(self, ids: Iterable[str]) -> list[tuple[float, str]]:
        sessions, lineage = self.sessions, self.lineage
        chats = [name for name in ids if name in sessions and lineage.kind(name) == "chat"]
        ends = {lineage.chains[name][-1] for name in chats if name in lineage.chains}
        alone = [
            (-(sessions[name].last_active or 0), name)
            for name in chats
            if name not in lineage.chains
        ]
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
        touched = {*removed, *(session.id for session in changed)}
        fresh = {session.id: session for session in changed}
        new.replies = self.replies
        if replies or not self.replies.keys().isdisjoint(touched):
            new.replies = {k: v for k, v in self.replies.items() if k not in touched} | {**replies}
        new.sessions = self.sessions | fresh
        for name in touched - fresh.keys():
            new.sessions.pop(name, None)
        family = touched
        if self.sessions:
            moved = [name for name in touched if _place(self.sessions, name) != _place(fresh, name)]
            parents = (fresh[name].parent for name in moved if name in fresh)
            family = self.lineage.relatives([*moved, *parents])
        if (
            4 * len(family) > len(new.sessions)
            or facts.marks_subagents != self.facts.marks_subagents
        ):
            new.lineage = Lineage(new.sessions, facts.marks_subagents)
            new.chats, family = sorted(new._chat_keys(new.sessions)), set(new.sessions)
        else:
            new.lineage = self.lineage.updated(new.sessions, family) if family else self.lineage
            new.chats = self.chats.copy()
            for key in self._chat_keys(touched | family):
                del new.chats[bisect_left(new.chats, key)]
            for key in new._chat_keys(touched | family):
                insort(new.chats, key)
        if daily := self._daily:
            touched |= {
                name for name in family if new.lineage.job.get(name) != self.lineage.job.get(name)
            }
            earlier, stale = (self, set()) if isinstance(daily, _DailySpend) else daily
            new._daily = earlier, stale | touched
        return new

    def _entries(self, session_id: str) -> dict[date | None, Entry]:
        if not (session := self.sessions.get(session_id)):
            return {}
        job, replies = self.lineage.job.get(session_id, ""), self.replies.get(session_id, ())
        return allocate(self.profile.name, session, job, replies, self.zone)

    def _daily_spend(self) -> _DailySpend:
        def build() -> _DailySpend:
            if isinstance(daily := self._daily, _DailySpend):
                return daily
            if daily:
                return daily[0]._daily_spend_after(daily[0]._daily_spend(), self, daily[1])
            return self.without_sessions()._daily_spend_after(
                _DailySpend({}, Ledger(())), self, self.sessions
            )

        if not isinstance(daily := self._daily, _DailySpend):
            self._daily = daily = self.cache.get("daily", build)
        return daily

    def _daily_spend_after(
        self, daily: _DailySpend, new: "SessionTable", touched: Iterable[str]
    ) -> _DailySpend:
        edited: dict[date | None, dict[str, Entry]] = {}

        def entries_on(day: date | None) -> dict[str, Entry]:
            if day not in edited:
                edited[day] = dict(daily.days[day].entries) if day in daily.days else {}
            return edited[day]

        for name in touched:
            before, after = self._entries(name), new._entries(name)
            if before != after:
                for day in before:
                    del entries_on(day)[name]
                for day, entry in after.items():
                    entries_on(day)[name] = entry
        days = {**daily.days, **{day: Day(day, entries) for day, entries in edited.items()}}
        return _DailySpend(days, Ledger(days.values())) if edited else daily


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
