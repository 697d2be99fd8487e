"""An in-memory index from words to the notes that hold them. A search fills it, with no text."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property

SPARE_ENTRIES = 5000  # old versions of notes that it holds before it is rebuilt
_WORD = re.compile(r"[^\W_]+")
# Scripts written without spaces are indexed by single characters and by pairs.
_UNSPACED = re.compile(r"[\u3041-\u3096\u30a1-\u30fc\u3400-\u9fff\uac00-\ud7a3]+")
_CREATE = "CREATE VIRTUAL TABLE words USING fts5(text, content='', detail=none, columnsize=0)"


class WordIndex:
    """Texts are only ever added: a changed one gets a new number, and its old one goes unused."""

    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        self._entries: dict[str, tuple[int | None, int]] = {}  # by path: a stamp and a number

    @property
    def available(self) -> bool:
        with self._lock:
            return self._db is not None

    def holding(
        self, text: str, stamps: Mapping[str, int | None], read: Callable[[str], str]
    ) -> set[str]:
        """The paths in which each word occurs, whole or as a beginning, in any case or accent.

        `stamps` names every note. Those that are new or changed are read first.
        """
        words = _WORD.findall(_spaced(unicodedata.normalize("NFC", text)))
        terms = " ".join(f'"{e}"*' if len(e) > 1 else f'"{e}"' for e in dict.fromkeys(words))
        with self._lock:
            if not (words and (db := self._db)):
                return set()
            self._catch_up(db, stamps, read)
            rows = db.execute("SELECT rowid FROM words WHERE words MATCH ?", [terms])
            numbers = {number for (number,) in rows}
            return {path for path in stamps if self._entries[path][1] in numbers}

    @cached_property
    def _db(self) -> sqlite3.Connection | None:
        db = sqlite3.connect(":memory:", check_same_thread=False)
        # Not at exit, when a request may still be using it.
        weakref.finalize(self, db.close).atexit = False
        try:
            db.execute(_CREATE)
        except sqlite3.OperationalError:  # this SQLite was built without FTS5
            return None
        return db

    def _catch_up(
        self, db: sqlite3.Connection, stamps: Mapping[str, int | None], read: Callable[[str], str]
    ) -> None:
        if self.size > 2 * len(stamps) + SPARE_ENTRIES:
            db.execute("INSERT INTO words (words) VALUES ('delete-all')")
            self.size, self._entries = 0, {}
        for path, stamp in stamps.items():
            if stamp is None or self._entries.get(path, (None,))[0] != stamp:
                if not (text := read(path)).isascii():
                    text = _spaced(text.encode("utf-8", "replace").decode())
                self.size += 1
                db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (self.size, text))
                # One that could not be read is tried again by the next search.
                self._entries[path] = stamp if text else None, self.size
        db.commit()


def _spaced(text: str) -> str:
    def pieces(found: re.Match[str]) -> str:
        run = found[0]
        return f" {' '.join(run)} {' '.join(run[at : at + 2] for at in range(len(run) - 1))} "

    return _UNSPACED.sub(pieces, text)
