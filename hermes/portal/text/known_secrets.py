"""The generated secrets that the scans have met, so that each is hidden wherever it recurs.

They are held in this process's memory only, and serve every home.
"""

import re
import threading
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from hermes.portal.text.secret_values import Secret, looks_random

SHORTEST = 10
MAX_VALUES = 20_000
_MAX_TEMPORARY = 5000  # past this many values, only those that can be rotated are added
_LONGEST = 4096
_FEW = 32  # up to this many, each is looked for in turn
# With more, every fifth run of six characters is looked up. One falls inside any value.
_STEP, _RUN = 5, 6
_PIECE = re.compile(r"[\w+/.~-]{16,}", re.A)

_lock = threading.Lock()
_values: list[str] = []
_by_run: dict[str, list[str]] = {}
_version = 0


def version() -> int:
    """It rises with each new value. Text that was masked under another must be masked again."""
    return _version


def remember(value: str, is_temporary: bool = False) -> None:
    """Keep a value as it stands, as an address spells it, and each generated part of it."""
    global _version
    pieces = (piece for piece in _PIECE.findall(value) if looks_random(piece))
    with _lock:
        for form in {value, quote(value, safe="", errors="replace"), *pieces}:
            is_full = len(_values) >= (_MAX_TEMPORARY if is_temporary else MAX_VALUES)
            is_known = form in _by_run.get(form[:_RUN], ())
            if is_full or is_known or not SHORTEST <= len(form) <= _LONGEST:
                continue
            _values.append(form)
            for start in range(_STEP):
                _by_run.setdefault(form[start : start + _RUN], []).append(form)
            _version += 1


def forget() -> None:
    global _version
    with _lock:
        _values.clear()
        _by_run.clear()
        _version += 1


def known_secrets(text: str) -> list[Secret]:
    """Each place where a remembered value stands, in order."""
    if not _values or len(text) < SHORTEST:
        return []
    present = filter(text.__contains__, _values if len(_values) <= _FEW else _candidates(text))
    return sorted(secret for value in present for secret in _places(text, value))


def _candidates(text: str) -> Iterable[str]:
    runs = (text[start : start + _RUN] for start in range(0, len(text), _STEP))
    return {value for run in runs for value in _by_run.get(run, ())}


def _places(text: str, value: str) -> Iterator[Secret]:
    start = text.find(value)
    while start >= 0:
        yield Secret(start, start + len(value), "key or token", False, is_repeat=True)
        start = text.find(value, start + len(value))
