"""Draw records as a chat. A folded record is one line that unfolds."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from html import escape, unescape
from itertools import groupby

from hermes.portal.model import Collection, Record
from hermes.portal.render import pieces
from hermes.portal.render.pieces import Clock
from hermes.portal.text.search_words import word_spans

PREFACE = "preface"  # the group of a child that is drawn before its parent's text
SPEAKER = "user"  # a child of this group is a turn of its own, so that no fold hides it
CALL = "call"
_HIT = '<mark class="hit">'
_SWITCH = '<label class="switch"><input type="checkbox" id="hide-calls"> Hide tool calls</label>'

_Nested = Mapping[str, Sequence[Record]]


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
    items = []
    for _, alike in groupby(turns, _likeness):
        first = (run := list(alike))[0]
        if first.divider:
            items.append(f'<li class="divider">{escape(first.divider)}</li>')
        inner = _together(run, nested, clock.of(first))
        items.append(f'<li data-group="{escape(first.group)}">{inner}</li>')
    has_calls = any(each.group == CALL for record in turns for each in record.children)
    # The script adds what comes after the last page, from the offset at which that begins.
    place = "" if collection.next else f' data-offset="{collection.start}"'
    return f'{_SWITCH if has_calls else ""}<ol class="thread"{place}>{"".join(items)}</ol>'


def _calls(record: Record) -> list[Record]:
    return [each for each in (record, *record.children) if each.group == CALL]


def _likeness(record: Record) -> object:
    """Equal for calls that repeat each other with no word between."""
    calls = _calls(record)
    if record.divider:
        return record.id
    if record.group == CALL or (calls and not record.body):
        return record.badges, [(each.title, each.body, each.links) for each in calls]
    return record.id


def _together(run: Sequence[Record], nested: _Nested, clock: Clock) -> str:
    inner = "".join(_entry(each, nested, clock) for each in run)
    if len(run) == 1:
        return inner
    calls = [call for each in run for call in _calls(each)]
    tally = Counter(call.status for call in calls if call.status)
    head = f"<b>{escape(', '.join(dict.fromkeys(call.title for call in calls)))}</b>"
    head += f'<span class="badge">{len(run):,} times</span>{pieces.badges(run[0])}' + "".join(
        f'<span class="status {status.tone}">{count:,} {escape(status.word)}</span>'
        for status, count in tally.items()
    )
    times = " to ".join(clock.zone.local(at).strftime("%H:%M:%S") for at in _times(run))
    line = f'{head}<span class="sub">{escape(calls[0].subtitle)}</span>'
    line += f'<span class="meta">{times}</span>' if times else ""
    return _fold('class="fold call"', line, inner)


def _fold(attributes: str, line: str, inner: str) -> str:
    state = " open" if _HIT in inner else ""
    return f"<details {attributes}{state}><summary>{line}</summary><div>{inner}</div></details>"


def _marked(html: str, words: Sequence[str] | None) -> str:
    """Mark the words in the text between the tags, whatever format it was drawn from."""

    def mark(between: re.Match[str]) -> str:
        text, position, out = unescape(between[0]), 0, []
        for start, end in word_spans(text, words or ()):
            hit = escape(text[max(start, position) : end])
            out.append(f"{escape(text[position:start])}{_HIT}{hit}</mark>")
            position = end
        return "".join(out) + escape(text[position:]) if out else between[0]

    return re.sub(r"(?<=>)[^<]+", mark, html) if words else html


def _times(run: Sequence[Record]) -> Iterator[float]:
    fields = (each for record in (run[0], run[-1]) for each in record.fields)
    return (e.value for e in fields if e.unit == "time" and isinstance(e.value, float | int))


def _entry(record: Record, nested: _Nested, clock: Clock, meta: str = "") -> str:
    """`meta` is its parent's, for a call whose parent has no heading to carry it."""
    is_steps = bool(record.children) and not (record.body or record.folded)
    meta = _meta(record, clock) or meta
    before = [each for each in record.children if each.group == PREFACE]
    after = [each for each in record.children if each.group not in (PREFACE, SPEAKER)]
    parts = [
        *(_entry(each, nested, clock) for each in before),
        _marked(pieces.body(record), record.marks),
    ]
    for _, alike in groupby((*after, *nested.get(record.id, ())), _likeness):
        run = list(alike)
        if len(run) == 1 and is_steps:
            parts.append(_entry(run[0], nested, clock, meta))
        else:
            parts.append(_together(run, nested, clock))
    inner = "".join(parts)
    head = f"<b>{escape(record.title)}</b>{pieces.status(record)}{pieces.badges(record)}"
    links = pieces.links(record.links)
    anchor = f'id="{escape(record.id)}"' + ("" if record.marks is None else " data-wanted")
    subtitle = f'<span class="sub">{escape(record.subtitle)}</span>' if record.subtitle else ""
    if record.group == CALL:  # its links lead to other chats, and so stay in sight
        return _fold(f'class="fold call" {anchor}', head + subtitle, meta + inner) + links
    if record.folded:
        return _fold(f'class="fold" {anchor}', head + subtitle, meta + inner + links)
    if is_steps:
        return f'<div class="steps" {anchor}>{inner}{links}</div>'
    header = f'<div class="head">{head}{subtitle}{meta}</div>'
    return f'<article class="turn" {anchor}>{header}{inner}{links}</article>'


def _meta(record: Record, clock: Clock) -> str:
    shown = (each for each in record.fields if each.column and each.value is not None)
    inner = "".join(f"<span>{pieces.figure(each, clock, exact=True)}</span>" for each in shown)
    if record.href:
        inner += f'<a href="{escape(record.href)}" class="permalink" aria-label="Permalink">#</a>'
    return f'<span class="meta">{inner}</span>' if inner else ""
