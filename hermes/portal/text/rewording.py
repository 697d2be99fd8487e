"""Tell which entries of a list were added, removed or reworded."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MAX_COMPARED_PAIRS = 100_000
RULE = "the same first line or beginning, or at least 40% of their distinct words in common"

_SHARED_WORDS = 0.4
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Chinese characters are written without spaces.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_WORD = f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)"


@dataclass(frozen=True)
class Changes:
    """Each entry is in one place only. `reworded` holds pairs of old and new text."""

    added: Sequence[str]
    removed: Sequence[str]
    reworded: Sequence[tuple[str, str]]
    bounded: bool = False  # too much changed to compare by words, so only first lines were


def changes_between(before: Sequence[str], after: Sequence[str]) -> Changes:
    """Pair each changed entry with its likeliest old form. Moving an entry is no change."""
    had, has = dict.fromkeys(before), dict.fromkeys(after)
    gone = [entry for entry in had if entry not in has]
    new = [entry for entry in has if entry not in had]
    bounded = len(gone) * len(new) > MAX_COMPARED_PAIRS
    old_form: dict[str, str] = {}
    paired: set[str] = set()
    for old, now in (_by_first_line if bounded else _likeliest_first)(gone, new):
        if old not in paired and now not in old_form:
            old_form[now] = old
            paired.add(old)
    return Changes(
        [entry for entry in new if entry not in old_form],
        [entry for entry in gone if entry not in paired],
        [(old_form[entry], entry) for entry in new if entry in old_form],
        bounded,
    )


def signed_lines(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Old lines after "-" and new ones after "+"; those shared at either end are shown once."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    blocks = (
        (" ", old[:head]),
        ("-", old[head : len(old) - tail]),
        ("+", new[head : len(new) - tail]),
        (" ", old[len(old) - tail :]),
    )
    return [f"{sign} {line}" for sign, lines in blocks for line in lines]


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    shorter = min(len(one), len(other))
    return next((at for at in range(shorter) if one[at] != other[at]), shorter)


def _likeliest_first(gone: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    described = [(entry, _first_line(entry), _words(entry)) for entry in new]
    candidates = []
    for old in gone:
        old_line, old_words = _first_line(old), _words(old)
        for now, line, words in described:
            shared = len(old_words & words)
            share = shared and shared / (len(old_words) + len(words) - shared)
            same_start = line == old_line or now.startswith(old) or old.startswith(now)
            if same_start or share >= _SHARED_WORDS:
                candidates.append((same_start, share, old, now))
    candidates.sort(key=lambda candidate: candidate[:2], reverse=True)
    return ((old, now) for _, _, old, now in candidates)


def _by_first_line(gone: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    waiting: dict[str, list[str]] = {}
    for old in reversed(gone):
        waiting.setdefault(_first_line(old), []).append(old)
    return ((olds.pop(), now) for now in new if (olds := waiting.get(_first_line(now))))


def _first_line(entry: str) -> str:
    return entry.partition("\n")[0].strip()


def _words(entry: str) -> frozenset[str]:
    found = set[str]()
    for run, word in re.findall(_WORD, entry.lower()):
        found.update([run[at : at + 2] for at in range(len(run) - 1)] or [run or word])
    return frozenset(found)
