"""Read one Obsidian note: its properties, links, tags and tasks."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from hermes.core.yaml_subset import load_as_typed
from hermes.portal.text.mask import find_secrets
from hermes.portal.text.note_prose import TAG, TAG_NAME, prose_of, without_comments
from hermes.portal.text.wiki_links import NoteLink, links_in

MAX_PROPERTIES_LENGTH = 100_000

_OPENING = re.compile(r"---[ \t]*+(?=\n)")
_CLOSING = re.compile(r"\n---[ \t]*+(?:\n|\Z)")
_TASK = re.compile(r"[ \t>]*+(?>(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)+)\[([^\x00])\](?:[ \t]|$)")
_SHORT = 200
_load_short = lru_cache(128)(load_as_typed)  # notes made from one template share a block


class Task(NamedTuple):
    line: int  # in the file, from 1
    text: str
    is_open: bool
    details: str = ""  # a card's further lines


@dataclass(frozen=True)
class ParsedNote:
    properties: dict[Any, Any]
    problem: str  # why a property block that is there was not read
    body: str
    first_line: int  # of the body, in the file
    shown: str  # the body with code and comments blanked
    links: list[NoteLink]  # those in properties first
    tags: list[str]  # lower case, distinct
    property_tags: list[str]  # those of them that belong to the whole note
    aliases: list[str]
    tasks: list[Task]


def parse_note(text: str) -> ParsedNote:
    """Parse text whose line ends are already `\\n`. It never raises."""
    text = unicodedata.normalize("NFC", text)
    properties, problem, start = _properties(text)
    body, first_line = text[start:], text.count("\n", 0, start) + 1
    prose = prose_of(body)
    shown, links = without_comments(prose), links_in(body, prose)
    listed = (each.strip().removeprefix("#") for each in _listed(properties, "tags"))
    tags = [tag for tag in listed if TAG_NAME.fullmatch(tag) and not find_secrets(tag)]
    return ParsedNote(
        properties,
        problem,
        body,
        first_line,
        shown,
        [*property_links(properties), *links],
        _distinct([*tags, *_inline_tags(prose, links)]),
        _distinct(tags),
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
        for each in value.values() if isinstance(value, dict) else value:
            yield from property_links(each)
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
    return [each for each in items if isinstance(each, str) and each.strip()]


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
    lines = zip(body.split("\n"), shown.split("\n"), strict=True)
    for number, (line, visible) in enumerate(lines, first_line):
        if task := _TASK.match(visible):
            yield Task(number, line[task.end() :].strip(), task[1] == " ")
