"""The one rule by which every domain matches a search.

Every word must occur. Words in quotes are one phrase. Case and accents are ignored, and so is
punctuation that ends a word; any other symbol counts as typed.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from unicodedata import normalize

_QUOTES = '"\u201c\u201d\u201e'
_NOT_TEXT = re.compile("[\0-\x1f]")
_WORD = re.compile(rf"[{_QUOTES}]([^{_QUOTES}]+)[{_QUOTES}](?!\S)|(\S+)")
_ACCENTS = re.compile("[\u0300-\u036f]+")


@lru_cache(maxsize=64)
def search_words(text: str) -> tuple[str, ...]:
    """The words and phrases of a search, each once."""
    clean = _NOT_TEXT.sub(" ", normalize("NFC", text.encode(errors="ignore").decode()))
    found = (" ".join(phrase.split()) or _bare(word) for phrase, word in _WORD.findall(clean))
    return tuple(dict.fromkeys(filter(None, found)))


def _bare(word: str) -> str:
    unpaired = sum(map(word.count, _QUOTES)) == 1
    return (word.strip(_QUOTES) if unpaired else word).rstrip(".,;:?!") or word


def folded(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    return normalize("NFC", _ACCENTS.sub("", normalize("NFD", text.casefold())))


def word_spans(text: str, words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The start and end of each place where one of the words occurs, in order."""
    plain, position = folded(text), 0
    # Folding can change the length, as with a separate accent or a German sharp s.
    ends = len(plain) != len(text) and list(accumulate(map(_folded_length, text)))
    places = {word: plain.find(word) for word in map(folded, words) if word}
    while places := {word: at for word, at in places.items() if at >= 0}:
        word = min(places, key=lambda place: (places[place], -len(place)))
        start, position = places[word], places[word] + len(word)
        if ends:
            last = ends[min(bisect_left(ends, position), len(ends) - 1)]
            yield bisect_right(ends, start), bisect_right(ends, last)
        else:
            yield start, position
        places = {w: at if at >= position else plain.find(w, position) for w, at in places.items()}


@lru_cache(maxsize=4096)
def _folded_length(character: str) -> int:
    return len(folded(character))
