"""Draw a series as SVG bars, or as a strip of outcomes when it has nothing to plot."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from html import escape

from hermes.portal.model import Collection, Field, Record
from hermes.portal.query import is_day
from hermes.portal.render.pieces import Clock

MAX_BARS, MAX_STRIP = 120, 40
_TOP, _HEIGHT, _FOOT = 10, 150, 24
_BASE = _TOP + _HEIGHT
_COLOURS = 6
_UNITS = {"money": "Cost", "duration": "Time"}
_UNTABBED = '<a tabindex="-1" '

Slot = tuple[str, Record | None]
Stack = list[tuple[Field, float]]


def chart(collection: Collection, clock: Clock) -> str:
    """Rows come newest first; a chart reads from left to right."""
    if not collection.plot:
        return _strip(collection.rows.fetch(0, MAX_STRIP)[::-1])
    slots = _slots(collection.rows.fetch(0, MAX_BARS))
    stacks = [_stack(record, collection.plot) for _, record in slots]
    by_unit: dict[str, list[Stack]] = {}
    for unit in dict.fromkeys(field.unit for stack in stacks for field, _ in stack):
        by_unit[unit] = [[part for part in stack if part[0].unit == unit] for stack in stacks]
    views = "".join(_view(collection, slots, own, clock) for own in by_unit.values())
    return views and f'<figure class="chart">{_switch(collection.key, by_unit)}{views}</figure>'


def _switch(key: str, by_unit: Mapping[str, Sequence[Stack]]) -> str:
    """Fields of different units are charts of their own. It opens on the first with a bar."""
    if len(by_unit) < 2:
        return ""
    filled = (unit for unit, own in by_unit.items() if any(size for bar in own for _, size in bar))
    chosen, name = next(filled, next(iter(by_unit))), escape(f"{key}-chart")
    return "".join(
        f'<input type="radio" name="{name}" id="{name}-{unit}"{" checked" * (unit == chosen)}>'
        f'<label for="{name}-{unit}">{_UNITS.get(unit, unit.title())}</label>'
        for unit in by_unit
    )


def _view(
    collection: Collection, slots: Sequence[Slot], stacks: Sequence[Stack], clock: Clock
) -> str:
    found = {field.key: field for stack in stacks for field, _ in stack}
    kinds = [found[key] for key in collection.plot if key in found]
    highest = max(sum(size for _, size in stack) for stack in stacks)
    step = _nice_step(highest, kinds[0])
    top = max(1, math.ceil(highest / step))
    colours = {kind.key: f"c{number % _COLOURS}" for number, kind in enumerate(kinds)}
    colours |= {kind.key: kind.status.tone for kind in kinds if kind.status}
    width = 100 / max(len(slots), 7)
    bars = "".join(
        _bar(slot, stack, number * width, width, _HEIGHT / (top * step), colours, clock)
        for number, (slot, stack) in enumerate(zip(slots, stacks, strict=True))
    )
    # Tab stops at the newest bar alone; arrow keys lead to the others.
    bars = "<a ".join(bars.rsplit(_UNTABBED, 1))
    legend = "".join(
        f'<li><span class="swatch {colours[kind.key]}"></span>{escape(kind.label)}</li>'
        for kind in kinds
    )
    label, grid = escape(f"{collection.title}, as a chart"), _grid(kinds[0], step, top, clock)
    return (
        f'<div><svg width="100%" height="{_TOP + _HEIGHT + _FOOT}" role="group"'
        f' aria-label="{label}">{grid}{bars}<g class="axis">{_axis(slots, width)}</g></svg>'
        f'<ul class="legend">{legend}</ul></div>'
    )


def _slots(records: Sequence[Record]) -> list[Slot]:
    if not records or not all(is_day(record.id) for record in records):
        return [(record.title, record) for record in records[::-1]]
    # Quiet days keep their slot.
    by_day = {date.fromisoformat(record.id): record for record in records}
    last = max(by_day)
    span = min((last - min(by_day)).days + 1, MAX_BARS)
    days = (last - timedelta(back) for back in reversed(range(span)))
    return [(f"{day.day} {day:%b}", by_day.get(day)) for day in days]


def _stack(record: Record | None, keys: Sequence[str]) -> Stack:
    own = {field.key: field for field in record.fields} if record else {}
    return [
        (own[key], max(0, size))
        for key in keys
        if key in own and isinstance(size := own[key].value, int | float) and math.isfinite(size)
    ]


def _nice_step(highest: float, sample: Field) -> float:
    least = 0.01 if sample.unit in ("money", "share") else 1
    rough = max(highest / 4, least)
    magnitude = 10 ** math.floor(math.log10(rough))
    return float(next(magnitude * size for size in (1, 2, 5, 10) if magnitude * size >= rough))


def _grid(sample: Field, step: float, top: int, clock: Clock) -> str:
    lines = []
    for number in range(top + 1):
        y, size = _BASE - number * _HEIGHT / top, number * step
        tick = Field("", "", int(size) if size.is_integer() else size, sample.unit)
        text = escape(tick.text(clock.zone).removesuffix(".00" if step >= 1 else " "))
        lines.append(f'<line x1="0" x2="100%" y1="{y:.1f}" y2="{y:.1f}"/>')
        lines.append(f'<text x="-8" y="{y + 4:.1f}" text-anchor="end">{text}</text>')
    return "".join(lines)


def _bar(
    slot: Slot,
    stack: Stack,
    left: float,
    width: float,
    scale: float,
    colours: dict[str, str],
    clock: Clock,
) -> str:
    label, record = slot
    if record is None:
        return ""
    box = f'x="{left + width * 0.12:.2f}%" width="{width * 0.76:.2f}%"'
    rectangles = [f'<rect class="slot" {box} y="{_TOP}" height="{_HEIGHT}"/>']
    y: float = _BASE
    for field, size in stack:
        # The smallest day still shows, but a sliver does not crown every bar.
        height = max(size * scale, 1.0) if size and y == _BASE else size * scale
        y -= height
        rectangles.append(
            f'<rect class="{colours[field.key]}" {box} y="{y:.1f}" height="{height:.1f}"/>'
        )
    figures = ", ".join(f"{field.label} {field.text(clock.zone)}" for field, _ in stack)
    inner = f"<title>{escape(label)}: {escape(figures)}</title>{''.join(rectangles)}"
    if not record.href:
        return f"<g>{inner}</g>"
    return f'{_UNTABBED}href="{escape(record.href)}">{inner}</a>'


def _axis(slots: Sequence[Slot], width: float) -> str:
    every = math.ceil(len(slots) / 5)
    return "".join(
        f'<text x="{(number + 0.5) * width:.2f}%" y="{_TOP + _HEIGHT + 17}" text-anchor="middle">'
        f"{escape(slots[number][0][:16])}</text>"
        for number in range(len(slots) - 1, -1, -every)
    )


def _strip(records: Sequence[Record]) -> str:
    cells, words = [], dict[str, dict[str, None]]()
    for record in records:
        word, tone = record.status or ("unknown", "idle")
        words.setdefault(tone, {})[word] = None
        label = escape(f"{record.title}: {word}")
        tag = f'a tabindex="-1" href="{escape(record.href)}"' if record.href else 'span role="img"'
        name = tag.split()[0]
        cells.append(f'<{tag} class="{tone}" title="{label}" aria-label="{label}"></{name}>')
    legend = "".join(
        f'<li><span class="swatch {tone}"></span>{escape(", ".join(own))}</li>'
        for tone, own in words.items()
    )
    strip = "<a ".join("".join(cells).rsplit(_UNTABBED, 1))
    return (
        f'<figure class="outcomes"><div class="strip">{strip}</div><figcaption>'
        f'<ul class="legend">{legend}<li>oldest to newest</li></ul></figcaption></figure>'
    )
