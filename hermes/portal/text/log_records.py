"""Split masked log text into records, and reduce each error or warning to its signature."""

import re
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from hermes.portal.text.known_secrets import SHORTEST
from hermes.portal.text.mask import REPLACEMENT, Masked, clip, one_line
from hermes.portal.text.secret_values import looks_random
from hermes.portal.text.times import iso_time

LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
ERROR_WORDS = ("error", "traceback", "exception", "failed", "failure", "fatal", "refused")
MAX_LINE_CHARS = 4000

_OTHER_NAMES = {"WARN": "WARNING", "FATAL": "CRITICAL"}
_ANY_LEVEL = "|".join((*LEVELS, *_OTHER_NAMES))
_STAMP = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[,.]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_HEAD = re.compile(
    rf"\0*+(?:(?:===== )?\[?(?P<stamp>{_STAMP})\]?(?: [-|])? {{0,4}})?"
    rf"(?:(?:(?P<level>{_ANY_LEVEL})(?::|(?=[ \r\n]|$))|\[(?P<boxed>(?i:{_ANY_LEVEL}))\]) {{0,8}}"
    r"(?:\[(?P<session>[^\]\n]{1,200})\] (?=[\w.-]{1,200}:))?"
    r"(?:(?P<logger>[\w.-]{1,200}):(?: |(?=[\r\n])|$))?)?",
    re.A,
)
STAMPED_LINE = r"\0*+(?:===== )?\[?[0-9]{4}-[0-9][0-9]-[0-9][0-9][ T][0-9:]{8}"
_NEXT_STAMP = re.compile(rf"\n(?={STAMPED_LINE})")
_BLANK = re.compile(r"[\s\0]*+")
_LINE = re.compile(r"[^\n]+\n?|\n")
_LONG_LINE = re.compile(rf"^(.{{{MAX_LINE_CHARS}}}).+", re.M)
NOT_TEXT = re.compile("[\ud800-\udfff]")
_TIME_AND_LEVEL = re.compile(rf"(?:\[?{_STAMP}\]?[ |-]*+)?(?:\[?(?:{_ANY_LEVEL})\b\]?)?")
_JSON_STAMP = re.compile(rf'\{{"(?:ts|time|timestamp)": ?"({_STAMP})"', re.A)
_ERROR_WORD = re.compile(
    rf"(?<!\b0 )(?<!\bno )\b(?:{'|'.join(ERROR_WORDS)})\b"
    r'(?!"?[:=] ?(?:null|none|false|0\b|""))',
    re.I,
)
_BANNER = re.compile(r"(?:===== )?starting MCP server '")
_OUT_OF_ORDER_SECONDS = 60  # several processes write one file
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")

MAX_SIGNATURE_CHARS = 200
_RANDOM = "\x01"  # stands for a random name in a pattern, and is shown as N
_TOKEN = re.compile(r"[\w-]+", re.A)
_PARTS = re.compile(
    # These tell one trouble from another: a status, an exit code, and what the record is about.
    r"(?P<kept>(?i:(?:\bhttp(?:/\d(?:\.\d)?)?|status|code|\berror|\breturned)\W{1,4}[1-5]\d\d"
    r"|(?:errno|winerror|exit(?:ed with)?[ _]?(?:code|status)?|signal)\W{1,4}\d{1,5})\b(?![.,]\d)"
    r"|\b[45]\d\d (?=[A-Z][a-z])|\b(?:[Jj]ob|server|[Pp]lugin) '[^'\n]{1,80}'|\bjob [0-9a-f]{12}\b)"
    r"|(?P<uuid>\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b)"
    r"|[0-9A-Za-z]+",
    re.A,
)
_LONG_NAME = re.compile(rf"[\w+-]{{{SHORTEST},}}", re.A)
# What differs between two records of one cause, and the word that stands for it.
_PLACES = (
    (re.compile(r"\b[a-z][a-z0-9+]{1,15}://[^\s'\"<>]*[\w/*=\]]|(?<=host=')[\w.-]+"), "URL"),
    (re.compile(r"(?<=')(?:~?/|[A-Z]:\\)[^']+(?=')"), "PATH"),
    (re.compile(r"(?<![^\s'\"(=\[])(?:[~.]{0,2}/|[A-Z]:\\)[^\s'\"]*[\w/\]]"), "PATH"),
    (re.compile(r"(?<![\w./-])[\w.-]+/[\w./-]+\.(?!db)[a-z]{2,4}\b"), "PATH"),
    (re.compile(r"(?<![\w.-])[\w.-]+\.(?:pdf|png|jpe?g|webp|ogg|mp[34]|docx?|csv|txt)\b"), "PATH"),
    # A chat's key, the id of a run's session, and an address such as WhatsApp gives a chat.
    (
        re.compile(r"\bagent:\w+:[\w:@.+!-]*\w|\bcron_\w+_\d{6}\b|(?<![\w.+-])[\w.+-]+@[\w.-]*\w"),
        "0",
    ),
    # A value gives one signature before and after it proves to be a secret.
    (re.compile(re.escape(REPLACEMENT)), _RANDOM),
)
_HEX = re.compile(r"(?:0x)?[0-9a-f]+", re.I)
_PLAIN = re.compile(
    r"(?:[A-Z]{0,6}[a-z]{2,}(?:[A-Z]{1,6}[a-z]{2,})*[A-Z]{0,5}|[A-Z]+s?|[A-Za-z]{1,5})"
    r"|[A-Za-z]{1,4}\d+|\d+[A-Za-z]{1,3}|\d+T\d+Z?"
)
_DIGITS = re.compile(r"[0-9]+")
_RUN_OF_NUMBERS = re.compile(r"\bN(?:[.,]N\b)+")
_REST_OF_NAME = re.compile(rf"{_RANDOM}[\w{_RANDOM}-]+", re.A)
_STRAY_SHARE = 4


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
    def is_banner(self) -> bool:
        """Hermes writes one above the output of each MCP server, which has no times of its own."""
        return bool(self.at and _BANNER.match(self.message))

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def exception(self) -> str:
        """The line that ends the last traceback, which names what was raised."""
        _, found, frames = self.message.rpartition(_TRACEBACK)
        lines = frames.split("\n")[1:] if found else []
        return next((line for line in lines if line[:1].strip()), "")


def has_own_head(text: str, start: int) -> bool:
    """True where a record opens with a stamp and a level, as those of Hermes's logger do."""
    head = _HEAD.match(text, start)
    return bool(head and head["stamp"] and (head["level"] or head["boxed"]))


def time_at(text: str, start: int, zone: tzinfo | None) -> float | None:
    """The time of the line that begins there."""
    head = _HEAD.match(text, start)
    return iso_time(head and head["stamp"], zone)


def in_order(at: float, previous: float, zone: tzinfo | None) -> float:
    """When clocks go back an hour is written twice. A step back shows that this is the second."""
    if not at or at > previous - _OUT_OF_ORDER_SECONDS:
        return at
    return datetime.fromtimestamp(at, zone).replace(fold=1).timestamp()


def own_head(
    text: str, start: int, end: int, zone: tzinfo | None
) -> tuple[float | None, str, str] | None:
    """A cheap reading of a record that opens with a stamp and a level.

    It gives the time, the level, and the logger with the message's first line, not masked.
    """
    head = _HEAD.match(text, start, end)
    assert head, "every part of it is optional"
    stamp, level, boxed, _, logger = head.groups()
    if not (stamp and (level := level or (boxed and boxed.upper()))):
        return None
    stop = text.find("\n", start, end)
    line = f"{logger}: {text[head.end() : end if stop < 0 else stop].rstrip()}"
    return iso_time(stamp, zone), _OTHER_NAMES.get(level, level), line


def without_time_and_level(text: str) -> str:
    """The part of a record that a search looks at."""
    head = _TIME_AND_LEVEL.match(text)
    return text[head.end() :] if head else text


def record_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each record begins and ends. Under a stamp and a level, only a stamp ends one."""
    while start < end:
        stamp = _NEXT_STAMP.search(text, start, end)
        stop = stamp.end() if stamp else end
        if text.find("\n", start, stop - 1) >= 0 and not has_own_head(text, start):
            yield from _free_spans(text, start, stop)
        elif not _BLANK.fullmatch(text, start, stop):
            yield start, stop
        start = stop


def _free_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Indented lines and tracebacks continue a record, and any other line begins one.

    A logger's warning or error goes on until a blank line or a line with a level.
    """
    begin, in_traceback, in_message, announces = None, False, False, False
    for found in _LINE.finditer(text, start, end):
        line, head = found[0], _HEAD.match(found[0])
        assert head, "every part of it is optional"
        level, is_blank = head["level"] or head["boxed"], _BLANK.fullmatch(line)
        indented, chained = line[0].isspace(), line.startswith(_CHAINED)
        opens_traceback = line.startswith(_TRACEBACK)
        in_message = in_message and not (level or is_blank or opens_traceback)
        follows = in_traceback or in_message or indented or chained
        follows = follows or (announces and opens_traceback)
        announces = in_message
        if (begin is None or not follows) and not is_blank:
            if begin is not None:
                yield begin, found.start()
            begin = found.start()
            announces = bool(level or _ERROR_WORD.search(line))
            in_message = bool(head["logger"]) and level not in ("DEBUG", "INFO")
        if not indented:
            in_traceback = chained or _TRACEBACK in line
    if begin is not None:
        yield begin, end


def readable(text: Masked) -> str:
    """With plain line ends, and a mark in the place of each byte that is not text."""
    whole = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    return whole if whole.isascii() else NOT_TEXT.sub("\ufffd", whole)


def record_of(text: Masked, zone: tzinfo | None) -> LogRecord:
    """One record's text, as it lies in the file."""
    whole = readable(text)
    if len(whole) > MAX_LINE_CHARS:
        whole = _LONG_LINE.sub(r"\1…", whole)
    head = _HEAD.match(whole)
    assert head, "every part of it is optional"
    message = whole[head.end() :].strip("\n").rstrip()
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


def pattern_of(record: LogRecord) -> Masked:
    """The first line and the exception, without numbers, ids, addresses and paths."""
    text, raised = _generalised(record.headline), _generalised(record.exception)
    if raised and text.startswith("Traceback"):
        return raised
    return Masked(text or "(no message)") if raised in text else Masked(f"{text} ({raised})")


def signatures_of(counts: Mapping[str, int]) -> dict[str, str]:
    """The signature of each pattern of one logger, given how often each occurs.

    Some random names happen to look like words. Such a pattern joins the one that has a random
    name in the same place, if that one is much more frequent.
    """
    frequent = {text for text, count in counts.items() if _RANDOM in text and count >= _STRAY_SHARE}
    most = max((counts[text] for text in frequent), default=0)
    found = {}
    for text, count in counts.items():
        wider = _with_one_more_name(text) if count * _STRAY_SHARE <= most else ()
        joined = (
            other for other in wider if other in frequent and count * _STRAY_SHARE <= counts[other]
        )
        found[text] = next(joined, text).replace(_RANDOM, "N")
    return found


def _with_one_more_name(text: str) -> Iterator[str]:
    for token in _TOKEN.finditer(text.replace(_RANDOM, "N")):
        for start in range(*token.span()):
            if start == token.start() or text[start - 1] in "-_":
                yield text[:start] + _RANDOM + text[token.end() :]


@lru_cache(maxsize=1024)
def _generalised(masked_line: str) -> Masked:
    line = str(one_line(clip(Masked(masked_line), MAX_SIGNATURE_CHARS * 4))).replace(_RANDOM, "")
    for place, word in _PLACES:
        line = place.sub(word, line)
    # Whole, since a value may later prove a secret, and what is left of it would go unnoticed.
    line = _PARTS.sub(_general, _LONG_NAME.sub(_without_value, line))
    line = _REST_OF_NAME.sub(_RANDOM, _RUN_OF_NUMBERS.sub("N", line))
    return clip(Masked(line), MAX_SIGNATURE_CHARS)


def _without_value(found: re.Match[str]) -> str:
    is_uuid = _HEX.fullmatch(found[0].replace("-", ""))
    is_value = looks_random(found[0], SHORTEST) and not is_uuid
    return _RANDOM if is_value and not found[0].startswith("hermes") else found[0]


def _general(found: re.Match[str]) -> str:
    word = found[0]
    if found.lastgroup:
        return word if found["kept"] else "N"
    if _HEX.fullmatch(word) and (len(word) >= 8 or not word.isalpha()):
        return "N"
    return _DIGITS.sub("N", word) if _PLAIN.fullmatch(word) else _RANDOM
