"""Which sessions and conversations a request's filters leave, as lists and as counts."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from hermes.portal.domains.parts import Column
from hermes.portal.domains.shared.sessions import (
    SessionRow,
    blanked,
    cost_columns,
    fields_of,
    named,
    sort_keys,
    sortable,
    titles,
)
from hermes.portal.model import Collection, Count, Field, Paged, Record, merged, paged
from hermes.portal.query import Query, moments
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.store.lineage import COUNTED
from hermes.portal.store.message_scan import MessageCounts, scan_of
from hermes.portal.store.secrets import flagged_sessions
from hermes.portal.store.session_index import SessionTable, unknown_keys
from hermes.portal.store.session_rows import Session, filed_sessions
from hermes.portal.store.spend import UNKNOWN_NAME, Spend, total
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url

KINDS = {"chat": "Chats", "archived": "Archived", "subagent": "Subagents", "cron": "Cron runs"}
_LISTED_EVERY_SECONDS = 5
# Each figure's label and rule, and the collection and kind of the records behind it.
_FIGURES = {
    "conversations": ("Conversations", "A compressed chat counts once", "conversations", ""),
    "cron_runs": ("Cron runs", "Sessions that a job began", "sessions", "cron"),
    "subagents": ("Subagents", "Sessions that were given a task", "sessions", "subagent"),
    "archived": ("Archived", "Sessions of archived chats", "sessions", "archived"),
    "sessions": ("All sessions", "Every stored session", "sessions", ""),
    "messages": ("Messages", "Every stored message", "messages", ""),
}
_FOLDED = ("archived", "sessions", "messages")
_DEFAULT_LIST = "Sessions with no parent, branches and resets; cron runs too, archived ones not"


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
            self._key("rows", table),
            lambda: [name for name in every if matches(table.sessions[name])],
        )

    def chats(self, table: SessionTable) -> Sequence[tuple[float, str]]:
        """The chats of which some link matches, in the form of `SessionTable.chats`."""
        if not self.narrowed:
            return table.chats

        def derive() -> list[tuple[float, str]]:
            kind = "archived" if self.query.get("kind") == "archived" else "chat"
            own = (name for name in self.ids(table) if table.lineage.kind(name) == kind)
            return sorted({table.chat_key(name) for name in own})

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
            return paged(self.ids(table), lambda name: SessionRow(table, table.sessions[name]))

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
        return sum(table.sessions[name].messages for name in self.ids(table))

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


def only_in_files(context: Context, table: SessionTable) -> str:
    folder = table.path.parent / "sessions"

    def note() -> str:
        try:
            lost = [name for name in filed_sessions(folder) if name not in table.sessions]
        except Unreadable as error:
            return "" if error.missing else f"{folder}: {error.cause}."
        if not lost:
            return ""
        return (
            f"{plural(len(lost), 'chat is', 'chats are')} only in `{folder}/session_*.json`, such"
            f" as {max(lost)}. The portal lists and counts only what is in state.db."
        )

    return context.cache.get(("filed", folder), note, max_age=_LISTED_EVERY_SECONDS)


def overview(selection: Selection, notes: Sequence[str]) -> Collection:
    tables, counts = selection.tables, selection.counts()
    # A tile sets Kind itself, so it counts what the other filters leave.
    kinds = selection.counts(without="kind") if selection.query.get("kind") else counts
    rows, listed = sum(counts["kind", kind] for kind in KINDS), counts["listed", ""]
    providers = {name for key, name in counts if key == "provider"}
    values = {
        "conversations": sum(len(selection.chats(table)) for table in tables),
        "cron_runs": kinds["kind", "cron"],
        "subagents": kinds["kind", "subagent"],
        "archived": kinds["kind", "archived"],
        "sessions": rows,
        "messages": _sum(map(selection.messages, tables)),
    }
    scans = [
        scan_of(selection.context, table.without_sessions(), MessageCounts) for table in tables
    ]
    counted = all(scan.caught_up_once for scan in scans)
    indexed = _sum(scan.indexed for scan in scans) if counted else None
    tools = _sum(scan.tool_messages for scan in scans) if counted else None
    hermes = Field(
        "listed_by_hermes", "Listed by Hermes", listed, "count", "", False, _DEFAULT_LIST
    )
    return Collection(
        Count(rows, "sessions: chats, continuations, subagents and cron runs"),
        extra_counts=[
            Count(values["messages"], "messages"),
            Count(indexed, "indexed messages, whatever the filters"),
            Count(tools, "tool messages, whatever the filters"),
            Count(len(providers - {UNKNOWN_NAME}), "providers"),
            Count(listed, "sessions in Hermes's own default list"),
        ],
        metrics=[*(_figure(key, value, selection.query) for key, value in values.items()), hermes],
        notes=notes,
    )


def _figure(key: str, value: int | None, query: Query) -> Field:
    label, hint, collection, kind = _FIGURES[key]
    href = query.where(kind=kind or query.get("kind")).url("/sessions", collection=collection)
    return Field(key, label, value, "count", href, hint=hint, folded=key in _FOLDED)


def _sum(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else sum(filter(None, known))


def _spend(chain: tuple[Session, ...]) -> Spend:
    return total(part.spend for part in chain)


_COLUMNS: tuple[Column[tuple[Session, ...]], ...] = (
    Column("source", "Source", lambda chain: named(chain[-1].source)),
    Column("model", "Model", lambda chain: named(chain[-1].model)),
    Column("messages", "Messages", lambda chain: sum(part.messages for part in chain), "count"),
    Column("total_tokens", "Tokens", lambda chain: _spend(chain).total_tokens, "tokens"),
    *cost_columns(_spend),
    Column(
        "last_active_at",
        "Last active",
        lambda chain: max(part.last_active or 0 for part in chain) or None,
        "time",
    ),
    Column("started_at", "Started", lambda chain: chain[0].started_at, "time"),
    Column("parts", "Parts", len, "count"),
)
_SORT_KEYS = sort_keys(_COLUMNS, lambda row: tuple(row.table.chain(row.session.id)))


def conversations(selection: Selection, notes: Sequence[str]) -> Collection:
    context, labelled = selection.context, selection.labelled

    def records(page: Sequence[SessionRow]) -> list[Record]:
        flagged = {
            table: flagged_sessions(context, table.without_sessions()) for table in selection.tables
        }
        unknown = unknown_keys(selection.tables)
        found = []
        for (table, session), title in zip(page, titles(context, page), strict=True):
            chain, name, marked = tuple(table.chain(session.id)), table.profile.name, flagged[table]
            is_flagged = bool(marked) and any(part.id in marked for part in chain)
            is_default = name == context.default_profile
            found.append(_record(chain, title, name, labelled, is_default, is_flagged, unknown))
        return found

    archived = selection.query.get("kind") == "archived"
    return Collection.of(
        sortable(context, selection.conversations(), _SORT_KEYS).map(records),
        f"{'archived chats' if archived else 'chats that are not archived'}, a compressed chat"
        " as one, without subagents and cron runs; newest activity first",
        heading="Conversation",
        notes=notes,
        empty="No chats yet. Start one with `hermes`, and it appears here.",
    )


# Kept by value, so a chat that has not changed is masked and drawn once.
@lru_cache(maxsize=512)
def _record(
    chain: tuple[Session, ...],
    title: str,
    profile: str,
    labelled: bool,
    is_default: bool,
    flagged: bool,
    unknown: frozenset[str],
) -> Record:
    last, spend = chain[-1], _spend(chain)
    fields = [
        Field("profile", "Profile", profile, column=labelled),
        *fields_of(_COLUMNS, chain, spend, "started_at", "parts"),
    ]
    # A filter matches any part of a chain, so the row names them all.
    for at, field in enumerate(fields):
        if (
            field.key in COUNTED
            and len(names := {getattr(part, field.key): 0 for part in chain}) > 1
        ):
            fields[at] = field._replace(shown=", ".join(names))
    badges = [
        f"{len(chain)} parts" if len(chain) > 1 else "",
        "archived" if last.archived else "",
        "holds a secret" if flagged else "",
        "implausible cost" if any(part.spend.implausible for part in chain) else "",
    ]
    href = url("sessions", last.id, profile=None if is_default else profile)
    return Record(last.id, title, "", badges, blanked(fields, unknown), href=href)
