"""Stand-ins for keys that are part of an id or an address, where "[masked]" would lead nowhere."""

import re
from functools import lru_cache

from hermes.portal.text import known_secrets
from hermes.portal.text.secret_search import find_secrets, generated_secrets

_ALIAS = re.compile(r"masked-[0-9a-f]{10}")
_DECEIVING = re.compile("[\x1b\u202a-\u202e\u2066-\u2069]+")  # they hide or reorder text
_MOST_KNOWN = 10_000
_known: dict[str, str] = {}


def aliased(text: str) -> str:
    """The text with each key or control as `masked-<hash>`, which is the same after a restart."""
    if len(text) < known_secrets.SHORTEST and text.isprintable():
        return text
    shown, pairs = _aliased(text, known_secrets.version())
    for alias, value in pairs:
        if alias not in _known and len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[alias] = value
    return shown


def resolved(text: str) -> str:
    """Undo `aliased`. A stand-in that this process has not given out stays as it is."""
    return _ALIAS.sub(lambda found: _known.get(found[0], found[0]), text)


def has_alias(text: str) -> bool:
    return bool(_ALIAS.search(text))


@lru_cache(maxsize=4096)
def _aliased(text: str, _known_version: int) -> tuple[str, tuple[tuple[str, str], ...]]:
    pairs = []

    def alias(value: str) -> str:
        import hashlib  # seldom needed, and slow to load

        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()
        pairs.append((f"masked-{digest[:10]}", value))
        return pairs[-1][0]

    for secret in reversed(generated_secrets(text, find_secrets(text))):
        text = text[: secret.start] + alias(text[secret.start : secret.end]) + text[secret.end :]
    text = _DECEIVING.sub(lambda found: alias(found[0]), text)
    return text, tuple(pairs)
