"""Write a tree of Markdown blocks as HTML."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any, ClassVar

from hermes.portal.text.markdown_blocks import Block, cells_of
from hermes.portal.text.markdown_inline import InlineParser, plain_text
from hermes.portal.text.markdown_links import anchor_of

_CALLOUT = re.compile(r"\[!([\w-]{1,30})(?:\|[^\]]*+)?\]([+-]?)")
_CALLOUT_TONES = {
    **dict.fromkeys(("tip", "hint", "important", "success", "check", "done"), "ok"),
    **dict.fromkeys(("question", "help", "faq", "warning", "caution", "attention"), "warn"),
    **dict.fromkeys(("failure", "fail", "missing", "danger", "error", "bug"), "bad"),
    **dict.fromkeys(("quote", "cite", "example"), "idle"),
}
_BOXES = {" ": ("☐", "open"), "/": ("◐", "in progress"), "-": ("☒", "cancelled")}
_ALIGNMENTS = {(False, True): ' class="num"', (True, True): ' class="centre"'}


class Writer:
    """`#` becomes a heading of level `top`. Headings get ids when `has_anchors` is set."""

    box = re.compile(r"\[([ xX])\](?:[ \t]++|\Z)")

    def __init__(self, inline: InlineParser, top: int, has_anchors: bool) -> None:
        self.inline, self.top, self.has_anchors = inline, top, has_anchors
        self._ids: Counter[str] | None = None

    def blocks(self, blocks: Iterable[Block]) -> str:
        return "".join([self.writers[block.kind](self, block) for block in blocks])

    def id_attribute(self, name: str) -> str:
        """A name that the document has used before gets a number, as on GitHub."""
        if not self.has_anchors:
            return ""
        ids = self._ids = self._ids or Counter()
        unique = name
        while unique in ids:
            ids[name] += 1
            unique = f"{name}-{ids[name]}"
        ids[unique] = 0
        return f' id="{escape(unique)}"'

    def words(self, block: Block) -> str:
        return self.inline.html("\n".join(block.lines).rstrip(" \t"))

    def paragraph(self, block: Block) -> str:
        return f"<p>{self.words(block)}</p>" if block.lines else ""

    def heading(self, block: Block) -> str:
        level, title = min(6, block.width + self.top - 1), self.words(block)
        anchor = self.id_attribute(anchor_of(plain_text(title))) if self.has_anchors else ""
        return f"<h{level}{anchor}>{title}</h{level}>"

    def code(self, block: Block) -> str:
        end = "\n" if block.lines[-1:] == [""] else ""  # a browser draws no last line break
        text = escape("\n".join(block.lines)) + end
        return f"<pre><code>{text}</code></pre>"

    def quote(self, block: Block) -> str:
        if not (callout := self.take_opening(block, _CALLOUT)):
            return f"<blockquote>{self.blocks(block.children)}</blockquote>"
        kind, fold = callout[1].lower(), callout[2]
        title = self.inline.html(block.children[0].lines.pop(0).strip()) or kind.capitalize()
        marks = f'class="callout {_CALLOUT_TONES.get(kind, "info")}" data-callout="{kind}"'
        body = self.blocks(block.children)
        if not fold:
            return f'<div {marks}><p class="callout-title"><strong>{title}</strong></p>{body}</div>'
        marks += " open" if fold == "+" else ""
        return f"<details {marks}><summary><strong>{title}</strong></summary>{body}</details>"

    def items(self, block: Block) -> str:
        is_loose = block.is_loose or any(item.is_loose for item in block.children)
        inner = "".join([self.item(item, is_loose) for item in block.children])
        if len(block.mark) == 1:
            return f"<ul>{inner}</ul>"
        return f'<ol start="{int(block.mark[:-1])}">{inner}</ol>'

    def item(self, block: Block, is_loose: bool) -> str:
        pieces = [self.item_tag(block)]
        if box := self.take_opening(block, self.box):
            sign, word = _BOXES.get(box[1], ("☑", "done"))
            pieces.append(f'<span class="box" role="img" title="{word}">{sign}</span>')
        for child in block.children:
            is_bare = child.kind == "paragraph" and not is_loose
            pieces.append(self.words(child) if is_bare else self.writers[child.kind](self, child))
        return "".join(pieces) + "</li>"

    def item_tag(self, _block: Block, /) -> str:
        return "<li>"

    def table(self, block: Block) -> str:
        sides = [_ALIGNMENTS.get((e[0] == ":", e[-1] == ":"), "") for e in cells_of(block.mark)]
        html = self.inline.html

        def row(line: str, tag: str) -> str:
            cells = cells_of(line, len(sides))
            cells += [""] * (len(sides) - len(cells))
            inner = [
                f"<{tag}{e}>{html(cell)}</{tag}>" for e, cell in zip(sides, cells, strict=True)
            ]
            return f"<tr>{''.join(inner)}</tr>"

        head, body = row(block.lines[0], "th"), "".join([row(e, "td") for e in block.lines[1:]])
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        return f'<div class="scroll" tabindex="0">{table}</div>'

    @staticmethod
    def take_opening(container: Block, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match and remove the opening of a container's first paragraph."""
        first = container.children[0] if container.children else None
        if not first or first.kind != "paragraph" or not first.lines:
            return None
        if found := pattern.match(first.lines[0]):
            first.lines[0] = first.lines[0][found.end() :]
        return found

    writers: ClassVar[Mapping[str, Callable[[Any, Block], str]]] = {
        "paragraph": paragraph,
        "heading": heading,
        "code": code,
        "fence": code,
        "quote": quote,
        "list": items,
        "table": table,
        "rule": lambda _writer, _block: "<hr>",
    }
