"""The rival answers to "how many sessions?", side by side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hermes.portal.domains.sessions.selection import Selection
from hermes.portal.model import Collection, Count, Field
from hermes.portal.readers.state_db.message_counts import MessageCounts
from hermes.portal.readers.state_db.message_scan import scan_of
from hermes.portal.readers.state_db.spend import UNKNOWN_NAME
from hermes.portal.text.urls import with_query

# Each figure's label and rule, and the collection and kind of the records behind it.
_FIGURES = {
    "conversations": ("Conversations", "A chain counts once", "conversations", ""),
    "cron_runs": ("Cron runs", "Rows that a job began", "sessions", "cron"),
    "subagents": ("Subagents", "Delegated rows", "sessions", "subagent"),
    "archived": ("Archived", "Rows of archived chats", "sessions", "archived"),
    "sessions": ("All sessions", "Every row of sessions", "sessions", ""),
    "messages": ("Messages", "Every row of messages", "messages", ""),
}
_DEFAULT_LIST = "Rows with no parent, branches and resets; cron runs too, archived ones not"


def overview(selection: Selection, notes: Sequence[str]) -> Collection:
    tables, kinds, listed, providers = selection.tables, Counter[str](), 0, set[str]()
    for table in tables:
        lineage = table.lineage
        if selection.narrowed:
            own = [table.sessions[each] for each in selection.ids(table)]
            kinds.update(lineage.kind(each.id) for each in own)
            listed += sum(map(lineage.is_listed, own))
            providers.update(each.provider for each in own)
        else:
            kinds.update(lineage.rows_by_kind)
            listed += lineage.listed_by_hermes
            providers.update(lineage.tallies["provider"])
    values = {
        "conversations": sum(len(selection.chats(table)) for table in tables),
        "cron_runs": kinds["cron"],
        "subagents": kinds["subagent"],
        "archived": kinds["archived"],
        "sessions": kinds.total(),
        "messages": _sum(map(selection.messages, tables)),
    }
    scans = [scan_of(selection.context, table, MessageCounts) for table in tables]
    counted = all(each.caught_up_once for each in scans)
    indexed = _sum(each.indexed for each in scans) if counted else None
    tools = _sum(each.tool_messages for each in scans) if counted else None
    filters = tuple(selection.query.pairs())
    hermes = Field(
        "listed_by_hermes", "Listed by Hermes", listed, "count", "", False, _DEFAULT_LIST
    )
    return Collection(
        Count(kinds.total(), "rows of sessions: chats, continuations, subagents and cron runs"),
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
