"""Chats, each compression chain as one record."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from hermes.portal.domains.sessions.secrets import flagged_sessions
from hermes.portal.domains.sessions.selection import Selection
from hermes.portal.domains.shared.session_records import (
    Held,
    blanked,
    cost_field,
    named,
    titles,
    unknown_keys,
)
from hermes.portal.model import Collection, Field, Record
from hermes.portal.readers.session_rows import Session
from hermes.portal.readers.spend import Spend, total
from hermes.portal.text.urls import url


def _chain(held: Held) -> list[Session]:
    return held.table.chain(held.session.id)


def _spend(chain: Sequence[Session]) -> Spend:
    return total(each.spend for each in chain)


def _last_active(chain: Sequence[Session]) -> float | None:
    return max(each.last_active or 0 for each in chain) or None


_SORT_KEYS: dict[str, Callable[[Held], Any]] = {
    "title": lambda held: held.session.title or None,
    "profile": lambda held: held.table.profile.name,
    "source": lambda held: held.session.source,
    "messages": lambda held: sum(each.messages for each in _chain(held)),
    "total_tokens": lambda held: _spend(_chain(held)).total_tokens,
    "estimated_cost_usd": lambda held: _spend(_chain(held)).cost,
    "last_active_at": lambda held: _last_active(_chain(held)),
}


def conversations(selection: Selection, notes: Sequence[str]) -> Collection:
    context, labelled = selection.context, selection.labelled

    def records(page: Sequence[Held]) -> list[Record]:
        flagged = {table: flagged_sessions(context, table) for table in selection.tables}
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
        selection.conversations().sortable(_SORT_KEYS).map(records),
        f"{'archived chats' if archived else 'chats that are not archived'}, a compression chain"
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
        Field("source", "Source", named(last.source)),
        Field("model", "Model", named(last.model), column=not labelled),
        Field("messages", "Messages", sum(each.messages for each in chain), "count"),
        Field("total_tokens", "Tokens", spend.total_tokens, "tokens"),
        cost_field(spend),
        Field("last_active_at", "Last active", _last_active(chain), "time"),
        Field("started_at", "Started", chain[0].started_at, "time", column=False),
        Field("parts", "Parts", len(chain), "count", column=False),
    ]
    badges = [
        f"{len(chain)} parts" if len(chain) > 1 else "",
        "archived" * last.archived,
        "holds a secret" * flagged,
        "implausible cost" * any(each.spend.implausible for each in chain),
    ]
    href = url("sessions", last.id, profile=None if is_default else profile)
    return Record(last.id, title, "", badges, blanked(fields, unknown), href=href)
