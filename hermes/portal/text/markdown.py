"""A small, safe Markdown renderer: no raw HTML, no images, bounded nesting."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

from hermes.portal.text.markdown_inline import inline_html
from hermes.portal.text.mask import Masked

MAX_NESTING = 16
MAX_TABLE_COLUMNS = 40

_FENCE = re.compile(r" {0,3}(`{3,}+(?!.*`)|~{3,}+)")
_HEADING = re.compile(r" {0,3}(#{1,6}) +(\S.*)")
_UNDERLINE = re.compile(r" {0,3}={3,}+ *+")
_CALLOUT = re.compile(r"\[!(\w{1,20})\][+-]?")
_RULE = re.compile(r" {0,3}([-*_])(?>(?: *+\1){2,}) *+")
_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"( *+)([-*+]|[0-9]{1,9}[.)])(?: {1,4}|$)")
_TASK = re.compile(r"\[(.)\] ")
_TABLE_RULE = re.compile(r" *+\|? *+:?-++:? *+(?>(?:\| *+:?-++:? *+)*)\|? *+")
_CELL_BORDER = re.compile(r"(?<!\\)\|")


def markdown_html(text: Masked, targets: Mapping[str, str] | None = None, top: int = 3) -> str:
    """Render masked Markdown. `#` becomes a heading of level `top`, to sit below the page's own."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").expandtabs(4).split("\n")
    return _Blocks(targets, top).render(lines, 0)


@dataclass(frozen=True)
class _Blocks:
    """Each block method takes the lines and a position, and returns HTML and the next position."""

    targets: Mapping[str, str] | None
    top: int

    def render(self, lines: list[str], depth: int) -> str:
        if depth >= MAX_NESTING:
            return _code(lines)
        out, at = [], 0
        while at < len(lines):
            if lines[at].strip():
                html, at = self._block(lines, at, depth)
                out.append(html)
            else:
                at += 1
        return "".join(out)

    def _block(self, lines: list[str], at: int, depth: int) -> tuple[str, int]:
        line = lines[at]
        if fence := _FENCE.match(line):
            end = at + 1
            while end < len(lines) and not _closes(lines[end], fence[1]):
                end += 1
            return _code(lines[at + 1 : end]), end + 1
        if heading := _HEADING.match(line):
            title = heading[2].strip()
            unclosed = title.rstrip("#")
            title = unclosed.rstrip() if unclosed.endswith(" ") else title
            return self._heading(title, len(heading[1])), at + 1
        if _RULE.fullmatch(line):
            return "<hr>", at + 1
        if _QUOTE.match(line):
            quoted = []
            while at < len(lines) and (mark := _QUOTE.match(lines[at])):
                quoted.append(lines[at][mark.end() :])
                at += 1
            if callout := _CALLOUT.match(quoted[0]):
                quoted[0] = f"**{quoted[0][callout.end() :].strip() or callout[1].title()}**"
            return f"<blockquote>{self.render(quoted, depth + 1)}</blockquote>", at
        if item := _ITEM.match(line):
            return self._list(lines, at, depth, item[2])
        if _opens_table(lines, at):
            return self._table(lines, at)
        if at + 1 < len(lines) and _UNDERLINE.fullmatch(lines[at + 1]):
            return self._heading(line.strip(), 1), at + 2
        indented, end = line.startswith("    "), at + 1
        while end < len(lines) and lines[end].strip() and not _interrupts(lines, end):
            end += 1
        if indented and all(each.startswith("    ") for each in lines[at:end]):
            return _code([each[4:] for each in lines[at:end]]), end
        paragraph = "\n".join(each.strip() for each in lines[at:end])
        return f"<p>{self._inline(paragraph)}</p>", end

    def _heading(self, title: str, rank: int) -> str:
        level = min(6, rank + self.top - 1)
        return f"<h{level}>{self._inline(title)}</h{level}>"

    def _list(self, lines: list[str], at: int, depth: int, first: str) -> tuple[str, int]:
        numbered = first[0].isdigit()
        items: list[str] = []
        while at < len(lines) and (item := _ITEM.match(lines[at])):
            if item[2][0].isdigit() != numbered or (items and _RULE.fullmatch(lines[at])):
                break
            body, at = [lines[at][item.end() :]], at + 1
            while at < len(lines):
                indent = len(lines[at]) - len(lines[at].lstrip(" "))
                if lines[at].strip() and indent < len(item[1]) + 2:
                    break
                body.append(lines[at][min(indent, item.end()) :])
                at += 1
            box = ""
            if task := _TASK.match(body[0]):
                box = f'<span class="box">{"☐" if task[1] == " " else "☑"}</span>'
                body[0] = body[0][task.end() :]
            items.append(f"<li>{box}{self.render(body, depth + 1)}</li>")
        if numbered:
            return f'<ol start="{int(first[:-1])}">{"".join(items)}</ol>', at
        return f"<ul>{''.join(items)}</ul>", at

    def _table(self, lines: list[str], at: int) -> tuple[str, int]:
        right = [cell.endswith(":") and not cell.startswith(":") for cell in _cells(lines[at + 1])]

        def row(line: str, tag: str) -> str:
            cells = "".join(
                f"<{tag}{' class=num' if any(right[n : n + 1]) else ''}>{self._inline(e)}</{tag}>"
                for n, e in enumerate(_cells(line))
            )
            return f"<tr>{cells}</tr>"

        end = at + 2
        while end < len(lines) and "|" in lines[end]:
            end += 1
        body = "".join(row(line, "td") for line in lines[at + 2 : end])
        table = f"<table><thead>{row(lines[at], 'th')}</thead><tbody>{body}</tbody></table>"
        return f'<div class="scroll" tabindex="0">{table}</div>', end

    def _inline(self, text: str) -> str:
        return inline_html(text, self.targets)


def _code(lines: list[str]) -> str:
    text = escape("\n".join(lines))
    return f"<pre><code>{text}</code></pre>"


def _closes(line: str, fence: str) -> bool:
    mark = line.strip()
    return mark.startswith(fence) and not mark.strip(fence[0])


def _opens_table(lines: list[str], at: int) -> bool:
    rule = lines[at + 1] if at + 1 < len(lines) else ""
    return "|" in lines[at] and "|" in rule and bool(_TABLE_RULE.fullmatch(rule))


def _interrupts(lines: list[str], at: int) -> bool:
    line = lines[at]
    if item := _ITEM.match(line):
        return len(item[2]) < 5  # a wrapped sentence may end in a year
    opens = _FENCE.match(line) or _HEADING.match(line) or _QUOTE.match(line)
    return bool(opens or _RULE.fullmatch(line)) or _opens_table(lines, at)


def _cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    cells = _CELL_BORDER.split(inner, MAX_TABLE_COLUMNS - 1)
    return [cell.strip().replace("\\|", "|") for cell in cells]
