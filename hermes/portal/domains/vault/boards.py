"""Kanban boards: the list of them, and one drawn as lanes."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

from hermes.portal.domains.parts import Part
from hermes.portal.domains.vault.links import resolved_links, targets_in
from hermes.portal.domains.vault.lists import line_record, title_words
from hermes.portal.domains.vault.selection import Selection
from hermes.portal.model import Collection, Count, Field, Record, Status, Tone
from hermes.portal.paging import paged
from hermes.portal.query import Query
from hermes.portal.readers.vault.notes import Note, Vault
from hermes.portal.text.markdown_notes import NoteTargets
from hermes.portal.text.mask import mask, preview
from hermes.portal.text.note_boards import Board, Card, Lane
from hermes.portal.text.numbers import plural
from hermes.portal.text.urls import url
from hermes.portal.text.wiki_links import links_in

_CARDS = "cards in the board's lanes, without archived ones"
_NO_BOARD = (
    "A board is a note with the property kanban-plugin, or with the tag kanban and checkboxes."
)
_TONES: dict[str, Tone] = {"done": "ok", "cancelled": "idle"}
_DATE = re.compile(r"@\{(\d{4}-\d\d-\d\d)\}")


def first_board(own: Selection, query: Query) -> Collection:
    if not own.boards:
        return Collection(Count(0, _CARDS), display="lanes", empty=f"There is none. {_NO_BOARD}")
    note = own.boards[0]
    among = f", the first of {len(own.boards):,} boards" if len(own.boards) > 1 else ""
    return _board_lanes(own.vault, note, query, f"From {note.path}{among}.")


def board_parts(vault: Vault, note: Note, query: Query) -> list[Part]:
    """The whole board, and the one lane that the query may ask for."""
    parts = [Part("kanban", "Board", partial(_board_lanes, vault, note, query))]
    for key, name, lane in _named_lanes(note):
        if key == query.collection:
            rows = paged(lane.cards, partial(_card_record, vault, note, name))
            build = partial(Collection.of, rows, "cards in this lane", display="cards")
            parts.append(Part(key, name, build))
    return parts


def _board_lanes(vault: Vault, note: Note, query: Query, description: str = "") -> Collection:
    board, lanes = note.board or Board((), ()), _named_lanes(note)
    placed = [(n, name, card) for _, name, lane in lanes for n, card in enumerate(lane.cards)]
    if not query.suffix:  # a page takes the top cards of every lane, so that none looks empty
        placed.sort(key=lambda each: each[0])
    return Collection.of(
        paged(placed, lambda each: _card_record(vault, note, each[1], each[2])),
        _CARDS,
        description=description,
        display="lanes",
        lanes=[name for _, name, _ in lanes],
        notes=[
            f"{name} holds {plural(len(lane.cards), 'card')}, over its limit of {lane.limit}."
            for _, name, lane in lanes
            if lane.limit and len(lane.cards) > lane.limit
        ],
        metrics=[
            Field(
                key, name, len(lane.cards), "count", url("vault", note.path, collection=key), False
            )
            for key, name, lane in lanes
        ],
        extra_counts=[
            Count(sum(card.is_open for card in board.cards), "open, by Status or else by checkbox"),
            Count(len(board.archive), "archived"),
            *(Count(len(lane.cards), f"in {name}") for _, name, lane in lanes),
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


def _named_lanes(note: Note) -> list[tuple[str, str, Lane]]:
    """Each lane's key and name. Cards are grouped by name, so lanes with one title are numbered."""
    seen: Counter[str] = Counter()
    named = []
    for number, lane in enumerate(note.board.lanes if note.board else (), 1):
        title = title_words(mask(lane.title), NoteTargets()) or "(no name)"
        seen[title] += 1
        name = title if seen[title] == 1 else f"{title} · {seen[title]}"
        named.append((f"lane-{number}", name, lane))
    return named


def _card_record(vault: Vault, note: Note, lane: str, card: Card) -> Record:
    date, links = _DATE.search(card.text), links_in(card.text)
    targets = targets_in(vault, note.path, [*links, *links_in(card.details)])
    return replace(
        line_record(vault, note, card.line, _DATE.sub("", card.text, 1)),
        group=lane,
        status=Status(preview(card.status, 40) or card.state, _TONES.get(card.state, "info")),
        body=card.details,
        format="markdown",
        targets=targets,
        links=resolved_links(targets, links),
        fields=[
            Field("date", "Date", date[1] if date else None),
            Field("lane", "Lane", lane, column=False),
            Field("open", "Open", card.is_open, column=False),
            Field("status", "Status", card.status or None, column=False),
            Field("checkbox", "Checkbox", card.box or None, column=False),
        ],
    )
