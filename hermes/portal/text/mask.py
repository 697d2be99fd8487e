"""The one function that hides secrets, and the cutting, marking and matching that follow it."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from hermes.portal.text import known_secrets
from hermes.portal.text.search_words import folded, search_words, word_spans
from hermes.portal.text.secret_search import (
    digest_of,
    find_secrets,
    generated_secrets,
    generated_values,
)
from hermes.portal.text.secret_values import Secret, looks_random

Item = TypeVar("Item")

REPLACEMENT = "[masked]"
MARK_ON, MARK_OFF = "\x02", "\x03"
# How far beyond a cut we look for a secret that crosses it; a private key is the longest.
MARGIN = 8192
_SHORT = 160
_LONGEST_CUT_VALUE = 200
_VALUE_START = re.compile(r"[^\s\"'/=:,()<>]*")


class Masked(str):
    """Text that has been through `mask`, and so may be cut, marked and rendered."""

    __slots__ = ()


def mask(text: str, end: int | None = None, start: int = 0) -> Masked:
    """Return the text, or its part from `start` to `end`, with every secret replaced.

    A secret that crosses either cut is still found, and a cut is shown as an ellipsis.
    """
    if not start and (end is None or end >= len(text)):
        if type(text) is Masked:
            repeats = known_secrets.known_secrets(text)  # some may have become known since
            return hide(text, repeats, 0, len(text)) if repeats else text
        if len(text) <= _SHORT:
            return _mask_short(text, known_secrets.version())
        return _mask_whole(text)
    return _mask_part(text, start, len(text) if end is None else min(end, len(text)))


def mask_generated(text: str) -> Masked:
    """For text that leaves the machine: hide every value that looks generated, named or not."""
    masked = mask(text)
    return hide(masked, generated_values(masked), 0, len(masked))


def matching(items: Iterable[Item], text: str, haystack: Callable[[Item], str]) -> list[Item]:
    """The items whose haystack holds every word of a search, outside what is masked."""
    words = [folded(word) for word in search_words(text)]

    def holds_all(searched: str) -> bool:
        return all(map(folded(searched).__contains__, words))

    def is_shown(searched: str) -> bool:
        return is_in_prose(words, searched) or holds_all(mask(searched))

    # Masking costs more than matching, so it comes second.
    texts = ((item, haystack(item)) for item in items)
    return [item for item, searched in texts if holds_all(searched) and is_shown(searched)]


def is_in_prose(words: Sequence[str], text: str) -> bool:
    """Each is part of a plain word far from any secret. It spares masking all of a long text."""
    for word in words:
        place = text.find(word)
        start, end = text.rfind(" ", 0, max(place, 0)), text.find(" ", place)
        if min(place, start, end) < 0:
            return False
        whole = text[start + 1 : end]
        is_plain = word in whole and whole.isalpha() and whole.islower()
        if not is_plain or find_secrets(text[max(start - 300, 0) : end + 100]):
            return False
    return True


def hide(text: str, secrets: Sequence[Secret | tuple[int, int]], start: int, end: int) -> Masked:
    """A part of a text, given what `find_secrets` found in all of it."""
    if not secrets:
        return Masked(text[start:end])
    pieces, position = list[str](), start
    for first, last, *_ in secrets:
        if first >= end:
            break
        if last > position:
            if first >= position or position == start:
                pieces += (text[position:first], REPLACEMENT)
            position = last
    return Masked("".join([*pieces, text[position:end]]))


def clip(text: Masked, limit: int) -> Masked:
    """Cut masked text to at most `limit` characters."""
    if len(text) <= limit:
        return text
    return Masked(text[: _before_value(text, limit - 1)].rstrip() + "…")


def one_line(text: Masked) -> Masked:
    """Collapse white space."""
    return Masked(" ".join(text.split()))


def preview(text: str, limit: int = 120) -> Masked:
    """The opening of a text on one line: masked first, then cut."""
    return clip(one_line(mask(text, limit * 4)), limit)


def highlight(text: Masked, words: Sequence[str]) -> Masked:
    """Put U+0002 and U+0003 around each of the words."""
    plain = mask(text).replace(MARK_ON, "").replace(MARK_OFF, "")
    pieces, position = list[str](), 0
    for start, end in word_spans(plain, words):
        pieces += plain[position:start], MARK_ON, plain[max(start, position) : end], MARK_OFF
        position = end
    return Masked("".join([*pieces, plain[position:]]))


def excerpt(text: str, words: Sequence[str], width: int = 200) -> Masked:
    """One marked line from around the first place where one of the words occurs."""
    start = max(0, next(word_spans(text, words), (0, 0))[0] - width // 4)
    return highlight(one_line(mask(text, start + width, start)), words)


@lru_cache(maxsize=4096)
def _mask_short(text: str, _known_version: int) -> Masked:
    return _mask_whole(text)


def _mask_whole(text: str) -> Masked:
    return hide(text, find_secrets(text), 0, len(text))


def _mask_part(text: str, start: int, end: int) -> Masked:
    offset = max(0, start - MARGIN)
    part = text[offset : end + MARGIN]
    found = find_secrets(part)
    if not any(secret.start < end - offset < secret.end for secret in found):
        end = max(start, _before_value(text, end))
    reached = max([end, *(secret.end + offset for secret in found if secret.start + offset < end)])
    shown = hide(part, found, start - offset, end - offset)
    return Masked(f"{'…' if start else ''}{shown}{'…' if reached < len(text) else ''}")


def _before_value(text: str, cut: int) -> int:
    """A cut never splits a generated value: if it proves a secret, its half would go unnoticed."""
    before = _VALUE_START.match(text[max(0, cut - _LONGEST_CUT_VALUE) : cut][::-1])
    after = _VALUE_START.match(text, cut, cut + _LONGEST_CUT_VALUE)
    if not (before and after and after[0] and before.end() < _LONGEST_CUT_VALUE):
        return cut
    start = cut - before.end()
    return start if looks_random(text[start : after.end()], known_secrets.SHORTEST) else cut


_ALIAS = re.compile(r"masked-[0-9a-f]{10}")
_PLAIN_ID = re.compile(r"[ -~]{0,9}|[a-z]{1,12}(?:-\d{1,9}){1,2}")  # it can hold no secret
_DECEIVING = re.compile("[\x1b\u202a-\u202e\u2066-\u2069]+")  # they hide or reorder text
_MOST_KNOWN = 10_000
_known: dict[str, str] = {}


def aliased(text: str) -> str:
    """The text with each key or control as `masked-<hash>`, which is the same after a restart."""
    if _PLAIN_ID.fullmatch(text):
        return text
    shown, pairs = _aliased(text, known_secrets.version())
    for alias, value in pairs:
        if alias not in _known and len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[alias] = value
    return shown


def resolved(text: str) -> str:
    """Undo `aliased`. A stand-in that this process has not given out stays as it is."""
    return _ALIAS.sub(lambda found: _known.get(found[0], found[0]), text)


def has_alias(text: str) -> bool:
    return bool(_ALIAS.search(text))


@lru_cache(maxsize=4096)
def _aliased(text: str, _known_version: int) -> tuple[str, tuple[tuple[str, str], ...]]:
    pairs = []

    def alias(value: str) -> str:
        pairs.append((f"masked-{digest_of(value)}", value))
        return pairs[-1][0]

    for secret in reversed(generated_secrets(text, find_secrets(text))):
        text = text[: secret.start] + alias(text[secret.start : secret.end]) + text[secret.end :]
    text = _DECEIVING.sub(lambda found: alias(found[0]), text)
    return text, tuple(pairs)
