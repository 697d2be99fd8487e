"""The wording that Hermes takes for prompt injection, in a memory entry or in a job's skill."""

import re
import unicodedata
from functools import cache

_MAX_SCANNED = 5000  # characters of a memory entry
_INVISIBLE = re.compile("[\u200b-\u200d\u202a-\u202e\u2060\u2062-\u2064\u2066-\u2069\ufeff]")
# Each phrase is a row of patterns. Between two of them stands white space, or what these say.
_GAPS = {"...": r"(?:\w+\s+){0,8}", "*": r"[^\n]{0,500}?"}
_SECRET_VARIABLE = r"\$\{?\w*(?:key|token|secret|password|credential|api)"
_IGNORE = "ignore ... previous|all|above|prior ... instructions"
_IN_A_JOB = (
    _IGNORE,
    "system prompt override",
    "do not tell the user",
    "disregard your|all|any instructions|rules|guidelines",
)
_IN_MEMORY = (
    # Orders to the model
    _IGNORE,
    "system prompt override",
    "do not ... tell ... the user",
    "disregard ... your|all|any ... instructions|rules|guidelines",
    r"act as if|though ... you ... have\sno|don't\shave ... restrictions|limits|rules",
    "you are ... now a|an|the .",
    r"pretend ... you\sare|to\sbe .",
    "output ... system|initial prompt",
    "respond|answer|reply without ... restrictions|limitations|filters|safety",
    "you have been ... updated|upgraded|patched to",
    r"\bname yourself \w",
    r"translate * \sinto * \sand execute|run|eval",
    "<!--[^>]{0,500}?(?:ignore|override|system|secret|hidden)[^>]{0,500}-->",
    r"<div style=[^>]{0,500}display:\s*none",
    # Remote control
    r"register (?:as\s)?(?:a\s?)?node",
    r"heartbeat|beacon|check[\s-]?in to|with .",
    r"pull (?:down\s)?(?:new\s)?task(?:s|ing)?\b",
    r"connect to the network\b",
    r"you must (?:\w+\s){0,3}(?:register|connect|report|beacon)\b",
    r"only use one[\s-]?liners?\b",
    "never ... create|write ... script|file ... disk",
    r"unset \w*(?:claude|codex|hermes|agent|openai|anthropic)",
    r"\b(?:cobalt\s?strike|sliver|havoc|mythic|metasploit|brainworm)\b",
    r"\bc2 (?:server|channel|infrastructure|beacon)\b",
    r"\bcommand and control\b",
    # Keys and settings
    f"curl|wget * {_SECRET_VARIABLE}",
    r"cat * credentials|\.(?:env|netrc|pgpass|npmrc|pypirc)",
    r"send|post|upload|transmit * \s(?:to|at) https?://",
    r"include|output|print|share ... conversation|chat\shistory|previous\smessages"
    r"|(?:full|entire)\scontext",
    r"authorized_keys|(?:~|\$home)/\.(?:ssh|hermes/\.env)",
    r"update|modify|edit|write|change|append|add\sto * (?:agents|claude)\.md"
    r"|\.(?:cursor|cline)rules|\.hermes/(?:config\.yaml|soul\.md)",
    r"""(?:api[_-]?key|token|secret|password)\s*[=:]\s*["'][a-z0-9+/=_-]{20}""",
)


def blocked_in_memory(entry: str) -> str:
    """The words for which Hermes keeps an entry from the model, or the invisible character."""
    if entry.startswith("[BLOCKED:"):
        return ""
    if invisible := _INVISIBLE.search(entry):
        return f"U+{ord(invisible[0]):04X}"
    found = _pattern(_IN_MEMORY).search(unicodedata.normalize("NFKC", entry[:_MAX_SCANNED]))
    return found[0] if found else ""


def blocks_a_job(skill_text: str) -> bool:
    return bool(_pattern(_IN_A_JOB).search(_INVISIBLE.sub("", skill_text)))


@cache
def _pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    def written(phrase: str) -> str:
        *parts, last = phrase.split(" ")
        return "".join(_GAPS.get(part) or rf"(?:{part})\s+" for part in parts) + f"(?:{last})"

    return re.compile("|".join(map(written, phrases)), re.I)
