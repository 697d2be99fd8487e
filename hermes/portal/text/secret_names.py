"""Find credentials by the name they are given: assignments, headers, parameters and flags."""

import re
from collections.abc import Iterator

from hermes.portal.text.secret_tokens import Secret, is_placeholder, looks_random

_ASSIGNMENT = re.compile(
    r"(?:key|token|secret|pass|pw|credential|auth|bearer|cookie)[\w.-]{0,40}+"
    r"(?P<gap>(?:\\{0,7}[\"']\]?|\*\*|`)?[ \t]{0,8}(?:=>|:=|=(?!=)|:(?!:))(?:\*\* )?[ \t]{0,8})",
    re.A,
)
_NAME_START = re.compile(r"[\w.-]{0,40}", re.A)
_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_STRONG = re.compile(
    r"api ?key|passw(?:or)?d|passphrase|secret(?!ar)|token\b|credential|\bbearer\b"
)
_WEAK = re.compile(r"\b(?:key|pass|pwd?|o?auth)\b")
_PASSWORD = re.compile(r"\bpw|pass|secret")
_HARMLESS = re.compile(
    r"\b(?:count|limit|file|path|dir|url|uri|env|name|type|id|ttl|length|size|mode|enabled|required"
    r"|method|prefix|usage|used|budget|expiry|expires|at|provider|endpoint|estimate|status|error)$"
    r"|\b(?:primary|foreign|sort|cache|public|partition|query|idempotency|session) key|^max "
)
_QUOTE = re.compile(r"\\{0,7}[\"'`]")
_BARE = re.compile(r"(?>(?:[^\s\"'`\\&]++|&(?!\w{1,40}=))+)")
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[]|(?:self|this|args|os|config|settings|process)\.|[(\[]|~?/"
)
_IDENTIFIER = re.compile(r"[A-Za-z_.]+")
_PLAIN_WORDS = re.compile(
    r"true|false|null|none|nil|undefined|yes|no|on|off|auto|str|string|int|bool|bytes|any|required"
    r"|optional|missing|invalid|expired|\.\.\.|…|[|>-]+",
    re.I,
)
_SCHEME = re.compile(r"[A-Za-z][\w-]{1,19} +(?=\S)")
_HEADER_REST = re.compile(r"[^\r\n\"'\\]++(?>(?:(?<==)\\?\"[^\r\n\"]{0,512}\"[^\r\n\"'\\]*+)*)")
_PARAMETER = re.compile(
    r"[?&](?:amp;)?(?:(?:access_|refresh_|id_)?token|api_?key|(?:client_)?secret|password|auth|jwt"
    r"|session|key|code|(?:x-amz-|x-goog-)?signature|sig)=([^&\s\"'#<>\\)]++)"
)
_FLAG = re.compile(
    r"--[a-z-]{0,20}(?:password|token|secret|api-key) +[\"']?([^\s\"'\\-][^\s\"'\\]*+)"
)
_CURL_LOGIN = re.compile(r" (?:-u|--user) +[\"']?[\w.@-]{1,64}:([^\s\"'\\]++)")
_BEARER = re.compile(r"bearer +([\w.~+/=-]{12,}+)", re.A)
_FORM_CODE = re.compile(r"code=([\w.~%/-]{16,}+)&\w", re.A)
_ELEMENT = re.compile(r"<(?:password|passphrase|secret|token|api_?key)>([^<>\s]{4,}+)</")
# A value that stands apart from its name: in a list, or on the lines below as YAML allows.
_SET_APART = re.compile(
    r"\[[^\[\]{}:]{16,4000}+"
    r"|(?:[|>][+-]?)?(?>(?:\r?\n(?: *+- | ++)[\"']?[\w.~+/=-]{16,}+[\"']?(?![^\r\n])){1,20})",
    re.A,
)
_RUN = re.compile(r"[\w.~+/=-]{16,}+", re.A)


def named_secrets(text: str) -> Iterator[Secret]:
    """Yield the values of names that mean a credential, leaving code and prose alone."""
    # "İ" is the one letter whose lower case is longer, which would shift every position.
    lowered = text.replace("İ", "I").lower()
    position = 0
    while match := _ASSIGNMENT.search(lowered, position):
        position = match.end()
        for span in _assigned(text, match):
            position = span[1]
            yield Secret(*span, "named secret", False)
    for pattern in (_PARAMETER, _FLAG, _CURL_LOGIN, _BEARER, _FORM_CODE, _ELEMENT):
        for match in pattern.finditer(lowered):
            value = text[match.start(1) : match.end(1)]
            if not is_placeholder(value) and _fits(pattern, value):
                yield Secret(*match.span(1), "named secret", False)


def _fits(pattern: re.Pattern[str], value: str) -> bool:
    if pattern is _BEARER:
        return len(value) >= 24 or not value.replace("-", "").rstrip(".").isalpha()
    if pattern is _FLAG:
        return len(value) > 5 and not (value.isalpha() and value.isupper())
    if pattern is _FORM_CODE:
        return looks_random(value)
    return pattern is _PARAMETER or not value.isdigit()


def _assigned(text: str, match: re.Match[str]) -> list[tuple[int, int]]:
    before = _NAME_START.match(text[max(0, match.start() - 40) : match.start()][::-1])
    name = text[match.start() - (before.end() if before else 0) : match.start("gap")]
    words = " ".join(_NAME_PARTS.findall(name)).lower()
    apart = _SET_APART.match(text, match.end())
    if apart and _STRONG.search(words) and not _HARMLESS.search(words):
        runs = _RUN.finditer(text, *apart.span())
        if spans := [run.span() for run in runs if looks_random(run[0])]:
            return spans
    span = _value_of(text, match, name, words)
    return [span] if span else []


def _value_of(text: str, match: re.Match[str], name: str, words: str) -> tuple[int, int] | None:
    quote = _QUOTE.match(text, match.end())
    start = quote.end() if quote else match.end()
    if words.endswith(("authorization", "cookie")):
        return _header_value(text, start, words)
    strong = _STRONG.search(words) or (name.isupper() and _WEAK.search(words) and " " in words)
    if _HARMLESS.search(words) or not (strong or _WEAK.search(words)):
        return None
    # A bounded look decides, so that text full of rejected values stays linear.
    preview = text[start : _value_end(text, start, quote, start + 100)]
    if not preview or is_placeholder(preview) or _PLAIN_WORDS.fullmatch(preview):
        return None
    is_password = bool(_PASSWORD.search(words))
    if not (strong or looks_random(preview, 6 if is_password else 16) or _is_login(words)):
        return None
    if preview.isdigit() and len(preview) < 8 and not is_password:
        return None
    if not quote and _is_code_or_prose(text, start, preview, name, match["gap"], is_password):
        return None
    return start, _value_end(text, start, quote, len(text))


def _is_login(words: str) -> bool:
    return " " in words and words.endswith((" pass", " pw", " pwd", "key material"))


def _is_code_or_prose(
    text: str, start: int, value: str, name: str, gap: str, is_password: bool
) -> bool:
    if _CODE.match(value) and not looks_random(re.split(r"[(\[]", value)[0], 24):
        return True
    if not _IDENTIFIER.fullmatch(value) or name.isupper() or len(value) > 24:
        return False
    if value == name.rpartition(".")[2] or (gap.startswith(" =") and "_" in value):
        return True
    more_words = text[start + len(value) : start + len(value) + 1] == " "
    return not is_password and (gap.startswith(" =") or (":" in gap and more_words))


def _value_end(text: str, start: int, quote: re.Match[str] | None, stop: int) -> int:
    if not quote:
        bare = _BARE.match(text, start, stop)
        return start + len(bare[0].rstrip(",;)}]")) if bare else start
    closing = re.compile(rf"(?<!\\){re.escape(quote[0])}|\n").search(text, start, stop)
    return closing.start() if closing else min(stop, len(text))


def _header_value(text: str, start: int, words: str) -> tuple[int, int] | None:
    scheme = None if words.endswith("cookie") else _SCHEME.match(text, start, start + 40)
    begin = scheme.end() if scheme and not looks_random(scheme[0], 8) else start
    first = _BARE.match(text, begin, begin + 100)
    if not first or is_placeholder(first[0]) or _CODE.match(first[0]):
        return None
    if "=" in first[0].rstrip("="):
        whole = _HEADER_REST.match(text, begin)
    elif words.endswith("cookie") or (first[0].rstrip(".,").isalpha() and first[0].islower()):
        whole = _BARE.match(text, begin) if len(first[0]) >= 16 else None
    else:
        whole = _BARE.match(text, begin)
    return whole.span() if whole else None
