"""Tally the journals of two Plugin-Pack plugins: reactions to answers, and compaction's choices."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from typing import Any

from hermes.portal.readers.values import as_flag, as_number, as_text
from hermes.portal.sources.context import Context
from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.files import Files, decode
from hermes.portal.sources.home import Profile
from hermes.portal.text.mask import preview
from hermes.portal.text.numbers import byte_size, plural
from hermes.portal.text.times import iso_time

FEEDBACK, DECISIONS = "data/feedback.jsonl", "data/jev_compact_decisions.jsonl"
MAX_JOURNAL_BYTES = 10_000_000  # they are never rotated
_SLOT_SECONDS = 900  # every zone's midnight falls on a quarter of an hour

Row = dict[str, Any]
# For feedback, the start of a time slot and a verdict. For a decision, a tool and "kept" or not.
Key = tuple[Any, str]


@dataclass(frozen=True)
class Journal:
    path: Path
    tally: Mapping[Key, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    cut: bool = False
    cause: str = ""  # why it could not be read
    missing: bool = False

    @property
    def problem(self) -> Unreadable | None:
        return Unreadable(self.path, self.cause, missing=self.missing) if self.cause else None


def read_feedback(context: Context, profile: Profile) -> Journal:
    return _read(context, profile.path / FEEDBACK, _feedback)


def read_decisions(context: Context, profile: Profile) -> Journal:
    return _read(context, profile.path / DECISIONS, _decisions)


def _read(context: Context, path: Path, parse: Callable[[Files, Path], Journal]) -> Journal:
    try:
        return context.cached(path, parse)
    except Unreadable as error:
        return Journal(path, cause=error.cause, missing=error.missing)


def _feedback(files: Files, path: Path) -> Journal:
    def key(row: Row) -> Key | None:
        at, verdict = iso_time(row.get("ts"), UTC), as_number(row.get("verdict"))
        if at is None:
            return None
        word = "other" if not verdict else "good" if verdict > 0 else "bad"
        return at // _SLOT_SECONDS * _SLOT_SECONDS, word

    return _tally(files, path, key, "a time in ts")


def _decisions(files: Files, path: Path) -> Journal:
    def key(row: Row) -> Key | None:
        kept = row.get("kept")
        if as_flag(kept, True) != as_flag(kept, False):
            return None
        tool = preview(as_text(row.get("tool"))) or "unknown"
        return tool, "kept" if as_flag(kept, True) else "dropped"

    return _tally(files, path, key, "true or false in kept")


def _tally(files: Files, path: Path, key: Callable[[Row], Key | None], needed: str) -> Journal:
    text, cut = _tail(files, path)
    if "\0" in text.strip("\0")[:1000]:
        raise Unreadable(path, "it is binary, not text")
    keys = Counter(None if row is None else key(row) for row in _rows(text))
    notes = [f"{path}: only its last {byte_size(MAX_JOURNAL_BYTES)} are counted."] if cut else []
    if skipped := keys[None]:
        if len(keys) == 1:
            raise Unreadable(path, f"none of its lines is a JSON object with {needed}")
        notes.append(f"{path}: {plural(skipped, 'line')} left out: no JSON object with {needed}.")
    return Journal(path, {each: size for each, size in keys.items() if each}, tuple(notes), cut)


def _tail(files: Files, path: Path) -> tuple[str, bool]:
    try:
        with files.open(path) as file:
            start = max(0, file.seek(0, 2) - MAX_JOURNAL_BYTES)
            file.seek(start)
            data = file.read(MAX_JOURNAL_BYTES)
    except OSError as error:
        raise Unreadable.because(path, error) from None
    return decode(data.partition(b"\n")[2] if start else data), bool(start)


def _rows(text: str) -> Iterator[Row | None]:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            if line.strip() and number < len(lines):  # the last may still be being written
                yield None
        else:
            yield row if isinstance(row, dict) else None
