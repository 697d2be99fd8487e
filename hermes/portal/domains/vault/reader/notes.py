"""Read one Obsidian note: its properties, links, tags and tasks, or its board."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from textwrap import dedent
from typing import Any, NamedTuple

from hermes.core.yaml_subset import load_as_typed
from hermes.portal.text.note_syntax import (
    BLANK,
    TAG,
    TAG_NAME,
    NoteLink,
    links_in,
    prose_of,
    without_comments,
)
from hermes.portal.text.secret_search import find_secrets

MAX_PROPERTIES_LENGTH = 100_000

_OPENING = re.compile(r"---[ \t]*+(?=\n)")
_CLOSING = re.compile(r"\n---[ \t]*+(?:\n|\Z)")
_TASK = re.compile(r"[ \t>]*+(?>(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)+)\[([^\x00])\](?:[ \t]|$)")
_ITEM = re.compile(r"^[ \t>]*+(?:[-*+]|\d{1,9}[.)])[ \t]", re.M)
# A line that goes on with the task above it: no item, heading, fence, table, rule or comment.
_WRAPPED = re.compile(r"[ \t>]*+(?![-*+#]+(?:\s|$)|\d{1,9}[.)]\s|[|\x00]|\[!)\S")
_SHORT = 200
_load_short = lru_cache(128)(load_as_typed)  # notes made from one template share a block


class Task(NamedTuple):
    line: int  # in the file, from 1
    text: str
    box: str  # the character between its brackets
    details: str = ""  # a card's further lines

    @property
    def is_open(self) -> bool:
        return self.box == " "

    @property
    def is_unfinished(self) -> bool:
        """The Tasks plugin counts one that is in progress as not done."""
        return self.box in " /"


@dataclass(frozen=True)
class ParsedNote:
    properties: dict[Any, Any]
    problem: str  # why a property block that is there was not read
    body: str
    first_line: int  # of the body, in the file
    shown: str  # the body with code and comments blanked
    links: list[NoteLink]  # those in properties first
    tags: list[str]  # lower case, distinct
    note_tags: list[str]  # those of them that belong to the whole note
    aliases: list[str]
    tasks: list[Task]


def parse_note(text: str) -> ParsedNote:
    """Parse text whose line ends are already `\\n`. It never raises."""
    text = unicodedata.normalize("NFC", text)
    properties, problem, start = _properties(text)
    body, first_line = text[start:], text.count("\n", 0, start) + 1
    prose = prose_of(body)
    shown, links = without_comments(prose), links_in(body, prose)
    listed = (tag.strip().removeprefix("#") for tag in _listed(properties, "tags"))
    tags = [tag for tag in listed if TAG_NAME.fullmatch(tag) and not find_secrets(tag)]
    # A tag above the first list speaks of the whole note, as one in its properties does.
    top = prose[: item.start()] if (item := _ITEM.search(prose)) else ""
    return ParsedNote(
        properties,
        problem,
        body,
        first_line,
        shown,
        [*property_links(properties), *links],
        _distinct([*tags, *_inline_tags(prose, links)]),
        _distinct([*tags, *_inline_tags(top, links)]),
        _listed(properties, "aliases"),
        list(_tasks(body, shown, first_line)),
    )


def tags_in(text: str) -> list[str]:
    """The tags of one task or card."""
    if "#" not in text:
        return []
    prose = prose_of(text)
    return _distinct(_inline_tags(prose, links_in(text, prose)))


def _distinct(tags: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(tag.lower() for tag in tags if not tag.isdigit()))


def body_of(text: str) -> str:
    """A note's text without its properties."""
    text = unicodedata.normalize("NFC", text)
    return text[_properties(text)[2] :]


def property_links(value: object) -> Iterator[NoteLink]:
    """A property is a link when the whole of its text, or of an item, is one."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from property_links(item)
    elif isinstance(value, str) and (text := value.strip()).startswith("["):
        yield from (link for link in links_in(text) if link.end - link.start == len(text))


def _properties(text: str) -> tuple[dict[Any, Any], str, int]:
    """The properties, what is wrong with them, and where the body starts."""
    opening = _OPENING.match(text)
    if not opening or not (closing := _CLOSING.search(text, opening.end())):
        return {}, "", 0
    if closing.start() > MAX_PROPERTIES_LENGTH:
        return {}, f"they are longer than {MAX_PROPERTIES_LENGTH:,} characters", closing.end()
    # The block keeps its first line break, so that an error names the line of the file.
    block = text[opening.end() : closing.start() + 1]
    try:
        found = _load_short(block) if len(block) < _SHORT else load_as_typed(block)
    except ValueError as error:
        return {}, f"they are not valid YAML ({error})", closing.end()
    if isinstance(found, dict) or found is None:
        return found or {}, "", closing.end()
    return {}, "", 0  # prose between two rules


def _listed(properties: dict[Any, Any], name: str) -> list[str]:
    value = next((own for key, own in properties.items() if str(key).lower() == name), None)
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str) and item.strip()]


def _inline_tags(prose: str, links: list[NoteLink]) -> Iterator[str]:
    for found in TAG.finditer(prose):
        before = bisect_right(links, found.start(), key=lambda link: link.start)
        in_link = before and links[before - 1].end > found.start()
        if not in_link and not _in_secret(prose, *found.span()):
            yield found[1]


def _in_secret(text: str, start: int, end: int) -> bool:
    """A tag becomes an id, and "password: #Sunny4" must not."""
    offset = max(0, start - 60)
    return any(secret.end > start - offset for secret in find_secrets(text[offset:end]))


def _tasks(body: str, shown: str, first_line: int) -> Iterator[Task]:
    lines, visible = body.split("\n"), shown.split("\n")
    for place, line in enumerate(lines):
        if task := _TASK.match(visible[place]):
            words, following = [line[task.end() :].strip()], place + 1
            while following < len(lines) and _WRAPPED.match(visible[following]):
                words.append(lines[following].lstrip(" \t>").rstrip())
                following += 1
            yield Task(first_line + place, " ".join(words), task[1])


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
    board = Board(tuple(lane for lane in lanes if from_plugin or lane.cards), archive)
    # An essay about Kanban has that tag too, and its bullets have no box and no status.
    marked = sum(bool(card.box or card.status) for card in board.cards)
    return board if from_plugin or marked * 2 > len(board.cards) else None


def open_work(note: ParsedNote, board: Board | None) -> list[Task]:
    """Open cards and open boxes, each once, without those in finished or archived cards."""
    boxes = [task for task in note.tasks if task.is_unfinished]
    if not board:
        return boxes
    boxes_by_state = {"open": " ", "in progress": "/"}
    unfinished = (card for card in board.cards if card.state in boxes_by_state)
    cards = [
        Task(card.line, card.text, boxes_by_state[card.state], card.details) for card in unfinished
    ]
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
