"""Where Obsidian reads links in a note, and the file that each one means."""

import posixpath
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from hermes.portal.text.markdown_blocks import CodeSpans, label_key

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
    spans = CodeSpans(text)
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
            if not (closer := spans.closer(len(token[0]), position)):
                continue
            position = closer + len(token[0])
        pieces += (text[kept : token.start()], _blank(text[token.start() : position]))
        kept = position
    return "".join(pieces) + text[kept:]


WIKI_LINK = re.compile(r"\[\[(?!\[)((?>(?:[^\[\]\n]|\[(?!\[)|\](?!\])){1,300}))\]\]")
_MARKDOWN = re.compile(
    r"\[([^\[\]\n]{0,500}+)\]"
    r"\((<[^<>\n]{1,2000}+>|(?>(?:[^\s()\[]|\([^\s()]{0,200}+\)){1,2000}))"
    r"(?: \"[^\"\n]{0,200}+\")?\)"
)
_REFERENCE = re.compile(r"(?<![\[\]])\[([^\[\]\n]{1,500}+)\](?:\[([^\[\]\n]{0,200}+)\])?(?![(:\]])")
_DEFINITION = re.compile(r"^ {0,3}\[([^\[\]\n^]{1,200}+)\]:[ \t]*+(<[^<>\n]++>|\S++)", re.M)
_SIZE = re.compile(r" *\d+(?:x\d+)? *")  # as in ![[plan.png|300]]
_EXTERNAL = re.compile(r"[a-z][a-z0-9+.-]*:|//", re.I)


class NoteLink(NamedTuple):
    written: str  # the target, `#heading` included
    target: str  # the file part alone; blank for the note itself
    label: str
    start: int
    end: int
    is_embed: bool = False


def links_in(text: str, prose: str | None = None) -> list[NoteLink]:
    """Links and embeds into the vault, in order. `prose` is the text with its code blanked."""
    prose = text if prose is None else prose
    found = list(_wiki_links(text, prose))
    for link in _MARKDOWN.finditer(prose):
        found += _link_to(text[link.start(2) : link.end(2)], link, text)
    if "]:" in prose:
        found += _reference_links(text, prose)
    return sorted(found, key=lambda link: link.start)


def wiki_parts(inner: str) -> tuple[str, str]:
    """The target and the alias between double brackets. In a table the bar is escaped."""
    written, _, alias = inner.replace("\\|", "|").partition("|")
    return written.strip(), alias.strip()


def destination_parts(destination: str) -> tuple[str, str]:
    """The file and the heading of a Markdown link's destination."""
    target, _, part = destination.partition("#")
    return unicodedata.normalize("NFC", unquote(target).strip()), unquote(part)


def _wiki_links(text: str, prose: str) -> Iterator[NoteLink]:
    for found in WIKI_LINK.finditer(prose):
        written, alias = wiki_parts(text[found.start(1) : found.end(1)])
        if written:
            target = written.partition("#")[0].strip()
            is_embed = prose.endswith("!", 0, found.start())
            label = written if is_embed and _SIZE.fullmatch(alias) else alias or written
            yield NoteLink(written, target, label, *found.span(), is_embed)


def _reference_links(text: str, prose: str) -> Iterator[NoteLink]:
    """`[text][label]`, `[label][]` and `[label]`, with `[label]: Note.md` on a line of its own."""
    defined = {label_key(label): target for label, target in _DEFINITION.findall(prose)[::-1]}
    for found in _REFERENCE.finditer(prose):
        yield from _link_to(defined.get(label_key(found[2] or found[1]), ""), found, text)


def _link_to(destination: str, found: re.Match[str], text: str) -> Iterator[NoteLink]:
    written = destination.removeprefix("<").removesuffix(">")
    if written.strip() and not _EXTERNAL.match(written.lstrip()):
        target = destination_parts(written)[0]
        label = text[found.start(1) : found.end(1)] or target
        is_embed = found.string.endswith("!", 0, found.start())
        yield NoteLink(written, target, label, *found.span(), is_embed)


def fold(name: str) -> str:
    """The form in which names are compared: composed accents, lower case."""
    return unicodedata.normalize("NFC", name).lower()


def without_extension(path: str) -> str:
    return path[:-3] if path[-3:].lower() == ".md" and len(path) > 3 else path


class _Twins(NamedTuple):
    """The files whose paths share an ending, each as its folded and its real path."""

    shortest: tuple[str, str]
    by_path: list[tuple[str, str]]


class Resolver:
    """Resolves link targets among the files of one vault."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._unique: dict[str, str] = {}
        shared: dict[str, list[str]] = {}
        for path in paths:
            name = fold(path.rpartition("/")[2])
            if name in shared:
                shared[name].append(path)
            elif self._unique.setdefault(name, path) is not path:
                shared[name] = [self._unique.pop(name), path]
        # Indexed by every ending, so that a thousand files named index.md cost no more than two.
        endings: dict[str, list[tuple[str, str]]] = {}
        for pair in sorted((fold(path), path) for twins in shared.values() for path in twins):
            parts = pair[0].split("/")
            for start in range(len(parts)):
                endings.setdefault("/".join(parts[start:]), []).append(pair)
        self._twins = {key: _Twins(min(own, key=_length), own) for key, own in endings.items()}

    def resolve(self, target: str, source: str) -> str | None:
        """The path that a link in the note `source` leads to, or None."""
        if not target:
            return source
        link = fold(target)
        name = link.rpartition("/")[2]
        if "." not in name or not (name in self._unique or name in self._twins):
            link, name = f"{link}.md", f"{name}.md"
        only = self._unique.get(name)
        if only and link == name:
            return only
        folder = fold(source[: source.rfind("/") + 1])
        if link.startswith(("./", "../")):
            link = posixpath.normpath(f"/{folder}{link}").lstrip("/")
        from_top, link = link.startswith("/"), link.lstrip("/")
        if only:
            path = fold(only)
            return only if path == link or (not from_top and path.endswith(f"/{link}")) else None
        twins = self._twins.get(link)
        if twins and twins.shortest[0] == link:
            return twins.shortest[1]
        return _nearest(twins, folder) if twins and not from_top else None


def _nearest(twins: _Twins, folder: str) -> str:
    if not folder:
        return twins.shortest[1]
    first = bisect_left(twins.by_path, (folder,))
    last = bisect_left(twins.by_path, (f"{folder[:-1]}0",))  # "0" follows "/"
    return min(twins.by_path[first:last], key=_length, default=twins.shortest)[1]


def _length(pair: tuple[str, str]) -> int:
    return len(pair[0])
