"""Read one YAML document as Hermes or Obsidian does, with bounded nesting and aliases."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import reduce
from math import inf
from typing import Any, NoReturn

_WORDS: dict[str, Any] = {"": None, "~": None}
for _names, _meaning in (("null", None), ("yes true on", True), ("no false off", False)):
    for _name in _names.split():
        _WORDS |= dict.fromkeys((_name, _name.title(), _name.upper()), _meaning)

_INTEGER = re.compile(r"0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*", re.A)
_FLOAT = re.compile(r"\d[\d_]*(?:\.[\d_]*(?:[eE][-+]\d+)?|(?::[0-5]?\d)+\.[\d_]*)", re.A)
_FRACTION = re.compile(r"\.\d[\d_]*(?:[eE][-+]\d+)?", re.A)
_EXPONENT = re.compile(r"[-+]?\d[\d_]*(?:\.[\d_]*)?[eE][-+]?\d+", re.A)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.A)
_MOMENT = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?)(:\d\d:\d\d)(?:\.(\d*))?"
    r"(?:[ \t]*(?:(Z)|([-+])(\d\d?)(:\d\d)?))?",
    re.A,
)
_LONGEST_NUMBER = 400
_ESCAPES = dict(
    zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True)
)
_IN_DOUBLE = re.compile(
    r"\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|\n[ \t\n]*|.)|[ \t\n]+", re.A
)
_FOLDED_BREAK = re.compile(r"^([^ \t\n].*+)\n(\n*+)(?=[^ \t])", re.M)
_SPACE = re.compile(r"[ \t\n]+")


def resolve(text: str) -> Any:
    """The value of an unquoted scalar. Dates come back as ISO text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    sign = -1 if text[0] == "-" else 1
    digits = text[1:] if text[0] in "+-" else text
    if _INTEGER.fullmatch(digits):
        return sign * _integer(digits.replace("_", ""))
    if _FLOAT.fullmatch(digits) or _FRACTION.fullmatch(text):
        return sign * _base_60(map(float, digits.replace("_", "").split(":")))
    if digits in (".inf", ".Inf", ".INF") or text in (".nan", ".NaN", ".NAN"):
        return sign * float(digits[1:])
    if _DATE.fullmatch(text):
        return date.fromisoformat(text).isoformat()
    moment = _MOMENT.fullmatch(text)
    return _moment(moment) if moment else text


def resolve_as_ruamel(text: str) -> Any:
    """The same for ruamel.yaml, where `y` and `n` are booleans and `1e3` is a number."""
    if text in ("y", "Y", "n", "N"):
        return text in ("y", "Y")
    return float(text.replace("_", "")) if _EXPONENT.fullmatch(text) else resolve(text)


def resolve_as_typed(text: str) -> str | bool | None:
    """The same under YAML 1.2, which knows no `yes` or `off`. A number keeps its spelling."""
    return _WORDS.get(text, text) if text.lower() in ("", "~", "null", "true", "false") else text


def _integer(digits: str) -> float:
    if digits[0] != "0":
        return _base_60(map(int, digits.split(":")))
    return int(digits, 0 if digits.startswith(("0b", "0x")) else 8)


def _base_60(parts: Iterable[float]) -> float:
    """YAML 1.1 reads 1:30 as 90."""
    return reduce(lambda total, part: total * 60 + part, parts)


def _moment(found: re.Match[str]) -> str:
    year, month, day, hour, clock, fraction, utc, sign, hours, minutes = found.groups()
    zone = "+00:00" if utc else f"{sign}{hours:0>2}{minutes or ':00'}" if sign else ""
    text = f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{clock}.{fraction or 0}{zone}"
    return datetime.fromisoformat(text).isoformat()


def _fold_space(found: re.Match[str]) -> str:
    breaks = found[0].count("\n")
    return found[0] if not breaks else "\n" * (breaks - 1) or " "


def fold(text: str) -> str:
    """Join the lines of a plain or quoted scalar: one break is a space, a blank line a newline."""
    return _SPACE.sub(_fold_space, text) if "\n" in text else text


def unescape(text: str) -> str:
    """The value of what stands between double quotes."""

    def piece(found: re.Match[str]) -> str:
        source = found[0]
        if source[0] != "\\":
            return _fold_space(found)
        if source[1] == "\n":
            return "\n" * (source.count("\n") - 1)
        if len(source) > 2 and int(source[2:], 16) <= 0x10FFFF:
            return chr(int(source[2:], 16))
        if source[1:] not in _ESCAPES:
            raise ValueError(f"unknown escape {source!r}")
        return _ESCAPES[source[1]]

    return _IN_DOUBLE.sub(piece, text)


def _join_folded(text: str) -> str:
    """Join the lines of a `>` block; more deeply indented lines keep their breaks."""
    return _FOLDED_BREAK.sub(lambda found: found[1] + (found[2] or " "), text)


_SUSPECT = re.compile(
    r"(?P<space>[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000])"
    r"|(?P<nothing>[\xad\u200b-\u200f\u2060\ufeff])"
    r"|^ *+(?P<dash>[\u2010-\u2015\u2022\u2212])(?= )"
    r"|^ *+[\w.-]++(?:(?P<colon>\uff1a)|(?P<tight>:)(?=[!-.0-~]|/[^/]))"
    r"|(?P<quote>(?<=: )[\u201c\u201d]|[\u201c\u201d]$)"
    r"|(?P<apostrophe>(?<=: )[\u2018\u2019]|[\u2018\u2019]$)",
    re.A | re.M,
)
_MEANT = {"space": " ", "nothing": "", "dash": "-", "colon": ": ", "tight": ": "}
_MEANT |= {"quote": '"', "apostrophe": "'"}


def find_typo(text: str, reach_of: Callable[[str], float]) -> str:
    """The line and the character, when its plain twin would make the text parse further."""
    suspects = list(_SUSPECT.finditer(text))
    best = reach_of(_corrected(text, suspects))
    if best <= reach_of(text):
        return ""

    def matters(last: int) -> bool:
        return reach_of(_corrected(text, suspects[last + 1 :])) != best

    found = suspects[bisect_left(range(len(suspects) - 1), True, key=matters)]
    line, kind = text.count("\n", 0, found.start()) + 1, found.lastgroup or ""
    if kind == "tight":
        return f"line {line}: a space is missing after ':'"
    name = f"U+{ord(found[kind]):04X} ({unicodedata.name(found[kind]).lower()})"
    plain = "an ordinary space" if kind == "space" else f"a plain {_MEANT[kind].strip()}"
    advice = "delete it" if kind == "nothing" else f"replace it with {plain}"
    return f"line {line}: it holds the character {name}; {advice}"


def _corrected(text: str, suspects: Sequence[re.Match[str]]) -> str:
    pieces: list[str] = []
    kept = 0
    for suspect in suspects:
        kind = suspect.lastgroup or ""
        pieces += (text[kept : suspect.start(kind)], _MEANT[kind])
        kept = suspect.end()
    return "".join(pieces) + text[kept:]


_GAP = re.compile(r"(?>(?:[ \n]++|#[^\n]*+)*)")
_MARKER = re.compile(r"(?:---|\.\.\.)(?![^ \t\n])")
_INNER_MARKER = re.compile(r"\n(?:---|\.\.\.)[ \t\n]")
_BLOCK_WORD = r"(?>(?:[^ \t\n:]++|:(?=[^ \t\n]))+)"
_KEY_ALONE = re.compile(r" *+[\w.-]++")
_LINE_BREAK = re.compile(r" *+\n[ \n]*+")
_QUOTED = {
    "'": re.compile(r"'((?>(?:[^']++|'')*))'"),
    '"': re.compile(r'"((?>(?:[^"\\]++|\\.)*))"', re.S),
}
_BLOCK_HEADER = re.compile(r"[|>]([+-]?)([1-9]?)([+-]?)(?: +(?:#[^\n]*)?)?(?:\n|\Z)")
_BLANK_LINES = re.compile(r"[ \n]*+")


def plain_patterns(flow_signs: str) -> dict[bool, re.Pattern[str]]:
    """An unquoted scalar outside and inside brackets, where `flow_signs` end it too."""
    flow_word = rf"(?>(?:[^ \t\n:,{flow_signs}\[\]{{}}]++|:(?=[^ \t\n,\[\]{{}}]))+)"
    return {
        flow: re.compile(rf"(?!#){word}(?>(?: ++(?!#){word})*)")
        for flow, word in ((False, _BLOCK_WORD), (True, flow_word))
    }


class Cursor:
    plain_patterns = plain_patterns(flow_signs="?")

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def skip(self, pattern: re.Pattern[str] = _GAP) -> str:
        """Move past white space and comments, or another pattern that may match nothing."""
        found = self.take(pattern)
        return found[0] if found else ""

    def line(self) -> int:
        return self.text.count("\n", 0, self.at) + 1

    def column(self) -> int:
        return self.at - self.text.rfind("\n", 0, self.at) - 1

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
        if self.peek() == ":" and _KEY_ALONE.fullmatch(self.text, self.at - self.column(), self.at):
            raise ValueError("this key is indented too far, or the line above it lacks its ':'")
        if self.peek() == ":":
            raise ValueError("unexpected ':'; put quotes round a value that holds ': '")
        raise ValueError(f"unexpected {self.peek()!r}" if self.peek() else "unexpected end")

    def quoted(self, quote: str) -> str:
        found = _QUOTED[quote].match(self.text, self.at)
        if not found or _INNER_MARKER.search(found[1]):
            raise ValueError("a quoted value is never closed")
        value = unescape(found[1]) if quote == '"' else fold(found[1].replace("''", "'"))
        self.at = found.end()
        return value

    def plain(self, indent: int, *, flow: bool) -> str:
        start = self.at
        end = (self.take(self.plain_patterns[flow]) or self.unexpected()).end()
        while gap := _LINE_BREAK.match(self.text, end):
            column = len(gap[0]) - gap[0].rindex("\n") - 1
            more = self.plain_patterns[flow].match(self.text, gap.end())
            if not more or (column <= indent and not flow):
                break
            if column == 0 and _MARKER.match(self.text, gap.end()):
                break
            end = more.end()
        self.at = end
        return fold(self.text[start:end])

    def block_scalar(self, parent: int) -> str:
        header = self.take(_BLOCK_HEADER)
        if not header or (header[1] and header[3]):
            raise ValueError("text follows a block scalar's '|' or '>'")
        least = max(parent + 1, 1)
        first = _BLANK_LINES.match(self.text, self.at)
        widest = max(map(len, first[0].split("\n"))) if first else 0
        indent = least + int(header[2]) - 1 if header[2] else max(least, widest)
        # Each line of the block is indented that far, or holds only spaces.
        block = self.skip(re.compile(rf"(?>(?:(?: {{{indent}}}.*+| *+)(?:\n|\Z))*)"))
        whole = "\n".join(line[indent:] for line in block.split("\n"))
        text = whole.rstrip("\n")
        breaks = len(whole) - len(text)
        text = _join_folded(text) if header[0][0] == ">" else text
        chomping = header[1] or header[3]
        kept = breaks if chomping == "+" else 0 if chomping or not text else min(breaks, 1)
        return text + "\n" * kept

    def skip_key(self) -> bool:
        """Move past a scalar, and say whether it could be a key."""
        found = self.take(_QUOTED.get(self.peek(), self.plain_patterns[False]))
        return bool(found and found[0][0] not in "[{|>" and "\n" not in found[0])


MAX_DEPTH = 64
MAX_ALIAS_EXPANSION = 1_000_000  # characters of source that aliases may stand for

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_DIRECTIVES = re.compile(r"(?>(?:%[^\n]*+\n(?>(?:[ \n]++|#[^\n]*+)*))+)(?=---)")
_NAME = re.compile(r"[\w-]+(?=[\s?:,\]}%@`]|$)", re.A)
_TAG = re.compile(r"![^\s,\]}]*")
_PLAIN_KEY = re.compile(r"([A-Za-z_][\w-]*+):(?=[ \n])", re.A)
_SPACES = re.compile(" *")
_KEY_COLON = re.compile(r" *:(?![^ \t\n])")
_CASTS = {"!!str": str, "!!int": int, "!!float": float}
_KEPT_TAGS = ("", "!", "!!map", "!!seq", "!!bool", "!!null", "!!timestamp")
_MERGE = "<<"
_Pairs = list[tuple[Any, Any, int]]  # each key, its value, and where the key starts
_INNER_TABS = re.compile(r"(?<=\S)\t++")  # YAML 1.2 allows them where PyYAML does not
_TABS_AS_SPACES = re.compile(r"(?<=[^\s-]) *+\t[ \t]*+|(?<= )\t++$", re.M)


def load(text: str, *, ruamel: bool = False, libyaml: bool = False) -> Any:
    """Return the document's value (dates as ISO text), or raise `ValueError` naming the line.

    It reads as PyYAML does, or as ruamel.yaml, which Hermes uses from 0.22. That, and PyYAML's
    C library, allow a tab between words.
    """
    parser = _RuamelParser if ruamel else _Parser
    try:
        return parser.load(text)
    except ValueError:  # only now, so that tabs inside quotes and blocks are kept
        if not (ruamel or libyaml):
            raise
        return parser.load(_TABS_AS_SPACES.sub(" ", text))


def plain_lines(text: str) -> str:
    """Without a byte order mark, and with one kind of line break."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def load_as_typed(text: str) -> Any:
    """Like `load`, for YAML 1.2, where `NO` and `10:30` are text. Numbers stay as typed too."""
    return _Parser12.load(_INNER_TABS.sub(" ", text))


class _Parser(Cursor):
    resolve = staticmethod(resolve)
    name_pattern = _NAME

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.deepest = 0
        self.expanded = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, expanded size, height

    @classmethod
    def load(cls, text: str) -> Any:
        parser = cls(plain_lines(text))
        try:
            return parser.document()
        except ValueError as error:
            typo = find_typo(parser.text, cls.reach)
            raise ValueError(typo or f"line {parser.line()}: {error}") from None

    @classmethod
    def reach(cls, text: str) -> float:
        """The line at which it fails, or infinity."""
        parser = cls(text)
        try:
            parser.document()
        except ValueError:
            return parser.line()
        return inf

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
            self.skip(_SPACES)
        if tag not in _KEPT_TAGS and tag not in _CASTS:
            raise ValueError(f"the tag {tag} is not supported")
        return anchor, tag

    def name(self) -> str:
        self.at += 1
        return (self.take(self.name_pattern) or self.unexpected())[0]

    def node(self, indent: int, *, flow: bool = False, after_key: bool = False) -> Any:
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

    def block(self, indent: int, *, after_key: bool = False) -> Any:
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
            value = self.node(indent, after_key=True)
        elif is_list:
            value = self.block_list(column)
        elif self.at_key():
            value = self.block_mapping(column)
        else:
            value = self.node(indent, after_key=after_key)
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
            items.append(self.block(column))
            if not self.continues(column):
                break
        return items

    def block_mapping(self, column: int) -> dict[Any, Any]:
        pairs = []
        while True:
            start = self.at
            if plain := self.take(_PLAIN_KEY):  # most keys; it saves a third of the time
                key, value = self.resolve(plain[1]), self.block(column, after_key=True)
            elif self.at_indicator("?"):
                self.at += 1
                key = self.block(column)
                valued = self.continues(column) and self.take(_KEY_COLON)
                value = self.block(column) if valued else None
            elif self.at_key():
                key = self.node(column)
                self.take(_KEY_COLON)
                value = self.block(column, after_key=True)
            elif self.peek() == "\t":
                self.unexpected()
            else:
                raise ValueError("expected 'key: value'")
            pairs.append((key, value, start))
            if not self.continues(column):
                return self.mapping(pairs)

    def mapping(self, pairs: _Pairs) -> dict[Any, Any]:
        inherited: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for key, value, _ in pairs:
            if isinstance(key, list | dict):
                raise ValueError(
                    "a list or mapping cannot be a key; quote text that starts with '{{'"
                )
            if key != _MERGE:
                own[key] = value
                continue
            for parent in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise ValueError("'<<' needs a mapping, or a list of them")
                inherited |= parent
        return inherited | own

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
            start, key, value = self.at, self.node(-1, flow=True), None
            self.skip()
            if is_pair := self.peek() == ":":
                self.at += 1
                self.skip()
                if self.peek() not in (",", closer):
                    value = self.node(-1, flow=True)
                    self.skip()
            if closer == "}":
                entries.append((key, value, start))
            else:
                entries.append(self.mapping([(key, value, start)]) if is_pair else key)
            if self.peek() == ",":
                self.at += 1
                self.skip()
            elif self.peek() != closer:
                self.unexpected()
        self.at += 1
        self.depth -= 1
        return self.mapping(entries) if closer == "}" else entries


class _RuamelParser(_Parser):
    resolve = staticmethod(resolve_as_ruamel)
    name_pattern = re.compile(r"[^\s,\[\]{}]+")

    def mapping(self, pairs: _Pairs) -> dict[Any, Any]:
        """A key given twice is an error, though not beside a `<<`."""
        value, seen = super().mapping(pairs), set()
        merges = any(key == _MERGE for key, _, _ in pairs)
        for key, _, start in pairs:
            if key in seen and (key == _MERGE or not merges):
                self.at = start
                raise ValueError(f"the key {key!r} is given twice; keep one")
            seen.add(key)
        return value


class _Parser12(_Parser):
    resolve = staticmethod(resolve_as_typed)
    plain_patterns = plain_patterns(flow_signs="")
