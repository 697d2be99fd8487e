"""Write the JSON twin, with a two-space indent.

The standard encoder leaves C when asked to indent, and would cost more than the whole request.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from json.encoder import encode_basestring as quoted
from typing import Any, NamedTuple

from hermes.portal.model import Collection, Count, Picker, Record, Source
from hermes.portal.text.mask import Masked, mask
from hermes.portal.text.times import UTC_ZONE, Zone, iso_stamp
from hermes.portal.text.urls import under


class Style(NamedTuple):
    zone: Zone = UTC_ZONE
    base: str = ""  # goes before each of our addresses
    compact: bool = False  # ids and values only


def to_json(value: object, zone: Zone = UTC_ZONE, base: str = "", compact: bool = False) -> str:
    return _written(value, Style(zone, base, compact), "\n") + "\n"


_PLAIN: dict[type, Callable[[Any], str]] = {
    str: quoted,
    Masked: quoted,
    int: repr,
    float: repr,
    bool: lambda value: "true" if value else "false",
    type(None): lambda _: "null",
}


def _written(value: object, style: Style, newline: str) -> str:
    if isinstance(value, Record):
        if (text := value.drawn.get(key := (style, newline))) is None:
            text = value.drawn[key] = _record(value, style, newline)
        return text
    if isinstance(value, (Collection, Count, Source, Picker)):
        return _object(_layout(value, style), style, newline)
    if isinstance(value, (list, tuple)):
        inner, plain = newline + "  ", _PLAIN.get
        items = [w(e) if (w := plain(type(e))) else _written(e, style, inner) for e in value]
        return f"[{inner}{f',{inner}'.join(items)}{newline}]" if items else "[]"
    if isinstance(value, (dict, Mapping)):
        return _object(value, style, newline)
    return json.dumps(value, ensure_ascii=False)


def _object(value: Mapping[str, object], style: Style, newline: str) -> str:
    inner, plain = newline + "  ", _PLAIN.get
    items = [
        f"{quoted(name)}: {w(e) if (w := plain(type(e))) else _written(e, style, inner)}"
        for name, e in value.items()
    ]
    return f"{{{inner}{f',{inner}'.join(items)}{newline}}}" if items else "{}"


def _record(record: Record, style: Style, newline: str) -> str:
    """Records are most of every answer, so their keys are written out."""
    if style.compact:
        return _written({"id": record.id, "values": record.values}, style, newline)
    zone, at = record.zone or style.zone, newline + "  "
    fields = _pairs([(each.label, each.text(zone)) for each in record.fields], at)
    links = _pairs([(under(style.base, href), label) for href, label in record.links], at)
    return (
        f'{{{at}"id": {quoted(record.id)},'
        f'{at}"title": {quoted(record.title)},'
        f'{at}"subtitle": {quoted(record.subtitle)},'
        f'{at}"badges": {_written(record.badges, style, at) if record.badges else "[]"},'
        f'{at}"fields": {fields},'
        f'{at}"links": {links},'
        f'{at}"body": {quoted(record.body)},'
        f'{at}"group": {quoted(record.group)},'
        f'{at}"href": {quoted(under(style.base, record.href))},'
        f'{at}"values": {_object(record.values, style, at) if record.fields else "{}"},'
        f'{at}"status": {quoted(record.status.word if record.status else "")},'
        f'{at}"children": {_written(record.children, style, at) if record.children else "[]"}'
        f"{newline}}}"
    )


def _pairs(pairs: Sequence[tuple[str, str]], newline: str) -> str:
    at, inner = newline + "  ", newline + "    "
    items = [f"{at}[{inner}{quoted(one)},{inner}{quoted(two)}{at}]" for one, two in pairs]
    return f"[{','.join(items)}{newline}]" if items else "[]"


def _layout(value: Collection | Count | Source | Picker, style: Style) -> dict[str, object]:
    if isinstance(value, Count):
        return {"value": value.value, "definition": value.definition}
    if isinstance(value, Source):
        return value._asdict()
    if isinstance(value, Picker):
        options = [(mask(option), mask(label)) for option, label in value.options]
        return value._asdict() | {"options": options, "selected": mask(value.selected)}
    further = value.next and under(style.base, value.next)
    if style.compact:
        brief: dict[str, object] = {
            "key": value.key,
            "count": {"value": value.count.value},
            "values": value.values,
        }
        doubts: dict[str, object] = {"incomplete": value.incomplete} if value.incomplete else {}
        return brief | {"records": value.records, "next": further} | doubts
    return {
        "key": value.key,
        "title": value.title,
        "description": value.description,
        "count": value.count,
        "records": value.records,
        "sources": value.sources,
        "extra_counts": value.extra_counts,
        "notes": value.notes,
        "as_of": iso_stamp(value.as_of),
        "display": value.display,
        "picker": value.picker,
        "metrics": [(each.label, each.text(style.zone)) for each in value.metrics],
        "values": value.values,
        "next": further,
        "incomplete": value.incomplete,
    }
