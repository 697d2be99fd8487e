"""What YAML 1.1 scalars mean: implicit types, escapes and line folding."""

import re
from datetime import date, datetime
from typing import Any

_WORDS: dict[str, Any] = {"": None, "~": None}
for _names, _meaning in (("null", None), ("yes true on", True), ("no false off", False)):
    for _name in _names.split():
        _WORDS |= dict.fromkeys((_name, _name.title(), _name.upper()), _meaning)

_INTEGER = re.compile(r"0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*", re.A)
_FLOAT = re.compile(r"\d[\d_]*(?:\.[\d_]*(?:[eE][-+]\d+)?|(?::[0-5]?\d)+\.[\d_]*)", re.A)
_FRACTION = re.compile(r"\.\d[\d_]*(?:[eE][-+]\d+)?", re.A)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.A)
_MOMENT = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?)(:\d\d:\d\d)(?:\.(\d*))?"
    r"(?:[ \t]*(?:(Z)|([-+])(\d\d?)(:\d\d)?))?",
    re.A,
)
_LONGEST_NUMBER = 400
_ESCAPES = dict(
    zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True)
)
_IN_DOUBLE = re.compile(
    r"\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|\n[ \t\n]*|.)|[ \t\n]+", re.A
)
_SPACE = re.compile(r"[ \t\n]+")


def resolve(text: str) -> Any:
    """The value of an unquoted scalar. Dates come back as ISO text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    sign = -1 if text[0] == "-" else 1
    digits = text[1:] if text[0] in "+-" else text
    if _INTEGER.fullmatch(digits):
        return sign * _integer(digits.replace("_", ""))
    if _FLOAT.fullmatch(digits) or _FRACTION.fullmatch(text):
        parts = reversed(digits.replace("_", "").split(":"))
        return sign * sum(
            float(part) * 60.0**place for place, part in enumerate(parts) if place < 99
        )
    if digits in (".inf", ".Inf", ".INF") or text in (".nan", ".NaN", ".NAN"):
        return sign * float(digits[1:])
    if _DATE.fullmatch(text):
        return date.fromisoformat(text).isoformat()
    moment = _MOMENT.fullmatch(text)
    return _moment(moment) if moment else text


def resolve_as_typed(text: str) -> str | bool | None:
    """The same under YAML 1.2, which knows no `yes` or `off`. A number keeps its spelling."""
    return _WORDS.get(text, text) if text.lower() in ("", "~", "null", "true", "false") else text


def _integer(digits: str) -> int:
    if ":" in digits:
        return sum(int(part) * 60**place for place, part in enumerate(digits.split(":")[::-1]))
    return (
        int(digits, 0) if digits[:2] in ("0b", "0x") else int(digits, 8 if digits[0] == "0" else 10)
    )


def _moment(found: re.Match[str]) -> str:
    year, month, day, hour, clock, fraction, utc, sign, hours, minutes = found.groups()
    zone = "+00:00" if utc else f"{sign}{hours:0>2}{minutes or ':00'}" if sign else ""
    text = f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{clock}.{fraction or 0}{zone}"
    return datetime.fromisoformat(text).isoformat()


def _fold_space(found: re.Match[str]) -> str:
    breaks = found[0].count("\n")
    return found[0] if not breaks else "\n" * (breaks - 1) or " "


def fold(text: str) -> str:
    """Join the lines of a plain or quoted scalar: one break is a space, a blank line a newline."""
    return _SPACE.sub(_fold_space, text) if "\n" in text else text


def unescape(text: str) -> str:
    """The value of what stands between double quotes."""

    def piece(found: re.Match[str]) -> str:
        source = found[0]
        if source[0] != "\\":
            return _fold_space(found)
        if source[1] == "\n":
            return "\n" * (source.count("\n") - 1)
        if len(source) > 2 and int(source[2:], 16) <= 0x10FFFF:
            return chr(int(source[2:], 16))
        if source[1:] not in _ESCAPES:
            raise ValueError(f"unknown escape {source!r}")
        return _ESCAPES[source[1]]

    return _IN_DOUBLE.sub(piece, text)


def join_folded(lines: list[str]) -> str:
    """Join the lines of a `>` block; more deeply indented lines keep their breaks."""
    pieces: list[str] = []
    previous, blanks = "", 0
    for line in lines:
        if not line:
            blanks += 1
            continue
        if not previous:
            gap = "\n" * blanks
        elif previous[0] in " \t" or line[0] in " \t":
            gap = "\n" * (blanks + 1)
        else:
            gap = "\n" * blanks or " "
        pieces += (gap, line)
        previous, blanks = line, 0
    return "".join(pieces)
