"""Reduce an error to what stays the same each time it happens."""

import re

from hermes.portal.text.log_records import LogRecord
from hermes.portal.text.mask import Masked, clip, one_line

MAX_SIGNATURE_CHARS = 200
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.I)
_WORD = re.compile(r"[0-9A-Za-z]+")
_HEX = re.compile(r"(?:0x)?[0-9a-f]+", re.I)
_DIGITS = re.compile(r"[0-9]+")
_RUN_OF_NUMBERS = re.compile(r"\bN(?:[.,]N\b)+")


def signature_of(record: LogRecord) -> Masked:
    """The first line and the exception's name, with every number and id as `N`."""
    # The record was masked whole, so cutting it here cannot split a secret.
    opening = one_line(Masked(record.headline[: MAX_SIGNATURE_CHARS * 4]))
    general = _RUN_OF_NUMBERS.sub("N", _WORD.sub(_generalised, _UUID.sub("N", opening)))
    raised = record.exception.partition(":")[0].strip()[:80]
    if raised and general.startswith("Traceback"):
        return signature_of(record._replace(message=record.exception))
    text = clip(Masked(general or "(no message)"), MAX_SIGNATURE_CHARS)
    return text if raised in text else Masked(f"{text} ({_DIGITS.sub('N', raised)})")


def _generalised(found: re.Match[str]) -> str:
    word = found[0]
    if word.isalpha():
        return "N" if len(word) >= 8 and _HEX.fullmatch(word) else word
    return "N" if len(word) >= 16 or _HEX.fullmatch(word) else _DIGITS.sub("N", word)
