"""An in-memory index from words to the texts that hold them. It keeps no text."""

import re
import sqlite3
import threading
import unicodedata
import weakref
from contextlib import suppress

_WORD = re.compile(r"[^\W_]+")
# Scripts written without spaces are indexed by single characters and by pairs.
_UNSPACED = re.compile(r"[\u3041-\u3096\u30a1-\u30fc\u3400-\u9fff\uac00-\ud7a3]+")
_CREATE = "CREATE VIRTUAL TABLE words USING fts5(text, content='', detail=none, columnsize=0)"
_SMALL_BUFFER = "INSERT INTO words (words, rank) VALUES ('hashsize', 262144)"


class WordIndex:
    """Texts are only ever added: a changed one gets a new number, and its old one goes unused."""

    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        # Not at exit, when a background job may still be using it.
        weakref.finalize(self, self._db.close).atexit = False
        try:
            self._db.execute(_CREATE)
            self.available = True
        except sqlite3.OperationalError:  # this SQLite was built without FTS5
            self.available = False
        with suppress(sqlite3.Error):  # saves memory, where this SQLite knows the setting
            self._db.execute(_SMALL_BUFFER)

    def add(self, text: str) -> int:
        if not text.isascii():
            text = _spaced(text.encode("utf-8", "replace").decode())
        with self._lock:
            self.size += 1
            if self.available:
                self._db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (self.size, text))
            return self.size

    def commit(self) -> None:
        with self._lock:
            self._db.commit()

    def holding(self, text: str) -> set[int]:
        """The texts in which each word occurs, whole or as a beginning, in any case or accent."""
        words = _WORD.findall(_spaced(unicodedata.normalize("NFC", text)))
        if not words or not self.available:
            return set()
        terms = " ".join(f'"{e}"*' if len(e) > 1 else f'"{e}"' for e in dict.fromkeys(words))
        with self._lock:
            rows = self._db.execute("SELECT rowid FROM words WHERE words MATCH ?", [terms])
            return {number for (number,) in rows}


def _spaced(text: str) -> str:
    def pieces(found: re.Match[str]) -> str:
        run = found[0]
        return f" {' '.join(run)} {' '.join(run[at : at + 2] for at in range(len(run) - 1))} "

    return _UNSPACED.sub(pieces, text)
