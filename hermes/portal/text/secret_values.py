"""Tell a generated value from words, names and placeholders."""

import re
from functools import lru_cache
from typing import NamedTuple


class Secret(NamedTuple):
    """Where a credential lies in a text. Every generated one is listed to rotate."""

    start: int
    end: int
    kind: str
    confident: bool  # its shape leaves little doubt
    probable: bool = False  # it looks generated, and a credential word names it
    is_repeat: bool = False  # it is hidden only because it was found elsewhere


# For each letter, those that follow it in the 300 most frequent pairs of Python's standard library.
_FOLLOWERS = (
    "a:bcdfgiklmnprstuvwxy b:aceijlorsuy c:acehiklmorstuy d:adeilorstuy "
    "e:abcdefgiklmnopqrstvwxy f:aefilorstuy g:aehilnorsu h:aeiortu i:abcdefgklmnoprstvxz j:eou "
    "k:eilnsw l:adefilopstuy m:abeimopsu n:acdefgiklnopstuvy o:abcdefgiklmnoprstuvw "
    "p:adeiloprstuy q:u r:abcdefgiklmnoprstuvwy s:aceghiklmnopstuwy t:acdefhilmoprstuwy "
    "u:abcdefgilmnprst v:aeio w:aehinors x:aceipt y:einopst z:e "
)
_USUAL_PAIRS = frozenset(row[0] + letter for row in _FOLLOWERS.split() for letter in row[2:])
# The symbols are those that generated passwords have and names do not.
_PAIRS = re.compile(r"(?=([A-Za-z0-9]{2}|[A-Za-z0-9][!#$%^&*~?](?!$)))")
_HEX = re.compile(r"(?:0x)?[0-9a-f]{24,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_SAMPLE_CHARS = 80
_EXAMPLE = re.compile(r"xxxx|example|your|placeholder|redacted|0{8}|12345678|abcdefg", re.I)
_STAND_IN = re.compile(
    r"\$[{(]|\$\w+$|%\w+%$|\[masked\]|%[s(]|op://|!\w+$"
    r"|(?i:(?:your|my)[_-][a-z_-]+$|change_?-?me$|x{4,}$)"
)


def looks_random(text: str, shortest: int = 16) -> bool:
    """True when many neighbouring characters would not stand together in a word or a number."""
    if len(text) < shortest:
        return False
    return _is_random(text[:_SAMPLE_CHARS])


@lru_cache(maxsize=4096)
def _is_random(sample: str) -> bool:
    if _HEX.fullmatch(sample):
        return len(set(sample)) > 3 and not sample.isdigit()
    pairs = _PAIRS.findall(sample)
    odd = sum(map(_is_odd, pairs))
    return odd >= 3 and odd >= len(pairs) * (0.36 if len(pairs) > 10 else 0.42)


def _is_odd(pair: str) -> bool:
    if pair.isalpha():
        return (pair[0].islower() and pair[1].isupper()) or pair.lower() not in _USUAL_PAIRS
    return not pair.isdigit()


def is_example(value: str) -> bool:
    """True for a made-up value from a manual. It is masked, but is no cause for alarm."""
    return bool(_EXAMPLE.search(value, 0, 200))


def is_placeholder(value: str) -> bool:
    """True for `${NAME}`, `$(command)`, `<key>`, `***` and the like."""
    marked = value.startswith(("{", "<", "*")) or _STAND_IN.match(value)
    # A generated password may start so too.
    return bool(marked) and not looks_random(value.removeprefix("[masked]"), 8)
