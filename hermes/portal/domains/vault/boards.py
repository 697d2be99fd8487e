"""Kanban boards: the list of them, and one drawn as lanes."""

import re
from collections import Counter

from hermes.portal.domains.vault.links import targets_in
from hermes.portal.domains.vault.lists import task_title
from hermes.portal.domains.vault.selection import Selection
from hermes.portal.model import Collection, Count, Field, Link, Record, Status
from hermes.portal.paging import paged
from hermes.portal.query import DEFAULT_LIMIT
from hermes.portal.readers.vault.notes import Note, Vault
from hermes.portal.text.mask import preview
from hermes.portal.text.note_boards import Board, Card
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url
from hermes.portal.text.wiki_links import links_in

_CARDS = "cards in the board's lanes, without archived ones"
_NO_BOARD = "A board is a note with the property kanban-plugin, or the tag kanban."
_DATE = re.compile(r"@\{(\d{4}-\d\d-\d\d)\}")


def first_board(own: Selection) -> Collection:
    if not own.boards:
        return Collection(Count(0, _CARDS), display="lanes", empty=f"There is none. {_NO_BOARD}")
    note = own.boards[0]
    among = f", the first of {len(own.boards):,} boards" if len(own.boards) > 1 else ""
    return board_lanes(own.vault, note, f"From {note.path}{among}.")


def board_lanes(vault: Vault, note: Note, description: str = "") -> Collection:
    board = note.board or Board((), ())
    names = _lane_names(board)
    placed = [
        (name, card) for name, lane in zip(names, board.lanes, strict=True) for card in lane.cards
    ]
    sizes = [
        Count(len(lane.cards), f"in {name}") for name, lane in zip(names, board.lanes, strict=True)
    ]
    notes = [
        f"{lane.title} holds {plural(len(lane.cards), 'card')}, over its limit of {lane.limit}."
        for lane in board.lanes
        if lane.limit and len(lane.cards) > lane.limit
    ]
    if len(placed) > DEFAULT_LIMIT:
        whole = ", ".join(f"{size.text} {size.definition}" for size in sizes)
        notes.append(f"Each lane counts the cards on this page. The whole board has {whole}.")
    return Collection.of(
        paged(placed, lambda pair: _card_record(vault, note, *pair)),
        _CARDS,
        description=description,
        display="lanes",
        lanes=names,
        notes=notes,
        extra_counts=[
            Count(sum(card.is_open for card in board.cards), "open, by Status or else by checkbox"),
            Count(len(board.archive), "archived"),
            *sizes,
        ],
        empty="This board has no cards.",
    )


def boards_collection(own: Selection) -> Collection:
    def record(note: Note) -> Record:
        board, href = note.board or Board((), ()), url("vault", note.path)
        fields = [
            Field("lanes", "Lanes", len(board.lanes), "count"),
            Field("cards", "Cards", len(board.cards), "count", href),
            Field("open", "Open", sum(card.is_open for card in board.cards), "count"),
            Field("archived", "Archived", len(board.archive), "count"),
            Field("modified", "Changed", note.modified, "time", column=False),
        ]
        return Record(note.path, note.name, note.folder, fields=fields, href=href)

    return Collection.of(
        paged(own.boards, record), "notes that are Kanban boards", heading="Board", empty=_NO_BOARD
    )


def _lane_names(board: Board) -> list[str]:
    """The renderer groups cards by name, so lanes with one title are numbered."""
    seen: Counter[str] = Counter()
    names = []
    for lane in board.lanes:
        title = task_title(lane.title)
        seen[title] += 1
        names.append(title if seen[title] == 1 else f"{title} · {seen[title]}")
    return names


def _card_record(vault: Vault, note: Note, lane: str, card: Card) -> Record:
    def addresses(text: str) -> dict[str, str]:
        paths = {
            each.written: vault.resolver.resolve(each.target, note.path) for each in links_in(text)
        }
        return {written: url("vault", path) for written, path in paths.items() if path}

    date = _DATE.search(card.text)
    word = preview(card.status, 40) or ("open" if card.is_open else "done")
    return Record(
        f"{note.path}:{card.line}",
        task_title(_DATE.sub("", card.text, 1)),
        group=lane,
        status=Status(word, "info" if card.is_open else "ok"),
        body=card.details,
        format="markdown",
        targets=targets_in(vault, note.path, links_in(card.details)),
        links=[Link(href, written) for written, href in addresses(card.text).items()],
        href=url("vault", note.path),
        fields=[
            Field("date", "Date", date[1] if date else None),
            Field("lane", "Lane", lane, column=False),
            Field("open", "Open", card.is_open, column=False),
            Field("status", "Status", card.status or None, column=False),
            Field("checkbox", "Checkbox", card.box or None, column=False),
        ],
    )
