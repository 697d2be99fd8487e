"""Read one YAML document as PyYAML's `safe_load` does, with bounded nesting and aliases."""

import re
from typing import Any, NoReturn

from hermes.core.yaml_scalars import fold, join_folded, resolve, unescape

MAX_DEPTH = 64
MAX_ALIAS_EXPANSION = 1_000_000  # characters of source that aliases may stand for

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_GAP = re.compile(r"(?:[ \n]++|#[^\n]*+)*+")
_MARKER = re.compile(r"(?:---|\.\.\.)(?![^ \t\n])")
_INNER_MARKER = re.compile(r"\n(?:---|\.\.\.)[ \t\n]")
_DIRECTIVES = re.compile(r"(?:%[^\n]*+\n(?:[ \n]++|#[^\n]*+)*+)++(?=---)")
_NAME = re.compile(r"[\w-]+(?=[\s?:,\]}%@`]|$)", re.A)
_TAG = re.compile(r"![^\s,\]}]*")
_KEY_COLON = re.compile(r" *:(?![^ \t\n])")
_BLOCK_WORD = r"(?:[^ \t\n:]++|:(?=[^ \t\n]))++"
_FLOW_WORD = r"(?:[^ \t\n:,?\[\]{}]++|:(?=[^ \t\n,\[\]{}]))++"
_PLAIN = {
    flow: re.compile(rf"(?!#){word}(?: ++(?!#){word})*+")
    for flow, word in ((False, _BLOCK_WORD), (True, _FLOW_WORD))
}
_LINE_BREAK = re.compile(r" *+\n[ \n]*+")
_QUOTED = {
    "'": re.compile(r"'((?:[^']++|'')*+)'"),
    '"': re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.S),
}
_BLOCK_HEADER = re.compile(r"[|>]([+-]?)([1-9]?)([+-]?)(?: +(?:#[^\n]*)?)?(?:\n|\Z)")
_BLANK_LINES = re.compile(r"(?: *+\n)*+( *)")
_CASTS = {"!!str": str, "!!int": int, "!!float": float}
_KEPT_TAGS = ("", "!", "!!map", "!!seq", "!!bool", "!!null", "!!timestamp")
_MERGE = "<<"


def load(text: str) -> Any:
    """Return the document's value (dates as ISO text), or raise `ValueError` naming the line."""
    parser = _Parser(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    try:
        return parser.document()
    except ValueError as error:
        line = parser.text.count("\n", 0, parser.at) + 1
        raise ValueError(f"line {line}: {error}") from None


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.line_start = 0
        self.measured = 0
        self.depth = 0
        self.deepest = 0
        self.expanded = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, expanded size, height

    def document(self) -> Any:
        if odd := _UNPRINTABLE.search(self.text):
            self.at = odd.start()
            raise ValueError(f"the character U+{ord(odd[0]):04X} is not allowed")
        self.skip()
        self.take(_DIRECTIVES)
        marked = self.at_marker() and self.peek() == "-"
        self.at += 3 * marked
        value = self.block(-1, after_key=marked)
        self.skip()
        if self.at_marker() and self.peek() == ".":
            self.at += 3
            self.skip()
        if self.peek():
            self.unexpected()
        return value

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def skip(self) -> None:
        self.take(_GAP)

    def column(self) -> int:
        # Searching only the text not yet measured keeps one very long line linear.
        if self.at < self.line_start:
            self.line_start = self.measured = 0
        newline = self.text.rfind("\n", self.measured, self.at)
        self.line_start = max(self.line_start, newline + 1)
        self.measured = max(self.measured, self.at)
        return self.at - self.line_start

    def starts_line(self) -> bool:
        return not self.text[self.at - self.column() : self.at].strip(" ")

    def at_marker(self) -> bool:
        return bool(_MARKER.match(self.text, self.at)) and self.column() == 0

    def at_indicator(self, sign: str) -> bool:
        return self.peek() == sign and self.text[self.at + 1 : self.at + 2] in " \t\n"

    def unexpected(self) -> NoReturn:
        if self.at_marker():
            raise ValueError("only one document is allowed")
        if self.peek() == "\t":
            raise ValueError("a tab is not allowed here; use spaces")
        if self.peek() == ":":
            raise ValueError("unexpected ':'; put quotes round a value that holds ': '")
        raise ValueError(f"unexpected {self.peek()!r}" if self.peek() else "unexpected end")

    def enter(self, levels: int = 1) -> None:
        self.depth += levels
        self.deepest = max(self.deepest, self.depth)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"nested deeper than {MAX_DEPTH} levels")

    def properties(self) -> tuple[str, str]:
        anchor = tag = ""
        while (self.peek() == "&" and not anchor) or (self.peek() == "!" and not tag):
            if found := self.take(_TAG):
                tag = found[0]
            else:
                anchor = self.name()
            while self.peek() == " ":
                self.at += 1
        if tag not in _KEPT_TAGS and tag not in _CASTS:
            raise ValueError(f"the tag {tag} is not supported")
        return anchor, tag

    def name(self) -> str:
        self.at += 1
        return (self.take(_NAME) or self.unexpected())[0]

    def node(self, indent: int, *, flow: bool, after_key: bool = False) -> Any:
        """A value with its anchor and tag, if it has any."""
        anchor, tag = self.properties()
        start, expanded, deepest = self.at, self.expanded, self.deepest
        self.deepest = self.depth
        if flow:
            self.skip()
        if not flow and self.peek() in "\n#":
            value = self.block(indent, after_key=after_key)
        elif not flow and self.peek() in "|>":
            value = self.block_scalar(indent)
        elif (anchor or tag) and self.peek() in ",]}":
            value = None
        else:
            value = self.inline(indent, flow=flow, typed=tag != "!!str")
        if tag in _CASTS:
            if isinstance(value, list | dict):
                raise ValueError(f"{tag} needs a scalar")
            value = _CASTS[tag]("" if value is None else str(value))
        if anchor:
            size = self.at - start + self.expanded - expanded
            self.anchors[anchor] = (value, size, self.deepest - self.depth)
        self.deepest = max(deepest, self.deepest)
        return value

    def block(self, indent: int, *, after_key: bool) -> Any:
        """The value that belongs to a parent at column `indent`."""
        self.skip()
        if not self.peek() or self.at_marker():
            return None
        column, own_line = self.column(), self.starts_line()
        is_list = self.at_indicator("-")
        if own_line and column + (is_list and after_key) <= indent:
            return None
        self.enter()
        if after_key and not own_line:
            value = self.node(indent, flow=False, after_key=True)
        elif is_list:
            value = self.block_list(column)
        elif self.at_key():
            value = self.block_mapping(column)
        else:
            value = self.node(indent, flow=False, after_key=after_key)
        self.depth -= 1
        return value

    def at_key(self) -> bool:
        if self.at_indicator("?"):
            return True
        start = self.at
        self.properties()
        found = self.take(_QUOTED.get(self.peek(), _PLAIN[False]))
        is_key = bool(found and found[0][0] not in "[{|>" and "\n" not in found[0])
        is_key = is_key and bool(self.take(_KEY_COLON))
        self.at = start
        return is_key

    def continues(self, column: int) -> bool:
        """Move to the next entry of the collection at `column`, if there is one."""
        self.skip()
        if not self.peek() or self.at_marker():
            return False
        if self.column() > column or not self.starts_line():
            self.unexpected()
        return self.column() == column

    def block_list(self, column: int) -> list[Any]:
        items = []
        while self.at_indicator("-"):
            self.at += 1
            items.append(self.block(column, after_key=False))
            if not self.continues(column):
                break
        return items

    def block_mapping(self, column: int) -> dict[Any, Any]:
        pairs: list[tuple[Any, Any]] = []
        while True:
            if self.at_indicator("?"):
                self.at += 1
                key = self.block(column, after_key=False)
                valued = self.continues(column) and self.take(_KEY_COLON)
                pairs.append((key, self.block(column, after_key=False) if valued else None))
            elif self.at_key():
                key = self.node(column, flow=False)
                self.take(_KEY_COLON)
                pairs.append((key, self.block(column, after_key=True)))
            elif self.peek() == "\t":
                self.unexpected()
            else:
                raise ValueError("expected 'key: value'")
            if not self.continues(column):
                return _mapping(pairs)

    def inline(self, indent: int, *, flow: bool, typed: bool) -> Any:
        first = self.peek()
        if first == "*":
            return self.alias()
        if first in ("[", "{"):
            return self.flow_collection()
        if first in _QUOTED:
            return self.quoted(first)
        if first in ",]}#&!|>%@`" or any(map(self.at_indicator, "-?")):
            self.unexpected()
        text = self.plain(indent, flow=flow)
        return resolve(text) if typed else text

    def alias(self) -> Any:
        name = self.name()
        if name not in self.anchors:
            raise ValueError(f"the alias *{name} has no finished anchor")
        value, size, height = self.anchors[name]
        self.enter(height)
        self.depth -= height
        self.expanded += size
        if self.expanded > MAX_ALIAS_EXPANSION:
            raise ValueError(f"aliases expand to more than {MAX_ALIAS_EXPANSION:,} characters")
        return value

    def quoted(self, quote: str) -> str:
        found = _QUOTED[quote].match(self.text, self.at)
        if not found or _INNER_MARKER.search(found[1]):
            raise ValueError("a quoted value is never closed")
        value = unescape(found[1]) if quote == '"' else fold(found[1].replace("''", "'"))
        self.at = found.end()
        return value

    def plain(self, indent: int, *, flow: bool) -> str:
        start = self.at
        end = (self.take(_PLAIN[flow]) or self.unexpected()).end()
        while gap := _LINE_BREAK.match(self.text, end):
            column = len(gap[0]) - gap[0].rindex("\n") - 1
            more = _PLAIN[flow].match(self.text, gap.end())
            if not more or (column <= indent and not flow):
                break
            if column == 0 and _MARKER.match(self.text, gap.end()):
                break
            end = more.end()
        self.at = end
        return fold(self.text[start:end])

    def flow_collection(self) -> Any:
        closer = "]" if self.peek() == "[" else "}"
        self.at += 1
        self.enter()
        entries: list[Any] = []
        self.skip()
        while self.peek() != closer:
            key, value = self.node(-1, flow=True), None
            self.skip()
            if is_pair := self.peek() == ":":
                self.at += 1
                self.skip()
                if self.peek() not in (",", closer):
                    value = self.node(-1, flow=True)
                    self.skip()
            if closer == "}":
                entries.append((key, value))
            else:
                entries.append(_mapping([(key, value)]) if is_pair else key)
            if self.peek() == ",":
                self.at += 1
                self.skip()
            elif self.peek() != closer:
                self.unexpected()
        self.at += 1
        self.depth -= 1
        return _mapping(entries) if closer == "}" else entries

    def block_scalar(self, parent: int) -> str:
        header = self.take(_BLOCK_HEADER)
        if not header or (header[1] and header[3]):
            raise ValueError("text follows a block scalar's '|' or '>'")
        least = max(parent + 1, 1)
        first = _BLANK_LINES.match(self.text, self.at)
        indent = (
            least + int(header[2]) - 1 if header[2] else max(least, len(first[1]) if first else 0)
        )
        lines: list[str] = []
        breaks = 0
        while self.at < len(self.text):
            end = self.text.find("\n", self.at)
            line = self.text[self.at : end] if end >= 0 else self.text[self.at :]
            if line[:indent].strip(" "):
                break
            lines.append(line[indent:])
            breaks = (0 if lines[-1] else breaks) + (end >= 0)
            self.at = min(len(self.text), self.at + len(line) + 1)
        text = join_folded(lines) if header[0][0] == ">" else "\n".join(lines).rstrip("\n")
        chomping = header[1] or header[3]
        kept = breaks if chomping == "+" else 0 if chomping or not text else min(breaks, 1)
        return text + "\n" * kept


def _mapping(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    inherited: dict[Any, Any] = {}
    own: dict[Any, Any] = {}
    for key, value in pairs:
        if isinstance(key, list | dict):
            raise ValueError("a list or mapping cannot be a key; quote text that starts with '{{'")
        if key != _MERGE:
            own[key] = value
            continue
        for parent in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(parent, dict):
                raise ValueError("'<<' needs a mapping, or a list of them")
            inherited |= parent
    return inherited | own
