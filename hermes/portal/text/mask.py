"""The one function that hides secrets, and the cutting and marking that may follow it."""

from collections.abc import Sequence
from functools import lru_cache

from hermes.portal.text.search_words import word_spans
from hermes.portal.text.secret_search import find_secrets as find_secrets  # noqa: PLC0414
from hermes.portal.text.secret_values import Secret

REPLACEMENT = "[masked]"
MARK_ON, MARK_OFF = "\x02", "\x03"
# How far beyond a cut we look for a secret that crosses it; a private key is the longest.
MARGIN = 8192
_SHORT = 160


class Masked(str):
    """Text that has been through `mask`, and so may be cut, marked and rendered."""

    __slots__ = ()


def mask(text: str, end: int | None = None, start: int = 0) -> Masked:
    """Return the text, or its part from `start` to `end`, with every secret replaced.

    A secret that crosses either cut is still found, and a cut is shown as an ellipsis.
    """
    if not start and (end is None or end >= len(text)):
        if type(text) is Masked:
            return text
        return _mask_short(text) if len(text) <= _SHORT else _mask_whole(text)
    return _mask_part(text, start, len(text) if end is None else min(end, len(text)))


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
    return text if len(text) <= limit else Masked(text[: limit - 1].rstrip() + "…")


def one_line(text: Masked) -> Masked:
    """Collapse white space."""
    return Masked(" ".join(text.split()))


def preview(text: str, limit: int = 120) -> Masked:
    """The opening of a text on one line: masked first, then cut."""
    return clip(one_line(mask(text, limit * 4)), limit)


def highlight(text: Masked, words: Sequence[str]) -> Masked:
    """Put U+0002 and U+0003 around each of the words."""
    plain = text.replace(MARK_ON, "").replace(MARK_OFF, "")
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
def _mask_short(text: str) -> Masked:
    return _mask_whole(text)


def _mask_whole(text: str) -> Masked:
    return hide(text, find_secrets(text), 0, len(text))


def _mask_part(text: str, start: int, end: int) -> Masked:
    offset = max(0, start - MARGIN)
    part = text[offset : end + MARGIN]
    found = find_secrets(part)
    reached = max([end, *(e.end + offset for e in found if e.start + offset < end)])
    shown = hide(part, found, start - offset, end - offset)
    return Masked(f"{'…' if start else ''}{shown}{'…' if reached < len(text) else ''}")
