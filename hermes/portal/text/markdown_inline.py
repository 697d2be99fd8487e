"""Markdown's second pass: the blocks, and the code, emphasis and links in them, become HTML."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from html import escape, unescape
from typing import Any, ClassVar, NamedTuple

from hermes.portal.text.markdown_blocks import (
    ENTITY,
    INLINE_TARGET,
    LABEL,
    MAX_NESTING,
    Block,
    CodeSpans,
    address_of,
    anchor_of,
    cells_of,
    character,
    label_key,
    opening_tag,
    target_of,
)

_PUNCTUATION = frozenset(string.punctuation)
_TAG = re.compile(r"<[^>]*+>")
_LABEL = re.compile(LABEL, re.S)
_HOST = r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}+"
_ANGLED = re.compile(
    r"<(?:([A-Za-z][A-Za-z0-9+.-]{1,31}+:[^\x00-\x20<>]*+)"
    rf"|([\w.!#$%&'*+/=?^`{{|}}~-]{{1,64}}+@{_HOST}(?>(?:\.{_HOST})*)))>",
    re.A,
)
# Chinese and Japanese put no space after an address, so their punctuation ends it.
_IN_ADDRESS = (
    r"[^\s<>\"`\[\]\u2018-\u201f\u2026\u3000-\u303f\uff01-\uff20\uff3b-\uff40\uff5b-\uff65]"
)
_BARE_START = re.compile(r"(?<![A-Za-z0-9])(?:https?:|(?<![./@-])www\.)\Z", re.I)
_BARE_REST = re.compile(
    r"(?://)?(?:[A-Za-z0-9][\w.:@%-]*+|\[[0-9a-fA-F:]++\][:0-9]*+|(?u:[^\W_][\w.:-]*+))"
    rf"(?:[/?#](?u:(?>(?:{_IN_ADDRESS}++|\[{_IN_ADDRESS}*+\])*)))?",
    re.A,
)
_MAIL_START = re.compile(r"(?<![\w.+/:@-])[\w.+-]{1,64}+@\Z", re.A)
_MAIL_REST = re.compile(rf"{_HOST}(?>(?:\.{_HOST})+)(?<=[A-Za-z])(?!:\S|@)")
_TAGS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "del", "==": "mark"}

Handlers = Mapping[str, Callable[[Any, int], int]]  # by sign
Writers = Mapping[str, Callable[[Any, Block], str]]  # by kind of block


@dataclass(slots=True)
class _Run:
    """Signs that may open or close emphasis."""

    index: int  # in the output
    sign: str
    size: int
    can_open: bool
    can_close: bool
    left: int  # the signs not yet used
    closing: str = ""
    opening: str = ""


class _Bracket(NamedTuple):
    place: int  # in the output
    end: int  # in the text
    runs: int  # how many came before it
    is_image: bool


class InlineParser:
    """Each handler takes the place of its sign, writes HTML, and returns where to read on."""

    # One class of characters comes first, which lets the search skip plain text quickly.
    signs = re.compile(
        r"""[\\`*_~\[\]<>&"\n@:.]"""
        r"(?:(?<![:._])|(?<=:)(?=//)|(?<=www\.)|(?<=_)(?<![^\W_]_(?=[^\W_])))"
    )

    def __init__(
        self, targets: Mapping[str, str] | None, definitions: Mapping[str, tuple[str, str]]
    ) -> None:
        self.targets, self.definitions = targets, definitions

    def html(self, text: str, in_link: bool = False) -> str:
        search = self.signs.search
        if not (found := search(text)):
            return text.replace("'", "&#x27;")
        self.text = text
        self.out = out = list[str]()
        self._runs: list[_Run] = []
        self._brackets: list[_Bracket] = []
        self._code_spans: CodeSpans | None = None
        self._unlinked: list[tuple[int, str]] = []  # what a link's pieces become inside another
        self._link_end = 0
        at, handlers = 0, self.handlers
        while found:
            start = found.start()
            out.append(text[at:start])
            at = handlers[text[start]](self, start)
            found = search(text, at)
        out.append(text[at:])
        self._emphasise(0)
        if in_link:
            self._unlink(0)
        return "".join(out).replace("'", "&#x27;")

    def literal(self, at: int) -> int:
        self.out.append(escape(self.text[at]))
        return at + 1

    def put_link(self, html: str, plain: str) -> None:
        self._unlinked.append((len(self.out), plain))
        self.out.append(html)

    def address(self, destination: str) -> str | None:
        return address_of(destination, self.targets)

    def backslash(self, at: int) -> int:
        after = self.text[at + 1 : at + 2]
        if after == "\n":
            return at + 1
        return self.literal(at + 1 if after in _PUNCTUATION else at)

    def line_break(self, at: int) -> int:
        self.out[-1] = self.out[-1].rstrip(" ")
        self.out.append("<br>\n")  # every break is kept, as in a chat and in Obsidian
        return at + 1

    def entity(self, at: int) -> int:
        if not (found := ENTITY.match(self.text, at)):
            return self.literal(at)
        self.out.append(escape(character(found[0])))
        return found.end()

    def code(self, at: int) -> int:
        text, start = self.text, self._run_end(at)
        self._code_spans = self._code_spans or CodeSpans(text)
        if not (end := self._code_spans.closer(start - at, start)):
            self.out.append(text[at:start])
            return start
        code = text[start:end].replace("\n", " ")
        if code[0] == " " == code[-1] and code.strip(" "):
            code = code[1:-1]
        self.out.append(f"<code>{escape(code)}</code>")
        return end + start - at

    def _run_end(self, at: int) -> int:
        end = at + 1
        while self.text.startswith(self.text[at], end):
            end += 1
        return end

    def angle(self, at: int) -> int:
        found = _ANGLED.match(self.text, at)
        if not found or not (address := self.address(found[1] or f"mailto:{found[2]}")):
            return self.literal(at)
        self._put_address(address, found[0][1:-1])
        return found.end()

    def bare_address(self, at: int) -> int:
        """GFM's autolinks. One is noticed at its ":", "." or "@", and its start is taken back."""
        sign = self.text[at]
        opening, ending = (_MAIL_START, _MAIL_REST) if sign == "@" else (_BARE_START, _BARE_REST)
        start = opening.search(self.text, max(0, at - (64 if sign == "@" else 5)), at + 1)
        rest = start and self.out[-1].endswith(start[0][:-1]) and ending.match(self.text, at + 1)
        if not start or not rest:
            return self.literal(at)
        written = _without_punctuation(start[0] + rest[0])
        self.out[-1] = self.out[-1].removesuffix(start[0][:-1])
        self._put_address({"@": "mailto:", ".": "http://", ":": ""}[sign] + written, written)
        return start.start() + len(written)

    def _put_address(self, address: str, written: str) -> None:
        words = escape(written)
        self.put_link(f"{opening_tag(address)}{words}</a>", words)

    def open_bracket(self, at: int) -> int:
        is_image = self.out[-1].endswith("!")
        if is_image:
            self.out[-1] = self.out[-1][:-1]
        self._brackets.append(_Bracket(len(self.out), at + 1, len(self._runs), is_image))
        del self._brackets[:-MAX_NESTING]
        self.out.append("![" if is_image else "[")
        return at + 1

    def close_bracket(self, at: int) -> int:
        opener = self._brackets.pop() if self._brackets else None
        # A link cannot hold another.
        usable = opener and (opener.is_image or opener.end > self._link_end)
        if not opener or not usable or not (found := self._target(opener, at)):
            return self.literal(at)
        (destination, title), end = found
        address = None if opener.is_image else self.address(destination)
        self._emphasise(opener.runs)
        if address is None and not opener.is_image:
            self.out.append(escape(self.text[at:end]))  # it leads nowhere, so it stays as typed
            return end
        self._unlink(opener.place)
        if address is None:
            inner = "".join(self.out[opener.place + 1 :]).replace(">image: ", ">")
            del self.out[opener.place :]
            self.put_image(destination, plain_text(inner))
        else:
            self.out[opener.place], self._link_end = opening_tag(address, title), at
            self._unlinked.append((opener.place, ""))
            self.put_link("</a>", "")
        return end

    def put_image(self, destination: str, words: str) -> None:
        """Nothing is fetched for an image, since that would tell its server who reads."""
        label = f"image: {escape(words)}" if words else "image"
        self.out.append(f'<span class="placeholder" title="{escape(destination)}">{label}</span>')

    def _target(self, opener: _Bracket, at: int) -> tuple[tuple[str, str], int] | None:
        """The destination and title that follow a closing bracket, and where they end."""
        if inline := INLINE_TARGET.match(self.text, at + 1):
            return target_of(inline[1], inline[2]), inline.end()
        if not self.definitions:
            return None
        label = _LABEL.match(self.text, at + 1)
        name = (label and label[1]) or self.text[opener.end : min(at, opener.end + 1000)]
        target = self.definitions.get(label_key(name))
        return (target, label.end() if label else at + 1) if target else None

    def _unlink(self, index: int) -> None:
        while self._unlinked and self._unlinked[-1][0] >= index:
            place, plain = self._unlinked.pop()
            self.out[place] = plain

    def run(self, at: int) -> int:
        text, sign, end = self.text, self.text[at], self._run_end(at)
        size, before, after = end - at, text[at - 1] if at else " ", text[end : end + 1] or " "
        opens, closes = _flanks(after, before), _flanks(before, after)
        # snake_case, a==b and 2*3*4 are not emphasis.
        if opens and closes and sign in "_=":
            opens, closes = _is_punctuation(before), _is_punctuation(after)
        elif size == 1 and before.isdigit() and after.isdigit():
            opens = closes = False
        if (opens or closes) and (size == 2 or sign in "*_"):
            self._runs.append(_Run(len(self.out), sign, size, opens, closes, size))
        self.out.append(text[at:end])
        return end

    def _emphasise(self, first: int) -> None:
        """Pair the runs from the `first` on, by the specification's "process emphasis"."""
        runs = self._runs[first:]
        del self._runs[first:]
        openers: list[_Run] = []
        searched: dict[tuple[str, bool, int], int] = {}  # no opener for this kind lies before
        for run in runs:
            if run.can_close:
                kind, place = (run.sign, run.can_open, run.size % 3), len(openers) - 1
                while run.left and place >= 0 and openers[place].index > searched.get(kind, -1):
                    if _pair(opener := openers[place], run):
                        del openers[place + bool(opener.left) :]
                        place = len(openers)
                    place -= 1
                if run.left:
                    searched[kind] = run.index - 1
            if run.can_open and run.left:
                openers.append(run)
        for run in runs:
            self.out[run.index] = run.closing + run.sign * run.left + run.opening

    handlers: ClassVar[Handlers] = {
        **dict.fromkeys("*_~", run),
        **dict.fromkeys(":.@", bare_address),
        **dict.fromkeys('>"', literal),
        "\\": backslash,
        "\n": line_break,
        "&": entity,
        "`": code,
        "<": angle,
        "[": open_bracket,
        "]": close_bracket,
    }


def plain_text(html: str) -> str:
    """The words of HTML that this parser wrote."""
    return unescape(_TAG.sub("", html))


def _pair(opener: _Run, closer: _Run) -> bool:
    if opener.sign != closer.sign:
        return False
    either_way = opener.can_close or closer.can_open
    if either_way and (opener.size + closer.size) % 3 == 0 and closer.size % 3:
        return False
    used = 2 if opener.left > 1 and closer.left > 1 else 1
    opener.left -= used
    closer.left -= used
    if opener.size - opener.left <= 2 * MAX_NESTING:  # deeper emphasis looks no different
        tag = _TAGS[opener.sign * used]
        opener.opening = f"<{tag}>{opener.opening}"
        closer.closing += f"</{tag}>"
    return True


def _flanks(inner: str, outer: str) -> bool:
    """Whether a run can open (or close) with this character inside it and that one outside."""
    if inner.isalnum():
        return True
    if inner.isspace():
        return False
    # Scripts without spaces have no way to put one outside, as in **注意：**内容.
    is_unspaced = "\u2e80" <= outer <= "\ud7ff"
    return outer.isspace() or is_unspaced or _is_punctuation(outer) or not _is_punctuation(inner)


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


def _without_punctuation(address: str) -> str:
    """A bare address, less the end of its sentence. A bracket that it opened itself stays."""
    kept = address.rstrip(".,;:!?)}'*_~\\")
    closes = address[len(kept) :].startswith(")") and kept.count("(") > kept.count(")")
    return f"{kept})" if closes else kept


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
        self._ids = Counter[str]()

    def blocks(self, blocks: Iterable[Block]) -> str:
        return "".join(map(self.block, blocks))

    def block(self, block: Block) -> str:
        return self.writers[block.kind](self, block)

    def id_attribute(self, name: str) -> str:
        """A name that the document has used before gets a number, as on GitHub."""
        if not self.has_anchors:
            return ""
        ids, unique = self._ids, name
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
        anchor = self.id_attribute(anchor_of(plain_text(title)))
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
            pieces.append(self.words(child) if is_bare else self.block(child))
        return "".join(pieces) + "</li>"

    def item_tag(self, _block: Block, /) -> str:
        return "<li>"

    def table(self, block: Block) -> str:
        sides = [
            _ALIGNMENTS.get((rule[0] == ":", rule[-1] == ":"), "") for rule in cells_of(block.mark)
        ]

        def row(line: str, tag: str) -> str:
            cells = cells_of(line, len(sides))
            inner = [
                f"<{tag}{side}>{self.inline.html(cell)}</{tag}>"
                for side, cell in zip(sides, cells, strict=False)
            ]
            if lacking := len(sides) - len(cells):
                inner.append(f'<td colspan="{lacking}"></td>')
            return f"<tr>{''.join(inner)}</tr>"

        head, *rest = block.lines
        body = "".join([row(line, "td") for line in rest])
        table = f"<table><thead>{row(head, 'th')}</thead><tbody>{body}</tbody></table>"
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

    writers: ClassVar[Writers] = {
        "paragraph": paragraph,
        "heading": heading,
        "code": code,
        "fence": code,
        "quote": quote,
        "list": items,
        "table": table,
        "rule": lambda _writer, _block: "<hr>",
    }
