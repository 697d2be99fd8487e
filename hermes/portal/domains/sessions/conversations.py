"""Chats, each compression chain as one record."""

from collections.abc import Sequence
from functools import lru_cache

from hermes.portal.domains.parts import Column
from hermes.portal.domains.sessions.selection import Selection
from hermes.portal.domains.shared.session_records import (
    SessionRow,
    blanked,
    fields_of,
    named,
    sort_keys,
    sortable,
    titles,
    unknown_keys,
)
from hermes.portal.model import Collection, Field, Record
from hermes.portal.readers.state_db.exposed_secrets import flagged_sessions
from hermes.portal.readers.state_db.lineage import COUNTED
from hermes.portal.readers.state_db.session_rows import Session
from hermes.portal.readers.state_db.spend import Spend, total
from hermes.portal.text.urls import url


def _spend(chain: Sequence[Session]) -> Spend:
    return total(each.spend for each in chain)


_COLUMNS: tuple[Column[tuple[Session, ...]], ...] = (
    Column("source", "Source", lambda chain: named(chain[-1].source)),
    Column("model", "Model", lambda chain: named(chain[-1].model)),
    Column("messages", "Messages", lambda chain: sum(e.messages for e in chain), "count"),
    Column("total_tokens", "Tokens", lambda chain: _spend(chain).total_tokens, "tokens"),
    Column("estimated_cost_usd", "Cost", lambda chain: _spend(chain).cost, "money"),
    Column(
        "last_active_at",
        "Last active",
        lambda chain: max(e.last_active or 0 for e in chain) or None,
        "time",
    ),
    Column("started_at", "Started", lambda chain: chain[0].started_at, "time"),
    Column("parts", "Parts", len, "count"),
)
_SORT_KEYS = sort_keys(_COLUMNS, lambda row: tuple(row.table.chain(row.session.id)))


def conversations(selection: Selection, notes: Sequence[str]) -> Collection:
    context, labelled = selection.context, selection.labelled

    def records(page: Sequence[SessionRow]) -> list[Record]:
        flagged = {e: flagged_sessions(context, e.without_sessions()) for e in selection.tables}
        unknown = unknown_keys(selection.tables)
        found = []
        for (table, session), title in zip(page, titles(context, page), strict=True):
            chain, name, marked = tuple(table.chain(session.id)), table.profile.name, flagged[table]
            is_flagged = bool(marked) and any(each.id in marked for each in chain)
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
        if field.key in COUNTED and len(names := {getattr(e, field.key): 0 for e in chain}) > 1:
            fields[at] = field._replace(shown=", ".join(names))
    badges = [
        f"{len(chain)} parts" if len(chain) > 1 else "",
        "archived" if last.archived else "",
        "holds a secret" if flagged else "",
        "implausible cost" if any(each.spend.implausible for each in chain) else "",
    ]
    href = url("sessions", last.id, profile=None if is_default else profile)
    return Record(last.id, title, "", badges, blanked(fields, unknown), href=href)
