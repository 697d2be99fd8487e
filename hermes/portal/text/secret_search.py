"""Find every secret in a text: by its shape, by a credential word near it, or as a repeat."""

import re
import string
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from hermes.portal.text.known_secrets import known_secrets, remember
from hermes.portal.text.secret_tokens import shaped_secrets
from hermes.portal.text.secret_values import Secret, is_example, looks_random
from hermes.portal.text.secret_words import (
    credential_words,
    kind_of,
    named_secrets,
    nearby_secrets,
    parameter_secrets,
)

_NO_WIDTH = "\u200b\u200c\u200d\xad"
# Colour codes, Markdown's escapes and characters with no width: a reader looks through them.
_INVISIBLE = re.compile(
    r"(?:\x1b|\\{1,2}(?:u001[bB]|x1[bB]|033|e))\[[0-9;]{0,20}[mK]|\\{1,2}(?=_)|[\u200b-\u200d\xad]"
)
_ESCAPED_INVISIBLE = re.compile(r"\\(?:_|(?:u001[bB]|x1[bB]|033|e)\[)")
_ESCAPES = {
    "%": re.compile(r"%(?:3[ADFadf]|2[0267Cc]|0[Aa])"),
    "\\": re.compile(r"\\u00[0-7][0-9a-f]"),
    "&": re.compile("&quot;"),
}
_UNESCAPED = {"3a": ":", "3d": "=", "3f": "?", "26": "&"}
# Each byte as its class. A generated value has a capital or a digit after a letter somewhere.
_CLASSES = bytes.maketrans(
    f"{string.ascii_lowercase}{string.ascii_uppercase}{string.digits}#$%^&~".encode(),
    b"a" * 26 + b"A" * 26 + b"0" * 16,
)
_DIGIT_AFTER_LETTER = re.compile(rb"0(?<=[aA]0)(?:[^ \n]{3}|(?<=[^ \n]{5}))")
_CAPITALS = re.compile(rb"A(?:A{7}|[-_][A0])")
_INNER_CAPITAL = re.compile(rb"A(?<=aA)")
_NEXT_LINE = re.compile(r"[ \\]{0,4}\r?\n[ \t>]{0,12}([\w+/-]{4,}+={0,2})(?![\w.(:=-]\S)", re.A)
_MOST_WRAPPED_LINES = 8
_REST_OF_KEY = "rest of a key"
# What comes before a value that lasts for one connection, request or page.
_TEMPORARY = re.compile(
    r"(?:wss?://\S*[?&]access_key|\bticket|\bsig(?:nature)?|[?&](?:amp;)?(?:code|session)"
    r"|(?:page|next|csrf|xsrf|sync|continuation|cursor|cancel|context|site)[ _-]?(?:token|key)"
    r"|x-amz-(?:credential|security-token))\W{1,6}$",
    re.I,
)
_SESSION_OR_CALL = re.compile(r"(?:call|toolu|chatcmpl|cron|\d{8})[_-]")
_TOKEN = re.compile(r"[\w+/-]{10,}={0,2}", re.A)
_TOKEN_PART = re.compile(r"[A-Za-z0-9]{10,}")
_ALONE = re.compile(r"\s*(?:\[[^\]\n]{1,80}\] )?[`\"']{0,3}\s*([^\s`\"']{10,400})\s*[`\"']{0,3}\s*")
_LONGEST_QUESTION = 600  # of a reply's last characters

Certainty = Literal["certain", "probable", "possible"]
CERTAINTIES: tuple[Certainty, ...] = ("certain", "probable", "possible")


class SecretKey(NamedTuple):
    """Tells one secret from another without keeping it."""

    digest: int  # of the value; the same in every process, and too short to give it away
    kind: str
    certainty: Certainty  # by its shape; named by a credential word; or only near one


def find_secrets(text: str) -> list[Secret]:
    """Every secret in the text, in order of position. They may overlap."""
    if len(text) <= 5:
        return []
    escaped = "\\" in text and _ESCAPED_INVISIBLE.search(text)
    if not (
        escaped or "\x1b" in text or (not text.isascii() and any(map(text.__contains__, _NO_WIDTH)))
    ):
        return _find(text)
    # Where each removal was in the shorter text, and how much had been removed by then.
    places, removed = [0], [0]
    for found in _INVISIBLE.finditer(text):
        places.append(found.start() - removed[-1])
        removed.append(removed[-1] + len(found[0]))

    def original(index: int) -> int:
        return index + removed[bisect_right(places, index) - 1]

    visible = _find(_INVISIBLE.sub("", text))
    return [
        secret._replace(start=original(secret.start), end=original(secret.end - 1) + 1)
        for secret in visible
    ]


def secret_keys(text: str) -> Sequence[SecretKey]:
    """The distinct secrets in a text that are worth rotating. From now on they stay hidden."""
    # All of them look generated. Most text holds nothing that does, and is spared the search.
    classes = text.encode("ascii", "replace").translate(_CLASSES)
    if not _is_mixed(classes) and not _CAPITALS.search(classes):
        return ()
    return tuple(dict.fromkeys(key for _, key in listed_secrets(text, find_secrets(text))))


def listed_secrets(text: str, found: Sequence[Secret]) -> Iterator[tuple[Secret, SecretKey]]:
    """Those worth rotating, of what `find_secrets` found. Every generated one is remembered."""
    for secret in generated_secrets(text, [secret for secret in found if not secret.is_repeat]):
        # It is the same one whether its line breaks are real or escaped.
        value = _INVISIBLE.sub("", text[secret.start : secret.end])
        value = value.replace("\\n", "\n").replace("\\", "")
        before = max(0, secret.start - 200)
        is_temporary = not secret.confident and bool(_TEMPORARY.search(text, before, secret.start))
        remember(value, is_temporary)
        if not is_temporary:
            yield secret, _key_of(value, secret.kind, _certainty(secret))


def generated_secrets(text: str, found: Sequence[Secret]) -> list[Secret]:
    """Those that are no word, phone number or example. Of two that overlap, the more certain."""
    chosen: list[Secret] = []
    for secret in found:
        if not _is_generated(secret, text[secret.start : secret.end]):
            continue
        if not chosen or secret.start >= chosen[-1].end:
            chosen.append(secret)
        elif (secret.confident, secret.probable) > (chosen[-1].confident, chosen[-1].probable):
            chosen[-1] = secret
    return chosen


def generated_values(text: str) -> list[Secret]:
    """Every value that looks generated, whether or not anything says that it is a secret."""
    found = []
    for token in _TOKEN.finditer(text):
        if _SESSION_OR_CALL.match(token[0]):
            continue
        is_path = "/" in token[0] and token[0].islower()
        if looks_random(token[0]) and not is_path:
            spans = [token.span()]
        else:
            parts = _TOKEN_PART.finditer(text, *token.span())
            spans = [part.span() for part in parts if _could_be_secret(part[0])]
        found += [Secret(start, end, "key or token", False) for start, end in spans]
    return found


def value_alone(text: str) -> str:
    """The generated value that is all of a message, else nothing."""
    found = _ALONE.fullmatch(text)
    is_value = found and _could_be_secret(found[1]) and "://" not in found[1]
    return found[1] if found and is_value and not is_example(found[1]) else ""


def answered_secret(question: str, value: str) -> SecretKey | None:
    """A value that was pasted alone is a secret when the agent had asked for one."""
    ending = question[-_LONGEST_QUESTION:]
    words = credential_words(ending, ending.encode("ascii", "replace").lower().decode(), True)
    if not words or _SESSION_OR_CALL.match(value):
        return None
    remember(value)
    return _key_of(value, kind_of(words[-1]), "probable")


def digest_of(value: str) -> str:
    import hashlib  # it loads OpenSSL, which a home with no secret never needs

    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:10]


def _key_of(value: str, kind: str, certainty: Certainty) -> SecretKey:
    return SecretKey(int(digest_of("".join(value.split()).rstrip("_=")), 16), kind, certainty)


def _certainty(secret: Secret) -> Certainty:
    return "certain" if secret.confident else "probable" if secret.probable else "possible"


def _is_generated(secret: Secret, value: str) -> bool:
    if secret.confident or secret.probable or secret.is_repeat:
        return True
    if secret.kind in ("phone number", "private key", _REST_OF_KEY):
        return False
    if is_example(value) or _SESSION_OR_CALL.match(value):
        return False
    return _could_be_secret(value) and " " not in value


def _could_be_secret(value: str) -> bool:
    """A short value in one case is more often a hash or an id."""
    in_one_case = value.islower() or value.isupper()
    return looks_random(value, 16 if in_one_case else 10)


def _find(raw: str) -> list[Secret]:
    text = _without_escapes(raw)
    narrow = text.encode("ascii", "replace")
    lowered, classes = narrow.lower().decode(), narrow.translate(_CLASSES)
    is_mixed = _is_mixed(classes)
    found = list(shaped_secrets(text, narrow))
    if "=" in text or "-" in text:
        found += parameter_secrets(text, lowered)
    may_assign = ":" in text or "=" in text or "-" in text or "<" in text or "bearer" in lowered
    if (is_mixed or may_assign) and (words := credential_words(text, lowered, is_mixed)):
        found += named_secrets(text, words)
        found += nearby_secrets(text, words) if is_mixed else ()
    found += known_secrets(raw)
    if found:
        found += _wrapped(
            text, {secret.end for secret in found if secret.confident or secret.probable}
        )
        # Of two that begin together, the longer first.
        found.sort(key=lambda secret: (secret.start, -secret.end))
    return found


def _is_mixed(classes: bytes) -> bool:
    return bool(_DIGIT_AFTER_LETTER.search(classes) or _INNER_CAPITAL.search(classes))


def _without_escapes(text: str) -> str:
    """An escape ends in a letter or a digit, yet separates. Every position stays as it is."""
    if "\\" in text:
        text = text.replace("\\n", " \n").replace("\\r", "  ").replace("\\t", " \t")
    for sign, pattern in _ESCAPES.items():
        if sign in text:
            text = pattern.sub(_unescaped, text)
    return text


def _unescaped(found: re.Match[str]) -> str:
    return _UNESCAPED.get(found[0][-2:].lower(), ",").rjust(len(found[0]), ",")


def _wrapped(text: str, ends: set[int]) -> Iterator[Secret]:
    """The rest of a key that a terminal or a mail program broke over several lines."""
    for end in ends:
        for _ in range(_MOST_WRAPPED_LINES):
            if not (line := _NEXT_LINE.match(text, end)) or not looks_random(line[1], 4):
                break
            yield Secret(*line.span(1), _REST_OF_KEY, False)
            end = line.end()  # noqa: PLW2901
