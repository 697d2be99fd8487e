"""Write CSV, Markdown and Prometheus's format. Text from the home stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from hermes.portal.model import Collection, Field, Record, Value
from hermes.portal.pages.domain import View
from hermes.portal.text.controls import printable
from hermes.portal.text.mask import mask
from hermes.portal.text.times import Zone, exact_time
from hermes.portal.text.urls import under

if TYPE_CHECKING:  # it imports every domain
    from hermes.portal.pages.metrics import Sample

_SLICE, _SLICE_CHARACTERS = 500, 1_000_000
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def to_csv(collection: Collection, base: str = "", bom: bool = False) -> Iterator[str]:
    if bom:  # without it, Excel does not read UTF-8
        yield "\ufeff"
    if collection.key == "overview":
        values = {"count": collection.count.value, **collection.values}
        yield _lines([values.keys(), values.values()])
        return
    records = iter(collection.rows)
    batch = _batch(records)
    fields = (field.key for record in batch for field in record.fields)
    keys = dict.fromkeys(["id", "title", "subtitle", "status", *fields, "body", "href"])
    yield _lines([keys])
    while batch:
        yield _lines(map(_cells(record, base).get, keys) for record in batch)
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


_SPECIAL = re.compile(r"[\\`*\[\]<>|~&!#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)]")
_TICKS = re.compile(r"`+")


def to_markdown(view: View) -> Iterator[str]:
    if view.record:
        yield _record(view.record, view.zone, 1)
    else:
        yield f"# {_text(view.title)}\n\n"
    if view.overview:
        yield _facts(view.overview.metrics, view.zone)
    for collection in view.collections:
        yield from _collection(collection, view.zone)


def _collection(collection: Collection, zone: Zone) -> Iterator[str]:
    count, read = collection.count, exact_time(collection.as_of, zone)
    yield f"## {_text(collection.title)}\n\n"
    yield f"{count.text}: {_text(count.definition)}. Read {read}.\n\n"
    for line in filter(None, (collection.description, *collection.notes)):
        yield f"> {_text(line)}\n\n"
    yield _facts(collection.metrics, zone)
    for record in collection.rows:
        record.mask_again()
        yield _record(record, zone, 3)


def _record(record: Record, zone: Zone, level: int) -> str:
    marks = [*([record.status.word] if record.status else []), *record.badges]
    title = record.title + (f" ({', '.join(marks)})" if marks else "")
    parts = [f"{'#' * min(level, 6)} {_text(title)}\n\n"]
    if record.subtitle:
        parts.append(f"{_text(record.subtitle)}\n\n")
    shown = [field for field in record.fields if field.column or level == 1]
    parts.append(_facts(shown, record.zone or zone))
    if record.body:
        # A fence keeps a message's own HTML, images and headings from acting in the report.
        fence = "`" * max([3, *(len(run) + 1 for run in _TICKS.findall(record.body))])
        kind = "markdown" if record.format == "markdown" else "text"
        parts.append(f"{fence}{kind}\n{printable(record.body)}\n{fence}\n\n")
    return "".join([*parts, *(_record(child, zone, level + 1) for child in record.children)])


def _facts(fields: Sequence[Field], zone: Zone) -> str:
    known = (field for field in fields if field.is_known)
    lines = [f"- {_text(field.label)}: {_text(field.text(zone))}\n" for field in known]
    return "".join(lines) + "\n" if lines else ""


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(printable(text).split()))


def to_prometheus(samples: Iterable["Sample"]) -> str:
    families: dict[str, list[str]] = {}
    for sample in samples:
        name = re.sub(r"[^a-z0-9_]", "_", sample.name.lower())
        header = [f"# HELP {name} {_escaped(sample.help)}", f"# TYPE {name} gauge"]
        quoted = ((key, _escaped(text).replace('"', '\\"')) for key, text in sample.labels.items())
        labels = ",".join(f'{key}="{text}"' for key, text in quoted)
        value = round(sample.value, 10) if isinstance(sample.value, float) else int(sample.value)
        line = f"{name}{{{labels}}} {value}" if labels else f"{name} {value}"
        families.setdefault(name, header).append(line)
    return "".join(f"{line}\n" for lines in families.values() for line in lines)


def _escaped(text: str) -> str:
    return printable(mask(text)).replace("\\", "\\\\").replace("\n", "\\n")
