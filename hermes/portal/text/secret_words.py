"""Find the values that a credential word names, or stands near."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from hermes.portal.text.secret_values import Secret, is_example, is_placeholder, looks_random


class Word(NamedTuple):
    """A name such as `SHOP_API_KEY`, or a word of prose, that speaks of a credential."""

    start: int
    end: int
    parts: str  # "shop api key"
    is_strong: bool  # else it often means something else, as "key" and "pass" do
    is_password: bool  # its value may be short, and may hold any symbol


# Each of the words below holds one of these, which are cheap to look for.
_STEMS = ("key", "token", "secre", "pass", "pw", "cred", "auth", "bearer", "cookie")
# These count only beside a generated value, so most text need not be searched for them.
_RARE_STEMS = (
    *("login", "mysql", "redis-", "identified b", "psk", "akia", "securestr", "clave", "contrase"),
    *("senha", "chave", "chiave", "woord", "sleutel", "kennwort", "jeton"),
    *("_pat", " pat ", "pat:", "jwt", "salt", " -u"),
)
_PASSWORDS = (
    r"passw(?:or)?d|pass ?phrase|passcode|(?:ssh|store|key|require)pass\b|\bpw\b|mysql|redis cli"
    r"|identified b|\bpsk\b|secure ?string|passwort|kennwort|wachtwoord|contrase|\bsenha|\bpasse\b"
)
_STRONG = re.compile(
    rf"{_PASSWORDS}|(?:api|access|private|licen[sc]e|master|signing|encryption) ?keys?\b"
    r"|secret(?!ar)|token\b|credential|\bbearer\b|authorization|\bakia|\bjeton"
)
# "u" is the flag that gives a user, whose password tends to follow.
_WEAK = re.compile(
    r"\b(?:keys?|tokens|pass|pwd|o?auth|login|cookie|creds?|c[lh]i?ave|sleutel|pat|jwt|salt)\b|^u$"
)
_PASSWORD = re.compile(rf"{_PASSWORDS}|\b(?:pass|pwd|login|auth|secret|cred(?:ential)?s?)\b|^u$")
_FOREIGN_PASSWORDS = (
    *(
        "парол",
        "密码",
        "密碼",
        "口令",
        "パスワード",
        "비밀번호",
        "암호",
        "hasło",
        "şifre",
        "lösenord",
    ),
    *("mật khẩu", "كلمة المرور", "पासवर्ड"),
)
_FOREIGN_KEYS = (
    *(
        "токен",
        "ключ",
        "секрет",
        "密钥",
        "密鑰",
        "金鑰",
        "秘钥",
        "令牌",
        "凭证",
        "キー",
        "トークン",
    ),
    *("토큰", "키", "schlüssel", "clé", "مفتاح"),
)
_ASCII = bytes(range(128))
_FOREIGN = {
    word: word.encode().translate(None, _ASCII).decode()
    for word in _FOREIGN_PASSWORDS + _FOREIGN_KEYS
}
_ABOUT_ONE = re.compile(
    r"\b(?:count|limit|file|path|dir|url|uri|env|name|type|(?<!secret )id|ttl|length|size|mode"
    r"|enabled|required"
    r"|method|prefix|usage|used|budget|expiry|expires|at|provider|endpoint|estimate|status|error"
    r"|exposed|readable)$"
    r"|\b(?:primary|foreign|sort|cache|public|partition|query|idempotency|session) key|^max "
    r"|\b(?:input|output|total|prompt|completion|read|write|reasoning) tokens$"
)
_NAME_START = re.compile(r"[A-Za-z0-9_-]{0,40}")
_NAME_END = re.compile(r"[A-Za-z0-9_-]{0,40}(?: by\b)?", re.I)
_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_QUALIFIER = re.compile(r"\b(?:api|access|private|public|primary|foreign|cache|license) $")

_AFTER, _BEFORE, _WEAK_REACH = 160, 60, 40  # characters between a word and its value
_KEY = re.compile(r"(?<![\w+/.~-])[\w+/.~-]{16,}+(?:={1,2}(?![\w=]))?", re.A)
_LONG_KEY = re.compile(r"[\w+/.~-]{20,}+", re.A)
_CHUNK = re.compile(r"[!#-&(-_a-~]{6,}+")
_OWN_NAME = re.compile(r"(?:--?)?[A-Za-z][\w.-]{1,40}+[=:]|-p|\$env:", re.A)
_PATH = re.compile(r"(?=.*/).*[._~-]|.*\.[a-z]{2,4}$")
_SOMETHING_ELSE = re.compile(
    r"(?:(?:\b|_)(?:ids?|uuid|guid|sha\d*|md5|hash|checksum|digest|etag|commit|revision|rev|version"
    r"|fingerprint|request|trace|session|run|job|task|pod|container|image|model|branch|nonce|index"
    r"|signature|integrity|pub(?:lic)?[ _]?key|ssh-rsa|ssh-ed25519|base64)|(?-i:[a-z]I[dD]))"
    r"(?: is)?\W{1,6}$",
    re.I,
)
_COMMIT_LINE = re.compile(r"^[0-9a-f]{40} [A-Z(]", re.M)
_ID_PREFIX = re.compile(r"(?:req|call|toolu|msg|chatcmpl|resp|gen|sha\d+|cron|local|\d{8})[_-]")
_PLAIN_JOIN = re.compile(
    r"\W*(?:(?:is|was|to|as|by|ist|es|est|value|default|str|string)\W+){0,2}", re.A
)
_CHOSEN = re.compile(r"(?=.*[A-Za-z])(?=.*\d)[A-Za-z0-9][^\s()\[\]/]*")
_COLUMN_MARKS = tuple(map(re.compile, (r"[|│]", r"\t", r",(?! )", r";(?! )", r" {2,}")))
_LONGEST_ROW = 600


def credential_words(text: str, lowered: str, with_rare: bool) -> list[Word]:
    """In order of position. `lowered` is the text in small letters, with "?" for all but ASCII."""
    stems = _STEMS + _RARE_STEMS if with_rare else _STEMS
    present = filter(lowered.__contains__, stems)
    places = [at + stem.startswith(" ") for stem in present for at in _places(lowered, stem)]
    words, reached = [], 0
    for at in sorted(places):
        if at >= reached:
            before, after = (
                _NAME_START.match(text[max(0, at - 40) : at][::-1]),
                _NAME_END.match(text, at),
            )
            start, reached = at - (before.end() if before else 0), after.end() if after else at
            qualifier = _QUALIFIER.search(lowered, max(0, start - 10), start)
            if meaning := _meaning(text[qualifier.start() if qualifier else start : reached]):
                words.append(Word(start, reached, *meaning))
    return sorted([*words, *_foreign_words(text)]) if with_rare and not text.isascii() else words


def _foreign_words(text: str) -> Iterator[Word]:
    beyond_ascii = text.encode(errors="ignore").translate(None, _ASCII).decode().lower()
    if present := [word for word, sign in _FOREIGN.items() if sign in beyond_ascii]:
        # "İ" is the one letter whose lower case is longer, which would shift every position.
        lowered = text.replace("İ", "I").lower()
        for word in present:
            for at in _places(lowered, word):
                yield Word(at, at + len(word), word, True, word in _FOREIGN_PASSWORDS)


def _places(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str, bool, bool] | None:
    parts = " ".join(_NAME_PARTS.findall(name)).lower()
    weak = _WEAK.search(parts)
    strong = bool(_STRONG.search(parts) or (weak and name.isupper() and "_" in name))
    if _ABOUT_ONE.search(parts) or not (strong or weak):
        return None
    return parts, strong, bool(_PASSWORD.search(parts))


def is_probable(word: Word, value: str) -> bool:
    """Whether a value that this word names directly is worth rotating."""
    shortest = 10 if word.is_password else 16
    return word.is_strong and looks_random(value, shortest) and not is_example(value)


def nearby_secrets(text: str, words: Sequence[Word]) -> Iterator[Secret]:
    """Yield the values that stand after such a word, shortly before it, or in its column."""
    for finder, own in ((_keys, words), (_passwords, [word for word in words if word.is_password])):
        starts = [word.start for word in own]
        for start, end in _stretches(text, own):
            for first, last in finder(text, start, end):
                at = bisect_right(starts, first)
                near = [
                    word
                    for word in own[max(0, at - 3) : at + 2]
                    if _reaches(text, word, first, last)
                ]
                if near and (secret := _judged(text, near, first, last, finder is _passwords)):
                    yield secret
    seen: set[int] = set()
    for word in words:
        if word.is_strong:
            yield from _column(text, word, seen)


def _stretches(text: str, words: Sequence[Word]) -> Iterator[tuple[int, int]]:
    """The text around the words, without overlap, so that none of it is searched twice."""
    start = end = 0
    for word in words:
        first = max(0, word.start - _BEFORE - 100)
        if first > end:
            yield start, end
            start = first
        end = word.end + (_AFTER if word.is_strong else _WEAK_REACH) + 100
    yield start, min(end, len(text))


def _keys(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for found in _KEY.finditer(text, start, end):
        whole = (found.end() == end and _KEY.match(text, found.start())) or found
        value = whole[0].rstrip(".")
        if not (value.islower() and value.isidentifier() and value.replace("_", "").isalpha()):
            yield whole.start(), whole.start() + len(value)


def _passwords(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for found in _CHUNK.finditer(text, start, end):
        first, last = found.span()
        if found[0].isalpha() and found[0][1:].islower():
            continue
        while (name := _OWN_NAME.match(text, first, last)) and not looks_random(name[0], 4):
            first = name.end()
        value = text[first:last].rstrip(",;\\")
        value = value[:-1] if value.endswith(".") else value
        # A long key stands for itself, without the tags or the cells around it.
        if (rest := _LONG_KEY.sub(" ", value)) != value and not looks_random(rest, 4):
            continue
        if len(value) >= 6 and "://" not in found[0] and "[masked]" not in value:
            yield first, first + len(value)


def _reaches(text: str, word: Word, first: int, last: int) -> bool:
    if word.end <= first:
        heads_list = text.startswith(":\n", word.end)
        reach, lines = (_AFTER, 3) if word.is_strong or heads_list else (_WEAK_REACH, 1)
        return first - word.end <= reach and text.count("\n", word.end, first) <= lines
    if _COMMIT_LINE.match(text, first):
        return False
    reach = _BEFORE if word.is_strong else _WEAK_REACH // 2
    return 0 <= word.start - last <= reach and "\n" not in text[last : word.start]


def _judged(
    text: str, near: Sequence[Word], first: int, last: int, as_password: bool
) -> Secret | None:
    value = text[first:last]
    joined = [
        word for word in near if word.end <= first and _PLAIN_JOIN.fullmatch(text, word.end, first)
    ]
    if not looks_random(value, 8):
        # "my password is Summer2024!"
        said = as_password and any(
            word.is_strong and "pass" in word.parts or not word.parts.isascii() for word in joined
        )
        if not (said and _CHOSEN.fullmatch(value) and "\n" not in text[joined[-1].end : first]):
            return None
    elif is_placeholder(value) or (not as_password and _PATH.match(value[:200])):
        return None
    if not joined:
        if _SOMETHING_ELSE.search(text, max(0, first - 24), first) or _ID_PREFIX.match(value):
            return None
        # Short hashes, addresses and paths are in one case, and a generated password is not.
        if as_password and (value.islower() or value.isupper() or len(value) < 10):
            return None
    spoken = [
        word
        for word in near
        if word.end <= first
        and "\n" not in text[word.end : first]
        and first - word.end <= _WEAK_REACH
    ]
    # Straight before a long value, even a weak word such as "key" names it.
    if joined and looks_random(value) and not is_example(value):
        return Secret(first, last, kind_of(joined[-1]), False, True)
    return _found(first, last, value, joined or spoken)


def _found(first: int, last: int, value: str, named_by: Sequence[Word]) -> Secret:
    word = next((candidate for candidate in named_by if is_probable(candidate, value)), None)
    return Secret(first, last, kind_of(word), False, bool(word))


def kind_of(word: Word | None) -> str:
    return (
        "password" if word and word.is_password and "secret" not in word.parts else "key or token"
    )


def _column(text: str, word: Word, seen: set[int]) -> Iterator[Secret]:
    """The cells beneath a heading in a table, a CSV file or a command's output."""
    start = text.rfind("\n", max(0, word.start - _LONGEST_ROW), word.start) + 1
    end = text.find("\n", word.end, word.end + _LONGEST_ROW)
    if end < 0 or word.start - start > _LONGEST_ROW:
        return
    heading = text[start:end].strip()
    mark = next((mark for mark in _COLUMN_MARKS if mark.search(heading)), None)
    if not mark:
        return
    width, place = len(mark.findall(heading)), len(mark.findall(text[start : word.start].lstrip()))
    misses = 0
    while misses < 3 and end < len(text):
        start, end = end + 1, text.find("\n", end + 1, end + _LONGEST_ROW)
        end = min(len(text), start + _LONGEST_ROW) if end < 0 else end
        row, misses = text[start:end], misses + 1
        cells = mark.split(row.strip())
        value = cells[place].strip(" \"'`") if len(cells) == width + 1 > place else ""
        if " " not in value and looks_random(value, 8 if word.is_password else 16):
            if (first := start + row.find(value)) in seen:
                return
            seen.add(first)
            misses = 0
            yield _found(first, first + len(value), value, [word])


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
