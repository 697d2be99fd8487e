"""Find credentials that give themselves away by their shape, whatever surrounds them."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Secret(NamedTuple):
    """Where a credential lies in a text. A `confident` one is worth an alarm, not only a mask."""

    start: int
    end: int
    kind: str
    confident: bool


_PREFIXES = {
    "Anthropic key": "sk-ant-",
    "OpenRouter key": "sk-or-",
    "API key (sk)": "sk- sk_",
    "Stripe key": "sk_live_ sk_test_ rk_live_ rk_test_ whsec_",
    "GitHub token": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "GitLab token": "glpat- gloas- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent- glsoat- "
    "glffct- glwt- GR1348941",
    "Slack token": "xoxb- xoxa- xoxp- xoxr- xoxs- xapp-",
    "Google credential": "AIza ya29. GOCSPX-",
    "AWS access key": "AKIA ASIA",
    "Alibaba Cloud key": "LTAI",
    "DigitalOcean token": "dop_v1_ doo_v1_ dor_v1_",
    "Hugging Face token": "hf_",
    "package registry token": "npm_ pypi-",
    "SendGrid key": "SG.",
    "encrypted token": "gAAAA",
    "service key": "pplx- fal_ fc- bb_live_ r8_ am_ tvly- exa_ gsk_ syt_ retaindb_ hsk- mem0_ brv_ "
    "ntn_ xai- fw- fw_ fpk_ pk-lf- nvapi-",
}
_KINDS = {prefix: kind for kind, prefixes in _PREFIXES.items() for prefix in prefixes.split()}
_SHORTEST_TAIL = dict.fromkeys(("AIza", "xai-", "fw-", "fw_", "fpk_"), 30) | {"gAAAA": 20}
_DOTTED = ("sk-", "SG.", "ya29.", "gl")
# These also begin ordinary identifiers, such as hf_hub_download and npm_config_registry.
_AMBIGUOUS = re.compile(r"sk_(?!live|test)|sk-learn|fal_|fc-|hf_|npm_|pypi-|am_|exa_|fw|mem0|xai-")
_WORDS = re.compile(r"(?:(?:[a-z]{1,14}\d{0,2}|\d{1,4})(?:[-_.]+|$))+")
_PLACEHOLDER = re.compile(r"xxxx|example|your|placeholder|redacted|0{8}|(?:0?12345678)", re.I)
# JSON, URL and terminal escapes end in a letter or digit, yet a key may follow them.
_BOUNDARY = re.compile(
    r"(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\\u[0-9a-f]{4})"
    r"|(?<=\[[mK])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m)"
)
_TAIL = re.compile(r"[\w-]*+={0,2}", re.A)
_DOTTED_TAIL = re.compile(r"[\w-]*+(?>(?:\.[\w-]++)*)", re.A)
_AWS_TAIL = re.compile(r"[A-Z0-9]{16}(?![a-z])")


def _anchored(last: str) -> re.Pattern[str]:
    """Match the last character of a prefix. A literal first character makes `re` search fast."""
    prefixes = sorted((p for p in _KINDS if p.endswith(last)), key=len, reverse=True)
    behind = "|".join(f"(?<=({re.escape(prefix)}))" for prefix in prefixes)
    return re.compile(rf"{re.escape(last)}(?=[\w.-]{{10}})(?:{behind})", re.A)


_PREFIX_ENDS = [
    *map(_anchored, "-_."),
    *(re.compile(f"({prefix})") for prefix in _KINDS if prefix[-1] not in "-_."),
]
_PEM = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"((?>(?:[^-]++|-(?!----))*))(?:-----END [A-Z0-9 ]{0,40}-----)?"
)
_PEM_BODY = re.compile(r"[A-Za-z0-9+/]{40}")
_SHAPES = (
    (
        "JSON web token",
        True,
        re.compile(r"(eyJ(?<![A-Za-z0-9]{2}\.eyJ)[\w-]{10,}+[\w.=-]*+)", re.A),
    ),
    ("Telegram bot token", True, re.compile(r":(?<=\d{8}:)([\w-]{30,}+)", re.A)),
    ("webhook address", True, re.compile(r"hooks\.slack\.com/services/([\w/]{20,}+)", re.A)),
    ("webhook address", True, re.compile(r"/api/webhooks/\d{8,24}/([\w-]{30,}+)", re.A)),
    ("phone number", False, re.compile(r"(\+(?<![\w+.]\+)[1-9]\d{6,14})(?!\w|\.\d)", re.A)),
)
_URL_LOGIN = re.compile(r"://([^\s/\"'<>\\]{1,512})@")
# In a web address a slash ends the login; in these it is often part of an unescaped password.
_DATABASE_LOGIN = re.compile(
    r"://(?:(?<=sql://)|(?<=postgres://)|(?<=mongodb://)|(?<=srv://)|(?<=redis://)|(?<=amqp://))"
    r"[\w.-]{0,64}+:([^\s\"'<>\\@/]{0,200}+/[^\s\"'<>\\@]{0,200}+)@"
)
_VARIABLE = re.compile(r"\$\{|\$[A-Z_]+$|\[masked\]|%[s(]")


def looks_random(text: str, shortest: int = 16) -> bool:
    """True for long text that mixes letters and digits, as generated keys do."""
    sample = text[:200]
    mixed = any(map(str.isdigit, sample)) and any(map(str.isalpha, sample))
    return len(text) >= shortest and mixed and not _WORDS.fullmatch(sample)


def is_placeholder(value: str) -> bool:
    """True for `${NAME}`, `<key>`, `***` and the like, which stand where a secret would."""
    if value.startswith(("{", "<", "*")):  # a generated password may start so too
        return not looks_random(value.strip("{<*>}").lower(), 8)
    return bool(_VARIABLE.match(value))


def shaped_secrets(text: str) -> Iterator[Secret]:
    """Yield prefixed keys, private keys, tokens, logins in URLs and phone numbers."""
    yield from _prefixed(text)
    for match in _PEM.finditer(text):
        yield Secret(*match.span(), "private key", bool(_PEM_BODY.search(match[1])))
    for kind, confident, pattern in _SHAPES:
        for match in pattern.finditer(text):
            if kind != "JSON web token":
                yield Secret(*match.span(1), kind, confident)
            elif _BOUNDARY.match(text, match.start()):
                yield Secret(*match.span(1), kind, match[1].count(".") == 2)
    for match in _URL_LOGIN.finditer(text):
        user, colon, password = match[1].partition(":")
        if password and not is_placeholder(password):
            start = match.start(1) + (0 if looks_random(user) else len(user) + 1)
            yield Secret(start, match.end(1), "password in a URL", looks_random(password, 12))
        elif looks_random(user, 8) or (len(user) >= 20 and not colon):
            yield Secret(*match.span(1), "token in a URL", looks_random(user, 20))
    for match in _DATABASE_LOGIN.finditer(text):
        yield Secret(*match.span(1), "password in a URL", looks_random(match[1], 12))


def _prefixed(text: str) -> Iterator[Secret]:
    for pattern in _PREFIX_ENDS:
        position = 0
        while match := pattern.search(text, position):
            group = match.lastindex or 1
            prefix, start, position = match[group], match.start(group), match.end()
            if not _BOUNDARY.match(text, start):
                continue
            is_aws = prefix in ("AKIA", "ASIA")
            tail_pattern = _DOTTED_TAIL if prefix.startswith(_DOTTED) else _TAIL
            if not (found := (_AWS_TAIL if is_aws else tail_pattern).match(text, position)):
                continue
            tail, position = found[0], found.end()
            wordy = _AMBIGUOUS.match(text, start) and _WORDS.fullmatch(tail[:200])
            if len(tail) >= _SHORTEST_TAIL.get(prefix, 10) and not wordy:
                confident = (is_aws or looks_random(tail)) and not _PLACEHOLDER.search(tail[:200])
                yield Secret(start, position, _kind(text[start : start + 16]), confident)


def _kind(opening: str) -> str:
    return next(_KINDS[opening[:size]] for size in range(16, 1, -1) if opening[:size] in _KINDS)
