"""Reduce an error or a warning to what stays the same each time it happens."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from hermes.portal.text.log_records import LogRecord
from hermes.portal.text.mask import Masked, clip, one_line
from hermes.portal.text.secret_values import looks_random

MAX_SIGNATURE_CHARS = 200
_RANDOM = "\x01"  # stands for a random name in a pattern, and is shown as N
_TOKEN = re.compile(r"[\w-]+", re.A)
_PARTS = re.compile(
    # These tell one trouble from another: a status, an exit code, and what the record is about.
    r"(?P<kept>(?i:(?:\bhttp(?:/\d(?:\.\d)?)?|status|code|\berror|\breturned)\W{1,4}[1-5]\d\d"
    r"|(?:errno|winerror|exit(?:ed with)?[ _]?(?:code|status)?|signal)\W{1,4}\d{1,5})\b(?![.,]\d)"
    r"|\b[45]\d\d (?=[A-Z][a-z])|\b(?:[Jj]ob|server|[Pp]lugin) '[^'\n]{1,80}'|\bjob [0-9a-f]{12}\b)"
    r"|(?P<uuid>\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b)"
    r"|(?P<temporary>(?<=/)(?:tmp|hermes[\w-]{0,30}[_-]))[a-z0-9_]{8}(?![\w-])"
    r"|[0-9A-Za-z]+",
    re.A,
)
_LONG_NAME = re.compile(r"[\w+-]{16,}", re.A)
_HEX = re.compile(r"(?:0x)?[0-9a-f]+", re.I)
_PLAIN = re.compile(
    r"(?:[A-Z]{0,6}[a-z]{2,}(?:[A-Z]{1,6}[a-z]{2,})*[A-Z]{0,5}|[A-Z]+s?|[A-Za-z]{1,5})"
    r"|[A-Za-z]{1,4}\d+|\d+[A-Za-z]{1,3}|\d+T\d+Z?"
)
_DIGITS = re.compile(r"[0-9]+")
_RUN_OF_NUMBERS = re.compile(r"\bN(?:[.,]N\b)+")
_REST_OF_NAME = re.compile(rf"{_RANDOM}[\w{_RANDOM}-]+", re.A)
_STRAY_SHARE = 4


def pattern_of(record: LogRecord) -> Masked:
    """The first line and the exception's name, without numbers and ids."""
    # The record was masked whole, so cutting it here cannot split a secret.
    general = _generalised(Masked(record.headline[: MAX_SIGNATURE_CHARS * 4]))
    raised = record.exception.partition(":")[0].strip()[:80]
    if raised and general.startswith("Traceback"):
        return pattern_of(record._replace(message=record.exception))
    text = clip(Masked(general or "(no message)"), MAX_SIGNATURE_CHARS)
    return text if raised in text else Masked(f"{text} ({_DIGITS.sub('N', raised)})")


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
        joined = (e for e in wider if e in frequent and count * _STRAY_SHARE <= counts[e])
        found[text] = next(joined, text).replace(_RANDOM, "N")
    return found


def _with_one_more_name(text: str) -> Iterator[str]:
    for token in _TOKEN.finditer(text.replace(_RANDOM, "N")):
        for start in range(*token.span()):
            if start == token.start() or text[start - 1] in "-_":
                yield text[:start] + _RANDOM + text[token.end() :]


@lru_cache(maxsize=1024)
def _generalised(opening: Masked) -> str:
    # Whole, since a value may later prove a secret, and what is left of it would go unnoticed.
    line = _LONG_NAME.sub(_without_value, one_line(opening).replace(_RANDOM, ""))
    general = _PARTS.sub(_general, line)
    return _REST_OF_NAME.sub(_RANDOM, _RUN_OF_NUMBERS.sub("N", general))


def _without_value(found: re.Match[str]) -> str:
    is_uuid = _HEX.fullmatch(found[0].replace("-", ""))
    is_value = looks_random(found[0]) and not is_uuid and not found[0].startswith("hermes")
    return _RANDOM if is_value else found[0]


def _general(found: re.Match[str]) -> str:
    word = found[0]
    if found.lastgroup:
        return word if found["kept"] else "N" if found["uuid"] else found["temporary"] + _RANDOM
    if _HEX.fullmatch(word) and (len(word) >= 8 or not word.isalpha()):
        return "N"
    return _DIGITS.sub("N", word) if _PLAIN.fullmatch(word) else _RANDOM
