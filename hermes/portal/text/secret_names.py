"""Find what is assigned to a credential's name, random or not: settings, headers and flags."""

import re
from collections.abc import Iterator, Sequence

from hermes.portal.text.secret_values import Secret, is_example, is_placeholder, looks_random
from hermes.portal.text.secret_words import Word, is_probable, kind_of

_GAP = re.compile(
    r"(?:\\{0,7}[\"']\]?|\*\*|`)?[ \t]{0,40}+(?:=>|:=|=(?!=)|:(?!:))(?:\*\* )?[ \t]{0,40}+"
)
_FLAG_GAP = re.compile(r" +(?=[^\s-])")
_QUOTE = re.compile(r"\\{0,7}[\"'`]")
_BARE = re.compile(r"(?>(?:[^\s\"'`\\&]++|&(?!\w{1,40}=))+)")
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]|[A-Za-z_]+\.[A-Za-z_]|[(\[]|~?/|https?:|&\w")
_IDENTIFIER = re.compile(r"[^\W\d][^\W\d.-]*[.!?]?")
_PLAIN_WORDS = re.compile(
    r"true|false|null|none|nil|undefined|yes|no|on|off|auto|str|string|int|bool|bytes|any|required"
    r"|optional|missing|invalid|expired|not|read|write|inherit|include|omit|same-origin|\W+",
    re.I,
)
_SCHEME = re.compile(r"[A-Za-z][\w-]{1,19} +(?=\S)")
_HEADER_REST = re.compile(r"[^\r\n\"'\\]++(?>(?:(?<==)\\?\"[^\r\n\"]{0,512}\"[^\r\n\"'\\]*+)*)")
_IN_GROUPS = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}(?! ?\w)")  # as Google's app passwords are
_PARAMETER = (
    r"(?:amp;)?(?:(?:access_|refresh_|id_)?token|api_?key|appid|(?:client_)?secret|password|auth"
    r"|jwt|session|key|code|(?:x-amz-|x-goog-)?signature|sig)=([^&\s\"'#<>\\)]++)"
)
_PARAMETERS = re.compile(rf"\?{_PARAMETER}"), re.compile(f"&{_PARAMETER}")
_CURL_LOGIN = re.compile(r"-u(?:(?<= -u)|(?<= --u)ser) +[\"']?[\w.@-]{1,64}:([^\s\"'\\]++)")
_FORM_CODE = re.compile(r"code=([\w.~%/-]{16,}+)&\w", re.A)
_ELEMENT = re.compile(r">([^<>\s]{4,}+)</")
_BEARER = re.compile(r" +([\w.~+/=-]{12,}+)", re.A)


def named_secrets(text: str, words: Sequence[Word]) -> Iterator[Secret]:
    """Yield the values given to these names, leaving code and prose alone."""
    reached = 0
    for word in words:
        if word.start >= reached and (span := _value_of(text, word)):
            reached, value = span[1], text[span[0] : span[1]]
            whole_header = word.parts.endswith("cookie") or " " in value
            yield Secret(*span, kind_of(word), False, not whole_header and is_probable(word, value))


def parameter_secrets(text: str, lowered: str) -> Iterator[Secret]:
    """Yield the values that are credentials only in an address, a form or curl's `-u`."""
    with_query = "=" in text and ("?" in text or "&" in text)
    for pattern in (*_PARAMETERS, _FORM_CODE, _CURL_LOGIN) if with_query else (_CURL_LOGIN,):
        for match in pattern.finditer(lowered):
            value = text[match.start(1) : match.end(1)]
            fits = (
                looks_random(value)
                if pattern is _FORM_CODE
                else pattern in _PARAMETERS or not value.isdigit()
            )
            if fits and not is_placeholder(value):
                is_generated = looks_random(value) and not is_example(value)
                yield Secret(*match.span(1), "key or token", False, is_generated)


def _value_of(text: str, word: Word) -> tuple[int, int] | None:
    name, parts = text[word.start : word.end], word.parts
    is_flag = name.startswith("--") and word.is_strong and parts.endswith(_FLAG_ENDS)
    if not (gap := _GAP.match(text, word.end) or (is_flag and _FLAG_GAP.match(text, word.end))):
        return _unassigned(text, word)
    quote = _QUOTE.match(text, gap.end())
    start = quote.end() if quote else gap.end()
    if parts.endswith(("authorization", "cookie")):
        return _header_value(text, start, parts)
    if word.is_password and (groups := _IN_GROUPS.match(text, start)) and looks_random(groups[0]):
        return groups.span()
    # A bounded look decides, so that text full of rejected values stays linear.
    preview = text[start : _value_end(text, start, quote, start + 100)]
    if not preview[:1].strip() or is_placeholder(preview) or _PLAIN_WORDS.fullmatch(preview):
        return None
    if not looks_random(preview, 6 if word.is_password else 16) or _is_call(preview):
        is_password = bool(_CHOSEN_BY_PEOPLE.search(parts))
        if not (_HOLDS_ONE.search(parts) or (name.isupper() and word.is_strong)):
            return None
        if " " in preview and parts.rpartition(" ")[2] in preview.lower():  # a form's label
            return None
        if preview.isdigit() and len(preview) < 8 and not is_password:
            return None
        if not quote and _is_code_or_prose(text, start, preview, name, gap[0], is_password):
            return None
    elif " " in preview and not word.is_strong:
        return None
    return start, _value_end(text, start, quote, len(text))


_FLAG_ENDS = ("password", "token", "secret", "api key")
_CHOSEN_BY_PEOPLE = re.compile(r"passw(?:or)?d|passphrase| (?:pass|pwd?)$")
_HOLDS_ONE = re.compile(
    rf"{_CHOSEN_BY_PEOPLE.pattern}|api ?key|secret|token\b|credential|bearer|key material"
)
_CALL = re.compile(r"[A-Za-z_][\w.]{2,}(?=[(\[])")


def _is_call(value: str) -> bool:
    return bool((name := _CALL.match(value)) and not looks_random(name[0], 3) and len(name[0]) > 5)


def _unassigned(text: str, word: Word) -> tuple[int, int] | None:
    if word.parts == "bearer" and (found := _BEARER.match(text, word.end)):
        wordy = len(found[1]) < 24 and found[1].replace("-", "").rstrip(".").isalpha()
        return None if wordy or is_placeholder(found[1]) else found.span(1)
    in_tag = word.is_strong and text[word.start - 1 : word.start] == "<"
    if in_tag and (found := _ELEMENT.match(text, word.end)) and not is_placeholder(found[1]):
        return found.span(1)
    return None


def _is_code_or_prose(
    text: str, start: int, value: str, name: str, gap: str, is_password: bool
) -> bool:
    if _CODE.match(value) or (gap.isspace() and (len(value) < 6 or value.isupper())):
        return True
    if not _IDENTIFIER.fullmatch(value) or len(value) > 24:
        return False
    more_words = bool(re.match(r",? +[^\s#]", text[start + len(value) : start + len(value) + 3]))
    if ":" in gap and (more_words or value[-1] in ".!?"):
        return True
    if name.isupper() or gap.isspace():
        return False
    is_variable = value.lower() in name.lower() or (gap.startswith(" =") and "_" in value)
    return is_variable or not (is_password or gap == "=" or "_" in name or "-" in name)


def _value_end(text: str, start: int, quote: re.Match[str] | None, stop: int) -> int:
    if not quote:
        bare = _BARE.match(text, start, stop)
        return start + len(bare[0].rstrip(",;)}]")) if bare else start
    closing = re.compile(rf"(?<!\\){re.escape(quote[0])}| ?\n").search(text, start, stop)
    return closing.start() if closing else min(stop, len(text))


def _header_value(text: str, start: int, words: str) -> tuple[int, int] | None:
    scheme = None if words.endswith("cookie") else _SCHEME.match(text, start, start + 40)
    begin = scheme.end() if scheme and not looks_random(scheme[0], 8) else start
    first = _BARE.match(text, begin, begin + 100)
    if (
        not first
        or is_placeholder(first[0])
        or (_CODE.match(first[0]) and not looks_random(first[0]))
    ):
        return None
    if "=" in first[0].rstrip("="):
        whole = _HEADER_REST.match(text, begin)
    elif words.endswith("cookie") or _IDENTIFIER.fullmatch(first[0].rstrip(",")):
        whole = (
            _BARE.match(text, begin) if len(first[0]) >= 16 or looks_random(first[0], 8) else None
        )
    else:
        whole = _BARE.match(text, begin)
    return whole.span() if whole else None
