"""Messages across sessions: the newest ones, and the record that stands for one in a list."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.sessions.selection import Selection
from hermes.portal.domains.sessions.turns import message_query
from hermes.portal.domains.shared.session_records import SessionRow, titles
from hermes.portal.fts import said
from hermes.portal.model import Collection, Field, Record
from hermes.portal.paging import Paged, merged
from hermes.portal.readers.state_db.messages import (
    Message,
    Row,
    newest_messages,
    parse_message,
    read_rows,
)
from hermes.portal.readers.state_db.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database
from hermes.portal.sources.store import Store
from hermes.portal.text.mask import MARGIN, preview

_PREVIEW = 160
_KEPT_CHARACTERS = 50_000


class Pointer(NamedTuple):
    table: SessionTable
    id: int
    at: float = 0.0


class Located(NamedTuple):
    table: SessionTable
    message: Message
    title: str  # of its session
    href: str


def message_href(context: Context, profile: str, message: Message, mark: str = "") -> str:
    page = context.href("sessions", message.session_id, profile, mark=mark or None)
    path, _, rest = page.partition("?")
    return f"{path}?{message_query(message)}{rest and '&'}{rest}#message-{message.id}"


def locate(
    context: Context, page: Sequence[Pointer], longest: int | None = None, mark: str = ""
) -> list[Located]:
    """Read the messages, with their sessions' titles. One that has just gone is left out."""
    messages: dict[tuple[SessionTable, int], Message] = {}
    for table in {each.table for each in page}:
        ids = [each.id for each in page if each.table is table]
        rows = _rows(context.store(table.path), ids, longest)
        messages |= {(table, row[0]): parse_message(row) for row in rows}
    found = [(each.table, messages[each[:2]]) for each in page if each[:2] in messages]
    owners = {(table, m.session_id) for table, m in found if m.session_id in table.sessions}
    held = [SessionRow(table, table.sessions[each]) for table, each in owners]
    names = {(e.table, e.session.id): t for e, t in zip(held, titles(context, held), strict=True)}
    return [
        Located(
            table,
            message,
            title,
            message_href(context, table.profile.name, message, mark),
        )
        if (title := names.get((table, message.session_id)))
        else Located(table, message, "A session that is gone", "")
        for table, message in found
    ]


def _rows(store: Store, ids: Sequence[int], longest: int | None) -> list[Row]:
    key, read = (tuple(ids), longest), partial(read_rows, ids=ids, longest=longest)
    rows = store.cache.get(key, lambda: store.read(read), version=store.token())
    if sum(len(cell) for row in rows for cell in row if isinstance(cell, str)) > _KEPT_CHARACTERS:
        store.cache.drop(key)
    return rows


def message_fields(each: Located, labelled: bool) -> list[Field]:
    message = each.message
    return [
        Field("profile", "Profile", each.table.profile.name, column=labelled),
        Field("session", "Session", message.session_id, column=False),
        Field("message", "Message", message.id, column=False),
        Field("role", "Role", message.role),
        Field("state", "State", message.state, column=False),
        Field("at", "When", message.at, "time"),
    ]


def recent_messages(selection: Selection) -> Collection:
    def records(page: Sequence[Pointer]) -> list[Record]:
        return [
            Record(
                f"message-{each.message.id}",
                each.title,
                preview(said(each.message), _PREVIEW),
                [] if each.message.state == "live" else [each.message.state],
                message_fields(each, selection.labelled),
                href=each.href,
            )
            for each in locate(selection.context, page, _PREVIEW * 4 + MARGIN)
        ]

    pointers = merged([_newest(selection, table) for table in selection.tables], lambda e: -e.at)
    definition = "messages" + (" in the matching sessions" if selection.narrowed else "")
    return Collection.of(
        pointers.map(records), f"{definition}, newest first", heading="Message", empty="None yet."
    )


def _newest(selection: Selection, table: SessionTable) -> Paged[Pointer]:
    if (count := selection.messages(table)) is None:
        raise Unreadable(table.path, "it has no table messages")
    sessions = list(selection.ids(table)) if selection.narrowed else None
    # Where each page ended, so that an export never skips over what it has already read.
    resumes = {0: table.facts.last_message + 1}

    def read(offset: int, limit: int, db: Database) -> list[Pointer]:
        start = offset if offset in resumes else 0
        rows = newest_messages(db, resumes[start], offset - start, limit, sessions, count)
        return [Pointer(table, *row) for row in rows]

    def fetch(offset: int, limit: int) -> list[Pointer]:
        page = selection.context.store(table.path).read(partial(read, offset, limit))
        if page:
            resumes[offset + len(page)] = page[-1].id
        return page

    return Paged(count, fetch)
