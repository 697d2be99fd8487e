"""Find messages: by word, word prefix and substring in turn, and by a scan where no index sees.

Hits come in blocks of about 1,000, each ranked on its own. That keeps a very common word
quick, and a later page never reorders an earlier one.
"""

import json
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from hermes.portal.sources.errors import Unreadable
from hermes.portal.sources.sqlite import Database, Store
from hermes.portal.store.messages import (
    MODEL_ONLY,
    Message,
    ToolCall,
    not_rewound,
    parse_message,
    read_rows,
)
from hermes.portal.store.session_rows import among
from hermes.portal.text.mask import hide, is_in_prose, one_line
from hermes.portal.text.search_words import folded
from hermes.portal.text.secret_search import find_secrets

VIAS = WORDS, TRIGRAMS, SCAN = "messages_fts", "messages_fts_trigram", "like"
BLOCK = 1000
MAX_SCANNED = 1_000_000  # messages, when only a scan can find the text
MAX_SCANNED_BESIDE_INDEX = 20_000  # when it only adds what a partial index lacks
SHORT_PREFIXES_UP_TO = 20_000  # messages; in a larger store, "t*" would read most of the index
_SCAN_SLICE, _INDEX_SLICE = 5000, 50_000
_READ_AT_ONCE, _COUNTED_AT_ONCE = 25, 250
_READ_SECONDS = 0.05  # then the search goes on in a new transaction, so that Hermes can write
_ACCENTED_WITHIN = 20  # letters from a word's start
_ANY_ACCENT = "u00c* OR u00d* OR u00e* OR u00f* OR u01*"
_ESCAPE = r"\\u(?!00[0-7])[0-9a-fA-F]{4}"
_ESCAPES = re.compile(f"{_ESCAPE}(?:{_ESCAPE})*")  # one that opens with a group is far slower
_NEWEST = 2**63 - 1
# An index holds tool calls and pictures as stored, so with these words of their JSON.
_STORED_KEYS = (
    "call id response item type function name arguments extra content google thought signature"
    " json text summary image url input data png jpeg base64 detail"
)
# Every tool call holds these, so SQLite must pass over the rows that have a word only there.
_IN_EVERY_CALL = (
    *('"id":', '"call_id":', '"response_item_id":', ': "call_'),
    *('"type":', '"function"', '"name":', '"arguments":'),
)
_UNSPACED = re.compile(  # scripts that put no space between words
    "[\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)


class Ask(NamedTuple):
    words: Sequence[str]
    role: str
    moments: tuple[float, float] | None
    copies: Callable[[Database, set[object]], set[int]]  # among some sessions' rows
    lone: Callable[[list[object]], Collection[object]]  # the sessions whose chat is named once
    shown: int  # how many of the best hits a page may show


# As SQLite gives it, since a common word has thousands: step, block, bm25, negated id, place in
# VIAS, and session. Sorted as they stand, the best come first.
Hit = tuple[int, int, float, int, int, object]


class _Step(NamedTuple):
    via: str
    match: str  # an FTS expression; blank for a scan
    likes: Sequence[str]  # words that the row must hold besides
    reach: int = 0  # how many of the newest messages a scan reads
    older: str = "Older ones may hold more hits."  # said when there are more


class _Indexes(NamedTuple):
    sql: Mapping[str, str]  # what made each of those that exist
    is_small: bool
    is_stale: bool
    has_escapes: bool  # of accented letters


@dataclass(frozen=True)
class Found:
    hits: Sequence[Hit] = ()
    steps: Sequence[_Step] | None = None  # those still to run; None before they are planned
    below: int = _NEWEST  # where the first of them goes on
    taken: tuple[int, int] = (0, 0)  # steps done, and blocks of this one
    cut_short: bool = False  # older messages may hold hits that no step can find
    notes: Sequence[str] = ()
    unchecked: Sequence[Hit] = ()  # the rest of the last block, which may hold false hits
    lone: Collection[object] = ()  # sessions whose hit is no copy
    is_common: bool = False  # a block was full, so the count will be only a lower bound

    @property
    def complete(self) -> bool:
        return self.steps is not None and not self.steps and not self.unchecked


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
    if found.steps is not None and all(step.via == SCAN for step in found.steps):
        raise error
    note = f"{error.path}: a search index failed ({error.cause}), so messages were scanned."
    db.value("SELECT max(rowid) FROM messages")
    steps = [_Step(SCAN, "", ask.words, MAX_SCANNED)]
    return Found(found.hits, steps, _NEWEST, (found.taken[0] + 1, 0), False, [*found.notes, note])


def _advance(ask: Ask, wanted: int, found: Found, db: Database) -> Found:
    ends = time.monotonic() + _READ_SECONDS
    while not found.complete and len(found.hits) < wanted:
        if found.unchecked:
            found = _check_some(db, ask, found)
        elif found.steps:
            found = _next_block(db, ask, found, found.steps)
        if time.monotonic() > ends:
            break
    return found


def _indexes(db: Database) -> _Indexes:
    if not db.columns("messages"):
        raise Unreadable(db.path, "it has no table messages")
    listed = "SELECT name, sql FROM sqlite_master WHERE name IN (?, ?, ?)"
    sql = dict(db.all(listed, (WORDS, TRIGRAMS, f"{WORDS}_src")))
    last = db.value("SELECT max(rowid) FROM messages") or 0
    escapes = f"SELECT 1 FROM {WORDS} WHERE {WORDS} MATCH ? LIMIT 1"
    has_escapes = WORDS in sql and bool(db.all(escapes, [_ANY_ACCENT]))
    return _Indexes(sql, last <= SHORT_PREFIXES_UP_TO, _is_stale(db), has_escapes)


def _plan(known: _Indexes, words: Sequence[str]) -> list[_Step]:
    indexes, small, is_stale, has_escapes = known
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
    if has_escapes and seen:
        either = (
            " OR ".join([_term(word, word in starred), *_accented_terms(word)]) for word in seen
        )
        others = [word for word in words if word not in seen]
        steps.append(_Step(WORDS, " AND ".join(f"({terms})" for terms in either), others))
    step(TRIGRAMS, long)
    by_trigram = TRIGRAMS in indexes and long
    needs_substrings = any(word not in spelt or _UNSPACED.search(word) for word in words)
    # An index that reads through a view leaves out tool results, cron runs and subagents.
    partial_trigrams = not by_trigram or re.search(r"content\s*=", indexes[TRIGRAMS] or "")
    cut = re.search(r"substr\(.*, 1, (\d+)\)", indexes.get(f"{WORDS}_src") or "")
    if is_stale or not (WORDS in indexes or by_trigram) or (needs_substrings and partial_trigrams):
        steps.append(_Step(SCAN, "", words, MAX_SCANNED))
    elif partial_trigrams and (long or cut):
        older = "In older ones, Hermes's indexes miss parts of words"
        older += (
            f", and all but the first {int(cut[1]):,} characters of a tool result" if cut else ""
        )
        steps.append(_Step(SCAN, "", words, MAX_SCANNED_BESIDE_INDEX, f"{older}."))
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
    """JSON in a message is indexed as it stands, with `\\u00e9` for `é` and `\\u00c9` for `É`."""
    if word.isascii():
        return [word]
    cases = dict.fromkeys((word, word.lower(), word.capitalize(), word.title(), word.upper()))
    return [word, *map(_escaped, cases)]


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _term(word: str, as_prefix: bool) -> str:
    star = "*" if as_prefix else ""
    return f"({' OR '.join(_quoted(spelling) + star for spelling in _spellings(word))})"


def _accented_terms(word: str) -> list[str]:
    """How the word may begin in JSON, for each accent that its first accented letter may have."""
    plain, terms = folded(word), list[str]()
    for place, letter in enumerate(plain[:_ACCENTED_WITHIN]):
        for accented in _accented_letters().get(letter, ()):
            start, following = _escaped(plain[:place] + accented), plain[place + 1 : place + 2]
            terms += _quoted(start), _quoted(start + _escaped(following)) + "*"
            if place:  # the index joins the n of an escaped line break to the next word
                terms.append(_quoted(f"n{start}{_escaped(following)}") + "*")
    return terms


@cache
def _accented_letters() -> dict[str, list[str]]:
    letters: dict[str, list[str]] = {}
    for letter in map(chr, range(0xC0, 0x180)):
        letters.setdefault(folded(letter), []).append(letter)
    return letters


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
    for word in filter(_parts_of_every_call, ask.words if "tool_calls" in columns else ()):
        calls = "m.tool_calls"
        for part in _parts_of_every_call(word):
            calls = f"replace({calls}, '{part}', '')"
        tests = [f"{name} LIKE ? ESCAPE '!'" for name in (*searched[:-1], calls)]
        clauses.append(f"(m.tool_calls IS NULL OR {' OR '.join(tests)})")
        values += [_like(word)] * len(tests)
    return " AND ".join(clauses), values


def _parts_of_every_call(word: str) -> list[str]:
    return [part for part in _IN_EVERY_CALL if len(word) > 1 and word.lower() in part]


def _is_stored_key(word: str) -> bool:
    return f" {folded(word)}" in f" {_STORED_KEYS}"


def _like(word: str) -> str:
    return "%" + re.sub("[%_!]", r"!\g<0>", word) + "%"


def said(message: Message) -> str:
    """A message's text and its tool calls, with the letters that JSON escapes as they are shown."""
    calls = (f"{call.name} {call.arguments}" for call in map(ToolCall.unwrapped, message.calls))
    text = " ".join(filter(None, (message.text, *calls)))
    if message.calls or message.role == "tool":
        return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return text


def searched_text(message: Message) -> str:
    return f"{message.tool}: {said(message)}" if message.tool else said(message)


def _block_rows(
    db: Database, ask: Ask, found: Found, step: _Step, rowids: tuple[int, int], size: int
) -> list[Hit]:
    """The newest hits in a range of rowids, but for those that are already found."""
    number, block = found.taken
    where, values = _conditions(db, ask, step.likes)
    session = "m.session_id" if "session_id" in db.columns("messages") else "NULL"
    rank = f"bm25({WORDS})" if step.via == WORDS else "0"
    head = f"SELECT {number}, {block}, {rank}, -m.rowid, {VIAS.index(step.via)}, {session}"
    rowid, source = "m.rowid", "messages m WHERE"
    if step.via != SCAN:
        rowid, values = f"{step.via}.rowid", [step.match, *values]
        source = (
            f"{step.via} CROSS JOIN messages m ON m.rowid = {rowid} WHERE {step.via} MATCH ? AND"
        )
    return db.all(
        f"{head} FROM {source} {where} AND {rowid} >= ? AND {rowid} < ? AND +{rowid} NOT IN"
        f" (SELECT value FROM json_each(?)) ORDER BY {rowid} DESC LIMIT {size}",
        [*values, *rowids, json.dumps([-hit[3] for hit in found.hits])],
    )


def _next_block(db: Database, ask: Ask, found: Found, steps: Sequence[_Step]) -> Found:
    step, (number, block) = steps[0], found.taken
    newest = db.value("SELECT max(rowid) FROM messages") or 0
    top = min(found.below, newest + 1)
    if step.via == SCAN:
        floor = max(top - _SCAN_SLICE, newest + 1 - step.reach)
    else:
        floor = top - _INDEX_SLICE if any(map(_parts_of_every_call, ask.words)) else -_NEWEST
    size = BLOCK + BLOCK // 10  # some will prove to be copies
    rows = _block_rows(db, ask, found, step, (floor, top), size)
    is_full, below = len(rows) == size, None
    if is_full:
        below = -rows[-1][3]
    elif db.value("SELECT min(rowid) < ? FROM messages", [floor]):
        if floor != newest + 1 - step.reach:
            below = floor
        else:
            note = f"Only the newest {step.reach:,} messages were read whole. {step.older}"
            found = replace(found, cut_short=True, notes=[*found.notes, note])
    # A copy has its original's words. So with all hits at hand, a chat's only hit is no copy.
    has_all = below is None and not (block or ask.moments or found.cut_short)
    lone = ask.lone([hit[5] for hit in (*found.hits, *rows)]) if has_all and rows else ()
    found = replace(found, unchecked=sorted(rows), is_common=is_full, lone=lone)
    if below is None:
        return replace(found, steps=steps[1:], below=_NEWEST, taken=(number + 1, 0))
    return replace(found, below=below, taken=(number, block + 1))


def _check_some(db: Database, ask: Ask, found: Found) -> Found:
    """Keep the next few hits, but for copies and those that do not show every word."""
    only_counts = found.is_common and len(found.hits) >= ask.shown
    size = _COUNTED_AT_ONCE if only_counts else _READ_AT_ONCE
    hits = found.unchecked[:size]
    false = ask.copies(db, {hit[5] for hit in hits if hit[5] not in found.lone})
    ids = [-hit[3] for hit in hits if -hit[3] not in false]
    is_whole_word = hits[0][0] == 0 and VIAS[hits[0][4]] == WORDS
    unsure = [
        word for word in ask.words if not is_whole_word or _symbols(word) or _is_stored_key(word)
    ]
    doubted = _doubted(db, unsure, ids)
    for start in range(0, len(ids := sorted(doubted) if only_counts else ids), _READ_AT_ONCE):
        for message in map(parse_message, read_rows(db, ids[start : start + _READ_AT_ONCE])):
            if not _shows_all(message, ask.words, message.id in doubted):
                false.add(message.id)
    kept = [hit for hit in hits if -hit[3] not in false]
    return replace(found, hits=[*found.hits, *kept], unchecked=found.unchecked[size:])


def _doubted(db: Database, words: Sequence[str], ids: Sequence[int]) -> set[int]:
    """The rows that may hold one of these words only in how they are stored."""
    if not (words and "content" in db.columns("messages")):
        return set()
    plainly = " AND ".join(["ifnull(content LIKE ? ESCAPE '!', 0)"] * len(words))
    sql = f"SELECT rowid FROM messages WHERE rowid {among(ids)} AND NOT ({plainly})"
    return {rowid for (rowid,) in db.all(sql, [*map(_like, words)])}


def _shows_all(message: Message, words: Sequence[str], is_doubted: bool) -> bool:
    """A word that stands only inside a secret is not shown."""
    if message.kind == MODEL_ONLY:  # it repeats earlier rows
        return False
    text = searched_text(message)
    if is_in_prose(words, text):
        return True
    if not ((secrets := find_secrets(text)) or is_doubted):
        return True
    shown = folded(one_line(hide(text, secrets, 0, len(text))))
    return all(folded(word) in shown for word in words)
