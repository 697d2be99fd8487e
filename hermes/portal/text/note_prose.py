"""Blank out the parts of a note in which Obsidian reads no link, tag or task."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

BLANK = "\x00"
# Anything but space and punctuation, so that emoji and every script count.
TAG_NAME = re.compile(
    r"[^\s\x00-,.:-@\[-^`{-\x7f\xa1\xab\xbb\xbf\u2000-\u200c\u200e-\u206f\u2e00-\u2e7f"
    r"\u3001-\u3003\u3008-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]++"
)
TAG = re.compile(rf"#(?<!\S#)({TAG_NAME.pattern})")

_SIGNS = ("`", "~~~", "<!--", "\\", "\n    ", "\n\t")
_FENCE = re.compile(r"([ \t>]*+)(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?(`{3,}+(?!.*`)|~{3,}+)")
_ITEM = re.compile(r"[ \t>]*+(?:[-*+]|\d{1,9}[.)])(?:[ \t]|$)")
_HEADING = re.compile(r" {0,3}#{1,6}(?:[ \t]|$)")
_INLINE = re.compile(r"\\[\\`\[\]<%]|`++|<!--")
_TICKS = re.compile(r"`++")
_PERCENT_COMMENT = re.compile(r"%%.*?(?:%%|\Z)", re.S)


def prose_of(body: str) -> str:
    """The body with code, HTML comments and escapes blanked. Every offset and line stays."""
    if not any(sign in body for sign in _SIGNS) and not body.startswith(("    ", "\t")):
        return body
    return "\n".join(_blocks(body.split("\n")))


def without_comments(prose: str) -> str:
    """Also blank `%% … %%`, which hides tasks but not links and tags."""
    return _PERCENT_COMMENT.sub(lambda found: _blank(found[0]), prose)


def drop_comments(body: str) -> str:
    """The body without its `%% … %%`. Every line keeps its number."""
    pieces: list[str] = []
    kept = 0
    for found in _PERCENT_COMMENT.finditer(prose_of(body)) if "%%" in body else ():
        pieces += (body[kept : found.start()], "\n" * found[0].count("\n"))
        kept = found.end()
    return "".join(pieces) + body[kept:]


def _blank(text: str) -> str:
    return "\n".join(BLANK * len(line) for line in text.split("\n"))


def _blocks(lines: list[str]) -> Iterator[str]:
    at, in_list = 0, False
    while at < len(lines):
        line, end = lines[at], at + 1
        if not line.strip():
            yield line
        elif line.startswith(("    ", "\t")) and not in_list:
            yield _blank(line)
        else:
            in_list = bool(_ITEM.match(line)) or (in_list and line[0] in " \t")
            if fence := _FENCE.match(line):
                end = _fence_end(lines, at, fence)
                yield _blank("\n".join(lines[at:end]))
            else:
                end = _paragraph_end(lines, at)
                yield _inline("\n".join(lines[at:end]))
        at = end


def _fence_end(lines: list[str], at: int, fence: re.Match[str]) -> int:
    quoted, mark = ">" in fence[1], fence[2]
    for end in range(at + 1, len(lines)):
        if quoted and not lines[end].lstrip().startswith(">"):
            return end
        closer = lines[end].lstrip(" \t>" if quoted else " \t").rstrip()
        if closer.startswith(mark) and not closer.strip(mark[0]):
            return end + 1
    return len(lines)


def _paragraph_end(lines: list[str], at: int) -> int:
    if lines[at].lstrip().startswith("<!--"):  # a comment block may hold blank lines
        return next((end + 1 for end in range(at, len(lines)) if "-->" in lines[end]), len(lines))
    if _HEADING.match(lines[at]):
        return at + 1
    for end in range(at + 1, len(lines)):
        line = lines[end]
        opens = _ITEM.match(line) or _FENCE.match(line) or _HEADING.match(line)
        if opens or not line.strip() or line.lstrip().startswith("<!--"):
            return end
    return len(lines)


def _inline(text: str) -> str:
    runs: dict[int, deque[int]] = defaultdict(deque)
    for run in _TICKS.finditer(text):
        runs[len(run[0])].append(run.start())
    last_closer, indent = text.rfind("-->"), len(text) - len(text.lstrip())
    pieces: list[str] = []
    kept = position = 0
    while token := _INLINE.search(text, position):
        position = token.end()
        if token[0] == "<!--":
            if last_closer >= position:
                position = text.index("-->", position) + 3
            elif token.start() == indent:  # an unclosed comment block runs to the end
                position = len(text)
            else:
                continue
        elif token[0][0] == "`":
            later = runs[len(token[0])]
            while later and later[0] < position:
                later.popleft()
            if not later:
                continue
            position = later[0] + len(token[0])
        pieces += (text[kept : token.start()], _blank(text[token.start() : position]))
        kept = position
    return "".join(pieces) + text[kept:]
