"""Find a character that only looks like YAML's syntax, such as one pasted from a web page."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence

_SUSPECT = re.compile(
    r"(?P<space>[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000])"
    r"|(?P<nothing>[\xad\u200b-\u200f\u2060\ufeff])"
    r"|^ *+(?P<dash>[\u2010-\u2015\u2022\u2212])(?= )"
    r"|^ *+[\w.-]++(?:(?P<colon>\uff1a)|(?P<tight>:)(?=[!-.0-~]|/[^/]))"
    r"|(?P<quote>(?<=: )[\u201c\u201d]|[\u201c\u201d]$)"
    r"|(?P<apostrophe>(?<=: )[\u2018\u2019]|[\u2018\u2019]$)",
    re.A | re.M,
)
_MEANT = {"space": " ", "nothing": "", "dash": "-", "colon": ": ", "tight": ": "}
_MEANT |= {"quote": '"', "apostrophe": "'"}

# How far a text parses (a line, or infinity), and then the layout of its keys.
Outcome = tuple[float, object]


def find_typo(text: str, outcome_of: Callable[[str], Outcome]) -> str:
    """The line and the character, when its plain twin would make the text read differently."""
    suspects = list(_SUSPECT.finditer(text))
    if not suspects:
        return ""
    now, best = outcome_of(text), outcome_of(_corrected(text, suspects))
    if best == now or best[0] < now[0]:
        return ""

    def matters(last: int) -> bool:
        return outcome_of(_corrected(text, suspects[last + 1 :])) != best

    found = suspects[bisect_left(range(len(suspects) - 1), True, key=matters)]
    line, kind = text.count("\n", 0, found.start()) + 1, found.lastgroup or ""
    if kind == "tight":
        return f"line {line}: a space is missing after ':'"
    name = f"U+{ord(found[kind]):04X} ({unicodedata.name(found[kind]).lower()})"
    plain = "an ordinary space" if kind == "space" else f"a plain {_MEANT[kind].strip()}"
    advice = "delete it" if kind == "nothing" else f"replace it with {plain}"
    return f"line {line}: it holds the character {name}; {advice}"


def _corrected(text: str, suspects: Sequence[re.Match[str]]) -> str:
    pieces: list[str] = []
    kept = 0
    for each in suspects:
        kind = each.lastgroup or ""
        pieces += (text[kept : each.start(kind)], _MEANT[kind])
        kept = each.end()
    return "".join(pieces) + text[kept:]
