"""The small pieces of HTML that every display shares: figures, statuses, bodies and links."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from hermes.portal.model import Field, Link, Record
from hermes.portal.text.markdown import markdown_html, title_html, typed_html
from hermes.portal.text.mask import MARK_OFF, MARK_ON, aliased, mask
from hermes.portal.text.times import Zone, epoch_time, iso_stamp, relative_time

_BACKTICKS = re.compile(r"`([^`\n]{1,200})`")
_GAUGE_WARNS, _GAUGE_FULL = 0.85, 1.0


class Clock(NamedTuple):
    """The moment and the zone that a page is drawn for."""

    now: float
    zone: Zone

    def of(self, record: Record) -> "Clock":
        return Clock(self.now, record.zone) if record.zone else self


def link(href: str, inner: str, css: str = "") -> str:
    """Wrap HTML in a link. Only the portal's own addresses become links."""
    if not href.startswith(("/", "#")) or href.startswith(("//", "/\\")):
        return f'<span class="{css}">{inner}</span>' if css else inner
    return f'<a href="{escape(href)}"{css and f" class={css!r}"}>{inner}</a>'


def marked(text: str) -> str:
    """Escape text, and turn well-formed search marks into highlights."""
    first, *rest = escape(text).split(MARK_ON)
    pieces = (piece.partition(MARK_OFF) for piece in rest)
    html = first + "".join(f"<mark>{hit}</mark>{after}" for hit, _, after in pieces)
    return html.replace(MARK_OFF, "")


def inline_code(text: str) -> str:
    """Escape a sentence, and set what it has between backticks as code."""
    return _BACKTICKS.sub(r"<code>\1</code>", escape(text))


def moment(when: float, clock: Clock, exact: bool = False) -> str:
    full = escape(clock.zone.local(when).strftime("%Y-%m-%d %H:%M:%S %Z"))
    near = relative_time(when, clock.now)
    shown, title = (full[:16] + full[19:], near) if exact else (near, full)
    return f'<time datetime="{iso_stamp(when)}" title="{title}">{shown}</time>'


def figure(field: Field, clock: Clock, exact: bool = False) -> str:
    """A field's value, linked to the records behind it."""
    when = epoch_time(field.value) if field.unit == "time" else None
    text = escape(field.text(clock.zone))
    if when is not None and not field.shown:
        text = moment(when, clock, exact)
    elif field.value in (None, "", [], ()) or (field.unit == "time" and when is None):
        text = f'<span class="dim">{text}</span>'
    elif field.unit in ("tokens", "bytes") and isinstance(field.value, int | float):
        text = f'<span title="{field.value:,.0f}">{text}</span>'
    elif field.copy:
        return f'<span class="copyable">{link(field.href, f"<code>{text}</code>")}</span>'
    if field.gauge and isinstance(field.value, int | float):
        return _gauge(field.value, link(field.href, text))
    # A colour alone means nothing on a zero.
    if field.status and (field.status.word or field.value):
        word, tone = escape(mask(field.status.word)), field.status.tone
        said = f' <span class="status">{word}</span>' if word not in ("", text) else ""
        return f'<span class="toned {tone}">{link(field.href, text)}{said}</span>'
    return link(field.href, text)


def _gauge(share: float, text: str) -> str:
    tone = "bad" if share >= _GAUGE_FULL else "warn" if share >= _GAUGE_WARNS else "ok"
    filled = f'<rect width="{min(max(share, 0), 1):.1%}" height="100%"/>'
    bar = f'<svg class="{tone}" aria-hidden="true">{filled}</svg>'
    return f'<span class="gauge">{bar}<span>{text}</span></span>'


def labelled(field: Field) -> str:
    label = escape(field.label)
    return (
        f'<span class="hint" title="{escape(field.hint)}">{label}</span>' if field.hint else label
    )


def facts(fields: Iterable[Field], clock: Clock, css: str, exact: bool = False) -> str:
    """A list of labelled figures; `css` makes it tiles, a grid or one line."""
    items = "".join(
        f"<div{' class=long' if len(field.text(clock.zone)) > 44 else ''}>"
        f"<dt>{labelled(field)}</dt><dd>{figure(field, clock, exact)}</dd></div>"
        for field in fields
    )
    if css == "tiles":  # the stylesheet divides them into even rows by their number
        css += f" of-{min(items.count('<dt>'), 12)}"
    return f'<dl class="{css}">{items}</dl>' if items else ""


def tiles(metrics: Sequence[Field], clock: Clock) -> str:
    shown = [field for field in metrics if field.column]
    first = facts([field for field in shown if not field.folded], clock, "tiles")
    if rest := facts([field for field in shown if field.folded], clock, "facts"):
        return (
            f'{first}<details class="more figures"><summary>More figures</summary>{rest}</details>'
        )
    return first


def title(record: Record) -> str:
    text = record.title_markdown
    inner = title_html(mask(text), record.targets) if text else marked(record.title)
    return link(record.href, inner, "title")


def status(record: Record) -> str:
    if not record.status:
        return ""
    return f'<span class="status {record.status.tone}">{escape(record.status.word)}</span>'


def badges(record: Record) -> str:
    shown = record.badges if record.plain_badges is None else record.plain_badges
    return "".join(f'<span class="badge">{escape(badge)}</span>' for badge in shown if badge)


def marks(record: Record) -> str:
    return status(record) + badges(record)


_DIFF_LINES = {"+": ' class="added"', "-": ' class="removed"', "@": ' class="hunk"'}


def body(record: Record, top: int = 3) -> str:
    if not record.body:
        return ""
    if top not in (drawn := record.drawn):
        drawn[top] = _body(record, top)
    return str(drawn[top])


def _body(record: Record, top: int) -> str:
    text, kind = mask(record.body), record.format
    if kind == "markdown":
        return f'<div class="prose">{markdown_html(text, record.targets, top)}</div>'
    if kind == "typed":
        return f'<div class="plain typed">{typed_html(text)}</div>'
    if kind == "code":
        return f"<pre><code>{escape(text)}</code></pre>"
    if kind == "plain":
        return f'<div class="plain">{marked(text)}</div>'
    classes = _DIFF_LINES if kind == "diff" else {}
    lines = text.removesuffix("\n").split("\n")
    inner = "".join(f"<span{classes.get(line[:1], '')}>{escape(line)}\n</span>" for line in lines)
    return f'<pre class="{kind}-lines"><code>{inner}</code></pre>'


def links(items: Sequence[Link]) -> str:
    inner = "".join(link(href, escape(label), "chip") for href, label in items)
    return f'<p class="links">{inner}</p>' if inner else ""


def star(domain: str, record_id: str, profile: str, starred: bool, refusal: str = "") -> str:
    data = f'data-domain="{escape(domain)}" data-id="{escape(aliased(record_id))}"'
    title = f"Stars cannot be saved: {refusal}" if refusal else "Star (s)"
    return (
        f'<button class="icon star scripted" data-icon="star" {data}'
        f' data-profile="{escape(profile)}"'
        f' aria-pressed="{str(starred).lower()}" aria-label="Star" title="{escape(title)}"'
        f"{' disabled' if refusal else ''}></button>"
    )
