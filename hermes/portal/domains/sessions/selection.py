"""Which sessions and conversations a request's filters leave."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hermes.portal.domains.shared.session_records import SessionRow
from hermes.portal.paging import Paged, merged, paged
from hermes.portal.query import Query, moments
from hermes.portal.readers.state_db.lineage import COUNTED
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.sources.context import Context

KINDS = {"chat": "Chats", "archived": "Archived", "subagent": "Subagents", "cron": "Cron runs"}


@dataclass(frozen=True)
class Selection:
    context: Context
    tables: Sequence[SessionTable]
    query: Query

    @property
    def narrowed(self) -> bool:
        return any(key != "profile" for key in self.query.filters)

    @property
    def labelled(self) -> bool:
        return self.query.get("profile") == "*"

    def ids(self, table: SessionTable) -> Sequence[str]:
        """The matching rows, newest first."""
        every = table.lineage.newest_first
        if not self.narrowed:
            return every
        matches = self._test(table)
        return table.cache.get(
            self._key("rows", table), lambda: [e for e in every if matches(table.sessions[e])]
        )

    def chats(self, table: SessionTable) -> Sequence[tuple[float, str]]:
        """The chats of which some link matches, in the form of `SessionTable.chats`."""
        if not self.narrowed:
            return table.chats

        def derive() -> list[tuple[float, str]]:
            kind = "archived" if self.query.get("kind") == "archived" else "chat"
            own = (each for each in self.ids(table) if table.lineage.kind(each) == kind)
            return sorted({table.chat_key(each) for each in own})

        return table.cache.get(self._key("chats", table), derive)

    def counts(self, without: str = "") -> Counter[tuple[str, str]]:
        """`Lineage.count` of the matching rows, as if one filter were not set."""
        own = Selection(self.context, self.tables, self.query.where(**{without: ""}))
        return sum(map(own._counts, self.tables), Counter[tuple[str, str]]())

    def _counts(self, table: SessionTable) -> Counter[tuple[str, str]]:
        if not self.narrowed:
            return table.lineage.counts
        key = self._key("counts", table)
        return table.cache.get(key, lambda: table.lineage.count(self.ids(table)))

    def rows(self) -> Paged[SessionRow]:
        def own(table: SessionTable) -> Paged[SessionRow]:
            return paged(self.ids(table), lambda each: SessionRow(table, table.sessions[each]))

        return merged([*map(own, self.tables)], lambda held: -(held.session.started_at or 0))

    def conversations(self) -> Paged[SessionRow]:
        def own(table: SessionTable) -> Paged[tuple[float, SessionRow]]:
            return paged(
                self.chats(table), lambda key: (key[0], SessionRow(table, table.sessions[key[1]]))
            )

        ranked = merged([*map(own, self.tables)], lambda pair: pair[0])
        return ranked.map(lambda page: [held for _, held in page])

    def messages(self, table: SessionTable) -> int | None:
        if not self.narrowed or table.facts.messages is None:
            return table.facts.messages
        return sum(table.sessions[each].messages for each in self.ids(table))

    def _key(self, name: str, table: SessionTable) -> tuple[object, ...]:
        filters = (pair for pair in self.query.pairs() if pair[0] != "profile")
        return name, moments(self.query, table.zone, self.context.now()), *filters

    def _test(self, table: SessionTable) -> Callable[[Session], bool]:
        query, lineage = self.query, table.lineage
        exact = [(key, query.get(key)) for key in COUNTED if query.get(key)]
        job, kind = query.get("job"), query.get("kind")
        span = moments(query, table.zone, self.context.now())

        def matches(session: Session) -> bool:
            for key, value in exact:
                if getattr(session, key) != value:
                    return False
            if job and lineage.job.get(session.id) != job:
                return False
            return (not span or overlaps(session, span)) and (
                not kind or lineage.kind(session.id) == kind
            )

        return matches


def rows_lead(query: Query) -> bool:
    """These filters leave no chats, so the list of all sessions comes first."""
    return bool(query.get("job") or {query.get("kind"), query.get("source")} & {"cron", "subagent"})


def overlaps(session: Session, span: tuple[float, float]) -> bool:
    began = session.started_at or session.first_message_at
    return began is not None and began < span[1] and max(began, session.last_active or 0) >= span[0]
