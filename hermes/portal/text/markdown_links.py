"""The syntax of Markdown's link destinations, and the address that each one leads to."""

import posixpath
import re
from collections.abc import Mapping
from html import escape, unescape
from html.entities import html5
from urllib.parse import quote, unquote

ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
LABEL = r"\[((?>(?:[^\[\]\\]|\\.){0,999}))\]"
OUTSIDE = re.compile(r"(?:https?://|mailto:)[^\x00-\x1f]+\Z", re.I)

_ESCAPE = re.compile(rf"\\([!-/:-@\[-`{{-~])|{ENTITY.pattern}")
_PLAIN = r"[^\x00-\x20()\\]++|\\[()\\]?"
_BRACKETED = rf"\((?>(?:{_PLAIN}|\((?>(?:{_PLAIN}|\((?>(?:{_PLAIN})*)\))*)\))*)\)"  # three deep
_DESTINATION = rf"(<(?>(?:[^<>\n\\]++|\\.)*)>|(?!<)(?>(?:{_PLAIN}|{_BRACKETED})+))"
_TITLE = r"""("(?>(?:[^"\\]++|\\.)*)"|'(?>(?:[^'\\]++|\\.)*)'|\((?>(?:[^()\\]++|\\.)*)\))"""
INLINE_TARGET = re.compile(
    rf"\([ \t\n]*+(?:{_DESTINATION}(?:[ \t\n]++{_TITLE})?[ \t\n]*+)?\)", re.S
)
DEFINITION = re.compile(
    rf"{LABEL}:[ \t\n]*+{_DESTINATION}(?:[ \t\n]++{_TITLE})?[ \t]*+(?:\n|\Z)", re.S
)
_NOT_IN_ANCHOR = re.compile(r"[^\w\- ]")
# The page around a document has these ids, and its scripts act on them.
_PAGE_IDS = frozenset(("main", "palette", "choices", "shortcuts", "toast", "starred", "newer"))
_PAGE_IDS |= {"theme", "refresh", "help", "navigation", "favorites"}


def unescaped(text: str) -> str:
    """Text with its backslash escapes and character references read."""
    return _ESCAPE.sub(lambda found: found[1] or character(found[0]), text)


def character(entity: str) -> str:
    return unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)


def target_of(destination: str | None, title: str | None) -> tuple[str, str]:
    """A destination and a title as they were matched, without their delimiters."""
    written = destination or ""
    written = written[1:-1] if written.startswith("<") else written
    return unescaped(written), unescaped(title[1:-1]) if title else ""


def label_key(label: str) -> str:
    return " ".join(label.split()).casefold()


def anchor_of(heading: str) -> str:
    """The id of a heading, as GitHub spells it."""
    name = _NOT_IN_ANCHOR.sub("", heading.strip().lower()).replace(" ", "-")
    return f"{name}-section" if not name or name in _PAGE_IDS else name


def address_of(destination: str, targets: Mapping[str, str] | None) -> str | None:
    """Where a link leads: to one of the targets, to a heading, or to the web. Else nowhere."""
    if targets and destination in targets:
        return targets[destination]
    if OUTSIDE.match(destination):
        return destination
    if targets is None or not destination:
        return None
    path, _, heading = destination.partition("#")
    page = targets.get(posixpath.normpath(unquote(path))) if path else ""
    if page is None or not heading:
        return page or None
    return f"{page}#{quote(anchor_of(unquote(heading)))}"


def opening_tag(address: str, title: str = "") -> str:
    hint = f' title="{escape(title)}"' if title else ""
    outside = "" if address.startswith(("/", "#")) else ' rel="noopener noreferrer"'
    return f'<a href="{escape(address)}"{hint}{outside}>'
