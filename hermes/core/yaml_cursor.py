"""A position in YAML text: its line and column, and the scalar that starts there."""

import re
from typing import NoReturn

from hermes.core.yaml_scalars import fold, join_folded, unescape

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
        self.line_start = 0
        self.measured = 0

    def peek(self) -> str:
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def skip(self) -> None:
        self.take(_GAP)

    def line(self) -> int:
        return self.text.count("\n", 0, self.at) + 1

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

    def skip_key(self) -> bool:
        """Move past a scalar, and say whether it could be a key."""
        found = self.take(_QUOTED.get(self.peek(), self.plain_patterns[False]))
        return bool(found and found[0][0] not in "[{|>" and "\n" not in found[0])
