"""Tell the four meanings of `parent_session_id` apart, and group rows into conversations."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.sources.cache import Cache
from hermes.portal.text.search_words import folded

_RUN_ID = re.compile(r"cron_(.+)_\d{8}_\d{6}")
_RESET_REASONS = (
    *("session_reset", "session_switch", "idle", "daily", "suspended", "resume_pending_expired"),
)
_RACE_SECONDS = 5  # newer releases may open a continuation just before they close its parent


class Lineage:
    """How the sessions of one store relate. It depends only on each one's `place`."""

    def __init__(self, sessions: Mapping[str, Session], marks_subagents: bool) -> None:
        self._sessions = sessions
        self.children: dict[str, list[str]] = {}
        for each in sessions.values():
            if each.parent:
                self.children.setdefault(each.parent, []).append(each.id)
        self.relation: dict[str, str] = {}
        self._next: dict[str, str] = {}
        for parent_id, ids in self.children.items():
            self._relate(sessions.get(parent_id), [sessions[each] for each in ids], marks_subagents)
        self._chains = {link: chain for chain in self._long_chains() for link in chain}
        self._cache = Cache(4)
        self.job: dict[str, str] = {}
        self.runs: dict[str, list[str]] = {}
        for name in self.newest_first:
            if name.startswith("cron_") and not sessions[name].parent:
                self._add_run(name)

    @cached_property
    def newest_first(self) -> list[str]:
        sessions = self._sessions
        return sorted(sessions, key=lambda each: (-(sessions[each].started_at or 0), each))

    def chain(self, session_id: str) -> tuple[str, ...]:
        """The links of its compression chain, first to last; most sessions are alone in theirs."""
        return self._chains.get(session_id) or (session_id,)

    def kind(self, session_id: str) -> str:
        """One of `chat`, `archived`, `subagent` and `cron`; a whole chain is of one kind."""
        chain = self.chain(session_id)
        first = self._sessions[chain[0]]
        if "subagent" in (self.relation.get(first.id), first.marker, first.source):
            return "subagent"
        if first.source == "cron":
            return "cron"
        return "archived" if self._sessions[chain[-1]].archived else "chat"

    @cached_property
    def rows_by_kind(self) -> Counter[str]:
        return Counter(map(self.kind, self._sessions))

    @cached_property
    def listed_by_hermes(self) -> int:
        return sum(map(self.is_listed, self._sessions.values()))

    def is_listed(self, session: Session) -> bool:
        """Whether Hermes's default list shows it."""
        leads = not session.parent or self.relation[session.id] in ("branch", "reset")
        return leads and session.marker != "subagent" and not session.archived

    @cached_property
    def odd(self) -> dict[str, list[str]]:
        """For each column, the sessions whose value in it makes no sense."""
        found: dict[str, list[str]] = {}
        for each in self._sessions.values():
            for column in each.odd:
                found.setdefault(column, []).append(each.id)
        return found

    @cached_property
    def tallies(self) -> dict[str, Counter[str]]:
        """How many rows have each source, model and provider."""
        return {
            key: Counter(getattr(each, key) for each in self._sessions.values())
            for key in ("source", "model", "provider")
        }

    def titled(self, words: tuple[str, ...]) -> list[str]:
        """The sessions whose title holds all these folded words, newest first."""

        def find() -> list[str]:
            pairs = zip(self._folded_titles, self.newest_first, strict=True)
            found = [pair for pair in pairs if words[0] in pair[0]]
            for word in words[1:]:
                found = [pair for pair in found if word in pair[0]]
            return [each for _, each in found]

        return self._cache.get(words, find) if words else []

    @cached_property
    def _folded_titles(self) -> list[str]:
        titles = (self._sessions[each].title for each in self.newest_first)
        return [title if (plain := folded(title)) == title else plain for title in titles]

    def descendants(self, session_id: str) -> Iterator[str]:
        """The session, then all beneath it, depth first. A loop of parents ends."""
        seen, stack = set(), [session_id]
        while stack:
            if (each := stack.pop()) not in seen:
                seen.add(each)
                yield each
                stack += reversed(self.children.get(each, ()))

    def ancestor(self, session_id: str) -> str:
        seen = {session_id}
        while (
            parent := self._sessions[session_id].parent
        ) in self._sessions and parent not in seen:
            seen.add(session_id := parent)
        return session_id

    def owner(self, session_id: str) -> str:
        """The chat or cron run that a session works for, by the id of its last link."""
        seen = set()
        while self.relation.get(session_id) in ("subagent", "continuation"):
            seen.add(session_id)
            if (
                parent := self._sessions[session_id].parent
            ) in seen or parent not in self._sessions:
                break
            session_id = parent
        return self.chain(session_id)[-1]

    def _relate(self, parent: Session | None, children: Sequence[Session], marked: bool) -> None:
        candidates = []
        for child in children:
            relation = _stated_relation(parent, child)
            self.relation[child.id] = relation or "subagent"
            if not relation and parent and parent.end_reason == "compression":
                # Before subagents were marked, only its start tells one from a continuation.
                timely = _starts_after(parent, child, _RACE_SECONDS if marked else 0)
                if child.source != "tool" and (timely or marked):
                    compressed, still_open = child.end_reason == "compression", not child.ended_at
                    rank = (timely, compressed, still_open, child.last_active or 0)
                    candidates.append((rank, child.id))
        if parent and candidates:
            self._next[parent.id] = chosen = max(candidates)[1]
            self.relation[chosen] = "continuation"

    def _long_chains(self) -> Iterator[tuple[str, ...]]:
        # A loop of links has no first link, so its rows stay on their own.
        for first in self._next.keys() - self._next.values():
            chain = [first]
            while chain[-1] in self._next:
                chain.append(self._next[chain[-1]])
            yield tuple(chain)

    def _add_run(self, session_id: str) -> None:
        if match := _RUN_ID.match(session_id):
            self.runs.setdefault(match[1], []).append(session_id)
            self.job.update(dict.fromkeys(self.descendants(session_id), match[1]))


def _stated_relation(parent: Session | None, child: Session) -> str:
    if child.source == "subagent":
        return "subagent"
    if child.marker or parent is None:
        return child.marker
    if parent.end_reason == "branched" and _starts_after(parent, child, 0):
        return "branch"
    same_chat = child.chat and child.chat == parent.chat
    return "reset" if same_chat and parent.end_reason in _RESET_REASONS else ""


def _starts_after(parent: Session, child: Session, slack: float) -> bool:
    return not (parent.ended_at and child.started_at) or child.started_at >= parent.ended_at - slack
