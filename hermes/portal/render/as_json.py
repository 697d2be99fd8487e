"""Write the JSON twin, with a two-space indent.

The standard encoder leaves C when asked to indent, and would cost more than the whole request.
"""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from json.encoder import encode_basestring as quoted
from typing import NamedTuple

from hermes.portal.model import Collection, Count, Picker, Record, Source
from hermes.portal.text.mask import mask
from hermes.portal.text.times import UTC_ZONE, Zone, iso_stamp
from hermes.portal.text.urls import under

# Built once: a union written inside a function is built anew on each call.
_SMALL, _LAID_OUT = (Count, Source), (Collection, Picker)
_SEQUENCES, _MAPPINGS = (list, tuple), (dict, Mapping)


class Style(NamedTuple):
    zone: Zone = UTC_ZONE
    base: str = ""  # goes before each of our addresses
    compact: bool = False  # ids and values only


def to_json(value: object, zone: Zone = UTC_ZONE, base: str = "", compact: bool = False) -> str:
    return _written(value, Style(zone, base, compact), "\n", end="\n")


def _written(value: object, style: Style, newline: str, end: str = "") -> str:
    pieces: list[str] = []
    _write(value, style, newline, pieces.append)
    return "".join([*pieces, end])


def _write(value: object, style: Style, newline: str, put: Callable[[str], None]) -> None:
    if isinstance(value, str):
        put(quoted(value))
    elif value is None:
        put("null")
    elif type(value) is int or type(value) is float:
        put(repr(value))
    elif isinstance(value, Record):
        if (key := (style, newline)) not in value.drawn:
            value.drawn[key] = _written(_record(value, style), style, newline)
        put(value.drawn[key])
    elif isinstance(value, _SMALL):
        put(_kept(value, newline))
    elif isinstance(value, _LAID_OUT):
        _write(_layout(value, style), style, newline, put)
    elif isinstance(value, _SEQUENCES):
        opening, inner = "[", newline + "  "
        for item in value:
            put(opening + inner)
            _write(item, style, inner, put)
            opening = ","
        put(newline + "]" if value else "[]")
    elif isinstance(value, _MAPPINGS):
        opening, inner = "{", newline + "  "
        for name, item in value.items():
            put(f"{opening}{inner}{quoted(name)}: ")
            _write(item, style, inner, put)
            opening = ","
        put(newline + "}" if value else "{}")
    else:
        put(json.dumps(value))


@lru_cache(maxsize=512)
def _kept(value: Count | Source, newline: str) -> str:
    """The same few come with every answer."""
    return _written(_layout(value, Style()), Style(), newline)


def _record(record: Record, style: Style) -> dict[str, object]:
    if style.compact:
        return {"id": record.id, "values": record.values}
    zone = record.zone or style.zone
    return {
        "id": record.id,
        "title": record.title,
        "subtitle": record.subtitle,
        "badges": record.badges,
        "fields": [(each.label, each.text(zone)) for each in record.fields],
        "links": [(under(style.base, href), label) for href, label in record.links],
        "body": record.body,
        "group": record.group,
        "href": under(style.base, record.href),
        "values": record.values,
        "status": record.status.word if record.status else "",
        "children": record.children,
    }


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
