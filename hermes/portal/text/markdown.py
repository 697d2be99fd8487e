"""Markdown, Obsidian's notes and a person's typed words, as safe HTML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import ClassVar
from urllib.parse import quote

from hermes.portal.text.markdown_blocks import (
    MAX_NESTING,
    OUTSIDE,
    Block,
    BlockParser,
    anchor_of,
    opening_tag,
)
from hermes.portal.text.markdown_inline import Handlers, InlineParser, Writer, Writers, plain_text
from hermes.portal.text.mask import Masked
from hermes.portal.text.note_syntax import (
    TAG,
    WIKI_LINK,
    destination_parts,
    drop_comments,
    wiki_parts,
)

MAX_EMBED_DEPTH = 3
MAX_EMBEDS = 40  # on one page
MAX_RENDERED = 250_000  # characters of one text; the rest is shown as it was written
MAX_EMBEDDED_LENGTH = MAX_RENDERED  # of the notes that one page embeds, together

_FOOTNOTE = re.compile(r"\[\^([^\s\[\]]{1,100}+)\]")
_INLINE_FOOTNOTE = re.compile(r"\^\[((?>(?:[^\[\]]++|\[\[[^\[\]]*+\]\]|\[[^\[\]]*+\])+))\]")
_DETAILS = re.compile(r"<details( open)?>", re.I)
_SUMMARY = re.compile(r"<summary>(.*?)</summary>\s*+", re.I | re.S)
_TASK = re.compile(r"[ \t]*+([-*+]|[0-9]{1,9}[.)])[ \t]++\[.\](?![^ \t])")
_BREAK = re.compile(r"<br ?/?>", re.I)
_BLOCK_ID = re.compile(r"(?:^|(?<=[ \t\]]))\^([A-Za-z0-9-]++)[ \t]*+\Z")
_DATE = re.compile(r"@\{(\d{4}-\d\d-\d\d)\}|@@\{(\d\d?:\d\d)\}")
_MATH = re.compile(r"\$\$([^$]++)\$\$|\$(?=\S)([^$\n`]++)(?<=\S)\$(?!\d)")
_SIZE = re.compile(r"(?:^|\|) *(\d{1,4})(?:x\d{1,4})? *\Z")  # as in ![[plan.png|300]]


class NoteTargets(dict[str, str]):
    """The addresses of a note's links and `#tags`. Text that comes with it is read as a note."""

    def __init__(self) -> None:
        self.lines: Sequence[int] = ()  # the file's line for each of the text's; they give anchors
        self.pictures: dict[str, str] = {}
        self.embeds: dict[str, tuple[Masked, NoteTargets]] = {}

    def address(self, target: str, part: str = "") -> str | None:
        page = self.get(target)
        return f"{page}#{quote(_anchor(part))}" if page and part else page


@dataclass
class _Page:
    """What a note and those that it embeds share."""

    inside: list[tuple[int, str]]  # the embeds being written
    embeds: int = 0
    length: int = 0


class _NoteBlocks(BlockParser):
    opening_signs = BlockParser.opening_signs + "[<"

    def __init__(self, targets: NoteTargets) -> None:
        super().__init__(targets)
        self.footnotes: dict[str, Block] = {}

    def read(self, rest: str | None) -> None:
        text = (rest or "").rstrip()
        is_closing = text[-10:].lower() == "</details>" and (
            _DETAILS.match(text.lstrip()) or any(block.kind == "details" for block in self.open)
        )
        rest = text[:-10] if is_closing else rest
        # Obsidian takes a task for one even where CommonMark would go on with the paragraph.
        is_in_paragraph = self.leaf and self.leaf.kind == "paragraph" and self.depth <= MAX_NESTING
        if rest and is_in_paragraph and (task := _TASK.match(rest)):
            indent, line = self.measure(rest)
            rest = self.item(task[1], line, indent, interrupts=False)
        super().read(rest)
        if is_closing and (
            folds := [n for n, block in enumerate(self.open) if block.kind == "details"]
        ):
            self.depth = folds[-1]
            self.close()

    def start(self, text: str, indent: int) -> str | None:
        has_room = self.depth <= MAX_NESTING
        if has_room and (found := _FOOTNOTE.match(text)) and text.startswith(":", found.end()):
            self.enter("footnote", width=4)
            self.footnotes.setdefault(found[1].lower(), self.open[-1])
            return text[found.end() + 1 :].lstrip()
        if has_room and (found := _DETAILS.match(text)):
            self.enter("details", found[1] or "")
            return text[found.end() :].lstrip()
        return super().start(text, indent)


class _NoteInline(InlineParser):
    signs = re.compile(InlineParser.signs.pattern.replace("[", "[=#^$", 1))
    targets: NoteTargets
    writer: "_NoteWriter | None" = None  # a title has none, so no embeds and no footnotes

    def address(self, destination: str) -> str | None:
        if OUTSIDE.match(destination):
            return destination
        return self.targets.address(*destination_parts(destination))

    def put_image(self, destination: str, words: str) -> None:
        target, part = destination_parts(destination)
        if target in self.targets and destination:
            self._put_embed(target, part, words)
        else:
            super().put_image(destination, words)

    def open_bracket(self, at: int) -> int:
        if (found := WIKI_LINK.match(self.text, at)) and found[1].strip():
            written, alias = wiki_parts(found[1])
            target, _, part = (piece.strip() for piece in written.partition("#"))
            if self.out[-1].endswith("!"):
                self.out[-1] = self.out[-1][:-1]
                self._put_embed(target, part, alias)
            else:
                self._put_wiki_link(target, part, alias)
            return found.end()
        found = _FOOTNOTE.match(self.text, at)
        if found and self.writer and (note := self.writer.footnotes.get(found[1].lower())):
            self.put_link(*self.writer.cite(note))
            return found.end()
        return super().open_bracket(at)

    def _put_wiki_link(self, target: str, part: str, alias: str) -> None:
        words = _words(target, part, alias)
        address = self.targets.address(target, part)
        missing = f'<span class="unresolved" title="No file has this name">{words}</span>'
        self.put_link(f"{opening_tag(address)}{words}</a>" if address else missing, words)

    def _put_embed(self, target: str, part: str, alias: str) -> None:
        size = _SIZE.search(alias)
        alias = alias[: size.start()] if size else alias
        address, words = self.targets.address(target, part), _words(target, part, alias)
        if self.writer and (source := self.targets.pictures.get(target)):
            width = f' width="{size[1]}"' if size else ""
            self.out.append(f'<img src="{escape(source)}" alt="{words}"{width} loading="lazy">')
        elif self.writer and address and (inner := self.writer.embedded(target, part)) is not None:
            link = f'<p class="embed-title">{opening_tag(address)}{words}</a></p>'
            self.put_link(f'<div class="embed">{link}{inner}</div>', words)
        else:
            self._put_wiki_link(target, part, alias)

    def caret(self, at: int) -> int:
        if not self.writer or not (found := _INLINE_FOOTNOTE.match(self.text, at)):
            return self.literal(at)
        note = Block("footnote", children=[Block("paragraph", lines=[found[1]])])
        self.put_link(*self.writer.cite(note))
        return found.end()

    def angle(self, at: int) -> int:
        if not (found := _BREAK.match(self.text, at)):
            return super().angle(at)
        self.out.append("<br>")
        return found.end()

    def tag(self, at: int) -> int:
        found = TAG.match(self.text, at)
        if not found or not (address := self.targets.get(found[0].lower())):
            return self.literal(at)
        words = escape(found[0])
        self.put_link(f'<a href="{escape(address)}" class="tag">{words}</a>', words)
        return found.end()

    def date(self, at: int) -> int:
        """The Kanban plugin's `@{2026-03-14}` and `@@{09:30}`."""
        if not (found := _DATE.match(self.text, at)):
            return self.bare_address(at)
        self.out.append(f"<time>{found[1] or found[2]}</time>")
        return found.end()

    def math(self, at: int) -> int:
        """A formula is not typeset, but keeps every sign."""
        if not (found := _MATH.match(self.text, at)):
            return self.literal(at)
        self.out.append(f"<code>{escape(found[0])}</code>")
        return found.end()

    handlers: ClassVar[Handlers] = {
        **InlineParser.handlers,
        "=": InlineParser.run,
        "[": open_bracket,
        "<": angle,
        "^": caret,
        "#": tag,
        "@": date,
        "$": math,
    }


class _NoteWriter(Writer):
    box = re.compile(r"\[(.)\](?:[ \t]++|\Z)")

    def __init__(self, text: str, targets: NoteTargets, top: int, page: _Page) -> None:
        parser = _NoteBlocks(targets)
        self._blocks = parser.parse(drop_comments(text))
        inline = _NoteInline(targets, parser.definitions)
        super().__init__(inline, top, has_anchors=len(page.inside) == 1 and bool(targets.lines))
        inline.writer, self.footnotes = self, parser.footnotes
        self._targets, self._page = targets, page
        self._prefix = f"footnote-{page.embeds}-" if page.embeds else "footnote-"
        self._cited: list[Block] = []
        self._numbers: dict[Block, int] = {}
        self._block_ids = dict(_take_block_ids(self._blocks))

    def html(self, part: str = "") -> str | None:
        """The note, or one of its headings or blocks. None when it has no such part."""
        blocks = self._part(part) if part else self._blocks
        if part and not blocks:
            return None
        body = self.blocks(blocks)
        # A footnote that nothing cites is still text of the note.
        for note in () if part else self.footnotes.values():
            self.cite(note)
        notes = [  # the list grows when one footnote cites another
            f'<li id="{self._prefix}{number}">{self.blocks(note.children)}</li>'
            for number, note in enumerate(self._cited, 1)
        ]
        return body + (f'<ol class="footnotes">{"".join(notes)}</ol>' if notes else "")

    def cite(self, note: Block) -> tuple[str, str]:
        number = self._numbers.setdefault(note, len(self._cited) + 1)
        if number > len(self._cited):
            self._cited.append(note)
        plain = f"<sup>[{number}]</sup>"
        return f'<a href="#{self._prefix}{number}" class="cite">{plain}</a>', plain

    def embedded(self, target: str, part: str) -> str | None:
        """None past a limit, or for what is already being written; the embed is then a link."""
        page, found = self._page, self._targets.embeds.get(target)
        if not found or len(page.inside) > MAX_EMBED_DEPTH or page.embeds >= MAX_EMBEDS:
            return None
        (text, targets), key = found, (id(found[1]), part)
        if key in page.inside or page.length + len(text) > MAX_EMBEDDED_LENGTH:
            return None
        page.embeds, page.length = page.embeds + 1, page.length + len(text)
        page.inside.append(key)
        html = _NoteWriter(text, targets, self.top, page).html(part)
        page.inside.pop()
        return html

    def _part(self, part: str) -> list[Block]:
        if part.startswith("^"):
            found = [block for block, name in self._block_ids.items() if name == _anchor(part)]
            return found[:1]
        blocks, reader = self._blocks, _NoteInline(self._targets, {})
        for name in map(anchor_of, filter(None, part.split("#", 6))):
            headings = [(n, block) for n, block in enumerate(blocks) if block.kind == "heading"]
            titles = [
                anchor_of(plain_text(reader.html(" ".join(block.lines)))) for _, block in headings
            ]
            if name not in titles:
                return []
            (start, heading), *later = headings[titles.index(name) :]
            blocks = blocks[
                start : next((n for n, block in later if block.width <= heading.width), None)
            ]
        return blocks

    def block(self, block: Block) -> str:
        html, name = super().block(block), self._block_ids.get(block)
        return f"<div{self.id_attribute(name)}>{html}</div>" if name else html

    def item(self, block: Block, is_loose: bool) -> str:
        html = super().item(block, is_loose)
        if name := self._block_ids.get(block):
            opening, _, rest = html.partition(">")
            return f"{opening}><span{self.id_attribute(name)}></span>{rest}"
        return html

    def item_tag(self, block: Block, /) -> str:
        lines = self._targets.lines[block.line : block.line + 1]
        return f"<li{self.id_attribute(line_anchor(lines[0]))}>" if lines else "<li>"

    def paragraph(self, block: Block) -> str:
        words = self.words(block)
        tag = "div" if '<div class="embed">' in words else "p"  # a paragraph cannot hold blocks
        return f"<{tag}>{words}</{tag}>" if words else ""

    def details(self, block: Block) -> str:
        first, title = block.children[0] if block.children else block, ""
        if first.kind == "paragraph" and (found := _SUMMARY.match("\n".join(first.lines))):
            title, first.lines = found[1].strip(), [found.string[found.end() :]]
        summary = f"<summary>{self.inline.html(title) or 'Details'}</summary>"
        return f"<details{block.mark}>{summary}{self.blocks(block.children)}</details>"

    writers: ClassVar[Writers] = {
        **Writer.writers,
        "paragraph": paragraph,
        "details": details,
        "footnote": lambda _writer, _block: "",
        "item": lambda writer, block: f"<ul>{writer.item(block, False)}</ul>",  # embedded alone
    }


def line_anchor(line: int) -> str:
    """The id of the list item on a line of a note's file."""
    return f"L{line}"


def _take_block_ids(
    blocks: list[Block], parent: Block | None = None
) -> Iterator[tuple[Block, str]]:
    """Remove each closing `^id`. On a line of its own, it names the block before it."""
    for number, block in enumerate(blocks):
        yield from _take_block_ids(block.children, block)
        has_text = block.kind in ("paragraph", "heading", "table") and block.lines
        if not has_text or not (found := _BLOCK_ID.search(block.lines[-1])):
            continue
        block.lines[-1] = block.lines[-1][: found.start()]
        if not block.lines[-1] and (block.kind != "table" or len(block.lines) > 1):
            block.lines.pop()
        named = blocks[number - 1] if number and not block.lines else block
        yield parent if parent and parent.kind == "item" else named, _anchor(f"^{found[1]}")


def _anchor(part: str) -> str:
    last = part.rpartition("#")[2]
    return f"block-{anchor_of(last)}" if last.startswith("^") else anchor_of(last)


def _words(target: str, part: str, alias: str) -> str:
    return escape(alias or " > ".join(filter(None, [target, *part.split("#")])))


def markdown_html(text: Masked, targets: Mapping[str, str] | None = None, top: int = 3) -> str:
    """Render masked Markdown. `#` becomes a heading of level `top`, to sit below the page's own.

    `targets` maps relative links to the portal's addresses. Text that has any, even an empty
    mapping, is a document, and its headings get anchors. `NoteTargets` add Obsidian's syntax.
    """
    lines = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    if len(lines) > MAX_RENDERED:
        cut = lines.rfind("\n", 0, MAX_RENDERED) + 1
        note = f'<p class="dim">Past {MAX_RENDERED:,} characters, text is not formatted.</p>'
        rest = f'<div class="plain">{escape(lines[cut:])}</div>'
        return markdown_html(Masked(lines[:cut]), targets, top) + note + rest
    if isinstance(targets, NoteTargets):
        return _NoteWriter(lines, targets, top, _Page([(id(targets), "")])).html() or ""
    parser = BlockParser(targets or ())
    blocks = parser.parse(lines)
    inline = InlineParser(targets, parser.definitions)
    return Writer(inline, top, has_anchors=targets is not None).blocks(blocks)


def title_html(text: Masked, targets: Mapping[str, str] | None = None) -> str:
    """One line of Markdown that stands inside a link, so its own links are only words."""
    if isinstance(targets, NoteTargets):
        words = _BLOCK_ID.sub("", drop_comments(text))
        return _NoteInline(targets, {}).html(words, in_link=True).strip()
    return InlineParser(targets, {}).html(text, in_link=True)


_FENCED = (
    r"(?ms)^ {0,3}(`{3,}+)(?P<opening>[^`\n]*+)\n(?P<code>.*?)"
    r"(?:^ {0,3}\1`*+[ \t\r]*+$\n?|\Z)"
)


class _Addresses(InlineParser):
    signs = re.compile(r'[<>&"]|:(?=//)|(?<=www)\.')
    handlers: ClassVar[Handlers] = {
        **InlineParser.handlers,
        **dict.fromkeys("<&", InlineParser.literal),
    }


def typed_html(text: Masked) -> str:
    pieces, position, linked = [], 0, _Addresses(None, {}).html
    for fenced in re.finditer(_FENCED, text):
        code = escape(fenced["code"].removesuffix("\n"))
        pieces += [
            linked(text[position : fenced.start()]),
            escape(fenced["opening"].strip()),  # a language, or words that were typed there
            f"<pre><code>{code}</code></pre>",
        ]
        position = fenced.end()
    return "".join([*pieces, linked(text[position:])])
