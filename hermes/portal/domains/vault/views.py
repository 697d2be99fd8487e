"""The vault's collections, and the page of a note or an attachment."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from hermes.portal.domains.parts import Detail, Part, unavailable
from hermes.portal.domains.vault.reader.index import (
    Missing,
    Note,
    Omission,
    Vault,
    VaultFile,
    missing_key,
    missing_name,
    picture_refusal,
    read_note,
    summary_of,
)
from hermes.portal.domains.vault.reader.notes import (
    Board,
    Card,
    Lane,
    ParsedNote,
    Task,
    parse_note,
    property_links,
    tags_in,
)
from hermes.portal.model import (
    Collection,
    Count,
    Field,
    Link,
    Record,
    Rows,
    Source,
    Status,
    Tone,
    paged,
)
from hermes.portal.query import Query
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, source
from hermes.portal.text.markdown import (
    MAX_EMBED_DEPTH,
    MAX_EMBEDDED_LENGTH,
    MAX_EMBEDS,
    NoteTargets,
    line_anchor,
    title_html,
)
from hermes.portal.text.markdown_inline import plain_text
from hermes.portal.text.mask import Masked, mask, matching, preview
from hermes.portal.text.note_syntax import (
    NoteLink,
    drop_comments,
    fold,
    links_in,
    without_extension,
)
from hermes.portal.text.numbers import plural
from hermes.portal.text.search_words import folded, search_words
from hermes.portal.text.secret_search import find_secrets
from hermes.portal.text.urls import url

TOP = "/"  # the folder of the notes that are in no folder


class Wanted(NamedTuple):
    folder: str = ""
    tag: str = ""
    q: str = ""
    missing: str = ""


class Folder(NamedTuple):
    path: str
    notes: int
    size: int
    modified: float


class Totals(NamedTuple):
    size: int
    links: int
    open_boxes: int
    checked_boxes: int
    unread: int


@dataclass(frozen=True)
class Selection:
    vault: Vault
    wanted: Wanted
    files: Files

    @cached_property
    def notes(self) -> Sequence[Note]:
        """Newest first; under a search, those that it names come before the rest."""
        text = self.wanted.q
        return _searched(self.files, self.vault, self._filtered, text) if text else self._filtered

    @cached_property
    def _filtered(self) -> Sequence[Note]:
        vault, (folder, tag, _, missing) = self.vault, self.wanted
        if vault.problem:
            raise vault.problem.again()
        found = list(vault.notes.values())
        if missing:
            absent = vault.missing.get(missing_key(missing))
            found = [vault.notes[path] for path in absent.sources] if absent else []
        if folder == TOP:
            found = [note for note in found if not note.folder]
        elif folder:
            prefix = f"{fold(folder).strip('/')}/"
            found = [note for note in found if fold(note.path).startswith(prefix)]
        if tag:
            found = [note for note in found if self._has_tag(note.tags)]
        return sorted(found, key=lambda note: -note.modified)

    def _has_tag(self, tags: Sequence[str]) -> bool:
        return fold(self.wanted.tag).removeprefix("#") in _with_parents(tags)

    @cached_property
    def totals(self) -> Totals:
        notes = self.notes
        return Totals(
            sum(note.size for note in notes),
            sum(note.link_count for note in notes),
            sum(note.open_boxes for note in notes),
            sum(note.checked_boxes for note in notes),
            sum(bool(note.problem) for note in notes),
        )

    @cached_property
    def tasks(self) -> Sequence[tuple[Note, Task]]:
        """Each is filtered by its own words and tags, and by the tags of its whole note."""
        found = [
            (note, task)
            for note in self._filtered
            if note.work and note.path not in self.vault.excluded
            for task in note.work
            if not self.wanted.tag
            or self._has_tag([*note.note_tags, *tags_in(f"{task.text}\n{task.details}")])
        ]
        text = self.wanted.q
        return matching(found, text, lambda pair: drop_comments(pair[1].text)) if text else found

    @cached_property
    def boards(self) -> Sequence[Note]:
        found = (note for note in self.notes if note.board)
        return sorted(found, key=lambda note: (note.path in self.vault.excluded, fold(note.path)))

    @cached_property
    def hubs(self) -> Sequence[Note]:
        backlinks = self.vault.backlinks
        linked = (note for note in self.notes if note.path in backlinks)
        return sorted(linked, key=lambda note: (-len(backlinks[note.path]), note.path))

    @cached_property
    def tags(self) -> Sequence[tuple[str, int]]:
        """Each tag that is written somewhere, with the notes that its filter finds."""
        written = {tag for note in self.notes for tag in note.tags}
        counts = Counter(tag for note in self.notes for tag in _with_parents(note.tags))
        return sorted(((tag, counts[tag]) for tag in written), key=lambda own: (-own[1], own[0]))

    @cached_property
    def folders(self) -> Sequence[Folder]:
        """The folders one level below the chosen one, which itself holds what is in none."""
        chosen = self.wanted.folder.strip("/")
        depth = chosen.count("/") + 2 if chosen else 1
        groups: dict[str, list[Note]] = {}
        for note in self.notes:
            groups.setdefault("/".join(note.folder.split("/")[:depth]) or TOP, []).append(note)
        return [
            Folder(path, len(own), sum(n.size for n in own), max(n.modified for n in own))
            for path, own in sorted(groups.items(), key=lambda pair: fold(pair[0]))
        ]

    @cached_property
    def missing(self) -> Sequence[Missing]:
        paths = {note.path for note in self.notes}
        narrowed = (
            Missing(target, [path for path in sources if path in paths])
            for target, sources in self.vault.missing.values()
        )
        kept = (missing for missing in narrowed if missing.sources)
        return sorted(kept, key=lambda missing: (-len(missing.sources), fold(missing.target)))

    @cached_property
    def omissions(self) -> Sequence[Omission]:
        return self.vault.omissions()


def _with_parents(tags: Sequence[str]) -> set[str]:
    found = set(tags)
    for tag in tags:
        parts = tag.split("/", 16)
        found.update("/".join(parts[:end]) for end in range(1, len(parts)))
    return found


def _searched(files: Files, vault: Vault, notes: Sequence[Note], text: str) -> list[Note]:
    """Those of that very name, those with the words in a name, and then all others."""

    def names(note: Note) -> str:
        return "\n".join((note.path, *note.aliases))

    found = matching(notes, text, lambda note: f"{names(note)}\n{vault.searched_text(files, note)}")
    named, phrase = matching(found, text, names), folded(" ".join(search_words(text)))
    named.sort(key=lambda note: folded(note.name) != phrase)
    paths = {note.path for note in named}
    return [*named, *(note for note in found if note.path not in paths)]


def targets_in(vault: Vault, source: str, links: Iterable[NoteLink]) -> NoteTargets:
    """The addresses of links in the note `source`, and of the pictures among them."""
    targets = NoteTargets()
    for target in {link.target for link in links}:
        if path := vault.resolver.resolve(target, source):
            targets[target] = url("vault", path)
            if (file := vault.attachments.get(path)) and not picture_refusal(file):
                targets.pictures[target] = f"{targets[target]}/picture"
    return targets


def resolved_links(targets: NoteTargets, links: Iterable[NoteLink]) -> list[Link]:
    found = (
        (targets.address(link.target, link.written.partition("#")[2]), link.label) for link in links
    )
    return [Link(address, label) for address, label in dict.fromkeys(found) if address]


def page_targets(files: Files, vault: Vault, path: str, note: ParsedNote) -> NoteTargets:
    """All that a note's page needs. Embedded notes are read once each, the nearest first."""
    read = {path: _shown(vault, path, note)}
    waiting, room = [(path, note, 1)], MAX_EMBEDDED_LENGTH
    for holder, parsed, depth in waiting:
        for target in dict.fromkeys(link.target for link in parsed.links if link.is_embed):
            other = vault.notes.get(vault.resolver.resolve(target, holder) or "")
            has_room = depth <= MAX_EMBED_DEPTH and len(read) <= MAX_EMBEDS
            if other and other.path not in read and has_room and other.size <= room:
                with suppress(Unreadable):  # it stays a link, to a page that names the cause
                    inner = parse_note(read_note(files, vault.root, other.on_disk))
                    read[other.path], room = _shown(vault, other.path, inner), room - other.size
                    waiting.append((other.path, inner, depth + 1))
            if other and other.path in read:
                read[holder][1].embeds[target] = read[other.path]
    return read[path][1]


def _shown(vault: Vault, path: str, note: ParsedNote) -> tuple[Masked, NoteTargets]:
    targets = targets_in(vault, path, note.links)
    targets.update({f"#{tag}": url("vault", tag=tag) for tag in note.tags})
    text, breaks = mask(note.body), note.body.count("\n")
    targets.lines = range(note.first_line, note.first_line + breaks + 1)
    if text.count("\n") < breaks:  # a masked private key takes its lines with it
        starts = [0, *(found.end() for found in re.finditer("\n", note.body))]
        spans = (
            range(bisect_right(starts, secret.start), bisect_right(starts, secret.end))
            for secret in find_secrets(note.body)
        )
        hidden = {note.first_line + number for span in spans for number in span}
        targets.lines = [line for line in targets.lines if line not in hidden]
    return text, targets


OPEN_TASKS = (
    "boxes and cards that are open or in progress, without those in finished or archived cards"
    " or excluded notes"
)
FILLED_BOXES = "boxes that are ticked, in progress or cancelled"
BROKEN_LINKS = "distinct link targets that match no file, without those in excluded notes"
_BACKLINKS = "Other notes that link to this one or embed it."
_NAMED_SOURCES = 3
_LONGEST_TITLE = 400


def folder_field(note: Note) -> Field:
    folder, shown = note.folder or TOP, "" if note.folder else "Top level"
    return Field("folder", "Folder", folder, href=url("vault", folder=folder), shown=shown)


def backlinks_field(vault: Vault, path: str) -> Field:
    href = url("vault", path, collection="backlinks")
    count = len(vault.backlinks.get(path, ()))
    return Field("backlinks", "Backlinks", count, "count", href if count else "", hint=_BACKLINKS)


def note_fields(vault: Vault, note: Note) -> list[Field]:
    known = not note.problem
    return [
        folder_field(note),
        Field("tags", "Tags", note.tags if known else None),
        backlinks_field(vault, note.path),
        Field(
            "open_tasks",
            "Unticked",
            note.open_boxes if known else None,
            "count",
            hint="List items that start with [ ], outside code and comments.",
        ),
        Field("modified", "Changed", note.modified, "time"),
        Field("size", "Size", note.size, "bytes", column=False),
        Field("aliases", "Aliases", note.aliases if known else None, column=False),
    ]


def note_record(vault: Vault, note: Note) -> Record:
    excluded = "excluded in Obsidian" if note.path in vault.excluded else ""
    return Record(
        note.path,
        note.name,
        f"Not read: {note.problem}." if note.problem else "",
        badges=["board" if note.board else "", excluded],
        fields=note_fields(vault, note),
        href=url("vault", note.path),
    )


def note_rows(
    vault: Vault, notes: Sequence[Note], make: Callable[[Note], Record] | None = None
) -> Rows:
    return paged(
        notes,
        make or partial(note_record, vault),
        {
            "title": lambda note: note.name,
            "folder": lambda note: note.folder,
            "tags": lambda note: ", ".join(note.tags) or None,
            "backlinks": lambda note: len(vault.backlinks.get(note.path, ())),
            "open_tasks": lambda note: None if note.problem else note.open_boxes,
            "modified": lambda note: note.modified,
            "size": lambda note: note.size,
        },
    )


def notes_collection(own: Selection) -> Collection:
    order = "names that match first, then" if own.wanted.q else "the"
    return Collection.of(
        note_rows(own.vault, own.notes),
        f"Markdown notes, {order} most recently changed first",
        heading="Note",
        empty="This folder holds no Markdown notes. Is it the vault?",
    )


def line_record(vault: Vault, note: Note, line: int, text: str) -> Record:
    """A task or a card: titled by its Markdown, it opens its note at its line."""
    shown, targets = mask(text, _LONGEST_TITLE), targets_in(vault, note.path, links_in(text))
    words = title_words(shown, targets)
    return Record(
        f"{note.path}:{line}",
        words or "(no text)",
        href=f"{url('vault', note.path)}#{line_anchor(line)}",
        targets=targets,
        title_markdown=shown if words else "",
    )


def title_words(text: Masked, targets: NoteTargets) -> str:
    return preview(plain_text(title_html(text, targets).replace("<br>", " ")), _LONGEST_TITLE)


def tasks_collection(own: Selection) -> Collection:
    def record(pair: tuple[Note, Task]) -> Record:
        note, task = pair
        fields = [
            Field("note", "Note", note.path, href=url("vault", note.path), shown=note.name),
            Field("line", "Line", task.line, "count"),
            Field("modified", "Note changed", note.modified, "time"),
        ]
        status = None if task.is_open else Status("in progress", "info")
        record = line_record(own.vault, note, task.line, task.text)
        return replace(record, fields=fields, status=status)

    return Collection.of(
        paged(own.tasks, record),
        OPEN_TASKS,
        heading="Task",
        extra_counts=[
            Count(own.totals.open_boxes, "open boxes as written, those of all cards included"),
            Count(own.totals.checked_boxes, FILLED_BOXES),
        ],
        empty="No note has an open box.",
    )


def folders_collection(own: Selection, query: Query) -> Collection:
    def record(folder: Folder) -> Record:
        href = query.where(folder=folder.path).url("/vault")
        chosen = folder.path.lower() == query.get("folder").strip("/").lower()
        return Record(
            folder.path,
            "Top level" if folder.path == TOP else folder.path,
            "without the folders below it" if chosen and len(own.folders) > 1 else "",
            href=href,
            fields=[
                Field("notes", "Notes", folder.notes, "count", "" if chosen else href),
                Field("size", "Size", folder.size, "bytes"),
                Field("modified", "Changed", folder.modified, "time"),
            ],
        )

    return Collection.of(
        paged(own.folders, record),
        "folders at this level that hold notes; each note counts in one",
        heading="Folder",
        empty="There are no notes.",
    )


def tags_collection(own: Selection, query: Query) -> Collection:
    def record(pair: tuple[str, int]) -> Record:
        tag, notes = pair
        href = query.where(tag=tag).url("/vault")
        hint = "Notes with this tag, or with one nested under it."
        fields = [Field("notes", "Notes", notes, "count", href, hint=hint)]
        return Record(tag, f"#{tag}", fields=fields, href=href)

    return Collection.of(
        paged(own.tags, record),
        "distinct tags in properties and text, whatever their case",
        heading="Tag",
        empty="No note has a tag.",
    )


def hubs_collection(own: Selection) -> Collection:
    def record(note: Note) -> Record:
        fields = [folder_field(note), backlinks_field(own.vault, note.path)]
        return Record(note.path, note.name, fields=fields, href=url("vault", note.path))

    return Collection.of(
        paged(own.hubs, record),
        "notes that another note links to, the most linked first",
        heading="Note",
        empty="No note links to another.",
    )


def broken_collection(own: Selection, query: Query) -> Collection:
    def record(missing: Missing) -> Record:
        href = query.where(missing=missing.target).url("/vault")
        named = (own.vault.notes[path] for path in missing.sources[:_NAMED_SOURCES])
        return Record(
            missing.target,
            missing.target,
            href=href,
            fields=[Field("notes", "Linked from", len(missing.sources), "count", href)],
            links=[Link(url("vault", note.path), note.name) for note in named],
        )

    return Collection.of(
        paged(own.missing, record),
        BROKEN_LINKS,
        heading="Target",
        empty="Every link leads to a file.",
    )


def unread_collection(own: Selection) -> Collection:
    def record(omission: Omission) -> Record:
        href = url("vault", omission.path) if omission.path in own.vault.notes else ""
        fields = [Field("cause", "Cause", omission.cause)]
        return Record(omission.path or TOP, omission.path or TOP, fields=fields, href=href)

    return Collection.of(
        paged(own.omissions, record),
        "files, folders and links in the whole vault that were not read",
        heading="Path",
        empty="Everything was read.",
    )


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
        placed.sort(key=lambda card: card[0])
    return Collection.of(
        paged(placed, lambda card: _card_record(vault, note, card[1], card[2])),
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


_TAG_LINKS = 30


def note_page(files: Files, vault: Vault, known: Note, query: Query) -> Detail:
    backlinks = Part("backlinks", "Backlinks", partial(_backlinks, vault, known.path), 20)
    sources = [source("note", vault.root / known.on_disk)]
    try:
        parsed = parse_note(read_note(files, vault.root, known.on_disk))
    except Unreadable as error:
        return _unread_page(vault, known, error.again(), backlinks, sources)
    note = summary_of(known, parsed)
    targets = page_targets(files, vault, note.path, parsed)
    text = Record("text", "The note as text", body=parsed.body, format="markdown", targets=targets)
    tags = [Link(url("vault", tag=tag), f"#{tag}") for tag in note.tags[:_TAG_LINKS]]
    record = replace(note_record(vault, note), links=tags)
    parts = [
        Part("links-out", "Links out", partial(_links_out, vault, note), 20, half=True),
        Part("properties", "Properties", partial(_properties, parsed, targets), 50, half=True),
        backlinks,
    ]
    if note.board:
        record = replace(record, children=[text])
        parts[:0] = board_parts(vault, note, query)
    else:
        record = replace(record, body=text.body, format="markdown", targets=targets)
    return Detail(record, parts, crumbs=_crumbs(note.folder), sources=sources)


def attachment_page(vault: Vault, file: VaultFile) -> Detail:
    folder, _, name = file.path.rpartition("/")
    refusal, embed = picture_refusal(file), [NoteLink("", "", "", 0, 0, is_embed=True)]
    record = Record(
        file.path,
        name,
        f"An attachment. It is not shown, because {refusal}." if refusal else "",
        body="" if refusal else "![[#|The picture]]",
        format="markdown",
        targets=targets_in(vault, file.path, embed),
        href=url("vault", file.path),
        fields=[
            Field("size", "Size", file.size, "bytes"),
            Field("modified", "Changed", file.modified, "time"),
            backlinks_field(vault, file.path),
            Field("path", "Path", str(vault.root / file.on_disk), copy=True),
        ],
    )
    parts = [Part("backlinks", "Backlinks", partial(_backlinks, vault, file.path))]
    return Detail(record, parts, crumbs=_crumbs(folder))


def _unread_page(
    vault: Vault, known: Note, error: Unreadable, backlinks: Part, sources: list[Source]
) -> Detail:
    record = replace(note_record(vault, known._replace(problem=error.cause)), badges=())
    unknown = partial(unavailable, error)
    parts = [
        Part("links-out", "Links out", unknown),
        backlinks,
        Part("properties", "Properties", unknown),
    ]
    return Detail(record, parts, crumbs=_crumbs(known.folder), sources=sources)


def _crumbs(folder: str) -> list[Link]:
    parts = folder.split("/") if folder else []
    return [
        Link(url("vault", folder="/".join(parts[:end])), name) for end, name in enumerate(parts, 1)
    ]


def _links_out(vault: Vault, note: Note) -> Collection:
    found: dict[tuple[bool, str], tuple[str, bool]] = {}
    for target in note.targets:
        if path := vault.resolver.resolve(target, note.path):
            found[True, path] = path, True
        else:
            found.setdefault((False, missing_key(target)), (missing_name(target), False))

    def record(link: tuple[str, bool]) -> Record:
        path, resolved = link
        if not resolved:
            status = Status("not found", "warn")
        else:
            status = Status("note", "ok") if path in vault.notes else Status("attachment", "info")
        return Record(
            path,
            without_extension(path),
            badges=["this note"] if resolved and path == note.path else [],
            status=status,
            href=url("vault", path) if resolved else _linking_to(vault, path),
            fields=[Field("resolved", "Resolved", resolved, column=False)],
        )

    return Collection.of(
        paged(list(found.values()), record),
        "distinct targets of its links and embeds, itself included",
        heading="Target",
        empty="This note links to nothing in the vault.",
    )


def _linking_to(vault: Vault, missing: str) -> str:
    return url("vault", missing=missing) if missing_key(missing) in vault.missing else ""


def _backlinks(vault: Vault, path: str) -> Collection:
    notes = (vault.notes[holder] for holder in vault.backlinks.get(path, ()))
    return Collection.of(
        note_rows(vault, sorted(notes, key=lambda note: -note.modified)),
        "other notes that link here or embed it, the most recently changed first",
        heading="Note",
        empty="No other note links here.",
    )


def _properties(parsed: ParsedNote, targets: NoteTargets) -> Collection:
    def record(pair: tuple[Any, Any]) -> Record:
        name, value = str(pair[0]), pair[1]
        text, written = _masked_value(name, value), list(property_links(value))
        links, items = (
            resolved_links(targets, written),
            value if isinstance(value, list) else [value],
        )
        field = Field("value", "Value", text)
        if written and len(written) == len(items) and not isinstance(value, dict):
            field = field._replace(
                shown=_masked_value(name, [link.label for link in written]) or ""
            )
        if len(items) == len(links) == 1:
            field = field._replace(href=links[0].href)
        return Record(mask(name), name, fields=[field], links=links)

    if parsed.problem:
        problem = f"The properties were not read: {parsed.problem}."
        return Collection(
            Count(None, "unavailable -- the properties do not parse"), notes=[problem]
        )
    return Collection.of(
        paged(list(parsed.properties.items()), record),
        "properties in the block that opens the note",
        heading="Property",
        empty="This note has no properties.",
    )


def _masked_value(name: str, value: object) -> str | None:
    """A value is masked beside its name, since `password: x` is known only by the name."""
    if value is None:
        return None
    items = value if isinstance(value, list) else [value]
    texts = (
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str)
        for item in items
    )
    return ", ".join(mask(f"{name}: {text}").removeprefix(f"{name}: ") for text in texts)
