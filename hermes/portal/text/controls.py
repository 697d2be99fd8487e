"""Keep control characters from a home out of terminals, spreadsheets and pages."""

import re

_MARKS = re.compile("[\x02\x03]|\r(?=\n)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Drop search marks, and replace other controls (but tab and newline) with U+FFFD."""
    return _CONTROLS.sub("\ufffd", _MARKS.sub("", text))


def terminal_safe(text: str) -> str:
    """Spell out controls as JSON does, so that a document cannot drive a terminal."""
    return _CONTROLS.sub(_spelt, text)


def _spelt(odd: re.Match[str]) -> str:
    ends_line = odd.string.startswith("\r\n", odd.start())
    return odd[0] if ends_line else f"\\u{ord(odd[0]):04x}"
