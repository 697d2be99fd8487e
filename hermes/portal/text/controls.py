"""Keep control characters from a home out of terminals, spreadsheets and pages."""

import re
import shlex
import sys
from collections.abc import Iterable

_ASCII_CONTROLS = bytes([*range(9), *range(11, 32), 127])
_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
# A word that begins with a digit can be read as a number, as the job id 12e345 would.
_PLAIN_IN_POWERSHELL = re.compile(r"--?[A-Za-z][\w-]*|[A-Za-z_][\w./:\\-]*", re.A)
_MARKS = re.compile("[\x02\x03]|\r(?=\n)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Drop search marks, and replace other controls (but tab and newline) with U+FFFD."""
    return _CONTROLS.sub("\ufffd", _MARKS.sub("", text))


def terminal_safe(text: str) -> str:
    """Spell out controls as JSON does, so that a document cannot drive a terminal."""
    return _CONTROLS.sub(_spelt, text)


def shell_word(word: str) -> str:
    """Quote a word for PowerShell on Windows, else for bash and zsh. Controls are spelt out."""
    if sys.platform == "win32":
        return word if _PLAIN_IN_POWERSHELL.fullmatch(word) else powershell_text(word)
    return posix_word(word)


def posix_word(word: str) -> str:
    if not _CONTROLS.search(word):
        return shlex.quote(word)
    data = word.encode(errors="replace")
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in data
    )
    return f"$'{''.join(plain)}'"


def shell_line(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))


def powershell_text(word: str) -> str:
    # PowerShell takes curly quotes for straight ones.
    quoted = "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
    spelt = _CONTROLS.sub(lambda control: f"' + [char]{ord(control[0])} + '", quoted)
    return quoted if spelt == quoted else f"({spelt})"


def _spelt(odd: re.Match[str]) -> str:
    ends_line = odd.string.startswith("\r\n", odd.start())
    return odd[0] if ends_line else f"\\u{ord(odd[0]):04x}"


def without_controls(page: str) -> str:
    """A finished page, in which no character can hide or reorder what is shown and copied."""
    # Nearly every page has none, and these tests are cheaper than a search.
    narrow = page.encode("ascii", "ignore")
    is_clean = len(narrow.translate(None, _ASCII_CONTROLS)) == len(narrow)
    return page if is_clean and not any(map(page.__contains__, _REORDERING)) else printable(page)
