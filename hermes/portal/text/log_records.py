"""Split masked log text into records: a traceback is one, and a level is known by its place."""

import re
import sys
from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

from hermes.portal.text.mask import Masked
from hermes.portal.text.times import iso_time

LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
ERROR_WORDS = ("error", "traceback", "exception", "failed", "failure", "fatal", "refused")
MAX_LINE_CHARS = 4000

_OTHER_NAMES = {"WARN": "WARNING", "FATAL": "CRITICAL"}
_ANY_LEVEL = "|".join((*LEVELS, *_OTHER_NAMES))
_STAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[,.]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_HEAD = re.compile(
    rf"(?:\[?(?P<stamp>{_STAMP})\]?(?: [-|])? {{0,4}})?"
    rf"(?:(?:(?P<level>{_ANY_LEVEL})(?::|(?= |$))|\[(?P<boxed>(?i:{_ANY_LEVEL}))\]) {{0,8}}"
    r"(?:\[(?P<session>[^\]\n]{1,200})\] (?=[\w.-]{1,200}:))?"
    r"(?:(?P<logger>[\w.-]{1,200}):(?: |$))?)?",
    re.A,
)
_JSON_STAMP = re.compile(rf'\{{"(?:ts|time|timestamp)": ?"({_STAMP})"', re.A)
_ERROR_WORD = re.compile(
    rf"(?<!\b0 )(?<!\bno )\b(?:{'|'.join(ERROR_WORDS)})\b"
    r'(?!"?[:=] ?(?:null|none|false|0\b|""))',
    re.I,
)
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")


class LogRecord(NamedTuple):
    at: float | None
    level: str  # blank when the line names none and has no error word
    session: str
    logger: str
    message: str  # masked, with the lines that continue it
    by_words: bool = False  # its level comes from an error word, as it names none

    @property
    def is_error(self) -> bool:
        return self.level in ("ERROR", "CRITICAL")

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def exception(self) -> str:
        """The line that ends the last traceback, which names what was raised."""
        _, found, frames = self.message.rpartition(_TRACEBACK)
        lines = frames.split("\n")[1:] if found else []
        return next((line for line in lines if line[:1].strip()), "")


def parse_log(text: Masked, zone: tzinfo | None) -> Iterator[LogRecord]:
    """The records in file order. A stamp with no offset is in `zone`."""
    head: re.Match[str] | None = None
    lines: list[str] = []
    in_traceback = False
    for whole in text.split("\n"):
        line = whole if len(whole) <= MAX_LINE_CHARS else whole[:MAX_LINE_CHARS] + "…"
        found = _HEAD.match(line)
        if head and found and not found["stamp"] and _continues(head, line, lines, in_traceback):
            lines.append(line)
        elif line.strip():
            if head:
                yield _record(head, lines, zone)
            head, lines = found, [line]
        if line[:1].strip():
            in_traceback = _TRACEBACK in line or line.startswith(_CHAINED)
    if head:
        yield _record(head, lines, zone)


def _continues(head: re.Match[str], line: str, lines: list[str], in_traceback: bool) -> bool:
    """Under a stamp and a level every line does. Elsewhere, indented ones and tracebacks do."""
    if head["stamp"] and (head["level"] or head["boxed"]):
        return True
    if in_traceback or not line[:1].strip() or line.startswith(_CHAINED):
        return True
    announced = head["level"] or head["boxed"] or _ERROR_WORD.search(lines[-1])
    return line.startswith(_TRACEBACK) and len(lines) == 1 and bool(announced)


def _record(head: re.Match[str], lines: list[str], zone: tzinfo | None) -> LogRecord:
    message = "\n".join(lines)[head.end() :].strip("\n").rstrip()
    stamp = head["stamp"] or ((found := _JSON_STAMP.match(message)) and found[1])
    level = (head["level"] or head["boxed"] or "").upper()
    by_words = not level and bool(_ERROR_WORD.search(message))
    return LogRecord(
        iso_time(stamp, zone),
        "ERROR" if by_words else sys.intern(_OTHER_NAMES.get(level, level)),
        sys.intern(head["session"] or ""),
        sys.intern(head["logger"] or ""),
        message,
        by_words,
    )
