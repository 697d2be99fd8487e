"""Find messages: by word, word prefix and substring in turn, and by a scan where no index sees.

Hits come in blocks of the newest 1,000, each ranked on its own. That keeps a very common word
quick, and a later page never reorders an earlier one.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database, Store
from hermes.portal.store.messages import Message, not_rewound, parse_message, read_rows
from hermes.portal.text.mask import hide, one_line
from hermes.portal.text.search_words import (
    folded,  # noqa: PLC0414
)
from hermes.portal.text.secret_search import find_secrets

VIAS = WORDS, TRIGRAMS, SCAN = "messages_fts", "messages_fts_trigram", "like"
BLOCK = 1000
MAX_SCANNED = 1_000_000  # messages, when only a scan can find the text
MAX_SCANNED_BESIDE_INDEX = 20_000  # when it only adds what a partial index lacks
SHORT_PREFIXES_UP_TO = 20_000  # messages; in a larger store, "t*" would read most of the index
_SCAN_SLICE = 25_000
_READ_AT_ONCE = 25
_NEWEST = 2**63 - 1
# An index holds tool calls and pictures as stored, so with these words of their JSON.
_STORED_KEYS = (
    "call id response item type function name arguments extra content google thought signature"
    " json text summary image url input data png jpeg base64 detail"
)
_UNSPACED = re.compile(  # scripts that put no space between words
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)


class Ask(NamedTuple):
    words: Sequence[str]
    role: str = ""
    moments: tuple[float, float] | None = None
    copies: Callable[[Database, set[object]], set[int]] | None = None  # among some sessions' rows
    shown: int = BLOCK  # how many of the best hits a page may show


# As SQLite gives it, since a common word has thousands: step, block, bm25, negated id, place in
# VIAS, and session. Sorted as they stand, the best come first.
Hit = tuple[int, int, float, int, int, object]


class _Step(NamedTuple):
    via: str
    match: str  # an FTS expression; blank for a scan
    likes: Sequence[str]  # words that the row must hold besides
    reach: int = 0  # how many of the newest messages a scan reads


class _Indexes(NamedTuple):
    sql: Mapping[str, str]  # what made each of those that exist
    is_small: bool
    is_stale: bool


@dataclass(frozen=True)
class Found:
    hits: Sequence[Hit] = ()
    steps: Sequence[_Step] | None = None  # those still to run; None before they are planned
    below: int = _NEWEST  # where the first of them goes on
    taken: tuple[int, int] = (0, 0)  # steps done, and blocks of this one
    cut_short: bool = False
    notes: Sequence[str] = ()

    @property
    def complete(self) -> bool:
        return self.steps is not None and not self.steps


def find_messages(store: Store, ask: Ask, wanted: int) -> Found:
    """At least `wanted` hits if there are so many, best first. Raises `Unreadable`."""
    found, token = Found(), store.token()

    def advance(db: Database) -> Found:
        if found.steps is not None:
            return _advance(ask, wanted, found, db)
        indexes = store.cache.get(_Indexes, partial(_indexes, db), version=token)
        return _advance(ask, wanted, Found(steps=_plan(indexes, ask.words)), db)

    while not found.complete and len(found.hits) < wanted:
        try:
            found = store.read(advance)
        except Unreadable as error:
            found = store.read(partial(_without_index, ask, found, error))
    return found


def _without_index(ask: Ask, found: Found, error: Unreadable, db: Database) -> Found:
    """Go on by scanning, since one damaged or slow index should not end the search."""
    if found.steps and all(step.via == SCAN for step in found.steps):
        raise error
    note = f"{error.path}: a search index failed ({error.cause}), so messages were scanned."
    db.value("SELECT max(rowid) FROM messages")
    steps = [_Step(SCAN, "", ask.words, MAX_SCANNED)]
    return Found(found.hits, steps, _NEWEST, (found.taken[0] + 1, 0), False, [*found.notes, note])


def _advance(ask: Ask, wanted: int, found: Found, db: Database) -> Found:
    while found.steps and len(found.hits) < wanted:
        scanned = found.steps[0].via == SCAN
        found = _next_block(db, ask, found, found.steps, wanted)
        if scanned:
            break  # each slice of a scan gets a transaction of its own
    return found


def _indexes(db: Database) -> _Indexes:
    if not db.columns("messages"):
        raise Unreadable(db.path, "it has no table messages")
    sql = db.all("SELECT name, sql FROM sqlite_master WHERE name IN (?, ?)", (WORDS, TRIGRAMS))
    last = db.value("SELECT max(rowid) FROM messages") or 0
    return _Indexes(dict(sql), last <= SHORT_PREFIXES_UP_TO, _is_stale(db))


def _plan(known: _Indexes, words: Sequence[str]) -> list[_Step]:
    indexes, small, is_stale = known
    spelt = [word for word in words if any(map(str.isalnum, word))]
    long = [word for word in words if len(word) >= 3]
    unseen = [w for w in words if w not in long and (w not in spelt or _UNSPACED.search(w))]
    steps = []

    def step(via: str, terms: Sequence[str], starred: Sequence[str] = ()) -> None:
        if via in indexes and terms:
            match = " AND ".join(_term(word, word in starred) for word in terms)
            # The word index drops symbols, so "C++" would find every "C".
            symbols = [symbol for word in terms for symbol in _symbols(word)[:1] if via == WORDS]
            steps.append(
                _Step(via, match, [*(other for other in words if other not in terms), *symbols])
            )

    step(WORDS, spelt)
    seen = [word for word in spelt if word not in unseen]
    if starred := [word for word in seen if small or word in long]:
        step(WORDS, seen, starred)
    step(TRIGRAMS, long)
    by_trigram = TRIGRAMS in indexes and long
    needs_substrings = any(word not in spelt or _UNSPACED.search(word) for word in words)
    # An index that reads through a view leaves out tool results, cron runs and subagents.
    partial_trigrams = not by_trigram or re.search(r"content\s*=", indexes[TRIGRAMS] or "")
    if is_stale or not (WORDS in indexes or by_trigram) or (needs_substrings and partial_trigrams):
        steps.append(_Step(SCAN, "", words, MAX_SCANNED))
    elif long and partial_trigrams:
        steps.append(_Step(SCAN, "", words, MAX_SCANNED_BESIDE_INDEX))
    return steps


def _symbols(word: str) -> list[str]:
    return [sign for sign in word if sign.isascii() and not sign.isalnum() and sign != " "]


def _is_stale(db: Database) -> bool:
    """Hermes says so, or the word index lacks the first or the last message."""
    keys = "key IN ('fts_stale', 'fts_rebuild_high_water')"
    if "key" in db.columns("state_meta") and db.all(f"SELECT 1 FROM state_meta WHERE {keys}"):
        return True
    ends = (
        f"(SELECT {end}(rowid) FROM messages) NOT IN (SELECT rowid FROM {WORDS}_docsize)"
        for end in ("min", "max")
    )
    held = "EXISTS (SELECT 1 FROM messages)"
    sql = f"SELECT {held} AND ({' OR '.join(ends)})"
    return bool(db.columns(f"{WORDS}_docsize") and db.value(sql))


def _spellings(word: str) -> list[str]:
    """JSON in a message is indexed as it stands, with `\\u00e9` for `é`."""
    return [word] if word.isascii() else [word, json.dumps(word)[1:-1]]


def _term(word: str, as_prefix: bool) -> str:
    quoted = (
        '"' + spelling.replace('"', '""') + '"' + ("*" if as_prefix else "")
        for spelling in _spellings(word)
    )
    return f"({' OR '.join(quoted)})"


def _conditions(db: Database, ask: Ask, likes: Sequence[str]) -> tuple[str, list[object]]:
    columns = db.columns("messages")
    clauses, values = [not_rewound(db, "m.")], list[object]()
    if ask.role:
        clauses.append("m.role = ?" if "role" in columns else "NULL = ?")
        values.append(ask.role.lower())
    if ask.moments:
        clauses.append(f"+{db.column('messages', 'timestamp')} BETWEEN ? AND ? - 0.000001")
        values += ask.moments
    searched = [f"m.{name}" for name in ("content", "tool_name", "tool_calls") if name in columns]
    for word in likes:
        tests = []
        for spelling in _spellings(word):
            tests += [f"{name} LIKE ? ESCAPE '!'" for name in searched]
            values += [_like(spelling)] * len(searched)
        if not word.isascii() and "content" in columns:
            # LIKE stops at the NUL that opens multimodal content.
            tests.append("(m.content < char(1) AND instr(CAST(m.content AS BLOB), ?))")
            values.append(_spellings(word)[1].encode())
        clauses.append(f"({' OR '.join(tests) or '0'})")
    return " AND ".join(clauses), values


def _is_stored_key(word: str) -> bool:
    return f" {folded(word)}" in f" {_STORED_KEYS}"


def _like(word: str) -> str:
    return "%" + re.sub("[%_!]", r"!\g<0>", word) + "%"


def _shown(db: Database, words: Sequence[str], hits: list[Hit]) -> list[Hit]:
    """Drop the hits that hold one of these words only in how they are stored, or not as typed."""
    if not (words and hits and "content" in db.columns("messages")):
        return hits
    plainly = " AND ".join(["ifnull(content LIKE ? ESCAPE '!', 0)"] * len(words))
    among = "rowid IN (SELECT value FROM json_each(?))"
    values = [json.dumps([-hit[3] for hit in hits]), *map(_like, words)]
    doubted = db.all(f"SELECT rowid FROM messages WHERE {among} AND NOT ({plainly})", values)
    wanted, false = [[*map(folded, _spellings(word))] for word in words], set()
    for (rowid,) in doubted:  # one at a time, since each may be large
        text = folded(searched_text(parse_message(read_rows(db, [rowid])[0])))
        if not all(any(spelling in text for spelling in spellings) for spellings in wanted):
            false.add(-rowid)
    return [hit for hit in hits if hit[3] not in false]


def _masked_hits(db: Database, words: Sequence[str], hits: Sequence[Hit]) -> set[int]:
    """The messages that hold one of the words only inside a secret."""
    wanted, found = [[*map(folded, _spellings(word))] for word in words], set()
    for start in range(0, len(hits), _READ_AT_ONCE):
        ids = [-hit[3] for hit in hits[start : start + _READ_AT_ONCE]]
        for message in map(parse_message, read_rows(db, ids)):
            text = searched_text(message)
            if secrets := find_secrets(text):
                shown = folded(one_line(hide(text, secrets, 0, len(text))))
                if not all(any(map(shown.__contains__, spellings)) for spellings in wanted):
                    found.add(message.id)
    return found


def said(message: Message) -> str:
    """A message's text, and its tool calls."""
    calls = (f"{call.name} {call.arguments}" for call in message.calls)
    return " ".join(filter(None, (message.text, *calls)))


def searched_text(message: Message) -> str:
    return f"{message.tool}: {said(message)}" if message.tool else said(message)


def _next_block(db: Database, ask: Ask, found: Found, steps: Sequence[_Step], wanted: int) -> Found:
    step, (number, block) = steps[0], found.taken
    where, values = _conditions(db, ask, step.likes)
    session = "m.session_id" if "session_id" in db.columns("messages") else "NULL"
    rank = f"bm25({WORDS})" if step.via == WORDS else "0"
    head = f"SELECT {number}, {block}, {rank}, -m.rowid, {VIAS.index(step.via)}, {session}"
    notes, cut_short = found.notes, found.cut_short
    if step.via == SCAN:
        newest = db.value("SELECT max(rowid) FROM messages") or 0
        floor = max(min(found.below, newest + 1) - _SCAN_SLICE, newest + 1 - step.reach)
        sql = f"{head} FROM messages m WHERE m.rowid < ? AND m.rowid >= ? AND {where}"
        rows = db.all(f"{sql} ORDER BY m.rowid DESC LIMIT {BLOCK}", [found.below, floor, *values])
        older = db.value("SELECT min(rowid) < ? FROM messages", [floor])
        goes_on = older and floor > newest + 1 - step.reach
        if older and not goes_on and len(rows) < BLOCK:
            cut_short = step.reach == MAX_SCANNED
            reach = f"Only the newest {step.reach:,} messages were scanned for parts of words."
            notes = [*notes, reach]
        below = -rows[-1][3] if len(rows) == BLOCK else floor if goes_on else None
    else:
        index = step.via
        sql = (
            f"{head} FROM {index} CROSS JOIN messages m ON m.rowid = {index}.rowid"
            f" WHERE {index} MATCH ? AND {index}.rowid < ? AND {where}"
            f" ORDER BY {index}.rowid DESC LIMIT {BLOCK}"
        )
        values = [step.match, found.below, *values]
        # When only a few are wanted, the best of the first block will most likely do.
        few = 2 * wanted
        only_best = not found.hits and 2 * few <= BLOCK
        best_sql = f"SELECT * FROM ({sql}) ORDER BY 3, 4 LIMIT {few}"
        rows = db.all(best_sql if only_best else sql, values)
        if only_best and len(rows) == few:  # the block may hold more
            if len(best := _new_hits(db, ask, found, step, rows, True)) >= wanted:
                return replace(found, hits=best)
            rows = db.all(sql, values)
        below = -rows[-1][3] if len(rows) == BLOCK else None
    is_bounded = len(rows) == BLOCK and wanted < BLOCK
    hits = [*found.hits, *_new_hits(db, ask, found, step, rows, is_bounded)]
    if below is None:
        return Found(hits, steps[1:], _NEWEST, (number + 1, 0), cut_short, notes)
    return Found(hits, steps, below, (number, block + 1), cut_short, notes)


def _new_hits(
    db: Database, ask: Ask, found: Found, step: _Step, rows: list[Hit], is_bounded: bool
) -> list[Hit]:
    known = {hit[3] for hit in found.hits}
    fresh = sorted([row for row in rows if row[3] not in known] if known else rows)
    whole = step.via == WORDS and not found.taken[0]
    unsure = [word for word in ask.words if not whole or _symbols(word) or _is_stored_key(word)]
    fresh = _shown(db, unsure, fresh)
    # Past a block the count is only a lower bound, so what no page shows need not be read.
    sample = fresh[: ask.shown] if is_bounded else fresh
    if masked := _masked_hits(db, ask.words, sample):
        masked |= _masked_hits(db, ask.words, fresh[len(sample) :])
        fresh = [hit for hit in fresh if -hit[3] not in masked]
    if not (fresh and ask.copies):
        return fresh
    copies = ask.copies(db, {hit[5] for hit in fresh})
    return [hit for hit in fresh if -hit[3] not in copies] if copies else fresh
