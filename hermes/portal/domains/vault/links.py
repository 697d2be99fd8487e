"""Give a note's links and tags their addresses, and read the notes that it embeds."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress

from hermes.portal.model import Link
from hermes.portal.readers.vault.files import read_note
from hermes.portal.readers.vault.notes import Vault
from hermes.portal.readers.vault.pictures import picture_refusal
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files
from hermes.portal.text.markdown_notes import (
    MAX_EMBED_DEPTH,
    MAX_EMBEDDED_LENGTH,
    MAX_EMBEDS,
    NoteTargets,
)
from hermes.portal.text.mask import Masked, find_secrets, mask
from hermes.portal.text.notes import ParsedNote, parse_note
from hermes.portal.text.urls import url
from hermes.portal.text.wiki_links import NoteLink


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
    found = ((targets.address(e.target, e.written.partition("#")[2]), e.label) for e in links)
    return [Link(address, label) for address, label in dict.fromkeys(found) if address]


def page_targets(files: Files, vault: Vault, path: str, note: ParsedNote) -> NoteTargets:
    """All that a note's page needs. Embedded notes are read once each, the nearest first."""
    read = {path: _shown(vault, path, note)}
    waiting, room = [(path, note, 1)], MAX_EMBEDDED_LENGTH
    for source, parsed, depth in waiting:
        for target in dict.fromkeys(link.target for link in parsed.links if link.is_embed):
            other = vault.notes.get(vault.resolver.resolve(target, source) or "")
            has_room = depth <= MAX_EMBED_DEPTH and len(read) <= MAX_EMBEDS
            if other and other.path not in read and has_room and other.size <= room:
                with suppress(Unreadable):  # it stays a link, to a page that names the cause
                    inner = parse_note(read_note(files, vault.root, other.on_disk))
                    read[other.path], room = _shown(vault, other.path, inner), room - other.size
                    waiting.append((other.path, inner, depth + 1))
            if other and other.path in read:
                read[source][1].embeds[target] = read[other.path]
    return read[path][1]


def _shown(vault: Vault, path: str, note: ParsedNote) -> tuple[Masked, NoteTargets]:
    targets = targets_in(vault, path, note.links)
    targets.update({f"#{tag}": url("vault", tag=tag) for tag in note.tags})
    text, breaks = mask(note.body), note.body.count("\n")
    targets.lines = range(note.first_line, note.first_line + breaks + 1)
    if text.count("\n") < breaks:  # a masked private key takes its lines with it
        starts = [0, *(found.end() for found in re.finditer("\n", note.body))]
        spans = (
            range(bisect_right(starts, e.start), bisect_right(starts, e.end))
            for e in find_secrets(note.body)
        )
        hidden = {note.first_line + number for span in spans for number in span}
        targets.lines = [line for line in targets.lines if line not in hidden]
    return text, targets
