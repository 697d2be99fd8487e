"""Read a note as a Kanban board: headings are lanes, and top-level list items are cards."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from hermes.portal.text.note_prose import BLANK
from hermes.portal.text.notes import ParsedNote, Task

FINISHED = ("done", "complete", "completed", "closed")

_HEADING = re.compile(r"#{1,6}[ \t]++(?=\S)")
_LIMIT = re.compile(r"\((\d{1,6})\)$")
_CARD = re.compile(r"(?:[-*+]|\d{1,9}[.)])[ \t]++(?:\[(.)\](?:[ \t]++|$))?")
_STATUS = re.compile(r"[ \t]*+(?:[-*+] ++)?[*_]*+status[*_]*+ ?:(.*)", re.I)
_COMPLETE = re.compile(r"\*\*[^*\s]++\*\*")  # the plugin translates the word


class Card(NamedTuple):
    line: int
    text: str
    details: str  # its indented lines, but for its Status
    last_line: int
    box: str  # the character in its checkbox; blank when it has none
    status: str
    is_open: bool

    @property
    def state(self) -> str:
        by_box = {} if self.status else {"/": "in progress", "-": "cancelled"}
        return "open" if self.is_open else by_box.get(self.box, "done")


class Lane(NamedTuple):
    title: str
    limit: int | None
    complete: bool
    cards: tuple[Card, ...]


class Board(NamedTuple):
    lanes: tuple[Lane, ...]
    archive: tuple[Card, ...]

    @property
    def cards(self) -> list[Card]:
        return [card for lane in self.lanes for card in lane.cards]


class _Line(NamedTuple):
    number: int
    text: str
    shown: str


def board_of(note: ParsedNote) -> Board | None:
    """None unless the plugin marked the note, or it is tagged `kanban` and lists work."""
    from_plugin = "kanban-plugin" in note.properties
    if not from_plugin and "kanban" not in note.tags:
        return None
    sections = list(_sections(note))
    archive: tuple[Card, ...] = ()
    # The archive's heading is translated too, so it is known by the rule above it.
    if len(sections) > 1 and _ends_in_rule(sections[-2][1]):
        title, lines = sections[-1]
        if from_plugin or title.lower() == "archive":
            archive = _lane(title, lines).cards
            sections.pop()
    lanes = (_lane(title, lines) for title, lines in sections)
    # In a note that is only tagged, a heading without cards is a title rather than a lane.
    board = Board(tuple(each for each in lanes if from_plugin or each.cards), archive)
    # An essay about Kanban has that tag too, and its bullets have no box and no status.
    marked = sum(bool(card.box or card.status) for card in board.cards)
    return board if from_plugin or marked * 2 > len(board.cards) else None


def open_work(note: ParsedNote, board: Board | None) -> list[Task]:
    """Open cards and open boxes, each once, without those in finished or archived cards."""
    boxes = [task for task in note.tasks if task.is_open]
    if not board:
        return boxes
    cards = [Task(card.line, card.text, True, card.details) for card in board.cards if card.is_open]
    over = [*board.archive, *(card for card in board.cards if card.state in ("done", "cancelled"))]
    settled = {line for card in over for line in range(card.line, card.last_line + 1)}
    settled.update(card.line for card in cards)
    return sorted([*cards, *(box for box in boxes if box.line not in settled)])


def _sections(note: ParsedNote) -> Iterator[tuple[str, list[_Line]]]:
    title: str | None = None
    lines: list[_Line] = []
    pairs = zip(note.body.split("\n"), note.shown.split("\n"), strict=True)
    for number, (text, shown) in enumerate(pairs, note.first_line):
        if heading := _HEADING.match(shown):
            if title is not None:
                yield title, lines
            title, lines = text[heading.end() :].strip(), []
        elif text.strip():
            lines.append(_Line(number, text, shown))
    if title is not None:
        yield title, lines


def _ends_in_rule(lines: list[_Line]) -> bool:
    return bool(lines) and lines[-1].shown.strip() == "***"


def _lane(title: str, lines: list[_Line]) -> Lane:
    complete = False
    items: list[list[_Line]] = []
    for line in lines:
        if _CARD.match(line.shown):
            items.append([line])
        elif not items:
            complete = complete or bool(_COMPLETE.fullmatch(line.shown.strip()))
        elif line.text[0] in " \t":
            items[-1].append(line)
        elif line.shown.strip(f"{BLANK} \t"):
            break  # only a lane's first list holds cards
    limit = _LIMIT.search(title)
    name = (title[: limit.start()].rstrip() if limit else "") or title
    cards = tuple(_card(item, complete) for item in items)
    return Lane(name, int(limit[1]) if limit else None, complete, cards)


def _card(lines: list[_Line], in_complete_lane: bool) -> Card:
    first, *rest = lines
    marker = _CARD.match(first.text)
    box, text = (marker[1] or "", first.text[marker.end() :]) if marker else ("", first.text)
    stated = (found[1] for line in rest if (found := _STATUS.match(line.text)))
    status = next(stated, "").strip("*_` \t")
    if status:
        is_open = status.lower().rstrip(".") not in FINISHED
    else:
        is_open = box == " " if box else not in_complete_lane
    details = dedent("\n".join(line.text for line in rest if not _STATUS.match(line.text)))
    return Card(first.number, text.strip(), details, lines[-1].number, box, status, is_open)
