"""Stream a whole collection as CSV whose cells a spreadsheet will not run."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from hermes.portal.model import Collection, Record, Value
from hermes.portal.text.controls import printable
from hermes.portal.text.urls import under

_SLICE, _SLICE_CHARACTERS = 500, 1_000_000
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def to_csv(collection: Collection, base: str = "", bom: bool = False) -> Iterator[str]:
    if bom:  # without it, Excel does not read UTF-8
        yield "\ufeff"
    if collection.key == "overview":
        values = {"count": collection.count.value, **collection.values}
        yield _lines([list(values), list(values.values())])
        return
    records = iter(collection.rows)
    first = _batch(records)
    own = ["id", "title", "subtitle", "status"]
    fields = [each for record in first for each in record.fields]
    earlier, added = ([e.key for e in fields if e.added == late] for late in (False, True))
    keys = dict.fromkeys(chain(own, earlier, ("body", "href"), added))
    yield _lines([list(keys)])
    batch = first
    while batch:
        yield _lines([cells.get(key) for key in keys] for cells in (_cells(e, base) for e in batch))
        batch = _batch(records)


def _batch(records: Iterator[Record]) -> list[Record]:
    batch, size = [], 0
    for record in islice(records, _SLICE):
        record.mask_again()
        batch.append(record)
        size += len(record.body) + sum(len(child.body) for child in record.children)
        if size > _SLICE_CHARACTERS:
            break
    return batch


def _cells(record: Record, base: str) -> dict[str, Value]:
    status = record.status.word if record.status else ""
    body = "\n\n".join(filter(None, (record.body, *(child.body for child in record.children))))
    own = {"id": record.id, "title": record.title, "subtitle": record.subtitle, "status": status}
    return {**own, "body": body, "href": under(base, record.href), **record.values}


def _lines(rows: Iterable[Iterable[Value]]) -> str:
    out = io.StringIO()
    csv.writer(out).writerows(map(_cell, row) for row in rows)
    return out.getvalue()


def _cell(value: Value) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or isinstance(value, int | float):
        return value
    text = printable(value if isinstance(value, str) else ", ".join(value))
    runs = text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if runs else text
