"""Find credentials that give themselves away by their shape, whatever stands before them."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from hermes.portal.text.secret_values import Secret, is_example, is_placeholder, looks_random

_PREFIXES = {
    "Anthropic key": "sk-ant-",
    "OpenRouter key": "sk-or-",
    "API key (sk)": "sk- sk_ sk-proj-",
    "Stripe key": "sk_live_ sk_test_ rk_live_ rk_test_ whsec_",
    "GitHub token": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "GitLab token": "glpat- gloas- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent- glsoat- "
    "glffct- glwt- GR1348941",
    "Slack token": "xoxb- xoxa- xoxp- xoxr- xoxs- xoxc- xoxd- xoxe- xapp-",
    "Google credential": "AIza ya29. GOCSPX- AQ.",
    "AWS access key": "AKIA ASIA",
    "Alibaba Cloud key": "LTAI",
    "DigitalOcean token": "dop_v1_ doo_v1_ dor_v1_",
    "Hugging Face token": "hf_",
    "Matrix token": "syt_ syr_ mct_ mat_",
    "Notion token": "ntn_ secret_",
    "package registry token": "npm_ pypi- rubygems_ dckr_pat_",
    "password manager token": "ops_ hvs. hvb. dp.pt. dp.st.",
    "SendGrid key": "SG.",
    "Shopify token": "shpat_ shpss_ shpca_ shppa_",
    "encrypted token": "gAAAA",
    "age key": "AGE-SECRET-KEY-",
    "service key": "pplx- fal_ fc- bb_live_ r8_ am_ tvly- exa_ gsk_ retaindb_ hsk- mem0_ m0- brv_ "
    "xai- fw- fw_ fpk_ pk-lf- nvapi- csk- lin_api_ lin_oauth_ tskey- sbp_ sb_secret_ sntrys_ "
    "sntryu_ glsa_ glc_ xkeysib- sq0atp- sq0csp- figd_ nfp_ pcsk_ lsv2_ PMAK- NRAK- pul- rnd_ "
    "pscale_tkn_ jina_ e2b_ hch- re_ up_ bu_ sm_ tk_ vck_ fm2_",
}
_KINDS = {prefix: kind for kind, prefixes in _PREFIXES.items() for prefix in prefixes.split()}
_WORDS = re.compile(r"(?>(?:(?:[a-z]{1,14}\d{0,2}|\d{1,4})(?:[-_.]+|$))+)|[A-Z]+(?:_[A-Z]+)+")
_SHORTEST_TAIL = dict.fromkeys(("AIza", "xai-", "fw-", "fw_", "fpk_"), 30) | {"gAAAA": 20}
_DOTTED = ("sk-", "SG.", "ya29.", "gl", "sk_")
# These begin no ordinary name, so whatever follows them is hidden, random or not.
_UNMISTAKABLE = re.compile(
    r"sk-(?!learn)|[sr]k_(?:live|test)|gh[pousr]_|github_pat|gl[a-z]+-|xox|AIza|A[KS]IA|gsk_|tvly-"
)
# These end or begin ordinary names too, which an id in small letters may follow.
_WORDLIKE = ("re_", "up_", "bu_", "sm_", "ops_", "mat_", "secret_", "rnd_", "AQ.", "m0-")
_TAIL = re.compile(r"[\w-]*+={0,2}", re.A)
_DOTTED_TAIL = re.compile(r"[\w-]*+(?>(?:\.[\w-]{8,}+)*)", re.A)
_AWS_TAIL = re.compile(r"[A-Z0-9]{16}(?![a-z])")
_LEAD = re.compile(r"[\w+/-]{0,40}", re.A)
_LONGEST_KEY = 400


def _anchored(last: str) -> re.Pattern[str]:
    """Match the last character of a prefix. A literal first character makes `re` search fast."""
    prefixes = sorted((p for p in _KINDS if p.endswith(last)), key=lambda p: (p[-2], -len(p)))
    branches = (
        f"(?<={re.escape(ending)})(?:{'|'.join(f'(?<=({re.escape(name)}))' for name in own)})"
        for ending, own in groupby(prefixes, key=lambda prefix: prefix[-2:])
    )
    return re.compile(rf"{re.escape(last)}(?=[\w.-]{{10}})(?:{'|'.join(branches)})", re.A)


_PREFIX_ENDS = tuple(map(_anchored, "-_."))
_WHOLE_PREFIXES = tuple(re.compile(f"({kind})") for kind in _KINDS if kind[-1] not in "-_.")
_H = "[0-9a-f]"
# A kind, what the search finds (it opens with a literal), and what the token has before that.
_SHAPES = [
    (kind, re.compile(pattern, re.A), re.compile(f"(?:{before})$", re.A) if before else None)
    for kind, pattern, before in (
        ("JSON web token", r"(eyJ(?<![A-Za-z0-9]{2}\.eyJ)[\w-]{10,}+[\w.=-]*+)", ""),
        ("Telegram bot token", r":(?<=\d{8}:)((?=[\w-]{0,40}[A-Z])[\w-]{30,}+)", ""),
        ("Discord bot token", r"(\.(?<=[\w-]{23}\.)[\w-]{6,7}\.[\w-]{27,}+)", r"[MNO][\w-]{22,27}"),
        ("Airtable token", rf"(\.{_H}{{64}})\b", r"pat[A-Za-z0-9]{14}"),
        (
            "Z.AI key",
            rf"(\.(?<={_H}{{32}}\.)(?=\w{{0,15}}[A-Z])[A-Za-z0-9]{{16}})\b",
            f"{_H}{{32}}",
        ),
        (
            "fal key",
            rf"(:(?<=-{_H}{{12}}:){_H}{{32}})\b",
            rf"{_H}{{8}}(?:-{_H}{{4}}){{3}}-{_H}{{12}}",
        ),
        ("Mailchimp key", rf"(-us(?<={_H}{{32}}-us)\d\d?)\b", f"{_H}{{32}}"),
        ("Microsoft client secret", r"(Q~(?<=\dQ~)[\w~.-]{31,34})", r"[\w~.-]{3}\d"),
        ("Meta access token", r"(EAA(?<![\w+/]EAA)[A-Za-z0-9]{80,400}+)(?![+/=\w])", ""),
        ("Atlassian token", r"(ATATT3[\w=-]{40,}+)", ""),
        ("Brave key", r"(BSA(?<![A-Za-z0-9+/]BSA)[\w-]{28})(?![\w+/-])", ""),
        ("Twilio key", rf"(SK{_H}{{32}})\b", ""),
        ("DingTalk secret", rf"(SEC{_H}{{64}})\b", ""),
        ("Databricks token", rf"(dapi{_H}{{32}})\b", ""),
        ("Google credential", r"(1//[\w-]{40,}+)", ""),
    )
]
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/(?:services|triggers|workflows)|/api/webhooks/\d{8,24}|/bot/v2/hook"
    r"|webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/([\w/@-]{20,}+)",
    re.A,
)
_RECOVERY_KEY = re.compile(r"Es[A-Za-z1-9]{2}(?: [A-Za-z1-9]{4}){11}")
_PEM = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"((?>(?:[^-]++|-(?!----))*))(?:-----END [A-Z0-9 ]{0,40}-----)?"
)
_PEM_BODY = re.compile(r"[A-Za-z0-9+/]{40}")
# In a wiki link it is part of a note's name, and hiding it would break the link.
_PHONE = re.compile(
    r"\+(?<![\w+.]\+)[1-9]\d{8,14}(?!\w|\.\d"
    r"| ?(?:tokens|bytes|chars|rows|[mn]s)\b|[^\[\]\n]{0,80}\]\])",
    re.A,
)
_URL_LOGIN = re.compile(r"://([^\s/\"'<>\\]{1,512})@")
# A slash ends the login of a proper address, but people paste passwords unescaped.
_RAW_LOGIN = re.compile(r"://[\w.@-]{0,64}+:(?!\d{1,5}/)([^\s\"']{1,128})@(?=[\w\[])")
_DATABASE = ("sql", "postgres", "mongodb", "srv", "redis", "amqp")
_STOCK_PASSWORDS = ("password", "pass", "pwd", "passwd", "secret")
_SHORT_RUN, _LONG_RUN = b"a" * 12, b"a" * 20
_NAME = re.compile(r"[a-z_.-]++|[A-Z]*+_[A-Z_]++|[\d_.-]++")
_TOKEN_BYTES = bytes(97 if re.match(rb"[\w.~-]", bytes([number])) else 32 for number in range(256))


def shaped_secrets(text: str, narrow: bytes | None = None) -> Iterator[Secret]:
    """Yield prefixed keys, private keys, tokens, logins in URLs and phone numbers.

    `narrow` is the text with one byte for each character, when the caller has that already.
    """
    # Most text has no long run of a token's characters, and this finds that out at memory speed.
    runs = (narrow or text.encode("ascii", "replace")).translate(_TOKEN_BYTES)
    if _SHORT_RUN in runs:
        yield from _prefixed(text, _PREFIX_ENDS, 0, len(text))
        start = runs.find(_LONG_RUN)
        while start >= 0:
            end = found if (found := runs.find(b" ", start)) >= 0 else len(text)
            if not _NAME.fullmatch(text, start, end):
                yield from _prefixed(text, _WHOLE_PREFIXES, start, end)
                yield from (
                    _unprefixed(text, max(0, start - 10), end)
                    if end - start >= 27 or "eyJ" in text[start:end]
                    else ()
                )
            start = runs.find(_LONG_RUN, end)
        for match in _WEBHOOK.finditer(text) if "/" in text and "hook" in text else ():
            yield Secret(*match.span(1), "webhook address", not is_example(match[1]))
    if "@" in text and "://" in text:
        yield from _logins(text)
    if "+" in text:
        yield from (Secret(*match.span(), "phone number", False) for match in _PHONE.finditer(text))
    if "E" in text:
        for match in _PEM.finditer(text):
            yield Secret(*match.span(), "private key", bool(_PEM_BODY.search(match[1])))
        for match in _RECOVERY_KEY.finditer(text):
            yield Secret(*match.span(), "Matrix recovery key", looks_random(match[0]))


def _prefixed(
    text: str, patterns: Sequence[re.Pattern[str]], begin: int, end: int
) -> Iterator[Secret]:
    for pattern in patterns:
        position = begin
        while match := pattern.search(text, position, end):
            group = match.lastindex or 1
            prefix, start, position = match[group], match.start(group), match.end()
            is_aws = prefix in ("AKIA", "ASIA")
            tail_pattern = _DOTTED_TAIL if prefix.startswith(_DOTTED) else _TAIL
            # A bounded look decides, so that text full of rejected prefixes stays linear.
            tail = (_AWS_TAIL if is_aws else tail_pattern).match(
                text, position, position + _LONGEST_KEY
            )
            if tail and _is_key(text, start, prefix, tail[0]):
                whole = tail if is_aws else tail_pattern.match(text, position) or tail
                position = whole.end()
                confident = (is_aws or _is_mixed(tail[0])) and not is_example(tail[0])
                yield Secret(start, position, _kind(text[start : start + 16]), confident)


def _is_key(text: str, start: int, prefix: str, tail: str) -> bool:
    """The more a prefix could be part of something else, the more random its tail must be."""
    if len(tail) < _SHORTEST_TAIL.get(prefix, 10):
        return False
    mixed_case = not (tail.islower() or tail.isupper())
    if prefix in _WORDLIKE and not (mixed_case and len(tail) >= 24):
        return False
    lead = _lead(text, start)
    if not lead:
        return bool(_UNMISTAKABLE.match(text, start)) or not _WORDS.fullmatch(tail[:200])
    if not looks_random(tail) or _inside_encoded_data(lead, tail):
        return False
    # "task-" ends as "sk-" does, and "stream_" as "am_".
    ends_word = lead[-1].isalpha() and (len(prefix) < 4 or prefix in _WORDLIKE)
    return not ends_word or (prefix == "sk-" and mixed_case and len(tail) >= 32)


def _is_mixed(tail: str) -> bool:
    """After a known prefix, less than a random look is enough for an alarm."""
    has_both = any(map(str.isdigit, tail)) and any(map(str.isalpha, tail))
    return len(tail) >= 16 and not _WORDS.fullmatch(tail[:200]) and (has_both or looks_random(tail))


def _lead(text: str, start: int) -> str:
    found = _LEAD.match(text[max(0, start - 40) : start][::-1])
    return found[0][::-1] if found else ""


def _inside_encoded_data(lead: str, tail: str) -> bool:
    """Any short prefix turns up by chance in a long stretch of base64."""
    recent = lead[-12:]
    return (
        len(tail) >= _LONGEST_KEY
        or "AAAA" in tail
        or (not recent.islower() and looks_random(recent, 8))
    )


def _kind(opening: str) -> str:
    return next(_KINDS[opening[:size]] for size in range(16, 1, -1) if opening[:size] in _KINDS)


def _unprefixed(text: str, begin: int, stop: int) -> Iterator[Secret]:
    for kind, pattern, before in _SHAPES:
        # A little past the run, to see what follows it.
        for match in pattern.finditer(text, begin, stop + 2):
            (start, end), confident = match.span(1), not is_example(match[1])
            if before:
                if not (opening := before.search(text, max(0, start - 40), start)):
                    continue
                start = opening.start()
            if kind == "JSON web token":
                confident = match[1].count(".") == 2
                if not confident and _lead(text, start)[-1:].isalnum():
                    continue
            elif not looks_random(text[start:end]):
                continue
            yield Secret(start, end, kind, confident)


def _logins(text: str) -> Iterator[Secret]:
    for match in _URL_LOGIN.finditer(text):
        user, colon, password = match[1].partition(":")
        if password and not is_placeholder(password) and password.lower() not in _STOCK_PASSWORDS:
            start = match.start(1) + (0 if looks_random(user) else len(user) + 1)
            yield Secret(start, match.end(1), "password in a URL", looks_random(password, 12))
        elif looks_random(user, 8) or (len(user) >= 20 and not colon):
            yield Secret(*match.span(1), "token in a URL", looks_random(user, 20))
    for match in _RAW_LOGIN.finditer(text):
        generated = looks_random(match[1], 8)
        in_database = text.endswith(_DATABASE, 0, match.start())
        if re.search(r"[/<>\\]", match[1]) and (
            generated or (in_database and not is_placeholder(match[1]))
        ):
            yield Secret(*match.span(1), "password in a URL", generated and len(match[1]) >= 12)
