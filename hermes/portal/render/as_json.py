"""Write the JSON twin, with a two-space indent.

The standard encoder leaves C when asked to indent, and would cost more than the whole request.
"""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from json.encoder import encode_basestring as quoted

from hermes.portal.model import Collection, Count, Picker, Record, Source
from hermes.portal.text.mask import mask
from hermes.portal.text.times import UTC_ZONE, Zone, iso_stamp

# Built once: a union written inside a function is built anew on each call.
_SMALL, _LAID_OUT = (Count, Source), (Collection, Picker)
_SEQUENCES, _MAPPINGS = (list, tuple), (dict, Mapping)


def to_json(value: object, zone: Zone = UTC_ZONE) -> str:
    return _written(value, zone, "\n", end="\n")


def _written(value: object, zone: Zone, newline: str, end: str = "") -> str:
    pieces: list[str] = []
    _write(value, zone, newline, pieces.append)
    return "".join([*pieces, end])


def _write(value: object, zone: Zone, newline: str, put: Callable[[str], None]) -> None:
    if isinstance(value, str):
        put(quoted(value))
    elif value is None:
        put("null")
    elif type(value) is int or type(value) is float:
        put(repr(value))
    elif isinstance(value, Record):
        if (key := (zone.name, newline)) not in value.drawn:
            value.drawn[key] = _written(_record(value, value.zone or zone), zone, newline)
        put(value.drawn[key])
    elif isinstance(value, _SMALL):
        put(_kept(value, newline))
    elif isinstance(value, _LAID_OUT):
        _write(_layout(value, zone), zone, newline, put)
    elif isinstance(value, _SEQUENCES):
        opening, inner = "[", newline + "  "
        for item in value:
            put(opening + inner)
            _write(item, zone, inner, put)
            opening = ","
        put(newline + "]" if value else "[]")
    elif isinstance(value, _MAPPINGS):
        opening, inner = "{", newline + "  "
        for name, item in value.items():
            put(f"{opening}{inner}{quoted(name)}: ")
            _write(item, zone, inner, put)
            opening = ","
        put(newline + "}" if value else "{}")
    else:
        put(json.dumps(value))


@lru_cache(maxsize=512)
def _kept(value: Count | Source, newline: str) -> str:
    """The same few come with every answer."""
    return _written(_layout(value, UTC_ZONE), UTC_ZONE, newline)


def _record(record: Record, zone: Zone) -> dict[str, object]:
    return {
        "id": record.id,
        "title": record.title,
        "subtitle": record.subtitle,
        "badges": record.badges,
        "fields": [(each.label, each.text(zone)) for each in record.fields],
        "links": record.links,
        "body": record.body,
        "group": record.group,
        "href": record.href,
        "values": record.values,
        "status": record.status.word if record.status else "",
        "children": record.children,
    }


def _layout(value: Collection | Count | Source | Picker, zone: Zone) -> dict[str, object]:
    if isinstance(value, Count):
        return {"value": value.value, "definition": value.definition}
    if isinstance(value, Source):
        return value._asdict()
    if isinstance(value, Picker):
        options = [(mask(option), mask(label)) for option, label in value.options]
        return value._asdict() | {"options": options, "selected": mask(value.selected)}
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
        "metrics": [(each.label, each.text(zone)) for each in value.metrics],
        "values": value.values,
        "next": value.next,
    }
