"""Read the YAML block that opens a SKILL.md, falling back as Hermes does when it is invalid."""

import re
from dataclasses import dataclass
from typing import Any

from hermes.core import yaml_subset

_CLOSING_FENCE = re.compile(r"\n---[^\S\n]*\n")
_DATE_MARK = 7_310_594_826_013
_DATE = re.compile(
    r"\d{4}-\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?"
    r"|\d{4}-\d\d-\d\d"
)


@dataclass(frozen=True)
class Frontmatter:
    fields: dict[Any, Any]
    body: str
    problem: str = ""  # why a block that is there was not read as a YAML mapping
    length: int = 0  # in characters, both fences included
    dated: tuple[Any, ...] = ()  # the keys that hold an unquoted date, at any depth
    block: str = ""  # the YAML as it was typed


def read_frontmatter(text: str) -> Frontmatter:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.startswith("---"):
        return Frontmatter({}, text)
    if not (fence := _CLOSING_FENCE.search(text, 3)):
        return Frontmatter({}, text, "has no closing --- line followed by a line break")
    block, body = text[3 : fence.start()], text[fence.end() :].lstrip("\n")
    try:
        fields = yaml_subset.load(block)
    except ValueError as error:
        problem = f"is not valid YAML ({error}), so each line is split at its first colon"
        return Frontmatter(_split_lines(block), body, problem, fence.end())
    if isinstance(fields, dict):
        return Frontmatter(fields, body, length=fence.end(), dated=_dated(block), block=block)
    return Frontmatter({}, body, "" if fields is None else "is not a mapping", fence.end())


def split_frontmatter(text: str) -> tuple[dict[Any, Any], str]:
    """The fields, and the text that follows them."""
    found = read_frontmatter(text)
    return found.fields, found.body


def parse_frontmatter(text: str) -> dict[Any, Any]:
    return read_frontmatter(text).fields


def without_frontmatter(text: str) -> str:
    fence = _CLOSING_FENCE.search(text, 3) if text.startswith("---") else None
    return text[fence.end() :] if fence else text


def as_written(text: str, key: object, value: object) -> object:
    """A top-level number as it was typed, so that version 1.10 does not become 1.1."""
    if type(value) not in (int, float):
        return value
    found = re.search(rf"^{re.escape(str(key))} *: +([-+.\d][\w.:]*)", text, re.M)
    return found[1] if found else value


def _dated(block: str) -> tuple[Any, ...]:
    """Dates are read as text. A number put in their place stays text only where they were text."""
    marked, count = _DATE.subn(str(_DATE_MARK), block)
    try:
        fields = yaml_subset.load(marked) if count else {}
    except ValueError:
        return ()
    return tuple(key for key, value in fields.items() if _holds_mark(value))


def _holds_mark(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return any(map(_holds_mark, value)) if isinstance(value, list) else value == _DATE_MARK


def _split_lines(block: str) -> dict[str, str]:
    halves = (line.partition(":") for line in block.split("\n"))
    return {key.strip(): value.strip() for key, colon, value in halves if colon}
