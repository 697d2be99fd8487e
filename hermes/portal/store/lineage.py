"""Tell the four meanings of `parent_session_id` apart, and group rows into conversations."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

from hermes.portal.store.session_rows import Session
from hermes.portal.text.search_words import folded

V = TypeVar("V")

COUNTED = ("source", "model", "provider")
_RESET_REASONS = (
    *("session_reset", "session_switch", "idle", "daily", "suspended", "resume_pending_expired"),
)
_counted_by = attrgetter("marker", "archived", *COUNTED)
_WORKS_FOR_PARENT = ("subagent", "continuation")
_RACE_SECONDS = 5  # newer releases may open a continuation just before they close its parent


class Lineage:
    """How the sessions of one store relate. It depends only on each one's `place`."""

    def __init__(self, sessions: Mapping[str, Session], marks_subagents: bool) -> None:
        self._sessions, self._marks_subagents = sessions, marks_subagents
        self.children: dict[str, list[str]] = {}
        with_parent = (session for session in sessions.values() if session.parent)
        for session in sorted(with_parent, key=attrgetter("rowid")):
            self.children.setdefault(session.parent, []).append(session.id)
        self.relation: dict[str, str] = {}
        self._next: dict[str, str] = {}
        for parent_id, ids in self.children.items():
            self._relate(
                sessions.get(parent_id), [sessions[child] for child in ids], marks_subagents
            )
        self.chains = {link: chain for chain in self._long_chains() for link in chain}
        self.job: dict[str, str] = {}
        self.runs: dict[str, list[str]] = {}
        self.newest_first = sorted(sessions, key=self._order)
        runs = (session.id for session in sessions.values() if session.job)
        for name in sorted(runs, key=self._order):
            self.runs.setdefault(job := sessions[name].job, []).append(name)
            self.job.update(dict.fromkeys(self.descendants(name), job))

    def _order(self, session_id: str) -> tuple[float, str]:
        return -(self._sessions[session_id].started_at or 0), session_id

    def relatives(self, ids: Iterable[str]) -> set[str]:
        """These ids, which need not exist, and every session above or beneath one of them."""
        found, waiting = set[str](), list(ids)
        while waiting:
            if (name := waiting.pop()) and name not in found:
                found.add(name)
                waiting += self.children.get(name, ())
                waiting += [self._sessions[name].parent] if name in self._sessions else []
        return found

    def updated(self, sessions: Mapping[str, Session], family: Collection[str]) -> "Lineage":
        """The lineage of `sessions`, which differ from ours only among these `relatives`."""
        before, after = (
            Lineage({name: own[name] for name in family if name in own}, self._marks_subagents)
            for own in (self._sessions, sessions)
        )
        new = copy(self)
        new._sessions = sessions
        if "_titles" in vars(self):
            new._titles = _patched(self._titles, before._titles, after._titles)
        new.children = _patched(self.children, before.children, after.children)
        new.relation = _patched(self.relation, before.relation, after.relation)
        new.chains = _patched(self.chains, before.chains, after.chains)
        new.job = _patched(self.job, before.job, after.job)
        new.newest_first = self.newest_first.copy()
        for name in before.newest_first:
            del new.newest_first[bisect_left(new.newest_first, self._order(name), key=self._order)]
        for name in after.newest_first:
            insort(new.newest_first, name, key=new._order)
        new.runs = dict(self.runs)
        for job in {*before.runs, *after.runs}:
            others = [run for run in new.runs.pop(job, ()) if run not in family]
            if own := sorted([*others, *after.runs.get(job, ())], key=new._order):
                new.runs[job] = own
        new.counts = self.counts - before.counts + after.counts
        if before.odd or after.odd:
            vars(new).pop("odd", None)
        return new

    def chain(self, session_id: str) -> tuple[str, ...]:
        """The links of its compression chain, first to last; most sessions are alone in theirs."""
        return self.chains.get(session_id) or (session_id,)

    def kind(self, session_id: str) -> str:
        """One of `chat`, `archived`, `subagent` and `cron`; a whole chain is of one kind."""
        chain = self.chains.get(session_id)
        first = self._sessions[chain[0] if chain else session_id]
        if "subagent" in (self.relation.get(first.id), first.marker, first.source):
            return "subagent"
        if first.source == "cron":
            return "cron"
        return "archived" if (self._sessions[chain[-1]] if chain else first).archived else "chat"

    @cached_property
    def counts(self) -> Counter[tuple[str, str]]:
        return self.count(self._sessions)

    def count(self, ids: Iterable[str]) -> Counter[tuple[str, str]]:
        """Rows by kind, source, model and provider, as ("model", name); chats as ("chat model",
        name); and as ("listed", "") those in Hermes's own list."""
        names = list(ids)
        own = list(map(self._sessions.__getitem__, names))
        # Outside a chain, sessions that are alike in these count alike, so one stands for all.
        chains = (chain and chain[0] for chain in map(self.chains.get, names))
        relations = map(self.relation.get, names)
        alike = list(zip(chains, relations, map(_counted_by, own), strict=True))
        samples, found = dict(zip(alike, own, strict=True)), Counter[tuple[str, str]]()
        seen = set()
        for group, size in Counter(alike).items():
            sample, chain = samples[group], group[0]
            found["kind", kind := self.kind(sample.id)] += size
            found["listed", ""] += size * self.is_listed(sample)
            for key in COUNTED:
                found[key, name := getattr(sample, key)] += size
                if kind == "chat" and not (chain and (chain, key, name) in seen):
                    found[f"chat {key}", name] += 1 if chain else size
                    seen.add((chain, key, name))
        return +found

    def is_listed(self, session: Session) -> bool:
        """Whether Hermes's default list shows it."""
        leads = not session.parent or self.relation[session.id] in ("branch", "reset")
        return leads and session.marker != "subagent" and not session.archived

    @cached_property
    def odd(self) -> dict[str, list[str]]:
        """For each column, the sessions whose value in it makes no sense."""
        found: dict[str, list[str]] = {}
        for session in self._sessions.values():
            for column in session.odd:
                found.setdefault(column, []).append(session.id)
        return found

    def titled(self, words: tuple[str, ...]) -> list[str]:
        """The sessions whose title holds all these folded words, newest first."""
        found = self._titles if words else {}
        for word in words:
            found = {name: title for name, title in found.items() if word in title}
        return [name for name in self.newest_first if name in found] if found else []

    @cached_property
    def _titles(self) -> dict[str, str]:
        return {name: folded(session.title) for name, session in self._sessions.items()}

    def descendants(self, session_id: str) -> Iterator[str]:
        """The session, then all beneath it, depth first. A loop of parents ends."""
        seen, stack = set(), [session_id]
        while stack:
            if (name := stack.pop()) not in seen:
                seen.add(name)
                yield name
                stack += reversed(self.children.get(name, ()))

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
        while self.relation.get(session_id := self.chain(session_id)[0]) in _WORKS_FOR_PARENT:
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


def _patched(whole: dict[str, V], before: dict[str, V], after: dict[str, V]) -> dict[str, V]:
    if before == after:
        return whole
    new = whole | after
    for key in before.keys() - after.keys():
        del new[key]
    return new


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
