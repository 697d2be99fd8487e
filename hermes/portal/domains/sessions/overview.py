"""The rival answers to "how many sessions?", side by side."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from hermes.portal.domains.sessions.selection import KINDS, Selection
from hermes.portal.model import Collection, Count, Field
from hermes.portal.readers.state_db.message_counts import MessageCounts
from hermes.portal.readers.state_db.message_scan import scan_of
from hermes.portal.readers.state_db.spend import UNKNOWN_NAME
from hermes.portal.text.urls import with_query

# Each figure's label and rule, and the collection and kind of the records behind it.
_FIGURES = {
    "conversations": ("Conversations", "A compressed chat counts once", "conversations", ""),
    "cron_runs": ("Cron runs", "Sessions that a job began", "sessions", "cron"),
    "subagents": ("Subagents", "Sessions that were given a task", "sessions", "subagent"),
    "archived": ("Archived", "Sessions of archived chats", "sessions", "archived"),
    "sessions": ("All sessions", "Every stored session", "sessions", ""),
    "messages": ("Messages", "Every stored message", "messages", ""),
}
_DEFAULT_LIST = "Sessions with no parent, branches and resets; cron runs too, archived ones not"


def overview(selection: Selection, notes: Sequence[str]) -> Collection:
    tables, counts = selection.tables, selection.counts()
    # A tile sets Kind itself, so it counts what the other filters leave.
    kinds = selection.counts(without="kind") if selection.query.get("kind") else counts
    rows, listed = sum(counts["kind", each] for each in KINDS), counts["listed", ""]
    providers = {name for key, name in counts if key == "provider"}
    values = {
        "conversations": sum(len(selection.chats(table)) for table in tables),
        "cron_runs": kinds["kind", "cron"],
        "subagents": kinds["kind", "subagent"],
        "archived": kinds["kind", "archived"],
        "sessions": rows,
        "messages": _sum(map(selection.messages, tables)),
    }
    scans = [scan_of(selection.context, e.without_sessions(), MessageCounts) for e in tables]
    counted = all(each.caught_up_once for each in scans)
    indexed = _sum(each.indexed for each in scans) if counted else None
    tools = _sum(each.tool_messages for each in scans) if counted else None
    filters = tuple(selection.query.pairs())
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
        metrics=[*(_figure(key, value, filters) for key, value in values.items()), hermes],
        notes=notes,
    )


@lru_cache(maxsize=64)
def _figure(key: str, value: int | None, filters: tuple[tuple[str, str], ...]) -> Field:
    label, hint, collection, kind = _FIGURES[key]
    asked = dict(filters) | ({"kind": kind} if kind else {}) | {"collection": collection}
    return Field(key, label, value, "count", with_query("/sessions", asked.items()), hint=hint)


def _sum(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else sum(filter(None, known))
