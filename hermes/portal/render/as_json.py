"""Write the JSON twin of a page."""

import json
from typing import NamedTuple

from hermes.portal.model import Collection, Count, Picker, Record
from hermes.portal.text.mask import mask
from hermes.portal.text.times import UTC_ZONE, Zone, iso_stamp
from hermes.portal.text.urls import under

Document = dict[str, object]


class _Style(NamedTuple):
    zone: Zone
    base: str  # goes before each of our addresses
    compact: bool  # ids and values only, on one line


def to_json(value: object, zone: Zone = UTC_ZONE, base: str = "", compact: bool = False) -> str:
    # Laid out first, since the encoder's `default` would slow down all that lies beneath it.
    plain = _laid_out(_Style(zone, base, compact), value)
    indent = None if compact else 2
    return json.dumps(plain, indent=indent, ensure_ascii=False, check_circular=False) + "\n"


def _laid_out(style: _Style, value: object) -> object:
    if isinstance(value, Record):
        if style not in (drawn := value.drawn):
            drawn[style] = _record(style, value)
        return drawn[style]
    if isinstance(value, Collection):
        return _collection(style, value)
    if isinstance(value, dict):
        return {key: _laid_out(style, own) for key, own in value.items()}
    return [_laid_out(style, own) for own in value] if isinstance(value, list | tuple) else value


def _record(style: _Style, record: Record) -> Document:
    if style.compact:
        return {"id": record.id, "values": record.values}
    zone = record.zone or style.zone
    return {
        "id": record.id,
        "title": record.title,
        "subtitle": record.subtitle,
        "badges": record.badges,
        "fields": [(field.label, field.text(zone)) for field in record.fields],
        "links": [(under(style.base, href), label) for href, label in record.links],
        "body": record.body,
        "group": record.group,
        "href": under(style.base, record.href),
        "values": record.values,
        "status": record.status.word if record.status else "",
        "children": [_record(style, child) for child in record.children],
    }


def _collection(style: _Style, collection: Collection) -> Document:
    records = _laid_out(style, collection.records)
    next_page = collection.next and under(style.base, collection.next)
    if style.compact:
        brief: Document = {
            "key": collection.key,
            "count": {"value": collection.count.value},
            "values": collection.values,
            "records": records,
            "next": next_page,
        }
        return brief | {"incomplete": collection.incomplete} if collection.incomplete else brief
    return {
        "key": collection.key,
        "title": collection.title,
        "description": collection.description,
        "count": _count(collection.count),
        "records": records,
        "sources": [source._asdict() for source in collection.sources],
        "extra_counts": list(map(_count, collection.extra_counts)),
        "notes": collection.notes,
        "as_of": iso_stamp(collection.as_of),
        "display": collection.display,
        "picker": collection.picker and _picker(collection.picker),
        "metrics": [(field.label, field.text(style.zone)) for field in collection.metrics],
        "values": collection.values,
        "next": next_page,
        "incomplete": collection.incomplete,
    }


def _count(count: Count) -> Document:
    return {"value": count.value, "definition": count.definition}


def _picker(picker: Picker) -> Document:
    options = [(mask(value), mask(label)) for value, label in picker.options]
    return picker._asdict() | {"options": options, "selected": mask(picker.selected)}
