"""Messages across sessions: the newest ones, and the record that stands for one in a list."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from hermes.portal.domains.sessions.selection import Selection
from hermes.portal.domains.shared.session_records import Held, titles
from hermes.portal.model import Collection, Field, Record
from hermes.portal.paging import Paged, merged
from hermes.portal.readers.messages import Message, Row, parse_message, read_rows
from hermes.portal.readers.session_index import SessionTable
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.schema import Database
from hermes.portal.sources.store import Store
from hermes.portal.text.mask import MARGIN, preview
from hermes.portal.text.times import epoch_time

_PREVIEW = 160
_KEPT_CHARACTERS = 50_000
_FEW_MESSAGES = 20_000  # up to here, finding them by session beats walking back through all


class Pointer(NamedTuple):
    table: SessionTable
    id: int
    at: float = 0.0


class Located(NamedTuple):
    table: SessionTable
    message: Message
    title: str  # of its session
    href: str


def message_href(context: Context, profile: str, session: str, message: int) -> str:
    return context.href("sessions", session, profile, message=message) + f"#message-{message}"


def locate(context: Context, page: Sequence[Pointer], longest: int | None = None) -> list[Located]:
    """Read the messages, with their sessions' titles. One that has just gone is left out."""
    messages: dict[tuple[SessionTable, int], Message] = {}
    for table in {each.table for each in page}:
        ids = [each.id for each in page if each.table is table]
        rows = _rows(context.store(table.path), ids, longest)
        messages |= {(table, row[0]): parse_message(row) for row in rows}
    found = [(each.table, messages[each[:2]]) for each in page if each[:2] in messages]
    owners = {(table, m.session_id) for table, m in found if m.session_id in table.sessions}
    held = [Held(table, table.sessions[each]) for table, each in owners]
    names = {(e.table, e.session.id): t for e, t in zip(held, titles(context, held), strict=True)}
    return [
        Located(
            table, message, title, message_href(context, table.profile.name, session, message.id)
        )
        if (title := names.get((table, session := message.session_id)))
        else Located(table, message, "A session that is gone", "")
        for table, message in found
    ]


def _rows(store: Store, ids: Sequence[int], longest: int | None) -> list[Row]:
    kept: list[Row] = store.remembered((tuple(ids), longest), list)
    rows = kept or store.read(partial(read_rows, ids=ids, longest=longest))
    if sum(len(cell) for row in rows for cell in row if isinstance(cell, str)) <= _KEPT_CHARACTERS:
        kept[:] = rows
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


def said(message: Message) -> str:
    """A message's text, and its tool calls."""
    calls = (f"{call.name} {call.arguments}" for call in message.calls)
    return " ".join(filter(None, (message.text, *calls))).replace("![](attachment)", "[image]")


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
    definition = "rows of messages" + " in the matching sessions" * selection.narrowed
    return Collection.of(
        pointers.map(records), f"{definition}, newest first", heading="Message", empty="None yet."
    )


def _newest(selection: Selection, table: SessionTable) -> Paged[Pointer]:
    if (count := selection.messages(table)) is None:
        raise Unreadable(table.path, "it has no table messages")
    where, values = "", []
    if selection.narrowed:
        by_index = "" if count <= _FEW_MESSAGES else "+"
        where = f"AND {by_index}session_id IN (SELECT value FROM json_each(?))"
        values = [json.dumps(list(selection.ids(table)))]
    # Where each page ended, so that an export never skips over what it has already read.
    resumes = {0: table.facts.last_message + 1}

    def read(offset: int, limit: int, db: Database) -> list[Pointer]:
        start = offset if offset in resumes else 0
        sql = f"SELECT rowid, {db.column('messages', 'timestamp')} FROM messages WHERE rowid < ?"
        rows = db.all(
            f"{sql} {where} ORDER BY rowid DESC LIMIT ? OFFSET ?",
            [resumes[start], *values, limit, offset - start],
        )
        return [Pointer(table, rowid, epoch_time(stamp) or 0) for rowid, stamp in rows]

    def fetch(offset: int, limit: int) -> list[Pointer]:
        page = selection.context.store(table.path).read(partial(read, offset, limit))
        if page:
            resumes[offset + len(page)] = page[-1].id
        return page

    return Paged(count, fetch)
