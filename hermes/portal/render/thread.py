"""Draw records as a chat. A folded record is one line that unfolds."""

from collections.abc import Mapping, Sequence
from html import escape

from hermes.portal.model import Collection, Record
from hermes.portal.render import pieces
from hermes.portal.render.pieces import Clock

PREFACE = "preface"  # the group of a child that is drawn before its parent's text
SPEAKER = "user"  # a child of this group is a turn of its own, so that no fold hides it


def thread(collection: Collection, clock: Clock) -> str:
    earlier: set[str] = set()
    nested: dict[str, list[Record]] = {}
    turns = []
    for record in collection.records:
        if record.under in earlier:
            nested.setdefault(record.under, []).append(record)
        else:
            turns.append(record)
        turns += (each for each in record.children if each.group == SPEAKER)
        earlier.update((record.id, *(child.id for child in record.children)))
    items = "".join(
        (f'<li class="divider">{escape(each.divider)}</li>' if each.divider else "")
        + f'<li data-group="{escape(each.group)}">{_entry(each, nested, clock.of(each))}</li>'
        for each in turns
    )
    return f'<ol class="thread">{items}</ol>'


def _entry(record: Record, nested: Mapping[str, Sequence[Record]], clock: Clock) -> str:
    before = [each for each in record.children if each.group == PREFACE]
    after = [each for each in record.children if each.group not in (PREFACE, SPEAKER)]
    inner = "".join(
        [
            *(_entry(each, nested, clock) for each in before),
            pieces.body(record),
            *(_entry(each, nested, clock) for each in (*after, *nested.get(record.id, ()))),
        ]
    )
    head = f"<b>{escape(record.title)}</b>{pieces.status(record)}{pieces.badges(record)}"
    anchor, links = escape(record.id), pieces.links(record.links)
    if record.folded:
        line = f'<summary>{head}<span class="sub">{escape(record.subtitle)}</span></summary>'
        more = _meta(record, clock) + inner
        return f'<details class="fold" id="{anchor}">{line}<div>{more}{links}</div></details>'
    if not record.body and record.children:
        return f'<div class="steps" id="{anchor}">{inner}{links}</div>'
    subtitle = f'<span class="sub">{escape(record.subtitle)}</span>' if record.subtitle else ""
    header = f'<div class="head">{head}{subtitle}{_meta(record, clock)}</div>'
    return f'<article class="turn" id="{anchor}">{header}{inner}{links}</article>'


def _meta(record: Record, clock: Clock) -> str:
    shown = (each for each in record.fields if each.column and each.value is not None)
    inner = "".join(f"<span>{pieces.figure(each, clock, exact=True)}</span>" for each in shown)
    if record.href:
        inner += f'<a href="{escape(record.href)}" class="permalink" aria-label="Permalink">#</a>'
    return f'<span class="meta">{inner}</span>' if inner else ""
