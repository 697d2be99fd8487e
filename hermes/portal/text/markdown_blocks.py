"""Markdown's first pass: lines become a tree of blocks, by CommonMark's rules and GFM's tables."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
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


class CodeSpans:
    """Finds where the code spans of a text end, in one pass however many are left open."""

    def __init__(self, text: str) -> None:
        self._runs = defaultdict[int, deque[int]](deque)
        for run in re.finditer("`+", text):
            self._runs[len(run[0])].append(run.start())

    def closer(self, size: int, start: int) -> int | None:
        """The next run of so many backticks. No later call may give an earlier start."""
        later = self._runs[size]
        while later and later[0] < start:
            later.popleft()
        return later[0] if later else None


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


MAX_NESTING = 16
MAX_TABLE_COLUMNS = 40

_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}+")
_HEADING = re.compile(r"#{1,6}(?![^ \t])")
_RULE = re.compile(r"([-*_])(?>(?:[ \t]*+\1){2,})[ \t]*+")
_MARKER = re.compile(r"(?:[-*+]|[0-9]{1,9}[.)])(?![^ \t])")
_TABLE_RULE = re.compile(r"\|?[ \t]*+:?-++:?[ \t]*+(?>(?:\|[ \t]*+:?-++:?[ \t]*+)*)\|?[ \t]*+")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_LIKE_ADDRESS = re.compile(r"[/#]|[.:]\w|^<")


@dataclass(slots=True, eq=False)
class Block:
    """A container holds `children`, and a leaf holds `lines`."""

    kind: str
    line: int = 0
    mark: str = ""  # an item's or list's marker, a fence, or a table's second line
    width: int = 0  # the indentation of its content, or a heading's rank
    children: list["Block"] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    blank_line: int = -2  # the last one that it took
    is_loose: bool = False  # blank lines stand between its children


class BlockParser:
    """Reads each line in the specification's steps: continue containers, open blocks, add text."""

    opening_signs = "#`~>-*+_=|:0123456789"

    def __init__(self, known: Container[str] = ()) -> None:
        self.definitions: dict[str, tuple[str, str]] = {}
        self.open = [Block("document")]
        self.leaf: Block | None = None
        self.number = 0  # of the line
        self.depth = 1  # how many of the open containers the line continues
        self.column = 0  # where the rest of the line starts, for the width of its tabs
        self._known = known

    def parse(self, text: str) -> list[Block]:
        for self.number, line in enumerate(text.removesuffix("\n").split("\n")):  # noqa: B020
            self.depth, self.column = 1, 0
            rest = self._continue_containers(line) if len(self.open) > 1 else line
            leaf = self.leaf
            if leaf and leaf.kind == "fence" and self.depth == len(self.open):
                self._continue_fence(leaf, rest)
            else:
                self.read(rest)
        self.close()
        return self.open[0].children

    def read(self, rest: str | None) -> None:
        while rest is not None:
            indent, text = self.measure(rest)
            if not text:
                return self._blank(rest)
            if indent >= 4 and not (self.leaf and self.leaf.kind == "paragraph"):
                return self._indented_code(rest)
            if indent >= 4 or text[0] not in self.opening_signs:
                return self.text(text)
            rest = self.start(text, indent)
        return None

    def start(self, text: str, indent: int) -> str | None:
        """Open the block that the text starts. A container returns the rest of the line."""
        sign, leaf = text[0], self.leaf
        above = leaf if leaf and leaf.kind == "paragraph" and self.depth == len(self.open) else None
        if sign == "#" and (heading := _HEADING.match(text)):
            title = text[heading.end() :].rstrip(" \t")
            unclosed = title.rstrip("#")
            title = unclosed if unclosed.endswith((" ", "\t")) else title
            self.add("heading", width=heading.end()).lines.append(title.strip(" \t"))
        elif sign in "`~" and (fence := _FENCE.match(text)):
            self.leaf = self.add("fence", fence[0], indent)
        elif sign == ">" and self.depth <= MAX_NESTING:
            self.enter("quote")
            return self._after_quote(text, indent)
        elif above and sign in "=-|:" and self._underline(above, text):
            return None
        elif sign in "-*_" and _RULE.fullmatch(text):
            self.add("rule")
        elif self.depth <= MAX_NESTING and (marker := _MARKER.match(text)):
            return self.item(marker[0], text, indent, interrupts=bool(above))
        else:
            self.text(text)
        return None

    def text(self, text: str) -> None:
        leaf = self.leaf
        # A paragraph goes on lazily, even where the line has left its containers.
        if not leaf or not (
            leaf.kind == "paragraph" or (leaf.kind == "table" and self.depth == len(self.open))
        ):
            leaf = self.leaf = self.add("paragraph")
        leaf.lines.append(text)

    def add(self, kind: str, mark: str = "", width: int = 0) -> Block:
        """Put a new block into the innermost container that the line continues."""
        self.close()
        parent, block = self.open[-1], Block(kind, self.number, mark, width)
        after_blank = parent.blank_line == self.number - 1
        if kind == "item":
            last = parent.children[-1] if parent.children else None
            if last and last.kind == "list" and last.mark[-1] == mark[-1]:
                parent = last
            else:
                parent, after_blank = self.add("list", mark), False
        parent.is_loose = parent.is_loose or after_blank
        parent.children.append(block)
        return block

    def enter(self, kind: str, mark: str = "", width: int = 0) -> None:
        self.open.append(self.add(kind, mark, width))
        self.depth += 1

    def close(self) -> None:
        """End the leaf, and the containers that the line does not continue."""
        del self.open[self.depth :]
        if leaf := self.leaf:
            self.leaf = None
            if leaf.kind == "paragraph":
                self._take_definitions(leaf)
            while leaf.kind == "code" and not leaf.lines[-1].strip(" \t"):
                leaf.lines.pop()

    def _continue_containers(self, rest: str) -> str:
        for block in self.open[1:]:
            indent, text = self.measure(rest)
            if block.kind == "quote":
                if indent > 3 or not text.startswith(">"):
                    break
                rest = self._after_quote(text, indent)
            elif indent >= block.width if text else block.children or not block.width:
                rest = self._dedent(rest, block.width)
            else:
                break
            self.depth += 1
        return rest

    def _after_quote(self, text: str, indent: int) -> str:
        self.column += indent + 1
        return self._dedent(text[1:], 1)

    def item(self, marker: str, text: str, indent: int, interrupts: bool) -> str | None:
        rest = text[len(marker) :]
        self.column += indent + len(marker)
        gap, content = self.measure(rest)
        if interrupts and (not content or int(marker[:-1] or 1) != 1):
            self.text(text)  # a wrapped sentence may end in a year
            return None
        gap = gap if content and gap <= 4 else 1
        self.enter("item", marker, indent + len(marker) + gap)
        return self._dedent(rest, gap) if content else None

    def _underline(self, above: Block, text: str) -> bool:
        """Make a heading of the paragraph above, or a table's head of its last line."""
        if text[0] in "=-" and not text.rstrip(" \t").strip(text[0]):
            self._take_definitions(above)
            if above.lines:
                above.kind, above.width = "heading", 1 if text[0] == "=" else 2
                self.leaf = None
            return bool(above.lines)
        if "|" not in text or not above.lines or not _TABLE_RULE.fullmatch(text):
            return False
        if len(cells_of(text)) != len(cells_of(above.lines[-1])):
            return False
        head = above.lines.pop()
        self.leaf = self.add("table", text)
        self.leaf.lines.append(head)
        return True

    def _continue_fence(self, fence: Block, rest: str) -> None:
        if fence.mark in rest:
            indent, text = self.measure(rest)
            if indent < 4 and not text.rstrip(" \t").strip(fence.mark[0]):
                self.leaf = None
                return
        fence.lines.append(self._dedent(rest, fence.width) if fence.width else rest)

    def _indented_code(self, rest: str) -> None:
        if not (self.leaf and self.leaf.kind == "code" and self.depth == len(self.open)):
            self.leaf = self.add("code")
        self.leaf.lines.append(self._dedent(rest, 4))

    def _blank(self, rest: str) -> None:
        if self.leaf and self.leaf.kind == "code" and self.depth == len(self.open):
            self.leaf.lines.append(self._dedent(rest, 4))
        else:
            self.close()
        for block in reversed(self.open):
            block.blank_line = self.number
            if block.kind == "quote":
                break

    def _take_definitions(self, paragraph: Block) -> None:
        if not paragraph.lines or not paragraph.lines[0].startswith("["):
            return
        text, at = "\n".join(paragraph.lines), 0
        while (found := DEFINITION.match(text, at)) and (key := label_key(found[1])):
            target = target_of(found[2], found[3])
            # A definition is not shown, and "[ERROR]: failed" must be.
            if not _LIKE_ADDRESS.search(found[2]) and target[0] not in self._known:
                break
            self.definitions.setdefault(key, target)
            at = found.end()
        if at:
            paragraph.lines = text[at:].split("\n") if at < len(text) else []

    def measure(self, rest: str) -> tuple[int, str]:
        """The width of the indentation, and the text after it."""
        text = rest.lstrip(" \t")
        size = len(rest) - len(text)
        if size and "\t" in rest[:size]:
            before = self.column % 4
            size = len((" " * before + rest[:size]).expandtabs(4)) - before
        return size, text

    def _dedent(self, rest: str, width: int) -> str:
        """Remove up to `width` columns of indentation. What is left of a tab becomes spaces."""
        if rest.startswith(" " * width):
            self.column += width
            return rest[width:]
        end, at = self.column + width, 0
        while self.column < end and rest[at : at + 1] in (" ", "\t"):
            self.column += 1 if rest[at] == " " else 4 - self.column % 4
            at += 1
        over = max(0, self.column - end)
        self.column -= over
        return " " * over + rest[at:]


def cells_of(row: str, most: int = MAX_TABLE_COLUMNS) -> list[str]:
    """A row's cells. Those beyond `most` stay in the last one, so that no text is lost."""
    inner = row.rstrip(" \t").removeprefix("|")
    inner = inner if inner.endswith("\\|") else inner.removesuffix("|")
    cells = _CELL_BORDER.split(inner, most - 1) if most > 1 else [inner]
    return [cell.strip().replace("\\|", "|") for cell in cells]
