"""Stream a whole page as Markdown in which text from the home stays text."""

import re
from collections.abc import Iterator, Sequence

from hermes.portal.model import Collection, Field, Record
from hermes.portal.pages.view import View
from hermes.portal.text.controls import printable
from hermes.portal.text.times import Zone, exact_time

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
    shown = [each for each in record.fields if each.column or level == 1]
    parts.append(_facts(shown, record.zone or zone))
    if record.body:
        # A fence keeps a message's own HTML, images and headings from acting in the report.
        fence = "`" * max([3, *(len(run) + 1 for run in _TICKS.findall(record.body))])
        kind = "markdown" if record.format == "markdown" else "text"
        parts.append(f"{fence}{kind}\n{printable(record.body)}\n{fence}\n\n")
    return "".join([*parts, *(_record(child, zone, level + 1) for child in record.children)])


def _facts(fields: Sequence[Field], zone: Zone) -> str:
    known = (each for each in fields if each.value is not None or each.shown)
    lines = [f"- {_text(each.label)}: {_text(each.text(zone))}\n" for each in known]
    return "".join(lines) + "\n" if lines else ""


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(printable(text).split()))
