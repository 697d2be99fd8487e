"""Read one YAML document as PyYAML's `safe_load` does, with bounded nesting and aliases."""

import re
from math import inf
from typing import Any

from hermes.core.yaml_cursor import Cursor, plain_patterns
from hermes.core.yaml_scalars import resolve, resolve_as_typed
from hermes.core.yaml_typos import Outcome, find_typo

MAX_DEPTH = 64
MAX_ALIAS_EXPANSION = 1_000_000  # characters of source that aliases may stand for

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_DIRECTIVES = re.compile(r"(?>(?:%[^\n]*+\n(?>(?:[ \n]++|#[^\n]*+)*))+)(?=---)")
_NAME = re.compile(r"[\w-]+(?=[\s?:,\]}%@`]|$)", re.A)
_TAG = re.compile(r"![^\s,\]}]*")
_KEY_COLON = re.compile(r" *:(?![^ \t\n])")
_CASTS = {"!!str": str, "!!int": int, "!!float": float}
_KEPT_TAGS = ("", "!", "!!map", "!!seq", "!!bool", "!!null", "!!timestamp")
_MERGE = "<<"
_INNER_TABS = re.compile(r"(?<=\S)\t++")  # YAML 1.2 allows them where PyYAML does not


def load(text: str) -> Any:
    """Return the document's value (dates as ISO text), or raise `ValueError` naming the line."""
    return _Parser.load(text)


def load_as_typed(text: str) -> Any:
    """Like `load`, for YAML 1.2, where `NO` and `10:30` are text. Numbers stay as typed too."""
    return _Parser12.load(_INNER_TABS.sub(" ", text))


def typo_in(text: str) -> str:
    """Name the line and the character that make text read otherwise than it looks; else blank.

    A no-break space in the indentation, say, is valid YAML, but becomes part of a key.
    """
    return find_typo(_normalised(text), _Parser.outcome)


def _normalised(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _layout(value: Any) -> object:
    if isinstance(value, dict):
        return [(str(key), _layout(each)) for key, each in value.items()]
    return [_layout(each) for each in value] if isinstance(value, list) else None


class _Parser(Cursor):
    resolve = staticmethod(resolve)

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.deepest = 0
        self.expanded = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, expanded size, height

    @classmethod
    def load(cls, text: str) -> Any:
        parser = cls(_normalised(text))
        try:
            return parser.document()
        except ValueError as error:
            typo = find_typo(parser.text, cls.outcome)
            raise ValueError(typo or f"line {parser.line()}: {error}") from None

    @classmethod
    def outcome(cls, text: str) -> Outcome:
        parser = cls(text)
        try:
            return inf, _layout(parser.document())
        except ValueError:
            return parser.line(), None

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
        is_key = self.skip_key() and bool(self.take(_KEY_COLON))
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
        if first in ("'", '"'):
            return self.quoted(first)
        if first in ",]}#&!|>%@`" or any(map(self.at_indicator, "-?")):
            self.unexpected()
        text = self.plain(indent, flow=flow)
        return self.resolve(text) if typed else text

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


class _Parser12(_Parser):
    resolve = staticmethod(resolve_as_typed)
    plain_patterns = plain_patterns(flow_signs="")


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
