"""Draw a series as SVG bars, or as a strip of outcomes when it has nothing to plot."""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from html import escape

from hermes.portal.model import Collection, Field, Record
from hermes.portal.query import is_day
from hermes.portal.render.pieces import Clock

MAX_BARS, MAX_STRIP = 120, 40
_TOP, _HEIGHT, _FOOT = 10, 150, 24
_COLOURS = 6

Slot = tuple[str, Record | None]


def chart(collection: Collection, clock: Clock) -> str:
    """Rows come newest first; a chart reads from left to right."""
    if not collection.plot:
        return _strip(collection.rows.fetch(0, MAX_STRIP)[::-1])
    slots = _slots(collection.rows.fetch(0, MAX_BARS))
    stacks = [_stack(record, collection.plot) for _, record in slots]
    kinds = {each.key: each for stack in stacks for each, _ in stack}
    if not kinds:
        return ""
    sample = next(iter(kinds.values()))
    step = _nice_step(max(sum(size for _, size in stack) for stack in stacks), sample)
    top = max(1, math.ceil(max(sum(size for _, size in stack) for stack in stacks) / step))
    colours = {key: f"c{number % _COLOURS}" for number, key in enumerate(collection.plot)}
    colours |= {key: each.status.tone for key, each in kinds.items() if each.status}
    width = 100 / max(len(slots), 7)
    bars = "".join(
        _bar(slot, stack, number * width, width, _HEIGHT / (top * step), colours, clock)
        for number, (slot, stack) in enumerate(zip(slots, stacks, strict=True))
    )
    legend = "".join(
        f'<li><span class="swatch {colours[key]}"></span>{escape(kinds[key].label)}</li>'
        for key in collection.plot
        if key in kinds
    )
    label = escape(f"{collection.title}, as a chart")
    return (
        f'<figure class="chart"><svg width="100%" height="{_TOP + _HEIGHT + _FOOT}" role="group"'
        f' aria-label="{label}">{_grid(sample, step, top, clock)}{bars}{_axis(slots, width)}</svg>'
        f'<figcaption><ul class="legend">{legend}</ul></figcaption></figure>'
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


def _stack(record: Record | None, keys: Sequence[str]) -> list[tuple[Field, float]]:
    own = {each.key: each for each in record.fields} if record else {}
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
        y, size = _TOP + _HEIGHT - number * _HEIGHT / top, number * step
        tick = Field("", "", int(size) if size.is_integer() else size, sample.unit)
        text = escape(tick.text(clock.zone).removesuffix(".00" if step >= 1 else " "))
        lines.append(f'<line x1="0" x2="100%" y1="{y:.1f}" y2="{y:.1f}"/>')
        lines.append(f'<text x="-8" y="{y + 4:.1f}" text-anchor="end">{text}</text>')
    return "".join(lines)


def _bar(
    slot: Slot,
    stack: list[tuple[Field, float]],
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
    rectangles, y = (
        [f'<rect class="slot" {box} y="{_TOP}" height="{_HEIGHT}"/>'],
        _TOP + _HEIGHT + 0.0,
    )
    for each, size in stack:
        # The smallest day still shows, but a sliver does not crown every bar.
        height = max(size * scale, 1.0) if size and y == _TOP + _HEIGHT else size * scale
        y -= height
        rectangles.append(
            f'<rect class="{colours[each.key]}" {box} y="{y:.1f}" height="{height:.1f}"/>'
        )
    figures = ", ".join(f"{each.label} {each.text(clock.zone)}" for each, _ in stack)
    inner = f"<title>{escape(label)}: {escape(figures)}</title>{''.join(rectangles)}"
    return f'<a href="{escape(record.href)}">{inner}</a>' if record.href else f"<g>{inner}</g>"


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
        tag = f'a href="{escape(record.href)}"' if record.href else 'span role="img"'
        name = tag.split()[0]
        cells.append(f'<{tag} class="{tone}" title="{label}" aria-label="{label}"></{name}>')
    legend = "".join(
        f'<li><span class="swatch {tone}"></span>{escape(", ".join(own))}</li>'
        for tone, own in words.items()
    )
    return (
        f'<figure class="outcomes"><div class="strip">{"".join(cells)}</div><figcaption>'
        f'<ul class="legend">{legend}<li>oldest to newest</li></ul></figcaption></figure>'
    )
